"""The standardised problem that shrinkage and component methods solve."""

import math
import weakref
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Floats, Ints, lazy
from ..factor import TRUSTED_CONDITION, Factor
from ..kernels.eigen import largest_eigen
from ..terms import Terms
from ..walker import Walker


class Scaled:
    """X and y with the intercept and the included terms projected out, and X'X a covariance matrix.

    X has the columns outside the included terms, standardised unless asked otherwise. y is divided by its
    standard deviation, `y_scale`. So the penalised objective is |y - Xb|^2 / 2 + penalty.
    """

    def __init__(self, factor: Factor, terms: Terms, standardize: bool) -> None:
        self.factor = weakref.proxy(factor)  # the factor's memo holds this object
        self.wide = factor.wide
        self.free = terms.columns(~terms.forced)
        self.m = len(self.free)
        norms, root_weight = factor.norms, math.sqrt(factor.weight)
        self.y_scale = float(norms[-1] / root_weight) if norms[-1] < np.inf else 1.0
        spread = norms[self.free] / root_weight
        self.divisor = norms[self.free] if standardize else np.where(spread < np.inf, root_weight, np.inf)
        self.unit = np.where(spread < np.inf, 1.0 if standardize else spread, 1.0)  # each column's norm
        self.to_slopes = self.y_scale * root_weight / self.divisor
        self.included = np.empty(0, dtype=np.int64)
        if terms.forced.any():
            walker = Walker(factor, terms).add(terms.forced)
            self.included = walker.basis.copy()
            Q, self.included_root = np.linalg.qr(factor.root[:, self.included])
            self.explained = Q.T @ factor.root
            rest = factor.root - Q @ self.explained
            left = walker.residuals(np.arange(factor.p + 1))
            rest[:, left.norms <= left.error] = 0
            self.X, self.y = np.take(rest, self.free, axis=1) / self.divisor, rest[:, -1] / norms[-1]
        self.from_gram = not self.wide and not terms.forced.any()
        self.spectra: list[Spectrum] = []

    @staticmethod
    def of(factor: Factor, terms: Terms, standardize: bool) -> "Scaled":
        key = (terms.forced.tobytes(), standardize)
        if key not in factor.memo:
            factor.memo[key] = Scaled(factor, terms, standardize)
        return factor.memo[key]

    @lazy
    def X(self) -> Floats:
        return np.multiply(self.factor.root[:, :-1], 1 / self.divisor, order="C")

    @lazy
    def y(self) -> Floats:
        return self.factor.root[:, -1] / self.factor.norms[-1]

    @lazy
    def gram(self) -> Floats:
        if not self.from_gram:
            return self.X.T @ self.X
        gram = self.factor.gram[:-1, :-1] * (1 / self.divisor)
        gram *= (1 / self.divisor)[:, None]
        return gram

    @lazy
    def xy(self) -> Floats:
        if not self.from_gram:
            return self.y @ self.X
        return self.factor.gram[-1, :-1] / self.divisor / self.factor.norms[-1]

    def directions(self, used: Ints, coefs: Floats, response: float = 0.0) -> tuple[Ints, Floats]:
        """Rows of coefficients on X[:, used], as the design's columns and coefficients with the same fit.

        The included columns get what projecting them out took away, plus `response` times their fit of y.
        `coefs` is overwritten, since on wide data it can be as large as X.
        """
        columns, slopes = self.free[used], np.multiply(coefs, self.to_slopes[used], out=coefs)
        if not len(self.included):
            return columns, slopes
        left = response * self.explained[:, -1:] - self.explained[:, columns] @ slopes.T
        columns = np.append(columns, self.included)
        order = np.argsort(columns)
        return columns[order], np.hstack([slopes, solve_triangular(self.included_root, left).T])[:, order]

    def restore(self, used: Ints, coefs: Floats) -> tuple[Ints, Floats]:
        """Rows of solutions on X[:, used], as the design's columns and their slopes in the data's units."""
        return self.directions(used, coefs, 1.0)

    def spectrum(self, most: int | None = None) -> "Spectrum":
        """The principal axes of X, or at least the first `most`."""
        if not self.spectra or not (self.spectra[0].whole or len(self.spectra[0].values) >= (most or math.inf)):
            self.spectra[:] = [self._decompose(most)]
        return self.spectra[0]

    def _decompose(self, most: int | None) -> "Spectrum":
        if not self.m or most == 0:
            return Spectrum(np.empty(0), np.empty(0), np.empty((self.m, 0)), None, not self.m)
        dual = self.wide and len(self.X) < self.m
        inner = self.X @ self.X.T if dual else self.gram
        size = len(inner)
        most = most or size
        whole = 4 * most > size
        values, vectors = np.linalg.eigh(inner) if whole else largest_eigen(inner, most)
        values, vectors = values[::-1], np.ascontiguousarray(vectors[:, ::-1])
        rank = int(np.count_nonzero(values * TRUSTED_CONDITION > values[0]))
        # The smaller eigenvalues of cross-products are unreliable, unless the rows show them to be zero.
        if rank < len(values):
            image = vectors[:, rank:].T @ self.X if dual else self.X @ vectors[:, rank:]
            if np.linalg.norm(image) > 1e-11 * self.unit.min() * math.sqrt(self.m):
                return self._decompose_rows()
        values, vectors = values[:rank], vectors[:, :rank]
        if dual:
            return Spectrum(values, np.sqrt(values) * (self.y @ vectors), vectors / np.sqrt(values), self.X, whole)
        return Spectrum(values, self.xy @ vectors, vectors, None, whole)

    def _decompose_rows(self) -> "Spectrum":
        order = np.argsort(-self.unit, kind="stable")  # large columns first keeps the small values accurate
        U, singular, Vt = np.linalg.svd(self.X[:, order], full_matrices=False)
        noise = np.abs(Vt) @ (self.factor.noise[self.free] * self.unit)[order]
        real = singular > np.maximum(noise, 1e-17 * singular[0])
        vectors = Vt[real].T[np.argsort(order)]
        return Spectrum(singular[real] ** 2, singular[real] * (self.y @ U[:, real]), vectors, None, True)


@dataclass(frozen=True)
class Spectrum:
    """The non-zero eigenvalues of X'X in falling order, and X'y along each axis."""

    values: Floats
    xy: Floats
    vectors: Floats
    rows: Floats | None  # on wide data the axes are rows' vectors, and are never all formed
    whole: bool

    def combine(self, weights: Floats) -> Floats:
        """For each row of weights on the first axes, their sum as a row of coefficients on X."""
        mixed = weights @ self.vectors[:, : weights.shape[1]].T
        return mixed if self.rows is None else mixed @ self.rows
