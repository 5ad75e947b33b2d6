"""A variable that is computed from columns, such as ``log(x)`` or ``C(g, Sum)``.

Its code names every column as ``Q('name')``, so a column can never hide a function, nor be run as code.
"""

import ast
import copy
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import lazy
from ..errors import SelectionError
from .columns import Column, plain_label, read_column
from .names import EQUIVALENTS
from .transforms import BUILTINS, LABELLERS, TRANSFORMS, FromPatsy, Parameters, Transform, truth

Fetch = Callable[[str, bool], pd.Series]
_MISSING_HANDLERS = {"fillna", "isna", "notna", "isnull", "notnull", "nan_to_num", "isnan", "is_na"}


def column_of(node: ast.AST) -> str | None:
    """The column that a node of canonical code names, if it names one."""
    if isinstance(node, ast.Call) and called(node) == "Q":
        return str(ast.literal_eval(node.args[0]))
    return None


def called(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def columns_in(node: ast.AST) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in map(column_of, ast.walk(node)) if name is not None))


def is_logical(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp | ast.UnaryOp) and isinstance(node.op, ast.BitAnd | ast.BitOr | ast.Invert)


def rewritten(code: str, rewrite: Callable[[Any], ast.AST | str | None]) -> ast.expr:
    """The code's tree, with each node replaced, innermost first, by what `rewrite` returns: a node, or text."""

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            result = rewrite(node if column_of(node) is not None else self.generic_visit(node))
            return ast.Name(result, ast.Load()) if isinstance(result, str) else result or node

    return Rewriter().visit(ast.parse(code, mode="eval").body)


@dataclass(frozen=True)
class Expression:
    code: str
    columns: tuple[str, ...]
    scope: dict[str, Any]  # the user's own functions and values that it uses
    states: dict[int, Parameters] = field(default_factory=dict)  # of its stateful transforms, numbered innermost first
    rowwise: bool = True  # false if a row's value was seen to depend on the other rows

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    def text(self, spell: Callable[[str], str]) -> str:
        def rewrite(node: ast.AST) -> str | None:
            if (name := column_of(node)) is not None:
                return spell(name)
            return "is.na" if isinstance(node, ast.Name) and node.id == "is_na" and "is_na" not in self.scope else None

        return ast.unparse(rewritten(self.code, rewrite))

    def builtin(self, node: ast.AST) -> str | None:
        """The name of the package's own function that this node calls, if it calls one."""
        name = called(node)
        return name if name in BUILTINS and not callable(self.scope.get(name or "")) else None

    def transform(self, node: ast.AST) -> Transform | None:
        function = self.scope.get(called(node) or "")
        if hasattr(function, "__patsy_stateful_transform__"):
            return FromPatsy(function)
        return TRANSFORMS.get(self.builtin(node) or "")

    @lazy
    def tree(self) -> ast.expr:
        return ast.parse(self.code, mode="eval").body

    @lazy
    def optional(self) -> frozenset[str]:
        """The columns whose missing values it handles itself."""

        def handles(node: ast.AST) -> bool:
            if not isinstance(node, ast.Call):
                return False
            name = getattr(node.func, "attr", called(node))
            if name in ("ifelse", "where") and node.args:
                return any(map(handles, ast.walk(node.args[0])))
            return name in _MISSING_HANDLERS

        return frozenset(name for node in ast.walk(self.tree) if handles(node) for name in columns_in(node))

    @lazy
    def leaves_gaps(self) -> bool:
        """Whether it makes values missing on purpose: outside its intervals, or without trials."""
        return any(self.builtin(node) in ("cut", "cbind") for node in ast.walk(self.tree))

    @lazy
    def uses_order(self) -> bool:
        ordering = ast.Lt | ast.LtE | ast.Gt | ast.GtE
        return any(isinstance(node, ordering) or getattr(node, "attr", "") == "cat" for node in ast.walk(self.tree))

    def reads_through(self, accessor: str) -> set[str | None]:
        """The columns that it reads as in ``t.dt`` or ``g.str``."""
        nodes = ast.walk(self.tree)
        return {column_of(node.value) for node in nodes if isinstance(node, ast.Attribute) and node.attr == accessor}

    @lazy
    def computes(self) -> bool:
        """Whether it does arithmetic on its columns, and does not just label, compare or parse them."""
        plain = not any(
            isinstance(node, ast.Compare)
            or self.builtin(node) == "is_na"
            or (column_of(getattr(node, "value", node)) and isinstance(node, ast.Attribute))
            for node in ast.walk(self.tree)
        )
        return plain and self.builtin(self.tree) not in LABELLERS and not any(map(callable, self.scope.values()))

    @lazy
    def surely_rowwise(self) -> bool:
        """Whether it is only arithmetic and known functions of single values."""
        return all(
            isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Constant | ast.List)
            or (isinstance(node, ast.Call) and (called(node) == "Q" or bool(self.builtin(node))))
            or (isinstance(node, ast.Name) and np.isscalar(self.scope.get(node.id, 0)))
            for node in ast.walk(self.tree)
            if isinstance(node, ast.expr)
        )

    @lazy
    def program(self) -> tuple[Any, list[tuple[Transform, int, Any]]]:
        """The compiled code, and for each stateful transform, its depth and the code of its sketch."""
        steps: list[tuple[Transform, int, Any]] = []

        def rewrite(node: Any) -> ast.AST | None:
            if column_of(node) is not None:
                node.func.id = "_column"
            elif isinstance(node, ast.Attribute | ast.Compare) or self.builtin(node) in LABELLERS:
                for child in ast.iter_child_nodes(node):  # here a date stays a date; elsewhere it counts days
                    if called(child) == "_column":
                        child.args.append(ast.Constant(True))  # type: ignore[attr-defined]
            if is_logical(node):
                for side, operand in ast.iter_fields(node):
                    if side != "op":
                        setattr(node, side, ast.Call(ast.Name("_truth", ast.Load()), [operand], []))
            if transform := self.transform(node):
                depth = 1 + max(getattr(inner, "depth", 0) for inner in ast.walk(node))
                node.args.insert(0, ast.Constant(len(steps)))
                steps.append(
                    (transform, depth, _compile(ast.Call(ast.Name("_sketch", ast.Load()), node.args, node.keywords)))
                )
                node.func.id, node.depth = "_apply", depth
            elif name := self.builtin(node):
                node.func.id = f"_builtin_{name}"
            return None

        return _compile(rewritten(self.code, rewrite)), steps

    def _run(self, code: Any, fetch: Fetch, name: str) -> Any:
        steps = self.program[1]
        namespace = {
            **BUILTINS,
            **self.scope,
            **{f"_builtin_{name}": function for name, function in BUILTINS.items()},
            "_truth": truth,
            "_column": lambda column, as_time=False: fetch(column, as_time),
            "_sketch": lambda i, /, *args, **options: steps[i][0].sketch(*args, **options),
            "_apply": lambda i, /, *args, **options: steps[i][0].apply(self.states[i], *args, **options),
        }
        return guarded(name, lambda: eval(code, namespace))

    def sketches(self, depth: int, fetch: Fetch, name: str) -> dict[int, Any]:
        return {i: self._run(code, fetch, name) for i, (_, at, code) in enumerate(self.program[1]) if at == depth}

    def evaluate(self, fetch: Fetch, n: int, name: str) -> Column:
        value = self._run(self.program[0], fetch, name)
        is_factor = isinstance(value, type(BUILTINS["C"](None)))
        value = value.data if is_factor else value
        shape = guarded(name, lambda: np.shape(value))
        if len(shape) not in (1, 2) or shape[0] != n or shape[1:] == (0,):
            raise SelectionError(
                f"{name} gives values of shape {shape}, where one for each of {n:,} rows is needed. "
                "Put any outside array in the frame, as a column; for differences, write diff(x)."
            )
        if len(shape) == 2 and not is_factor:
            return Column("number", guarded(name, lambda: np.asarray(value, dtype=float)))
        series = guarded(name, lambda: pd.Series(value))
        if is_factor and series.dtype.kind in "mM":
            series = series.astype(str).where(series.notna())
        column = read_column(series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array, name)
        return column.as_factor() if is_factor else column

    def coding(self, name: str) -> tuple[Any, list[Any] | None]:
        """The contrast and levels given to an outermost C() or factor()."""
        if self.builtin(self.tree) not in LABELLERS:
            return None, None
        call: Any = copy.deepcopy(self.tree)
        call.args[0], call.func.id = ast.Constant(None), f"_builtin_{call.func.id}"
        box = self._run(_compile(call), lambda *_: pd.Series(), name)
        return box.contrast, None if box.levels is None else [plain_label(level) for level in box.levels]


def columns_of(name: str, expressions: Mapping[str, Expression]) -> tuple[str, ...]:
    """The columns that a variable reads: those of its expression, or the bare column itself."""
    return expressions[name].columns if name in expressions else (name,)


def sources_of(columns: Iterable[str], lags: Mapping[str, Expression]) -> set[str]:
    """The columns, and all that any lags among them are made from."""
    found = set(columns)
    for name in reversed(list(lags)):
        if name in found:
            found.update(lags[name].columns)
    return found


def guarded(name: str, compute: Callable[[], Any]) -> Any:
    try:
        with np.errstate(all="ignore"):  # values that are not finite are counted and reported later
            return compute()
    except SelectionError:
        raise
    except Exception as error:
        # Python names the class or lambda that stands behind a function, which the user never wrote.
        reason = re.sub(r"^[\w.<>]+\(\) ", "its function ", str(error)).rstrip(".")
        known = [
            EQUIVALENTS[function] for function in re.findall(r"(?<![\w.])(\w+)\(", name) if function in EQUIVALENTS
        ]
        if known:
            raise SelectionError(f"{name} cannot be computed on a whole column. Write {known[0]}.") from error
        raise SelectionError(
            f"{name} cannot be computed: {reason}. Check its arguments, and its columns' types."
        ) from error


def _compile(node: ast.expr) -> Any:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")
