"""What pandas and patsy do not promise, but the package relies on."""

import numpy as np
import pandas as pd
import patsy
import pytest

from regselect.design.internals import column_arrays, parse_formula
from regselect.design.transforms import TRANSFORMS

from ..helpers import close, mixed


def test_a_frame_gives_each_columns_own_array():
    frame = mixed().astype({"g": "category"})
    arrays = column_arrays(frame)
    assert [array.dtype for array in arrays] == list(frame.dtypes)
    assert type(arrays[0]) is np.ndarray
    assert isinstance(arrays[4], pd.Categorical)
    assert np.shares_memory(arrays[0], frame["x0"].to_numpy())


def test_the_parse_tree_has_operators_with_code_at_its_leaves():
    right = parse_formula("y ~ . ** 2 - f(x)").args[1]
    assert (right.type, [side.type for side in right.args]) == ("-", ["**", "PYTHON_EXPR"])
    assert [leaf.token.extra for leaf in (*right.args[0].args, right.args[1])] == [".", "2", "f(x)"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bs", {"df": 5, "degree": 2}),
        ("cr", {"df": 4}),
        ("cc", {"df": 4, "constraints": "center"}),
        ("te", {"constraints": "center"}),
    ],
)
def test_a_splines_parameters_give_patsys_own_basis_on_new_rows(name, options):
    values = mixed()[["x0", "x1", "x2"]].to_numpy()
    args = (values[:, :2], values[:, 1:]) if name == "te" else (values[:, 0],)
    learned = TRANSFORMS[name].learn([TRANSFORMS[name].sketch(*args, **options)])
    close(
        TRANSFORMS[name].apply(learned, *(x[:9] for x in args), **options),
        getattr(patsy, name)(*args, **options)[:9],
        atol=1e-12,
    )
