"""Plots of predictions for held-out rows."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from .drawing import BLUE, GREY, ORANGE, axes, literal, points
from .report import shorten


def observed_against_predicted(observed: pd.Series, predicted: pd.Series, ax: Any) -> Any:
    ax, name, middle = axes(ax, 5.0, 4.6), shorten(str(observed.name), 50), float(predicted.median())
    ax.axline((middle, middle), slope=1, color=GREY, linewidth=1)
    points(ax, predicted.to_numpy(), observed.to_numpy())
    ax.set_xlabel(f"predicted {name}", **literal())
    ax.set_ylabel(f"observed {name}", **literal())
    return ax


def calibration(observed: pd.Series, predicted: pd.Series, ax: Any) -> Any:
    """The share of events in up to ten groups of like predictions, with Wilson's intervals."""
    ax, y, p = axes(ax, 5.0, 4.6), observed.to_numpy(), predicted.to_numpy()
    edges = np.quantile(p, np.linspace(0, 1, int(np.clip(len(p) // 15, 2, 10)) + 1)[1:-1])
    groups = np.unique(edges.searchsorted(p), return_inverse=True)[1]
    sizes, events = np.bincount(groups), np.bincount(groups, y)
    ends = proportion_confint(events, sizes, method="wilson")
    ax.axline((0, 0), slope=1, color=GREY, linewidth=1)
    ax.errorbar(
        np.bincount(groups, p) / sizes,
        events / sizes,
        np.abs(np.array(ends) - events / sizes),
        fmt="o",
        color=BLUE,
        capsize=2,
    )
    top = min(1.02, 1.15 * max(ax.dataLim.x1, ax.dataLim.y1))
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), ylabel="observed share, with its 95% interval")
    ax.set_xlabel(f"predicted probability of {shorten(str(observed.name), 40)}", **literal())
    return ax


def errors_along(path: pd.DataFrame, ax: Any) -> Any:
    """Against the penalty or the size. Of several models at one place, the line follows the lowest."""
    ax, error, along = axes(ax), path.columns[-1], "penalty" if "penalty" in path else "model_size"
    lowest = path.groupby(along)[error].min()
    if along == "penalty":
        lowest = lowest[(lowest.index > 0) & (lowest.index < np.inf)]
        ax.set_xscale("log")
        ax.xaxis.set_inverted(True)
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
    if lowest.max() > 30 * lowest.min() > 0:
        ax.set_yscale("log")
    ax.plot(lowest.index, lowest, "o-" if len(lowest) <= 40 else "-", color=BLUE, markersize=3.5)
    ax.plot(lowest.index[lowest == lowest.min()], lowest[lowest == lowest.min()], "D", color=ORANGE)
    ax.set(xlabel=along.removeprefix("model_"), ylabel=f"mean {error.replace('mse', 'squared error')} on the test rows")
    return ax
