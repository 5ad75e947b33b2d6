import math

import numpy as np
import pandas as pd
import pytest

from regselect import SelectionError, select
from regselect.design.formula import parse

from ..helpers import close, mixed, numeric, refitted, same_fit

AWKWARD = [
    "C",
    "I",
    "Q",
    "np",
    "class",
    "Intercept",
    "2019",
    0,
    "身長（cm）",
    "ｘ１",
    "x1",
    "log",
    "a:b",
    "",
    "a`b",
    "1/0",
]


def full(formula, frame, **options):
    fit = select(formula, frame, **{"criterion": "aic", **options})
    return fit.choose(size=int(fit.path["model_size"].max()))


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", "a b c"),
        ("y ~ . - a", "b c"),
        ("y ~ .^2", "a b c a:b a:c b:c"),
        ("y ~ .**2 - a:b", "a b c a:c b:c"),
        ("y ~ .^9", "a b c a:b a:c b:c a:b:c"),
        ("y ~ (. - a) * b", "b c c:b"),
        ("y ~ .:a", "a b:a c:a"),
        ("y ~ a:b + b:a + c", "c a:b"),
        ("y ~ a / b", "a a:b"),
        ("y ~ a + Q('a') + `a`", "a"),
        ("log(y) ~ .", "a b c"),
        ("I(y / a) ~ .", "b c"),
        ("y ~\n  a +\n  b", "a b"),
        ("y ~ 1", ""),
    ],
)
def test_formulas_expand_to_the_terms_of_r(formula, terms):
    assert [":".join(term) for term in parse(formula, dict.fromkeys("abcy", 0), {}).terms] == terms.split()


@pytest.mark.parametrize("formula", ["y ~ 0 + .", "y ~ . - 1", "y ~ -1 + x0 + x1 + x2 + g"])
def test_the_intercept_can_be_left_out(formula):
    frame = mixed().drop(columns="h")
    fit = full(formula, frame)
    expected = refitted(fit, frame)
    assert fit.params.to_dict() == pytest.approx(expected.params.to_dict())
    close([fit.aic, fit.bic], [expected.aic, expected.bic])
    close(fit.predict(frame, "prediction")["upper"], expected.get_prediction().summary_frame()["obs_ci_upper"])


@pytest.mark.parametrize(
    "term",
    [
        "log(k)", "log(k, 2)", "log(k, base=10)", "exp(x0)", "sqrt(k)", "I(k^2)", "log(k**7)", "np.abs(x0)",
        "factor(k)",
        "as.factor(k)", "factor(g, levels=c('c', 'a', 'b'))", "C(g, Sum)", "C(g, Treatment('b'))", "poly(x0, 3)",
        "poly(x0, 2, raw=TRUE)", "poly(x0, 2) * g", "bs(x0, df=5)", "cr(x0, df=3, constraints='center')", "center(x0)",
        "I(standardize(log(k))^2)", "ifelse(x0 > 0, x1, 0)", "I(x0 > 0)", "x0 + x0:g", "g:h", "I(g == 'a')",
    ],
)  # fmt: skip
def test_a_term_gives_the_fit_of_its_written_formula_and_predicts_one_row(term):
    frame = mixed().assign(k=np.tile(np.array([20, 30, 50], dtype=np.int32), 30))
    fit = full(f"y ~ x2 + {term}", frame)
    expected = refitted(fit, frame)
    close(fit.fittedvalues, expected.fittedvalues, 1e-6, 1e-8)
    close(np.sort(fit.params), np.sort(expected.params), 1e-6)
    close(fit.predict(frame.iloc[[7]]), fit.fittedvalues[[7]])
    close(full(fit.formula, frame).rss, fit.rss)


def test_poly_is_that_of_r(hitters, r):
    close(full("Salary ~ poly(Years, 3)", hitters).params, r["poly"])


def test_the_users_names_work_but_do_not_hide_built_in_functions():
    frame, power, C, log = numeric().assign(x1=lambda d: d["x1"].abs()), 3, 1.0, math.log  # noqa: F841

    def bend(x, k):
        return x**k

    fit = select("y ~ bend(x0, power) + log(x1) + C(x2 > 0)", frame, include=["bend(x0, power)", "log(x1)", "C(x2>0)"])
    expected = frame.assign(a=frame["x0"] ** 3, b=np.log(frame["x1"]), c=frame["x2"] > 0)
    close(fit.params, full("y ~ a + b + c", expected).params)
    close(refitted(fit, frame, bend=bend).ssr, fit.rss)


@pytest.mark.parametrize("spelling", ["Sepal.Length + `Lot Area`", 'Q("Sepal.Length") + Q("Lot Area")', "."])
def test_dotted_and_spaced_names_are_columns(spelling):
    frame = numeric(p=2).set_axis(["Sepal.Length", "Lot Area", "sale.price"], axis=1)
    fit = select(f"sale.price ~ {spelling}", frame, include="Lot Area")
    assert fit.terms == list(fit.params.index[1:]) == ["Sepal.Length", "Lot Area"]
    assert full("sale.price ~ exp(Sepal.Length) + I(`Lot Area`^2)", frame).terms == [
        "exp(Sepal.Length)",
        "I(`Lot Area` ** 2)",
    ]


def check_names_survive(names):
    frame = numeric(n=120, p=len(names))
    frame["x1"] = np.where(frame["x1"] > 0, "up", "down")
    renamed = frame.set_axis([*names, "y"], axis=1)
    fit, expected = full("y ~ .", renamed), full("y ~ .", frame)
    assert fit.terms == [str(name) for name in names]
    assert fit.params.index.is_unique
    close(fit.params, expected.params)
    close(fit.predict(renamed), expected.fittedvalues)
    close(refitted(fit, renamed).ssr, expected.rss)
    same_fit(full(fit.formula, renamed), fit)


def test_awkward_names_work_and_are_never_run():
    check_names_survive(AWKWARD)


@pytest.mark.parametrize("seed", range(40))
def test_any_column_names_survive_the_dot_and_the_written_formula(seed):
    rng, pieces = np.random.default_rng(seed), [*"ab1 .+-~^:*/()[]'\"`\\#%$\n\t,=é円", "if", "None", "Q", "np"]
    names = {"".join(rng.choice(pieces, rng.integers(1, 5))) for _ in range(6)} | {"Q"} if seed % 4 == 0 else set()
    check_names_survive(sorted(names | {"".join(rng.choice(pieces, rng.integers(1, 5))) for _ in range(6)}))


@pytest.mark.parametrize("seed", range(8))
def test_malformed_formulas_raise_only_selection_errors(seed):
    rng, frame = np.random.default_rng(seed), mixed()
    tokens = [
        *"yg.+-*:/^~()[],012'`#$|= ",
        "x0",
        "x1",
        "**",
        "log(",
        "C(",
        "I(",
        "poly(",
        "Q(",
        "bs(",
        "np.",
        "2.5",
        "{",
    ]
    refused = 0
    for _ in range(300):
        try:
            select("y ~ " * (rng.random() < 0.8) + "".join(rng.choice(tokens, rng.integers(0, 7))), frame)
        except SelectionError:
            refused += 1
    assert 150 < refused < 300


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Salary ~ . - Hitz", "no column 'Hitz'. Did you mean 'Hits'"),
        ("salary ~ .", "Did you mean 'Salary'"),
        ("Salary ~ log(Yeers)", "Did you mean 'Years'"),
        ("Salary ~ lgo(Years)", r"lgo\(\), which is not defined"),
        ("Salary ~ Hits + Salary", "both sides"),
        ("log(Salary) ~ Hits + I(Salary^2)", "both sides"),
        ("League ~ Hits", "not numeric"),
        ("Hits + Runs ~ Years", "one response"),
        ("Hits", "no response"),
        ("Salary ~ At Bat", "backticks"),
        ("Salary ~ log(HmRun)", r"log\(HmRun\) is infinite or undefined in 10 rows"),
        ("Salary ~ poly(League == 'A', 2)", "distinct values"),
        ("Salary ~ C(League, Treatment('X'))", "does not suit its levels"),
        ("Salary ~ 0 + League + Division", "depend on whether League is in the model.*Keep the intercept"),
        ("Salary ~ Hits:League + Hits:Division", "Add Hits to the formula"),
    ],
)
def test_mistakes_name_their_cause(hitters, formula, message):
    with pytest.raises(SelectionError, match=message):
        select(formula, hitters)


def test_duplicate_column_names_are_refused():
    with pytest.raises(SelectionError, match="More than one column is named 'x'"):
        select("y ~ .", numeric(p=2).set_axis(["x", "x", "y"], axis=1))


def test_thousands_of_terms_work_as_a_dot_or_written_out():
    frame = numeric(n=30, p=20_000, rho=0, true=1, noise=0.1)
    for right in (".", " + ".join(frame.columns[:3000])):
        assert select(f"y ~ {right}", frame, max_size=1, criterion="bic").terms == ["x0"]


def test_an_expansion_past_the_limit_is_refused_before_it_is_built():
    levels = pd.DataFrame({name: np.arange(400) % 100 for name in "abc"}).astype("category").assign(y=np.arange(400))
    for formula, frame in [("y ~ .^3", numeric(n=5, p=500)), ("y ~ .*.*.", numeric(n=5, p=200)), ("y ~ a:b:c", levels)]:
        with pytest.raises(SelectionError, match="limit is 200,000"):
            select(formula, frame)


@pytest.mark.parametrize("term", ["g * x0", "C(g, Sum)", "g * h"])
def test_single_dummies_have_a_formula_too(term):
    frame = mixed()
    fit = select(f"y ~ x1 + {term}", frame, split_factors=True)
    for size in fit.path["model_size"]:
        close(refitted(fit.choose(size=size), frame).params, fit.choose(size=size).params, 1e-7)
