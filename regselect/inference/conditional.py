"""p-values and intervals given that the same model is chosen.

A target is a linear function of the full model's slopes. Moving those along their covariance with it changes the
target and nothing independent of it. So given everything else, the estimate has its ordinary law, truncated to where
the same model is chosen. That region is found by rerunning the whole selection at points along the line.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from ..arrays import Floats
from ..data import Folds, Sample, Splits
from ..errors import SelectionError
from ..linalg import Moments
from ..runtime import jobs
from ..tuning import Result, may_choose, run
from .lasso import LassoLine

T = TypeVar("T")

# Where the line is probed, in standard errors: finely around the estimate and around zero, then outwards.
_NEAR = np.concatenate([np.arange(0.15, 3.1, 0.15), np.arange(3.3, 6, 0.3), [7, 9, 12, 17, 25, 40, 100, 300, 1e3, 1e4]])
_AROUND_ZERO = np.arange(-6, 6.1, 0.25)
# Of the nearest edges, as a share of their distance. Each further digit takes three reruns, which with folds are dear.
PRECISION, FOLDS_PRECISION = 1e-6, 1e-4


class _Moved(Sample):
    """A sample whose response has had X slopes added to it. The folds stay as they are."""

    def __init__(self, sample: Sample, folds: list[tuple[Moments, Moments]], slopes: Floats) -> None:
        super().__init__(sample.moments.shifted(slopes))
        self.sample, self.pairs, self.slopes = sample, folds, slopes

    def folds(self, splits: Splits) -> Folds[Moments]:
        pairs, slopes = self.pairs, self.slopes
        return Folds(len(pairs), lambda i: (pairs[i][0].shifted(slopes), pairs[i][1].shifted(slopes)))

    def scan(self, function: Callable[[Floats, Floats], T], splits: Splits | None = None) -> list[T]:
        slopes = self.slopes

        def moved(rows: Floats, weights: Floats) -> T:
            rows[:, -1] += rows[:, :-1] @ slopes
            return function(rows, weights)

        return self.sample.scan(moved, splits)


class Line:
    """Says where along a direction the selection would have chosen as it did."""

    def __init__(self, result: Result) -> None:
        self.problem, self.terms, self.splits = result.problem("inference()"), result.terms, result.scheme
        self.procedure = result.procedure.for_rerun(self.terms, self.problem.sample, result.outcome, exact=True)
        self.result, self.chosen = result, result.outcome.columns(self.terms)
        if result.outcome.is_unproven and not self._chooses_alike(self.problem.sample):
            raise SelectionError(
                "This model came from a search that time_limit cut short, so it cannot be repeated exactly. "
                'Pass time_limit=0 to select() for local search alone, or use inference(how="split").'
            )
        folds = self.problem.sample.folds(self.splits) if self.procedure.tuned else None
        self.pairs = [folds.fold(i) for i in range(folds.count)] if folds else []

    def _chooses_alike(self, sample: Sample) -> bool:
        problem, size = self.problem.on(sample), self.result.outcome.path.size[self.result.outcome.row]
        try:
            if self.procedure.tuned and not may_choose(self.procedure, problem, self.terms, size, self.chosen):
                return False
            outcome = run(self.procedure, problem, self.terms, self.splits)
        except SelectionError:  # there, no model has the size that was asked for
            return False
        return np.array_equal(outcome.columns(self.terms), self.chosen)

    def _along(self, direction: Floats) -> Callable[[float], bool]:
        """Whether the choice is the same at each distance."""
        lasso = LassoLine(self.result, self.pairs, direction) if LassoLine.serves(self.result, self.pairs) else None

        def is_alike(distance: float) -> bool:
            jobs.checkpoint()
            if lasso is not None and (known := lasso.chooses_alike(distance)) is not None:
                return known
            return self._chooses_alike(_Moved(self.problem.sample, self.pairs, distance * direction))

        return is_alike

    def probe(self) -> Callable[[], bool]:
        """The work of one point on a line."""
        return partial(self._along(np.zeros(self.problem.moments.p)), 0.0)

    def region(self, direction: Floats, zero: float, lowest: float = -math.inf) -> Floats:
        """In units of `direction`, a row of slopes, from the estimate. `zero` is where the null value lies."""
        is_alike = self._along(direction)
        return _region(lambda x: x >= lowest and is_alike(x), zero, FOLDS_PRECISION if self.pairs else PRECISION)


def _region(inside: Callable[[float], bool], zero: float, precision: float) -> Floats:
    """The intervals of the line where `inside` holds. The estimate, at 0, is in one; `zero` is the null value."""
    others = np.concatenate([zero + _AROUND_ZERO, zero * np.array([0.25, 0.5, 0.75, 1.25, 1.5, 2, 3])])
    points = np.unique(np.concatenate([-_NEAR, [0.0], _NEAR, others[np.abs(others) > 6]]))
    flags = np.array([not point or inside(point) for point in points])
    changes = np.flatnonzero(flags[1:] != flags[:-1])
    nearest = changes[np.argsort(np.abs(points[changes] + points[changes + 1]))[:2]]
    edges = []
    for i in changes:
        low, high = points[i], points[i + 1]
        # The nearest edges decide the result, and are found to a small share of their distance.
        for _ in range(50 if i in nearest else 3):
            if high - low < precision * min(1.0, abs(low), abs(high)):
                break
            middle = (low + high) / 2
            low, high = (middle, high) if inside(middle) == flags[i] else (low, middle)
        edges.append((low + high) / 2)
    return np.reshape([-np.inf] * int(flags[0]) + edges + [np.inf] * int(flags[-1]), (-1, 2))
