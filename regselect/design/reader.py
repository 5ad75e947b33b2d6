"""Which rows are used, and each variable's values on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import SelectionError, count
from .columns import FACTOR_KINDS, Column
from .expression import Expression, Fetch, columns_of
from .table import Table


@dataclass(frozen=True)
class Reader:
    kinds: dict[str, str]  # of the columns that are not plain numbers
    expressions: dict[str, Expression]
    required: tuple[str, ...]  # the columns in which a missing value costs the row
    weights: str | None

    def columns_of(self, name: str) -> tuple[str, ...]:
        return columns_of(name, self.expressions)

    def amended(self, name: str, **learned: Any) -> "Reader":
        """The reader, with something more known about one expression."""
        return replace(self, expressions={**self.expressions, name: replace(self.expressions[name], **learned)})

    def column(self, table: Table, name: str) -> Column:
        """A column, as the kind that it had in training."""
        column, kind = table.column(name), self.kinds.get(name, "number")
        if kind in FACTOR_KINDS:
            return column.as_factor()
        column = column.as_numbers(name)
        if (column.kind == "date") != (kind == "date") and not column.missing.all():
            raise SelectionError(
                f"{name!r} must hold {'dates' if kind == 'date' else 'numbers'}, as it did in training. Convert it."
            )
        return column

    def rows(self, table: Table) -> Ints | None:
        """The positions of the rows to use, or None for all."""
        key = ("rows", self.required, self.weights)
        if key not in table.memo:
            lost = np.zeros(table.n, dtype=bool) if self.weights is None else ~(self.weight_of(table) > 0)
            for name in self.required:
                lost |= table.column(name).missing
            table.memo[key] = np.flatnonzero(~lost) if lost.any() else None
        return table.memo[key]

    def weight_of(self, table: Table) -> Floats:
        assert self.weights is not None
        weights = table.column(self.weights).as_numbers(self.weights).values
        if bad := int(np.count_nonzero((weights < 0) | (weights == np.inf))):
            raise SelectionError(
                f"The weights are negative or infinite in {count(bad, 'row')}. Correct them, or give those rows "
                "a weight of zero to leave them out."
            )
        return weights

    def inputs(self, table: Table, name: str, rows: Ints | None) -> tuple[Fetch, Bools]:
        """An expression's access to its columns, on those of the rows where they are present."""
        expression = self.expressions[name]
        columns = {used: self.column(table, used).take(rows) for used in expression.columns}
        present = ~np.any([column.missing for column in columns.values()], axis=0) | expression.handles_missing
        within = None if present.all() else np.flatnonzero(present)

        def fetch(used: str, as_time: bool) -> pd.Series:
            return columns[used].take(within).series(as_time)

        return fetch, present

    def variable(self, table: Table, name: str, rows: Ints | None) -> tuple[Column, int]:
        """A variable on these rows, and in how many it is infinite, or undefined though its columns are not."""
        if name not in self.expressions:
            column, undefined = self.column(table, name).take(rows), 0
        else:
            fetch, present = self.inputs(table, name, rows)
            if not present.any():
                return Column("number", np.full(len(present), np.nan)), 0
            column = self.expressions[name].evaluate(fetch, int(present.sum()), name)
            undefined = int(np.count_nonzero(column.missing))
            column = column if present.all() else column.spread(present)
        if not column.is_factor:
            infinite = np.isinf(column.values)
            undefined += int(np.count_nonzero(infinite if infinite.ndim == 1 else infinite.any(axis=1)))
        return column, undefined


def not_finite(name: str, rows: int) -> SelectionError:
    hint = " A logarithm needs positive values: try log1p." if "log" in name else ""
    return SelectionError(
        f"{name} is infinite or undefined in {count(rows, 'row')}.{hint} Correct those values, "
        "or set them to NaN to have them treated as missing."
    )
