"""Best subset where no proof is in reach."""

import itertools

import numpy as np
import pytest

from regselect import SelectionWarning, compare, select
from regselect.linalg import Terms
from regselect.methods.subset import best, estimate, local, proof
from regselect.runtime import jobs

from ..helpers import close, hierarchical, mixed, numeric, reference, same_fit, tangled

pytestmark = pytest.mark.filterwarnings("ignore::regselect.SelectionWarning")


@pytest.fixture
def impatient(monkeypatch):
    """The same decisions, with less work on the way to them."""
    for module, name, value in [
        (proof, "QUICK_SECONDS", 0.02),
        (best, "LOCAL_SECONDS", 0.05),
        (best, "FOLD_SECONDS", 0.02),
    ]:
        monkeypatch.setattr(module, name, value)


def with_factors(seed, count):
    rng, frame = np.random.default_rng(seed), numeric(seed, 150, 4)
    factors = {
        f"g{j}": (frame["x0"] + rng.normal(size=150)).rank().astype(int) * (2 + j % 3) // 151 for j in range(count)
    }
    return frame.assign(**factors).astype(dict.fromkeys(factors, "category"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "make"),
    [
        ("y ~ .", lambda s: numeric(s, 70, 30, 0.8, 12, 3)),
        ("y ~ .^2", lambda s: numeric(s, 90, 7)),
        ("y ~ .", lambda s: with_factors(s, 14)),
    ],
    ids=["columns", "margins", "factors"],
)
def test_local_search_alone_finds_nearly_every_optimum(formula, make, seed):
    options = {"method": "best", "all_sizes": True, "criterion": "bic", "include": ["x1"] * (seed == 1)}
    options["weights"] = None if seed < 2 else np.linspace(0.5, 2, len(make(seed)))
    found, proven = (select(formula, make(seed), time_limit=limit, **options).path for limit in (0, None))
    assert list(found["model_size"]) == list(proven["model_size"])
    assert np.mean(found["rss"] < proven["rss"] * (1 + 1e-9)) >= 0.95


@pytest.mark.parametrize("seed", range(25))
def test_its_models_are_real_and_never_worse_than_a_stepwise_one(seed):
    frame, terms, include, weights = tangled(seed)
    options = {
        "formula": "y ~ " + " + ".join(terms),
        "data": frame,
        "include": include,
        "weights": weights,
        "criterion": "aic",
    }
    fit = select(method="best", time_limit=0, all_sizes=bool(seed % 2), **options)
    for row in fit.path.itertuples():
        assert set(row.terms) in [set(subset) for subset in hierarchical(terms, include)]
        expected = reference(frame, row.terms, weights)
        close([row.model_size, row.rss], [expected.df_model, expected.ssr], 1e-7)
    lowest = fit.path.set_index("model_size")["rss"]
    for own in [
        {"method": "forward"},
        {"method": "backward"},
        {"method": "hybrid"},
        {"method": "hybrid", "start": "full"},
    ]:
        other = select(**own, **options)
        assert fit.aic <= other.aic + 1e-6
        assert (lowest[other.path["model_size"]].to_numpy() <= other.path["rss"] * (1 + 1e-7)).all()


@pytest.mark.parametrize("columns", [2000, 30])
def test_a_pair_that_forward_selection_misses_is_found_among_many_columns(columns, monkeypatch, impatient):
    monkeypatch.setattr(local, "MOST_COLUMNS", columns)
    frame = numeric(n=50, p=150, rho=0, true=0, noise=0.05)
    frame["x2"] = frame["x0"] + frame["x1"] + 0.4 * frame["x2"]
    frame["y"] += frame["x0"] + frame["x1"]
    assert "x2" in select("y ~ .", frame, max_size=2).terms
    assert select("y ~ .", frame, "best", time_limit=0).choose(size=2).terms == ["x0", "x1"]


@pytest.mark.parametrize(("n", "p", "options"), [(400, 150, {"criterion": "aic"}), (30, 120, {})])
def test_a_hopeless_proof_is_not_awaited_and_the_answer_repeats(n, p, options, impatient):
    frame = numeric(n=n, p=p, true=8, noise=2)
    with pytest.warns(SelectionWarning, match="A proof would take over .* on one core"):
        one, three = (select("y ~ .", frame, "best", n_jobs=jobs, **options) for jobs in (1, 3))
    assert one.path.equals(three.path)
    assert not one.path["proven"].all()
    if p < n:
        assert "not proven" in str(one)
        assert one.notes[-1].startswith("This model is the best found")


def test_the_chosen_model_is_proven_first_and_other_sizes_on_demand(impatient, monkeypatch):
    monkeypatch.setattr(best, "ASKED_SHARE", best.ASKED_SHARE / 10)
    frame = numeric(n=2000, p=120, rho=0, true=3, noise=0.3)
    fit = select("y ~ .", frame, "best", all_sizes=True, time_limit=10)
    proven = fit.path.set_index("model_size")["proven"]
    same_fit(fit, select("y ~ .", frame, "best"))
    assert fit.notes[-1].startswith("The chosen model is proven, but")
    assert proven[[0, 1, 2, 3, 4, 118, 119, 120]].all()
    assert not proven[30]
    size = int(proven.idxmin())
    assert fit.choose(size=size).path["proven"][size]


def test_only_subsets_with_their_margins_are_counted():
    fit = select("y ~ .^2", numeric(n=30, p=14), "best", max_size=7, cv=2, time_limit=2)
    assert fit.path["proven"].all()
    needs = np.array([[3, 0], [3, 1], [4, 0], [4, 2], [5, 1], [5, 2]])
    terms = Terms(list("abcdef"), np.arange(7), needs, np.zeros(6, dtype=bool), True)
    close(terms.count_subsets(~terms.forced, 4), 1 + 3 + 3 + 4 + 3, 0.15)


def test_the_estimate_is_near_the_work_of_the_search(monkeypatch):
    frame, ratios = numeric(3, n=200, p=46, rho=0.5, true=0), []

    def finish(self, search):
        guess = estimate.estimate(search, 0.25, 1e9)
        search.run(np.inf)
        ratios.append(guess / search.spent)

    monkeypatch.setattr(proof, "QUICK_SECONDS", 0)
    monkeypatch.setattr(proof.Prover, "finish", finish)
    assert select("y ~ .", frame, "best", all_sizes=True, n_jobs=1).path["proven"].all()
    assert 1 / 3 < ratios[-1] < 3


def test_reruns_repeat_a_local_search():
    frame = mixed()
    found, proven = (select("y ~ .", frame, "best", time_limit=limit) for limit in (0, 60))
    same_fit(found, proven)
    close(found.inference(), proven.inference(), 1e-5)
    assert found.stability(10).frequency.equals(proven.stability(10).frequency)
    table = compare("y ~ .", frame, {"found": {"method": "best", "time_limit": 0}, "best": {}}, cv=3).table
    close(table.loc["found", "mse"], table.loc["best", "mse"])


@pytest.mark.parametrize("options", [{}, {"cv": 3}])
def test_past_the_time_limit_a_likelihood_search_only_walks_forward_while_that_gains(monkeypatch, options):
    frame = numeric(n=300, p=40).assign(y=lambda rows: rows["y"] > 0)
    ticks = itertools.count()
    monkeypatch.setattr(jobs, "clock", lambda: 100.0 * next(ticks))
    with pytest.warns(SelectionWarning, match="not proven"):
        fit = select("y ~ .", frame, "best", family="binomial", time_limit=5, **options)
    assert fit.path["model_size"].max() < 20 and {"x0", "x1"} <= set(fit.terms)
    with pytest.warns(SelectionWarning, match="not proven"):
        assert fit.choose(size=25).size == 25
