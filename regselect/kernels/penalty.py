"""A penalty's value, slope and optimality conditions, as every solver reads them."""

import math
from typing import NamedTuple

from ..arrays import Floats, Ints
from .jit import helper, inlined, kernel
from .lanes import dot


class Shape(NamedTuple):
    """A group's penalty starts from zero with the slope L = l1 weight, and adds l2 shrink |b|^2 / 2.

    A folded one's slope falls in a line between |b| = knee L and |b| = reach L, and is zero beyond.
    Only single columns are folded or bounded.
    """

    starts: Ints  # group g has the columns starts[g]:starts[g + 1]
    weight: Floats
    shrink: Floats
    low: Floats
    high: Floats
    knee: float
    reach: float  # infinite, unless it is folded


@inlined
def slope(p: Shape, g: int, size: float, l1: float) -> float:
    """That of the l1 part, where the group's norm is `size`."""
    start = l1 * p.weight[g]
    if p.reach == math.inf or size <= p.knee * start:
        return start
    return max(p.reach * start - size, 0.0) / (p.reach - p.knee)


@inlined
def column_miss(p: Shape, g: int, b: float, gradient: float, l1: float, l2: float) -> float:
    """How steeply the objective would fall, if a group of one column moved in a direction that its bounds allow."""
    if b == 0.0 and abs(gradient) <= l1 * p.weight[g]:  # as most are
        return 0.0
    rest, own = gradient - l2 * p.shrink[g] * b, slope(p, g, abs(b), l1)
    up, down = rest - (own if b >= 0.0 else -own), -rest - (own if b <= 0.0 else -own)
    return max(up if b < p.high[g] else -math.inf, down if b > p.low[g] else -math.inf)


@inlined
def miss(p: Shape, g: int, b: Floats, gradient: Floats, l1: float, l2: float) -> float:
    """The optimality conditions of any group: how far its gradient is from any subgradient of its penalty."""
    first, stop = p.starts[g], p.starts[g + 1]
    if stop - first == 1:
        return column_miss(p, g, b[first], gradient[first], l1, l2)
    norm, square = math.sqrt(dot(b, first, b, first, stop - first)), 0.0
    for j in range(first, stop):
        rest = gradient[j] - (l2 * p.shrink[g] + (l1 * p.weight[g] / norm if norm else 0.0)) * b[j]
        square += rest * rest
    return math.sqrt(square) - (0.0 if norm else l1 * p.weight[g])


@helper
def value(p: Shape, b: Floats, l1: float, l2: float) -> float:
    total = 0.0
    for g in range(len(p.weight)):
        square, start = dot(b, p.starts[g], b, p.starts[g], p.starts[g + 1] - p.starts[g]), l1 * p.weight[g]
        size = straight = math.sqrt(square)
        if p.reach < math.inf:
            size, straight = min(size, p.reach * start), min(size, p.knee * start)
        total += start * straight + 0.5 * (start + slope(p, g, size, l1)) * (size - straight)
        total += 0.5 * l2 * p.shrink[g] * square
    return total


@kernel
def violations(p: Shape, b: Floats, gradients: Floats, l1: Floats, l2: float, out: Floats) -> None:
    """`l1` has a value for each row of gradients."""
    for row in range(len(out)):
        if len(b) == len(p.weight):  # on its own, this case needs no look at the groups, and is much faster
            for g in range(len(b)):
                out[row, g] = column_miss(p, g, b[g], gradients[row, g], l1[row], l2)
        else:
            for g in range(len(p.weight)):
                out[row, g] = miss(p, g, b, gradients[row], l1[row], l2)


@kernel
def slopes(p: Shape, sizes: Floats, l1: float, out: Floats) -> None:
    for g in range(len(out)):
        out[g] = slope(p, g, sizes[g], l1)
