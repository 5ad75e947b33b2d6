"""The jobs that are timed against peers, their targets, and how the answers are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .problems import diabetes, factors, hitters, outcomes, sparse


@dataclass(frozen=True)
class Job:
    family: str
    data: str
    make: Callable  # from a seed
    options: dict
    peers: tuple[str, ...]
    target: float | None  # None where under 10 ms is enough
    alone: float = 0  # the target on one thread


def _sparse(n, p, **options):
    return partial(sparse, n=n, p=p, **options)


def _hitters(seed):
    return hitters()


TALL, SQUARE, WIDE = _sparse(200_000, 100, noise=3), _sparse(2_000, 500, noise=3), _sparse(200, 5_000)
EVERY_SIZE, ONE_OPTIMUM = "best, every size", "best, one optimum"
BY_LIKELIHOOD = "best by likelihood, one optimum"
MEAN_TARGETS = {EVERY_SIZE: 20, ONE_OPTIMUM: 30, BY_LIKELIHOOD: 20}
_EVERY = {"method": "best", "all_sizes": True, "time_limit": None}
_ALL_MODELS = {"method": "average", "delta": None}
_LASSOS = ("LassoCV", "cv.glmnet")
_RIDGE = {"method": "ridge", "cv": "loo", "penalty": np.geomspace(1e2, 1e-6, 100).tolist()}


def _one(criterion):
    return {"method": "best", "criterion": criterion, "time_limit": None}


def _folds(method, **options):
    return {"method": method, "cv": "folds", **options}


def _glm(name, family, n, p, options, peers, target, remark="", **signals):
    make = partial(outcomes, n=n, p=p, family=family, **{"true": min(p // 2, 20), **signals})
    data = f"{'logistic' if family == 'binomial' else 'Poisson'}, {n:,} x {p:,}{remark}"
    return Job(name, data, make, {**options, "family": family}, peers, target)


GLM_JOBS = [
    *(
        _glm(
            BY_LIKELIHOOD,
            family,
            1000,
            p,
            _one(criterion),
            ("BranchGLM",),
            8,
            f"{remark}, {criterion.upper()}",
            **signals,
        )
        for family, p, criterion, remark, signals in [
            ("binomial", 40, "aic", "", {}),
            ("binomial", 40, "bic", "", {}),
            ("binomial", 50, "aic", "", {}),
            ("binomial", 50, "bic", "", {}),
            ("binomial", 30, "bic", ", weak signals", {"slope": 0.2}),
            ("poisson", 40, "aic", "", {}),
        ]
    ),
    *(
        _glm(f"{method}, AIC", family, 2000, 40, {"method": method, "criterion": "aic"}, (peer,), target)
        for method, peer, target in [
            ("forward", "BranchGLM", 10),
            ("backward", "BranchGLM", 10),
            ("hybrid", "step", 50),
        ]
        for family in ("binomial", "poisson")
    ),
    *(
        _glm("lasso, 10-fold", family, n, p, _folds("lasso"), ("cv.glmnet", "adelie"), target)
        for family, n, p, target in [
            ("binomial", 100_000, 100, 6),
            ("binomial", 2000, 500, 4),
            ("binomial", 200, 5000, 3),
            ("poisson", 2000, 500, 4),
        ]
    ),
]
JOBS = [
    *(
        Job(EVERY_SIZE, data, make, _EVERY, ("lmSubsets",), 8)
        for data, make in [
            ("1,000 x 40, independent, 20 true", _sparse(1000, 40, rho=0)),
            ("300 x 50, five latent factors", _sparse(300, 50, rho=0, true=10, latent=5)),
            ("500 x 50, AR(0.5), pure noise", _sparse(500, 50, true=0)),
            ("500 x 60, AR(0.8), 10 true", _sparse(500, 60, rho=0.8, true=10)),
            ("diabetes, 48 columns", lambda seed: diabetes(48)),
        ]
    ),
    *(
        Job(ONE_OPTIMUM, data, make, _one(criterion), ("lmSelect",), 5)
        for data, make, criterion in [
            ("1,000 x 100, independent, AIC", _sparse(1000, 100, rho=0, true=50), "aic"),
            ("1,000 x 100, AR(0.5), BIC", _sparse(1000, 100, true=50), "bic"),
            ("1,000 x 80, independent, noise sd 5, BIC", _sparse(1000, 80, rho=0, noise=5), "bic"),
            ("500 x 80, AR(0.8), BIC", _sparse(500, 80, rho=0.8, true=10), "bic"),
            ("diabetes, 64 columns, BIC", lambda seed: diabetes(64), "bic"),
        ]
    ),
    Job("best, every size, against leaps", "500 x 40", _sparse(500, 40, true=10), _EVERY, ("leaps",), 2),
    Job("average, every model", "200 x 14", _sparse(200, 14, true=5, noise=3), _ALL_MODELS, ("dredge",), 300),
    Job("average, every model", "200 x 20", _sparse(200, 20, true=8, noise=3), _ALL_MODELS, ("BAS",), 5),
    Job("forward", "200,000 x 100", TALL, {"method": "forward"}, ("leaps",), 10),
    Job("forward", "2,000 x 500", SQUARE, {"method": "forward"}, ("leaps",), 3),
    Job("backward", "2,000 x 500", SQUARE, {"method": "backward"}, ("leaps",), 5),
    Job("hybrid, AIC", "5,000 x 60", _sparse(5000, 60), {"method": "hybrid", "criterion": "aic"}, ("step",), 100),
    Job("lasso, 10-fold", "200,000 x 100", TALL, _folds("lasso"), _LASSOS, 15),
    Job("lasso, 10-fold", "2,000 x 500", SQUARE, _folds("lasso"), _LASSOS, 4),
    Job("lasso, 10-fold", "200 x 5,000", WIDE, _folds("lasso"), _LASSOS, 5),
    Job("elastic net, 10-fold", "2,000 x 500", SQUARE, _folds("elastic_net"), ("ElasticNetCV", "cv.glmnet"), 4, 2),
    Job("elastic net, 10-fold", "200 x 5,000", WIDE, _folds("elastic_net"), ("ElasticNetCV", "cv.glmnet"), 4, 2),
    Job("ridge, leave-one-out", "200,000 x 100", TALL, _RIDGE, ("RidgeCV",), 10),
    Job("ridge, leave-one-out", "2,000 x 500", SQUARE, _RIDGE, ("RidgeCV",), 10),
    Job("PCR, 10-fold, 30 components", "2,000 x 500", SQUARE, _folds("pcr", max_size=30), ("pls",), 10),
    Job("PCR, 10-fold, 30 components", "200 x 5,000", WIDE, _folds("pcr", max_size=30), ("pls",), 10),
    *(
        Job(
            "PLS, 10-fold, 30 components",
            f"{n:,} x {p:,}",
            _sparse(n, p, noise=3),
            _folds("pls", max_size=30),
            ("ikpls",),
            2,
        )
        for n, p in [(2000, 500), (1200, 700), (8000, 300)]
    ),
    Job(
        "group lasso, 10-fold",
        "2,000 x 500, in 100 factors",
        partial(factors, n=2000, count=100, levels=6),
        _folds("group_lasso"),
        ("grpreg", "adelie"),
        2,
    ),
    Job("relaxed lasso, 10-fold", "2,000 x 500", SQUARE, _folds("relaxed_lasso"), ("cv.glmnet",), 2),
    *(
        Job(f"{name}, 10-fold", data, make, _folds(method), (peer,), target)
        for name, method, peer, target in [
            ("MCP", "mcp", "cv.ncvreg", 5),
            ("SCAD", "scad", "cv.ncvreg", 5),
            ("adaptive lasso", "adaptive_lasso", "cv.glmnet twice", 3),
        ]
        for data, make in [("2,000 x 500", SQUARE), ("200 x 5,000", WIDE)]
    ),
    *GLM_JOBS,
    Job("forward", "Hitters", _hitters, {"method": "forward"}, ("leaps",), None),
    Job("best, small", "Hitters", _hitters, {"method": "best"}, ("leaps",), None),
    Job("lasso, 10-fold", "Hitters", _hitters, _folds("lasso"), ("cv.glmnet",), None),
]


def disagreement(peer, answer, fit, frame):
    """The largest relative difference from the peer's answer, and how large it may be."""
    path, allowed = fit.path, 1e-7
    if peer in ("lmSubsets", "leaps"):
        ours = path.sort_values("model_size")["rss"][1:]
    elif peer in ("lmSelect", "step"):
        ours = fit.deviance
    elif peer == "BranchGLM":  # its stepwise searches stop at the criterion's first rise
        values = path[fit.criterion].to_numpy()
        ours = values.min() if fit.method == "best" else values[np.argmax(np.diff(values, append=np.inf) > 0)]
    elif peer in ("dredge", "BAS"):
        ours = fit.importance
    elif peer == "cv.glmnet twice":  # its first stage is tuned otherwise, so the two only estimate the same error
        ours, allowed = path["cv"].min(), np.inf
    elif peer == "RidgeCV":
        ours = path["cv"].min()
    elif peer in ("pls", "ikpls"):
        ours = path["cv"][1:]
    else:  # the deviance at the peer's chosen penalty. The peers stop at looser tolerances than regselect's
        from regselect import select

        penalty, answer, allowed, options = answer[0], answer[1], 5e-2, {"method": fit.method, "family": fit.family}
        if fit.method == "relaxed_lasso":
            options["gamma"] = 1
        if fit.method == "elastic_net" and peer == "cv.glmnet":
            l1, l2 = penalty / 2, penalty / 2 / frame["y"].std(ddof=0)
            penalty, options["l1_ratio"] = l1 + l2, l1 / (l1 + l2)
        ours = select("y ~ .", frame, penalty=penalty, **options).deviance
    return float(np.max(np.abs(np.asarray(ours) / answer - 1))), allowed
