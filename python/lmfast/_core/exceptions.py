"""What a fit raises or warns of, beside the built-in exceptions."""

from collections.abc import Hashable, Sequence


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached the optimum."""


class RowError(ValueError):
    """A fault in one row. Its arguments are the text before the row, its number, and the rest."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class InferenceError(ValueError, AttributeError):
    """A fit cannot give this error, test or criterion; the message says why.

    It is an `AttributeError` too, so `hasattr(fit, "pvalues")` tells whether a fit has them.
    """


class SeparationError(ValueError):
    """Some rows can be predicted without error, so no finite estimate exists.

    Attributes:
        columns: The columns that separate them: indices, or names if X had names.
        classes: The classes that are separated; empty for counts and amounts, whose zeros are.
    """

    def __init__(self, columns: Sequence[Hashable], classes: Sequence[Hashable]) -> None:
        super().__init__(columns, classes)
        self.columns = list(columns)
        self.classes = list(classes)

    def __str__(self) -> str:
        shown = ", ".join(map(repr, self.columns[:10]))
        more = f" and {len(self.columns) - 10} more" if len(self.columns) > 10 else ""
        if not self.classes:
            subject = "some rows where y is 0 are"
        elif len(self.classes) == 1:
            subject = f"class {self.classes[0]!r} is"
        else:
            subject = f"classes {self.classes} are"
        firth = "Pass firth=True to logistic, add" if self.classes else "Add"
        return (
            f"{subject} separated by column{'s' * (len(self.columns) != 1)} "
            f"{shown}{more}: the likelihood keeps rising as coefficients grow, so no finite "
            f"estimate exists. {firth} a penalty (l2=1.0), remove or merge those columns, or pass "
            "on_separation='stop' for the last iterate."
        )
