"""Tabu searches for the lowest RSS at one size: a move may not be undone for a few steps, so they leave local optima.

Each keeps the best model that it sees of every size. Their steps and random draws are counted, so they repeat exactly.
"""

import math
from typing import NamedTuple

from ..arrays import Bools, Floats, Ints
from .jit import helper, inlined, kernel
from .lanes import LANES, above, axpy, load, splat, store, total
from .stepwise import Factorisation, price, toggle

LEAST_PIVOT = 1e-8  # a column of which the model leaves less is not tried
BETTER = 1 - 1e-9


class Records(NamedTuple):
    rss: Floats  # by size, as is the next
    members: Bools
    until: Ints  # the step from which each term may move again
    seed: Ints


@inlined
def _draw(records: Records, count: int) -> int:
    """A random number below `count` (Park and Miller)."""
    records.seed[0] = records.seed[0] * 48271 % 2147483647
    return records.seed[0] % count


@helper
def _record(records: Records, size: int, rss: float, inside: Bools, flipped: int) -> None:
    """Keep a model if it is the best of its size. It is `inside`, but for the term `flipped`."""
    if size < len(records.rss) and rss < records.rss[size] * BETTER:
        records.rss[size] = rss
        for t in range(len(inside)):
            records.members[size, t] = inside[t] != (t == flipped)


class Swept(NamedTuple):
    """The model's rows of the cross-products G of [X y], after sweeping on its columns.

    Row i holds every other column's regression on the model's i-th, and at the model's own columns, minus the
    inverse of their cross-products. Rows are padded to a multiple of LANES.
    """

    G: Floats
    A: Floats
    left: Floats  # what the model leaves of each column's square (row 0) and of its product with y (row 1)
    bars: Floats  # row 0: the least gain that a swap must have to bring each column in; row 1: scratch
    basis: Ints
    inside: Bools
    held: Bools  # the margins of interactions that are inside
    needs: Ints


@helper
def _sweep(s: Swept, slot: int, j: int, k: int) -> None:
    """Column j enters as row `slot` of k + 1, which holds its residual products, or leaves that row."""
    A, w, y = s.A, s.A.shape[1], len(s.inside)
    inverse, along, sign = 1.0 / A[slot, j], A[slot, y], -1.0 if s.inside[j] else 1.0
    for i in range(k + 1):
        if i != slot:
            ratio = A[i, j] * inverse
            axpy(-ratio, A, slot * w, A, i * w, w)
            A[i, j] = sign * ratio
    for c in range(0, w, LANES):
        row = load(A, slot * w + c)
        scaled = row * splat(inverse)
        store(s.left, c, load(s.left, c) - scaled * row)
        store(s.left, w + c, load(s.left, w + c) - scaled * splat(along))
        store(A, slot * w + c, scaled)
    A[slot, j], s.left[0, j], s.left[1, j] = -inverse, -inverse, -along * inverse
    s.inside[j] = not s.inside[j]


@helper
def _add(s: Swept, j: int, k: int) -> None:
    A, w = s.A, s.A.shape[1]
    for c in range(0, w, LANES):
        row = load(s.G, j * w + c)
        for i in range(k):
            row = row - splat(s.G[j, s.basis[i]]) * load(A, i * w + c)
        store(A, k * w + c, row)
    for i in range(k):
        A[k, s.basis[i]] = A[i, j]
    A[k, j], s.basis[k] = s.left[0, j], j
    _sweep(s, k, j, k)


@helper
def _drop(s: Swept, slot: int, k: int) -> None:
    w = s.A.shape[1]
    _sweep(s, slot, s.basis[slot], k - 1)
    s.basis[slot] = s.basis[k - 1]
    for c in range(0, w, LANES):
        store(s.A, slot * w + c, load(s.A, (k - 1) * w + c))


@helper
def _set_bars(s: Swept, until: Ints, step: int, record: float) -> None:
    """A column may not enter without its margins. One that is tabu must gain enough for a `record`."""
    for j in range(len(s.inside)):
        s.bars[0, j], s.held[j] = math.inf if s.inside[j] else record if until[j] > step else -math.inf, False
    for e in range(len(s.needs)):
        term, margin = s.needs[e, 0], s.needs[e, 1]
        s.held[margin] |= s.inside[term]
        if not s.inside[margin]:
            s.bars[0, term] = math.inf


@helper
def _best_partner(s: Swept, i: int, loss: float, least: float) -> tuple[int, float]:
    """The column that gains most in place of the model's i-th, which costs `loss`, if any gains over `least`."""
    A, w, y, out = s.A, s.A.shape[1], len(s.inside), s.basis[i]
    h, floor, zero, found = -1.0 / A[i, out], splat(least), splat(0.0), splat(0.0)
    for c in range(0, w, LANES):
        B, bar = load(A, i * w + c), load(s.bars, c)
        along, square = load(s.left, w + c) + B * splat(A[i, y] * h), load(s.left, c) + B * B * splat(h)
        enough = (above(bar, floor, bar, floor) + splat(loss)) * square
        passes = above(square, splat(LEAST_PIVOT), above(along * along, enough, splat(1.0), zero), zero)
        store(s.bars, w + c, passes * along * along / above(passes, zero, square, splat(1.0)) + passes - splat(1.0))
        found = found + passes
    best = -1
    if total(found):
        for e in range(len(s.needs)):
            if s.needs[e, 1] == out:
                s.bars[1, s.needs[e, 0]] = -1.0
        for j in range(y):
            if s.bars[1, j] >= 0.0 and s.bars[1, j] - loss > least:
                best, least = j, s.bars[1, j] - loss
    return best, least


@kernel
def swap_search(s: Swept, records: Records, start: Bools, size: int, steps: int) -> None:
    """For terms of one column. From `start`, step to the size, and then make the best swap that is not tabu."""
    A, y, until, k = s.A, len(s.inside), records.until, 0
    for j in range(y + 1):
        s.left[0, j], s.left[1, j] = s.G[j, j], s.G[y, j]
    for j in range(y):
        s.inside[j], until[j] = False, 0
    for j in range(y):
        if start[j]:
            if s.left[0, j] <= LEAST_PIVOT:
                return
            _add(s, j, k)
            k += 1
    for step in range(steps + abs(size - k)):
        record = s.left[0, y] - records.rss[k] * BETTER
        _set_bars(s, until, step, record)
        out, into, best = -1, -1, -math.inf
        for j in range(y if k < size else 0):
            if s.bars[0, j] < math.inf and s.left[0, j] > LEAST_PIVOT and s.left[1, j] ** 2 > best * s.left[0, j]:
                into, best = j, s.left[1, j] ** 2 / s.left[0, j]
        for i in range(k if k >= size else 0):
            loss = -(A[i, y] ** 2) / A[i, s.basis[i]]
            if k > size and not s.held[s.basis[i]] and -loss > best:
                out, best = i, -loss
            elif k == size and not s.held[s.basis[i]]:
                j, gain = _best_partner(s, i, loss, max(best, record) if until[s.basis[i]] > step else best)
                if j >= 0:
                    out, into, best = i, j, gain
        if out >= 0:
            until[s.basis[out]] = step + 2 + _draw(records, max(3, min(y // 4, 30)))
            _drop(s, out, k)
            k -= 1
        if into >= 0:
            until[into] = step + 1 + _draw(records, 2 + k // 2)
            _add(s, into, k)
            k += 1
        _record(records, k, s.left[0, y], s.inside, -1)
        if s.left[0, y] < LEAST_PIVOT * LEAST_PIVOT**0.5:  # cross-products can tell no closer fits apart
            return


@kernel
def term_search(s: Factorisation, records: Records, start: Bools, size: int, steps: int) -> None:
    """For terms of any width. From `start`, add and drop the best terms for each column, to and fro about the size."""
    until, aim = records.until, size
    for t in range(len(start)):
        until[t] = 0
        if s.inside[t] != start[t]:
            toggle(s, t)
    for step in range(steps + 1):
        rss, k = price(s), s.counts[0]
        adding = k < aim or (k == aim and _draw(records, 2) == 0)
        move, best, movable = -1, math.inf, 0
        for t in range(len(start)):
            if not math.isnan(s.change[t]) and (s.width[t] or s.inside[t]):
                _record(records, k + s.width[t], rss + s.change[t], s.inside, t)
                movable += s.inside[t] != adding
                # Chance favours wide terms or narrow ones, so that every mix of widths is tried.
                cost = s.change[t] / max(abs(s.width[t]), 1) * (1.0 + _draw(records, 100) / 200)
                if s.inside[t] != adding and until[t] <= step and cost < best:
                    move, best = t, cost
        if move >= 0:
            until[move] = step + 2 + _draw(records, 2 + min(movable // 2, 10))
            toggle(s, move)
        if move < 0 or (s.counts[0] >= aim if adding else s.counts[0] <= aim):
            aim = size + (-1 if adding else 1) * _draw(records, 4)
