"""Solvers for b'Gb / 2 - c'b + penalty, along falling penalties.

Both carry the gradient g = c - Gb of every column, and stop on the optimality conditions.
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from .jit import helper, inlined, kernel
from .lanes import LANES, axpy, axpy4, dot, load_head, splat, store_head

# A column this close to the span of the active ones is singular. Flooring its pivot makes the next step
# run along the null direction until a coefficient reaches zero, which swaps one column for another.
PIVOT_FLOOR = 1e-13


@inlined
def miss(b: Floats, gradient: Floats, first: int, stop: int, l1: float, l2: float) -> float:
    """The optimality conditions of one group: how far its gradient is from any subgradient of its penalty."""
    if stop - first == 1:
        rest = gradient[first] - l2 * b[first]
        return abs(rest - math.copysign(l1, b[first])) if b[first] else abs(rest) - l1
    norm, miss = math.sqrt(dot(b, first, b, first, stop - first)), 0.0
    for j in range(first, stop):
        rest = gradient[j] - (l2 + (l1 / norm if norm else 0.0)) * b[j]
        miss += rest * rest
    return math.sqrt(miss) - (0.0 if norm else l1)


@kernel
def violations(b: Floats, gradients: Floats, starts: Ints, weight: Floats, l1: Floats, l2: Floats, out: Floats) -> None:
    """`l1` has a value for each row of gradients, and `l2` for each group."""
    for row in range(len(out)):
        for g in range(len(weight)):
            if len(b) == len(weight):  # on its own, this case needs no look at the groups, and is much faster
                out[row, g] = miss(b, gradients[row], g, g + 1, l1[row] * weight[g], l2[g])
            else:
                out[row, g] = miss(b, gradients[row], starts[g], starts[g + 1], l1[row] * weight[g], l2[g])


class ActiveSet(NamedTuple):
    G: Floats
    c: Floats
    weight: Floats  # of each column's l1 penalty
    shrink: Floats  # and of its l2 penalty
    tolerance: Floats  # by column
    b: Floats
    gradient: Floats
    drift: Floats  # the gradient's change per unit of penalty, over the last step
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
def _activate(s: ActiveSet, count: int, insist: int) -> None:
    """Add the columns listed after the active ones. Only the first `insist` may be nearly singular."""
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
            pivot = s.G[j, j] + s.ridge[0] * s.shrink[j] - dot(x, 0, x, 0, k)
            if pivot < 1e-8 * s.G[j, j] and first + row >= insist:
                s.sign[j] = 0.0
            else:
                U[k, k], s.active[k], s.size[0] = math.sqrt(max(pivot, PIVOT_FLOOR * s.G[j, j])), j, k + 1
        for i in range(s.size[0]):
            for k in range(max(known, i + 1), s.size[0]):
                U[i, k] = X[k - known, i]


@helper
def _deactivate(s: ActiveSet, slot: int) -> None:
    U, k, w = s.U, s.size[0] - 1, s.U.shape[1]
    s.b[s.active[slot]], s.sign[s.active[slot]], s.size[0] = 0.0, 0.0, k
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
def _admit(s: ActiveSet, penalty: float, ahead: float) -> None:
    """Activate the columns that most exceed the penalty, with the gradient extrapolated by `ahead`.

    The earliest wins a tie, so of proportional columns it is the one that gets the slope.
    """
    m, guess, which = len(s.c), s.scratch[2], s.scratch[1]
    waiting = 0
    for j in range(m):
        g = s.gradient[j] + ahead * s.drift[j]
        if not s.sign[j] and abs(g) > penalty * s.weight[j] + s.tolerance[j]:
            guess[waiting], which[waiting] = g, j
            waiting += 1
    count = min(waiting, 4 + s.size[0] // 4)
    for place in range(s.size[0], s.size[0] + count):
        best = 0
        for i in range(waiting):
            if abs(guess[i]) > abs(guess[best]) + s.tolerance[int(which[i])] * (guess[best] != 0.0):
                best = i
        s.active[place] = int(which[best])
        s.sign[s.active[place]], guess[best] = math.copysign(1.0, guess[best]), 0.0
    _activate(s, count, int(ahead == 0.0))


@helper
def _settle(s: ActiveSet, l1: float, l2: float) -> None:
    """Minimise over the active columns with their signs held, dropping any that reaches zero on the way."""
    step, excess, m = s.batch[0], s.scratch[1], len(s.c)
    start = s.scratch[2]
    for i in range(s.size[0]):
        j = s.active[i]
        start[j], excess[i] = s.b[j], s.gradient[j] - l1 * s.weight[j] * s.sign[j] - l2 * s.shrink[j] * s.b[j]
    blocked = 0
    while blocked >= 0:
        k = s.size[0]
        for i in range(k):
            step[i] = excess[i]
        _solve(s.U, s.batch, k)
        blocked, share = -1, 1.0
        for i in range(k):
            j = s.active[i]
            if step[i] * s.sign[j] < 0.0 < l1 * s.weight[j] and abs(s.b[j]) <= share * abs(step[i]):
                blocked, share = i, abs(s.b[j] / step[i])
        for i in range(k):
            s.b[s.active[i]] += share * step[i]
            excess[i] *= 1.0 - share
        if blocked >= 0:
            _deactivate(s, blocked)
    k = s.size[0]
    if 2 * k > m:  # fewer rows of G are read this way: the solve itself gives the active columns' gradient
        for j in range(m):
            if s.sign[j]:
                ridge = l2 * s.b[j] + (s.ridge[0] - l2) * (s.b[j] - start[j])
                s.gradient[j] = l1 * s.weight[j] * s.sign[j] + s.shrink[j] * ridge
            else:
                s.gradient[j] = s.c[j] - dot(s.G, j * m, s.b, 0, m)
        return
    for j in range(m):
        s.gradient[j] = s.c[j]
    for i in range(0, k - 3, 4):
        j0, j1, j2, j3 = s.active[i], s.active[i + 1], s.active[i + 2], s.active[i + 3]
        axpy4((-s.b[j0], -s.b[j1], -s.b[j2], -s.b[j3]), s.G, (j0 * m, j1 * m, j2 * m, j3 * m), s.gradient, 0, m)
    for i in range(k // 4 * 4, k):
        axpy(-s.b[s.active[i]], s.G, s.active[i] * m, s.gradient, 0, m)


@helper
def refactor(s: ActiveSet, l2: float) -> None:
    s.size[0], s.ridge[0], s.ridge[1] = 0, l2, 0.0
    count = s.size[0]
    for j in range(len(s.c)):
        if s.b[j]:
            s.active[count], s.sign[j], count = j, math.copysign(1.0, s.b[j]), count + 1
        else:
            s.sign[j] = 0.0
    _activate(s, count, count)


@kernel
def active_set(s: ActiveSet, l1: Floats, l2: Floats, out: Floats, unshrunk: Floats) -> int:
    """Solve the lasso or elastic net at l1[1:] and l2, from the solution at l1[0]. Return how many were solved.

    A round is exact if U was made for this l2. One made for an l2 nearby gives steps that still
    converge, so it is kept until the extra rounds have cost as much as a new one would.
    If `unshrunk` has rows, they get least squares on each active set.
    """
    m = len(s.c)
    if s.size[0] == 0:
        refactor(s, l2[0])
    for row in range(len(out)):
        penalty, before = l1[row + 1], s.scratch[0]
        ahead = penalty - l1[row]
        for j in range(m):
            before[j] = s.gradient[j]
        optimal, rounds = False, 0
        while not optimal:
            if rounds > 100 + 2 * m:
                return row
            if s.ridge[0] != l2[row]:
                s.ridge[1] += 1.0
                if s.ridge[1] * 3 * (m + s.size[0]) > s.size[0] * s.size[0]:
                    soon = l2[min(row + 2, len(l2) - 1)]  # so that it is less stale on average
                    refactor(s, soon if soon > 0.8 * l2[row] and s.size[0] > 100 else l2[row])
            _admit(s, penalty, 0.0 if rounds else ahead)
            _settle(s, penalty, l2[row])
            optimal, rounds = True, rounds + 1
            for j in range(m):
                optimal &= (
                    miss(s.b, s.gradient, j, j + 1, penalty * s.weight[j], l2[row] * s.shrink[j]) <= s.tolerance[j]
                )
        for j in range(m):
            s.drift[j] = (s.gradient[j] - before[j]) / ahead if ahead else 0.0
            out[row, j] = s.b[j]
        if len(unshrunk):
            step = s.batch[0]
            for i in range(s.size[0]):
                step[i] = s.gradient[s.active[i]]
            _solve(s.U, s.batch, s.size[0])
            for i in range(s.size[0]):
                unshrunk[row, s.active[i]] = s.b[s.active[i]] + step[i]
    return len(out)


MEMORY = 6  # sweeps that one extrapolation combines


class Descent(NamedTuple):
    """The penalty is l1 sum(weight |b_g|)."""

    G: Floats
    c: Floats
    tolerance: Floats  # by column
    starts: Ints
    weight: Floats
    curvature: Floats  # no less than the eigenvalues of each group's block of G, and best if all those equal it
    points: Floats  # [b, gradient]: now (row 0), after each of the last sweeps, and two rows of scratch
    earlier: Floats  # the same at the last three penalties
    system: Floats


@helper
def _sweep(s: Descent, l1: float) -> None:
    m, x, moves = len(s.c), s.points[0], s.points[MEMORY + 2]
    for g in range(len(s.weight)):
        first, stop, norm = s.starts[g], s.starts[g + 1], 0.0
        for j in range(first, stop):
            moves[j] = x[m + j] + s.curvature[g] * x[j]
            norm += moves[j] * moves[j]
        norm = math.sqrt(norm)
        shrink = (1.0 - l1 * s.weight[g] / norm) / s.curvature[g] if norm > l1 * s.weight[g] else 0.0
        for j in range(first, stop):
            target = shrink * moves[j]
            if target != x[j]:
                axpy(x[j] - target, s.G, j * m, x, m, m)
                x[j] = target


@helper
def _assess(s: Descent, x: Floats, l1: float) -> tuple[float, bool]:
    """The objective at x, and whether x meets the optimality conditions."""
    m, optimal = len(s.c), True
    objective = -0.5 * (dot(x, 0, s.c, 0, m) + dot(x, 0, x, m, m))
    for g in range(len(s.weight)):
        first, stop, threshold = s.starts[g], s.starts[g + 1], l1 * s.weight[g]
        objective += threshold * math.sqrt(dot(x, first, x, first, stop - first))
        optimal &= miss(x, x[m:], first, stop, threshold, 0.0) <= s.tolerance[first]
    return objective, optimal


@helper
def shortest_mix(A: Floats, count: int) -> None:
    """From some vectors' inner products, put in the next column the shares, summing to 1, of their shortest mix."""
    for i in range(count):
        A[i, i], A[i, count] = A[i, i] * (1.0 + 1e-10), 1.0
    for i in range(count):
        for k in range(count):
            ratio = A[k, i] / A[i, i] if k != i else 0.0
            for j in range(count + 1):
                A[k, j] -= ratio * A[i, j]
    whole = 0.0
    for i in range(count):
        whole += A[i, count] / A[i, i]
    for i in range(count):
        A[i, count] /= A[i, i] * whole


@helper
def _extrapolate(s: Descent) -> None:
    """Anderson's step: the affine mix of the last sweeps whose changes cancel best. It mixes gradients too."""
    P, A, m = s.points, s.system, len(s.c)
    for i in range(1, MEMORY + 1):  # row i becomes the change that sweep i made
        for j in range(2 * m):
            P[i, j] = P[i + 1, j] - P[i, j]
    for i in range(MEMORY):
        for j in range(MEMORY):
            A[i, j] = dot(P, (i + 1) * 2 * m, P, (j + 1) * 2 * m, m)
    shortest_mix(A, MEMORY)
    part = 0.0
    for i in range(1, MEMORY):
        part += A[i - 1, MEMORY]
        axpy(-part, P, (i + 1) * 2 * m, P, (MEMORY + 1) * 2 * m, 2 * m)


@helper
def _try(s: Descent, l1: float) -> None:
    """Move to the point in the first scratch row, if it is better."""
    trial = s.points[MEMORY + 1]
    now = _assess(s, s.points[0], l1)[0]
    if _assess(s, trial, l1)[0] <= now + 1e-15 * abs(now):
        for j in range(len(trial)):
            s.points[0, j] = trial[j]


@kernel
def descend(s: Descent, l1: Floats, out: Floats) -> int:
    """Solve the group lasso at each penalty by block coordinate descent. Return how many were solved."""
    P, E, m = s.points, s.earlier, len(s.c)
    patience = min(300 + 3e7 / (m * m), 3000)
    for row in range(len(out)):
        for j in range(2 * m):  # the parabola through the last three solutions
            P[MEMORY + 1, j] = 3.0 * (E[0, j] - E[1, j]) + E[2, j]
        _try(s, l1[row])
        sweeps, optimal = 0, False
        while not optimal:
            if sweeps > patience:
                return row
            if sweeps and sweeps % MEMORY == 0:
                for j in range(2 * m):
                    P[MEMORY + 1, j] = P[0, j]
                _extrapolate(s)
                _try(s, l1[row])
            for j in range(2 * m):
                P[1 + sweeps % MEMORY, j] = P[0, j]
            _sweep(s, l1[row])
            sweeps += 1
            optimal = _assess(s, P[0], l1[row])[1]
        for j in range(2 * m):
            E[2, j], E[1, j], E[0, j] = E[1, j], E[0, j], P[0, j]
        for j in range(m):
            out[row, j] = P[0, j]
    return len(out)
