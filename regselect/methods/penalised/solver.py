"""Solving a sparse penalised problem along a path: working sets, the kernels, and the optimality check."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels.active_set import ActiveSet, active_set
from ...kernels.descent import Descent, descend
from ...runtime import jobs
from .irls import Irls, Reweighted
from .newton import newton
from .penalty import Penalty
from .states import solver_state

# How far a gradient may miss the optimality conditions, for a column and a response of unit variance.
TOLERANCE = 1e-10
NEAR = 0.7  # the share of its penalty that a gradient must be heading for
BATCH = 12  # penalties that share a working set
MOST_GRAM_COLUMNS = 2000  # of a working set on wide data
SLICE = 1e8  # entries of the Gram matrix times penalties, between looks at Ctrl-C


# |y - Xb|^2 / 2, as `Standardised` offers it: X and y, their cross-products `gram` and `xy`, each column's norm
# `unit`, and whether it is too `wide` for the Gram matrix.
Quadratic = Any


@dataclass(frozen=True)
class Solution:
    used: Ints
    coefs: Floats
    base: Floats  # of a likelihood: the unpenalised coefficients, and log theta
    unshrunk: "Solution | None" = None  # the unpenalised fit on each active set, if it was asked for

    def last(self, count: int) -> Floats:
        """The last row, on all the columns."""
        b = np.zeros(count)
        b[self.used] = self.coefs[-1]
        return b

    def take(self, rows: Any) -> "Solution":
        return Solution(self.used, self.coefs[rows], self.base[rows])


def stacked(solutions: list[Solution], count: int) -> Solution:
    used, coefs = _joined([(x.used, x.coefs) for x in solutions], np.zeros(count, dtype=bool))
    return Solution(used, coefs, np.vstack([x.base for x in solutions]))


class _Solver:
    """Solves on one set of columns, each call going on from where the last one ended."""

    def __init__(self, problem: Quadratic, penalty: Penalty, columns: Ints | None, b: Floats, l1: float) -> None:
        self.problem, self.penalty, self.b, self.l1 = problem, penalty, b, l1
        self.unit = problem.unit if columns is None else problem.unit[columns]
        self.rows = None if columns is None else np.take(problem.X, columns, axis=1)
        # With many more active columns than rows, Newton's method works on the smaller matrix.
        crowded = self.rows is not None and penalty.single and np.count_nonzero(b) > 2 * len(self.rows) + 100
        self.state: ActiveSet | Descent | None = None
        if crowded or (self.rows is not None and len(b) > max(MOST_GRAM_COLUMNS, 2 * len(self.rows) + 200)):
            return
        G, c = (problem.gram, problem.xy) if self.rows is None else (self.rows.T @ self.rows, problem.xy[columns])
        self.state = solver_state(G, c, penalty, b, c - G @ b, TOLERANCE * self.unit)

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
            out[row] = newton(X, self.problem.y, self.penalty, l1[row], l2[row], start, TOLERANCE * self.unit)
            if relax:
                active = np.flatnonzero(out[row])
                unshrunk[row, active] = np.linalg.lstsq(X[:, active], self.problem.y, rcond=None)[0]
        self.b, self.l1 = out[-1], l1[-1]
        return out, unshrunk


Block = tuple[Ints, Floats, Floats]  # some columns; and for some penalties, their coefficients and what goes with them


class _Steps(ABC):
    """Solves on one working set after another."""

    penalty: Penalty
    b: Floats  # the last solution
    gradient: Floats  # with no slopes
    tolerance: Floats

    @abstractmethod
    def likely(self, held: Bools, gradients: Floats, at: Floats, good: int, l1: Floats) -> Bools:
        """The groups to add for the next penalties, given the last attempt's gradients at some others."""

    @abstractmethod
    def attempt(self, held: Bools, columns: Ints, l1: Floats, l2: Floats) -> tuple[Floats, Floats, Floats]:
        """For the first few penalties: the coefficients, what goes with them in a block, and all the gradients."""

    @abstractmethod
    def accept(self, block: Block, gradients: Floats, l1: Floats, l2: Floats) -> None:
        """Go on from the attempt's first rows, one for each of these penalties."""


def _first(priority: Floats, held: Bools) -> Bools:
    """As many groups as may join a working set at once. Those that tie come in together."""
    size = min(len(priority), int(1.15 * held.sum()) + 170)
    return priority >= np.partition(np.where(held, np.inf, priority), -size)[-size] * (1 - 1e-9)


class _Quadratic(_Steps):
    """For least squares. A block's last part is its unshrunk fits."""

    def __init__(self, problem: Quadratic, penalty: Penalty, top: float, b: Floats, relax: bool) -> None:
        self.problem, self.penalty, self.l1, self.relax = problem, penalty, top, relax
        self.b, self.tolerance = b, TOLERANCE * problem.unit
        self.gradient = (problem.y - problem.X @ b) @ problem.X if b.any() else problem.xy

    def likely(self, held: Bools, gradients: Floats, at: Floats, good: int, l1: Floats) -> Bools:
        return _first(self.penalty.pulls(gradients[min(good + 3, len(gradients) - 1) if good else 0]), held)

    def attempt(self, held: Bools, columns: Ints, l1: Floats, l2: Floats) -> tuple[Floats, Floats, Floats]:
        solver = _Solver(self.problem, self.penalty.among(held), columns, self.b[columns], self.l1)
        batch = 2 if solver.state is None else BATCH
        coefs, unshrunk = solver.run(l1[:batch], l2[:batch], self.relax)
        assert solver.rows is not None
        return coefs, unshrunk, (self.problem.y - coefs @ solver.rows.T) @ self.problem.X

    def accept(self, block: Block, gradients: Floats, l1: Floats, l2: Floats) -> None:
        if len(l1):
            self.b[block[0]], self.l1 = block[1][len(l1) - 1], l1[-1]
        elif self.penalty.reach == np.inf:  # a convex problem may start anywhere, and this is nearer
            self.b[block[0]] = block[1][0]


class _Likelihood(_Steps):
    """For a likelihood, on the base and the other columns. A block's last part is its log thetas."""

    def __init__(self, problem: Reweighted, penalty: Penalty, top: float, start: Solution | None) -> None:
        b: Floats = np.zeros(problem.m)
        base, gradient = np.append(problem.empty.coefs, problem.empty.log_theta), problem.xy
        if start is not None:
            b, base = start.last(problem.m), start.base[-1]
            gradient = problem.gradient_at(start.used, start.coefs[-1], base)
        self.problem, self.penalty, self.b = problem, penalty.after(problem.base), np.append(base[:-1], b)
        self.gradient, self.tolerance = np.append(np.zeros(problem.base), gradient), problem.tolerance * problem.unit
        self.earlier = np.tile(np.r_[self.b, self.gradient, base[-1]], (3, 1))
        self.solved = np.array([[top] * 3, [0.0] * 3])

    def likely(self, held: Bools, gradients: Floats, at: Floats, good: int, l1: Floats) -> Bools:
        """Each column costs a pass over the rows in every round, so only those that are heading in are taken."""
        end, other = l1[:BATCH][-1], max(len(at) - 5, 0)
        if not end:
            return self.penalty.low < self.penalty.high
        ahead = (end - at[-1]) / (at[-1] - at[other]) if at[other] > at[-1] else 0.0
        priority = self.penalty.pulls(gradients[-1] + ahead * (gradients[-1] - gradients[other])) / end
        for row in range(good, len(at)):
            priority = np.maximum(priority, self.penalty.pulls(gradients[row]) / at[row])
        likely = (priority > NEAR) & _first(priority, held)
        return likely | (np.count_nonzero(likely | held) > 0.85 * len(held))

    def attempt(self, held: Bools, columns: Ints, l1: Floats, l2: Floats) -> tuple[Floats, Floats, Floats]:
        earlier = self.earlier[:, np.r_[columns, len(self.b) + columns, -1]]
        solver = Irls(self.problem, self.penalty.among(held), columns, earlier, self.solved)
        batch = len(l1) if held.all() else BATCH
        return solver.run(l1[:batch], l2[:batch])

    def accept(self, block: Block, gradients: Floats, l1: Floats, l2: Floats) -> None:
        (columns, coefs, log_thetas), rows = block, slice(max(len(l1) - 3, 0), len(l1))
        points = np.hstack([0 * gradients[rows], gradients[rows], log_thetas[rows]])
        points[:, columns] = coefs[rows]
        self.earlier, self.solved = np.vstack([self.earlier, points])[-3:], np.hstack([self.solved, [l1, l2]])[:, -3:]
        self.b = self.earlier[-1, : len(self.b)]


def solve(
    problem: Quadratic | Reweighted,
    penalty: Penalty,
    l1: Floats,
    l2: Floats,
    relax: bool = False,
    start: Solution | None = None,
) -> Solution:
    """Minimise the loss + the penalty at each pair of falling l1 and l2, from zero or from the last row of `start`.

    Groups of several columns are orthonormal, and have no l2.
    """
    p, top = len(problem.xy), penalty.threshold(problem.xy) if start is None or not start.coefs[-1].any() else np.inf
    empty = int(np.count_nonzero((l1 >= top * (1 - 1e-12)) | (l2 >= 1e250))) if top < np.inf else 0
    l1, l2 = np.minimum(l1[empty:], 1e100), np.minimum(l2[empty:], 1e100)
    top = top if top < np.inf else l1[0]
    if isinstance(problem, Reweighted):
        steps, base = _Likelihood(problem, penalty, top, start), problem.base
        none = np.tile(steps.earlier[-1, [*range(base), -1]], (empty, 1))
        blocks = [(np.arange(base), none[:, :-1], none[:, -1:]), *_by_working_sets(steps, l1, l2)]
        used, coefs = _joined([block[:2] for block in blocks], np.arange(base + p) < base)
        log_thetas = np.vstack([block[2] for block in blocks])
        solution = Solution(used[base:] - base, coefs[:, base:], np.hstack([coefs[:, :base], log_thetas]))
        if not relax:
            return solution
        unshrunk = Solution(solution.used, *problem.unshrunk(solution.coefs, solution.used, solution.base))
        return replace(solution, unshrunk=unshrunk)

    blocks = [(np.empty(0, dtype=np.int64), np.zeros((empty, 0)), np.zeros((empty, 0)))]
    b = np.zeros(p) if start is None else start.last(p)
    if len(l1) and not problem.wide:
        solver, step = _Solver(problem, penalty, None, b, top), max(1, int(SLICE / p**2))
        for first in range(0, len(l1), step):
            jobs.checkpoint()
            blocks.append((np.arange(p), *solver.run(l1[first : first + step], l2[first : first + step], relax)))
    elif len(l1):
        blocks += _by_working_sets(_Quadratic(problem, penalty, top, b, relax), l1, l2)
    ever = np.zeros(p, dtype=bool)
    used, coefs = _joined([block[:2] for block in blocks], ever)
    solution = Solution(used, coefs, coefs[:, :0])
    return (
        replace(solution, unshrunk=replace(solution, coefs=_joined([x[::2] for x in blocks], ever)[1]))
        if relax
        else solution
    )


def _joined(blocks: list[tuple[Ints, Floats]], ever: Bools) -> tuple[Ints, Floats]:
    """The blocks' rows, on the columns that are `ever` used. Those that they use are added to it."""
    for columns, coefs in blocks:
        ever[columns[coefs.any(axis=0)]] = True
    place, row = np.cumsum(ever) - 1, 0
    whole = np.zeros((sum(len(coefs) for _, coefs in blocks), int(ever.sum())))
    for columns, coefs in blocks:
        whole[row : row + len(coefs), place[columns[ever[columns]]]] = coefs[:, ever[columns]]
        row += len(coefs)
    return np.flatnonzero(ever), whole


def _by_working_sets(steps: _Steps, l1: Floats, l2: Floats) -> list[Block]:
    """Solve several penalties on the likeliest groups, then check them on all columns in one product."""
    penalty, blocks, gradients, at, good = steps.penalty, [], steps.gradient[None, :], l1[:1], 0
    held, zero, tolerance = penalty.weight == 0, np.zeros(len(steps.b)), steps.tolerance[penalty.starts[:-1]]
    while len(l1):
        jobs.checkpoint()
        held |= penalty.norms(steps.b) > 0
        held |= steps.likely(held, gradients, at, good, l1)
        columns = np.flatnonzero(np.repeat(held, penalty.widths))
        coefs, more, gradients = steps.attempt(held, columns, l1, l2)
        at = l1[: len(coefs)]
        failed = ((penalty.violations(zero, gradients, at, 0.0) > tolerance) & ~held).any(axis=1)
        good = int(np.argmax(np.append(failed, True)))
        steps.accept((columns, coefs, more), gradients, l1[:good], l2[:good])
        if good:  # the set is chosen anew. Otherwise it only grows
            blocks.append((columns, coefs[:good], more[:good]))
            l1, l2, held = l1[good:], l2[good:], penalty.weight == 0
    return blocks
