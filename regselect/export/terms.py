"""An exported model's terms, as `anova_lm`, `wald_test_terms` and `t_test_pairwise` read them.

statsmodels asks either as it would ask patsy or as it would ask formulaic, by a global option. These answer both.
"""

from collections import OrderedDict
from types import SimpleNamespace
from typing import Any

import numpy as np
import patsy

from ..tuning import Result


class _Term(patsy.Term):
    def __str__(self) -> str:
        return str(self.name())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, patsy.Term):
            return bool(super().__eq__(other))
        return not self.factors and str(other) == "1"  # formulaic's intercept

    __hash__ = patsy.Term.__hash__


class _DesignInfo(patsy.DesignInfo):
    get_slice = patsy.DesignInfo.slice
    model_spec = property(lambda self: self)


def describe_terms(result: Result, column_names: list[str]) -> Any:
    info = _DesignInfo(column_names)
    if not result.is_subset:
        return info
    encoding, terms, columns = result.design.encoding, result.terms, result.model.columns
    info.factor_infos, info.encoder_state, info.factor_contrasts, info.structure = {}, {}, {}, []
    codings = {}
    # patsy groups terms by their numeric variables, and starts with those that have none.
    groups: dict[frozenset[str], Any] = {frozenset(): [(_Term([]), slice(0, 1))] * terms.intercept}
    for t in np.flatnonzero(terms.holding(columns)).tolist():
        names = (terms.names[t],) if terms.split else encoding.terms[t]
        numeric = frozenset(name for name in names if terms.split or not encoding.coding(name).levels)
        term = _Term(map(patsy.LookupFactor, names))
        first, stop = np.searchsorted(columns, terms.starts[t : t + 2]).tolist()
        groups.setdefault(numeric, []).append((term, slice(first + terms.intercept, stop + terms.intercept)))
        if len(names) == 1 and not numeric:
            kept = [encoding.pieces(t)[j][0].contrast for j in columns[first:stop] - terms.starts[t]]
            codings[term] = _describe_factor(info, term.factors[0], encoding.coding(names[0]).levels, np.array(kept).T)
    info.term_slices = OrderedDict(entry for group in groups.values() for entry in group)
    info.term_codings = OrderedDict((term, codings.get(term)) for term in info.term_slices)
    info.term_name_slices = OrderedDict((term.name(), span) for term, span in info.term_slices.items())
    return info


def _describe_factor(info: Any, factor: Any, levels: Any, contrasts: Any) -> list[Any]:
    """Record a factor's levels and contrasts, and return its term's coding."""
    info.factor_infos[factor] = SimpleNamespace(categories=levels)
    info.encoder_state[factor] = None, {"categories": levels}
    info.factor_contrasts[factor] = SimpleNamespace(get_coding_matrix=lambda reduced_rank: contrasts)
    return [SimpleNamespace(contrast_matrices={factor: SimpleNamespace(matrix=contrasts)})]
