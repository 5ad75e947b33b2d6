"""Settling the slopes that a fold's training rows leave open, before its held-out rows are predicted.

Where the fold lacks a level, or has too few rows of one to tell its effects apart, many slopes give the same
training fit, and the ones that a solver returns depend on the reference level. Of those, we take the slopes with
the smallest effects of levels. So a level without rows gets its term's mean effect.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from ..arrays import Floats, Ints
from ..linalg import NO_ROWS, Levels, Moments, Terms, in_turn
from ..methods import Path


def settle(path: Path, train: Moments, terms: Terms, coding_free: bool) -> Path:
    """`coding_free` says that the method's fit does not depend on how factors are coded.

    For other methods the coding is part of the model, and only the levels without rows are changed.
    """
    levels, coding_free = terms.levels, coding_free and not terms.split
    if levels is None:
        return path
    if coding_free and path.members is not None:
        held = path.members.repeat(terms.widths, axis=1)
        aliased = np.flatnonzero(held.sum(axis=1) > path.size)
        free = _null_directions(train, path.columns, terms.intercept) if len(aliased) else np.empty((0, train.p))
    else:
        held, free = None, _open_within_terms(train, levels, coding_free)
    if not len(free):
        return path

    slopes = np.zeros((len(path), train.p))
    slopes[:, path.columns] = path.coefs
    effects = levels.effects(slopes, train.mean, train.spreads)[0]
    changes, seen = levels.effects(free, train.mean, train.spreads)
    sizes = np.linalg.norm(changes, axis=1, keepdims=True)
    sizes[sizes == 0] = 1
    free, changes = free / sizes, changes / sizes
    gram, overlap = changes @ changes.T, effects @ changes.T

    def shrink(rows: Ints | slice, untouched: Floats) -> None:
        """Move these rows along the combinations of the free directions that leave `untouched` at zero."""
        allowed = null_space(untouched.T, 1e-9) if untouched.size else np.eye(len(free))
        values, vectors = np.linalg.eigh(allowed.T @ gram @ allowed)
        useful = allowed @ vectors[:, values > 1e-10]
        slopes[rows] -= (overlap[rows] @ useful / values[values > 1e-10]) @ useful.T @ free

    if held is None:
        fixed = changes[:, seen & (not coding_free)]
        shrink(slice(None), fixed[:, np.abs(fixed).max(axis=0) > 1e-9])
    else:
        moved = np.flatnonzero(free.any(axis=0))
        patterns, which = np.unique(held[aliased][:, moved], axis=0, return_inverse=True)
        for i, inside in enumerate(patterns):
            outside = free[:, moved[~inside]]
            shrink(aliased[which.ravel() == i], outside / np.linalg.norm(outside, axis=0))
    return replace(path, columns=np.arange(train.p), coefs=slopes)


def _open_within_terms(train: Moments, levels: Levels, coding_free: bool) -> Floats:
    """Rows of slopes, each on one term and its margins, that add nothing to the training fit."""
    lacking = {name: share < NO_ROWS for name, share in levels.shares(train.mean).items()}
    doubtful = {name for name in lacking if name not in levels.indicators or lacking[name].any()}
    found: list[Floats] = [np.empty((0, train.p))]
    for term, columns in levels.families.items():
        if len(term) == 1 and term[0] in levels.indicators:
            if term[0] in doubtful:
                found.append(np.zeros((lacking[term[0]].sum(), train.p)))
                found[-1][:, columns] = levels.indicator_slopes(term[0], lacking[term[0]])
        elif (coding_free or not doubtful.isdisjoint(term)) and train.cholesky is None:
            found.append(_null_directions(train, columns, levels.intercept))
    return np.vstack(found)


def _null_directions(train: Moments, columns: Ints, intercept: bool) -> Floats:
    """Rows of slopes on these columns that add nothing to the training fit."""
    part = train.take(columns)
    qr = in_turn(part, intercept)
    aliased, loadings = qr.dependencies()
    norms = np.where(part.norms < math.inf, part.norms, 1.0)
    directions = np.zeros((len(aliased), train.p))
    directions[:, columns[qr.basis]] = -loadings / norms[qr.basis]
    directions[np.arange(len(aliased)), columns[aliased]] = 1 / norms[aliased]
    return directions
