"""Block coordinate descent for b'Gb / 2 - c'b + the group lasso's penalty, along falling penalties."""

import math
from typing import NamedTuple

from ..arrays import Floats
from .jit import helper, kernel
from .lanes import axpy, dot
from .penalty import Shape, miss, value

MEMORY = 6  # sweeps that one extrapolation combines


class Descent(NamedTuple):
    G: Floats
    c: Floats
    tolerance: Floats  # by column
    penalty: Shape
    curvature: Floats  # no less than the eigenvalues of each group's block of G, and best if all those equal it
    points: Floats  # [b, gradient]: now (row 0), after each of the last sweeps, and two rows of scratch
    earlier: Floats  # the same at the last three penalties
    system: Floats


@helper
def _sweep(s: Descent, l1: float) -> None:
    m, x, moves = len(s.c), s.points[0], s.points[MEMORY + 2]
    for g in range(len(s.penalty.weight)):
        first, stop, norm, is_out = s.penalty.starts[g], s.penalty.starts[g + 1], 0.0, True
        for j in range(first, stop):
            moves[j] = x[m + j] + s.curvature[g] * x[j]
            norm += moves[j] * moves[j]
            is_out &= x[j] == 0.0
        norm, pull = math.sqrt(norm), l1 * s.penalty.weight[g]
        margin = 0.5 * s.tolerance[first] * is_out  # so that rounding does not let in the copy of an earlier group
        shrink = (1.0 - pull / norm) / s.curvature[g] if norm > pull + margin else 0.0
        for j in range(first, stop):
            target = shrink * moves[j]
            if target != x[j]:
                axpy(x[j] - target, s.G, j * m, x, m, m)
                x[j] = target


@helper
def _objective(s: Descent, x: Floats, l1: float) -> float:
    m = len(s.c)
    return value(s.penalty, x, l1, 0.0) - 0.5 * (dot(x, 0, s.c, 0, m) + dot(x, 0, x, m, m))


@helper
def _is_optimal(s: Descent, x: Floats, l1: float) -> bool:
    gradient, g = x[len(s.c) :], 0
    while g < len(s.curvature) and miss(s.penalty, g, x, gradient, l1, 0.0) <= s.tolerance[s.penalty.starts[g]]:
        g += 1
    return g == len(s.curvature)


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
    now = _objective(s, s.points[0], l1)
    if _objective(s, trial, l1) <= now + 1e-15 * abs(now):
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
            optimal = _is_optimal(s, P[0], l1[row])
        for j in range(2 * m):
            E[2, j], E[1, j], E[0, j] = E[1, j], E[0, j], P[0, j]
        for j in range(m):
            out[row, j] = P[0, j]
    return len(out)
