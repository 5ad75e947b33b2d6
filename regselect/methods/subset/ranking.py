"""How subsets compete, and the fitted ones that are known so far."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels.stepwise import TIE
from ...linalg import Terms
from ...models.model import Fits
from ...problems import Criteria, Problem
from ...runtime import jobs
from ..path import Path


@dataclass(frozen=True)
class Ranking:
    """Models compete for `places` within groups of sizes, by max(loss, floor) slope[size] + level[size]."""

    slope: Floats
    level: Floats
    group: Ints
    wanted: Bools
    places: int
    floor: float

    @classmethod
    def by_size(cls, criteria: Criteria, wanted: Bools, places: int = 1) -> "Ranking":
        count = len(wanted)
        return cls(np.ones(count), np.zeros(count), np.arange(count), wanted, places, criteria.floor)

    @classmethod
    def overall(cls, criteria: Criteria, criterion: str, wanted: Bools, places: int = 1) -> "Ranking":
        slope, level = criteria.ranking(criterion, np.arange(len(wanted), dtype=float))
        return cls(slope, level, np.zeros(len(wanted), dtype=np.int64), wanted, places, criteria.floor)

    def scores(self, size: Ints, loss: Floats) -> Floats:
        return np.maximum(loss, self.floor) * self.slope[size] + self.level[size]

    def limits(self, size: Ints, loss: Floats) -> Floats:
        """For each size, the loss above which a model takes no place from these, which are distinct."""
        score, group = self.scores(size, loss), self.group[size]
        order = np.lexsort((score, group))
        last = order[np.arange(len(order)) - np.searchsorted(group[order], group[order]) == self.places - 1]
        to_beat = np.full(len(self.group), np.inf)
        to_beat[group[last]] = score[last]
        return np.where(self.wanted, (to_beat[self.group] - self.level) / self.slope, -np.inf)

    def leaders(self, members: Bools, size: Ints, loss: Floats) -> Ints:
        """The models that take the places, in order. Ties go to the smaller model, then to formula order."""
        scores, groups = self.scores(size, loss), self.group[size]
        order = np.lexsort((scores, groups))
        scores, groups = scores[order], groups[order]
        apart = (scores[1:] > scores[:-1] * (1 + TIE)) | (groups[1:] != groups[:-1])
        if not apart.all():
            held, tie = members[order], np.append(0, apart.cumsum())
            order = order[np.lexsort((*np.packbits(~held, axis=1).T[::-1], held.sum(axis=1), size[order], tie))]
        return order[np.arange(len(order)) - groups.searchsorted(groups) < self.places]


@dataclass(frozen=True)
class _Fitted:
    members: Bools
    size: int
    loss: float
    slopes: Floats
    nuisance: Floats
    columns: Ints

    def fits(self) -> Fits:
        return Fits(self.columns, self.slopes[None, :], nuisance=self.nuisance[None, :]).only(0)


class Pool:
    """Distinct fitted models, no larger than `largest` unless they hold only the forced terms."""

    def __init__(self, problem: Problem, terms: Terms, largest: int, deadline: float) -> None:
        self.problem, self.moments, self.terms, self.largest = problem, problem.moments, terms, largest
        self.deadline = deadline
        self.sizes = np.arange(min(self.moments.p, self.moments.n) + 2)
        self.models: dict[bytes, _Fitted] = {}

    @property
    def is_late(self) -> bool:
        """Whether the time is up for looking for more models."""
        return jobs.clock() > self.deadline

    def _add(self, model: _Fitted) -> None:
        if model.size <= self.largest or not self.models:
            self.models.setdefault(model.members.tobytes(), model)

    def extend(self, path: Path) -> None:
        assert path.members is not None and path.loss is not None and path.nuisance is not None
        for row in zip(path.members, path.size.tolist(), path.loss.tolist(), path.coefs, path.nuisance):
            self._add(_Fitted(*row, path.columns))

    def fit(self, candidates: Iterable[Bools]) -> None:
        for members in candidates:
            if members.tobytes() not in self.models:
                columns = self.terms.columns(members)
                self._add(_Fitted(members.copy(), *self.problem.estimate(columns), columns))

    def fit_winners(self, candidates: Bools, ranking: Ranking) -> None:
        """As `fit`, but without the also-rans, since which of those a search reports depends on the threads' timing."""
        known = len(self.models)
        self.fit(candidates)
        if len(self.models) > known:
            winners = set(ranking.leaders(self.members, *self.scores).tolist())
            self.models = {key: x for i, (key, x) in enumerate(self.models.items()) if i < known or i in winners}

    @property
    def members(self) -> Bools:
        return np.array([model.members for model in self.models.values()])

    @property
    def scores(self) -> tuple[Ints, Floats]:
        """Each model's size and loss."""
        return np.array([x.size for x in self.models.values()]), np.array([x.loss for x in self.models.values()])

    def coefs(self, rows: Ints) -> tuple[Floats, Floats]:
        """Some models' slopes on all the columns, and their nuisance parameters."""
        coefs, models = np.zeros((len(rows), self.moments.p)), list(self.models.values())
        for slopes, model in zip(coefs, (models[row] for row in rows)):
            slopes[slice(None) if len(model.columns) == len(slopes) else model.columns] = model.slopes
        return coefs, np.array([models[row].nuisance for row in rows])
