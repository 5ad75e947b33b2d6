"""Eigenvalues of symmetric matrices: all of them, the largest, or those that matter to one vector."""

import math

import numpy as np

from ..arrays import Floats
from ..runtime import jobs
from .lapack import call, integer_type
from .tiles import TILE, spans


def eigen(A: Floats) -> tuple[Floats, Floats]:
    """As ``numpy.linalg.eigh``. For a large matrix, threads share the last of its three stages."""
    n = len(A)
    if n <= 2 * TILE:
        return np.linalg.eigh(A)
    packed, (values, band, scales), rows = np.array(A, dtype=float), np.empty((3, n)), np.empty((n, n))
    call("dsytrd", "L", n, packed, n, values, band, scales, np.empty(64 * n), 64 * n)
    jobs.checkpoint()
    work, indices = np.empty(n * n + 4 * n + 1), np.empty(5 * n + 3, integer_type())
    if call("dstedc", "I", n, values, band, rows, n, work, len(work), indices, len(indices)):
        return np.linalg.eigh(A)

    def turn_back(span: slice) -> None:
        part, room = rows[span], 64 * (TILE + 65)
        call("dormtr", "L", "L", "N", n, len(part), packed, n, scales, part, n, np.empty(room), room)

    jobs.each(turn_back, spans(n))
    return values, rows.T


def largest_eigen(A: Floats, count: int, vectors: bool = True) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues in rising order, and, if asked for, their vectors as columns."""
    n, found = len(A), np.zeros(1, integer_type())
    values, rows = np.empty(n), np.empty((count, n))
    failed = call(
        *("dsyevr", "V" if vectors else "N", "I", "L", n, np.array(A, dtype=float), n),
        *(0.0, 0.0, n - count + 1, n, 0.0),  # which eigenvalues, and how accurately
        *(found, values, rows, n, np.empty(2 * n, integer_type())),
        *(np.empty(64 * n), 64 * n, np.empty(10 * n, integer_type()), 10 * n),
    )
    if failed or found[0] != count:  # bisection cannot always cut through a cluster of equal values
        everything = np.linalg.eigh(A)
        return everything[0][-count:], everything[1][:, -count:]
    return values[:count], rows.T


def eigen_along(A: Floats, c: Floats, most: int) -> tuple[Floats, Floats] | None:
    """A's eigenvalues and vectors within a small space that holds the solution of (A + alpha I) b = c at any alpha.

    Lanczos's method ends once the residual at alpha = 0 is rounding error; or with None after `most` steps.
    """
    Q, T = np.empty((most, len(c))), np.zeros((most, most))
    step, size, pivot, residual = c, math.sqrt(c @ c), math.inf, 1.0
    for k in range(most if size else 0):
        jobs.checkpoint()
        Q[k] = step / size
        step = A @ Q[k]
        T[k, : k + 1] = Q[: k + 1] @ step
        step -= T[k, : k + 1] @ Q[: k + 1]
        step -= (Q[: k + 1] @ step) @ Q[: k + 1]
        pivot, size = T[k, k] - size * size / pivot, math.sqrt(step @ step)
        if not pivot > 0:
            return None
        residual *= size / pivot
        if residual < 1e-13:
            values, vectors = np.linalg.eigh(T[: k + 1, : k + 1])
            return values, Q[: k + 1].T @ vectors
    return None
