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


@functools.cache
def integer_type() -> type[np.signedinteger]:
    """LAPACK's integers have 32 bits in most builds of SciPy, and 64 in some.

    `ilaver` writes three small numbers. Given 64 bits of ones for each, a 32-bit build leaves half of them as they are.
    """
    version = np.full(3, -1, dtype=np.int64)
    _routine("ilaver", 3)(*(version[i:].ctypes.data for i in range(3)))
    return np.int64 if 0 <= version[0] < 2**31 else np.int32


def _address(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, float):
        return ctypes.byref(ctypes.c_double(value))
    return ctypes.byref(ctypes.c_int64(value) if integer_type() is np.int64 else ctypes.c_int32(value))


def call(name: str, *arguments: Any) -> int:
    """Call a routine with all its arguments but the status, and return that.

    It sees a row-major matrix transposed. Arrays of integers must be of `integer_type()`.
    """
    status = np.zeros(1, integer_type())
    _routine(name, len(arguments) + 1)(*map(_address, arguments), _address(status))
    return int(status[0])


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
