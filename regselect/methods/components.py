"""Principal components regression and partial least squares."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..arrays import Floats
from ..errors import check_choice
from ..kernels.components import pls
from ..linalg import TRUSTED_CONDITION, Standardised, Terms
from ..models.model import Components, Model
from ..problems import LeastSquares, Problem
from ..runtime import jobs
from .base import Method, SearchPlan, register
from .path import Path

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
class OnComponents(Method):
    dense, axis, any_family = True, "components", False
    shown: ClassVar = {"x_r2": ("X explained", ".1%")}
    prefix: ClassVar[str]  # of the components' names
    standardize: bool = True

    def __post_init__(self) -> None:
        check_choice("standardize", self.standardize, (True, False))

    @abstractmethod
    def axes(self, scaled: Standardised, most: int) -> Axes:
        """The first `most` components, or as many as there are."""

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        moments = problem.moments
        scaled = Standardised.of(moments, terms, self.standardize)
        rank = min(moments.p, moments.n - terms.intercept) if plan.rank is None else plan.rank
        most = max(0, min(rank - len(scaled.included), scaled.m))
        axes = self.axes(scaled, most if plan.max_size is None else min(most, plan.max_size))
        parts = axes.variance * np.einsum("ij,ij->i", axes.loadings, axes.loadings)
        coefs = axes.padded  # on wide data it is as large as X, so it is reused
        coefs[1:] *= axes.effect[:, None]
        for row in range(2, len(coefs)):
            coefs[row] += coefs[row - 1]
        size = np.arange(len(coefs))
        path = Path(*scaled.restore(np.arange(scaled.m), coefs), size, size + float(len(scaled.included)), size)
        if not plan.in_fold:
            whole = (
                np.einsum("ij,ij", scaled.X, scaled.X)
                if scaled.wide
                else scaled.unscaled_gram[0].diagonal()[: scaled.m] @ scaled.unscaled_gram[1] ** 2
            )
            path.details["x_r2"] = np.append(0.0, np.cumsum(parts) / (whole or 1.0))
        return path

    def refit(self, problem: Problem, terms: Terms, plan: SearchPlan, path: Path, row: int) -> Model:
        scaled = Standardised.of(problem.moments, terms, self.standardize)
        axes = self.axes(scaled, int(path.size[row]))
        columns, scores = scaled.directions(np.arange(scaled.m), axes.weights / scaled.y_scale)
        basis = np.zeros((len(scaled.included) + len(scores), problem.moments.p))
        basis[np.arange(len(scaled.included)), scaled.included] = 1
        basis[len(scaled.included) :, columns] = scores
        names, used = [f"{self.prefix}{i + 1}" for i in range(len(scores))], np.flatnonzero(basis.any(axis=0))
        assert isinstance(problem, LeastSquares)
        model = problem.fit(used, basis if len(used) == basis.shape[1] else basis[:, used])  # it can be as large as X
        return replace(model, components=Components(names, basis, axes.loadings))


@register
@dataclass(frozen=True)
class PCR(OnComponents):
    name, title, prefix = "pcr", "Principal components regression", "PC"

    def axes(self, scaled: Standardised, most: int) -> Axes:
        spectrum = scaled.spectrum(most)
        values = spectrum.values[:most]
        xy = spectrum.xy[:most]
        # An axis has no sign of its own. Point each one so that its score rises with y.
        signs = np.where(xy < 0, -1.0, 1.0)
        padded: Floats
        if spectrum.rows is None:
            padded = np.zeros((len(xy) + 1, scaled.m))
            np.multiply(spectrum.vectors[:, :most].T, signs[:, None], out=padded[1:])
        else:
            padded = spectrum.combine(np.eye(len(xy) + 1, len(xy), -1) * signs)
        return Axes(padded, padded[1:], values, np.abs(xy) / values)


@register
@dataclass(frozen=True)
class PLS(OnComponents):
    name, title, prefix, criteria = "pls", "Partial least squares", "PLS", ("cv",)
    has_vip = True

    def axes(self, scaled: Standardised, most: int) -> Axes:
        padded, loadings = np.zeros((most + 1, scaled.m)), np.empty((most, scaled.m))
        sizes, gradient, k = np.empty((2, most)), scaled.xy.copy(), 0
        # Cross-products serve until a score is too small for them to resolve; then the rows take over.
        for is_gram, least in [(True, 1 / TRUSTED_CONDITION), (False, 1e-22)][scaled.wide :]:
            stop = k
            while k == stop < most:
                jobs.checkpoint()
                A, scale = scaled.unscaled_gram if is_gram else (scaled.X, scaled.unit)
                stop = min(most, k + 1 + SLICE // A.size)
                k = pls(
                    A,
                    is_gram,
                    scale,
                    np.empty(scaled.m),
                    scaled.unit,
                    gradient,
                    padded[1:],
                    loadings,
                    sizes,
                    k,
                    stop,
                    least,
                )
        return Axes(padded[: k + 1], loadings[:k], sizes[0, :k], sizes[1, :k])
