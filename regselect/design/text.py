"""Telling what a text column really holds, since files deliver numbers, dates and names as text too."""

import re
import unicodedata
from collections import Counter

from ..errors import SelectionError, listing
from .columns import ISO_DATE, to_number
from .names import spell
from .profiles import IDENTIFIER_NAME, Profile

FEW_LEVELS = 12
_WHOLE, _PADDED = re.compile(r"[-+]?\d+|nan"), re.compile(r"0\d+")
_NUMBER_LIKE = re.compile(r"[-+−(']?\s?[$€£¥]?\s?[-+−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£¥)-]?")
_WITH_UNIT = re.compile(r"[-+]?([$€£¥]?)\s?\d[\d.,]*\s*(\D{1,8})")
_DATE_LIKE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})"
    r"([T ].*)?"
)
# What people and spreadsheets write for a value that they lack, and pandas does not know.
_PLACEHOLDERS = {"?", "??", ".", "--", "—", "n.a.", "\\n", "#value!", "#ref!", "#div/0!", "#num!", "#name?", "#null!"}


def is_identifier(name: str, profile: Profile) -> bool:
    """Whether a factor differs in nearly every row. Text that may be amounts or dates must also be named as one."""
    counts = profile.counts
    if len(counts) <= max(2, 0.9 * counts.total()):
        return False
    if profile.kind != "text" or profile.is_serial:
        return True
    if IDENTIFIER_NAME.search(name) and all(map(_WHOLE.fullmatch, filter(to_number, counts))):
        return True
    if all(to_number(label) is not None for label in counts):
        return _is_code(counts)
    return not _holds_dates(counts) and not _holds_amounts(counts)


def text_kind(name: str, profile: Profile, bare: bool, among_numbers: bool) -> str:
    """ "boxed" for numbers, "date" or "text". Ambiguous text is an error.

    A `bare` column is a term by itself, and nothing computes with it. `among_numbers` says that the frame has
    columns of real numbers, so that this one was not made text merely by how a file was read.
    """
    counts = profile.counts
    column, as_factor = f"data[{name!r}]", f" Or write C({spell(name)}) to treat it as a factor." * bare
    strays = [label for label in counts if to_number(label) is None]
    if not strays:
        if bare and _is_code(counts):
            return "text"
        # With two values, a slope and a factor are the same model.
        if bare and among_numbers and len(counts) > 2 and all(map(_WHOLE.fullmatch, counts)):
            raise SelectionError(
                f"{name!r} holds whole numbers as text, such as {next(iter(counts))!r}, which may be amounts or "
                f"labels. For a slope, convert it with pandas.to_numeric({column}).{as_factor}"
            )
        return "boxed"
    if all(map(ISO_DATE.fullmatch, counts)):
        return "date"
    if _holds_dates(counts):
        example = next(label for label in counts if not ISO_DATE.fullmatch(label))
        raise SelectionError(
            f"{name!r} holds dates as text, with values such as {example!r}. Convert it with "
            f'pandas.to_datetime({column}, errors="coerce"), adding dayfirst=True if days come first.{as_factor}'
        )
    if _holds_amounts(counts):
        raise SelectionError(
            f"{name!r} is text, but mostly numbers: it has values such as {strays[0]!r}. "
            f"{_conversion(column, strays)}{as_factor}"
        )
    for label in counts:
        if _folded(label) in _PLACEHOLDERS:
            # read_csv compares each field as it was typed, with its spaces.
            spellings = [*sorted(typed for typed in profile.padded if typed.strip() == label), label]
            raise SelectionError(
                f"{name!r} has the level {label!r}, which may mark a missing value. If it does, pass "
                f"na_values={spellings!r} to read_csv.{as_factor}"
            )
    variants = spelling_variants(counts)
    for label, other in variants.items():
        # Among many names, a second spelling is a slip. Among a few levels, or in a short code, it may be meant.
        if len(counts) - len(variants) <= FEW_LEVELS or len(label) <= 2:
            mend = ".str.lower()" if other.lower() == label.lower() else f".replace({label!r}, {other!r})"
            raise SelectionError(
                f"{name!r} has the levels {other!r} and {label!r}, which differ only in how they are typed. If they "
                f"are one level, use {column}{mend}.{as_factor}"
            )
    return "text"


def spelling_variants(counts: Counter[str]) -> dict[str, str]:
    """Each label that differs from a commoner one only in case, spacing or a final stop, and that one."""
    usual: dict[str, str] = {}
    by_use = sorted(counts, key=lambda label: (counts[label], label), reverse=True)
    pairs = ((x, usual.setdefault("".join(filter(str.isprintable, _folded(x))).rstrip(".,;"), x)) for x in by_use)
    return {label: other for label, other in pairs if label != other}


def _folded(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def extra_header(profiles: dict[str, Profile]) -> str:
    """A sentence about the first row, if several columns hold numbers everywhere else."""
    firsts = [
        repr(profile.first)
        for profile in profiles.values()
        if profile.kind == "text"
        and profile.counts[profile.first] == 1 < len(profile.counts)
        and [label for label in profile.counts if to_number(label) is None] == [profile.first]
    ]
    return (len(firsts) > 1) * (
        f"The first row, with {listing(firsts, 4)}, looks like a row of units or a second header. "
        "If it is, pass skiprows=[1] when reading the file."
    )


def _is_code(counts: Counter[str]) -> bool:
    """Whether some numbers have leading zeros, as postal codes do and amounts do not."""
    numbers = filter(_NUMBER_LIKE.fullmatch, counts)
    return any(map(_PADDED.fullmatch, counts)) and all(map(_WHOLE.fullmatch, numbers))


def _holds_dates(counts: Counter[str]) -> bool:
    return 2 * sum(times for label, times in counts.items() if _DATE_LIKE.fullmatch(label)) > counts.total()


def _holds_amounts(counts: Counter[str]) -> bool:
    """Whether the text is mostly numbers, with symbols or units. A few levels such as 1, 2 and "3+" are not."""
    numeric = [label for label in counts if _NUMBER_LIKE.fullmatch(label)]
    is_few = len(counts) <= FEW_LEVELS
    if _is_code(counts) or (is_few and all(to_number(label) is not None for label in numeric)):
        return False
    units = Counter(match[1] or match[2] for match in map(_WITH_UNIT.fullmatch, counts) if match)
    many = not is_few and max(len(numeric), *units.values(), 0) > len(counts) / 2
    return many or 2 * sum(counts[label] for label in numeric) > counts.total()


def _conversion(column: str, strays: list[str]) -> str:
    marked = [label for label in strays if _NUMBER_LIKE.fullmatch(label) or _WITH_UNIT.fullmatch(label)]
    if not marked:
        return f'If those are missing, convert it with pandas.to_numeric({column}, errors="coerce").'
    if not any(re.search(r"[^-+\d.,'’\s]", label) for label in marked):
        return "Pass its thousands= and decimal= marks to read_csv."
    return (
        "If it has one unit and a point for decimals, convert it with "
        f'pandas.to_numeric({column}.str.replace("[^-0-9.]", "", regex=True), errors="coerce").'
    )
