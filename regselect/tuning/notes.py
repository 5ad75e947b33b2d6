"""What a user should know about how a search went."""

import numpy as np

from ..arrays import Ints
from ..data import Rows, Sample
from ..design import Encoding
from ..errors import count, listing, warn
from ..linalg import Moments, Terms, in_turn
from ..methods.subset.base import why_not_bic
from ..models.model import Model
from ..problems import LikelihoodCriteria
from .choice import Choice
from .dispersion import overdispersion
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


def criterion_notes(procedure: Procedure, terms: Terms, sample: Sample) -> list[str]:
    choice = procedure.choice
    if sample.groups is not None and choice.is_open and choice.criterion != "cv" and not terms.forced.all():
        return [
            "The criterion takes the rows to be independent, so it overrates terms that vary mostly between groups. "
            "Standard errors allow for the groups."
        ]
    if not (choice.automatic and choice.criterion == "cv" and procedure.method.subsets):
        return []
    note = f"The default criterion is cross-validation here, not BIC, because {why_not_bic(terms, sample)}."
    if 2 * terms.widths.max() > sample.n:
        note += " So wide a term is chosen only if it lowers the error by two standard errors."
    return [note]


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
            criteria, limit = outcome.plan.criteria, f"an RSS below {bounds[row]:.7g}"
            if isinstance(criteria, LikelihoodCriteria):
                limit = f"a log-likelihood above {criteria.llf(bounds)[row]:.7g}"
            claim += f" None of its size has {limit}."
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


def _is_binary(sample: Sample) -> bool:
    """Of rows that are not in memory, by whether the mean of y (1 - y) is zero."""
    if isinstance(sample, Rows):
        return bool(sample.Z[0, -1] in (0, 1) and np.isin(sample.y, (0, 1)).all())
    mean = sample.moments.mean[-1]
    return bool(0 < mean < 1 and abs(sample.moments.spreads[-1] ** 2 - mean * (1 - mean)) < 1e-12)


def family_notes(procedure: Procedure, sample: Sample, encoding: Encoding, model: Model, df: float) -> list[str]:
    """Where the response suggests another family."""
    family, mean = encoding.family, sample.moments.mean[-1]
    if family.is_gaussian and _is_binary(sample):
        return [
            f"{encoding.response} is 0 or 1, and least squares can predict values outside that range. For "
            'probabilities, pass family="binomial".'
        ]
    if family.name == "poisson" and (ratio := overdispersion(sample.in_memory(""), model, df)):
        return [
            f"The counts vary {ratio:.3g} times as much as a Poisson model allows, so its criteria "
            'keep too many terms and its intervals are too narrow. Use family="negative_binomial".'
        ]
    is_by_folds = procedure.choice.criterion == "cv"
    is_harmed = procedure.method.subsets or not is_by_folds
    if family.name == "binomial" and is_harmed and (ratio := overdispersion(sample.in_memory(""), model, df)):
        remedy = "inference()" if is_by_folds else "cross-validation to choose, and inference() for intervals"
        return [
            f"The numbers of events vary {ratio:.3g} times as much as a binomial model allows, so its criteria keep "
            f"too many terms and its ordinary intervals are too narrow. Use {remedy}."
        ]
    if family.estimates_theta and model.theta is not None and model.theta > 1e4 * max(mean, 1):
        return [
            'The counts vary no more than a Poisson model allows, so theta has no finite value. Use family="poisson".'
        ]
    return [f"Theta is fixed at {family.theta:g}, which is 1 / alpha."] if family.theta else []


def separation_notes(terms: Terms, unbounded: Ints) -> list[str]:
    """Also warns."""
    if not len(unbounded):
        return []
    names = [terms.names[t] for t in np.flatnonzero(terms.holding(unbounded))]
    note = (
        f"Separation: some rows are predicted perfectly by {listing(names)}, so the likelihood has no maximum. The "
        "coefficients and predictions are Firth's finite estimates. The deviance, log-likelihood and criteria are the "
        'limits of the likelihood. To avoid this, merge rare levels, or use method="ridge".'
    )
    warn(note)
    return [note]


def _duration(seconds: float) -> str:
    if seconds > 1000 * 365 * DAY:
        return "a thousand years"
    units = {"year": 365 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "second")
    return count(int(float(f"{seconds // units[unit]:.1g}")), unit)
