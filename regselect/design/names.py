"""Names as users type them, and what to say when one is not known."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Sequence

from ..errors import SelectionError, did_you_mean, listing, nearest

# What to write for the functions of R, and of Python, that a formula lacks or that take no column.
_EQUIVALENTS = {
    "s lo rcs nsk pspline smooth.spline": "ns(x, df=4) or bs(x, df=5)",
    "ti t2": "te(cr(x, df=4), cr(z, df=4))",
    "pol polym": "poly(x, 3)",
    "mean": "center(x), or x.mean()",
    "sd var zscore": "scale(x), or x.std()",
    "median": "x.median()",
    "quantile ntile cut2 qcut": "cut(x, c(0, 10, 20)), with your own breaks",
    "max": "pmax(x, 0), or x.max()",
    "min": "pmin(x, 0), or x.min()",
    "ln": "log(x)",
    "ceil": "ceiling(x)",
    "int trunc as.integer": "floor(x), or I(1 * (x > 0)) for a condition",
    "float as.double": "I(x)",
    "str ordered as.ordered as.character strata": "factor(x)",
    "bool as.logical": "I(x != 0)",
    "interaction": "a:b",
    "if_else case_when": "ifelse(x > 0, a, b)",
    "coalesce replace_na": "x.fillna(0)",
    "is.nan is.null isna is.finite complete.cases": "is.na(x)",
    "L Lag shift": "lag(x, 1)",
    "d": "diff(x)",
    "lead": "x.shift(-1)",
    "cumsum": "x.cumsum()",
    "year month day hour weekdays wday quarter": "t.dt.year, t.dt.month and so on",
    "as.Date as.POSIXct": "the column itself, after pandas.to_datetime",
    "nchar": "x.str.len()",
    "grepl": 'x.str.contains("a")',
    "substr": "x.str[:3]",
    "tolower toupper": "x.str.lower()",
    "asin acos atan asinh": "np.arcsin(x), np.arccos(x), np.arctan(x) or np.arcsinh(x)",
    "logit qlogis": "log(x / (1 - x))",
    "seq": "c(0, 10, 20), or np.arange(0, 21, 10)",
}
EQUIVALENTS = {name: text for names, text in _EQUIVALENTS.items() for name in names.split()}


def is_plain(name: str) -> bool:
    """Whether Python reads this name as itself."""
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.normalize("NFKC", name) == name


def spell(name: str) -> str:
    """A column's name as one would type it in a formula."""
    if is_plain(name) or re.fullmatch(r"[A-Za-z][\w]*\.[\w.]*", name):
        return name
    return f"`{name}`" if "`" not in name and name.isprintable() else f"Q({name!r})"


def unknown_column(name: str, known: Sequence[str]) -> SelectionError:
    if any(name in other and any(mark in other for mark in ";\t|") for other in known):
        hint = "One column's name holds several: pass the right sep= when reading the file."
    elif known and 2 * sum(other.startswith("Unnamed: ") for other in known) >= len(known):
        hint = "Most columns have no name, as when a file starts with a title row: pass skiprows= when reading it."
    elif (near := nearest(name, known)) is not None:
        hint = f"Did you mean {near!r}?" + f" In a formula, write it as {spell(near)}." * (spell(near) != near)
    else:
        hint = f"They have {listing([repr(other) for other in known])}."
        hint += " If that is a file's title row, pass skiprows= when reading it." * (
            len(known) == 1 and " " in known[0]
        )
    return SelectionError(f"The data have no column {name!r}. {hint}")


def unknown_function(name: str, known: Iterable[str]) -> SelectionError:
    if name in EQUIVALENTS:
        hint = f" Write {EQUIVALENTS[name]}."
    else:
        hint = did_you_mean(name, [x for x in known if x[0] != "_"]) + " Define or import it before the call."
    return SelectionError(f"The formula calls {name}(), which is not defined.{hint}")
