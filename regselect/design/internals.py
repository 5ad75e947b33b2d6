"""Every use of what pandas and patsy do not promise. Each has a test, on the oldest and newest versions."""

from typing import Any

import numpy as np
import pandas as pd
from patsy.parse_formula import parse_formula as parse_formula


def column_arrays(frame: pd.DataFrame) -> list[Any]:
    """Each column's values, not copied. The public ways make a Series of each: half a second for 50,000."""
    return list(frame._iter_column_arrays())


def spline_parameters(learned: dict[str, Any]) -> dict[str, Any]:
    """The knots, degree and constraints that one of patsy's splines has learned, from its attributes."""
    names = {"_all_knots": "knots", "_degree": "degree", "_constraints": "constraints"}
    return {name: np.asarray(learned[theirs]).tolist() for theirs, name in names.items() if theirs in learned}
