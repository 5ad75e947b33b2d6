"""What must hold in every combination of method, family, data and size.

REGSELECT_DRAWS=0:3000 runs that range of seeds, in place of the quick draw.
"""

import os
import pickle

import numpy as np
import pytest

from regselect import SelectionError

from ..helpers import close
from .cases import COMPONENTS, SUBSETS, draw
from .oracles import Reference

pytestmark = pytest.mark.filterwarnings("ignore::regselect.SelectionWarning")

SEEDS = range(*map(int, os.environ.get("REGSELECT_DRAWS", "0:100").split(":")))
KNOWN_OBJECTIVES = ("ridge", "lasso", "elastic_net", "mcp", "scad")


def same_predictions(fit, case, other, other_case, unit=1.0):
    assert other.terms == fit.terms
    expected = fit.predict(case.frame)
    found = other.predict(other_case.frame).loc[expected.index] / unit
    close(found, expected, 1e-4, 1e-5 * expected.abs().median() + 1e-7)


def check_finite(fit, case):
    assert np.isfinite([*fit.params, fit.llf, fit.deviance]).all()
    assert np.isfinite(fit.predict(case.frame)).all()
    assert np.isfinite(fit.path[fit.path.columns.intersection(["llf", "cv", "cv_se"])]).all(axis=None)
    assert np.isfinite(fit.coef_path).all(axis=None)
    assert " nan" not in str(fit)


def check_optimal(fit, case):
    reference = Reference(case, fit)
    close(fit.predict(case.frame, which="linear"), reference.linear, 1e-8, 1e-8)
    if case.method in SUBSETS:
        reference.check_unpenalised()
    elif case.method in KNOWN_OBJECTIVES:
        reference.check_penalised()
    if np.isfinite(fit.aic):
        distances = (fit.path[["aic", "bic", "llf"]] - [fit.aic, fit.bic, fit.llf]).abs().max(axis=1)
        assert distances.min() < 1e-4 + 1e-6 * abs(fit.llf)


def check_row_order(fit, case):
    if fit.criterion == "cv" and "cv" not in case.options:  # seeded folds follow the order of the rows
        return
    shuffled = case.on(case.frame.sample(frac=1, random_state=0))
    same_predictions(fit, case, shuffled.select(), shuffled)


def check_units(fit, case):
    frame = case.frame.copy()
    free = [
        name for name in case.numbers if name not in ("x0", "x1") or not isinstance(case.options.get("bounds"), dict)
    ]
    frame[free] *= np.resize([1e-9, 1e7, 30], len(free))
    if "no intercept" not in case.features:
        frame["x2"] += 1000 * frame["x2"].std()
    if "relative weights" in case.features:
        frame["w"] *= 1234.567
    unit = 1.0
    if case.family == "gamma" and "no intercept" not in case.features:
        unit = 1e-18
    elif case.family == "gaussian" and "bounds" not in case.features and case.method != "elastic_net":
        unit = 1e12
        frame["o"] *= unit
    frame["y"] *= unit
    same_predictions(fit, case, case.on(frame).select(), case.on(frame), unit)


def check_size(fit, case):
    with case.as_if_large():
        other = case.select()
    same_predictions(fit, case, other, case)
    close(other.llf, fit.llf, 1e-6, 1e-5)


def check_choose(fit, case):
    if fit.criterion == "cv":
        same_predictions(case.select(rule="1se"), case, fit.choose(rule="1se"), case)
    else:
        other = "aic" if fit.criterion == "bic" else "bic"
        same_predictions(case.select(criterion=other), case, fit.choose(other), case)
    if fit.penalty is not None and case.method != "relaxed_lasso":
        penalty = 1.03 * fit.path["penalty"].iloc[len(fit.path) // 3]
        same_predictions(case.select(penalty=penalty), case, fit.choose(penalty=penalty), case)


def check_predictions(fit, case):
    expected = fit.predict(case.frame)
    close(fit.fittedvalues, expected, 1e-9, 1e-12)
    for saved in (fit, fit.remove_data()):
        opened = pickle.loads(pickle.dumps(saved))
        assert opened.predict(case.frame).equals(expected)
        assert str(opened) == str(fit)
        if case.method in SUBSETS:
            assert opened.predict(case.frame, "confidence").equals(fit.predict(case.frame, "confidence"))
    is_mixture = case.method == "average" and case.family != "gaussian"  # whose mean is not the mean at its params
    if len(fit.params) and not is_mixture:
        close(fit.to_statsmodels().predict(case.frame), expected, 1e-4, 1e-7)


def check_uncertainty(fit, case):
    """The export and `predict` agree on standard errors, and what follows a selection gives numbers."""
    if case.method in SUBSETS and len(fit.params):
        band = fit.predict(case.frame, "confidence", which="linear")
        X = Reference(case, fit).X[fit.params.index]
        errors = np.sqrt(np.einsum("ij,jk,ik->i", X, fit.to_statsmodels().cov_params(), X))
        quantiles = ((band["upper"] - band["fit"]) / errors)[X.any(axis=1)]
        close(quantiles, np.full(len(quantiles), quantiles.median()), 1e-3)
        assert 1.95 < quantiles.median() < 2.4 or fit.nobs - len(fit.params) < 8
    if case.method == "average":
        assert np.isfinite(fit.bse).all()
    assert np.isfinite(fit.evaluate(case.frame).scores[["rmse", "mae", "r2"]]).all()
    if case.method not in ("average", "ridge", *COMPONENTS):
        table = fit.inference(how="double" if "include" in case.options else "split").dropna()
        assert ((table["lower"] <= table["coef"]) & (table["coef"] <= table["upper"])).all()


CHECKS = [check_finite, check_optimal, check_row_order, check_units, check_size, check_choose, check_predictions]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_combination_is_right(seed):
    case = draw(seed)
    fit = case.select()
    for check in CHECKS:
        check(fit, case)
    try:
        check_uncertainty(fit, case)
    except SelectionError as error:  # half of the rows can be too few, and controls can determine a treatment
        assert "converge" not in str(error)


def test_the_quick_draw_has_every_method_family_feature_and_switch():
    cases = [draw(seed) for seed in range(100)]
    assert len({case.method for case in cases}) == 15
    assert len({case.family for case in cases}) == 8
    assert len({feature for case in cases for feature in case.features}) == 17
