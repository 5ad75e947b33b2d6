"""What a search may move: whole terms or single dummies, their hierarchy, and those that `include` forces."""

import itertools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..arrays import Ints
from ..errors import SelectionError, did_you_mean, listing
from ..linalg import Terms
from .encoding import Encoding
from .formula import Term


def make_terms(encoding: Encoding, included: list[Term | str], split: bool) -> Terms:
    """`included` holds terms, and the names of single dummies."""
    names, starts, owners = encoding.term_names, encoding.starts, list(range(len(encoding.terms)))
    parts: list[tuple[Hashable, ...]] = list(encoding.terms)
    if split:
        names, owners, parts, edges = [], [], [], list[int]()
        for t in range(len(encoding.terms)):
            first = int(encoding.starts[t])
            keys: list[tuple[Hashable, ...]] = [
                tuple((x.variable, x.suffix) for x in pieces) for pieces in encoding.pieces(t)
            ]
            names += encoding.column_names[first : first + len(keys)]
            edges += range(first, first + len(keys))
            owners += [t] * len(keys)
            parts += keys
        starts = np.array([*edges, encoding.starts[-1]], dtype=np.int64)

    forced = np.zeros(len(names), dtype=bool)
    if included:
        whole = {frozenset(term): t for t, term in enumerate(encoding.terms)}
        for item in included:
            if isinstance(item, str) and item in names:
                forced[names.index(item)] = True
            elif not isinstance(item, str) and frozenset(item) in whole:
                forced |= np.array(owners) == whole[frozenset(item)]
            else:
                raise not_a_term("include", item if isinstance(item, str) else ":".join(item), names)
    needs = _hierarchy(parts)
    forced[needs[forced[needs[:, 0]], 1]] = True
    return Terms(names, starts, needs, forced, encoding.intercept, encoding.levels, split)


def as_items(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, str) or not np.iterable(given) else list(given)


def not_a_term(option: str, name: str, names: list[str]) -> SelectionError:
    return SelectionError(
        f"{option}= names {name!r}, which is not a term of the formula.{did_you_mean(name, names)} "
        f"Add it to the formula, or choose from {listing(names)}."
    )


def read_include(
    include: Any, names: Callable[[], dict[str, Term | str]], parse: Callable[[str], list[Term]], aside: frozenset[str]
) -> list[Term | str]:
    """The user's `include=`, each item either a name as the results show it or a piece of a formula."""
    items = as_items(include)
    known = names() if items else {}
    if "." in items and "." not in known:
        return [term for term in known.values() if not isinstance(term, str)]
    found = [
        term
        for item in map(str, items)
        for term in ([known[item]] if item in known else [(item,)] if item in aside else parse(item))
    ]
    return [term for term in found if isinstance(term, str) or aside.isdisjoint(term)]


def _hierarchy(parts: list[tuple[Hashable, ...]]) -> Ints:
    pairs = []
    if max(map(len, parts), default=0) > 1:
        places: dict[frozenset[Hashable], list[int]] = {}
        for t, part in enumerate(parts):
            places.setdefault(frozenset(part), []).append(t)
        for t, part in enumerate(parts):
            if 2 ** len(part) < len(places):
                subsets = (frozenset(x) for size in range(1, len(part)) for x in itertools.combinations(part, size))
            else:
                subsets = (key for key in places if key < frozenset(part))
            pairs += [(t, margin) for subset in subsets for margin in places.get(subset, ()) if margin < t]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def check_coding_is_stable(encoding: Encoding, terms: Terms) -> None:
    """Refuse a term whose columns would change when another term, not one of its margins, is left out.

    patsy omits the part of a term that an earlier one spans already. A subset of such a design is then
    not the model that its own formula describes.
    """
    if encoding.intercept and all(len(term) == 1 for term in encoding.built.values()):
        return
    spanned: dict[tuple[frozenset[str], frozenset[str]], int] = {}
    places = {frozenset(term): t for t, term in enumerate(encoding.terms)} if encoding.built else {}
    for t in encoding.built:
        term = encoding.terms[t]
        factors = [name for name in term if encoding.coding(name).levels]
        numbers = frozenset(term).difference(factors)
        for size in range(len(factors) + 1):
            for subset in map(frozenset, itertools.combinations(factors, size)):
                if (numbers | subset in places and numbers | subset != frozenset(term)) or (
                    encoding.intercept and not numbers and not subset
                ):
                    continue
                other = spanned.setdefault((numbers, subset), t)
                if not set(encoding.terms[other]) <= set(term) and not terms.forced[other]:
                    shared = ":".join(name for name in term if name in numbers | subset)
                    remedy = f"Add {shared} to the formula" if shared else "Keep the intercept"
                    raise SelectionError(
                        f"The columns of {terms.names[t]} depend on whether {terms.names[other]} is in the model, "
                        f"so the two cannot be selected separately. {remedy}, or pass include=[{terms.names[other]!r}]."
                    )
