"""Selection on a Dask frame. Workers turn partitions into moments, and only those reach the client."""

import contextlib
import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd
import patsy
from dask.callbacks import Callback
from dask.dataframe.utils import make_meta

from ..arrays import Floats, Ints
from ..design import (
    GAUSSIAN,
    Encoding,
    EncodingReport,
    Formula,
    Source,
    Table,
    columns_of,
    label_key,
    learn,
    not_rowwise,
    tally_rows,
)
from ..errors import SelectionError
from ..linalg import Moments, merge
from ..runtime import jobs
from . import splits as schemes
from .dataset import Dataset, Design, check_labels, read_request
from .sample import Folds, Rows, Sample, group_rows, partition_folds
from .splits import Splits

T = TypeVar("T")

FAN_IN = 8
MOST_FOLDS = 1000


@dataclass(frozen=True)
class _Question:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    finish: Callable[..., Any] | None

    def matches(self, other: "_Question") -> bool:
        try:
            return self.function is other.function and bool(self.args == other.args)
        except ValueError:  # the arguments hold arrays that are not the same objects
            return False


def _answer(frame: pd.DataFrame, number: int, questions: Callable[[], list[_Question]]) -> list[Any]:
    table = Table(frame)
    table.memo["partition"] = number
    with jobs.job(n_jobs=1, progress=False):
        return [_attempt(question.function, table, *question.args) for question in questions()]


def _attempt(function: Callable[..., Any], *args: Any) -> Any:
    """An answer may be an error, which is raised only if the question turns out to be needed."""
    failure = next((arg for arg in args if isinstance(arg, Exception)), None)
    try:
        return failure or function(*args)
    except (ValueError, patsy.PatsyError) as error:  # a question that was only foreseen may not suit the rows
        return error


def _add(*parts: list[Any]) -> list[Any]:
    return [functools.reduce(functools.partial(_attempt, operator.add), answers) for answers in zip(*parts)]


def _finish(answers: list[Any], questions: Callable[[], list[_Question]]) -> list[Any]:
    return [_attempt(q.finish, answer, *q.args) if q.finish else answer for q, answer in zip(questions(), answers)]


def _one_pass(partitions: list[Any], questions: list[_Question]) -> list[Any]:
    """Put the questions to every partition, and add up the answers in a tree."""

    def opaque() -> list[_Question]:  # Dask would otherwise search the arguments for its own collections
        return questions

    level = [dask.delayed(_answer)(partition, number, opaque) for number, partition in enumerate(partitions)]
    answers = level
    while len(level) > 1:
        level = [dask.delayed(_add)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    with jobs.tracking("Reading", len(partitions), "partitions") as advance:
        return _compute(dask.delayed(_finish)(level[0], opaque), answers, advance)


def _compute(result: Any, parts: list[Any], advance: Callable[[int], None]) -> Any:
    """Compute a result, and count the parts that it depends on as they are done."""
    ticks = [dask.delayed(bool)(part) for part in parts]  # unlike the parts, these cost nothing to keep
    client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    if hasattr(client, "gather") and _is_in_task():
        # Waiting for futures would hold the worker's thread, which they may need. `compute` gives it up meanwhile,
        # but only if it is called from that thread.
        jobs.stay_on_this_thread()
        return result.compute()
    if not hasattr(client, "gather"):
        keys = {tick.key for tick in ticks}
        with Callback(posttask=lambda key, *_: advance(key in keys)):
            return dask.compute(result, *ticks)[0]
    from distributed import as_completed

    future, *ticks = client.compute([result, *ticks])
    for _ in as_completed(ticks, loop=client.loop):
        advance(1)
    return future.result()


def _is_in_task() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def _value(answer: Any) -> Any:
    if isinstance(answer, Exception):
        raise answer
    return answer


class _Cluster:
    """Answers a script's questions in few passes over the data.

    Each question depends on the answers before it, but one partition usually predicts those. So before a
    pass, the script is rehearsed on one, and all the questions that it raises are asked together. Only
    answers from all the partitions, to exactly the question that the script asks, are ever used.
    """

    def __init__(self, partitions: list[Any], script: Callable[[Source], Any], lengths: list[int]) -> None:
        self.partitions, self.script, self.lengths = partitions, script, lengths
        self.known: list[tuple[_Question, Any]] = []

    def ask(self, question: Callable[..., Any], *args: Any, finish: Callable[..., Any] | None = None) -> Any:
        wanted = _Question(question, args, finish)
        if not any(wanted.matches(asked) for asked, _ in self.known):
            questions = [wanted]
            if finish is None and question is not _fold_moments:
                rehearse = functools.partial(_Rehearsal(self.known, self.lengths).run, self.script)
                questions += dask.delayed(rehearse)(self.partitions[0]).compute()[1:]
            self.known += zip(questions, _one_pass(self.partitions, questions))
        return _value(next(answer for asked, answer in self.known if wanted.matches(asked)))


class _Unforeseeable(Exception):
    """Ends a rehearsal."""


class _Rehearsal:
    def __init__(self, known: list[tuple[_Question, Any]], lengths: list[int]) -> None:
        self.known, self.lengths = list(known), lengths

    def run(self, script: Callable[[Source], Any], frame: pd.DataFrame) -> list[_Question]:
        self.table, self.questions = Table(frame), list[_Question]()
        with contextlib.suppress(SelectionError, _Unforeseeable), jobs.job(n_jobs=1, progress=False):
            script(self)
        return self.questions

    def ask(self, question: Callable[..., Any], *args: Any, finish: Callable[..., Any] | None = None) -> Any:
        wanted = _Question(question, args, finish)
        for asked, answer in self.known:
            if wanted.matches(asked):
                return _value(answer)
        if question is _fold_moments and args[1].draw and len(args[1].kept) != len(self.lengths):
            raise _Unforeseeable  # rows were dropped, so the partitions' positions are not known yet
        self.questions.append(wanted)
        if finish or question is _fold_moments:  # one partition cannot predict what a transform learns
            raise _Unforeseeable
        answer = question(self.table, *args)
        if question is tally_rows and self.lengths and answer.kept == self.lengths[:1]:
            answer.kept = self.lengths
        return answer


@dataclass(frozen=True)
class _Scheme:
    """How rows find their fold: in a column, by a seeded draw over their positions, or not at all."""

    column: str | None = None
    draw: tuple[str, int, float, int] | None = None
    kept: tuple[int, ...] = ()

    def labels(self, table: Table, rows: Ints | None, n: int) -> tuple[Ints, list[Any]]:
        if self.column is not None:
            column = table.column(self.column).as_factor().take(rows)
            if len(column.labels) > MOST_FOLDS:
                raise _too_many_folds()
            return column.values, column.labels
        if self.draw is None:
            return np.full(n, -1), []
        start, splits = sum(self.kept[: table.memo["partition"]]), Splits(*self.draw)
        if n != self.kept[table.memo["partition"]]:
            raise SelectionError("The Dask frame's rows changed between two passes. Persist it, or write it to files.")
        return splits.fold_of(start, start + n, sum(self.kept)), list(range(splits.count))


def _scheme(splits: Splits | None, column: str | None, kept: list[int]) -> _Scheme:
    if splits is None or splits.kind == "labels":
        return _Scheme(column)
    if splits.count > MOST_FOLDS:
        raise _too_many_folds()
    return _Scheme(None, (splits.kind, splits.count, splits.share, splits.seed), tuple(kept))


def _too_many_folds() -> SelectionError:
    return SelectionError(f"On a Dask frame, the limit is {MOST_FOLDS:,} folds. Use cv=10, or fewer fold labels.")


@dataclass(frozen=True)
class _ByFold:
    by_label: dict[Any, Moments]  # the key None holds the rows that no fold tests

    def __add__(self, other: "_ByFold") -> "_ByFold":
        both = self.by_label.keys() & other.by_label.keys()
        return _ByFold(
            self.by_label | other.by_label | {x: merge([self.by_label[x], other.by_label[x]]).frozen() for x in both}
        )


def _fold_moments(table: Table, encoding: Encoding, scheme: _Scheme) -> _ByFold:
    if not table.n:
        return _ByFold({})
    Z, weights, rows = encoding.training(table)
    codes, labels = scheme.labels(table, rows, len(Z))
    groups = zip([*labels, None], group_rows(codes, len(labels)))
    return _ByFold(
        {label: Moments.of_rows(Z, weights, x, encoding.intercept).frozen() for label, x in groups if len(x)}
    )


def _scan(table: Table, encoding: Encoding, scheme: _Scheme | None, function: Callable[[Floats, Floats], T]) -> list[T]:
    if not table.n:
        return []
    Z, weights, rows = encoding.training(table)
    tested = None if scheme is None else np.flatnonzero(scheme.labels(table, rows, len(Z))[0] == 0)
    return Rows(Z, weights, encoding.intercept, tested).scan(function)


class _Blocks(Sample):
    """Rows known only by the moments of their folds."""

    def __init__(self, tests: list[Moments], untested: list[Moments]) -> None:
        self.tests, self.untested = tests, untested
        super().__init__(merge(tests + untested))

    @classmethod
    def of(cls, answer: _ByFold) -> "_Blocks":
        labels = sorted(answer.by_label.keys() - {None}, key=label_key)
        return cls(
            [answer.by_label[label] for label in labels], [x for key, x in answer.by_label.items() if key is None]
        )

    def folds(self, splits: Splits) -> Folds[Moments]:
        return (
            partition_folds(self.moments, self.tests, self.untested)
            if splits.kind == "labels"
            else super().folds(splits)
        )


class Partitioned(Sample):
    def __init__(
        self, partitions: list[Any], report: EncodingReport, column: str | None, scheme: _Scheme, answer: _ByFold
    ):
        self.partitions, self.encoding, self.kept, self.column = partitions, report.encoding, report.kept, column
        self.first = _Blocks.of(answer)
        self.blocks = {scheme: self.first}
        super().__init__(self.first.moments)

    def _blocks(self, splits: Splits) -> _Blocks:
        scheme = _scheme(splits, self.column, self.kept)
        if scheme not in self.blocks:
            self.blocks[scheme] = _Blocks.of(self._ask(_fold_moments, scheme))
        return self.blocks[scheme]

    def _ask(self, function: Callable[..., Any], *args: Any) -> Any:
        return _value(_one_pass(self.partitions, [_Question(function, (self.encoding, *args), None)])[0])

    def folds(self, splits: Splits) -> Folds[Moments]:
        if splits.kind == "loo":  # ridge needs no folds for it, so the refusal waits until one is wanted
            return Folds(self.n, lambda i: self.in_memory("Leave-one-out cross-validation").folds(splits).fold(i))
        blocks = self._blocks(splits)
        return partition_folds(self.moments, blocks.tests, blocks.untested)

    def scan(self, function: Callable[[Floats, Floats], T], splits: Splits | None = None) -> list[T]:
        return self._ask(_scan, splits and _scheme(splits, self.column, self.kept), function)

    def training(self, splits: Splits, fold: int, inner: Splits | None) -> tuple[Sample, Splits | None]:
        tests = self._blocks(splits).tests
        return _Blocks(tests[:fold] + tests[fold + 1 :], []), Splits(
            "labels", len(tests) - 1
        ) if inner is splits else inner


def _script(
    formula: Formula,
    meta: pd.DataFrame,
    weights: str | None,
    missing: str | None,
    cv: Any,
    column: str | None,
    seed: int,
    among_numbers: bool,
    source: Source,
) -> tuple[EncodingReport, _Scheme, _ByFold]:
    report = learn(formula, source, Table(meta), weights, missing, among_numbers)
    for name, expression in report.encoding.reader.expressions.items():
        if not expression.rowwise:
            raise not_rowwise(name, "so it would differ between partitions")
    splits = (
        None
        if column is not None or cv is None or cv == "loo"
        else schemes.from_option(cv or None, sum(report.kept), seed)
    )
    scheme = _scheme(splits, column, report.kept)
    return report, scheme, source.ask(_fold_moments, report.encoding, scheme)


def load_partitioned(
    formula: Any, data: Any, scope: Mapping[str, Any], weights: Any, missing: Any, cvs: list[Any], seed: int | None
) -> Dataset:
    """As `loading.load`."""
    for option, value in [("weights", weights), *(("cv", cv) for cv in cvs)]:
        if value is not None and not np.isscalar(value):
            raise SelectionError(
                f"On a Dask frame, {option}= cannot be an array or a splitter, which would need all the rows in "
                "memory. Add it to the frame with assign(), and pass the column's name."
            )
    meta = make_meta(data)
    request = read_request(formula, meta, scope, weights, cvs, GAUSSIAN)
    column, table, parsed = request.fold_columns[0], request.table, request.formula
    if any(other not in (None, column) for other in request.fold_columns):
        raise SelectionError(
            "On a Dask frame, only the outer folds can come from a column. Remove the methods' own cv=."
        )
    for name in parsed.lags:
        raise not_rowwise(name, "so it would differ between partitions")
    variables = {parsed.response, *parsed.offsets, *(name for term in parsed.terms for name in term)}
    used = {x for name in variables for x in columns_of(name, parsed.expressions)}
    labels = [label for label, name in zip(table.labels, table.names) if name in used | {request.weights, column}]
    table.positions(sorted(used))

    # Seeded folds follow the rows' positions, so each partition must know how many rows precede it.
    cv = (cvs[0] if cvs[0] is not None else 0) if seed is not None else None
    drawn = column is None and cv not in (None, "loo")
    with dask.config.set({"optimization.tune.active": False}):  # it would join partitions when no column is read
        partitions = data[labels].to_delayed()
        lengths = [int(n) for n in data.index.map_partitions(len).compute()] if drawn else []
    lengths = lengths if len(lengths) == len(partitions) else []
    script = functools.partial(
        _script, parsed, meta, request.weights, missing, cv, column, seed or 0, request.among_numbers
    )
    report, scheme, answer = script(_Cluster(partitions, script, lengths))
    sample, labelled = Partitioned(partitions, report, column, scheme, answer), None
    if column is not None:
        check_labels(column, sum(moments.n for moments in sample.first.untested))
        schemes.check_fold_count(len(sample.first.tests))
        labelled = Splits("labels", len(sample.first.tests))
    design = Design(report.encoding, sample, None, tuple(report.notes))
    return Dataset(design, request, report, [None if name is None else labelled for name in request.fold_columns])


def predict_partitions(data: Any, predict: Callable[[pd.DataFrame], Any]) -> Any:
    return data.map_partitions(predict, meta=predict(make_meta(data)))
