"""MCP and SCAD, whose penalties level off so that large slopes are not shrunk.

They are not convex, so the answer is defined by how it is reached: from zero, down the rungs of the default grid,
and from the last rung above a penalty to that penalty.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...arrays import Floats, Ints
from ...errors import check_number
from ...linalg import Terms
from ...problems import Problem
from ..base import SearchPlan, register
from ..path import Path
from .base import GRID_POINTS, Scaled, sparse_path
from .lasso import Sparse
from .penalty import Penalty
from .solution import Solution, stacked
from .solver import solve
from .traces import degrees_of_freedom
from .working_sets import BATCH

LOWEST_RUNG = 1e-8  # of the first


@dataclass(frozen=True)
class Folded(Sparse):
    depths = (1e-3, 5e-2)
    knee: ClassVar[float]  # the penalty is the lasso's up to a slope of this times alpha, and flat from gamma times it
    gamma: float = math.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("gamma", self.gamma, 1 + self.knee)

    def penalty_on(self, scaled: Scaled, terms: Terms) -> Penalty:
        return replace(super().penalty_on(scaled, terms), knee=self.knee, reach=float(self.gamma))

    def unpenalised(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Ints:
        assert path.penalty is not None
        columns, slopes = path.slopes(row)
        reach = self.gamma * path.penalty[row] * self.factors(terms).repeat(terms.widths)[columns]
        is_flat = np.abs(slopes) * problem.moments.spreads[columns] >= reach
        unbounded = super().unpenalised(problem, terms, plan, replace(path, penalty=np.zeros(len(path))), row)
        return np.intersect1d(columns[is_flat], unbounded)

    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        penalty, l1 = self.penalty_on(scaled, terms), np.minimum(alphas / scaled.y_scale, 1e100)
        top, ratio = (
            self.default_grid(problem, scaled, terms, plan)[0] / scaled.y_scale,
            self.depths[scaled.wide] ** (1 / (GRID_POINTS - 1)),
        )
        rungs = top * ratio ** np.arange(math.log(LOWEST_RUNG, ratio) if top else 1)
        if plan.in_fold:  # it goes down the penalties of all the rows, with rungs only where those leave gaps
            above = np.append(np.inf, l1)[np.searchsorted(-l1, -rungs)]
            below = np.append(l1, np.inf)[np.searchsorted(-l1, -rungs)]
            steps = np.unique(np.append(l1, rungs[(below < above * ratio**2) & (below < rungs)]))[::-1]
            found = solve(scaled, penalty, steps, 0 * steps, tolerance=self.tolerance(plan))
            return sparse_path(scaled, found.take(np.searchsorted(-steps, -l1)))
        solution = _by_rungs(scaled, penalty, rungs, l1)
        return sparse_path(scaled, solution, degrees_of_freedom(scaled, penalty, solution, 0 * l1))


def _by_rungs(scaled: Scaled, penalty: Penalty, rungs: Floats, l1: Floats) -> Solution:
    """The rungs are solved in fixed runs, and other penalties apart, so no answer depends on what else is asked."""
    places = np.maximum(np.searchsorted(-rungs, -l1 * (1 - 1e-10), side="right") - 1, 0)
    runs: list[Solution] = []
    for first in range(0, places.max() + 1, BATCH):
        steps = rungs[first : first + BATCH]
        runs.append(solve(scaled, penalty, steps, 0 * steps, start=runs[-1] if runs else None))
    between, on_rungs = np.flatnonzero(np.abs(l1 - rungs[places]) > 1e-10 * l1), sum(len(run.coefs) for run in runs)
    apart: list[Solution] = []
    for i in between.tolist():
        start = runs[places[i] // BATCH].take([places[i] % BATCH]) if l1[i] < rungs[0] else None
        apart.append(solve(scaled, penalty, l1[[i]], np.zeros(1), start=start))
    places[between] = on_rungs + np.arange(len(between))
    return stacked([stacked(runs + apart, scaled.m).take(places)], scaled.m)  # without the columns that no row uses


@register
@dataclass(frozen=True)
class MCP(Folded):
    name, title, knee = "mcp", "Minimax concave penalty", 0.0
    gamma: float = 3


@register
@dataclass(frozen=True)
class SCAD(Folded):
    name, title, knee = "scad", "Smoothly clipped absolute deviation", 1.0
    gamma: float = 3.7
