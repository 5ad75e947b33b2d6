import numpy as np
import pytest

from .helpers import close


@pytest.mark.parametrize("values", [[], np.nan, [np.nan, np.nan]])
def test_close_refuses_to_compare_nothing(values):
    with pytest.raises(AssertionError, match="nothing to compare"):
        close(values, values)
