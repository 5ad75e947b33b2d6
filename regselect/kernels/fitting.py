"""Maximum likelihood by Newton's method, and floors under the deviance of models that have not been fitted.

A Newton step for any model changes each eta by some move tau, and the residuals r - h tau meet that model's score
equations exactly. If they are the residuals of valid means they are a dual point, whose value no fit of the model
can go below. Steps are held in whitened form: z stands for the step T'z, and the model's own is z = T gradient.
"""

import math

from ..arrays import Floats, Ints
from .jit import helper, kernel
from .lanes import LANES, above, axpy, dot, greatest, load, magnitude, splat, store, total
from .likelihood import (
    CHUNK,
    CURVATURE,
    DECREMENT,
    DEVIANCE,
    GRADIENT,
    KEPT,
    LOG_THETA,
    MOVE,
    OWN_MOVE,
    OWN_ROOM,
    PROBIT,
    RESIDUAL,
    RISE,
    SCRATCH,
    SPARE,
    STEP,
    THETA_CURVATURE,
    THETA_GRADIENT,
    TRIAL,
    WHITENED,
    B,
    Glm,
    combine,
    evaluate,
    hessian,
    loss,
    theta_step,
)

DAMPING = 1e-13  # of the Hessian's diagonal, which keeps it invertible when separation takes rows' curvature away
FAILED, EXACT, FLOOR = range(3)  # what a fit has found: nothing, its deviance, or a floor under it
MOST_ROOM = 0.86  # 1 - exp(-2), as the probit's bound needs
CRAWLING = 40  # steps, by which even a separated fit has usually ended
NEAR_LIMIT = 7.0  # a log theta this close to its limit stands for the Poisson
POISSON_LIKE = 3.0  # a theta of so many times the largest count leaves no room for a peak before the limit
ROUGH = 4.0  # a fit that may end at a floor does so once a step promises a fall in the loss of less than this


@helper
def _factor(s: Glm, start: int, k: int) -> float:
    """Extend T and the whitened gradient to the columns start:k. Return the least share that a pivot is of H."""
    T, H, V, cap, least = s.T, s.H, s.vectors, s.T.shape[1], 1.0
    hessian(s, start, k, H)
    for i in range(start, k):
        for j in range(i):
            T[i, j] = 0.0
        pivot = H[i, i] * (1.0 + DAMPING)
        for j in range(i):
            along = dot(T, j * cap, H, i * cap, j + 1)
            pivot -= along * along
            axpy(-along, T, j * cap, T, i * cap, j + 1)
        T[i, i], least = 1.0, min(least, pivot / H[i, i])
        if not pivot > 0.5 * DAMPING * H[i, i]:  # it is rounding error, which dividing by it would only magnify
            pivot = H[i, i]
        scale = 1.0 / math.sqrt(max(pivot, 1e-30 * s.floor))
        for j in range(i + 1):
            T[i, j] *= scale
        V[WHITENED, i] = dot(T, i * cap, V[GRADIENT], 0, i + 1)
    return least


@helper
def unwhiten(s: Glm, z: Floats, k: int, step: Floats) -> None:
    for j in range(k):
        step[j] = 0.0
    for i in range(k):
        axpy(z[i], s.T, i * s.T.shape[1], step, 0, i + 1)


@helper
def _move(s: Glm, step: Floats, k: int, row: int) -> tuple[float, float]:
    """Write the step's change in eta to a row. Return the most of any mean's room that it uses, and its longest."""
    R, w, zero, most, longest = s.rows, s.rows.shape[1], splat(0.0), splat(0.0), splat(0.0)
    negligible = splat(1e-2 * s.floor)  # a separated row has no room, but nor does it count in the score equations
    for first in range(0, s.n, CHUNK):
        stop = min(first + CHUNK, s.n)
        for i in range(first, stop, LANES):
            store(R, row * w + i, zero)
        combine(s, step, k, R[row], first, stop - first)
        for i in range(first, stop, LANES):
            tau, rise = load(R, row * w + i), load(R, RISE * w + i)
            length = above(magnitude(tau) * load(R, CURVATURE * w + i), negligible, magnitude(tau), zero)
            used = length * (rise if s.family == PROBIT else above(tau, zero, rise, splat(1.0) - rise))
            most, longest = above(used, most, used, most), above(length, longest, length, longest)
    return greatest(most), greatest(longest)


@helper
def _certify(s: Glm, own: float, share: float, gain: float) -> float:
    """The dual value at the move own OWN_MOVE + share MOVE, which must be within its room. `gain` is its linear part.

    With a = 1 - RISE and b = RISE, a row's divergence is exactly h (psi(a tau) / a + psi(-b tau) / b), where
    psi(x) = (1 + x) log(1 + x) - x, which is below x^2 (1/2 - x/6 + x^2/12 + max(-x, 0)^3 / 4) from x = -1 on.
    For the probit, RISE bounds the slope of log h within one of eta, and that bounds the divergence likewise.
    """
    R, w, zero, one, sums = s.rows, s.rows.shape[1], splat(0.0), splat(1.0), splat(0.0)
    for i in range(0, s.n, LANES):
        tau = splat(own) * load(R, OWN_MOVE * w + i) + splat(share) * load(R, MOVE * w + i)
        b = load(R, RISE * w + i)
        a = b if s.family == PROBIT else one - b
        used = above(tau, zero, b * tau, zero - a * tau)
        third = used if s.family == PROBIT else (b - a) * tau
        rest = (
            third * splat(1 / 3) + (a * a - a * b + b * b) * tau * tau * splat(1 / 6) + used * used * used * splat(0.5)
        )
        sums = sums + load(R, CURVATURE * w + i) * tau * tau * (one + rest)
    divergence = total(sums)
    return s.at[DEVIANCE] + gain - divergence - 1e-5 * (abs(gain) + divergence) - 10.0 * s.floor


@helper
def _has_floors(s: Glm) -> bool:
    """A floor at one theta says nothing of a model that has its own."""
    return math.isnan(s.most_log_theta)


@helper
def _direction(s: Glm, k: int, moves_theta: bool) -> tuple[float, float]:
    """Work out Newton's step and the fall that it promises. Return the step in log theta, and the longest move."""
    R, V, w, cap, turn = s.rows, s.vectors, s.X.shape[1], s.T.shape[1], 0.0
    _factor(s, 0, k)
    s.at[DECREMENT] = dot(V[WHITENED], 0, V[WHITENED], 0, k)
    if moves_theta:  # the slopes are profiled out of theta's step, and then follow it
        for i in range(0, s.n, LANES):
            store(R[SCRATCH], i, load(R[RISE], i) * load(R[RESIDUAL], i))
        for j in range(k):
            V[TRIAL, j] = dot(s.X, s.columns[j] * w, R[SCRATCH], 0, s.n)
            V[SPARE, j] = dot(s.T, j * cap, V[TRIAL], 0, j + 1)
        gradient = s.at[THETA_GRADIENT] - dot(V[SPARE], 0, V[WHITENED], 0, k)
        turn = theta_step(s, gradient, s.at[THETA_CURVATURE] - dot(V[SPARE], 0, V[SPARE], 0, k))
        s.at[DECREMENT] -= gradient * turn
        axpy(turn, V[SPARE], 0, V[WHITENED], 0, k)
    unwhiten(s, V[WHITENED], k, V[STEP])
    s.at[OWN_ROOM], longest = _move(s, V[STEP], k, OWN_MOVE)
    return turn, max(longest, abs(turn))


@helper
def _stride_on(s: Glm, k: int) -> None:
    """Double the last step while the deviance falls. Along a separating direction, damping makes steps too short."""
    length = 1.0
    deviance = s.at[DEVIANCE]
    while length < 1000.0:
        axpy(length, s.vectors[STEP], 0, s.vectors[B], 0, k)
        if not evaluate(s, k) < deviance:
            axpy(-length, s.vectors[STEP], 0, s.vectors[B], 0, k)
            evaluate(s, k)
            return
        deviance = s.at[DEVIANCE]
        length *= 2.0


@helper
def _descend(s: Glm, k: int, limit: float, moves_theta: bool, last_log_theta: float) -> tuple[int, float]:
    """Take Newton's steps. Return EXACT and the last step in log theta, FLOOR and a loss above `limit`, or FAILED.

    It also gives up if log theta rises past `last_log_theta`.
    """
    V, at = s.vectors, s.at
    for done in range(150):
        (turn, length), deviance = _direction(s, k, moves_theta), at[DEVIANCE]
        fall, noise = at[DECREMENT], 1e-14 * deviance + 1e-15 * (s.H[0, 0] if k else 0.0) + 1e-3 * s.floor
        if done > 60:  # rounding error in the columns can leave a separated fit a slope that never ends
            noise += s.floor
        # The promised fall is right to within a share of itself that is about the step's length.
        if fall * (min(length, 1.0) if length else 1.0) <= noise or deviance <= 0.5 * s.floor:
            return EXACT, turn
        if limit < math.inf and at[OWN_ROOM] < 0.3 and _has_floors(s):
            low = loss(s, _certify(s, 1.0, 0.0, 0.0))
            if low > limit and loss(s, deviance) < low + ROUGH:
                return FLOOR, low
        size, stride = 0.0, 0.0
        for j in range(k):  # where separation leaves no curvature, Newton's step has no limit
            size, stride = max(size, abs(V[B, j])), max(stride, abs(V[STEP, j]))
        share, taken = min(1.0, (10.0 + size) / stride), 0.0
        while True:
            axpy(share - taken, V[STEP], 0, V[B], 0, k)
            at[LOG_THETA] += (share - taken) * turn
            if evaluate(s, k) <= deviance - 0.1 * share * fall + s.floor * 1e-2 + noise:
                break
            if share < 1e-18:
                return FAILED, 0.0
            share, taken = 0.25 * share, share
        if at[LOG_THETA] > last_log_theta:
            break
        if done > CRAWLING and share == 1.0:
            _stride_on(s, k)
    return FAILED, 0.0


@helper
def _try_other_theta(s: Glm, k: int) -> None:
    """After a fit with theta: look for a higher peak, and leave the coefficients at the better of the two.

    The likelihood can peak both at a finite theta and in the Poisson limit, since a few large counts can be taken for
    either noise or signal. So a fit that ended at one is tried from the other side.
    """
    deviance = s.at[DEVIANCE]
    log_theta = s.at[LOG_THETA]
    is_finite = log_theta < s.most_log_theta - NEAR_LIMIT
    for j in range(k):
        s.vectors[KEPT, j] = s.vectors[B, j]
    s.at[LOG_THETA] = s.most_log_theta if is_finite else min(s.cold[1], 0.0)
    evaluate(s, k)
    found = _descend(s, k, math.inf, False, math.inf)[0]  # the slopes first, or theta would go straight back
    if found == EXACT and not is_finite:
        largest_count = max(s.tally[0, s.tally.shape[1] - 1], 1.0)
        found = _descend(s, k, math.inf, True, math.log(POISSON_LIKE * largest_count))[0]
    if found != EXACT or not s.at[DEVIANCE] < deviance - s.floor:
        for j in range(k):
            s.vectors[B, j] = s.vectors[KEPT, j]
        s.at[LOG_THETA] = log_theta
        evaluate(s, k)


@helper
def _start_cold(s: Glm, k: int) -> None:
    for j in range(k):
        s.vectors[B, j] = 0.0 if j else s.cold[0]
    s.at[LOG_THETA] = s.cold[1]
    evaluate(s, k)


@kernel
def fit(s: Glm, k: int, limit: float) -> tuple[int, float]:
    """Fit the first k columns, from the coefficients B. The first column is the constant, if the model has one.

    Return what was found, and that loss. The fit may stop at a floor that is above `limit`. The solution is
    B + STEP, which the rows and T are one small step short of.
    """
    has_theta = not _has_floors(s)
    is_cold = not evaluate(s, k) <= s.cold[2] * (1.0 + 1e-9)
    if is_cold:
        _start_cold(s, k)
    found, value = _descend(s, k, limit, has_theta, math.inf)
    if found == FAILED and not is_cold:
        _start_cold(s, k)
        found, value = _descend(s, k, limit, has_theta, math.inf)
    is_at_limit = s.at[LOG_THETA] > s.most_log_theta - NEAR_LIMIT
    if found == EXACT and has_theta and (is_at_limit or s.at[DEVIANCE] > s.poisson_floor):
        _try_other_theta(s, k)
        found, value = _descend(s, k, limit, has_theta, math.inf)
    if found != EXACT:
        return found, value if found == FLOOR else math.nan
    s.at[LOG_THETA] += value
    return EXACT, loss(s, max(s.at[DEVIANCE] - s.at[DECREMENT], 0.0))


@helper
def without(s: Glm, k: int, places: Ints, count: int) -> float:
    """Set TRIAL to the whitened step that also makes some coefficients zero. Return the deviance that it promises."""
    V, Q, cap = s.vectors, s.H, s.T.shape[1]  # H is not needed again
    for i in range(k):
        V[TRIAL, i] = V[WHITENED, i]
    promise = s.at[DEVIANCE] - s.at[DECREMENT]
    for row in range(count):
        j = places[row]
        for i in range(k):
            Q[row, i] = s.T[i, j] if i >= j else 0.0
        miss = V[B, j] + dot(Q, row * cap, V[TRIAL], 0, k)
        for _ in range(2):
            for earlier in range(row):
                axpy(-dot(Q, earlier * cap, Q, row * cap, k), Q, earlier * cap, Q, row * cap, k)
        scale = 1.0 / math.sqrt(dot(Q, row * cap, Q, row * cap, k))
        for i in range(k if count > 1 else 0):
            Q[row, i] *= scale
        axpy(-miss * scale * (scale if count == 1 else 1.0), Q, row * cap, V[TRIAL], 0, k)
        promise += (miss * scale) ** 2
    return promise


@helper
def floor_without(s: Glm, k: int) -> float:
    """After `without`: a floor under the smaller model's loss. Its step is cut short to keep within the room."""
    V = s.vectors
    if s.at[OWN_ROOM] > 0.5 or not _has_floors(s):
        return 0.0
    gain = 2.0 * (dot(V[TRIAL], 0, V[TRIAL], 0, k) - dot(V[TRIAL], 0, V[WHITENED], 0, k))
    unwhiten(s, V[TRIAL], k, V[SPARE])
    axpy(-1.0, V[STEP], 0, V[SPARE], 0, k)
    share = min(1.0, (MOST_ROOM - s.at[OWN_ROOM]) / _move(s, V[SPARE], k, MOVE)[0])
    return loss(s, _certify(s, 1.0, share, share * gain))


@helper
def write_start(s: Glm, k: int, out: Floats) -> None:
    """Write the coefficients after the step TRIAL to `out`."""
    unwhiten(s, s.vectors[TRIAL], k, s.vectors[SPARE])
    for j in range(k):
        out[j] = s.vectors[B, j] + s.vectors[SPARE, j]


@kernel
def price(s: Glm, k: int, spans: Ints, places: Ints, out: Floats, starts: Floats) -> None:
    """After `fit`: a floor under the loss of each of some other models, and coefficients to start its fit from.

    Each row of `spans` is a run of columns of X, which leave if they are in the model and otherwise join it.
    A row of `out` is the floor, and the loss that the step promises: nan, if the columns may be dependent.
    A row of `starts` goes by the model's columns, and then those that join.
    """
    V = s.vectors
    for move in range(len(spans)):
        first, stop, count = spans[move, 0], spans[move, 1], 0
        for j in range(k):
            places[count] = j
            count += first <= s.columns[j] < stop
        if count:
            out[move, 1] = loss(s, without(s, k, places, count))
            out[move, 0] = floor_without(s, k)
            write_start(s, k, starts[move])
            continue
        size = k + stop - first
        for j in range(k, size):
            s.columns[j], V[B, j] = first + j - k, 0.0
            V[GRADIENT, j] = dot(s.X, s.columns[j] * s.X.shape[1], s.rows[RESIDUAL], 0, s.n)
        is_clear = _factor(s, k, size) > 1e-7
        for j in range(size):
            V[TRIAL, j] = V[WHITENED, j] if is_clear or j < k else 0.0
        write_start(s, size, starts[move])
        has_floor = is_clear and _has_floors(s) and _move(s, V[SPARE], size, MOVE)[0] < MOST_ROOM
        out[move, 0] = loss(s, _certify(s, 0.0, 1.0, 0.0)) if has_floor else 0.0
        out[move, 1] = loss(s, s.at[DEVIANCE] - dot(V[TRIAL], 0, V[TRIAL], 0, size)) if is_clear else math.nan
