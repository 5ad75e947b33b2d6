"""Expanding a formula into terms, as R would. patsy parses it; `.`, `^` and R's names are added here."""

import functools
import itertools
import keyword
import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from patsy import PatsyError
from patsy.parse_formula import parse_formula

from ..errors import SelectionError
from .expression import Expression, columns_of, parse_variable
from .table import unknown_column

MOST_COLUMNS = 200_000
# What a written formula puts before a function that a column hides. It is dropped again on reading.
PATSY_PREFIX, NUMPY_PREFIX = "__import__('patsy').builtins.", "__import__('numpy')."

Term = tuple[str, ...]  # the names of the variables that it multiplies
_Terms = dict[Term, Term]  # keyed by sorted names, since a:b is b:a

_TOKEN = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<quoted>[^`]*)`|(?P<power>\^)"""
    r"""|(?P<hidden>__import__\('(?:patsy'\)\.builtins|numpy'\))\.)"""
    r"""|(?P<name>(?:[\w.]|[^\x00-\x7f\s])+)(?=(?P<after>\s*(?:\(|=(?!=)))?)|(?P<space>\s)""",
    re.DOTALL,
)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE]\d*)?", re.ASCII)
_OPERATOR_WORDS = {"and", "or", "not", "in", "is", "if", "else", "for", "True", "False", "None"}


@dataclass(frozen=True)
class Formula:
    response: str
    terms: list[Term]  # by degree, and then as written
    intercept: bool
    expressions: dict[str, Expression]  # the variables that are not bare columns
    named: set[str]  # the variables that were written out, and not only implied by `.`


def is_plain(name: str) -> bool:
    """Whether Python reads this name as itself."""
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.normalize("NFKC", name) == name


def spell(name: str) -> str:
    """A column's name as one would type it in a formula."""
    if is_plain(name) or re.fullmatch(r"[A-Za-z][\w]*\.[\w.]*", name):
        return name
    return f"`{name}`" if "`" not in name and name.isprintable() else f"Q({name!r})"


def parse(text: Any, columns: Mapping[str, int], scope: Mapping[str, Any], reserved: Collection[str] = ()) -> Formula:
    """`reserved` are the columns, besides the response's, that `.` leaves out."""
    example = 'Write it as "y ~ a + b", or "y ~ ." for all other columns.'
    if not isinstance(text, str):
        raise SelectionError(f"The formula must be text, not a {type(text).__name__}. {example}")
    expander = _Expander(columns, scope)
    try:
        tree = _tree(_to_python(text, columns))
        if len(tree.args) != 2:
            raise SelectionError(f"The formula {text!r} has no response. {example}")
        response = expander.response(tree.args[0])
        outcome = set(columns_of(response, expander.expressions))
        expander.dot = [name for name in columns if name not in outcome and name not in reserved]
        terms = list(expander.expand(tree.args[1]).values())
    except RecursionError:
        raise SelectionError("The formula is nested too deeply. Write it with fewer brackets.") from None
    used = set(itertools.chain.from_iterable(terms))
    for name in expander.named & used:
        if outcome.issubset(columns_of(name, expander.expressions)):
            raise SelectionError(
                f"The response, {response}, is on both sides of the formula. Remove {name} from the right."
            )
    terms.sort(key=len)
    expressions = {name: value for name, value in expander.expressions.items() if name in used or name == response}
    return Formula(response, terms, expander.intercept, expressions, expander.named)


def parse_terms(text: str, dot: list[str], columns: Mapping[str, int], scope: Mapping[str, Any]) -> list[Term]:
    """The terms of a right-hand side, in which `.` stands for the columns `dot`."""
    expander = _Expander(columns, scope)
    expander.dot = dot
    return list(expander.expand(_tree(_to_python(text, columns)).args[-1]).values())


def _to_python(text: str, columns: Mapping[str, int]) -> str:
    """Rewrite what Python's tokeniser would misread: backticks, dotted and unusual names, and ^."""

    def rewrite(match: re.Match[str]) -> str:
        name = match["name"]
        if match["quoted"] is not None:
            return f"Q({match['quoted']!r})"
        if match["hidden"]:
            return "np." if "numpy" in match["hidden"] else ""
        if name is None:
            return "**" if match["power"] else " " if match["space"] else match[0]
        if _NUMBER.fullmatch(name) or name in _OPERATOR_WORDS or name == ".":
            return name
        if name.startswith(".") and text[match.start() - 1 : match.start()] in (")", "]", "`"):
            return name
        if match["after"] and name in ("as.factor", "as.numeric"):
            return "factor" if name == "as.factor" else "I"
        pieces = name.split(".")
        for count in range(len(pieces) - bool(match["after"]), 0, -1):
            head = ".".join(pieces[:count])
            if head in columns and not is_plain(head):
                return ".".join([f"Q({head!r})", *pieces[count:]])
        if unicodedata.normalize("NFKC", name) != name:
            raise unknown_column(name, list(columns))
        return name

    return _TOKEN.sub(rewrite, text)


@functools.lru_cache(maxsize=32)
def _tree(code: str) -> Any:
    try:
        return parse_formula(code)
    except Exception as error:  # Python's tokeniser raises several kinds, which differ between versions
        reason = error.message if isinstance(error, PatsyError) else "it has an unfinished quote or bracket"
        raise SelectionError(
            f"The formula cannot be read: {reason}. Check its brackets and operators, and put a name that "
            "holds spaces or symbols in backticks, as in `Lot Area`."
        ) from error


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
        self.named: set[str] = set()

    def variable(self, code: str) -> str:
        if code in self.columns and is_plain(code):
            return code
        variable = parse_variable(code, self.columns, self.scope)
        if isinstance(variable, str):
            return variable
        name = variable.text(spell)
        while name in self.columns:
            name = f"I({name})"
        self.expressions[name] = variable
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
            return _power(left, node.args[1])
        right = self.expand(node.args[1])
        if node.type == "/":  # nesting: a / b is a + a:b
            whole = tuple(dict.fromkeys(itertools.chain.from_iterable(left.values())))
            return _limited(left | _product({whole: whole}, right))
        return _product(left, right) if node.type == ":" else _limited(left | right | _product(left, right))

    def _sum(self, node: Any) -> _Terms:
        operands = []
        while node is not None and node.type in (
            "+",
            "-",
        ):  # a loop, since a long sum would overflow the stack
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
