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
    """R's answers, frozen by the scripts beside them."""
    folder = Path(__file__).parent / "oracle"
    frozen = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    return frozen | frozen["answers"] | frozen["idioms"]
