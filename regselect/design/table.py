"""A user's frame, read without being changed. Numeric columns are read in blocks, so that wide frames are quick."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints, lazy
from ..errors import SelectionError
from ..kernels.rows import gather
from ..runtime import jobs
from .columns import Column, read_column
from .internals import column_arrays
from .names import unknown_column

BLOCK_ROWS = 4096
STEP = 2**14  # rows that one thread copies at a time
TILE = 64  # columns in a tuple for the kernel, which is compiled for each length
LARGEST = 1e50  # of a column, or its inverse: squares of three-way interactions must stay within floating point
_BLOCK = ("block",)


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
    kind = type(series.dtype).__name__
    if kind in ("Enum", "Categorical"):
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list() if kind == "Enum" else None)
    if zone := getattr(series.dtype, "time_zone", None):
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(zone)
    is_beyond_numpy = series.dtype.is_nested() or kind in ("Int128", "UInt128")
    return series.to_list() if is_beyond_numpy else series.to_numpy()


def to_rows(data: Any) -> pd.DataFrame:
    """As `to_frame`, but also of one row, or a list of rows. A Series on an index of numbers may be a column."""
    if isinstance(data, pd.Series):
        is_column = isinstance(data.name, str) and data.index.inferred_type != "string"
        return data.to_frame() if is_column else pd.DataFrame([data.to_dict()], [data.name or 0])
    if isinstance(data, Mapping) and data and all(map(pd.api.types.is_scalar, data.values())):
        data = [data]
    is_rows = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    return pd.DataFrame(data) if is_rows else to_frame(data)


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
    def arrays(self) -> list[Any]:
        return column_arrays(self.frame)

    @lazy
    def numeric(self) -> Bools:
        """Which columns have a plain NumPy number type."""
        return np.array([type(array) is np.ndarray and array.dtype.kind in "iuf" for array in self.arrays], dtype=bool)

    def extended(self, columns: Mapping[str, Any]) -> "Table":
        """The table with more columns, which are arrays."""
        return Table(pd.concat([self.frame, pd.DataFrame(columns, self.frame.index)], axis=1)) if columns else self

    def positions(self, names: Sequence[str]) -> Ints:
        if self.repeated and (clash := sorted(self.repeated.intersection(names))):
            raise SelectionError(f"More than one column is named {clash[0]!r}. Rename or drop all but one.")
        try:
            return np.fromiter(map(self.position.__getitem__, names), np.int64, len(names))
        except KeyError as error:
            raise unknown_column(error.args[0], self.names) from None

    def column(self, name: str) -> Column:
        if name not in self.memo:
            position = self.positions([name])[0]
            if self.numeric[position]:
                return Column("number", self.arrays[position].astype(float, copy=False))
            self.memo[name] = read_column(self.arrays[position], name)
        return self.memo[name]

    @lazy
    def head_rows(self) -> int:
        """Those that are copied as one block, which saves a call for each column. In a larger table, just a sample."""
        return BLOCK_ROWS if self.n < 1000 or self.n * len(self.names) < 2**18 else 256

    def _head(self, positions: Ints) -> Floats:
        """The first block of rows of numeric columns, transposed."""
        wanted, arrays = positions.tolist(), self.arrays
        if self.memo.get(_BLOCK, [None])[0] != wanted:
            columns = [arrays[j] for j in wanted]
            self.memo[_BLOCK] = (
                wanted,
                np.array([x[: self.head_rows] for x in columns] if self.n > self.head_rows else columns, float),
            )
        return self.memo[_BLOCK][1]

    def irregular(self, names: Sequence[str], rows: Ints | None) -> list[str]:
        """All but the numeric columns that a quick look shows to be finite, of a usable size, and to vary in `rows`."""
        positions = self.positions(names)
        regular = self.numeric[positions]
        wanted = positions[regular]
        head = np.arange(min(self.n, self.head_rows)) if rows is None else rows[: np.searchsorted(rows, self.head_rows)]
        if not len(wanted) or not len(head):
            return list(names)
        block = self._head(wanted)
        varies = block[:, head[0]] != block[:, head[-1]]
        if not varies.all():
            doubtful = block[~varies][:, head]
            varies[~varies] = (doubtful != doubtful[:, :1]).any(axis=1)
        if (key := ("sound", wanted.tobytes())) not in self.memo:
            if self.n > self.head_rows:
                squares = np.concatenate(
                    jobs.each(self._squares, np.array_split(wanted, 1 + min(self.n * len(wanted) // 2**21, 32)))
                )
            else:
                squares = np.einsum("ij,ij->i", block, block)
            self.memo[key] = (squares < LARGEST**2) & (squares > self.n / LARGEST**2)
        regular[regular] = varies & self.memo[key]
        return [names[i] for i in (~regular).nonzero()[0].tolist()]

    def _squares(self, positions: Ints) -> Floats:
        with np.errstate(all="ignore"):
            return np.array([np.dot(x, x) for x in (self.arrays[j].astype(float, copy=False) for j in positions)])

    def copy_numbers(self, positions: Ints, rows: Ints | None, out: Floats, targets: Ints) -> None:
        """Set out[:, targets] to these numeric columns, on the given rows."""
        kept = np.arange(self.n) if rows is None else rows
        if len(positions) and self.n <= self.head_rows:
            gather(self._head(positions), kept, targets, out)
        elif len(positions):

            def copy(place: tuple[int, int]) -> None:
                start, left = place
                first, last = kept.searchsorted([start, start + STEP])
                own = positions[left : left + TILE].tolist()
                columns = [np.ascontiguousarray(self.arrays[j][start : start + STEP], float) for j in own]
                for column in columns:
                    column.flags.writeable = False  # of a view: the kernel takes arrays of one type
                tile = tuple((columns * TILE)[:TILE])
                gather(tile, kept[first:last] - start, targets[left : left + TILE], out[first:last])

            places = list(itertools.product(range(0, self.n, STEP), range(0, len(positions), TILE)))
            jobs.each(copy, places, threaded=out.size > 2**21)
