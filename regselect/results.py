"""What `select` returns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from . import record, work
from .data import Design, is_partitioned
from .design.table import to_rows
from .design.writing import portable_formula
from .errors import SelectionError, check_choice, check_integer, check_number
from .inference import infer
from .methods.best import Best
from .methods.components import Components
from .methods.penalised import Penalised, read_penalties
from .notes import criterion_notes, dependency_notes, search_notes
from .options import check_criterion, lowered
from .prediction import Predictor
from .procedure import Outcome, Procedure, run
from .refit import full_results, refit
from .report import Reported
from .splits import Splits, from_option
from .stability import Stability, resample
from .state import State
from .summary import Summary, summarise
from .terms import Terms


def complete(
    design: Design,
    terms: Terms,
    procedure: Procedure,
    splits: Splits | None,
    running: tuple[int | None, bool | None],
    earlier: Outcome | None = None,
) -> "Selection":
    """Run the procedure on the design's rows, and fit the model that it chooses."""
    sample, encoding = design.sample, design.encoding
    assert sample is not None
    scheme = (splits or from_option(None, sample.n, design.seed)) if procedure.tuned else None
    outcome = run(procedure, sample, terms, scheme, earlier)
    fit = refit(procedure.method, sample, terms, outcome)
    notes = (
        *design.notes,
        *dependency_notes(sample.factor, encoding, outcome.goal.rank),
        *criterion_notes(procedure, terms, sample.n),
        *search_notes(procedure, outcome),
    )
    return Selection(State(design, terms, splits, outcome, fit, notes, running))


class Selection(Reported):
    """A chosen model, and the path of candidates that it was chosen from. It cannot be changed.

    `select` makes one. In a notebook it shows its summary.
    """

    __slots__ = ("_state",)
    _state: State

    def __init__(self, state: State) -> None:
        object.__setattr__(self, "_state", state)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Selection cannot be changed. Use choose() to get another.")

    def __getstate__(self) -> dict[str, Any]:
        return record.dump(self._state)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        object.__setattr__(self, "_state", record.load(saved))

    def __copy__(self) -> "Selection":
        return self

    def __deepcopy__(self, memo: Any) -> "Selection":
        return self

    @property
    def method(self) -> str:
        """The method's name."""
        return self._state.procedure.method.name

    @property
    def criterion(self) -> str | None:
        """The criterion in use, or None where one penalty was given."""
        return self._state.procedure.criterion

    @property
    def terms(self) -> list[str]:
        """The chosen terms, in formula order, without the intercept."""
        return self._state.term_names(self._state.members)

    @property
    def params(self) -> pd.Series:
        """The intercept and the chosen model's coefficients, in the data's own units."""
        fit, names = self._state.fit, self._state.names(self._state.fit.columns)
        if not self._state.terms.intercept:
            return pd.Series(fit.slopes, index=names, copy=True)
        return pd.Series(np.append(fit.intercept, fit.slopes), index=["Intercept", *names], copy=False)

    @property
    def formula(self) -> str | None:
        """For subset methods, text that gives the same fit in ``statsmodels.formula.api.ols``; else None."""
        state = self._state
        return portable_formula(state.design.encoding, state.terms, state.members) if state.is_subset else None

    @property
    def size(self) -> int:
        """Independent columns, non-zero slopes or components, without the intercept."""
        return int(self._state.outcome.path.size[self._state.outcome.row])

    @property
    def penalty(self) -> float | None:
        """The chosen penalty, in the convention in use; None for methods that have none."""
        penalties = self._state.outcome.path.extra.get("penalty")
        return None if penalties is None else float(penalties[self._state.outcome.row])

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._state.n

    @property
    def rss(self) -> float:
        """The residual sum of squares, weighted if the fit is."""
        return self._state.fit.rss

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood."""
        return self._state.fit.llf

    @property
    def aic(self) -> float:
        """AIC, in the convention in use."""
        return float(self._state.path_columns["aic"][self._state.row])

    @property
    def bic(self) -> float:
        """BIC, in the convention in use."""
        return float(self._state.path_columns["bic"][self._state.row])

    @property
    def notes(self) -> list[str]:
        """Whatever changed the question: rows dropped, columns set aside, a search cut short."""
        return list(self._state.notes)

    @property
    def path(self) -> pd.DataFrame:
        """A row for each candidate, in path order, with its size, RSS and criteria."""
        return self._state.path_table()

    @property
    def coef_path(self) -> pd.DataFrame:
        """The coefficients of each row of `path`, zero where a column is out."""
        return self._state.coef_path()

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted values, on the index of the rows used."""
        fit, Z = self._state.fit, self._state.sample("fittedvalues").in_memory("fittedvalues").Z
        return pd.Series(fit.predict(Z[:, fit.columns]) + self._state.design.offset, index=self._state.design.index)

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values."""
        fit, Z = self._state.fit, self._state.sample("resid").in_memory("resid").Z
        return pd.Series(
            Z[:, -1] - fit.y_mean - (Z[:, fit.columns] - fit.means) @ fit.slopes,
            index=self._state.design.index,
        )

    @property
    def loadings(self) -> pd.DataFrame:
        """For PCR and PLS, the regression of each (standardised) column on each chosen component."""
        state, names = self._state, self._components("loadings")
        assert state.fit.loadings is not None
        return pd.DataFrame(
            state.fit.loadings.T, state.names(state.terms.columns(~state.terms.forced)), names, copy=True
        )

    @property
    def scores(self) -> pd.DataFrame:
        """For PCR and PLS, each row's value of each chosen component."""
        state, names = self._state, self._components("scores")
        values = self._basis_values("scores")
        return pd.DataFrame(values[:, values.shape[1] - len(names) :], state.design.index, names)

    @property
    def variance_explained(self) -> pd.DataFrame:
        """For PCR and PLS, the share of the variance of X and of y that the first components explain."""
        self._components("variance_explained")
        path = self.path.iloc[1:]
        index = pd.Index(path["model_size"].to_numpy(), name="components")
        return pd.DataFrame({"X": path["x_r2"].to_numpy(), "y": path["r2"].to_numpy()}, index=index)

    def _components(self, wanted: str) -> list[str]:
        if not isinstance(self._state.procedure.method, Components):
            raise AttributeError(f'Only method="pcr" and "pls" have {wanted}, and this is {self.method!r}.')
        return [f"{'PC' if self.method == 'pcr' else 'PLS'}{i + 1}" for i in range(self.size)]

    def _basis_values(self, purpose: str) -> Any:
        fit = self._state.fit
        assert fit.basis is not None
        return (self._state.sample(purpose).in_memory(purpose).Z - fit.all_means)[:, :-1] @ fit.basis.T

    def choose(
        self,
        criterion: str | None = None,
        *,
        size: int | None = None,
        penalty: float | None = None,
        rule: str | None = None,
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

        Examples
        --------
        >>> from regselect import select
        >>> from regselect.datasets import load_hitters
        >>> select("Salary ~ .", load_hitters(), method="best").choose(size=2).terms
        ['Hits', 'CRBI']
        """
        state = self._state
        before, method = state.procedure, state.procedure.method
        if size is not None:
            check_integer("size", size, 0)
        if penalty is not None:
            if not isinstance(method, Penalised):
                raise SelectionError(f"method={self.method!r} has no penalty. Choose by a criterion or by size=.")
            if size is not None or len(read_penalties(penalty)) > 1:
                raise SelectionError(
                    "Give choose() one penalty or one size. For many penalties, use select(penalty=...)."
                )
            penalty = read_penalties(penalty)[0]
        automatic = before.automatic and criterion is None and rule is None
        criterion = lowered(criterion) or ("cv" if rule == "1se" else before.criterion)
        rule = rule or (before.rule if criterion == "cv" else "min")
        check_criterion(method, criterion, rule)
        # A cross-validated best-subset path has every size proven, and is kept.
        validate = before.validate or (isinstance(method, Best) and before.tuned)
        procedure = replace(
            before,
            criterion=criterion,
            rule=rule,
            size=size,
            penalty=penalty,
            validate=validate,
            automatic=automatic,
        )
        state.sample("choose()")
        with work.job(*state.running):
            return complete(state.design, state.terms, procedure, state.splits, state.running, state.outcome)

    def predict(self, data: Any = None, interval: str | None = None, level: float = 0.95, unseen: str = "raise") -> Any:
        """Predict the response, as the formula transforms it, for new rows.

        Parameters
        ----------
        data : DataFrame, optional
            Or one row, as a Series or a dict. It needs only the columns of the chosen model. A Dask frame gives
            a lazy result. By default, the training rows.
        interval : {"confidence", "prediction"}, optional
            For subset methods, add the ordinary least-squares interval, which takes the model as given.
        level : float
            The interval's coverage.
        unseen : {"raise", "nan", "mean"}
            What to do with a factor level that the training rows lacked. ``"mean"`` gives it the mean effect of
            the levels over those rows.

        Returns
        -------
        Series or DataFrame
            On the index of `data`, NaN where a needed value is missing. With an interval, the columns are
            ``fit``, ``lower`` and ``upper``.
        """
        state = self._state
        check_choice("interval", interval, (None, "confidence", "prediction"))
        check_choice("unseen", unseen, ("raise", "nan", "mean"))
        check_number("level", level, 0, 1)
        if interval and not state.is_subset:
            raise SelectionError(
                f"method={self.method!r} gives biased estimates, which have no ordinary interval. "
                "Leave out interval=, or use best, forward, backward or hybrid."
            )
        predictor = Predictor(state.design.encoding, state.fit, state.n, interval, level, unseen)
        if data is None:
            Z = state.sample("predict() with no data").in_memory("predict() with no data").Z
            return predictor.at(Z[:, state.fit.columns], state.design.offset, state.design.index)
        if is_partitioned(data):
            return data.map_partitions(predictor, meta=predictor(data._meta))
        with work.job(*state.running):
            return predictor(to_rows(data))

    def to_statsmodels(self) -> Any:
        """statsmodels results for the chosen model, on all its rows.

        They are OLS or WLS results for subsets, the same on the scores for PCR and PLS, and regularized
        results for shrinkage. Their p-values take the model as given; see `inference`.
        """
        state, purpose = self._state, "to_statsmodels()"
        rows, fit, index = state.sample(purpose).in_memory(purpose), state.fit, state.design.index
        if fit.basis is None:
            X = pd.DataFrame(rows.Z[:, fit.columns], index, state.names(fit.columns))
        else:
            included = fit.basis[: len(fit.basis) - self.size].nonzero()[1]
            X = pd.DataFrame(self._basis_values(purpose), index, state.names(included) + self._components(purpose))
        y = pd.Series(rows.Z[:, -1], index, name=state.design.encoding.response, copy=True)
        weights = None if rows.weights is None else rows.weights.copy()
        return full_results(y, X, weights, fit, state.terms.intercept, state.is_subset or fit.basis is not None)

    def remove_data(self) -> "Selection":
        """A copy without the training rows. It still predicts, prints and plots its path."""
        state = self._state
        splits = state.splits and replace(state.splits, labels=None, pairs=None)
        return Selection(replace(state, design=replace(state.design, sample=None, index=None, offset=0), splits=splits))

    def summary(self) -> Summary:
        """What was done, the path, the chosen model and the notes: `as_text`, `as_html` or `as_latex`."""
        return summarise(self._state)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the path or the fit with matplotlib, and return the axes.

        Parameters
        ----------
        kind : str, optional
            ``"criteria"``, ``"cv"``, ``"coefficients"``, ``"subsets"``, ``"variance"`` (PCR and PLS) or
            ``"residuals"``. By default, ``"cv"`` if that chose the model, and otherwise ``"criteria"``.
        ax : Axes, optional
            Where to draw. ``"criteria"`` takes one Axes for the criterion in use, or several for panels.
        """
        from .plots import plot_selection

        return plot_selection(self, self._state, kind, ax)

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
            of the rows, and tests that model on the others; it needs no estimate of the noise variance.

        Returns
        -------
        DataFrame
            ``coef``, ``p_value``, ``lower`` and ``upper``, for each column but the intercept.
        """
        with work.job(*self._state.running):
            return infer(self._state, level, how)

    def stability(self, n_resamples: int = 200) -> Stability:
        """Repeat the whole selection, tuning included, on half-samples drawn without replacement.

        Returns
        -------
        Stability
            With ``frequency`` by term, the most frequent ``models``, and ``plot()``.
        """
        with work.job(*self._state.running):
            return resample(self._state, n_resamples)
