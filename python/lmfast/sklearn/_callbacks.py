"""Tells scikit-learn's callbacks about a fit and its iterations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from lmfast._core.types import Data, Floats
from lmfast.sklearn._routing import Metadata

# Gives the fitted attributes after so many iterations.
type Iterate = Callable[[int], dict[str, Floats]]


def has_callbacks(estimator: object) -> bool:
    return bool(vars(estimator).get("_skl_callbacks"))


@contextmanager
def reported_fit(
    estimator: Any, X: Data, y: Data, metadata: dict[str, Metadata]
) -> Iterator[Callable[[int, Iterate], int]]:
    """Gives a function that reports a count of iterations, and returns how many are wanted.

    The core does not pause between iterations, so they are reported afterwards, and an iterate is
    computed again only for a callback that asks to see it.
    """
    from sklearn.callback._callback_support import callback_management_context

    facts = {"estimator": estimator, "X": X, "y": y}
    begin, end = (
        facts | {"metadata": metadata.get(hook)}
        for hook in ("on_fit_task_begin", "on_fit_task_end")
    )

    def report(count: int, iterate: Iterate) -> int:
        iterate = lru_cache(1)(iterate)
        task.max_subtasks = count
        for done in range(count):
            step = task.subcontext(task_name="iteration")
            before, after = partial(iterate, done), partial(iterate, done + 1)
            step.call_on_fit_task_begin(**begin, reconstruction_attributes=before)
            if step.call_on_fit_task_end(**end, reconstruction_attributes=after):
                return done + 1
        return count

    with callback_management_context(estimator):
        task = estimator._init_callback_context(max_subtasks=None)
        task.call_on_fit_task_begin(**begin)
        yield report
        task.call_on_fit_task_end(**end, reconstruction_attributes={})
