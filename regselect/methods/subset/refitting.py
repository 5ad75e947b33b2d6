"""The best-subset search for a likelihood: the tree that its kernel walks, and enumeration where that cannot."""

import copy
import math

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...kernels import refitting as kernel
from ...kernels.incumbents import Incumbents
from ...kernels.stepwise import ADD
from ...linalg import SubsetQR, Terms, owners
from ...problems import Likelihood
from ...problems.newton import no_maximum, padded
from .trees import Branch

SLICE_SECONDS = 0.002  # between looks at the clock, the other threads and Ctrl-C


class RefittingTree:
    """`qr` holds the fixed terms, and leaves these `norms` of the free `columns`, which are independent."""

    def __init__(
        self, problem: Likelihood, terms: Terms, branch: Branch, qr: SubsetQR, columns: Ints, norms: Floats
    ) -> None:
        self.terms, self.branch, self.columns, self.response = terms, branch, columns, problem.response
        first, m = int(problem.intercept), len(columns)
        base, source = first + qr.rank, problem.X[first:]
        # The fixed columns become orthonormal, and the free ones what those leave of them.
        self.X = X = padded(base + m, problem.sample.n)
        X[:first], X[first:base] = problem.X[:first], qr.orthonormal()[0] @ source[qr.basis]
        X[base:] = (source[columns] - qr.state.W[columns, : qr.rank] @ X[first:base]) / norms[:, None]
        self.free, starts = np.unique(owners(terms.starts, columns), return_index=True)
        count, cold = len(self.free), self.response.null[0]
        self.glm = self.response.state(X, len(X))._replace(poisson_floor=problem.poisson_floor)
        self.state = kernel.Stack(
            status=np.full((4 * count + 4, count), kernel.FREE, dtype=np.int8),
            start=np.zeros((4 * count + 4, len(X) + 1)),
            bound=np.full(4 * count + 4, branch.bound * problem.null_loss),
            depth=np.zeros(2, dtype=np.int64),
            starts=base + np.append(starts, m),
            needs=terms.needs_among(terms.holding(columns)),
            fixed=qr.rank,
            scale=1 / (problem.null_loss or 1.0),
            promise=np.zeros(count),
            order=np.zeros(count, dtype=np.int64),
            places=np.zeros(len(X) + 1, dtype=np.int64),
        )
        self.state.start[0, :first], self.state.start[0, -1] = cold[0], cold[1]
        slow = 40 if problem.family.link == "probit" else 0
        passes = 3 if problem.family.estimates_theta else 1.3
        self.node_seconds = 3e-6 + passes * problem.sample.n * 1e-9 * (3 + slow + 0.2 * len(X) + 0.008 * len(X) ** 2)

    def advance(self, incumbents: Incumbents, share: float = 1.0) -> int:
        s = self.state
        if s.depth[0] >= len(s.bound) - len(self.free) - 2:
            self.state = s = s._replace(
                status=np.tile(s.status, (2, 1)), start=np.tile(s.start, (2, 1)), bound=np.tile(s.bound, 2)
            )
        nodes = kernel.refit_search(self.glm, s, incumbents, math.ceil(share * SLICE_SECONDS / self.node_seconds))
        if s.depth[1]:
            raise no_maximum()
        return nodes

    def members(self, found: Bools) -> Bools:
        members = np.repeat(self.branch.fixed[None, :], len(found), axis=0)
        members[:, self.free] = found[:, : len(self.free)]
        return self.terms.with_margins(members)

    def waiting(self) -> list[tuple[int, int]]:
        """As `DroppingTree.waiting`, whose places are a depth and a number. Here all have the same depth."""
        return [(0, row) for row in range(self.state.depth[0] + 1)]

    def log_models(self, d: int, row: int) -> float:
        return math.log(2) * np.count_nonzero(self.state.status[row] == kernel.FREE)

    def only(self, d: int, row: int) -> "RefittingTree":
        tree = copy.copy(self)
        tree.state = s = copy.deepcopy(self.state)
        s.status[0], s.start[0], s.bound[0], s.depth[0] = s.status[row], s.start[row], s.bound[row], 0
        return tree

    def child(self, d: int, row: int) -> Branch:
        s, lost = self.state, np.zeros(len(self.terms), dtype=bool)
        status, widths = s.status[row], np.diff(s.starts)
        inside, lost[self.free] = self.members(status[None, :] == kernel.FIXED)[0], status == kernel.OUT
        least, most = (s.fixed + int(widths @ held) for held in (status == kernel.FIXED, status != kernel.OUT))
        free = self.branch.free & ~inside & ~self.terms.with_interactions(lost)
        return Branch(inside, free, least, min(most, self.branch.largest), s.bound[row] * s.scale)

    def give_away(self) -> Branch | None:
        """Remove the oldest subtree, which is the largest, as a branch of its own."""
        s = self.state
        if s.depth[0] < 1:
            return None
        branch = self.child(0, 0)
        for stack in (s.status, s.start, s.bound):
            stack[: s.depth[0]] = stack[1 : s.depth[0] + 1]
        s.depth[0] -= 1
        return branch

    def remains(self) -> list[Branch]:
        return [self.child(*place) for place in self.waiting()]


def extensions(problem: Likelihood, terms: Terms, branch: Branch, limit: Floats, room: int) -> list[Branch]:
    """The branch, split by its first free term. Where that leaves one model, it is kept only if it may matter."""
    stepper = problem.stepper(terms, ADD).add(branch.fixed)
    limit, size, none = limit * problem.null_loss * (1 + 1e-9), stepper.qr.rank, np.zeros_like(branch.free)
    floors, width = stepper.floors(branch.free)
    branches = [Branch(branch.fixed, none, size, size, branch.bound)] * bool(stepper.fit.loss <= limit[size])
    for term in np.flatnonzero(~np.isnan(floors) & (width <= room)).tolist():
        grown, ceiling = size + int(width[term]), limit[size + width[term]]
        is_last = width[term] == room
        if not is_last or (floors[term] <= ceiling and stepper.try_move(term, ceiling) <= ceiling):
            kept, later = branch.fixed.copy(), branch.free & (np.arange(len(terms)) > term) & (not is_last)
            kept[term] = True
            later &= ~terms.with_interactions(~kept & ~later)
            branches.append(Branch(kept, later, grown, size + room, branch.bound))
    return branches
