"""Paddle has these on GPUs only, so they are held to their formulas in NumPy."""

import numpy as np
import pytest

import proa
from proa.incubate.nn import functional as fused


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype("float32") for shape in shapes]


def tensors(*arrays):
    return [proa.to_tensor(array) for array in arrays]


def close(found, wanted):
    np.testing.assert_allclose(found.numpy(), wanted, rtol=1e-4, atol=1e-5)


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def attention(q, k, v, is_seen=True):
    """On [batch, heads, length, width]."""
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) * is_seen
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30) @ v


def test_norms_add_the_bias_and_the_residual_first():
    x, residual, scale, shift, bias = arrays = normal((2, 3, 8), (2, 3, 8), 8, 8, 8)
    given = tensors(*arrays)
    total = x + bias + residual
    found = fused.fused_rms_norm(given[0], *given[2:4], 1e-5, 2, given[4], given[1])
    close(found[0], total / np.sqrt((total**2).mean(-1, keepdims=True) + 1e-5) * scale + shift)
    close(found[1], total)
    total = x + bias + 2 * residual
    found = fused.fused_layer_norm(given[0], *given[2:4], 1e-5, 2.0, 2, given[4], given[1])
    close(found[0], standardized(total) * scale + shift)
    close(found[3], total.var(-1).ravel())
    with pytest.raises(NotImplementedError, match="fused_rms_norm: quantised"):
        fused.fused_rms_norm(given[0], *given[2:4], 1e-5, 2, quant_scale=1.0)


def test_swiglu_gates_the_second_half():
    x, bias = normal((3, 8), 8)
    gate, value = np.split(x + bias, 2, -1)
    close(fused.fused_bias_act(*tensors(x, bias), act_method="swiglu"), gate / (1 + np.exp(-gate)) * value)


def test_a_whole_attention_block():
    x, qkv, out = arrays = normal((2, 5, 8), (3, 2, 4, 8), (8, 8))
    heads = attention(*np.einsum("blf,shwf->sbhlw", x, qkv / 4))
    arrays[1] = qkv / 4
    found = fused.fused_multi_head_attention(*tensors(*arrays), training=False)
    close(found, standardized(x + heads.swapaxes(1, 2).reshape(2, 5, 8) @ out))


def test_padded_attention():
    arrays, lengths, at = normal(*[(2, 2, 5, 4)] * 3), np.array([3, 5], "int32"), np.arange(5)
    found = fused.variable_length_memory_efficient_attention(*tensors(*arrays, lengths, lengths), causal=True)
    close(found, attention(*arrays, (at <= at[:, None]) & (at[:, None] < lengths.reshape(2, 1, 1, 1))))


def test_flashmask_keeps_packed_documents_apart():
    arrays, ends, at = normal(*[(1, 2, 6, 4)] * 3), np.array([2, 2, 6, 6, 6, 6], "int32"), np.arange(6)
    given = tensors(*[x.swapaxes(1, 2) for x in arrays], ends.reshape(1, 1, 6, 1))
    found = proa.nn.functional.flashmask_attention(*given, causal=True)
    close(found, attention(*arrays, (at <= at[:, None]) & (ends == ends[:, None])).swapaxes(1, 2))
    found = proa.nn.functional.flashmask_attention(*given[:3], window_size=1)
    close(found, attention(*arrays, abs(at - at[:, None]) <= 1).swapaxes(1, 2))
