"""A formula's terms as columns of numbers, for the training rows or any others."""

import itertools
import math
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..arrays import Bools, Floats, Ints, lazy
from ..errors import SelectionError, count, listing
from .columns import Column, to_number
from .formula import MOST_COLUMNS, Term, too_many_columns
from .reader import Reader, not_finite
from .table import Table

MISSING_LEVEL = "(missing)"
BLOCK = 2**18  # numbers that patsy builds at once


@dataclass(frozen=True)
class Coding:
    """How a variable other than a single complete number is encoded."""

    levels: tuple[Any, ...] | None
    width: int  # of a numeric variable, before its indicator
    fill: tuple[float, ...] | None  # what stands for a missing number; empty for a factor with a missing level

    @property
    def marks_missing(self) -> bool:
        return self.fill is not None

    @property
    def columns(self) -> int:
        return len(self.levels) if self.levels else self.width + self.marks_missing


_NUMBER = Coding(None, 1, None)


@dataclass(frozen=True)
class Piece:
    """One of the values that are multiplied to make a column."""

    variable: str
    suffix: str
    index: int
    contrast: Floats | None = field(compare=False)  # of a factor: its value at each level


class _Slot:
    """A patsy factor whose values are worked out already."""

    origin = None

    def __init__(self, variable: str, number: int) -> None:
        self.variable, self.number = variable, number

    def name(self) -> str:
        return f"v{self.number}"

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        return 0

    def eval(self, state: Any, data: dict[str, Any]) -> Any:
        return data[self.variable]


@dataclass(frozen=True)
class Encoding:
    response: str
    terms: list[Term]
    intercept: bool
    reader: Reader
    codings: dict[str, Coding]
    spelling: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    def coding(self, variable: str) -> Coding:
        return self.codings.get(variable, _NUMBER)

    @lazy
    def built(self) -> dict[int, Any]:
        """The patsy terms, by position, of all but the bare numeric columns, which are copied straight."""
        special = self.codings.keys() | self.reader.expressions.keys()
        terms = {t: term for t, term in enumerate(self.terms) if len(term) > 1 or term[0] in special}
        least = sum(
            math.prod(self.coding(x).columns - bool(self.coding(x).levels) for x in term) for term in terms.values()
        )
        if least + len(self.terms) - len(terms) > MOST_COLUMNS:
            raise too_many_columns(least + len(self.terms) - len(terms))
        names = dict.fromkeys(itertools.chain.from_iterable(terms.values()))
        slots = {name: _Slot(name, number) for number, name in enumerate(names)}
        return {t: patsy.Term([slots[name] for name in term]) for t, term in terms.items()}

    @lazy
    def info(self) -> Any:
        """patsy's coding of the built terms."""
        slots = {slot.variable: slot for term in self.built.values() for slot in term.factors}
        # A term's coding depends on its margins, so bare columns that are margins are shown to patsy too.
        margins = [
            patsy.Term([slots[term[0]]])
            for t, term in enumerate(self.terms)
            if t not in self.built and term[0] in slots
        ]
        sample: dict[str, Any] = {}
        for name in slots:
            coding, expression = self.coding(name), self.reader.expressions.get(name)
            contrast = expression.coding(name)[0] if expression and coding.levels else None
            sample[name] = (
                patsy.builtins.C(None, contrast, coding.levels) if coding.levels else np.zeros((1, coding.columns))
            )
        terms = [patsy.INTERCEPT] * self.intercept + margins + list(self.built.values())
        try:
            return patsy.design_matrix_builders([terms], lambda: iter([sample]), patsy.EvalEnvironment([]))[0]
        except (patsy.PatsyError, AttributeError, ValueError) as error:
            coded = listing([name for name in slots if name in self.reader.expressions and self.coding(name).levels])
            raise SelectionError(
                f"The contrast in {coded} does not suit its levels: {error}. Correct or remove it."
            ) from error

    @lazy
    def starts(self) -> Ints:
        widths = np.ones(len(self.terms) + 1, dtype=np.int64)
        for t, term in self.built.items():
            widths[t + 1] = sum(part.num_columns for part in self.info.term_codings[term])
        starts = np.cumsum(widths) - 1
        if starts[-1] > MOST_COLUMNS:
            raise too_many_columns(starts[-1])
        return starts

    def pieces(self, t: int) -> list[tuple[Piece, ...]]:
        """For each column of term t, the values that it multiplies."""
        if t not in self.built:
            return [(Piece(self.terms[t][0], "", 0, None),)]
        columns = []
        for part in self.info.term_codings[self.built[t]]:
            choices = []
            for slot in part.factors:
                coding, contrast = self.coding(slot.variable), part.contrast_matrices.get(slot)
                if contrast is not None:
                    suffixes, values = contrast.column_suffixes, list(contrast.matrix.T)
                else:
                    suffixes = [f"[{i}]" * (coding.width > 1) for i in range(coding.width)] + [
                        "[missing]"
                    ] * coding.marks_missing
                    values = [None] * len(suffixes)
                choices.append(
                    [Piece(slot.variable, x, i, value) for i, (x, value) in enumerate(zip(suffixes, values))]
                )
            columns += [chosen[::-1] for chosen in itertools.product(*choices[::-1])]  # patsy varies the first fastest
        return columns

    @lazy
    def term_names(self) -> list[str]:
        return self._distinct(list(map(":".join, self.terms)), range(len(self.terms)), ())

    @lazy
    def column_names(self) -> list[str]:
        names = [term[0] for term in self.terms]
        for t in reversed(self.built):
            names[t : t + 1] = [":".join(x.variable + x.suffix for x in pieces) for pieces in self.pieces(t)]
        return self._distinct(names, self.starts.tolist(), ("Intercept",))

    def _distinct(self, names: list[str], places: Any, taken: tuple[str, ...]) -> list[str]:
        """Quote any bare column whose name is also something else's."""
        if len({*names, *taken}) < len(names) + len(taken):
            bare = {
                places[t]
                for t in range(len(self.terms))
                if len(self.terms[t]) == 1 and (t not in self.built or not taken)
            }
            others = {*taken, *(name for j, name in enumerate(names) if j not in bare)}
            names = [f"Q({name!r})" if j in bare and name in others else name for j, name in enumerate(names)]
        return names

    def training(self, table: Table) -> tuple[Floats, Floats | None, Ints | None]:
        """[X y] on the rows in use, their weights, and their positions (None for all)."""
        rows = self.reader.rows(table)
        Z = np.empty((table.n if rows is None else len(rows), self.starts[-1] + 1))
        if len(Z):
            self._fill(table, rows, range(len(self.terms)), self.starts, Z, None)
        weights = None if self.reader.weights is None else self.reader.weight_of(table)
        return Z, weights if weights is None else weights.copy() if rows is None else weights[rows], rows

    def new_rows(self, table: Table, members: Bools, unseen: str) -> Floats:
        """The columns of some terms, on every row. A row that cannot be encoded is nan."""
        wanted = np.flatnonzero(members).tolist()
        variables = list(dict.fromkeys(name for t in wanted for name in self.terms[t]))
        for name in variables:
            if name in self.reader.expressions and not self.reader.expressions[name].rowwise:
                raise not_rowwise(name, "so new rows cannot be encoded as the training rows were")
        bare = [name for name in variables if name not in self.reader.expressions]
        for name in table.irregular(bare, None):
            if undefined := self.reader.variable(table, name, None)[1]:
                raise not_finite(name, undefined)
        starts = np.append(0, np.cumsum(np.diff(self.starts) * members))
        X = np.empty((table.n, starts[-1]))
        if table.n:
            X[self._fill(table, None, wanted, starts, X, unseen)] = np.nan
        return X

    def _fill(
        self, table: Table, rows: Ints | None, wanted: Any, starts: Ints, out: Floats, unseen: str | None
    ) -> Bools:
        """Write terms into `out`, and in training (no `unseen`) the response. Return the rows that failed."""
        reader = self.reader
        bare = [t for t in wanted if t not in self.built] if self.built else wanted
        names, targets = [self.terms[t][0] for t in bare], starts[bare]
        if unseen is None and self.response in reader.expressions:
            out[:, -1] = reader.variable(table, self.response, rows)[0].as_numbers(self.response).values.ravel()
        elif unseen is None:
            names, targets = [*names, self.response], np.append(targets, starts[-1])
        positions = table.positions(names)
        direct = table.numeric[positions]
        if reader.kinds:
            direct &= np.array([name not in reader.kinds for name in names], dtype=bool)
        table.copy_numbers(positions[direct], rows, out, targets[direct])
        for i in np.flatnonzero(~direct).tolist():
            out[:, targets[i]] = reader.column(table, names[i]).take(rows).as_numbers(names[i]).values

        failed = np.zeros(len(out), dtype=bool)
        terms = {self.built[t]: t for t in wanted if t in self.built}
        if not terms:
            return failed
        info = self.info
        if len(terms) + self.intercept < len(info.terms):
            info = _subset(info, terms)
        values = {}
        for slot in info.factor_infos:
            column, undefined = reader.variable(table, slot.variable, rows)
            if undefined:
                raise not_finite(slot.variable, undefined)
            values[slot.variable] = self._values(slot.variable, column, failed, unseen)
        runs = [(info.term_slices[term], starts[t]) for term, t in terms.items()]
        step = max(64, BLOCK // len(info.column_name_indexes))
        for first in range(0, len(out), step):
            part = values if len(out) <= step else {name: value[first : first + step] for name, value in values.items()}
            block = np.asarray(patsy.build_design_matrices([info], part, NA_action=_KEEP_ALL)[0])
            for source, start in runs:
                out[first : first + step, start : start + source.stop - source.start] = block[:, source]
        return failed

    def _values(self, name: str, column: Column, failed: Bools, unseen: str | None) -> Any:
        """A variable as patsy takes it. Rows that cannot be encoded are marked in `failed`."""
        coding = self.coding(name)
        if coding.levels is None:
            column = column.as_numbers(name)
            missing, values = column.missing, column.values.reshape(len(failed), -1)
            if coding.fill is not None:
                return np.column_stack([np.where(missing[:, None], coding.fill, values), missing])
            failed |= missing
            return np.zeros((len(failed), coding.width)) if missing.all() else values
        column, places = column.as_factor(), dict(zip(coding.levels, itertools.count()))
        lookup = [places.get(label, -2) for label in column.labels]
        if -2 in lookup:  # the same level may arrive as 2 in one frame and "2" in another
            places = {_loosely(label): place for label, place in places.items()}
            lookup = [
                known if known >= 0 else places.get(_loosely(label), -2) for known, label in zip(lookup, column.labels)
            ]
        codes = np.array([*lookup, coding.levels.index(MISSING_LEVEL) if coding.marks_missing else -1])[column.values]
        if codes.min() < 0:
            if unseen != "nan" and (strangers := np.unique(column.values[codes == -2]).tolist()):
                raise SelectionError(
                    f"{name} has {count(len(strangers), 'level')} that the training rows lacked: "
                    f"{listing([repr(column.labels[code]) for code in strangers])}. Recode them, or pass "
                    'unseen="nan" to get NaN in those rows.'
                )
            failed |= codes < 0
            codes = np.maximum(codes, 0)
        return pd.Categorical.from_codes(
            codes, dtype=pd.CategoricalDtype(pd.Index(coding.levels, dtype=object)), validate=False
        )


class _KeepAll(patsy.NAAction):
    """Missing values are dealt with before patsy sees a row, so it need not look for them."""

    def is_numerical_NA(self, values: Any) -> Any:
        return None

    def handle_NA(self, values: Any, is_NAs: Any, origins: Any) -> Any:
        return values


_KEEP_ALL = _KeepAll()


def _subset(info: Any, terms: Any) -> Any:
    """Some of a design's terms, coded as they are in the whole."""
    names = info.column_names
    return patsy.DesignInfo(
        [name for term in terms for name in names[info.term_slices[term]]],
        {slot: info.factor_infos[slot] for term in terms for slot in term.factors},
        OrderedDict((term, info.term_codings[term]) for term in terms),
    )


def _loosely(label: Any) -> Any:
    number = None if isinstance(label, bool) else to_number(label)
    return str(label) if number is None else number


def not_rowwise(name: str, consequence: str) -> SelectionError:
    return SelectionError(
        f"The value of {name} in one row depends on the other rows, {consequence}. Use center(), standardize(), "
        "poly() or bs(), which remember what they learn, or make it a column of the frame."
    )
