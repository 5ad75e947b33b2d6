"""Ridge regression: one decomposition serves every penalty."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ...arrays import Floats
from ...data import mean_and_error
from ...errors import SelectionError
from ...linalg import Standardised, Terms
from ...models.model import Model
from ...problems import Problem
from ..base import SearchPlan, register
from ..path import Path
from .base import Penalised, Scaled, geometry, sparse_path, split_penalty
from .irls import Reweighted
from .penalty import Penalty
from .solution import Solution
from .solver import solve
from .traces import degrees_of_freedom


@register
@dataclass(frozen=True)
class Ridge(Penalised):
    name, title = "ridge", "Ridge regression"
    textbook_rows, dense = 1, True
    bounds: Any = None
    standardize: bool = True

    def stretch(self, terms: Terms, projected: Terms) -> Floats | None:
        """A factor on a column's penalty is a change in its scale, which keeps the closed forms."""
        if not self.penalty_factor:
            return None
        factors = self.factors(terms).repeat(terms.widths)[projected.columns(~projected.forced)]
        return np.where(factors > 0, factors, 1.0) ** -0.5

    def penalty_on(self, scaled: Scaled, terms: Terms) -> Penalty:
        penalty = super().penalty_on(scaled, terms)
        return replace(penalty, weight=np.sign(penalty.weight), shrink=np.sign(penalty.weight))

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        if plan.max_size is not None and plan.max_size < terms.starts[-1]:
            raise SelectionError(
                f"Ridge keeps all {terms.starts[-1]:,} columns, so it cannot meet max_size={plan.max_size}. "
                'Use method="lasso" or "elastic_net" for a smaller model.'
            )
        return super().path(problem, terms, plan)

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        return self.confirmed(problem, terms, plan, path, row, 0.0)

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        values = geometry(scaled).spectrum().values * (scaled.curvature if isinstance(scaled, Reweighted) else 1)
        return (1e3 * values[0], 1e-2 * values[-1]) if len(values) else (0.0, 0.0)

    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        def by_solver(problem: Scaled, penalty: Penalty) -> tuple[Solution, Floats | None]:
            l1, l2 = split_penalty(alphas, 0.0, scaled)
            found = solve(problem, penalty, l1, l2)
            return found, degrees_of_freedom(problem, penalty, found, l2) if plan.needs_df else None

        if self.bounds:
            penalty = self.penalty_on(scaled, terms)
            found, df = by_solver(scaled, penalty)
            found.coefs[np.ix_(alphas == np.inf, penalty.shrink[found.used] > 0)] = 0  # the solver's penalty is finite
            return sparse_path(scaled, found, df)
        is_enough = plan.in_fold and isinstance(scaled, Standardised)
        spectrum = geometry(scaled).ridge_spectrum() if is_enough else geometry(scaled).spectrum()
        every = np.arange(scaled.m)
        if isinstance(scaled, Reweighted):  # the solution lies along the principal axes, which may be far fewer
            axes = spectrum.axes()
            found, df = by_solver(scaled.combined(axes.dot), Penalty.lasso(len(axes)))
            return sparse_path(scaled, Solution(every, found.coefs @ axes[found.used], found.base), df)
        inverse = 1 / (spectrum.values + alphas[:, None])
        return sparse_path(
            scaled, Solution(every, spectrum.combine(inverse * spectrum.xy), inverse[:, :0]), inverse @ spectrum.values
        )

    def leave_one_out(self, problem: Problem, terms: Terms, plan: SearchPlan) -> tuple[Floats, Floats] | None:
        """Leaving out a row divides its residual by 1 - leverage, if the scaling and the total penalty stay."""
        if not problem.is_quadratic or self.bounds:
            return None
        assert plan.penalties is not None
        moments = problem.moments
        scaled = geometry(self.scaled(problem, terms, plan))
        spectrum, included = scaled.spectrum(), scaled.included
        alphas = plan.penalties / self.unit(plan.n, plan.criteria.convention)
        y_norm = scaled.y_scale * math.sqrt(moments.weight)

        # Directions whose scores are orthonormal, the share of each that a penalty keeps, and y's effect on each.
        columns, axes = scaled.directions(np.arange(scaled.m), spectrum.axes() / np.sqrt(spectrum.values)[:, None])
        basis = np.zeros((moments.p + 1, len(axes) + len(included)))
        basis[columns, : len(axes)] = axes.T / y_norm
        kept = np.ones((basis.shape[1], len(alphas)))
        kept[: len(axes)] = spectrum.values[:, None] / (spectrum.values[:, None] + alphas)
        effects = y_norm * spectrum.xy / np.sqrt(spectrum.values)
        if len(included):
            basis[included, len(axes) :] = solve_triangular(scaled.included_root, np.eye(len(included)))
            effects = np.append(effects, scaled.explained[:, -1])
        fits, origin, offset = kept * effects[:, None], moments.origin, moments.offset
        share = terms.intercept / moments.weight

        def squared_errors(rows: Floats, weights: Floats) -> Floats:
            rows -= origin
            rows -= offset
            scores = rows @ basis
            errors = scores @ fits
            errors -= rows[:, -1:]
            np.square(scores, out=scores)
            scores *= weights[:, None]
            excess = scores @ kept
            excess += (weights * share - 1)[:, None]  # leverage - 1
            if excess.max() > -1e-9:
                return np.full_like(errors, np.nan)
            errors /= excess
            return np.square(errors, out=errors)

        mean, error = mean_and_error(problem.sample, squared_errors)
        return None if np.isnan(mean).any() else (mean, error)
