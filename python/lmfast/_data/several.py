"""Arguments that may hold several columns: `groups`, `cluster` and `absorb`."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from lmfast._core.types import Data
from lmfast._data.absorbed import effect_role, named_effects
from lmfast._data.containers import is_column, is_dask, is_frame, require_eager, unwrapped
from lmfast._data.frames import count_rows, labels_of
from lmfast._data.recipe import Effect

CLUSTER_ROLES = ("cluster", "second cluster")


def columns_in(given: Data, frame: Data) -> dict[Hashable, Data] | None:
    """The columns of a frame, or the names in a list of those of `frame`; otherwise None."""
    if is_frame(frame) and _are_names(given, frame):
        return dict(zip(given, given, strict=True))
    return {name: given[name] for name in labels_of(given)} if is_frame(given) else None


def may_be_names(given: Data) -> bool:
    listed = isinstance(given, list | tuple) and len(given) > 0
    return listed and all(isinstance(name, str) for name in given)


def _are_names(given: Data, frame: Data) -> bool:
    """Whether a list names columns, perhaps wrongly, rather than giving a label for each row."""
    labels = labels_of(frame)
    if not (isinstance(given, list | tuple) and len(given) <= len(labels) and may_be_names(given)):
        return False
    return set(given) <= set(labels) or is_dask(frame) or len(given) != count_rows(frame)


def _factors_in(given: Data, role: str, frame: Data) -> dict[Hashable, Data]:
    """Also takes a matrix, a list of columns, or one column. Those without names are numbered."""
    require_eager(given, role)
    if (columns := columns_in(given, frame)) is not None:
        if not columns:
            raise ValueError(f"{role} has no columns")
        return columns
    parts = [given]
    if isinstance(given, np.ndarray) and given.ndim == 2:
        parts = list(given.T)
    elif isinstance(given, list | tuple) and _are_columns(given):
        parts = list(given)
    names = [own if isinstance(own, str) else getattr(own, "name", None) for own in parts]
    named = all(isinstance(name, str) and name for name in names) and len({*names}) == len(names)
    return dict(zip(names if named else range(len(parts)), parts, strict=True))


def _are_columns(items: Sequence[Data]) -> bool:
    """Whether a list holds columns, perhaps beside names, rather than a label for each row."""
    others = (item for item in items if not isinstance(item, str))
    if (first := next(others, None)) is None:
        return False
    if isinstance(first, list):
        return len(first) > len(items)
    return is_column(first) or (isinstance(first, np.ndarray) and first.ndim == 1)


def one_column_each(
    by_row: Mapping[str, Data], frame: Data
) -> tuple[dict[str, Data], tuple[Effect, ...]]:
    """A fit's arguments with a role for each column, and the effects that `absorb` gives."""
    roles = {role: unwrapped(values) for role, values in by_row.items()}
    if "cluster" in roles:
        ways = _factors_in(roles["cluster"], "cluster", frame)
        if len(ways) > len(CLUSTER_ROLES):
            raise ValueError(f"cluster can have one or two columns, but has {len(ways)}")
        roles |= dict(zip(CLUSTER_ROLES, ways.values(), strict=False))
    if "absorb" not in roles:
        return roles, ()
    effects, columns = named_effects(_factors_in(roles.pop("absorb"), "absorb", frame))
    return roles | columns, effects


def effects_of_new_rows(effects: tuple[Effect, ...], absorb: Data, X: Data) -> dict[str, Data]:
    """The columns that a formula does not compute, by role. They are matched by name if they have
    names, and are looked for in X if `absorb` is None."""
    names = [effect.name for effect in effects]
    if absorb is None:
        if is_frame(X) and effects[0].variables:
            return {}
        if not (is_frame(X) and all(isinstance(n, str) and n in labels_of(X) for n in names)):
            raise ValueError(
                f"this model has the absorbed effects {names}; pass their levels as absorb=, or 0 "
                "to leave them out"
            )
        absorb = {name: X[name] for name in names}
    columns = _factors_in(absorb, "absorb", X)
    if set(names) <= columns.keys():
        return {effect_role(effect): columns[effect.name] for effect in effects}
    by_name = all(isinstance(name, str) for name in (*names, *columns))
    if len(columns) != len(names) or (by_name and len(names) > 1):
        raise ValueError(f"absorb has the columns {list(columns)}, but the fit has {names}")
    return dict(zip(map(effect_role, effects), columns.values(), strict=True))
