"""Where the factors lie among a design's columns, and what each of their levels does to a prediction."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..arrays import Bools, Floats, Ints, lazy

NO_ROWS = 1e-11  # a share of the rows that is rounding error
MANY = 200  # levels, from which a contrast's zeros are worth skipping


def _compact(matrix: Floats) -> Any:
    return sparse.csc_array(matrix) if len(matrix) > MANY and np.count_nonzero(matrix) < 4 * len(matrix) else matrix


@dataclass(frozen=True, eq=False)
class Block:
    """Columns that are all the products of some variables' columns, with the first variable varying fastest."""

    first: int
    variables: tuple[str, ...]
    widths: tuple[int, ...]
    contrasts: tuple[Floats | None, ...]  # of each factor: a row for each level

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + math.prod(self.widths))

    @lazy
    def compact_contrasts(self) -> list[Any]:
        return [None if matrix is None else _compact(matrix) for matrix in self.contrasts]


@dataclass(frozen=True, eq=False)
class Levels:
    blocks: list[Block]  # those with a factor
    own: dict[str, Block]  # the main effect of each of their variables that has one
    counts: dict[str, Floats]  # of each factor's levels, in all the rows
    families: dict[tuple[str, ...], Ints]  # for each term with a factor: its columns and those of its margins
    intercept: bool

    @lazy
    def indicators(self) -> dict[str, Any]:
        """For each factor whose main effect spans its levels, the LU factors of the constant and its contrasts.

        The columns of their inverse are the levels' indicators, on the constant and the factor's columns.
        """
        contrasts = {name: block.compact_contrasts[0] for name, block in self.own.items() if self.intercept}
        return {
            name: splu(sparse.hstack([np.ones((matrix.shape[0], 1)), sparse.csc_array(matrix)], format="csc"))
            for name, matrix in contrasts.items()
            if matrix is not None and matrix.shape[1] == matrix.shape[0] - 1
        }

    def indicator_slopes(self, name: str, levels: Bools) -> Floats:
        """A row for each of some levels: the slopes that make its indicator, but for a constant."""
        return self.indicators[name].solve(1.0 * (np.arange(len(levels))[:, None] == np.flatnonzero(levels)))[1:].T

    def shares(self, means: Floats) -> dict[str, Floats]:
        """Each level's share of the rows that have these column means, or of all rows if those cannot tell."""
        shares = {}
        for name, counts in self.counts.items():
            if (factors := self.indicators.get(name)) is None:
                shares[name] = counts / counts.sum()
            else:
                shares[name] = factors.solve(np.append(1, means[self.own[name].columns]), "T")
        return shares

    def effects(self, slopes: Floats, means: Floats, spreads: Floats) -> tuple[Floats, Bools]:
        """For each row of slopes, the effects of all levels and their combinations, as in an analysis of variance.

        Each is measured from the mean effect, at the means of the other variables and for one standard deviation
        of a number, so none depends on a coding or a unit. Also return which of them are known to have rows.
        """
        shares = self.shares(means)
        effects: dict[tuple[str, ...], Floats] = {}
        for block in self.blocks:
            table = slopes[:, block.columns].reshape(len(slopes), *block.widths[::-1])
            for name, contrast in zip(
                block.variables, block.compact_contrasts
            ):  # the last axis becomes [mean, effects]
                if contrast is not None:
                    table = (table.reshape(-1, table.shape[-1]) @ contrast.T).reshape(*table.shape[:-1], -1)
                    mean = table @ shares[name][:, None]
                    table = table - mean
                elif name in self.own:
                    mean = table @ means[self.own[name].columns, None]
                    table = table * spreads[self.own[name].columns]
                else:
                    mean = np.zeros_like(table[..., :1])
                table = np.moveaxis(np.concatenate([mean, table], axis=-1), -1, 1)
            names = sorted(block.variables)
            table = table.transpose(0, *(len(names) - block.variables.index(name) for name in names))
            for picked in itertools.product((False, True), repeat=len(names)):
                key = tuple(itertools.compress(names, picked))
                if not shares.keys().isdisjoint(key):
                    effects[key] = effects.get(key, 0) + table[:, *(slice(1, None) if x else 0 for x in picked)]
        seen = []
        for key, table in effects.items():
            present = np.ones(table.shape[1:], dtype=bool)
            for axis, name in enumerate(key):
                if name in shares:
                    np.moveaxis(present, axis, 0)[(shares[name] < NO_ROWS) | (name not in self.indicators)] = False
            seen.append(present.ravel())
        return np.hstack([table.reshape(len(slopes), -1) for table in effects.values()]), np.concatenate(seen)
