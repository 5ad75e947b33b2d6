"""The largest eigenvalues of a symmetric matrix, from SciPy's LAPACK.

``scipy.linalg.eigh`` calls the same routine, but holds the interpreter lock, so folds would take turns.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from ..arrays import Floats

_dsyevr = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 21)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dsyevr")
)


def largest_eigen(A: Floats, count: int, vectors: bool = True) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues in rising order, and, if asked for, their vectors as columns."""
    n = len(A)
    copy, values, rows = np.array(A, dtype=float), np.empty(n), np.empty((count, n))
    size, first, found, work_size, index_size, status = map(ctypes.c_int, (n, n - count + 1, 0, 64 * n, 10 * n, 0))
    support, jobs, indices = np.empty(2 * n, np.intc), np.empty(64 * n), np.empty(10 * n, np.intc)
    zero, at = ctypes.c_double(0), ctypes.byref
    _dsyevr(
        *(b"V" if vectors else b"N", b"I", b"L", at(size), copy.ctypes.data, at(size)),
        *(at(zero), at(zero), at(first), at(size), at(zero)),  # which eigenvalues, and how accurately
        *(at(found), values.ctypes.data, rows.ctypes.data, at(size), support.ctypes.data),
        *(jobs.ctypes.data, at(work_size), indices.ctypes.data, at(index_size), at(status)),
    )
    if status.value or found.value != count:  # bisection cannot always cut through a cluster of equal values
        everything = np.linalg.eigh(A)
        return everything[0][-count:], everything[1][:, -count:]
    return values[:count], rows.T
