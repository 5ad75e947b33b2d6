"""Weighted least squares."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..data import Folds, Sample, Splits, mean_and_error
from ..kernels.stepwise import ADD, DROP, fit_each
from ..linalg import Standardised, SubsetQR, Terms, full_model, in_turn
from ..models.fitting import Regression
from ..models.model import Fits, Model
from ..runtime import jobs
from .base import Estimate, Estimates, F, Problem
from .criteria import Criteria

BLOCK = 4096  # models that are fitted from one factorisation


class LeastSquares(Problem):
    is_quadratic = True

    def folds(self, splits: Splits) -> Folds[Self]:
        folds = self.sample.folds(splits)

        def fold(i: int) -> tuple[Self, Self]:
            train, test = folds.fold(i)
            return self.on(Sample(train)), self.on(Sample(test))

        return Folds(folds.count, fold)

    def quadratic(self, at: Fits | None = None) -> Self:
        return self

    def criteria(self, convention: str, sigma2: float | None) -> Criteria:
        moments = self.moments
        sigma2 = full_model(moments, self.intercept)[1] if sigma2 is None else sigma2
        return Criteria(
            moments.n,
            moments.p,
            self.intercept,
            self.null_loss,
            moments.floor,
            moments.log_weights,
            sigma2,
            convention,
            moments.weight,
        )

    @property
    def null_loss(self) -> float:
        return float(self.moments.squares[-1])

    def least_loss(self) -> float:
        rank, variance = full_model(self.moments, self.intercept)
        return variance * (self.moments.n - self.intercept - rank)

    def loss(self, fits: Fits) -> Floats:
        return self.deviance(fits, self)

    def deviance(self, fits: Fits, trained: Self) -> Floats:
        residuals = self.moments.residuals(fits.columns, fits.coefs, trained.moments)
        return np.einsum("ij,ij->i", residuals, residuals)

    def held_out_error(self, fits: Fits, trained: Self, splits: Splits) -> Floats:
        origin, offset, columns, coefs = trained.moments.origin, trained.moments.offset, fits.columns, fits.coefs

        def squared_errors(rows: Floats, weights: Floats) -> Floats:
            rows = rows - origin - offset
            return (rows[:, -1:] - rows[:, columns] @ coefs.T) ** 2

        return mean_and_error(self.sample, squared_errors, splits)[1]

    def stepper(self, terms: Terms, moves: int) -> SubsetQR:
        return SubsetQR(self.moments, terms, moves)

    def estimate(self, columns: Ints) -> Estimate:
        qr = in_turn(self.moments.take(columns), self.intercept)
        return Estimate(qr.rank, qr.rss, qr.slopes(), np.empty(0))

    def estimate_all(self, terms: Terms, members: Bools) -> Estimates:
        used = np.logical_or.reduce(members)
        moments, terms = self.moments.take(terms.columns(used)), terms.among(used)
        members, norms = np.ascontiguousarray(members[:, used]), moments.norms[:-1]
        fits, slopes = np.empty((len(members), 4)), np.zeros((len(members), moments.p))
        variances = np.empty((len(members), moments.p + 1))

        def fit(part: slice) -> None:
            held = replace(terms, forced=terms.forced | (terms.are_wide & members[part.start]))
            qr = SubsetQR(moments, held, ADD | DROP).add(held.forced)
            own = np.zeros_like(slopes[part])
            fit_each(qr.state, members[part], moments.mean[:-1] / norms, fits[part], slopes[part], own)
            fits[part, 0] *= qr.y_norm**2
            slopes[part] *= qr.units
            variances[part, 0], variances[part, 1:] = fits[part, 3] + 1 / moments.weight, own / norms**2
            variances[part] *= fits[part, :1] / np.maximum(moments.n - fits[part, 1:2] - self.intercept, 1)

        turns = (
            np.flatnonzero(np.diff(members[:, terms.are_wide], axis=0).any(axis=1)) + 1
        )  # no block moves a wide term
        edges = np.union1d(turns, [*range(0, len(members), BLOCK), len(members)]).tolist()
        jobs.each(fit, list(map(slice, edges, edges[1:])), label="Averaging", unit="blocks")
        none = np.broadcast_to(False, slopes.shape)
        return Estimates(fits[:, 1], fits[:, 0], slopes, fits[:, :0], fits[:, 2] > 0, variances, none)

    def mixture(self, fits: F, shares: Floats) -> F:
        return replace(fits, coefs=(shares @ fits.coefs)[None, :], nuisance=None)

    def fit(self, columns: Ints, basis: Floats | None = None) -> Model:
        """With a `basis`, the fit is on the combinations of the columns that are its rows."""
        if basis is not None:
            scores = Regression(self.sample, columns, self.intercept, lambda Z: np.c_[Z[:, :-1] @ basis.T, Z[:, -1]])
            effects, _, rss, llf = scores.fit()
            return self._model(columns, effects @ basis, rss, llf)
        regression = Regression(self.sample, columns, self.intercept)
        slopes, root, rss, llf = regression.fit()
        slopes, intercept = regression.refined(slopes, self._model(columns, slopes, rss, llf).intercept or 0.0)
        model = self._model(columns, slopes, rss, llf)
        return replace(model, covariance_root=root, intercept=intercept if self.intercept else None)

    def fit_regularized(
        self, scaled: Standardised, start: Floats, held: Bools | None, factors: Floats, l1: float, l2: float
    ) -> Model:
        """The elastic-net fit of the standardised problem, on the columns where `start` is not zero.

        Those that are `held` stay as they start. None says that no column has bounds.
        """
        used, b = np.flatnonzero(start), start * scaled.y_scale
        used = used[np.argsort(-scaled.unit[used], kind="stable")]  # large columns first keeps small ones accurate
        is_still = np.zeros(len(used), dtype=bool) if held is None else held[used]

        def recode(Z: Floats) -> Floats:
            Z = scaled.recode(Z, used)
            if is_still.any():
                Z[:, -1] -= Z[:, :-1] @ (b[used] * is_still)
                Z = Z[:, np.append(~is_still, True)]
            return Z

        columns, moving = np.append(scaled.free[used], scaled.included), used[~is_still]
        regression = Regression(self.sample, columns, self.intercept, recode, rescale=False)
        if len(moving):
            b[moving] = regression.fit_regularized(l1 * scaled.y_scale, l2, b[moving], factors[moving])
        if l2 and not l1 and held is None:  # statsmodels divides rounding errors by the penalty, where X has no extent
            b = scaled.spectrum().project(b)
        columns, slopes = scaled.restore(np.flatnonzero(b), b[None, b != 0] / scaled.y_scale)
        return self._model(columns, slopes[0], *regression.evaluate(b[moving]))

    def report(self, fits: Fits) -> Model:
        columns, slopes = fits.slopes(0)
        regression = Regression(self.sample, columns, self.intercept, rescale=False)
        return self._model(columns, slopes, *regression.evaluate(slopes))

    def _model(self, columns: Ints, slopes: Floats, rss: float, llf: float) -> Model:
        moments = self.moments
        if rss < moments.floor:  # the likelihood of an exact fit would measure only rounding error
            llf = float(self.criteria("statsmodels", math.nan).llf(np.zeros(1))[0])
        intercept = float(moments.mean[-1] - moments.mean[columns] @ slopes) if self.intercept else None
        return Model(
            columns,
            slopes,
            intercept,
            rss,
            self.null_loss,
            llf,
            moments.n,
            moments.weight,
            moments.mean,
            moments.spreads,
        )
