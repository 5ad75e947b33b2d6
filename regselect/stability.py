"""How often the same terms are chosen, when the whole selection is repeated on half-samples."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .display.report import Grid, Paragraphs, Report, Reported, shorten
from .errors import check_integer, count, warn
from .runtime import jobs
from .runtime.memory import check_memory
from .saving.tables import SavedTables
from .tuning import Result, check_selects_terms, rerun_on

SHOWN_TERMS, SHOWN_MODELS, PLOTTED_TERMS = 20, 5, 30


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Reported, SavedTables):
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
        from .display.drawing import share_bars

        shown, label = self.frequency[:PLOTTED_TERMS], "share of half-samples (orange: chosen on all the rows)"
        return share_bars(ax, list(shown.index), shown.to_numpy(), shown.index.isin(self.chosen), label)


def resample(result: Result, n_resamples: int) -> Stability:
    check_integer("n_resamples", n_resamples, 1)
    check_memory(200 * n_resamples, f"Keeping n_resamples={n_resamples:,} models", "Ask for fewer.")
    check_selects_terms(result, "stability()")
    rows, terms = result.rows("stability()"), result.terms

    def one(i: int) -> tuple[tuple[str, ...], bool]:
        half = rows.halves(result.procedure.seed, 1, i)[0]
        outcome = rerun_on(result, result.procedure, half, "stability()")
        return tuple(result.term_names(outcome.path.members_of(outcome.row, terms))), outcome.is_unproven

    models, cut_short = zip(*jobs.each_rerun(one, n_resamples, "Stability", "half-samples"))
    if any(cut_short):
        where = count(sum(cut_short), "half-sample")
        warn(f"In {where}, no proof was within time_limit, so the best model found was used.")
    uses = Counter(name for model in models for name in model)
    frequency = pd.Series([uses[name] / n_resamples for name in terms.names], terms.names, float, "frequency")
    table = pd.DataFrame(Counter(models).most_common(), columns=["terms", "count"])
    table["frequency"] = table["count"] / n_resamples
    return Stability(frequency.sort_values(ascending=False, kind="stable"), table, result.term_names(result.members))
