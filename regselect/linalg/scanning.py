"""One pass over some rows of a row-major matrix, for their mean and centred cross-products."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..kernels.rows import centre
from ..runtime import jobs
from .tiles import TILE, cross, spans

CACHED = 2**16  # numbers that stay in cache from their centring to their products
RARE = 0.03  # the share of its rows in which a sparse column is not zero


def centred_rows(Z: Floats, w: Floats, rows: Ints, origin: Floats, centred: bool) -> tuple[Floats, Floats]:
    """The mean less `origin`, and the rows less the mean, times the roots of their weights w."""
    offset, out = np.zeros(len(origin)), np.empty((len(rows), len(origin)))
    centre(Z, w, rows, origin, offset, out, centred)
    return offset, out


def pooled(weights: Floats, means: Floats) -> tuple[Floats, Floats]:
    """The common mean of some blocks, and the rows whose cross-products move each block's centre to it."""
    mean = weights @ means / weights.sum()
    return mean, (means - mean) * np.sqrt(weights)[:, None]


def scan(Z: Floats, w: Floats, rows: Ints, origin: Floats, centred: bool) -> tuple[Floats, Floats]:
    """The mean less `origin`, and the cross-products. Each block of rows is centred on its own mean."""
    q, gram = len(origin), None
    step = max(CACHED // q, 128)
    slab = step if q <= TILE else max(2048 // step, 1) * step  # the rows of one product, which threads share
    firsts = range(0, len(rows), step)
    means, buffer = np.zeros((len(firsts), q)), jobs.scratch((min(slab, len(rows)), q))

    def centre_block(first: int) -> None:
        part = slice(first, first + step)
        centre(Z, w[part], rows[part], origin, means[first // step], buffer[first % slab :], centred)

    for top in range(0, len(rows), slab):
        jobs.checkpoint()
        jobs.each(centre_block, range(top, min(top + slab, len(rows)), step), threaded=buffer.size > 8 * CACHED)
        gram = cross(buffer[: len(rows) - top], gram)
    assert gram is not None
    if len(means) == 1:
        return means[0], gram
    offset, shifts = pooled(np.add.reduceat(w, firsts), means)
    return offset, cross(shifts, gram)


@dataclass(frozen=True)
class MostlyZero:
    """A matrix most of whose columns are rarely other than zero, as the dummies of many levels are."""

    rare: sparse.csr_array  # the whole matrix, with zeros in the dense columns
    dense: Ints
    values: Floats  # of those

    @classmethod
    def find(cls, Z: Floats) -> "MostlyZero | None":
        if not TILE < Z.shape[1] < len(Z):
            return None
        is_dense = (Z[np.random.default_rng(0).integers(len(Z), size=200)] != 0).mean(axis=0) > RARE
        if 4 * is_dense.sum() > len(is_dense):
            return None

        def entries(span: slice) -> Ints:
            return np.flatnonzero((Z[span] != 0) & ~is_dense) + span.start * Z.shape[1]

        places = np.divmod(np.concatenate(jobs.each(entries, spans(len(Z), 1024))), Z.shape[1])
        return cls(sparse.csr_array((Z[places], places), Z.shape), np.flatnonzero(is_dense), Z.compress(is_dense, 1))

    def scan(self, w: Floats, rows: Ints, centred: bool) -> tuple[Floats, Floats, Floats] | None:
        """An origin, and then as `scan`. None if the weights leave a rare column too far from zero to centre last."""
        S, root = self.rare[rows], np.sqrt(w)
        origin, offset = np.zeros(S.shape[1]), w @ S / w.sum() * centred
        S = S.multiply(root[:, None]).tocsr()
        gram, shift = (S.T @ S).toarray(order="C"), offset * np.sqrt(w.sum())
        if (shift**2 > 0.9 * gram.diagonal()).any():
            return None
        for span in spans(len(gram), 32):
            gram[span] -= shift[span, None] * shift
        origin[self.dense] = self.values[rows[0]] * centred
        offset[self.dense], D = centred_rows(self.values, w, rows, origin[self.dense], centred)
        mixed = S.T @ D
        mixed[self.dense] = cross(D)
        gram[:, self.dense], gram[self.dense] = mixed, mixed.T
        return origin, offset, gram
