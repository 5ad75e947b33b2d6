"""The covariance of a model's slopes: ordinary, robust to unequal variances (HC3), or to clusters (the jackknife)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..data import Rows, Sample
from ..errors import SelectionError
from ..linalg import Moments, in_turn
from ..models.clusters import jackknife

FEW = 10  # degrees of freedom, below which a slope that rests on few rows or groups gets its own


def _orthonormal(moments: Moments, columns: Ints, intercept: bool) -> tuple[Ints, Floats, Floats]:
    """Those of the columns that are independent, U such that X U is orthonormal, and the slopes of y."""
    qr = in_turn(moments.take(columns), intercept)
    basis = columns[qr.basis]
    return basis, qr.orthonormal()[0].T / moments.norms[basis, None], qr.slopes()[qr.basis]


@dataclass(frozen=True)
class Contrast:
    """Some slopes, as a test of them needs."""

    covariance: Floats  # nan where the rows cannot tell it
    moves: Floats  # the covariance of all the columns' slopes, in the larger model, with these
    df: float  # of their variance
    is_robust: bool


class Sandwich:
    """For the least-squares slopes of some `chosen` columns, from the residuals of a model that spans them.

    In the coordinates Q = sqrt(w) X U of that model, its slopes have the covariance `meat`, and each chosen slope
    is a column of `targets`. A `variance` that is not None is known.
    """

    def __init__(
        self, sample: Sample, intercept: bool, chosen: Ints, spanning: Ints, cov: str, variance: float | None
    ) -> None:
        moments, self.sample, self.intercept, self.cov = sample.moments, sample, intercept, cov
        self.basis, self.U, slopes = _orthonormal(moments, spanning, intercept)
        basis, own = (self.basis, self.U) if spanning is chosen else _orthonormal(moments, chosen, intercept)[:2]
        self.targets = np.zeros((len(self.basis), len(chosen)))
        self.targets[:, np.isin(chosen, basis)] = (
            (moments.root[:, self.basis] @ self.U).T @ (moments.root[:, basis] @ own) @ own.T
        )
        self.slopes, self.spare = np.append(-slopes, 1), moments.n - len(self.basis) - intercept
        rss = max(float(np.square(moments.root[:, np.append(self.basis, -1)] @ self.slopes).sum()), moments.floor)
        if self.spare < 1 and (variance is None or cov != "nonrobust"):
            raise SelectionError(
                f"inference() needs residuals, and with {moments.n} rows a model of {len(self.basis):,} columns leaves "
                'none. Use inference(how="split")' + ", or pass sigma2= to select()" * (variance is None) + "."
            )
        self.df = self.spare if variance is None else math.inf
        self.variance = rss / self.spare if variance is None else variance
        self.meat = self.variance * np.eye(len(self.basis))
        if cov == "HC3":
            self.meat = sum(
                sample.scan(lambda rows, weights: _products(self._influences(rows, weights)[1]))
            ) + self.meat * (moments.floor / rss)
        elif cov == "cluster":
            rows = sample.in_memory("Inference by clusters")
            assert isinstance(rows, Rows) and rows.groups is not None
            count, weights = int(rows.groups.max()) + 1, rows.own(rows.weights)
            self.Q, residuals = self._coordinates(rows.Z[rows.rows], weights)
            self.summing = sparse.csr_array((np.ones(rows.n), (rows.groups, np.arange(rows.n))))
            self.constant = np.sqrt(weights / moments.weight) * intercept
            with_constant = np.column_stack([self.constant, self.Q])[:, 1 - intercept :]
            changes, unseen = jackknife(with_constant, residuals, rows.groups, self.variance)
            self.sums = changes[:, int(intercept) :]
            self.meat = (
                _products(self.sums) + _products(unseen[:, int(intercept) :]) + self.meat * (moments.floor / rss)
            )
            self.df = count - 1

    def _coordinates(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Some rows of Q, and their residuals."""
        moments, kept = self.sample.moments, np.append(self.basis, -1)
        Z = (rows[:, kept] - moments.origin[kept] - moments.offset[kept]) * np.sqrt(weights)[:, None]
        return Z[:, :-1] @ self.U, Z @ self.slopes

    def _influences(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Rows of Q, and those times their leave-one-out residuals. One that is fitted exactly gets the common one."""
        Q, residuals = self._coordinates(rows, weights)
        free = 1 - np.square(Q).sum(axis=1) - weights * (self.intercept / self.sample.moments.weight)
        return Q, Q * np.where(free > 1e-8, residuals / np.maximum(free, 1e-8), math.sqrt(self.variance))[:, None]

    def contrasts(self, sets: list[Ints]) -> list[Contrast]:
        """For each set of places among the chosen columns."""
        axes, found = [np.linalg.qr(self.targets[:, places])[0] for places in sets], []
        is_robust = self.cov != "nonrobust"
        facts = self._reliability(axes) if is_robust and sets else np.tile([math.inf, 0.0, 0.0], (len(sets), 1))
        for places, own, (df, noise, hidden) in zip(sets, axes, facts.tolist()):
            is_few = len(places) > 1 or df < min(FEW, min(self.df, self.spare) / 5)
            # A sandwich's covariance with the other directions is partly noise, which would only widen intervals.
            along = own @ (own.T @ self.meat @ own)
            across = self.meat @ own - along
            kept = max(1 - noise / (np.square(across).sum() or math.inf), 0)
            spread, moves = (
                (along + kept * across) @ (own.T @ self.targets[:, places]),
                np.zeros((self.sample.moments.p, len(places))),
            )
            moves[self.basis] = self.U @ spread
            covariance = self.targets[:, places].T @ spread * (1 if hidden < 0.8 else np.nan)
            found.append(Contrast(covariance, moves, min(df, self.df) if is_few else self.df, is_robust))
        return found

    def _reliability(self, sets: list[Floats]) -> Floats:
        """A row for each set of orthonormal axes, with three facts about its sandwich.

        They are its degrees of freedom, as Satterthwaite's for equal variances; the variance of its covariances with
        the other axes; and the share of its variance that the fit hides, which for the dummy of one group is all.
        """
        axes, sizes = np.hstack(sets), np.array([own.shape[1] for own in sets])
        starts = np.append(0, sizes.cumsum()[:-1])

        def shares(Q: Floats) -> Floats:
            return np.add.reduceat(np.square(Q @ axes), starts, axis=1)

        def sums(equal: Floats, influences: Floats) -> Floats:
            own, whole = shares(influences), np.square(influences).sum(axis=1, keepdims=True)
            return np.array([np.square(equal).sum(axis=0), (own * (whole - own)).sum(axis=0)])

        def of_rows(rows: Floats, weights: Floats) -> Floats:
            Q, influences = self._influences(rows, weights)
            return sums(shares(Q), influences)

        if self.cov == "HC3":
            squares, noise = np.sum(self.sample.scan(of_rows), axis=0)
            return np.column_stack([sizes * (sizes + 1) / 2 / squares, noise, 0 * noise])
        (squares, noise), design = (
            sums(self.summing @ shares(self.Q), self.sums),
            np.column_stack([self.constant, self.Q]),
        )
        hidden = [np.square(self.summing.multiply(self.Q @ axes[:, j]).tocsr() @ design).sum() for j in starts]
        return np.column_stack([sizes**2 / squares, noise, hidden])


def _products(rows: Floats) -> Floats:
    return rows.T @ rows
