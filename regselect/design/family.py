"""The distribution of the response, and its link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from ..arrays import Floats
from ..errors import SelectionError, did_you_mean

# Each family's links, with the default first.
LINKS = {
    "gaussian": ("identity",),
    "binomial": ("logit", "probit"),
    "poisson": ("log",),
    "negative_binomial": ("log",),
    "gamma": ("log",),
}
_FUNCTIONS = {"identity": np.asarray, "logit": logit, "probit": ndtri, "log": np.log}
_INVERSES = {"identity": np.asarray, "logit": expit, "probit": ndtr, "log": np.exp}
_SYNONYMS = {
    **dict.fromkeys(("logistic", "logit", "bernoulli", "binary"), '"binomial"'),
    **dict.fromkeys(("nb", "negbin", "quasipoisson", "negative.binomial"), '"negative_binomial"'),
    "normal": '"gaussian"',
    "probit": "sm.families.Binomial(sm.families.links.Probit())",
}


@dataclass(frozen=True)
class Family:
    name: str = "gaussian"
    link: str = "identity"
    theta: float | None = None  # of a negative binomial, if the user fixed it

    @property
    def is_gaussian(self) -> bool:
        return self.name == "gaussian"

    @property
    def estimates_theta(self) -> bool:
        return self.name == "negative_binomial" and self.theta is None

    @property
    def has_free_dispersion(self) -> bool:
        """Whether a variance is estimated, so that only the ratios of the weights matter."""
        return self.name in ("gaussian", "gamma")

    @property
    def description(self) -> str:
        return f"{self.name.replace('_', ' ').capitalize()} family, {self.link} link"

    def mean(self, linear: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return _INVERSES[self.link](linear)

    def inside(self, mean: Floats) -> Floats:
        """A separated fit's means may round to the end of their range. These stay within it."""
        return np.clip(mean, 1e-150, 1 - 2.0**-53 if self.name == "binomial" else 1e150)

    def linear(self, mean: Floats) -> Floats:
        return _FUNCTIONS[self.link](mean if self.is_gaussian else self.inside(mean))


GAUSSIAN = Family()


def read_family(given: Any) -> Family:
    """A name, or one of statsmodels' families."""
    if isinstance(given, str) and given.lower() in LINKS:
        return Family(given.lower(), LINKS[given.lower()][0])
    names = {name.replace("_", ""): name for name in LINKS}
    kind = given if isinstance(given, type) else type(given)
    if not kind.__module__.startswith("statsmodels.") or kind.__name__.lower() not in names:
        text = given if isinstance(given, str) else kind.__name__ if hasattr(kind, "links") else repr(given)
        hint = f" Here that is {_SYNONYMS[text.lower()]}." if text.lower() in _SYNONYMS else did_you_mean(text, LINKS)
        raise SelectionError(f"family={text!r} is not supported.{hint} The families are {', '.join(LINKS)}.")
    name = names[kind.__name__.lower()]
    if given is kind:
        return read_family(name)
    link = type(given.link).__name__
    if link.lower() not in LINKS[name]:
        raise SelectionError(
            f"The {link} link is not supported for the {name} family, which takes {' or '.join(LINKS[name])}. "
            f'Pass family="{name}" for the {LINKS[name][0]} link.'
        )
    if name == "negative_binomial" and not 0 < given.alpha < np.inf:
        raise SelectionError(f'alpha={given.alpha!r} must be above 0. Pass family="{name}" to have it estimated.')
    return Family(name, link.lower(), 1 / float(given.alpha) if name == "negative_binomial" else None)


def least_squares_only(what: str, family: Family, remedy: str) -> SelectionError:
    return SelectionError(f"{what} is for least squares, and not for family={family.name!r}. {remedy}")
