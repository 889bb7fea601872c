"""What the splitter and the scorer of a cross-validating estimator are told."""

import inspect
import numbers
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import process_routing

from lmfast._core.types import Array, Data, Floats

type Metadata = dict[str, Data]


class Routes(NamedTuple):
    splitter: Metadata
    scorer: Metadata


def is_count(cv: Data) -> bool:
    """Whether `cv` leaves the splitter to scikit-learn."""
    return cv is None or isinstance(cv, numbers.Integral)


def routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def weights_as_metadata(weights: Floats | None) -> Metadata:
    return {} if weights is None else {"sample_weight": weights}


def route(estimator: BaseEstimator, method: str, weights: Data, params: Metadata) -> Routes:
    """Unless routing is on, the scorer gets the weights and the splitter gets all else."""
    if not routing_is_on():
        if params and (method != "fit" or is_count(estimator.cv)):
            raise ValueError(
                f"{method} has no use for {list(params)}; what is not for a splitter in cv is only "
                "supported if enable_metadata_routing=True"
            )
        return Routes(params, weights_as_metadata(weights))
    found = process_routing(estimator, method, **weights_as_metadata(weights), **params)
    return Routes(
        found.get("splitter", {}).get("split", {}), found.get("scorer", {}).get("score", {})
    )


def route_to_callbacks(estimator: Any, weights: Data, params: Metadata) -> dict[str, Metadata]:
    """What each hook is given. Unless routing is on, that is the weights if it takes them."""
    if routing_is_on():
        found = process_routing(estimator, "fit", **weights_as_metadata(weights), **params)
        return dict(found.get("callback", {}))
    if params:
        raise ValueError(
            f"fit has no use for {list(params)}, which are only supported if "
            "enable_metadata_routing=True"
        )
    return dict(estimator._get_manual_callback_params(weights))


def of_rows(metadata: Metadata, rows: Array, total: int) -> Metadata:
    """Whatever has a value for each of `total` rows is cut down to these."""
    return {
        name: _safe_indexing(value, rows) if np.shape(value)[:1] == (total,) else value
        for name, value in metadata.items()
    }


def knowing_classes(scorer: Any, classes: Array) -> Any:
    """A metric that takes `labels` is given them, since a fold may lack some, and the event."""
    metric = getattr(scorer, "_score_func", None)
    accepted = () if metric is None else inspect.signature(metric).parameters
    if "labels" not in accepted:
        return scorer
    known = {"labels": classes}
    if len(classes) == 2 and "pos_label" in accepted:
        known["pos_label"] = classes[1]
    scorer = copy(scorer)
    scorer._kwargs = known | scorer._kwargs
    return scorer
