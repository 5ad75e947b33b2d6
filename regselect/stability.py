"""How often the same terms are chosen, when the whole selection is repeated on half-samples."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from . import work
from .arrays import Ints
from .errors import SelectionError, check_integer, warn
from .memory import check_memory
from .methods.best import Best
from .options import with_default_criterion
from .procedure import Outcome, Procedure, run
from .report import Grid, Paragraphs, Report, Reported, shorten
from .sample import Rows
from .state import State

SHOWN_TERMS, SHOWN_MODELS, PLOTTED_TERMS = 20, 5, 30


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Reported):
    """The result of `Selection.stability`.

    Attributes
    ----------
    frequency : Series
        The share of half-samples that chose each term, highest first.
    models : DataFrame
        Each model chosen, most frequent first: its ``terms``, ``count`` and ``frequency``.
    chosen : list of str
        The terms chosen on all the rows.
    """

    frequency: pd.Series
    models: pd.DataFrame
    chosen: list[str]

    def summary(self) -> Report:
        """The most frequent terms and models, as text, HTML or LaTeX."""
        shown, total = self.frequency[:SHOWN_TERMS], int(self.models["count"].sum())
        terms = [(shorten(name, 48), f"{share:.0%}", "yes" * (name in self.chosen)) for name, share in shown.items()]
        top = self.models[:SHOWN_MODELS]
        models = [
            (f"{share:.1%}", shorten(" + ".join(held) or "(no terms)", 100))
            for held, share in zip(top["terms"], top["frequency"])
        ]
        same = self.models["frequency"][[list(held) == self.chosen for held in self.models["terms"]]].sum()
        cut = f" (the top {len(shown)} of {len(self.frequency):,})" * (len(shown) < len(self.frequency))
        return Report(
            f"Stability over {total:,} half-samples",
            [
                Paragraphs(
                    "",
                    [f"They chose {len(self.models):,} different models; {same:.1%} chose the model of all the rows."],
                ),
                Grid(f"Terms{cut}", ["term", "frequency", "chosen on all rows"], terms, [0, 2]),
                Grid("Most frequent models", ["frequency", "terms"], models, [1]),
            ],
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the most frequent terms as bars, and return the axes."""
        from .drawing import BLUE, ORANGE, name_rows, row_axes

        shown = self.frequency[:PLOTTED_TERMS]
        ax = row_axes(ax, len(shown))
        ax.barh(
            range(len(shown)),
            shown.to_numpy(),
            color=[ORANGE if name in self.chosen else BLUE for name in shown.index],
        )
        name_rows(ax, list(shown.index))
        ax.set(xlim=(0, 1), xlabel="share of half-samples (orange: chosen on all the rows)")
        return ax


def check_selects_terms(state: State, purpose: str) -> None:
    if state.procedure.method.dense:
        raise SelectionError(
            f"{purpose} is about which terms are chosen, and method={state.procedure.method.name!r} keeps them all. "
            'Use a subset method or "lasso", or compare() for its prediction error.'
        )


def rerun_on(state: State, procedure: Procedure, rows: Rows, positions: Ints, purpose: str) -> Outcome:
    """The whole selection again, on some of the rows."""
    if len(positions) < 3:
        raise SelectionError(f"{purpose} selects on half of the rows, and {rows.n} are too few. It needs 6 or more.")
    procedure = with_default_criterion(replace(procedure, validate=False), state.terms, len(positions))
    if isinstance(procedure.method, Best):
        procedure = replace(procedure, method=replace(procedure.method, nbest=1, all_sizes=False))
    try:
        splits = state.scheme.within(positions, rows.n) if procedure.tuned else None
        return run(procedure, rows.take(positions), state.terms, splits)
    except SelectionError as error:
        raise SelectionError(f"{purpose} selects on half of the rows, where this fails: {error}") from error


def resample(state: State, n_resamples: int) -> Stability:
    check_integer("n_resamples", n_resamples, 1)
    check_memory(200 * n_resamples, f"Keeping n_resamples={n_resamples:,} models", "Ask for fewer.")
    check_selects_terms(state, "stability()")
    rows, terms = state.sample("stability()").in_memory("stability()"), state.terms

    def one(i: int) -> tuple[tuple[str, ...], bool]:
        half = np.sort(np.random.default_rng([state.design.seed, 1, i]).permutation(rows.n)[: rows.n // 2])
        outcome = rerun_on(state, state.procedure, rows, half, "stability()")
        return tuple(state.term_names(outcome.path.members_of(outcome.row, terms))), "rss_bound" in outcome.path.extra

    models, cut_short = zip(*work.each_timed(one, n_resamples, "Stability", "half-samples"))
    if any(cut_short):
        message = f"The search reached time_limit in {sum(cut_short)} half-samples, which used the best model found."
        warn(message)
    uses = Counter(name for model in models for name in model)
    frequency = pd.Series([uses[name] / n_resamples for name in terms.names], terms.names, float, "frequency")
    table = pd.DataFrame(Counter(models).most_common(), columns=["terms", "count"])
    table["frequency"] = table["count"] / n_resamples
    return Stability(frequency.sort_values(ascending=False, kind="stable"), table, state.term_names(state.members))
