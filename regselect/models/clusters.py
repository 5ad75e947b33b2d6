"""The jackknife over groups: a covariance that allows for any dependence within them.

With G groups, it is (G - 1) / G times the sum of (b_g - b)(b_g - b)', where b_g is the fit without group g. On
orthonormal columns Q with residuals e, leaving out a group needs no refit:

    b - b_g = (I - Q_g'Q_g)^-1 Q_g'e_g = Q_g'(I - Q_g Q_g')^-1 e_g.

This is the estimator CR3. Outside least squares it is applied to the last step of Fisher's scoring.
"""

import math

import numpy as np

from ..arrays import Floats, Ints
from ..runtime import jobs

ALONE = 1e-8  # a direction rests on one group alone if the others have less than this share of its information
BLOCK = 2**21  # numbers in the groups that are decomposed at once


def jackknife(Q: Floats, residuals: Floats, groups: Ints, variance: float) -> tuple[Floats, Floats]:
    """Rows whose cross-products sum to the covariance of the coefficients of Q: one for each group, and some more.

    The others are for directions that one group alone determines, as it does its own fixed effect. Its residuals say
    nothing of those, so they get the ordinary `variance`.
    """
    sizes = np.bincount(groups)
    order = np.argsort(groups, kind="stable")
    firsts = sizes.cumsum() - sizes
    changes = np.empty((len(sizes), Q.shape[1]))
    unseen: list[Floats] = []
    for size in np.unique(sizes).tolist():  # groups of one size are decomposed together
        alike = np.flatnonzero(sizes == size)
        step = max(BLOCK // (size * max(Q.shape[1], 1)), 1)
        for first in range(0, len(alike), step):
            jobs.checkpoint()
            some = alike[first : first + step]
            rows = order[firsts[some, None] + np.arange(size)]
            changes[some], directions = _left_out(Q[rows], residuals[rows])
            unseen.append(directions)
    return math.sqrt(1 - 1 / len(sizes)) * changes, math.sqrt(variance) * np.vstack(unseen)


def _left_out(Q: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """For a stack of groups: each one's b - b_g, and the unit directions that rest on one of them alone."""
    transposed = Q.swapaxes(1, 2)
    if Q.shape[1] < Q.shape[2]:  # the rows give the smaller matrix
        leverages, vectors = np.linalg.eigh(Q @ transposed)
        directions = transposed @ vectors
        along = np.einsum("gij,gi->gj", vectors, residuals)
    else:
        leverages, directions = np.linalg.eigh(transposed @ Q)
        along = np.einsum("gij,gi->gj", directions, np.einsum("gij,gi->gj", Q, residuals))
    is_alone = leverages > 1 - ALONE
    along /= np.where(is_alone, np.inf, 1 - leverages)
    return np.einsum("gij,gj->gi", directions, along), directions.swapaxes(1, 2)[is_alone]
