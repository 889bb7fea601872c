"""The families of `glm` by their public names, and the rules on their arguments."""

from typing import Literal, NamedTuple, Self

from lmfast._core.checks import as_nonnegative, as_positive, require_choice
from lmfast._core.options import RegressionOptions
from lmfast._core.types import Data
from lmfast._data.model_data import ModelData
from lmfast._prologue import Task

type FamilyName = Literal["poisson", "negative_binomial", "gamma", "tweedie", "binomial"]
type Link = Literal["log", "inverse", "logit", "probit", "cloglog"]
type Dispersion = float | Literal["pearson"] | None

# The core's name for each family under each link. The default link comes first.
FAMILIES: dict[FamilyName, dict[Link, str]] = {
    "poisson": {"log": "poisson"},
    "negative_binomial": {"log": "negative_binomial"},
    "gamma": {"log": "gamma", "inverse": "inverse_gamma"},
    "tweedie": {"log": "tweedie"},
    "binomial": {"logit": "binomial", "probit": "probit", "cloglog": "cloglog"},
}

# Under these links the score is the logarithm of a rate.
RATE_LINKS = ("log", "cloglog")

_HINTS = {
    "gaussian": "use ols",
    "normal": "use ols",
    "quasipoisson": "pass family='poisson' and dispersion='pearson'",
    "quasibinomial": "pass family='binomial' and dispersion='pearson'",
    "inverse_gaussian": "pass family='tweedie' and power=3, which has the log link",
}


class Family(NamedTuple):
    """A distribution of y with its link, as the caller specified it."""

    name: FamilyName
    link: Link
    shape: float | None  # Tweedie's power, or θ if it was given
    dispersion: float | None  # None for Pearson's estimate

    @classmethod
    def of(
        cls,
        name: FamilyName,
        link: Link | None,
        power: float | None,
        theta: float | None,
        dispersion: Dispersion,
    ) -> Self:
        if isinstance(name, str) and name in _HINTS:
            raise ValueError(f"there is no family {name!r}; {_HINTS[name]}")
        require_choice(name, "family", tuple(FAMILIES))
        links = tuple(FAMILIES[name])
        require_choice(link := link or links[0], f"the link of family {name!r}", links)
        if (power is None) == (name == "tweedie"):
            raise ValueError("family='tweedie' needs a power, and no other family takes one")
        if power is not None and (power := as_nonnegative(power, "power")) < 1:
            raise ValueError(f"power must be at least 1, but is {power}; for 0, use ols")
        if theta is not None and name != "negative_binomial":
            raise ValueError("theta applies only to family='negative_binomial'")
        if theta is not None and theta != float("inf"):
            theta = as_positive(theta, "theta")
        if dispersion is None:
            dispersion = "pearson" if name in ("gamma", "tweedie") else 1.0
        if isinstance(dispersion, str):
            require_choice(dispersion, "dispersion", ("pearson",))
            return cls(name, link, power or theta, None)
        return cls(name, link, power or theta, as_positive(dispersion, "dispersion"))

    @property
    def core(self) -> str:
        """The core's name for it. At the ends of their ranges, two families become others."""
        limits = {
            ("tweedie", 1): "poisson",
            ("tweedie", 2): "gamma",
            ("negative_binomial", float("inf")): "poisson",
        }
        return limits.get((self.name, self.shape or 0), FAMILIES[self.name][self.link])

    @property
    def task(self) -> Task:
        return Task("a share" if self.name == "binomial" else "an amount")

    def roles(self, offset: Data, exposure: Data, trials: Data) -> dict[str, Data]:
        """Those of these arguments that it takes. Refuses any other that is given."""
        roles = offset_roles(self.link, offset, exposure)
        if self.name == "binomial":
            return roles | {"trials": trials}
        if trials is not None:
            raise ValueError("trials applies only to family='binomial'")
        return roles

    def applied_to(
        self, data: ModelData, options: RegressionOptions | None
    ) -> tuple[ModelData, RegressionOptions | None]:
        """What the core is to be given."""
        if self.dispersion != 1:
            options = (options or RegressionOptions())._replace(dispersion=self.dispersion)
        return data if self.shape is None else data._replace(shape=self.shape), options


def offset_roles(link: Link, offset: Data, exposure: Data) -> dict[str, Data]:
    """Those of the two arguments that the link takes. Refuses the other if it is given."""
    if link in RATE_LINKS:
        return {"offset": offset, "exposure": exposure}
    if exposure is not None:
        raise ValueError(f"exposure needs the log or cloglog link, not {link!r}")
    return {"offset": offset}
