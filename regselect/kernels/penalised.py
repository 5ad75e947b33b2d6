"""Solvers for b'Gb / 2 - c'b + penalty, along falling penalties.

Both carry the gradient g = c - Gb of every column, and stop on the optimality conditions.
"""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from .jit import helper, inlined, kernel
from .lanes import LANES, axpy, dot, load, load_head, splat, store, store_head

# A column this close to the span of the active ones is singular. Flooring its pivot makes the next step
# run along the null direction until a coefficient reaches zero, which swaps one column for another.
PIVOT_FLOOR = 1e-13


class ActiveSet(NamedTuple):
    G: Floats
    c: Floats
    tolerance: Floats  # by column
    b: Floats
    gradient: Floats
    drift: Floats  # the gradient's change per unit of penalty, over the last step
    sign: Floats  # 0 for the inactive
    U: Floats  # upper Cholesky factor of the active block of G + ridge I
    ridge: Floats  # the l2 penalty when U was made, and the rounds that U has served since it went stale
    active: Ints
    scratch: Floats
    size: Ints


@inlined
def _forward(U: Floats, x: Floats, k: int) -> None:
    for i in range(k):
        x[i] /= U[i, i]
        axpy(-x[i], U, i * U.shape[1] + i + 1, x, i + 1, k - i - 1)


@helper
def _solve(U: Floats, x: Floats, k: int) -> None:
    _forward(U, x, k)
    for i in range(k - 1, -1, -1):
        x[i] = (x[i] - dot(U, i * U.shape[1] + i + 1, x, i + 1, k - i - 1)) / U[i, i]


@helper
def _activate(s: ActiveSet, j: int, sign: float, insist: bool) -> bool:
    k, column = s.size[0], s.scratch[0]
    for i in range(k):
        column[i] = s.G[j, s.active[i]]
    _forward(s.U, column, k)
    pivot = s.G[j, j] + s.ridge[0] - dot(column, 0, column, 0, k)
    if k == len(s.U) or (pivot < 1e-8 * s.G[j, j] and not insist):
        return False
    for i in range(k):
        s.U[i, k] = column[i]
    s.U[k, k] = math.sqrt(max(pivot, PIVOT_FLOOR * s.G[j, j]))
    s.active[k], s.sign[j], s.size[0] = j, sign, k + 1
    return True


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
    """Activate the columns that most exceed the penalty, with the gradient extrapolated by `ahead`."""
    m, guess, which = len(s.c), s.scratch[2], s.scratch[1]
    waiting, added = 0, 0
    for j in range(m):
        g = s.gradient[j] + ahead * s.drift[j]
        if not s.sign[j] and abs(g) > penalty + s.tolerance[j]:
            guess[waiting], which[waiting] = g, j
            waiting += 1
    for _ in range(min(waiting, 4 + s.size[0] // 4)):
        best = 0
        for i in range(waiting):
            if abs(guess[i]) > abs(guess[best]):
                best = i
        added += _activate(s, int(which[best]), math.copysign(1.0, guess[best]), added == 0 and ahead == 0.0)
        guess[best] = 0.0


@helper
def _settle(s: ActiveSet, l1: float, l2: float) -> None:
    """Minimise over the active columns with their signs held, dropping any that reaches zero on the way."""
    step, pull, m = s.scratch[0], s.scratch[1], len(s.c)
    for i in range(s.size[0]):
        pull[i] = s.gradient[s.active[i]] - l1 * s.sign[s.active[i]] - l2 * s.b[s.active[i]]
    blocked = 0
    while blocked >= 0:
        k = s.size[0]
        for i in range(k):
            step[i] = pull[i]
        _solve(s.U, step, k)
        blocked, share = -1, 1.0
        for i in range(k):
            j = s.active[i]
            if step[i] * s.sign[j] < 0.0 and abs(s.b[j]) <= share * abs(step[i]):
                blocked, share = i, abs(s.b[j] / step[i])
        for i in range(k):
            s.b[s.active[i]] += share * step[i]
            pull[i] *= 1.0 - share
        if blocked >= 0:
            _deactivate(s, blocked)
    k, whole = s.size[0], m // LANES * LANES
    for j in range(m):
        s.gradient[j] = s.c[j]
    for i in range(0, k - 3, 4):  # four rows at a time, to load and store the gradient less often
        j0, j1, j2, j3 = s.active[i], s.active[i + 1], s.active[i + 2], s.active[i + 3]
        b0, b1, b2, b3 = splat(s.b[j0]), splat(s.b[j1]), splat(s.b[j2]), splat(s.b[j3])
        for j in range(0, whole, LANES):
            first = b0 * load(s.G, j0 * m + j) + b1 * load(s.G, j1 * m + j)
            second = b2 * load(s.G, j2 * m + j) + b3 * load(s.G, j3 * m + j)
            store(s.gradient, j, load(s.gradient, j) - first - second)
    for i in range(k):
        done = whole if i < k // 4 * 4 else 0
        axpy(-s.b[s.active[i]], s.G, s.active[i] * m + done, s.gradient, done, m - done)


@helper
def _refactor(s: ActiveSet, l2: float) -> None:
    s.size[0], s.ridge[0], s.ridge[1] = 0, l2, 0.0
    for j in range(len(s.c)):
        s.sign[j] = 0.0
        if s.b[j]:
            _activate(s, j, math.copysign(1.0, s.b[j]), s.b[j] != 0.0)


@kernel
def active_set(s: ActiveSet, l1: Floats, l2: Floats, out: Floats, unshrunk: Floats) -> int:
    """Solve the lasso or elastic net at l1[1:] and l2, from the solution at l1[0]. Return how many were solved.

    A round is exact if U was made for this l2. One made for a larger l2 gives shorter steps that still
    descend, so it is kept until the extra rounds have cost as much as a new one would.
    If `unshrunk` has rows, they get least squares on each active set.
    """
    m = len(s.c)
    if s.size[0] == 0:
        _refactor(s, l2[0])
    for row in range(len(out)):
        penalty, before = l1[row + 1], s.scratch[3]
        ahead = penalty - l1[row]
        for j in range(m):
            before[j] = s.gradient[j]
        optimal, rounds = False, 0
        while not optimal:
            if rounds > 100 + 2 * m:
                return row
            if s.ridge[0] != l2[row]:
                s.ridge[1] += 1.0
                if s.ridge[1] * 4 * (m + s.size[0]) > s.size[0] * s.size[0]:
                    _refactor(s, l2[row])
            _admit(s, penalty, 0.0 if rounds else ahead)
            _settle(s, penalty, l2[row])
            optimal, rounds = True, rounds + 1
            for j in range(m):
                g = s.gradient[j] - l2[row] * s.b[j]
                miss = abs(g - penalty * s.sign[j]) if s.sign[j] else abs(g) - penalty
                optimal &= miss <= s.tolerance[j]
        for j in range(m):
            s.drift[j] = (s.gradient[j] - before[j]) / ahead if ahead else 0.0
            out[row, j] = s.b[j]
        if len(unshrunk):
            step = s.scratch[0]
            for i in range(s.size[0]):
                step[i] = s.gradient[s.active[i]]
            _solve(s.U, step, s.size[0])
            for i in range(s.size[0]):
                unshrunk[row, s.active[i]] = s.b[s.active[i]] + step[i]
    return len(out)


MEMORY = 6  # sweeps that one extrapolation combines


class Descent(NamedTuple):
    """The penalty is l1 sum(weight |b_g|). Each group's block of G is the identity."""

    G: Floats
    c: Floats
    tolerance: float
    starts: Ints
    weight: Floats
    points: Floats  # [b, gradient]: now (row 0), after each of the last sweeps, and two rows of scratch
    earlier: Floats  # the same at the last three penalties
    system: Floats


@helper
def _sweep(s: Descent, l1: float) -> None:
    m, x, moves = len(s.c), s.points[0], s.points[MEMORY + 2]
    for g in range(len(s.weight)):
        first, stop, norm = s.starts[g], s.starts[g + 1], 0.0
        for j in range(first, stop):
            moves[j] = x[m + j] + x[j]
            norm += moves[j] * moves[j]
        norm = math.sqrt(norm)
        shrink = 1.0 - l1 * s.weight[g] / norm if norm > l1 * s.weight[g] else 0.0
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
        first, stop, norm, miss = s.starts[g], s.starts[g + 1], 0.0, 0.0
        for j in range(first, stop):
            norm += x[j] * x[j]
        norm, threshold = math.sqrt(norm), l1 * s.weight[g]
        objective += threshold * norm
        pull = threshold / norm if norm else 0.0
        for j in range(first, stop):
            miss += (x[m + j] - pull * x[j]) * (x[m + j] - pull * x[j])
        optimal &= math.sqrt(miss) - (0.0 if norm else threshold) <= s.tolerance
    return objective, optimal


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
        A[i, i] *= 1.0 + 1e-10
        A[i, MEMORY] = 1.0
    for i in range(MEMORY):
        for k in range(MEMORY):
            ratio = A[k, i] / A[i, i] if k != i else 0.0
            for j in range(MEMORY + 1):
                A[k, j] -= ratio * A[i, j]
    whole, part = 0.0, 0.0
    for i in range(MEMORY):
        whole += A[i, MEMORY] / A[i, i]
    for i in range(1, MEMORY):
        part += A[i - 1, MEMORY] / A[i - 1, i - 1] / whole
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
def descend(s: Descent, l1: Floats, patience: int, out: Floats) -> int:
    """Solve the group lasso at each penalty by block coordinate descent. Return how many were solved."""
    P, E, m = s.points, s.earlier, len(s.c)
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
