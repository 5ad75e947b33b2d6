"""All that least squares needs from a block of rows, in a form that merges."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ..arrays import Floats, Ints, lazy
from ..kernels.rows import downdate
from ..runtime import jobs
from .lapack import triangle
from .scanning import MostlyZero, centred_rows, pooled, scan
from .tiles import cholesky, cross, product

# Cross-products square the condition number. They are trusted while about nine digits survive.
TRUSTED_CONDITION = 1e7
# A residual below this share of its column is rounding error, as is that share of the column's mean.
NOISE, MEAN_NOISE = 1e-12, 2e-15
PIECE = 2**20  # numbers in the rows that one thread takes at a time

Totals = tuple[int, float, float]  # the rows, the sum of their weights, and the sum of the weights' logarithms


class Moments:
    """The count, weighted means and centred cross-products of the rows of [X y].

    The cross-products are held as the matrix itself (`gram`), as a root R with R'R equal to it
    (`root`), or both; each is made when first asked for. The root comes from the Gram matrix where
    that is accurate, and otherwise from `rows`, which returns some exact root, however tall. With
    no more rows than columns, it holds just the centred rows, so nothing is p x p when p >> n.
    In a model without an intercept, nothing is centred and the means are zero.
    """

    def __init__(
        self, totals: Totals, origin: Floats, offset: Floats, rows: Callable[[], Floats], **known: Any
    ) -> None:
        """`known` may hold the `gram`, `root` or `squares`."""
        self.n, self.weight, self.log_weights = self.totals = totals
        # The mean is origin + offset. Kept apart, two means far from zero still subtract exactly.
        self.origin, self.offset, self.rows = origin, offset, rows
        self.p, self.wide = len(origin) - 1, self.n <= len(origin)
        self.memo: dict[Any, Any] = {}  # decompositions that several steps of a method share
        vars(self).update((name, value) for name, value in known.items() if value is not None)

    @classmethod
    def of_rows(
        cls, Z: Floats, weights: Floats | None, rows: Ints, centred: bool, sparse: MostlyZero | None = None
    ) -> "Moments":
        """The moments of Z[rows], where Z is [X y] in row-major order. `sparse` is another copy of Z."""
        q = Z.shape[1]
        if sparse is None and (count := len(rows) // max(4 * q, PIECE // q)) > 1:
            pieces = np.array_split(rows, count)
            parts = jobs.each(lambda piece: cls.of_rows(Z, weights, piece, centred), pieces)
            return merge(parts, lambda: _stack([cls.of_rows(Z, weights, p, centred) for p in pieces]))
        w = np.ones(len(rows)) if weights is None else weights[rows]
        totals = len(rows), float(w.sum()), 0.0 if weights is None else float(np.log(w).sum())
        first = Z[rows[0]].copy() if centred else np.zeros(q)
        if len(rows) <= q:
            offset, root = centred_rows(Z, w, rows, first, centred)
            return cls(totals, first, offset, lambda: root)
        found = sparse.scan(w, rows, centred) if sparse else None
        origin, offset, gram = found or (first, *scan(Z, w, rows, first, centred))
        return cls(totals, origin, offset, lambda: centred_rows(Z, w, rows, first, centred)[1], gram=gram)

    @lazy
    def mean(self) -> Floats:
        return self.origin + self.offset

    @lazy
    def gram(self) -> Floats:
        return cross(self.root)

    @property
    def has_gram(self) -> bool:
        return not self.wide or "gram" in vars(self)

    @lazy
    def squares(self) -> Floats:
        """Each column's centred sum of squares."""
        return np.einsum("ij,ij->j", self.root, self.root) if self.wide else self.gram.diagonal().copy()

    @lazy
    def spreads(self) -> Floats:
        return np.sqrt(self.squares / self.weight)

    @lazy
    def norms(self) -> Floats:
        """Each column's centred norm; infinite for a constant one, so that dividing by it gives zeros."""
        norms = np.sqrt(self.squares)
        norms[norms <= MEAN_NOISE * math.sqrt(self.weight) * np.abs(self.mean)] = np.inf
        return norms

    @lazy
    def noise(self) -> Floats:
        """The rounding error in each column, as a share of its norm."""
        return NOISE + MEAN_NOISE * math.sqrt(self.weight) * np.abs(self.mean) / self.norms

    @lazy
    def floor(self) -> float:
        """The RSS of an exact fit. Lower values are rounding error, and count as this."""
        return max(float(self.noise[-1] ** 2 * self.squares[-1]), 1e-290)

    def correlations(self) -> Floats:
        """A new matrix of them, in which a constant column has none with the others."""
        scaled = np.divide(self.gram, self.norms, order="C")
        scaled /= self.norms[:, None]
        scaled.flat[:: len(scaled) + 1] = 1
        return scaled

    @lazy
    def trusted_root(self) -> Floats | None:
        """The triangular root, if the Gram matrix of the columns that vary is conditioned well enough to give it."""
        if self.wide:
            return None
        scaled = self.correlations()
        size, root = lapack.dlange("1", scaled.T), cholesky(scaled)
        if root is None or lapack.dpocon(root.T, size, uplo="L")[0] * TRUSTED_CONDITION < 1:
            return None
        root *= np.where(self.norms < np.inf, self.norms, 0.0)
        return root

    @lazy
    def cholesky(self) -> Floats | None:
        """That root, if every column varies. So they are independent, and far from rounding error."""
        return None if self.wide or self.norms.max() == np.inf else self.trusted_root

    @lazy
    def root(self) -> Floats:
        if self.trusted_root is not None:
            return self.trusted_root
        rows = self.rows()
        return rows if self.wide else triangle(rows)

    def frozen(self) -> "Moments":
        """The same moments, holding no row and no reference to one."""
        root = triangle(self.root) if self.wide else self.root
        return Moments(self.totals, self.mean, (self.origin - self.mean) + self.offset, root.view, root=root)

    def take(self, columns: Ints) -> "Moments":
        """The moments of some columns of X, and y."""
        kept = np.append(columns, self.p)
        root = self.root[:, kept]
        return Moments(self.totals, self.origin[kept], self.offset[kept], root.view, root=root)

    def without(self, part: "Moments", exact: Callable[[], "Moments"]) -> "Moments":
        """The moments of the other rows: by subtraction where that loses few digits, else from `exact`."""
        weight = self.weight - part.weight
        if self.wide or weight < 0.01 * self.weight:
            return exact()
        gap = (part.origin - self.origin) + (part.offset - self.offset)
        gram = np.empty_like(self.gram) if part.has_gram else cross(part.root)
        downdate(
            self.gram, part.gram if part.has_gram else gram, math.sqrt(part.weight * self.weight / weight) * gap, gram
        )
        if np.any(gram.diagonal() < 0.01 * self.squares):
            return exact()
        offset = self.offset - gap * (part.weight / weight)
        totals = self.n - part.n, weight, self.log_weights - part.log_weights
        return Moments(totals, self.origin, offset, lambda: exact().root, gram=gram)

    def shifted(self, slopes: Floats) -> "Moments":
        """The moments of the same rows, with X slopes added to the response."""
        root, offset = self.root.copy(), self.offset.copy()
        root[:, -1] += root[:, :-1] @ slopes
        offset[-1] += self.mean[:-1] @ slopes
        trusted = None if self.cholesky is None else root
        squares = np.append(self.squares[:-1], root[:, -1] @ root[:, -1])
        moved = Moments(self.totals, self.origin, offset, root.view, root=root, squares=squares)
        vars(moved).update(cholesky=trusted, trusted_root=trusted)
        moved.memo["shifted"] = self, slopes
        moved.memo["full"] = self.memo.get("full")  # the full model's residuals stay as they are
        return moved

    def residuals(self, columns: Ints, coefs: Floats, training: "Moments") -> Floats:
        """For each row of slopes fitted on `training`, a row whose squares sum as its weighted errors' do here."""
        root, gap = self.root, (self.origin - training.origin) + (self.offset - training.offset)
        out = np.empty((len(coefs), len(root) + 1))
        X = root[:, :-1] if len(columns) == self.p else root[:, columns]
        np.subtract(product(coefs, X.T), root[:, -1], out=out[:, :-1])
        out[:, -1] = math.sqrt(self.weight) * (coefs @ gap[columns] - gap[-1])
        return out


def merge(parts: Sequence[Moments], rows: Callable[[], Floats] | None = None) -> Moments:
    """The moments of all the parts' rows. Given another source of `rows`, it does not keep the parts alive."""
    if len(parts) == 1:
        return parts[0]
    weights, offset, shifts = _pool(parts)
    n, gram = sum(part.n for part in parts), None
    if n > len(offset):
        short = np.vstack([part.root for part in parts if not part.has_gram] + [shifts])
        gram = cross(short)
        for part in parts:
            if part.has_gram:
                gram += part.gram
    totals = n, float(weights.sum()), sum(part.log_weights for part in parts)
    return Moments(totals, parts[0].origin, offset, rows or (lambda: _stack(parts)), gram=gram)


def _pool(parts: Sequence[Moments]) -> tuple[Floats, Floats, Floats]:
    """The parts' weights, their common offset, and the rows that move each part's centre to it."""
    weights = np.array([part.weight for part in parts])
    means = np.array([(part.origin - parts[0].origin) + part.offset for part in parts])
    return weights, *pooled(weights, means)


def _stack(parts: Sequence[Moments]) -> Floats:
    return np.vstack([*jobs.each(lambda part: part.root, parts), _pool(parts)[2]])
