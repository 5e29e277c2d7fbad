"""Fused attention against NumPy, and the functions that take a layer's weights."""

import numpy as np
import pytest

import proa.compat.mindspore as ms
from proa.compat.mindspore import mint, nn, ops

RNG = np.random.default_rng(0)
Q, K, V, SHIFT = (RNG.normal(size=shape).astype("f") for shape in [(2, 4, 3, 8), *[(2, 2, 5, 8)] * 2, (2, 4, 3, 5)])
AHEAD = np.arange(5) - np.arange(3)[:, None]
LAYOUTS = {
    "BNSD": lambda x: x, "BSND": lambda x: x.swapaxes(1, 2),
    "BSH": lambda x: x.swapaxes(1, 2).reshape(2, x.shape[2], -1),
    "SBH": lambda x: x.transpose(2, 0, 1, 3).reshape(x.shape[2], 2, -1),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        ({}, AHEAD == 1),
        ({"next_tokens": 0}, AHEAD > 0),
        ({"sparse_mode": 2}, AHEAD > 0),
        ({"sparse_mode": 3}, AHEAD > 2),
    ],
)
def test_flash_attention(layout, options, hidden):
    weights = np.exp((Q @ K.repeat(2, 1).swapaxes(2, 3) + SHIFT) * 0.3) * ~hidden
    expected = LAYOUTS[layout](weights / weights.sum(-1, keepdims=True) @ V.repeat(2, 1))
    operator = ops.operations.nn_ops.FlashAttentionScore(4, scale_value=0.3, input_layout=layout, **options)
    inputs = [ms.Tensor(LAYOUTS[layout](x)) for x in (Q, K, V)]
    found = operator(*inputs, ms.Tensor(SHIFT), None, None, ms.Tensor(AHEAD == 1, ms.uint8))[3]
    np.testing.assert_allclose(found.asnumpy(), expected, atol=1e-5)


def test_attention_as_a_function():
    layer, x = nn.MultiheadAttention(8, 2), ms.Tensor(Q[0])
    weights = layer.in_proj_weight, layer.in_proj_bias, None, None, False, 0.0, *layer.out_proj.get_parameters()
    for found, expected in zip(
        ops.function.nn_func.multi_head_attention_forward(x, x, x, 8, 2, *weights), layer(x, x, x)
    ):
        np.testing.assert_array_equal(found.asnumpy(), expected.asnumpy())


def test_a_deformable_convolution_shifts_across_then_down():
    image, offsets = np.arange(9, dtype="f").reshape(1, 1, 3, 3), np.ones((1, 3, 3, 3), "f") * [[[1]], [[0]], [[2]]]
    given = map(ms.Tensor, (image, np.ones((1, 1, 1, 1), "f"), offsets.astype("f")))
    found = ops.deformable_conv2d(*given, (1, 1), (1, 1, 1, 1), (0, 0, 0, 0))
    assert found[0, 0].tolist() == [[2, 4, 0], [8, 10, 0], [14, 16, 0]]


def test_a_generator_repeats_its_draws():
    first, second = (mint.randn(3, generator=ms.Generator().manual_seed(5)).tolist() for _ in range(2))
    assert first == second != mint.randn(3).tolist()
