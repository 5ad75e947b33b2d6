"""What the components of PCR and PLS say of the columns, and of new rows."""

import numpy as np

from ..arrays import Floats, Ints
from ..linalg import Moments
from .model import Model


def importance(model: Model, free: Ints, scale: Floats, explained: Floats) -> Floats:
    """Variable importance in projection, of the `free` columns. Each component has `explained` so much of y."""
    assert model.components is not None
    rotations = model.components.basis[len(model.components.basis) - len(explained) :, free] * scale[free]
    weights = np.linalg.qr(rotations.T)[0]  # these span the same nested spaces, and are orthonormal
    return np.sqrt(np.count_nonzero(model.spreads[free]) * np.square(weights) @ explained / (explained.sum() or np.nan))


def reconstruction(model: Model, moments: Moments) -> dict[str, Floats]:
    """The regression of the model's columns on its scores, and the variance of each of those."""
    assert model.components is not None
    X = moments.root[:, model.columns]
    scores = X @ model.components.basis[:, model.columns].T
    norms = np.linalg.norm(scores, axis=0)
    slopes = np.linalg.lstsq(scores / norms, X, rcond=None)[0] / norms[:, None]
    return {"slopes": slopes, "variances": norms**2 / model.weight * model.n / (model.n - 1)}


def projection(model: Model, X: Floats, scale: Floats, slopes: Floats, variances: Floats) -> Floats:
    """Each row's scores, Hotelling's T2 among them, and the squared distance Q that they leave of its columns."""
    assert model.components is not None
    scores, own = model.scores(X), slice(len(variances) - len(model.components.names), None)
    left = (X - model.means[model.columns] - scores @ slopes) / scale[model.columns]
    return np.column_stack(
        [scores[:, own], np.square(scores[:, own]) @ (1 / variances[own]), np.square(left).sum(axis=1)]
    )
