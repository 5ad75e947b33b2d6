"""A whole selection: read the options, search, validate, choose, and fit the choice."""

from .choice import Choice
from .fixed_effects import tuning_splits
from .nested import as_inner, in_outer_folds
from .options import check_criterion, check_family, lowered, read_procedure, read_terms
from .procedure import Outcome, Procedure, may_choose, run
from .rerun import check_repeatable, check_selects_terms, rerun_on
from .result import Result, prepare, problem_of, select_and_fit
from .unseen import settle
from .validation import Validation, along, in_fold, nearest_rows, over_folds
