"""Maximum-likelihood fits of subsets of the columns, and stepping from one to the next."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..kernels import fitting
from ..kernels.stepwise import ADD, best_move
from ..linalg import Moments, SubsetQR, Terms, in_turn
from ..runtime import jobs
from .newton import Fit, Fitter, Response, padded

SLICE = 10**8  # multiplications between looks at Ctrl-C


class Subsets:
    """Fits models on the rows of X, which are the constant and the standardised columns. It is for one thread.

    Which columns are aliased is decided as it is for least squares, before any weight depends on a fit.
    """

    def __init__(
        self, response: Response, X: Floats, scale: Floats, moments: Moments, most: int, poisson_floor: float
    ) -> None:
        self.response, self.X, self.scale, self.moments, self.first = response, X, scale, moments, response.first
        self.fitter = Fitter(response.state(X, self.first + most)._replace(poisson_floor=poisson_floor))
        self.direction: Floats | None = None  # in which the last fit on orthonormal columns ran away

    def rows_of(self, columns: Ints) -> Ints:
        return np.concatenate([np.arange(self.first), columns + self.first])

    def _mixing(self, columns: Ints) -> tuple[Ints, tuple[Floats, Floats] | None]:
        """The rows of the independent columns. If those are nearly dependent, also `SubsetQR.orthonormal`."""
        if self.moments.cholesky is not None or not len(columns):
            return self.rows_of(columns), None
        qr = in_turn(self.moments.take(columns), bool(self.first))
        if qr.is_well_conditioned:
            return self.rows_of(columns[qr.basis]), None
        there, back = np.eye(self.first + qr.rank), np.eye(self.first + qr.rank)
        there[self.first :, self.first :], back[self.first :, self.first :] = qr.orthonormal()
        return self.rows_of(columns[qr.basis]), (there, back)

    def fit(self, columns: Ints, near: Fit | None = None, limit: float = math.inf) -> Fit:
        """The fit of any columns, started from a similar one; or a floor under its loss that is above `limit`."""
        (rows, mixing), start, cold = self._mixing(columns), np.zeros(len(self.X)), self.response.null[0]
        start[: self.first] = cold[0]
        if near is not None:
            start[near.rows] = near.coefs
        log_theta = cold[1] if near is None else near.log_theta
        if mixing is None:
            return self.fitter.fit(rows, start[rows], log_theta, limit)
        Q = padded(len(rows), self.response.n)
        np.matmul(mixing[0], self.X[rows], out=Q)
        fitter = Fitter(self.response.state(Q, len(rows)))
        fit = fitter.fit(np.arange(len(rows)), start[rows] @ mixing[1], log_theta, limit)
        self.direction = None if (step := fitter.runaway()) is None else step @ mixing[0]
        return replace(fit, rows=rows, coefs=fit.coefs @ mixing[0])

    def unbounded(self, fit: Fit) -> Ints:
        """The columns whose slopes run away in the last fit, which must have started cold."""
        direction = self.fitter.runaway() if fit is self.fitter.last else self.direction
        if direction is None:
            return np.empty(0, dtype=np.int64)
        rows = fit.rows[self.first :]
        reach = np.abs(direction[self.first :]) * np.abs(self.X[rows]).max(axis=1)
        return rows[reach > 0.01 * reach.max(initial=0)] - self.first

    def well_conditioned(self, fit: Fit) -> tuple[Floats, Floats, Floats]:
        """Columns that span the model, what takes their coefficients to the centred design's, and the fit's own."""
        columns = fit.rows[self.first :] - self.first
        X, scale = self.X[fit.rows, : self.response.n], np.append(np.ones(self.first), self.scale[columns])
        if (mixing := self._mixing(columns)[1]) is None:
            return X.T, np.diag(scale), fit.coefs
        return (mixing[0] @ X).T, scale[:, None] * mixing[0].T, fit.coefs @ mixing[1]

    def slopes(self, fit: Fit) -> Floats:
        """On all the columns, in the data's units."""
        coefs = np.zeros(len(self.X))
        coefs[fit.rows] = fit.coefs
        return coefs[self.first :] * self.scale

    def nuisance(self, fit: Fit) -> Floats:
        return np.array([fit.coefs[0] if self.first else 0.0, self.response.theta(fit.log_theta)])


class LikelihoodStepper:
    """A `SubsetQR` that judges moves by the likelihood. The QR says which are allowed, and the rank after each."""

    def __init__(self, subsets: Subsets, terms: Terms, moves: int) -> None:
        self.subsets, self.terms, self.qr = subsets, terms, SubsetQR(subsets.moments, terms, moves)
        self.spans = np.column_stack([terms.starts[:-1], terms.starts[1:]]) + subsets.first
        self.fit = subsets.fit(np.empty(0, dtype=np.int64))
        self.tried: dict[int, Fit] = {}  # since the last move

    @property
    def members(self) -> Bools:
        return self.qr.members

    def add(self, members: Bools, skip_redundant: bool = False) -> Self:
        if members.any():
            self.qr.add(members, skip_redundant)
            self.fit, self.tried = self.subsets.fit(np.sort(self.qr.basis), self.fit), {}
        return self

    def allow(self, moves: int) -> None:
        self.qr.allow(moves)

    def toggle(self, term: int) -> None:
        self.qr.toggle(term)
        fit, self.tried = self.tried.get(term, self.fit), {}
        is_ready = fit is not self.fit and fit.is_exact and self.subsets.moments.cholesky is not None
        self.fit = fit if is_ready else self.subsets.fit(np.sort(self.qr.basis), fit)

    def entry(self, term: int) -> list[float]:
        return [self.fit.loss, self.qr.rank, term, *self.subsets.nuisance(self.fit)]

    def slopes(self) -> Floats:
        return self.subsets.slopes(self.fit)

    def floors(self, among: Bools | None = None) -> tuple[Floats, Ints]:
        """A floor under the loss after each allowed move (nan for the others), and its change in rank."""
        change, width = self.qr.price()
        fit, fitter, inside = self.fit, self.subsets.fitter, self.qr.members
        floors = np.where(inside | (width == 0), fit.loss, 0.0) + 0 * change
        floors[slice(0) if among is None else ~among] = np.nan
        self.promises, self.known = floors.copy(), width == 0
        self.starts: dict[int, Floats] = {}
        # The kernel takes a term's columns as they are, so the model must lose or gain just those.
        is_aliased = self.terms.widths @ inside > self.qr.rank
        moves = np.flatnonzero(~np.isnan(floors) & (np.abs(width) == self.terms.widths) & ~(inside & is_aliased))
        if not len(moves) or not self.qr.is_well_conditioned:
            return floors, width
        if fitter.last is not fit:
            fitter.fit(fit.rows, fit.coefs, fit.log_theta)
        k = len(fit.rows)
        out, starts = np.empty((len(moves), 2)), np.empty((len(moves), k + self.terms.widths[moves].max()))
        step, places = 1 + SLICE // (self.subsets.response.n * starts.shape[1]), np.empty(k + 1, dtype=np.int64)
        for first in range(0, len(moves), step):
            jobs.checkpoint()
            part = slice(first, first + step)
            fitting.price(fitter.state, k, self.spans[moves[part]], places, out[part], starts[part])
        fitter.last = None
        clear = ~np.isnan(out[:, 1])
        floors[moves] = np.maximum(floors[moves], out[:, 0])
        self.promises[moves[clear]] = np.maximum(out[clear, 1], floors[moves[clear]])
        self.starts = dict(zip(moves[clear].tolist(), starts[clear]))
        return floors, width

    def try_move(self, term: int, limit: float = math.inf) -> float:
        """After `floors`: the loss after a move, or a floor under it that is above `limit`."""
        jobs.checkpoint()
        fit, subsets, (first, stop) = self.fit, self.subsets, self.spans[term].tolist()
        if (start := self.starts.get(term)) is None:
            members = self.members.copy()
            members[term] ^= True
            tried = subsets.fit(self.terms.columns(members), self.tried.get(term, fit), limit)
        elif (earlier := self.tried.get(term)) is not None:
            tried = subsets.fitter.fit(earlier.rows, earlier.coefs, earlier.log_theta, limit)
        elif self.members[term]:
            kept = (fit.rows < first) | (fit.rows >= stop)
            tried = subsets.fitter.fit(fit.rows[kept], start[: len(kept)][kept], fit.log_theta, limit)
        else:
            rows = np.concatenate([fit.rows, np.arange(first, stop)])
            tried = subsets.fitter.fit(rows, start[: len(rows)], fit.log_theta, limit)
        self.tried[term], self.known[term] = tried, tried.is_exact
        return tried.loss

    def price(self) -> tuple[Floats, Ints]:
        losses, width = self.floors()
        for term in np.flatnonzero(~np.isnan(losses) & ~self.known).tolist():
            losses[term] = self.try_move(term)
        return losses - self.fit.loss, width

    def _best_move(self, slope: Floats, level: Floats, largest: int, by_column: bool) -> int:
        """The best by the floors is fitted, again and again, until it is one whose loss is known."""
        state, loss, floor = self.qr.state, self.fit.loss, self.subsets.response.floor
        if state.counts[2] == ADD and loss <= floor:  # nothing is left to explain
            return -1
        floors, width = self.floors()
        state.change[:] = self.promises - loss
        term = best_move(state, loss, slope, level, floor, largest, by_column)
        state.change[:] = floors - loss
        score = loss + level[self.qr.rank] if term < 0 else math.inf  # the best so far
        while True:
            if term >= 0 and not self.known[term]:
                charge = level[self.qr.rank + width[term]]
                value = self.try_move(term, math.inf if term in self.tried else score - charge + 1e-6)
                state.change[term], score = value - loss, min(score, value + charge)
            term = best_move(state, loss, slope, level, floor, largest, by_column)
            if term < 0 or self.known[term]:
                return term

    def walk(self, slope: Floats, level: Floats, largest: int, by_column: bool) -> Iterator[tuple[Floats, Floats]]:
        while True:
            term = self._best_move(slope, level, largest, by_column)
            yield np.array([self.entry(term)]), self.slopes()[None, :]
            if term < 0:
                return
            self.toggle(term)
