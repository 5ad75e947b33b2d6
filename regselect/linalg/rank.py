"""The model of all the columns: its rank, and the noise that it leaves."""

import math

import numpy as np

from .moments import Moments
from .qr import SubsetQR
from .terms import Terms
from .tiles import cholesky, cross


def in_turn(moments: Moments, intercept: bool) -> SubsetQR:
    """The full model, with its columns entered one by one."""
    p = moments.p
    singles = Terms([""] * p, np.arange(p + 1), np.empty((0, 2), dtype=np.int64), np.zeros(p, dtype=bool), intercept)
    return SubsetQR(moments, singles).add(np.ones(p, dtype=bool))


def full_model(moments: Moments, intercept: bool) -> tuple[int, float]:
    """The rank of X, and the noise variance that the full model estimates (nan if it is saturated)."""
    moments.memo["full"] = moments.memo.get("full") or _full_model(moments, intercept)
    return moments.memo["full"]


def _full_model(moments: Moments, intercept: bool) -> tuple[int, float]:
    most = moments.n - intercept
    if moments.cholesky is not None:
        rank, rss = moments.p, float(moments.cholesky[-1, -1] ** 2)
    elif moments.p >= most and _saturates(moments, most):
        return most, math.nan
    else:
        qr = in_turn(moments, intercept)
        rank, rss = qr.rank, qr.rss
    return rank, max(rss, moments.floor) / (most - rank) if rank < most else math.nan


def _saturates(moments: Moments, most: int) -> bool:
    """A quick proof that a few of many columns span all the rows already."""
    columns = np.arange(0, moments.p, max(1, moments.p // (2 * most + 2)))
    X = moments.root[:, columns] / moments.norms[columns]
    inner = cross(X.T)
    inner += len(columns) / len(X) ** 2 * (most < len(X))  # the one direction that centred rows lack
    inner.flat[:: len(X) + 1] -= 1e-12 * len(columns)
    return cholesky(inner) is not None
