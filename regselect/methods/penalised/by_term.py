"""The options that go by a term's name: factors on its penalty, and bounds on its slopes."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import SelectionError
from ...linalg import Terms

EVERY_TERM = "."
Range = tuple[float, float]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def read_factors(given: Any) -> dict[str, float]:
    if not hasattr(given, "items"):
        raise SelectionError(
            f'penalty_factor must go by the names of terms, as in {{"age": 0.5}}, and not be {given!r}.'
        )
    for name, factor in given.items():
        if not _is_number(factor) or not (factor == 0 or 1e-12 <= factor <= 1e12):
            cause = "is negative" if _is_number(factor) and factor < 0 else "cannot be used"
            raise SelectionError(
                f"The penalty_factor of {name!r}, {factor!r}, {cause}. Give 0, or a number from 1e-12 to 1e12. To "
                "keep a term out, remove it from the formula."
            )
    return {str(name): float(factor) for name, factor in given.items()}


def read_bounds(given: Any) -> dict[str, Range]:
    ranges = {}
    for name, pair in (given if hasattr(given, "items") else {EVERY_TERM: given}).items():
        whose = "bounds" if name == EVERY_TERM else f"The bounds of {name!r}"
        ends = list(pair) if np.iterable(pair) and not isinstance(pair, str | Mapping) else []
        if len(ends) != 2 or not all(end is None or _is_number(end) for end in ends):
            raise SelectionError(f"{whose} must be a pair (low, high), with None for an open end, and not {pair!r}.")
        low, high = -math.inf if ends[0] is None else float(ends[0]), math.inf if ends[1] is None else float(ends[1])
        if not low <= 0 <= high:
            raise SelectionError(
                f"{whose}, {pair!r}, do not hold zero, where every path starts. Widen them, or move the known part of "
                "the slope into the formula, as in offset(2 * x)."
            )
        ranges[str(name)] = low, high
    return ranges


def renamed(values: dict[str, Any] | None, option: str, resolve: Callable[[str, str], list[str]]) -> Any:
    """By the names that the results show. A term's own value comes before one for every term."""
    if values is None:
        return None
    every = {EVERY_TERM: values[EVERY_TERM]} if EVERY_TERM in values else {}
    return every | {term: x for name, x in values.items() if name != EVERY_TERM for term in resolve(option, name)}


def by_term(values: dict[str, Any] | None, terms: Terms, otherwise: Any) -> Floats:
    """A row for each term."""
    values = values or {}
    found = np.full((len(terms), *np.shape(otherwise)), values.get(EVERY_TERM, otherwise), dtype=float)
    if values.keys() - {EVERY_TERM}:
        places = [t for t, name in enumerate(terms.names) if name in values]
        found[places] = [values[terms.names[t]] for t in places]
    return found
