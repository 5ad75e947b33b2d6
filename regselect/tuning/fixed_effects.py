"""Folds for a model that includes a fixed effect for each group.

A group that is held out whole has no estimate of its own effect. Its errors would then measure how well the candidates
stand in for that effect, which the model has no need of. So there, each fold holds out some rows of every group.
"""

from dataclasses import replace

import numpy as np

from ..data import Rows, Sample, Splits
from ..linalg import Terms, in_turn


def tuning_splits(sample: Sample, terms: Terms, splits: Splits | None, seed: int) -> Splits | None:
    """The user's `splits`, or None for the default ones, unless those would hold out groups with fixed effects."""
    is_seeded = splits is None or splits.kind in ("folds", "holdout")
    if not is_seeded or not _includes_groups(sample, terms):
        return splits
    return replace(splits or sample.scheme(None, seed), within_groups=True)


def _includes_groups(sample: Sample, terms: Terms) -> bool:
    """Whether the included columns span the groups' indicators, as they do if they fit a random value for each."""
    groups, included = sample.groups, terms.columns(terms.forced)
    if groups is None or len(included) + terms.intercept <= groups.max():
        return False
    assert isinstance(sample, Rows)
    values = np.random.default_rng(0).normal(size=groups.max() + 1)[groups]
    moments = sample.holding(np.column_stack([sample.Z[np.ix_(sample.rows, included)], values]), None).moments
    return bool(in_turn(moments, terms.intercept).rss < 1e-12 * moments.squares[-1])
