"""Data in every family, and statsmodels' own answers for them."""

import warnings
from copy import copy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
from scipy.optimize import minimize_scalar
from scipy.special import expit

from ..helpers import mixed

PROBIT = sm.families.Binomial(sm.families.links.Probit())
FAMILIES = ["binomial", "probit", "poisson", "negative_binomial", "gamma"]


def option(family):
    return PROBIT if family == "probit" else family


def in_statsmodels(family, theta=None):
    if family == "negative_binomial":
        return sm.families.NegativeBinomial(alpha=1 / theta)
    gamma = sm.families.Gamma(sm.families.links.Log())
    return {"binomial": sm.families.Binomial(), "probit": PROBIT, "poisson": sm.families.Poisson()}.get(family, gamma)


def draw(rng, family, linear):
    if family in ("binomial", "probit"):
        return (rng.random(len(linear)) < expit(linear)) * 1.0
    mean = np.exp(linear / 2 + 0.5) * (1 if family == "poisson" else rng.gamma(2, 0.5, len(linear)))
    return mean if family == "gamma" else rng.poisson(mean) * 1.0


def effective(weights):
    """Sampling weights that already sum to their effective sample size, so that they are used as they are."""
    return weights * weights.sum() / (weights @ weights)


def outcomes(family, seed=0, n=120):
    """The columns of `mixed`, a response y in the family, an offset o and weights w."""
    rng, frame = np.random.default_rng([seed, 3]), mixed(seed, n)
    offset = rng.uniform(-0.5, 0.5, n)
    linear = frame["x0"] - 0.7 * frame["x1"] + (frame["g"] == "b") + offset
    return frame.assign(y=draw(rng, family, linear.to_numpy()), o=offset, w=effective(rng.uniform(0.5, 3, n)))


def awkward(family, seed):
    """A small problem with some of: interactions, an alias, near-collinearity, separation, an offset and weights."""
    rng = np.random.default_rng([seed, 4])
    frame = outcomes(family, seed, int(rng.integers(50, 110)))
    frame["total"], frame["is_b"] = frame["x0"] + frame["x1"], (frame["g"] == "b") * 1.0
    frame["twin"] = frame["x0"] + 10.0 ** rng.integers(-6, -1) * rng.standard_normal(len(frame))
    frame["rare"] = (frame["y"] == frame["y"].min()) & (rng.random(len(frame)) < 0.4) | (
        frame.index == frame["y"].idxmin()
    )
    frame["tell"] = frame["y"] + rng.uniform(0, 1.05, len(frame))
    extras = [["total"], ["twin"], ["is_b"], ["rare"], ["x1:g"], ["tell"], ["x2"]]
    terms = ["x0", "x1", "g", *(term for i in sorted(rng.permutation(7)[:2]) for term in extras[i])]
    frame["o"] *= seed % 2
    frame["w"] **= seed // 2 % 2
    return frame, terms, [str(rng.choice(terms[:3]))] * (rng.random() < 0.3)


def reference(frame, terms, family):
    """The fit of y on the terms, with the offset o and the weights w. Theta is found by a search over fits."""
    X = np.asarray(patsy.dmatrix(" + ".join(["1", *terms]), frame))
    U, singular, _ = np.linalg.svd(X, full_matrices=False)
    basis, y, w = U[:, singular > 1e-11 * singular[0]], frame["y"].to_numpy(), frame["w"].to_numpy()

    def fit(theta=None):
        with warnings.catch_warnings(action="ignore"):
            model = sm.GLM(y, basis, copy(in_statsmodels(family, theta)), frame["o"].to_numpy(), var_weights=w)
            # Under separation a mean can be zero, whose log older statsmodels takes.
            loglike_obs = model.family.loglike_obs
            model.family.loglike_obs = lambda y, mean, *rest: loglike_obs(y, np.maximum(mean, 1e-300), *rest)
            found = model.fit(tol=1e-12, maxiter=50)
            if found.converged and np.abs(found.params).max() < 1e6:
                return found
            # Its IRLS takes whole steps, and so can diverge. Its gradient methods search along each.
            return model.fit(np.zeros(basis.shape[1]), 5000, "bfgs", gtol=1e-11, scale=1.0)

    theta = None
    if family == "negative_binomial":
        theta = np.exp(minimize_scalar(lambda x: -fit(np.exp(x)).llf, bounds=(-4, 14), options={"xatol": 1e-5}).x)
    found = fit(theta)
    llf = found.family.loglike(y, found.mu, w, scale=found.deviance / len(y) if family == "gamma" else 1.0)
    size, k = basis.shape[1] - 1, basis.shape[1] + (theta is not None)
    aic, bic = 2 * k - 2 * llf, np.log(len(y)) * k - 2 * llf
    return SimpleNamespace(size=size, llf=llf, deviance=found.deviance, theta=theta, aic=aic, bic=bic, mean=found.mu)


def formula(terms):
    return f"y ~ {' + '.join(terms)} + offset(o)"


def frame_of(problem):
    """One of R's problems."""
    return pd.DataFrame(problem["X"]).add_prefix("x").assign(y=problem["y"], o=problem["o"], w=problem["w"])
