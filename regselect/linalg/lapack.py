"""SciPy's LAPACK without the interpreter lock, which its Python wrappers hold, so that threads would take turns."""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import lapack

from ..arrays import Floats

SMALL = 32  # below this order, the wrappers are quicker


@functools.cache
def _routine(name: str, count: int) -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(
        get_cython_function_address("scipy.linalg.cython_lapack", name)
    )


def _address(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, str):
        return value.encode()
    return ctypes.byref(ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value))


def call(name: str, *arguments: Any) -> int:
    """Call a routine with all its arguments but the status, and return that. It sees a row-major matrix transposed."""
    status = ctypes.c_int(0)
    _routine(name, len(arguments) + 1)(*map(_address, arguments), ctypes.byref(status))
    return status.value


def reflect(rows: Floats, block: int) -> Floats:
    """Replace row-major `rows` by the QR factorisation of their transpose. Return the blocks' triangular factors."""
    count, length = rows.shape
    mixing = np.zeros((min(count, length), block))
    call("dgeqrt", length, count, block, rows, length, mixing, block, np.empty(block * count))
    return mixing


def triangle(rows: Floats) -> Floats:
    """The R of a QR factorisation."""
    size = min(rows.shape)
    if size < SMALL:
        return np.triu(lapack.dgeqrf(rows)[0][:size])
    if not rows[1:, 0].any() and not np.tril(rows, -1).any():
        return rows[:size].copy()
    packed = np.array(rows.T, dtype=float, order="C")
    reflect(packed, SMALL)
    return np.tril(packed[:, :size]).T


def inverse_triangle(R: Floats, overwrite: bool = False) -> Floats:
    """Of the upper triangle, whose diagonal has no zero. To `overwrite` R, it must have zeros below."""
    inverse = np.ascontiguousarray(R if overwrite else np.triu(R))
    call("dtrtri", "L", "N", len(R), inverse, max(len(R), 1))
    return inverse
