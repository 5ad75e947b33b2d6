"""Which rows are used, and each variable's values on them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import SelectionError, count
from .columns import FACTOR_KINDS, Column
from .expression import Expression, Fetch, columns_of, sources_of
from .table import Table


@dataclass(frozen=True)
class Reader:
    kinds: dict[str, str]  # of the columns that are not plain numbers
    expressions: dict[str, Expression]
    required: tuple[str, ...]  # the columns and expressions in which a missing value costs the row
    weights: str | None
    lags: dict[str, Expression] = field(default_factory=dict)
    orders: dict[str, tuple[Any, ...]] = field(default_factory=dict)  # of the categories that expressions read
    variants: dict[str, dict[str, str]] = field(default_factory=dict)  # spellings, and the level that each means
    zones: dict[str, Any] = field(default_factory=dict)  # of dates. "" reads any dates in UTC, and shows no zone

    def columns_of(self, name: str) -> tuple[str, ...]:
        return columns_of(name, self.expressions)

    def sources(self, variables: Iterable[str]) -> set[str]:
        """Every column that these variables need."""
        return sources_of((column for name in variables for column in self.columns_of(name)), self.lags)

    def amended(self, name: str, **learned: Any) -> "Reader":
        """The reader, with something more known about one expression."""
        return replace(self, expressions={**self.expressions, name: replace(self.expressions[name], **learned)})

    def column(self, table: Table, name: str) -> Column:
        """A column, as the kind that it had in training."""
        column, kind = table.column(name), self.kinds.get(name, "number")
        if name in self.variants:
            return column.as_factor().respelled(self.variants[name])
        if name in self.orders:
            return column.as_category(self.orders[name])
        if kind in FACTOR_KINDS:
            return replace(column, kind=kind) if column.kind == "category" and kind == "text" else column.as_factor()
        if kind == "date":
            if (key := ("dates", name)) not in table.memo:
                table.memo[key] = column.as_dates(name, self.zones.get(name))
            return table.memo[key]
        if column.kind == "date" and not column.missing.all():
            raise SelectionError(f"{name!r} must hold numbers, as it did in training. Convert it.")
        return column.as_numbers(name)

    def missing(self, table: Table, name: str) -> Bools:
        return (
            self.variable(table, name, None)[0].missing
            if name in self.expressions
            else self.column(table, name).missing
        )

    def rows(self, table: Table) -> Ints | None:
        """The positions of the rows to use, or None for all."""
        key = ("rows", self.required, self.weights)
        if key not in table.memo:
            lost = np.zeros(table.n, dtype=bool) if self.weights is None else ~(self.weight_of(table) > 0)
            for name in self.required:
                lost |= self.missing(table, name)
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
        present = np.ones(table.n if rows is None else len(rows), dtype=bool)
        for used in columns.keys() - expression.optional:
            present &= ~columns[used].missing
        for used in columns.keys() & expression.reads_through("str") if self.kinds else ():
            columns[used] = table.column(used).take(rows)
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
            expression = self.expressions[name]
            column = expression.evaluate(fetch, int(present.sum()), name)
            column = column if present.all() else column.spread(present)
            for used in expression.optional:
                present &= ~self.column(table, used).take(rows).missing
            undefined = 0 if expression.leaves_gaps else int(np.count_nonzero(column.missing & present))
            for used in self.orders.keys() & expression.columns if expression.uses_order else ():
                column = _with_new_levels(column, self.column(table, used).take(rows), len(self.orders[used]))
        if not column.is_factor:
            infinite = np.isinf(column.values)
            undefined += int(np.count_nonzero(infinite if infinite.ndim == 1 else infinite.any(axis=1)))
        return column, undefined


def _with_new_levels(result: Column, category: Column, known: int) -> Column:
    """A level that training lacked has no place in the order. It is passed on as a new level, or as missing."""
    new = category.values >= known
    if not new.any():
        return result
    if not result.is_factor:
        return result.take(np.flatnonzero(~new)).spread(~new)
    codes = np.where(new, category.values - known + len(result.labels), result.values)
    return Column("text", codes, [*result.labels, *map(str, category.labels[known:])])


def with_lags(table: Table, lags: dict[str, Expression]) -> Table:
    """The table, with each lag as a column. It is taken over all the rows, in their order."""
    for name, lag in lags.items():
        column = lag.evaluate(lambda used, as_time, table=table: table.column(used).series(as_time), table.n, name)  # type: ignore[misc]
        if column.values.ndim > 1:
            raise SelectionError(f"{name} gives several columns. Lag one column at a time.")
        table = table.extended({name: column.series(as_time=True).array})
    return table


_LOGARITHM = re.compile(r"\blog(2|10)?\(")


def not_finite(name: str, rows: int) -> SelectionError:
    hint = ""
    if _LOGARITHM.search(name):
        is_offset = name.startswith("offset(")
        remedy = "drop the rows with no exposure, which say nothing of a rate" if is_offset else "for zeros, try log1p"
        hint = f" A logarithm needs positive values: {remedy}."
    return SelectionError(
        f"{name} is infinite or undefined in {count(rows, 'row')}.{hint} Correct those values, "
        "or set them to NaN in the frame to have them treated as missing."
    )
