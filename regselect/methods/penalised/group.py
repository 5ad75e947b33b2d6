"""The group lasso, with each term as a group."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints, lazy
from ...linalg import Standardised, Terms
from ...problems import Problem
from ..base import SearchPlan, register
from ..path import Path
from .base import Penalised, Scaled, geometry, sparse_path
from .irls import Reweighted
from .penalty import Penalty
from .solution import Solution
from .solver import solve


class _Whitened:
    """The standardised problem, with each term replaced by an orthonormal basis of what it adds to its margins.

    So the penalty is on the size of a term's contribution to the fit, whatever its coding.
    """

    def __init__(self, scaled: Standardised, terms: Terms, factors: Floats) -> None:
        self.scaled, self.wide = scaled, scaled.wide
        free = ~terms.forced
        starts = np.append(0, np.cumsum(terms.widths[free]))
        margins: dict[int, list[Ints]] = {}
        for term, margin in terms.needs_among(free).tolist():
            margins.setdefault(term, []).append(np.arange(starts[margin], starts[margin + 1]))

        # Terms of the same shape are whitened together.
        shapes: dict[tuple[int, int], list[int]] = {}
        for term, width in enumerate(np.diff(starts).tolist()):
            shapes.setdefault((sum(map(len, margins.get(term, []))), width), []).append(term)
        entries = [np.empty((3, 0))]
        for (before, width), batch in shapes.items():
            own = starts[batch][:, None] + np.arange(width)
            columns = np.hstack([[np.concatenate(margins[term]) for term in batch], own]) if before else own
            basis = _bases(self._blocks(columns), before)
            entries.append(np.array(np.broadcast_arrays(basis, columns[:, :, None], own[:, None, :])).reshape(3, -1))
        values, rows, places = np.hstack(entries)
        matrix = sparse.csc_array((values, (rows.astype(int), places.astype(int))), shape=(scaled.m, scaled.m))
        matrix.eliminate_zeros()
        alive = np.diff(matrix.indptr) > 0
        self.matrix = matrix[:, np.flatnonzero(alive)]
        ranks = np.diff(np.append(0, np.cumsum(alive))[starts])
        self.penalty = Penalty.on_groups(
            np.append(0, np.cumsum(ranks[ranks > 0])), (factors[free] * np.sqrt(ranks))[ranks > 0]
        )
        self.unit = np.ones(self.matrix.shape[1])

    def _blocks(self, columns: Ints) -> Floats:
        if not self.wide:
            return self.scaled.gram[columns[:, :, None], columns[:, None, :]]
        blocks = self.scaled.X.T[columns]
        return blocks @ blocks.transpose(0, 2, 1)

    @lazy
    def X(self) -> Floats:
        return np.ascontiguousarray(self.scaled.X @ self.matrix)

    @property
    def y(self) -> Floats:
        return self.scaled.y

    @lazy
    def gram(self) -> Floats:
        return np.ascontiguousarray(self.matrix.T @ (self.matrix.T @ self.scaled.gram).T)

    @lazy
    def xy(self) -> Floats:
        return self.matrix.T @ self.scaled.xy


def _bases(blocks: Floats, before: int) -> Floats:
    """For each Gram matrix, coefficients that make its later columns orthonormal, and orthogonal to the first."""
    width = blocks.shape[1] - before
    lift = np.tile(np.eye(before + width)[:, before:], (len(blocks), 1, 1))
    if before:
        lift[:, :before] = -np.linalg.pinv(blocks[:, :before, :before], 1e-12, True) @ blocks[:, :before, before:]
    values, vectors = np.linalg.eigh(lift.transpose(0, 2, 1) @ blocks @ lift)
    return lift @ vectors / np.sqrt(np.where(values > 1e-11, values, np.inf))[:, None, :]


@register
@dataclass(frozen=True)
class GroupLasso(Penalised):
    name, title, criteria = "group_lasso", "Group lasso", ("cv",)
    coding_free = True

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        whitened = _Whitened(geometry(scaled), terms, self.factors(terms))
        return self.sparse_span(whitened.penalty, whitened.matrix.T @ scaled.xy, scaled)

    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        whitened = _Whitened(geometry(scaled), terms, self.factors(terms))
        inner = scaled.combined(whitened.matrix.T) if isinstance(scaled, Reweighted) else whitened
        solution = solve(inner, whitened.penalty, alphas / scaled.y_scale, np.zeros(len(alphas)))
        back = whitened.matrix[:, solution.used].tocsr()
        used = np.flatnonzero(np.diff(back.indptr))
        return sparse_path(scaled, Solution(used, (back[used] @ solution.coefs.T).T, solution.base))
