"""Deciding how to encode a formula's terms, from what the rows turn out to hold."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import pandas as pd

from ..errors import SelectionError, count, listing
from ..runtime.memory import check_memory
from . import profiles
from .builder import Coding
from .columns import FACTOR_KINDS, label_key, read_iso_dates, utc_offsets
from .encoding import MISSING_LEVEL, Encoding
from .expression import columns_of
from .formula import Formula, Term
from .profiles import Profile, Profiles, Tally
from .reader import Reader, not_finite
from .response import learn_classes, problem_with
from .table import LARGEST, Table
from .text import extra_header, is_identifier, spelling_variants, text_kind
from .transforms import BUILTINS, MOST_LEVELS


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
class EncodingReport:
    encoding: Encoding
    kept: list[int]  # the rows used, by block
    aside: frozenset[str]
    notes: list[str]


def learn(
    formula: Formula, source: Source, schema: Table, weights: str | None, missing: str | None, among_numbers: bool
) -> EncodingReport:
    """`schema` gives the columns' names and types. Only `source` is asked about their values."""
    indicate, response = missing == "indicator", formula.response
    outcomes = [response, *formula.offsets]
    used = _variables([columns_of(name, formula.expressions) for name in _variables([*formula.terms, tuple(outcomes)])])
    raw: Profiles = source.ask(profiles.profile_columns, used)
    if not raw.n:
        raise SelectionError("The data have no rows. Check the filter or the file that they came from.")
    aside = _unusable_columns(formula, raw, indicate)
    kinds, problems = _read_text(formula, aside, raw, among_numbers)
    variables = _variables(_without(formula.terms, aside))
    if problems:
        infinite = [name for name in variables if name in raw.of and raw.of[name].undefined]
        _refuse([*problems, *(str(not_finite(x, raw.of[x].undefined)) for x in infinite)], extra_header(raw.of))
    reader = _reader(formula, variables, raw, kinds, weights, indicate)

    bare = [name for name in [*variables, response] if name not in reader.expressions]
    gappy = used if len(raw.of) == len(used) and all(profile.missing for profile in raw.of.values()) else None
    while True:
        tally: Tally = source.ask(profiles.tally_rows, reader, response, gappy)
        notes = _account(tally, raw.n, response, missing)
        reader = _with_transforms(reader, source)
        converted = reader.variants or any(raw.of[name].kind != kind for name, kind in reader.kinds.items())
        if sum(tally.kept) == raw.n and not reader.expressions and not indicate and not converted:
            wanted = set(bare)  # the variables are the columns, on the same rows
            seen = Profiles(raw.n, {name: profile for name, profile in raw.of.items() if name in wanted})
        else:
            seen = source.ask(profiles.profile_variables, reader, bare, indicate)
        # Only now is it known where a variable is missing though its columns are not, as beyond the breaks of cut().
        gaps = [name for name, x in seen.of.items() if x.kind and x.missing > x.undefined]
        if not (gaps := [name for name in gaps if name not in reader.required and (name in outcomes or not indicate)]):
            break
        reader = replace(reader, required=(*reader.required, *gaps))

    _refuse([problem for name, profile in seen.of.items() if (problem := _problem(name, profile, formula))])
    codings = {}
    for name, profile in seen.of.items():
        if name in reader.expressions and not profile.rowwise:
            reader = reader.amended(name, rowwise=False)
        if name in outcomes:
            continue
        if reason := _uninformative(profile, formula.intercept, indicate):
            aside[name] = reason
        elif coding := _coding(name, profile, seen.n, reader):
            codings[name] = coding

    if marked := [name for name, coding in codings.items() if coding.marks_missing]:
        notes.append(
            f"Missing values are marked by an indicator in {count(len(marked), 'variable')}: {listing(marked)}."
        )
    for name, variants in reader.variants.items():
        notes.append(f"In {name}, read {listing([f'{label!r} as {usual!r}' for label, usual in variants.items()], 3)}.")
    for reason in dict.fromkeys(aside.values()):
        notes.append(f"Set aside as {reason}: {listing([name for name in aside if aside[name] == reason])}.")
    spelling, terms = _spelling(schema, reader, raw, seen, response), _without(formula.terms, aside)
    classes = None
    if formula.family.name == "binomial" and (classes := source.ask(_classes, reader, response, seen.of.get(response))):
        notes.append(f"The event is {response} = {classes[1]!r}, as against {classes[0]!r}.")
    encoding = Encoding(
        response, terms, formula.intercept, reader, codings, spelling, formula.offsets, formula.family, classes
    )
    n, p = sum(tally.kept), int(encoding.starts[-1])
    check_memory(
        8.0 * p * (2 * max(tally.kept) + 2 * min(n, p)),
        f"A design of {n:,} rows and {p:,} columns",
        "Use fewer interactions or levels, or a Dask frame with small partitions.",
    )
    return EncodingReport(encoding, tally.kept, frozenset(aside), notes)


def _classes(table: Table, reader: Reader, response: str, profile: Profile | None) -> tuple[Any, ...] | None:
    expression, column = reader.expressions.get(response), reader.variable(table, response, reader.rows(table))[0]
    order = (expression and expression.coding(response)[1]) or (profile and profile.order)
    return learn_classes(response, column, order or None, reader.weights is not None)


def _refuse(problems: list[str], cause: str = "") -> None:
    """One error for all the columns that need mending."""
    if len(problems) > 1:
        problems = [f"{len(problems):,} columns need mending.", *(f"- {problem}" for problem in problems)]
    if problems:
        raise SelectionError("\n".join(filter(None, [cause, *problems])))


def _with_transforms(reader: Reader, source: Source) -> Reader:
    for depth in sorted({at for expression in reader.expressions.values() for _, at, _ in expression.program[1]}):
        states = source.ask(profiles.sketch_transforms, reader, depth, finish=profiles.learn_transforms)
        for (name, i), state in states.items():
            reader = reader.amended(name, states={**reader.expressions[name].states, i: state})
    return reader


def _variables(terms: list[Term]) -> list[str]:
    return list(dict.fromkeys(itertools.chain.from_iterable(terms)))


def _without(terms: list[Term], aside: dict[str, str]) -> list[Term]:
    return [term for term in terms if aside.keys().isdisjoint(term)] if aside else terms


def _uninformative(profile: Profile, intercept: bool, indicate: bool) -> str | None:
    if profile.kind is None:
        return "empty"
    stands_for_intercept = not intercept and profile.kind not in FACTOR_KINDS and any(profile.first or ())
    return None if profile.varies or stands_for_intercept or (indicate and profile.missing) else "constant"


def _unusable_columns(formula: Formula, raw: Profiles, indicate: bool) -> dict[str, str]:
    """The variables to set aside before any row is dropped, so that their gaps cost no rows."""
    aside, bare = {}, set(_variables(formula.terms)) if raw.of else set()
    for name, profile in raw.of.items():
        if name not in bare:
            continue
        if reason := _uninformative(profile, formula.intercept, indicate):
            aside[name] = reason
        elif name in formula.named:
            continue
        elif is_identifier(name, profile):
            aside[name] = "text that differs in nearly every row"
        elif profile.is_serial:
            aside[name] = "a saved row number" if name in profiles.INDEX_NAMES else "an identifier"
    for name, expression in formula.expressions.items():
        needed = set(expression.columns) - expression.optional
        empty = any(column in raw.of and raw.of[column].kind is None for column in needed)
        if empty and name not in (formula.response, *formula.offsets):
            aside[name] = "empty"
    return aside


def _read_text(
    formula: Formula, aside: dict[str, str], raw: Profiles, among_numbers: bool
) -> tuple[dict[str, str], list[str]]:
    """What each text column holds, and the problems with those that are ambiguous. It may add to `aside`."""
    texts = {name: profile for name, profile in raw.of.items() if profile.kind == "text"}
    variables = set(_variables(_without(formula.terms, aside))) if texts else set()
    expressions = [x for name, x in formula.expressions.items() if name not in aside]
    # Inside an expression, text is the user's to interpret, unless it is plainly used as a number or a date.
    read = {column for expression in expressions for column in expression.columns}
    timed = {column for expression in expressions for column in expression.reads_through("dt")}
    computed = {formula.response, *timed, *(column for x in expressions if x.computes for column in x.columns)}
    kinds, problems = {}, []
    for name in (name for name in texts if name in variables or name in computed):
        try:
            kinds[name] = text_kind(name, texts[name], name not in computed, among_numbers)
            if name == formula.response and kinds[name] == "text" and formula.family.name != "binomial":
                problems.append(_problem(name, texts[name], formula))
            if name in timed and len(utc_offsets(texts[name].counts)) > 1:
                problems.append(
                    f"{name!r} has times with several offsets from UTC, so its time zone is not known. Convert it "
                    f'with pandas.to_datetime(data[{name!r}], utc=True).dt.tz_convert("Europe/Paris"), for one.'
                )
        except SelectionError as error:
            if name in read and name not in computed and name not in formula.named:
                aside[name] = "text that another term reads"
            else:
                problems.append(str(error))
    return kinds, problems


def _reader(
    formula: Formula, variables: list[str], raw: Profiles, texts: dict[str, str], weights: str | None, indicate: bool
) -> Reader:
    outcomes = {formula.response, *formula.offsets}
    wanted = {*variables, *outcomes}
    expressions = {name: expression for name, expression in formula.expressions.items() if name in wanted}
    inner = {column for expression in expressions.values() for column in expression.columns}
    strict = {
        column
        for name in (outcomes if indicate else wanted)
        for column in (set(expressions[name].columns) - expressions[name].optional if name in expressions else [name])
    }
    held = {name: profile for name, profile in raw.of.items() if name in wanted or name in inner}
    kinds = {name: texts.get(name, x.kind) for name, x in held.items() if x.kind not in (None, "number")}
    required = [name for name, profile in held.items() if profile.missing and name in strict]
    if weights is not None and weights not in required:
        required.append(weights)
    orders = {name: tuple(x.order) for name, x in held.items() if x.order and name in inner}
    zones = {
        name: read_iso_dates(list(held[name].counts), name).zone if name in texts else held[name].zone
        for name, kind in kinds.items()
        if kind == "date"
    }
    variants = {x: same for x in texts if kinds.get(x) == "text" and (same := spelling_variants(held[x].counts))}
    return Reader(kinds, expressions, tuple(required), weights, formula.lags, orders, variants, zones)  # type: ignore[arg-type]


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


def _problem(name: str, profile: Profile, formula: Formula) -> str:
    """What makes a variable unusable, if anything does."""
    if name == formula.response and (problem := problem_with(name, profile, formula.family, formula.is_counted)):
        return problem
    if name in formula.offsets and profile.kind in ("text", "category"):
        return f"The offset, {name}, is not numeric: it has levels such as {profile.first!r}. Convert it to numbers."
    if name in formula.offsets and profile.width > 1:
        return f"The offset, {name}, has {profile.width} columns. Use one at a time."
    if profile.undefined:
        return str(not_finite(name, profile.undefined))
    if profile.largest and not 1 / LARGEST <= profile.largest <= LARGEST:
        return (
            f"The largest value of {name} is {profile.largest:.3g}, outside {1 / LARGEST:g} to {LARGEST:g}. Rescale it."
        )
    if len(profile.counts) > MOST_LEVELS:
        return f"{name} has over {MOST_LEVELS:,} levels, the limit for a factor. Merge rare levels, or leave it out."
    return ""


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
    counts = [profile.counts[label] + profile.missing * (label == MISSING_LEVEL) for label in levels]
    lost = sorted(profile.lost.difference(levels), key=label_key)
    return Coding(tuple(levels), 1, () if profile.missing else None, tuple(counts), tuple(lost))


def _spelling(schema: Table, reader: Reader, raw: Profiles, seen: Profiles, response: str) -> dict[str, Any]:
    """What a written formula must know in order to read the frame as it was read here."""
    casts = {name: kind for name, kind in reader.kinds.items() if kind not in FACTOR_KINDS}
    casts.update(
        {name: "tidied" for name, kind in reader.kinds.items() if kind in FACTOR_KINDS and raw.of[name].padded}
    )
    for name in reader.zones:
        dtype = schema.arrays[schema.position[name]].dtype
        if isinstance(dtype, pd.PeriodDtype) or dtype.kind != "M":
            casts[name] = "period" if isinstance(dtype, pd.PeriodDtype) else "text date"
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
