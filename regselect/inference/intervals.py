"""Three ways to allow for the selection, and the table that each gives."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..design import least_squares_only
from ..errors import SelectionError, check_choice, check_number, listing, warn
from ..linalg import in_turn, owners
from ..models.model import Model
from ..problems import Problem
from ..runtime import jobs
from ..tuning import Result, check_selects_terms, read_terms, rerun_on
from . import truncated
from .conditional import Line
from .double import Adjustment, select_controls
from .sandwich import Contrast, Sandwich

COLUMNS = ["coef", "p_value", "lower", "upper", "std_err", "joint_p_value"]
WHOLE_LINE = np.array([[-np.inf, np.inf]])


@dataclass(frozen=True)
class Inference:
    table: pd.DataFrame
    columns: Ints  # of its rows
    model: Model  # the unshrunk fit that was tested
    level: float
    how: str  # or "given", where nothing was selected
    cov: str
    groups: int | None  # among the rows that tested it
    adjustment: Adjustment | None  # of double selection


def usual_way(result: Result) -> str:
    """Conditioning, where it can be done."""
    can = result.model.family.is_gaussian and not math.isnan(result.outcome.plan.criteria.sigma2)
    return "conditional" if can or result.terms.forced.all() else "split"


def infer(result: Result, level: float, how: str, cov: Any, terms: Any, widest: float = math.inf) -> Inference:
    """A term of more columns than `widest` gets only its joint test."""
    check_number("level", level, 0, 1)
    check_choice("how", how, ("conditional", "split", "double"))
    cov, given = _read_cov(result, cov), result.terms.forced.all()
    if not given:
        check_selects_terms(result, "inference()")
    wanted = np.ones(len(result.terms), dtype=bool) if terms is None else read_terms(terms, result.terms)
    problem, columns = result.problem("inference()"), result.model.columns
    line, adjustment = None, None
    if how == "double":
        adjustment = select_controls(result, _treatments(result, None if terms is None else wanted))
        wanted, columns = adjustment.treatments, adjustment.columns
        if adjustment.left_out:
            warn(_left_out_warning(adjustment.left_out))
    elif how == "split":
        half, columns = _split(result)
        problem, columns = half, _independent(problem, columns)
    else:
        columns = _independent(problem, columns)
        if not given and not problem.is_quadratic:
            raise least_squares_only("Conditional inference", result.model.family, 'Use inference(how="split").')
        if not given and terms is not None and (absent := result.term_names(wanted & ~result.members)):
            raise SelectionError(f"{listing(absent)} is not in the chosen model. To test it, pass it as include=.")
        line = None if given else Line(result)

    model = problem.fit(_independent(problem, columns))
    spanning = model.columns if line is None else np.arange(problem.moments.p)
    sample = problem.sample if problem.is_quadratic else problem.scoring(model.as_fits())
    sandwich = Sandwich(sample, problem.intercept, model.columns, spanning, cov, _variance(result, model))
    places = np.flatnonzero(wanted[owners(result.terms.starts, model.columns)])
    places = places[np.argsort(model.columns[places])]
    table = _table(result, model, sandwich, line, places, level, widest, model.separated)
    shown = np.sort(columns[wanted[owners(result.terms.starts, columns)]])
    if len(model.columns) < len(columns):
        table = _without_confounded(result, problem, columns, table.reindex(result.names(shown)), shown)
    if adjustment is not None:
        table.attrs["controls"] = adjustment.controls
    groups = None if problem.sample.groups is None else int(problem.sample.groups.max()) + 1
    way = "given" if given and how == "conditional" else how
    return Inference(table, shown, model, level, way, cov, groups, adjustment)


def _left_out_warning(names: list[str]) -> str:
    return (
        f"Double selection leaves out {listing(names)}, which the chosen model has, so that the estimate is an average "
        "effect. To test how the effect varies, pass such terms as include= too."
    )


def _independent(problem: Problem, columns: Ints) -> Ints:
    """Those of the columns that the earlier ones do not span on the problem's rows."""
    return columns[np.sort(in_turn(problem.moments.take(columns), problem.intercept).basis)]


def _without_confounded(
    result: Result, problem: Problem, columns: Ints, table: pd.DataFrame, shown: Ints
) -> pd.DataFrame:
    """The table of the `shown` columns, with NaN for each slope that the testing rows cannot tell from others.

    Dropping one of some dependent columns gives the others a new meaning. If a half of the rows lacks the reference
    level, say, the other levels would be measured from the last. Their joint test still holds.
    """
    qr = in_turn(problem.moments.take(columns), problem.intercept)
    lost = np.zeros(len(shown), dtype=bool)
    for aliased, loadings in zip(*qr.dependencies()):
        involved = columns[np.append(qr.basis[loadings != 0], aliased)]
        is_involved = np.isin(shown, involved)
        lost |= is_involved
        term_of = owners(result.design.encoding.starts, involved)
        is_within_term = (term_of == term_of[0]).all()
        table.loc[is_involved, "joint_p_value"] = (
            table.loc[is_involved, "joint_p_value"].max() if is_within_term else np.nan
        )
    table.loc[lost, COLUMNS[:-1]] = np.nan
    if lost.any():
        warn(
            "The rows that test the model cannot tell these columns from the others, as when they lack a level, so "
            f"they have no estimate: {listing(result.names(shown[lost]))}."
        )
    return table


def _read_cov(result: Result, cov: Any) -> str:
    check_choice("cov", cov, (None, "HC3", "cluster", "nonrobust"))
    if cov == "cluster" and result.design.groups is None:
        raise SelectionError('cov="cluster" needs to know the clusters. Pass groups= to select().')
    return cov or ("cluster" if result.design.groups else "HC3" if result.procedure.sigma2 is None else "nonrobust")


def _variance(result: Result, model: Model) -> float | None:
    """That of a working residual, unless least squares is to estimate it."""
    return result.procedure.sigma2 if model.family.is_gaussian else model.dispersion


def _treatments(result: Result, named: Bools | None) -> Bools:
    treatments = result.terms.forced if named is None else named
    if not treatments.any() or (treatments & ~result.terms.forced).any():
        raise SelectionError('how="double" is for terms that are in every model. Pass the treatment as include=.')
    return treatments


def _split(result: Result) -> tuple[Problem, Ints]:
    """The rows that test, and the columns that the others chose."""
    purpose = 'inference(how="split")'
    rows, choice = result.rows(purpose), result.procedure.choice
    first, second = rows.halves(result.procedure.seed, 2)
    outcome, spare = rerun_on(result, result.procedure, first, purpose), max(len(second) - 3, 0)
    if outcome.path.size[outcome.row] > spare and not result.method.dense:  # it must leave degrees of freedom to test
        outcome = rerun_on(result, replace(result.procedure, choice=replace(choice, max_size=spare)), first, purpose)
    return result.problem(purpose).on(rows.take(second)), outcome.columns(result.terms)


def _table(
    result: Result,
    model: Model,
    sandwich: Sandwich,
    line: Line | None,
    places: Ints,
    level: float,
    widest: float,
    unbounded: Ints,
) -> pd.DataFrame:
    term_of = owners(result.design.encoding.starts, model.columns[places])
    families = [places[term_of == term] for term in np.unique(term_of)]
    singles = [family[[i]] for family in families if len(family) <= widest for i in range(len(family))]
    sets = singles + [family for family in families if len(family) > 1]
    contrasts, is_infinite = sandwich.contrasts(sets), np.isin(model.columns, unbounded)

    def test(i: int) -> list[float]:
        if is_infinite[sets[i]].any():
            return [math.nan, -math.inf, math.inf, math.inf]
        tester = _one_slope if i < len(singles) else _joint
        return tester(model.slopes[sets[i]], contrasts[i], line, level)

    with jobs.paced_by(line.probe()) if line else contextlib.nullcontext():
        results = jobs.each(test, range(len(sets)), threaded=line is not None, label="Inference", unit="tests")
    table = np.column_stack([model.slopes, np.full((len(model.slopes), 5), np.nan)])
    for held, values in zip(sets, results):
        if len(held) == 1:
            table[held, 1:5] = values
        table[held, 5] = values[0]
    if len(lost := [x[0] for x in singles if np.isnan(table[x[0], 1])]):
        cause = "separate the rows" if is_infinite[lost].all() else "rest on too few groups"
        warn(f"These columns {cause}, and have no p-value: {listing(result.names(model.columns[lost]))}.")
    return pd.DataFrame(table[places], result.names(model.columns[places]), COLUMNS)


def _one_slope(slope: Floats, contrast: Contrast, line: Line | None, level: float) -> list[float]:
    coef, error = float(slope[0]), math.sqrt(contrast.covariance[0, 0])
    if not error > 0:
        return [math.nan] * 4
    region = WHOLE_LINE if line is None else line.region(contrast.moves[:, 0] / error, -coef / error)
    lower, upper = truncated.interval(level, region, contrast.df)
    return [truncated.p_value(-coef / error, region, contrast.df), coef + lower * error, coef + upper * error, error]


def _joint(slopes: Floats, contrast: Contrast, line: Line | None, level: float) -> list[float]:
    """Wald's test, along the ray from zero through the estimates. A robust covariance makes it Hotelling's."""
    q, scale = len(slopes), np.sqrt(contrast.covariance.diagonal())
    df = contrast.df - (q - 1) * contrast.is_robust
    if not (scale > 0).all() or df < 1:
        return [math.nan]
    weighted = np.linalg.solve(contrast.covariance / scale / scale[:, None], slopes / scale) / scale
    length = math.sqrt(max(slopes @ weighted, 1e-300))
    region = WHOLE_LINE if line is None else line.region(contrast.moves @ weighted / length, -length, -length)
    factor = (df / contrast.df if df < math.inf else 1.0) / q
    return [truncated.joint_p_value(factor * length**2, factor * np.maximum(region + length, 0) ** 2, q, df)]
