"""Bringing a `Selection` of format 1, which was the first release's own fields, to format 2."""

import ast
import re
from typing import Any

import numpy as np

from ..design.expression import called, rewritten
from ..design.internals import spline_parameters
from ..design.transforms import CONSTANTS

_STATEFUL = ("center", "standardize", "scale", "poly", "bs", "cr", "cc", "te")


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    procedure, terms, goal, rows = old["procedure"], old["terms"], old["goal"], old["rows"]
    criteria, (n_jobs, progress) = goal["criteria"], old["running"]
    return {
        "format": 2,
        "options": procedure
        | {"default_criterion": procedure["automatic"], "cv_given": procedure["validate"], "own": old["options"]}
        | {"seed": old["seed"], "n_jobs": n_jobs, "progress": progress, "chosen_terms": None},
        "encoding": _encoding(old["encoding"]),
        "terms": {
            "names": terms["names"],
            "first_columns": terms["starts"],
            "margins": terms["needs"],
            "included": terms["forced"],
            "split_factors": bool(old["options"].get("split_factors")),
        },
        "model": _model(old),
        "path": _path(old),
        "criteria": criteria | {"exact_fit_rss": criteria["floor"]},
        "validation": old["validation"] and _validation(old["validation"]),
        "folds": old["splits"],
        "rows": rows and rows | {"values": rows["Z"], "offset": 0},
        "notes": {"data": old["design_notes"], "all": old["notes"]},
    }


def _encoding(old: dict[str, Any]) -> dict[str, Any]:
    reader = old["reader"]
    return {
        **old,
        **reader,
        "offsets": (),
        "as_written": old["spelling"],
        "column_kinds": reader["kinds"],
        "categories": {},
        "spellings": {},
        "time_zones": {name: "" for name, kind in reader["kinds"].items() if kind == "date"},  # they were read in UTC
        "codings": {name: x | {"level_counts": (), "dropped_levels": ()} for name, x in old["codings"].items()},
        "expressions": {
            name: x | {"transforms": _transforms(x), "row_by_row": x["rowwise"]}
            for name, x in reader["expressions"].items()
        },
        "lags": {},
    }


def _transforms(expression: dict[str, Any]) -> dict[int, Any]:
    """Cubic splines held patsy's attributes, and scale() held moments, to which it applied its arguments anew."""
    scope, states, calls = expression["scope"], dict(expression["states"]), []

    def visit(node: ast.AST) -> None:
        own = scope.get(called(node) or "")
        if hasattr(own, "__patsy_stateful_transform__") or (called(node) in _STATEFUL and not callable(own)):
            calls.append(None if callable(own) else node)

    def scaling(state: Any, center: Any = True, rescale: Any = True, ddof: int = 0) -> dict[str, Any]:
        spread = np.sqrt(state["squares"] / (state["n"] - ddof)) if rescale else 1.0
        return {"shift": np.asarray(state["mean"] * center).tolist(), "spread": np.asarray(spread).tolist()}

    makers = {"_center": lambda state: scaling(state, rescale=False), "_scale": scaling, "_standardize": scaling}
    rewritten(expression["code"], visit)
    for i, call in enumerate(calls):
        if i in states and isinstance(call, ast.Call) and called(call) in ("center", "scale", "standardize"):
            code = ast.unparse(
                ast.Call(ast.Name("_" + str(called(call))), [ast.Name("_state"), *call.args[1:]], call.keywords)
            )
            states[i] = eval(code, {**CONSTANTS, **scope, **makers, "_state": states[i]})
        elif i in states and isinstance(call, ast.Call) and called(call) in ("cr", "cc", "te"):
            states[i] = spline_parameters(states[i])
    return states


def _model(old: dict[str, Any]) -> dict[str, Any]:
    fit, components = old["fit"], None
    if fit["basis"] is not None:
        prefix = "PC" if old["procedure"]["method"] == "pcr" else "PLS"
        names = [f"{prefix}{i + 1}" for i in range(old["path"]["size"][old["row"]])]
        components = {"names": names, "basis": fit["basis"], "loadings": fit["loadings"]}
    return fit | {
        "intercept": fit["intercept"] if old["terms"]["intercept"] else None,
        "nobs": old["goal"]["n"],
        "total_weight": fit["weight"],
        "means": fit["all_means"],
        "spreads": fit["all_spreads"],
        "covariance_root": fit["inverse_root"],
        "components": components,
    }


def _path(old: dict[str, Any]) -> dict[str, Any]:
    path, goal, method, details = old["path"], old["goal"], old["procedure"]["method"], dict(old["path"]["extra"])
    members, position, stops = path["members"], path["position"], None
    if members is not None:  # folds were matched by size or by step, and are now by columns
        widths = np.diff(old["terms"]["starts"])
        moved = np.append(0, np.cumsum((members[1:] ^ members[:-1]) @ widths))
        position = members @ widths if method in ("best", "backward") else moved
    if "p_value" in details:
        p, enter, remove = details["p_value"][1:], old["options"].get("p_enter"), old["options"].get("p_remove")
        enter, remove = 0.05 if enter is None else enter, 0.1 if remove is None else remove
        stops = np.append({"forward": p >= enter, "backward": p <= remove}.get(method, np.zeros(len(p), bool)), True)
    return path | {
        "model_size": path["size"],
        "position": position,
        "terms": members,
        "runner_up": np.diff(path["size"], prepend=-1) == 0 if method == "best" else None,
        "stops": stops,
        "shortfall": {"chosen_is_proven": bool(details["proven"][old["row"]])} if "rss_bound" in details else None,
        "proof_seconds": 0.0,
        "average": None,
        "second_tuning_value": details.pop("gamma", None),
        **{name: details.pop(name, None) for name in ("penalty", "proven", "rss_bound")},
        "details": details,
        "chosen": old["row"],
        "searched_for": {
            "criterion": goal["steer"].replace("likelihood_aic", "cv"),
            "for_cv": goal["tuned"],
            "size": goal["size"],
            "penalty": old["procedure"]["penalty"],
            "penalties": goal["grid"],
            "rank": goal["rank"],
        },
    }


def _validation(old: dict[str, Any]) -> dict[str, Any]:
    notes = " ".join(old["notes"])
    folds = re.search(r"time_limit in (\d+)", notes)
    return {
        "cv": old["mean"],
        "cv_se": old["error"],
        "closed_form": "closed form" in notes,
        "folds_cut_short": int(folds[1]) if folds else 0,
    }
