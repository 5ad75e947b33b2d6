"""A `Selection` as plain values: dicts, lists, numbers, text and NumPy arrays.

The keys here are the saved format, and are named for what users see. The code's own names may change freely. When
a key or its meaning changes, raise FORMAT, add a migration, and freeze results in the new format for the tests.
"""

import importlib
import pickle
import types
from dataclasses import replace
from typing import Any

import numpy as np

from ..data import Design, Rows, Splits
from ..design import Coding, Encoding, Expression, Family, Reader
from ..errors import SelectionError
from ..linalg import Terms
from ..methods import METHODS, Path, SearchPlan, Shortfall
from ..models.model import Average, Clusters, Components, Fits, Model
from ..problems import Criteria, LikelihoodCriteria
from ..tuning import Choice, Outcome, Procedure, Result, Validation
from . import format1, format2, format3
from .tables import FORMAT, check_format, dump_index, load_index

# For each record, its saved keys. Where the field has another name, that follows an equals sign.
_KEYS = {
    Choice: "criterion rule max_size default_criterion=automatic size penalty chosen_terms=terms",
    Procedure: "convention sigma2 seed cv_given=validate",
    Encoding: "response terms intercept offsets as_written=spelling classes",
    Family: "name link theta",
    Reader: "column_kinds=kinds required weights categories=orders spellings=variants time_zones=zones",
    Coding: "levels width fill level_counts=counts dropped_levels=lost",
    Expression: "code columns transforms=states row_by_row=rowwise",
    Terms: "names first_columns=starts margins=needs included=forced split_factors=split",
    Splits: "kind count share seed labels pairs repeats within_groups",
    SearchPlan: "criterion for_cv=tuned size penalty penalties rank",
    Criteria: "tss exact_fit_rss=floor log_weights sigma2",
    LikelihoodCriteria: "null_loss=tss exact_fit_loss=floor log_weights sigma2 llf_at_zero=ceiling counted uncounted",
    Path: "columns coefs model_size=size df position loss nuisance terms=members runner_up stops "
    "penalty second_tuning_value=variant variants_apart proven loss_bound=bound proof_seconds details",
    Shortfall: "chosen_is_proven",
    Average: "slopes bse=errors importance weights separated",
    Validation: "cv=mean cv_se=error closed_form folds_cut_short=cut_short",
    Model: "columns slopes intercept deviance null_deviance llf nobs=n total_weight=weight means spreads "
    "covariance_root theta pearson separated overfitted=is_overfitted",
    Clusters: "count covariance_root=root",
    Fits: "columns coefs nuisance shares",
    Components: "names basis loadings",
}


def _fields(kind: type) -> dict[str, str]:
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in _KEYS[kind].split()}


def _dump(record: Any, **more: Any) -> Any:
    return None if record is None else {key: getattr(record, x) for key, x in _fields(type(record)).items()} | more


def _load(kind: type, saved: Any, /, **more: Any) -> Any:
    return None if saved is None else kind(**{field: saved[key] for key, field in _fields(kind).items()}, **more)


def dump(result: Result) -> dict[str, Any]:
    design, outcome, method, reader = result.design, result.outcome, result.method, result.design.encoding.reader
    rows = design.sample if isinstance(design.sample, Rows) else None  # a Dask frame's rows are not ours to save
    own = {name: getattr(method, name) for name in method.option_names()}
    n_jobs, progress = result.running
    return {
        "format": FORMAT,
        "options": _dump(result.procedure, method=method.name, own=own, n_jobs=n_jobs, progress=progress)
        | _dump(result.procedure.choice),
        "encoding": _dump(design.encoding, codings={name: _dump(x) for name, x in design.encoding.codings.items()})
        | _dump(reader, expressions=_dump_expressions(reader.expressions), lags=_dump_expressions(reader.lags)),
        "family": _dump(design.encoding.family),
        "terms": _dump(result.terms),
        "model": _dump(result.model)
        | {name: _dump(getattr(result.model, name)) for name in ("components", "mixture", "clusters")},
        "path": _dump(outcome.path, chosen=outcome.row, searched_for=_dump(outcome.plan))
        | {"shortfall": _dump(outcome.path.shortfall), "average": _dump(outcome.path.average)},
        "criteria": _dump(outcome.plan.criteria),
        "validation": _dump(outcome.validation),
        "folds": _dump(result.splits),
        "rows": rows
        and {
            "values": rows.Z,
            "weights": rows.weights,
            "offset": rows.offset,
            "trials": rows.trials,
            "groups": rows.labels,
            "source": rows.source,
            "index": dump_index(design.index),
        },
        "group_count": design.groups,
        "total_weight": design.total_weight,
        "worked_out": result.kept,
        "notes": {"data": design.notes, "all": result.notes},
    }


def load(saved: dict[str, Any]) -> Result:
    check_format(saved)
    if saved["format"] == 1:
        saved = format1.migrate(saved)
    if saved["format"] == 2:
        saved = format2.migrate(saved)
    if saved["format"] == 3:
        saved = format3.migrate(saved)
    family = _load(Family, saved["family"])
    options, parts, path, notes = saved["options"], saved["encoding"], saved["path"], saved["notes"]
    reader = _load(
        Reader, parts, expressions=_load_expressions(parts["expressions"]), lags=_load_expressions(parts["lags"])
    )
    encoding = _load(
        Encoding,
        parts,
        reader=reader,
        family=family,
        codings={x: _load(Coding, y) for x, y in parts["codings"].items()},
    )
    design = Design(encoding, None, None, notes["data"], saved["group_count"], saved["total_weight"])
    if rows := saved["rows"]:
        Z = np.require(rows["values"], requirements=["C", "W"])
        sample = Rows.of(
            encoding,
            Z,
            rows["weights"],
            offset=rows["offset"],
            trials=rows["trials"],
            labels=rows["groups"],
            source=rows["source"],
        )
        design = replace(design, sample=sample, index=load_index(rows["index"]))
    model = saved["model"]
    model = _load(
        Model,
        model,
        components=_load(Components, model["components"]),
        mixture=_load(Fits, model["mixture"]),
        clusters=_load(Clusters, model["clusters"]),
        family=family,
    )
    criteria = _load(
        Criteria if family.is_gaussian else LikelihoodCriteria,
        saved["criteria"],
        n=model.n,
        p=len(model.means) - 1,
        intercept=encoding.intercept,
        convention=options["convention"],
        weight=model.weight,
    )
    plan = _load(SearchPlan, path["searched_for"], criteria=criteria, max_size=options["max_size"], n=model.n)
    candidates = _load(
        Path, path, shortfall=_load(Shortfall, path["shortfall"]), average=_load(Average, path["average"])
    )
    return Result(
        design,
        _load(Terms, saved["terms"], intercept=encoding.intercept, levels=encoding.levels),
        _load(Procedure, options, method=METHODS[options["method"]](**options["own"]), choice=_load(Choice, options)),
        _load(Splits, saved["folds"]),
        Outcome(plan, candidates, _load(Validation, saved["validation"]), path["chosen"]),
        model,
        notes["all"],
        (options["n_jobs"], options["progress"]),
        dict(saved["worked_out"]),
    )


def _dump_expressions(expressions: dict[str, Expression]) -> dict[str, Any]:
    saved = {}
    for name, expression in expressions.items():
        modules = {key: x.__name__ for key, x in expression.scope.items() if isinstance(x, types.ModuleType)}
        scope = {key: value for key, value in expression.scope.items() if key not in modules}
        for key, value in [*scope.items(), ("a stateful transform", expression.states)]:
            try:
                pickle.dumps(value)
            except Exception as error:
                raise SelectionError(
                    f"This fit cannot be saved: {name} uses {key}, which cannot be pickled ({error}). Define it with "
                    "def at the top level of a module, or compute the term as a column of the frame."
                ) from error
        saved[name] = _dump(expression, scope=scope, modules=modules)
    return saved


def _load_expressions(saved: dict[str, Any]) -> dict[str, Expression]:
    return {
        name: _load(Expression, x, scope=x["scope"] | {k: importlib.import_module(v) for k, v in x["modules"].items()})
        for name, x in saved.items()
    }
