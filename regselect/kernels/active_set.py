"""The active-set solver for b'Gb / 2 - c'b + a penalty on single columns, along falling penalties.

It carries the gradient g = c - Gb of every column, and stops on the optimality conditions.
A column that is not active is at zero, at one of its bounds, or spanned by the active ones.
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from .jit import helper, inlined, kernel
from .lanes import LANES, axpy, axpy4, dot, load_head, splat, store_head
from .penalty import Shape, column_miss, slope

# A column this close to the span of the active ones is singular. Flooring its pivot makes the next step
# run along the null direction until a coefficient reaches zero, which swaps one column for another.
PIVOT_FLOOR = 1e-13


class ActiveSet(NamedTuple):
    penalty: Shape
    G: Floats
    c: Floats
    tolerance: Floats  # by column
    b: Floats
    gradient: Floats
    drift: Floats  # the gradient's change per unit of penalty, over the last step
    motion: Floats  # the same of b
    sign: Floats  # 0 for the inactive
    U: Floats  # upper Cholesky factor of the active block of G + ridge diag(shrink)
    ridge: Floats  # the l2 penalty when U was made, and the rounds that U has served since it went stale
    active: Ints
    batch: Floats  # right-hand sides for U
    scratch: Floats
    size: Ints


@helper
def _forward(U: Floats, X: Floats, count: int, k: int) -> None:
    """Solve U' x = x for the first rows of X. Each block of U serves them all while it is in cache."""
    w = U.shape[1]
    for first in range(0, k, LANES):
        stop = min(first + LANES, k)
        for row in range(count):
            x = X[row]
            for i in range(first, stop):
                value = x[i]
                for j in range(first, i):
                    value -= x[j] * U[j, i]
                x[i] = value * (1.0 / U[i, i])  # the division need not wait for the value
            for i in range(first, stop if stop < k else first, 4):
                at, factors = i * w + stop, (-x[i], -x[i + 1], -x[i + 2], -x[i + 3])
                axpy4(factors, U, (at, at + w, at + 2 * w, at + 3 * w), x, stop, k - stop)


@helper
def _solve(U: Floats, X: Floats, k: int) -> None:
    """Solve U'U x = x for the first row of X."""
    x = X[0]
    _forward(U, X, 1, k)
    for first in range((k - 1) // LANES * LANES, -1, -LANES):
        stop = min(first + LANES, k)
        for i in range(first, stop):
            x[i] -= dot(U, i * U.shape[1] + stop, x, stop, k - stop)
        for i in range(stop - 1, first - 1, -1):
            value = x[i]
            for j in range(stop - 1, i, -1):
                value -= U[i, j] * x[j]
            x[i] = value * (1.0 / U[i, i])


@helper
def _activate(s: ActiveSet, count: int, insist: bool) -> None:
    """Add the columns listed after the active ones. With `insist`, the first may be nearly singular."""
    U, X, waiting = s.U, s.batch, s.size[0]
    for first in range(0, count, len(X)):
        size, known = min(len(X), count - first), s.size[0]
        for row in range(size):
            for i in range(known):
                X[row, i] = s.G[s.active[waiting + first + row], s.active[i]]
        _forward(U, X, size, known)
        for row in range(size):
            j, k = s.active[waiting + first + row], s.size[0]
            x = X[k - known]  # the rows before it hold the columns of U that this batch has added
            for i in range(known):
                x[i] = X[row, i]
            for i in range(known, k):
                x[i] = (s.G[j, s.active[i]] - dot(X[i - known], 0, x, 0, i)) / U[i, i]
            pivot = s.G[j, j] + s.ridge[0] * s.penalty.shrink[j] - dot(x, 0, x, 0, k)
            if pivot < 1e-8 * s.G[j, j] and not (insist and first + row == 0):
                s.sign[j] = 0.0
            else:
                U[k, k], s.active[k], s.size[0] = math.sqrt(max(pivot, PIVOT_FLOOR * s.G[j, j])), j, k + 1
        for i in range(s.size[0]):
            for k in range(max(known, i + 1), s.size[0]):
                U[i, k] = X[k - known, i]


@helper
def _deactivate(s: ActiveSet, slot: int, value: float) -> None:
    U, k, w = s.U, s.size[0] - 1, s.U.shape[1]
    s.b[s.active[slot]], s.sign[s.active[slot]], s.size[0] = value, 0.0, k
    for i in range(k + 1):
        row = U[i, max(slot, i - 1) :]
        for j in range(k - max(slot, i - 1)):
            row[j] = row[j + 1]
    for i in range(slot, k):
        s.active[i], s.scratch[1, i] = s.active[i + 1], s.scratch[1, i + 1]
        norm = math.sqrt(U[i, i] * U[i, i] + U[i + 1, i] * U[i + 1, i])
        cos, sin = splat(U[i, i] / norm), splat(U[i + 1, i] / norm)
        for j in range(i, k, LANES):
            length = min(LANES, k - j)
            upper, lower = load_head(U, i * w + j, length), load_head(U, (i + 1) * w + j, length)
            store_head(U, i * w + j, length, cos * upper + sin * lower)
            store_head(U, (i + 1) * w + j, length, cos * lower - sin * upper)


@helper
def _admit(s: ActiveSet, l1: float, l2: float, ahead: float, is_settled: bool) -> int:
    """Activate the columns that most want to move, with the gradient extrapolated by `ahead`. Return how many.

    The earliest wins a tie, so of proportional columns it is the one that gets the slope.
    A singular column comes in only if it still wants to move once the active ones have settled.
    """
    m, guess, which = len(s.c), s.scratch[2], s.scratch[1]
    waiting = 0
    for j in range(m):
        excess = 0.0 if s.sign[j] else column_miss(s.penalty, j, s.b[j], s.gradient[j] + ahead * s.drift[j], l1, l2)
        if excess > s.tolerance[j]:
            guess[waiting], which[waiting] = excess, j
            waiting += 1
    count = min(waiting, 4 + s.size[0] // 4)
    for place in range(s.size[0], s.size[0] + count):
        best = 0
        for i in range(waiting):
            if guess[i] > guess[best] + s.tolerance[int(which[i])] * (guess[best] != 0.0):
                best = i
        s.active[place] = j = int(which[best])
        s.sign[j], guess[best] = math.copysign(1.0, s.b[j] if s.b[j] else s.gradient[j] + ahead * s.drift[j]), 0.0
    _activate(s, count, is_settled)
    return count


@helper
def _room(s: ActiveSet, step: Floats, l1: float, most: float) -> tuple[float, int, float]:
    """How much of a step may be taken; and the slot that then reaches zero or a bound, if any, with that value."""
    blocked, reached = -1, 0.0
    for i in range(s.size[0]):
        j = s.active[i]
        end = s.penalty.high[j] if step[i] > 0.0 else s.penalty.low[j]
        end = 0.0 if step[i] * s.sign[j] < 0.0 < l1 * s.penalty.weight[j] else end
        if step[i] and abs(end) < math.inf and abs(end - s.b[j]) <= most * abs(step[i]):
            most, blocked, reached = abs((end - s.b[j]) / step[i]), i, end
    return most, blocked, reached


@inlined
def _pull(s: ActiveSet, j: int, l1: float, l2: float) -> float:
    """The gradient that would hold an active column still."""
    return s.sign[j] * slope(s.penalty, j, abs(s.b[j]), l1) + l2 * s.penalty.shrink[j] * s.b[j]


@helper
def _settle(s: ActiveSet, l1: float, l2: float, ahead: float) -> None:
    """Minimise over the active columns with their signs held, dropping any that reaches zero or a bound on the way.

    A stale U adds a ridge about some point, which does least harm where b is heading.
    """
    step, excess, start = s.batch[0], s.scratch[1], s.scratch[2]
    for i in range(s.size[0]):
        j = s.active[i]
        start[j] = s.b[j] + ahead * s.motion[j]
        excess[i] = s.gradient[j] - _pull(s, j, l1, l2) + (s.ridge[0] - l2) * s.penalty.shrink[j] * ahead * s.motion[j]
    blocked = 0
    while blocked >= 0:
        k = s.size[0]
        for i in range(k):
            step[i] = excess[i]
        _solve(s.U, s.batch, k)
        share, blocked, reached = _room(s, step, l1, 1.0)
        for i in range(k):
            s.b[s.active[i]] += share * step[i]
            excess[i] *= 1.0 - share
        if blocked >= 0:
            _deactivate(s, blocked, reached)
    for i in range(s.size[0]):
        j = s.active[i]
        excess[i] = _pull(s, j, l1, l2) + (s.ridge[0] - l2) * s.penalty.shrink[j] * (s.b[j] - start[j])
    _renew_gradient(s)


@helper
def _renew_gradient(s: ActiveSet) -> None:
    """Where most columns are active, fewer rows of G are read by taking their gradients from the second scratch row."""
    m, held, count = len(s.c), s.scratch[2], 0
    if 2 * s.size[0] > m:
        for i in range(s.size[0]):
            s.gradient[s.active[i]] = s.scratch[1, i]
        for j in range(m):
            if not s.sign[j]:
                s.gradient[j] = s.c[j] - dot(s.G, j * m, s.b, 0, m)
        return
    for j in range(m):
        s.gradient[j], held[count], count = s.c[j], j, count + (s.b[j] != 0.0)
    for i in range(0, count - 3, 4):
        j0, j1, j2, j3 = int(held[i]), int(held[i + 1]), int(held[i + 2]), int(held[i + 3])
        axpy4((-s.b[j0], -s.b[j1], -s.b[j2], -s.b[j3]), s.G, (j0 * m, j1 * m, j2 * m, j3 * m), s.gradient, 0, m)
    for i in range(count // 4 * 4, count):
        axpy(-s.b[int(held[i])], s.G, int(held[i]) * m, s.gradient, 0, m)


@helper
def _first_minimum(s: ActiveSet, step: Floats, l1: float, fall: float, curvature: float) -> float:
    """Along a step, from the objective's slope and the loss's curvature. Each column bends it between two shares."""
    p, enters, leaves, share = s.penalty, s.batch[5], s.batch[6], 0.0
    for i in range(s.size[0]):
        j = s.active[i]
        speed, size, start = step[i] * s.sign[j], s.b[j] * s.sign[j], l1 * p.weight[j]
        near, far = (p.knee * start - size) / speed, (p.reach * start - size) / speed
        enters[i], leaves[i] = (min(near, far), max(near, far)) if speed else (0.0, 0.0)
    while True:
        bend, turn = 0.0, math.inf
        for i in range(s.size[0]):
            if leaves[i] > share:
                bend += step[i] * step[i] * (enters[i] <= share)
                turn = min(turn, leaves[i] if enters[i] <= share else enters[i])
        net = curvature - bend / (p.reach - p.knee)
        if not fall > net * (turn - share):
            return share + fall / net
        fall, share = fall - net * (turn - share), turn


@helper
def _settle_folded(s: ActiveSet, l1: float, gain: float) -> None:
    """As `_settle`, down to the nearest minimum, or until the misses have shrunk by `gain`.

    It takes conjugate gradients, preconditioned by U, so that G times a step needs no product.
    """
    z, step, image, excess, earlier, gradient = s.batch[0], s.batch[1], s.batch[2], s.batch[3], s.batch[4], s.scratch[1]
    for i in range(s.size[0]):
        gradient[i] = s.gradient[s.active[i]]
    last, enough = 0.0, 0.0
    for _ in range(100 + 2 * s.size[0]):
        k, worst = s.size[0], 0.0
        for i in range(k):
            earlier[i], excess[i] = excess[i], gradient[i] - _pull(s, s.active[i], l1, 0.0)
            z[i], worst = excess[i], max(worst, abs(excess[i]) / s.tolerance[s.active[i]])
        enough = enough if enough else max(0.5, gain * worst)
        if worst <= enough:
            break
        _solve(s.U, s.batch, k)
        now = dot(excess, 0, z, 0, k)
        kept = (now - dot(earlier, 0, z, 0, k)) / last if last else 0.0
        for i in range(k):
            step[i], image[i] = (
                (z[i] + kept * step[i], excess[i] + kept * image[i]) if kept > 0.0 else (z[i], excess[i])
            )
        share = _first_minimum(s, step, l1, dot(excess, 0, step, 0, k), dot(image, 0, step, 0, k))
        share, blocked, reached = _room(s, step, l1, share)
        for i in range(k):
            s.b[s.active[i]] += share * step[i]
            gradient[i] -= share * image[i]
        last = now
        if blocked >= 0:
            _deactivate(s, blocked, reached)
            last = 0.0
    _renew_gradient(s)


@helper
def _coast(s: ActiveSet, l1: float, l2: float, ahead: float) -> bool:
    """Go on as the last step went, if that solves it to rounding error. The lasso's path is straight between knots."""
    for j in range(len(s.c)):
        b = s.b[j] + ahead * s.motion[j]
        if s.motion[j] and not (b * s.sign[j] > 0.0 and s.penalty.low[j] < b < s.penalty.high[j]):
            return False
        if not column_miss(s.penalty, j, b, s.gradient[j] + ahead * s.drift[j], l1, l2) <= 1e-3 * s.tolerance[j]:
            return False
    axpy(ahead, s.motion, 0, s.b, 0, len(s.c))
    axpy(ahead, s.drift, 0, s.gradient, 0, len(s.c))
    return True


@helper
def refactor(s: ActiveSet, l2: float) -> None:
    """As l2 vanishes, many columns may become singular at once. They stay as they are, until admitted one by one."""
    s.size[0], s.ridge[0], s.ridge[1] = 0, l2, 0.0
    count = s.size[0]
    for j in range(len(s.c)):
        if s.b[j] and s.penalty.low[j] < s.b[j] < s.penalty.high[j]:
            s.active[count], s.sign[j], count = j, math.copysign(1.0, s.b[j]), count + 1
        else:
            s.sign[j] = 0.0
    _activate(s, count, False)


@kernel
def active_set(s: ActiveSet, l1: Floats, l2: Floats, out: Floats, unshrunk: Floats) -> int:
    """Solve at l1[1:] and l2, from the solution at l1[0]. Return how many were solved.

    A round is exact if U was made for this l2. One made for an l2 nearby gives steps that still
    converge, so it is kept until the extra rounds have cost as much as a new one would.
    If `unshrunk` has rows, of zeros, they get least squares on each active set.
    """
    m = len(s.c)
    if s.size[0] == 0:
        refactor(s, l2[0])
    for row in range(len(out)):
        penalty, before = l1[row + 1], s.scratch[0]
        ahead = penalty - l1[row]
        for j in range(m):
            before[j], out[row, j] = s.gradient[j], s.b[j]
        is_shorter = row > 0 and l1[row] - l1[row - 1] <= ahead < 0.0  # a longer step would magnify errors in `motion`
        optimal = is_shorter and s.penalty.reach == math.inf and _coast(s, penalty, l2[row], ahead)
        rounds, rate = 0, 1.0 / ahead if abs(ahead) > 1e-200 else 0.0
        while not optimal:
            if rounds > 100 + 2 * m:
                return row
            is_settled = rounds > 0
            if s.ridge[0] != l2[row]:
                s.ridge[1] += 1.0
                if s.ridge[1] * 3 * (m + s.size[0]) > s.size[0] * s.size[0]:
                    soon = l2[min(row + 2, len(l2) - 1)]  # so that it is less stale on average
                    refactor(s, soon if soon > 0.8 * l2[row] and s.size[0] > 100 else l2[row])
                    is_settled = False
            if s.penalty.reach == math.inf:
                _admit(s, penalty, l2[row], 0.0 if rounds else ahead, is_settled)
                _settle(s, penalty, l2[row], ahead if is_shorter and not rounds else 0.0)
            else:  # a column that came in too soon might stay, so those already active move first
                _settle_folded(s, penalty, 1e-3 if not rounds or _admit(s, penalty, 0.0, 0.0, is_settled) else 0.0)
            optimal, rounds = True, rounds + 1
            for j in range(m):
                optimal &= column_miss(s.penalty, j, s.b[j], s.gradient[j], penalty, l2[row]) <= s.tolerance[j]
        for j in range(m):
            s.drift[j], s.motion[j] = (s.gradient[j] - before[j]) * rate, (s.b[j] - out[row, j]) * rate
            out[row, j] = s.b[j]
        if len(unshrunk):
            step = s.batch[0]
            for i in range(s.size[0]):
                step[i] = s.gradient[s.active[i]]
            _solve(s.U, s.batch, s.size[0])
            axpy(1.0, s.b, 0, unshrunk, row * m, m)
            for i in range(s.size[0]):
                unshrunk[row, s.active[i]] += step[i]
    return len(out)
