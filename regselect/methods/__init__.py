"""The methods. Each turns a problem into a path of candidates. A new one takes a file, and its import here."""

# ruff: noqa: I001
from .subset import best, stepwise, average
from .penalised import ridge, lasso, group, adaptive, folded
from . import components
from .base import METHODS, Method, SearchPlan
from .path import Path, Shortfall
