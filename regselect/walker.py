"""Least squares on any set of terms, with aliased columns recognised: the stepwise kernel's Python face."""

import math
from collections.abc import Iterator

import numpy as np

from . import work
from .arrays import Bools, Floats, Ints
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
            noise=np.array([factor.noise, factor.noise]),
            scratch=np.empty((3 if terms.simple else 2 * int(terms.widths.max()) + 1, r)),
            slots=np.zeros((3, q), dtype=np.int64),
            counts=np.array([0, 0, moves]),
            starts=terms.starts,
            needs=terms.needs,
            forced=terms.forced,
            inside=np.zeros(count, dtype=bool),
            change=np.empty(count),
            width=np.zeros(count, dtype=np.int64),
        )

    def add(self, members: Bools, skip_redundant: bool = False) -> "Walker":
        order = members.nonzero()[0]
        for start in range(0, len(order), self.stride):
            work.checkpoint()
            kernel.fill(self.state, order[start : start + self.stride], skip_redundant)
        return self

    def toggle(self, term: int) -> None:
        kernel.toggle(self.state, term)

    def price(self) -> tuple[Floats, Ints]:
        """Each allowed move's change in RSS (nan for the others) and in rank."""
        kernel.price(self.state)
        return self.state.change * self.y_norm**2, self.state.width

    def walk(self, slope: Floats, level: Floats, largest: int) -> Iterator[tuple[Floats, Floats]]:
        """Make the best move again and again. Yield blocks of (RSS, rank, term moved next), and of slopes."""
        tss = self.y_norm**2 or 1.0
        steps = min(self.stride, len(self.state.inside) + 1)
        while True:
            work.checkpoint()
            log, coefs = np.empty((steps, 3)), np.zeros((steps, self.factor.p))
            done = kernel.walk(self.state, slope, level / tss, self.factor.floor / tss, largest, log, coefs)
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

    def residuals(self, columns: Ints) -> tuple[Floats, Floats]:
        """The scaled columns' residuals on the model, as rows, and the rounding error in each."""
        return self.state.W[columns, self.rank :], self.state.noise[1, columns]

    def dependencies(self) -> Iterator[tuple[int, Ints]]:
        """Each aliased column of the model, and the columns that it is a combination of."""
        k = self.rank
        for column in np.flatnonzero(self.state.slots[0] == kernel.ALIASED):
            loadings = self.state.T[:k, :k] @ self.state.W[column, :k]
            yield int(column), np.sort(self.basis[np.abs(loadings) > 1e-7])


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
