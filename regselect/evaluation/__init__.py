"""How well a selection predicts rows that it has not seen."""

from .held_out import evaluate
from .result import Evaluation
