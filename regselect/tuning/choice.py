"""Which row of a path is the answer."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools
from ..errors import SelectionError, listing
from ..kernels.stepwise import TIE
from ..linalg import Terms
from ..methods import Path
from ..problems import CRITERIA, Criteria
from .validation import Validation


@dataclass(frozen=True)
class Choice:
    criterion: str | None  # None where there is one candidate
    rule: str = "min"
    max_size: int | None = None
    automatic: bool = False  # the criterion is the default for these rows, and may differ on others
    size: int | None = None  # choose among the rows of this size
    penalty: float | None = None  # or among those with this penalty
    terms: tuple[int, ...] | None = None  # or the model of these terms

    @property
    def is_open(self) -> bool:
        """Whether the criterion alone decides."""
        return self.criterion is not None and self.size is None and self.penalty is None and self.terms is None

    def within_limit(self, path: Path) -> Bools:
        return path.size <= (np.inf if self.max_size is None else self.max_size)

    def asked_for(self, path: Path) -> Bools:
        """The rows that the criterion chooses among."""
        allowed = self.within_limit(path) & (self.size is None or path.size == self.size)
        if self.terms is not None and path.members is not None:
            allowed &= (path.members == np.isin(np.arange(path.members.shape[1]), self.terms)).all(axis=1)
        return allowed & (self.penalty is None or path.penalty == self.penalty)

    def row(self, path: Path, criteria: Criteria, validation: Validation | None) -> int | None:
        """The simplest row that ties with the best, or under the rule "1se" is within a standard error of it."""
        rows = np.flatnonzero(self.asked_for(path))
        if len(rows) < 2:
            return int(rows[0]) if len(rows) else None
        if path.stops is not None and self.is_open:
            return int(rows[np.argmax(np.append(path.stops[rows[:-1]], True))])
        assert path.loss is not None
        if self.criterion == "cv" and validation is not None:
            scores = validation.mean[rows]
            margin = 100 * criteria.floor / criteria.weight
            margin += (self.rule == "1se") * validation.error[rows[np.nanargmin(scores)]]
        else:
            name = self.criterion if self.criterion in CRITERIA else "rss"
            scores, margin = criteria.scores(str(name), path.loss, path.df)[rows], 0.0
        close = rows[scores <= np.nanmin(scores) * (1 + TIE) + margin]
        if path.variants_apart and path.variant is not None:
            close = close[path.variant[close] == path.variant[rows[np.nanargmin(scores)]]]
        return int(close[0] if path.members is None else close[np.argmin(path.size[close])])


def checked(choice: Choice, path: Path, criteria: Criteria, validation: Validation | None, terms: Terms) -> int:
    """The chosen row, once it has passed the guards against models that only fit the noise."""
    row, n, p = choice.row(path, criteria, validation), criteria.n, int(terms.starts[-1])
    if row is None:
        raise SelectionError(_nothing_to_choose(choice, path))

    # Where some model fits the rows exactly, a criterion falls without limit towards it, whatever the truth.
    included = len(terms.columns(terms.forced))
    most = included + (n - included) // 2
    if (
        choice.is_open
        and choice.criterion != "cv"
        and len(path) > 1
        and p >= n - terms.intercept
        and path.df[row] > most
    ):
        limit = f", or pass max_size={included + int((n - included) / math.log(n))}" * bool(
            path.size.min() <= most and path.size[row] < p
        )
        raise SelectionError(
            f"With {p:,} columns and {n:,} rows, criterion={choice.criterion!r} favours a model that fits the "
            f'noise: its choice has {path.df[row]:.0f} degrees of freedom. Use criterion="cv"{limit}.'
        )

    # By default, a term with more columns than half the rows must gain over two standard errors to be chosen.
    if choice.automatic and choice.is_open and validation and path.members is not None:
        has_wide_term = path.members @ (2 * terms.widths > n)
        errors = np.where(choice.within_limit(path) & ~has_wide_term, validation.mean, np.nan)
        if has_wide_term[row] and (errors < validation.mean[row] + 2 * validation.error[row]).any():
            return int(np.nanargmin(errors))
    return row


def _nothing_to_choose(choice: Choice, path: Path) -> str:
    sizes = np.unique(path.size[choice.within_limit(path)])
    if choice.terms is not None:
        return (
            'No model on this path has just those terms. Take them from a row of fit.path["terms"]. To fit any other '
            'model, write its terms as the formula, and pass include=".".'
        )
    if not len(sizes) or choice.size is None:
        return (
            f"No candidate is within max_size={choice.max_size}: the smallest has {path.size.min()} columns, "
            "counting those of include=. Raise max_size, or the penalty."
        )
    near = np.sort(sizes[np.argsort(np.abs(sizes - choice.size), kind="stable")[:8]])
    return f"No model on this path has size {choice.size}. The nearest sizes are {listing(near.tolist())}."
