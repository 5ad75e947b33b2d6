"""Which rows each fold of a cross-validation holds out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..arrays import Ints
from ..errors import SelectionError, check_number

# Seeded folds are drawn for this many rows at a time, so that a partition can draw its own.
BLOCK = 2**14


@dataclass(frozen=True, eq=False)
class Splits:
    """A scheme: "folds", "holdout", "loo", or the user's own "labels" or "pairs" of training and test rows."""

    kind: str
    count: int
    share: float = 0.0
    seed: int = 0
    labels: Ints | None = None  # None where they are a column of partitioned data
    pairs: list[tuple[Ints, Ints]] | None = None
    splitter: Any = None  # what made the pairs, if it can split other rows too
    repeats: float = 1.0  # how many folds test each tested row, on average
    within_groups: bool = False  # whether seeded folds share out each group's rows, and do not keep it whole

    def fold_of(self, start: int, stop: int, n: int) -> Ints:
        """The fold that tests each of the rows start:stop out of n, or -1."""
        if self.labels is not None:
            return self.labels[start:stop]
        if self.kind == "loo":
            return np.arange(start, stop)
        pieces = [np.empty(0, dtype=np.int64)]
        for first in range(start // BLOCK * BLOCK, stop, BLOCK):
            size = min(BLOCK, n - first)
            order = np.random.default_rng([self.seed, first]).permutation(size)
            if self.kind == "folds":
                folds = (first + order) % self.count
            else:
                folds = np.where(order < round(self.share * size), 0, -1)
            pieces.append(folds[max(start - first, 0) : stop - first])
        return np.concatenate(pieces)

    def stratified(self, strata: Any) -> Ints:
        """As `fold_of` for all the rows. Seeded folds are dealt through each stratum in turn, to share it evenly."""
        places = np.argsort(by_strata(strata, np.random.default_rng([self.seed, 0])))
        if self.kind == "folds":
            return places % self.count
        return np.where(np.round((places + 1) * self.share) > np.round(places * self.share), 0, -1)

    def within(self, rows: Ints, n: int, groups: Ints | None = None) -> "Splits":
        """The same scheme for some of the n rows, which have these groups. The user's own folds keep their rows."""
        if self.labels is not None:
            return from_labels(self.labels[rows])
        if self.pairs is not None:
            place = np.full(n, -1)
            place[rows] = np.arange(len(rows))
            kept = [(a[a >= 0], b[b >= 0]) for a, b in ((place[a], place[b]) for a, b in self.pairs)]
            return from_pairs([(train, test) for train, test in kept if len(train) and len(test)], len(rows))
        cv = {"folds": min(self.count, _units(len(rows), groups)), "holdout": self.share, "loo": "loo"}[self.kind]
        return replace(from_option(cv, len(rows), self.seed, groups=groups), within_groups=self.within_groups)

    def describe(self) -> str:
        if self.kind == "holdout":
            return f"a {self.share:.0%} hold-out"
        if self.kind == "loo":
            return "leave-one-out cross-validation"
        if self.repeats == 1:
            return f"{self.count}-fold cross-validation"
        if self.repeats.is_integer() and self.count % self.repeats == 0:
            return f"{self.count / self.repeats:.0f}-fold cross-validation, repeated {self.repeats:.0f} times"
        return f"cross-validation on {self.count:,} overlapping splits"


def by_strata(strata: Any, rng: np.random.Generator) -> Ints:
    """The rows in the order of their strata, and at random within each."""
    order = rng.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def listed(cv: Any) -> Any:
    """`cv`, with any iterable of splits or labels that can be read only once, or only in turn, made a list."""
    is_stack = isinstance(cv, np.ndarray) and cv.ndim == 3
    once = isinstance(cv, Iterable) and not hasattr(cv, "split") and not hasattr(cv, "__getitem__")
    return [tuple(x) if np.iterable(x) and not isinstance(x, str) else x for x in cv] if once or is_stack else cv


def is_labels(cv: Any) -> bool:
    """Whether `cv=` names a column of fold labels, or is an array of them."""
    if isinstance(cv, str):
        return cv != "loo"
    return hasattr(cv, "__len__") and not hasattr(cv, "split") and not is_pairs(cv)


def is_pairs(cv: Any) -> bool:
    return isinstance(cv, Sequence) and len(cv) > 0 and isinstance(cv[0], list | tuple | np.ndarray)


def _units(n: int, groups: Ints | None) -> int:
    """How many things a scheme deals out."""
    return n if groups is None else int(groups.max()) + 1


def from_option(cv: Any, n: int, seed: int, classes: Any = None, groups: Ints | None = None) -> Splits:
    """The scheme for any value of `cv=` but fold labels. A splitter is shown the binomial `classes`, and the groups."""
    units, noun = _units(n, groups), "rows" if groups is None else "groups"
    if units < 2:
        raise SelectionError("These rows are all of one group, and folds keep groups whole. Supply more groups.")
    if cv is None:
        cv = min(10, units)
    if isinstance(cv, str):
        return Splits("loo", n) if groups is None else Splits("folds", units, seed=seed)
    if isinstance(cv, Integral) and not isinstance(cv, bool):
        if not 2 <= int(cv) <= units:
            raise SelectionError(f"cv={cv} is not a number of folds that {units} {noun} allow. Use 2 to {units}.")
        return Splits("folds", int(cv), seed=seed)
    if isinstance(cv, Real) and not isinstance(cv, bool):
        check_number("cv, as a hold-out share,", cv, 0, 1)
        if not 2 <= round(float(cv) * units) <= units - 2:
            raise SelectionError(f'cv={cv} leaves under 2 of the {units} {noun} on one side. Use folds, or cv="loo".')
        return Splits("holdout", 1, share=float(cv), seed=seed)
    if is_pairs(cv):
        return from_pairs(cv, n)
    if hasattr(cv, "split"):
        shown = [classes, groups]
        while shown and shown[-1] is None:  # a splitter need not take what is not there
            shown.pop()
        try:
            pairs = list(cv.split(np.empty((n, 0)), *shown))
        except (TypeError, ValueError) as error:
            raise SelectionError(
                f"The splitter {type(cv).__name__} cannot split the {n} rows in use: {error} "
                "If it needs groups, pass groups=. Otherwise, pass a column or an array of fold labels as cv=."
            ) from error
        return replace(from_pairs(pairs, n), splitter=None if hasattr(cv, "test_fold") else cv)
    raise SelectionError(
        f'cv={cv!r} is not known. Use a number of folds, "loo", a hold-out share, fold labels or a splitter.'
    )


def from_labels(codes: Ints) -> Splits:
    known, labels = np.unique(codes, return_inverse=True)
    check_fold_count(len(known))
    return Splits("labels", len(known), labels=labels)


def check_fold_count(folds: int) -> None:
    if folds < 2:
        raise SelectionError("The rows in use all have the same fold label. Give cv= two or more labels.")


def from_pairs(pairs: Any, n: int) -> Splits:
    arrays = [tuple(np.asarray(side) for side in pair) for pair in pairs]
    sides = [side for pair in arrays for side in pair]
    usable = (side.dtype.kind in "iu" and side.size and side.min() >= 0 and side.max() < n for side in sides)
    if not arrays or any(len(pair) != 2 for pair in arrays) or not all(usable):
        raise SelectionError(
            f"Each split of cv= needs training and test positions among the {n} rows, and neither side "
            "may be empty. Check the splits, or pass fold labels, one for each row of data."
        )
    positions = [(train.astype(np.int64), test.astype(np.int64)) for train, test in arrays]
    tested = np.concatenate([np.unique(test) for _, test in positions])
    return Splits("pairs", len(positions), pairs=positions, repeats=len(tested) / len(np.unique(tested)))
