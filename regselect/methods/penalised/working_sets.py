"""Solving on the likeliest columns, and checking the optimality conditions on all of them."""

from abc import ABC, abstractmethod

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...runtime import jobs
from .irls import Irls, Reweighted
from .penalty import Penalty
from .quadratic import Quadratic, QuadraticSolver
from .solution import Solution

NEAR = 0.8  # the share of its penalty that a gradient must be heading for
FIRST_GROUPS = 170  # that may join an empty working set at once
BATCH = 16  # penalties that share a working set
LIKELIHOOD_BATCH = 10  # fewer, since there every idle column in the set costs a pass over the rows in every round

Block = tuple[Ints, Floats, Floats]  # some columns; and for some penalties, their coefficients and what goes with them


class Steps(ABC):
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
    size = min(len(priority), int(1.15 * held.sum()) + FIRST_GROUPS)
    return priority >= np.partition(np.where(held, np.inf, priority), -size)[-size] * (1 - 1e-9)


class QuadraticSteps(Steps):
    """For least squares. A block's last part is its unshrunk fits."""

    def __init__(
        self, problem: Quadratic, penalty: Penalty, top: float, b: Floats, relax: bool, tolerance: float
    ) -> None:
        self.problem, self.penalty, self.l1, self.relax = problem, penalty, top, relax
        self.b, self.share, self.tolerance = b, tolerance, tolerance * problem.unit
        self.gradient = problem.products(problem.y - problem.X @ b) if b.any() else problem.xy

    def likely(self, held: Bools, gradients: Floats, at: Floats, good: int, l1: Floats) -> Bools:
        return _first(self.penalty.pulls(gradients[min(good + 3, len(gradients) - 1) if good else 0]), held)

    def attempt(self, held: Bools, columns: Ints, l1: Floats, l2: Floats) -> tuple[Floats, Floats, Floats]:
        solver = QuadraticSolver(self.problem, self.penalty.among(held), columns, self.b[columns], self.l1, self.share)
        batch = 2 if solver.state is None else BATCH
        coefs, unshrunk = solver.run(l1[:batch], l2[:batch], self.relax)
        assert solver.rows is not None
        return coefs, unshrunk, self.problem.products(self.problem.y - coefs @ solver.rows.T)

    def accept(self, block: Block, gradients: Floats, l1: Floats, l2: Floats) -> None:
        if len(l1):
            self.b[block[0]], self.l1 = block[1][len(l1) - 1], l1[-1]
        elif self.penalty.reach == np.inf:  # a convex problem may start anywhere, and this is nearer
            self.b[block[0]] = block[1][0]


class LikelihoodSteps(Steps):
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
        end, other = l1[:LIKELIHOOD_BATCH][-1], max(len(at) - 5, 0)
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
        batch = len(l1) if held.all() else LIKELIHOOD_BATCH
        return solver.run(l1[:batch], l2[:batch])

    def accept(self, block: Block, gradients: Floats, l1: Floats, l2: Floats) -> None:
        (columns, coefs, log_thetas), rows = block, slice(max(len(l1) - 3, 0), len(l1))
        points = np.hstack([0 * gradients[rows], gradients[rows], log_thetas[rows]])
        points[:, columns] = coefs[rows]
        self.earlier, self.solved = np.vstack([self.earlier, points])[-3:], np.hstack([self.solved, [l1, l2]])[:, -3:]
        self.b = self.earlier[-1, : len(self.b)]


def by_working_sets(steps: Steps, l1: Floats, l2: Floats) -> list[Block]:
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
