"""Choose a linear regression model from a formula and a DataFrame. Start with ``help(select)``."""

from . import datasets
from .api import select
from .comparison import Comparison, compare
from .errors import SelectionError, SelectionWarning
from .results import Selection
from .stability import Stability
from .summary import Summary

__all__ = [
    "Comparison",
    "Selection",
    "SelectionError",
    "SelectionWarning",
    "Stability",
    "Summary",
    "compare",
    "datasets",
    "select",
]
__version__ = "0.2.0"

# Pickles and tracebacks name the public home of a class, which stays put when modules move.
Selection.__module__ = SelectionError.__module__ = SelectionWarning.__module__ = __name__
