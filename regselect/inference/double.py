"""Double selection (Belloni, Chernozhukov and Hansen): the controls that predict the response, or a treatment."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Ints
from ..design import Term
from ..errors import SelectionError, listing
from ..linalg import Terms, in_turn, owners
from ..problems import LeastSquares, Problem
from ..runtime import jobs
from ..tuning import Procedure, Result, run

PURPOSE = 'inference(how="double")'


@dataclass(frozen=True)
class Adjustment:
    treatments: Bools  # those that were named, and the included terms that are made from them
    columns: Ints  # of the controls, and then the treatments' independent ones
    controls: list[str]
    left_out: list[str]  # the chosen model's other terms that are made from a treatment


def select_controls(result: Result, named: Bools) -> Adjustment:
    """The union of the controls for the response, those for each column of a treatment, and a chosen subset.

    A term that is made from a treatment is never a control, since the treatment's slope would then be its effect at one
    arbitrary point. If it is included, it is tested as well. Otherwise it is left out.
    """
    terms, problem = result.terms, result.problem(PURPOSE)
    derived = _made_from(result, named)
    treatments = derived & terms.forced
    treated = terms.columns(treatments)
    kept = result.members if result.method.subsets else terms.forced
    controls = np.union1d(terms.columns(kept & ~derived), _predictors(result, ~derived, treated))

    treated = treated[np.sort(in_turn(problem.moments.take(treated), problem.intercept).basis)]
    columns = np.append(controls, treated)
    if not np.isin(columns[in_turn(problem.moments.take(columns), problem.intercept).basis], treated).any():
        raise SelectionError(
            f"The controls determine {listing(result.term_names(treatments))} exactly, so its effect cannot be told "
            "from theirs. Remove the controls that it is made from, or name the treatment alone in terms=."
        )
    left_out = result.term_names(result.members & derived & ~treatments)
    return Adjustment(treatments, columns, _names(result, controls), left_out)


def _made_from(result: Result, treatments: Bools) -> Bools:
    """The treatments, their interactions, and any function of one that is a bare column, such as I(t^2) of t."""
    encoding, terms = result.design.encoding, result.terms
    # With split factors, several of the search's terms belong to one of the formula's.
    origins = [encoding.terms[t] for t in owners(encoding.starts, terms.starts[:-1]).tolist()]
    own = {origins[t] for t in np.flatnonzero(treatments).tolist()}
    bare = {term[0] for term in own if len(term) == 1}

    def uses_treatment(term: Term) -> bool:
        return term not in own and any(bare.intersection(encoding.reader.columns_of(name)) for name in term)

    return terms.with_interactions(treatments | np.array([uses_treatment(term) for term in origins], dtype=bool))


def _predictors(result: Result, candidates: Bools, treated: Ints) -> Ints:
    """The columns that the method chooses for the response, and for each treated column."""
    rows, problem = result.rows(PURPOSE), result.problem(PURPOSE)
    among, places = result.terms.among(candidates), result.terms.columns(candidates)
    if among.forced.all():
        return places
    own = _with_rule(result.procedure.for_rerun(among, rows, result.outcome), among, rows.n)
    choice = replace(own.choice, size=None, penalty=None)
    other = replace(own, method=own.method.for_other_response(), choice=choice, sigma2=None)
    # Outside least squares, a treatment is predicted with the weights that its own slope is estimated with.
    weights = rows.weights if problem.is_quadratic else problem.scoring(result.model.as_fits()).weights

    def chosen_for(column: int) -> Ints:
        Z = np.take(rows.Z, np.append(places, column), axis=1)
        if column < 0:
            return select(own, problem.on(rows.with_values(Z)))
        sample = rows.holding(Z, weights)
        return select(other.for_rows(among, sample), LeastSquares(sample, problem.intercept))

    def select(procedure: Procedure, part: Problem) -> Ints:
        return places[run(procedure, part, among, result.splits).columns(among)]

    return np.concatenate(jobs.each(chosen_for, [-1, *treated.tolist()], label="Double selection"))


def _with_rule(procedure: Procedure, terms: Terms, n: int) -> Procedure:
    """With the rule for cross-validation that suits controls.

    A needless control costs a little precision and a missed one biases the estimate, so that is the lowest error. But
    among very many columns, a penalty with the lowest error keeps enough noise to make the interval too short.
    """
    is_strict = procedure.tuned and not procedure.method.subsets and 2 * terms.starts[-1] > n
    return replace(procedure, choice=replace(procedure.choice, rule="1se" if is_strict else "min"))


def _names(result: Result, columns: Ints) -> list[str]:
    """A term's name where all its columns are there, and otherwise theirs."""
    terms, names = result.terms, []
    for t in np.flatnonzero(terms.holding(columns)).tolist():
        own = columns[(columns >= terms.starts[t]) & (columns < terms.starts[t + 1])]
        names += [terms.names[t]] if len(own) == terms.widths[t] else result.names(own)
    return names
