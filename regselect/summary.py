"""What a selection's summary says."""

import numpy as np

from .arrays import Bools, Floats, Ints
from .criteria import CRITERIA, LABELS
from .design.writing import readable_formula
from .errors import count, listing
from .methods.components import Components
from .methods.stepwise import Stepwise
from .report import Grid, Paragraphs, Report, number, numbers, shorten
from .state import State

PATH_ROWS, COEFFICIENT_ROWS, TIE_ROWS = 12, 20, 5
FORMULA_WIDTH, NAME_WIDTH, STEP_WIDTH = 440, 48, 42


class Summary(Report):
    """A selection's summary. It prints as text, and has `as_text`, `as_html` and `as_latex`."""


def summarise(state: State) -> Summary:
    encoding = state.design.encoding
    parts: list[Grid | Paragraphs] = [Paragraphs("", _overview(state)), _path(state)]
    if state.is_subset:
        formula = readable_formula(encoding, state.terms, state.members)
        parts += [
            Paragraphs("Chosen formula", [_within(formula.split(" + "), " + ", FORMULA_WIDTH)], code=True),
            *_near_ties(state),
        ]
    parts.append(_coefficients(state))
    if state.notes:
        parts.append(Paragraphs("Notes", [shorten(note, FORMULA_WIDTH) for note in state.notes]))
    return Summary(f"{state.procedure.method.title} for {shorten(encoding.response, NAME_WIDTH)}", parts)


def _overview(state: State) -> list[str]:
    procedure, columns, row = state.procedure, state.path_columns, state.row
    rows = f"{state.n:,} {'weighted ' * (state.design.encoding.reader.weights is not None)}rows"
    first = f"{rows}; {count(len(state.terms), 'candidate term')} in {count(int(state.terms.starts[-1]), 'column')}."
    if state.terms.forced.any():
        first += f" Always included: {shorten(listing(state.term_names(state.terms.forced)), 100)}."
    if procedure.convention == "textbook":
        first += " Textbook convention."
    size = int(columns["model_size"][row])
    what = [count(size, "component" if isinstance(procedure.method, Components) else "column")]
    what += [f"{name} {columns[name][row]:.5g}" for name in ("penalty", "gamma") if name in columns]
    if "proven" in columns:
        what.append("proven best" if columns["proven"][row] else "not proven")
    measures = [
        f"RSS {number(state.fit.rss, 7)}",
        f"R2 {columns['r2'][row]:.4f}",
        f"log-likelihood {state.fit.llf:.2f}",
    ]
    return [first, f"Chosen {_how(state)}: {', '.join(what)}.", f"{', '.join(measures)}."]


def _how(state: State) -> str:
    procedure = state.procedure
    if procedure.size is not None or procedure.penalty is not None or procedure.criterion is None:
        return "as asked"
    if procedure.criterion == "cv":
        return f"by {state.scheme.describe()}{' and the one-standard-error rule' * (procedure.rule == '1se')}"
    if isinstance(procedure.method, Stepwise) and procedure.criterion == "pvalue":
        limits = zip(("p_enter", "p_remove"), procedure.method.limits)
        return (
            f"by partial F tests ({', '.join(f'{x} {value:g}' for x, value in limits if hasattr(procedure.method, x))})"
        )
    return f"by {_label(procedure.criterion)}"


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


def _path(state: State) -> Grid:
    columns, optima = state.path_columns, state.optima
    rows = np.union1d(state.leading_rows, [state.row, *optima.values()]).astype(np.int64)
    layout = _fold(rows, state.row, list(optima.values()))
    shown = [row for row in layout if row is not None]
    cells = {"size": [str(size) for size in columns["model_size"][shown]]}
    if state.is_subset:
        cells["step"] = [_step(state, row) for row in shown]
    cells.update(
        {name: [f"{value:.4g}" for value in columns[name][shown]] for name in ("penalty", "gamma") if name in columns}
    )
    if "p_value" in columns:
        cells["p"] = ["" if np.isnan(p) else f"{p:.2g}" for p in columns["p_value"][shown]]
    if "penalty" in columns and np.any(columns["df"] % 1 > 0):
        cells["df"] = [f"{df:.1f}" for df in columns["df"][shown]]
    if "x_r2" in columns:
        cells["X explained"] = [f"{share:.1%}" for share in columns["x_r2"][shown]]
    if "proven" in columns and not columns["proven"].all():
        cells["proven"] = ["yes" if proven else "no" for proven in columns["proven"][shown]]
    cells["R2"] = [f"{value:z.4f}" for value in columns["r2"][shown]]
    best = set()
    for name in (name for name in (*CRITERIA, "cv") if name in optima):
        if len(rows) > 1:
            best.add((layout.index(optima[name]), len(cells)))
        values = columns[name][shown]
        header = "adj R2" if name == "adj_r2" else _label(name)
        cells[header] = [f"{x:z.4f}" for x in values] if name == "adj_r2" else numbers(values, 4 if name == "cp" else 5)
    if "cv" in optima:
        cells["SE"] = numbers(columns["cv_se"][shown], 3)
    lines = iter(zip(*cells.values()))
    title = f"Path ({count(len(columns['rss']), 'model')}{'; the best by each criterion is marked' * bool(best)})"
    left = [j for j, name in enumerate(cells) if name in ("step", "proven")]
    return Grid(
        title,
        list(cells),
        [None if row is None else next(lines) for row in layout],
        left,
        layout.index(state.row),
        best,
    )


def _step(state: State, row: int) -> str:
    if "action" in state.path_columns:
        return shorten(state.path_columns["action"][row] or "(start)", STEP_WIDTH)
    earlier = state.leading_rows[state.leading_rows < row]
    return (
        _change(state, state.members_of(earlier[-1]), state.members_of(row), STEP_WIDTH) if len(earlier) else "(start)"
    )


def _change(state: State, old: Bools, new: Bools, most: int) -> str:
    added, dropped = state.term_names(new & ~old), state.term_names(old & ~new)
    return _within([*(f"+ {name}" for name in added), *(f"- {name}" for name in dropped)], " ", most)


def _within(parts: list[str], joint: str, most: int) -> str:
    """The parts joined, or as many as fit in `most` columns and a count of the others."""
    ends = np.cumsum([len(part) + len(joint) for part in parts])
    if len(parts) < 2 or ends[-1] - len(joint) <= most:
        return shorten(joint.join(parts), most)
    shown = max(1, int(np.searchsorted(ends, most - 9, side="right")))
    return f"{shorten(joint.join(parts[:shown]), most - 9)}{joint}({len(parts) - shown:,} more)"


def _near_ties(state: State) -> list[Grid]:
    places = getattr(state.procedure.method, "nbest", 1)
    if places == 1:
        return []
    # Cross-validation scores sizes, so rivals of one size are told apart by a criterion.
    name = state.procedure.criterion if state.procedure.criterion in CRITERIA else "bic"
    assert name is not None
    columns = state.path_columns
    if not np.isfinite(columns[name][state.row]):
        return []
    behind: Floats = (columns[name] - columns[name][state.row]) * (-1 if name == "adj_r2" else 1)
    rivals = np.flatnonzero(np.arange(len(behind)) != state.row)
    if state.procedure.criterion not in CRITERIA or state.procedure.size is not None:
        rivals = rivals[columns["model_size"][rivals] == columns["model_size"][state.row]]
    rivals = rivals[np.argsort(behind[rivals], kind="stable")][: min(places, TIE_ROWS)]
    changes = [_change(state, state.members, state.members_of(row), 90) for row in rivals.tolist()]
    rows = list(zip(map(str, columns["model_size"][rivals]), numbers(behind[rivals], 3), changes))
    return [
        Grid("Near-ties", ["size", f"{_label(name)} behind", "difference from the chosen model"], rows, [2])
    ] * bool(rows)


def _coefficients(state: State) -> Grid:
    fit = state.fit
    standardised = fit.slopes * fit.all_spreads[fit.columns] / fit.all_spreads[-1]
    shown, title = np.arange(len(standardised)), "Coefficients"
    if len(shown) > COEFFICIENT_ROWS:
        shown = np.argsort(-np.abs(standardised), kind="stable")[: COEFFICIENT_ROWS * 3 // 4]
        title += f" (the {len(shown)} largest of {len(standardised):,} when standardised; params has all)"
    names = [shorten(name, NAME_WIDTH) for name in state.names(fit.columns[shown])]
    rows = [(name, number(fit.slopes[j]), f"{standardised[j]:z.3f}") for name, j in zip(names, shown)]
    intercept = [("Intercept", number(fit.intercept), "")] * state.terms.intercept
    return Grid(title, ["column", "coef", "standardised"], intercept + rows, [0])
