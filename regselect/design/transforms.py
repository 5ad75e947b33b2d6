"""The functions that every formula can use.

A stateful transform learns from the training rows in three steps, so that partitions can do the first
on their own: `sketch` a block of rows, `learn` a state of plain values from all sketches, and `apply` it.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import patsy.builtins
from scipy.interpolate import BSpline
from scipy.linalg import eigh_tridiagonal

from ..arrays import Floats

State = dict[str, Any]


class Transform(Protocol):
    def sketch(self, *args: Any, **options: Any) -> Any: ...
    def learn(self, sketches: list[Any]) -> State: ...
    def apply(self, state: State, *args: Any, **options: Any) -> Any: ...


class Center:
    def sketch(self, x: Any, *args: Any, **options: Any) -> Any:
        x = np.asarray(x, dtype=float)
        return len(x), x.mean(axis=0), x.var(axis=0)

    def learn(self, sketches: list[Any]) -> State:
        counts, means, variances = map(np.array, zip(*sketches))
        mean = counts @ means / counts.sum()
        return {"n": int(counts.sum()), "mean": mean, "squares": counts @ (variances + (means - mean) ** 2)}

    def apply(self, state: State, x: Any) -> Any:  # type: ignore[override]
        return x - state["mean"]


class Standardize(Center):
    def apply(self, state: State, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Any:
        spread = np.sqrt(state["squares"] / (state["n"] - ddof)) if rescale else 1.0
        return (x - state["mean"] * center) / spread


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

    def learn(self, sketches: list[Any]) -> State:
        nodes, weights, degrees, raw = zip(*sketches)
        state = _recurrence(np.concatenate(nodes), np.concatenate(weights), degrees[0])
        if len(state["b"]) < degrees[0] and not raw[0]:
            raise ValueError("the degree of poly() must be less than the number of distinct values")
        return {**state, "degree": degrees[0], "raw": bool(raw[0])}

    def apply(self, state: State, x: Any, degree: int = 1, raw: bool = False) -> Any:
        x = np.asarray(x, dtype=float)
        if raw:
            return x[:, None] ** np.arange(1, degree + 1)
        return np.column_stack(self.basis(state, (x - state["centre"]) / state["scale"]))

    @staticmethod
    def basis(state: State, t: Any) -> list[Any]:
        """The polynomials of degree 1 and up, at the centred and scaled values t."""
        basis, before = [0 * t, 0 * t + state["n"] ** -0.5], 0.0
        for a, b in zip(state["a"].tolist(), state["b"].tolist()):
            basis.append(((t - a) * basis[-1] - before * basis[-2]) / b)
            before = b
        return basis[2:]


def _recurrence(x: Floats, weights: Floats, degree: int) -> State:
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

    def learn(self, sketches: list[Any]) -> State:
        learner = self.function.__patsy_stateful_transform__()
        for args, options in sketches:
            learner.memorize_chunk(*args, **options)
        learner.memorize_finish()
        return dict(vars(learner))

    def apply(self, state: State, *args: Any, **options: Any) -> Any:
        learner = self.function.__patsy_stateful_transform__()
        vars(learner).update(state)
        return learner.transform(*args, **options)


class Splines(FromPatsy):
    """patsy's B-splines, extended past the boundary knots as R's are, where patsy refuses."""

    def learn(self, sketches: list[Any]) -> State:
        learned = super().learn(sketches)
        return {"knots": np.asarray(learned["_all_knots"], dtype=float), "degree": int(learned["_degree"])}

    def apply(  # type: ignore[override]
        self,
        state: State,
        x: Any,
        df: Any = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        *bounds: Any,
        **named_bounds: Any,
    ) -> Any:
        count = len(state["knots"]) - state["degree"] - 1
        basis = BSpline(state["knots"], np.eye(count), state["degree"])(np.asarray(x, dtype=float).ravel())
        return basis if include_intercept else basis[:, 1:]


def log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


TRANSFORMS: dict[str, Any] = {
    "center": Center(),
    "standardize": Standardize(),
    "scale": Standardize(),
    "poly": Poly(),
    "bs": Splines(patsy.builtins.bs),
    **{name: FromPatsy(getattr(patsy.builtins, name)) for name in ("cr", "cc", "te")},
}
# R's names for NumPy's functions.
NUMPY_NAMES = {
    **{name: name for name in ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "floor")},
    **{name: name for name in ("sin", "cos", "tan", "tanh")},
    **{"ceiling": "ceil", "ifelse": "where", "pmin": "minimum", "pmax": "maximum"},
}
CONSTANTS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "pi": np.pi}
BUILTINS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    **{name: getattr(np, theirs) for name, theirs in NUMPY_NAMES.items()},
    **CONSTANTS,
    "log": log,
    "poly": TRANSFORMS["poly"],
    "factor": lambda x, levels=None: patsy.builtins.C(x, levels=levels),
    "c": lambda *values: list(values),
    "np": np,
}
