"""A fit as a versioned record of plain values: dicts, lists, numbers, text and NumPy arrays.

The record's field names are the saved format. When one changes, raise FORMAT, and have `load` bring
each earlier format up to date; the tests keep a fit saved in each.
"""

import importlib
import pickle
import types
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from .criteria import Criteria
from .data import Design
from .design.builder import Coding
from .design.encoding import Encoding
from .design.expression import Expression
from .design.reader import Reader
from .errors import SelectionError
from .methods import METHODS, Goal
from .path import Path
from .procedure import Outcome, Procedure
from .refit import Fit
from .sample import Rows
from .splits import Splits
from .state import State
from .terms import Terms
from .validation import Validation

FORMAT = 1


def dump(state: State) -> dict[str, Any]:
    design, outcome, encoding = state.design, state.outcome, state.design.encoding
    rows = design.sample if isinstance(design.sample, Rows) else None  # a Dask frame's rows are not ours to save
    expressions = {name: _dump_expression(name, value) for name, value in encoding.reader.expressions.items()}
    return {
        "format": FORMAT,
        "encoding": _fields(
            encoding,
            reader=_fields(
                encoding.reader,
                expressions=expressions,
                lags={k: _dump_expression(k, v) for k, v in encoding.reader.lags.items()},
            ),
            codings={name: _fields(coding) for name, coding in encoding.codings.items()},
        ),
        "rows": rows and {"Z": rows.Z, "weights": rows.weights, "index": _dump_index(design.index)},
        "offset": design.offset,
        "design_notes": design.notes,
        "seed": design.seed,
        "terms": _fields(state.terms, levels=None),
        "procedure": _fields(state.procedure, method=state.procedure.method.name),
        "options": _fields(state.procedure.method),
        "splits": state.splits and _fields(state.splits),
        "path": _fields(outcome.path),
        "row": outcome.row,
        "goal": _fields(outcome.goal, criteria=_fields(outcome.goal.criteria), started=0.0),
        "validation": outcome.validation and _fields(outcome.validation),
        "fit": _fields(state.fit),
        "notes": state.notes,
        "running": state.running,
    }


def load(saved: dict[str, Any]) -> State:
    if saved["format"] > FORMAT:
        raise SelectionError(
            f"This fit was saved in format {saved['format']} by a later regselect. Upgrade to open it."
        )
    parts, rows = saved["encoding"], saved["rows"]
    expressions = {name: _load_expression(value) for name, value in parts["reader"]["expressions"].items()}
    reader = Reader(
        **{
            **parts["reader"],
            "expressions": expressions,
            "lags": {k: _load_expression(v) for k, v in parts["reader"].get("lags", {}).items()},
        }
    )
    codings = {name: Coding(**coding) for name, coding in parts["codings"].items()}
    encoding = Encoding(**{**parts, "reader": reader, "codings": codings})
    sample = rows and Rows(_owned(rows["Z"]), rows["weights"], encoding.intercept)
    design = Design(
        encoding,
        sample,
        rows and _load_index(rows["index"]),
        saved["design_notes"],
        saved["seed"],
        saved.get("offset", 0),
    )
    method = METHODS[saved["procedure"]["method"]](**saved["options"])
    procedure = Procedure(**{**saved["procedure"], "method": method})
    goal = Goal(**{**saved["goal"], "criteria": Criteria(**saved["goal"]["criteria"])})
    validation = saved["validation"] and Validation(**saved["validation"])
    return State(
        design,
        Terms(**{**saved["terms"], "levels": encoding.levels}),
        saved["splits"] and Splits(**saved["splits"]),
        Outcome(Path(**saved["path"]), saved["row"], goal, validation, procedure),
        Fit(**saved["fit"]),
        saved["notes"],
        saved["running"],
    )


def _fields(record: Any, **replaced: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)} | replaced


def _owned(array: np.ndarray) -> np.ndarray:
    return np.require(array, requirements=["C", "W"])


def _dump_expression(name: str, expression: Expression) -> dict[str, Any]:
    modules = {key: value.__name__ for key, value in expression.scope.items() if isinstance(value, types.ModuleType)}
    scope = {key: value for key, value in expression.scope.items() if key not in modules}
    for key, value in [*scope.items(), ("a stateful transform", expression.states)]:
        try:
            pickle.dumps(value)
        except Exception as error:
            raise SelectionError(
                f"This fit cannot be saved: {name} uses {key}, which cannot be pickled ({error}). Define it with "
                "def at the top level of a module, or compute the term as a column of the frame."
            ) from error
    return _fields(expression, scope=scope, modules=modules)


def _load_expression(saved: dict[str, Any]) -> Expression:
    modules = {key: importlib.import_module(name) for key, name in saved["modules"].items()}
    return Expression(saved["code"], saved["columns"], saved["scope"] | modules, saved["states"], saved["rowwise"])


def _dump_index(index: Any) -> list[dict[str, Any]]:
    """pandas' own pickles do not open in its earlier versions, so each level is saved as an array."""
    levels = []
    for i in range(index.nlevels):
        level = index.get_level_values(i)
        zone = getattr(level, "tz", None)
        values = level.tz_convert(None).to_numpy() if zone else level.to_numpy()
        dtype = None if isinstance(level.dtype, np.dtype) or zone else str(level.dtype)
        levels.append({"name": level.name, "values": values, "dtype": dtype, "zone": zone})
    return levels


def _load_index(saved: list[dict[str, Any]]) -> pd.Index:
    levels = []
    for level in saved:
        index = pd.Index(
            level["values"],
            dtype=level["dtype"] or level["values"].dtype,
            name=level["name"],
            tupleize_cols=False,
        )
        levels.append(index.tz_localize("UTC").tz_convert(level["zone"]) if level["zone"] else index)
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
