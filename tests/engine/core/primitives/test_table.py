"""The checks that every row of the table goes through."""

import importlib
import pkgutil

import ml_dtypes
import numpy as np
import pytest
import support
from engine.core.primitives.table import gathered

from proa._engine.core import primitives
from proa._engine.core.autograd.engine import propagate
from proa._engine.core.autograd.partial import dense
from proa._engine.core.autograd.tape import edge
from proa._engine.core.primitive import REGISTRY
from proa._engine.core.tensor import read, zeros_like
from proa._engine.ir import dtypes

CASES = gathered("CASES")


def rows(condition):
    return pytest.mark.parametrize("case", list(filter(condition, CASES)), ids=str)


def test_every_primitive_has_a_row():
    for module in pkgutil.iter_modules(primitives.__path__):
        importlib.import_module(f"{primitives.__name__}.{module.name}")
    assert set(REGISTRY) == {case.primitive.name for case in CASES}


def results(case, dtype):
    return list(map(read, case(*case.tensors(dtype))))


def assert_rounded_alike(case, actual, expected, what):
    if case.exact or "float" not in expected.dtype.name:
        return support.assert_same_bits(actual, expected, what)
    limits = ml_dtypes.finfo(expected.dtype)
    # A sum may cancel, so its error counts against the largest result. Special values stand each for itself.
    is_relative = case.primitive.kind == "elementwise" or not case.derivatives
    ulps = 1 if expected.dtype.itemsize == 2 else 8
    floor = float(limits.smallest_normal) if is_relative else None
    support.assert_close(actual, expected, ulps * float(limits.eps), what, floor=floor)


@rows(lambda case: True)
def test_cpu_matches_reference(case):
    for dtype in case.dtypes:
        with support.backend("reference"):
            expected = results(case, dtype)
        with support.backend("cpu"), support.mode("fused"):
            actual = results(case, dtype)
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_rounded_alike(case, *pair, f"result {index} for {dtype.name}")


@rows(lambda case: case.expect)
def test_reference_matches_independent_result(case):
    dtype = dtypes.float64 if dtypes.float64 in case.dtypes else case.dtypes[0]
    with support.backend("reference"):
        actual = results(case, dtype)
    expected = case.expect(*case.arrays(dtype))
    for pair in zip(actual, expected if isinstance(expected, list) else [expected], strict=True):
        support.assert_close(*pair, 1e-13)


def floats(tensors):
    return [x for x in tensors if x.dtype.is_float]


def derivative(function, count):
    """The function from `count` inputs, and a gradient for each result of `function`, to the inputs' gradients."""

    def gradients(*tensors):
        inputs, grads = tensors[:count], tensors[count:]
        # Squared, so that even a linear op has a second derivative and a bilinear one a third.
        seeds = [(edge(y), grad * y) for y, grad in zip(floats(function(*inputs)), grads, strict=True) if edge(y)]
        found = propagate(seeds, floats(inputs), retain_graph=True)
        return [dense(found[x]) if x in found else zeros_like(x) for x in floats(inputs)]

    return gradients


def evaluate(function, arrays):
    return list(map(read, floats(function(*[support.tensor(array, leaf=True) for array in arrays]))))


@pytest.mark.parametrize(
    ("case", "order"), [(case, order) for case in CASES for order in range(1, case.derivatives + 1)], ids=str
)
def test_derivative_matches_finite_differences(case, order):
    def function(*inputs):
        return [y + 0.75 for y in floats(case(*inputs))]  # so that the square has a slope where a result is zero

    rng, arrays, step = np.random.default_rng(order), case.arrays(dtypes.float64), 1e-6
    with support.backend("reference"):
        for _ in range(order):
            below, point = function, arrays
            weights = [rng.standard_normal(y.shape) for y in evaluate(below, point)]
            function, arrays = derivative(below, len(point)), point + weights
        places = [index for index, array in enumerate(point) if array.dtype == np.float64]
        for index, grad in zip(places, evaluate(function, arrays), strict=True):
            for direction in rng.standard_normal((2, *grad.shape)):
                ahead, behind = (
                    evaluate(below, [*point[:index], point[index] + shift * direction, *point[index + 1 :]])
                    for shift in (step, -step)
                )
                changes = [w * (a - b) * (a + b) / (4 * step) for w, a, b in zip(weights, ahead, behind)]
                rounding = 1e-9 * sum((abs(w) * a * a).sum() for w, a in zip(weights, ahead))
                slope = pytest.approx(sum(map(np.sum, changes)), abs=1e-6 * abs(grad * direction).sum() + rounding)
                assert (grad * direction).sum() == slope, f"input {index}"


def results_and_gradients(case):
    inputs = case.tensors(dtypes.float32 if dtypes.float32 in case.dtypes else case.dtypes[-1], leaves=case.derivatives)
    # With a neighbour on each side, there is something to fuse.
    outputs = [y * 3 if y.dtype.is_float else y for y in case(*[x * 1 if x.dtype.is_float else x for x in inputs])]
    return list(map(read, outputs + support.leaf_gradients(outputs, inputs)))


@rows(lambda case: case.derivatives or case.label != "special")
def test_every_mode_gives_the_same_bits(case):
    with support.backend("reference"):
        expected = results_and_gradients(case)
    first = None
    for mode in support.MODES:
        with support.backend("cpu"), support.mode(mode):
            actual = results_and_gradients(case)
        first = first or actual
        for index, (array, same, near) in enumerate(zip(actual, first, expected, strict=True)):
            support.assert_same_bits(array, same, f"result {index}, {mode}")
            support.assert_close(array, near, 1e-5, f"result {index}, {mode}")


@pytest.mark.parametrize("misuse", gathered("MISUSES"), ids=str)
def test_misuse_is_refused_when_recorded(misuse):
    inputs = misuse.tensors(dtypes.float32)
    with pytest.raises(misuse.error, match=misuse.says):
        misuse(*inputs)
