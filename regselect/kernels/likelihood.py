"""The deviance of a generalised linear model, its gradient and its Hessian.

Each row has a linear predictor eta, a residual r and a curvature h: minus the first derivative of half its
deviance, and the second. A negative binomial's "deviance" here is measured from the saturated Poisson model,
so that models with different thetas compare.
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from .jit import helper, inlined, kernel
from .lanes import LANES, above, axpy4, exp, load, log1p, magnitude, splat, store, total

LOGIT, PROBIT, POISSON, GAMMA, NEGATIVE_BINOMIAL = range(5)
# The rows of `Glm.rows`. BASE is the part of the deviance that no model changes. A rise in eta of 1 / RISE uses
# up a mean's room, as `fitting._certify` explains. SCRATCH is four rows.
Y, WEIGHT, OFFSET, BASE, ETA, RESIDUAL, CURVATURE, RISE, OWN_MOVE, MOVE, SCRATCH = range(11)
# The rows of `Glm.vectors`, which go by the model's columns.
B, GRADIENT, STEP, WHITENED, TRIAL, SPARE, KEPT = range(7)
# `Glm.at`: the deviance, log theta, and half the deviance's derivatives in it; the step and the fall it promises.
DEVIANCE, LOG_THETA, THETA_GRADIENT, THETA_CURVATURE, DECREMENT, OWN_ROOM = range(6)
CHUNK = 1024  # rows that stay in cache between two passes over their columns


class Glm(NamedTuple):
    X: Floats  # a row for each column of the design. Past the data's n, rows have no weight
    n: int  # a multiple of LANES
    rows: Floats
    family: int
    tally: Floats  # each distinct count and its total weight; or for gamma, each distinct weight and its rows
    most_log_theta: float  # nan if theta is not estimated
    cold: Floats  # the intercept, log theta and deviance of the model without slopes
    floor: float  # the deviance of an exact fit
    poisson_floor: float  # where theta is estimated: no model has a lower deviance in the Poisson limit
    columns: Ints  # the model's rows of X
    vectors: Floats
    H: Floats
    T: Floats  # lower triangular, with T'T the inverse of H
    at: Floats


@helper
def combine(s: Glm, coefs: Floats, k: int, out: Floats, first: int, length: int) -> None:
    """Add the model's first k columns, times these coefficients, to some rows of `out`."""
    for j in range(0, k, 4):
        j1, j2, j3 = min(j + 1, k - 1), min(j + 2, k - 1), min(j + 3, k - 1)
        factors = (coefs[j], coefs[j1] * (j + 1 < k), coefs[j2] * (j + 2 < k), coefs[j3] * (j + 3 < k))
        axpy4(factors, s.X, _four(s.X, s.columns[:k], j, first), out, first, length)


@helper
def _logistic(s: Glm, first: int, stop: int) -> float:
    """The binomial; and the negative binomial, which is y events and theta failures at the odds mu / theta."""
    R, w, counts = s.rows, s.rows.shape[1], s.family == NEGATIVE_BINOMIAL
    shift = splat(s.at[LOG_THETA] if counts else 0.0)
    theta, shares = splat(math.exp(s.at[LOG_THETA]) if counts else 1.0), splat(0.0 if counts else 1.0)
    zero, one = splat(0.0), splat(1.0)
    half, slope, curve = zero, zero, zero
    for i in range(first, stop, LANES):
        t, y, weight = load(R, ETA * w + i) - shift, load(R, Y * w + i), load(R, WEIGHT * w + i)
        failures, e = theta - shares * y, exp(zero - magnitude(t))
        large, soft = one / (one + e), log1p(e)
        p, q = above(t, zero, large, e * large), above(t, zero, e * large, large)
        minus_log_p, minus_log_q = soft - above(t, zero, zero, t), soft + above(t, zero, t, zero)
        r, h = weight * (y * q - failures * p), weight * (y + failures) * p * q
        half = half + weight * (y * minus_log_p + failures * minus_log_q + load(R, BASE * w + i))
        slope = slope + (weight * theta * minus_log_q + r)
        curve = curve + (weight * theta * (minus_log_q - p - p) + h)
        store(R, RESIDUAL * w + i, r)
        store(R, CURVATURE * w + i, h)
        store(R, RISE * w + i, p)
    s.at[THETA_GRADIENT] += total(slope)
    s.at[THETA_CURVATURE] += total(curve)
    return total(half)


@helper
def _exponential(s: Glm, first: int, stop: int) -> float:
    """The Poisson; and the gamma, which is a Poisson count of one with the mean y / mu."""
    R, w, gamma = s.rows, s.rows.shape[1], 1.0 if s.family == GAMMA else 0.0
    half, flip, keep, sign = splat(0.0), splat(gamma), splat(1.0 - gamma), splat(1.0 - 2.0 * gamma)
    for i in range(first, stop, LANES):
        y, weight = keep * load(R, Y * w + i) + flip, load(R, WEIGHT * w + i)
        log_y = load(R, BASE * w + i)
        t = sign * load(R, ETA * w + i) + flip * log_y
        mu = exp(t)
        half = half + weight * ((mu - y) + y * (keep * log_y - t))
        store(R, RESIDUAL * w + i, sign * weight * (y - mu))
        store(R, CURVATURE * w + i, weight * mu)
        store(R, RISE * w + i, flip)
    return total(half)


@helper
def _probit(s: Glm, first: int, stop: int) -> float:
    R, half = s.rows, 0.0
    for i in range(first, stop):
        own, r, h = R[BASE, i], 0.0, 0.0
        for side in range(2):
            share, sign = (R[Y, i], 1.0) if side else (1.0 - R[Y, i], -1.0)
            if share > 0.0:
                t = min(sign * R[ETA, i], 25.0)
                if t > -35.0:
                    log_p = math.log(0.5 * math.erfc(-t / math.sqrt(2.0)))
                    ratio = math.exp(-0.5 * t * t - log_p) / math.sqrt(2.0 * math.pi)
                else:  # Laplace's continued fraction
                    ratio = -t - 1.0 / (t + 2.0 / (t + 3.0 / (t + 4.0 / t)))
                    log_p = -0.5 * t * t - math.log(ratio * math.sqrt(2.0 * math.pi))
                own, r, h = own - share * log_p, r + share * sign * ratio, h + share * ratio * abs(ratio + t)
        half += R[WEIGHT, i] * own
        R[RESIDUAL, i], R[CURVATURE, i], R[RISE, i] = R[WEIGHT, i] * r, R[WEIGHT, i] * h, 2.0 + abs(R[ETA, i])
    return half


@inlined
def _stirling(x: float) -> tuple[float, float, float]:
    """What Stirling's formula leaves of log Gamma(x), for x of 15 or more, and its two derivatives."""
    v = 1.0 / (x * x)
    return (
        (1 / 12 - v * (1 / 360 - v * (1 / 1260 - v * (1 / 1680 - v / 1188)))) / x,
        -v * (1 / 12 - v * (1 / 120 - v * (1 / 252 - v * (1 / 240 - v / 132)))),
        v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v / 30))) / x,
    )


@helper
def _rising(theta: float, y: float) -> tuple[float, float, float]:
    """log Gamma(theta + y) - log Gamma(theta) - y log(y / e), and its two derivatives, free of cancellation."""
    ratio, slope, curve = 1.0, 0.0, 0.0
    while theta < 15.0:
        near, far = 1.0 / theta, 1.0 / (theta + y)
        ratio, slope, curve, theta = ratio * theta * far, slope + near - far, curve - near * near + far * far, theta + 1
    low, high, growth, gap = _stirling(theta), _stirling(theta + y), math.log1p(y / theta), y / theta / (theta + y)
    return (
        math.log(ratio) + (theta - 0.5) * growth + (y * math.log1p(theta / y) if y else 0.0) + high[0] - low[0],
        slope + growth + 0.5 * gap + high[1] - low[1],
        curve - gap - 0.5 * gap * (1.0 / theta + 1.0 / (theta + y)) + high[2] - low[2],
    )


@inlined
def _four(X: Floats, columns: Ints, j: int, first: int) -> tuple:
    """Where a run starts in each of the columns j to j + 3. Past the last, that one repeats."""
    w, last = X.shape[1], len(columns) - 1
    j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
    return columns[j] * w + first, columns[j1] * w + first, columns[j2] * w + first, columns[j3] * w + first


@helper
def _add_gradient(s: Glm, k: int, first: int, length: int) -> None:
    """Add the products of these rows' residuals with the model's first k columns."""
    X = s.X
    for j in range((k - 1) // 4 * 4, -1, -4):  # the last columns were read last, and may still be in cache
        j0, j1, j2, j3 = _four(X, s.columns[:k], j, first)
        sums = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
        for t in range(0, length, LANES):
            b = (load(X, j0 + t), load(X, j1 + t), load(X, j2 + t), load(X, j3 + t))
            sums = _add_products(sums, load(s.rows[RESIDUAL], first + t), b)
        totals = _totals(sums)
        for i in range(min(4, k - j)):
            s.vectors[GRADIENT, j + i] += totals[i]


@kernel
def evaluate(s: Glm, k: int) -> float:
    """Fill in the rows and the gradient at the coefficients B of the first k columns. Return the deviance."""
    R, V, half = s.rows, s.vectors, 0.0
    s.at[THETA_GRADIENT] = s.at[THETA_CURVATURE] = 0.0
    for j in range(k):
        V[GRADIENT, j] = 0.0
    for first in range(0, s.n, CHUNK):
        stop = min(first + CHUNK, s.n)
        for i in range(first, stop, LANES):
            store(R[ETA], i, load(R[OFFSET], i))
        combine(s, V[B], k, R[ETA], first, stop - first)
        if s.family == PROBIT:
            half += _probit(s, first, stop)
        elif s.family == POISSON or s.family == GAMMA:
            half += _exponential(s, first, stop)
        else:
            half += _logistic(s, first, stop)
        _add_gradient(s, k, first, stop - first)
    theta = math.exp(s.at[LOG_THETA])
    for i in range(s.tally.shape[1] if s.family == NEGATIVE_BINOMIAL else 0):
        value, slope, curve = _rising(theta, s.tally[0, i])
        half -= s.tally[1, i] * value
        s.at[THETA_GRADIENT] -= s.tally[1, i] * theta * slope
        s.at[THETA_CURVATURE] -= s.tally[1, i] * theta * (slope + theta * curve)
    s.at[DEVIANCE] = 2.0 * half
    return 2.0 * half


@helper
def theta_step(s: Glm, gradient: float, curvature: float) -> float:
    """Newton's step in log theta, of at most 2 and within its limit."""
    if math.isnan(s.most_log_theta) or gradient == 0.0:
        return 0.0
    return min(-gradient / max(curvature, 0.5 * abs(gradient)), s.most_log_theta - s.at[LOG_THETA])


@kernel
def loss(s: Glm, deviance: float) -> float:
    """What searches minimise: -2 log-likelihood, less a constant that keeps it positive.

    That is the deviance, but for the gamma, whose likelihood takes the dispersion as the deviance over n.
    """
    if s.family != GAMMA or math.isnan(deviance):
        return deviance
    n, value = 0.0, s.floor
    for i in range(s.tally.shape[1]):
        n += s.tally[1, i]
    for i in range(s.tally.shape[1]):
        weight = n * s.tally[0, i]
        value += s.tally[1, i] * (_shape_term(weight / s.floor) - _shape_term(weight / max(deviance, s.floor)))
    return value


@helper
def _shape_term(shape: float) -> float:
    """Twice the part of a gamma log-density that depends only on its shape."""
    if shape > 15.0:
        return math.log(shape / (2.0 * math.pi)) - 2.0 * _stirling(shape)[0]
    return 2.0 * (shape * (math.log(shape) - 1.0) - math.lgamma(shape))


@inlined
def _add_products(sums: tuple, a: Floats, b: tuple) -> tuple:
    return sums[0] + a * b[0], sums[1] + a * b[1], sums[2] + a * b[2], sums[3] + a * b[3]


@helper
def _block(A: Floats, i: int, X: Floats, columns: Ints, j: int, first: int, length: int, out: Floats) -> None:
    """Add to four rows of `out` the products of four runs of A, from the flat position i, with columns j to j + 3."""
    u, (j0, j1, j2, j3) = A.shape[1], _four(X, columns, j, first)
    s0 = s1 = s2 = s3 = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    for t in range(0, length, LANES):
        b = (load(X, j0 + t), load(X, j1 + t), load(X, j2 + t), load(X, j3 + t))
        s0, s1 = _add_products(s0, load(A, i + t), b), _add_products(s1, load(A, i + u + t), b)
        s2, s3 = _add_products(s2, load(A, i + 2 * u + t), b), _add_products(s3, load(A, i + 3 * u + t), b)
    sums = _totals(s0) + _totals(s1) + _totals(s2) + _totals(s3)
    for row in range(min(4, len(out))):
        for column in range(min(4, len(columns) - j)):
            out[row, j + column] += sums[4 * row + column]


@inlined
def _totals(sums: tuple) -> tuple:
    return total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])


@kernel
def hessian(s: Glm, start: int, k: int, H: Floats) -> None:
    """Fill in the rows start:k of X' h X, and their mirror image."""
    X, R, w, u = s.X, s.rows, s.X.shape[1], s.rows.shape[1]
    chunk = CHUNK if k < 100 else CHUNK // 2
    for i in range(start, k):
        for j in range(k):
            H[i, j] = 0.0
    for first in range(0, s.n, chunk):
        length = min(chunk, s.n - first)
        for i in range(start, k, 4):
            for row in range(4):
                at = s.columns[min(i + row, k - 1)] * w + first
                for t in range(0, length, LANES):
                    store(R, (SCRATCH + row) * u + t, load(X, at + t) * load(R, CURVATURE * u + first + t))
            for j in range(0, min(i + 4, k), 4):
                _block(R, SCRATCH * u, X, s.columns[:k], j, first, length, H[i:k])
    for i in range(start, k):
        for j in range(i):
            H[j, i] = H[i, j]


@kernel
def products(X: Floats, columns: Ints, n: int, residuals: Floats, out: Floats) -> None:
    """Add to `out` the products of some columns with each row of residuals, which come in fours. X is read once."""
    for first in range(0, n, CHUNK):
        for j in range(0, len(columns), 4):
            for i in range(0, len(out), 4):
                _block(residuals, i * residuals.shape[1] + first, X, columns, j, first, min(CHUNK, n - first), out[i:])


@kernel
def deviances(s: Glm, etas: Floats, log_thetas: Floats, out: Floats) -> None:
    """The deviance at each row of linear predictors. It overwrites the offset."""
    for row in range(len(out)):
        for i in range(etas.shape[1]):
            s.rows[OFFSET, i] = etas[row, i]
        s.at[LOG_THETA] = log_thetas[row]
        out[row] = evaluate(s, len(out) * 0)  # a literal 0 would be compiled apart
