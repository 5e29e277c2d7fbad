"""Winograd's algorithm runs only where it cannot be told from the direct one, in each of the three directions."""

from unittest import mock

import numpy as np
import pytest
import support
from numpy.lib.stride_tricks import sliding_window_view

import proa
import proa.nn.functional as F
from proa._engine.ir import profile

SHAPES = (3, 52, 22, 23), (56, 52, 3, 3), (3, 56, 22, 23)  # of the input, the weights and the output's gradient


def operands():
    rng = np.random.default_rng(0)
    x, w, grad = (rng.standard_normal(shape, np.float32) for shape in SHAPES)
    return x, w / 20, grad


def by_definition(x, w, grad):
    def windows(image):
        return sliding_window_view(np.pad(image.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))

    with np.errstate(all="ignore"):
        return [
            np.tensordot(windows(x), w, ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2),
            np.tensordot(windows(grad), w[..., ::-1, ::-1], ([1, 4, 5], [0, 2, 3])).transpose(0, 3, 1, 2),
            np.tensordot(grad, windows(x), ([0, 2, 3], [0, 2, 3])),
        ]


def computed(x, w, grad):
    x, w = proa.to_tensor(x, stop_gradient=False), proa.to_tensor(w, stop_gradient=False)
    y = F.conv2d(x, w, padding=1)
    y.backward(proa.to_tensor(grad))
    return [y.numpy(), x.grad.numpy(), w.grad.numpy()]


def directions_transformed(*arrays):
    with mock.patch.object(profile, "active", profile.Profile()) as active, support.backend("cpu"):
        computed(*arrays)
    last = {"conv": "output", "conv_input_grad": "output", "conv_weight_grad": "weights"}
    names = {(work.name.split()[0], work.name.partition("Winograd ")[2]) for work in active.calls}
    return {direction for direction, _ in names & last.items()}


def changed(which, index, value):
    arrays = operands()
    for each in which:
        arrays[each][index] = value
    return arrays


def masks():
    x, w, grad = map(np.zeros_like, operands())
    x[:, :, 5:13, 5:13] = grad[:, :, 9:, 3:6] = w[...] = 1
    return x, w, grad


PIXEL = (1, 7, 9, 9)
HARD = {
    "masks and ones": masks,
    "whole numbers": lambda: [np.round(array * 100) for array in operands()],
    "holes": lambda: changed((0, 2), np.s_[:, :, 3:14, 6:11], 0),
    "no data": lambda: changed((0, 2), PIXEL, -1e9),
    "the last pixel": lambda: changed((0, 2), (-1, -1, -1, -1), 1e5),
    "infinity": lambda: changed((0, 2), PIXEL, np.inf),
    "NaN": lambda: changed((0, 2), PIXEL, np.nan),
    "a NaN tap": lambda: changed((1,), (55, 51, 0, 1), np.nan),
    "causal taps": lambda: changed((1,), np.s_[:, :, 2], 0),
    "nearly overflowing": lambda: [a * np.float32(k) for a, k in zip(operands(), (5e37, 1e-30, 1e-6))],
}


@pytest.mark.parametrize("name", HARD)
def test_each_result_is_as_exact_as_its_own_terms_allow(name):
    arrays = HARD[name]()
    with support.backend("cpu"):
        results = computed(*arrays)
    is_exact = name == "masks and ones"
    for actual, expected, scale in zip(results, by_definition(*arrays), by_definition(*map(abs, arrays))):
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(np.isfinite(actual), is_finite)
        assert (abs(actual[is_finite] - expected[is_finite]) <= (0 if is_exact else 2e-6) * scale[is_finite]).all()


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        (operands, {"conv", "conv_input_grad", "conv_weight_grad"}),
        (lambda: changed((0, 2), 1, 0), {"conv", "conv_input_grad", "conv_weight_grad"}),  # a whole image of zeros
        (lambda: changed((0,), PIXEL, 1e3), {"conv_input_grad"}),
        (lambda: changed((2,), PIXEL, 1e3), {"conv"}),
        (lambda: changed((1,), (3, 4), 1 / 9), {"conv_weight_grad"}),
        (lambda: changed((1,), (3, 4), np.outer([1, 2, 1], [1, 2, 1]) / 16), {"conv_weight_grad"}),
        (HARD["causal taps"], {"conv_weight_grad"}),
        (HARD["whole numbers"], set()),
    ],
)
def test_each_direction_decides_by_its_own_operands(arrays, expected):
    assert directions_transformed(*arrays()) == expected


def test_one_plan_decides_anew_in_each_run_and_every_mode_alike():
    def results():
        return [array for make in (operands, HARD["no data"], operands) for array in computed(*make())]

    with support.backend("cpu"):
        with support.mode("immediate"), support.threads(1), support.vector_width(4):
            expected = results()
        with support.mode("fused"):
            for actual, wanted in zip(results(), expected):
                support.assert_same_bits(actual, wanted)
    support.assert_same_bits(expected[6], expected[0])


def test_large_images_go_in_bands_that_serve_smaller_ones_too():
    rng = np.random.default_rng(0)
    w = rng.standard_normal((48, 52, 3, 3), np.float32) / 20
    for height, width in (130, 150), (141, 122), (122, 131), (9, 390), (127, 150):
        x, grad = (rng.standard_normal((1, channels, height, width), np.float32) for channels in (52, 48))
        for found, wanted in zip(computed(x, w, grad), by_definition(x, w, grad), strict=True):
            np.testing.assert_allclose(found, wanted, atol=2e-5 * np.abs(wanted).max())
