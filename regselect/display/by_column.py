"""Plots of a value for each column, as for a spectrum, and of the scores of components."""

import re
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..errors import SelectionError
from ..models.model import Components
from ..tuning import Result
from .drawing import BLUE, GREY, ORANGE, axes, literal, name_rows, row_axes
from .report import shorten

MOST_BARS, MOST_LOADINGS = 30, 3
COLOURS = (BLUE, ORANGE, "#2a9d6f")


def _along(names: list[str]) -> tuple[Floats, str]:
    """The numbers in the names, such as wavelengths, if they share all else and run one way; or else their places."""
    parts = [re.fullmatch(r"(\D*)(\d+(?:\.\d+)?)(\D*)", name) for name in names]
    if len({part and (part[1], part[3]) for part in parts}) == 1 and parts[0]:
        x = np.array([float(part[2]) for part in parts if part])
        if abs(np.sign(np.diff(x)).sum()) == len(x) - 1:
            return x, f"{parts[0][1]}{parts[0][3]}".strip(" _.") or "column"
    return np.arange(len(names), dtype=float), "column"


def _by_column(result: Result, columns: Ints, series: dict[str, Floats], label: str, mark: float, ax: Any) -> Any:
    """Named bars for a few columns, and lines for many. A grey line is drawn at `mark`."""
    names = result.names(columns)
    if len(names) <= MOST_BARS:
        ax, height = row_axes(ax, len(names)), 0.8 / max(len(series), 1)
        for i, (name, values) in enumerate(series.items()):
            ax.barh(np.arange(len(names)) - 0.4 + (i + 0.5) * height, values, height, color=COLOURS[i], label=name)
        name_rows(ax, names)
        ax.axvline(mark, color=GREY, linewidth=1)
        ax.set_xlabel(label)
    else:
        ax, (x, unit) = axes(ax, 7.0, 3.6), _along(names)
        ax.axhline(mark, color=GREY, linewidth=1)
        for colour, (name, values) in zip(COLOURS, series.items()):
            if np.count_nonzero(values) < len(values) / 2:
                ax.vlines(x, 0, values, color=colour, linewidth=1.2, label=name)
            else:
                ax.plot(x, values, color=colour, linewidth=1.2, label=name)
        ax.set_xlabel(unit, **literal())
        ax.set_ylabel(label)
    if len(series) > 1:
        ax.legend(frameon=False, fontsize="small")
    return ax


def _components(result: Result, kind: str) -> Components:
    if result.model.components is None or not result.model.components.names:
        raise SelectionError(f'kind="{kind}" is for method="pcr" and "pls", with a component or more. Use "columns".')
    return result.model.components


def slopes(result: Result, ax: Any) -> Any:
    model = result.model
    values = np.zeros(len(model.spreads) - 1)
    values[model.columns] = model.slopes * model.spreads[model.columns] / model.spreads[-1]
    # Included terms are left out where they would break the run of a spectrum.
    columns = result.terms.columns(~result.terms.forced)
    columns = columns if len(columns) > MOST_BARS else np.arange(len(values))
    return _by_column(result, columns, {"": values[columns]}, "standardised coefficient", 0, ax)


def loadings(result: Result, ax: Any) -> Any:
    components = _components(result, "loadings")
    series = dict(zip(components.names[:MOST_LOADINGS], components.loadings))
    return _by_column(result, result.terms.columns(~result.terms.forced), series, "loading", 0, ax)


def vip(result: Result, ax: Any) -> Any:
    if not result.method.has_vip:
        raise SelectionError('kind="vip" is for method="pls". Use kind="columns".')
    values = {"": result.vip().to_numpy()}
    return _by_column(
        result, result.terms.columns(~result.terms.forced), values, "variable importance in projection", 1, ax
    )


def scores(result: Result, ax: Any) -> Any:
    """The first two, coloured by the response; or the only one, against it."""
    names, rows, model = _components(result, "scores").names, result.rows("The plot of scores"), result.model
    values, y, ax = model.scores(rows.Z[:, model.columns])[:, -len(names) :], rows.y + rows.offset, axes(ax)
    response = shorten(result.design.encoding.response, 40)
    dots = ax.scatter(
        values[:, 0], values[:, 1] if len(names) > 1 else y, 18 if rows.n < 1000 else 4, y, rasterized=rows.n > 1000
    )
    ax.figure.colorbar(dots, ax=ax).set_label(response, **literal())
    ax.set_xlabel(names[0])
    ax.set_ylabel(names[1] if len(names) > 1 else response, **literal())
    return ax
