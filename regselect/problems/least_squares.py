"""Weighted least squares."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from ..data import Splits, mean_and_error
from ..linalg import Moments, Standardised, full_model
from ..models.fitting import Regression
from ..models.model import Model
from .base import Problem
from .criteria import Criteria


class LeastSquares(Problem):
    def quadratic(self) -> Moments:
        return self.sample.moments

    def rank(self) -> int:
        return full_model(self.sample.moments, self.intercept)[0]

    def criteria(self, convention: str, sigma2: float | None) -> Criteria:
        moments = self.sample.moments
        sigma2 = full_model(moments, self.intercept)[1] if sigma2 is None else sigma2
        tss = float(moments.squares[-1])
        return Criteria(
            moments.n, moments.p, self.intercept, tss, moments.floor, moments.log_weights, sigma2, convention
        )

    def deviance(self, columns: Ints, coefs: Floats, trained: Self) -> Floats:
        return self.sample.moments.squared_errors(columns, coefs, trained.sample.moments)

    def held_out_error(self, columns: Ints, coefs: Floats, trained: Self, splits: Splits) -> Floats:
        origin, offset = trained.sample.moments.origin, trained.sample.moments.offset

        def squared_errors(rows: Floats, weights: Floats) -> Floats:
            rows = rows - origin - offset
            return (rows[:, -1:] - rows[:, columns] @ coefs.T) ** 2

        return mean_and_error(self.sample, squared_errors, splits)[1]

    def fit(self, columns: Ints, basis: Floats | None = None) -> Model:
        if basis is not None:
            scores = Regression(self.sample, columns, self.intercept, lambda Z: np.c_[Z[:, :-1] @ basis.T, Z[:, -1]])
            effects, _, rss, llf = scores.fit()
            return self._model(columns, effects @ basis, rss, llf)
        regression = Regression(self.sample, columns, self.intercept)
        slopes, root, rss, llf = regression.fit()
        slopes, intercept = regression.refined(slopes, self._model(columns, slopes, rss, llf).intercept or 0.0)
        model = self._model(columns, slopes, rss, llf)
        return replace(model, covariance_root=root, intercept=intercept if self.intercept else None)

    def fit_regularized(self, scaled: Standardised, start: Floats, l1: float, l2: float) -> Model:
        used = np.flatnonzero(start)
        used = used[np.argsort(-scaled.unit[used], kind="stable")]  # large columns first keeps small ones accurate
        columns = np.append(scaled.free[used], scaled.included)
        regression = Regression(self.sample, columns, self.intercept, lambda Z: scaled.recode(Z, used), rescale=False)
        b: Floats = np.zeros(scaled.m)
        b[used] = regression.fit_regularized(l1 * scaled.y_scale, l2, start[used] * scaled.y_scale)
        if l2 and not l1:  # statsmodels divides rounding errors by the penalty, where X has no extent
            b = scaled.spectrum().project(b)
        columns, slopes = scaled.restore(np.flatnonzero(b), b[None, b != 0] / scaled.y_scale)
        return self._model(columns, slopes[0], *regression.evaluate(b[used]))

    def report(self, columns: Ints, slopes: Floats) -> Model:
        regression = Regression(self.sample, columns, self.intercept, rescale=False)
        return self._model(columns, slopes, *regression.evaluate(slopes))

    def _model(self, columns: Ints, slopes: Floats, rss: float, llf: float) -> Model:
        moments = self.sample.moments
        if rss < moments.floor:  # the likelihood of an exact fit would measure only rounding error
            llf = float(self.criteria("statsmodels", math.nan).llf(np.zeros(1))[0])
        intercept = float(moments.mean[-1] - moments.mean[columns] @ slopes) if self.intercept else None
        return Model(columns, slopes, intercept, rss, llf, moments.n, moments.weight, moments.mean, moments.spreads)
