"""p-values and intervals that allow for the selection.

A chosen coefficient is eta'y. Moving y along eta changes that coefficient and nothing independent of it,
so given everything else, the coefficient is normal, truncated to where the same model is chosen. That
region is found by rerunning the whole selection at points along the line.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from . import truncated, work
from .arrays import Floats, Ints
from .errors import SelectionError, check_choice, check_number
from .factor import Factor
from .methods.best import Best
from .methods.penalised import Penalised
from .procedure import Outcome, Procedure, run
from .refit import independent_columns, least_squares
from .sample import Folds, Sample
from .splits import Splits
from .stability import check_selects_terms, rerun_on
from .state import State
from .terms import Terms
from .walker import by_column

T = TypeVar("T")

COLUMNS = ["coef", "p_value", "lower", "upper"]
# Where the line is probed, in standard errors: finely around the estimate and around zero, then outwards.
_NEAR = np.concatenate([np.arange(0.15, 3.1, 0.15), np.arange(3.3, 6, 0.3), [7, 9, 12, 17, 25, 40, 100, 300, 1e3, 1e4]])
_AROUND_ZERO = np.arange(-6, 6.1, 0.25)


def infer(state: State, level: float, how: str) -> pd.DataFrame:
    check_number("level", level, 0, 1)
    check_choice("how", how, ("conditional", "split"))
    check_selects_terms(state, "inference()")
    columns, table = _conditional(state, level) if how == "conditional" else _split(state, level)
    return pd.DataFrame(np.reshape(table, (-1, 4)), state.names(columns), COLUMNS)


class _Moved(Sample):
    """A sample whose response has had X slopes added to it. The folds stay as they are."""

    def __init__(self, sample: Sample, folds: list[tuple[Factor, Factor]], slopes: Floats) -> None:
        self.n, self.sample, self.pairs, self.slopes = sample.n, sample, folds, slopes
        self.moved = sample.factor.shifted(slopes)

    @property
    def factor(self) -> Factor:
        return self.moved

    def full_model(self, intercept: bool) -> tuple[int, float]:
        return self.sample.full_model(intercept)  # the move lies in the span of X

    def folds(self, splits: Splits) -> Folds:
        return Folds(
            len(self.pairs),
            lambda i: (self.pairs[i][0].shifted(self.slopes), self.pairs[i][1].shifted(self.slopes)),
        )

    def scan(self, function: Callable[[Floats, Floats], T], splits: Splits | None = None) -> list[T]:
        slopes = self.slopes

        def moved(rows: Floats, weights: Floats) -> T:
            rows[:, -1] += rows[:, :-1] @ slopes
            return function(rows, weights)

        return self.sample.scan(moved, splits)


def _model_columns(outcome: Outcome, terms: Terms) -> Ints:
    members = outcome.path.members
    return outcome.path.slopes(outcome.row)[0] if members is None else terms.columns(members[outcome.row])


def _independent(factor: Factor, terms: Terms, columns: Ints) -> Ints:
    members = np.zeros(factor.p, dtype=bool)
    members[columns] = True
    return independent_columns(factor, by_column(factor.p, terms.intercept), members)


def _conditional(state: State, level: float) -> tuple[Ints, list[list[float]]]:
    sample, terms, sigma2 = state.sample("inference()"), state.terms, state.outcome.goal.criteria.sigma2
    if math.isnan(sigma2):
        raise SelectionError(
            f"inference() needs the noise variance, and with {state.n} rows the full model leaves nothing to "
            'estimate it from. Pass sigma2= to select(), or use inference(how="split").'
        )
    if "rss_bound" in state.outcome.path.extra:
        raise SelectionError(
            "This search was cut short by time_limit, so it cannot be repeated exactly. "
            'Raise time_limit, or use inference(how="split").'
        )
    procedure, factor = _essential(state.procedure), sample.factor
    splits = state.scheme if procedure.tuned else None
    folds = sample.folds(splits) if splits else None
    pairs = [folds.fold(i) for i in range(folds.count)] if folds else []
    chosen = _model_columns(state.outcome, terms)
    columns = _independent(factor, terms, state.fit.columns)
    coefs, inverse_root, _, _ = least_squares(factor, factor.root[:, columns])
    covariance = inverse_root @ inverse_root.T

    def one(j: int) -> list[float]:
        error, direction = math.sqrt(sigma2 * covariance[j, j]), np.zeros(factor.p)
        direction[columns] = covariance[j] * (error / covariance[j, j])

        def same_model(distance: float) -> bool:
            work.checkpoint()
            try:
                outcome = run(procedure, _Moved(sample, pairs, distance * direction), terms, splits)
            except SelectionError:  # there, no model has the size that was asked for
                return False
            return np.array_equal(_model_columns(outcome, terms), chosen)

        region = _region(same_model, -coefs[j] / error)
        lower, upper = truncated.interval(level, region)
        return [
            coefs[j],
            truncated.p_value(-coefs[j] / error, region),
            coefs[j] + lower * error,
            coefs[j] + upper * error,
        ]

    return columns, work.each(one, range(len(columns)), threaded=factor.p > 60, label="Inference", unit="coefficients")


def _essential(procedure: Procedure) -> Procedure:
    """The procedure without the work that cannot change its choice."""
    method = procedure.method
    if isinstance(method, Best):
        method = replace(method, nbest=1, all_sizes=False, time_limit=None)
    if isinstance(method, Penalised) and procedure.penalty is not None:
        method = replace(method, penalty=procedure.penalty)
    single = isinstance(method, Penalised) and method.candidates == 1
    return replace(procedure, method=method, validate=False, criterion=None if single else procedure.criterion)


def _region(inside: Callable[[float], bool], zero: float) -> Floats:
    """The intervals of the line where `inside` holds. The estimate, at 0, is in one; `zero` is the null value."""
    others = np.concatenate([zero + _AROUND_ZERO, zero * np.array([0.25, 0.5, 0.75, 1.25, 1.5, 2, 3])])
    points = np.unique(np.concatenate([-_NEAR, [0.0], _NEAR, others[np.abs(others) > 6]]))
    flags = np.array([not point or inside(point) for point in points])
    changes = np.flatnonzero(flags[1:] != flags[:-1])
    nearest = changes[np.argsort(np.abs(points[changes] + points[changes + 1]))[:2]]
    edges = []
    for i in changes:
        low, high = points[i], points[i + 1]
        # The nearest edges decide the result, and are found to a small share of their distance.
        for _ in range(50 if i in nearest else 3):
            if high - low < 1e-6 * min(1.0, abs(low), abs(high)):
                break
            middle = (low + high) / 2
            low, high = (middle, high) if inside(middle) == flags[i] else (low, middle)
        edges.append((low + high) / 2)
    return np.reshape([-np.inf] * int(flags[0]) + edges + [np.inf] * int(flags[-1]), (-1, 2))


def _split(state: State, level: float) -> tuple[Ints, Floats]:
    purpose, terms = 'inference(how="split")', state.terms
    rows = state.sample(purpose).in_memory(purpose)
    order = np.random.default_rng([state.design.seed, 2]).permutation(rows.n)
    first, second = np.sort(order[: rows.n // 2]), np.sort(order[rows.n // 2 :])
    # The model must leave the second half degrees of freedom to test with.
    most = min(max(len(second) - 3, 0), len(second) if state.procedure.max_size is None else state.procedure.max_size)
    procedure = replace(state.procedure, max_size=most)
    columns = _model_columns(rerun_on(state, procedure, rows, first, purpose), terms)
    factor = rows.take(second).factor
    columns = _independent(factor, terms, columns)
    coefs, inverse_root, rss, _ = least_squares(factor, factor.root[:, columns])
    df = factor.n - len(columns) - terms.intercept
    errors = np.linalg.norm(inverse_root, axis=1) * math.sqrt(max(rss, factor.floor) / df)
    margin = stdtrit(df, 0.5 + level / 2) * errors
    return columns, np.column_stack([coefs, 2 * stdtr(df, -np.abs(coefs / errors)), coefs - margin, coefs + margin])
