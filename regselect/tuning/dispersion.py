"""Whether counts, or events out of trials, vary more than their family allows.

Pearson's statistic gives the size of the excess, but it is no test: one event where the mean is tiny inflates it. The
test is the score test against a mean that varies at random from row to row, in which such a row counts for little.
For counts k with means m, it is sum((k - m)^2 - k) / sqrt(2 sum m^2).
"""

import math

import numpy as np
from scipy.special import ndtri

from ..data import Rows
from ..models.model import Model

LEAST_RATIO = 1.25  # of the variances, below which an excess does little harm
LEVEL = 0.01


def overdispersion(rows: Rows, model: Model, df: float) -> float | None:
    """The ratio of the variance to the family's, if it is clearly too high. The model has `df` slopes."""
    y, weights = rows.y, rows.own(rows.weights)
    mean = model.family.inside(model.mean(rows.Z[np.ix_(rows.rows, model.columns)], rows.own(rows.offset, 0.0)))
    # Beside whole outcomes, a weight repeats its row. Beside rates or shares, it is the row's exposure or trials.
    is_rate = rows.trials is None and (y % 1).any()
    sizes = weights if is_rate else rows.own(rows.trials)
    copies = weights / sizes
    counts, expected = sizes * y, sizes * mean
    spare = copies.sum() - df - (model.intercept is not None)
    if spare < 1 or counts.max() <= 1:  # an outcome of 0 or 1 has no variance of its own
        return None

    squares = np.square(counts - expected)
    if model.family.name == "poisson":
        variances = expected
        scores = squares - counts
        score_variances = 2 * expected**2
    else:
        variances = expected * (1 - mean)
        scores = squares - (1 - 2 * mean) * (counts - expected) - variances
        score_variances = 2 * sizes * np.maximum(sizes - 1, 0) * (mean * (1 - mean)) ** 2
    ratio = float(copies @ (squares / variances) / spare)
    is_clear = copies @ scores > ndtri(1 - LEVEL) * math.sqrt(copies @ score_variances) > 0
    return ratio if is_clear and ratio > LEAST_RATIO else None
