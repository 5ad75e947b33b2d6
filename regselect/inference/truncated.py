"""Inference from a t or F statistic that is known to have fallen in a union of intervals."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaln, chdtri, fdtrc, log_ndtr

from ..arrays import Floats

FARTHEST = 1e6  # standard errors; an end beyond this is reported as infinite
DOUBT = 0.01  # the chance that the variance is larger than the tails allow for
SMALLEST = float(np.finfo(float).tiny)


def _log_f_tail(F: Floats, q: int, df: float) -> Floats:
    """The log chance of passing F. Where that would underflow, it is the first convergent of the incomplete beta."""
    a, b, ratio = df / 2, q / 2, q * F / df
    with np.errstate(divide="ignore", invalid="ignore"):
        tail = np.log(fdtrc(q, df, F))
        if (tail > -650).all():
            return tail
        far = b * np.log(ratio) - (a + b) * np.log1p(ratio) - math.log(a) - betaln(a, b)
        far -= np.log1p(-(a + b) / (a + 1) / (1 + ratio))
    return np.where(tail > -650, tail, far)


def _log_tail(F: Floats, q: int, df: float) -> Floats:
    """The F law's tail, until that would need a variance that its own estimate rules out; from there, a chi-square's.

    Otherwise no estimate, however many standard errors from zero, could be significant within a short region.
    """
    df = min(df, 1e9)
    most = df / chdtri(df, 1 - DOUBT)
    turn = (most * (df + q) - df) / q
    return _log_f_tail(np.minimum(F, turn), q, df) - q * np.maximum(F - turn, 0) / (2 * most)


def _log_below(t: Floats, df: float) -> Floats:
    if df == math.inf:
        return log_ndtr(t)
    tail = _log_tail(t * t, 1, df) - math.log(2)
    return np.where(t < 0, tail, np.log1p(-np.exp(tail)))


def _log_total(large: Floats, small: Floats) -> float:
    """The logarithm of the sum of exp(large) - exp(small)."""
    with np.errstate(divide="ignore"):
        return float(np.logaddexp.reduce(large + np.log(-np.expm1(np.minimum(small - large, 0))), initial=-np.inf))


def _log_mass(intervals: Floats, df: float) -> float:
    low, high = intervals[intervals[:, 0] < intervals[:, 1]].T
    mirrored = low > 0  # the upper tail has its digits in the lower tail of the mirror image
    return _log_total(*_log_below(np.where(mirrored, [-low, -high], [high, low]), df))


def log_odds(mean: float, region: Floats, df: float) -> float:
    """The log odds of falling below 0 rather than above, within `region`, whose rows are intervals."""
    return _log_mass(np.minimum(region, 0) - mean, df) - _log_mass(np.maximum(region, 0) - mean, df)


def _least(F: float, q: int, df: float) -> float:
    """The ordinary p-value, where it is so small that only the shortened tail could undercut it."""
    ordinary = float(fdtrc(q, df, F)) if df < math.inf else 0.0
    return max(ordinary if ordinary < DOUBT else 0.0, SMALLEST)


def p_value(mean: float, region: Floats, df: float = math.inf) -> float:
    """The two-sided p-value of this mean, having observed 0."""
    return max(2 * math.exp(-np.logaddexp(0, abs(log_odds(mean, region, df)))), _least(mean**2, 1, df))


def joint_p_value(F: float, region: Floats, q: int, df: float) -> float:
    """The chance of passing F, among the values of it that `region` holds."""

    def log_mass(intervals: Floats) -> float:
        low, high = intervals[intervals[:, 0] < intervals[:, 1]].T
        return _log_total(_log_tail(low, q, df), _log_tail(high, q, df))

    return max(math.exp(log_mass(np.maximum(region, F)) - log_mass(region)), _least(F, q, df))


def interval(level: float, region: Floats, df: float = math.inf) -> tuple[float, float]:
    """The means that an observation of 0 does not reject."""
    odds = math.log((1 + level) / (1 - level))
    return _mean_with(odds, region, df), _mean_with(-odds, region, df)


def _mean_with(odds: float, region: Floats, df: float) -> float:
    def excess(mean: float) -> float:  # it falls as the mean rises
        return max(min(log_odds(mean, region, df) - odds, 1e300), -1e300)

    near, far = 0.0, math.copysign(2.0, excess(0.0))
    while excess(far) * math.copysign(1, far) > 0:
        if abs(far) > FARTHEST:
            return math.copysign(math.inf, far)
        near, far = far, 1.5 * far
    return float(brentq(excess, near, far, xtol=1e-10))
