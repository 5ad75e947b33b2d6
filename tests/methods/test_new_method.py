"""A method is one class, and needs no change anywhere else."""

import pickle
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest

from regselect import compare, select
from regselect.methods.base import METHODS, Method, register
from regselect.methods.path import Path

from ..helpers import close, numeric


@dataclass(frozen=True)
class Screening(Method):
    """Takes the columns in order of their correlation with the response, each with its own simple slope."""

    name, title = "screening", "Marginal screening"
    damping: float = 1.0

    def path(self, problem, terms, plan):
        moments = problem.moments
        xy, size = moments.gram[-1, :-1], np.arange(moments.p + 1)
        rank = np.argsort(np.argsort(-np.abs(xy) / moments.norms[:-1]))
        coefs = (rank < size[:, None]) * self.damping * xy / moments.squares[:-1]
        return Path(np.arange(moments.p), coefs, size, df=size * 1.0, position=size)


@pytest.fixture(autouse=True)
def registered():
    register(Screening)
    yield
    del METHODS["screening"]


def test_a_new_method_works_through_every_call():
    frame = numeric(n=300, rho=0)
    fit = select("y ~ .", frame, "screening", damping=0.9)
    assert fit.terms[:3] == ["x0", "x1", "x2"]
    close(fit.choose(size=1).params["x0"], 0.9 * np.polyfit(frame["x0"], frame["y"], 1)[0])
    close(fit.choose("bic").bic, fit.path["bic"].min())
    close(fit.rss, np.sum((frame["y"] - fit.predict(frame)) ** 2))
    assert "Marginal screening for y" in str(fit.summary())
    assert all(fit.plot(kind) is not None for kind in ("cv", "criteria", "coefficients", "subsets", "residuals"))
    plt.close("all")
    opened = pickle.loads(pickle.dumps(fit))
    assert (str(opened), str(opened.choose(rule="1se"))) == (str(fit), str(fit.choose(rule="1se")))
    assert fit.stability(5).frequency["x0"] == 1
    table = compare("y ~ .", frame, ["screening", "lasso"], cv=3, damping=0.9).table
    assert table.loc["screening", "mse"] < table.loc["mean", "mse"] / 3
