"""Ridge regression: one decomposition serves every penalty."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Floats
from ..errors import SelectionError
from ..factor import Factor
from ..path import Path
from ..sample import Sample, mean_and_error
from ..terms import Terms
from .base import Goal
from .penalised import Penalised, sparse_path
from .scaled import Scaled


@dataclass(frozen=True)
class Ridge(Penalised):
    name, title = "ridge", "Ridge regression"
    textbook_rows, dense = 1, True
    standardize: bool = True

    def path(self, factor: Factor, terms: Terms, goal: Goal) -> Path:
        if goal.max_size is not None and goal.max_size < factor.p:
            raise SelectionError(
                f"Ridge keeps all {factor.p:,} columns, so it cannot meet max_size={goal.max_size}. "
                'Use method="lasso" or "elastic_net" for a smaller model.'
            )
        return super().path(factor, terms, goal)

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        values = scaled.spectrum().values
        return (1e3 * values[0], 1e-2 * values[-1]) if len(values) else (0.0, 0.0)

    def solve(self, scaled: Scaled, terms: Terms, alphas: Floats, goal: Goal) -> Path:
        spectrum = scaled.spectrum()
        inverse = 1 / (spectrum.values + alphas[:, None])
        return sparse_path(
            scaled, np.arange(scaled.m), spectrum.combine(inverse * spectrum.xy), inverse @ spectrum.values
        )

    def leave_one_out(self, sample: Sample, terms: Terms, goal: Goal) -> tuple[Floats, Floats] | None:
        """Leaving out a row divides its residual by 1 - leverage, if the scaling and the total penalty stay."""
        assert goal.grid is not None
        factor = sample.factor
        scaled = Scaled.of(factor, terms, self.standardize)
        spectrum, included = scaled.spectrum(), scaled.included
        alphas = goal.grid / self.unit(goal.n, goal.criteria.convention)
        y_norm = scaled.y_scale * math.sqrt(factor.weight)

        # Directions whose scores are orthonormal, the share of each that a penalty keeps, and y's effect on each.
        columns, axes = scaled.directions(np.arange(scaled.m), spectrum.combine(np.diag(spectrum.values**-0.5)))
        basis = np.zeros((factor.p + 1, len(axes) + len(included)))
        basis[columns, : len(axes)] = axes.T / y_norm
        kept = np.ones((basis.shape[1], len(alphas)))
        kept[: len(axes)] = spectrum.values[:, None] / (spectrum.values[:, None] + alphas)
        effects = y_norm * spectrum.xy / np.sqrt(spectrum.values)
        if len(included):
            basis[included, len(axes) :] = solve_triangular(scaled.included_root, np.eye(len(included)))
            effects = np.append(effects, scaled.explained[:, -1])
        fits, origin, offset = kept * effects[:, None], factor.origin, factor.offset
        share = terms.intercept / factor.weight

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

        mean, error = mean_and_error(sample, squared_errors)
        return None if np.isnan(mean).any() else (mean, error)
