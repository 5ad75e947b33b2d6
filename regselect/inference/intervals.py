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

from ..arrays import Floats, Ints
from ..data import Folds, Sample, Splits
from ..design import least_squares_only
from ..errors import SelectionError, check_choice, check_number, listing, warn
from ..linalg import Moments, Terms, in_turn
from ..models.model import Model
from ..problems import Problem
from ..runtime import jobs
from ..tuning import Outcome, Result, check_selects_terms, rerun_on, run
from . import truncated

T = TypeVar("T")

COLUMNS = ["coef", "p_value", "lower", "upper"]
# Where the line is probed, in standard errors: finely around the estimate and around zero, then outwards.
_NEAR = np.concatenate([np.arange(0.15, 3.1, 0.15), np.arange(3.3, 6, 0.3), [7, 9, 12, 17, 25, 40, 100, 300, 1e3, 1e4]])
_AROUND_ZERO = np.arange(-6, 6.1, 0.25)


def infer(result: Result, level: float, how: str) -> pd.DataFrame:
    check_number("level", level, 0, 1)
    check_choice("how", how, ("conditional", "split"))
    check_selects_terms(result, "inference()")
    if how == "conditional" and not result.model.family.is_gaussian:
        raise least_squares_only("Conditional inference", result.model.family, 'Use inference(how="split").')
    columns, table = _conditional(result, level) if how == "conditional" else _split(result, level)
    return pd.DataFrame(np.reshape(table, (-1, 4)), result.names(columns), COLUMNS)


class _Moved(Sample):
    """A sample whose response has had X slopes added to it. The folds stay as they are."""

    def __init__(self, sample: Sample, folds: list[tuple[Moments, Moments]], slopes: Floats) -> None:
        super().__init__(sample.moments.shifted(slopes))
        self.sample, self.pairs, self.slopes = sample, folds, slopes

    def folds(self, splits: Splits) -> Folds[Moments]:
        pairs, slopes = self.pairs, self.slopes
        return Folds(len(pairs), lambda i: (pairs[i][0].shifted(slopes), pairs[i][1].shifted(slopes)))

    def scan(self, function: Callable[[Floats, Floats], T], splits: Splits | None = None) -> list[T]:
        slopes = self.slopes

        def moved(rows: Floats, weights: Floats) -> T:
            rows[:, -1] += rows[:, :-1] @ slopes
            return function(rows, weights)

        return self.sample.scan(moved, splits)


def _model_columns(outcome: Outcome, terms: Terms) -> Ints:
    members = outcome.path.members
    return outcome.path.slopes(outcome.row)[0] if members is None else terms.columns(members[outcome.row])


def _unshrunk(problem: Problem, columns: Ints) -> Model:
    """The ordinary fit on those of the columns that are independent."""
    return problem.fit(columns[np.sort(in_turn(problem.moments.take(columns), problem.intercept).basis)])


def _conditional(result: Result, level: float) -> tuple[Ints, list[list[float]]]:
    problem, terms, sigma2 = result.problem("inference()"), result.terms, result.outcome.plan.criteria.sigma2
    if math.isnan(sigma2):
        raise SelectionError(
            f"inference() needs the noise variance, and with {result.model.n} rows the full model leaves nothing to "
            'estimate it from. Pass sigma2= to select(), or use inference(how="split").'
        )
    sample, splits, moments = problem.sample, result.scheme, problem.moments
    procedure = result.procedure.for_rerun(terms, sample.n, result.outcome, exact=True)
    chosen = _model_columns(result.outcome, terms)
    if result.outcome.is_unproven and not np.array_equal(
        _model_columns(run(procedure, problem, terms, splits), terms), chosen
    ):
        raise SelectionError(
            "This model came from a search that time_limit cut short, so it cannot be repeated exactly. "
            'Pass time_limit=0 to select() for local search alone, or use inference(how="split").'
        )
    folds = sample.folds(splits) if procedure.tuned else None
    pairs = [folds.fold(i) for i in range(folds.count)] if folds else []
    model = _unshrunk(problem, result.model.columns)
    assert model.covariance_root is not None
    columns, coefs, covariance = model.columns, model.slopes, model.covariance_root @ model.covariance_root.T

    def one(j: int) -> list[float]:
        error, direction = math.sqrt(sigma2 * covariance[j, j]), np.zeros(moments.p)
        direction[columns] = covariance[j] * (error / covariance[j, j])

        def same_model(distance: float) -> bool:
            jobs.checkpoint()
            try:
                outcome = run(procedure, problem.on(_Moved(sample, pairs, distance * direction)), terms, splits)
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

    return columns, jobs.each(one, range(len(columns)), threaded=moments.p > 60, label="Inference", unit="coefficients")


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


def _split(result: Result, level: float) -> tuple[Ints, Floats]:
    purpose = 'inference(how="split")'
    rows, choice = result.rows(purpose), result.procedure.choice
    first, second = rows.halves(result.procedure.seed, 2)
    # The model must leave the second half degrees of freedom to test with.
    most = min(max(len(second) - 3, 0), len(second) if choice.max_size is None else choice.max_size)
    outcome = rerun_on(result, replace(result.procedure, choice=replace(choice, max_size=most)), first, purpose)
    tested = result.problem(purpose).on(rows.take(second))
    model = _unshrunk(tested, _model_columns(outcome, result.terms))
    assert model.covariance_root is not None
    columns, coefs = model.columns, model.slopes
    variance = max(model.dispersion, tested.moments.floor / model.df_resid) if tested.is_quadratic else model.dispersion
    errors = np.linalg.norm(model.covariance_root[len(model.covariance_root) - len(columns) :], axis=1) * math.sqrt(
        variance
    )
    errors[np.isin(columns, unbounded := tested.unbounded(columns))] = np.inf
    if len(unbounded):
        warn(f"The rows that test the model are separated by {listing(result.names(unbounded))}, which get no bounds.")
    margin = model.quantile(level) * errors
    return columns, np.column_stack([coefs, model.p_values(coefs / errors), coefs - margin, coefs + margin])
