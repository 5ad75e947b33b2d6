"""Checking a call's options."""

from typing import Any

import numpy as np

from ..arrays import Bools
from ..design import Family, as_items, least_squares_only
from ..errors import SelectionError, check_choice, check_integer, check_number, did_you_mean, listing
from ..linalg import Terms
from ..methods import METHODS, Method
from ..problems import CONVENTIONS
from .choice import Choice
from .procedure import Procedure

SHARED = (
    *("criterion", "cv", "rule", "include", "max_size", "family", "weights", "groups", "missing"),
    *("convention", "sigma2", "seed", "n_jobs", "progress"),
)

LEAST_SQUARES_CRITERIA = ("cp", "adj_r2")
_PREDICTION_SCORES = ("auc", "brier", "accuracy", "mae", "mse", "rmse")

# What leaps, step, glmnet, pls and scikit-learn call the same things.
_METHOD_SYNONYMS = {"exhaustive": "best", "both": "hybrid", "stepwise": "hybrid", "seqrep": "hybrid", "plsr": "pls"}
_OPTION_SYNONYMS = {
    **dict.fromkeys(("nvmax", "ncomp", "n_components"), "max_size"),
    **dict.fromkeys(("lower_limits", "upper_limits", "positive"), "bounds"),
    **dict.fromkeys(("nfolds", "foldid"), "cv"),
    **{"force_in": "include", "direction": "method", "scale": "standardize", "random_state": "seed"},
    **{"offset": "a term of the formula, as in y ~ . + offset(o)"},
    **{"exposure": "a term of the formula, as in y ~ . - t + offset(log(t))"},
    **{"alpha": "penalty (or, for glmnet's alpha, l1_ratio)", "lambda": "penalty", "sample_weight": "weights"},
}


def make_method(name: Any, options: dict[str, Any]) -> Method:
    """The named method with its own options."""
    if not isinstance(name, str) or name not in METHODS:
        synonym = _METHOD_SYNONYMS.get(str(name))
        hint = f" Here that is {synonym!r}." if synonym else did_you_mean(str(name), METHODS)
        raise SelectionError(f"method={name!r} is not known.{hint} The methods are {', '.join(METHODS)}.")
    own = METHODS[name].option_names()
    for option in options.keys() - own:
        takers = [other for other, method in METHODS.items() if option in method.option_names()]
        if takers:
            hint = f" It is an option of {', '.join(takers)}."
        elif option in _OPTION_SYNONYMS:
            hint = f" Here that is {_OPTION_SYNONYMS[option]}."
        else:
            hint = did_you_mean(option, [*own, *SHARED])
        raise SelectionError(f"method={name!r} has no option {option!r}.{hint} It takes {', '.join([*own, *SHARED])}.")
    return METHODS[name](**options)


def read_procedure(
    family: Family,
    method: Any,
    criterion: Any = None,
    rule: Any = "min",
    max_size: Any = None,
    convention: Any = "statsmodels",
    sigma2: Any = None,
    cv: Any = None,
    seed: Any = 0,
    **own: Any,
) -> Procedure:
    """The options as given. The criterion stays None if it is the data's to decide."""
    made, criterion = make_method(lowered(method), own), lowered(criterion)
    check_integer("seed", seed, 0)
    check_choice("convention", convention, CONVENTIONS)
    if max_size is not None:
        check_integer("max_size", max_size, 0)
        max_size = int(max_size)
    if sigma2 is not None:
        check_number("sigma2", sigma2, 0)
        sigma2 = float(sigma2)
    criterion = made.implied_criterion(criterion)
    if criterion is None and (cv is not None or rule == "1se"):
        criterion = "cv"
    check_criterion(made, family, criterion, rule)
    if cv is not None and "cv" not in made.criteria:
        raise SelectionError(f"method={made.name!r} has nothing for cv= to tune. Remove it; compare() gives its error.")
    return Procedure(made, Choice(criterion, rule, max_size), convention, sigma2, int(seed), validate=cv is not None)


def check_family(procedure: Procedure, family: Family) -> None:
    if family.is_gaussian:
        return
    if not procedure.method.any_family:
        raise least_squares_only(f"method={procedure.method.name!r}", family, 'Use method="ridge" or "elastic_net".')
    if procedure.choice.criterion in LEAST_SQUARES_CRITERIA:
        raise least_squares_only(f"criterion={procedure.choice.criterion!r}", family, 'Use "aic" or "bic".')
    if procedure.convention == "textbook":
        raise least_squares_only('convention="textbook"', family, "Leave it out.")
    if procedure.sigma2 is not None:
        raise least_squares_only("sigma2=", family, "Leave it out.")


def read_terms(given: Any, terms: Terms) -> Bools:
    names = as_items(given)
    for name in set(map(str, names)).difference(terms.names):
        raise SelectionError(
            f"{name!r} is not a term.{did_you_mean(name, terms.names)} Choose from {listing(terms.names)}."
        )
    return np.isin(terms.names, list(map(str, names)))


def lowered(name: Any) -> Any:
    return name.lower() if isinstance(name, str) else name


def check_criterion(method: Method, family: Family, criterion: Any, rule: Any) -> None:
    check_choice("rule", rule, ("min", "1se"))
    if criterion is not None and not (isinstance(criterion, str) and criterion in method.criteria):
        usable = [name for name in method.criteria if family.is_gaussian or name not in LEAST_SQUARES_CRITERIA]
        if isinstance(criterion, str) and criterion in _PREDICTION_SCORES:
            hint = " evaluate() scores the chosen model's predictions."
        else:
            hint = did_you_mean(str(criterion), usable)
        raise SelectionError(
            f"method={method.name!r} cannot choose by criterion={criterion!r}.{hint} "
            f"Use {', '.join(map(repr, usable))}."
        )
    if rule == "1se" and criterion != "cv":
        raise SelectionError(f'rule="1se" needs standard errors, which {criterion!r} lacks. Use criterion="cv".')
