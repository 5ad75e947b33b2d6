"""Turning a formula's text, which may be written as in R, into patsy's parse tree."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from patsy import PatsyError

from ..errors import SelectionError
from .internals import parse_formula
from .names import is_plain, unknown_column, unknown_function

# What a written formula puts before a function that a column hides. It is dropped again on reading.
PATSY_PREFIX, NUMPY_PREFIX = "__import__('patsy').builtins.", "__import__('numpy')."

_TOKEN = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<quoted>[^`]*)`"""
    r"""|(?P<hidden>__import__\('(?:patsy'\)\.builtins|numpy'\))\.|(?:base|stats|splines|dplyr)::)"""
    r"""|(?P<name>(?:[\w.]|[^\x00-\x7f\s])+)(?=(?P<after>\s*(?:\(|=(?!=)))?)"""
    r"""|(?P<symbol>%in%|%/?%|&&?|\|\|?|!(?!=)|[][(){}^])|\s""",
    re.DOTALL,
)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE]\d*)?", re.ASCII)
_OPERATOR_WORDS = {"and", "or", "not", "in", "is", "if", "else", "for", "lambda", "True", "False", "None"}
_FUNCTIONS = {"as.factor": "factor", "as.numeric": "I", "is.na": "is_na"}
_ARITHMETIC = {"^": "**", "%%": "%", "%/%": "//"}
# R's &, | and ! bind more loosely than comparisons, as Python's words do.
_LOGIC = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not ", "%in%": " in "}


def parse_tree(text: str, columns: Mapping[str, int]) -> Any:
    code = _TOKEN.sub(_Translator(text, columns), text)
    try:
        return parse_formula(code)
    except Exception as error:  # Python's tokeniser raises several kinds, which differ between versions
        reason = error.message if isinstance(error, PatsyError) else "it has an unfinished quote or bracket"
        raise SelectionError(
            f"The formula cannot be read: {reason}. Check its brackets and operators, and put a name that "
            "holds spaces or symbols in backticks, as in `Lot Area`."
        ) from error


class _Translator:
    """Rewrites each token that Python would misread: backticks, dotted and unusual names, and R's operators."""

    def __init__(self, text: str, columns: Mapping[str, int]) -> None:
        self.text, self.columns = text, columns
        self.inside = ["terms"]  # what each open bracket holds: "terms", "values", or Python's own "lambda"
        self.call_follows = False

    def __call__(self, match: re.Match[str]) -> str:
        if match["quoted"] is not None:
            return f"Q({match['quoted']!r})"
        if match["hidden"]:
            return "np." if "numpy" in match["hidden"] else ""
        if match["name"]:
            self.call_follows = (match["after"] or "").endswith("(")
            return self.name(match["name"], match["after"] or "", self.text[match.start() - 1 : match.start()])
        return self.symbol(match["symbol"]) if match["symbol"] else match["string"] or " "

    def symbol(self, symbol: str) -> str:
        inside = self.inside[-1]
        if symbol in "([{":
            self.inside.append("values" if inside == "terms" and (self.call_follows or symbol != "(") else inside)
            self.call_follows = False
        elif symbol in ")]}":
            self.inside = self.inside[:-1] or self.inside
        elif inside == "terms" and symbol in ("|", "||"):
            raise SelectionError(
                "The formula has | between terms, as for a random effect, which is not supported. For a fixed "
                "effect, write C(g); for a condition, I(a | b)."
            )
        elif inside == "terms" and symbol == "%in%":
            return ":"
        elif inside != "lambda" and symbol in _LOGIC:
            return _LOGIC[symbol]
        return _ARITHMETIC.get(symbol, symbol)

    def name(self, name: str, after: str, before: str) -> str:
        if name == "lambda" and self.inside[-1] != "terms":
            self.inside[-1] = "lambda"
        if _NUMBER.fullmatch(name) or name == "." or (name.startswith(".") and before in (")", "]", "`")):
            return name
        if name in _OPERATOR_WORDS and (name != "lambda" or name not in self.columns):
            return name
        if after.endswith("="):
            return name.replace(".", "_")
        if after and name in _FUNCTIONS:
            return _FUNCTIONS[name]
        if after and name.startswith(("as.", "is.")):
            raise unknown_function(name, _FUNCTIONS)
        pieces = name.split(".")
        for count in range(len(pieces) - bool(after), 0, -1):
            head = ".".join(pieces[:count])
            if head in self.columns and not is_plain(head):
                return ".".join([f"Q({head!r})", *pieces[count:]])
        if unicodedata.normalize("NFKC", name) != name:
            raise unknown_column(name, list(self.columns))
        return name
