"""Penalised least squares on a fixed set of columns: the kernels, and Newton's method where they stall."""

from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...kernels.active_set import ActiveSet, active_set
from ...kernels.descent import Descent, descend
from .newton import newton
from .penalty import Penalty
from .states import solver_state

# How far a gradient may miss the optimality conditions, for a column and a response of unit variance.
TOLERANCE = 1e-10
FOLD_TOLERANCE = 1e-8  # a fold's path is only scored, and never reported
MOST_GRAM_COLUMNS = 2000  # of a working set on wide data

# |y - Xb|^2 / 2, as `Standardised` offers it: X, copies of its `columns`, and y; their cross-products `gram` and
# `xy`; each column's norm `unit`; and whether it is too `wide` for the Gram matrix.
Quadratic = Any


class QuadraticSolver:
    """Solves on one set of columns, each call going on from where the last one ended."""

    def __init__(
        self, problem: Quadratic, penalty: Penalty, columns: Ints | None, b: Floats, l1: float, tolerance: float
    ) -> None:
        self.problem, self.penalty, self.b, self.l1 = problem, penalty, b, l1
        self.tolerance = tolerance * (problem.unit if columns is None else problem.unit[columns])
        self.rows = None if columns is None else problem.columns(columns)
        # With many more active columns than rows, Newton's method works on the smaller matrix.
        crowded = self.rows is not None and penalty.single and np.count_nonzero(b) > 2 * len(self.rows) + 100
        self.state: ActiveSet | Descent | None = None
        if crowded or (self.rows is not None and len(b) > max(MOST_GRAM_COLUMNS, 2 * len(self.rows) + 200)):
            return
        G, c = (problem.gram, problem.xy) if self.rows is None else (self.rows.T @ self.rows, problem.xy[columns])
        self.state = solver_state(G, c, penalty, b, c - G @ b, self.tolerance)

    def run(self, l1: Floats, l2: Floats, relax: bool) -> tuple[Floats, Floats]:
        m, done = len(self.b), 0
        out, unshrunk = np.zeros((len(l1), m)), np.zeros((len(l1) * relax, m))
        if isinstance(self.state, ActiveSet):
            done = active_set(self.state, np.append(self.l1, l1), l2, out, unshrunk)
        elif self.state is not None:
            done = descend(self.state, l1, out)
        for row in range(done, len(l1)):  # where the kernels stall, Newton's method does not
            self.state = None
            X = self.problem.X if self.rows is None else self.rows
            start = out[row - 1] if row else self.b
            out[row] = newton(X, self.problem.y, self.penalty, l1[row], l2[row], start, self.tolerance)
            if relax:
                active = np.flatnonzero(out[row])
                unshrunk[row, active] = np.linalg.lstsq(X[:, active], self.problem.y, rcond=None)[0]
        self.b, self.l1 = out[-1], l1[-1]
        return out, unshrunk
