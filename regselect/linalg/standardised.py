"""The standardised problem that shrinkage and component methods solve."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Floats, Ints, lazy
from .eigen import eigen, eigen_along, largest_eigen
from .moments import TRUSTED_CONDITION, Moments
from .qr import SubsetQR
from .terms import Terms
from .tiles import cross, product

T = TypeVar("T")

LANCZOS_COLUMNS = 200  # from which a few Lanczos steps may be quicker than a whole decomposition


def _key(terms: Terms, standardize: bool, stretch: Floats | None) -> tuple[bytes, bool, bytes | None]:
    return terms.forced.tobytes(), standardize, None if stretch is None else stretch.tobytes()


class Standardised:
    """X and y with the intercept and the included terms projected out, and X'X a covariance matrix.

    X has the columns outside the included terms, standardised unless asked otherwise, and then times any
    `stretch`. y is divided by its standard deviation, `y_scale`. So the objective is |y - Xb|^2 / 2 + penalty.
    """

    def __init__(self, moments: Moments, terms: Terms, standardize: bool, stretch: Floats | None = None) -> None:
        self.moments = weakref.proxy(moments)  # the moments' memo holds this object
        self.key, self.wide = _key(terms, standardize, stretch), moments.wide
        self.free = terms.columns(~terms.forced)
        self.m = len(self.free)
        norms, root_weight = moments.norms, math.sqrt(moments.weight)
        self.y_scale = float(norms[-1] / root_weight) if norms[-1] < np.inf else 1.0
        spread = norms[self.free] / root_weight
        self.divisor = norms[self.free] if standardize else np.where(spread < np.inf, root_weight, np.inf)
        self.unit = np.where(spread < np.inf, 1.0 if standardize else spread, 1.0)  # each column's norm
        if stretch is not None:
            self.divisor, self.unit = self.divisor / stretch, self.unit * stretch
        self.to_slopes = self.y_scale * root_weight / self.divisor
        self.included = np.empty(0, dtype=np.int64)
        if terms.forced.any():
            qr = SubsetQR(moments, terms).add(terms.forced)
            self.included = qr.basis.copy()
            left, turned = qr.residuals(np.arange(moments.p + 1)), qr.state.W.T * np.sqrt(moments.squares)
            self.explained, rest = turned[: qr.rank], np.vstack([turned[qr.rank :], np.zeros(moments.p + 1)])
            self.included_root = self.explained[:, self.included]
            rest[:, left.norms <= left.error] = 0
            self.X, self.y = np.take(rest, self.free, axis=1) / self.divisor, rest[:, -1] / norms[-1]
        self.from_gram = not self.wide and not terms.forced.any()
        self.spectra: list[Spectrum] = []

    @staticmethod
    def of(moments: Moments, terms: Terms, standardize: bool, stretch: Floats | None = None) -> "Standardised":
        if (key := _key(terms, standardize, stretch)) not in moments.memo:
            moments.memo[key] = Standardised(moments, terms, standardize, stretch)
        return moments.memo[key]

    def of_gram_alone(self, name: object, make: Callable[[], T]) -> T:
        """What `make` gives from X'X. Inference reruns a selection on many responses, which all share it."""
        if "shifted" not in self.moments.memo:
            return make()
        shared = self.moments.memo["shifted"][0].memo
        if (self.key, name) not in shared:
            shared[self.key, name] = make()
        return shared[self.key, name]

    @lazy
    def X(self) -> Floats:
        return np.multiply(self.moments.root[:, :-1], 1 / self.divisor, order="C")

    def columns(self, which: Ints) -> Floats:
        """A copy of some of X. On wide data, making X itself would take longer than the copy."""
        if "X" in vars(self):
            return self.X.take(which, axis=1)
        return self.moments.root.take(which, axis=1) * (1 / self.divisor[which])

    def products(self, residuals: Floats) -> Floats:
        """residuals @ X, without making X."""
        if "X" in vars(self):
            return residuals @ self.X
        return (residuals @ self.moments.root)[..., :-1] * (1 / self.divisor)

    @lazy
    def y(self) -> Floats:
        return self.moments.root[:, -1] / self.moments.norms[-1]

    @lazy
    def gram(self) -> Floats:
        if not self.from_gram:
            return cross(self.X)
        gram = self.moments.gram[:-1, :-1] * (1 / self.divisor)
        gram *= (1 / self.divisor)[:, None]
        return gram

    @lazy
    def unscaled_gram(self) -> tuple[Floats, Floats]:
        """A matrix, and the factors on its first rows and columns that give `gram`. This makes no copy."""
        return (self.moments.gram, 1 / self.divisor) if self.from_gram else (self.gram, np.ones(self.m))

    @lazy
    def xy(self) -> Floats:
        if self.m < self.moments.p:
            return self.y @ self.X
        if self.wide:
            return (self.y @ self.moments.root)[:-1] / self.divisor
        return self.moments.gram[-1, :-1] / self.divisor / self.moments.norms[-1]

    def recode(self, Z: Floats, used: Ints) -> Floats:
        """Centred rows of the `used` columns, the included ones and y, as those of X[:, used] and of y unscaled."""
        kept = np.append(np.arange(len(used)), -1)
        if len(self.included):
            explained = solve_triangular(self.included_root, self.explained[:, np.append(self.free[used], -1)])
            Z = Z[:, kept] - Z[:, len(used) : -1] @ explained
        return np.multiply(Z, np.append(self.to_slopes[used] / self.y_scale, 1.0), out=Z)

    def solution(self, columns: Ints, slopes: Floats) -> Floats:
        """The coefficients on X of a model in the data's units: the inverse of `restore`."""
        b = np.zeros(self.moments.p)
        b[columns] = slopes
        return np.divide(b[self.free], self.to_slopes, out=np.zeros(self.m), where=b[self.free] != 0)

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

    def ridge_spectrum(self) -> "Spectrum":
        """Axes that give every ridge solution. Where the eigenvalues are bunched, far fewer than all of them do."""
        found = (
            None if self.wide or self.m < LANCZOS_COLUMNS else eigen_along(self.gram, self.xy, min(self.m // 4, 300))
        )
        if found is None or found[0][0] * TRUSTED_CONDITION < max(found[0][-1], self.unit.max() ** 2):
            return self.spectrum()
        return Spectrum(found[0][::-1], self.xy @ found[1][:, ::-1], found[1][:, ::-1].copy(), None, False)

    def _decompose(self, most: int | None) -> "Spectrum":
        if not self.m or most == 0:
            return Spectrum(np.empty(0), np.empty(0), np.empty((self.m, 0)), None, not self.m)
        dual = self.wide and len(self.X) < self.m
        inner = cross(self.X.T) if dual else self.gram
        size = len(inner)
        most = most or size
        whole = 4 * most > size
        decompose = partial(eigen, inner) if whole else partial(largest_eigen, inner, most)
        values, vectors = decompose() if dual else self.of_gram_alone(("eigen", most), decompose)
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
        noise = np.abs(Vt) @ (self.moments.noise[self.free] * self.unit)[order]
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
        mixed = product(weights, self.vectors[:, : weights.shape[1]].T)
        return mixed if self.rows is None else product(mixed, self.rows)

    def axes(self) -> Floats:
        """As rows of coefficients on X."""
        return np.ascontiguousarray(self.vectors.T) if self.rows is None else product(self.vectors.T, self.rows)

    def project(self, b: Floats) -> Floats:
        """The part of some coefficients on X that lies along the axes."""
        return self.combine(((b if self.rows is None else self.rows @ b) @ self.vectors)[None, :])[0]
