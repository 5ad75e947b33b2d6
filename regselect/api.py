"""The one call."""

from collections.abc import Iterable
from typing import Any

from .data import callers_scope, listed, load
from .design import read_family
from .runtime import jobs
from .selection import Selection
from .tuning import prepare, read_procedure, select_and_fit, tuning_splits


def select(
    formula: str,
    data: Any,
    method: str = "forward",
    *,
    family: Any = "gaussian",
    criterion: str | None = None,
    cv: Any = None,
    rule: str = "min",
    include: Iterable[str] | str = (),
    max_size: int | None = None,
    weights: Any = None,
    groups: Any = None,
    missing: str | None = None,
    convention: str = "statsmodels",
    sigma2: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Selection:
    """Choose a regression model.

    Parameters
    ----------
    formula : str
        The response and the candidate terms, as in R or patsy: ``"y ~ ."``, ``"log(y) ~ . - id + a:b"``,
        ``"y ~ poly(x, 3) + `Lot Area` * g"``. It is run as Python code, so it must not be untrusted text.
    data : DataFrame
        A pandas, Polars or Dask frame, or a dict of columns. It is never changed.
    method : str
        ``"best"``, ``"forward"``, ``"backward"`` or ``"hybrid"`` choose a subset of the terms. A term enters
        or leaves whole, and an interaction only with its margins. ``"average"`` weights every subset that is
        close to the best. ``"ridge"``, ``"lasso"``, ``"elastic_net"``,
        ``"group_lasso"``, ``"relaxed_lasso"``, ``"adaptive_lasso"``, ``"mcp"`` and ``"scad"`` shrink.
        ``"pcr"`` and ``"pls"`` regress on components.
    family : str or statsmodels family
        ``"gaussian"``, ``"binomial"`` (logit), ``"poisson"``, ``"negative_binomial"`` or ``"gamma"`` (each with the
        log link). A statsmodels family gives the probit, or a fixed dispersion. A binomial response is 0 and 1, two
        levels, ``cbind(events, failures)``, or proportions with the trials as `weights`.
    criterion : str, optional
        ``"bic"``, ``"aic"``, ``"aicc"``, ``"ebic"``, ``"cp"``, ``"adj_r2"``, ``"cv"``, or for stepwise ``"pvalue"``.
        The default is ``"bic"`` for subsets. It is ``"cv"`` for the other methods, when `cv` or `groups` is given,
        and when the candidate columns outnumber half the rows, or for a binomial half the rarer class.
    cv : int, float, str, array or splitter, optional
        A number of folds (10 by default), ``"loo"``, a hold-out share, a column name or an array of fold
        labels, or a scikit-learn splitter. Each fold repeats the whole search and the scaling.
    rule : {"min", "1se"}
        With ``"1se"``, choose the simplest model within one standard error of the lowest CV error.
    include : str or list of str
        Terms that are in every model, are never penalised, and are not compressed into components.
    max_size : int, optional
        The most columns (or components) that a model may have, not counting the intercept. Without it, forward
        selection by cross-validation on large, wide data ends its path well past the optimum.
    weights : str or array, optional
        A column name, or a weight for each row, as in weighted least squares. For a binomial or for counts, they count
        trials, cases or exposure if they are whole, or if weight times response is. Others are sampling weights.
    groups : str or array, optional
        A column name, or a label for each row, for rows that belong together, such as a patient's visits. Folds and
        half-samples keep each group whole, and standard errors are clustered. ``.`` leaves the column out.
    missing : {"drop", "raise", "indicator"}, optional
        By default incomplete rows are dropped, unless that loses over half of them. ``"indicator"`` keeps
        them: a factor gains a level, and a number gains a was-missing column.
    convention : {"statsmodels", "textbook"}
        The scale of AIC, BIC, Cp and penalties. The textbook is *An Introduction to Statistical Learning*.
    sigma2 : float, optional
        The noise variance, for Cp and inference. By default the full model estimates it.
    seed : int
        Seeds the folds and any resampling. The same seed gives the same answer on any number of threads.
    n_jobs : int, optional
        The number of threads. By default, one for each core that the process may use.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds.
    **options
        The method's own:

        - best: ``nbest=1`` models of each size; ``all_sizes`` to prove every size and not only the chosen
          model (the default up to 30 columns, or 20 outside least squares);
          ``time_limit=60`` seconds for proofs (0 for local search alone).
        - average: ``delta=6``, how far behind the best a model may be (None for all); ``time_limit=60``.
        - forward, backward, hybrid: ``p_enter=0.05`` and ``p_remove=0.10``, to step by p-values.
          hybrid: ``start="null"`` or ``"full"``.
        - those five: ``split_factors=True`` selects single columns, as leaps does.
        - the shrinkage methods: ``penalty``, one value or many; by default a grid from the data.
          ``penalty_factor={"term": 0.5}`` multiplies a term's penalty. Except for the group lasso,
          ``bounds={"term": (0, None)}``, or one pair for all, limits slopes in the data's units.
        - elastic_net: ``l1_ratio=0.5``, or several to tune. relaxed_lasso: ``gamma=(0, 0.25, 0.5, 0.75, 1)``.
          mcp: ``gamma=3``. scad: ``gamma=3.7``.
        - ridge, lasso, elastic_net, relaxed_lasso, pcr, pls: ``standardize=True``.

    Returns
    -------
    Selection
        The chosen model (``terms``, ``params``, ``predict``, ``summary``, ``plot``, ``inference``) and every
        candidate (``path``, ``choose``).

    Raises
    ------
    SelectionError
        If the formula, data or options cannot be used. The message names the cause and the remedy.

    Examples
    --------
    >>> from regselect.datasets import load_hitters
    >>> fit = select("Salary ~ .", load_hitters(), method="forward")
    >>> fit.terms
    ['AtBat', 'Hits', 'Walks', 'CRBI', 'Division', 'PutOuts']
    >>> fit.choose("aic").size
    10
    >>> select("Salary ~ .", load_hitters(), method="lasso", penalty=10).size
    9
    """
    cv = listed(cv)
    family = read_family(family)
    procedure = read_procedure(family, method, criterion, rule, max_size, convention, sigma2, cv, seed, **options)
    with jobs.job(n_jobs, progress):
        tuned = procedure.tuned or (criterion is None and not procedure.method.subsets)
        dataset = load(
            formula, data, callers_scope(), family, weights, groups, missing, [cv], procedure.seed if tuned else None
        )
        procedure, terms = prepare(procedure, dataset, include)
        splits = None if cv is None else dataset.splits(0, cv, procedure.seed)
        if not isinstance(cv, str):  # "loo" asks for whole groups by name
            splits = tuning_splits(dataset.sample, terms, splits, procedure.seed)
        return Selection(select_and_fit(dataset.design, terms, procedure, splits, (n_jobs, progress)))
