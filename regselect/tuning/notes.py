"""What a user should know about how a search went."""

import numpy as np

from ..design import Encoding
from ..errors import count, listing, warn
from ..linalg import Moments, Terms, in_turn
from .choice import Choice
from .procedure import Outcome, Procedure

MOST_DEPENDENCIES = 5
DAY = 86400  # seconds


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
    """Also warns if a proof that was asked for is missing."""
    path, row, validation, cut_short = outcome.path, outcome.row, outcome.validation, []
    if path.shortfall is not None and path.bound is not None:
        proven, bounds = path.shortfall.chosen_is_proven and choice.terms is None, np.maximum(path.bound, 0)
        claim = (
            "The chosen model is proven, but some other sizes are not."
            if proven
            else "This model is the best found, and is not proven."
        )
        if not proven and bounds[row] > 0:
            claim += f" None of its size has an RSS below {bounds[row]:.7g}."
        cost = f" would take over {_duration(path.proof_seconds)} on one core, and" * (path.proof_seconds > 1)
        wait = ", or pass time_limit=None to wait" * (path.proof_seconds < DAY)
        cut_short.append(f"{claim} A proof{cost} was not within time_limit. Lower max_size{wait}.")
    if validation and validation.cut_short:
        cut_short.append(
            f"To keep within time_limit, {count(validation.cut_short, 'fold')} used the best models found."
        )
    if cut_short:
        warn(" ".join(cut_short))
    closed = "Leave-one-out errors come from the closed form, which keeps the scaling of all the rows."
    return cut_short + [closed] * bool(validation and validation.closed_form)


def _duration(seconds: float) -> str:
    if seconds > 1000 * 365 * DAY:
        return "a thousand years"
    units = {"year": 365 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "second")
    return count(int(float(f"{seconds // units[unit]:.1g}")), unit)
