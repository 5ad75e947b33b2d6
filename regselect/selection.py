"""What `select` returns."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .data import is_partitioned
from .design import least_squares_only, portable_formula, to_rows
from .display.report import Reported
from .display.summary import Summary, summarise
from .errors import SelectionError, check_choice, check_integer, check_number
from .export import export
from .inference.intervals import infer
from .methods.penalised.base import read_penalties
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
        return float(result.path_columns[name][result.row]) if result.average is None else np.nan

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
        residuals = -model.linear(X, less=rows.y) if model.family.is_gaussian else rows.y - model.mean(X, rows.offset)
        return pd.Series(residuals, index=self._result.design.index)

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
        held = None if terms is None else read_terms(terms, result.terms)
        automatic = before.automatic and criterion is None and rule is None
        criterion = lowered(criterion) or ("cv" if rule == "1se" else before.criterion)
        rule = rule or (before.rule if criterion == "cv" else "min")
        check_criterion(result.method, criterion, rule)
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
            For subset methods, add the ordinary interval, which takes the model as given. Outside least squares there
            is only ``"confidence"``, which is made on the scale of the link.
        level : float
            The interval's coverage.
        unseen : {"raise", "nan", "mean"}
            What to do with a factor level that the training rows lacked. ``"mean"`` gives it the mean effect of
            the levels over those rows.
        which : {"mean", "linear"}
            The mean, such as a probability; or the linear predictor, with any offset.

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
        check_choice("which", which, ("mean", "linear"))
        if interval == "prediction" and self.family != "gaussian":
            raise least_squares_only('interval="prediction"', result.model.family, 'Use interval="confidence".')
        if interval and not result.is_subset:
            raise SelectionError(
                f"method={self.method!r} gives biased estimates, which have no ordinary interval. "
                "Leave out interval=, or use one model of best, forward, backward or hybrid."
            )
        predictor = Predictor(result.design.encoding, result.model, unseen, interval, level, which)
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
        """
        return export(self._result)

    def remove_data(self) -> "Selection":
        """A copy without the training rows. It still predicts, prints and plots its path."""
        return Selection(self._result.without_rows())

    def summary(self) -> Summary:
        """What was done, the path, the chosen model and the notes: `as_text`, `as_html` or `as_latex`."""
        return summarise(self._result)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the path or the fit with matplotlib, and return the axes.

        Parameters
        ----------
        kind : str, optional
            ``"criteria"``, ``"cv"``, ``"coefficients"``, ``"subsets"``, ``"variance"`` (PCR and PLS),
            ``"importance"`` (an average) or ``"residuals"``. By default, the one that shows how the choice was made.
        ax : Axes, optional
            Where to draw. ``"criteria"`` takes one Axes for the criterion in use, or several for panels.
        """
        from .display.plots import plot_selection

        needs_folds = kind == "cv" and self._result.outcome.validation is None
        return plot_selection((self.choose("cv") if needs_folds else self)._result, kind, ax)

    def inference(self, level: float = 0.95, how: str = "conditional") -> pd.DataFrame:
        """p-values and confidence intervals that allow for the search.

        They are for the least-squares coefficients of the chosen columns, and assume independent normal
        errors with one variance (over the weight). An interval that is unbounded has an infinite end.

        Parameters
        ----------
        level : float
            The intervals' coverage.
        how : {"conditional", "split"}
            ``"conditional"`` conditions on this model having been chosen. ``"split"`` selects again on half
            of the rows, and tests that model on the others; it needs no estimate of the noise variance, and
            serves every family.

        Returns
        -------
        DataFrame
            ``coef``, ``p_value``, ``lower`` and ``upper``, for each column but the intercept.
        """
        with jobs.job(*self._result.running):
            return infer(self._result, level, how)

    def stability(self, n_resamples: int = 200) -> Stability:
        """Repeat the whole selection, tuning included, on half-samples drawn without replacement.

        Returns
        -------
        Stability
            With ``frequency`` by term, the most frequent ``models``, and ``plot()``.
        """
        with jobs.job(*self._result.running):
            return resample(self._result, n_resamples)
