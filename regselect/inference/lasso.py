"""The lasso and its cross-validation along a line of responses, without repeating what does not change.

Moving the response by t X d leaves X'X as it is. X'y is linear in t, and so are the held-out residuals of any slopes.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..data import Sample
from ..kernels.active_set import ActiveSet, active_set
from ..linalg import Moments, Standardised, Terms, triangle
from ..methods import Path, SearchPlan
from ..methods.penalised.lasso import Sparse
from ..methods.penalised.quadratic import TOLERANCE
from ..methods.penalised.states import solver_state
from ..problems import Problem
from ..tuning import Result, Validation, over_folds, settle


class _Paths:
    """The solutions on some rows, at any t. They keep the scale that the response has at t = 0."""

    def __init__(self, method: Sparse, problem: Problem, terms: Terms, plan: SearchPlan, direction: Floats) -> None:
        self.moved = problem.moments.shifted(direction)
        here, there = (method.scaled(x, terms, plan) for x in (problem, problem.on(Sample(self.moved))))
        assert isinstance(here, Standardised) and isinstance(there, Standardised)
        self.here, self.there, self.penalty = here, there, method.penalty_on(here, terms)
        self.rate = there.xy * (there.y_scale / here.y_scale) - here.xy
        self.growth = float(np.abs(self.rate / here.unit).max())
        state = solver_state(here.gram, 0 * here.xy, self.penalty, 0 * here.xy, 0 * here.xy, 0 * here.unit)
        assert isinstance(state, ActiveSet)
        self.state = state

    def xy(self, t: float) -> Floats:
        return self.here.xy + t * self.rate

    def threshold(self, t: float) -> float:
        return self.penalty.threshold(self.xy(t))

    def solve(self, t: float, alphas: Floats, out: Floats) -> bool:
        """Fill `out` at alphas[1:], and say whether the kernel could."""
        s = self.state
        s.c[:] = s.gradient[:] = self.xy(t)
        s.b[:] = s.drift[:] = s.motion[:] = s.size[0] = 0
        np.multiply(self.here.unit, TOLERANCE * (1 + abs(t) * self.growth), out=s.tolerance)
        return active_set(s, alphas / self.here.y_scale, np.zeros(len(out)), out, out[:0]) == len(out)

    def errors_root(self, train: Moments, test: Moments, terms: Terms, direction: Floats) -> Floats:
        """R such that the mean squared error on the test rows is |R [b, t, 1]|^2."""
        m = self.here.m

        def residuals(scaled: Standardised, coefs: Floats, train: Moments, test: Moments) -> Floats:
            unused = np.zeros(len(coefs), dtype=np.int64)
            path = settle(Path(*scaled.restore(np.arange(m), coefs), unused, 0.0 * unused, unused), train, terms, False)
            return test.residuals(path.columns, path.coefs, train)

        rows = residuals(self.here, np.eye(m + 2, m), train, test)
        rows[m] = residuals(self.there, np.zeros((1, m)), self.moved, test.shifted(direction))
        rows[:-1] -= rows[-1]
        root = np.zeros((m + 2, m + 2))
        root[: rows.shape[1]] = triangle(rows.T)
        return root / np.sqrt(test.weight)


class LassoLine:
    """For a selection by cross-validation whose folds have these (training, test) `pairs` of moments."""

    def __init__(self, result: Result, pairs: list[tuple[Moments, Moments]], direction: Floats) -> None:
        method, problem, terms, plan = result.method, result.problem("inference()"), result.terms, result.outcome.plan
        assert isinstance(method, Sparse)
        self.choice, self.criteria, self.splits = result.procedure.choice, plan.criteria, result.scheme
        self.lowest = replace(self.choice, rule="min")
        self.whole = _Paths(method, problem, terms, plan, direction)
        self.folds = [_Paths(method, problem.on(Sample(train)), terms, plan, direction) for train, _ in pairs]
        self.roots = np.array([x.errors_root(*pair, terms, direction).T for x, pair in zip(self.folds, pairs)])
        self.weights, self.is_fixed = np.array([test.weight for _, test in pairs]), method.penalty is not None
        grid, scaled = method.known_grid(problem, terms, replace(plan, penalties=None)), self.whole.here
        self.alphas, self.top = grid / method.unit(plan.n, plan.criteria.convention), self.whole.threshold(0.0)
        self.active = active = np.isin(scaled.free, result.outcome.columns(terms))

        # With these active, the others' gradients are those at their least-squares fit, give or take `give` l1.
        G, weight = scaled.gram, self.whole.penalty.weight
        self.regressions = G[~active][:, active] @ np.linalg.pinv(G[active][:, active], hermitian=True)
        self.give = weight[~active] + np.abs(self.regressions) @ weight[active]

    @staticmethod
    def serves(result: Result, pairs: list[tuple[Moments, Moments]]) -> bool:
        method, is_tall = result.method, len(pairs) > 1 and not any(train.wide for train, _ in pairs)
        is_open = result.procedure.choice.is_open and len(result.outcome.path) > 1 and result.criterion == "cv"
        return isinstance(method, Sparse) and method.is_plain_lasso and not method.bounds and is_open and is_tall

    def chooses_alike(self, t: float) -> bool | None:
        """None where only the whole selection can tell, as where it would extend its grid."""
        alphas = self.alphas if self.is_fixed else self.alphas * (self.whole.threshold(t) / self.top)
        coefs, steps = np.empty((1 + len(self.folds), len(alphas), len(self.active))), np.append(alphas[0], alphas)
        if not self.whole.solve(t, steps, coefs[0]):
            return None
        is_alike = ((coefs[0] != 0) == self.active).all(axis=1)
        if not is_alike.any() and (self.is_fixed or self._least_alpha(t) >= alphas[-1]):
            return False  # whatever the folds say
        if not all(fold.solve(t, steps, out) for fold, out in zip(self.folds, coefs[1:])):
            return None
        residuals = coefs[1:] @ self.roots[:, :-2]
        residuals += t * self.roots[:, -2:-1] + self.roots[:, -1:]
        errors = Validation(*over_folds(np.einsum("fij,fij->fi", residuals, residuals), self.weights, self.splits))
        size, places = np.count_nonzero(coefs[0], axis=1) + len(self.whole.here.included), np.arange(len(alphas))
        path = Path(places[:0], coefs[0], size, size * 1.0, places, errors.mean)
        row = self.lowest.row(path, self.criteria, errors)
        if not self.is_fixed and row == places[-1]:
            return None
        row = row if self.choice == self.lowest else self.choice.row(path, self.criteria, errors)
        return row is not None and bool(is_alike[row])

    def _least_alpha(self, t: float) -> float:
        """Below this, no solution has just the chosen columns."""
        xy = self.whole.xy(t)
        gradients = xy[~self.active] - self.regressions @ xy[self.active]
        return float(np.max(np.abs(gradients) / self.give, initial=0)) * self.whole.here.y_scale
