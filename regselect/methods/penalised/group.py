"""The group lasso, with each term as a group."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints, lazy
from ...linalg import TRUSTED_CONDITION, Standardised, Terms, cholesky, inverse_triangle, product
from ...problems import Problem
from ..base import SearchPlan, register
from ..path import Path
from .base import Penalised, Scaled, geometry, sparse_path
from .irls import Reweighted
from .penalty import Penalty
from .solution import Solution
from .solver import solve

WIDE = 50  # columns of a term


class Mixing:
    """New columns, each a combination of one term's and its margins'.

    A part holds some terms of one shape: their coefficients, the old columns that those are on, and the terms' own.
    A new column takes the place of one of its term's own, and only those that are `alive` are kept.
    """

    def __init__(self, parts: list[tuple[Floats, Ints, Ints]], alive: Bools) -> None:
        self.parts, self.alive = parts, alive

    def forwards(self, old: Floats) -> Floats:
        """From a row of values for each old column, to one for each new one."""
        new = np.empty((len(self.alive), old.shape[1]))
        for basis, columns, own in self.parts:
            if basis[0].size == 1:
                new[own] = basis * old[columns]
            else:
                new[own] = (
                    product(basis[0].T, old[columns[0]]) if len(own) == 1 else basis.swapaxes(1, 2) @ old[columns]
                )
        return new if self.alive.all() else new[self.alive]

    def backwards(self, used: Ints, coefs: Floats) -> tuple[Ints, Floats]:
        """From a row of coefficients for each new column that is `used`, to the old columns and a row for each."""
        places, coefs = np.full(len(self.alive), -1), np.vstack([coefs, np.zeros(coefs.shape[1])])
        places[np.flatnonzero(self.alive)[used]] = np.arange(len(used))
        columns, values = [used[:0]], [coefs[:0]]
        for basis, old, own in self.parts:
            held = (places[own] >= 0).any(axis=1)
            columns.append(old[held].ravel())
            values.append((basis[held] @ coefs[places[own[held]]]).reshape(-1, coefs.shape[1]))
        every = np.concatenate(columns)
        order = np.argsort(every, kind="stable")
        distinct, firsts = np.unique(every[order], return_index=True)  # terms share margins
        return distinct, np.add.reduceat(np.vstack(values)[order], firsts)


class _Whitened:
    """The standardised problem, with each term replaced by an orthonormal basis of what it adds to its margins.

    So the penalty is on the size of a term's contribution to the fit, whatever its coding.
    """

    def __init__(self, scaled: Standardised, terms: Terms, factors: Floats) -> None:
        self.scaled, self.wide = scaled, scaled.wide
        free = ~terms.forced
        starts = np.append(0, np.cumsum(terms.widths[free]))
        self.mixing = scaled.of_gram_alone("mixing", lambda: self._mixing(starts, terms.needs_among(free)))
        ranks = np.diff(np.append(0, np.cumsum(self.mixing.alive))[starts])
        self.penalty = Penalty.on_groups(
            np.append(0, np.cumsum(ranks[ranks > 0])), (factors[free] * np.sqrt(ranks))[ranks > 0]
        )
        self.unit = np.ones(ranks.sum())

    def _mixing(self, starts: Ints, needs: Ints) -> Mixing:
        margins: dict[int, list[Ints]] = {}
        for term, margin in needs.tolist():
            margins.setdefault(term, []).append(np.arange(starts[margin], starts[margin + 1]))

        # Terms of the same shape are whitened together.
        shapes: dict[tuple[int, int], list[int]] = {}
        for term, width in enumerate(np.diff(starts).tolist()):
            shapes.setdefault((sum(map(len, margins.get(term, []))), width), []).append(term)
        parts: list[tuple[Floats, Ints, Ints]] = []
        for (before, width), batch in shapes.items():
            own = starts[batch][:, None] + np.arange(width)
            columns = np.hstack([[np.concatenate(margins[term]) for term in batch], own]) if before else own
            parts.append((_bases(self._blocks(columns), before), columns, own))
        alive = np.zeros(self.scaled.m, dtype=bool)
        for basis, _, own in parts:
            alive[own] = basis.any(axis=1)
        return Mixing(parts, alive)

    def _blocks(self, columns: Ints) -> Floats:
        if not self.wide:
            return self.scaled.gram[columns[:, :, None], columns[:, None, :]]
        blocks = self.scaled.X.T[columns]
        return blocks @ blocks.transpose(0, 2, 1)

    @lazy
    def X(self) -> Floats:
        return np.ascontiguousarray(self.mixing.forwards(self.scaled.X.T).T)

    def columns(self, which: Ints) -> Floats:
        return self.X.take(which, axis=1)

    def products(self, residuals: Floats) -> Floats:
        return residuals @ self.X

    @property
    def y(self) -> Floats:
        return self.scaled.y

    @lazy
    def gram(self) -> Floats:
        forwards = self.mixing.forwards
        return self.scaled.of_gram_alone("whitened", lambda: forwards(forwards(self.scaled.gram).T))

    @lazy
    def xy(self) -> Floats:
        return self.mixing.forwards(self.scaled.xy[:, None])[:, 0]


def _bases(blocks: Floats, before: int) -> Floats:
    """For each Gram matrix, coefficients that make its later columns orthonormal, and orthogonal to the first."""
    width = blocks.shape[1] - before
    if width > WIDE and (bases := list(map(_triangular_basis, blocks))) and all(x is not None for x in bases):
        return np.array(bases)[:, :, before:]
    lift = np.tile(np.eye(before + width)[:, before:], (len(blocks), 1, 1))
    if before:
        lift[:, :before] = -np.linalg.pinv(blocks[:, :before, :before], 1e-12, True) @ blocks[:, :before, before:]
    values, vectors = np.linalg.eigh(lift.transpose(0, 2, 1) @ blocks @ lift)
    return lift @ vectors / np.sqrt(np.where(values > 1e-11, values, np.inf))[:, None, :]


def _triangular_basis(gram: Floats) -> Floats | None:
    """The same for all the columns in turn, by a quicker way that needs those that vary to be clearly independent."""
    is_idle = gram.diagonal() <= 1e-11
    if (root := cholesky(gram + np.diag(is_idle))) is None:
        return None
    basis = inverse_triangle(root)
    basis[:, is_idle] = 0
    return basis if np.einsum("ij,ij->i", basis, basis).max() < TRUSTED_CONDITION else None


@register
@dataclass(frozen=True)
class GroupLasso(Penalised):
    name, title, criteria = "group_lasso", "Group lasso", ("cv",)
    coding_free = True
    fold_tolerance = 1e-9  # block descent is slowest along the effects of rare levels, which held-out rows need

    def span(self, scaled: Scaled, terms: Terms) -> tuple[float, float]:
        whitened = _Whitened(geometry(scaled), terms, self.factors(terms))
        return self.sparse_span(whitened.penalty, whitened.mixing.forwards(scaled.xy[:, None])[:, 0], scaled)

    def solve(self, problem: Problem, scaled: Scaled, terms: Terms, alphas: Floats, plan: SearchPlan) -> Path:
        whitened = _Whitened(geometry(scaled), terms, self.factors(terms))
        inner = scaled.combined(whitened.mixing.forwards) if isinstance(scaled, Reweighted) else whitened
        l1 = alphas / scaled.y_scale
        solution = solve(inner, whitened.penalty, l1, np.zeros(len(l1)), tolerance=self.tolerance(plan))
        used, coefs = whitened.mixing.backwards(solution.used, solution.coefs.T)
        return sparse_path(scaled, Solution(used, coefs.T, solution.base))
