"""The plots of a selection. This module is imported only when one is drawn."""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..arrays import Floats, Ints
from ..errors import SelectionError, check_choice
from ..problems import LABELS
from ..tuning import Choice, Result
from . import by_column, diagnostics
from .drawing import BLUE, GREY, ORANGE, axes, literal, name_rows, panels, row_axes, share_bars, spread_out
from .report import shorten, told_apart

MOST_LABELS, MOST_LINES, MOST_MODELS, MOST_TERMS = 16, 2000, 15, 30


def plot_selection(result: Result, kind: str | None, ax: Any) -> Any:
    plots = {
        "criteria": _criteria,
        "cv": _cv,
        "coefficients": _coefficients,
        "subsets": _subsets,
        "variance": _variance,
        "importance": _importance,
        "columns": by_column.slopes,
        "scores": by_column.scores,
        "loadings": by_column.loadings,
        "vip": by_column.vip,
        "residuals": diagnostics.residuals,
        "diagnostics": diagnostics.panels,
    }
    check_choice("kind", kind, (None, *plots))
    default = "cv" if result.criterion == "cv" else "criteria" if result.optima else "coefficients"
    default = "importance" if result.average else default if len(result.reported) > 1 else "residuals"
    return plots[kind or default](result, ax)


@dataclass(frozen=True)
class _Along:
    """The horizontal axis of a path. Models grow to the right."""

    x: Floats  # of every row
    rows: Ints  # those that form one curve
    axis: str
    remark: str = ""

    @classmethod
    def of(cls, result: Result) -> "_Along":
        columns, rows, method = result.path_columns, result.leading_rows, result.method
        if method.axis == "penalty":
            x = columns["penalty"]
            inside = x[(x > 0) & (x < np.inf)]
            x = np.clip(x, inside.min() / 3, inside.max() * 3) if len(inside) else np.ones(len(x))
            variant = (
                f" ({method.variant} = {columns[method.variant][result.row]:g})" if method.variant in columns else ""
            )
            return cls(x, rows, method.axis, variant)
        x = (result.reported if method.axis == "step" else columns["model_size"]) * 1.0
        if method.axis == "components":  # far beyond the best, they only fit noise, and would dwarf the rest
            rows = rows[x[rows] <= max(20, 2 * x[max([result.row, result.optima.get(result.criterion or "", 0)])] + 2)]
        return cls(x, rows[np.argsort(x[rows], kind="stable")], method.axis)

    def dress(self, ax: Any) -> None:
        ax.set_xlabel(self.axis + self.remark)
        if np.ptp(self.x) == 0:
            ax.set_xticks(self.x[:1])
        elif self.axis == "penalty":
            ax.set_xscale("log")
            ax.xaxis.set_inverted(True)
        else:
            ax.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, steps=[1, 2, 5, 10]))

    @property
    def marker(self) -> dict[str, Any]:
        return {"marker": "o", "markersize": 3.5} if len(self.rows) <= 40 else {}


def _criteria(result: Result, ax: Any) -> Any:
    columns, along, criterion = result.path_columns, _Along.of(result), result.criterion
    names: list[str] = [name for name in ("bic", "aic", "cp", "adj_r2") if name in result.optima]
    if not names:
        raise SelectionError(f'method={result.method.name!r} is chosen only by cross-validation. Use kind="cv".')
    if criterion in result.optima and criterion != "cv":
        names = [criterion, *(name for name in names if name != criterion)][:4]
    ax = panels(ax, 2, 2, 2.3) if len(names) == 4 else panels(ax, 1, len(names), 2.3)
    for name, panel in zip(names, np.ravel(ax)):
        values, best = columns[name], result.optima[name]
        others = np.setdiff1d(np.arange(len(values)), result.leading_rows)
        panel.plot(along.x[others], values[others], ".", color=GREY, markersize=3)
        panel.plot(along.x[along.rows], values[along.rows], color=BLUE, **along.marker)
        panel.axvline(along.x[result.row], color=GREY, linestyle="--", linewidth=1, label="chosen")
        panel.plot(along.x[best], values[best], "D", color=ORANGE, label=f"best, at {along.x[best]:.3g}")
        panel.set_ylabel(LABELS[name])
        panel.legend(frameon=False, fontsize="small")
        along.dress(panel)
    return ax


def _cv(result: Result, ax: Any) -> Any:
    ax, columns, along = axes(ax), result.path_columns, _Along.of(result)
    mean, error, rows, best = columns["cv"], columns["cv_se"], along.rows, result.optima["cv"]
    dense = len(rows) > 120
    ax.errorbar(
        along.x[rows], mean[rows], error[rows], fmt="-" if dense else "o", markersize=3, color=BLUE, ecolor=GREY,
        elinewidth=0.8, errorevery=1 + len(rows) // 120,
    )  # fmt: skip
    outcome, rule = result.outcome, Choice("cv", "1se", result.procedure.choice.max_size)
    simplest = np.searchsorted(result.reported, rule.row(outcome.path, outcome.plan.criteria, outcome.validation) or 0)
    ax.axvline(along.x[best], color=ORANGE, linewidth=1.2, label="minimum")
    ax.axvline(along.x[simplest], color=ORANGE, linestyle="--", linewidth=1.2, label="one standard error")
    ax.axhline(mean[best] + error[best], color=GREY, linestyle=":", linewidth=1)
    if np.nanmax(mean[rows]) > 30 * mean[best] > 0:
        ax.set_yscale("log")
    measure = {"gaussian": "squared error", "negative_binomial": "-2 log-likelihood"}.get(
        result.model.family.name, "deviance"
    )
    ax.set_ylabel(f"mean {measure}, {result.scheme.describe().replace('cross-validation', 'CV')}")
    ax.legend(fontsize="small", framealpha=0.85, edgecolor="none")
    along.dress(ax)
    _size_on_top(ax, result, along)
    return ax


def _size_on_top(ax: Any, result: Result, along: _Along) -> None:
    shrunk = result.method.dense and along.axis == "penalty"  # its size never changes
    ticks = along.rows[np.unique(np.linspace(0, len(along.rows) - 1, 11).round().astype(int))]
    top = ax.secondary_xaxis("top")
    values = result.path_columns["df" if shrunk else "model_size"][ticks]
    top.set_xticks(along.x[ticks], [f"{value:.1f}" if shrunk else str(value) for value in values], fontsize="small")
    top.minorticks_off()
    top.set_xlabel("degrees of freedom" if shrunk else "size", fontsize="small")


def _coefficients(result: Result, ax: Any) -> Any:
    ax, along, path, spreads = axes(ax, 7.4, 4.4), _Along.of(result), result.outcome.path, result.model.spreads
    scale = spreads[path.columns] / spreads[-1]
    chosen = np.abs(path.coefs[result.outcome.row] * scale)
    last = path.coefs[result.reported[along.rows[-1]]] * scale
    order = np.lexsort((-np.abs(last), -chosen))[:MOST_LINES]  # the chosen model's columns first
    x, paths = along.x[along.rows], path.coefs[np.ix_(result.reported[along.rows], order)] * scale[order]

    # Labels stand to the right of the axes, as many as fit without touching.
    height = ax.get_position().height * ax.figure.bbox.height * 72 / ax.figure.dpi
    gap = 1.5 * FontProperties(size="small").get_size_in_points() / height
    named = min(len(order), MOST_LABELS, max(1, int(1 / gap)))
    rest = [np.column_stack([x, line]) for line in paths.T[named:]]
    ax.add_collection(LineCollection(rest, colors=GREY, linewidths=0.6, alpha=0.35))
    colours = plt.get_cmap("tab10").colors  # type: ignore[attr-defined]
    lines = [
        ax.plot(
            x,
            paths[:, i],
            color=colours[i % 10],
            linestyle="-" if i < 10 else "--",
            linewidth=1.4,
            marker="o" * (len(x) == 1),
        )[0]
        for i in range(named)
    ]
    ax.axvline(along.x[result.row], color=GREY, linestyle="--", linewidth=1)
    ax.margins(x=0)
    along.dress(ax)
    ax.autoscale_view()
    low, high = ax.get_ylim()
    heights = spread_out((paths[-1, :named] - low) / (high - low), gap, gap / 2, 1 - gap / 2)
    for line, name, y in zip(lines, result.names(path.columns[order[:named]]), heights):
        leader = {
            "arrowstyle": "-",
            "color": line.get_color(),
            "linewidth": 0.6,
            "relpos": (0, 0.5),
            "shrinkA": 1,
            "shrinkB": 0,
        }
        ax.annotate(
            "",
            (x[-1], line.get_ydata()[-1]),
            (1.055, y),
            textcoords="axes fraction",
            arrowprops=leader,
            annotation_clip=False,
        )
        ax.text(
            1.06,
            y,
            shorten(name, 28),
            transform=ax.transAxes,
            va="center",
            fontsize="small",
            color=line.get_color(),
            **literal(),
        )
    ax.set_ylabel("standardised coefficient")
    if along.axis not in ("size", "components"):
        _size_on_top(ax, result, along)
    return ax


def _subsets(result: Result, ax: Any) -> Any:
    name = result.criterion if result.criterion in result.optima else next(iter(result.optima), result.fit_name)
    values = result.path_columns[name] * (-1 if name == "adj_r2" else 1)
    models: dict[bytes, int] = {}
    for row in np.argsort(values, kind="stable").tolist():
        if len(models) == MOST_MODELS or not np.isfinite(values[row]):
            break
        models.setdefault(result.members_of(row).tobytes(), row)
    rows = list(models.values())
    held = np.array([result.members_of(row) for row in rows])
    uses = held.sum(axis=0)
    used = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    shared, varying = used[uses[used] == len(rows)], used[uses[used] < len(rows)]
    terms = np.append(shared[: max(MOST_TERMS // 2, MOST_TERMS - len(varying))], varying)[:MOST_TERMS]
    ax = row_axes(ax, len(terms) + 2, 7.0)
    i, j = np.nonzero(held[:, terms])
    colours = [ORANGE if np.array_equal(held[model], result.members_of(result.row)) else BLUE for model in i]
    ax.bar(i, 0.84, 0.88, j - 0.42, color=colours)
    name_rows(ax, [result.terms.names[t] for t in terms])
    ax.set_xticks(
        range(len(rows)),
        told_apart(values[rows] - values[rows[0]], 2, int(name != "cv")),
        fontsize="small",
        rotation=45,
    )
    ax.set_xlim(-0.6, len(rows) - 0.4)
    ax.set_xlabel(
        f"{LABELS.get(name, name.replace('rss', 'RSS'))}: distance from the best (the chosen model is orange)"
    )
    if len(terms) < len(used):
        ax.set_ylabel(f"{len(terms)} of the {len(used):,} terms that these models use")
    return ax


def _variance(result: Result, ax: Any) -> Any:
    if result.model.components is None:
        raise SelectionError('kind="variance" is for method="pcr" and "pls". Use kind="coefficients".')
    ax, columns, along = axes(ax), result.path_columns, _Along.of(result)
    ax.plot(along.x[along.rows], columns["x_r2"][along.rows], color=BLUE, label="predictors", **along.marker)
    ax.plot(along.x[along.rows], columns["r2"][along.rows], color=ORANGE, label="response", **along.marker)
    ax.axvline(along.x[result.row], color=GREY, linestyle="--", linewidth=1, label="chosen")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(ylabel="variance explained", ylim=(-0.02, 1.03))
    ax.legend(frameon=False, fontsize="small")
    along.dress(ax)
    return ax


def _importance(result: Result, ax: Any) -> Any:
    if (average := result.outcome.path.average) is None:
        raise SelectionError(
            'kind="importance" is for method="average". Use stability().plot() for how often terms are chosen.'
        )
    order = np.argsort(-average.importance, kind="stable")[:MOST_TERMS]
    label = "summed weight of the models with the term (orange: in the best model)"
    return share_bars(
        ax, [result.terms.names[t] for t in order], average.importance[order], result.members_of(0)[order], label
    )
