"""Gathering and centring a block of rows, in two passes over memory that stays in cache."""

import math

from ..arrays import Floats, Ints
from .jit import kernel
from .lanes import axpy


@kernel
def centre(Z: Floats, weights: Floats, rows: Ints, origin: Floats, offset: Floats, out: Floats, shift: bool) -> None:
    """Set out to sqrt(w) (Z[rows] - mean), where the mean is origin + offset. `offset` comes in as zeros.

    Measuring from `origin`, one of the rows, makes a constant column exactly zero and keeps the digits
    of a column that lies far from zero. Without `shift`, the offset stays zero.
    """
    q = Z.shape[1]
    weight = 0.0
    for i in range(len(rows)):
        source, target = Z[rows[i]], out[i]
        for j in range(q):
            target[j] = source[j] - origin[j]
        if shift:
            axpy(weights[i], out, i * q, offset, 0, q)
        weight += weights[i]
    for j in range(q):
        offset[j] /= weight
    for i in range(len(rows)):
        target, root = out[i], math.sqrt(weights[i])
        for j in range(q):
            target[j] = (target[j] - offset[j]) * root
