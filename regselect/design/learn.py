"""Deciding how to encode a formula's terms, from what the rows turn out to hold."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from ..errors import SelectionError, count, listing
from . import census
from .builder import Coding
from .census import Profile, Profiles, Tally
from .columns import FACTOR_KINDS, label_key
from .encoding import MISSING_LEVEL, Encoding
from .formula import Formula, Term
from .reader import Reader, not_finite
from .table import LARGEST, Table
from .text import is_identifier, text_kind
from .transforms import BUILTINS

MOST_LEVELS = 5_000


class Source(Protocol):
    def ask(self, question: Callable[..., Any], *args: Any, finish: Callable[..., Any] | None = None) -> Any:
        """Sum question(table, *args) over the blocks of rows, and return finish(sum, *args) or the sum."""


@dataclass(frozen=True)
class InMemory:
    table: Table

    def ask(self, question: Callable[..., Any], *args: Any, finish: Callable[..., Any] | None = None) -> Any:
        answer = question(self.table, *args)
        return finish(answer, *args) if finish else answer


@dataclass(frozen=True)
class Learned:
    encoding: Encoding
    kept: list[int]  # the rows used, by block
    aside: frozenset[str]
    notes: list[str]


def learn(formula: Formula, source: Source, schema: Table, weights: str | None, missing: str | None) -> Learned:
    """`schema` gives the columns' names and types. Only `source` is asked about their values."""
    indicate, response = missing == "indicator", formula.response
    reader = Reader({}, formula.expressions, (), weights)
    variables = _variables(formula.terms)
    used = _columns(reader, [*variables, response])
    raw: Profiles = source.ask(census.profile_columns, used)
    if not raw.n:
        raise SelectionError("The data have no rows. Check the filter or the file that they came from.")
    aside = _unusable_columns(formula, variables, raw, indicate)
    terms = _without(formula.terms, aside)
    variables = _variables(terms) if aside else variables
    reader = _reader(formula, variables, raw, weights, indicate)

    gappy = used if len(raw.of) == len(used) and all(profile.missing for profile in raw.of.values()) else None
    tally: Tally = source.ask(census.tally_rows, reader, response, gappy)
    notes = _account(tally, raw.n, response, missing)
    for depth in sorted({at for expression in reader.expressions.values() for _, at, _ in expression.program[1]}):
        states = source.ask(census.sketch_transforms, reader, depth, finish=census.learn_transforms)
        for (name, i), state in states.items():
            reader = reader.amended(name, states={**reader.expressions[name].states, i: state})

    bare = [name for name in [*variables, response] if name not in reader.expressions]
    if sum(tally.kept) == raw.n and not reader.expressions and not indicate and "boxed" not in reader.kinds.values():
        wanted = set(bare)  # the variables are the columns, on the same rows
        seen = Profiles(raw.n, {name: profile for name, profile in raw.of.items() if name in wanted})
    else:
        seen = source.ask(census.profile_variables, reader, bare, indicate)
    _check_response(response, seen.of.get(response, Profile()))
    codings = {}
    for name, profile in seen.of.items():
        _check_values(name, profile)
        if name in reader.expressions and not profile.rowwise:
            reader = reader.amended(name, rowwise=False)
        if name == response:
            continue
        if reason := _uninformative(profile, formula.intercept, indicate):
            aside[name] = reason
        elif coding := _coding(name, profile, seen.n, reader):
            codings[name] = coding

    if marked := [name for name, coding in codings.items() if coding.marks_missing]:
        notes.append(
            f"Missing values are marked by an indicator in {count(len(marked), 'variable')}: {listing(marked)}."
        )
    for reason in dict.fromkeys(aside.values()):
        notes.append(f"Set aside as {reason}: {listing([name for name in aside if aside[name] == reason])}.")
    spelling = _spelling(schema, reader, raw, seen, response)
    encoding = Encoding(response, _without(terms, aside), formula.intercept, reader, codings, spelling)
    return Learned(encoding, tally.kept, frozenset(aside), notes)


def _variables(terms: list[Term]) -> list[str]:
    return list(dict.fromkeys(itertools.chain.from_iterable(terms)))


def _columns(reader: Reader, variables: list[str]) -> list[str]:
    return _variables([reader.columns_of(name) for name in variables]) if reader.expressions else variables


def _without(terms: list[Term], aside: dict[str, str]) -> list[Term]:
    return [term for term in terms if aside.keys().isdisjoint(term)] if aside else terms


def _uninformative(profile: Profile, intercept: bool, indicate: bool) -> str | None:
    if profile.kind is None:
        return "empty"
    stands_for_intercept = not intercept and profile.kind not in FACTOR_KINDS and any(profile.first or ())
    return None if profile.varies or stands_for_intercept or (indicate and profile.missing) else "constant"


def _unusable_columns(formula: Formula, variables: list[str], raw: Profiles, indicate: bool) -> dict[str, str]:
    """The variables to set aside before any row is dropped, so that their gaps cost no rows."""
    aside, bare = {}, set(variables) if raw.of else set()
    for name, profile in raw.of.items():
        if name not in bare:
            continue
        if reason := _uninformative(profile, formula.intercept, indicate):
            aside[name] = reason
        elif name in formula.named:
            continue
        elif profile.row_number:
            aside[name] = "a saved row number"
        elif is_identifier(profile.counts) and (
            profile.kind != "text" or text_kind(name, profile.counts, True) == "text"
        ):
            aside[name] = "text that differs in nearly every row"
    for name, expression in formula.expressions.items():
        empty = any(column in raw.of and raw.of[column].kind is None for column in expression.columns)
        if empty and name != formula.response and not expression.handles_missing:
            aside[name] = "empty"
    return aside


def _reader(formula: Formula, variables: list[str], raw: Profiles, weights: str | None, indicate: bool) -> Reader:
    wanted = {*variables, formula.response}
    expressions = {name: expression for name, expression in formula.expressions.items() if name in wanted}
    inner = {column for expression in expressions.values() for column in expression.columns}
    # Inside an expression, text is the user's to interpret, unless it is plainly used as a number.
    computed = {c for e in expressions.values() if e.computes for c in e.columns}
    strict = {
        c
        for name, e in expressions.items()
        if not e.handles_missing and (not indicate or name == formula.response)
        for c in e.columns
    }
    kinds, required = {}, []
    for name, profile in raw.of.items():
        if name in wanted or name in inner:
            judged = profile.kind == "text" and (name in wanted or name in computed)
            kinds[name] = text_kind(name, profile.counts, False) if judged else profile.kind or "number"
        if profile.missing and (name in strict or name == formula.response or (name in wanted and not indicate)):
            required.append(name)
    if weights is not None and weights not in required:
        required.append(weights)
    return Reader(
        {name: kind for name, kind in kinds.items() if kind != "number"},
        expressions,
        tuple(required),
        weights,
    )


def _account(tally: Tally, n: int, response: str, missing: str | None) -> list[str]:
    """Notes on the rows left out, or an error if they should not be."""
    kept = sum(tally.kept)
    by_column = listing([f"{name} ({rows:,})" for name, rows in tally.by_column.most_common()])
    if missing == "raise" and (tally.incomplete or tally.no_response):
        where = ", ".join(filter(None, [f"{response} ({tally.no_response:,})" * bool(tally.no_response), by_column]))
        raise SelectionError(
            f'Values are missing, and missing="raise". Rows by column: {where}. '
            'Fill them in, or pass missing="drop" or "indicator".'
        )
    if tally.incomplete > kept and (missing is None or kept < 3):
        raise SelectionError(
            f"Dropping incomplete rows would lose {tally.incomplete:,} of {tally.incomplete + kept:,}. Missing "
            f'values by column: {by_column}. Pass missing="indicator" to keep the rows, or leave those columns '
            "out of the formula." + ' To accept the loss, pass missing="drop".' * (kept >= 3)
        )
    reasons = [
        (tally.blank, "with no values"),
        (tally.weightless, "with zero weight"),
        (tally.no_response, f"where the response, {response}, is missing"),
        (tally.incomplete, f"with missing values: {by_column}"),
    ]
    notes = [f"Dropped {count(rows, 'row')} {why}." for rows, why in reasons if rows]
    if kept < 3:
        raise SelectionError(
            f"Only {kept} of the {count(n, 'row')} can be used. Supply at least 3. {' '.join(notes)}".strip()
        )
    return notes


def _check_response(name: str, profile: Profile) -> None:
    if profile.kind in ("text", "category"):
        raise SelectionError(
            f"The response, {name}, is not numeric: it has levels such as {profile.first!r}. Linear regression "
            "needs numbers: convert it with pandas.to_numeric, or code it as 0 and 1."
        )
    if profile.width > 1:
        raise SelectionError(f"The response, {name}, has {profile.width} columns. Select for one response at a time.")
    if not profile.varies and not profile.undefined:
        raise SelectionError(
            f"The response, {name}, is the same in every row used, so nothing explains it. Check the column."
        )


def _check_values(name: str, profile: Profile) -> None:
    if profile.undefined:
        raise not_finite(name, profile.undefined)
    if profile.largest and not 1 / LARGEST <= profile.largest <= LARGEST:
        raise SelectionError(
            f"The largest value of {name} is {profile.largest:.3g}, outside {1 / LARGEST:g} to {LARGEST:g}. Rescale it."
        )
    if len(profile.counts) > MOST_LEVELS:
        raise SelectionError(
            f"{name} has over {MOST_LEVELS:,} levels, the limit for a factor. Merge rare levels, or leave it out."
        )


def _coding(name: str, profile: Profile, n: int, reader: Reader) -> Coding | None:
    if profile.kind not in FACTOR_KINDS:
        fill = tuple((profile.total / (n - profile.missing)).tolist()) if profile.missing else None
        return Coding(None, profile.width, fill) if fill or profile.width > 1 else None
    order = reader.expressions[name].coding(name)[1] if name in reader.expressions else None
    if order is not None and (strays := profile.counts.keys() - order):
        raise SelectionError(f"{name} has the level {strays.pop()!r}, which its levels= lacks. Add it there.")
    order = order or profile.order or sorted(profile.counts, key=label_key)
    levels = [label for label in order if label in profile.counts]
    if profile.missing and MISSING_LEVEL not in levels:
        levels.append(MISSING_LEVEL)
    return Coding(tuple(levels), 1, () if profile.missing else None)


def _spelling(schema: Table, reader: Reader, raw: Profiles, seen: Profiles, response: str) -> dict[str, Any]:
    """What a written formula must know in order to read the frame as it was read here."""
    casts = {name: kind for name, kind in reader.kinds.items() if kind not in FACTOR_KINDS}
    casts.update(
        {name: "tidied" for name, kind in reader.kinds.items() if kind in FACTOR_KINDS and raw.of[name].tidied}
    )
    for name in reader.kinds.keys() - casts.keys():
        if getattr(schema.arrays[schema.position[name]].dtype, "na_value", None) is pd.NA:  # patsy refuses these
            casts[name] = "nullable"
    for name, expression in reader.expressions.items():
        for column in expression.columns:  # arithmetic on integers overflows silently
            dtype = schema.arrays[schema.position[column]].dtype
            narrow = getattr(dtype, "itemsize", 8) < 8 or dtype.kind == "u"
            if (
                dtype.kind in "iuf"
                and expression.computes
                and (narrow or (dtype.kind == "i" and seen.of[name].largest > 2**31))
            ):
                casts[column] = "boxed"
    labels = (
        {}
        if schema.names == schema.labels
        else {name: label for name, label in zip(schema.names, schema.labels) if isinstance(label, int | float)}
    )
    hidden = [name for name in ["Q", *BUILTINS] if name in schema.position]
    return {
        "casts": casts,
        "labels": labels,
        "hidden": hidden,
        "boolean_response": seen.of.get(response, Profile()).kind == "bool",
    }
