"""What all plots share. Nothing here changes matplotlib's global style."""

import functools
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager

from .report import shorten

# These read on both white and near-black.
BLUE, ORANGE, GREY = "#3b82d6", "#e8710a", "#8c8c8c"
MOST_POINTS = 20_000
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic", "IPAexGothic")


def axes(ax: Any, width: float = 6.4, height: float = 4.0) -> Any:
    """The user's axes, or those of a new figure."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


@functools.cache
def _fallback_fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _WIDE_FONTS if name in installed]


def literal() -> dict[str, Any]:
    """Text properties for the user's names: no mathematics, and a fallback font for Japanese."""
    return {"parse_math": False, "usetex": False, "fontfamily": [*mpl.rcParams["font.family"], *_fallback_fonts()]}


def name_rows(ax: Any, names: Sequence[str]) -> None:
    """Label the rows 0, 1, ... from the top."""
    ax.set_yticks(np.arange(len(names)), [shorten(name, 32) for name in names], fontsize="small", **literal())
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def row_axes(ax: Any, rows: int, width: float = 6.4) -> Any:
    return axes(ax, width, max(2.2, 1.3 + 0.22 * rows))


def share_bars(ax: Any, names: Sequence[str], shares: Any, marked: Any, label: str) -> Any:
    """A bar from 0 to 1 for each name, in orange where it is marked."""
    ax = row_axes(ax, len(names))
    ax.barh(range(len(names)), shares, color=[ORANGE if mark else BLUE for mark in marked])
    name_rows(ax, names)
    ax.set(xlim=(0, 1), xlabel=label)
    return ax


def points(ax: Any, x: Any, y: Any) -> None:
    """A scatter that stays light, and small on disk, with many rows."""
    n = len(x)
    size, opacity = (4, 0.6) if n < 1000 else (2, 0.35)
    ax.plot(x, y, "o" if n < MOST_POINTS else ",", color=BLUE, ms=size, mew=0, alpha=opacity, rasterized=n > 1000)


def panels(ax: Any, rows: int, columns: int, height: float) -> Any:
    """The user's axes, or those of a new figure with several."""
    if ax is None:
        ax = plt.subplots(rows, columns, figsize=(7.6, 0.5 + height * rows), layout="constrained")[1]
        for panel in np.ravel(ax):
            panel.spines[["top", "right"]].set_visible(False)
    return ax


def spread_out(heights: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Heights near the given ones, in the same order, at least `gap` apart and between low and high."""
    order = np.argsort(heights)
    placed = np.maximum(heights[order], low)
    for i in range(1, len(placed)):
        placed[i] = max(placed[i], placed[i - 1] + gap)
    ceiling = high
    for i in reversed(range(len(placed))):
        placed[i] = min(placed[i], ceiling)
        ceiling = placed[i] - gap
    return placed[np.argsort(order)]
