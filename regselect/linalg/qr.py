"""Least squares on any set of terms, with aliased columns recognised: the stepwise kernel's Python face."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints, lazy
from ..kernels import stepwise as kernel
from ..runtime import jobs
from .moments import TRUSTED_CONDITION, Moments
from .terms import Terms

SLICE = 2e7  # multiplications between looks at Ctrl-C
MANY = 30  # included columns, whose factorisation is worth sharing


class SubsetQR:
    """A model that starts empty, on columns scaled to unit norm. Results are in the data's units."""

    def __init__(self, moments: Moments, terms: Terms, moves: int = 0) -> None:
        root, q, count = moments.root, moments.p + 1, len(terms)
        self.moments, self.terms = moments, terms
        self.y_norm = float(moments.norms[-1]) if moments.norms[-1] < np.inf else 0.0
        self.units = self.y_norm / moments.norms[:-1]
        r = len(root)
        cap = min(q - 1, r, moments.n - terms.intercept)
        self.stride = max(1, int(SLICE / (q * r)))
        self.state = kernel.Factorisation(
            W=np.divide(root.T, moments.norms[:, None], order="C"),
            T=np.empty((cap, cap)),
            coefs=np.empty(cap),
            duals=np.empty((2, cap)),
            noise=moments.noise,
            reach=np.zeros(1),
            scratch=np.empty((3 if terms.simple else 2 * int(terms.widths.max()) + 1, r)),
            slots=np.zeros((3, q), dtype=np.int64),
            counts=np.array([0, 0, moves]),
            starts=terms.starts,
            needs=terms.needs,
            forced=terms.forced,
            inside=np.zeros(count, dtype=bool),
            change=np.empty(count),
            width=np.zeros(count, dtype=np.int64),
            delicate=moments.cholesky is None,
        )

    def add(self, members: Bools, skip_redundant: bool = False) -> "SubsetQR":
        order = members.nonzero()[0]
        if members is self.terms.forced and "shifted" in self.moments.memo and self.terms.widths @ members > MANY:
            return self._shift(*self.moments.memo["shifted"])
        for start in range(0, len(order), self.stride):
            jobs.checkpoint()
            kernel.fill(self.state, order[start : start + self.stride], skip_redundant)
        return self

    def _shift(self, moments: Moments, slopes: Floats) -> "SubsetQR":
        """Take the included terms from the factorisation of other moments, whose response lacks X slopes."""
        key = "included", self.terms.forced.tobytes()
        if key not in moments.memo:
            first = SubsetQR(moments, self.terms).add(self.terms.forced)
            moments.memo[key] = first.state, first.rank
        (known, k), s = moments.memo[key], self.state
        for name in ("W", "T", "duals", "reach", "slots", "inside"):
            getattr(s, name)[:] = getattr(known, name)
        s.W[-1] = (np.append(slopes, 1) * np.sqrt(moments.squares)) @ known.W / (self.y_norm or np.inf)
        s.counts[0], s.coefs[:k] = k, s.T[:k, :k] @ s.W[-1, :k]
        return self

    def allow(self, moves: int) -> None:
        self.state.counts[2] = moves

    def toggle(self, term: int) -> None:
        kernel.toggle(self.state, term)

    def price(self) -> tuple[Floats, Ints]:
        """Each allowed move's change in RSS (nan for the others) and in rank."""
        kernel.price(self.state)
        return self.state.change * self.y_norm**2, self.state.width

    def walk(self, slope: Floats, level: Floats, largest: int, by_column: bool) -> Iterator[tuple[Floats, Floats]]:
        """Make the best move again and again. Yield blocks of (RSS, rank, term moved next), and of slopes."""
        tss = self.y_norm**2 or 1.0
        steps = min(self.stride, len(self.state.inside) + 1)
        while True:
            jobs.checkpoint()
            log, coefs = np.empty((steps, 3)), np.zeros((steps, self.moments.p))
            done = kernel.walk(self.state, slope, level / tss, self.moments.floor / tss, largest, by_column, log, coefs)
            log[:done, 0] *= tss
            coefs *= self.units
            yield log[:done], coefs[:done]
            if log[done - 1, 2] < 0:
                return

    def entry(self, term: int) -> list[float]:
        """A row as `walk` gives them, for the present model."""
        return [self.rss, self.rank, term]

    def orthonormal(self) -> tuple[Floats, Floats]:
        """A row for each orthonormal direction of the model, as coefficients on its scaled basis; and the inverse."""
        return self.state.T[: self.rank, : self.rank].T, self.state.W[self.basis, : self.rank]

    @property
    def is_well_conditioned(self) -> bool:
        return bool(self.state.duals[0, : self.rank].max(initial=0) < TRUSTED_CONDITION)

    @property
    def rank(self) -> int:
        return int(self.state.counts[0])

    @property
    def members(self) -> Bools:
        return self.state.inside

    @property
    def rss(self) -> float:
        residual = self.state.W[-1, self.rank :]
        return float(residual @ residual) * self.y_norm**2

    @property
    def basis(self) -> Ints:
        """The model's independent columns."""
        return self.state.slots[2, : self.rank]

    def slopes(self) -> Floats:
        slopes = np.zeros(self.moments.p)
        slopes[self.basis] = self.state.coefs[: self.rank]
        return slopes * self.units

    def regressions(self, columns: Ints) -> Floats:
        """The coefficients of scaled columns on the scaled basis, a row for each."""
        return self.state.W[columns, : self.rank] @ self.state.T[: self.rank, : self.rank].T

    def residuals(self, columns: Ints) -> "Residuals":
        inherited = self.regressions(columns) * self.moments.noise[self.basis]
        return Residuals(self.state.W[columns, self.rank :], self.moments.noise[columns], inherited)

    def dependencies(self) -> tuple[Ints, Floats]:
        """The model's aliased columns, and their `regressions`, with zero for each column that plays no part."""
        aliased = np.flatnonzero(self.state.slots[0] == kernel.ALIASED)
        loadings = self.regressions(aliased)
        left_without = np.abs(loadings) / np.sqrt(self.state.duals[0, : self.rank])
        return aliased, loadings * (left_without > self.residuals(aliased).error[:, None])


@dataclass(frozen=True)
class Residuals:
    """What a model leaves of some scaled columns, a row for each."""

    rows: Floats
    noise: Floats  # each column's own rounding error
    inherited: Floats  # that of each of the model's columns, times the coefficient on it

    @lazy
    def norms(self) -> Floats:
        return np.sqrt(np.einsum("ij,ij->i", self.rows, self.rows))

    @lazy
    def error(self) -> Floats:
        """The norm up to which a residual is rounding error."""
        return np.sqrt(self.noise**2 + np.einsum("ij,ij->i", self.inherited, self.inherited))


def in_turn(moments: Moments, intercept: bool) -> SubsetQR:
    """The full model, with its columns entered one by one."""
    p = moments.p
    singles = Terms([""] * p, np.arange(p + 1), np.empty((0, 2), dtype=np.int64), np.zeros(p, dtype=bool), intercept)
    return SubsetQR(moments, singles).add(np.ones(p, dtype=bool))


def full_model(moments: Moments, intercept: bool) -> tuple[int, float]:
    """The rank of X, and the noise variance that the full model estimates (nan if it is saturated)."""
    moments.memo["full"] = moments.memo.get("full") or _full_model(moments, intercept)
    return moments.memo["full"]


def _full_model(moments: Moments, intercept: bool) -> tuple[int, float]:
    most = moments.n - intercept
    if moments.cholesky is not None:
        rank, rss = moments.p, float(moments.cholesky[-1, -1] ** 2)
    elif moments.p >= most and _saturates(moments, most):
        return most, math.nan
    else:
        qr = in_turn(moments, intercept)
        rank, rss = qr.rank, qr.rss
    return rank, max(rss, moments.floor) / (most - rank) if rank < most else math.nan


def _saturates(moments: Moments, most: int) -> bool:
    """A quick proof that a few of many columns span all the rows already."""
    columns = np.arange(0, moments.p, max(1, moments.p // (2 * most + 2)))
    X = moments.root[:, columns] / moments.norms[columns]
    return bool(np.count_nonzero(np.linalg.eigvalsh(X @ X.T) > 1e-12 * len(columns)) >= most)
