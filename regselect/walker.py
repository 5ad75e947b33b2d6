"""Least squares on any set of terms, with aliased columns recognised: the stepwise kernel's Python face."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from . import work
from .arrays import Bools, Floats, Ints, lazy
from .factor import Factor
from .kernels import stepwise as kernel
from .terms import Terms

SLICE = 2e7  # multiplications between looks at Ctrl-C


class Walker:
    """A model that starts empty, on columns scaled to unit norm. Results are in the data's units."""

    def __init__(self, factor: Factor, terms: Terms, moves: int = 0) -> None:
        root, q, count = factor.root, factor.p + 1, len(terms)
        self.factor = factor
        self.y_norm = float(factor.norms[-1]) if factor.norms[-1] < np.inf else 0.0
        self.units = self.y_norm / factor.norms[:-1]
        r = len(root)
        cap = min(q - 1, r, factor.n - terms.intercept)
        self.stride = max(1, int(SLICE / (q * r)))
        self.state = kernel.State(
            W=np.divide(root.T, factor.norms[:, None], order="C"),
            T=np.empty((cap, cap)),
            coefs=np.empty(cap),
            duals=np.empty((2, cap)),
            noise=factor.noise,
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
            delicate=factor.cholesky is None,
        )

    def add(self, members: Bools, skip_redundant: bool = False) -> "Walker":
        order = members.nonzero()[0]
        for start in range(0, len(order), self.stride):
            work.checkpoint()
            kernel.fill(self.state, order[start : start + self.stride], skip_redundant)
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
            work.checkpoint()
            log, coefs = np.empty((steps, 3)), np.zeros((steps, self.factor.p))
            done = kernel.walk(self.state, slope, level / tss, self.factor.floor / tss, largest, by_column, log, coefs)
            log[:done, 0] *= tss
            coefs *= self.units
            yield log[:done], coefs[:done]
            if log[done - 1, 2] < 0:
                return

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
        slopes = np.zeros(self.factor.p)
        slopes[self.basis] = self.state.coefs[: self.rank]
        return slopes * self.units

    def regressions(self, columns: Ints) -> Floats:
        """The coefficients of scaled columns on the scaled basis, a row for each."""
        return self.state.W[columns, : self.rank] @ self.state.T[: self.rank, : self.rank].T

    def residuals(self, columns: Ints) -> "Residuals":
        inherited = self.regressions(columns) * self.factor.noise[self.basis]
        return Residuals(self.state.W[columns, self.rank :], self.factor.noise[columns], inherited)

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


def by_column(p: int, intercept: bool) -> Terms:
    """Every column as a term of its own."""
    return Terms([""] * p, np.arange(p + 1), np.empty((0, 2), dtype=np.int64), np.zeros(p, dtype=bool), intercept)


def full_model(factor: Factor, intercept: bool) -> tuple[int, float]:
    """The rank of X, and the noise variance that the full model estimates (nan if it is saturated)."""
    most = factor.n - intercept
    if factor.cholesky is not None:
        rank, rss = factor.p, float(factor.cholesky[-1, -1] ** 2)
    elif factor.p >= most and _saturates(factor, most):
        return most, math.nan
    else:
        walker = Walker(factor, by_column(factor.p, intercept)).add(np.ones(factor.p, dtype=bool))
        rank, rss = walker.rank, walker.rss
    return rank, max(rss, factor.floor) / (most - rank) if rank < most else math.nan


def _saturates(factor: Factor, most: int) -> bool:
    """A quick proof that a few of many columns span all the rows already."""
    columns = np.arange(0, factor.p, max(1, factor.p // (2 * most + 2)))
    X = factor.root[:, columns] / factor.norms[columns]
    return bool(np.count_nonzero(np.linalg.eigvalsh(X @ X.T) > 1e-12 * len(columns)) >= most)
