"""What is minimised, and the criteria that compare its solutions."""

from .base import Estimates, Problem, Stepper
from .criteria import CONVENTIONS, CRITERIA, LABELS, Criteria, LikelihoodCriteria
from .least_squares import LeastSquares
from .likelihood import Likelihood
