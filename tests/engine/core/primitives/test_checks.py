"""Axes that a tensor lacks, and indices whose values are known only when their graph runs."""

import numpy as np
import pytest
import support

from proa._engine.core.checks import check_axes, check_axis
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.tensor import read
from proa._engine.ir.errors import AxisError, RangeError


@pytest.mark.parametrize(("axis", "ndim"), [(2, 2), (-3, 2), (1, 0)])
def test_axis_out_of_range(axis, ndim):
    with pytest.raises(AxisError, match=f"sum: axis {axis} "):
        check_axis("sum", axis, ndim)


def test_axis_named_twice():
    with pytest.raises(AxisError, match=r"sum.*\[1, -1\]"):
        check_axes("sum", [1, -1], 2)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("mode", support.MODES)
@pytest.mark.parametrize("bad", [-1, 5, 2**32])
def test_computed_index_out_of_range(backend, mode, bad):
    with support.backend(backend), support.mode(mode):
        table = support.tensor(np.arange(5.0))
        good = take(table, checked("first: id", support.tensor([3, 0]) + 1, 5), axis=0)
        ids = support.tensor([0, bad - 1, 77]) + 1
        with pytest.raises(RangeError, match=rf"second: id {bad} is out of range \[0, 5\)"):
            read(take(table, checked("second: id", ids, 5), axis=0))
        assert read(good).tolist() == [4, 1]
