"""Questions that are put to blocks of rows, and whose answers add up over blocks."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Ints
from ..errors import SelectionError
from .columns import Column, label_key
from .expression import guarded
from .reader import Reader
from .table import Table

MOST_LABELS = 20_000  # beyond this, a profile's counts are a sample
# What pandas, Polars and R call an index that was saved as a column.
INDEX_NAMES = {"", "index", "level_0", "...1", "__index_level_0__", "rownames"}
INDEX_NAMES |= {"Unnamed: 0", "Unnamed: 0.1", "Unnamed: 0.2"}
IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|key|code|uuid)($|[\W_]))|[a-z]I[Dd]$")
MOST_SERIALS = 1000  # values of an identifier that are compared between blocks of rows


@dataclass
class Profile:
    """What a column or variable holds. A plain, complete, varying numeric one needs no profile."""

    kind: str | None = "number"  # None if it holds nothing
    missing: int = 0
    undefined: int = 0
    varies: bool = True
    first: Any = None
    counts: Counter[Any] = field(default_factory=Counter)
    order: list[Any] | None = None  # a category's own order of levels
    total: Any = 0.0
    width: int = 1
    largest: float = 0.0
    padded: frozenset[str] = frozenset()  # labels with spaces around them, as they were typed
    # Of a column named as an index or an identifier is: its lowest values, if all are whole and none repeats.
    serials: frozenset[float] | None = None
    rowwise: bool = True
    zone: Any = None
    lost: frozenset[Any] = frozenset()  # labels in the rows that are dropped

    @classmethod
    def of(cls, column: Column, undefined: int = 0) -> "Profile":
        missing = column.missing
        absent = int(np.count_nonzero(missing))
        if absent == len(missing):
            return cls(None, absent, undefined, varies=False, serials=frozenset())
        values = column.values[~missing] if absent else column.values
        profile = cls(column.kind, absent, undefined, padded=column.padded, zone=column.zone)
        if column.is_factor:
            counts = np.bincount(values).tolist()
            seen = [(label, times) for label, times in zip(column.labels, counts) if times]
            profile.counts = Counter(dict(seen[:MOST_LABELS]))
            profile.varies, profile.first = len(seen) > 1, seen[0][0]
            profile.order = column.labels if column.kind == "category" and len(seen) <= MOST_LABELS else None
        else:
            low, high = np.atleast_1d(values.min(axis=0)), np.atleast_1d(values.max(axis=0))
            profile.varies, profile.first, profile.width = bool((low != high).any()), low.tolist(), len(low)
            profile.largest = float(max(-low.min(), high.max()))
            if profile.largest == np.inf and not undefined:
                profile.undefined = int(np.count_nonzero(np.isinf(values)))
            profile.total = np.atleast_1d(values.sum(axis=0)) if profile.largest < 1e290 else 0.0
        return profile

    @property
    def is_serial(self) -> bool:
        """Whether it only numbers the rows."""
        return self.serials is not None

    def __add__(self, other: "Profile") -> "Profile":
        a, b = (self, other) if other.kind is None or (self.kind and self.kind != "number") else (other, self)
        agreed = b.kind is None or a.order == b.order
        return Profile(
            kind=a.kind,
            missing=a.missing + b.missing,
            undefined=a.undefined + b.undefined,
            varies=a.varies or b.varies or (b.kind is not None and a.first != b.first),
            first=a.first,
            counts=a.counts if len(a.counts) >= MOST_LABELS else a.counts + b.counts,
            order=a.order if agreed else sorted({*(a.order or ()), *(b.order or ())}, key=label_key),
            total=a.total + b.total,
            width=a.width,
            largest=max(a.largest, b.largest),
            padded=a.padded | b.padded,
            serials=_merged_serials(a, b),
            rowwise=a.rowwise and b.rowwise,
            zone=a.zone,
            lost=a.lost | b.lost,
        )


def _merged_serials(a: Profile, b: Profile) -> frozenset[float] | None:
    if a.serials is None or b.serials is None or not a.serials.isdisjoint(b.serials):
        return None
    return frozenset(sorted(a.serials | b.serials)[:MOST_SERIALS])


@dataclass
class Profiles:
    n: int
    of: dict[str, Profile]

    def __add__(self, other: "Profiles") -> "Profiles":
        if not self.n or not other.n:
            return self if self.n else other
        names = self.of | other.of
        return Profiles(self.n + other.n, {x: self.of.get(x, Profile()) + other.of.get(x, Profile()) for x in names})


def profile_columns(table: Table, names: Sequence[str]) -> Profiles:
    if not table.n:
        return Profiles(0, {})
    found = {name: Profile.of(table.column(name)) for name in table.irregular(names, None)}
    for name in [*sorted(INDEX_NAMES.intersection(names)), *_named_as_identifiers(names)]:
        column = table.column(name)
        if name in INDEX_NAMES or not column.is_factor:  # other text is judged by its labels
            found[name] = Profile.of(column)
            found[name].serials = _serials(column, name)
    return Profiles(table.n, found)


def _named_as_identifiers(names: Sequence[str]) -> list[str]:
    every = " ".join(names).lower()
    if not any(word in every for word in ("id", "key", "code")):  # a quick look, since there may be thousands
        return []
    return list(filter(IDENTIFIER_NAME.search, names))


def _serials(column: Column, name: str) -> frozenset[float] | None:
    values = column.values[~column.missing]
    distinct = np.unique(values[values == np.floor(values)])
    if column.kind == "date" or len(distinct) < len(values):
        return None
    # A saved index may start again in each file of a Dask frame, but an identifier that repeats names a group.
    return frozenset() if name in INDEX_NAMES else frozenset(distinct[:MOST_SERIALS].tolist())


@dataclass
class Tally:
    """How many rows are left out, by the first reason that applies, and the rows kept in each block."""

    blank: int
    weightless: int
    no_response: int
    incomplete: int
    by_column: Counter[str]  # of the incomplete rows
    kept: list[int]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, name) + getattr(other, name) for name in self.__dataclass_fields__))


def tally_rows(table: Table, reader: Reader, response: str, gappy: Sequence[str] | None) -> Tally:
    """`gappy` lists all the columns in use, if every one of them has a missing value, so that rows may be blank."""
    rows = reader.rows(table)
    if rows is None:
        return Tally(0, 0, 0, 0, Counter(), [table.n])
    left = np.ones(table.n, dtype=bool)

    def remove(lost: Any) -> int:
        removed = int(np.count_nonzero(left & lost))
        left[left & lost] = False
        return removed

    blank = remove(np.all([table.column(name).missing for name in gappy], axis=0)) if gappy else 0
    weightless = remove(reader.weight_of(table) == 0) if reader.weights is not None else 0
    gaps = {name: reader.missing(table, name) for name in reader.required}
    no_response = sum(remove(gaps[name]) for name in (*reader.columns_of(response), response) if name in gaps)
    by_column = Counter({name: int(np.count_nonzero(left & gap)) for name, gap in gaps.items()})
    return Tally(blank, weightless, no_response, int(left.sum()) - len(rows), +by_column, [len(rows)])


@dataclass
class Sketches:
    of: dict[tuple[str, int], list[Any]]

    def __add__(self, other: "Sketches") -> "Sketches":
        return Sketches({key: self.of.get(key, []) + other.of.get(key, []) for key in self.of | other.of})


def sketch_transforms(table: Table, reader: Reader, depth: int) -> Sketches:
    sketches = {}
    for name, expression in reader.expressions.items():
        if any(at == depth for _, at, _ in expression.program[1]):
            fetch, present = reader.inputs(table, name, reader.rows(table))
            if present.any():
                sketches.update({(name, i): [sketch] for i, sketch in expression.sketches(depth, fetch, name).items()})
    return Sketches(sketches)


def learn_transforms(sketches: Sketches, reader: Reader, depth: int) -> dict[tuple[str, int], Any]:
    def learn(name: str, i: int) -> Any:
        return guarded(name, lambda: reader.expressions[name].program[1][i][0].learn(sketches.of[name, i]))

    return {key: learn(*key) for key in sketches.of}


def profile_variables(table: Table, reader: Reader, bare: Sequence[str], every: bool) -> Profiles:
    """Profile the bare columns and the expressions on the rows kept. With `every`, skip no plain column."""
    rows = reader.rows(table)
    n = table.n if rows is None else len(rows)
    if not n:
        return Profiles(0, {})
    found = {}
    for name in [*(bare if every else table.irregular(bare, rows)), *reader.expressions]:
        column, undefined = reader.variable(table, name, rows)
        found[name] = Profile.of(column, undefined)
        if column.is_factor and rows is not None:
            with contextlib.suppress(SelectionError):
                dropped = Profile.of(reader.variable(table, name, np.delete(np.arange(table.n), rows))[0])
                found[name].lost = frozenset(dropped.counts)
        if name in reader.expressions and not reader.expressions[name].surely_rowwise:
            found[name].rowwise = _is_rowwise(table, reader, name, np.arange(n) if rows is None else rows, column)
    return Profiles(n, found)


def _is_rowwise(table: Table, reader: Reader, name: str, rows: Ints, whole: Column) -> bool:
    """Whether a few rows get the same values when they are evaluated apart from the others."""
    spaced = np.unique(np.linspace(0, len(rows) - 1, 24).astype(int))
    for places in [spaced[::2], *spaced[1::4, None]]:
        try:
            part, expected = reader.variable(table, name, rows[places])[0], whole.take(places)
        except ValueError:
            return False
        if expected.missing.all():
            continue
        if part.is_factor or expected.is_factor:
            same = part.series().astype(object).equals(expected.series().astype(object))
        else:
            same = part.values.shape == expected.values.shape and np.allclose(
                part.values, expected.values, 1e-9, 0, True
            )
        if not same:
            return False
    return True
