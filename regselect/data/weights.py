"""What weights mean in a family whose variance is fixed by its mean.

There, doubling every weight doubles the log-likelihood, and so the evidence for every term. That is right if the
weights count trials, cases or exposure. Sampling weights have no such scale, so they are given one.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats


class Weights(NamedTuple):
    values: Floats
    total: float | None  # of the weights, if they count something
    notes: tuple[str, ...]


def read_weights(weights: Floats, y: Floats, trials: Floats | None) -> Weights:
    """`weights` are the user's times any `trials` of a cbind() response, and y is then a share of the trials."""
    own = weights if trials is None else weights / trials
    if _are_whole(own) or _are_whole(weights * y):
        return Weights(weights, float(weights.sum()), ())
    # Kish's effective sample size is (sum w)^2 / sum w^2, with a term for each trial.
    own = own / own.max()
    relative = own if trials is None else own * trials
    effective = relative.sum() ** 2 / (relative @ own)
    note = (
        "The weights are not counts, so they are read as sampling weights, and rescaled to sum to the effective "
        f"sample size (Kish's), which is {effective:,.1f}."
    )
    return Weights(relative * (effective / relative.sum()), None, (note,))


def _are_whole(values: Floats) -> bool:
    """To the seven digits of single precision, but never so loosely that any large number would pass."""
    return bool((np.abs(values - np.round(values)) <= np.minimum(1e-6 * values, 1e-3)).all())
