"""Least squares on any set of terms, with aliased columns recognised: the stepwise kernel's Python face."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints, lazy
from ..kernels import stepwise as kernel
from ..runtime import jobs
from . import panels
from .moments import TRUSTED_CONDITION, Moments
from .terms import Terms
from .tiles import product, spans

SLICE = 2e7  # multiplications between looks at Ctrl-C
MANY = 30  # included columns, whose factorisation is worth sharing
PANELS_TO_ADD, PANELS_TO_WALK = 150, 700  # columns, from which matrix products beat the kernels


class SubsetQR:
    """A model that starts empty, on columns scaled to unit norm. Results are in the data's units.

    The move of a term that has a large share of the columns is priced by making it, on a trial copy.
    """

    def __init__(self, moments: Moments, terms: Terms, moves: int = 0) -> None:
        root, q, count = moments.root, moments.p + 1, len(terms)
        self.moments, self.terms = moments, terms
        self.y_norm = float(moments.norms[-1]) if moments.norms[-1] < np.inf else 0.0
        self.units = self.y_norm / moments.norms[:-1]
        r = len(root)
        cap = min(q - 1, r, moments.n - terms.intercept)
        self.stride = max(1, int(SLICE / (q * r)))
        self.trials: dict[int, SubsetQR] = {}
        self.state = kernel.Factorisation(
            W=_scaled_columns(root, moments.norms),
            T=np.empty((cap, cap)),
            coefs=np.empty(cap),
            duals=np.empty((2, cap)),
            noise=moments.noise,
            reach=np.zeros(1),
            scratch=np.empty((3 if terms.simple else 2 * int(terms.widths.max()) + 1, r)),
            slots=np.zeros((3, q), dtype=np.int64),
            counts=np.array([0, q, moves]),
            starts=terms.starts,
            needs=terms.needs,
            forced=terms.forced,
            inside=np.zeros(count, dtype=bool),
            change=np.empty(count),
            width=np.zeros(count, dtype=np.int64),
            delicate=moments.cholesky is None,
        )

    def add(self, members: Bools, skip_redundant: bool = False) -> "SubsetQR":
        order, self.trials = (members & ~self.members).nonzero()[0], {}
        if members is self.terms.forced and "shifted" in self.moments.memo and self.terms.widths @ members > MANY:
            return self._shift(*self.moments.memo["shifted"])
        if self.terms.widths[order].sum() >= PANELS_TO_ADD:
            panels.enter(self.state, self.terms.columns(members & ~self.members))
            self.members[order] = True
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
        self.state.counts[2], self.trials = moves, {}

    def _trial(self, term: int) -> "SubsetQR":
        """The model after a term has moved."""
        if term in self.trials:
            return self.trials[term]
        moved = self.members ^ (np.arange(len(self.terms)) == term)
        if self.members[term]:
            return SubsetQR(self.moments, self.terms, self.state.counts[2]).add(self.terms.forced).add(moved)
        trial = copy.copy(self)
        trial.state = copy.deepcopy(self.state, {id(self.state.scratch): self.state.scratch})
        return trial.add(moved)

    def toggle(self, term: int) -> None:
        if self.terms.are_wide[term]:
            before = copy.copy(self)
            self.state, before.trials = self._trial(term).state, {}
            self.trials = {term: before} if term in self.trials else {}
            return
        for model in (self, *self.trials.values()):
            kernel.toggle(model.state, term)

    def _price(self) -> float:
        s, wide = self.state, np.flatnonzero(self.terms.are_wide & ~self.terms.forced)
        s.counts[1] = self.terms.widths[wide].min(initial=len(s.W)) - 1
        rss = kernel.price(s)
        for term in wide[~np.isnan(s.change[wide])].tolist():
            trial = self._trial(term)
            s.width[term] = trial.rank - self.rank
            s.change[term] = (trial.rss - self.rss) / (self.y_norm**2 or 1.0) * bool(s.width[term])
            if len(wide) <= 2:  # each takes as much memory as this
                self.trials[term] = trial
        return rss

    def price(self) -> tuple[Floats, Ints]:
        """Each allowed move's change in RSS (nan for the others) and in rank."""
        self._price()
        return self.state.change * self.y_norm**2, self.state.width

    def walk(self, slope: Floats, level: Floats, largest: int, by_column: bool) -> Iterator[tuple[Floats, Floats]]:
        """Make the best move again and again. Yield blocks of (RSS, rank, term moved next), and of slopes."""
        moments, tss = self.moments, self.y_norm**2 or 1.0
        rule = slope, level / tss, moments.floor / tss, largest, by_column

        def best_move(rss: float) -> int:
            return kernel.best_move(self.state, rss, *rule)

        is_plain = self.terms.simple and not self.state.delicate and self.state.counts[2] != kernel.ADD | kernel.DROP
        if is_plain and moments.p >= PANELS_TO_WALK:
            blocks = panels.walk(self.state, moments.correlations(), best_move)
        elif (self.terms.are_wide & ~self.terms.forced).any():
            blocks = self._walk_by_trials(best_move)
        else:
            blocks = self._walk_in_kernel(rule)
        for log, coefs in blocks:
            log[:, 0] *= tss
            coefs *= self.units
            yield log, coefs

    def _walk_in_kernel(self, rule: tuple[Floats, Floats, float, int, bool]) -> Iterator[tuple[Floats, Floats]]:
        steps = min(self.stride, len(self.state.inside) + 1)
        while True:
            jobs.checkpoint()
            log, coefs = np.empty((steps, 3)), np.zeros((steps, self.moments.p))
            done = kernel.walk(self.state, *rule, log, coefs)
            yield log[:done], coefs[:done]
            if log[done - 1, 2] < 0:
                return

    def _walk_by_trials(self, best_move: Callable[[float], int]) -> Iterator[tuple[Floats, Floats]]:
        while True:
            jobs.checkpoint()
            rss, coefs = self._price(), np.zeros((1, self.moments.p))
            term, coefs[0, self.basis] = best_move(rss), self.state.coefs[: self.rank]
            yield np.array([[rss, self.rank, term]]), coefs
            if term < 0:
                return
            self.toggle(term)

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
        return product(self.state.W[columns, : self.rank], self.state.T[: self.rank, : self.rank].T)

    def residuals(self, columns: Ints) -> "Residuals":
        inherited = self.regressions(columns) * self.moments.noise[self.basis]
        return Residuals(self.state.W[columns, self.rank :], self.moments.noise[columns], inherited)

    def dependencies(self) -> tuple[Ints, Floats]:
        """The model's aliased columns, and their `regressions`, with zero for each column that plays no part."""
        aliased = np.flatnonzero(self.state.slots[0] == kernel.ALIASED)
        loadings = self.regressions(aliased)
        left_without = np.abs(loadings) / np.sqrt(self.state.duals[0, : self.rank])
        return aliased, loadings * (left_without > self.residuals(aliased).error[:, None])


def _scaled_columns(root: Floats, norms: Floats) -> Floats:
    """A row for each column."""
    if root.size < 2**20:
        return np.divide(root.T, norms[:, None], order="C")
    W = np.empty(root.shape[::-1])

    def fill(columns: slice) -> None:
        for rows in spans(len(root)):
            np.divide(root[rows, columns].T, norms[columns, None], out=W[columns, rows])

    jobs.each(fill, spans(len(W)))
    return W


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
