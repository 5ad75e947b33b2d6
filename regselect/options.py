"""Checking a call's options, and filling in the defaults that depend on the data."""

from dataclasses import replace
from typing import Any

from .criteria import CONVENTIONS
from .errors import SelectionError, check_choice, check_integer, check_number, did_you_mean
from .methods import Method, make_method
from .methods.penalised import Penalised
from .methods.stepwise import Stepwise, Subset
from .procedure import Procedure
from .terms import Terms

SHARED = (
    *("criterion", "cv", "rule", "include", "max_size", "weights", "missing"),
    *("convention", "sigma2", "seed", "n_jobs", "progress"),
)


def read_procedure(
    method: Any,
    criterion: Any = None,
    rule: Any = "min",
    max_size: Any = None,
    convention: Any = "statsmodels",
    sigma2: Any = None,
    cv: Any = None,
    **own: Any,
) -> Procedure:
    """The options as given. The criterion stays None if it is the data's to decide."""
    made, criterion = make_method(lowered(method), own, SHARED), lowered(criterion)
    check_choice("convention", convention, CONVENTIONS)
    if max_size is not None:
        check_integer("max_size", max_size, 0)
        max_size = int(max_size)
    if sigma2 is not None:
        check_number("sigma2", sigma2, 0)
        sigma2 = float(sigma2)
    if isinstance(made, Stepwise) and made.thresholds():
        if criterion not in (None, "pvalue"):
            raise SelectionError(
                f'{" and ".join(made.thresholds())} applies only with criterion="pvalue". Remove one or the other.'
            )
        criterion = "pvalue"
    if criterion is None and (cv is not None or rule == "1se"):
        criterion = "cv"
    check_criterion(made, criterion, rule)
    return Procedure(made, criterion, rule, max_size, convention, sigma2, validate=cv is not None)


def lowered(name: Any) -> Any:
    return name.lower() if isinstance(name, str) else name


def check_criterion(method: Method, criterion: Any, rule: Any) -> None:
    check_choice("rule", rule, ("min", "1se"))
    if criterion is not None and not (isinstance(criterion, str) and criterion in method.criteria):
        raise SelectionError(
            f"method={method.name!r} cannot choose by criterion={criterion!r}."
            f"{did_you_mean(str(criterion), method.criteria)} Use {', '.join(map(repr, method.criteria))}."
        )
    if rule == "1se" and criterion != "cv":
        raise SelectionError(f'rule="1se" needs standard errors, which {criterion!r} lacks. Use criterion="cv".')


def with_default_criterion(procedure: Procedure, terms: Terms, n: int) -> Procedure:
    method = procedure.method
    if procedure.criterion is not None and not procedure.automatic:
        return procedure
    if isinstance(method, Penalised) and method.candidates == 1:
        return procedure
    # With more columns than half the rows, BIC tends to pick a saturated model.
    criterion = "bic" if isinstance(method, Subset) and 2 * terms.starts[-1] <= n else "cv"
    return replace(procedure, criterion=criterion, automatic=True)
