import itertools
import tracemalloc

import numpy as np
import pytest

from regselect import SelectionError, SelectionWarning, select
from regselect.methods.subset import best, branches, proof, search, trees

from ..helpers import close, hierarchical, numeric, reference, same_fit, tangled


@pytest.fixture(params=["adding", "dropping", "dropping, handed over at every node"])
def tree(request, monkeypatch):
    """Small problems would all be enumerated, so each way of searching is forced in turn."""
    monkeypatch.setattr(branches, "CHEAP_ENUMERATION", np.inf if request.param == "adding" else 0)
    if "handed over" in request.param:
        monkeypatch.setattr(trees, "SLICE", 1)
        monkeypatch.setattr(search, "RESTART_EVERY", 1)


def lowest_rss(frame, size, places=1):
    X, y = (part.to_numpy() - part.to_numpy().mean(axis=0) for part in (frame.drop(columns="y"), frame["y"]))
    subsets = np.array(list(itertools.combinations(range(X.shape[1]), size)))
    Q = np.linalg.qr(X.T[subsets].transpose(0, 2, 1))[0]
    return np.sort(y @ y - np.square(y @ Q).sum(axis=1))[:places]


def test_hitters_matches_leaps(hitters, r):
    fit = select("Salary ~ .", hitters, method="best")
    close(fit.path["rss"][1:], r["leaps"]["exhaustive"], 1e-10)
    assert [fit.choose(name).size for name in ("bic", "cp", "adj_r2")] == [6, 10, 11]
    assert fit.path["proven"].all()


def test_split_factors_selects_dummies_as_leaps_does(credit, r):
    fit = select("Balance ~ .", credit, "best", split_factors=True)
    close(fit.path["rss"][1:], r["leaps_credit"], 1e-10)
    assert "Student[T.Yes]" in fit.terms


@pytest.mark.parametrize("seed", range(40))
def test_each_size_matches_brute_force_over_statsmodels(seed, tree):
    frame, terms, include, weights = tangled(seed)
    fits = [reference(frame, subset, weights) for subset in hierarchical(terms, include)]
    options = {"include": include, "weights": weights, "method": "best", "criterion": "aic"}
    path = select("y ~ " + " + ".join(terms), frame, **options).path
    assert list(path["model_size"]) == sorted({fit.df_model for fit in fits})
    for row in path.itertuples():
        close(row.rss, min(fit.ssr for fit in fits if fit.df_model == row.model_size), 1e-7)
        assert set(row.terms) in [set(subset) for subset in hierarchical(terms, include)]
        close(row.llf, reference(frame, row.terms, weights).llf, 1e-7)
    one = select("y ~ " + " + ".join(terms), frame, all_sizes=False, **options)
    close(one.aic, min(fit.aic for fit in fits), 1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_runners_up_match_brute_force(seed, tree):
    frame = numeric(seed, n=40, p=11, rho=[0, 0.6, 0.95][seed % 3], true=seed)
    path = select("y ~ .", frame, "best", nbest=3).path
    for size in range(1, 12):
        close(path["rss"][path["model_size"] == size], lowest_rss(frame, size, 3))


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "ebic", "cp", "adj_r2"])
def test_proving_one_optimum_finds_what_proving_every_size_does(criterion):
    frame = numeric(5, n=90, p=32, rho=0.7, true=12, noise=0.5)
    one, every = (select("y ~ .", frame, "best", criterion=criterion, all_sizes=x, nbest=3) for x in (None, True))
    same_fit(one, every)
    assert one.path["proven"].sum() == 3
    ascending = criterion != "adj_r2"
    close(*(fit.path[criterion].sort_values(ascending=ascending)[:3] for fit in (one, every)))
    close(one.choose(size=20).rss, every.choose(size=20).rss)


def test_many_factors_and_one_number_are_searched_quickly():
    rng = np.random.default_rng(0)
    frame = numeric(n=300, p=1, true=1).assign(**{f"g{j}": rng.choice(list("abc"), 300) for j in range(24)})
    path = select("y ~ .", frame, "best", all_sizes=True, time_limit=20).path
    assert list(path["model_size"]) == list(range(50))
    assert path["proven"].all()


@pytest.mark.parametrize("all_sizes", [True, False])
def test_the_result_does_not_depend_on_the_thread_count(all_sizes):
    frame = numeric(1, n=150, p=38, true=0)
    one, three = (select("y ~ .", frame, "best", criterion="aic", all_sizes=all_sizes, n_jobs=n).path for n in (1, 3))
    assert one.equals(three)


@pytest.mark.parametrize(("n", "p", "most"), [(20, 45, 3), (8, 10, None), (12, 11, None)])
def test_more_columns_than_rows_are_searched_from_the_adding_side(n, p, most):
    frame = numeric(2, n, p)
    fit = select("y ~ .", frame, "best", max_size=most)
    assert fit.criterion == "cv"
    close(fit.path["rss"][1:], [lowest_rss(frame, size)[0] for size in range(1, (most or n - 2) + 1)], 1e-6)


def test_the_time_limit_warns_and_gives_a_valid_bound():
    frame = numeric(3, n=120, p=26, rho=0.9, true=0)
    with pytest.warns(SelectionWarning, match="time_limit"):
        cut = select("y ~ .", frame, "best", time_limit=0)
    proven = select("y ~ .", frame, "best").path
    assert not cut.path["proven"][1:-1].any()
    assert (cut.path["rss_bound"] <= proven["rss"] * (1 + 1e-9)).all()
    assert "time_limit" in cut.notes[-1]


def test_a_search_stopped_midway_bounds_every_size(monkeypatch):
    frame, ticks = numeric(3, n=120, p=34, rho=0.5, true=0), itertools.count()
    proven = select("y ~ .", frame, "best", all_sizes=True).path["rss"]
    monkeypatch.setattr(trees, "SLICE", 10**4)
    monkeypatch.setattr(search.jobs, "clock", lambda: next(ticks))
    monkeypatch.setattr(proof, "estimate", lambda *args: 0.0)
    monkeypatch.setattr(best, "ASKED_SHARE", 0)
    with pytest.warns(SelectionWarning):
        path = select("y ~ .", frame, "best", all_sizes=True, time_limit=60, n_jobs=1, progress=False).path
    assert 0 < path["proven"].sum() < len(path)
    assert (path["rss_bound"] > 0).all()
    assert (path["rss_bound"] <= proven * (1 + 1e-9)).all()
    close(path["rss"][path["proven"]], proven[path["proven"]])


def test_a_runner_up_can_be_chosen_by_its_terms(hitters):
    fit = select("Salary ~ .", hitters, "best", nbest=2, include="Hits")
    row = fit.path.iloc[8]
    chosen = fit.choose(terms=[name for name in row["terms"][::-1] if name != "Hits"])
    assert chosen.terms == list(row["terms"])
    close([chosen.rss, chosen.bic], row[["rss", "bic"]])
    same_fit(chosen.choose("bic"), fit)
    for call, message in [
        (lambda: fit.choose(terms=["Hitz"]), "Did you mean 'Hits'"),
        (lambda: fit.choose(terms=["Errors", "League"]), "No model on this path"),
        (lambda: fit.choose("aic", terms=["Hits"]), "no other argument"),
        (lambda: select("Salary ~ .", hitters, "lasso").choose(terms=["Hits"]), "subset method"),
        (chosen.inference, "by hand"),
    ]:
        with pytest.raises(SelectionError, match=message):
            call()


def test_a_factor_of_many_levels_needs_little_memory():
    rng, codes = np.random.default_rng(0), np.arange(4000) % 500
    frame = numeric(n=4000, p=3, true=1).assign(g=codes, y=lambda d: d["y"] + 3 * rng.normal(size=500)[codes])
    tracemalloc.start()
    fit = select("y ~ . - g + C(g)", frame, "best")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.terms == ["x0", "C(g)"]
    assert peak < 150e6
