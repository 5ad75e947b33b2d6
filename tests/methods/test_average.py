import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import comb
from statsmodels.datasets import stackloss

from regselect import SelectionError, compare, select
from regselect.methods.subset import average, branches, proof
from regselect.sklearn import SelectionRegressor

from ..helpers import close, hierarchical, mixed, numeric, reference, refitted, tangled


def test_stackloss_gives_the_answers_of_mumin(r):
    fit = select("STACKLOSS ~ .", stackloss.load_pandas().data, "average", criterion="aicc", delta=None)
    close(fit.path["weight"], r["average"]["weight"], 1e-8)
    for name in ("params", "bse", "importance"):
        close(getattr(fit, name), r["average"][name], 1e-8)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("enumeration", [0, np.inf])
def test_the_window_is_that_of_brute_force(seed, enumeration, monkeypatch):
    monkeypatch.setattr(branches, "CHEAP_ENUMERATION", enumeration)
    frame, terms, include, weights = tangled(seed)
    delta, criterion = [None, 3, 8][seed % 3], ["aic", "bic"][seed % 2]
    fits = {frozenset(subset): reference(frame, subset, weights) for subset in hierarchical(terms, include)}
    needed = {
        x: fit for x, fit in fits.items() if all(fits[x - {t}].df_model < fit.df_model for t in x if x - {t} in fits)
    }
    values = pd.Series({x: getattr(fit, criterion) for x, fit in needed.items()})
    values = (values - values.min())[lambda x: x <= (delta or np.inf)]
    options = {"include": include, "weights": weights, "criterion": criterion, "delta": delta}
    fit = select("y ~ " + " + ".join(terms), frame, "average", **options)
    held, shares = list(map(frozenset, fit.path["terms"])), np.exp(-values / 2) / np.exp(-values / 2).sum()
    assert sorted(map(sorted, held)) == sorted(map(sorted, values.index))
    close(fit.path["delta"], np.sort(values), 0, 1e-5)
    close(fit.path["weight"], [shares.to_dict()[x] for x in held], 1e-5)
    close(fit.predict(frame), sum(share * fits[x].fittedvalues for x, share in shares.items()), 1e-5, 1e-6)
    close(fit.importance, [shares[[name in x for x in shares.index]].sum() for name in fit.importance.index], 0, 1e-6)


@pytest.mark.parametrize("formula", ["y ~ x0 * g + x1 + x2 + h", "y ~ 0 + x0 + x1 + x2"])
def test_coefficients_and_their_errors_average_those_of_statsmodels(formula):
    frame = mixed().assign(x1=lambda d: d["x1"] + 50, w=np.tile([1.0, 2.0], 45))
    fit = select(formula, frame, "average", criterion="aic", weights="w")
    models = [smf.wls(fit.choose(terms=x).formula, frame, weights=frame["w"]).fit() for x in fit.path["terms"]]
    b, se = (
        pd.DataFrame([getattr(x, name) for x in models], columns=fit.params.index).fillna(0)
        for name in ("params", "bse")
    )
    weights = fit.path["weight"].to_numpy()
    close(fit.params, weights @ b)
    close(fit.coef_path, b)
    close(fit.bse, np.sqrt(weights @ (se**2 + (b - weights @ b) ** 2)))
    close(fit.rss, frame["w"] @ fit.resid**2)


def test_many_models_are_found_once_each_on_any_number_of_threads():
    frame = numeric(n=100, p=14)
    one, three = (select("y ~ .", frame, "average", delta=None, n_jobs=jobs).path for jobs in (1, 3))
    assert one.equals(three)
    assert one["model_size"].value_counts().sort_index().tolist() == comb(14, range(15)).tolist()
    assert one["terms"].is_unique
    close(one["rss"][9999], reference(frame, one["terms"][9999]).ssr)
    window = select("y ~ .", frame, "average", criterion="bic").path
    assert window["terms"].equals(one["terms"][one["delta"] <= 6])


def test_a_window_works_on_columns_far_too_many_to_enumerate():
    frame = numeric(n=400, p=50, true=6, noise=0.5)
    fit, runners = select("y ~ .", frame, "average"), select("y ~ .", frame, "best", nbest=10).path
    close(fit.path["bic"][:10], np.sort(runners["bic"])[:10])
    close(fit.importance[:6], 1)


@pytest.mark.parametrize("delta", [None, 30])
def test_too_many_models_are_refused_with_a_delta_that_fits(delta, monkeypatch):
    monkeypatch.setattr(average, "MOST_MODELS", 300)
    frame = numeric(p=13)
    with pytest.raises(SelectionError, match="Over 300 models") as caught:
        select("y ~ .", frame, "average", delta=delta)
    fitting = float(str(caught.value).split("delta=")[1].split(",")[0])
    assert 1 < len(select("y ~ .", frame, "average", delta=fitting).path) <= 300


def test_it_works_through_every_call():
    frame = mixed()
    fit = select("y ~ .", frame, "average")
    assert all(word in str(fit) for word in ("Top models", "Importance", "std err", "weighted by BIC"))
    assert [label.get_text() for label in fit.plot().get_yticklabels()][-1] == fit.importance.idxmin()
    assert all(fit.plot(kind) is not None for kind in ("criteria", "subsets", "coefficients", "residuals"))
    plt.close("all")
    close(fit.choose("aic").params, select("y ~ .", frame, "average", criterion="aic").params)
    runner_up = fit.choose(terms=fit.path["terms"][1])
    close(runner_up.predict(frame, "confidence")["fit"], refitted(runner_up, frame).fittedvalues)
    assert fit.choose(size=5).size == 5
    for same in (pickle.loads(pickle.dumps(fit)), select("y ~ .", dd.from_pandas(frame, 3), "average")):
        assert str(same) == str(fit)
    close(fit.to_statsmodels().predict(frame), fit.fittedvalues)
    close(
        SelectionRegressor("average", delta=6)
        .fit(frame.drop(columns="y"), frame["y"])
        .predict(frame.drop(columns="y")),
        fit.predict(),
    )
    folds = [frame[frame.index % 3 == i] for i in range(3)]
    errors = [np.mean((x["y"] - select("y ~ .", frame.drop(x.index), "average").predict(x)) ** 2) for x in folds]
    close(compare("y ~ .", frame, ["average"], cv=frame.index % 3).table.loc["average", "mse"], np.mean(errors))


def test_what_an_average_cannot_do_says_why(monkeypatch):
    fit = select("y ~ .", mixed(), "average")
    monkeypatch.setattr(proof, "QUICK_SECONDS", 0.01)
    for call, message in [
        (fit.stability, "importance"),
        (fit.inference, "bse"),
        (lambda: fit.predict(mixed(), "confidence"), "no ordinary interval"),
        (lambda: select("y ~ .", mixed(), "average", cv=5), "cannot choose by"),
        (lambda: select("y ~ .", mixed(), "average", cv=5, criterion="aic"), "nothing for cv="),
        (lambda: select("y ~ .", mixed(), "average", convention="textbook"), "scale of the likelihood"),
        (lambda: select("y ~ .", mixed(), "average", delta=-1), "delta must be"),
        (lambda: select("y ~ .", numeric(n=20, p=80), "average"), "Lower max_size"),
        (lambda: select("y ~ x0", numeric()[:3], "average", criterion="aicc"), "too few"),
    ]:
        with pytest.raises(SelectionError, match=message):
            call()
    assert not hasattr(select("y ~ .", mixed()), "bse")
