"""The adaptive lasso: each column's penalty is divided by its slope in a first stage, which is ridge."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats
from ...linalg import Terms
from ..base import register
from .base import Scaled, geometry
from .irls import Reweighted
from .lasso import Sparse
from .penalty import Penalty
from .solver import solve


@register
@dataclass(frozen=True)
class AdaptiveLasso(Sparse):
    name, title = "adaptive_lasso", "Adaptive lasso"
    depths = (1e-5, 1e-3)  # a column enters at about the square of where it would in the lasso

    def penalty_on(self, scaled: Scaled, terms: Terms) -> Penalty:
        penalty, memo = super().penalty_on(scaled, terms), vars(scaled)
        if "first_stage" not in memo:
            memo["first_stage"] = np.abs(_first_stage(scaled, terms.intercept)) * scaled.y_scale
        sizes = memo["first_stage"]
        return replace(penalty, weight=penalty.weight / np.maximum(sizes, 1e-15 * sizes.max(initial=0) or 1.0))


def _first_stage(scaled: Scaled, intercept: bool) -> Floats:
    """Ridge, at the penalty that generalised cross-validation chooses; for a likelihood, by its first IRLS step.

    That is at most columns / rows, so the slopes keep one scale from fold to fold even where there is no signal.
    """
    columns = geometry(scaled)
    spectrum, n = columns.spectrum(), columns.moments.n
    if not len(spectrum.values):
        return np.zeros(scaled.m)
    values, spare = spectrum.values, n - intercept - len(scaled.included)
    xy: Floats
    if isinstance(scaled, Reweighted):
        axes = spectrum.axes()
        xy, total = axes @ scaled.xy, scaled.spread**2
    else:
        xy, total = spectrum.xy, float(scaled.y @ scaled.y) if len(scaled.included) else 1.0
    alphas = np.geomspace(1, 1e-6, 61) * np.count_nonzero(scaled.to_slopes) / n
    lost = alphas[:, None] / (values + alphas[:, None])
    left = max(total - xy**2 @ (1 / values), 0.0) if len(values) < spare else 0.0
    alpha = alphas[np.argmin((left + lost**2 @ (xy**2 / values)) / (spare - len(values) + lost.sum(axis=1)) ** 2)]
    if not isinstance(scaled, Reweighted):
        return spectrum.combine((xy / (values + alpha))[None, :])[0]
    found = solve(
        scaled.combined(axes.dot), Penalty.lasso(len(axes)), np.zeros(1), np.array([alpha * scaled.curvature])
    )
    return found.last(len(axes)) @ axes
