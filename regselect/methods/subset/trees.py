"""The trees of the best-subset search for least squares, as their kernels need them."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels import adding, dropping
from ...kernels.incumbents import Incumbents
from ...kernels.lanes import LANES
from ...linalg import Residuals, Terms, largest_eigen, owners

EPS = float(np.finfo(float).eps)
SLICE = 10**7  # operations between looks at the clock, the other threads and Ctrl-C


@dataclass(frozen=True)
class Branch:
    """The models that hold every fixed term and any of the free ones."""

    fixed: Bools
    free: Bools
    smallest: int  # the least and greatest sizes that may still matter
    largest: int
    bound: float  # no model here has a lower loss, as a share of the null model's


def enumeration_seconds(terms: Terms, free: Bools, room: int, rows: int) -> float:
    """What an adding tree takes: a pass over the rows for each model, or where margins thin them, for each column."""
    width = terms.widths @ free / max(free.sum(), 1)
    models, parents = terms.count_subsets(free, room), terms.count_subsets(free, room - 1)
    passes = max(models, parents * free.sum() / 2 * bool(len(terms.needs))) + 8 * parents
    return float(passes * width**2 * (2e-9 + 1.5e-10 * rows))


def _side(A: Floats, v: Floats, w: int, bands: int, levels: int) -> dropping.Side:
    m = len(v)
    side = dropping.Side(
        np.eye(w), np.zeros((m + 2, w)), np.zeros((levels, w)), np.zeros((levels, bands, w)), np.zeros(levels)
    )
    side.A[:m, :m], side.v[0, :m] = A, v
    for k in range(bands):
        side.band[0, k, : w - k] = side.A.diagonal(k)
    return side


class DroppingTree:
    """R is the triangular factor of the free columns and y, after the fixed ones; `inverse` inverts its X part."""

    def __init__(
        self,
        terms: Terms,
        branch: Branch,
        columns: Ints,
        R: Floats,
        inverse: Floats,
        fixed: int,
        room: int,
        slack: float,
    ) -> None:
        self.terms, self.branch, self.columns = terms, branch, columns
        m = len(columns)
        w = -(-m // LANES) * LANES
        self.owner = owners(terms.starts, columns)
        width = np.bincount(self.owner.searchsorted(self.owner), minlength=w)
        firsts = width.nonzero()[0]
        wide, bands, depths = np.flatnonzero(width > 1), int(width.max()), len(firsts) + 1

        # Rescale so that each term's block of H is the identity, which makes the eigenvalue bound tighter.
        scale = np.sqrt(np.einsum("ij,ij->i", inverse, inverse))
        inverse, root, effects, rss = inverse / scale[:, None], R[:m, :m] * scale, R[:m, m], R[m:, m] @ R[m:, m]
        for first in wide:
            block = slice(first, first + width[first])
            Q, mixing = np.linalg.qr(inverse[block].T)
            inverse[block], root[:, block] = Q.T, root[:, block] @ mixing.T
        H, G = inverse @ inverse.T, root.T @ root
        largest = float(largest_eigen(H, 1, vectors=False)[0][0])
        slack += 2e-10 + 4 * EPS * m * largest * float(G.trace())  # at least H's condition number
        self.state = s = dropping.Dropping(
            drop=_side(H, inverse @ effects, w, bands, depths),
            add=_side(G, effects @ root, w, 1, m + 1),
            width=width,
            wide=wide,
            needs=firsts[terms.needs_among(terms.holding(columns))] if len(terms.needs) else terms.needs,
            gone=np.zeros(w, dtype=np.int64),
            cost=np.zeros((depths, w)),
            children=np.zeros((depths, 2, w), dtype=np.int64),
            nodes=np.zeros((depths, 6), dtype=np.int64),
            scratch=np.zeros((4, w)),
            block=np.zeros((bands, bands + 1)),
            depth=np.zeros(2, dtype=np.int64),
            spread=1 / largest,
            rss=float(rss),
            rss_fixed=float(rss + effects @ effects * (1 - slack)),
            slack=slack,
        )
        s.cost[0, m:] = -1
        s.nodes[0, dropping.FIXED], s.nodes[0, dropping.FREE], s.nodes[0, dropping.TOP] = fixed, m, room
        self.budget = max(1, 3 * SLICE // (w * w + 1000))
        self.mean_width = m / len(firsts)
        self.node_seconds = (1e-7 + 3e-11 * w * w + 2e-9 * len(s.needs)) * self.mean_width

    def advance(self, incumbents: Incumbents, share: float = 1.0) -> int:
        return dropping.drop_search(self.state, incumbents, math.ceil(self.budget * share))

    def members(self, found: Bools) -> Bools:
        """The terms of the models whose free columns are the rows of `found`."""
        members = np.repeat(self.branch.fixed[None, :], len(found), axis=0)
        members[:, self.owner] = found[:, : len(self.owner)]
        return self.terms.with_margins(members)

    def waiting(self) -> list[tuple[int, int]]:
        """The depth and number of each child still to come, largest subtree first."""
        s = self.state
        spans = [(d, range(s.nodes[d, dropping.FIRST], s.nodes[d, dropping.NEXT] + 1)) for d in range(s.depth[0] + 1)]
        return [
            (d, span.start + int(i))
            for d, span in spans
            for i in np.flatnonzero(s.children[d, dropping.REACH, span] >= 0)
        ]

    def log_models(self, d: int, i: int) -> float:
        """Roughly the logarithm of the number of models under a child."""
        free = (self.state.nodes[d, dropping.FREE] - i - 1) / self.mean_width
        kept = min(self.state.children[d, dropping.REACH, i] / self.mean_width, free / 2)
        return math.lgamma(free + 1) - math.lgamma(kept + 1) - math.lgamma(free - kept + 1)

    def only(self, d: int, i: int) -> "DroppingTree":
        """A copy that has nothing left to walk but one child."""
        tree = copy.copy(self)
        s = self.state  # the matrices A are never written to
        tree.state = s = copy.deepcopy(s, {id(s.drop.A): s.drop.A, id(s.add.A): s.add.A})
        s.nodes[:d, dropping.NEXT], s.nodes[d, dropping.FIRST], s.nodes[d, dropping.NEXT], s.depth[0] = -1, i, i, d
        return tree

    def child(self, d: int, i: int) -> Branch:
        s, terms = self.state, self.terms
        (_, _, fixed, _, pivots, _), (order, reach) = s.nodes[d].tolist(), s.children[d]
        costs, own = s.cost[d, : len(self.columns)], s.cost[d, order[i]]
        kept = (costs < 0) | (costs > own)
        kept[s.gone[:pivots]] = False
        inside = self.members(kept[None, :])[0]
        lost = terms.holding(self.columns[np.append(s.gone[:pivots], order[i])])
        free = self.branch.free & ~inside & ~terms.with_interactions(lost)
        bound = (s.rss + s.drop.total[d] + own) / (1 + s.slack)
        return Branch(inside, free, fixed + int(i), fixed + int(i + reach[i]), bound)

    def give_away(self) -> Branch | None:
        """Remove the largest subtree still to come, as a branch of its own."""
        s = self.state
        for d in range(s.depth[0] + 1):
            for i in range(s.nodes[d, dropping.FIRST], s.nodes[d, dropping.NEXT] + 1):
                if s.children[d, dropping.REACH, i] >= 0:
                    s.nodes[d, dropping.FIRST] = i + 1
                    return self.child(d, i)
        return None

    def remains(self) -> list[Branch]:
        return [self.child(*place) for place in self.waiting()] if self.state.depth[1] else [self.branch]


class AddingTree:
    def __init__(self, terms: Terms, branch: Branch, left: Residuals, fixed: int, room: int) -> None:
        self.terms, self.branch, rows = terms, branch, left.rows
        q, r = rows.shape
        w = -(-q // LANES) * LANES
        R, moments = np.zeros((room + 2, r, w)), np.zeros((room + 2, 3, w))
        R[0, :, :q] = rows.T
        moments[0, :, :q] = left.norms**2, rows @ rows[-1], left.error
        self.free, needs = branch.free.nonzero()[0], terms.needs_among(branch.free)
        self.state = adding.Adding(
            R=R,
            moments=moments,
            along=np.zeros((room + 2, w)),
            pivots=np.zeros(room + 2, dtype=np.int64),
            noise=left.noise,
            inherited=left.inherited,
            starts=np.append(0, np.cumsum(terms.widths[self.free])),
            margins=needs[:, 1].copy(),
            first_margin=np.searchsorted(needs[:, 0], np.arange(len(self.free) + 1)),
            is_margin=np.bincount(needs[:, 1], minlength=len(self.free)) > 0,
            inside=np.zeros(len(self.free), dtype=bool),
            stack=np.zeros((len(self.free) + 2, 2), dtype=np.int64),
            scratch=np.zeros(w),
            depth=np.zeros(1, dtype=np.int64),
            fixed=fixed,
            stop=len(self.free),
            slack=1e-6,
        )
        self.budget = max(1, 2 * SLICE // (r * (LANES + 1)))
        self.node_seconds = (2e-9 + 1.5e-10 * r) * 2 * (q / len(self.free)) ** 2

    def advance(self, incumbents: Incumbents) -> int:
        return adding.add_search(self.state, incumbents, self.budget)

    def members(self, found: Bools) -> Bools:
        members = np.repeat(self.branch.fixed[None, :], len(found), axis=0)
        members[:, self.free] = found[:, self.state.starts[:-1]]
        return members

    def give_away(self) -> Branch | None:
        """Remove the later half of the root's remaining children, by their work, as a branch of its own."""
        s, count = self.state, len(self.free)
        cut = count - int((count - s.stack[0, 0]) * 0.5 ** (1 / (len(s.R) - 2)))
        if s.stop < count or not s.stack[0, 0] < cut < count:
            return None
        self.state = s._replace(stop=cut)
        earlier = np.zeros(len(self.terms), dtype=bool)
        earlier[self.free[:cut]] = True
        b = self.branch
        return Branch(b.fixed, b.free & ~self.terms.with_interactions(earlier), b.smallest, b.largest, b.bound)

    def remains(self) -> list[Branch]:
        return [self.branch]

    def seconds(self) -> float:
        return enumeration_seconds(self.terms, self.branch.free, len(self.state.R) - 2, self.state.R.shape[1])
