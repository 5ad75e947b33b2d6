"""Partial least squares by the kernel algorithm of Dayal and MacGregor, which deflates only X'y."""

import math

from ..arrays import Floats
from .jit import kernel
from .lanes import axpy, dot


@kernel
def pls(
    A: Floats,
    is_gram: bool,
    unit: Floats,
    gradient: Floats,
    weights: Floats,
    loadings: Floats,
    sizes: Floats,
    first: int,
    stop: int,
    least: float,
) -> int:
    """Find components `first` to `stop`, from A = X'X or A = X. Return where it ended.

    Besides the weights and loadings, it fills sizes[0] and sizes[1] with each score's variance and its
    effect on y. It ends early at a score whose variance is below `least` times what uncorrelated columns, of
    norms `unit`, would give. Once y is fitted to rounding error, any further direction serves: it gets no weight.
    """
    m = len(gradient)
    for k in range(first, stop):
        r, image, size = weights[k], loadings[k], math.sqrt(dot(gradient, 0, gradient, 0, m))
        for j in range(m):
            r[j], image[j] = gradient[j] / size, 0.0
        for _ in range(2):
            for i in range(k):
                axpy(-dot(loadings, i * m, r, 0, m), weights, i * m, r, 0, m)
        variance, uncorrelated = 0.0, 0.0
        for i in range(len(A)):
            if is_gram:
                image[i] = dot(A, i * m, r, 0, m)
                variance += r[i] * image[i]
            else:
                score = dot(A, i * m, r, 0, m)
                axpy(score, A, i * m, image, 0, m)
                variance += score * score
        for j in range(m):
            uncorrelated += (r[j] * unit[j]) ** 2
        if not (variance > least * uncorrelated and dot(r, 0, r, 0, m) > 1e-20):
            return k
        sizes[0, k], sizes[1, k] = variance, dot(r, 0, gradient, 0, m) / variance
        axpy(-sizes[1, k], image, 0, gradient, 0, m)
        for j in range(m):
            image[j] /= variance
    return stop
