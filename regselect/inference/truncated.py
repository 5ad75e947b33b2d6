"""Inference for the mean of a unit normal that is known to have fallen in a union of intervals."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from ..arrays import Floats

FARTHEST = 1e6  # standard errors; an end beyond this is reported as infinite


def log_odds(mean: float, region: Floats) -> float:
    """The log odds of falling below 0 rather than above, within `region`, whose rows are intervals."""
    return _log_mass(np.minimum(region, 0) - mean) - _log_mass(np.maximum(region, 0) - mean)


def _log_mass(intervals: Floats) -> float:
    low, high = intervals[intervals[:, 0] < intervals[:, 1]].T
    mirrored = low > 0  # the upper tail has its digits in the lower tail of the mirror image
    small, large = log_ndtr(np.where(mirrored, -high, low)), log_ndtr(np.where(mirrored, -low, high))
    with np.errstate(divide="ignore"):
        return float(np.logaddexp.reduce(large + np.log(-np.expm1(np.minimum(small - large, 0)))))


def p_value(mean: float, region: Floats) -> float:
    """The two-sided p-value of this mean, having observed 0."""
    return max(2 * math.exp(-np.logaddexp(0, abs(log_odds(mean, region)))), float(np.finfo(float).tiny))


def interval(level: float, region: Floats) -> tuple[float, float]:
    """The means that an observation of 0 does not reject."""
    odds = math.log((1 + level) / (1 - level))
    return _mean_with(odds, region), _mean_with(-odds, region)


def _mean_with(odds: float, region: Floats) -> float:
    def excess(mean: float) -> float:  # it falls as the mean rises
        return max(min(log_odds(mean, region) - odds, 1e300), -1e300)

    near, far = 0.0, math.copysign(2.0, excess(0.0))
    while excess(far) * math.copysign(1, far) > 0:
        if abs(far) > FARTHEST:
            return math.copysign(math.inf, far)
        near, far = far, 3 * far
    return float(brentq(excess, near, far, xtol=1e-10))
