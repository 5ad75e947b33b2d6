"""Two small data sets from *An Introduction to Statistical Learning*, as shipped by ISLP (BSD licence)."""

from importlib.resources import files
from typing import Any

import pandas as pd

__all__ = ["load_credit", "load_hitters"]


def load_hitters() -> pd.DataFrame:
    """Records of 322 baseball players. The response is ``Salary``, which 59 of them lack.

    The data are from StatLib, and were part of the 1988 ASA Graphics Section poster session.

    Examples
    --------
    >>> load_hitters().shape
    (322, 20)
    """
    return _read("hitters.csv")


def load_credit() -> pd.DataFrame:
    """Records of 400 simulated credit-card customers, indexed by ``ID``. The response is ``Balance``.

    The data are by James, Witten, Hastie and Tibshirani.

    Examples
    --------
    >>> load_credit().shape
    (400, 11)
    """
    return _read("credit.csv", index_col="ID", skipinitialspace=True)


def _read(name: str, **options: Any) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as stream:
        return pd.read_csv(stream, **options)
