"""A likelihood as the penalised methods solve it, and the Python face of the loop that reweights it."""

import copy
import math
import weakref
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.optimize import brentq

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
from .newton import approach
from .penalty import Penalty
from .states import solver_state

# How far a gradient may miss the optimality conditions, for a column and residuals of unit variance.
TOLERANCE = 1e-9
FOLD_TOLERANCE = 3e-7  # a fold's path is only scored, and never reported
SLICE = 3e7  # numbers in the working set times penalties, between looks at Ctrl-C


class Reweighted:
    """The counterpart of `Standardised`, whose columns it has: the loss is half the mean deviance.

    The rows of X are first the `base`: the constant, and the included columns made orthonormal. Then come the others.
    """

    y_scale = 1.0

    def __init__(self, problem: Likelihood, terms: Terms, geometry: Standardised, in_fold: bool) -> None:
        self.problem = weakref.proxy(problem)  # its memo holds this object
        self.response, self.geometry, self.free = problem.response, geometry, geometry.free
        self.m, self.wide, self.included = geometry.m, geometry.wide, geometry.included
        first, n = int(problem.intercept), problem.sample.n
        self.base, self.scale = first + len(self.included), problem.scale.copy()
        self.scale[self.free] = self.to_slopes = geometry.to_slopes / geometry.y_scale
        weights = problem.sample.own(problem.sample.weights)
        self.unit, self.fixed = np.append(np.ones(self.base), geometry.unit), padded(self.base, n)
        self.fixed[:first, :n] = 1
        if terms.forced.any():
            source = problem.standardised(self.scale)[first:, :n]
            self.mixing = SubsetQR(problem.moments, terms).add(terms.forced).orthonormal()[0]
            self.fixed[first:, :n] = Q = self.mixing @ source[self.included]
            self.overlap = (source @ (Q * weights).T)[geometry.free] / self.response.weight
            self.X = self._after_base(source[geometry.free] - self.overlap @ Q)
        else:
            self.X = problem.standardised(self.scale)
        fitter, cold = Fitter(self.response.state(self.fixed, self.base)), self.response.null[0]
        self.empty = fitter.fit(np.arange(self.base), cold[0] * np.eye(1, self.base)[0], cold[1])
        residuals, curvature = problem.derivatives(self.empty.coefs @ self.fixed[:, :n], math.exp(self.empty.log_theta))
        self.curvature = float(curvature.sum()) / self.response.weight
        self.spread = math.sqrt(np.square(residuals) @ (1 / weights) / self.response.weight)
        self.tolerance = (FOLD_TOLERANCE if in_fold else TOLERANCE) * self.spread + 1e-13 * self.curvature
        self.xy = self.gradient(residuals)

    @property
    def noise_share(self) -> float:
        """The standard error of a gradient, as a share of the largest. It is 1 where the dispersion is not known."""
        largest = np.abs(self.xy / self.unit[self.base :]).max(initial=0)
        if self.response.family.has_free_dispersion or not largest:
            return 1.0
        return math.sqrt(self.curvature / self.response.weight) / largest

    def _after_base(self, columns: Floats) -> Floats:
        X, n = padded(self.base + len(columns), self.response.n), self.response.n
        X[: self.base, :n], X[self.base :, :n] = self.fixed[:, :n], columns
        return X

    def gradient(self, residuals: Floats) -> Floats:
        """That of the penalised columns."""
        four, out = np.zeros((4, self.X.shape[1])), np.zeros((1, self.m))
        four[0, : len(residuals)] = residuals / self.response.weight
        likelihood.products(self.X, np.arange(self.base, len(self.X)), four.shape[1], four, out)
        return out[0]

    def gradient_at(self, used: Ints, coefs: Floats, base: Floats) -> Floats:
        return self.gradient(self.problem.derivatives(self.linear(used, coefs, base), math.exp(base[-1]))[0])

    def combined(self, mix: Callable[[Floats], Floats]) -> Self:
        """The same on combinations of the penalised columns, which `mix` makes from a row for each of those."""
        other, rows = copy.copy(self), self.problem.sample
        columns = mix(self.X[self.base :, : rows.n])
        other.m, other.X = len(columns), self._after_base(columns)
        other.xy = mix(self.xy[:, None])[:, 0]
        spreads = np.sqrt(np.square(columns) @ rows.own(rows.weights) / self.response.weight)
        other.unit = np.append(np.ones(self.base), np.where(spreads > 0, spreads, 1.0))
        return other

    def linear(self, used: Ints, coefs: Floats, base: Floats) -> Floats:
        """The linear predictor of one solution, less the offset."""
        return base[:-1] @ self.fixed[:, : self.response.n] + coefs @ self.X[self.base + used, : self.response.n]

    def weighted(self, used: Ints, coefs: Floats, base: Floats, columns: Ints) -> Floats:
        """At one solution, some columns as weighted least squares sees them, with the base projected out."""
        root = np.sqrt(
            self.problem.derivatives(self.linear(used, coefs, base), math.exp(base[-1]))[1] / self.response.weight
        )
        Q = np.linalg.qr((self.fixed[:, : len(root)] * root).T)[0]
        X = self.X[self.base + columns, : len(root)] * root
        return (X - (X @ Q) @ Q.T).T

    def fits(self, used: Ints, coefs: Floats, base: Floats) -> Fits:
        """Solutions in the data's units. A row of `base` is the base's coefficients, and log theta."""
        first, columns = int(self.problem.intercept), self.free[used]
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
            own = np.linalg.solve(self.mixing.T, b[self.included]) + b[self.free] @ self.overlap
        return b[self.free], np.r_[[centre] * first, own, 0.0 if math.isnan(theta) else math.log(theta)]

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

    `earlier` holds the last three solutions on them, with gradients and log theta, and `solved` their penalties.
    """

    def __init__(self, problem: Reweighted, penalty: Penalty, rows: Ints, earlier: Floats, solved: Floats) -> None:
        m, penalty = len(rows), penalty.times(problem.response.weight)
        self.problem, self.penalty, self.solved = problem, penalty, solved
        check_memory(24.0 * m * m, f"A penalised fit with {m:,} active columns", "Use a larger penalty or l1_ratio.")
        self.glm = problem.response.state(problem.X, m, factorised=False)
        self.glm.columns[:m], tolerance = rows, problem.tolerance * problem.response.weight * problem.unit[rows]
        self.solver = solver_state(
            np.empty((m, m)), np.empty(m), penalty, earlier[-1, :m], np.empty(m), tolerance.copy()
        )
        self.state = kernel.Irls(
            points=np.zeros((kernel.LAST + 1, 2 * m + 2)),
            misses=np.empty((kernel.MIXED, m)),
            system=np.empty((kernel.MIXED, kernel.MIXED + 1)),
            penalty=penalty.shape,
            tangent=np.empty(m),
            unit=problem.unit[rows],
            tolerance=tolerance,
            penalties=np.zeros(3),
            memory=np.array([np.inf, 0.0]),
        )
        self.state.points[kernel.EARLIEST :, :-1] = earlier * np.r_[np.ones(m), np.full(m, problem.response.weight), 1]
        self.glm.vectors[likelihood.B, :m], self.glm.at[likelihood.LOG_THETA] = earlier[-1, :m], earlier[-1, -1]
        kernel.visit(self.glm, self.state.points[kernel.LAST], m)

    def run(self, l1: Floats, l2: Floats) -> tuple[Floats, Floats, Floats]:
        """A row for each penalty, of the coefficients, of log theta, and of the gradient on all the rows of X."""
        weight, m = self.problem.response.weight, len(self.solver.c)
        others = np.delete(np.arange(len(self.glm.X)), self.glm.columns)
        penalties = np.hstack([self.solved, [l1, l2]]) * weight
        points = np.empty((len(l1), 2 * m + 2))
        # The kernel that takes the other columns' gradients reads residuals in fours.
        residuals = np.zeros((4 * math.ceil(len(l1) / 4) if len(others) else 0, self.glm.n))
        self._solve(self.glm, penalties, points, residuals)
        self.solved = penalties[:, -3:] / weight

        outside = np.zeros((len(points), len(others)))
        likelihood.products(self.glm.X, others, self.glm.n, residuals, outside)
        gradients = np.empty((len(points), len(self.glm.X)))
        gradients[:, self.glm.columns] = points[:, m : 2 * m]
        gradients[:, others] = outside
        return points[:, :m], points[:, 2 * m, None], gradients / weight

    def _solve(self, glm: likelihood.Glm, penalties: Floats, points: Floats, residuals: Floats) -> None:
        """Fill in the solutions at all but the first three penalties, helping the kernel where it cannot go on."""
        m, done = len(self.solver.c), 0
        l1, l2 = penalties
        while done < len(points):
            jobs.checkpoint()
            part = slice(done, done + 1 + int(SLICE / (m * (glm.n + m))))
            count, status = kernel.reweigh(
                glm, self.solver, self.state, l1[done:], l2[done:], points[part], residuals[part]
            )
            done += count
            if status == kernel.FAILED:
                raise not_converged()
            if status == kernel.STALLED:
                self._finish_step(l1[done + 3], l2[done + 3])
            if status == kernel.SLOW_THETA:
                points[done] = self._profile_theta(penalties[:, [done + 3] * 4])
                residuals[done : done + 1] = glm.rows[likelihood.RESIDUAL, : glm.n]
                done += 1

    def _profile_theta(self, penalties: Floats) -> Floats:
        """The solution at one penalty, given four times, by a search over theta with the slopes solved at each.

        The kernel moves theta and the slopes in turn, which crawls where each can make up for the other.
        """
        m, points = len(self.solver.c), self.state.points
        held = self.glm._replace(most_log_theta=math.nan)
        solution = points[kernel.BEST : kernel.BEST + 1].copy()

        def slope(log_theta: float) -> float:
            held.vectors[likelihood.B, :m] = solution[0, :m]
            held.at[likelihood.LOG_THETA] = log_theta
            kernel.visit(held, points[kernel.LAST], m)
            self.state.memory[kernel.ROUNDS] = 0
            self._solve(held, penalties, solution, solution[:0])
            return float(held.at[likelihood.THETA_GRADIENT])

        near = float(solution[0, 2 * m])
        step = -math.copysign(0.05, slope(near))
        while (far := min(near + step, self.glm.most_log_theta)) != near:
            if slope(far) * step >= 0:
                ends = {near: -step, far: step}  # only their signs matter, and solving again might blur those
                slope(brentq(lambda x, ends=ends: ends.get(x) or slope(x), near, far, xtol=1e-9))
                break
            near, step = far, 2 * step
        return solution[0]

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
        tolerance = solver.tolerance / size / (1 + np.linalg.norm(b))
        # A step need not be exact: the loop checks that it gains, and goes on from there.
        b = approach(X, y, self.penalty.tangent(b, l1), l1 / size, l2 / size, b, tolerance, 20)[0]
        self.glm.vectors[likelihood.B, :m] = b
        self.solver = solver_state(solver.G, solver.c, self.penalty, b, np.empty(m), solver.tolerance)
