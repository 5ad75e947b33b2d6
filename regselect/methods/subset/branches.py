"""Turning a branch of the best-subset search into a tree that a kernel can walk, or into smaller branches."""

import math

import numpy as np
from scipy.linalg import lapack

from ...arrays import Bools, Floats
from ...linalg import SubsetQR, Terms, subset_count, triangle
from ...problems import Likelihood, Problem
from .refitting import RefittingTree, extensions
from .trees import EPS, AddingTree, Branch, DroppingTree

# The dropping tree works on inverse cross-products, so no variance inflation factor may pass this.
MOST_INFLATION = 1e7
CHEAP_ENUMERATION = 1e5  # subsets times rows that cost less than setting up a dropping tree
WIDE_TERM = 100  # columns
MOST_LEVELS = 2**26  # numbers in the levels of an adding tree

Tree = DroppingTree | AddingTree | RefittingTree


def opening_seconds(problem: Problem, terms: Terms, branch: Branch) -> float:
    """What `open_branch` takes. Like all costs here, it is worked out and not timed, so that it repeats."""
    moments, m, fixed = problem.moments, int(terms.widths @ branch.free), int(terms.widths @ branch.fixed)
    rows, fitting = len(moments.root), 0.0 if problem.is_quadratic else 4e-4 + 3e-10 * moments.n * m * (fixed + 20)
    return 2e-4 + 2e-10 * rows * (moments.p * (fixed + 5) + m * min(m, rows)) + fitting


def open_branch(problem: Problem, terms: Terms, branch: Branch, limit: Floats) -> Tree | list[Branch] | None:
    """A tree for the branch; or two halves, if its columns are nearly dependent; or None, if it is one model."""
    moments = problem.moments
    qr = SubsetQR(moments, terms).add(branch.fixed)
    fixed = qr.rank
    open_sizes = np.flatnonzero(limit[fixed : branch.largest + 1] * (1 + 1e-3) > branch.bound)
    if not len(open_sizes):
        return []
    room, columns = int(open_sizes[-1]), terms.columns(branch.free)
    left = qr.residuals(np.append(columns, moments.p))
    rows, norms = left.rows, left.norms
    alive = np.flatnonzero(norms[:-1] > left.error[:-1])
    if not len(alive) or not room:
        return None

    # Each node would pay for a very wide term, so it is settled once, here.
    widths = terms.widths * branch.free
    if widths.max() > max(WIDE_TERM, len(columns) / 3):
        return _halves(terms, branch, terms.holding(terms.starts[widths.argmax()]), fixed, room, branch.bound)

    # Enumeration is cheap for a few additions, and the only way when columns far outnumber rows.
    m, spare, free = len(alive), min(rows.shape[1], moments.n - terms.intercept - fixed), int(branch.free.sum())
    subsets = terms.count_subsets(branch.free, room) if m > spare else subset_count(free, room)
    enumeration = subsets * rows.shape[1] * (len(columns) / free) ** 2
    halvings = subset_count(min(room, m) + m - spare, m - spare) if m > spare else 0
    levels = min(room, spare, m)
    is_cheap = enumeration < CHEAP_ENUMERATION + 2e6 * halvings and levels * rows.size < MOST_LEVELS
    if isinstance(problem, Likelihood):
        if m > spare or (room <= 2 and m > 30):
            return extensions(problem, terms, branch, limit, room)
    elif is_cheap or (room <= 2 and m > 30):
        return AddingTree(terms, branch, left, fixed, levels)

    R = (rows[np.append(alive, -1)] / np.append(norms[alive], 1.0)[:, None]).T
    if m < moments.p or moments.wide:  # otherwise these are the root's own columns, which are triangular
        R = triangle(R)
    rss = float(R[m, m] ** 2) if len(R) > m else 0.0
    if m <= spare and np.abs(R.diagonal()[:m]).min() ** 2 * MOST_INFLATION > 1:
        inverse = lapack.dtrtri(R[:m, :m])[0]
        inflation = np.einsum("ij,ij->i", inverse, inverse)
        # No combination of the columns may be within its rounding error of zero.
        unit = inverse / norms[alive, None]
        doubt = np.square(left.noise[alive, None] * unit).sum() + np.square(left.inherited[alive].T @ unit).sum()
        if inflation.max() < MOST_INFLATION and doubt < 1:
            if isinstance(problem, Likelihood):
                return RefittingTree(problem, terms, branch, qr, columns[alive], norms[alive])
            # The residuals carry rounding errors of their own, which count for more in a close fit.
            closeness = math.sqrt(inflation.max() / max(rss, left.error[-1] ** 2))
            slack = min(1e-3, 8 * EPS * closeness / norms[alive].min())
            return DroppingTree(terms, branch, columns[alive], R, inverse, fixed, room, float(slack))

    # Branch on a term of the dependency. Dropping it, or projecting it out, improves what is left.
    direction = np.abs(np.linalg.svd(R[:m, : min(m, len(R) + 1)])[2][-1])
    term = terms.holding(columns[alive[np.argmax(direction > 0.3 * direction.max())]])
    if not problem.is_quadratic:
        rss = problem.estimate(terms.columns(branch.fixed | branch.free)).loss / problem.null_loss
    return _halves(terms, branch, term, fixed, room, max(branch.bound, rss * (1 - 1e-3)))


def _halves(terms: Terms, branch: Branch, term: Bools, fixed: int, room: int, bound: float) -> list[Branch]:
    """The branch's models without the term, and those with it."""
    kept, lost = branch.fixed | terms.with_margins(term), terms.with_interactions(term)
    return [
        Branch(branch.fixed, branch.free & ~lost, fixed, fixed + room, bound),
        Branch(kept, branch.free & ~kept, fixed, fixed + room, bound),
    ]
