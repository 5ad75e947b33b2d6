"""Comparing methods on the same folds, with all selection and tuning nested inside them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .data import Dataset, Splits, callers_scope, listed, load
from .design import read_family
from .display.report import Grid, Paragraphs, Report, Reported, number, numbers, shorten
from .display.summary import describe_rows
from .errors import SelectionError
from .linalg import Terms
from .methods import METHODS
from .models.model import Fits
from .problems import Problem
from .runtime import jobs
from .saving.tables import SavedTables
from .selection import Selection
from .tuning import Procedure, as_inner, in_outer_folds, over_folds, prepare, problem_of, read_procedure, select_and_fit

BASELINES = ("full", "mean")
ROW_OPTIONS = ("family", "weights", "groups", "missing", "seed", "n_jobs", "progress")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Reported, SavedTables):
    """The result of `compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each label, best first: the nested cross-validation error ``mse`` (outside least squares, the
        mean ``deviance``) and its ``se``; ``diff``, its excess over the best, with the paired ``diff_se``;
        the ``model_size`` on all the rows; and a
        ``note`` that says why, if it could not run.
    fits : dict
        Each label's `Selection` on all the rows.
    best : str
        The label with the lowest error. It may be a baseline, ``"full"`` or ``"mean"``.
    """

    table: pd.DataFrame
    fits: dict[str, Selection]
    best: str
    description: str
    notes: list[str]

    @property
    def _error(self) -> str:
        return self.table.columns[0]

    def summary(self) -> Report:
        """The table, as text, HTML or LaTeX."""
        ran, heading = self.table.dropna(subset=self._error), self._error.replace("mse", "MSE")
        cells = [
            numbers(ran[name], digits) for name, digits in [(self._error, 5), ("se", 3), ("diff", 3), ("diff_se", 3)]
        ]
        rows = list(
            zip((shorten(str(x), 40) for x in ran.index), *cells, (f"{size:.0f}" for size in ran["model_size"]))
        )
        reasons = [f"{label}: {note}" for label, note in self.table["note"].items() if note]
        parts: list[Grid | Paragraphs] = [
            Paragraphs("", [self.description]),
            Grid("Prediction error", ["method", heading, "SE", "above best", "paired SE", "size"], rows, [0], chosen=0),
        ]
        parts += [
            Paragraphs(title, lines) for title, lines in [("Could not run", reasons), ("Notes", self.notes)] if lines
        ]
        return Report("Comparison of methods", parts)

    def plot(self, ax: Any = None) -> Any:
        """Draw each method's excess error over the best, with two paired standard errors. Return the axes."""
        from .display.drawing import BLUE, GREY, ORANGE, name_rows, row_axes

        ran = self.table.dropna(subset=self._error)
        ax = row_axes(ax, round(1.3 * len(ran)))
        ax.axvline(0, color=GREY, linewidth=1)
        # A baseline can be so far behind that the methods would all lie on zero, and then it is only pointed to.
        high = ran["diff"] + 2 * ran["diff_se"]
        reach = high[~ran.index.isin(BASELINES)].max()
        reach = reach if reach > 0 else ran["se"].iloc[0]
        is_near = (ran["diff"] <= 2 * reach) | (not reach > 0)
        right = max(high[is_near].max(), reach)
        for i, (label, row) in enumerate(ran.iterrows()):
            colour = ORANGE if label == self.best else GREY if label in BASELINES else BLUE
            if is_near[label]:
                ax.errorbar(row["diff"], i, xerr=2 * row["diff_se"], fmt="o", color=colour, capsize=3)
            else:
                ax.plot(right, i, ">", color=colour)
                ax.annotate(
                    number(row["diff"], 3),
                    (right, i),
                    (-8, 0),
                    textcoords="offset points",
                    ha="right",
                    va="center",
                    color=colour,
                    fontsize="small",
                )
        name_rows(ax, [str(label) for label in ran.index])
        ax.set_xlabel(
            f"mean {self._error.replace('mse', 'squared error')} above the best, with two paired standard errors"
        )
        return ax


@dataclass(frozen=True)
class _Entry:
    procedure: Procedure
    terms: Terms
    splits: Splits | None  # the inner folds, if they are not the default


def compare(
    formula: str, data: Any, methods: Iterable[str] | Mapping[str, Mapping[str, Any]], cv: Any = 10, **options: Any
) -> Comparison:
    """Estimate how well each method predicts, on the same folds.

    Each method selects and tunes within every fold's training rows, so no error is flattered by the choice
    that it judges. The full unpenalised model and the mean are added as baselines.

    Parameters
    ----------
    formula, data
        As in `select`.
    methods : list or dict
        Method names, or a dict from a label to that entry's options for `select`. The label stands for
        ``method`` if that is left out. An entry's own ``cv`` sets its inner folds.
    cv : int, str, array or splitter
        The outer folds, as in `select`.
    **options
        Options of `select` for all entries. A method's own option goes to the methods that take it.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from regselect.datasets import load_credit
    >>> result = compare("Balance ~ .", load_credit(), {"aic": {"method": "forward", "criterion": "aic"}, "pcr": {}})
    >>> sorted(result.table.index)
    ['aic', 'full', 'mean', 'pcr']
    """
    shared = {name: options.pop(name) for name in ROW_OPTIONS if name in options}
    entries = _read_entries(methods, options)
    seed, running = shared.get("seed", 0), (shared.get("n_jobs"), shared.get("progress"))
    includes = {label: entry.pop("include", None) for label, entry in entries.items()}
    family = read_family(shared.get("family", "gaussian"))
    procedures = {label: read_procedure(family, seed=seed, **entry) for label, entry in entries.items()}
    with jobs.job(*running):
        cvs = [listed(x) for x in (cv, *(entry.get("cv") for entry in entries.values()))]
        dataset = load(
            formula,
            data,
            callers_scope(),
            family,
            shared.get("weights"),
            shared.get("groups"),
            shared.get("missing"),
            cvs,
            seed,
        )
        outer = dataset.splits(0, cvs[0], seed)
        if outer.count < 2:
            raise SelectionError(
                "compare() needs two or more folds for its standard errors. Pass cv=10, or fold labels."
            )
        nested = as_inner(outer)
        ready, failures = {}, {}
        for i, label in enumerate(entries, start=1):
            try:
                inner = nested if cvs[i] is None else dataset.splits(i, cvs[i], seed)
                ready[label] = _Entry(*prepare(procedures[label], dataset, includes[label]), inner)
            except SelectionError as error:
                failures[label] = str(error)
        plain = dataset.terms((), subset=False, split=False)
        ready["full"] = _Entry(read_procedure(family, "backward", "aic"), replace(plain, forced=~plain.forced), None)
        ready["mean"] = _Entry(read_procedure(family, "forward", "aic", max_size=0), plain, None)
        return _compare(dataset, ready, failures, outer, running)


def _read_entries(methods: Any, options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not isinstance(methods, Mapping):
        methods = {
            name: {} for name in ([methods] if isinstance(methods, str) or not np.iterable(methods) else methods)
        }
    if not methods or not all(isinstance(entry, Mapping | str) for entry in methods.values()):
        raise SelectionError(
            'methods must be a list of names, or a dict such as {"small": {"method": "best", "max_size": 3}}.'
        )
    entries = {
        label: {"method": entry} if isinstance(entry, str) else {"method": label, **entry}
        for label, entry in methods.items()
    }
    for label, entry in entries.items():
        if label in BASELINES:
            raise SelectionError(f"The label {label!r} is that of a baseline, which is always added. Use another.")
        if clash := [name for name in ROW_OPTIONS if name in entry]:
            raise SelectionError(
                f"{clash[0]}= must be the same for every method. Pass it to compare(), not within {label!r}."
            )
    for name, value in options.items():
        takes = {method for method, kind in METHODS.items() if name in kind.option_names()}
        takers = [entry for entry in entries.values() if str(entry["method"]).lower() in takes]
        for entry in takers or entries.values():
            entry.setdefault(name, value)
    return entries


def _compare(
    dataset: Dataset, entries: dict[str, _Entry], failures: dict[str, str], outer: Splits, running: Any
) -> Comparison:
    design, problem = dataset.design, problem_of(dataset.design, "compare()")
    fits = {}
    with jobs.tracking("Comparison", len(entries), "fits") as advance:
        for label, entry in entries.items():
            try:
                fits[label] = Selection(select_and_fit(design, entry.terms, entry.procedure, entry.splits, running))
            except SelectionError as error:
                failures[label] = str(error)
            advance(1)
    results = {label: fit._result for label, fit in fits.items()}
    # Negative binomials differ in theta, so all their deviances are measured from one saturated model: that with the
    # theta of the best fit to all the rows.
    theta = max(fits.values(), key=lambda fit: fit.llf).theta

    def deviance(i: int, fit: Fits, train: Problem, test: Problem) -> float:
        return test.deviance(fit, train)[0] - test.saturated_loss(theta)

    nested = in_outer_folds(results, problem, outer, deviance)
    fits, failures = {label: fits[label] for label in nested.scores}, failures | nested.failures
    if "full" in failures:
        failures["full"] = "There are too many columns for the rows: the model would fit the training rows exactly."
    notes, errors = [*design.notes, *nested.notes], np.array(list(nested.scores.values())).T / nested.weights[:, None]
    mse, se = over_folds(errors, nested.weights, outer)
    diff, diff_se = over_folds(errors - errors[:, [np.argmin(mse)]], nested.weights, outer)
    sizes = [fit.size for fit in fits.values()]
    name = "mse" if problem.is_quadratic else "deviance"
    table = pd.DataFrame({name: mse, "se": se, "diff": diff, "diff_se": diff_se, "model_size": sizes}, list(fits))
    table = table.sort_values(name, kind="stable")
    table = table.reindex([*table.index, *failures])
    table["note"] = [failures.get(label, "") for label in table.index]
    rows = describe_rows(problem.sample.n, design.groups)
    description = f"{design.encoding.response}, {rows}; {outer.describe()}, with all tuning inside each fold."
    return Comparison(table, fits, table.index[0], description, notes)
