"""The methods. Each turns a factor into a path; a new one takes a class and a line in this table."""

from dataclasses import fields
from typing import Any

from ..errors import SelectionError, did_you_mean
from .base import Goal, Method
from .best import Best
from .components import PCR, PLS
from .group import GroupLasso
from .lasso import ElasticNet, Lasso, RelaxedLasso
from .ridge import Ridge
from .stepwise import Backward, Forward, Hybrid

__all__ = ["METHODS", "Goal", "Method", "make_method"]

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        Best,
        Forward,
        Backward,
        Hybrid,
        Ridge,
        Lasso,
        ElasticNet,
        GroupLasso,
        RelaxedLasso,
        PCR,
        PLS,
    )
}

# What leaps, step, glmnet, pls and scikit-learn call the same things.
_METHOD_SYNONYMS = {
    "exhaustive": "best",
    "both": "hybrid",
    "stepwise": "hybrid",
    "seqrep": "hybrid",
    "plsr": "pls",
}
_OPTION_SYNONYMS = {
    "nvmax": "max_size",
    "ncomp": "max_size",
    "n_components": "max_size",
    "force_in": "include",
    "direction": "method",
    "alpha": "penalty (or, for glmnet's alpha, l1_ratio)",
    "lambda": "penalty",
    "nfolds": "cv",
    "foldid": "cv",
    "scale": "standardize",
    "random_state": "seed",
    "sample_weight": "weights",
}


def make_method(name: Any, options: dict[str, Any], shared: tuple[str, ...] = ()) -> Method:
    """The named method with its own options. `shared` lists the caller's options, for error messages."""
    if not isinstance(name, str) or name not in METHODS:
        synonym = _METHOD_SYNONYMS.get(str(name))
        hint = f" Here that is {synonym!r}." if synonym else did_you_mean(str(name), METHODS)
        raise SelectionError(f"method={name!r} is not known.{hint} The methods are {', '.join(METHODS)}.")
    own = _options(METHODS[name])
    for option in options.keys() - own:
        takers = [other for other, method in METHODS.items() if option in _options(method)]
        if takers:
            hint = f" It is an option of {', '.join(takers)}."
        elif option in _OPTION_SYNONYMS:
            hint = f" Here that is {_OPTION_SYNONYMS[option]}."
        else:
            hint = did_you_mean(option, [*own, *shared])
        raise SelectionError(f"method={name!r} has no option {option!r}.{hint} It takes {', '.join([*own, *shared])}.")
    return METHODS[name](**options)


def _options(method: type[Method]) -> list[str]:
    return [option.name for option in fields(method)]
