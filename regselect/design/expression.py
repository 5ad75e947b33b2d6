"""A variable that is computed from columns, such as ``log(x)`` or ``C(g, Sum)``.

Its code names every column as ``Q('name')``, so a column can never hide a function, nor be run as code.
"""

import ast
import builtins
import copy
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from patsy.categorical import _CategoricalBox

from ..arrays import lazy
from ..errors import SelectionError, did_you_mean
from .columns import Column, plain_label, read_column
from .table import unknown_column
from .transforms import BUILTINS, TRANSFORMS, FromPatsy, State, Transform

Fetch = Callable[[str, bool], pd.Series]
_MISSING_HANDLERS = {"fillna", "isna", "notna", "isnull", "notnull", "nan_to_num", "isnan"}


def column_of(node: ast.AST) -> str | None:
    """The column that a node of canonical code names, if it names one."""
    if isinstance(node, ast.Call) and called(node) == "Q":
        return str(ast.literal_eval(node.args[0]))
    return None


def called(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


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
    states: dict[int, State] = field(default_factory=dict)  # of its stateful transforms, numbered innermost first
    rowwise: bool = True  # false if a row's value was seen to depend on the other rows

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    def text(self, spell: Callable[[str], str]) -> str:
        return ast.unparse(
            rewritten(self.code, lambda node: None if (name := column_of(node)) is None else spell(name))
        )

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
    def handles_missing(self) -> bool:
        return any(getattr(node, "attr", None) in _MISSING_HANDLERS for node in ast.walk(self.tree))

    @lazy
    def computes(self) -> bool:
        """Whether it does arithmetic on its columns, and does not just label, compare or parse them."""
        plain = not any(
            isinstance(node, ast.Compare)
            or (column_of(getattr(node, "value", node)) and isinstance(node, ast.Attribute))
            for node in ast.walk(self.tree)
        )
        return plain and self.builtin(self.tree) not in ("C", "factor") and not any(map(callable, self.scope.values()))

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
            elif isinstance(node, ast.Attribute | ast.Compare) or self.builtin(node) in ("C", "factor"):
                for child in ast.iter_child_nodes(node):  # here a date stays a date; elsewhere it counts days
                    if called(child) == "_column":
                        child.args.append(ast.Constant(True))  # type: ignore[attr-defined]
            if transform := self.transform(node):
                depth = 1 + max(getattr(inner, "depth", 0) for inner in ast.walk(node))
                node.args.insert(0, ast.Constant(len(steps)))
                steps.append(
                    (
                        transform,
                        depth,
                        _compile(ast.Call(ast.Name("_sketch", ast.Load()), node.args, node.keywords)),
                    )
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
            "_column": lambda column, as_time=False: fetch(column, as_time),
            "_sketch": lambda i, /, *args, **options: steps[i][0].sketch(*args, **options),
            "_apply": lambda i, /, *args, **options: steps[i][0].apply(self.states[i], *args, **options),
        }
        return guarded(name, lambda: eval(code, namespace))

    def sketches(self, depth: int, fetch: Fetch, name: str) -> dict[int, Any]:
        return {i: self._run(code, fetch, name) for i, (_, at, code) in enumerate(self.program[1]) if at == depth}

    def evaluate(self, fetch: Fetch, n: int, name: str) -> Column:
        value = self._run(self.program[0], fetch, name)
        is_factor = isinstance(value, _CategoricalBox)
        value = value.data if is_factor else value
        shape = guarded(name, lambda: np.shape(value))
        if len(shape) not in (1, 2) or shape[0] != n or shape[1:] == (0,):
            raise SelectionError(
                f"{name} gives values of shape {shape}, where one for each of {n:,} rows is needed. "
                "Put any outside array in the frame, as a column."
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
        if self.builtin(self.tree) not in ("C", "factor"):
            return None, None
        call: Any = copy.deepcopy(self.tree)
        call.args[0], call.func.id = ast.Constant(None), f"_builtin_{call.func.id}"
        box = self._run(_compile(call), lambda *_: pd.Series(), name)
        return box.contrast, None if box.levels is None else [plain_label(level) for level in box.levels]


def columns_of(name: str, expressions: Mapping[str, Expression]) -> tuple[str, ...]:
    """The columns that a variable reads: those of its expression, or the bare column itself."""
    return expressions[name].columns if name in expressions else (name,)


def guarded(name: str, compute: Callable[[], Any]) -> Any:
    try:
        with np.errstate(all="ignore"):  # values that are not finite are counted and reported later
            return compute()
    except SelectionError:
        raise
    except Exception as error:
        raise SelectionError(
            f"{name} cannot be computed: {error} ({type(error).__name__}). Check its arguments, and its columns' types."
        ) from error


def _compile(node: ast.expr) -> Any:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


class _Resolver(ast.NodeTransformer):
    """Decides what each name means: a column, something of the user's, or something built in."""

    def __init__(self, columns: Mapping[str, int], scope: Mapping[str, Any], bound: Container[str]) -> None:
        self.columns, self.user, self.bound = columns, scope, bound
        self.used: dict[str, None] = {}
        self.scope: dict[str, Any] = {}

    def column(self, name: str) -> ast.AST:
        if name not in self.columns:
            raise unknown_column(name, list(self.columns))
        self.used[name] = None
        return ast.Call(ast.Name("Q", ast.Load()), [ast.Constant(name)], [])

    def capture(self, name: str) -> None:
        value = self.user[name]
        mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
        self.scope[name] = copy.copy(value) if mutable else value

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.bound:
            return node
        if node.id not in self.columns:
            if node.id in self.user:
                self.capture(node.id)
                return node
            if node.id in BUILTINS or hasattr(builtins, node.id):
                return node
        return self.column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        base: ast.AST = node
        while isinstance(base, ast.Attribute):
            base = base.value
        root = base.id if isinstance(base, ast.Name) else ""
        if root == "np" and self.user.get("np", np) is np:
            return node
        if root and not any(root in names for names in (self.columns, self.user, self.bound, BUILTINS)):
            raise unknown_column(ast.unparse(node), list(self.columns))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = called(node)
        if name == "Q":
            if len(node.args) != 1 or node.keywords:
                raise SelectionError('Q() takes the name of one column, as in Q("Lot Area").')
            label = node.args[0]
            given = isinstance(label, ast.Name) and label.id in self.user
            return self.column(str(self.user[label.id] if given else ast.literal_eval(label)))  # type: ignore[attr-defined]
        if name is None:
            return self.generic_visit(node)
        function = self.user.get(name)
        # math's functions take no arrays, and patsy's own are replaced by the built-in ones.
        replaced = name in BUILTINS and str(getattr(function, "__module__", "")).split(".")[0] in (
            "math",
            "patsy",
        )
        if callable(function) and not replaced:
            self.capture(name)
        elif name not in BUILTINS and name not in self.bound and not hasattr(builtins, name):
            known = [*BUILTINS, *(other for other, value in self.user.items() if callable(value))]
            raise SelectionError(
                f"The formula calls {name}(), which is not defined.{did_you_mean(name, known)} "
                "Define or import it before the call."
            )
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node


def parse_variable(code: str, columns: Mapping[str, int], scope: Mapping[str, Any]) -> str | Expression:
    """The name of a bare column, or an expression."""
    try:
        tree = ast.parse(code.strip(), mode="eval").body
        bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        bound |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        resolver = _Resolver(columns, scope, bound)
        tree = resolver.visit(tree)
    except SelectionError:
        raise
    except (SyntaxError, ValueError) as error:
        raise SelectionError(
            f"{code!r} in the formula is not a column or an expression. Join terms with +, and put a name "
            "that holds spaces or symbols in backticks, as in `Lot Area`."
        ) from error
    if (name := column_of(tree)) is not None:
        return name
    if not resolver.used:
        raise unknown_column(next(iter(resolver.scope), code) if isinstance(tree, ast.Name) else code, list(columns))
    return Expression(ast.unparse(tree), tuple(resolver.used), resolver.scope)
