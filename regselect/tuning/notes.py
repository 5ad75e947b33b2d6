"""What a user should know about how a search went."""

import numpy as np

from ..design import Encoding
from ..errors import count, listing, warn
from ..linalg import Moments, Terms, in_turn
from ..problems import CRITERIA, LABELS
from .choice import Choice
from .procedure import Outcome, Procedure

MOST_DEPENDENCIES = 5


def dependency_notes(moments: Moments, encoding: Encoding, rank: int | None) -> list[str]:
    if rank in (moments.p, moments.n - encoding.intercept):
        return []
    names, found, idle = encoding.column_names, [], []
    qr = in_turn(moments, encoding.intercept)
    for column, loadings in zip(*qr.dependencies()):
        others = np.sort(qr.basis[loadings != 0])
        if len(others):
            found.append(f"{names[column]} is an exact linear function of {listing([names[j] for j in others], 6)}")
        else:
            idle.append(names[column])
    notes = [f"{text}, and adds nothing beside that." for text in found[:MOST_DEPENDENCIES]]
    if len(found) > MOST_DEPENDENCIES:
        notes.append(
            f"{count(len(found) - MOST_DEPENDENCIES, 'more column')} depend exactly on others in the same way."
        )
    return notes + [f"These columns do not vary, and are not counted: {listing(idle)}."] * bool(idle)


def criterion_notes(procedure: Procedure, terms: Terms, n: int) -> list[str]:
    if not (procedure.choice.automatic and procedure.choice.criterion == "cv" and procedure.method.subsets):
        return []
    widest = int(terms.widths.argmax())
    cause = f" ({terms.names[widest]} has {terms.widths[widest]:,})" * bool(2 * terms.widths[widest] > terms.starts[-1])
    return [
        f"The default criterion is cross-validation here, not BIC, because the {terms.starts[-1]:,} candidate "
        f"columns{cause} outnumber half of the {n:,} rows."
        + " So wide a term is chosen only if it lowers the error by two standard errors."
        * bool(2 * terms.widths[widest] > n)
    ]


def search_notes(choice: Choice, outcome: Outcome) -> list[str]:
    """Also warns if the chosen model is not proven."""
    path, row, validation, cut_short = outcome.path, outcome.row, outcome.validation, []
    if path.bound is not None and path.proven is not None:
        bounds = np.maximum(path.bound, 0)
        if path.proven[row]:
            claim = "The chosen model is the best of its size, but other sizes are unproven."
        else:
            claim = f"The chosen model is unproven: none of its size has an RSS below {bounds[row]:.7g}."
        if choice.criterion in CRITERIA and choice.size is None:
            values = outcome.plan.criteria.table(bounds, path.df)[choice.criterion]
            best = np.nanmax(values) if choice.criterion == "adj_r2" else np.nanmin(values)
            claim += f" No model's {LABELS[choice.criterion]} is better than {best:.7g}."
        cut_short.append(f"The search reached time_limit. {claim} Raise time_limit, or lower max_size.")
    if validation and validation.cut_short:
        cut_short.append(
            f"The search reached time_limit in {count(validation.cut_short, 'fold')}, which used the best found."
        )
    if cut_short:
        warn(" ".join(cut_short))
    closed = "Leave-one-out errors come from the closed form, which keeps the scaling of all the rows."
    return cut_short + [closed] * bool(validation and validation.closed_form)
