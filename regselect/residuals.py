"""What predictions take from residuals: held-out intervals, and the way back from a transformed response."""

import ast
import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from .arrays import Floats
from .design import Encoding
from .errors import SelectionError
from .models.prediction import Inverse
from .runtime import jobs
from .tuning import Result, along, in_fold, nearest_rows

MOST_KEPT = 4001  # held-out residuals, or their quantiles
_BASES = {"log": math.e, "log1p": math.e, "log10": 10.0, "log2": 2.0}


def are_needed(result: Result) -> bool:
    """Whether prediction intervals come from held-out residuals, since the model's own would be too small."""
    if not result.model.family.is_gaussian or result.average is not None:
        return False
    return result.model.is_overfitted or not result.method.subsets


def held_out_residuals(result: Result) -> Floats:
    """In rising order, for rows of weight 1, with each fold's model at the chosen place on its path."""

    def compute() -> Floats:
        problem, outcome, splits = result.problem("A prediction interval"), result.outcome, result.scheme
        rows = result.rows("A prediction interval from held-out residuals")
        if splits.kind in ("loo", "holdout"):
            splits = rows.scheme(None, result.procedure.seed)
        folds = problem.folds(splits)
        method = result.method.for_folds(outcome.path, folds.count)
        started = jobs.clock()
        plan = replace(
            along(outcome.plan, outcome.path), started=started, deadline=started + result.method.most_seconds
        )

        def residuals(i: int) -> Floats:
            train, test = folds.fold(i)[0], rows.take(rows.sides(splits, i)[1])
            trial = in_fold(method, train, result.terms, plan)
            model = train.report(trial.only(nearest_rows(trial.position, outcome.path.position)[outcome.row]))
            return -model.linear(rows.Z[np.ix_(test.rows, model.columns)], less=test.y) * np.sqrt(
                test.own(rows.weights)
            )

        found = np.sort(np.concatenate(jobs.each(residuals, range(folds.count))))
        return found if len(found) <= MOST_KEPT else _quantiles(found, np.arange(1, MOST_KEPT + 1) / (MOST_KEPT + 1))

    return result.keep("held_out_residuals", compute)


def _quantiles(values: Floats, shares: Floats) -> Floats:
    """A new value falls below the k-th of n with the chance k / (n + 1)."""
    return np.quantile(values, shares, method="weibull")


def reach(result: Result, level: float) -> Floats:
    """What a prediction interval adds to the prediction. Beyond the last residuals, their tails are taken as normal."""
    residuals, tail = held_out_residuals(result), (1 - level) / 2
    ends, middle = _quantiles(residuals, np.array([tail, 1 - tail])), np.median(residuals)
    return middle + (ends - middle) * max(1.0, ndtri(tail) / ndtri(1 / (len(residuals) + 1)))


def transform_of(encoding: Encoding) -> tuple[str, str] | None:
    """The function that the response is of, and the text of its argument, if that can be undone."""
    expression = encoding.reader.expressions.get(encoding.response)
    tree = None if expression is None else expression.tree
    while expression and isinstance(tree, ast.Call) and expression.builtin(tree) == "I":
        tree = tree.args[0]
    if expression is None or not isinstance(tree, ast.Call) or len(tree.args) != 1 or tree.keywords:
        return None
    name = expression.builtin(tree) or ast.unparse(tree.func).partition("np.")[2]
    if name not in (*_BASES, "sqrt") or not encoding.family.is_gaussian:
        return None
    return name, type(expression)(ast.unparse(tree.args[0]), expression.columns, expression.scope).text(str)


def inverse(result: Result) -> Inverse | None:
    """Duan's smearing: the mean of the inverse, over the training residuals. None if the response is a bare column."""
    encoding, model = result.design.encoding, result.model
    if encoding.response not in encoding.reader.expressions and encoding.response not in encoding.reader.lags:
        return None
    if (transform := transform_of(encoding)) is None:
        raise SelectionError(
            f'which="original" undoes log, log1p, log2, log10 or sqrt in least squares, and the response is '
            f'{encoding.response}. Use which="mean".'
        )
    rate = math.log(_BASES[transform[0]]) if transform[0] in _BASES else None

    def sums(rows: Floats, weights: Floats) -> Floats:
        residuals = -model.linear(rows[:, model.columns], less=rows[:, -1])
        return np.array([residuals, residuals**2, np.exp((rate or 0.0) * residuals)]) @ weights / model.weight

    moments = result.keep("smearing", lambda: np.sum(result.problem('which="original"').sample.scan(sums), axis=0))
    return Inverse(transform[1], rate, float(transform[0] == "log1p"), *moments.tolist())
