"""A formula's terms as columns of numbers, for the training rows or any others."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints, lazy
from ..errors import SelectionError, count, listing
from .builder import Builder, Coding, Piece, make_builder
from .columns import Column, to_number
from .formula import MOST_COLUMNS, Term, too_many_columns
from .reader import Reader, not_finite
from .table import Table

MISSING_LEVEL = "(missing)"
_NUMBER = Coding(None, 1, None)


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
    def built(self) -> dict[int, Term]:
        """The terms that patsy builds, by position: all but the bare numeric columns, which are copied straight."""
        special = self.codings.keys() | self.reader.expressions.keys()
        return {t: term for t, term in enumerate(self.terms) if len(term) > 1 or term[0] in special}

    @lazy
    def builder(self) -> Builder:
        built, bare = tuple(self.built.values()), len(self.terms) - len(self.built)
        codings = {name: self.coding(name) for term in built for name in term}
        least = bare + sum(math.prod(codings[x].columns - bool(codings[x].levels) for x in term) for term in built)
        if least > MOST_COLUMNS:
            raise too_many_columns(least)
        # A term's coding depends on its margins, so bare columns that are margins are shown to patsy too.
        margins = tuple(term for t, term in enumerate(self.terms) if term[0] in codings and t not in self.built)
        factors = [name for name in self.reader.expressions if name in codings and codings[name].levels]
        contrasts = {name: self.reader.expressions[name].coding(name)[0] for name in factors}
        return make_builder(built, margins, self.intercept, codings, contrasts)

    @lazy
    def starts(self) -> Ints:
        widths = np.ones(len(self.terms) + 1, dtype=np.int64)
        for t, term in self.built.items():
            widths[t + 1] = len(self.builder.names[term])
        starts = widths.cumsum() - 1
        if starts[-1] > MOST_COLUMNS:
            raise too_many_columns(starts[-1])
        return starts

    def pieces(self, t: int) -> list[tuple[Piece, ...]]:
        """For each column of term t, the values that it multiplies."""
        return self.builder.pieces[self.built[t]] if t in self.built else [(Piece(self.terms[t][0], "", 0, None),)]

    @lazy
    def term_names(self) -> list[str]:
        return self._distinct(list(map(":".join, self.terms)), range(len(self.terms)), ())

    @lazy
    def column_names(self) -> list[str]:
        names = [term[0] for term in self.terms]
        for t in reversed(self.built):
            names[t : t + 1] = self.builder.names[self.built[t]]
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
        wanted = members.nonzero()[0].tolist()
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
        places = {self.built[t]: starts[t] for t in wanted if t in self.built} if self.built else {}
        values = {}
        for name in dict.fromkeys(itertools.chain.from_iterable(places)):
            column, undefined = reader.variable(table, name, rows)
            if undefined:
                raise not_finite(name, undefined)
            values[name] = self._values(name, column, failed, unseen)
        if places:
            self.builder.build(values, places, out)
        return failed

    def _values(self, name: str, column: Column, failed: Bools, unseen: str | None) -> Any:
        """A variable's numbers, or its codes among the training levels. It marks the rows that have `failed`."""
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
        return codes


def _loosely(label: Any) -> Any:
    number = None if isinstance(label, bool) else to_number(label)
    return str(label) if number is None else number


def not_rowwise(name: str, consequence: str) -> SelectionError:
    return SelectionError(
        f"The value of {name} in one row depends on the other rows, {consequence}. Use center(), standardize(), "
        "poly() or bs(), which remember what they learn, or make it a column of the frame."
    )
