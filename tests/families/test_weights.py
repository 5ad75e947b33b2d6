"""Weights that count, weights that only compare, and the notes on overdispersion."""

import numpy as np
import pytest
from scipy.special import expit

from regselect import select

from ..helpers import close, numeric
from .oracles import outcomes


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
@pytest.mark.parametrize("scale", [1e-9, 0.37, 1e9])
def test_sampling_weights_are_rescaled_to_kishs_effective_size(family, scale):
    frame = outcomes(family)
    fit, usual = (select("y ~ x0 + x1 + x2", frame, family=family, weights=frame["w"] * x) for x in (scale, 1))
    close(fit.path["llf"], usual.path["llf"], 1e-8)
    effective = frame["w"].sum() ** 2 / (frame["w"] ** 2).sum()
    close(fit.to_statsmodels().model.var_weights.sum(), effective)
    assert f"sample size (Kish's), which is {effective:.1f}." in fit.notes[0]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_whole_weights_repeat_their_rows(family):
    frame, times = outcomes(family), np.arange(120) % 20 + 1
    fit = select("y ~ x0 + x1", frame, family=family, weights=times, include=".")
    repeated = select("y ~ x0 + x1", frame.loc[frame.index.repeat(times)], family=family, include=".")
    close([fit.llf, *fit.params], [repeated.llf, *repeated.params])
    assert "with a total weight of 1,260" in str(fit) and not fit.notes


def test_a_rate_with_its_exposure_as_weights_has_the_deviance_of_its_counts():
    frame = outcomes("poisson").assign(t=lambda rows: 7 * np.exp(rows["o"]))
    rates = select("I(y / t) ~ x0 + x1", frame, family="poisson", weights="t")
    close(rates.path["deviance"], select("y ~ x0 + x1 + offset(log(t))", frame, family="poisson").path["deviance"])
    assert "total weight" in str(rates) and not rates.notes


def test_sampling_weights_on_trials_give_the_fit_of_single_trials():
    frame = outcomes("binomial").assign(m=np.arange(120) % 3 + 1)
    together = select("cbind(y * m, (1 - y) * m) ~ x0", frame, family="binomial", weights="w", include=".")
    apart = select("y ~ x0", frame.loc[frame.index.repeat(frame["m"])], family="binomial", weights="w", include=".")
    close(together.to_statsmodels().bse, apart.to_statsmodels().bse, 1e-6)


def is_flagged(formula, frame, family, **options):
    return any("times as much" in note for note in select(formula, frame, family=family, **options).notes)


def test_small_means_and_single_events_are_not_taken_for_overdispersion():
    flagged = 0
    for seed in range(30):
        frame, rng = numeric(seed, 1000, 2, rho=0), np.random.default_rng([seed, 1])
        time = rng.exponential(np.exp(-0.7 * frame["x0"]))
        frame = frame.assign(y=rng.poisson(np.exp(-3 + 2 * frame["x0"])), t=np.minimum(time, 2), died=time < 2)
        flagged += is_flagged("y ~ x0 + x1", frame, "poisson")
        assert not is_flagged("I(died * 1) ~ x0 + offset(log(t))", frame, "poisson")
    assert flagged <= 1


@pytest.mark.parametrize("spread", [0, 0.8])
def test_trials_that_vary_too_much_get_a_note(spread):
    frame, rng = numeric(n=80, p=3), np.random.default_rng(1)
    frame["k"] = rng.binomial(200, expit(0.8 * frame["x0"] + spread * rng.normal(size=80)))
    assert is_flagged("cbind(k, 200 - k) ~ x0 + x1", frame, "binomial") == bool(spread)
    assert is_flagged("I(k / 200) ~ x0 + x1", frame, "binomial", weights=np.full(80, 200)) == bool(spread)
