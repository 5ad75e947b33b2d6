"""Partial least squares by the kernel algorithm of Dayal and MacGregor, which deflates only X'y."""

import math

from ..arrays import Floats
from .jit import helper, kernel
from .lanes import LANES, axpy, dot, load_head, splat, store_head, total


@helper
def _symmetric_product(A: Floats, v: Floats, out: Floats) -> None:
    """Add A v to `out`. It reads each number below the diagonal once, and none above, four rows at a time."""
    m, w = len(v), A.shape[1]
    for i in range(0, m, 4):
        rows = min(4, m - i)
        i1, i2, i3 = i + min(1, rows - 1), i + min(2, rows - 1), i + rows - 1
        v0, v1, v2, v3 = splat(v[i]), splat(v[i1] * (rows > 1)), splat(v[i2] * (rows > 2)), splat(v[i3] * (rows > 3))
        s0 = s1 = s2 = s3 = splat(0.0)
        for j in range(0, i, LANES):
            n = min(LANES, i - j)
            a0, a1 = load_head(A, i * w + j, n), load_head(A, i1 * w + j, n)
            a2, a3, x = load_head(A, i2 * w + j, n), load_head(A, i3 * w + j, n), load_head(v, j, n)
            s0, s1, s2, s3 = s0 + a0 * x, s1 + a1 * x, s2 + a2 * x, s3 + a3 * x
            store_head(out, j, n, load_head(out, j, n) + (a0 * v0 + a1 * v1) + (a2 * v2 + a3 * v3))
        sums = total(s0), total(s1), total(s2), total(s3)
        for row in range(rows):
            out[i + row] += sums[row] + dot(A, (i + row) * w + i, v, i, rows)


@kernel
def pls(
    A: Floats,
    is_gram: bool,
    scale: Floats,
    scaled: Floats,
    unit: Floats,
    gradient: Floats,
    weights: Floats,
    loadings: Floats,
    sizes: Floats,
    first: int,
    stop: int,
    least: float,
) -> int:
    """Find components `first` to `stop`, from A = X or A = X'X. Return where it ended.

    X'X need not be standardised: its first rows and columns are taken times `scale`. `scaled` is scratch.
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
        if is_gram:
            for j in range(m):
                scaled[j] = r[j] * scale[j]
            _symmetric_product(A, scaled, image)
            for j in range(m):
                image[j] *= scale[j]
            variance = dot(r, 0, image, 0, m)
        for i in range(0 if is_gram else len(A)):
            score = dot(A, i * m, r, 0, m)
            axpy(score, A, i * m, image, 0, m)
            variance += score * score
        for j in range(m):
            uncorrelated += (r[j] * unit[j]) * (r[j] * unit[j])
        if not (variance > least * uncorrelated and dot(r, 0, r, 0, m) > 1e-20):
            return k
        sizes[0, k], sizes[1, k] = variance, dot(r, 0, gradient, 0, m) / variance
        axpy(-sizes[1, k], image, 0, gradient, 0, m)
        for j in range(m):
            image[j] /= variance
    return stop
