"""Local search: a low loss at each size, for a fixed amount of work and with no proof."""

import itertools
from dataclasses import replace

import numpy as np

from ...arrays import Bools, Ints
from ...kernels import local as kernel
from ...kernels.lanes import LANES
from ...kernels.stepwise import ADD, DROP
from ...linalg import SubsetQR
from ...runtime import jobs
from .ranking import Pool, Ranking

LINEARISATIONS = 6
ROUNDS = 8
QUIET_ROUNDS = 3  # that find nothing new, after which it stops
MOST_COLUMNS = 2000  # that swaps choose among


def search_locally(pool: Pool, ranking: Ranking, effort: float) -> None:
    """Add better models to the pool, in about `effort` seconds as worked out for one thread.

    A likelihood is searched through its quadratic model at a good subset, and the proposals are then fitted exactly.
    """
    if pool.problem.is_quadratic:
        return _search(pool, ranking, effort)
    seen = set()
    for charge in [np.log(pool.moments.n), 2.0] * (LINEARISATIONS // 2):
        size, loss = pool.scores
        scores = loss + charge * size if ranking.group.any() else ranking.scores(size, loss)
        is_usable = loss > 1e-3 * pool.problem.null_loss  # a separated fit has no curvature
        distance = np.abs(size[:, None] - np.flatnonzero(ranking.wanted)).min(axis=1)
        at = list(pool.models.values())[np.lexsort((scores, distance, ~is_usable))[0]]
        if at.members.tobytes() not in seen and not pool.is_late:
            seen.add(at.members.tobytes())
            proxy = Pool(
                pool.problem.quadratic(at.fits()), pool.terms, min(pool.largest, 2 * at.size + 10), pool.deadline
            )
            rows = replace(ranking, group=pool.sizes, places=1).leaders(pool.members, size, loss)
            proxy.fit(pool.members[rows[size[rows] <= max(proxy.largest, size.min())]])
            if ranking.wanted[: proxy.largest + 1].any():
                _search(proxy, ranking, effort / 2)
            pool.fit(itertools.takewhile(lambda _: not pool.is_late, proxy.members))


def _search(pool: Pool, ranking: Ranking, effort: float) -> None:
    """Rounds go up and down the sizes in turn. Each starts from its neighbour's best model, or at times its own."""
    terms = pool.terms
    if (
        pool.is_late or terms.forced.all() or (terms.are_wide & ~terms.forced).any()
    ):  # one step would take all the effort
        return
    search = _Swaps(pool) if terms.widths[~terms.forced].max() == 1 else _TermMoves(pool)
    records, quiet = search.records, 0
    for turn in range(ROUNDS):
        sizes = search.sizes_for(ranking)[:: -1 if turn % 2 else 1]
        costs = search.step_seconds(sizes)
        # Among all sizes, those beyond half of the rows are left to the stepwise paths and the exact search.
        worthwhile = (2 * sizes <= pool.moments.n) | (len(sizes) < len(records.rss) - 1)
        steps = min(effort / ROUNDS / (costs @ worthwhile + 1e-9), search.most_steps)
        before = records.rss.copy()
        for size, worth in zip(sizes.tolist(), worthwhile.tolist()):
            jobs.checkpoint()
            known = np.flatnonzero(np.isfinite(records.rss))
            neighbour = size + (1 if turn % 2 else -1) * (turn not in (2, 5))
            if worth or records.rss[size] > records.rss[size - 1]:
                search.run(records.members[known[np.abs(known - neighbour).argmin()]].copy(), size, int(steps) * worth)
        quiet = quiet + 1 if np.array_equal(before, records.rss) else 0
        if quiet == QUIET_ROUNDS or pool.is_late:
            break
    pool.fit(search.models())


class _Moves:
    """A search among the `free` terms. Its sizes leave out the `fixed` columns, and its RSS is a share of the total."""

    def __init__(self, pool: Pool, free: Bools, fixed: int) -> None:
        self.pool, self.free, self.fixed = pool, free, fixed
        self.tss = float(pool.moments.squares[-1]) or 1.0
        count, sizes = int(free.sum()), max(pool.largest - fixed, 0) + 1
        self.most_steps = 8 * count
        self.records = kernel.Records(
            np.full(sizes, np.inf),
            np.zeros((sizes, count), dtype=bool),
            np.zeros(count, np.int64),
            np.ones(1, np.int64),
        )
        for model in sorted(pool.models.values(), key=lambda model: -model.loss):
            if model.size - fixed < sizes and not (model.members & ~free & ~pool.terms.forced).any():
                self.records.rss[model.size - fixed] = model.loss / self.tss
                self.records.members[model.size - fixed] = model.members[free]

    def sizes_for(self, ranking: Ranking) -> Ints:
        """Those that are wanted, or around them. Where they all compete, those around the best so far."""
        own = np.arange(len(self.records.rss))
        wanted = ranking.wanted[own + self.fixed]
        if wanted.sum() == 1 or not ranking.group.any():
            centre = np.argmin(np.where(wanted, ranking.scores(own + self.fixed, self.records.rss * self.tss), np.inf))
            wanted = np.abs(own - (np.argmax(wanted) if wanted.sum() == 1 else centre)) <= max(3, centre // 6)
        return own[wanted & (own > 0)]

    def models(self) -> Bools:
        members = np.tile(self.pool.terms.forced, (len(self.records.rss), 1))
        members[:, self.free] |= self.records.members
        return members[np.isfinite(self.records.rss)]


class _Swaps(_Moves):
    def __init__(self, pool: Pool) -> None:
        moments, terms = pool.moments, pool.terms
        qr, free = SubsetQR(moments, terms).add(terms.forced), _likeliest(pool)
        super().__init__(pool, free, qr.rank)
        left = qr.residuals(np.append(terms.columns(free), moments.p))
        rows = left.rows / np.append(np.where(left.norms > left.error, left.norms, np.inf)[:-1], 1.0)[:, None]
        m, sizes = len(rows) - 1, len(self.records.rss)
        G, bars = np.zeros((m + 1, (m // LANES + 1) * LANES)), np.full((2, (m // LANES + 1) * LANES), np.inf)
        G[:, : m + 1] = rows @ rows.T
        A, basis, flags = np.zeros((sizes, G.shape[1])), np.zeros(sizes, np.int64), np.zeros((2, m), dtype=bool)
        self.state = kernel.Swept(G, A, np.zeros_like(bars), bars, basis, flags[0], flags[1], terms.needs_among(free))

    def step_seconds(self, sizes: Ints) -> np.ndarray:
        return self.state.G.shape[1] * (6e-9 + 7e-10 * sizes) + 2e-8 * sizes + 3e-9 * len(self.state.needs)

    def run(self, start: Bools, size: int, steps: int) -> None:
        kernel.swap_search(self.state, self.records, start, size, steps)


class _TermMoves(_Moves):
    def __init__(self, pool: Pool) -> None:
        super().__init__(pool, np.ones(len(pool.terms), dtype=bool), 0)
        self.qr = SubsetQR(pool.moments, pool.terms, ADD | DROP).add(pool.terms.forced)
        self.most_steps *= 2

    def step_seconds(self, sizes: Ints) -> np.ndarray:
        widths, rows = self.pool.terms.widths, len(self.pool.moments.root)
        return np.full(len(sizes), (widths @ (widths + 3 * widths.mean())) * (2e-8 + 2.5e-10 * rows))

    def run(self, start: Bools, size: int, steps: int) -> None:
        kernel.term_search(self.qr.state, self.records, start, size, steps)


def _likeliest(pool: Pool) -> Bools:
    """The terms that are not forced. Of very many, those that are in a known model or close to one's residuals."""
    moments, terms = pool.moments, pool.terms
    if np.count_nonzero(~terms.forced) <= MOST_COLUMNS:
        return ~terms.forced
    small = sorted(pool.models.values(), key=lambda model: model.size)[: MOST_COLUMNS // 2]
    probes = [small[i] for i in np.unique(np.geomspace(1, len(small), 12).astype(int)) - 1]
    residuals = np.array([moments.root[:, -1] - moments.root[:, x.columns] @ x.slopes for x in probes])
    closeness = np.abs(residuals @ moments.root[:, :-1]) / moments.norms[:-1]
    closeness /= np.maximum(closeness.max(axis=1, keepdims=True), 1e-300)
    likely = terms.holding(np.argsort(-closeness.max(axis=0), kind="stable")[:MOST_COLUMNS])
    return terms.with_margins(likely | np.any([model.members for model in small], axis=0)) & ~terms.forced
