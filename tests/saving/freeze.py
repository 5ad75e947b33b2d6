"""Saves every kind of result, and what each then answers, for later versions to open.

Run it once for each format, with the oldest supported libraries: python tests/saving/freeze.py FORMAT
"""

import gzip
import itertools
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

from regselect import compare, select
from regselect.datasets import load_credit
from regselect.sklearn import SelectionClassifier, SelectionRegressor

METHODS = "best forward backward hybrid ridge lasso elastic_net group_lasso relaxed_lasso pcr pls".split()  # noqa: SIM905
PLAIN = "Balance ~ Income + log(Limit) + Student * Cards + Ethnicity"
TRANSFORMS = [
    "poly(Income, 2) + poly(Cards, 2, raw=TRUE) + bs(Limit, df=4) + center(Age) + C(Ethnicity, Sum)",
    "scale(Income) + standardize(Limit, ddof=degree) + I(scale(center(Rating), FALSE)^2) + scale(Cards, rescale=F)",
    "cr(Income, df=3, constraints='center') + cc(Limit, df=3, constraints='center') + cr(Rating, df=3)",
    "te(cr(Income, df=3), cc(Limit, df=2), constraints='center') + factor(Married, levels=c('Yes', 'No'))",
    "opened + I(opened.dt.hour < 12) + np.sqrt(Limit) + I(Age.fillna(0)) + I((Cards > 2) & (Income > 40))",
]
LATER = "ns(Income, df=3) + cut(Limit, 3) + relevel(Ethnicity, 'Asian') + lag(Rating) + offset(Cards) + is.na(Age)"


def frame():
    rows = load_credit()[:60]
    opened = pd.date_range("2020", periods=60, freq="7h", tz="Asia/Tokyo")
    return rows.assign(Age=rows["Age"].where(rows.index % 7 > 0), opened=opened)


def make(version):
    data, degree = frame(), 1  # noqa: F841
    made = {method: select(PLAIN, data, method, cv=3, weights="Education") for method in METHODS}
    for i, terms in enumerate(TRANSFORMS + [LATER] * (version > 1)):
        made[f"transforms {i}"] = select(f"Balance ~ {terms}", data, missing="indicator", include=".")
    with warnings.catch_warnings(action="ignore"):
        made["cut short"] = select("Balance ~ . - opened", data, "best", time_limit=0)
    made["runners-up"] = select(PLAIN, data, "best", nbest=2, convention="textbook", cv=np.arange(60) % 3)
    made["split"] = select("Balance ~ poly(Income, 2) + Ethnicity * Cards", data, split_factors=True, criterion="aic")
    made["tests"] = select(PLAIN, data, "backward", p_remove=0.2, include="Cards", max_size=6)
    made["one penalty"] = select(PLAIN, data, "lasso", penalty=5)
    made["chosen"] = select(PLAIN, data, "lasso", cv=[(np.arange(40), np.arange(40, 60))]).choose(penalty=3)
    made["no rows"] = select(PLAIN, data, "pls", max_size=4).remove_data()
    made["no intercept"] = select("Balance ~ 0 + Income + Limit + Cards", data, "ridge", cv="loo")
    if version > 1:
        made["average"] = select(PLAIN, data, "average", criterion="aicc")
        made["by hand"] = made["average"].choose(terms=made["average"].path["terms"][1])
    if version > 2:
        data = data.assign(Balance=data["Balance"] + 1)
        probit = sm.families.Binomial(sm.families.links.Probit())
        made["binomial"] = select("Married ~ Income + Cards * Student", data, "average", family="binomial")
        made["probit"] = select("cbind(Cards, Education) ~ Income + Limit", data, "best", family=probit, cv=3)
        made["poisson"] = select("Cards ~ Income + Limit + offset(log(Education))", data, "lasso", family="poisson")
        made["counts"] = select(PLAIN, data, "hybrid", family="negative_binomial", weights="Cards")
        made["gamma"] = select(PLAIN, data, "ridge", family="gamma", penalty=[0.1, 1], cv=3)
        limits = {"penalty_factor": {"Income": 2}, "bounds": {"Cards": (0, None)}, "cv": 3}
        made["ratios"] = select(PLAIN, data, "elastic_net", l1_ratio=[0.5, 1], penalty=[1, 10], **limits)
        made["folded"] = select(PLAIN, data, "scad", penalty=20, **limits)
        made["groups"] = select(PLAIN, data, "adaptive_lasso", groups="Education", **limits)
        made["worked out"] = select(PLAIN.replace("Balance", "log(Balance)"), data, "pcr", cv=3).remove_data()
        made["evaluation"] = made["probit"].evaluate(data)
        made["classifier"] = SelectionClassifier(criterion="aic").fit(
            data[["Income", "Limit", "Student"]], data["Married"]
        )
        families = [
            "binomial",
            probit,
            "poisson",
            "negative_binomial",
            sm.families.NegativeBinomial(alpha=0.5),
            "gamma",
        ]
        for (i, family), method in itertools.product(enumerate(families), ["forward", "average", "elastic_net"]):
            response = "Married" if i < 2 else "Cards"
            made[f"family {i} {method}"] = select(
                f"{response} ~ Income + Limit + Student", data, method, family=family, include="Income"
            )
        with warnings.catch_warnings(action="ignore"):
            made["separated"] = select("I(Cards > 4) ~ Income + Ethnicity", data, family="binomial", include=".")
        made["clusters"] = select(PLAIN, data, groups="Education", include="Income")
        made["fixed effects"] = select(
            "Balance ~ Income + Limit + Ethnicity", data, groups="Ethnicity", include="Ethnicity"
        )
        made["sampled"] = select("Married ~ Income + Limit", data, family="binomial", weights="Income", include="Limit")
        made["overfitted"] = select("Balance ~ (Income + Limit + Cards + Rating + Student)^2", data)
        made["repeated"] = select(PLAIN, data, cv=[(np.arange(40), np.arange(40, 60))] * 2)
    made["comparison"] = compare(PLAIN, data, ["forward", "pcr"], cv=3)
    made["stability"] = made["tests"].stability(10)
    made["estimator"] = SelectionRegressor("lasso", cv=3).fit(data[["Income", "Limit", "Student"]], data["Balance"])
    return made


def answers(name, saved):
    """What a user can read from a result, as plain values."""
    data = frame()

    def plain(table):
        table = pd.DataFrame(table)
        return {
            "index": table.index.tolist(),
            **{str(x): table[x].tolist() for x in table if x not in ("aicc", "ebic")},
        }

    if name == "comparison":
        return {"table": plain(saved.table), "text": str(saved), "params": plain(saved.fits["pcr"].params)}
    if name == "stability":
        return {"frequency": plain(saved.frequency), "models": plain(saved.models), "text": str(saved)}
    if name == "estimator":
        X = data[["Income", "Limit", "Student"]]
        return {
            "predict": saved.predict(X).tolist(),
            "coef": saved.coef_.tolist(),
            "kept": saved.get_support().tolist(),
        }
    if name == "evaluation":
        return {"text": str(saved), **{x: plain(getattr(saved, x)) for x in ("scores", "predictions", "path")}}
    if name == "worked out":
        return {
            "predict": plain(saved.predict(data, "prediction", which="original")),
            "project": plain(saved.project(data)),
        }
    if name == "classifier":
        X = data[["Income", "Limit", "Student"]]
        return {"predict": saved.predict(X).tolist(), "chances": saved.predict_proba(X)[:, 1].tolist()}
    is_squares = hasattr(saved, "rss")
    scalars = ["method", "criterion", "terms", "size", "penalty", "nobs", "llf", "notes"]
    found = {x: getattr(saved, x) for x in scalars + (["rss"] if is_squares else ["family", "deviance", "theta"])}
    interval = saved.formula and ("prediction" if is_squares else "confidence")
    found.update({x: plain(getattr(saved, x)) for x in ("params", "path", "coef_path")})
    found["predict"] = plain(saved.predict(data.assign(Income=data["Income"] * 1.3), interval))
    found["overview"] = str(saved).split("\n\n")[0]
    if saved.method in ("pcr", "pls"):
        found.update(loadings=plain(saved.loadings), variance=plain(saved.variance_explained))
    if name not in ("no rows", "cut short"):
        found["resid"] = plain(saved.resid)
        found["statsmodels"] = sorted(np.asarray(saved.to_statsmodels().params).tolist())
    if name in (*METHODS, "probit", "poisson", "ratios", "groups"):
        found["1se"] = plain(saved.choose(rule="1se").params)
    if name == "average":
        found.update(bse=plain(saved.bse), importance=plain(saved.importance))
    if name == "tests":
        found["inference"] = plain(saved.inference()["coef"])
    return found


if __name__ == "__main__":
    results = make(int(sys.argv[1]))
    frozen = {name: (pickle.dumps(saved, protocol=4), answers(name, saved)) for name, saved in results.items()}
    path = Path(__file__).parent / "frozen" / f"format_{sys.argv[1]}.pickle.gz"
    path.write_bytes(gzip.compress(pickle.dumps(frozen, protocol=4), mtime=0))
