"""From a call's formula and frame to the rows that every method shares, and their folds."""

from .dataset import Dataset, Design, later_splits
from .loading import callers_scope, is_partitioned, load
from .sample import Folds, Rows, Sample, mean_and_error, weighted_mean_and_error
from .splits import Splits, from_option, listed
