"""Everything that a `Selection` knows, for the modules that present or extend it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Bools, Ints, lazy
from .criteria import CRITERIA
from .data import Design
from .errors import SelectionError
from .methods.stepwise import Subset
from .procedure import Outcome, Procedure
from .refit import Fit
from .sample import Sample
from .splits import Splits, from_option
from .terms import Terms


@functools.cache
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


@dataclass(frozen=True, eq=False)
class State:
    design: Design
    terms: Terms
    splits: Splits | None  # None stands for the default folds
    outcome: Outcome
    fit: Fit
    notes: tuple[str, ...]
    running: tuple[int | None, bool | None]  # n_jobs and progress

    @property
    def procedure(self) -> Procedure:
        return self.outcome.procedure

    @property
    def is_subset(self) -> bool:
        return isinstance(self.procedure.method, Subset)

    @property
    def n(self) -> int:
        return self.outcome.goal.n

    @property
    def scheme(self) -> Splits:
        return self.splits or from_option(None, self.n, self.design.seed)

    def sample(self, purpose: str) -> Sample:
        if self.design.sample is None:
            raise SelectionError(
                f"{purpose} needs the training rows, which this fit no longer has. Call select() again."
            )
        return self.design.sample

    @lazy
    def members(self) -> Bools:
        return self.members_of(self.row)

    def members_of(self, row: int) -> Bools:
        """The terms of a reported row."""
        return self.outcome.path.members_of(self.reported[row], self.terms)

    @lazy
    def reported(self) -> Ints:
        """The rows of the path that are within max_size."""
        most = self.procedure.max_size
        return np.flatnonzero(self.outcome.path.size <= (np.inf if most is None else most))

    @property
    def row(self) -> int:
        """The chosen model's place among the reported rows."""
        return int(np.searchsorted(self.reported, self.outcome.row))

    @lazy
    def leading_rows(self) -> Ints:
        """The reported rows that form one sequence: the best of each size, or those with the chosen gamma."""
        if "gamma" in self.path_columns:
            return np.flatnonzero(self.path_columns["gamma"] == self.path_columns["gamma"][self.row])
        runner_up = self.outcome.path.runner_up
        return np.arange(len(self.reported)) if runner_up is None else np.flatnonzero(~runner_up[self.reported])

    @lazy
    def optima(self) -> dict[str, int]:
        """The reported row that is best by each criterion that has values."""
        optima, columns = {}, self.path_columns
        for name in ("cv", *CRITERIA[::-1]):
            if name in columns and np.isfinite(columns[name]).any():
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
        path, validation = self.outcome.path, self.outcome.validation
        assert path.rss is not None
        columns: dict[str, Any] = {"model_size": path.size, "df": path.df, "rss": path.rss}
        columns.update(self.outcome.goal.criteria.table(path.rss, path.df))
        if self.procedure.method.criteria == ("cv",):  # these methods have no accepted degrees of freedom
            columns.update(dict.fromkeys(("df", "adj_r2", "cp", "aic", "aicc", "bic"), np.full(len(path), np.nan)))
        if validation:
            columns.update(cv=validation.mean, cv_se=validation.error)
        columns.update(path.extra)
        if path.members is not None:
            names, columns["terms"] = (
                np.array(self.terms.names, dtype=object),
                np.empty(len(path), dtype=object),
            )
            for row in self.reported.tolist():
                columns["terms"][row] = tuple(names[path.members[row]].tolist())
        return columns if len(self.reported) == len(path) else {name: x[self.reported] for name, x in columns.items()}

    def path_table(self) -> pd.DataFrame:
        # The public constructor's checks would be a tenth of the time of a small selection.
        arrays = [column.copy() for column in self.path_columns.values()]
        return pd.DataFrame._from_arrays(
            arrays, _header(tuple(self.path_columns)).copy(), pd.RangeIndex(len(arrays[0])), verify_integrity=False
        )

    def coef_path(self) -> pd.DataFrame:
        path, names, offset = self.outcome.path, self.design.encoding.column_names, int(self.terms.intercept)
        coefs = np.zeros((len(self.reported), offset + len(names)))
        coefs[:, offset + path.columns] = path.coefs[self.reported]
        coefs[self.row, offset:] = 0
        coefs[self.row, offset + self.fit.columns] = self.fit.slopes
        if offset:
            coefs[:, 0] = self.fit.all_means[-1] - coefs[:, 1:] @ self.fit.all_means[:-1]
            coefs[self.row, 0] = self.fit.intercept
        return pd.DataFrame(coefs, columns=["Intercept"] * offset + names, copy=False)
