"""What a method returns: its candidate models, and nothing about which is chosen."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..linalg import Terms
from ..models.model import Average, Fits


@dataclass(frozen=True)
class Shortfall:
    """A search did not prove all that was asked."""

    chosen_is_proven: bool


@dataclass(frozen=True, eq=False)
class Path(Fits):
    """One row for each candidate model, in path order."""

    size: Ints
    df: Floats
    position: Ints  # what cross-validation tunes: the columns held or moved, the penalty's number, or the components
    loss: Floats | None = None  # None where the method does not get it for free
    members: Bools | None = None  # of subset methods: the terms in each model
    runner_up: Bools | None = None  # the rows that are not the best of their size
    stops: Bools | None = None  # the rows at which the method's own rule would end the search
    penalty: Floats | None = None
    variant: Floats | None = None  # a second tuning value, which the method names
    variants_apart: bool = False  # whether penalties mean so much else in each that only a variant's own compare
    proven: Bools | None = None
    bound: Floats | None = None  # of a search cut short: a loss that no model of the row's size can beat
    shortfall: Shortfall | None = None
    proof_seconds: float = 0.0  # of one thread, as estimated for a proof that is not quick
    average: Average | None = None  # over all the rows, where the method reports that and not one of them
    details: dict[str, Any] = field(default_factory=dict)  # further columns, only for the user's table

    def with_row(self, row: int, fit: Fits) -> "Path":
        """The path with other coefficients in one row."""
        assert self.nuisance is not None and fit.nuisance is not None
        columns = np.union1d(self.columns, fit.columns)
        coefs = np.zeros((len(self), len(columns)))
        coefs[:, columns.searchsorted(self.columns)] = self.coefs
        coefs[row] = 0
        coefs[row, columns.searchsorted(fit.columns)] = fit.coefs[0]
        nuisance = self.nuisance.copy()
        nuisance[row] = fit.nuisance[0]
        return replace(self, columns=columns, coefs=coefs, nuisance=nuisance)

    def members_of(self, row: int, terms: Terms) -> Bools:
        """The terms in one row's model."""
        return terms.holding(self.slopes(row)[0]) | terms.forced if self.members is None else self.members[row]
