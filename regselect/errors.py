"""The package's exception and warning, and the wording that their messages share."""

import difflib
import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


class SelectionError(ValueError):
    """The formula, data or options cannot be used. The message names the cause and the remedy."""


class SelectionWarning(UserWarning):
    """A proof was out of reach, or a prediction met a level that has no coefficient."""


def warn(message: str) -> None:
    """Warn from the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SelectionWarning, stacklevel=level)


def listing(items: Sequence[Any], most: int = 8) -> str:
    """The first few items, separated by commas."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that is most like this one, if any is."""
    folded = {candidate.strip().casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.strip().casefold(), folded, n=1)
    return folded[near[0]] if near else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    return "" if (near := nearest(name, known)) is None else f" Did you mean {near!r}?"


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        hint = did_you_mean(str(value), [choice for choice in choices if isinstance(choice, str)])
        raise SelectionError(f"{name}={value!r} is not known.{hint} Use {', '.join(map(repr, choices))}.")


def check_integer(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SelectionError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_number(name: str, value: Any, low: float, high: float = math.inf, *, closed: bool = False) -> None:
    if not isinstance(value, bool) and isinstance(value, Real):
        number = float(value)
        if low < number < high or (closed and number in (low, high)):
            return
    span = f"between {low:g} and {high:g}" if high < math.inf else f"above {low:g}"
    raise SelectionError(f"{name} must be a number {span}{' inclusive' * closed}, not {value!r}.")


def not_converged() -> SelectionError:
    return SelectionError(
        "The penalised fit did not converge. At its smallest penalties, some slopes are barely determined: the model "
        "all but fits the rows exactly, or some columns all but repeat others. Pass larger values as penalty=."
    )
