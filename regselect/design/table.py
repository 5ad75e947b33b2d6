"""A user's frame, read without being changed. Numeric columns are read in blocks, so that wide frames are quick."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import work
from ..arrays import Bools, Floats, Ints, lazy
from ..errors import SelectionError, did_you_mean, listing
from .columns import Column, read_column

BLOCK_ROWS = 8192
LARGEST = 1e50  # of a column, or its inverse: squares of three-way interactions must stay within floating point


def to_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        return pd.DataFrame({series.name: _from_polars(series) for series in data.get_columns()})
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        try:
            return pd.DataFrame(data if isinstance(data, np.ndarray) else dict(data))
        except ValueError as error:
            raise SelectionError(f"data must map each name to a column of the same length: {error}.") from error
    raise SelectionError(
        f"data must be a pandas, Polars or Dask DataFrame, or a dict of columns, not a {type(data).__name__}. "
        "A formula needs named columns: wrap an array in pandas.DataFrame, and collect a lazy frame."
    )


def _from_polars(series: Any) -> Any:
    if type(series.dtype).__name__ == "Enum":
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list())
    return series.to_list() if series.dtype.is_nested() else series.to_numpy()


def unknown_column(name: str, known: Sequence[str]) -> SelectionError:
    message = f"The data have no column {name!r}."
    if any(name in other and any(mark in other for mark in ";\t|") for other in known):
        hint = " One column's name holds several: pass the right sep= when reading the file."
    elif known and 2 * sum(other.startswith("Unnamed: ") for other in known) >= len(known):
        hint = " Most columns have no name: pass the right header= or skiprows= when reading the file."
    else:
        hint = did_you_mean(name, known) or f" They have {listing([repr(other) for other in known])}."
    return SelectionError(message + hint)


class Table:
    """Columns are known by the text of their labels."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.n = len(frame)
        self.labels = frame.columns.tolist()
        self.names = list(map(str, self.labels))
        self.position = dict(zip(self.names, range(len(self.names))))
        self.repeated = set()
        if len(self.position) < len(self.names):
            self.repeated = {name for name, times in Counter(self.names).items() if times > 1}
        self.memo: dict[Any, Any] = {}

    @lazy
    def dtypes(self) -> list[Any]:
        return self.frame.dtypes.tolist()

    @lazy
    def numeric(self) -> Bools:
        """Which columns have a plain NumPy number type."""
        return np.array([isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in self.dtypes], dtype=bool)

    def positions(self, names: Sequence[str]) -> Ints:
        if self.repeated and (clash := sorted(self.repeated.intersection(names))):
            raise SelectionError(f"More than one column is named {clash[0]!r}. Rename or drop all but one.")
        try:
            return np.fromiter(map(self.position.__getitem__, names), np.int64, len(names))
        except KeyError as error:
            raise unknown_column(error.args[0], self.names) from None

    def column(self, name: str) -> Column:
        if name in self.memo:
            return self.memo[name]
        position = int(self.positions([name])[0])
        if self.numeric[position] and "block" in self.memo and self.memo["block"][1][position] >= 0:
            block, place = self.memo["block"]
            return Column("number", block[place[position]])
        column = read_column(self.frame.iloc[:, position], name)
        if not self.numeric[position]:
            self.memo[name] = column
        return column

    def _block(self, positions: Ints, start: int) -> tuple[Floats, Ints]:
        """A block of rows of numeric columns, transposed, and where in it each position is."""
        if "block" in self.memo and (self.memo["block"][1][positions] >= 0).all():
            block, place = self.memo["block"]
            return block, place[positions]
        place, wanted = np.full(len(self.names), -1), np.unique(positions)
        place[wanted] = np.arange(len(wanted))
        frame = self.frame if self.n <= BLOCK_ROWS else self.frame.iloc[start : start + BLOCK_ROWS]
        if len(wanted) < len(self.names):
            frame = frame.take(wanted, axis=1)
        block = frame.to_numpy(dtype=float).T
        if self.n <= BLOCK_ROWS:
            self.memo["block"] = block, place
        return block, place[positions]

    def irregular(self, names: Sequence[str], rows: Ints | None) -> list[str]:
        """All but the numeric columns that a quick look shows to be finite, of a usable size, and to vary among `rows`."""
        positions = self.positions(names)
        numeric = self.numeric[positions]
        wanted, regular = positions[numeric], np.zeros(len(names), dtype=bool)
        head = np.arange(min(self.n, BLOCK_ROWS)) if rows is None else rows[: np.searchsorted(rows, BLOCK_ROWS)]
        if len(wanted) and len(head):
            block, place = self._block(wanted, 0)
            varies = (block[:, head[0]] != block[:, head[-1]])[place]
            if not varies.all():
                doubtful = block[place[~varies]][:, head]
                varies[~varies] = (doubtful != doubtful[:, :1]).any(axis=1)
            regular[numeric] = varies & self._finite(wanted)
        return [names[i] for i in np.flatnonzero(~regular).tolist()]

    def _finite(self, positions: Ints) -> Bools:
        sums = self.memo.setdefault("finite", np.full(len(self.names), -1))
        unknown = positions[sums[positions] < 0]

        def finite(start: int) -> Bools:
            block, place = self._block(unknown, start)
            squares = np.einsum("ij,ij->i", block, block)[place]
            return (squares < LARGEST**2) & ((squares > BLOCK_ROWS / LARGEST**2) | (start > 0))

        if len(unknown):
            sums[unknown] = np.all(work.each(finite, range(0, self.n, BLOCK_ROWS)), axis=0)
        return sums[positions] == 1

    def copy_numbers(self, positions: Ints, rows: Ints | None, out: Floats, targets: Ints) -> None:
        """Set out[:, targets] to these numeric columns, on the given rows."""

        def copy(start: int) -> None:
            block, place = self._block(positions, start)
            first, last = (
                (start, start + block.shape[1]) if rows is None else np.searchsorted(rows, [start, start + BLOCK_ROWS])
            )
            if rows is not None:
                block = np.take(block, rows[first:last] - start, axis=1)
            cuts = (np.flatnonzero((place[1:] - place[:-1] != 1) | (targets[1:] - targets[:-1] != 1)) + 1).tolist()
            for a, b in zip([0, *cuts], [*cuts, len(place)]):
                out[first:last, targets[a] : targets[a] + b - a] = block[place[a] : place[a] + b - a].T

        if len(positions):
            work.each(copy, range(0, self.n, BLOCK_ROWS))
