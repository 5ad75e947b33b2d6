"""The stepwise factorisation on many columns, by matrix products.

Its kernels pass over the whole matrix for each column that they move, and wait on memory once that is large.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..arrays import Floats, Ints
from ..kernels import stepwise as kernel
from ..runtime import jobs
from .lapack import inverse_triangle, reflect
from .tiles import cross, product, spans

PANEL = 128  # columns
FEW = 8  # columns that the kernel takes, where one may be aliased


def enter(s: kernel.Factorisation, columns: Ints) -> None:
    """Put columns in the model, in turn. Only the kernel calls one aliased, unless nothing at all is left of it."""
    while len(columns):
        jobs.checkpoint()
        k = s.counts[0]
        panel, columns = columns[:PANEL], columns[PANEL:]
        is_spent = np.square(s.W[panel, k:]).sum(axis=1) <= s.noise[panel] ** 2
        s.slots[0, panel[is_spent]], panel = kernel.ALIASED, panel[~is_spent]
        done = _enter_clear(s, panel[: len(s.T) - k])
        if done < len(panel):
            doubtful = panel[done : done + (FEW if done < FEW else 1)]
            kernel.enter(s, doubtful)
            columns = np.append(panel[done + len(doubtful) :], columns)


def _enter_clear(s: kernel.Factorisation, panel: Ints) -> int:
    """Enter the first columns, as far as they are clearly independent. Return how many those are."""
    if not len(panel):
        return 0
    k = int(s.counts[0])
    stop = k + max(int(np.flatnonzero(s.W[panel, k:].any(axis=0))[-1]) + 1, len(panel))  # a triangle has zeros beyond
    packed = np.ascontiguousarray(s.W[panel, k:stop])
    mixing = reflect(packed, len(panel)).T
    excess = packed.diagonal() ** 2 - s.noise[panel] ** 2
    count = _leading(excess > s.reach[0])
    duals = _new_duals(s, s.W[panel[:count], :k], packed[:count, :count].T)
    reaches = s.reach[0] + np.cumsum(s.noise[np.append(s.slots[2, :k], panel[:count])] ** 2 @ duals**2)
    if not (count := min(count, 1 + _leading(excess[1:count] > reaches[:-1]))):
        return 0
    panel, normals = panel[:count], np.triu(packed[:count], 1) + np.eye(count, stop - k)
    s.W[panel, k:stop], s.slots[0, panel] = np.tril(packed[:count]), kernel.BASIC
    others, mixed = np.flatnonzero(s.slots[0] != kernel.BASIC), np.triu(mixing[:count, :count]) @ normals

    def turn(span: slice) -> None:
        rows = s.W[others[span], k:stop]
        rows -= rows @ normals.T @ mixed
        s.W[others[span], k:stop] = rows

    jobs.each(turn, spans(len(others)), threaded=len(others) * normals.size > 10**7)
    _join(s, panel, duals[: k + count, :count])
    return count


def _leading(passed: np.ndarray) -> int:
    return int(np.argmin(np.append(passed, False)))


def _new_duals(s: kernel.Factorisation, overlap: Floats, R: Floats) -> Floats:
    """The columns that T gains from columns with these rows of coordinates in the model, and this triangle beyond."""
    k, inverse = overlap.shape[1], inverse_triangle(R)
    return np.vstack([product(s.T[:k, :k], overlap.T @ -inverse), inverse])


def _join(s: kernel.Factorisation, columns: Ints, duals: Floats) -> None:
    """Add columns to the basis, given T's new columns."""
    rank, k = len(duals), len(duals) - len(columns)
    s.slots[0, columns], s.slots[1, columns], s.slots[2, k:rank] = kernel.BASIC, np.arange(k, rank), columns
    s.T[k:rank, :k], s.T[:rank, k:rank], s.coefs[k:rank], s.duals[:, k:rank] = 0, duals, 0, 0
    s.coefs[:rank] += duals @ s.W[-1, k:rank]
    s.duals[0, :rank] += np.square(duals).sum(axis=1)
    kernel.set_rank(s, rank)


def walk(s: kernel.Factorisation, gram: Floats, best_move: Callable[[float], int]) -> Iterator[tuple[Floats, Floats]]:
    """As the kernel's walk, in one direction, on single columns whose cross-products can be trusted. It uses up `s`.

    Either way it is a Cholesky factorisation whose pivots `best_move` chooses. Adding eliminates from X'X and X'y,
    and dropping from the inverse of X'X and the slopes. The matrix is brought up to date once for each panel.
    """
    k, p, is_adding = int(s.counts[0]), len(s.W) - 1, s.counts[2] == kernel.ADD
    if is_adding:
        left, A = np.arange(p), gram - cross(s.W[:, :k].T) if k else gram
        A, v = A[:p, :p], A[p, :p].copy()
    else:
        left, A, v = s.slots[2, :k].copy(), cross(s.T[:k, :k].T), s.coefs[:k].copy()
    rss, sign, term = float(s.W[p, k:] @ s.W[p, k:]), 1 if is_adding else -1, 0
    s.width[:] = sign
    while term >= 0:
        L, effects, pivots = np.zeros((PANEL, len(left))), np.zeros(PANEL), list[int]()
        log, coefs, diagonal = np.empty((PANEL, 3)), np.zeros((PANEL, p)), A.diagonal().copy()
        places = np.zeros(p, dtype=np.int64)
        places[left] = np.arange(len(left))
        jobs.checkpoint()
        for step in range(PANEL):
            kernel.allow(s)
            s.change[left] -= sign * v * v / np.maximum(diagonal, 1e-100)
            term = best_move(rss)
            log[step], coefs[step, left] = (rss, s.counts[0], term), 0 if is_adding else v * s.inside[left]
            if term < 0:
                break
            j, root = places[term], math.sqrt(diagonal[places[term]])
            L[step], effects[step] = (A[j] - L[:step, j] @ L[:step]) / root, v[j] / root
            v -= effects[step] * L[step]
            diagonal -= L[step] ** 2
            rss, s.inside[term], s.counts[0] = rss + s.change[term], is_adding, s.counts[0] + sign
            pivots.append(j)
        rows, count = step + 1, len(pivots)
        if is_adding:
            s.W[left, k : k + count], s.W[p, k : k + count] = L[:count].T, effects[:count]
            duals = _new_duals(s, s.W[left[pivots], :k], L[:count, pivots])
            coefs[:, s.slots[2, :k]] = s.coefs[:k]
            _join(s, left[pivots], duals)
            k += count
            coefs[1:rows, s.slots[2, :k]] += np.cumsum(duals.T * effects[:count, None], axis=0)[: rows - 1]
        yield log[:rows], coefs[:rows]
        kept = np.delete(np.arange(len(left)), pivots)
        left, v, A = left[kept], v[kept], _remainder(A, L[:, kept], kept)


def _remainder(A: Floats, L: Floats, kept: Ints) -> Floats:
    """A[kept, kept] - L'L."""
    out = np.empty((len(kept), len(kept)))
    jobs.each(lambda x: np.subtract(A[kept[x]].take(kept, axis=1), L[:, x].T @ L, out=out[x]), spans(len(kept), PANEL))
    return out
