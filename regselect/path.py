"""What a method returns: its candidate models, and nothing about which is chosen."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from .arrays import Bools, Floats, Ints
from .terms import Terms


@dataclass(frozen=True, eq=False)
class Path:
    """One row for each candidate model, in path order."""

    columns: Ints  # the design columns that any row uses, in rising order
    coefs: Floats  # their slopes, in the data's units
    size: Ints
    df: Floats
    position: Ints  # what cross-validation tunes: the columns held or moved, the penalty's number, or the components
    rss: Floats | None = None  # None where the method does not get it for free
    members: Bools | None = None  # of subset methods: the terms in each model
    runner_up: Bools | None = None  # the rows that are not the best of their size
    extra: dict[str, Any] = field(default_factory=dict)  # further columns of the user's table

    def __len__(self) -> int:
        return len(self.size)

    def take(self, rows: Any) -> "Path":
        by_row = {part.name: getattr(self, part.name) for part in fields(self)[1:-1]}
        taken = {name: value[rows] for name, value in by_row.items() if value is not None}
        return replace(self, **taken, extra={name: value[rows] for name, value in self.extra.items()})

    def rows_at(self, positions: Ints) -> Ints:
        """For each position, the first row that has it, or has the nearest to it."""
        known, rows = np.unique(self.position, return_index=True)
        return rows[np.searchsorted((known[:-1] + known[1:]) / 2, positions)]

    def members_of(self, row: int, terms: Terms) -> Bools:
        """The terms in one row's model."""
        return terms.holding(self.slopes(row)[0]) | terms.forced if self.members is None else self.members[row]

    def slopes(self, row: int) -> tuple[Ints, Floats]:
        """The columns with a non-zero slope in one row, and those slopes."""
        used = self.coefs[row].nonzero()[0]
        return self.columns[used], self.coefs[row, used]
