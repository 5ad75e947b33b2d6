"""Everything that a `Selection` knows, for the modules that present or extend it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints, lazy
from ..data import Dataset, Design, Rows, Splits, from_option
from ..design import as_items
from ..errors import SelectionError
from ..linalg import Terms
from ..methods import Method
from ..models.components import importance
from ..models.model import CENTRE, Average, Model
from ..problems import CRITERIA, LeastSquares, Likelihood, Problem
from ..runtime import jobs
from .notes import criterion_notes, dependency_notes, family_notes, search_notes, separation_notes
from .options import check_family
from .procedure import Outcome, Procedure, run
from .reporting import reported_model

Running = tuple[int | None, bool | None]  # n_jobs and progress
LARGE = 2 * 10**6  # numbers in a design, from which one library call may take a second


def prepare(procedure: Procedure, dataset: Dataset, include: Any) -> tuple[Procedure, Terms]:
    """The procedure for these rows, and the terms that it chooses among."""
    check_family(procedure, dataset.design.encoding.family)
    method, unpenalised = procedure.method.for_terms(dataset.term_names)
    terms = dataset.terms([*as_items(include), *unpenalised], method.subsets, method.split_factors)
    return replace(procedure, method=method).for_rows(terms, dataset.sample), terms


def problem_of(design: Design, purpose: str) -> Problem:
    if design.sample is None:
        raise SelectionError(f"{purpose} needs the training rows, which this fit no longer has. Call select() again.")
    if design.encoding.family.is_gaussian:
        return LeastSquares(design.sample, design.encoding.intercept)
    return Likelihood.of(design.sample.in_memory(purpose), design.encoding.intercept, design.encoding.family)


def select_and_fit(
    design: Design,
    terms: Terms,
    procedure: Procedure,
    splits: Splits | None,
    running: Running,
    earlier: Outcome | None = None,
) -> "Result":
    """Run the procedure on the design's rows, and fit the model that it chooses."""
    problem = problem_of(design, "choose()")

    def search_and_fit() -> tuple[Outcome, Model]:
        outcome = run(procedure, problem, terms, splits, earlier)
        return outcome, reported_model(procedure, problem, terms, outcome)

    is_long = problem.sample.n * terms.starts[-1] > LARGE
    outcome, model = jobs.interruptibly(search_and_fit) if is_long else search_and_fit()
    path = outcome.path
    assert path.loss is not None
    if "deviance" not in path.details:
        path = replace(path, details=path.details | problem.columns_for_table(path, path.loss))
        outcome = replace(outcome, path=path)
    notes = (
        *design.notes,
        *dependency_notes(problem.moments, design.encoding, outcome.plan.rank),
        *criterion_notes(procedure, terms, problem.sample),
        *search_notes(procedure.choice, outcome),
        *procedure.method.notes(outcome.path, outcome.plan),
        *family_notes(procedure, problem.sample, design.encoding, model, outcome.path.df[outcome.row]),
        *separation_notes(terms, model.separated),
    )
    return Result(design, terms, procedure, splits, outcome, model, notes, running)


@dataclass(frozen=True, eq=False)
class Result:
    design: Design
    terms: Terms
    procedure: Procedure
    splits: Splits | None  # None stands for the default folds
    outcome: Outcome
    model: Model
    notes: tuple[str, ...]
    running: Running
    kept: dict[str, Any] = field(
        default_factory=dict
    )  # what later calls have worked out from the rows, as plain values

    @property
    def method(self) -> Method:
        return self.procedure.method

    @property
    def criterion(self) -> str | None:
        return self.procedure.choice.criterion

    @property
    def average(self) -> Average | None:
        """The average over the path, if that is what is reported."""
        return self.outcome.path.average if self.procedure.choice.is_open else None

    @property
    def is_subset(self) -> bool:
        """Whether the reported model is one unshrunk fit of some terms."""
        return self.method.subsets and self.average is None

    @property
    def fit_name(self) -> str:
        return "rss" if self.model.family.is_gaussian else "deviance"

    @property
    def scheme(self) -> Splits:
        return self.splits or from_option(
            min(10, self.design.groups or self.model.n), self.model.n, self.procedure.seed
        )

    def describe_folds(self, splits: Splits | None = None) -> str:
        """By default, its own."""
        splits = splits or self.scheme
        is_dealt = self.design.groups is not None and splits.kind in ("folds", "holdout")
        return splits.describe() + (" within groups" if splits.within_groups else " of whole groups") * is_dealt

    def problem(self, purpose: str) -> Problem:
        return problem_of(self.design, purpose)

    def rows(self, purpose: str) -> Rows:
        return self.problem(purpose).sample.in_memory(purpose)

    def keep(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self.kept:
            self.kept[name] = compute()
        return self.kept[name]

    def without_rows(self) -> "Result":
        splits = self.splits and replace(self.splits, labels=None, pairs=None)
        return replace(self, design=replace(self.design, sample=None, index=None), splits=splits)

    @lazy
    def members(self) -> Bools:
        return self.members_of(self.row) if self.average is None else self.average.importance > 0

    def members_of(self, row: int) -> Bools:
        """The terms of a reported row."""
        return self.outcome.path.members_of(self.reported[row], self.terms)

    @lazy
    def reported(self) -> Ints:
        """The rows of the path that are within max_size."""
        return np.flatnonzero(self.procedure.choice.within_limit(self.outcome.path))

    @property
    def row(self) -> int:
        """The chosen model's place among the reported rows."""
        return int(np.searchsorted(self.reported, self.outcome.row))

    @lazy
    def leading_rows(self) -> Ints:
        """The reported rows that form one sequence: the best of each size, or those of the chosen variant."""
        path = self.outcome.path
        leading = np.ones(len(path), dtype=bool) if path.runner_up is None else ~path.runner_up
        if path.variant is not None:
            leading &= path.variant == path.variant[self.outcome.row]
        return np.flatnonzero(leading[self.reported])

    @lazy
    def optima(self) -> dict[str, int]:
        """The reported row that is best by each criterion that has values."""
        optima, columns = {}, self.path_columns
        for name in ("cv", *CRITERIA[::-1]):
            if name in columns and (name != "ebic" or name == self.criterion) and np.isfinite(columns[name]).any():
                values = -columns[name] if name == "adj_r2" else columns[name]
                best = int(np.nanargmin(values))
                optima[name] = self.row if np.isclose(values[self.row], values[best], 1e-12, 0) else best
        return optima

    def names(self, columns: Ints) -> list[str]:
        names = self.design.encoding.column_names
        return [names[j] for j in columns.tolist()]

    def term_names(self, members: Bools) -> list[str]:
        return [self.terms.names[t] for t in members.nonzero()[0].tolist()]

    @lazy
    def path_columns(self) -> dict[str, Any]:
        """The user's table of the reported rows."""
        path, validation = self.outcome.path, self.outcome.validation
        assert path.loss is not None
        criteria, is_gaussian = self.outcome.plan.criteria, self.model.family.is_gaussian
        columns: dict[str, Any] = {"model_size": path.size, "df": path.df, self.fit_name: path.loss}
        columns.update(criteria.table(path.loss, path.df))
        if "aic" not in self.method.criteria:
            columns.update(dict.fromkeys(columns.keys() & {"df", *CRITERIA}, np.full(len(path), np.nan)))
        if validation:
            columns.update(cv=validation.mean, cv_se=validation.error)
        columns.update(path.details, **{self.method.variant: path.variant})
        columns.update(penalty=path.penalty, proven=path.proven)
        if path.bound is not None:
            columns.update({"rss_bound": path.bound} if is_gaussian else {"llf_bound": criteria.llf(path.bound)})
        rows = slice(None) if len(self.reported) == len(path) else self.reported
        return {name: values[rows] for name, values in columns.items() if values is not None}

    def path_table(self) -> pd.DataFrame:
        table, members = pd.DataFrame(self.path_columns), self.outcome.path.members
        if members is not None:
            table["terms"] = _as_tuples(members[self.reported], self.terms.names)
        return table

    @property
    def column_scale(self) -> Floats:
        """What the method divides each column by."""
        spreads = self.model.spreads[:-1]
        return np.where((spreads > 0) & self.method.standardize, spreads, 1.0)

    def vip(self) -> pd.Series:
        free, loss = self.terms.columns(~self.terms.forced), self.outcome.path.loss
        assert loss is not None
        explained = np.maximum(-np.diff(loss[: self.outcome.row + 1]), 0)
        return pd.Series(importance(self.model, free, self.column_scale, explained), self.names(free), name="vip")

    def on_all_columns(self, values: Floats) -> pd.Series:
        """Values for the intercept and the path's columns, with zero for the others."""
        first = ["Intercept"] * self.terms.intercept
        known = pd.Series(values, first + self.names(self.outcome.path.columns))
        return known.reindex(first + self.design.encoding.column_names, fill_value=0.0)

    @property
    def params(self) -> pd.Series:
        model, first = self.model, int(self.terms.intercept)
        values = np.append([model.intercept or 0.0] * first, model.slopes)
        return pd.Series(values, ["Intercept"] * first + self.names(model.columns))

    def coef_path(self) -> pd.DataFrame:
        path, model, first = self.outcome.path, self.model, int(self.terms.intercept)
        coefs = np.zeros((len(self.reported), first + len(model.means) - 1))
        coefs[:, first + path.columns] = path.coefs[self.reported]
        if first:
            centres = (
                model.means[-1]
                if model.family.is_gaussian or path.nuisance is None
                else path.nuisance[self.reported, CENTRE]
            )
            coefs[:, 0] = centres - coefs[:, 1:] @ model.means[:-1]
        if self.average is None:
            coefs[self.row] = 0
            coefs[self.row, np.append(np.arange(first), first + model.columns)] = self.params
        return pd.DataFrame(coefs, columns=["Intercept"] * first + self.design.encoding.column_names, copy=False)


def _as_tuples(members: Bools, names: list[str]) -> np.ndarray:
    """Each row's names. Among very many rows, runs of a dozen terms repeat, and each run is spelled only once."""
    step, tuples = 12 if len(members) > 2**12 else len(names) + 1, None
    for first in range(0, len(names) + 1, step):
        part, rows = members[:, first : first + step], slice(None)
        if step == 12:
            _, firsts, rows = np.unique(part @ 2 ** np.arange(part.shape[1]), return_index=True, return_inverse=True)  # type: ignore[assignment]
            part = part[firsts]
        labels = np.array(names[first : first + step], dtype=object)
        spelled = np.fromiter((tuple(labels[held].tolist()) for held in part), object, len(part))[rows]
        tuples = spelled if tuples is None else tuples + spelled
    return np.asarray(tuples)
