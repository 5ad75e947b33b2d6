"""What a selection's summary says."""

import math

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..design import readable_formula
from ..errors import count, listing
from ..linalg import owners
from ..models.model import Model
from ..problems import CRITERIA, LABELS
from ..tuning import Result
from .report import Grid, Paragraphs, Report, number, numbers, shorten, told_apart

PATH_ROWS, COEFFICIENT_ROWS, TIE_ROWS, TOP_MODELS = 12, 20, 5, 8
WIDEST = 6  # columns of one term that get a line each
FORMULA_WIDTH, NAME_WIDTH, STEP_WIDTH = 440, 48, 42


class Summary(Report):
    """A selection's summary. It prints as text, and has `as_text`, `as_html` and `as_latex`."""


def summarise(result: Result) -> Summary:
    encoding = result.design.encoding
    parts: list[Grid | Paragraphs] = [Paragraphs("", _overview(result))]
    parts += [_path(result)] if result.outcome.path.average is None else _weighted_models(result)
    if result.is_subset:
        formula = readable_formula(encoding, result.terms, result.members)
        parts += [
            Paragraphs("Chosen formula", [_within(formula.split(" + "), " + ", FORMULA_WIDTH)], code=True),
            *_near_ties(result),
        ]
    parts.append(_coefficients(result))
    if result.notes:
        parts.append(Paragraphs("Notes", [shorten(note, FORMULA_WIDTH) for note in result.notes]))
    return Summary(f"{result.method.title} for {shorten(encoding.response, NAME_WIDTH)}", parts)


def describe_rows(n: int, groups: int | None, weighted: bool = False) -> str:
    return f"{n:,} {'weighted ' * weighted}rows" + (f" in {groups:,} groups" if groups else "")


def describe_sample(result: Result) -> str:
    design = result.design
    text = describe_rows(result.model.n, design.groups, design.encoding.reader.weights is not None)
    if (total := design.total_weight) is None:
        return text
    return (
        f"{text}, with a total weight of {total:,.0f}"
        if total >= 1000
        else f"{text}, with a total weight of {total:.4g}"
    )


def _overview(result: Result) -> list[str]:
    procedure, columns, row = result.procedure, result.path_columns, result.row
    rows = describe_sample(result)
    first = f"{rows}; {count(len(result.terms), 'candidate term')} in {count(int(result.terms.starts[-1]), 'column')}."
    model, family = result.model, result.model.family
    if not family.is_gaussian:
        first += f" {family.description}."
    if result.terms.forced.any():
        first += f" Always included: {shorten(listing(result.term_names(result.terms.forced)), 100)}."
    if procedure.convention == "textbook":
        first += " Textbook convention."
    size = int(columns["model_size"][row])
    what = [count(size, "column" if result.model.components is None else "component")]
    what += [f"{name} {columns[name][row]:.5g}" for name in _tuning(result)]
    if (path := result.outcome.path).proven is not None and procedure.choice.terms is None:
        proven = columns["proven"][row] and (path.shortfall is None or path.shortfall.chosen_is_proven)
        what.append("proven best" if proven else "not proven")
    measures = [
        f"{'RSS' if family.is_gaussian else 'Deviance'} {number(model.deviance, 7)}",
        f"{'R2' if family.is_gaussian else 'share explained'} {model.explained:z.4f}",
        f"log-likelihood {result.model.llf:z.2f}",
    ]
    measures += [] if model.theta is None else [f"theta {model.theta:.5g}"]
    second = f"Chosen {how_chosen(result)}: {', '.join(what)}."
    if result.average is not None:
        second = f"The average of {count(len(columns['df']), 'model')}, weighted {how_chosen(result)}."
    return [first, second, f"{', '.join(measures)}."]


def _tuning(result: Result) -> list[str]:
    """The names of the path's tuning values."""
    path = result.outcome.path
    return ["penalty"] * (path.penalty is not None) + [result.method.variant] * (path.variant is not None)


def how_chosen(result: Result) -> str:
    choice = result.procedure.choice
    if not choice.is_open or choice.criterion is None:
        return "as asked"
    if choice.criterion == "cv":
        return f"by {result.describe_folds()}{' and the one-standard-error rule' * (choice.rule == '1se')}"
    return result.method.describe(choice.criterion, result.model.family.is_gaussian) or f"by {_label(choice.criterion)}"


def _label(name: str) -> str:
    return LABELS[name].replace("²", "2")  # not every terminal has it


def _fold(rows: Ints, chosen: int, marked: list[int]) -> list[int | None]:
    """The rows to show: the ends, the marked ones, and the chosen one's neighbours. None stands for a gap."""
    places = {0, len(rows) - 1, *np.searchsorted(rows, [chosen, *marked]).tolist()}
    for place in np.argsort(np.abs(rows - chosen), kind="stable").tolist():
        if len(places) >= PATH_ROWS - 3 * (len(rows) > PATH_ROWS):
            break
        places.add(place)
    shown: list[int | None] = []
    for before, place in zip([-1, *sorted(places)], sorted(places)):
        skipped = [int(rows[place - 1])] if place - before == 2 else [None] * (place - before > 2)
        shown += [*skipped, int(rows[place])]
    return shown


def _path(result: Result) -> Grid:
    columns, optima = result.path_columns, result.optima
    rows = np.union1d(result.leading_rows, [result.row, *optima.values()]).astype(np.int64)
    layout = _fold(rows, result.row, list(optima.values()))
    shown = [row for row in layout if row is not None]
    cells = {"size": [str(size) for size in columns["model_size"][shown]]}
    if result.is_subset:
        cells["step"] = [_step(result, row) for row in shown]
    cells.update({name: [f"{value:.4g}" for value in columns[name][shown]] for name in _tuning(result)})
    for name in filter(result.outcome.path.details.__contains__, result.method.shown):
        heading, style = result.method.shown[name]
        cells[heading] = ["" if np.isnan(value) else format(value, style) for value in columns[name][shown]]
    if np.any(columns["df"] % 1 > 0):
        cells["df"] = [f"{df:.1f}" for df in columns["df"][shown]]
    if result.outcome.path.proven is not None and not columns["proven"].all():
        cells["proven"] = ["yes" if proven else "no" for proven in columns["proven"][shown]]
    if not result.model.family.is_gaussian:
        cells["deviance"] = numbers(columns["deviance"][shown], 5)
    if result.model.family.estimates_theta:
        cells["theta"] = [f"{value:.4g}" for value in columns["theta"][shown]]
    cells["R2" if result.model.family.is_gaussian else "explained"] = [
        f"{value:z.4f}" for value in columns["r2"][shown]
    ]
    best = set()
    for name in (name for name in (*CRITERIA, "cv") if name in optima):
        if len(rows) > 1:
            best.add((layout.index(optima[name]), len(cells)))
        values = columns[name][shown]
        header = "adj R2" if name == "adj_r2" else _label(name)
        digits, decimals = {"cp": (4, 1), "cv": (5, 0)}.get(name, (5, 1))
        if name == "adj_r2":
            cells[header] = ["" if np.isnan(value) else f"{value:z.4f}" for value in values]
        else:
            cells[header] = told_apart(values, digits, decimals)
    if "cv" in optima:
        cells["SE"] = numbers(columns["cv_se"][shown], 3)
    lines = iter(zip(*cells.values()))
    title = f"Path ({count(len(columns['df']), 'model')}{'; the best by each criterion is marked' * bool(best)})"
    left = [j for j, name in enumerate(cells) if name in ("step", "proven")]
    return Grid(
        title,
        list(cells),
        [None if row is None else next(lines) for row in layout],
        left,
        layout.index(result.row),
        best,
    )


def _weighted_models(result: Result) -> list[Grid]:
    columns, average = result.path_columns, result.outcome.path.average
    assert average is not None and result.criterion is not None
    shown = sorted({*range(min(len(columns["df"]), TOP_MODELS)), result.row})
    cells = [
        map(str, columns["model_size"][shown]),
        *([f"{value:.2f}" for value in columns[name][shown]] for name in (result.criterion, "delta")),
        (f"{weight:.3f}" for weight in columns["weight"][shown]),
        (_within(result.term_names(result.members_of(row)) or ["(no terms)"], " + ", 78) for row in shown),
    ]
    title = (
        f"Top models ({len(shown)} of {len(columns['df']):,}, with {columns['weight'][shown].sum():.0%} of the weight)"
    )
    header, chosen = ["size", _label(result.criterion), "delta", "weight", "terms"], shown.index(result.row)
    order = np.argsort(-average.importance, kind="stable")[:COEFFICIENT_ROWS]
    terms = [(shorten(result.terms.names[t], NAME_WIDTH), f"{average.importance[t]:.3f}") for t in order]
    cut = f" (the top {len(order)} of {len(result.terms):,} terms)" * (len(order) < len(result.terms))
    return [
        Grid(title, header, list(zip(*cells)), [4], chosen if result.average is None else None),
        Grid(f"Importance{cut}", ["term", "summed weight"], terms, [0]),
    ]


def _step(result: Result, row: int) -> str:
    earlier = result.leading_rows[result.leading_rows < row]
    return (
        _change(result, result.members_of(earlier[-1]), result.members_of(row), STEP_WIDTH)
        if len(earlier)
        else "(start)"
    )


def _change(result: Result, old: Bools, new: Bools, most: int) -> str:
    added, dropped = result.term_names(new & ~old), result.term_names(old & ~new)
    return _within([*(f"+ {name}" for name in added), *(f"- {name}" for name in dropped)], " ", most)


def _within(parts: list[str], joint: str, most: int) -> str:
    """The parts joined, or as many as fit in `most` columns and a count of the others."""
    ends = np.cumsum([len(part) + len(joint) for part in parts])
    if len(parts) < 2 or ends[-1] - len(joint) <= most:
        return shorten(joint.join(parts), most)
    shown = max(1, int(np.searchsorted(ends, most - 9, side="right")))
    return f"{shorten(joint.join(parts[:shown]), most - 9)}{joint}({len(parts) - shown:,} more)"


def _near_ties(result: Result) -> list[Grid]:
    places = result.method.nbest
    if places == 1:
        return []
    # Cross-validation scores sizes, so rivals of one size are told apart by a criterion.
    name = result.criterion if result.criterion in CRITERIA else "bic"
    assert name is not None
    columns = result.path_columns
    if not np.isfinite(columns[name][result.row]):
        return []
    behind: Floats = (columns[name] - columns[name][result.row]) * (-1 if name == "adj_r2" else 1)
    rivals = np.flatnonzero(np.arange(len(behind)) != result.row)
    if result.criterion not in CRITERIA or result.procedure.choice.size is not None:
        rivals = rivals[columns["model_size"][rivals] == columns["model_size"][result.row]]
    rivals = rivals[np.argsort(behind[rivals], kind="stable")][: min(places, TIE_ROWS)]
    changes = [_change(result, result.members, result.members_of(row), 90) for row in rivals.tolist()]
    rows = list(zip(map(str, columns["model_size"][rivals]), numbers(behind[rivals], 3), changes))
    return [
        Grid("Near-ties", ["size", f"{_label(name)} behind", "difference from the chosen model"], rows, [2])
    ] * bool(rows)


def by_term(result: Result, columns: Ints) -> list[tuple[int, Ints]]:
    """Each of the formula's terms that has some of these columns, and their places."""
    term_of = owners(result.design.encoding.starts, columns)
    order = np.argsort(term_of, kind="stable")
    terms, firsts = np.unique(term_of[order], return_index=True)
    return list(zip(terms.tolist(), np.split(order, firsts[1:])))


def _standardised(model: Model, places: Ints) -> float:
    """A slope, or the spread of several columns' effect, which is exact for the dummies of a factor."""
    slopes, means, spreads = (
        model.slopes[places],
        model.means[model.columns[places]],
        model.spreads[model.columns[places]],
    )
    if len(places) == 1:
        return slopes[0] * spreads[0] / model.spreads[-1]
    are_dummies = means.sum() <= 1 and np.allclose(spreads**2, means * (1 - means))
    variance = means @ slopes**2 - (means @ slopes) ** 2 if are_dummies else spreads**2 @ slopes**2
    return math.sqrt(max(float(variance), 0)) / model.spreads[-1]


def _coefficients(result: Result) -> Grid:
    """A term of many columns takes one line, as does any when room is short. Included terms always show."""
    model, term_names, title = result.model, result.design.encoding.term_names, "Coefficients"
    terms, is_included = by_term(result, model.columns), result.terms.forced[owners(result.terms.starts, model.columns)]
    is_short = sum(len(places) if len(places) <= WIDEST else 1 for _, places in terms) > COEFFICIENT_ROWS
    lines = list[Ints]()
    for _, places in terms:
        is_folded = len(places) > WIDEST or (is_short and not is_included[places].any())
        lines += [places] if is_folded else list(places[:, None])
    included, others = ([x for x in lines if is_included[x].any() == side] for side in (True, False))
    if len(lines) > COEFFICIENT_ROWS and len(others) > (room := max(COEFFICIENT_ROWS * 3 // 4 - len(included), 5)):
        sizes = np.abs([_standardised(model, places) for places in others])
        lines = included + [others[i] for i in np.argsort(-sizes, kind="stable")[:room]]
        first = "those included, and " * bool(included)
        title += f" ({first}the {room} largest of {len(others):,} when standardised; params has all)"
    errors = None if result.average is None else result.on_all_columns(result.average.errors)

    def row(name: str, coef: float, last: str) -> list[str]:
        return [shorten(name, NAME_WIDTH), number(coef), *([] if errors is None else [number(errors[name], 3)]), last]

    rows = [] if model.intercept is None else [row("Intercept", model.intercept, "")]
    for places in lines:
        column, size = model.columns[places[:1]], f"{_standardised(model, places):z.3f}"
        if len(places) == 1:
            rows.append(row(result.names(column)[0], model.slopes[places[0]], size))
        else:
            name = shorten(term_names[owners(result.design.encoding.starts, column[0])], NAME_WIDTH)
            rows.append([name, f"({len(places):,} columns)", *[""] * (errors is not None), size])
    if errors is None:
        return Grid(title, ["column", "coef", "standardised"], rows, [0])
    return Grid(f"Averaged {title.lower()}", ["column", "coef", "std err", "standardised"], rows, [0])
