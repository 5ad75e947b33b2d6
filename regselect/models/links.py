"""statsmodels' families, with a log link that holds for means of any size.

statsmodels' own log link raises a mean to 2.2e-16 in its derivative, and its variance functions mostly do not. A row
with a smaller mean then gets the working weight (2.2e-16)^2 / mean, which can outweigh all the other rows together.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from statsmodels.genmod import families

from ..arrays import Floats
from ..design import Family

# A mean is kept between the exponential of this and of its negative, so that its square neither overflows nor vanishes.
MOST_LOG_MEAN = 345.0


class Log(families.links.Log):
    def _clean(self, mean: Floats) -> Floats:
        return np.maximum(mean, np.exp(-MOST_LOG_MEAN))

    def inverse(self, linear: Floats) -> Floats:
        return np.exp(np.clip(linear, -MOST_LOG_MEAN, MOST_LOG_MEAN))


class Logit(families.links.Logit):
    def inverse(self, linear: Floats) -> Floats:
        """statsmodels' own overflows far from zero, with a warning."""
        return expit(linear)


class NegativeBinomialVariance(families.varfuncs.NegativeBinomial):
    def _clean(self, mean: Floats) -> Floats:
        return mean


def in_statsmodels(family: Family, theta: float | None) -> Any:
    link = {"log": Log, "logit": Logit, "probit": families.links.Probit}[family.link]()
    if family.name != "negative_binomial":
        return getattr(families, family.name.capitalize())(link)
    assert theta is not None
    made = families.NegativeBinomial(link, alpha=1 / theta)
    made.variance = NegativeBinomialVariance(alpha=1 / theta)
    return made
