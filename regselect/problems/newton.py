"""The Python face of the likelihood kernels: a response as they need it, and fits on some columns."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from ..arrays import Floats, Ints, lazy
from ..data import Rows
from ..design import Family
from ..errors import SelectionError
from ..kernels import fitting
from ..kernels import likelihood as kernel
from ..kernels.lanes import LANES, aligned
from ..linalg import triangle

_CODES = {"poisson": kernel.POISSON, "gamma": kernel.GAMMA, "negative_binomial": kernel.NEGATIVE_BINOMIAL}
OPEN = 1e-7  # a direction is open if rows reach less far along it than this, in standard deviations
MOST_THETA = 1e6  # times the mean count, if that is over 1. A negative binomial is then a Poisson, to six digits


def padded(count: int, n: int) -> Floats:
    """A matrix for so many columns of n rows, as the kernels read them: one to a row, with zeros after the n-th."""
    X = aligned(count, n)
    X[:, n:] = 0
    return X


class Response:
    """The response, weights and offset of some rows."""

    def __init__(self, rows: Rows, family: Family, intercept: bool) -> None:
        self.family, self.n, self.first = family, rows.n, int(intercept)
        self.code = _CODES.get(family.name, kernel.LOGIT if family.link == "logit" else kernel.PROBIT)
        y, weights = rows.y, rows.own(rows.weights)
        self.weight, self.mean = float(weights.sum()), float(np.average(y, weights=weights))
        self.tally = np.empty((2, 0))
        information = self.weight if family.name == "binomial" else self.weight * min(self.mean or 1, 1)
        self.floor = 1e-8 * min(information / 10, 1) + 1e-14 * float(weights @ (y * (1 + np.log1p(y))))
        if family.name == "binomial":
            base = xlogy(y, y) + xlogy(1 - y, 1 - y) if (y % 1).any() else 0 * y
        elif family.name == "negative_binomial":
            counts, which = np.unique(y, return_inverse=True)
            base, self.tally = 0 * y, np.array([counts, np.bincount(which, weights)])
        else:
            base = np.log(np.where(y > 0, y, 1.0))
        if family.name == "gamma":
            self.tally, self.floor = np.array(np.unique(weights, return_counts=True)), 1e-13 * self.weight
        self.data = padded(4, self.n)
        self.data[:, : self.n] = y, weights, rows.own(rows.offset, 0.0), base

    def state(self, X: Floats, most: int, cold: Floats | None = None, factorised: bool = True) -> kernel.Glm:
        """Room for fits on up to `most` of the rows of X."""
        rows, most = aligned(kernel.SCRATCH + 4, self.n), max(most, 1)
        rows[: len(self.data)], rows[kernel.OWN_MOVE], rows[kernel.MOVE] = self.data, 0, 0
        return kernel.Glm(
            X=X,
            n=-(-self.n // LANES) * LANES,
            rows=rows,
            family=self.code,
            tally=self.tally,
            most_log_theta=math.log(MOST_THETA * max(self.mean, 1)) if self.family.estimates_theta else math.nan,
            cold=self.null[0] if cold is None else cold,
            floor=self.floor,
            poisson_floor=0.0,
            columns=np.arange(most),
            vectors=np.zeros((kernel.KEPT + 1, most)),
            H=np.empty((most * factorised, most)),
            T=np.empty((most * factorised, most)),
            at=np.zeros(6),
        )

    @lazy
    def null(self) -> tuple[Floats, float]:
        """Of the model without slopes: its intercept, log theta and deviance; and its loss."""
        return self.null_at(None)

    def null_at(self, theta: float | None) -> tuple[Floats, float]:
        """The same with theta held, unless that is None."""
        is_binomial = self.family.name == "binomial"
        if self.mean <= 0 or (is_binomial and self.mean >= 1):
            raise SelectionError(
                f"The response is {'of one class' if is_binomial else 'zero'} in all the rows that a fold or "
                "half-sample trains on, so it has too few events to resample. Use folds that spread them, or a subset "
                'method with criterion="bic".'
            )
        weights, offset = self.data[kernel.WEIGHT], self.data[kernel.OFFSET]
        level = self.family.linear(np.array(self.mean)) - weights @ offset / self.weight
        cold = np.array([level * self.first, math.log(theta or self.family.theta or 1), np.nan])
        constant = padded(1, self.n)
        constant[:, : self.n] = 1
        state = self.state(constant, 1, cold)
        fitter = Fitter(state if theta is None else state._replace(most_log_theta=math.nan))
        fit = fitter.fit(np.arange(self.first), np.zeros(self.first), cold[1])
        return np.array([fit.coefs.sum(), fit.log_theta, fitter.deviance]), fit.loss

    def theta(self, log_theta: float) -> float:
        return math.exp(log_theta) if self.family.estimates_theta else self.family.theta or math.nan

    def deviances(self, linear: Floats, thetas: Floats) -> Floats:
        """The kernels' deviance at each row of linear predictors, which hold the offset."""
        out = np.empty(len(linear))
        kernel.deviances(self.state(self.data[:0], 0, np.zeros(3)), linear, np.log(np.nan_to_num(thetas, nan=1)), out)
        return out

    def losses(self, deviances: Floats) -> Floats:
        if self.family.name != "gamma":
            return deviances
        state = self.state(self.data[:0], 0)
        return np.array([kernel.loss(state, deviance) for deviance in deviances.tolist()])


@dataclass(frozen=True)
class Fit:
    rows: Ints  # of X
    coefs: Floats
    log_theta: float
    loss: float
    is_exact: bool  # otherwise the loss is a floor, and the coefficients are on their way


class Fitter:
    """Fits models one after another, on one thread. Its state stays that of the last."""

    def __init__(self, state: kernel.Glm) -> None:
        self.state = state
        self.last: Fit | None = None

    def fit(self, rows: Ints, start: Floats, log_theta: float, limit: float = math.inf) -> Fit:
        """The fit on some rows of X, or a floor under its loss that is above `limit`."""
        s, k = self.state, len(rows)
        s.columns[:k], s.vectors[kernel.B, :k], s.at[kernel.LOG_THETA] = rows, start, log_theta
        found, loss = fitting.fit(s, k, limit)
        if found == fitting.FAILED:
            raise no_maximum()
        coefs = s.vectors[kernel.B, :k] + s.vectors[kernel.STEP, :k]
        self.last = Fit(rows, coefs, float(s.at[kernel.LOG_THETA]), loss, found == fitting.EXACT)
        return self.last

    @property
    def deviance(self) -> float:
        return float(self.state.at[kernel.DEVIANCE] - self.state.at[kernel.DECREMENT])

    def runaway(self) -> Floats | None:
        """The direction in which the last fit's coefficients run to infinity, if its likelihood has no maximum.

        Separated rows lie at an end of the response's range. Newton's step still moves them, or has left them with no
        curvature at all. But so it may with a row that merely lies far out. The rows are separated only if the others
        leave some direction open.
        """
        assert self.last is not None
        s = self.state
        y, weights, curvature, move = s.rows[[kernel.Y, kernel.WEIGHT, kernel.CURVATURE, kernel.OWN_MOVE], : s.n]
        is_at_end = (y == 0) | ((y == 1) & (s.family in (kernel.LOGIT, kernel.PROBIT)))
        is_spent = (np.abs(move) > 0.01) | (curvature < 1e-12 * min(curvature.sum(), 1e3))
        is_suspect = is_at_end & is_spent & (weights > 0)
        if not is_suspect.any():
            return None
        others = s.X[self.last.rows, : s.n][:, ~is_suspect & (weights > 0)]
        others = np.vstack([others.T, np.zeros((len(others), len(others)))])
        _, singular, directions = np.linalg.svd(triangle(others))
        free = directions[singular < OPEN * math.sqrt(s.n)]
        return self.last.coefs @ free.T @ free if len(free) else None


def no_maximum() -> SelectionError:
    return SelectionError(
        "A maximum-likelihood fit did not converge. Check for extreme values in the offset, the weights and the "
        "response; an offset is on the scale of the link, as in offset(log(exposure))."
    )
