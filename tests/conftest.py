import json
from pathlib import Path

import matplotlib
import pytest

from regselect.datasets import load_credit, load_hitters

matplotlib.use("Agg")


@pytest.fixture
def hitters():
    return load_hitters()


@pytest.fixture
def credit():
    return load_credit()


@pytest.fixture(scope="session")
def r():
    """R's answers, frozen by oracle/make_answers.R."""
    return json.loads((Path(__file__).parent / "oracle" / "answers.json").read_text())
