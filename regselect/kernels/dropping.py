"""Exact best-subset search by dropping terms from the full model, in a tree that bounds prune."""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from .incumbents import Incumbents, report
from .jit import helper, inlined, kernel
from .lanes import LANES, above, greatest, load, magnitude, splat, store, tag, tagged, total

CYCLE = 60  # sizes that free terms can sum to are tracked modulo this, which keeps any small common divisor
EVERY_SIZE = (1 << CYCLE) - 1

# Rows of Dropping.nodes, and of Dropping.children.
NEXT, FIRST, FIXED, FREE, PIVOTS, TOP = range(6)
ORDER, REACH = range(2)


class Side(NamedTuple):
    """A symmetric matrix A and a vector v, from which columns are eliminated one after another.

    A is never updated. A step needs only its diagonal and the pivot's row, which is that row of A less the
    rank-one terms in L: a left-looking Cholesky factorisation. Rows are padded to a multiple of LANES.
    """

    A: Floats
    L: Floats
    v: Floats  # by level, as are the next two
    band: Floats  # band[level, k, j] is A[j, j + k]
    total: Floats  # the sum of v_j^2 / A_jj over the pivots


class Dropping(NamedTuple):
    """A node is a model, some of whose columns are fixed. Its subtree drops every subset of the others.

    With b the coefficients and H the inverse cross-products, dropping column j costs b_j^2 / H_jj. A node
    orders its free columns by falling cost; child i fixes those before the i-th and drops the i-th's term.
    Only as many are put in order as a model that matters may keep, which is seldom more than three.
    """

    drop: Side  # H and b, by depth
    add: Side  # X'X and X'y, by the number of columns fixed since the root
    width: Ints  # of the term that starts at each column; 0 inside a term
    wide: Ints  # the first columns of the terms that have several
    needs: Ints  # pairs of first columns: an interaction, and one of its margins
    gone: Ints  # the columns dropped on the way to this node
    cost: Floats  # by depth, as are the next two: of dropping each free column's term, tagged; -1 for the others
    children: Ints  # the dearest free columns in order; how many of them each child's subtree may still keep
    nodes: Ints
    scratch: Floats
    block: Floats
    depth: Ints  # and whether the root has been visited
    spread: float  # 1 / the root H's largest eigenvalue: dropping a set costs at least this times sum(b^2)
    rss: float  # of the root
    rss_fixed: float  # of the root's fixed columns alone, less the rounding error of the adding side
    slack: float  # the relative error that an RSS of the dropping side may have


COST, SHARE, ROOM, TAIL = range(4)  # the rows of Dropping.scratch


@inlined
def _eliminate(side: Side, j: int, k: int, source: int, level: int) -> None:
    """Make column j the k-th pivot, which takes the level `source` to `level`."""
    A, L, v, band = side.A, side.L, side.v, side.band
    w, bands = A.shape[1], band.shape[1]
    scale = 1.0 / math.sqrt(band[source, 0, j])
    step = v[source, j] * scale
    c = 0
    while c < w:  # four blocks at a time, so that four sums are in flight
        c1, c2, c3 = min(c + LANES, w - LANES), min(c + 2 * LANES, w - LANES), min(c + 3 * LANES, w - LANES)
        r0, r1, r2, r3 = load(A, j * w + c), load(A, j * w + c1), load(A, j * w + c2), load(A, j * w + c3)
        for at in range(0, k * w, w):
            a = splat(L.flat[at + j])
            r0, r1 = r0 - a * load(L, at + c), r1 - a * load(L, at + c1)
            r2, r3 = r2 - a * load(L, at + c2), r3 - a * load(L, at + c3)
        store(L, k * w + c, r0 * splat(scale))
        store(L, k * w + c1, r1 * splat(scale))
        store(L, k * w + c2, r2 * splat(scale))
        store(L, k * w + c3, r3 * splat(scale))
        c += 4 * LANES
    for c in range(0, w, LANES):
        row = load(L, k * w + c)
        store(v, level * w + c, load(v, source * w + c) - splat(step) * row)
        store(band, level * bands * w + c, load(band, source * bands * w + c) - row * row)
    for i in range(1, bands):
        for c in range(0, w, LANES):
            product = load(L, k * w + c) * load(L, k * w + c + i)
            store(band, (level * bands + i) * w + c, load(band, (source * bands + i) * w + c) - product)
    side.total[level] = side.total[source] + step * step


@helper
def _price_terms(s: Dropping, d: int) -> None:
    """Give each column the cost of dropping its term, and each margin the cost of its dearest interaction."""
    cost, A = s.scratch[COST], s.block
    for first in s.wide:
        if s.cost[d, first] >= 0.0:
            m, joint = s.width[first], 0.0
            for i in range(m):
                for j in range(i, m):
                    A[i, j] = s.drop.band[d, j - i, first + i]
                A[i, m] = s.drop.v[d, first + i]
            for i in range(m):  # b' inverse(H) b, by elimination
                joint += A[i, m] * A[i, m] / A[i, i]
                for j in range(i + 1, m):
                    ratio = A[i, j] / A[i, i]
                    for k in range(j, m + 1):
                        A[j, k] -= ratio * A[i, k]
            for i in range(m):
                cost[first + i] = joint
    for e in range(len(s.needs)):
        term, margin = s.needs[e, 0], s.needs[e, 1]
        if s.cost[d, term] >= 0.0 and cost[term] > cost[margin]:
            for i in range(s.width[margin]):
                cost[margin + i] = cost[term]


@helper
def _reachable(s: Dropping, d: int) -> int:
    """The sizes, modulo CYCLE, that the free terms can sum to, as a set of bits."""
    sums = 1
    for j in range(len(s.width)):
        shift = s.width[j] % CYCLE if s.cost[d, j] >= 0.0 else 0
        sums |= ((sums & (EVERY_SIZE >> shift)) << shift) | (sums >> (CYCLE - shift))
    return sums


@inlined
def _close_by_adding(s: Dropping, d: int, rss: float) -> None:
    """Settle the children that may keep at most one free column, from the fit of their fixed columns.

    Dropping bounds are weakest for these, and without this they would be nine in ten of all nodes.
    """
    add, room, order, reach, w = s.add, s.scratch[ROOM], s.children[d, ORDER], s.children[d, REACH], len(s.width)
    zero, fixed, last = splat(0.0), s.nodes[d, FIXED] - s.nodes[0, FIXED], s.nodes[d, NEXT]
    for i in range(last + 1):
        k = fixed + i
        if i:
            j = order[i - 1]
            if i == last and reach[i] == 0:  # its fit is known without the elimination, which it seldom needs
                gain = add.v[k - 1, j] * add.v[k - 1, j] / add.band[k - 1, 0, j]
                if s.rss_fixed - add.total[k - 1] - gain - rss >= room[i]:
                    s.nodes[d, NEXT] = i - 1
                    return
            _eliminate(add, j, k - 1, k - 1, k)
        excess = s.rss_fixed - add.total[k] - rss
        if reach[i] == 1:
            enough, own, found = splat(excess - room[i + 1]), splat(s.cost[d, order[i]]), zero
            for c in range(0, w, LANES):
                gains, cost = load(add.v, k * w + c) * load(add.v, k * w + c), load(s.cost, d * w + c)
                cost = above(own, cost, above(enough * load(add.band, k * w + c), gains, zero, cost), zero)
                found = above(cost, found, cost, found)
            reach[i] = greatest(found) > 0.0
        if reach[i] == 0 and (excess >= room[i] or room[i] < 0.0):
            reach[i] = -1


@inlined
def _price(s: Dropping, d: int) -> None:
    """Fill in the free columns' costs, and their shares of the eigenvalue bound."""
    X, w, zero, tiny = s.scratch, len(s.width), splat(0.0), splat(1e-290)
    for c in range(0, w, LANES):
        square = load(s.drop.v, d * w + c) * load(s.drop.v, d * w + c) + tiny
        store(X, COST * w + c, square / load(s.drop.band, d * s.drop.band.shape[1] * w + c))
        store(X, SHARE * w + c, above(zero, load(s.cost, d * w + c), zero, tagged(square * splat(s.spread), c)))
    if len(s.wide) or len(s.needs):
        _price_terms(s, d)
    for c in range(0, w, LANES):
        cost = tagged(magnitude(load(X, COST * w + c)), c)
        store(s.cost, d * w + c, above(zero, load(s.cost, d * w + c), splat(-1.0), cost))


@inlined
def _expand(s: Dropping, limit: Floats, d: int) -> None:
    """Order the node's dearest free columns, and find the children that may hold a model that matters."""
    X, order, reach, w = s.scratch, s.children[d, ORDER], s.children[d, REACH], len(s.width)
    _price(s, d)

    # A model that keeps a of the free columns costs at least the (a + 1)-th dearest, and all but a of the shares.
    sums = _reachable(s, d) if len(s.wide) else EVERY_SIZE
    rss, stretch, fixed = s.rss + s.drop.total[d], 1.0 + s.slack, s.nodes[d, FIXED]
    top, bottom, dearest, largest, zero = -1, w, math.inf, math.inf, splat(0.0)
    for a in range(min(s.nodes[d, TOP] + 1, s.nodes[d, FREE])):
        costs, shares, tails = zero, zero, zero
        for c in range(0, w, LANES):
            cost, share = load(s.cost, d * w + c), load(X, SHARE * w + c)
            cost, share = above(splat(dearest), cost, cost, zero), above(splat(largest), share, share, zero)
            costs, shares, tails = above(cost, costs, cost, costs), above(share, shares, share, shares), tails + share
        dearest, largest, tail = greatest(costs), greatest(shares), total(tails)
        order[a], X[TAIL, a], room = tag(dearest), tail - largest, limit[fixed + a] * stretch - rss
        if max(dearest, tail) < room and (sums == EVERY_SIZE or sums >> a % CYCLE & 1):
            top, bottom, X[ROOM, a] = a, min(bottom, a), room
        else:
            X[ROOM, a] = -1.0
    for i in range(top + 1):
        cost_i, share_i, a = s.cost[d, order[i]], X[SHARE, order[i]], top
        while a >= max(i, bottom) and max(cost_i, X[TAIL, a] + share_i) >= X[ROOM, a]:
            a -= 1
        reach[i] = a - i if a >= max(i, bottom) and s.width[order[i]] else -1
    while top >= 0 and reach[top] < 0:
        top -= 1
    s.nodes[d, NEXT], s.nodes[d, FIRST] = top, 0
    _close_by_adding(s, d, rss)


@inlined
def _descend(s: Dropping, d: int, i: int) -> None:
    """Build child i of the node at depth d. Its costs only say which columns are free."""
    w, first, k = len(s.width), s.children[d, ORDER, i], s.nodes[d, PIVOTS]
    last = splat(s.cost[d, first + s.width[first] - 1])
    for c in range(0, w, LANES):
        cost = load(s.cost, d * w + c)
        store(s.cost, (d + 1) * w + c, above(last, cost, cost, splat(-1.0)))
    stop = k + s.width[first]
    for place in range(k, stop):
        s.gone[place] = first + place - k
    for e in range(len(s.needs)):
        term = s.needs[e, 0]
        if s.needs[e, 1] == first and s.cost[d + 1, term] >= 0.0:
            for j in range(term, term + s.width[term]):
                s.cost[d + 1, j], s.gone[stop], stop = -1.0, j, stop + 1
    for place in range(k, stop):
        _eliminate(s.drop, s.gone[place], place, d + (place > k), d + 1)
    s.nodes[d + 1, FIXED], s.nodes[d + 1, TOP] = s.nodes[d, FIXED] + i, s.children[d, REACH, i]
    s.nodes[d + 1, FREE], s.nodes[d + 1, PIVOTS] = s.nodes[d, FREE] - i - (stop - k), stop


@kernel
def drop_search(s: Dropping, incumbents: Incumbents, budget: int) -> int:
    """Visit nodes, cheapest child first, until the tree, the budget or the room for reports is used up. Count them."""
    d, visited = s.depth[0], 0
    fresh = s.depth[1] == 0
    while d >= 0 and visited < budget and incumbents.filled[0] < len(incumbents.found):
        if fresh:
            size, rss = s.nodes[d, FIXED] + s.nodes[d, FREE], s.rss + s.drop.total[d]
            if s.nodes[d, FREE] <= s.nodes[d, TOP] and rss < incumbents.limit[size] * (1.0 + s.slack):
                row = report(incumbents, size, rss / (1.0 + s.slack), rss * (1.0 + s.slack))
                for j in range(incumbents.found.shape[1]):
                    incumbents.found[row, j] = True
                for k in range(s.nodes[d, PIVOTS]):
                    incumbents.found[row, s.gone[k]] = False
            _expand(s, incumbents.limit, d)
            visited += 1
            fresh = False
            continue
        i = s.nodes[d, NEXT]
        if i < s.nodes[d, FIRST]:
            d -= 1
            continue
        s.nodes[d, NEXT] = i - 1
        if s.children[d, REACH, i] >= 0:
            _descend(s, d, i)
            d += 1
            fresh = True
    s.depth[0], s.depth[1] = d, 1
    return visited
