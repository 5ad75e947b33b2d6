"""Checking that a response suits its family, and reading it as that family's numbers."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import SelectionError, count, listing
from .columns import Column, label_key, plain_label
from .family import Family
from .profiles import Profile


def problem_with(name: str, profile: Profile, family: Family, is_counted: bool) -> str:
    """What a profile shows to be wrong with the response, if anything. `is_counted` says that it is a cbind()."""
    role, is_binomial = f"The response, {name},", family.name == "binomial"
    if profile.kind in ("text", "category") and not is_binomial:
        remedy = "If it holds numbers, convert it with .astype(float)."
        if len(profile.counts) == 2:
            remedy = 'For an outcome with two levels, pass family="binomial".'
        return f"{role} is not numeric: it has levels such as {profile.first!r}. {remedy}"
    if profile.width > 1 and not (is_binomial and is_counted):
        remedy = ', or family="binomial" with cbind(events, failures)' * (profile.width == 2)
        return f"{role} has {profile.width} columns. Use one at a time{remedy}."
    if not profile.varies and not profile.undefined:
        same = "has one class" if is_binomial else "is the same"
        return f"{role} {same} in every row used, so nothing explains it. Check the column."
    return ""


def learn_classes(name: str, column: Column, order: list[Any] | None, weighted: bool) -> tuple[Any, ...] | None:
    """The two levels of a binomial response, with the event second. None, if it holds shares of trials."""
    if column.values.ndim > 1 or column.kind == "bool":
        return None
    values = np.unique(column.values)
    if not column.is_factor and values[0] >= 0 and values[-1] <= 1 and (weighted or np.isin(values, (0, 1)).all()):
        return None
    labels = [column.labels[x] if column.is_factor else plain_label(x) for x in values[:9].tolist()]
    labels.sort(key=(lambda label: order.index(label) if label in order else len(order)) if order else label_key)
    if len(values) == 2:
        return tuple(labels)
    if not column.is_factor and values[0] >= 0 and values[-1] <= 1:
        remedy = "For proportions, pass the numbers of trials as weights=."
    elif not column.is_factor and len(values) > 8:
        remedy = "For counts of events, write cbind(events, failures); for a threshold, I(y > 0)."
    else:
        remedy = f"Compare one with the rest, as in I({name} == {labels[-1]!r}), or keep the rows of two."
    raise SelectionError(
        f'family="binomial" needs two classes, and the response, {name}, has {len(values):,}: '
        f"{listing([repr(x) for x in labels[:8]])}{' and more' * (len(values) > 8)}. {remedy}"
    )


def check_values(name: str, y: Floats, family: Family, to_train: bool = True) -> None:
    if family.name == "gamma" and (rows := int(np.count_nonzero(y <= 0))):
        remedy = 'For an outcome with zeros, use family="poisson" or "negative_binomial".'
        if y.min() < 0:
            remedy = 'Correct those values, or use family="gaussian".'
        raise SelectionError(
            f'family="gamma" needs positive values, and {name} is zero or negative in {count(rows, "row")}. {remedy}'
        )
    if not family.is_gaussian and (rows := int(np.count_nonzero(y < 0))):
        raise SelectionError(
            f'family="{family.name}" needs counts, and {name} is negative in {count(rows, "row")}. Correct those '
            "values, or set them to NaN if they stand for missing ones."
        )
    if family.name == "binomial" and (rows := int(np.count_nonzero(y > 1))):
        raise SelectionError(f"The response, {name}, is over 1 in {count(rows, 'row')}. Code it as it was in training.")
    if family.name == "binomial" and to_train and y.min() == y.max() and y[0] in (0, 1):
        raise SelectionError(f"The response, {name}, has one class in every row used. Check its counts.")
