"""A formula read against a frame, and the design that results: the rows that every method then shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Ints, lazy
from ..design import (
    Encoding,
    EncodingReport,
    Family,
    Formula,
    InMemory,
    Table,
    Term,
    check_coding_is_stable,
    check_values,
    label_key,
    learn,
    make_terms,
    not_a_term,
    parse,
    parse_terms,
    read_include,
    with_lags,
)
from ..errors import SelectionError, count
from ..linalg import Terms
from . import splits as schemes
from .sample import Rows, Sample
from .splits import Splits
from .weights import read_weights


@dataclass(frozen=True)
class Design:
    encoding: Encoding
    sample: Sample | None  # None once the data are removed
    index: pd.Index | None  # of the rows in use
    notes: tuple[str, ...]
    groups: int | None = None  # how many
    total_weight: float | None = None  # where weights count trials, cases or exposure


@dataclass(frozen=True)
class Request:
    """A formula read against a frame's columns, before any value is looked at."""

    formula: Formula
    table: Table  # of partitioned data, one without rows
    scope: Mapping[str, Any]
    weights: str | None
    groups: str | None
    fold_columns: list[str | None]  # for each value of cv=, the column of its fold labels
    among_numbers: bool  # whether the frame has a column of real numbers


@dataclass(frozen=True)
class Dataset:
    design: Design
    request: Request
    report: EncodingReport
    labelled: list[Splits | None]  # for each value of cv=, its scheme, if it gives labels

    @property
    def sample(self) -> Sample:
        assert self.design.sample is not None
        return self.design.sample

    def splits(self, which: int, cv: Any, seed: int) -> Splits:
        return self.labelled[which] or self.sample.scheme(cv, seed)

    def _read_terms(self, given: Any, split: bool) -> list[Term | str]:
        encoding, request = self.design.encoding, self.request

        def names() -> dict[str, Term | str]:
            dummies = {name: name for name in encoding.column_names} if split else {}
            return {**dummies, **dict(zip(encoding.term_names, encoding.terms))}

        def parse_item(text: str) -> list[Term]:
            return parse_terms(
                text, [term[0] for term in encoding.terms if len(term) == 1], request.table.position, request.scope
            )

        return read_include(given, names, parse_item, self.report.aside)

    @lazy
    def _names(self) -> tuple[set[str], dict[frozenset[str], str]]:
        encoding = self.design.encoding
        return set(encoding.term_names), dict(zip(map(frozenset, encoding.terms), encoding.term_names))

    def term_names(self, option: str, text: str) -> list[str]:
        """The terms that an option's text stands for, read as those of `include` are."""
        known, by_variables = self._names
        if text in known:
            return [text]
        try:
            return [by_variables[frozenset(term)] for term in self._read_terms(text, False)]
        except (SelectionError, KeyError):
            raise not_a_term(option, text, self.design.encoding.term_names) from None

    def terms(self, include: Any, subset: bool, split: bool) -> Terms:
        encoding = self.design.encoding
        terms = make_terms(encoding, self._read_terms(include, split), split)
        if subset and not split:
            check_coding_is_stable(encoding, terms)
        return terms


def load_in_memory(request: Request, missing: str | None, cvs: list[Any]) -> Dataset:
    table = with_lags(request.table, request.formula.lags)
    report = learn(request.formula, InMemory(table), table, request.weights, missing, request.among_numbers)
    encoding = report.encoding
    Z, w, rows = encoding.training(table)
    index = table.frame.index if rows is None else table.frame.index[rows]
    check_values(encoding.response, Z[:, -1], encoding.family)
    trials = encoding.outcomes(table, rows)[1] if request.formula.is_counted else None
    notes, total_weight = tuple(report.notes), None
    if w is not None and request.weights is not None and not encoding.family.has_free_dispersion:
        w, total_weight, more = read_weights(w, Z[:, -1], trials)
        notes += more
    labels = None if request.groups is None else _group_codes(table, request.groups, rows)
    known = {"offset": encoding.offset(table, rows), "trials": trials, "labels": labels, "source": (table.n, rows)}
    groups = None if labels is None else int(labels.max()) + 1
    design = Design(encoding, Rows.of(encoding, Z, w, **known), index, notes, groups, total_weight)
    labelled = [_labelled(table, name, cv, rows) for name, cv in zip(request.fold_columns, cvs)]
    table.memo.clear()  # on wide data it holds a copy of the frame
    return Dataset(design, request, report, labelled)


def read_request(
    formula: Any,
    frame: pd.DataFrame,
    scope: Mapping[str, Any],
    weights: Any,
    cvs: list[Any],
    family: Family,
    groups: Any = None,
) -> Request:
    """Arrays of weights, groups and fold labels become columns, so that rows are dropped from all alike."""
    table = Table(frame)
    added: dict[str, Any] = {}

    def column(option: str, value: Any) -> str:
        if isinstance(value, str) or np.isscalar(value):
            if str(value) not in table.position and option == "cv":
                raise SelectionError(
                    f'cv={value!r} is not a column of the data. Use a number of folds, "loo", a hold-out share, '
                    "fold labels or a splitter."
                )
            return table.names[table.positions([str(value)])[0]]
        name = option
        while name in table.position or name in added:
            name += "_"
        added[name] = _by_row(option, value, frame)
        return name

    weight_column = None if weights is None else column("weights", weights)
    fold_columns = [column("cv", cv) if schemes.is_labels(cv) else None for cv in cvs]
    group_column = None if groups is None else column("groups", groups)
    reserved = {name for name in [weight_column, group_column, *fold_columns] if name is not None}
    parsed = parse(formula, table.position, scope, reserved, family)
    among_numbers = any(pd.api.types.is_numeric_dtype(x.dtype) and x.dtype.kind != "b" for x in table.arrays)
    return Request(parsed, table.extended(added), scope, weight_column, group_column, fold_columns, among_numbers)


def _by_row(option: str, value: Any, frame: pd.DataFrame) -> Any:
    if np.ndim(value) != 1 or len(value) != len(frame):
        raise SelectionError(
            f"{option} must be a column name, or one value for each of the {len(frame):,} rows of data, "
            f"but has shape {np.shape(value)}. Count the rows before any are dropped."
        )
    if not isinstance(value, pd.Series):
        return np.asarray(value)
    if not value.index.equals(frame.index) and value.index.is_unique and frame.index.isin(value.index).all():
        if isinstance(value.index, pd.RangeIndex):
            raise SelectionError(
                f"{option} is a Series whose index is in another order than the data's, so it could be matched by "
                f"label or by position. Pass {option}.loc[data.index], or {option}.to_numpy()."
            )
        value = value.loc[frame.index]
    return value.array


def _labelled(table: Table, name: str | None, cv: Any, rows: Ints | None) -> Splits | None:
    if name is None:
        return None if rows is None else _by_position(cv, table.n, rows)
    codes = _codes(table, name, rows)
    check_labels(name, int(np.count_nonzero(codes < 0)))
    return schemes.from_labels(codes)


def _codes(table: Table, name: str, rows: Ints | None) -> Ints:
    """Each label's place in their order, or -1 where it is missing."""
    column = table.column(name).as_factor().take(rows)
    order = sorted(range(len(column.labels)), key=lambda code: label_key(column.labels[code]))
    return np.append(np.argsort(order), -1)[column.values]


def _group_codes(table: Table, name: str, rows: Ints | None) -> Ints:
    codes = _codes(table, name, rows)
    if absent := int(np.count_nonzero(codes < 0)):
        raise SelectionError(f"The group, {name!r}, is missing in {count(absent, 'row')}. Label them, or drop them.")
    if codes.min() == codes.max():
        raise SelectionError(f"The rows in use are all of one group. Check {name!r}, or leave out groups=.")
    return np.unique(codes, return_inverse=True)[1]


def later_splits(rows: Rows, index: pd.Index | None, cv: Any, seed: int) -> Splits:
    """The scheme for a value of `cv=` once the frame is gone. Labels may count its rows, or those used."""
    n, places = rows.source or (rows.n, None)
    if isinstance(cv, str) and cv != "loo":
        raise SelectionError(f"A fit does not keep the frame's other columns. Pass the labels: cv=data[{cv!r}].")
    if not schemes.is_labels(cv):
        return (places is not None and _by_position(cv, n, places)) or rows.scheme(cv, seed)
    if isinstance(cv, pd.Series) and index is not None and cv.index.is_unique and index.isin(cv.index).all():
        cv = cv.loc[index]
    is_whole = len(cv) != rows.n
    frame = pd.DataFrame({"cv": _by_row("cv", np.asarray(cv), pd.DataFrame(index=range(n if is_whole else rows.n)))})
    return _labelled(Table(frame), "cv", None, places if is_whole else None) or rows.scheme(None, seed)


def _by_position(cv: Any, n: int, rows: Ints) -> Splits | None:
    """Explicit positions, as in scikit-learn's PredefinedSplit, count all the n rows of the frame."""
    is_explicit = schemes.is_pairs(cv) or len(getattr(cv, "test_fold", ())) == n
    return schemes.from_option(cv, n, 0).within(rows, n) if is_explicit else None


def check_labels(name: str, absent: int) -> None:
    if absent:
        raise SelectionError(f"The fold label, {name!r}, is missing in {count(absent, 'row')}. Give every row a fold.")
