"""Reading one variable's code: what each name in it means, and R's operators."""

import ast
import builtins
import copy
import functools
import itertools
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from ..errors import SelectionError
from .expression import Expression, called, column_of, columns_in
from .names import EQUIVALENTS, unknown_column, unknown_function
from .transforms import BUILTINS


def parse_variable(code: str, columns: Mapping[str, int], scope: Mapping[str, Any]) -> str | Expression:
    """The name of a bare column, or an expression."""
    try:
        tree = ast.parse(code.strip(), mode="eval").body
        bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        bound |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        resolver = _Resolver(columns, scope, bound)
        tree = _ByElement().visit(resolver.visit(tree))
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


def column_node(name: str) -> ast.Call:
    return ast.Call(ast.Name("Q", ast.Load()), [ast.Constant(name)], [])


def is_lag(node: ast.AST, expression: Expression) -> bool:
    """Whether this call takes each row's value from its neighbours."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return expression.builtin(node) in ("lag", "diff")
    window = getattr(getattr(node.func.value, "func", None), "attr", None) in ("rolling", "expanding", "ewm")
    return (window or node.func.attr in ("shift", "diff", "pct_change")) and bool(columns_in(node.func))


class _Resolver(ast.NodeTransformer):
    """Decides what each name means: a column, something of the user's, or something built in."""

    def __init__(self, columns: Mapping[str, int], scope: Mapping[str, Any], bound: Container[str]) -> None:
        self.columns, self.user, self.bound = columns, scope, bound
        self.used: dict[str, None] = {}
        self.scope: dict[str, Any] = {}
        self.passed: list[ast.AST] = []  # the arguments that may be functions or types, as in astype(float)

    def column(self, name: str) -> ast.AST:
        if name not in self.columns:
            raise unknown_column(name, list(self.columns))
        self.used[name] = None
        return column_node(name)

    def capture(self, name: str) -> None:
        value = self.user[name]
        mutable = isinstance(value, list | dict | set | np.ndarray) or hasattr(value, "iloc")
        self.scope[name] = copy.copy(value) if mutable else value

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.bound:
            return node
        if node.id not in self.columns:
            if node.id in self.user:
                self.capture(node.id)
                return node
            known = BUILTINS.get(node.id, getattr(builtins, node.id, None))
            if known is not None and (not callable(known) or node in self.passed):
                return node
        return self.column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if _root(node) == "np" and self.user.get("np", np) is np:
            return node
        if self.is_unknown(_root(node)):
            raise unknown_column(ast.unparse(node), list(self.columns))
        return self.generic_visit(node)

    def is_unknown(self, name: str) -> bool:
        return bool(name) and name != "np" and not any(name in names for names in (self.columns, self.user, self.bound))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = called(node)
        if name == "Q":
            if len(node.args) != 1 or node.keywords:
                raise SelectionError('Q() takes the name of one column, as in Q("Lot Area").')
            label = node.args[0]
            given = isinstance(label, ast.Name) and label.id in self.user
            return self.column(str(self.user[label.id] if given else ast.literal_eval(label)))  # type: ignore[attr-defined]
        function = self.user.get(name or "")
        takes_column = name in BUILTINS and not callable(function)
        self.passed += [*node.args[takes_column:], *(keyword.value for keyword in node.keywords)]
        if name is None:
            if ast.unparse(node.func) in EQUIVALENTS and self.is_unknown(_root(node.func)):
                raise unknown_function(ast.unparse(node.func), ())
            return self.generic_visit(node)
        # math's functions take no arrays, and patsy's own are replaced by the built-in ones.
        replaced = name in BUILTINS and str(getattr(function, "__module__", "")).split(".")[0] in ("math", "patsy")
        if callable(function) and not replaced:
            self.capture(name)
        elif name not in BUILTINS and name not in self.bound and not hasattr(builtins, name):
            raise unknown_function(name, (x for x, value in {**self.user, **BUILTINS}.items() if callable(value)))
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node


def _root(node: ast.AST) -> str:
    """The first name of a dotted one."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


class _ByElement(ast.NodeTransformer):
    """Makes and, or, not, in and chains of comparisons work row by row, where they apply to columns."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return functools.reduce(lambda a, b: ast.BinOp(a, operator, b), node.values) if columns_in(node) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return ast.UnaryOp(ast.Invert(), node.operand) if isinstance(node.op, ast.Not) and columns_in(node) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 and columns_in(node):
            pairs = zip(node.ops, itertools.pairwise([node.left, *node.comparators]))
            return self.visit(ast.BoolOp(ast.And(), [ast.Compare(a, [op], [b]) for op, (a, b) in pairs]))
        self.generic_visit(node)
        if not isinstance(node.ops[0], ast.In | ast.NotIn) or not columns_in(node.left):
            return node
        among = node.comparators[0]
        among = ast.List([among], ast.Load()) if isinstance(among, ast.Constant) else among
        found = ast.Call(ast.Attribute(node.left, "isin", ast.Load()), [among], [])
        return found if isinstance(node.ops[0], ast.In) else ast.UnaryOp(ast.Invert(), found)
