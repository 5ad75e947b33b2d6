"""Cp, AIC, AICc, BIC, EBIC and adjusted R-squared, in both conventions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, chdtrc, fdtrc

from ..arrays import Floats, Ints
from ..errors import SelectionError

CRITERIA = ("adj_r2", "cp", "aic", "aicc", "bic", "ebic")
LABELS = {
    "adj_r2": "adjusted R²",
    "cp": "Cp",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "ebic": "EBIC",
    "cv": "CV error",
}
CONVENTIONS = ("statsmodels", "textbook")


@dataclass(frozen=True)
class Criteria:
    """What the criteria need besides a model's RSS and its degrees of freedom, d."""

    n: int
    p: int  # the candidate columns
    intercept: bool
    tss: float
    floor: float  # the RSS of an exact fit
    log_weights: float
    sigma2: float  # nan where it cannot be estimated
    convention: str
    weight: float  # of all the rows

    def llf(self, rss: Floats) -> Floats:
        n = self.n
        return 0.5 * (self.log_weights - n * (np.log(np.maximum(rss, self.floor) * (2 * math.pi / n)) + 1))

    def table(self, rss: Floats, d: Floats) -> dict[str, Floats]:
        n, s2, k, llf = self.n, self.sigma2, d + self.intercept, self.llf(rss)
        floored, tss = np.maximum(rss, self.floor), self.tss or math.nan
        table = {
            "llf": llf,
            "r2": 1 - rss / tss,
            "adj_r2": 1 - floored * _ratio(n - self.intercept, n - k, np.nan) / tss,
            "cp": floored / s2 - n + 2 * k,
            "aic": 2 * (k - llf),
            "aicc": 2 * (_ratio((k + 1) * n, n - k - 2, np.inf) - 1 - llf),  # the correction counts the variance too
            "bic": k * math.log(n) - 2 * llf,
        }
        table["ebic"] = table["bic"] + 2 * self._log_models(d)
        if self.convention == "textbook":
            table["cp"] = (floored + 2 * d * s2) / n
            table["aic"] = table["cp"] / s2
            table["bic"] = (floored + math.log(n) * d * s2) / (n * s2)
        return table

    def of_fit(self, name: str, llf: float, rss: float, d: float) -> float:
        """AIC or BIC, from a reported fit's own log-likelihood, or in the textbook convention its RSS."""
        if self.convention == "textbook":
            return float(self.table(np.array([rss]), np.array([d]))[name][0])
        return -2 * llf + self.parameters(d) * (math.log(self.n) if name == "bic" else 2)

    def parameters(self, d: Any) -> Any:
        """The k of a model with d slopes."""
        return d + self.intercept

    def _log_models(self, d: Floats) -> Floats:
        """The logarithm of the number of ways to pick d columns."""
        d = np.minimum(d, self.p)
        return -math.log(self.p + 1) - betaln(d + 1, self.p - d + 1)

    def needs_variance(self, name: str) -> bool:
        return name == "cp" or (self.convention == "textbook" and name in ("aic", "bic"))

    def ranking(self, name: str, d: Floats) -> tuple[Floats, Floats]:
        """A slope and level such that RSS slope + level puts models in the criterion's order.

        This is the form that the searches use, since it can be solved for the RSS that would tie.
        A search that "cv" is to judge goes by AIC, in the statsmodels convention whichever is in use.
        """
        n, k = self.n, d + self.intercept
        charge = math.log(n) if name in ("bic", "ebic") else 2.0
        if self.needs_variance(name):
            if math.isnan(self.sigma2):
                which = "Cp" if name == "cp" else f"The textbook {LABELS[name]}"
                raise SelectionError(
                    f"{which} needs the noise variance, and with {n} rows the full model leaves nothing to "
                    'estimate it from. Pass sigma2=, or use criterion="cv".'
                )
            return np.ones(len(d)), charge * self.sigma2 * d
        if name == "rss":
            return np.ones(len(d)), np.zeros(len(d))
        if name == "adj_r2":
            return _ratio(1.0, n - k, 1e100), np.zeros(len(d))
        exponent = _ratio(2 * (k + 1), n - k - 2, np.inf) if name == "aicc" else charge * k / n
        if name == "ebic":
            exponent += 2 * self._log_models(d) / n
        return np.exp(np.minimum(exponent, 230.0)), np.zeros(len(d))

    def scores(self, name: str, rss: Floats, d: Floats) -> Floats:
        slope, level = self.ranking(name, d)
        return np.maximum(rss, self.floor) * slope + level

    def widened(self, name: str, limits: Floats, delta: float) -> Floats:
        """The losses at which the criterion is `delta` higher."""
        if self.needs_variance(name):
            return limits + min(delta, 1e100) * self.sigma2
        return limits * math.exp(min(delta / self.n, 300))

    def tests(self, smaller: Floats, larger: Floats, width: Ints, size: Ints) -> tuple[Floats, Floats]:
        """The p-values and statistics of partial F tests, from the losses of nested models and the larger's size."""
        df, residual = np.maximum(self.n - self.intercept - size, 1), np.maximum(larger, self.floor)
        F = (np.maximum(smaller, self.floor) - residual) / width / (residual / df)
        return fdtrc(width, df, F), F


@dataclass(frozen=True)
class LikelihoodCriteria(Criteria):
    """Those of the other families. Here a loss stands for the RSS, and the null model's loss for `tss`."""

    ceiling: float  # the log-likelihood at a loss of zero
    counted: int  # the parameters in k besides the coefficients: theta
    uncounted: int  # and those that only AICc's correction counts, as it does the variance of least squares

    def llf(self, rss: Floats) -> Floats:
        return self.ceiling - rss / 2

    def table(self, rss: Floats, d: Floats) -> dict[str, Floats]:
        llf = self.llf(rss)
        return {"llf": llf} | {name: self._charge(name, d) - 2 * llf for name in ("aic", "aicc", "bic", "ebic")}

    def parameters(self, d: Any) -> Any:
        return d + self.intercept + self.counted

    def _charge(self, name: str, d: Floats) -> Floats:
        n, k = self.n, self.parameters(d)
        if name == "aicc":
            every = k + self.uncounted
            return 2 * k + _ratio(2 * every * (every + 1), n - every - 1, np.inf)
        if name == "ebic":
            return k * math.log(n) + 2 * self._log_models(d)
        return k * {"bic": math.log(n), "rss": 0.0}.get(name, 2.0)

    def ranking(self, name: str, d: Floats) -> tuple[Floats, Floats]:
        return np.ones(len(d)), np.minimum(self._charge(name, d), 1e100)

    def widened(self, name: str, limits: Floats, delta: float) -> Floats:
        return limits + min(delta, 1e50)

    def tests(self, smaller: Floats, larger: Floats, width: Ints, size: Ints) -> tuple[Floats, Floats]:
        """Likelihood-ratio tests."""
        return chdtrc(width, smaller - larger), (smaller - larger) / width


def _ratio(top: Floats | float, bottom: Floats, otherwise: float) -> Floats:
    return np.divide(top, bottom, out=np.full(len(bottom), otherwise), where=bottom > 0)
