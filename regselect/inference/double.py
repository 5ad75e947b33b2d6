"""Double selection (Belloni, Chernozhukov and Hansen): the controls that predict the response, or a treatment."""

from dataclasses import replace

import numpy as np

from ..arrays import Bools, Ints
from ..errors import SelectionError, listing
from ..linalg import in_turn
from ..problems import LeastSquares, Problem
from ..runtime import jobs
from ..tuning import Procedure, Result, run

PURPOSE = 'inference(how="double")'


def select_controls(result: Result, treatments: Bools) -> Ints:
    """The columns of all those selections and of a chosen subset, with the treatments' last."""
    terms, rows, problem = result.terms, result.rows(PURPOSE), result.problem(PURPOSE)
    candidates = ~terms.with_interactions(treatments)
    among, places, treated = terms.among(candidates), terms.columns(candidates), terms.columns(treatments)
    own = result.procedure.for_rerun(among, rows.n, result.outcome)
    # The lowest CV error keeps many controls that only fit the noise, and those would make the interval too short.
    own = replace(own, choice=replace(own.choice, rule="1se")) if own.tuned and not own.method.subsets else own
    choice = replace(own.choice, size=None, penalty=None)
    other = replace(own, method=own.method.for_other_response(), choice=choice, sigma2=None).for_rows(among, rows.n)
    # Outside least squares, a treatment is predicted with the weights that its own slope is estimated with.
    weights = rows.weights if problem.is_quadratic else problem.scoring(result.model).weights

    def chosen_for(column: int) -> Ints:
        Z = np.take(rows.Z, np.append(places, column), axis=1)
        if column < 0:
            return select(own, problem.on(rows.with_values(Z)))
        return select(other, LeastSquares(rows.holding(Z, weights), problem.intercept))

    def select(procedure: Procedure, part: Problem) -> Ints:
        return places[run(procedure, part, among, result.splits).columns(among)]

    found = [] if among.forced.all() else jobs.each(chosen_for, [-1, *treated.tolist()], label="Double selection")
    kept = result.members if result.method.subsets else terms.forced | (result.members & ~candidates)
    columns = np.append(np.setdiff1d(np.concatenate([terms.columns(kept), *found]), treated), treated)
    if not np.isin(columns[in_turn(problem.moments.take(columns), problem.intercept).basis], treated).any():
        raise SelectionError(
            f"The controls determine {listing(result.term_names(treatments))} exactly, so its effect cannot be told "
            "from theirs. Remove the controls that it is made from, or name the treatment alone in terms=."
        )
    return columns
