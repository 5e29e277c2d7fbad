"""The table of primitives on XLA: its CPU client, or the device that PROA_TEST_DEVICE names."""

import ml_dtypes
import numpy as np
import pytest
import support
from engine.core.primitives.table import gathered

pytest.importorskip("jax")

from proa._engine.backends.xla.interpreter import RULES
from proa._engine.core.primitive import REGISTRY
from proa._engine.core.tensor import read
from proa._engine.ir import dtypes

CASES = gathered("CASES")
ON_THE_HOST = """
    all_gather all_reduce adjugate cholesky det eig eigh lu matrix_exp qr slogdet solve svd incomplete_gamma
    region_argmax sample survivors
"""


def test_every_primitive_is_lowered():
    lacking = {name for name, primitive in REGISTRY.items() if name not in RULES and primitive.expand is None}
    assert lacking - {"commit", "check_range"} == set(ON_THE_HOST.split())


def without_subnormals(array):
    """XLA flushes them to zero, as GPUs may."""
    if "float" not in array.dtype.name or array.dtype == np.float16:
        return array
    return np.where(abs(array) < ml_dtypes.finfo(array.dtype).smallest_normal, array * 0, array).astype(array.dtype)


def results(case):
    """For every dtype in one graph, which is compiled once."""
    outputs = []
    for dtype in case.dtypes:
        wants_gradient = dtype is dtypes.float32 and case.derivatives > 0
        inputs = [support.tensor(without_subnormals(array), leaf=wants_gradient) for array in case.arrays(dtype)]
        outputs += (own := case(*inputs))
        outputs += support.leaf_gradients(own, inputs) if wants_gradient else []
    return [without_subnormals(read(output)) for output in outputs]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_xla_matches_reference(case):
    with support.backend("reference"), np.errstate(all="ignore"):
        expected = results(case)
    with support.backend(support.XLA), np.errstate(all="ignore"):
        actual = results(case)
    for index, (found, wanted) in enumerate(zip(actual, expected, strict=True)):
        is_inexact = "float" in wanted.dtype.name or wanted.dtype.kind == "c"
        tolerance = (2 if wanted.itemsize == 2 else 64) * float(ml_dtypes.finfo(wanted.dtype).eps) if is_inexact else 0
        floor = 1e-30 if case.label == "special" else None
        support.assert_close(found, wanted, tolerance, f"result {index}", floor=floor)
