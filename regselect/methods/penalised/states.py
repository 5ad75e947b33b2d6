"""The working memory of the kernel that suits a penalty."""

import numpy as np

from ...arrays import Floats
from ...kernels.active_set import ActiveSet
from ...kernels.descent import MEMORY, Descent
from ...kernels.lanes import aligned
from .penalty import Penalty


def solver_state(
    G: Floats, c: Floats, penalty: Penalty, b: Floats, gradient: Floats, tolerance: Floats
) -> ActiveSet | Descent:
    m = len(c)
    if not penalty.single:
        points = np.tile(np.append(b, gradient), (MEMORY + 3, 1))
        system, curvature = np.empty((MEMORY, MEMORY + 1)), np.ones(len(penalty.weight))
        return Descent(G, c, tolerance, penalty.shape, curvature, points, points[:3].copy(), system)
    return ActiveSet(
        G=G,
        c=c,
        penalty=penalty.shape,
        tolerance=tolerance,
        b=b.copy(),
        gradient=gradient,
        drift=np.zeros(m),
        motion=np.zeros(m),
        sign=np.zeros(m),
        U=aligned(m, m),
        ridge=np.zeros(2),
        active=np.empty(m, dtype=np.int64),
        batch=aligned(12, m),
        scratch=np.empty((3, m)),
        size=np.zeros(1, dtype=np.int64),
    )
