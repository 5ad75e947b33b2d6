"""Principal components regression and partial least squares."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from .. import work
from ..arrays import Floats
from ..errors import check_choice
from ..factor import TRUSTED_CONDITION, Factor
from ..kernels.components import pls
from ..path import Path
from ..terms import Terms
from .base import Goal, Method
from .scaled import Scaled

SLICE = 10**8  # multiplications between looks at Ctrl-C


@dataclass(frozen=True)
class Axes:
    """Components of the scaled problem, one to a row. Their scores, X weights', are uncorrelated."""

    padded: Floats  # a row of zeros, and then the weights
    loadings: Floats  # the regression of X on each score
    variance: Floats  # of each score
    effect: Floats  # the regression of y on each score

    @property
    def weights(self) -> Floats:
        return self.padded[1:]


@dataclass(frozen=True)
class Components(Method):
    dense = True
    standardize: bool = True

    def __post_init__(self) -> None:
        check_choice("standardize", self.standardize, (True, False))

    @abstractmethod
    def axes(self, scaled: Scaled, most: int) -> Axes:
        """The first `most` components, or as many as there are."""

    def path(self, factor: Factor, terms: Terms, goal: Goal) -> Path:
        scaled = Scaled.of(factor, terms, self.standardize)
        rank = min(factor.p, factor.n - terms.intercept) if goal.rank is None else goal.rank
        most = max(0, min(rank - len(scaled.included), scaled.m))
        axes = self.axes(scaled, most if goal.max_size is None else min(most, goal.max_size))
        parts = axes.variance * np.einsum("ij,ij->i", axes.loadings, axes.loadings)
        coefs = axes.padded  # on wide data it is as large as X, so it is reused
        coefs[1:] *= axes.effect[:, None]
        for row in range(2, len(coefs)):
            coefs[row] += coefs[row - 1]
        size = np.arange(len(coefs))
        path = Path(*scaled.restore(np.arange(scaled.m), coefs), size, size + float(len(scaled.included)), size)
        if not goal.in_fold:
            whole = np.einsum("ij,ij", scaled.X, scaled.X) if scaled.wide else np.trace(scaled.gram)
            path.extra["x_r2"] = np.append(0.0, np.cumsum(parts) / (whole or 1.0))
        return path


@dataclass(frozen=True)
class PCR(Components):
    name, title = "pcr", "Principal components regression"

    def axes(self, scaled: Scaled, most: int) -> Axes:
        spectrum = scaled.spectrum(most)
        values = spectrum.values[:most]
        xy = spectrum.xy[:most]
        # An axis has no sign of its own. Point each one so that its score rises with y.
        padded = spectrum.combine(np.eye(len(xy) + 1, len(xy), -1) * np.where(xy < 0, -1.0, 1.0))
        return Axes(padded, padded[1:], values, np.abs(xy) / values)


@dataclass(frozen=True)
class PLS(Components):
    name, title, criteria = "pls", "Partial least squares", ("cv",)

    def axes(self, scaled: Scaled, most: int) -> Axes:
        padded, loadings = np.zeros((most + 1, scaled.m)), np.empty((most, scaled.m))
        sizes, gradient, k = np.empty((2, most)), scaled.xy.copy(), 0
        # Cross-products serve until a score is too small for them to resolve; then the rows take over.
        for is_gram, least in [(True, 1 / TRUSTED_CONDITION), (False, 1e-22)][scaled.wide :]:
            stop = k
            while k == stop < most:
                work.checkpoint()
                A = scaled.gram if is_gram else scaled.X
                stop = min(most, k + 1 + SLICE // A.size)
                k = pls(A, is_gram, scaled.unit, gradient, padded[1:], loadings, sizes, k, stop, least)
        return Axes(padded[: k + 1], loadings[:k], sizes[0, :k], sizes[1, :k])
