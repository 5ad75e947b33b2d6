"""Exact best-subset search by adding terms, for a few columns out of many."""

from typing import NamedTuple

from ..arrays import Bools, Floats, Ints
from .incumbents import Incumbents, report
from .jit import helper, kernel
from .lanes import LANES, axpy, load, splat, store


class Adding(NamedTuple):
    """A node is a model, and child t adds a term later than any of its own. No bound prunes this tree.

    R[k] holds the residuals of [X y] on a model's first k independent columns, by modified Gram-Schmidt,
    so it needs neither full rank nor a fair condition number.
    """

    R: Floats
    moments: Floats  # for each level of R: each column's sum of squares, product with y, and greatest error
    along: Floats  # for each level: each column's regression on that level's pivot
    pivots: Ints
    noise: Floats  # as in Residuals, as is the next
    inherited: Floats
    starts: Ints
    margins: Ints  # term t needs margins[first_margin[t]:first_margin[t + 1]]
    first_margin: Ints
    is_margin: Bools
    inside: Bools
    stack: Ints  # by depth: the term to try next, and the rank
    scratch: Floats
    depth: Ints
    fixed: int  # the size of the root
    stop: int  # the root's children end before this term
    slack: float


@helper
def _is_real(s: Adding, k: int, j: int) -> bool:
    """Whether level k leaves more of column j than the rounding error of the combination that leaves it."""
    square, error, coefs = s.moments[k, 0, j], s.noise[j] * s.noise[j], s.scratch
    if square <= error or square > s.moments[k, 2, j] * s.moments[k, 2, j]:
        return square > error
    for i in range(k - 1, -1, -1):
        coefs[i] = s.along[i, j]
        for later in range(i + 1, k):
            coefs[i] -= s.along[i, s.pivots[later]] * coefs[later]
        error += coefs[i] * coefs[i] * s.noise[s.pivots[i]] * s.noise[s.pivots[i]]
    for fixed in range(s.inherited.shape[1]):
        part = s.inherited[j, fixed]
        for i in range(k):
            part -= coefs[i] * s.inherited[s.pivots[i], fixed]
        error += part * part
    return square > error


@helper
def _project(s: Adding, k: int, j: int) -> None:
    """Fill level k + 1 with the residuals of level k on its column j, for the columns after j."""
    R, M, along = s.R, s.moments, s.along[k]
    s.pivots[k] = j
    r, w, p = R.shape[1], R.shape[2], s.starts[len(s.starts) - 1]
    start = (j + 1) // LANES * LANES
    for c in range(start, w):
        along[c] = 0.0
    for i in range(r):
        axpy(R[k, i, j] / M[k, 0, j], R, (k * r + i) * w + start, along, start, w - start)
    for c in range(start, w):
        M[k + 1, 0, c], M[k + 1, 1, c] = 0.0, 0.0
        M[k + 1, 2, c] = M[k, 2, c] + abs(along[c]) * M[k, 2, j]
    squares, products = (k + 1) * 3 * w, ((k + 1) * 3 + 1) * w
    for i in range(r):
        x, y = splat(R[k, i, j]), splat(R[k, i, p] - along[p] * R[k, i, j])
        for c in range(start, w, LANES):
            residual = load(R, (k * r + i) * w + c) - x * load(along, c)
            store(R, ((k + 1) * r + i) * w + c, residual)
            store(M, squares + c, load(M, squares + c) + residual * residual)
            store(M, products + c, load(M, products + c) + residual * y)


@kernel
def add_search(s: Adding, incumbents: Incumbents, budget: int) -> int:
    """Visit models until the tree, the budget or the room for reports is used up. Count them."""
    M, terms = s.moments, len(s.inside)
    p, most = s.starts[terms], len(s.R) - 2
    d, visited = s.depth[0], 0
    while d >= 0 and visited < budget and incumbents.filled[0] < len(incumbents.found):
        t, k = s.stack[d, 0], s.stack[d, 1]
        if t >= (terms if d else s.stop):
            d -= 1
            if d >= 0:
                s.inside[s.stack[d, 0] - 1] = False
            continue
        s.stack[d, 0] = t + 1
        visited += 1
        allowed = True
        for e in range(s.first_margin[t], s.first_margin[t + 1]):
            allowed &= s.inside[s.margins[e]]
        rank, first, stop = k, s.starts[t], s.starts[t + 1]
        if not allowed:
            continue
        if k + 1 == most and stop - first == 1:  # most models are leaves that can be dismissed unbuilt
            gain = M[k, 1, first] * M[k, 1, first]
            if (M[k, 0, p] * (1.0 - s.slack) - incumbents.limit[s.fixed + most]) * M[k, 0, first] > gain:
                continue
        for j in range(first, stop):
            if rank <= most and _is_real(s, rank, j):
                _project(s, rank, j)
                rank += 1
        if rank > most or (rank == k and not s.is_margin[t]):
            continue
        s.inside[t] = True
        rss = M[rank, 0, p]
        if rank > k and rss < incumbents.limit[s.fixed + rank] * (1.0 + s.slack):
            row = report(incumbents, s.fixed + rank, rss / (1.0 + s.slack), rss * (1.0 + s.slack))
            for other in range(terms):
                incumbents.found[row, s.starts[other]] = s.inside[other]
        d += 1
        s.stack[d, 0], s.stack[d, 1] = t + 1 if rank < most else terms, rank
    s.depth[0] = d
    return visited
