"""Telling what a text column really holds, since files deliver numbers, dates and names as text too."""

import re
import unicodedata
from collections import Counter

from ..errors import SelectionError
from .columns import to_number

_NUMBER_LIKE = re.compile(r"[-+−(']?\s?[$€£¥]?\s?[-+−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£¥)-]?")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s*(\D{1,8})")
_DATE_LIKE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})"
    r"([T ].*)?"
)
# What people and spreadsheets write for a value that they lack, and pandas does not know.
_PLACEHOLDERS = {
    "?",
    "??",
    ".",
    "--",
    "—",
    "n.a.",
    "#value!",
    "#ref!",
    "#div/0!",
    "#num!",
    "#name?",
    "#null!",
    "\\n",
}


def is_identifier(counts: Counter[str]) -> bool:
    """Whether the text differs in nearly every row."""
    return len(counts) > 2 and len(counts) > 0.9 * counts.total()


def text_kind(name: str, counts: Counter[str], skippable: bool) -> str:
    """ "boxed" if the text is all numbers, else "text". Ambiguous text is an error.

    A `skippable` column, one that only `.` brought in, need not be fit to be a factor if it is an identifier.
    """
    as_factor = f"write C({name if name.isidentifier() else f'`{name}`'}) to treat it as a factor"
    not_numbers = [label for label in counts if to_number(label) is None]
    if not not_numbers:
        return "boxed"
    half = counts.total() / 2
    if sum(times for label, times in counts.items() if _DATE_LIKE.fullmatch(label)) > half:
        raise SelectionError(
            f"{name!r} holds dates as text, such as {next(filter(_DATE_LIKE.fullmatch, counts))!r}. "
            f"Convert it with pandas.to_datetime, or {as_factor}."
        )
    numeric = [label for label in counts if _NUMBER_LIKE.fullmatch(label)]
    units = Counter(match[1] for match in map(_WITH_UNIT.fullmatch, counts) if match)
    many = max(len(numeric), *units.values(), 0) > max(10, len(counts) / 2)
    if many or sum(counts[label] for label in numeric) > half:
        raise SelectionError(
            f"{name!r} is text, but mostly numbers: it has values such as {not_numbers[0]!r}. Convert it (see "
            f"read_csv's thousands=, decimal= and na_values=, or pandas.to_numeric), or {as_factor}."
        )
    if skippable and is_identifier(counts):
        return "text"
    spellings: dict[str, str] = {}
    for label in counts:
        folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
        if folded in _PLACEHOLDERS:
            raise SelectionError(
                f"{name!r} has the level {label!r}, which may mark a missing value. If it does, pass it to "
                f"read_csv's na_values=; if not, {as_factor}."
            )
        if (other := spellings.setdefault("".join(filter(str.isprintable, folded)).rstrip(".,;"), label)) != label:
            raise SelectionError(
                f"{name!r} has the levels {other!r} and {label!r}, which differ only in how they are typed. If they "
                f"are one level, unify them (as with .str.lower()); if not, {as_factor} as it is."
            )
    return "text"
