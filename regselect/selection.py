"""What `select` returns."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from . import residuals
from .data import is_partitioned
from .design import least_squares_only, portable_formula, to_rows
from .display.paper import paper_table
from .display.report import Reported
from .display.summary import WIDEST, Summary, summarise
from .errors import SelectionError, check_choice, check_integer, check_number
from .evaluation import Evaluation, evaluate
from .export import export
from .inference.intervals import infer, usual_way
from .methods.penalised.base import read_penalties
from .models.components import projection, reconstruction
from .models.model import Average, Components
from .models.prediction import Predictor
from .runtime import jobs
from .saving import schema
from .stability import Stability, resample
from .tuning import Result, check_criterion, check_family, lowered, read_terms, select_and_fit


class Selection(Reported):
    """A chosen model, and the path of candidates that it was chosen from. It cannot be changed.

    `select` makes one. In a notebook it shows its summary.
    """

    __slots__ = ("_result",)
    _result: Result

    def __init__(self, result: Result) -> None:
        object.__setattr__(self, "_result", result)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Selection cannot be changed. Use choose() to get another.")

    def __getstate__(self) -> dict[str, Any]:
        return schema.dump(self._result)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        object.__setattr__(self, "_result", schema.load(saved))

    def __copy__(self) -> "Selection":
        return self

    def __deepcopy__(self, memo: Any) -> "Selection":
        return self

    @property
    def method(self) -> str:
        """The method's name."""
        return self._result.method.name

    @property
    def family(self) -> str:
        """The family's name."""
        return self._result.model.family.name

    @property
    def criterion(self) -> str | None:
        """The criterion in use, or None where one penalty was given."""
        return self._result.criterion

    @property
    def terms(self) -> list[str]:
        """The chosen terms, in formula order, without the intercept. Of an average, those of any of its models."""
        return self._result.term_names(self._result.members)

    @property
    def params(self) -> pd.Series:
        """The intercept and the chosen model's coefficients, in the data's own units."""
        result = self._result
        if result.average is None:
            return result.params
        return result.on_all_columns(
            np.append(result.params.to_numpy()[: result.terms.intercept], result.average.slopes)
        )

    @property
    def bse(self) -> pd.Series:
        """Of an average, the standard errors of `params`, which count the differences between the models."""
        return self._result.on_all_columns(self._average("bse").errors)

    @property
    def importance(self) -> pd.Series:
        """Of an average, the summed weight of the models that hold each term."""
        return pd.Series(self._average("importance").importance, self._result.terms.names, name="importance", copy=True)

    def _average(self, wanted: str) -> Average:
        if self._result.average is None:
            raise AttributeError(
                f'Only an average, from method="average", has {wanted}. For one model, see inference().'
            )
        return self._result.average

    @property
    def formula(self) -> str | None:
        """For subset methods, text that gives the same fit in statsmodels' ``ols`` or ``glm``; else None.

        ``glm`` takes the family and any offset as arguments of its own.
        """
        result = self._result
        return portable_formula(result.design.encoding, result.terms, result.members) if result.is_subset else None

    @property
    def size(self) -> int:
        """Independent columns, non-zero slopes or components, without the intercept."""
        result = self._result
        return (
            int(result.outcome.path.size[result.outcome.row]) if result.average is None else len(result.model.columns)
        )

    @property
    def penalty(self) -> float | None:
        """The chosen penalty, in the convention in use; None for methods that have none."""
        penalties = self._result.outcome.path.penalty
        return None if penalties is None else float(penalties[self._result.outcome.row])

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._result.model.n

    @property
    def rss(self) -> float:
        """The residual sum of squares, weighted if the fit is."""
        if self.family != "gaussian":
            raise AttributeError(f"Only least squares has an rss, and this family is {self.family!r}. Use deviance.")
        return self.deviance

    @property
    def deviance(self) -> float:
        """The deviance, which for least squares is the RSS."""
        return self._result.model.deviance

    @property
    def rsquared(self) -> float:
        """The share of the null model's deviance that is explained on the training rows."""
        return self._result.model.explained

    @property
    def cv(self) -> float:
        """The chosen model's cross-validation error; NaN if none was made. `evaluate` allows for the choice."""
        result = self._result
        return float(result.path_columns["cv"][result.row]) if "cv" in result.path_columns else np.nan

    @property
    def theta(self) -> float | None:
        """Of a negative binomial, whose variance is mu + mu^2 / theta; else None."""
        return self._result.model.theta

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self._result.model.llf

    @property
    def aic(self) -> float:
        """AIC, in the convention in use."""
        return self._criterion_value("aic")

    @property
    def bic(self) -> float:
        """BIC, in the convention in use."""
        return self._criterion_value("bic")

    def _criterion_value(self, name: str) -> float:
        result = self._result  # an average has no accepted degrees of freedom
        if result.average is not None or "aic" not in result.method.criteria:
            return np.nan
        df = float(result.outcome.path.df[result.outcome.row])
        return result.outcome.plan.criteria.of_fit(name, result.model.llf, result.model.deviance, df)

    @property
    def notes(self) -> list[str]:
        """Whatever changed the question: rows dropped, columns set aside, a proof out of reach."""
        return list(self._result.notes)

    @property
    def path(self) -> pd.DataFrame:
        """A row for each candidate, in path order, with its size, RSS or deviance, and criteria."""
        return self._result.path_table()

    @property
    def coef_path(self) -> pd.DataFrame:
        """The coefficients of each row of `path`, zero where a column is out."""
        return self._result.coef_path()

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted values, on the index of the rows used."""
        self._result.rows("fittedvalues")
        return self.predict().rename(None)

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values."""
        model, rows = self._result.model, self._result.rows("resid")
        X = rows.Z[:, model.columns]
        values = -model.linear(X, less=rows.y) if model.family.is_gaussian else rows.y - model.mean(X, rows.offset)
        return pd.Series(values, index=self._result.design.index)

    @property
    def loadings(self) -> pd.DataFrame:
        """For PCR and PLS, the regression of each (standardised) column on each chosen component."""
        result, components = self._result, self._components("loadings")
        names = result.names(result.terms.columns(~result.terms.forced))
        return pd.DataFrame(components.loadings.T, names, components.names, copy=True)

    @property
    def scores(self) -> pd.DataFrame:
        """For PCR and PLS, each row's value of each chosen component."""
        result, components = self._result, self._components("scores")
        values = result.model.scores(result.rows("scores").Z[:, result.model.columns])
        return pd.DataFrame(values[:, values.shape[1] - len(components.names) :], result.design.index, components.names)

    @property
    def variance_explained(self) -> pd.DataFrame:
        """For PCR and PLS, the share of the variance of X and of y that the first components explain."""
        self._components("variance_explained")
        path = self.path.iloc[1:]
        index = pd.Index(path["model_size"].to_numpy(), name="components")
        return pd.DataFrame({"X": path["x_r2"].to_numpy(), "y": path["r2"].to_numpy()}, index=index)

    @property
    def vip(self) -> pd.Series:
        """For PLS, each column's importance in the chosen components. The squares have a mean of 1."""
        if not self._result.method.has_vip:
            raise AttributeError(f'Only method="pls" has vip, and this is {self.method!r}.')
        return self._result.vip()

    def project(self, data: Any, unseen: str = "raise") -> pd.DataFrame:
        """For PCR and PLS, new rows' scores, with Hotelling's ``T2`` and the squared residual ``Q`` of their columns.

        A row with a large value of either is unlike the training rows. `unseen` is as in `predict`.
        """
        result, model, frame = self._result, self._result.model, to_rows(data)
        if model.components is None:
            raise SelectionError(f'project() is for method="pcr" and "pls", and this is {self.method!r}.')
        check_choice("unseen", unseen, ("raise", "nan", "mean"))
        X = result.design.encoding.new_rows(frame, model.columns, unseen, model.means)[0]
        values = projection(model, X, result.column_scale, **self._reconstruction())
        return pd.DataFrame(values, frame.index, [*model.components.names, "T2", "Q"])

    def _reconstruction(self) -> Any:
        result = self._result
        return result.keep("reconstruction", lambda: reconstruction(result.model, result.problem("project()").moments))

    def _components(self, wanted: str) -> Components:
        if self._result.model.components is None:
            raise AttributeError(f'Only method="pcr" and "pls" have {wanted}, and this is {self.method!r}.')
        return self._result.model.components

    def choose(
        self,
        criterion: str | None = None,
        *,
        size: int | None = None,
        penalty: float | None = None,
        rule: str | None = None,
        terms: Iterable[str] | str | None = None,
    ) -> "Selection":
        """Another model from the same search. Whatever is missing is computed; nothing is interpolated.

        Parameters
        ----------
        criterion : str, optional
            Choose by this, with the same result as passing it to `select`.
        size : int, optional
            Choose the model of this size; among several, the best by the criterion.
        penalty : float, optional
            Choose this penalty, which need not be on the path.
        rule : {"min", "1se"}, optional
            The rule for cross-validation.
        terms : list of str, optional
            For subset methods, choose the model of the path that has just these terms, such as a runner-up.

        Examples
        --------
        >>> from regselect import select
        >>> from regselect.datasets import load_hitters
        >>> select("Salary ~ .", load_hitters(), method="best").choose(size=2).terms
        ['Hits', 'CRBI']
        """
        result = self._result
        before = result.procedure.choice
        if size is not None:
            check_integer("size", size, 0)
        if penalty is not None:
            if result.outcome.path.penalty is None:
                raise SelectionError(f"method={self.method!r} has no penalty. Choose by a criterion or by size=.")
            if size is not None or len(read_penalties(penalty)) > 1:
                raise SelectionError(
                    "Give choose() one penalty or one size. For many penalties, use select(penalty=...)."
                )
            penalty = read_penalties(penalty)[0]
        if terms is not None and (not result.method.subsets or (criterion, size, penalty, rule) != (None,) * 4):
            raise SelectionError(
                "terms= picks one model from the path of a subset method, and takes no other argument."
            )
        held = (
            None
            if terms is None
            else tuple(np.flatnonzero(read_terms(terms, result.terms) | result.terms.forced).tolist())
        )
        automatic = before.automatic and criterion is None and rule is None
        criterion = lowered(criterion) or ("cv" if rule == "1se" else before.criterion)
        rule = rule or (before.rule if criterion == "cv" else "min")
        check_criterion(result.method, result.model.family, criterion, rule)
        choice = replace(
            before, criterion=criterion, rule=rule, automatic=automatic, size=size, penalty=penalty, terms=held
        )
        procedure = replace(result.procedure, choice=choice)
        check_family(procedure, result.model.family)
        with jobs.job(*result.running):
            chosen = select_and_fit(
                result.design, result.terms, procedure, result.splits, result.running, result.outcome
            )
        return Selection(chosen)

    def predict(
        self,
        data: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        unseen: str = "raise",
        which: str = "mean",
    ) -> Any:
        """Predict the response, as the formula transforms it, for new rows.

        Parameters
        ----------
        data : DataFrame, optional
            Or one row, as a Series or a dict. It needs only the columns of the chosen model. A Dask frame gives
            a lazy result. By default, the training rows.
        interval : {"confidence", "prediction"}, optional
            ``"confidence"`` is for subset methods. It takes the model as given, allows for any `groups`, and is made on
            the scale of the link. ``"prediction"`` is for least squares. It comes from the quantiles of held-out
            residuals, unless the model is a subset that was chosen from few columns for its rows.
        level : float
            The interval's coverage.
        unseen : {"raise", "nan", "mean"}
            What to do with a factor level that the training rows lacked. ``"mean"`` gives it the mean effect of
            the levels over those rows.
        which : {"mean", "linear", "original"}
            The mean, such as a probability; the linear predictor, with any offset; or for a response under
            ``log``, ``log1p``, ``log2``, ``log10`` or ``sqrt``, the mean in its own units, by Duan's smearing.

        Returns
        -------
        Series or DataFrame
            On the index of `data`, NaN where a needed value is missing. With an interval, the columns are
            ``fit``, ``lower`` and ``upper``.
        """
        result = self._result
        check_choice("interval", interval, (None, "confidence", "prediction"))
        check_choice("unseen", unseen, ("raise", "nan", "mean"))
        check_number("level", level, 0, 1)
        check_choice("which", which, ("mean", "linear", "original"))
        if interval == "prediction" and self.family != "gaussian":
            raise least_squares_only('interval="prediction"', result.model.family, 'Use interval="confidence".')
        if interval and not result.is_subset and (interval == "confidence" or result.average):
            remedy = (
                "Leave out interval=" if result.average or self.family != "gaussian" else 'Use interval="prediction"'
            )
            raise SelectionError(
                f"method={self.method!r} gives biased estimates, which have no ordinary interval. "
                f"{remedy}, or use one model of best, forward, backward or hybrid."
            )
        with jobs.job(*result.running):
            reach = (
                residuals.reach(result, level) if interval == "prediction" and residuals.are_needed(result) else None
            )
            inverse = residuals.inverse(result) if which == "original" else None
        predictor = Predictor(result.design.encoding, result.model, unseen, interval, level, which, reach, inverse)
        if data is None:
            rows = result.rows("predict() with no data")
            return predictor.at(rows.Z[:, result.model.columns], rows.offset, result.design.index)
        if is_partitioned(data):
            from .data.dask import predict_partitions

            return predict_partitions(data, predictor)
        with jobs.job(*result.running):
            return predictor(to_rows(data))

    def to_statsmodels(self) -> Any:
        """statsmodels results for the chosen model, on all its rows.

        For subsets they behave as those of ``smf.ols`` or ``smf.glm`` on `formula` do. For PCR and PLS they are the
        same on the scores, and for shrinkage they are regularized results. Their `predict` takes a frame of raw
        columns, or an array in the order of their `params`. Their p-values take the model as given; see `inference`.
        With `groups`, their covariance is the jackknife's.
        """
        return export(self._result)

    def remove_data(self) -> "Selection":
        """A copy without the training rows. It still predicts, prints and plots its path."""
        result = self._result
        with jobs.job(*result.running):  # what predictions may need of the rows is worked out now
            with contextlib.suppress(SelectionError):
                residuals.inverse(result)
            with contextlib.suppress(SelectionError):
                if result.model.components is not None:
                    self._reconstruction()
                if residuals.are_needed(result):
                    residuals.held_out_residuals(result)
        return Selection(result.without_rows())

    def summary(self, inference: bool | str | Mapping[str, Any] = False) -> Summary:
        """What was done, the path, the chosen model and the notes: `as_text`, `as_html` or `as_latex`.

        Parameters
        ----------
        inference : bool, str or dict
            True gives the table for a paper instead: coefficients with the intervals and p-values of `inference`,
            and odds or rate ratios where the link gives them. It conditions on the choice where it can, and
            otherwise splits the rows. A str is the `how`, and a dict holds any of the arguments of `inference`.
        """
        result = self._result
        if not isinstance(inference, Mapping):
            check_choice("inference", inference, (False, True, "conditional", "split", "double"))
            if not inference:
                return summarise(result)
            inference = {"how": inference} if isinstance(inference, str) else {}
        options: dict[str, Any] = {"level": 0.95, "how": usual_way(result), "cov": None, "terms": None}
        for name in inference:
            check_choice("An option of inference", name, tuple(options))
        with jobs.job(*result.running):
            return paper_table(result, infer(result, **(options | dict(inference)), widest=WIDEST))

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the path or the fit with matplotlib, and return the axes.

        Parameters
        ----------
        kind : str, optional
            ``"criteria"``, ``"cv"``, ``"coefficients"``, ``"subsets"``, ``"importance"`` (an average),
            ``"columns"``, ``"residuals"`` or ``"diagnostics"``; for PCR and PLS ``"variance"``, ``"scores"`` and
            ``"loadings"``; for PLS ``"vip"``. By default, the one that shows how the choice was made.
        ax : Axes, optional
            Where to draw. ``"criteria"`` takes one Axes for the criterion in use, or several for panels;
            ``"diagnostics"`` takes four.
        """
        from .display.plots import plot_selection

        needs_folds = kind == "cv" and self._result.outcome.validation is None
        return plot_selection((self.choose("cv") if needs_folds else self)._result, kind, ax)

    def inference(
        self, level: float = 0.95, how: str = "conditional", cov: str | None = None, terms: Any = None
    ) -> pd.DataFrame:
        """p-values and confidence intervals that allow for the search.

        They are for the unshrunk coefficients of the chosen columns. An interval that is unbounded has an infinite end.

        Parameters
        ----------
        level : float
            The intervals' coverage.
        how : {"conditional", "split", "double"}
            ``"conditional"`` conditions on this model having been chosen, in least squares. ``"split"`` selects again
            on half of the rows, and tests that model on the others. ``"double"`` is for the `include` terms: it adds
            the controls that predict them, and fits the union.
        cov : {"HC3", "cluster", "nonrobust"}, optional
            By default ``"cluster"`` if the fit has `groups`, ``"nonrobust"`` if it has `sigma2`, and else ``"HC3"``.
        terms : str or list of str, optional
            Test only these. With ``how="double"`` they are the treatments.

        Returns
        -------
        DataFrame
            For each column but the intercept: ``coef``, ``p_value``, ``lower``, ``upper``; the ``std_err``, which takes
            the model as given; and ``joint_p_value``, which tests all the columns of its term together. After double
            selection, ``attrs["controls"]`` names the controls.
        """
        with jobs.job(*self._result.running):
            return infer(self._result, level, how, cov, terms).table

    def evaluate(self, test: Any = None, *, cv: Any = None) -> Evaluation:
        """The prediction error on new rows, or with the whole selection repeated in each of some folds.

        Parameters
        ----------
        test : DataFrame, optional
            Rows with the response. A new level gets its term's mean effect, with a warning.
        cv : int, float, array or splitter, optional
            The outer folds, as in `select`. With neither argument, they are the fit's own.

        Returns
        -------
        Evaluation
            With ``scores``, ``predictions``, ``plot()`` and, on new rows, each candidate's error in ``path``.
        """
        with jobs.job(*self._result.running):
            return evaluate(self._result, test, cv)

    def stability(self, n_resamples: int = 200) -> Stability:
        """Repeat the whole selection, tuning included, on half-samples drawn without replacement.

        Returns
        -------
        Stability
            With ``frequency`` by term, the most frequent ``models``, and ``plot()``.
        """
        with jobs.job(*self._result.running):
            return resample(self._result, n_resamples)
