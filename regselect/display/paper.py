"""The table of coefficients for a paper, with what a reader needs to know of how it was made."""

import math
from typing import Any

import numpy as np

from ..arrays import Ints
from ..design import Encoding
from ..errors import count, listing
from ..tuning import Result
from .report import Grid, Paragraphs, number, shorten
from .summary import NAME_WIDTH, WIDEST, Summary, by_term, describe_rows, describe_sample, how_chosen

MOST_CONTROLS = 60  # that are named
_RATIOS = {"binomial": "odds ratio", "poisson": "rate ratio", "negative_binomial": "rate ratio", "gamma": "mean ratio"}
_ERRORS = {
    "HC3": "robust to unequal variances (HC3)",
    "nonrobust": "the model's own",
    "cluster": "clustered, by a jackknife over the groups",
}


def paper_table(result: Result, inference: Any) -> Summary:
    """`inference` is the `Inference` of that package."""
    table, encoding, family = inference.table, result.design.encoding, result.model.family
    ratio = _RATIOS[family.name] if family.link in ("logit", "log") else None
    header = ["term", "estimate", "std err", *([ratio] if ratio else []), f"{100 * inference.level:g}% interval", "p"]
    blanks, rows, references, has_joint = [""] * (len(header) - 2), [], list[str](), False
    is_whole = len(table) == len(inference.model.columns) and table["coef"].notna().all()
    if inference.model.intercept is not None and is_whole:
        rows.append(["Intercept", number(inference.model.intercept, 3), *blanks])
    for term, places in by_term(result, inference.columns):
        if len(places) > 1:
            name, has_joint = shorten(encoding.term_names[term], NAME_WIDTH), True
            wide = f" ({len(places):,} columns)" * (len(places) > WIDEST)
            rows.append(
                [name + wide, "included" * bool(wide), *blanks[1:], _p_value(table["joint_p_value"].iloc[places[0]])]
            )
        references += _reference(encoding, term, inference.columns[places]) * (len(places) <= WIDEST)
        for name, row in table.iloc[places[: len(places) * (len(places) <= WIDEST)]].iterrows():
            rows.append(["  " * (len(places) > 1) + shorten(name, NAME_WIDTH), *_cells(row, bool(ratio))])
    notes = _method(result, inference, ratio) + ["A term's own line tests all its columns together."] * has_joint
    notes += [f"Reference levels: {listing(references, 20)}."] * bool(references)
    if inference.how == "conditional" and (table["upper"] - table["lower"] > 12 * table["std_err"]).any():
        notes.append("An interval is wide, and may miss its estimate, where another model was very nearly chosen.")
    about = describe_sample(result)
    about += "." if family.is_gaussian else f". {family.description}."
    parts: list[Grid | Paragraphs] = [
        Paragraphs("", [about]),
        Grid("Coefficients", header, rows, [0]),
        Paragraphs("Notes", [*notes, *result.design.notes]),
    ]
    return Summary(f"Regression of {shorten(encoding.response, NAME_WIDTH)}", parts)


def _reference(encoding: Encoding, term: int, columns: Ints) -> list[str]:
    """The levels that some of a factor's own columns are measured from: all those that have none of them."""
    name, levels = encoding.terms[term][0], encoding.coding(encoding.terms[term][0]).levels
    if len(encoding.terms[term]) > 1 or not levels:
        return []
    contrasts = np.array([pieces[0].contrast for pieces in encoding.pieces(term)])[columns - encoding.starts[term]]
    pooled = [level for level, values in zip(levels, contrasts.T) if not values.any()]
    if len(pooled) > 1:
        return [f"{name} = any of ({listing(pooled)})"]
    return [f"{name} = {level}" for level in pooled]


def _cells(row: Any, as_ratio: bool) -> list[str]:
    """An estimate and its interval have the decimals that give its standard error two digits."""
    coef, error, ends = row["coef"], row["std_err"], np.array([row["lower"], row["upper"]])
    if not 0 < error < math.inf:
        return ["not estimable" if math.isnan(coef) else number(coef, 3), *[""] * (3 + as_ratio)]
    cells = [_rounded(coef, error), _rounded(error, error)]
    if as_ratio:
        with np.errstate(over="ignore"):
            coef, ends = float(np.exp(coef)), np.exp(ends)
        error = min(coef * min(error, 0.5), 0.5) if 0 < coef < math.inf else 0.5
        cells.append(_rounded(coef, error))
    return [*cells, f"{_rounded(ends[0], error)} to {_rounded(ends[1], error)}", _p_value(row["p_value"])]


def _rounded(value: float, error: float) -> str:
    decimals = max(1 - math.floor(math.log10(error)), 0)
    if decimals > 7 or 1e9 <= abs(value) < math.inf:
        return f"{value:.2e}"
    return f"{value:z.{decimals}f}"


def _p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _method(result: Result, inference: Any, ratio: str | None) -> list[str]:
    terms, method, notes = result.terms, result.method, []
    if not terms.forced.all():
        included = f" Always included: {listing(result.term_names(terms.forced))}." * bool(terms.forced.any())
        notes.append(
            f"{method.title} {how_chosen(result)}, among {count(int((~terms.forced).sum()), 'term')}.{included}"
        )
    unshrunk = " Estimates are not shrunk." * (not method.subsets)
    tested = describe_rows(inference.model.n, inference.groups)
    controls = (inference.adjustment and listing(inference.adjustment.controls, MOST_CONTROLS)) or "nothing"
    notes += {
        "given": [],
        "conditional": [f"Intervals and p-values are conditional on this model having been chosen.{unshrunk}"],
        "split": [
            f"The terms were chosen on a random half of the data, and estimated on the other {tested}.{unshrunk}"
        ],
        "double": [f"Double selection chose the controls, and the estimates are adjusted for {controls}.{unshrunk}"],
    }[inference.how]
    if inference.adjustment and (left_out := inference.adjustment.left_out):
        notes.append(f"The estimates are average effects: the chosen model's {listing(left_out)} is left out.")
    if len(separated := inference.model.separated):
        notes.append(
            f"The estimates are Firth's, since the response is separated by {listing(result.names(separated))}."
        )
    return [*notes, f"Standard errors are {_ERRORS[inference.cov]}." + f" Intervals are for the {ratio}." * bool(ratio)]
