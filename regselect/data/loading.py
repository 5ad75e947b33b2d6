"""The way in for a formula and a frame, whether its rows are in memory or in partitions."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from ..design import Family, least_squares_only, to_frame
from ..errors import SelectionError, check_choice
from .dataset import Dataset, load_in_memory, read_request


def callers_scope() -> Mapping[str, Any]:
    """The names visible to whoever called the public function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


def is_partitioned(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "columns")


def load(
    formula: Any,
    data: Any,
    scope: Mapping[str, Any],
    family: Family,
    weights: Any,
    groups: Any,
    missing: Any,
    cvs: list[Any],
    seed: int | None,
) -> Dataset:
    """`cvs` lists every value of cv= that the caller may use, since fold columns are not predictors.

    A `seed` says that the first of them is sure to be used, so that partitions can be read for it at once.
    """
    check_choice("missing", missing, (None, "drop", "raise", "indicator"))
    if is_partitioned(data):
        if not family.is_gaussian:
            raise least_squares_only("A Dask frame", family, "Pass data.compute(), or a sample of it that fits.")
        if groups is not None:
            raise SelectionError(
                "groups= needs the rows in memory. Pass data.compute(), or a column of fold labels as cv=."
            )
        from .dask import load_partitioned

        return load_partitioned(formula, data, scope, weights, missing, cvs, seed)
    return load_in_memory(read_request(formula, to_frame(data), scope, weights, cvs, family, groups), missing, cvs)
