"""What is minimised, and the criteria that compare its solutions."""

from .base import Problem
from .criteria import CONVENTIONS, CRITERIA, LABELS, Criteria
from .least_squares import LeastSquares
