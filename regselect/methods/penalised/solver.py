"""Solving a sparse penalised problem along a path."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...runtime import jobs
from .irls import Reweighted
from .penalty import Penalty
from .quadratic import TOLERANCE, Quadratic, QuadraticSolver
from .solution import Solution, joined
from .working_sets import LikelihoodSteps, QuadraticSteps, by_working_sets

SLICE = 1e8  # entries of the Gram matrix times penalties, between looks at Ctrl-C


def solve(
    problem: Quadratic | Reweighted,
    penalty: Penalty,
    l1: Floats,
    l2: Floats,
    relax: bool = False,
    start: Solution | None = None,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Minimise the loss + the penalty at each pair of falling l1 and l2, from zero or from the last row of `start`.

    Groups of several columns are orthonormal, and have no l2. A likelihood has its own tolerance.
    """
    p, top = len(problem.xy), penalty.threshold(problem.xy) if start is None or not start.coefs[-1].any() else np.inf
    empty = int(np.count_nonzero((l1 >= top * (1 - 1e-12)) | (l2 >= 1e250))) if top < np.inf else 0
    l1, l2 = np.minimum(l1[empty:], 1e100), np.minimum(l2[empty:], 1e100)
    top = top if top < np.inf else l1[0]
    if isinstance(problem, Reweighted):
        steps, base = LikelihoodSteps(problem, penalty, top, start), problem.base
        none = np.tile(steps.earlier[-1, [*range(base), -1]], (empty, 1))
        blocks = [(np.arange(base), none[:, :-1], none[:, -1:]), *by_working_sets(steps, l1, l2)]
        used, coefs = joined([block[:2] for block in blocks], np.arange(base + p) < base)
        log_thetas = np.vstack([block[2] for block in blocks])
        solution = Solution(used[base:] - base, coefs[:, base:], np.hstack([coefs[:, :base], log_thetas]))
        if not relax:
            return solution
        unshrunk = Solution(solution.used, *problem.unshrunk(solution.coefs, solution.used, solution.base))
        return replace(solution, unshrunk=unshrunk)

    blocks = [(np.empty(0, dtype=np.int64), np.zeros((empty, 0)), np.zeros((empty, 0)))]
    b = np.zeros(p) if start is None else start.last(p)
    if len(l1) and not problem.wide:
        solver, step = QuadraticSolver(problem, penalty, None, b, top, tolerance), max(1, int(SLICE / p**2))
        for first in range(0, len(l1), step):
            jobs.checkpoint()
            blocks.append((np.arange(p), *solver.run(l1[first : first + step], l2[first : first + step], relax)))
    elif len(l1):
        blocks += by_working_sets(QuadraticSteps(problem, penalty, top, b, relax, tolerance), l1, l2)
    ever = np.zeros(p, dtype=bool)
    used, coefs = joined([block[:2] for block in blocks], ever)
    solution = Solution(used, coefs, coefs[:, :0])
    return (
        replace(solution, unshrunk=replace(solution, coefs=joined([x[::2] for x in blocks], ever)[1]))
        if relax
        else solution
    )
