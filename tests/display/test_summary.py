import html
import itertools
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
from wcwidth import wcswidth

from regselect import SelectionError, compare, select

from ..families.oracles import outcomes
from ..helpers import METHODS, close, mixed, numeric

HOSTILE = ["<b>&amp;", "50%_a#", r"$\frac$", "_hidden", "身長（センチメートル）", "very long " * 30]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def hostile():
    return numeric(p=6, true=6, noise=0.05).set_axis([*HOSTILE, "$y^$"], axis=1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("p", [5, 300])
def test_the_summary_fits_a_screen(method, p):
    options = {"nbest": 3, "max_size": 2} if method == "best" else {}
    fit = select("y ~ .", numeric(n=2 * p + 20, p=p), method, cv=2, **options)
    lines = str(fit.summary()).splitlines()
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 120
    assert sum(line.startswith(">") for line in lines) == 1


def test_the_summary_marks_the_choice_and_each_optimum_and_prints_no_p_values(hitters):
    text = select("Salary ~ .", hitters, "best", nbest=2).summary().as_text()
    assert re.search(r"^> +6 .*3812\.2\*$", text, re.MULTILINE)
    assert re.search(r"^ +10 .*5\.01\* +3777\.6\*", text, re.MULTILINE)
    assert re.search(r"Near-ties\n.*\n +8 +0\.30\d +\+ CHmRun", text)
    assert re.search(r"Hits +7\.6044 +0\.761", text)
    assert "Dropped 59 rows" in text
    assert not re.search(r"P>|p.value", text)


def test_text_stays_aligned_and_narrow_with_any_names(hostile):
    text = select("`$y^$` ~ .", hostile).summary().as_text()
    assert max(map(wcswidth, text.splitlines())) <= 120
    table = text.split("Coefficients\n")[1].splitlines()
    assert len({wcswidth(line) for line in table if "Intercept" not in line}) == 1


def test_names_stay_text_in_html_and_latex(hostile):
    fit = select("`$y^$` ~ .", hostile)
    for result in (fit, fit.stability(3), compare("`$y^$` ~ .", hostile, {HOSTILE[0]: {"method": "forward"}}, cv=2)):
        page, source = result._repr_html_(), result.summary().as_latex()
        assert html.escape(HOSTILE[0]) in page
        assert HOSTILE[0] not in page
        assert "mathjax_ignore" in page
        assert r"\textless{}b\textgreater{}\&amp;" in source
    assert r"50\%\_a\#" in fit.summary().as_latex()
    assert r"\$\textbackslash{}frac\$" in fit.summary().as_latex()


def kinds(method):
    cv_only = method in ("pls", "group_lasso", "relaxed_lasso")
    return [
        "cv",
        "coefficients",
        "subsets",
        "residuals",
        "columns",
        *["criteria"] * (not cv_only),
        *["variance", "loadings", "scores"] * (method in ("pcr", "pls")),
        *["vip"] * (method == "pls"),
    ]


@pytest.mark.parametrize("method", METHODS)
def test_every_plot_draws_on_the_given_axes_and_leaves_the_style_alone(method):
    fit, style = select("y ~ .", mixed(), method), dict(plt.rcParams)
    figure, axes = plt.subplots(1, len(kinds(method)))
    for kind, ax in zip(kinds(method), axes):
        assert fit.plot(kind, ax=ax) is ax
        assert ax.has_data()
    figure.canvas.draw()
    assert plt.get_fignums() == [figure.number]
    assert dict(plt.rcParams) == style


def test_plots_mark_the_right_models(hitters):
    fit = select("Salary ~ .", hitters, "best")
    panels = {ax.get_ylabel(): ax.lines[-1].get_xdata()[0] for ax in fit.plot().ravel()}
    assert panels == {"BIC": 6, "AIC": 10, "Cp": 10, "adjusted R²": 11}
    marks = {line.get_label(): line.get_xdata()[0] for line in fit.plot("cv").lines}
    assert (marks["minimum"], marks["one standard error"]) == (fit.choose("cv").size, fit.choose(rule="1se").size)
    with pytest.raises(SelectionError, match="pcr"):
        fit.plot("variance")


@pytest.mark.parametrize("p", [19, 400])
def test_coefficient_labels_do_not_overlap(p):
    ax = select("y ~ .", numeric(p=p), "ridge").plot("coefficients")
    ax.figure.canvas.draw()
    boxes = sorted((text.get_window_extent() for text in ax.texts if text.get_text()), key=lambda box: box.y0)
    assert len(boxes) > 10
    assert all(below.y1 <= above.y0 for below, above in itertools.pairwise(boxes))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_plots(hostile):
    fit = select("`$y^$` ~ .", hostile)
    for ax in (fit.plot("coefficients"), fit.plot("subsets"), fit.stability(3).plot()):
        ax.figure.canvas.draw()  # mathtext would fail on these names
        assert set(HOSTILE[:5]) <= {text.get_text() for text in [*ax.texts, *ax.get_yticklabels()]}
    ax = fit.plot("residuals")
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == "fitted $y^$"


def test_included_terms_always_show_and_a_wide_factor_takes_one_line():
    frame = numeric(n=400, p=30, true=30, noise=1e-4).assign(person=np.arange(400) % 40, union=np.arange(400) % 7 == 0)
    fit = select("y ~ . - person + C(person)", frame, include=["C(person)", "union"])
    for text in (str(fit).split("Coefficients")[1], str(fit.summary({"terms": ["C(person)", "union"]}))):
        assert "union[T.True]" in text and "(39 columns)" in text and "[T.1]" not in text


def test_criteria_and_distances_have_the_decimals_that_tell_models_apart():
    fit = select("y ~ .", numeric(n=30_000, p=8, noise=30), "best", nbest=2, criterion="aic")
    rows = [line.replace("*", "").split() for line in str(fit).split("Path")[1].split("\n\n")[0].splitlines()[2:]]
    assert len({row[-3] for row in rows}) == len(rows)
    labels = [label.get_text() for label in fit.plot("subsets").get_xticklabels()]
    assert len(set(labels)) == len(labels)


def test_the_table_for_a_paper_has_the_intervals_in_every_form(hostile):
    fit = select("y ~ x0 + x1 + g", outcomes("binomial", n=400), family="binomial", include="g")
    row, report = fit.inference(how="split").loc["x0"], fit.summary(inference=True)
    cells = re.search(r"x0 +(.*) to (.*?) ", str(report)).expand(r"\1 \2").split()
    close(list(map(float, cells)), [row["coef"], row["std_err"], *np.exp(row[["coef", "lower", "upper"]])], 0.03)
    assert "odds ratio" in report.as_html() and r"\quad g{[}T.b{]}" in report.as_latex()
    assert "random half" in str(report) and "HC3" in str(report)
    report = select("`$y^$` ~ .", hostile).summary(inference=True)
    assert html.escape(HOSTILE[0]) in report.as_html() and r"50\%\_a\#" in report.as_latex()
    assert max(map(wcswidth, str(report).splitlines())) <= 120


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_diagnostic_panels_hold_statsmodels_leverages_and_residuals(family):
    frame = outcomes("poisson")
    fit = select("y ~ x0 + x1 + g", frame, family=family, weights="w", include=".")
    X, law = fit.to_statsmodels().model.exog, sm.families.Poisson() if family == "poisson" else None
    influence = sm.GLM(frame["y"], X, law, var_weights=frame["w"]).fit(tol=1e-12).get_influence()
    dots = next(line for line in fit.plot("diagnostics")[1, 1].lines if line.get_marker() == "o")
    close(dots.get_xydata(), np.c_[influence.hat_matrix_diag, influence.resid_studentized], 1e-6)
    ridge = select("y ~ .", numeric(n=20, p=40), "ridge", penalty=1)
    dots = next(line for line in ridge.plot("diagnostics")[1, 1].lines if line.get_marker() == "o")
    close(dots.get_xdata().sum(), ridge.path["df"][0] + 1)


def test_plots_keep_to_the_range_that_matters():
    frame = numeric(n=120, p=100, rho=0.8, noise=0.3).rename(
        columns=lambda name: name if name == "y" else f"{900 + 2 * int(name[1:])} nm"
    )
    fit = select("y ~ .", frame, "pls", cv=3).choose(size=4)
    assert fit.plot("coefficients").get_xlim()[1] < 70
    assert (fit.plot("vip").get_xlabel(), fit.plot("columns").lines[1].get_xdata()[0]) == ("nm", 900)
    result = compare("y ~ .", numeric(noise=0.2), ["forward", "pcr", "ridge"], cv=3)
    assert result.plot().get_xlim()[1] < 0.1 * result.table.loc["mean", "diff"]
