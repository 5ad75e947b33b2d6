"""Seeded draws of a method, a family, awkward data, and which side of each switch by size the code is on."""

import contextlib
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

from regselect import select

SUBSETS = ["best", "forward", "backward", "hybrid"]
PENALISED = ["ridge", "lasso", "elastic_net", "group_lasso", "relaxed_lasso", "adaptive_lasso", "mcp", "scad"]
COMPONENTS = ["pcr", "pls"]
FAMILIES = {
    "gaussian": "gaussian",
    "binomial": "binomial",
    "trials": "binomial",
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "poisson": "poisson",
    "negative_binomial": "negative_binomial",
    "fixed_theta": sm.families.NegativeBinomial(alpha=0.5),
    "gamma": "gamma",
}
# Each threshold on the size of a job, with a value that sends a small job down the other route.
SWITCHES = {
    "regselect.data.sample.CHUNK": 64,
    "regselect.design.builder.MANY": 1,
    "regselect.design.table.BLOCK_ROWS": 8,
    "regselect.linalg.levels.MANY": 1,
    "regselect.linalg.moments.PIECE": 64,
    "regselect.linalg.qr.MANY": 0,
    "regselect.linalg.qr.PANELS_TO_ADD": 1,
    "regselect.linalg.qr.PANELS_TO_WALK": 1,
    "regselect.linalg.scanning.RARE": 1.0,
    "regselect.linalg.scanning.TILE": 1,
    "regselect.linalg.standardised.LANCZOS_COLUMNS": 1,
    "regselect.linalg.terms.WIDE": 1,
    "regselect.linalg.tiles.WORTHWHILE": 1,
    "regselect.methods.penalised.confirm.MOST_NUMBERS": 0,
    "regselect.methods.penalised.group.WIDE": 1,
    "regselect.methods.penalised.irls.SLICE": 1,
    "regselect.methods.penalised.solver.SLICE": 1,
    "regselect.methods.penalised.traces.MANY_COLUMNS": 0,
    "regselect.methods.penalised.working_sets.FIRST_GROUPS": 3,
    "regselect.methods.subset.branches.CHEAP_ENUMERATION": 0,
    "regselect.methods.subset.branches.WIDE_TERM": 1,
    "regselect.models.clusters.BLOCK": 1,
    "regselect.models.fitting.MOST_COLUMNS": 2,
    "regselect.models.fitting.MOST_NUMBERS": 0,
    "regselect.models.fitting.PANEL": 2,
    "regselect.tuning.procedure.HEAVY_COLUMNS": 1,
    "regselect.tuning.result.LARGE": 0,
    "regselect.tuning.validation.MOST_SHARED": 0,
}


@dataclass(frozen=True)
class Case:
    family: str
    method: str
    terms: list
    frame: pd.DataFrame = field(repr=False)  # with the response y, trials m, offset o, weights w, groups and folds
    options: dict
    features: frozenset
    switches: tuple

    @property
    def right_side(self):
        return " + ".join(["0"] * ("no intercept" in self.features) + self.terms)

    @property
    def formula(self):
        response = "cbind(y, m - y)" if self.family == "trials" else "y"
        return f"{response} ~ {self.right_side}" + " + offset(o)" * ("offset" in self.features)

    @property
    def numbers(self):
        return [name for name in self.terms if name.startswith("x") and ":" not in name]

    def on(self, frame):
        return replace(self, frame=frame)

    def select(self, **options):
        options = self.options | options
        return select(self.formula, self.frame, self.method, family=FAMILIES[self.family], progress=False, **options)

    @contextlib.contextmanager
    def as_if_large(self):
        with contextlib.ExitStack() as stack:
            for name in self.switches:
                stack.enter_context(mock.patch(name, SWITCHES[name]))
            yield


def draw(seed):
    rng = np.random.default_rng([seed, 22])
    method = str(rng.choice([*SUBSETS, "average", *PENALISED, *COMPONENTS]))
    family = "gaussian" if method in COMPONENTS or rng.random() < 0.15 else str(rng.choice(list(FAMILIES)))
    chances = {
        "counted weights": 0.2,
        "relative weights": 0.25,
        "offset": 0.35,
        "groups": 0.3,
        "include": 0.35,
        "bounds": 0.3 * (method in PENALISED and method != "group_lasso"),
        "factors": 0.2 * (method in PENALISED),
        "rare level": 0.3,
        "separation": 0.3 * (family not in ("gaussian", "gamma")),
        "far row": 0.25,
        "interaction": 0.2,
        "twin": 0.12,
        "strong": 0.2,
        "few events": 0.12 * (family not in ("gaussian", "gamma")),
        "defaults": 0.2,
        "no intercept": 0.08,
        "wide": 0.15 * (method not in ("best", "backward", "average")),
    }
    features = {name for name, chance in chances.items() if rng.random() < chance}
    if "counted weights" in features:
        features.discard("relative weights")
    frame = _frame(rng, family, features)
    terms = [name for name in frame if name.startswith("x")]
    terms += ["g"] * ("no intercept" not in features)
    terms += ["x1:g"] * ("interaction" in features and "g" in terms) + ["flag"] * ("separation" in features)
    switches = tuple(name for name in SWITCHES if rng.random() < 0.5)
    if method in ("mcp", "scad"):  # they are not convex, so the order in which columns are tried is part of the method
        switches = tuple(name for name in switches if not name.endswith("FIRST_GROUPS"))
    return Case(family, method, terms, frame, _options(rng, method, terms, features), frozenset(features), switches)


def _frame(rng, family, features):
    n, p = (int(rng.integers(36, 50)), 55) if "wide" in features else (int(rng.integers(60, 160)), 4)
    frame = pd.DataFrame(rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))).add_prefix("x")
    if "twin" in features:
        frame["x3"] = frame["x1"] + 10 ** rng.uniform(-4, -1) * rng.normal(size=n)
    frame["g"] = rng.permutation(np.resize(list("abc"), n))
    if "rare level" in features:
        frame.loc[rng.choice(n, int(rng.integers(1, 4)), replace=False), "g"] = rng.choice(["Z", "d"])
    frame["o"] = rng.normal(size=n) * 0.5 * ("offset" in features)
    frame["m"] = rng.integers(1, 9, n) if family == "trials" else 1
    frame["w"] = rng.integers(1, 5, n) if "counted weights" in features else rng.lognormal(0, 0.5, n)
    frame["group"] = rng.permutation(np.arange(n) % int(rng.integers(8, 30)))
    frame["fold"] = frame["group"] % 4
    if "far row" in features:  # on the side where a mean is all but zero, if the family has one
        frame.loc[0, "x0"] = -(10 ** rng.uniform(1, 1.3 if family == "gamma" else 4))

    linear = (frame["x0"] - 0.7 * frame["x1"] + (frame["g"] == "b") + frame["o"]).to_numpy()
    linear = linear * (6 if "strong" in features else 1) - 3 * ("few events" in features)
    if family == "gaussian":
        y = linear + rng.normal(size=n)
    elif family in ("binomial", "trials", "probit"):
        y = rng.binomial(frame["m"], expit(linear))
    else:
        mean = np.exp(linear / 2 + 0.5) * (1 if family == "poisson" else rng.gamma(2, 0.5, n))
        y = mean if family == "gamma" else rng.poisson(mean)
    frame["y"] = y * 1.0
    frame["flag"] = (frame["y"] == 0) * (rng.random(n) < 0.5) * 1.0
    frame.loc[frame["y"].idxmin(), "flag"] = 1.0
    return frame


def _options(rng, method, terms, features):
    options = {}
    if features & {"counted weights", "relative weights"}:
        options["weights"] = "w"
    if "groups" in features:
        options["groups"] = "group"
    if "include" in features:
        options["include"] = str(rng.choice([name for name in terms if name in ("x0", "x2", "g", "flag")]))
    if "bounds" in features:
        options["bounds"] = (0, None) if rng.random() < 0.5 else {"x0": (None, 0.3), "x1": (-0.2, 0.1)}
    if "factors" in features:
        options["penalty_factor"] = {"x1": 3, "x3": 0.3}
    if method == "hybrid" and "wide" not in features and rng.random() < 0.5:
        options["start"] = "full"
    if method == "elastic_net":
        options["l1_ratio"] = float(rng.choice([0.2, 0.5, 0.9]))

    if "defaults" in features:
        return options
    needs_folds = method in ("group_lasso", "relaxed_lasso", "pls") or "wide" in features
    if method != "average" and (needs_folds or rng.random() < 0.5):
        return options | {"cv": "fold"}  # seeded folds would follow the order of the rows
    return options | {"criterion": str(rng.choice(["aic", "bic", "aicc"]))}
