"""A likelihood as the penalised methods solve it, and the Python face of the loop that reweights it."""

import copy
import math
from typing import Self

import numpy as np

from ...arrays import Floats, Ints
from ...errors import not_converged
from ...kernels import irls as kernel
from ...kernels import likelihood
from ...linalg import Standardised, SubsetQR, Terms
from ...models.model import Fits
from ...problems import Likelihood
from ...problems.newton import Fitter, padded
from ...runtime import jobs
from ...runtime.memory import check_memory
from .newton import newton
from .penalty import Penalty
from .states import solver_state

# How far a gradient may miss the optimality conditions, for a column and residuals of unit variance.
TOLERANCE, FOLD_TOLERANCE = 1e-9, 1e-7
SLICE = 3e7  # numbers in the working set times penalties, between looks at Ctrl-C


class Reweighted:
    """The counterpart of `Standardised`, whose columns it has: the loss is half the mean deviance.

    The rows of X are first the `base`: the constant, and the included columns made orthonormal. Then come the others.
    """

    y_scale = 1.0

    def __init__(self, problem: Likelihood, terms: Terms, standardize: bool, in_fold: bool) -> None:
        self.problem, self.response, self.terms = problem, problem.response, terms
        self.geometry = geometry = Standardised.of(problem.moments, terms, standardize)
        self.m, self.wide, self.included = geometry.m, geometry.wide, geometry.included
        first, n = int(problem.intercept), problem.sample.n
        self.base, self.scale = first + len(self.included), problem.scale.copy()
        self.scale[geometry.free] = geometry.to_slopes / geometry.y_scale
        self.X, self.unit = problem.standardised(self.scale), np.append(np.ones(self.base), geometry.unit)
        if terms.forced.any():
            source = self.X[first:]
            self.mixing = SubsetQR(problem.moments, terms).add(terms.forced).orthonormal()[0]
            Q, self.X = self.mixing @ source[self.included], padded(self.base + self.m, n)
            self.overlap = (source @ (Q * self.response.data[likelihood.WEIGHT]).T)[
                geometry.free
            ] / self.response.weight
            self.X[:first, :n], self.X[first : self.base] = 1, Q
            self.X[self.base :] = source[geometry.free] - self.overlap @ Q
        fitter, cold = Fitter(self.response.state(self.X, self.base)), self.response.null[0]
        self.empty = fitter.fit(np.arange(self.base), cold[0] * np.eye(1, self.base)[0], cold[1])
        self.residuals, curvature = problem.derivatives(
            self.empty.coefs @ self.X[: self.base, :n], math.exp(self.empty.log_theta)
        )
        self.curvature = float(curvature.sum()) / self.response.weight
        spread = math.sqrt(
            np.square(self.residuals) @ (1 / problem.sample.own(problem.sample.weights)) / self.response.weight
        )
        self.tolerance = (FOLD_TOLERANCE if in_fold else TOLERANCE) * spread + 1e-13 * self.curvature
        self.xy = self.gradients(self.residuals)[self.base :]

    def gradients(self, residuals: Floats) -> Floats:
        return residuals @ self.X[:, : self.response.n].T / self.response.weight

    def combined(self, weights: Floats) -> Self:
        """The same on combinations of the penalised columns, one for each row of weights."""
        other, count = copy.copy(self), weights.shape[0]
        other.m, other.X, other.xy = count, padded(self.base + count, self.response.n), weights @ self.xy
        other.X[: self.base], other.X[self.base :] = self.X[: self.base], weights @ self.X[self.base :]
        spreads = np.sqrt(np.square(other.X) @ self.response.data[likelihood.WEIGHT] / self.response.weight)
        other.unit = np.where(spreads > 0, spreads, 1.0)
        return other

    def linear(self, used: Ints, coefs: Floats, base: Floats) -> Floats:
        """The linear predictor of one solution, less the offset."""
        return (base[:-1] @ self.X[: self.base] + coefs @ self.X[self.base + used])[: self.response.n]

    def weighted(self, used: Ints, coefs: Floats, base: Floats) -> Floats:
        """At one solution, the `used` columns as weighted least squares sees them, with the base projected out."""
        root = np.sqrt(
            self.problem.derivatives(self.linear(used, coefs, base), math.exp(base[-1]))[1] / self.response.weight
        )
        Q = np.linalg.qr((self.X[: self.base, : len(root)] * root).T)[0]
        X = self.X[self.base + used, : len(root)] * root
        return (X - (X @ Q) @ Q.T).T

    def fits(self, used: Ints, coefs: Floats, base: Floats) -> Fits:
        """Solutions in the data's units. A row of `base` is the base's coefficients, and log theta."""
        first, columns = int(self.problem.intercept), self.geometry.free[used]
        if len(self.included):
            own = (base[:, first:-1] - coefs @ self.overlap[used]) @ self.mixing
            columns, coefs = np.append(columns, self.included), np.hstack([coefs, own])
            columns, coefs = np.sort(columns), coefs[:, np.argsort(columns)]
        thetas = [self.response.theta(x) for x in base[:, -1].tolist()]
        return Fits(
            columns, coefs * self.scale[columns], nuisance=np.column_stack([base[:, :first].sum(axis=1), thetas])
        )

    def solution(self, fit: Fits) -> tuple[Floats, Floats]:
        """The inverse of `fits`, for one model: its coefficients on all the penalised columns, and its base."""
        assert fit.nuisance is not None
        b, first, (centre, theta) = np.zeros(len(self.scale)), int(self.problem.intercept), fit.nuisance[0]
        b[fit.columns] = fit.coefs[0] / self.scale[fit.columns]
        own = np.empty(0)
        if len(self.included):
            own = np.linalg.solve(self.mixing.T, b[self.included]) + b[self.geometry.free] @ self.overlap
        return b[self.geometry.free], np.r_[[centre] * first, own, 0.0 if math.isnan(theta) else math.log(theta)]

    def unshrunk(self, coefs: Floats, used: Ints, base: Floats) -> tuple[Floats, Floats]:
        """The maximum-likelihood fit on each row's active columns."""
        actives, coefs, base = coefs != 0, np.zeros_like(coefs), base.copy()
        fitter = Fitter(self.response.state(self.X, self.base + int(actives.sum(axis=1).max())))
        start, log_theta = np.zeros(len(self.X)), self.empty.log_theta
        start[: self.base] = self.empty.coefs
        for row, active in enumerate(actives):
            jobs.checkpoint()
            rows = np.append(np.arange(self.base), self.base + used[active])
            if fitter.last is None or not np.array_equal(rows, fitter.last.rows):
                fit = fitter.fit(rows, start[rows], log_theta)
                start[:], log_theta = 0, fit.log_theta
                start[rows] = fit.coefs
            coefs[row], base[row] = start[self.base + used], np.append(start[: self.base], log_theta)
        return coefs, base


class Irls:
    """Solves on one set of rows of X, each call going on from where the last one ended.

    `earlier` holds the last two solutions on them, with log theta; `solved` holds their l1 and l2.
    """

    def __init__(self, problem: Reweighted, penalty: Penalty, rows: Ints, earlier: Floats, solved: Floats) -> None:
        m, self.problem, self.penalty, self.solved = len(rows), problem, penalty, solved
        check_memory(24.0 * m * m, f"A penalised fit with {m:,} active columns", "Use a larger penalty or l1_ratio.")
        self.glm = problem.response.state(problem.X, m, factorised=False)
        self.glm.columns[:m], tolerance = rows, problem.tolerance * problem.response.weight * problem.unit[rows]
        self.solver = solver_state(
            np.empty((m, m)), np.empty(m), penalty, earlier[1, :m], np.empty(m), tolerance.copy()
        )
        self.state = kernel.Irls(
            points=np.zeros((kernel.MIX + 1, 2 * m + 2)),
            misses=np.empty((kernel.MIXED, m)),
            system=np.empty((kernel.MIXED, kernel.MIXED + 1)),
            starts=penalty.starts,
            weight=penalty.weight,
            shrink=penalty.shrink,
            tolerance=tolerance,
            penalties=np.zeros(3),
            memory=np.array([np.inf, 0.0]),
        )
        for place, point in zip((kernel.BEFORE, kernel.LAST), earlier):
            self.glm.vectors[likelihood.B, :m], self.glm.at[likelihood.LOG_THETA] = point[:m], point[m]
            kernel.visit(self.glm, self.state.points[place], m)

    def run(self, l1: Floats, l2: Floats, checked: bool) -> tuple[Floats, Floats]:
        """A row for each penalty: the coefficients and log theta; and if they are to be `checked`, the residuals."""
        response, m, done = self.problem.response, len(self.solver.c), 0
        penalties = np.hstack([self.solved, [l1, l2]]) * response.weight
        out, residuals = np.empty((len(l1), 2 * m + 2)), np.empty((len(l1) * checked, response.n))
        l1, l2 = penalties
        while done < len(out):
            jobs.checkpoint()
            part = slice(done, done + 1 + int(SLICE / (m * (response.n + m))))
            count, status = kernel.reweigh(
                self.glm, self.solver, self.state, l1[done:], l2[done:], out[part], residuals[part]
            )
            done += count
            if status == kernel.FAILED:
                raise not_converged()
            if status == kernel.STALLED:
                self._finish_step(*penalties[:, done + 2])
        self.solved = penalties[:, -2:] / response.weight
        return out[:, np.append(np.arange(m), 2 * m)], residuals

    def _finish_step(self, l1: float, l2: float) -> None:
        """Where the kernel's solver stalls, Newton's method does not."""
        solver, m = self.solver, len(self.solver.c)
        values, vectors = np.linalg.eigh(solver.G)
        size, real = values[-1], values > 1e-14 * values[-1]
        X, y = (
            (vectors[:, real] * np.sqrt(values[real] / size)).T,
            solver.c @ vectors[:, real] / np.sqrt(values[real] * size),
        )
        b = self.state.points[kernel.BEST, :m].copy()
        b = newton(X, y, self.penalty, l1 / size, l2 / size, b, solver.tolerance / size / (1 + np.linalg.norm(b)))
        self.glm.vectors[likelihood.B, :m] = b
        self.solver = solver_state(solver.G, solver.c, self.penalty, b, np.empty(m), solver.tolerance)
