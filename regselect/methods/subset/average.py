"""Model averaging: every subset whose criterion is within `delta` of the best, weighted by exp(-criterion / 2)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...data import Sample
from ...errors import SelectionError, check_number
from ...kernels.stepwise import TIE
from ...linalg import Terms
from ...models.model import Average, Fits
from ...problems import LABELS, Estimates, Problem
from ...runtime import jobs
from ...runtime.memory import check_memory
from ..base import SearchPlan, register
from ..path import Path
from .base import Subset, allowed_seconds
from .best import LOCAL_SECONDS, stepwise_pool
from .local import search_locally
from .proof import QUICK_SECONDS, Prover
from .ranking import Ranking
from .search import Search

MOST_MODELS = 2_000_000
BLOCK = 4096  # models whose slopes are copied at once


@register
@dataclass(frozen=True)
class Averaging(Subset):
    name, title, criteria = "average", "Model averaging", ("bic", "aic", "aicc", "ebic", "cp")
    delta: float | None = 6
    time_limit: float | None = 60

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("delta", "time_limit"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, closed=True)

    @property
    def most_seconds(self) -> float:
        return allowed_seconds(self.time_limit)

    def default_criterion(self, terms: Terms, sample: Sample) -> str:
        return "bic"

    def serves(self, path: Path, terms: Terms, earlier: SearchPlan, plan: SearchPlan) -> bool:
        return earlier.criterion == plan.criterion

    def path(self, problem: Problem, terms: Terms, plan: SearchPlan) -> Path:
        if plan.criteria.convention == "textbook":
            raise SelectionError('Weights need criteria on the scale of the likelihood. Remove convention="textbook".')
        delta, moments = math.inf if self.delta is None else self.delta, problem.moments
        members = _Window(self, problem, terms, plan).models(delta)
        columns = terms.columns(np.logical_or.reduce(members))
        check_memory(32.0 * len(members) * len(columns), f"Averaging {len(members):,} models", "Lower delta.")
        fits = problem.estimate_all(terms, members)

        values = plan.criteria.table(fits.loss, fits.size)[plan.criterion]
        if not np.isfinite(values).any():
            raise SelectionError(f'{moments.n} rows are too few for {LABELS[plan.criterion]}. Use criterion="bic".')
        behind = values - values.min()
        rows = np.flatnonzero(~fits.idle & np.isfinite(values) & (behind <= delta + TIE * moments.n))
        rows = rows[np.lexsort((fits.size[rows], behind[rows].round(9)))]
        weights = np.zeros(len(members))
        weights[rows] = np.exp(-behind[rows] / 2) / np.exp(-behind[rows] / 2).sum()
        if problem.sample.groups is not None and not plan.is_rerun:
            _cluster_variances(problem, fits, rows, columns)
        average = _average(fits, weights, rows, columns, moments.mean[columns], terms.intercept, members)

        size, runner_up = fits.size[rows].astype(np.int64), np.ones(len(rows), dtype=bool)
        runner_up[np.unique(size, return_index=True)[1]] = False
        details = {"delta": behind[rows], "weight": weights[rows]}
        path = Path(
            columns, fits.slopes[rows], size, fits.size[rows], np.arange(len(rows)), fits.loss[rows], members[rows]
        )
        return replace(path, nuisance=fits.nuisance[rows], runner_up=runner_up, average=average, details=details)


class _Window:
    """Proves the best model, and then finds all that are close to it."""

    def __init__(self, method: Averaging, problem: Problem, terms: Terms, plan: SearchPlan) -> None:
        self.pool, self.plan = stepwise_pool(problem, terms, plan), plan
        wanted = self.pool.sizes <= max(self.pool.largest, self.pool.scores[0][0])
        self.ranking = Ranking.overall(plan.criteria, plan.criterion, wanted)
        self.prover = Prover(self.pool, method.time_limit, plan.started)
        if not self.prover.quickly(self.ranking):
            search_locally(self.pool, self.ranking, LOCAL_SECONDS)
            if not self.prover.prove(self.ranking):
                raise _out_of_reach("the best model", "")

    def models(self, delta: float) -> Bools:
        """The terms of each, in an order in which neighbours start alike."""
        terms, largest = self.pool.terms, self.pool.largest
        room = largest - len(terms.columns(terms.forced))
        is_too_many = delta == math.inf and terms.count_subsets(~terms.forced, room) > 4 * MOST_MODELS
        if is_too_many or (search := self._search(delta)).count > MOST_MODELS:
            fitting = 0.0
            while 2 * fitting + 1 < delta and (search := self._search(2 * fitting + 1)).finished:
                fitting = 2 * fitting + 1 if search.count <= MOST_MODELS else fitting
                if search.count > MOST_MODELS / 20:
                    break
            raise SelectionError(
                f"Over {MOST_MODELS:,} models are within delta, which is the limit. Pass delta={fitting:g}, which fits."
            )
        if not search.finished:
            raise _out_of_reach("every model within delta", " or delta")
        members = np.vstack(
            [search.candidates(), self.pool.members[self.ranking.leaders(self.pool.members, *self.pool.scores)]]
        )
        words = np.pad(np.packbits(members, axis=1), ((0, 0), (0, 8 - (len(terms) + 7) // 8 % 8))).view(">u8")
        order = np.lexsort(words.T[::-1])
        return members[order[np.append(True, np.diff(words[order], axis=0).any(axis=1))]]

    def _search(self, delta: float) -> Search:
        limits = self.plan.criteria.widened(self.plan.criterion, self.ranking.limits(*self.pool.scores), delta)
        search = Search(
            self.pool.problem, self.pool.terms, replace(self.ranking, places=0), limits * (1 + 1e-5), MOST_MODELS
        )
        search.run(min(self.prover.deadline, jobs.clock() + 2 * QUICK_SECONDS))
        if not search.finished and search.count <= MOST_MODELS:
            # A search that keeps finding models will reach their limit soon, however large its tree.
            is_fruitful = search.count * self.prover.time_limit > MOST_MODELS
            if is_fruitful or self.prover.is_within_reach(search):
                self.prover.finish(search)
        return search


def _out_of_reach(what: str, more: str) -> SelectionError:
    return SelectionError(
        f"Exact weights need {what}, and that search is not within time_limit. Lower max_size{more}, leave out some "
        'terms, or pass time_limit=None to wait. For one model without a proof, use method="best".'
    )


def _cluster_variances(problem: Problem, fits: Estimates, rows: Ints, columns: Ints) -> None:
    """Replace the variances of some rows' models by those that allow for groups."""
    first = int(problem.intercept)

    def replace_row(row: int) -> None:
        used = np.flatnonzero(fits.slopes[row])
        fit = Fits(columns[used], fits.slopes[row, used][None, :], nuisance=fits.nuisance[[row]])
        root = problem.clusters(fit, fits.unbounded[row].any()).root
        root[:first] -= problem.moments.mean[fit.columns] @ root[first:]  # from the centre to the intercept
        fits.variances[row, np.append(np.arange(first), 1 + used)] = np.square(root).sum(axis=1)

    jobs.each(replace_row, rows.tolist(), threaded=problem.sample.n > 5000, label="Clustering", unit="models")


def _average(
    fits: Estimates, weights: Floats, rows: Ints, columns: Ints, means: Floats, intercept: bool, members: Bools
) -> Average:
    """Each squared standard error is the weighted mean of a model's own, plus its squared distance from the mean."""
    slopes, squares, importance = weights @ fits.slopes, weights @ fits.variances, np.zeros(members.shape[1])
    centres = fits.nuisance[:, :1].sum(axis=1)  # least squares has none: all its models agree at the means
    centres -= weights @ centres
    for part in (slice(first, first + BLOCK) for first in range(0, len(weights), BLOCK)):
        apart = fits.slopes[part] - slopes
        squares += weights[part] @ np.square(np.c_[centres[part] - apart @ means, apart])
        importance += weights[part] @ members[part]
    separated = columns[fits.unbounded[rows].any(axis=0)]
    return Average(slopes, np.sqrt(squares[1 - intercept :]), np.minimum(importance, 1), weights[rows], separated)
