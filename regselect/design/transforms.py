"""The functions that every formula can use.

A stateful transform learns from the training rows in three steps, so that partitions can do the first
on their own: `sketch` a block of rows, `learn` a state of plain values from all sketches, and `apply` it.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import patsy.builtins
from scipy.interpolate import BSpline, CubicSpline
from scipy.linalg import eigh_tridiagonal

from ..arrays import Floats
from ..runtime.memory import check_memory
from .internals import spline_parameters

MOST_LEVELS = 5_000
Parameters = dict[str, Any]


class Transform(Protocol):
    def sketch(self, *args: Any, **options: Any) -> Any: ...
    def learn(self, sketches: list[Any]) -> Parameters: ...
    def apply(self, state: Parameters, *args: Any, **options: Any) -> Any: ...


@dataclass(frozen=True)
class Standardize:
    """As in R, `center` and `scale` may each be a switch or the number itself."""

    rescales: bool

    def sketch(self, x: Any, center: Any = True, rescale: Any = True, ddof: int = 0, scale: Any = None) -> Any:
        x = np.asarray(x, dtype=float)
        return (
            len(x),
            x.mean(axis=0),
            x.var(axis=0),
            center,
            self.rescales and (rescale if scale is None else scale),
            ddof,
        )

    def learn(self, sketches: list[Any]) -> Parameters:
        (counts, means, variances), (center, scale, ddof) = map(np.array, list(zip(*sketches))[:3]), sketches[0][3:]
        mean = counts @ means / counts.sum()
        if scale is True:
            scale = np.sqrt(counts @ (variances + (means - mean) ** 2) / (counts.sum() - ddof))
        shift = mean * center if isinstance(center, bool) else center
        return {"shift": np.asarray(shift).tolist(), "spread": 1.0 if scale is False else np.asarray(scale).tolist()}

    def apply(self, state: Parameters, x: Any, *args: Any, **options: Any) -> Any:
        return (x - np.asarray(state["shift"])) / np.asarray(state["spread"])


class Cut:
    """R's intervals. A count of breaks spans the training values, and its end intervals take any beyond them."""

    def sketch(self, x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True) -> Any:
        if np.ndim(breaks) == 0 and not (breaks == int(breaks) and 2 <= breaks <= MOST_LEVELS):
            raise ValueError(f"a number of intervals must be a whole number from 2 to {MOST_LEVELS:,}")
        return float(np.min(x)), float(np.max(x)), breaks, labels, {"include_lowest": include_lowest, "right": right}

    def learn(self, sketches: list[Any]) -> Parameters:
        low, high = min(sketch[0] for sketch in sketches), max(sketch[1] for sketch in sketches)
        breaks, labels, sides = sketches[0][2:]
        if np.ndim(breaks):
            shown = bins = np.sort(np.asarray(breaks, dtype=float)).tolist()
        else:
            inner, margin = np.linspace(low, high, int(breaks) + 1)[1:-1].tolist(), (high - low) / 1000
            shown, bins = [low - margin, *inner, high + margin], [-np.inf, *inner, np.inf]
        if labels is None:
            digits = next((d for d in range(3, 17) if len({f"{x:.{d}g}" for x in shown}) == len(shown)), 17)
            opening, closing = "(]" if sides["right"] else "[)"
            labels = [f"{opening}{a:.{digits}g},{b:.{digits}g}{closing}" for a, b in itertools.pairwise(shown)]
            labels = [label.replace("inf", "Inf") for label in labels]
            if sides["include_lowest"]:
                labels[0], labels[-1] = "[" + labels[0][1:], labels[-1][:-1] + "]"
        if sides["include_lowest"]:  # the closed end is moved out by the least amount
            bins = [*bins]
            end = 0 if sides["right"] else -1
            bins[end] = float(np.nextafter(bins[end], -np.inf if sides["right"] else np.inf))
        return {"bins": bins, "labels": labels and list(labels), "right": bool(sides["right"])}

    def apply(self, state: Parameters, x: Any, *args: Any, **options: Any) -> Any:
        codes = pd.cut(np.asarray(x, dtype=float), **state)
        return codes + 1 if state["labels"] is False else codes


class NaturalSplines:
    """R's ns(): cubic between the boundary knots, and straight beyond them. The state is its values at the knots."""

    def sketch(
        self, x: Any, df: Any = None, knots: Any = None, intercept: bool = False, Boundary_knots: Any = None
    ) -> Any:
        _check_spline_size([x], df)
        return np.asarray(x, dtype=float), df, knots, int(intercept), Boundary_knots

    def learn(self, sketches: list[Any]) -> Parameters:
        x, (df, inner, intercept, ends) = np.concatenate([sketch[0] for sketch in sketches]), sketches[0][1:]
        low, high = (x.min(), x.max()) if ends is None else sorted(ends)
        if inner is None:
            shares = np.linspace(0, 1, max(int(df or 1) - intercept, 1) + 1)[1:-1]
            inner = np.quantile(x[(x >= low) & (x <= high)], shares)
        knots = np.unique(np.append(inner, [low, high]))
        if not low == knots[0] < knots[-1] == high:
            raise ValueError("the knots of ns() must lie between two different boundary knots")
        basis = BSpline(np.pad(knots, 3, "edge"), np.eye(len(knots) + 2)[:, 1 - intercept :], 3)
        straight = np.linalg.qr(basis([low, high], nu=2).T, "complete")[0][:, 2:]
        return {"knots": knots, "values": basis(knots) @ straight}

    def apply(self, state: Parameters, x: Any, *args: Any, **options: Any) -> Any:
        x, spline = np.asarray(x, dtype=float), CubicSpline(state["knots"], state["values"], bc_type="natural")
        within = np.clip(x, state["knots"][0], state["knots"][-1])
        return spline(within) + (x - within)[:, None] * spline(within, 1)


def _check_spline_size(args: Sequence[Any], df: Any) -> None:
    """`df` is a number of columns. Without one, the arguments are bases that are to be multiplied."""
    columns = float(df) if np.isscalar(df) else math.prod(np.shape(x)[1] for x in args if np.ndim(x) == 2)  # type: ignore[arg-type]
    size = 3 * 8 * columns * (np.shape(args[0])[0] + columns)
    check_memory(size, f"A spline of {columns:,.0f} columns", "Give it fewer degrees of freedom.")


class Poly:
    """R's orthonormal polynomials. A block's sketch is the Gauss quadrature rule that matches its moments."""

    def sketch(self, x: Any, degree: int = 1, raw: bool = False) -> Any:
        if degree != int(degree) or not 1 <= degree <= 100:
            raise ValueError("the degree of poly() must be a whole number from 1 to 100")
        x = np.asarray(x, dtype=float)
        if not np.isfinite(x).all():
            raise ValueError(f"{np.count_nonzero(~np.isfinite(x))} of its values are infinite or undefined")
        state = _recurrence(x, np.ones(len(x)), int(degree))
        nodes, vectors = eigh_tridiagonal(state["a"], state["b"])
        return state["centre"] + state["scale"] * nodes, len(x) * vectors[0] ** 2, int(degree), raw

    def learn(self, sketches: list[Any]) -> Parameters:
        nodes, weights, degrees, raw = zip(*sketches)
        state = _recurrence(np.concatenate(nodes), np.concatenate(weights), degrees[0])
        if len(state["b"]) < degrees[0] and not raw[0]:
            raise ValueError("the degree of poly() must be less than the number of distinct values")
        return {**state, "degree": degrees[0], "raw": bool(raw[0])}

    def apply(self, state: Parameters, x: Any, degree: int = 1, raw: bool = False) -> Any:
        x = np.asarray(x, dtype=float)
        if raw:
            return x[:, None] ** np.arange(1, degree + 1)
        return np.column_stack(self.basis(state, (x - state["centre"]) / state["scale"]))

    @staticmethod
    def basis(state: Parameters, t: Any) -> list[Any]:
        """The polynomials of degree 1 and up, at the centred and scaled values t."""
        basis, before = [0 * t, 0 * t + state["n"] ** -0.5], 0.0
        for a, b in zip(state["a"].tolist(), state["b"].tolist()):
            basis.append(((t - a) * basis[-1] - before * basis[-2]) / b)
            before = b
        return basis[2:]


def _recurrence(x: Floats, weights: Floats, degree: int) -> Parameters:
    """The three-term recurrence of the polynomials that are orthonormal on weighted points, by Lanczos."""
    n = float(weights.sum())
    centre = float(weights @ x / n)
    scale = float(np.abs(x - centre).max()) or 1.0
    t, Q = (x - centre) / scale, np.sqrt(weights / n)[None, :]
    a: list[Any] = []
    b: list[Any] = []
    while True:
        following = t * Q[-1]
        a.append(following @ Q[-1])
        for _ in range(2):
            following -= (Q @ following) @ Q
        norm = np.linalg.norm(following)
        if len(b) == degree or norm < 1e-10:
            return {"n": n, "centre": centre, "scale": scale, "a": np.array(a), "b": np.array(b)}
        b.append(norm)
        Q = np.vstack([Q, following / norm])


@dataclass(frozen=True)
class FromPatsy:
    """A transform that follows patsy's protocol. Its sketch is its arguments, since it may need quantiles."""

    function: Any

    def sketch(self, *args: Any, **options: Any) -> Any:
        return args, options

    def learn(self, sketches: list[Any]) -> Parameters:
        learner = self.function.__patsy_stateful_transform__()
        for args, options in sketches:
            learner.memorize_chunk(*args, **options)
        learner.memorize_finish()
        return dict(vars(learner))

    def apply(self, state: Parameters, *args: Any, **options: Any) -> Any:
        learner = self.function.__patsy_stateful_transform__()
        vars(learner).update(state)
        return learner.transform(*args, **options)


class Splines(FromPatsy):
    """patsy's cr(), cc() and te(), which are applied by giving them all that they learned as arguments."""

    def sketch(self, *args: Any, **options: Any) -> Any:
        _check_spline_size(args, options.get("df", args[1] if len(args) > 1 else None))
        return args, options

    def learn(self, sketches: list[Any]) -> Parameters:
        return spline_parameters(super().learn(sketches))

    def apply(self, state: Parameters, *args: Any, **options: Any) -> Any:
        if "knots" not in state:
            return self.function(*args, constraints=state["constraints"])
        low, *inner, high = state["knots"]
        return self.function(args[0], None, inner, low, high, state["constraints"])


class BSplines(Splines):
    """patsy's bs(), extended past the boundary knots as R's is, where patsy refuses."""

    def apply(self, state: Parameters, x: Any, *args: Any, **options: Any) -> Any:
        count = len(state["knots"]) - state["degree"] - 1
        basis = BSpline(state["knots"], np.eye(count), state["degree"])(np.asarray(x, dtype=float).ravel())
        return basis if options.get("include_intercept", args[3:4] and args[3]) else basis[:, 1:]


def log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def lag(x: Any, n: int = 1) -> Any:
    if n < 1:
        raise ValueError("a lag counts rows back, from 1; for a later row, write x.shift(-1)")
    return pd.Series(x).shift(n)


def relevel(x: Any, ref: Any) -> Any:
    return patsy.builtins.C(x, patsy.builtins.Treatment(ref))


def cbind(events: Any, failures: Any, *others: Any) -> Any:
    """A binomial response. A row without trials is missing."""
    counts = np.column_stack(np.broadcast_arrays(events, failures, *others)).astype(float)
    if not others and (rows := np.count_nonzero(~(counts >= 0).all(axis=1))):
        raise ValueError(f"its events or failures are negative or undefined in {rows:,} of the rows")
    return np.where(counts.any(axis=1, keepdims=True), counts, np.nan)


def truth(x: Any) -> Any:
    """An operand of &, | or !. As in R, a number is true unless it is zero."""
    values = np.asarray(x)
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values.ravel()) != "boolean":
        raise ValueError("&, | and ! need conditions, such as g == 'a', and not labels")
    return x if values.dtype.kind in "biu" else values.astype(bool)


TRANSFORMS: dict[str, Any] = {
    "center": Standardize(rescales=False),
    "standardize": Standardize(rescales=True),
    "scale": Standardize(rescales=True),
    "poly": Poly(),
    "cut": Cut(),
    "ns": NaturalSplines(),
    "bs": BSplines(patsy.builtins.bs),
    **{name: Splines(getattr(patsy.builtins, name)) for name in ("cr", "cc", "te")},
}
# R's names for NumPy's functions.
NUMPY_NAMES = {
    **{name: name for name in ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "floor")},
    **{name: name for name in ("sin", "cos", "tan", "tanh")},
    **{"ceiling": "ceil", "ifelse": "where", "pmin": "minimum", "pmax": "maximum"},
}
CONSTANTS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "pi": np.pi, "Inf": np.inf}
LABELLERS = ("C", "factor", "relevel")
BUILTINS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    **{name: getattr(np, theirs) for name, theirs in NUMPY_NAMES.items()},
    **CONSTANTS,
    "log": log,
    **{name: TRANSFORMS[name].apply for name in ("poly", "cut", "ns")},
    "lag": lag,
    "diff": lambda x, lag=1: pd.Series(x).diff(lag),
    "is_na": pd.isna,
    "offset": lambda x: x,
    "relevel": relevel,
    "cbind": cbind,
    "factor": lambda x, levels=None: patsy.builtins.C(x, levels=levels),
    "c": lambda *values: list(values),
    "np": np,
}
