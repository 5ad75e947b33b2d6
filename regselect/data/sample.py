"""The rows that a selection runs on, as the moments that it asks for."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ..arrays import Floats, Ints, lazy
from ..design import Encoding
from ..errors import SelectionError
from ..linalg import Moments, MostlyZero, merge
from ..runtime import jobs
from .splits import Splits, by_strata, from_labels, from_option

T = TypeVar("T")

CHUNK = 2**18  # numbers in a block of rows that is worked on at once


@dataclass(frozen=True)
class Folds(Generic[T]):
    """Each fold's training and test rows, made one fold at a time so that they need not all be in memory."""

    count: int
    fold: Callable[[int], tuple[T, T]]


class Sample:
    """Rows of [X y]. This one knows only their moments; its subclasses can reach the rows."""

    def __init__(self, moments: Moments) -> None:
        self.n, self.moments = moments.n, moments

    @property
    def groups(self) -> Ints | None:
        """Each row's group, numbered from 0 with none left out."""
        return None

    @property
    def rarer_class(self) -> float | None:
        """Of a binomial response, the number of events or of failures, whichever is smaller."""
        return None

    @property
    def can_be_folded(self) -> bool:
        """Whether seeded folds would each be left with something to train on."""
        return True

    def scheme(self, cv: Any, seed: int) -> Splits:
        """The one for a value of `cv=` that is not fold labels."""
        return from_option(cv, self.n, seed)

    def folds(self, splits: Splits) -> Folds[Moments]:
        return self.in_memory("Tuning within so few outer folds, or on folds of its own,").folds(splits)

    def scan(self, function: Callable[[Floats, Floats], T], splits: Splits | None = None) -> list[T]:
        """Call function(rows, weights) on copies of blocks of the rows, or of those that the first fold tests."""
        return self.in_memory("Looking at single rows").scan(function, splits)

    def training(self, splits: Splits, fold: int, inner: Splits | None) -> tuple["Sample", Splits | None]:
        """One fold's training rows, and the `inner` scheme carried over to them.

        If `inner` is `splits` itself, the other folds become the inner folds.
        """
        rows = self.in_memory("Nesting these folds within others")
        train = rows.sides(splits, fold)[0]
        if inner is splits:
            return rows.take(train), from_labels(rows.fold_of(splits)[train])
        part = rows.take(train)
        if inner is not None and inner.splitter is not None:
            return part, part.scheme(inner.splitter, 0)
        return part, inner and inner.within(train, self.n, part.groups)

    def in_memory(self, purpose: str) -> "Rows":
        """The rows themselves, or an error that says that `purpose` needs them."""
        raise SelectionError(
            f"{purpose} needs all the rows in memory, and these are in a Dask frame. "
            "If they fit, pass data.compute() or a sample of it instead."
        )


def partition_folds(total: Moments, tests: Sequence[Moments], untested: Sequence[Moments] = ()) -> Folds[Moments]:
    """Folds from the moments of disjoint blocks of rows."""

    def fold(i: int) -> tuple[Moments, Moments]:
        others = [*tests[:i], *tests[i + 1 :], *untested]
        return total.without(tests[i], lambda: merge(others)), tests[i]

    return Folds(len(tests), fold)


def group_rows(labels: Ints, count: int) -> list[Ints]:
    """The positions with each label from 0, and last those with the label -1."""
    labels = labels % (count + 1)
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")  # a radix sort
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count + 1))[:-1])


class Rows(Sample):
    """Rows in memory: those at the positions `rows` of the row-major matrix Z."""

    def __init__(self, Z: Floats, weights: Floats | None, centred: bool, rows: Ints | None = None) -> None:
        self.Z = np.ascontiguousarray(Z)  # the kernels would silently misread any other layout
        self.weights, self.centred = weights, centred
        self.rows = np.arange(len(Z)) if rows is None else rows
        self.n = len(self.rows)
        self.offset: Any = 0
        self.trials: Floats | None = None  # of a cbind() response
        self.labels: Ints | None = None  # of the groups
        self.source: tuple[int, Ints | None] | None = None  # the frame's length, and the places of these rows in it
        self.is_binomial = False
        self._dealt: tuple[Splits, Ints] | None = None  # the last scheme, and each row's fold in it
        self._sparse: list[MostlyZero | None] = []  # once it has been looked for; parts of these rows share it

    @classmethod
    def of(cls, encoding: Encoding, Z: Floats, weights: Floats | None, **known: Any) -> "Rows":
        """`known` may hold the `offset`, `trials`, `labels` and `source`."""
        rows = cls(Z, weights, encoding.intercept)
        vars(rows).update(known, is_binomial=encoding.family.name == "binomial")
        return rows

    def with_values(self, Z: Floats) -> "Rows":
        """With other columns, and all else the same."""
        other = self.take(np.arange(self.n))
        other.Z, other._sparse = Z, []
        return other

    def holding(self, Z: Floats, weights: Floats | None) -> "Rows":
        """These rows and their groups, with other values: a row of Z for each, and no offset."""
        rows = Rows(Z, weights, self.centred)
        rows.labels = self.groups
        return rows

    def take(self, positions: Ints) -> "Rows":
        part = copy.copy(self)
        part.rows, part.n = self.rows[positions], len(positions)
        part._dealt = None
        for name in ("moments", "y", "groups"):
            vars(part).pop(name, None)
        return part

    @lazy
    def y(self) -> Floats:
        return self.Z[self.rows, -1]

    def own(self, values: Any, otherwise: float = 1.0) -> Floats:
        """Weights, offsets or trials, for just these rows."""
        return values[self.rows] if np.ndim(values) else np.full(self.n, otherwise)

    @lazy
    def groups(self) -> Ints | None:  # type: ignore[override]
        return None if self.labels is None else np.unique(self.labels[self.rows], return_inverse=True)[1]

    @property
    def rarer_class(self) -> float | None:
        if not self.is_binomial:
            return None
        weights = self.own(self.weights)
        return float(min(weights @ self.y, weights @ (1 - self.y)))

    @property
    def can_be_folded(self) -> bool:
        """Two or more rows, or groups, must have a response other than zero, and for a binomial, other than one."""
        units = np.arange(self.n) if self.groups is None else self.groups
        ends = (0, 1) if self.is_binomial else (0,)
        return all(len(np.unique(units[self.y != end])) > 1 for end in ends)

    def scheme(self, cv: Any, seed: int) -> Splits:
        return from_option(cv, self.n, seed, self.y if self.is_binomial else None, self.groups)

    def _strata(self) -> Floats | None:
        """For each group, or each row, the value that seeded folds and halves share out evenly."""
        if self.groups is None:
            return self.y if self.is_binomial else None
        return np.bincount(self.groups, self.y * self.is_binomial) / np.bincount(self.groups)

    def _by_row(self, values: Any) -> Any:
        return values if self.groups is None else values[self.groups]

    def fold_of(self, splits: Splits) -> Ints:
        known = self._dealt
        if known is None or known[0] is not splits:
            strata = self._strata() if splits.kind in ("folds", "holdout") else None
            if strata is None:
                folds = splits.fold_of(0, self.n, self.n)
            elif splits.within_groups:
                folds = splits.stratified(self.groups)
            else:
                folds = self._by_row(splits.stratified(strata))
            known = self._dealt = splits, folds
        return known[1]

    def halves(self, *seed: int) -> tuple[Ints, Ints]:
        """The positions of a random half of the rows, or of the groups, and of the others."""
        rng, strata = np.random.default_rng(seed), self._strata()
        is_first = np.zeros(self.n if strata is None else len(strata), dtype=bool)
        is_first[rng.permutation(self.n)[: self.n // 2] if strata is None else by_strata(strata, rng)[1::2]] = True
        return np.flatnonzero(self._by_row(is_first)), np.flatnonzero(~self._by_row(is_first))

    @property
    def sparse(self) -> MostlyZero | None:
        if not self._sparse:
            self._sparse.append(MostlyZero.find(self.Z))
        return self._sparse[0]

    def _moments(self, positions: Any) -> Moments:
        return Moments.of_rows(self.Z, self.weights, self.rows[positions], self.centred, self.sparse)

    def _with_gram(self, positions: Ints) -> Moments:
        moments = self._moments(positions)
        _ = moments.gram  # made here, so that it is made on a thread
        return moments

    @lazy
    def moments(self) -> Moments:  # type: ignore[override]
        return self._moments(slice(None))

    def folds(self, splits: Splits) -> Folds[Moments]:
        if splits.pairs is not None:
            pairs = splits.pairs
            return Folds(len(pairs), lambda i: (self._moments(pairs[i][0]), self._moments(pairs[i][1])))
        groups = group_rows(self.fold_of(splits), splits.count)
        tests = None
        q = self.Z.shape[1]
        affordable = splits.count * q * q < max(self.n * q / 4, 2**23 * (self.n > q and splits.count <= 20))
        if "moments" not in vars(self) and affordable and self.sparse is None:
            # The data are read once: the folds' cross-products merge into those of all the rows.
            tests = jobs.each(self._with_gram, [g for g in groups if len(g)], threaded=self.Z.size > CHUNK)
            self.moments = merge(tests)
        total = self.moments

        def fold(i: int) -> tuple[Moments, Moments]:
            test = self._moments(groups[i]) if tests is None else tests[i]

            def exact() -> Moments:
                return self._moments(np.delete(np.arange(self.n), groups[i]))

            return exact() if self.sparse else total.without(test, exact), test

        return Folds(splits.count, fold)

    def sides(self, splits: Splits, fold: int) -> tuple[Ints, Ints]:
        """The positions of one fold's training and test rows."""
        if splits.pairs is not None:
            return splits.pairs[fold]
        tested = self.fold_of(splits) == fold
        return np.flatnonzero(~tested), np.flatnonzero(tested)

    def scan(self, function: Callable[[Floats, Floats], T], splits: Splits | None = None) -> list[T]:
        rows = self.rows if splits is None else self.rows[self.sides(splits, 0)[1]]
        step = max(CHUNK // self.Z.shape[1], 256)

        def block(start: int) -> T:
            part = rows[start : start + step]
            return function(self.Z[part], np.ones(len(part)) if self.weights is None else self.weights[part])

        return jobs.each(block, range(0, len(rows), step))

    def in_memory(self, purpose: str) -> "Rows":
        return self


def mean_and_error(
    sample: Sample, losses: Callable[[Floats, Floats], Floats], splits: Splits | None = None
) -> tuple[Floats, Floats]:
    """The weighted mean over rows of each column of losses(rows, weights), and its standard error."""
    return _pooled(sample.scan(lambda rows, weights: _sums(losses(rows, weights), weights), splits))


def weighted_mean_and_error(losses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The same for a matrix in hand, which is overwritten."""
    return _pooled([_sums(losses, weights)])


def _sums(loss: Floats, weights: Floats) -> tuple[int, float, Floats, Floats]:
    return len(loss), float(weights.sum()), weights @ loss, weights**2 @ np.square(loss, out=loss)


def _pooled(sums: list[tuple[int, float, Floats, Floats]]) -> tuple[Floats, Floats]:
    n, weight, total, squares = (np.sum(part, axis=0) for part in zip(*sums))
    mean = total / weight
    return mean, np.sqrt(np.maximum(squares * (n / weight) ** 2 / n - mean**2, 0) / max(n - 1, 1))
