"""Factors with levels that some folds, or all the training rows, lack."""

import numpy as np
import pandas as pd
import pytest

from regselect import SelectionError, SelectionWarning, compare, select

from ..helpers import METHODS, SPARSE, SUBSET, close, mixed


def rare(seed, n=100):
    """g and h have levels of one, two or three rows. Each level of g lies within one region."""
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.r_[rng.integers(0, 3, n - 8), 3, 4, 4, 5, 5, 6, 6, 6])
    h = rng.permutation(np.r_[rng.integers(0, 2, n - 3), 2, 3, 3])
    h[np.flatnonzero(g == 4)[0]] = 3
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "fold": rng.permutation(n) % 5})
    frame = frame.assign(g=np.array(list("abcdefg"))[g], h=np.array(list("pqrs"))[h], region=np.where(g % 2, "N", "S"))
    effects = rng.normal(size=(3, 7))
    return frame.assign(y=frame["x"] * (1 + effects[0, g]) + 2 * effects[1, g] + effects[2, h] + rng.normal(size=n))


def recoded(frame, seed):
    """The same data in another order, with other units and other reference levels."""
    rng = np.random.default_rng(seed)
    levels = {name: pd.Categorical(frame[name], rng.permutation(frame[name].unique())) for name in ("g", "h", "region")}
    return frame.assign(x=1000 * frame["x"] + 50, z=frame["z"] / 7, **levels).sample(frac=1, random_state=seed)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("terms", [".", "x * g + h", "(x + z) * g", "g * h + x", "g / h + z"])
@pytest.mark.parametrize("method", [*SUBSET, "group_lasso"])
def test_cross_validation_ignores_order_units_and_the_reference_level(method, terms, seed):
    frame = rare(seed)
    first, second = (select(f"y ~ {terms}", x, method, cv="fold").path for x in (frame, recoded(frame, seed)))
    close(first["cv"], second["cv"], 1e-5 if method == "group_lasso" else 1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", SPARSE)
@pytest.mark.parametrize("n", [100, 14])
def test_the_lasso_family_ignores_row_order_and_units(method, seed, n):
    frame = rare(seed, n)
    fits = [
        select("y ~ x * g + h", rows, method, cv="fold") for rows in (frame, frame[::-1], frame.eval("x = 1000 * x"))
    ]
    if method != "elastic_net":
        assert len({tuple(fit.params.index) for fit in fits}) == 1
    for fit in fits[1:]:
        close(fit.path["cv"][:100], fits[0].path["cv"][:100], 1e-5)  # rounding may decide how far a flat end extends


@pytest.mark.parametrize("n", [90, 12])
def test_of_proportional_columns_the_lasso_uses_the_first(n):
    frame = mixed(n=n).assign(**{f"copy{k}": lambda d, k=k: d["x0"] * (k - 5.5) for k in range(12)})
    assert not select("y ~ .", frame, "lasso").coef_path.filter(like="copy").any(axis=None)


@pytest.mark.parametrize("terms", ["x0 + g", "x0 * g", "g * h", "x0 + C(g, Sum)"])
@pytest.mark.parametrize("method", METHODS)
def test_a_fold_treats_a_level_that_it_lacks_as_predict_does(method, terms):
    frame = mixed().assign(fold=np.arange(90) % 3, w=np.tile([1.0, 2.0], 45))
    frame.loc[[0, 3, 6, 9, 12], "g"] = "zz"
    if "Sum" in terms and method not in SUBSET:
        terms = "x0 + C(g, Treatment('b'))"  # a sum over other levels would be another penalty
    own = {"penalty": 0.05} if method in [*SPARSE, "ridge"] else {"include": terms} if method in SUBSET else {}
    own = {"method": method, "weights": "w", **own, **({"gamma": 0.5} if method == "relaxed_lasso" else {})}
    row, errors = int(method in ("pcr", "pls")), []
    for _, test in frame.groupby("fold"):
        fit = select(f"y ~ {terms}", frame.drop(test.index), **own)
        predicted = (fit.choose(size=1) if row else fit).predict(test, unseen="mean")
        errors.append(np.average((test["y"] - predicted) ** 2, weights=test["w"]))
    close(select(f"y ~ {terms}", frame, cv="fold", **own).path["cv"][row], np.mean(errors), 1e-6)


def test_compare_ignores_the_reference_level():
    first, second = (compare("y ~ .", x, ["forward"], cv="fold").table for x in (rare(0), recoded(rare(0), 0)))
    close(first["mse"], second["mse"])


@pytest.mark.parametrize("terms", ["x0 + g", "x0 * g * h", "x0:g", "0 + g", "C(g, Helmert) + h"])
def test_an_unseen_level_can_take_the_mean_effect(terms):
    frame = mixed()
    fit, rows = select(f"y ~ {terms}", frame, include=terms), frame[:5]
    shares = frame["g"].value_counts(normalize=True)
    expected = sum(share * fit.predict(rows.assign(g=level)) for level, share in shares.items())
    close(fit.predict(rows.assign(g="new"), unseen="mean"), expected)
    assert fit.predict(rows.assign(g="new"), "prediction", unseen="mean").notna().all(axis=None)
    with pytest.raises(SelectionError, match='unseen="mean"'):
        fit.predict(rows.assign(g="new"))


def test_a_level_lost_with_its_rows_does_not_stop_prediction():
    frame = mixed()
    frame.loc[0, ["g", "y"]], frame.loc[1, ["g", "x0"]] = ("no response", np.nan), ("no x0", np.nan)
    fit = select("y ~ .", frame)
    assert fit.predict(frame[1:]).isna().sum() == 1
    with pytest.warns(SelectionWarning, match="'no response' was dropped"):
        assert fit.predict(frame).isna().sum() == 2
    assert fit.predict(frame, unseen="mean").isna().sum() == 1


def labelled(seed, signal):
    """300 rows of 240 names. `signal` is the spread of the names' own effects."""
    rng = np.random.default_rng(seed)
    k = rng.permutation(np.r_[np.arange(240), rng.integers(0, 240, 60)])
    frame = pd.DataFrame({"name": [f"car {i:x}x" for i in k], "a": rng.normal(size=300), "b": rng.normal(size=240)[k]})
    frame["b"] += 0.15 * rng.normal(size=300)
    return frame.assign(
        y=0.7 * frame["a"] - 3 * frame["b"] + signal * rng.normal(size=240)[k] + rng.normal(size=300) / 2
    )


@pytest.mark.parametrize("options", [*({"method": x} for x in SUBSET), {"method": "hybrid", "start": "full"}])
@pytest.mark.parametrize("signal", [0.3, 1])
def test_a_label_with_many_levels_does_not_take_over_the_default(options, signal):
    fit = select("y ~ .", labelled(0, signal), **options)
    assert fit.terms == ["a", "b"]
    assert "cross-validation here, not BIC, because the 241 candidate columns (name has 239)" in fit.notes[-1]


def test_a_wide_term_that_clearly_predicts_is_chosen():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.arange(400) % 210, "x": rng.normal(size=400)})
    frame["y"] = frame["x"] + 3 * rng.normal(size=210)[frame["g"]] + rng.normal(size=400) / 3
    assert select("y ~ x + C(g)", frame).terms == ["x", "C(g)"]
