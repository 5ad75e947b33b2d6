"""A progress bar that stays out of sight unless the work is long."""

import importlib
import importlib.util
import threading
import time
from typing import Any

from ..kernels.jit import compile_seconds


def clock() -> float:
    """Seconds from an arbitrary start, not counting time spent compiling."""
    return time.perf_counter() - compile_seconds()


class Bar:
    """Counts finished items, and draws itself once the clock has reached `due`."""

    def __init__(self, due: float, label: str, total: int | None, unit: str) -> None:
        self.due, self.done = due, 0
        self.options = {"desc": label, "total": total, "unit": f" {unit}", "unit_scale": total is None}
        self.shown: Any = None
        self.lock = threading.Lock()

    def advance(self, amount: int = 1) -> None:
        with self.lock:
            self.done += amount
            if self.shown is not None:
                self.shown.update(amount)
            elif clock() >= self.due:
                # In a notebook without ipywidgets, tqdm.auto would warn before it fell back to text.
                module = "tqdm.auto" if importlib.util.find_spec("ipywidgets") else "tqdm"
                tqdm = importlib.import_module(module).tqdm
                self.shown = tqdm(initial=self.done, leave=False, miniters=0, **self.options)

    def close(self) -> None:
        with self.lock:
            if self.shown is not None:
                self.shown.close()
            self.due, self.shown = float("inf"), None
