"""What every saved result shares: the format's number, and pandas objects as plain values."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from ..design import plain_zone
from ..errors import SelectionError

FORMAT = 4


def check_format(saved: dict[str, Any]) -> None:
    if saved.get("format", 1) > FORMAT:
        raise SelectionError(f"This was saved in format {saved['format']} by a later regselect. Upgrade to open it.")


class SavedTables:
    """A result that is saved as its public attributes, with each table as plain values."""

    def __getstate__(self) -> dict[str, Any]:
        tables = {name: pd.DataFrame(x) for name, x in vars(self).items() if isinstance(x, pd.Series | pd.DataFrame)}
        plain = {
            name: {"index": dump_index(x.index), "columns": x.to_dict("list"), "series": vars(self)[name].ndim == 1}
            for name, x in tables.items()
        }
        return {"format": FORMAT, "tables": plain} | {name: x for name, x in vars(self).items() if name not in tables}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        check_format(saved)  # format 1 had no number, and held pandas' own objects among the attributes
        vars(self).update((name, x) for name, x in saved.items() if name not in ("format", "tables"))
        for name, x in saved.get("tables", {}).items():
            table = pd.DataFrame(x["columns"], load_index(x["index"]))
            vars(self)[name] = table.iloc[:, 0] if x["series"] else table


def dump_index(index: Any) -> list[dict[str, Any]]:
    """pandas' own pickles do not open in its earlier versions, so each level is saved as an array."""
    levels = []
    for i in range(index.nlevels):
        level = index.get_level_values(i)
        zone = plain_zone(getattr(level, "tz", None))
        values = level.tz_convert(None).to_numpy() if zone else level.to_numpy()
        dtype = None if isinstance(level.dtype, np.dtype) or zone else str(level.dtype)
        levels.append({"name": level.name, "values": values, "dtype": dtype, "zone": zone})
    return levels


def load_index(saved: list[dict[str, Any]]) -> pd.Index:
    levels = []
    for level in saved:
        index = pd.Index(level["values"], dtype=level["values"].dtype, name=level["name"], tupleize_cols=False)
        if level["dtype"]:
            # pandas cannot read back the name of every type, such as an Arrow dictionary's. The labels are all there.
            with contextlib.suppress(TypeError, ValueError, NotImplementedError, ImportError):
                index = pd.Index(level["values"], dtype=level["dtype"], name=level["name"], tupleize_cols=False)
        levels.append(index.tz_localize("UTC").tz_convert(level["zone"]) if level["zone"] else index)
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
