"""The short cuts that compiled products take must give the bits of the plain ones."""

from unittest import mock

import numpy as np
import pytest
import support

import proa
import proa.nn.functional as F
from proa._engine.backends.cpu import plan
from proa._engine.backends.cpu.commands import Launch
from proa._engine.backends.cpu.lowering import sparse
from proa._engine.core.tensor import read
from proa._engine.ir import dtypes


def compiled(function):
    """What `function` returns when it is fused, and the launches that it took."""
    launches, lower = [], plan.lower

    def noting(graph, **options):
        commands, outputs = lower(graph, **options)
        launches.extend(command for command in commands if isinstance(command, Launch))
        return commands, outputs

    with support.mode("fused"), mock.patch.object(plan, "lower", noting):
        return [read(result) for result in function()], launches


def assert_like_plain_products(function, results):
    with support.mode("immediate"), mock.patch.object(sparse, "suits", return_value=False):
        for actual, expected in zip(results, map(read, function()), strict=True):
            support.assert_same_bits(actual, expected)


def noise(*shapes, dtype="float32"):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtypes.as_dtype(dtype).numpy) for shape in shapes]


def pooled_gradients(x, w, activation=F.relu, **settings):
    def gradients():
        leaves = [support.tensor(array, leaf=True) for array in (x, w)]
        return support.leaf_gradients([F.max_pool2d(activation(F.conv2d(*leaves, **settings)), 2)], leaves)

    return gradients


def count_sparse(launches):
    return sum("skipped" in launch.arguments for launch in launches)


@pytest.mark.parametrize("width", support.WIDTHS)
@pytest.mark.parametrize(
    ("x", "w", "settings"),
    [
        ((40, 20, 12, 12), (50, 20, 5, 5), {}),  # in several parts
        ((3, 8, 14, 13), (131, 8, 5, 5), {"activation": F.tanh}),
        ((2, 37, 15, 15), (7, 37, 3, 2), {"stride": 2, "padding": 1, "activation": F.leaky_relu}),
        ((2, 27, 16, 16), (9, 27, 3, 3), {"stride": 2, "dilation": 2}),
    ],
)
def test_skipping_the_zeros_of_a_pooled_gradient_changes_no_bit(x, w, settings, width):
    gradients = pooled_gradients(*noise(x, w), **settings)
    with support.vector_width(width), support.threads(3):
        results, launches = compiled(gradients)
    assert count_sparse(launches)
    assert_like_plain_products(gradients, results)


@pytest.mark.parametrize("operand", [0, 1])
def test_a_zero_that_meets_an_infinity_is_not_skipped(operand):
    arrays = noise((2, 8, 12, 12), (10, 8, 5, 5))
    arrays[operand][1, 2, 3, 4] = np.inf
    gradients = pooled_gradients(*arrays)
    results, launches = compiled(gradients)
    assert count_sparse(launches) == 2 and np.isnan(results[1 - operand]).any()
    assert_like_plain_products(gradients, results)


def test_a_sum_that_underflows_is_a_positive_zero_whether_or_not_terms_are_skipped():
    x, w = noise((1, 8, 8, 8), (4, 8, 5, 5))

    def gradient():
        leaf = support.tensor(w, leaf=True)
        (F.max_pool2d(F.conv2d(support.tensor(x * 1e-30), leaf), 2) * 1e-30).sum().backward()
        return [leaf.grad]

    results, launches = compiled(gradient)
    assert count_sparse(launches) == 1 and not results[0].view(np.uint32).any()
    assert_like_plain_products(gradient, results)


PRODUCTS = {
    "matrices": (proa.matmul, (101, 70), (70, 45)),
    "transposed": (lambda a, b: proa.matmul(a, b, True, True), (70, 101), (45, 70)),
    "strided": (lambda a, b: proa.matmul(a[:, ::2], b[::3, ::2]), (13, 22), (33, 50)),
    "batched": (proa.matmul, (3, 2, 20, 17), (3, 2, 17, 9)),
    "deep": (proa.matmul, (9, 2100), (2100, 20)),
    "1x1": (lambda x, w: F.conv2d(x, w, stride=2), (2, 32, 9, 9), (48, 32, 1, 1)),
    "3x3": (F.conv2d, (2, 16, 7, 7), (5, 16, 3, 3)),
    "few channels": (lambda x, w: F.conv2d(x, w, padding=1), (2, 3, 9, 9), (8, 3, 3, 3)),
    "Winograd": (lambda x, w: F.conv2d(x, w, padding=1), (4, 52, 24, 24), (64, 52, 3, 3)),
    "grouped": (lambda x, w: F.conv2d(x, w, groups=2, stride=2), (2, 16, 9, 9), (12, 8, 3, 3)),
    "depthwise": (lambda x, w: F.conv2d(x, w, groups=12), (2, 12, 9, 9), (12, 1, 3, 3)),
    "pooled": (lambda x, w: F.max_pool2d(F.conv2d(x, w), 2), (2, 16, 12, 12), (10, 16, 5, 5)),
}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_of_16_bit_floats_is_the_float32_one_rounded_once(name, dtype):
    function, *shapes = PRODUCTS[name]

    def results(*, widen):
        leaves = [support.tensor(array, leaf=True) for array in noise(*shapes, dtype=dtype)]
        out = function(*[leaf.astype("float32") if widen else leaf for leaf in leaves]).astype(dtype)
        return [out, *support.leaf_gradients([out], leaves)]

    narrow, _ = compiled(lambda: results(widen=False))
    assert_like_plain_products(lambda: results(widen=name != "pooled"), narrow)


@pytest.mark.parametrize(("dtype", "convolutions"), [("float32", 3), ("bfloat16", 4)])
def test_a_shallow_product_is_repeated_only_to_spare_a_16_bit_result(dtype, convolutions):
    arrays = noise((2, 16, 48, 48), (64, 16, 1, 1), dtype=dtype)

    def gradients():
        leaves = [support.tensor(array, leaf=True) for array in arrays]
        y = F.conv2d(*leaves)
        rest = (y * y).mean(axis=[2, 3])
        for _ in range(40):
            rest = proa.sin(rest)
        return support.leaf_gradients([rest], leaves)

    results, launches = compiled(gradients)
    assert sum(launch.flops > 0 for launch in launches) == convolutions
    assert_like_plain_products(gradients, results)


@pytest.mark.parametrize("lanes", support.WIDTHS)
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    ("depth", "columns", "dtype"), [(67, 130, "float32"), (300, 45, "float64"), (99, 70, "bfloat16")]
)
def test_one_row_gives_the_bits_that_it_has_among_several(depth, columns, dtype, order, lanes):
    rows, matrix = noise((2, depth), (depth, columns), dtype=dtype)
    with support.vector_width(lanes):
        (alone,), launches = compiled(lambda: [support.tensor(rows[:1]) @ support.tensor(matrix, order)])
        among = read(support.tensor(rows) @ support.tensor(matrix, order))
    assert not any("tiles" in launch.arguments for launch in launches)
    support.assert_same_bits(alone, among[:1])
