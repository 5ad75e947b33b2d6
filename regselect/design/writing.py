"""Writing chosen terms as a formula: one for people, and one that statsmodels can run on the user's frame."""

import ast
import itertools
from typing import Any

import numpy as np

from ..arrays import Bools
from ..linalg import Terms, owners
from .builder import Piece
from .encoding import MISSING_LEVEL, Encoding
from .expression import Expression, called, column_of, is_logical, rewritten
from .names import is_plain, spell
from .syntax import NUMPY_PREFIX, PATSY_PREFIX
from .transforms import CONSTANTS, LABELLERS, NUMPY_NAMES, Parameters, Poly

PANDAS = "__import__('pandas')."
_LOGIC = {ast.BitAnd: "logical_and", ast.BitOr: "logical_or", ast.Invert: "logical_not"}


def readable_formula(encoding: Encoding, terms: Terms, members: Bools) -> str:
    def typed(name: str) -> str:
        return name if name in encoding.reader.expressions or name in encoding.reader.lags else spell(name)

    chosen = members.nonzero()[0].tolist()
    parts = [terms.names[t] if terms.split else ":".join(map(typed, encoding.terms[t])) for t in chosen]
    return _joined(typed(encoding.response), [*parts, *encoding.offsets], encoding.intercept)


def portable_formula(encoding: Encoding, terms: Terms, members: Bools) -> str:
    """Text for statsmodels' ``ols`` or ``glm``. It needs ``np``, and any function of the user's, in scope."""
    writer, parts = _Writer(encoding), []
    for unit in members.nonzero()[0].tolist():
        first = int(terms.starts[unit])
        t = int(owners(encoding.starts, first))
        has_dummies = any(encoding.coding(name).levels for name in encoding.terms[t])
        if not terms.split or (terms.widths[unit] == len(encoding.pieces(t)) and not has_dummies):
            parts.append(":".join(map(writer.variable, encoding.terms[t])))
        else:
            pieces = encoding.pieces(t)[first - encoding.starts[t]]
            parts.append(f"{writer.function('I')}({' * '.join(map(writer.piece, pieces))})")
    response = writer.variable(encoding.response)
    offsets = encoding.offsets if encoding.family.is_gaussian else ()  # glm() takes its offset as an argument
    if encoding.classes is not None:
        response = f"{writer.function('I')}(1.0 * ({writer.labelled(encoding.response)} == {encoding.classes[1]!r}))"
    elif encoding.spelling["boolean_response"] or offsets:
        response = "1.0 * " * encoding.spelling["boolean_response"] + response
        response = f"{writer.function('I')}({' - '.join([response, *map(writer.variable, offsets)])})"
    return _joined(response, parts, encoding.intercept)


def _joined(response: str, parts: list[str], intercept: bool) -> str:
    return f"{response} ~ {' + '.join(parts if intercept else ['0', *parts]) or '1'}"


class _Writer:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.casts, self.labels, self.hidden = (encoding.spelling[key] for key in ("casts", "labels", "hidden"))
        self.np = NUMPY_PREFIX if "np" in self.hidden else "np."

    def function(self, name: str) -> str:
        """One of patsy's own names, reached another way if a column hides it."""
        return PATSY_PREFIX + name if name in self.hidden else name

    def column(self, name: str, as_time: bool = False) -> str:
        plain = is_plain(name) and name not in self.labels and name not in ("Intercept", "np") and name.isascii()
        code = name if plain else f"{self.function('Q')}({self.labels.get(name, name)!r})"
        if name in self.encoding.reader.lags:
            code = self.code(self.encoding.reader.lags[name], name)
        cast = self.casts.get(name)
        if cast == "period":
            code, cast = f"{code}.astype('M8[ns]')", "date"
        elif cast == "text date":
            zone = self.encoding.reader.zones[name]
            utc = ", utc=True" * (str(zone) == "UTC")
            code, cast = f"{PANDAS}to_datetime({code}, format='ISO8601'{utc})", "date"
        if cast in ("date", "duration") and not as_time:
            unit = "M8[us]" if cast == "date" else "m8[us]"
            return f"{self.function('I')}({code}.to_numpy('{unit}').astype(float) / 864e8)"
        code += {"boxed": ".astype(float)", "tidied": ".str.strip()", "nullable": ".astype(object)"}.get(cast, "")
        return code + (f".replace({variants})" if (variants := self.encoding.reader.variants.get(name)) else "")

    def values(self, name: str) -> str:
        """Code for a variable's values, before missing ones are marked."""
        expression = self.encoding.reader.expressions.get(name)
        return self.column(name) if expression is None else self.code(expression, name)

    def code(self, expression: Expression, name: str) -> str:
        numbers = itertools.count()
        spelled: dict[str, str] = {}

        def rewrite(node: Any) -> ast.AST | str | None:
            if (column := column_of(node)) is not None:
                spelled[self.column(column)] = column
                return self.column(column)
            if (
                isinstance(node, ast.Attribute)
                and getattr(node.value, "id", None) == "np"
                and "np" not in expression.scope
            ):
                return self.np + node.attr
            if is_logical(node):
                operands = [ast.unparse(x) for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
                return (
                    None
                    if any(x.isdigit() for x in operands)
                    else f"{self.np}{_LOGIC[type(node.op)]}({', '.join(operands)})"
                )
            builtin = expression.builtin(node)
            if isinstance(node, ast.Attribute | ast.Compare) or builtin in LABELLERS:
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.Name) and child.id in spelled:
                        child.id = self.column(spelled[child.id], as_time=True)
            state = expression.states[next(numbers)] if expression.transform(node) else {}
            if isinstance(node, ast.Name) and node.id in expression.scope:
                value = expression.scope[node.id]
                value = value.tolist() if isinstance(value, np.generic) else value
                return ast.parse(repr(value), mode="eval").body if _is_literal(value) and node.id not in calls else None
            if isinstance(node, ast.Name) and node.id in CONSTANTS:
                return f"{self.np}inf" if node.id == "Inf" else repr(CONSTANTS[node.id])
            if builtin == "relevel" and expression.builtin(expression.tree) == builtin:
                reference = f"{self.function('Treatment')}({self.encoding.contrast(name).reference!r})"
                return f"{self.function('C')}({ast.unparse(node.args[0])}, {reference})"
            return self.call(node, builtin, state) if builtin else None

        calls = {called(node) for node in ast.walk(expression.tree)}
        return ast.unparse(rewritten(expression.code, rewrite))

    def call(self, node: ast.Call, name: str, state: Parameters) -> str | None:
        arguments = [ast.unparse(argument) for argument in [*node.args, *node.keywords]]
        if name == "poly":
            return self.poly(f"{self.np}asarray({arguments[0]}, float)", state)
        if name == "ns":  # patsy's cr() is the same space of functions, in the basis of their values at the knots
            low, *inner, high = state["knots"].tolist()
            basis = f"{self.function('cr')}({arguments[0]}, knots={inner}, lower_bound={low!r}, upper_bound={high!r})"
            return f"{self.np}dot({basis}, {state['values'].tolist()})"
        if name == "cut":
            bins = repr(state["bins"]).replace("inf", f"{self.np}inf")
            code = f"{PANDAS}cut({PANDAS}Series({arguments[0]}), {bins}, {state['right']}, {state['labels']})"
            return f"{code}.add(1)" if state["labels"] is False else f"{code}.cat.remove_unused_categories()"
        if name in ("scale", "standardize") and len(arguments) > 1:  # patsy's has other arguments than R's
            return f"{self.function('I')}((({arguments[0]}) - {state['shift']!r}) / {state['spread']!r})"
        if name in ("lag", "diff"):
            periods = arguments[1].split("=")[-1] if len(arguments) > 1 else 1
            return f"{PANDAS}Series({arguments[0]}).{'shift' if name == 'lag' else 'diff'}({periods})"
        if name in ("is_na", "offset"):
            return f"{PANDAS + 'isna' if name == 'is_na' else self.function('I')}({arguments[0]})"
        if name == "cbind":
            return f"{self.np}column_stack([{', '.join(arguments)}])"
        if name == "c":
            return f"[{', '.join(arguments)}]"
        if name == "log" and len(arguments) == 2:
            base = arguments[1].removeprefix("base=")
            return f"{self.np}divide({self.np}log({arguments[0]}), {self.np}log({base}))"
        if name == "factor":
            name, arguments[1:] = "C", [f"levels={x.removeprefix('levels=')}" for x in arguments[1:]]
        return f"{self.np + NUMPY_NAMES[name] if name in NUMPY_NAMES else self.function(name)}({', '.join(arguments)})"

    def poly(self, x: str, state: Parameters) -> str:
        """patsy has no poly(), so the polynomials are written out."""
        if state["raw"]:
            return f"{self.np}power.outer({x}, {list(range(1, state['degree'] + 1))})"
        basis = Poly.basis(state, np.polynomial.Polynomial([0.0, 1.0]))
        coefs = np.array([np.pad(p.coef, (0, len(basis) + 1 - len(p.coef))) for p in basis]).T.tolist()
        return f"{self.np}polynomial.polynomial.polyval(({x} - {state['centre']!r}) / {state['scale']!r}, {coefs}).T"

    def variable(self, name: str) -> str:
        code, coding = self.values(name), self.encoding.coding(name)
        if not coding.marks_missing:
            return code
        if coding.levels:
            levels = list(coding.levels)
            return f"{self.function('C')}({self.labelled(name)}, levels={levels})"
        gaps = " | ".join(f"{self.column(x, True)}.isna()" for x in self.encoding.reader.columns_of(name))
        filled = f"{self.np}where({self.np}c_[{gaps}], {list(coding.fill or ())}, {self.np}c_[{code}])"
        return f"{self.np}column_stack([{filled}, {gaps}])"

    def labelled(self, name: str) -> str:
        """Code for a factor's labels, with the missing level filled in."""
        expression = self.encoding.reader.expressions.get(name)
        code = self.values(name)
        if expression and expression.builtin(expression.tree) in LABELLERS:
            code += ".data"
        if self.encoding.coding(name).marks_missing:
            code += f".astype(object).fillna({MISSING_LEVEL!r})"
        return code

    def piece(self, piece: Piece) -> str:
        coding = self.encoding.coding(piece.variable)
        if piece.contrast is None:
            code = self.variable(piece.variable)
            return code if coding.columns == 1 else f"{self.np}asarray({code})[:, {piece.index}]"
        labels = self.labelled(piece.variable)
        parts = [
            f"{value!r} * ({labels} == {level!r})"
            for level, value in zip(coding.levels or (), piece.contrast.tolist())
            if value
        ]
        return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"


def _is_literal(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return type(value) in (bool, int, str) or (type(value) is float and bool(np.isfinite(value)))
