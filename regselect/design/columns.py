"""One column of any dtype, as either floats or level codes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Ints
from ..errors import SelectionError

FACTOR_KINDS = ("text", "category", "bool")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<offset>Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)
_OBJECT_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
_OBJECT_KINDS = {
    **{"boolean": "b", "complex": "c", "timedelta": "m", "timedelta64": "m"},
    **dict.fromkeys(("date", "datetime", "datetime64"), "M"),
}


@dataclass(frozen=True)
class Column:
    """`values` are floats with nan for missing, or for a factor, codes into `labels` with -1 for missing."""

    kind: str  # a factor kind, or "number", "boxed" (numbers held as objects), "date" or "duration"
    values: np.ndarray
    labels: list[Any] = field(default_factory=list)
    padded: frozenset[str] = frozenset()  # the labels that had spaces around them, as they were typed
    zone: Any = None  # of dates that have one; their values then count days in UTC

    @property
    def is_factor(self) -> bool:
        return self.kind in FACTOR_KINDS

    @property
    def missing(self) -> Bools:
        if self.is_factor:
            return self.values < 0
        return np.isnan(self.values) if self.values.ndim == 1 else np.isnan(self.values).any(axis=1)

    def take(self, rows: Ints | None) -> "Column":
        return self if rows is None else replace(self, values=self.values[rows])

    def spread(self, present: Bools) -> "Column":
        """These values in the rows that are present, and missing in the others."""
        values = np.full((len(present), *self.values.shape[1:]), -1 if self.is_factor else np.nan)
        values[present] = self.values
        return replace(self, values=values)

    def as_numbers(self, name: str) -> "Column":
        if not self.is_factor:
            return self
        numbers = [to_number(label) for label in self.labels]
        for code in np.unique(self.values[self.values >= 0]).tolist():
            if numbers[code] is None:
                raise SelectionError(
                    f"{name!r} must hold numbers or dates, as it is used, but has the text {self.labels[code]!r}. "
                    "Convert it with pandas.to_numeric or pandas.to_datetime."
                )
        return Column("boxed", np.array([*numbers, None], dtype=float)[self.values])

    def as_dates(self, name: str, zone: Any) -> "Column":
        """Dates in this time zone. Where only one side has a zone, both are taken to show the same clock."""
        if self.missing.all():
            return Column("date", np.full(len(self.values), np.nan), zone=zone)
        dates = self
        if self.is_factor and all(ISO_DATE.fullmatch(str(label)) for label in self.labels):
            known = read_iso_dates(self.labels, name)
            dates = replace(known, values=np.append(known.values, np.nan)[self.values])
        if dates.kind != "date":
            raise SelectionError(
                f"{name!r} must hold dates, as it did in training. Convert it with pandas.to_datetime."
            )
        if zone != "" and (zone is None) != (dates.zone is None):
            times = dates.series(as_time=True).dt.tz_localize(zone, np.zeros(len(self.values), bool), "shift_forward")
            return read_column(times.array, name)
        return replace(dates, zone=zone)

    def among(self, levels: Sequence[Any]) -> Ints:
        """Each label's place among the levels, or -1. One level may arrive as 2 in one frame and "2" in another."""
        exact = {level: place for place, level in enumerate(levels)}
        if all(label in exact for label in self.labels):
            return np.array([exact[label] for label in self.labels], dtype=np.int64)
        loose = {_loosely(level): place for level, place in exact.items()}
        return np.array([exact.get(label, loose.get(_loosely(label), -1)) for label in self.labels], dtype=np.int64)

    def as_category(self, order: Sequence[Any]) -> "Column":
        """A category with these levels, and after them any others that it has."""
        factor = self.as_factor()
        places = factor.among(order)
        others = np.flatnonzero(places < 0)
        places[others] = len(order) + np.arange(len(others))
        return Column("category", np.append(places, -1)[factor.values], [*order, *(factor.labels[i] for i in others)])

    def respelled(self, variants: dict[str, str]) -> "Column":
        return _factor("text", self.values, [variants.get(label, label) for label in self.labels])

    def as_factor(self) -> "Column":
        if self.is_factor:
            return self
        codes, known = pd.factorize(self.values)
        return Column("text", codes, [plain_label(label) for label in known.tolist()])

    def series(self, as_time: bool = False) -> pd.Series:
        """The column as an expression sees it."""
        if self.kind == "category":
            return pd.Series(pd.Categorical.from_codes(self.values, pd.Index(self.labels, dtype=object), ordered=True))
        if self.is_factor:
            values = np.array([*self.labels, np.nan], dtype=object)[self.values]
            return pd.Series(values, dtype=bool if self.kind == "bool" and not self.missing.any() else object)
        if as_time and self.kind in ("date", "duration"):
            times = pd.Series(np.round(self.values * 864e8).astype("M8[us]" if self.kind == "date" else "m8[us]"))
            return times.dt.tz_localize("UTC").dt.tz_convert(self.zone) if self.zone else times
        return pd.Series(self.values, copy=True)


def to_number(label: Any) -> float | None:
    try:
        return None if isinstance(label, str) and "_" in label else float(label)
    except (TypeError, ValueError):
        return None


def _loosely(label: Any) -> Any:
    number = None if isinstance(label, bool) else to_number(label)
    return str(label) if number is None else number


def plain_zone(zone: Any) -> Any:
    """A time zone's name, if it has one, which needs no particular library to open."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or zone


def utc_offsets(labels: Iterable[str]) -> set[str | None]:
    """The endings, such as Z or +01:00, of ISO dates."""
    return {match["offset"] for match in map(ISO_DATE.fullmatch, labels) if match}


def read_iso_dates(labels: Sequence[str], name: str) -> Column:
    try:
        dates = pd.to_datetime(labels, format="ISO8601", utc=len(utc_offsets(labels)) > 1)
    except ValueError as error:
        raise SelectionError(
            f"{name!r} holds dates as text, and one is not valid ({str(error).splitlines()[0]}). Correct it, or "
            f'make such dates missing with pandas.to_datetime(data[{name!r}], format="ISO8601", errors="coerce").'
        ) from error
    return read_column(dates.array, name)


def plain_label(label: Any) -> Any:
    """A level as a plain value. Whole numbers are ints, so that 2 and 2.0 are one level."""
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label).strip()
    if isinstance(label, np.generic) and label.dtype.kind in "biuf":
        label = label.item()
    if isinstance(label, float):
        return int(label) if label.is_integer() else label
    return label if isinstance(label, int) else str(label)


def label_key(label: Any) -> Any:
    """Sorts plain labels, numbers before text."""
    return isinstance(label, str), label


def read_column(array: Any, name: str) -> Column:
    """`array` is a NumPy or pandas array."""
    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _factor("category", array.codes, dtype.categories.tolist())
    if isinstance(dtype, pd.PeriodDtype):
        array = array.to_timestamp()
    holds = array.dtype.kind
    if isinstance(dtype, np.dtypes.ObjectDType):
        inferred = pd.api.types.infer_dtype(array, skipna=True)
        if inferred in _OBJECT_NUMBERS:
            return Column("boxed", np.where(pd.isna(array), np.nan, array).astype(float))
        holds = _OBJECT_KINDS.get(inferred, "O")
    elif holds not in "bc" and not isinstance(dtype, pd.StringDtype) and pd.api.types.is_numeric_dtype(dtype):
        return Column("number" if holds in "iuf" else "boxed", pd.Series(array).to_numpy(dtype=float, na_value=np.nan))
    if holds in "mM":
        series = pd.Series(array.astype(object) if isinstance(dtype, pd.ArrowDtype) else array)
        times = pd.to_timedelta(series) if holds == "m" else pd.to_datetime(series, utc=True).dt.tz_convert(None)
        zone = (
            None if holds == "m" or times.isna().all() else plain_zone(getattr(series.dropna().iloc[0], "tzinfo", None))
        )
        spans = times.to_numpy() - (np.timedelta64(0, "s") if holds == "m" else np.datetime64(0, "s"))
        return Column("duration" if holds == "m" else "date", spans / np.timedelta64(1, "D"), zone=zone)
    try:
        if holds == "c":
            raise TypeError("complex numbers")
        codes, known = pd.factorize(array) if isinstance(array, np.ndarray) else array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise SelectionError(
            f"{name!r} holds values that are neither real numbers, dates nor labels ({error}). "
            "Convert the column, or leave it out of the formula."
        ) from error
    labels = known.tolist()
    if holds == "b":
        return Column("bool", np.array([*labels, -1], dtype=np.int64)[codes], [False, True])
    return _factor("text", codes, labels, as_text=True)


def _factor(kind: str, codes: Ints, raw: list[Any], as_text: bool = False) -> Column:
    """Labels that differ only in surrounding spaces are one level, and a blank label is missing."""
    labels = [str(plain_label(label)) for label in raw] if as_text else [plain_label(label) for label in raw]
    if labels == raw and len({"", *labels}) > len(labels):
        return Column(kind, codes, labels)
    places = {label: i for i, label in enumerate(dict.fromkeys(label for label in labels if label != ""))}
    recoded = np.array([*(places.get(label, -1) for label in labels), -1])[codes]
    padded = frozenset(label for label in raw if isinstance(label, str) and label != label.strip())
    return Column(kind, recoded, list(places), padded)
