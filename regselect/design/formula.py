"""Expanding a formula into terms, as R would."""

import ast
import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import SelectionError
from .expression import Expression, column_of, columns_in, columns_of, rewritten, sources_of
from .family import GAUSSIAN, Family
from .names import is_plain, spell
from .syntax import parse_tree
from .variables import column_node, is_lag, parse_variable

MOST_COLUMNS = 200_000

Term = tuple[str, ...]  # the names of the variables that it multiplies
_Terms = dict[Term, Term]  # keyed by sorted names, since a:b is b:a


@dataclass(frozen=True)
class Formula:
    response: str
    terms: list[Term]  # by degree, and then as written
    intercept: bool
    expressions: dict[str, Expression]  # the variables that are not bare columns
    named: set[str]  # the variables that were written out, and not only implied by `.`
    offsets: tuple[str, ...]  # the variables whose slope is fixed at 1
    lags: dict[str, Expression]  # columns to add to the frame, in turn, before any row is dropped
    family: Family

    @property
    def is_counted(self) -> bool:
        """Whether the response is cbind(events, failures)."""
        expression = self.expressions.get(self.response)
        return expression is not None and expression.builtin(expression.tree) == "cbind"


def parse(
    text: Any,
    columns: Mapping[str, int],
    scope: Mapping[str, Any],
    reserved: Collection[str] = (),
    family: Family = GAUSSIAN,
) -> Formula:
    """`reserved` are the columns, besides the response's, that `.` leaves out."""
    example = 'Write it as "y ~ a + b", or "y ~ ." for all other columns.'
    if not isinstance(text, str):
        raise SelectionError(f"The formula must be text, not a {type(text).__name__}. {example}")
    expander = _Expander(columns, scope)
    try:
        tree = parse_tree(text, columns)
        if len(tree.args) != 2:
            raise SelectionError(f"The formula {text!r} has no response. {example}")
        response = expander.response(tree.args[0])
        outcome = set(columns_of(response, expander.expressions))
        left_out = {*sources_of(outcome, expander.lags), *reserved}
        expander.dot = [name for name in columns if name not in left_out]
        terms = list(expander.expand(tree.args[1]).values())
    except RecursionError:
        raise SelectionError("The formula is nested too deeply. Write it with fewer brackets.") from None
    used = set(itertools.chain.from_iterable(terms))
    for name in expander.named & used:
        if outcome.issubset(columns_of(name, expander.expressions)):
            raise SelectionError(
                f"The response, {response}, is on both sides of the formula. Remove {name} from the right."
            )
    expressions = {name: value for name, value in expander.expressions.items() if name in used or name == response}
    for name in used & expressions.keys():
        if expressions[name].builtin(expressions[name].tree) == "cbind":
            raise SelectionError(f"{name} is for a binomial response. On the right of ~, write terms joined by +.")
    offsets = tuple(name for name, value in expressions.items() if value.builtin(value.tree) == "offset")
    if offsets:
        if response in offsets or any(len(term) > 1 and not set(offsets).isdisjoint(term) for term in terms):
            raise SelectionError(
                f"{offsets[0]} has a fixed slope, so it must stand alone. Add it with +, after the rest."
            )
        terms = [term for term in terms if term[0] not in offsets]
    terms.sort(key=len)
    return Formula(response, terms, expander.intercept, expressions, expander.named, offsets, expander.lags, family)


def parse_terms(text: str, dot: list[str], columns: Mapping[str, int], scope: Mapping[str, Any]) -> list[Term]:
    """The terms of a right-hand side, in which `.` stands for the columns `dot`."""
    expander = _Expander(columns, scope)
    expander.dot = dot
    return list(expander.expand(parse_tree(text, columns).args[-1]).values())


def too_many_columns(count: float) -> SelectionError:
    return SelectionError(
        f"The formula expands to at least {count:,.0f} columns, and the limit is {MOST_COLUMNS:,}. "
        "Use fewer interactions, or interact fewer columns."
    )


class _Expander:
    def __init__(self, columns: Mapping[str, int], scope: Mapping[str, Any]) -> None:
        self.columns, self.scope = columns, scope
        self.dot: list[str] = []
        self.intercept = True
        self.expressions: dict[str, Expression] = {}
        self.lags: dict[str, Expression] = {}
        self.named: set[str] = set()

    def variable(self, code: str) -> str:
        if code in self.columns and is_plain(code):
            return code
        variable = parse_variable(code, self.columns, self.scope)
        if isinstance(variable, str):
            return variable

        expression = variable

        def set_apart(node: ast.AST) -> ast.AST | None:
            if not is_lag(node, expression):
                return None
            lag = Expression(ast.unparse(node), columns_in(node), expression.scope)
            if lag.program[1]:
                raise SelectionError(f"{self.name(lag)} lags a transform. Transform the lag, as in center(lag(x)).")
            self.lags[self.name(lag)] = lag
            return column_node(self.name(lag))

        tree = rewritten(variable.code, set_apart)
        if (lagged := column_of(tree)) is not None:
            return lagged
        if self.lags:
            variable = replace(variable, code=ast.unparse(tree), columns=columns_in(tree))
        self.expressions[self.name(variable)] = variable
        return self.name(variable)

    def name(self, expression: Expression) -> str:
        name = expression.text(lambda column: column if column in self.lags else spell(column))
        while name in self.columns:
            name = f"I({name})"
        return name

    def response(self, node: Any) -> str:
        if node.type != "PYTHON_EXPR" or node.token.extra == ".":
            raise SelectionError(
                "The left of ~ must be one response. Put arithmetic inside I(), as in I(y / x), "
                "and a name that is a number or holds symbols in backticks."
            )
        return self.variable(node.token.extra)

    def expand(self, node: Any) -> _Terms:
        if node.type in ("+", "-"):
            return self._sum(node)
        if node.type == "PYTHON_EXPR":
            if node.token.extra == ".":
                singles = list(zip(self.dot))
                return dict(zip(singles, singles))
            name = self.variable(node.token.extra)
            self.named.add(name)
            return {(name,): (name,)}
        if node.type in ("ZERO", "ONE"):
            self.intercept = node.type == "ONE"
            return {}
        if node.type == "NUMBER":
            number = node.token.extra
            raise SelectionError(f"The number {number} is not a term. For a column of that name, write `{number}`.")
        if node.type == "~":
            raise SelectionError("The formula has more than one ~. Keep one, between the response and the terms.")
        if any(side.type in ("ZERO", "ONE") for side in node.args[: 1 if node.type == "**" else 2]):
            raise SelectionError("0 and 1 stand for the intercept, which cannot interact. Put arithmetic inside I().")
        left = self.expand(node.args[0])
        if node.type == "**":
            terms = _power(left, node.args[1])
            single = node.args[0].type == "PYTHON_EXPR" and node.args[0].token.extra != "."
            if single and node.args[1].type != "ONE":
                name = next(iter(left))[0]
                power = f"{name if name in self.expressions | self.lags else spell(name)}^{node.args[1].token.extra}"
                raise SelectionError(
                    f"{power} crosses {name} with itself, which changes nothing. For a power, write I({power})."
                )
            return terms
        right = self.expand(node.args[1])
        if node.type == "/":  # nesting: a / b is a + a:b
            whole = tuple(dict.fromkeys(itertools.chain.from_iterable(left.values())))
            return _limited(left | _product({whole: whole}, right))
        return _product(left, right) if node.type == ":" else _limited(left | right | _product(left, right))

    def _sum(self, node: Any) -> _Terms:
        operands = []
        while node is not None and node.type in ("+", "-"):  # a loop, since a long sum would overflow the stack
            operands.append((node.type, node.args[-1]))
            node = node.args[0] if len(node.args) == 2 else None
        terms = {} if node is None else self.expand(node)
        for sign, operand in reversed(operands):
            if sign == "+":
                terms.update((key, terms.get(key, term)) for key, term in self.expand(operand).items())
                _limited(terms)
            elif operand.type in ("ZERO", "ONE"):
                self.intercept = operand.type == "ZERO"
            else:
                named, self.named = self.named, set()
                for key in self.expand(operand):
                    terms.pop(key, None)
                self.named = named
        return terms


def _limited(terms: _Terms) -> _Terms:
    if len(terms) > MOST_COLUMNS:
        raise too_many_columns(len(terms))
    return terms


def _product(left: _Terms, right: _Terms) -> _Terms:
    if len(left) * len(right) > 4 * MOST_COLUMNS:
        raise too_many_columns(len(left) * len(right) / 4)
    terms: _Terms = {}
    for a, b in itertools.product(left.values(), right.values()):
        term = tuple(dict.fromkeys(a + b))
        terms.setdefault(tuple(sorted(term)), term)
    return _limited(terms)


def _power(base: _Terms, exponent: Any) -> _Terms:
    text = exponent.token.extra if exponent.type in ("ONE", "NUMBER") else ""
    if not (text.isascii() and text.isdigit() and 0 < len(text) < 10 and int(text) > 0):
        raise SelectionError("A power of terms must be a positive whole number. For a column's power, write I(x^0.5).")
    degrees = range(2, min(int(text), len(base)) + 1)
    count = len(base)
    for degree in degrees:
        count += math.comb(len(base), degree)
        if count > MOST_COLUMNS:
            raise too_many_columns(sum(math.comb(len(base), d) for d in range(1, min(degrees[-1], degree + 3) + 1)))
    terms = dict(base)
    for degree in degrees:
        for parts in itertools.combinations(base.values(), degree):
            term = tuple(dict.fromkeys(itertools.chain.from_iterable(parts)))
            terms.setdefault(tuple(sorted(term)), term)
    return terms
