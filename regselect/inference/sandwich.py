"""The covariance of a model's slopes: ordinary, robust to unequal variances (HC3), or robust to clusters."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Bools, Floats, Ints
from ..data import Rows, Sample
from ..errors import SelectionError
from ..linalg import Moments, in_turn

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
                'none. Pass sigma2= to select(), or use inference(how="split").'
            )
        self.df = self.spare if variance is None else math.inf
        self.variance = rss / self.spare if variance is None else variance
        self.meat = self.variance * np.eye(len(self.basis))
        if cov == "HC3":
            self.meat = sum(sample.scan(self._own_variances)) + self.meat * (moments.floor / rss)
        elif cov == "cluster":
            rows = sample.in_memory("Inference by clusters")
            assert isinstance(rows, Rows) and rows.groups is not None
            count, weights = int(rows.groups.max()) + 1, rows.own(rows.weights)
            self.Q, residuals = self._coordinates(rows.Z[rows.rows], weights)
            self.summing = sparse.csr_array((np.ones(rows.n), (rows.groups, np.arange(rows.n))))
            self.constant, sums = (
                np.sqrt(weights / moments.weight) * intercept,
                self.summing @ (self.Q * residuals[:, None]),
            )
            correction = count / max(count - 1, 1) * (rows.n - 1) / self.spare
            self.meat, self.df = correction * sums.T @ sums + self.meat * (moments.floor / rss), count - 1

    def _coordinates(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Some rows of Q, and their residuals."""
        moments, kept = self.sample.moments, np.append(self.basis, -1)
        Z = (rows[:, kept] - moments.origin[kept] - moments.offset[kept]) * np.sqrt(weights)[:, None]
        return Z[:, :-1] @ self.U, Z @ self.slopes

    def _own_variances(self, rows: Floats, weights: Floats) -> Floats:
        """A row that the model fits exactly shows no variance of its own, and is given the common one."""
        Q, residuals = self._coordinates(rows, weights)
        free = 1 - np.square(Q).sum(axis=1) - weights * (self.intercept / self.sample.moments.weight)
        spreads = np.where(free > 1e-8, residuals / np.maximum(free, 1e-8), math.sqrt(self.variance))
        Q *= spreads[:, None]
        return Q.T @ Q

    def contrasts(self, sets: list[Ints]) -> list[Contrast]:
        """For each set of places among the chosen columns."""
        axes = [np.linalg.qr(self.targets[:, places])[0] for places in sets]
        sizes = np.array([len(places) for places in sets])
        df, is_known = np.full(len(sets), float(self.df)), np.ones(len(sets), dtype=np.bool_)
        if self.cov != "nonrobust" and sets:
            own, is_known = self._effective(np.hstack(axes), sizes)
            is_few = (sizes > 1) | (own < min(FEW, min(self.df, self.spare) / 5))
            df = np.where(is_few, np.minimum(own, df), df)
        found = []
        for places, degrees, known in zip(sets, df.tolist(), is_known.tolist()):
            spread, moves = self.meat @ self.targets[:, places], np.zeros((self.sample.moments.p, len(places)))
            moves[self.basis] = self.U @ spread
            covariance = self.targets[:, places].T @ spread * (1 if known else np.nan)
            found.append(Contrast(covariance, moves, degrees, self.cov != "nonrobust"))
        return found

    def _effective(self, axes: Floats, sizes: Ints) -> tuple[Floats, Bools]:
        """Each set's degrees of freedom, as Satterthwaite's for equal variances; and whether its variance shows.

        It does not where the model fits away what its groups share, as for the dummy of one group.
        """
        starts = np.append(0, sizes.cumsum()[:-1])

        def shares(Q: Floats) -> Floats:
            return np.add.reduceat(np.square(Q @ axes), starts, axis=1)

        if self.cov == "HC3":
            parts = self.sample.scan(
                lambda rows, weights: np.square(shares(self._coordinates(rows, weights)[0])).sum(axis=0)
            )
            return sizes * (sizes + 1) / 2 / np.sum(parts, axis=0), np.ones(len(sizes), dtype=bool)
        design = np.column_stack([self.constant, self.Q])
        hidden = [np.square(self.summing.multiply(self.Q @ axes[:, j]).tocsr() @ design).sum() for j in starts]
        return sizes**2 / np.square(self.summing @ shares(self.Q)).sum(axis=0), np.array(hidden) < 0.8
