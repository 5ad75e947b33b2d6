"""A penalised likelihood along falling penalties: iteratively reweighted least squares around either solver.

Each round gives the solver a quadratic with the exact gradient. Its Hessian is renewed only when the rounds that a
stale one adds have cost as much as a new one would. Meanwhile, the last rounds are mixed so that their misses cancel.
"""

import math
from typing import Any, NamedTuple

from ..arrays import Floats
from .active_set import ActiveSet, active_set, refactor
from .descent import Descent, descend, shortest_mix
from .jit import by_state, helper, kernel
from .lanes import axpy, dot
from .likelihood import (
    GRADIENT,
    LOG_THETA,
    RESIDUAL,
    THETA_CURVATURE,
    THETA_GRADIENT,
    B,
    Glm,
    evaluate,
    hessian,
    theta_step,
)
from .penalty import Shape, miss, slope, value

MIXED = 5  # rounds
MOST_ROUNDS = 2000
MOST_ROUNDS_WITH_THETA = 60  # after which the caller searches for theta apart from the slopes
LONGEST_STEP = 10.0  # of a standardised slope. Where separation leaves no curvature, Newton's has no limit
HUGE_SLOPE = 1e5  # beyond this, rounding in the linear predictor passes the tolerance, which then grows with the slope
# The rows of `Irls.points`, after the last rounds: the best so far, the one to step from, and the last three solutions.
BEST, MIX, EARLIEST, BEFORE, LAST = range(MIXED, MIXED + 5)
# `Irls.memory`: the work that a stale Hessian has added, and the rounds so far at this penalty.
WASTED, ROUNDS = range(2)
SOLVED, STALLED, FAILED, SLOW_THETA = range(4)


class Irls(NamedTuple):
    points: Floats  # each row is b, the gradient, log theta and the deviance
    misses: Floats
    system: Floats
    penalty: Shape
    tangent: Floats  # scratch for the weights of a lasso that touches a folded penalty
    unit: Floats  # the spread of each column
    tolerance: Floats
    penalties: Floats  # scratch for the solver's arguments
    memory: Floats


def _renew_factor(solver: ActiveSet, l2: float) -> None:
    refactor(solver, l2)


def _renew_curvature(solver: Descent, l2: float) -> None:
    starts = solver.penalty.starts
    for g in range(len(solver.curvature)):
        solver.curvature[g] = 1e-100
        for i in range(starts[g], starts[g + 1]):
            radius = 0.0
            for j in range(starts[g], starts[g + 1]):
                radius += abs(solver.G[i, j])
            solver.curvature[g] = max(solver.curvature[g], radius)


@helper
def _recentre(G: Floats, c: Floats, point: Floats, b: Floats, gradient: Floats) -> None:
    """Give the solver the quadratic that has the point's gradient there, and its gradient at the solver's own b."""
    m = len(c)
    for j in range(m):
        c[j] = gradient[j] = point[m + j]
    for j in range(m):
        if point[j]:
            axpy(point[j], G, j * m, c, 0, m)
        if point[j] != b[j]:
            axpy(point[j] - b[j], G, j * m, gradient, 0, m)


def _solve_active(solver: ActiveSet, w: Irls, is_plain: bool, out: Floats) -> bool:
    point, penalties, p = w.points[MIX], w.penalties, solver.penalty
    if is_plain and p.reach < math.inf:  # the lasso that touches it from above is convex, so its step leads downhill
        for j in range(len(w.tangent)):
            w.tangent[j] = slope(p, j, abs(point[j]), penalties[1]) / penalties[1] if penalties[1] else 0.0
        solver = ActiveSet(Shape(p.starts, w.tangent, p.shrink, p.low, p.high, 0.0, math.inf), *solver[1:])
    _recentre(solver.G, solver.c, point, solver.b, solver.gradient)
    m = len(solver.c)
    for j in range(m):  # columns are first admitted by the point's own gradient, as if it lay one step ahead
        solver.drift[j] = (point[m + j] - solver.gradient[j]) / (penalties[1] - penalties[0])
    return active_set(solver, penalties[:2], penalties[2:], out, out[:0]) == 1


def _solve_groups(solver: Descent, w: Irls, is_plain: bool, out: Floats) -> bool:
    point, penalties, m, now = w.points[MIX], w.penalties, len(solver.c), solver.points[0]
    _recentre(solver.G, solver.c, point, now, now[m:])
    for row in range(3):
        for j in range(2 * m):
            solver.earlier[row, j] = now[j]
    return descend(solver, penalties[1:2], out) == 1


_renew = by_state({ActiveSet: _renew_factor, Descent: _renew_curvature})
_solve = by_state({ActiveSet: _solve_active, Descent: _solve_groups})


@helper
def _copy(source: Floats, target: Floats) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@kernel
def visit(s: Glm, point: Floats, m: int) -> None:
    """Evaluate the model, and record it as a point."""
    point[2 * m + 1], point[2 * m] = evaluate(s, m), s.at[LOG_THETA]
    for j in range(m):
        point[j], point[m + j] = s.vectors[B, j], s.vectors[GRADIENT, j]


@helper
def _objective(w: Irls, point: Floats, l1: float, l2: float) -> float:
    return 0.5 * point[len(point) - 1] + value(w.penalty, point, l1, l2)


@helper
def _largest_slope(w: Irls, b: Floats) -> float:
    """In standard deviations of its column."""
    largest = 0.0
    for j in range(len(w.unit)):
        largest = max(largest, abs(b[j]) * w.unit[j])
    return largest


@helper
def _worst(s: Glm, w: Irls, point: Floats, l1: float, l2: float) -> float:
    """The largest miss of the optimality conditions, in tolerances."""
    worst = abs(theta_step(s, s.at[THETA_GRADIENT], s.at[THETA_CURVATURE]) * s.at[THETA_GRADIENT])
    worst, gradient = math.sqrt(worst / (1e-5 * s.floor)), point[len(w.tolerance) :]
    for g in range(len(w.penalty.weight)):
        worst = max(worst, miss(w.penalty, g, point, gradient, l1, l2) / w.tolerance[w.penalty.starts[g]])
    return worst / max(1.0, _largest_slope(w, point) / HUGE_SLOPE)


@helper
def _mix(w: Irls, count: int, l1: float, l2: float) -> None:
    """Set the point MIX to the mix of the last rounds that misses least on the best point's active columns."""
    P, m, p = w.points, len(w.tolerance), w.penalty
    for g in range(len(p.weight)):
        first, stop = p.starts[g], p.starts[g + 1]
        norm = math.sqrt(dot(P[BEST], first, P[BEST], first, stop - first))
        is_active = norm > 0.0 and p.low[g] < P[BEST, first] < p.high[g]
        for i in range(count):
            along = dot(P[i], first, P[BEST], first, stop - first) / norm
            for j in range(first, stop):  # the direction of the point's group, to first order about the best's
                turned = (P[i, j] + P[BEST, j] * (1.0 - along / norm)) / norm
                pull = slope(p, g, along, l1) * turned + l2 * p.shrink[g] * P[i, j]
                w.misses[i, j] = (P[i, m + j] - pull) / w.tolerance[j] if is_active else 0.0
    for i in range(count):
        for j in range(count):
            w.system[i, j] = dot(w.misses, i * m, w.misses, j * m, m)
    shortest_mix(w.system, count)
    is_sound = True
    for i in range(count):
        is_sound &= abs(w.system[i, count]) < 20.0
    for j in range(2 * m):
        P[MIX, j] = 0.0 if is_sound else P[BEST, j]
    for i in range(count if is_sound else 0):
        axpy(w.system[i, count], P[i], 0, P[MIX], 0, 2 * m)


@helper
def _shorten(w: Irls, b: Floats) -> float:
    """Keep b within a step of the best point. Return how far the solver's tolerance may leave it above that."""
    best = w.points[BEST]
    allowed = LONGEST_STEP + _largest_slope(w, best)  # nearly dependent columns need slopes in the millions
    longest = 0.0
    doubt = 0.0
    for j in range(len(w.unit)):
        longest = max(longest, abs(b[j] - best[j]) * w.unit[j])
    for j in range(len(w.unit)):
        if longest > allowed:
            b[j] = best[j] + (b[j] - best[j]) * (allowed / longest)
        doubt += w.tolerance[j] * abs(b[j] - best[j])
    return doubt


@helper
def _predict(P: Floats, first: float, second: float, last: float, now: float) -> None:
    """Set the point MIX to the parabola through the last solutions, as far as their penalties are close enough."""
    line = (now - last) / (last - second) if second > last else 0.0
    line = line if 0.0 < line < 2.0 else 0.0
    is_even = 0.5 * (second - last) < first - second < 2.0 * (second - last)
    bend = line * (now - second) / (last - first) if is_even else 0.0
    back = bend * (last - second) / (second - first) if is_even else 0.0
    for j in range(P.shape[1]):
        P[MIX, j] = P[LAST, j] + (line + bend) * (P[LAST, j] - P[BEFORE, j]) - back * (P[BEFORE, j] - P[EARLIEST, j])


@kernel
def reweigh(s: Glm, solver: Any, w: Irls, l1: Floats, l2: Floats, out: Floats, residuals: Floats) -> tuple[int, int]:
    """Solve at l1[3:] and l2[3:], from the last solutions, which are at the first three.

    Return how many were solved, and a status. A row of `out` is a point. If the solver has STALLED, the caller may
    put its answer in B and call again.
    """
    P, m, memory = w.points, len(w.tolerance), w.memory
    round_cost = m * (4.0 * s.n + 6.0 * m) + 60.0 * s.n
    hessian_cost = m * m * (0.5 * s.n + 0.5 * m)
    for row in range(len(out)):
        now, ridge = l1[row + 3], l2[row + 3]
        is_resumed, count, is_plain, worst = memory[ROUNDS] > 0, 0, memory[ROUNDS] > 0, math.inf
        if not is_resumed:
            _copy(P[LAST], P[BEST])
            _predict(P, l1[row] + l2[row], l1[row + 1] + l2[row + 1], l1[row + 2] + l2[row + 2], now + ridge)
            worst = _worst(s, w, P[LAST], now, ridge)
        while worst > 1.0:
            memory[ROUNDS] += 1.0
            if memory[ROUNDS] > MOST_ROUNDS:
                return row, FAILED
            if memory[ROUNDS] > MOST_ROUNDS_WITH_THETA and not math.isnan(s.most_log_theta):
                return row, SLOW_THETA
            if not is_resumed:
                if memory[WASTED] >= hessian_cost:
                    hessian(s, 0, m, solver.G)
                    for j in range(m):  # damped, since aliased columns and separation leave it singular
                        solver.G[j, j] += 1e-13 * solver.G[j, j] + 0.01 * w.tolerance[j]
                    _renew(solver, ridge)
                    memory[WASTED] = 0.0
                for j in range(m):
                    solver.tolerance[j] = w.tolerance[j] * max(0.3, 1e-3 * worst)
                w.penalties[0], w.penalties[1], w.penalties[2] = 2.0 * now + 1.0, now, ridge
                s.at[LOG_THETA] += theta_step(s, s.at[THETA_GRADIENT], s.at[THETA_CURVATURE])
                if not _solve(solver, w, is_plain, s.vectors[B : B + 1]):
                    return row, STALLED
            is_resumed, point, best = False, P[count % MIXED], _objective(w, P[BEST], now, ridge)
            best += _shorten(w, s.vectors[B])
            visit(s, point, m)
            share = 1.0
            while not _objective(w, point, now, ridge) <= best + 1e-13 * abs(best) + s.floor:
                # Only Newton's own step is sure to start downhill. After any other, go back and take that.
                share = 0.5 * share if is_plain and share > 1e-12 else 0.0
                for j in range(m):
                    s.vectors[B, j] = P[BEST, j] + (0.5 * (point[j] - P[BEST, j]) if share else 0.0)
                s.at[LOG_THETA] = P[BEST, 2 * m] + (0.5 * (point[2 * m] - P[BEST, 2 * m]) if share else 0.0)
                visit(s, point, m)
            _copy(point, P[BEST])
            earlier, worst, count = worst, _worst(s, w, point, now, ridge), count + 1
            # With a new Hessian, a round would gain about two digits.
            memory[WASTED] += round_cost * max(0.0, 1.0 + math.log10(max(worst, 1.0) / earlier) / 2.0) * (worst > 1.0)
            if share < 1.0 or memory[ROUNDS] > 30:
                memory[WASTED] = math.inf
            is_plain = share < 1.0 or (memory[ROUNDS] > 30 and w.penalty.reach == math.inf)
            if is_plain or count < 2 or memory[ROUNDS] > 30:
                _copy(point, P[MIX])
                count = 0 if is_plain else count
            elif worst > 1.0:
                _mix(w, min(count, MIXED), now, ridge)
        memory[ROUNDS] = 0.0
        _copy(P[BEFORE], P[EARLIEST])
        _copy(P[LAST], P[BEFORE])
        _copy(P[BEST], P[LAST])
        _copy(P[BEST], out[row])
        if len(residuals):
            _copy(s.rows[RESIDUAL], residuals[row, : s.n])
    return len(out), SOLVED
