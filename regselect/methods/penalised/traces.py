"""The degrees of freedom of penalised fits."""

from functools import partial
from typing import Any

import numpy as np

from ...arrays import Floats
from ...linalg import Standardised, cholesky, eigen, inverse_triangle
from ...runtime import jobs
from .irls import Reweighted
from .penalty import Penalty
from .solution import Solution

MANY_COLUMNS = 100  # from which the traces are worth threads, and worth sharing one decomposition


def _smaller_gram(X: Floats) -> Floats:
    return X @ X.T if len(X) < X.shape[1] else X.T @ X


def degrees_of_freedom(scaled: Standardised | Reweighted, penalty: Penalty, solution: Solution, l2: Floats) -> Floats:
    """The trace of the ridge hat matrix on each row's active columns: k - l2 trace(inverse(G + l2 I)).

    A column at a bound is not active. Columns are rescaled so that all have the same l2, which may be next to none.
    """
    used, actives = solution.used, (solution.coefs != 0) & ~penalty.is_at_bound(solution.coefs, solution.used)
    stretch = np.maximum(penalty.shrink[used], 1e-9) ** -0.5
    found, large = actives.sum(axis=1).astype(float), len(used) > MANY_COLUMNS
    nearly_all = (
        (found > 0.8 * len(used))
        & (l2 > 1e-7)
        & (large and not scaled.wide and isinstance(scaled, Standardised) and (stretch == 1).all())
    )

    if scaled.wide and isinstance(scaled, Standardised) and l2.any():
        stretched = np.multiply(scaled.columns(used).T, stretch[:, None], order="C")  # a row for each column

    def directly(row: int) -> None:
        active, own = used[actives[row]], stretch[actives[row]]
        if isinstance(scaled, Reweighted):
            inner = _smaller_gram(scaled.weighted(used, solution.coefs[row], solution.base[row], active) * own)
        elif scaled.wide:
            inner = _smaller_gram(stretched[actives[row]].T)
        else:
            inner = scaled.gram[active].take(active, axis=1)
            inner *= own
            inner *= own[:, None]
        inner.flat[:: len(inner) + 1] += l2[row]
        if (root := cholesky(inner.copy())) is None:  # the penalty is below rounding error
            found[row] = np.linalg.matrix_rank(inner, hermitian=True)
        else:
            found[row] = len(inner) - l2[row] * np.linalg.norm(inverse_triangle(root, overwrite=True)) ** 2

    def by_correction() -> None:
        """Where nearly all the used columns are active, it is cheaper to correct the inverse of them all."""
        assert isinstance(scaled, Standardised)
        values, vectors = eigen(scaled.gram[np.ix_(used, used)])
        for row in np.flatnonzero(nearly_all):
            inverse, absent = 1 / (values + l2[row]), vectors[~actives[row]]
            mixed = absent * inverse
            found[row] -= l2[row] * (inverse.sum() - np.trace(np.linalg.solve(mixed @ absent.T, mixed @ mixed.T)))

    tasks: list[Any] = [by_correction] * bool(nearly_all.any())
    tasks += [
        partial(directly, row) for row in np.flatnonzero(~nearly_all & (found > 0) & (l2 > 0) & (l2 < 1e100)).tolist()
    ]
    jobs.each(lambda task: task(), tasks, threaded=large or isinstance(scaled, Reweighted))
    return found
