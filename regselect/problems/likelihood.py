"""Maximum likelihood in the binomial, Poisson, negative binomial and gamma families."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import gammaln, xlogy

from ..arrays import Bools, Floats, Ints, lazy
from ..data import Folds, Rows, Splits, weighted_mean_and_error
from ..design import Family
from ..kernels import likelihood as kernel
from ..kernels.rows import transpose
from ..kernels.stepwise import DROP
from ..linalg import SubsetQR, Terms
from ..models.glm import Distribution
from ..models.model import CENTRE, THETA, Fits, Model
from ..runtime import jobs
from .base import Estimate, Estimates, F, Problem
from .criteria import LikelihoodCriteria
from .firth import firth
from .least_squares import LeastSquares
from .newton import Response, no_maximum, padded
from .subsets import LikelihoodStepper, Subsets

LEAST_PROBABILITY = 1e-5  # of a held-out row, as in glmnet
BLOCK = 64  # models that are fitted in turn, each from the last


@dataclass(frozen=True)
class Likelihood(Problem):
    is_quadratic = False
    sample: Rows
    family: Family
    least_probability: float = LEAST_PROBABILITY

    @classmethod
    def of(cls, rows: Rows, intercept: bool, family: Family) -> Self:
        """Where events are truly that rare, the limit on a held-out probability stays well below their rate."""
        share = float(np.average(rows.y, weights=rows.own(rows.weights)))
        rarer = min(share, 1 - share)
        return cls(rows, intercept, family, min(LEAST_PROBABILITY, rarer / 100) if rarer > 0 else LEAST_PROBABILITY)

    @property
    def has_free_dispersion(self) -> bool:
        return self.family.has_free_dispersion

    @lazy
    def memo(self) -> dict[Any, Any]:
        """What several steps of a method share."""
        return {}

    @lazy
    def response(self) -> Response:
        return Response(self.sample, self.family, self.intercept)

    @lazy
    def scale(self) -> Floats:
        """What standardises each column; zero for a constant one."""
        return math.sqrt(self.moments.weight) / self.moments.norms[:-1]

    def standardised(self, scale: Floats) -> Floats:
        """The constant, if there is one, and the centred columns times `scale`, as the kernels read them."""
        rows, first = self.sample, int(self.intercept)
        X = padded(first + len(scale), rows.n)
        X[:first, : rows.n] = 1
        transpose(rows.Z, rows.rows, self.moments.mean, scale, X[first:])
        return X

    @lazy
    def X(self) -> Floats:
        return self.standardised(self.scale)

    def subsets(self, most: int, poisson_floor: float = 0.0) -> Subsets:
        """A fitter for models of up to so many columns."""
        return Subsets(self.response, self.X, self.scale, self.moments, most, poisson_floor)

    def folds(self, splits: Splits) -> Folds[Self]:
        moments = self.sample.folds(splits)

        def fold(i: int) -> tuple[Self, Self]:
            train, test = map(self.sample.take, self.sample.sides(splits, i))
            train.moments, test.moments = moments.fold(i)
            return self.on(train), self.on(test)

        return Folds(moments.count, fold)

    def _centred(self, columns: Ints, trained: Self) -> Floats:
        rows = self.sample
        X = rows.Z[rows.rows, :-1] if len(columns) == trained.moments.p else rows.Z[np.ix_(rows.rows, columns)]
        X -= trained.moments.mean[columns]
        return X

    @property
    def offset(self) -> Floats:
        return self.response.data[kernel.OFFSET, : self.sample.n]

    def derivatives(self, linear: Floats, theta: float | None) -> tuple[Floats, Floats]:
        """Each row's weighted residual and curvature, where the linear predictor less the offset is `linear`."""
        state = self.response.state(self.response.data[:0], 0)
        kernel.deviances(state, (linear + self.offset)[None, :], np.log([theta or 1.0]), np.empty(1))
        return state.rows[kernel.RESIDUAL, : self.sample.n], state.rows[kernel.CURVATURE, : self.sample.n]

    def quadratic(self, at: Fits | None = None) -> LeastSquares:
        assert at is not None and at.nuisance is not None
        linear = at.linear(self._centred(at.columns, self))[0]
        residuals, weights = self.derivatives(linear, self._theta(at.nuisance[0]))
        weights = np.maximum(weights, 1e-4 * weights.mean())  # a misfit row without curvature would outweigh all
        Z = self.sample.Z[self.sample.rows]
        Z[:, -1] = linear + residuals / weights
        if self.family.name == "gamma":
            weights *= self.sample.n / self._deviances(at, self)[0]
        return LeastSquares(Rows(Z, weights, self.intercept), self.intercept)

    def scoring(self, fit: Fits) -> Rows:
        assert fit.nuisance is not None
        theta = self._theta(fit.nuisance[0])
        linear = fit.linear(self._centred(fit.columns, self))[0]
        scores = self.derivatives(linear, theta)[0]
        weights = self.distribution(theta).information(linear + self.offset)
        # A row that the model gets badly wrong has next to no weight, and its working residual must stay finite.
        weights = np.maximum(weights, np.maximum(1e-7 * np.abs(scores), 1e-40 * weights.max()))
        Z = self.sample.Z[self.sample.rows]
        Z[:, -1] = linear + scores / weights
        return self.sample.holding(Z, weights)

    def _theta(self, nuisance: Floats) -> float | None:
        return float(nuisance[THETA]) if self.family.estimates_theta else self.family.theta

    def distribution(self, theta: float | None) -> Distribution:
        return Distribution(self.sample, self.family, theta)

    def criteria(self, convention: str, sigma2: float | None) -> LikelihoodCriteria:
        family, law = self.family, self.distribution(1.0 if self.family.name == "negative_binomial" else None)
        if family.name == "negative_binomial":
            ceiling = self._poisson_ceiling()
        elif family.name == "gamma":  # a perfect fit would have no dispersion, so any other stands in for it
            mean = 2 * law.y
            ceiling = law.llf(mean) + self.response.losses(np.array([law.weights @ law.deviances(mean)]))[0] / 2
        else:
            ceiling = law.llf(law.y)
        shared = self.sample.n, self.moments.p, self.intercept, self.null_loss, self.response.floor, 0.0, math.nan
        return LikelihoodCriteria(
            *shared, convention, self.moments.weight, ceiling, int(family.estimates_theta), int(family.name == "gamma")
        )

    @property
    def null_loss(self) -> float:
        return self.response.null[1]

    def least_loss(self) -> float:
        return self.estimate(np.arange(self.moments.p)).loss

    def _linear(self, fits: Fits, centred: Floats, rows: slice, is_held_out: bool) -> Floats:
        if fits.shares is None:
            linear = fits.linear(centred, rows)
            linear += self.offset
        else:
            linear = self.family.linear(fits.mixed_mean(centred, self.offset, self.family))[None, :]
        return np.clip(linear, *self._held_out_range, out=linear) if is_held_out else linear

    @lazy
    def _held_out_range(self) -> tuple[Floats | float, float]:
        """The limits of a held-out row's linear predictor, which keep a separated model's error finite.

        The mean of a count is at least the same share of the value observed, so that no unit matters.
        """
        if self.family.name == "binomial":
            low = float(self.family.linear(np.array(self.least_probability)))
            return low, -low
        if self.family.name == "gamma":
            return -np.inf, np.inf
        with np.errstate(divide="ignore"):
            return np.log(LEAST_PROBABILITY * self.sample.y), np.inf

    def _thetas(self, fits: Fits) -> Floats:
        assert fits.nuisance is not None
        thetas = fits.nuisance[:, THETA]
        return thetas if fits.shares is None else np.exp(fits.shares @ np.log(thetas))[None]

    def _deviances(self, fits: Fits, trained: Self) -> Floats:
        centred, thetas = self._centred(fits.columns, trained), self._thetas(fits)
        return np.concatenate(
            [
                self.response.deviances(self._linear(fits, centred, rows, trained is not self), thetas[rows])
                for rows in (fits.blocks(len(centred)) if fits.shares is None else [slice(None)])
            ]
        )

    def loss(self, fits: Fits) -> Floats:
        return self.response.losses(self._deviances(fits, self))

    def deviance(self, fits: Fits, trained: Self) -> Floats:
        deviances = self._deviances(fits, trained)
        if self.family.name == "negative_binomial":  # thetas differ, so models compare by -2 log-likelihood
            deviances -= 2 * self._poisson_ceiling()
        return deviances

    def saturated_loss(self, theta: float | None) -> float:
        if theta is None:
            return 0.0
        return self._saturated(theta) - 2 * self._poisson_ceiling()

    @lazy
    def poisson_floor(self) -> float:
        """No Poisson model of these columns has a lower deviance. It is zero where that is not worth finding out."""
        if not self.family.estimates_theta or 2 * self.moments.p > self.sample.n:
            return 0.0
        return Likelihood(self.sample, self.intercept, Family("poisson", "log")).least_loss()

    def _poisson_ceiling(self) -> float:
        """The log-likelihood that a negative binomial's loss is measured from."""
        y, weights = self.response.tally
        return float(weights @ (xlogy(y, y) - y - gammaln(y + 1)))

    def held_out_error(self, fits: Fits, trained: Self, splits: Splits) -> Floats:
        test = self.on(self.sample.take(self.sample.sides(splits, 0)[1]))
        centred, errors = test._centred(fits.columns, trained), []
        for row, theta in enumerate(self._thetas(fits).tolist()):
            law = test.distribution(None if math.isnan(theta) else theta)
            mean = self.family.mean(test._linear(fits, centred, slice(row, row + 1), True)[0])
            losses = law.deviances(mean) if law.theta is None else -2 * law.inner.loglike_obs(law.y, mean)
            errors.append(weighted_mean_and_error(losses[:, None], law.weights)[1][0])
        return np.array(errors)

    def columns_for_table(self, fits: Fits, loss: Floats) -> dict[str, Floats]:
        if self.family.name != "negative_binomial":
            deviance = self._deviances(fits, self) if self.family.name == "gamma" else loss
            return {"deviance": deviance, "r2": 1 - deviance / (self._null_deviance(None) or np.nan)}
        thetas = self._thetas(fits)
        saturated = np.array([self._saturated(theta) for theta in thetas.tolist()])
        null = np.array([self._null_deviance(theta) for theta in thetas.tolist()])
        return {"deviance": loss - saturated, "r2": 1 - (loss - saturated) / (null - saturated), "theta": thetas}

    def explained(self, deviance: float, theta: float | None) -> float:
        """The share of the null deviance that a model with this deviance explains."""
        return 1 - deviance / (self._null_deviance(theta) - self._saturated(theta) or np.nan)

    def _saturated(self, theta: float | None) -> float:
        """The kernels' deviance of a perfect fit."""
        if theta is None:
            return 0.0
        return self.response.deviances(np.log(np.maximum(self.sample.y, 1e-100))[None, :], np.array([theta]))[0]

    def _null_deviance(self, theta: float | None) -> float:
        """The kernels' deviance of the model without slopes, at a given theta."""
        return self.response.null_at(theta)[0][2]

    def stepper(self, terms: Terms, moves: int) -> LikelihoodStepper:
        most = min(self.moments.p, self.sample.n + int(terms.widths.max(initial=0)))
        return LikelihoodStepper(self.subsets(most, self.poisson_floor), terms, moves)

    def estimate(self, columns: Ints) -> Estimate:
        subsets = self.subsets(len(columns))
        fit = subsets.fit(columns)
        return Estimate(len(fit.rows) - self.intercept, fit.loss, subsets.slopes(fit)[columns], subsets.nuisance(fit))

    def estimate_all(self, terms: Terms, members: Bools) -> Estimates:
        used, count, first = terms.columns(np.logical_or.reduce(members)), len(members), int(self.intercept)
        found = Estimates(
            np.empty(count),
            np.empty(count),
            np.empty((count, len(used))),
            np.empty((count, 2)),
            np.zeros(count, dtype=bool),
            np.zeros((count, len(used) + 1)),
            np.zeros((count, len(used)), dtype=bool),
        )
        may_separate = len(self.unbounded(used)) > 0  # if all the columns together do not, no model of them does
        poisson_floor = self.poisson_floor

        def fit_block(start: int) -> None:
            subsets, fit = self.subsets(len(used), poisson_floor), None
            for row in range(start, min(start + BLOCK, count)):
                jobs.checkpoint()
                columns = terms.columns(members[row])
                fit = subsets.fit(columns, None if may_separate else fit)
                basis = fit.rows[first:] - first
                found.size[row], found.loss[row] = len(basis), fit.loss
                if len(basis) < len(columns):
                    change, width = SubsetQR(self.moments, terms, DROP).add(members[row]).price()
                    found.idle[row] = (width[~np.isnan(change)] == 0).any()

                law = self.distribution(self._theta(subsets.nuisance(fit)))
                X, back, coefs = subsets.well_conditioned(fit)
                if may_separate and len(unbounded := subsets.unbounded(fit)):
                    found.unbounded[row, used.searchsorted(unbounded)] = True
                    coefs = self._firth(X, law, self.offset)
                params = back @ coefs
                found.slopes[row] = 0
                found.slopes[row, used.searchsorted(basis)] = params[first:]
                found.nuisance[row] = params[:first].sum(), self.response.theta(fit.log_theta)

                linear = X @ coefs + self.offset
                root = back @ law.covariance_root(X, linear)
                if self.family.name == "gamma":
                    root *= math.sqrt(law.pearson(self.family.mean(linear)) / max(len(X) - len(root), 1))
                root[:first] -= self.moments.mean[basis] @ root[first:]
                places = np.append(np.arange(first), 1 + used.searchsorted(basis))
                found.variances[row, places] = np.square(root).sum(axis=1)

        jobs.each(fit_block, range(0, count, BLOCK), threaded=self.X.size > 2**17, label="Averaging", unit="blocks")
        return found

    def mixture(self, fits: F, shares: Floats) -> F:
        return replace(fits, shares=shares)

    def unbounded(self, columns: Ints) -> Ints:
        if not len(columns):
            return columns
        subsets = self.subsets(len(columns))
        return subsets.unbounded(subsets.fit(columns))

    def _firth(self, X: Floats, law: Distribution, offset: Floats) -> Floats:
        """Firth's coefficients of independent columns, of which the first is the constant if the model has one."""
        thetas = np.array([law.theta or math.nan])

        def loss(linear: Floats) -> tuple[float, Floats]:
            deviance = self.response.deviances(linear[None, :], thetas)[0]
            return deviance, self.derivatives(linear - self.offset, law.theta)[0]

        start = np.zeros(X.shape[1])
        start[: self.intercept] = self.response.null[0][0]
        return firth(X, start, law, offset, loss)

    def firth(self, fit: Fits, free: Ints) -> Fits:
        assert fit.nuisance is not None
        first = int(self.intercept)
        slopes = np.zeros(self.moments.p)
        slopes[fit.columns] = fit.coefs[0]
        slopes[free] = 0
        held = np.flatnonzero(slopes)
        offset = self.offset + self._centred(held, self) @ slopes[held]

        subsets = self.subsets(len(free))
        independent = subsets.fit(free)
        X, back, _ = subsets.well_conditioned(independent)
        params = back @ self._firth(X, self.distribution(self._theta(fit.nuisance[0])), offset)
        slopes[independent.rows[first:] - first] = params[first:]
        nuisance = np.array([[params[:first].sum(), fit.nuisance[0, THETA]]])
        return Fits(np.arange(self.moments.p), slopes[None, :], nuisance=nuisance).only(0)

    def fit(self, columns: Ints) -> Model:
        subsets = self.subsets(len(columns))
        fit = subsets.fit(columns)
        separated = subsets.unbounded(fit) if len(columns) else columns
        law = self.distribution(self._theta(subsets.nuisance(fit)))
        X, back, coefs = subsets.well_conditioned(fit)
        linear = X @ coefs + self.offset
        if len(separated):  # there is no maximum for statsmodels to find, and `linear` stands for the limit
            coefs = self._firth(X, law, self.offset)
            root = law.covariance_root(X, X @ coefs + self.offset)
        else:
            root = law.covariance_root(X, linear)
            if len(coefs) and law.is_within_range(linear):
                coefs = law.fit(X, coefs, root)
                linear = X @ coefs + self.offset
        if not np.isfinite(coefs).all():
            raise no_maximum()
        first, params = int(self.intercept), back @ coefs
        model = self._model(fit.rows[first:] - first, params[first:], float(params[:first].sum()), law, linear)
        if len(separated) and model.deviance < self.response.floor:  # every row is separated
            model = replace(model, deviance=0.0)
        return replace(model, covariance_root=back @ root, separated=separated)

    def report(self, fits: Fits) -> Model:
        assert fits.nuisance is not None
        used, centres = fits.coefs.any(axis=0), fits.nuisance[:, CENTRE]
        fits = Fits(
            fits.columns[used],
            fits.coefs if used.all() else fits.coefs[:, used],
            nuisance=fits.nuisance,
            shares=fits.shares,
        )
        shares = np.ones(1) if fits.shares is None else fits.shares
        law = self.distribution(self._theta(np.append(0, self._thetas(fits))))
        linear = self._linear(fits, self._centred(fits.columns, self), slice(None), is_held_out=False)[0]
        model = self._model(fits.columns, shares @ fits.coefs, float(shares @ centres), law, linear)
        return model if fits.shares is None else replace(model, mixture=fits)

    def _model(self, columns: Ints, slopes: Floats, centre: float, law: Distribution, linear: Floats) -> Model:
        moments, mean = self.moments, self.family.mean(linear)
        deviance, llf = float(law.weights @ law.deviances(mean)), law.llf(mean)
        # With very little dispersion, statsmodels' log-gamma functions cancel to their rounding error.
        is_narrow = (law.theta or 0) > 1e6 or (self.family.name == "gamma" and deviance < 1e-6 * moments.weight)
        if is_narrow or not law.is_within_range(linear):
            own = self.response.deviances(linear[None, :], np.array([law.theta or 1.0]))
            llf = float(self.criteria("statsmodels", None).llf(self.response.losses(own))[0])
            deviance = deviance if is_narrow else float(own[0]) - self._saturated(law.theta)
        return Model(
            columns,
            slopes,
            intercept=centre - float(moments.mean[columns] @ slopes) if self.intercept else None,
            deviance=deviance,
            null_deviance=self._null_deviance(law.theta) - self._saturated(law.theta),
            llf=llf,
            n=moments.n,
            weight=moments.weight,
            means=np.append(moments.mean[:-1], centre),
            spreads=np.append(moments.spreads[:-1], 1.0),
            family=self.family,
            theta=law.theta,
            pearson=law.pearson(mean),
        )
