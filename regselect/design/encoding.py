"""A formula's terms as columns of numbers, for the training rows or any others."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints, lazy
from ..errors import SelectionError, count, listing, warn
from ..linalg import Block, Levels, owners
from ..runtime.memory import check_memory
from .builder import Builder, Coding, Piece
from .columns import Column, plain_label
from .family import Family
from .formula import MOST_COLUMNS, Term, too_many_columns
from .reader import Reader, not_finite, with_lags
from .table import Table

MISSING_LEVEL = "(missing)"
MISSING, UNSEEN = -1, -2  # codes
_NUMBER = Coding(None, 1, None)


@dataclass(frozen=True)
class Encoding:
    response: str
    terms: list[Term]
    intercept: bool
    reader: Reader
    codings: dict[str, Coding]
    spelling: dict[str, Any]
    offsets: tuple[str, ...]
    family: Family
    classes: tuple[Any, ...] | None  # of a binomial response that has labels; the second is the event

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
        contrasts = {name: self.contrast(name) for name in factors}
        return Builder(built, margins, self.intercept, codings, contrasts)

    def contrast(self, name: str) -> Any:
        """The contrast that the user gave to a factor."""
        expression, levels = self.reader.expressions[name], self.coding(name).levels or ()
        contrast = expression.coding(name)[0]
        if expression.builtin(expression.tree) != "relevel":
            return contrast
        place = Column("text", np.zeros(1), [plain_label(contrast.reference)]).among(levels)[0]
        if place < 0:
            raise SelectionError(f"{name} has no such level. Choose from {listing([repr(level) for level in levels])}.")
        return type(contrast)(levels[place])

    @lazy
    def levels(self) -> Levels | None:
        counts = {name: np.array(x.counts or [1] * x.columns, float) for name, x in self.codings.items() if x.levels}
        with_factor = {t: term for t, term in self.built.items() if not counts.keys().isdisjoint(term)}
        if not with_factor:
            return None
        places = {frozenset(term): t for t, term in enumerate(self.terms)}
        blocks, own, families = [], {}, {}
        for t, term in with_factor.items():
            blocks += self.builder.blocks(term, int(self.starts[t]))
            subsets = (frozenset(x) for size in range(len(term)) for x in itertools.combinations(term, size + 1))
            family = sorted(places[subset] for subset in subsets if subset in places)
            families[term] = np.concatenate([np.arange(self.starts[m], self.starts[m + 1]) for m in family])
            for m in family:
                if len(self.terms[m]) == 1:
                    bare = Block(int(self.starts[m]), self.terms[m], (1,), (None,))
                    own[self.terms[m][0]] = (
                        self.builder.blocks(self.terms[m], bare.first)[0] if m in self.built else bare
                    )
        return Levels(blocks, own, counts, families, self.intercept)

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
        """[X y] on the rows in use, their weights, and their positions (None for all).

        For least squares, y is less any offset. A binomial y is a share of the trials, which are in the weights.
        """
        reader, rows = self.reader, self.reader.rows(table)
        Z = np.empty((table.n if rows is None else len(rows), self.starts[-1] + 1))
        weights = (
            None if reader.weights is None else reader.weight_of(table)[slice(None) if rows is None else rows].copy()
        )
        if len(Z):
            self._fill(table, rows, range(len(self.terms)), self.starts, Z)
            Z[:, -1], trials = self.outcomes(table, rows)
            Z[:, -1] -= self.offset(table, rows) if self.family.is_gaussian else 0
            weights = weights if trials is None else trials if weights is None else weights * trials
        return Z, weights, rows

    def outcomes(self, table: Table, rows: Ints | None) -> tuple[Floats, Floats | None]:
        """The response as numbers, and the trials if it is a cbind()."""
        if self.classes is not None:
            column = self.reader.variable(table, self.response, rows)[0].as_factor()
            y = np.append(column.among(self.classes), np.nan)[column.values]
            if (y < 0).any():
                other = column.labels[column.values[np.argmax(y < 0)]]
                raise SelectionError(
                    f"{self.response} has the class {other!r}, where the fit knows {listing(self.classes)}."
                )
            return y, None
        values = self._numbers(table, self.response, rows).reshape(table.n if rows is None else len(rows), -1)
        if values.shape[1] == 1:
            return values[:, 0], None
        return values[:, 0] / values.sum(axis=1), values.sum(axis=1)

    def offset(self, table: Table, rows: Ints | None) -> Any:
        return sum(self._numbers(table, name, rows) for name in self.offsets)

    def _numbers(self, table: Table, name: str, rows: Ints | None) -> Floats:
        column, undefined = self.reader.variable(table, name, rows)
        if undefined:
            raise not_finite(name, undefined)
        return column.as_numbers(name).values.ravel()

    def variables(self, columns: Ints) -> list[str]:
        """Those that some columns are made from, and the offsets."""
        terms = (self.terms[t] for t in np.unique(owners(self.starts, columns)).tolist())
        return list(dict.fromkeys(itertools.chain(*terms, self.offsets)))

    def _table(self, frame: Any, variables: list[str]) -> Table:
        needed = self.reader.sources(variables) if self.reader.lags else ()
        return with_lags(Table(frame), {name: lag for name, lag in self.reader.lags.items() if name in needed})

    def new_outcomes(self, frame: Any) -> tuple[Floats, Floats | None, Floats | None]:
        """The response on every row of a frame, nan where it is missing; any weights that it has; and the trials."""
        table = self._table(frame, [self.response])
        y, trials = self.outcomes(table, None)
        weights = self.reader.weight_of(table) if self.reader.weights in table.position else None
        return y, weights if trials is None else trials if weights is None else weights * trials, trials

    def new_rows(self, frame: Any, columns: Ints, unseen: str, means: Floats) -> tuple[Floats, Any]:
        """Some columns on every row of a frame, and the offset. A row that cannot be encoded is nan.

        `means` are those of the training columns. Besides the user's choices, `unseen` may be "warn", for the mean.
        """
        reader, variables, members = self.reader, self.variables(columns), np.zeros(len(self.terms), dtype=bool)
        members[owners(self.starts, columns)] = True
        for name in variables:
            if name in reader.expressions and not reader.expressions[name].rowwise:
                raise not_rowwise(name, "so new rows cannot be encoded as the training rows were")
        table = self._table(frame, variables)
        for name in table.irregular([name for name in variables if name not in reader.expressions], None):
            if undefined := reader.variable(table, name, None)[1]:
                raise not_finite(name, undefined)
        starts = np.append(0, np.cumsum(np.diff(self.starts) * members))
        check_memory(8.0 * table.n * starts[-1], f"Predicting {table.n:,} rows", "Predict fewer at a time.")
        X = np.zeros((table.n, starts[-1]))
        if not table.n:
            return X[:, : len(columns)], 0
        values, read = self._fill(table, None, members.nonzero()[0].tolist(), starts, X)
        factors = {name: codes for name, codes in values.items() if self.coding(name).levels and codes.min() < 0}
        if factors:
            failed = np.isnan(X).any(axis=1) | np.any([codes == MISSING for codes in factors.values()], axis=0)
            for name, codes in factors.items():
                failed |= self._refused(name, read[name], (codes == UNSEEN) & ~failed, unseen)
            assert self.levels is not None
            rows = np.flatnonzero(np.any([codes == UNSEEN for codes in factors.values()], axis=0) & ~failed)
            for t, term in self.built.items() if len(rows) else ():
                if members[t] and not factors.keys().isdisjoint(term):
                    part = {name: values[name][rows] for name in term}
                    X[rows, starts[t] : starts[t + 1]] = self.builder.averaged(term, part, self.levels.shares(means))
            X[failed] = np.nan
        if X.shape[1] > len(columns):
            X = X[:, np.searchsorted(np.flatnonzero(members.repeat(np.diff(self.starts))), columns)]
        return X, self.offset(table, None)

    def _refused(self, name: str, column: Column, new: Bools, unseen: str) -> Bools:
        """Which of the rows with a `new` level get no prediction."""
        if unseen in ("nan", "mean") or not new.any():
            return new & (unseen == "nan")
        codes = np.unique(column.values[new])
        labels = [repr(column.labels[code]) for code in codes]
        lacked = f"{name} has {count(len(labels), 'level')} that the training rows lacked: {listing(labels)}."
        if unseen == "warn":
            warn(f"{lacked} Those rows get its mean effect.")
            return np.zeros_like(new)
        if (column.among(self.coding(name).lost)[codes] < 0).any():
            raise SelectionError(
                f'{lacked} Pass unseen="mean" to give those rows its mean effect, or unseen="nan" to get NaN.'
            )
        warn(
            f"Every training row where {name} is {listing(labels)} was dropped, so such rows are predicted as NaN. "
            'Pass unseen="mean" to give them its mean effect.'
        )
        return new

    def _fill(
        self, table: Table, rows: Ints | None, wanted: Any, starts: Ints, out: Floats
    ) -> tuple[dict[str, Any], dict[str, Column]]:
        """Write terms into `out`. Return the values that patsy built from, and the columns that gave them."""
        reader = self.reader
        bare = [t for t in wanted if t not in self.built] if self.built else wanted
        names, targets = [self.terms[t][0] for t in bare], starts[bare]
        positions = table.positions(names)
        direct = table.numeric[positions]
        if reader.kinds:
            direct &= np.array([name not in reader.kinds for name in names], dtype=bool)
        table.copy_numbers(positions[direct], rows, out, targets[direct])
        for i in np.flatnonzero(~direct).tolist():
            out[:, targets[i]] = reader.column(table, names[i]).take(rows).as_numbers(names[i]).values

        places = {self.built[t]: starts[t] for t in wanted if t in self.built} if self.built else {}
        values, columns = {}, {}
        for name in dict.fromkeys(itertools.chain.from_iterable(places)):
            column, undefined = reader.variable(table, name, rows)
            if undefined:
                raise not_finite(name, undefined)
            columns[name] = column.as_factor() if self.coding(name).levels else column.as_numbers(name)
            values[name] = self._values(self.coding(name), columns[name])
        if places:
            self.builder.build(values, places, out)
        return values, columns

    @staticmethod
    def _values(coding: Coding, column: Column) -> Any:
        """A variable's numbers, or its codes among the training levels."""
        if coding.levels is not None:
            places = column.among(coding.levels)
            missing = coding.levels.index(MISSING_LEVEL) if coding.marks_missing else MISSING
            return np.append(np.where(places < 0, UNSEEN, places), missing)[column.values]
        values = column.values.reshape(len(column.values), -1)
        if coding.fill is None:
            return np.broadcast_to(values, (len(values), coding.width))
        return np.column_stack([np.where(column.missing[:, None], coding.fill, values), column.missing])


def not_rowwise(name: str, consequence: str) -> SelectionError:
    return SelectionError(
        f"The value of {name} in one row depends on the other rows, {consequence}. Use center(), standardize(), "
        "poly() or bs(), which remember what they learn, or make it a column of the frame."
    )
