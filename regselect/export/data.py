"""What an exported model knows of its formula: how to encode new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.data import PandasData

from ..arrays import Floats
from ..design import to_rows
from ..saving import schema
from ..tuning import Result
from .terms import describe_terms


def design(result: Result, X: Floats, index: Any) -> pd.DataFrame:
    """What statsmodels regresses on, where the model's columns are X."""
    model, names = result.model, result.names(result.model.columns)
    if (components := model.components) is not None:
        included = components.basis[: len(components.basis) - len(components.names)].nonzero()[1]
        X, names = model.scores(X), result.names(included) + components.names
    if result.terms.intercept:
        X, names = np.c_[np.ones(len(X)), X], ["Intercept", *names]
    return pd.DataFrame(X, index, names)


def _is_frame(exog: Any, transform: bool) -> bool:
    return transform and (isinstance(exog, Mapping | pd.Series) or hasattr(exog, "columns"))


class FormulaData(PandasData):
    """It encodes new rows, and describes the terms as patsy would, for `anova_lm` and `t_test_pairwise`."""

    def __init__(self, *args: Any, result: Result, **options: Any) -> None:
        super().__init__(*args, **options)
        self.result = result

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "result": schema.dump(self.result.without_rows())}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        super().__setstate__({**saved, "result": schema.load(saved["result"])})

    def _offset(self, frame: Any) -> Any:
        none = np.empty(0, dtype=np.int64)
        return self.result.design.encoding.new_rows(to_rows(frame), none, "raise", self.result.model.means)[1]

    def with_offset(self, exog: Any, transform: bool, options: dict[str, Any]) -> dict[str, Any]:
        """A GLM prediction's options, with the formula's offset from a frame's columns unless one was given."""
        encoding = self.result.design.encoding
        is_given = options.get("offset") is not None or options.get("exposure") is not None
        if is_given or encoding.family.is_gaussian or not encoding.offsets or not _is_frame(exog, transform):
            return options
        return options | {"offset": self._offset(exog)}

    def shift(self, exog: Any, transform: bool) -> Any:
        """What a frame's predictions lack in least squares, whose model is of the response less its offset."""
        encoding = self.result.design.encoding
        if not encoding.family.is_gaussian or not encoding.offsets or not _is_frame(exog, transform):
            return 0.0
        is_design = self.result.terms.intercept and "Intercept" in to_rows(exog).columns
        return 0.0 if is_design else self._offset(exog)

    def encode(self, exog: Any, transform: bool) -> Any:
        """Raw columns become the design's. A design is taken by name if it has names, and otherwise by position."""
        if not _is_frame(exog, transform):
            return exog
        frame, model = to_rows(exog), self.result.model
        if set(self.xnames).issubset(frame.columns):
            return frame[self.xnames]
        X = self.result.design.encoding.new_rows(frame, model.columns, "raise", model.means)[0]
        return design(self.result, X, frame.index)

    @property
    def design_info(self) -> Any:
        return describe_terms(self.result, self.xnames)

    model_spec = design_info  # its name from statsmodels 0.15
