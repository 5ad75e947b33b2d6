"""What `Selection.evaluate` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..display.report import Grid, Paragraphs, Report, Reported, number
from ..errors import SelectionError, check_choice
from ..saving.tables import SavedTables

_MEANINGS = {
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "r2": "share explained",
    "calibration_slope": "calibration slope (1 is ideal)",
    "deviance": "mean deviance",
    "auc": "area under the ROC curve",
    "brier": "Brier score",
}


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Reported, SavedTables):
    """The result of `Selection.evaluate`.

    Attributes
    ----------
    scores : Series
        ``rmse``, ``mae``, ``r2`` and ``calibration_slope``; outside least squares ``deviance``; and for a binomial
        ``auc`` and ``brier``.
    predictions, observed : Series
        For each row that was scored, on the data's index.
    path : DataFrame or None
        On new rows, each candidate's test error, ``mse`` or ``deviance``, row for row with the fit's `path`.
    """

    scores: pd.Series
    predictions: pd.Series
    observed: pd.Series
    path: pd.DataFrame | None
    family: str
    description: str
    notes: list[str]

    def summary(self) -> Report:
        """The scores, as text, HTML or LaTeX."""
        rows = [(name, number(value, 4), _MEANINGS[name]) for name, value in self.scores.items()]
        parts: list[Grid | Paragraphs] = [
            Paragraphs("", [self.description]),
            Grid("Scores", ["score", "value", ""], rows, [0, 2]),
        ]
        return Report("Error on held-out rows", parts + [Paragraphs("Notes", self.notes)] * bool(self.notes))

    def plot(self, kind: str = "predictions", ax: Any = None) -> Any:
        """Draw observed against predicted (for a binomial, calibration), or the test error along the ``"path"``."""
        from ..display import held_out

        check_choice("kind", kind, ("predictions", "path"))
        if kind == "predictions":
            draw = held_out.calibration if self.family == "binomial" else held_out.observed_against_predicted
            return draw(self.observed, self.predictions, ax)
        if self.path is None:
            raise SelectionError('Only evaluate(test), on rows with all the columns, has a path. See fit.plot("cv").')
        return held_out.errors_along(self.path, ax)
