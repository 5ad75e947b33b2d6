"""Large products and factorisations, in tiles that threads share. The tiles depend on the shape alone."""

import numpy as np
from scipy.linalg import lapack

from ..arrays import Floats
from ..runtime import jobs
from .lapack import SMALL, call, inverse_triangle

TILE = 256
WORTHWHILE = 10**8  # multiplications
_BELOW = np.tri(2 * TILE, k=-1, dtype=bool)


def spans(count: int, size: int = TILE) -> list[slice]:
    """Runs of nearly equal length, none over `size`."""
    parts = -(-count // size)
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def product(A: Floats, B: Floats) -> Floats:
    """A @ B."""
    if A.size * B.shape[1] < WORTHWHILE:
        return A @ B
    out = np.empty((len(A), B.shape[1]))
    by_rows = len(A) > B.shape[1]
    tiles = [(span, slice(None)) if by_rows else (slice(None), span) for span in spans(max(out.shape))]
    jobs.each(lambda tile: np.matmul(A[tile[0]], B[:, tile[1]], out=out[tile]), tiles)
    return out


def cross(A: Floats, total: Floats | None = None) -> Floats:
    """A'A, added to `total` if that is given."""
    q = A.shape[1]
    if q <= TILE or A.size * q < 2 * WORTHWHILE:
        return A.T @ A if total is None else np.add(total, A.T @ A, out=total)
    out, parts = np.empty((q, q)) if total is None else total, spans(q)

    def fill(tile: tuple[slice, slice]) -> None:
        block = A[:, tile[0]].T @ A[:, tile[1]]
        if total is not None:
            block += total[tile]
        out[tile], out[tile[::-1]] = block, block.T

    pairs = [(a, b) for i, a in enumerate(parts) for b in parts[i + 1 :]]
    jobs.each(fill, pairs + list(zip(parts, parts)))  # the last are half the work
    return out


def cholesky(G: Floats) -> Floats | None:
    """The upper triangular R with R'R = G, or None if G is not positive definite. G is overwritten."""
    G = np.ascontiguousarray(G)
    if len(G) < 2 * SMALL:
        lower, failed = lapack.dpotrf(G.T, lower=True, overwrite_a=True)
        return None if failed else lower.T
    if len(G) <= 2 * TILE:
        if call("dpotrf", "L", len(G), G, len(G)):
            return None
        np.copyto(G, 0, where=_BELOW[: len(G), : len(G)])
        return G
    for span in spans(len(G)):
        first, size = span.start, span.stop - span.start
        rows = G[span, first:] - product(G[:first, span].T, G[:first, first:])
        if (corner := cholesky(rows[:, :size].copy())) is None:
            return None
        G[span, :first], G[span, span] = 0, corner
        G[span, span.stop :] = product(inverse_triangle(corner).T, rows[:, size:])
    return G
