"""Moving blocks of rows about, in pieces that stay in cache."""

import math
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from .jit import kernel
from .lanes import LANES, load_head, prefetch, splat, store_head


@kernel
def centre(Z: Floats, weights: Floats, rows: Ints, origin: Floats, offset: Floats, out: Floats, shift: bool) -> None:
    """Set out to sqrt(w) (Z[rows] - mean), where the mean is origin + offset. `offset` comes in as zeros.

    Measuring from `origin`, one of the rows, makes a constant column exactly zero and keeps the digits
    of a column that lies far from zero. Without `shift`, the offset stays zero.
    """
    q = Z.shape[1]
    weight = 0.0
    for i in range(len(rows)):
        at, soon, share = rows[i] * q, rows[min(i + 4, len(rows) - 1)] * q, splat(weights[i] * shift)
        for j in range(0, q, LANES):
            length = min(q - j, LANES)
            prefetch(Z, soon + j)  # a fold's rows are scattered, which the processor cannot foresee
            moved = load_head(Z, at + j, length) - load_head(origin, j, length)
            store_head(out, i * q + j, length, moved)
            store_head(offset, j, length, load_head(offset, j, length) + share * moved)
        weight += weights[i]
    for j in range(q):
        offset[j] /= weight
    for i in range(len(rows)):
        root = splat(math.sqrt(weights[i]))
        for j in range(0, q, LANES):
            length = min(q - j, LANES)
            store_head(
                out, i * q + j, length, (load_head(out, i * q + j, length) - load_head(offset, j, length)) * root
            )


@kernel
def gather(columns: Any, rows: Ints, targets: Ints, out: Floats) -> None:
    """Set out[:, targets] to some rows of columns, which are a tuple of arrays or the rows of a matrix."""
    for top in range(0, len(rows), 64):  # so few that their part of `out` stays in cache
        for j in range(len(targets)):
            column, target = columns[j], np.uint64(targets[j])  # unsigned indices need no test for wrapping around
            for i in range(np.uint64(top), np.uint64(min(top + 64, len(rows)))):
                out[i, target] = column[np.uint64(rows[i])]


@kernel
def downdate(whole: Floats, part: Floats, shift: Floats, out: Floats) -> None:
    """Set out, which may be `part` itself, to whole - part - shift shift'."""
    q = len(shift)
    for i in range(q):
        for j in range(0, q, LANES):
            at, length = i * q + j, min(q - j, LANES)
            rest = load_head(whole, at, length) - load_head(part, at, length)
            store_head(out, at, length, rest - splat(shift[i]) * load_head(shift, j, length))


@kernel
def transpose(Z: Floats, rows: Ints, shift: Floats, scale: Floats, out: Floats) -> None:
    """Set the rows of `out` to the columns of (Z[rows] - shift) scale."""
    for top in range(0, len(rows), 32):
        for i in range(top + 32, min(top + 64, len(rows))):
            for j in range(0, len(out), LANES):
                prefetch(Z, rows[i] * Z.shape[1] + j)
        for j in range(np.uint64(len(out))):
            for i in range(np.uint64(top), np.uint64(min(top + 32, len(rows)))):
                out[j, i] = (Z[np.uint64(rows[i]), j] - shift[j]) * scale[j]
