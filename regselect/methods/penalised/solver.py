"""Solving a sparse penalised problem along a path: working sets, the kernels, and the optimality check."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...kernels import penalised as kernel
from ...kernels.lanes import aligned
from ...runtime import jobs
from .newton import newton
from .penalty import Penalty

# How far a gradient may miss the optimality conditions, for a column and a response of unit variance.
TOLERANCE = 1e-10
MOST_GRAM_COLUMNS = 2000  # of a working set on wide data
SLICE = 1e8  # entries of the Gram matrix times penalties, between looks at Ctrl-C


# |y - Xb|^2 / 2, as `Standardised` offers it: X and y, their cross-products `gram` and `xy`, each column's norm
# `unit`, and whether it is too `wide` for the Gram matrix.
Quadratic = Any


@dataclass(frozen=True)
class Solution:
    used: Ints
    coefs: Floats
    unshrunk: Floats  # least squares on each active set, if it was asked for


class _Solver:
    """Solves on one set of columns, each call going on from where the last one ended."""

    def __init__(self, problem: Quadratic, penalty: Penalty, columns: Ints | None, b: Floats, l1: float) -> None:
        self.problem, self.penalty, self.b, self.l1 = problem, penalty, b, l1
        self.unit = problem.unit if columns is None else problem.unit[columns]
        self.rows = None if columns is None else np.take(problem.X, columns, axis=1)
        # With many more active columns than rows, Newton's method works on the smaller matrix.
        crowded = self.rows is not None and penalty.single and np.count_nonzero(b) > 2 * len(self.rows) + 100
        self.state: kernel.ActiveSet | kernel.Descent | None = None
        if crowded or (self.rows is not None and len(b) > max(MOST_GRAM_COLUMNS, 2 * len(self.rows) + 200)):
            return
        G, c = (problem.gram, problem.xy) if self.rows is None else (self.rows.T @ self.rows, problem.xy[columns])
        m, gradient = len(c), c - G @ b
        if penalty.single:
            self.state = kernel.ActiveSet(
                G=G,
                c=c,
                weight=penalty.weight,
                tolerance=TOLERANCE * self.unit,
                b=b.copy(),
                gradient=gradient,
                drift=np.zeros(m),
                sign=np.zeros(m),
                U=aligned(m, m),
                ridge=np.zeros(2),
                active=np.empty(m, dtype=np.int64),
                batch=aligned(12, m),
                scratch=np.empty((3, m)),
                size=np.zeros(1, dtype=np.int64),
            )
        else:
            points = np.tile(np.append(b, gradient), (kernel.MEMORY + 3, 1))
            system = np.empty((kernel.MEMORY, kernel.MEMORY + 1))
            self.state = kernel.Descent(
                G, c, TOLERANCE, penalty.starts, penalty.weight, points, points[:3].copy(), system
            )

    def run(self, l1: Floats, l2: Floats, relax: bool) -> tuple[Floats, Floats]:
        m, done = len(self.b), 0
        out, unshrunk = np.zeros((len(l1), m)), np.zeros((len(l1) * relax, m))
        if isinstance(self.state, kernel.ActiveSet):
            done = kernel.active_set(self.state, np.append(self.l1, l1), l2, out, unshrunk)
        elif self.state is not None:
            done = kernel.descend(self.state, l1, min(300 + int(3e7 / m**2), 3000), out)
        for row in range(done, len(l1)):  # where the kernels stall, Newton's method does not
            self.state = None
            X = self.problem.X if self.rows is None else self.rows
            start = out[row - 1] if row else self.b
            out[row] = newton(X, self.problem.y, self.penalty, l1[row], l2[row], start, TOLERANCE * self.unit)
            if relax:
                active = np.flatnonzero(out[row])
                unshrunk[row, active] = np.linalg.lstsq(X[:, active], self.problem.y, rcond=None)[0]
        self.b, self.l1 = out[-1], l1[-1]
        return out, unshrunk


def solve(problem: Quadratic, penalty: Penalty, l1: Floats, l2: Floats, relax: bool = False) -> Solution:
    """Minimise |y - Xb|^2 / 2 + l1 sum(weight |b_g|) + l2 |b|^2 / 2 at each pair of falling penalties.

    Groups of several columns are orthonormal, and have no l2.
    """
    p, top = len(problem.xy), penalty.threshold(problem.xy)
    empty = int(np.count_nonzero(l1 >= top * (1 - 1e-12)))
    blocks: list[tuple[Ints, Floats, Floats]] = [
        (np.empty(0, dtype=np.int64), np.zeros((empty, 0)), np.zeros((empty, 0)))
    ]
    l1, l2 = l1[empty:], l2[empty:]
    if len(l1) and not problem.wide:
        solver, step = _Solver(problem, penalty, None, np.zeros(p), top), max(1, int(SLICE / p**2))
        for start in range(0, len(l1), step):
            jobs.checkpoint()
            blocks.append((np.arange(p), *solver.run(l1[start : start + step], l2[start : start + step], relax)))
    elif len(l1):
        blocks += _by_working_sets(problem, penalty, l1, l2, top, relax)

    ever = np.zeros(p, dtype=bool)
    for columns, coefs, _ in blocks:
        ever[columns[coefs.any(axis=0)]] = True
    place, row = np.cumsum(ever) - 1, 0
    whole = np.zeros((1 + relax, empty + len(l1), int(ever.sum())))
    for columns, *parts in blocks:
        kept = ever[columns]
        for target, part in zip(whole, parts):
            target[row : row + len(part), place[columns[kept]]] = part[:, kept]
        row += len(parts[0])
    return Solution(np.flatnonzero(ever), whole[0], whole[-1])


def _by_working_sets(
    problem: Quadratic, penalty: Penalty, l1: Floats, l2: Floats, top: float, relax: bool
) -> list[tuple[Ints, Floats, Floats]]:
    """Solve several penalties on the likeliest groups, then check them on all columns in one product."""
    X, blocks, done = problem.X, [], 0
    b, priority = np.zeros(X.shape[1]), penalty.norms(problem.xy) / penalty.weight
    tolerance = TOLERANCE * problem.unit[penalty.starts[:-1]]
    held, zero = np.zeros(len(priority), dtype=bool), b.copy()
    while done < len(l1):
        jobs.checkpoint()
        held |= penalty.norms(b) > 0
        priority[held] = np.inf
        size = min(len(priority), int(1.15 * held.sum()) + 170)
        held |= priority >= np.partition(priority, -size)[-size] * (1 - 1e-9)  # columns that tie come in together
        columns = np.flatnonzero(np.repeat(held, penalty.widths))
        solver = _Solver(problem, penalty.among(held), columns, b[columns], l1[done - 1] if done else top)
        batch = slice(done, done + (2 if solver.state is None else 12))
        coefs, unshrunk = solver.run(l1[batch], l2[batch], relax)
        assert solver.rows is not None
        gradients = (problem.y - coefs @ solver.rows.T) @ X
        failed = ((penalty.violations(zero, gradients, l1[batch], 0.0) > tolerance) & ~held).any(axis=1)
        good = int(np.argmax(np.append(failed, True)))
        # After a failure the set only grows. Otherwise it is chosen anew, by the gradients a little further on.
        priority = penalty.norms(gradients[min(good + 3, len(gradients) - 1) if good else 0]) / penalty.weight
        b[columns] = coefs[max(good - 1, 0)]
        if good:
            blocks.append((columns, coefs[:good], unshrunk[:good]))
            done, held = done + good, np.zeros_like(held)
    return blocks
