import html
import itertools
import re

import matplotlib.pyplot as plt
import pytest
from wcwidth import wcswidth

from regselect import SelectionError, compare, select

from ..helpers import METHODS, mixed, numeric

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
        *["criteria"] * (not cv_only),
        *["variance"] * (method in ("pcr", "pls")),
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
