"""All that least squares needs from a block of rows, in a form that merges."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from . import work
from .arrays import Floats, Ints, lazy
from .kernels.rows import centre, downdate

# Cross-products square the condition number. They are trusted while about nine digits survive.
TRUSTED_CONDITION = 1e7
# A residual below this share of its column is rounding error, as is that share of the column's mean.
NOISE, MEAN_NOISE = 1e-12, 2e-15


class Factor:
    """The count, weighted means and centred cross-products of the rows of [X y].

    The cross-products are held as the matrix itself (`gram`), as a root R with R'R equal to it
    (`root`), or both; each is made when first asked for. The root comes from the Gram matrix where
    that is accurate, and otherwise from `rows`, which returns some exact root, however tall. A factor
    with no more rows than columns holds just its centred rows, so nothing is p x p when p >> n.
    In a model without an intercept, nothing is centred and the means are zero.
    """

    def __init__(
        self,
        n: int,
        weight: float,
        log_weights: float,
        origin: Floats,
        offset: Floats,
        rows: Callable[[], Floats],
        gram: Floats | None = None,
    ) -> None:
        self.n = n
        self.weight = weight
        self.log_weights = log_weights
        # The mean is origin + offset. Kept apart, two means far from zero still subtract exactly.
        self.origin = origin
        self.offset = offset
        self.rows = rows
        self.p = len(origin) - 1
        self.wide = n <= len(origin)
        self.memo: dict[Any, Any] = {}  # decompositions that several steps of a method share
        if gram is not None:
            self.gram = gram

    @classmethod
    def of_rows(cls, Z: Floats, weights: Floats | None, rows: Ints, centred: bool) -> "Factor":
        """The factor of Z[rows], where Z is [X y] in row-major order."""
        q = Z.shape[1]
        blocks = len(rows) // max(q + q // 2, 2**16 // q)
        if blocks > 1:  # at most 8 pieces to a merge, whatever the thread count
            pieces = np.array_split(rows, min(blocks, 8))
            parts = work.each(lambda piece: cls.of_rows(Z, weights, piece, centred), pieces)
            return merge(parts, lambda: _stack([cls.of_rows(Z, weights, p, centred) for p in pieces]))
        w = np.ones(len(rows)) if weights is None else weights[rows]
        origin = Z[rows[0]].copy() if centred else np.zeros(q)

        def centred_rows(out: Floats) -> tuple[Floats, Floats]:
            offset = np.zeros(q)
            centre(Z, w, rows, origin, offset, out, centred)
            return offset, out

        shape = len(rows), q
        totals = (float(len(rows)), 0.0) if weights is None else (float(w.sum()), float(np.log(w).sum()))
        offset, root = centred_rows(np.empty(shape) if len(rows) <= q else work.scratch(shape))
        if len(rows) <= q:
            return cls(len(rows), *totals, origin, offset, lambda: root)
        return cls(len(rows), *totals, origin, offset, lambda: centred_rows(np.empty(shape))[1], root.T @ root)

    @lazy
    def mean(self) -> Floats:
        return self.origin + self.offset

    @lazy
    def gram(self) -> Floats:
        return self.root.T @ self.root

    @property
    def has_gram(self) -> bool:
        return not self.wide or "gram" in vars(self)

    @lazy
    def squares(self) -> Floats:
        """Each column's centred sum of squares."""
        return np.einsum("ij,ij->j", self.root, self.root) if self.wide else self.gram.diagonal().copy()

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

    @lazy
    def cholesky(self) -> Floats | None:
        """The triangular root, if the Gram matrix is conditioned well enough to give it."""
        if self.wide or self.norms.max() == np.inf:
            return None
        scaled = self.gram / self.norms
        scaled /= self.norms[:, None]
        size = lapack.dlange("1", scaled.T)
        lower, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
        if failed or lapack.dpocon(lower, size, uplo="L")[0] * TRUSTED_CONDITION < 1:
            return None
        lower *= self.norms[:, None]
        return lower.T

    @lazy
    def root(self) -> Floats:
        if self.cholesky is not None:
            return self.cholesky
        rows = self.rows()
        return rows if self.wide else triangle(rows)

    def frozen(self) -> "Factor":
        """The same factor, holding no row and no reference to one."""
        root, offset = (
            triangle(self.root) if self.wide else self.root,
            (self.origin - self.mean) + self.offset,
        )
        return from_root(self.n, self.weight, self.log_weights, self.mean, offset, root)

    def take(self, columns: Ints) -> "Factor":
        """The factor of some columns of X, and y."""
        kept = np.append(columns, self.p)
        return from_root(
            self.n, self.weight, self.log_weights, self.origin[kept], self.offset[kept], self.root[:, kept]
        )

    def without(self, part: "Factor", exact: Callable[[], "Factor"]) -> "Factor":
        """The factor of the other rows: by subtraction where that loses few digits, else from `exact`."""
        weight = self.weight - part.weight
        if self.wide or weight < 0.01 * self.weight:
            return exact()
        gap = (part.origin - self.origin) + (part.offset - self.offset)
        gram = np.empty_like(self.gram) if part.has_gram else part.root.T @ part.root
        downdate(
            self.gram, part.gram if part.has_gram else gram, math.sqrt(part.weight * self.weight / weight) * gap, gram
        )
        if np.any(gram.diagonal() < 0.01 * self.squares):
            return exact()
        offset = self.offset - gap * (part.weight / weight)
        log_weights = self.log_weights - part.log_weights
        return Factor(self.n - part.n, weight, log_weights, self.origin, offset, lambda: exact().root, gram)

    def shifted(self, slopes: Floats) -> "Factor":
        """The factor of the same rows, with X slopes added to the response."""
        root, offset = self.root.copy(), self.offset.copy()
        root[:, -1] += root[:, :-1] @ slopes
        offset[-1] += self.mean[:-1] @ slopes
        return from_root(self.n, self.weight, self.log_weights, self.origin, offset, root, self.cholesky is not None)

    def squared_errors(self, columns: Ints, coefs: Floats, training: "Factor") -> Floats:
        """The weighted sum of squared errors on these rows, for each row of slopes fitted on `training`."""
        root = self.root
        residuals = coefs @ (root[:, :-1] if len(columns) == self.p else root[:, columns]).T
        residuals -= root[:, -1]
        gap = (self.origin - training.origin) + (self.offset - training.offset)
        return np.einsum("ij,ij->i", residuals, residuals) + self.weight * (gap[-1] - coefs @ gap[columns]) ** 2


def from_root(
    n: int,
    weight: float,
    log_weights: float,
    origin: Floats,
    offset: Floats,
    root: Floats,
    trusted: bool = False,
) -> Factor:
    """A factor from its root. `trusted` says that the root is triangular and well conditioned."""
    factor = Factor(n, weight, log_weights, origin, offset, root.view)
    factor.root = root
    if trusted:
        factor.cholesky = root
    return factor


def merge(parts: Sequence[Factor], rows: Callable[[], Floats] | None = None) -> Factor:
    """The factor of all the parts' rows. Given another source of `rows`, it does not keep the parts alive."""
    if len(parts) == 1:
        return parts[0]
    weights, offset, shifts = _pool(parts)
    n, gram = sum(part.n for part in parts), None
    if n > len(offset):
        short = np.vstack([part.root for part in parts if not part.has_gram] + [shifts])
        gram = short.T @ short
        for part in parts:
            if part.has_gram:
                gram += part.gram
    rows = rows or (lambda: _stack(parts))
    log_weights = sum(part.log_weights for part in parts)
    return Factor(n, float(weights.sum()), log_weights, parts[0].origin, offset, rows, gram)


def _pool(parts: Sequence[Factor]) -> tuple[Floats, Floats, Floats]:
    """The parts' weights, their common offset, and the rows that move each part's centre to it."""
    weights = np.array([part.weight for part in parts])
    means = np.array([(part.origin - parts[0].origin) + part.offset for part in parts])
    offset = weights @ means / weights.sum()
    return weights, offset, (means - offset) * np.sqrt(weights)[:, None]


def _stack(parts: Sequence[Factor]) -> Floats:
    return np.vstack([*work.each(lambda part: part.root, parts), _pool(parts)[2]])


def triangle(rows: Floats) -> Floats:
    """The R of a QR factorisation."""
    size = min(rows.shape)
    packed = lapack.dgeqrf(rows)[0] if size < 32 else lapack.dgeqrt(32, rows)[0]
    return np.triu(packed[:size])
