"""Moving blocks of rows about, in pieces that stay in cache."""

import math

import numpy as np

from ..arrays import Floats, Ints
from .jit import kernel
from .lanes import LANES, load_head, peek, prefetch, splat, store_head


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
def gather(columns: Ints, rows: Ints, targets: Ints, out: Floats) -> None:
    """Set out[:, targets] to some rows of columns of floats, in tiles that stay in cache.

    Each column is given as its address and stride, since a frame's columns are separate arrays.
    """
    for top in range(0, len(rows), 512):
        for left in range(0, len(targets), 16):
            for i in range(top, min(top + 512, len(rows))):
                row, target = rows[i], out[i]
                for j in range(np.uint64(left), np.uint64(min(left + 16, len(targets)))):
                    # Unsigned indices need no test for wrapping around.
                    target[np.uint64(targets[j])] = peek(columns[j, 0] + row * columns[j, 1])


@kernel
def downdate(whole: Floats, part: Floats, shift: Floats, out: Floats) -> None:
    """Set out, which may be `part` itself, to whole - part - shift shift'."""
    q = len(shift)
    for i in range(q):
        for j in range(0, q, LANES):
            at, length = i * q + j, min(q - j, LANES)
            rest = load_head(whole, at, length) - load_head(part, at, length)
            store_head(out, at, length, rest - splat(shift[i]) * load_head(shift, j, length))
