"""From the chosen row of a path to the model that is reported."""

from dataclasses import replace

import numpy as np

from ..arrays import Ints
from ..errors import SelectionError
from ..linalg import Terms
from ..methods import Method, Path
from ..models.model import Fits, Model
from ..problems import Problem
from ..runtime import jobs
from .procedure import Outcome, Procedure

# A search lowers the RSS by luck, the more so the more columns it could have chosen instead. While those are under this
# share of the residual degrees of freedom, ordinary prediction intervals lose about a point of coverage at most.
MOST_PASSED_OVER = 0.1


def reported_model(procedure: Procedure, problem: Problem, terms: Terms, outcome: Outcome) -> Model:
    method, path = procedure.method, outcome.path
    if outcome.plan.criteria.tss == 0 and problem.is_quadratic:
        raise SelectionError("The response less its offset is the same in every row used. Remove or check the offset.")
    if path.average is not None and procedure.choice.is_open:
        models = Fits(path.columns, path.coefs, nuisance=path.nuisance)
        model = problem.report(problem.mixture(models, path.average.weights))
        if not len(path.average.separated):
            return model
        limit = problem.report(problem.mixture(_limits(problem, terms, path), path.average.weights))
        return replace(model, deviance=limit.deviance, llf=limit.llf, separated=path.average.separated)
    if method.subsets:
        return _with_uncertainty(method.refit(problem, terms, outcome.plan, path, outcome.row), problem, terms)
    separated = _separated(method, problem, terms, outcome)
    if not len(separated):
        return method.refit(problem, terms, outcome.plan, path, outcome.row)
    limit = problem.report(path.only(outcome.row))
    finite = method.finite(problem, terms, outcome.plan, path, outcome.row)
    return replace(limit.with_coefficients(finite), separated=separated)


def _limits(problem: Problem, terms: Terms, path: Path) -> Fits:
    """An average's models as their likelihoods have them, and not with Firth's estimates."""
    assert path.members is not None and path.nuisance is not None
    coefs, nuisance = np.zeros_like(path.coefs), path.nuisance.copy()
    for row, members in enumerate(path.members):
        jobs.checkpoint()
        columns = terms.columns(members)
        estimate = problem.estimate(columns)
        coefs[row, path.columns.searchsorted(columns)] = estimate.slopes
        nuisance[row] = estimate.nuisance
    return Fits(path.columns, coefs, nuisance=nuisance)


def predicting_path(method: Method, problem: Problem, terms: Terms, outcome: Outcome) -> Path:
    """The path, with the coefficients in its chosen row that would be reported."""
    if not len(_separated(method, problem, terms, outcome)):
        return outcome.path
    return outcome.path.with_row(outcome.row, method.finite(problem, terms, outcome.plan, outcome.path, outcome.row))


def _separated(method: Method, problem: Problem, terms: Terms, outcome: Outcome) -> Ints:
    if problem.is_quadratic:
        return outcome.path.columns[:0]
    return problem.unbounded(method.unpenalised(problem, terms, outcome.plan, outcome.path, outcome.row))


def _with_uncertainty(model: Model, problem: Problem, terms: Terms) -> Model:
    """An unshrunk fit, with what its intervals must know of the groups and of the search."""
    passed_over = 0 if terms.forced.all() else problem.moments.p - len(model.columns)
    model = replace(model, is_overfitted=bool(passed_over > MOST_PASSED_OVER * model.df_resid))
    if problem.sample.groups is None:
        return model
    return replace(model, clusters=problem.clusters(model.as_fits(), len(model.separated) > 0))
