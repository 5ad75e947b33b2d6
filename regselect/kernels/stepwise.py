"""One orthogonal factorisation that terms enter and leave.

Row j of W is column j of [X y], in a basis whose first k coordinates span the model. So the rest of a
row is that column's residual, and adding a column is one reflection of those later coordinates.
Row i of T is the dual vector of the model's i-th column (T is the inverse of the model's block of W),
so its coefficient is T[i] . W[y], and dropping it is one reflection of the first k coordinates.
Nothing is squared, so the accuracy is that of a QR factorisation.

A column is aliased if its residual is no larger than the rounding error of the combination that leaves it:
its own, and each model column's times its coefficient on that column. That is the same in any order of entry.
"""

import math
from typing import NamedTuple

from ..arrays import Bools, Floats, Ints
from .jit import helper, kernel
from .lanes import axpy, dot

OUT, BASIC, ALIASED = 0, 1, 2
ADD, DROP = 1, 2
TIE = 1e-11
CANCELLED = 1e-14  # the share of an RSS that subtracting a gain from it cannot resolve
SHRUNK = 1e-3  # a dual vector whose square falls to this share of its peak has lost digits to cancellation


class Factorisation(NamedTuple):
    W: Floats
    T: Floats
    coefs: Floats  # of the basic columns
    duals: Floats  # row 0: the squared norm of each row of T; row 1: its peak since that row was last exact
    noise: Floats  # each column's rounding error
    reach: Floats  # its one value bounds the squared error that the model adds to any residual
    scratch: Floats
    slots: Ints  # row 0: each column's status; row 1: its slot, if basic; row 2: each slot's column
    counts: Ints  # the rank k, the widest term that `price` takes, and the moves allowed
    starts: Ints  # of each term's columns
    needs: Ints  # pairs of an interaction and one of its margins
    forced: Bools
    inside: Bools
    change: Floats  # in RSS, if the term moved; nan if it may not
    width: Ints  # the change in rank
    delicate: bool  # whether columns may be nearly dependent


@helper
def _mirror(u: Floats, at: int, length: int, axis: int) -> float:
    """Turn the vector into the unit normal of the mirror that maps it onto an axis. Return its image."""
    image = -math.copysign(math.sqrt(dot(u, at, u, at, length)), u.flat[at + axis])
    u.flat[at + axis] -= image
    scale = 1.0 / math.sqrt(dot(u, at, u, at, length))
    for i in range(at, at + length):
        u.flat[i] *= scale
    return image


@helper
def _is_real(s: Factorisation, j: int, square: float) -> bool:
    """Whether a residual of column j, with this squared norm, is more than rounding error."""
    k, excess = s.counts[0], square - s.noise[j] * s.noise[j]
    for i in range(k if 0.0 < excess <= s.reach[0] else 0):
        inherited = dot(s.T, i * s.T.shape[1], s.W, j * s.W.shape[1], k) * s.noise[s.slots[2, i]]
        excess -= inherited * inherited
    return excess > 0.0


@helper
def _enter(s: Factorisation, j: int) -> None:
    """Put column j in the model. It joins the basis unless it is aliased."""
    W, T, k = s.W, s.T, s.counts[0]
    p, r, cap = W.shape[0] - 1, W.shape[1], T.shape[1]
    at = j * r + k
    if k == cap or not _is_real(s, j, dot(W, at, W, at, r - k)):
        s.slots[0, j] = ALIASED
        return
    s.slots[0, j], s.slots[1, j], s.slots[2, k] = BASIC, k, j
    if dot(W, at + 1, W, at + 1, r - k - 1) > 0.0:  # else the column lies on its axis already
        image = _mirror(W, at, r - k, 0)
        for c in range(p + 1):
            if s.slots[0, c] != BASIC:
                axpy(-2.0 * dot(W, at, W, c * r + k, r - k), W, at, W, c * r + k, r - k)
        for i in range(k, r):
            W[j, i] = 0.0
        W[j, k] = image
    inverse = 1.0 / W[j, k]
    for i in range(k):
        T[i, k] = -dot(T, i * cap, W, j * r, k) * inverse
        T[k, i] = 0.0
        s.coefs[i] += T[i, k] * W[p, k]
        s.duals[0, i] += T[i, k] * T[i, k]
    T[k, k] = inverse
    s.coefs[k], s.duals[0, k], s.duals[1, k] = inverse * W[p, k], inverse * inverse, 0.0
    set_rank(s, k + 1)


@kernel
def enter(s: Factorisation, columns: Ints) -> None:
    for j in columns:
        _enter(s, j)


@kernel
def set_rank(s: Factorisation, k: int) -> None:
    reach = 0.0
    for i in range(k):
        s.duals[1, i] = max(s.duals[1, i], s.duals[0, i])
        reach += s.duals[0, i] * s.noise[s.slots[2, i]] * s.noise[s.slots[2, i]]
    s.counts[0], s.reach[0] = k, reach


@helper
def _leave(s: Factorisation, j: int) -> None:
    """Take the basic column j out of the model."""
    W, T, k = s.W, s.T, s.counts[0]
    p, r, cap = W.shape[0] - 1, W.shape[1], T.shape[1]
    slot, last = s.slots[1, j], k - 1
    for i in range(k):
        T[slot, i], T[last, i] = T[last, i], T[slot, i]
    s.slots[2, slot], s.duals[1, slot] = s.slots[2, last], s.duals[1, last]
    s.slots[1, s.slots[2, slot]] = slot
    at = last * cap
    _mirror(T, at, k, last)
    for c in range(p + 1):
        if c == p or s.delicate or s.counts[2] & ADD:  # only these are read again
            axpy(-2.0 * dot(T, at, W, c * r, k), T, at, W, c * r, k)
    for i in range(last):
        axpy(-2.0 * dot(T, at, T, i * cap, k), T, at, T, i * cap, k)
    for i in range(last):
        s.duals[0, i] = dot(T, i * cap, T, i * cap, last)
        if s.delicate and s.duals[0, i] < SHRUNK * s.duals[1, i]:
            _refine_dual(s, i, last)
        s.coefs[i] = dot(T, i * cap, W, p * r, last)
    s.slots[0, j] = OUT
    set_rank(s, last)


@helper
def _refine_dual(s: Factorisation, i: int, k: int) -> None:
    """Make row i of T orthogonal to the model's other columns again. Each round wins four digits or more."""
    T, misses, r, cap = s.T, s.scratch[0], s.W.shape[1], s.T.shape[1]
    for _ in range(3):
        for other in range(k):
            misses[other] = dot(T, i * cap, s.W, s.slots[2, other] * r, k)
        for other in range(k):
            if other != i:
                axpy(-misses[other], T, other * cap, T, i * cap, k)
        for other in range(k):
            T[i, other] /= misses[i]
    s.duals[0, i] = s.duals[1, i] = dot(T, i * cap, T, i * cap, k)


@helper
def _orthonormalise(Q: Floats, first: int, row: int, length: int) -> float:
    """Orthonormalise a row of Q against the rows from `first` up to it. Return the squared norm that they left."""
    r = Q.shape[1]
    for _ in range(2):
        for i in range(first, row):
            axpy(-dot(Q, i * r, Q, row * r, length), Q, i * r, Q, row * r, length)
    square = dot(Q, row * r, Q, row * r, length)
    scale = 1.0 / math.sqrt(square) if square else 0.0
    for i in range(length):
        Q[row, i] *= scale
    return square


@helper
def _price_adding(s: Factorisation, t: int) -> None:
    W, Q, k = s.W, s.scratch, s.counts[0]
    p, r = W.shape[0] - 1, W.shape[1]
    rank, gain = 0, 0.0
    for j in range(s.starts[t], s.starts[t + 1]):
        for i in range(r - k):
            Q[rank, i] = W[j, k + i]
        rank += _is_real(s, j, _orthonormalise(Q, 0, rank, r - k))
    for i in range(rank):
        along = dot(Q, i * r, W, p * r + k, r - k)
        gain += along * along
    s.change[t], s.width[t] = -gain, rank


@helper
def _price_dropping(s: Factorisation, t: int) -> None:
    W, T, Q, k = s.W, s.T, s.scratch, s.counts[0]
    p, r = W.shape[0] - 1, W.shape[1]
    # The model loses the span of the term's dual vectors, less what other terms' aliased columns restore.
    lost = 0
    for j in range(s.starts[t], s.starts[t + 1]):
        if s.slots[0, j] == BASIC:
            for i in range(k):
                Q[lost, i] = T[s.slots[1, j], i]
            lost += _orthonormalise(Q, 0, lost, k) > 0.0
    rank = lost
    for j in range(p + 1):
        if j == p or (s.slots[0, j] == ALIASED and not s.starts[t] <= j < s.starts[t + 1]):
            for i in range(lost):
                Q[rank, i] = dot(Q, i * r, W, j * r, k)
            if j < p:
                rank += _is_real(s, j, _orthonormalise(Q, lost, rank, lost))
    s.change[t], s.width[t] = _orthonormalise(Q, lost, rank, lost), rank - 2 * lost


@kernel
def allow(s: Factorisation) -> None:
    """Set the change of each move that is allowed to zero, and the others to nan."""
    for t in range(len(s.inside)):
        allowed = s.counts[2] & (DROP if s.inside[t] else ADD) and not s.forced[t]
        s.change[t] = 0.0 if allowed else math.nan
    for e in range(len(s.needs)):
        term, margin = s.needs[e, 0], s.needs[e, 1]
        if s.inside[term]:
            s.change[margin] = math.nan
        if not s.inside[margin]:
            s.change[term] = math.nan


@kernel
def price(s: Factorisation) -> float:
    """Fill in the change in RSS and rank of every move that is allowed. Return the present RSS."""
    k, p, r, aliases = s.counts[0], s.W.shape[0] - 1, s.W.shape[1], False
    allow(s)
    for j in range(p):
        aliases |= s.slots[0, j] == ALIASED
    for t in range(len(s.inside)):
        j, single = s.starts[t], s.starts[t + 1] - s.starts[t] == 1
        if s.change[t] != 0.0 or s.starts[t + 1] - j > s.counts[1]:
            continue
        if s.inside[t] and single and not aliases:
            slot = s.slots[1, j]
            s.change[t], s.width[t] = s.coefs[slot] * s.coefs[slot] / s.duals[0, slot], -1
        elif s.inside[t]:
            _price_dropping(s, t)
        else:
            square = dot(s.W, j * r + k, s.W, j * r + k, r - k)
            if single and square > s.noise[j] * s.noise[j] + s.reach[0]:
                along = dot(s.W, j * r + k, s.W, p * r + k, r - k)
                s.change[t], s.width[t] = -along * along / square, 1
            else:
                _price_adding(s, t)
    return dot(s.W, p * r + k, s.W, p * r + k, r - k)


@kernel
def toggle(s: Factorisation, t: int) -> None:
    """Move term t into the model, or out of it."""
    s.inside[t] = not s.inside[t]
    for j in range(s.starts[t], s.starts[t + 1]):
        if s.inside[t]:
            _enter(s, j)
        elif s.slots[0, j] == BASIC:
            _leave(s, j)
        else:
            s.slots[0, j] = OUT
    if not s.inside[t]:
        for j in range(s.W.shape[0] - 1):
            if s.slots[0, j] == ALIASED:
                _enter(s, j)


@kernel
def fill(s: Factorisation, terms: Ints, skip_redundant: bool) -> None:
    """Add the terms in turn. Optionally leave out those that add no direction and are no term's margin."""
    for t in terms:
        if not s.inside[t]:
            toggle(s, t)
        redundant = skip_redundant and not s.forced[t]
        for j in range(s.starts[t], s.starts[t + 1]):
            redundant &= s.slots[0, j] != BASIC
        for e in range(len(s.needs) if redundant else 0):
            redundant &= s.needs[e, 1] != t
        if redundant:
            s.inside[t] = False
            for j in range(s.starts[t], s.starts[t + 1]):
                s.slots[0, j] = OUT


@kernel
def best_move(
    s: Factorisation, rss: float, slope: Floats, level: Floats, floor: float, largest: int, by_column: bool
) -> int:
    """The move with the lowest score, max(RSS, floor) slope[rank] + level[rank], or -1.

    With `by_column`, the factor by which a move changes the score is shared among the columns that it moves.
    """
    k = s.counts[0]
    best, best_score, best_rank = -1, math.inf, len(slope)
    now = max(rss, floor) * slope[k] + level[k]
    if s.counts[2] == ADD | DROP and k <= largest:
        best_score, best_rank = now, k  # a hybrid search may stay where it is
    for t in range(len(s.inside)):
        rank = k + s.width[t]
        if math.isnan(s.change[t]) or (not s.inside[t] and (rank == k or rank > largest)):
            continue
        if s.inside[t] and rank == k:
            best, best_score, best_rank = t, -math.inf, k  # a term that adds nothing goes first
            continue
        score = max(rss + s.change[t], floor, CANCELLED * rss) * slope[rank] + level[rank]
        if by_column and abs(s.width[t]) > 1:
            score = now * math.exp(math.log(score / now) / abs(s.width[t]))
        # On a tie the smaller model wins, and then the one that holds the earlier term.
        favoured = rank < best_rank or (rank == best_rank and s.inside[t] and best >= 0)
        if score < best_score * (1.0 - TIE) or (favoured and score <= best_score * (1.0 + TIE)):
            best, best_score, best_rank = t, score, rank
    if best < 0 and s.counts[2] == ADD:
        for e in range(len(s.needs)):  # a margin that adds nothing may still open the way to an interaction
            margin = s.needs[e, 1]
            if not math.isnan(s.change[margin]) and s.width[margin] == 0:
                return margin
    return best


@kernel
def walk(
    s: Factorisation,
    slope: Floats,
    level: Floats,
    floor: float,
    largest: int,
    by_column: bool,
    log: Floats,
    coefs: Floats,
) -> int:
    """Record the model, then make the best move, once for each row of the log.

    A row of the log is the RSS, the rank and the term then moved, -1 at the end of the path; `coefs`
    gets the model's columns and coefficients. Return the number of rows written.
    """
    for step in range(len(log)):
        rss = price(s)
        t = best_move(s, rss, slope, level, floor, largest, by_column)
        log[step, 0], log[step, 1], log[step, 2] = rss, s.counts[0], t
        for i in range(s.counts[0]):
            coefs[step, s.slots[2, i]] = s.coefs[i]
        if t < 0:
            return step + 1
        toggle(s, t)
    return len(log)


@kernel
def fit_each(s: Factorisation, members: Bools, means: Floats, fits: Floats, coefs: Floats, variances: Floats) -> None:
    """Fit models in turn, each from the terms that it shares at its start with the one before.

    A row of `fits` is the RSS, the rank, whether a term adds nothing, and the variance of the fit at `means`.
    The variances are for a noise variance of one.
    """
    T, cap, p, r = s.T, s.T.shape[1], s.W.shape[0] - 1, s.W.shape[1]
    for row in range(len(members)):
        first = 0
        while first < len(s.inside) and s.inside[first] == members[row, first]:
            first += 1
        for t in range(len(s.inside) - 1, first - 1, -1):
            if s.inside[t] and not s.forced[t]:
                toggle(s, t)
        columns = 0
        for t in range(len(s.inside)):
            if members[row, t] and not s.inside[t]:
                toggle(s, t)
            columns += members[row, t] * (s.starts[t + 1] - s.starts[t])
        k, idle, at_means = s.counts[0], False, s.scratch[0]
        if columns > k:
            price(s)
            for t in range(len(s.inside)):
                idle |= s.inside[t] and not math.isnan(s.change[t]) and s.width[t] == 0
        for i in range(k):
            at_means[i] = 0.0
        for i in range(k):
            coefs[row, s.slots[2, i]], variances[row, s.slots[2, i]] = s.coefs[i], s.duals[0, i]
            axpy(means[s.slots[2, i]], T, i * cap, at_means, 0, k)
        fits[row, 0], fits[row, 1] = dot(s.W, p * r + k, s.W, p * r + k, r - k), k
        fits[row, 2], fits[row, 3] = idle, dot(at_means, 0, at_means, 0, k)
