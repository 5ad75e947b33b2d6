"""What a user should know about how a search went."""

import numpy as np

from .criteria import CRITERIA, LABELS
from .design.encoding import Encoding
from .errors import count, listing, warn
from .factor import Factor
from .methods.stepwise import Subset
from .procedure import Outcome, Procedure
from .terms import Terms
from .walker import Walker, by_column

MOST_DEPENDENCIES = 5


def dependency_notes(factor: Factor, encoding: Encoding, rank: int | None) -> list[str]:
    if rank in (factor.p, factor.n - encoding.intercept):
        return []
    names, found, idle = encoding.column_names, [], []
    walker = Walker(factor, by_column(factor.p, encoding.intercept)).add(np.ones(factor.p, dtype=bool))
    for column, loadings in zip(*walker.dependencies()):
        others = np.sort(walker.basis[loadings != 0])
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
    if not (procedure.automatic and procedure.criterion == "cv" and isinstance(procedure.method, Subset)):
        return []
    widest = int(terms.widths.argmax())
    cause = f" ({terms.names[widest]} has {terms.widths[widest]:,})" * bool(2 * terms.widths[widest] > terms.starts[-1])
    return [
        f"The default criterion is cross-validation here, not BIC, because the {terms.starts[-1]:,} candidate "
        f"columns{cause} outnumber half of the {n:,} rows."
        + " So wide a term is chosen only if it lowers the error by two standard errors."
        * bool(2 * terms.widths[widest] > n)
    ]


def search_notes(procedure: Procedure, outcome: Outcome) -> list[str]:
    """Also warns if the chosen model is not proven."""
    path, row, criteria = outcome.path, outcome.row, outcome.goal.criteria
    notes = list(outcome.validation.notes) if outcome.validation else []
    cut_short = [note for note in notes if "time_limit" in note]
    if "rss_bound" in path.extra:
        bounds = np.maximum(path.extra["rss_bound"], 0)
        if path.extra["proven"][row]:
            claim = "The chosen model is the best of its size, but other sizes are unproven."
        else:
            claim = f"The chosen model is unproven: none of its size has an RSS below {bounds[row]:.7g}."
        if procedure.criterion in CRITERIA and procedure.size is None:
            values = criteria.table(bounds, path.df)[procedure.criterion]
            best = np.nanmax(values) if procedure.criterion == "adj_r2" else np.nanmin(values)
            claim += f" No model's {LABELS[procedure.criterion]} is better than {best:.7g}."
        cut_short.insert(0, f"The search reached time_limit. {claim} Raise time_limit, or lower max_size.")
        notes.insert(0, cut_short[0])
    if cut_short:
        warn(" ".join(cut_short))
    return notes
