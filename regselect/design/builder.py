"""patsy's part: choosing each term's contrasts, and multiplying variables into columns."""

import itertools
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..arrays import Floats, Ints
from ..errors import SelectionError, listing
from ..linalg import Block, spans
from ..runtime import jobs
from .formula import Term

BLOCK = 2**18  # numbers that patsy builds at once
MANY = 200  # columns of one factor, which patsy would copy out of its contrast one by one


@dataclass(frozen=True)
class Coding:
    """How a variable other than a single complete number is encoded."""

    levels: tuple[Any, ...] | None
    width: int  # of a numeric variable, before its indicator
    fill: tuple[float, ...] | None  # what stands for a missing number; empty for a factor with a missing level
    # These do not change the columns, so partitions that differ in them still agree on the design.
    counts: tuple[int, ...] = field(default=(), compare=False)  # the training rows of each level
    lost: tuple[Any, ...] = field(default=(), compare=False)  # the levels of which every row was dropped

    @property
    def marks_missing(self) -> bool:
        return self.fill is not None

    @property
    def columns(self) -> int:
        return len(self.levels) if self.levels else self.width + self.marks_missing


@dataclass(frozen=True)
class Piece:
    """One of the values that are multiplied to make a column."""

    variable: str
    suffix: str
    index: int
    contrast: Floats | None = field(compare=False)  # of a factor: its value at each level


def _look_up(contrast: Any, codes: Ints, out: Floats) -> None:
    rows = np.ascontiguousarray(contrast)
    jobs.each(lambda span: np.copyto(out[span], rows[codes[span]]), spans(len(out), 64))


class Builder:
    """Codes `terms`, in a formula that also has `margins` and perhaps an intercept."""

    def __init__(
        self,
        terms: tuple[Term, ...],
        margins: tuple[Term, ...],
        intercept: bool,
        codings: dict[str, Coding],
        contrasts: dict[str, Any],
    ) -> None:
        # patsy knows each variable by a number, since a name may hold anything.
        self.labels = {name: f"v{i}" for i, name in enumerate(codings)}
        slots = {name: patsy.LookupFactor(label) for name, label in self.labels.items()}
        self.variable = dict(zip(slots.values(), slots))
        self.terms = {term: patsy.Term([slots[name] for name in term]) for term in margins + terms}
        sample = {
            label: patsy.builtins.C(None, contrasts.get(name), x.levels) if x.levels else np.zeros((1, x.columns))
            for label, (name, x) in zip(self.labels.values(), codings.items())
        }
        everything = [patsy.INTERCEPT] * intercept + list(self.terms.values())
        try:
            self.info = patsy.design_matrix_builders([everything], lambda: iter([sample]), patsy.EvalEnvironment([]))[0]
        except (patsy.PatsyError, AttributeError, ValueError) as error:
            raise SelectionError(
                f"The contrast in {listing(list(contrasts))} does not suit its levels: {error}. Correct or remove it."
            ) from error
        self.dtypes = {
            name: pd.CategoricalDtype(pd.Index(x.levels, dtype=object)) for name, x in codings.items() if x.levels
        }
        self.pieces = {term: self._pieces(term, codings) for term in terms}
        self.names = {
            term: [":".join([x.variable + x.suffix for x in column]) for column in columns]
            for term, columns in self.pieces.items()
        }

    def _pieces(self, term: Term, codings: dict[str, Coding]) -> list[tuple[Piece, ...]]:
        columns = []
        for part in self.info.term_codings[self.terms[term]]:
            choices = []
            for slot in part.factors:
                coding, contrast = codings[self.variable[slot]], part.contrast_matrices.get(slot)
                if contrast is not None:
                    suffixes, values = contrast.column_suffixes, list(contrast.matrix.T)
                else:
                    suffixes = [f"[{i}]" * (coding.width > 1) for i in range(coding.width)]
                    suffixes += ["[missing]"] * coding.marks_missing
                    values = [None] * len(suffixes)
                choices.append(
                    [Piece(self.variable[slot], x, i, value) for i, (x, value) in enumerate(zip(suffixes, values))]
                )
            columns += [chosen[::-1] for chosen in itertools.product(*choices[::-1])]  # patsy varies the first fastest
        return columns

    def build(self, values: dict[str, np.ndarray], places: dict[Term, int], out: Floats) -> None:
        """Write some terms into `out`, each from its place. A factor's values are codes."""
        factors = [term for term in places if len(term) == 1 and term[0] in self.dtypes]
        for term in (wide := [term for term in factors if len(self.pieces[term]) > MANY]):
            (own,) = self.blocks(term, places[term])
            _look_up(own.contrasts[0], np.maximum(values[term[0]], 0), out[:, own.columns])
        places = {term: place for term, place in places.items() if term not in wide}
        if not places:
            return
        info = self.info if len(places) == len(self.pieces) else self._subset([self.terms[term] for term in places])
        runs = [(info.term_slices[self.terms[term]], place) for term, place in places.items()]
        step = max(2048, BLOCK // len(info.column_name_indexes))
        for first in range(0, len(out), step):
            part = {name: value[first : first + step] for name, value in values.items()}
            for name in self.dtypes.keys() & part.keys():
                part[name] = pd.Categorical.from_codes(
                    np.maximum(part[name], 0), dtype=self.dtypes[name], validate=False
                )
            part = {self.labels[name]: value for name, value in part.items()}
            block = np.asarray(patsy.build_design_matrices([info], part, NA_action=patsy.NAAction(NA_types=[]))[0])
            for source, place in runs:
                out[first : first + step, place : place + source.stop - source.start] = block[:, source]

    def blocks(self, term: Term, first: int) -> list[Block]:
        """The term's columns, which start at `first`, as products."""
        blocks = []
        for part in self.info.term_codings[self.terms[term]]:
            matrices = [getattr(part.contrast_matrices.get(slot), "matrix", None) for slot in part.factors]
            widths = [
                self.info.factor_infos[slot].num_columns if matrix is None else matrix.shape[1]
                for slot, matrix in zip(part.factors, matrices)
            ]
            blocks.append(
                Block(first, tuple(self.variable[slot] for slot in part.factors), tuple(widths), tuple(matrices))
            )
            first += part.num_columns
        return blocks

    def averaged(self, term: Term, values: dict[str, np.ndarray], shares: dict[str, Floats]) -> Floats:
        """The term's columns, where a negative code stands for all of the factor's levels in these shares."""
        columns = np.ones((len(values[term[0]]), len(self.pieces[term])))
        for column, pieces in zip(columns.T, self.pieces[term]):
            for piece in pieces:
                value = values[piece.variable]
                if piece.contrast is None:
                    column *= value[:, piece.index]
                else:
                    column *= np.where(value < 0, shares[piece.variable] @ piece.contrast, piece.contrast[value])
        return columns

    def _subset(self, terms: list[Any]) -> Any:
        """Some of the terms, coded as they are in the whole."""
        info, names = self.info, self.info.column_names
        return patsy.DesignInfo(
            [name for term in terms for name in names[info.term_slices[term]]],
            {slot: info.factor_infos[slot] for term in terms for slot in term.factors},
            OrderedDict((term, info.term_codings[term]) for term in terms),
        )
