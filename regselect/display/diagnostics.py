"""Plots of a fit's residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri
from statsmodels.nonparametric.smoothers_lowess import lowess

from ..arrays import Floats
from ..errors import SelectionError
from ..models.glm import Distribution
from ..tuning import Result
from . import drawing
from .drawing import GREY, ORANGE, axes, literal, points
from .report import shorten

NAMED = 3  # rows, in each panel


@dataclass(frozen=True)
class _Residuals:
    linear: Floats
    fitted: Floats
    values: Floats  # outside least squares, deviance residuals
    weighted: Floats
    pearson: Floats
    weights: Floats  # of each row in the fit

    @classmethod
    def of(cls, result: Result, purpose: str) -> "_Residuals":
        rows, model = result.rows(purpose), result.model
        X = rows.Z[:, model.columns]
        fitted = model.mean(X, rows.offset)
        if model.family.is_gaussian:
            values, weights = -model.linear(X, less=rows.y), rows.own(rows.weights)
            return cls(fitted, fitted, values, values * np.sqrt(weights), values * np.sqrt(weights), weights)
        law = Distribution(rows, model.family, model.theta)
        signs = np.sign(rows.y - fitted)
        values = signs * np.sqrt(law.weights * law.deviances(fitted))
        return cls(
            model.family.linear(fitted),
            fitted,
            values,
            values,
            signs * np.sqrt(law.pearson_terms(fitted)),
            law.information(model.family.linear(fitted)),
        )


def residuals(result: Result, ax: Any) -> Any:
    found, ax = _Residuals.of(result, "The residual plot"), axes(ax)
    ax.axhline(0, color=GREY, linewidth=1)
    points(ax, found.fitted, found.values)
    ax.set_xlabel(f"fitted {shorten(result.design.encoding.response, 50)}", **literal())
    ax.set_ylabel("residual" if result.model.family.is_gaussian else "deviance residual")
    return ax


def _leverages(result: Result, weights: Floats) -> Floats:
    """The diagonal of the hat matrix. For a shrunk fit, that of the ridge fit with the same degrees of freedom."""
    model, first = result.model, int(result.terms.intercept)
    X = result.rows("").Z[:, model.columns]
    X = (X - model.means[model.columns]) / model.spreads[model.columns] if model.components is None else model.scores(X)
    X = (X - first * np.average(X, 0, weights)) * np.sqrt(weights)[:, None]
    U, singular, _ = np.linalg.svd(X, full_matrices=False)
    squares = np.square(singular[singular > 1e-11 * singular.max(initial=0)])
    df, kept = result.outcome.path.df[result.outcome.row], np.ones(len(squares))
    if result.outcome.path.penalty is not None and 1e-6 < df < len(squares) - 1e-6:
        alpha = np.exp(brentq(lambda x: (squares / (squares + np.exp(x))).sum() - df, -200, 200))
        kept = squares / (squares + alpha)
    return np.square(U[:, : len(squares)]) @ kept + first * weights / weights.sum()


def panels(result: Result, ax: Any) -> Any:
    """The four of R's plot.lm. For a GLM, the first three have deviance residuals."""
    if ax is not None and np.size(ax) != 4:
        raise SelectionError('kind="diagnostics" has four panels. Pass four axes, as from plt.subplots(2, 2), or none.')
    model, found, ax = result.model, _Residuals.of(result, "The diagnostic plots"), drawing.panels(ax, 2, 2, 2.9)
    (first, second, third, fourth), h, n = np.ravel(ax), _leverages(result, found.weights), model.n
    rank = max(h.sum(), 1)
    dispersion = np.square(found.pearson).sum() / max(n - rank, 1) if model.family.has_free_dispersion else 1.0
    spread = np.sqrt(np.where(h < 1 - 1e-9, 1 - h, np.nan) * (dispersion or np.nan))
    standard, pearson = found.weighted / spread, found.pearson / spread
    known = np.flatnonzero(np.isfinite(standard))
    quantiles, edge = np.full(n, np.nan), 0.375 if len(known) <= 10 else 0.5
    quantiles[known[np.argsort(standard[known])]] = ndtri(
        (np.arange(1, len(known) + 1) - edge) / (len(known) + 1 - 2 * edge)
    )

    def draw(
        panel: Any, title: str, x: Floats, y: Floats, labels: tuple[str, str], extreme: Floats, smooth: bool = True
    ) -> None:
        points(panel, x, y)
        some = known[:: 1 + len(known) // 5000]
        if smooth and len(some) > 5 and np.ptp(x[some]) > 0:
            with np.errstate(all="ignore"):
                panel.plot(
                    *lowess(y[some], x[some], it=3 * model.family.is_gaussian, delta=0.01 * np.ptp(x[some])).T,
                    color=ORANGE,
                    linewidth=1.2,
                )
        assert result.design.index is not None
        for i in known[np.argsort(-np.abs(extreme[known]))[:NAMED]].tolist():
            name = shorten(str(result.design.index[i]), 14)
            panel.annotate(name, (x[i], y[i]), (3, 2), textcoords="offset points", fontsize="x-small", **literal())
        panel.set_title(title, fontsize="medium")
        panel.set(xlabel=labels[0], ylabel=labels[1])

    along, kind = (
        ("fitted value", "residual") if model.family.is_gaussian else ("linear predictor", "deviance residual")
    )
    first.axhline(0, color=GREY, linewidth=1)
    draw(first, "Residuals against fitted", found.linear, found.values, (along, kind), found.values)
    draw(second, "Normal Q-Q", quantiles, standard, ("normal quantile", "standardised residual"), standard, False)
    if len(known):
        low, high = np.quantile(standard[known], [0.25, 0.75])
        second.axline(
            (0, (low + high) / 2), slope=(high - low) / (2 * ndtri(0.75)), color=GREY, linestyle=":", linewidth=1
        )
    draw(
        third,
        "Scale and location",
        found.linear,
        np.sqrt(np.abs(standard)),
        (along, "√|standardised residual|"),
        standard,
    )
    fourth.axhline(0, color=GREY, linewidth=1)
    cooks = pearson**2 * h / np.maximum(1 - h, 1e-9) / rank
    draw(
        fourth,
        "Residuals against leverage",
        h,
        pearson,
        ("leverage (dashed: Cook's distance 0.5 and 1)", "standardised residual"),
        cooks,
    )
    fourth.set(xlim=(0, fourth.get_xlim()[1]), ylim=fourth.get_ylim())
    grid = np.linspace(1e-6, min(fourth.get_xlim()[1], 1), 200)
    fourth.plot(
        grid,
        np.sqrt(rank * (1 - grid) / grid)[:, None] * [-1, -(0.5**0.5), 0.5**0.5, 1],
        "--",
        color=GREY,
        linewidth=0.8,
    )
    return ax
