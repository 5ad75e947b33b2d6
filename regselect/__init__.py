"""Choose a regression model from a formula and a DataFrame. Start with ``help(select)``."""

from . import datasets
from .api import select
from .comparison import Comparison, compare
from .display.summary import Summary
from .errors import SelectionError, SelectionWarning
from .evaluation import Evaluation
from .selection import Selection
from .stability import Stability

__all__ = [
    "Comparison",
    "Evaluation",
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
Selection.__module__ = Comparison.__module__ = Stability.__module__ = Evaluation.__module__ = __name__
SelectionError.__module__ = SelectionWarning.__module__ = __name__
