"""Attention and the Transformer against NumPy."""

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F
from proa import nn

ALLOWED = np.random.default_rng(0).random((2, 1, 3, 5)) > 0.4
ALLOWED[..., 0] = True
HIDDEN = np.where(ALLOWED, 0, -np.inf)


def attention(q, k, v, bias=0, scale=None):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[-1] ** -0.5) + bias
    weights = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    return np.einsum("bhqk,bkhd->bqhd", weights, v), weights


def linear(layer, x):
    return x @ layer.weight.numpy() + layer.bias.numpy()


def multi_head(layer, x, memory, bias=0):
    parts = linear(layer.q_proj, x), linear(layer.k_proj, memory), linear(layer.v_proj, memory)
    out, weights = attention(*(part.reshape(*part.shape[:2], layer.num_heads, -1) for part in parts), bias)
    return linear(layer.out_proj, out.reshape(x.shape)), weights


def norm(layer, x):
    unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return unit * layer.weight.numpy() + layer.bias.numpy()


def block(layer, x, bias=0, memory=None, memory_bias=0):
    parts = [lambda y: multi_head(layer.self_attn, y, y, bias)[0]]
    if memory is not None:
        parts.append(lambda y: multi_head(layer.cross_attn, y, memory, memory_bias)[0])
    parts.append(lambda y: linear(layer.linear2, np.maximum(linear(layer.linear1, y), 0)))
    for index, part in enumerate(parts, 1):
        own = getattr(layer, f"norm{index}")
        x = x + part(norm(own, x)) if layer.normalize_before else norm(own, x + part(x))
    return x


def normals(*shapes):
    rng = np.random.default_rng(1)
    return [rng.normal(size=shape).astype("float32") for shape in shapes]


def scrambled(model):
    for param, value in zip(model.parameters(), normals(*(param.shape for param in model.parameters()))):
        param.set_value(value * 0.4)
    return model


@pytest.mark.parametrize(
    "options, bias",
    [
        ({"scale": 0.3, "dropout_p": 0.5, "training": False}, 0),
        ({"is_causal": True}, np.triu(np.full((3, 5), -np.inf), 1)),
        ({"attn_mask": ALLOWED}, HIDDEN),
        ({"attn_mask": ALLOWED[0, 0] * 2.0}, ALLOWED[0, 0] * 2.0),
        ({"attn_mask": ALLOWED, "is_causal": True}, HIDDEN + np.triu(np.full((3, 5), -np.inf), 1)),
    ],
)
def test_scaled_dot_product_attention(options, bias):
    arrays = normals((2, 3, 4, 6), (2, 5, 2, 6), (2, 5, 2, 6))
    tensors = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    out = F.scaled_dot_product_attention(
        *tensors, **{name: paddle.to_tensor(x) if name == "attn_mask" else x for name, x in options.items()}
    )

    def expected(q, k, v):
        return attention(q, k.repeat(2, 2), v.repeat(2, 2), bias, options.get("scale"))[0]

    np.testing.assert_allclose(out.numpy(), expected(*arrays), atol=1e-5)
    out.square().sum().backward()
    for index, tensor in enumerate(tensors):
        direction = np.random.default_rng(2).normal(size=tensor.shape)
        up, down = (
            np.square(
                expected(
                    *[
                        x.astype(float) + step * direction if i == index else x.astype(float)
                        for i, x in enumerate(arrays)
                    ]
                )
            ).sum()
            for step in (1e-6, -1e-6)
        )
        assert (tensor.grad.numpy() * direction).sum() == pytest.approx((up - down) / 2e-6, abs=1e-3)


@pytest.mark.parametrize("mask", [ALLOWED, ALLOWED.astype("int64"), HIDDEN.astype("float32")])
def test_multi_head_attention(mask):
    layer, (x, memory) = scrambled(nn.MultiHeadAttention(8, 2, 0, 4, 4, True)), normals((2, 3, 8), (2, 5, 4))
    found = layer(*map(paddle.to_tensor, (x, memory, memory, mask)))
    for tensor, expected in zip(found, multi_head(layer, x, memory, HIDDEN), strict=True):
        np.testing.assert_allclose(tensor.numpy(), expected, atol=1e-5)


def test_attention_dropout_acts_on_the_weights_in_training():
    paddle.seed(0)
    layer, x = nn.MultiHeadAttention(8, 2, 0.5, need_weights=True), paddle.randn([2, 5, 8])
    dropped = layer(x)[1].numpy()
    layer.eval()
    assert 0.3 < (dropped == 0).mean() < 0.7
    np.testing.assert_allclose(dropped, layer(x)[1].numpy() * 2 * (dropped != 0), atol=1e-6)


@pytest.mark.parametrize("normalize_before", [False, True])
def test_transformer(normalize_before):
    model = scrambled(nn.Transformer(8, 2, 2, 2, 16, 0.0, normalize_before=normalize_before))
    memory, x = normals((2, 5, 8), (2, 3, 8))
    causal = model.generate_square_subsequent_mask(3)
    found = model(paddle.to_tensor(memory), paddle.to_tensor(x), None, causal, paddle.to_tensor(ALLOWED))
    for layer in model.encoder.layers:
        memory = block(layer, memory)
    for layer in model.decoder.layers:
        x = block(layer, x, np.triu(np.full((3, 3), -np.inf), 1), norm(model.encoder.norm, memory), HIDDEN)
    np.testing.assert_allclose(found.numpy(), norm(model.decoder.norm, x), atol=2e-5)


def test_decoding_with_caches_equals_a_causal_pass():
    decoder = scrambled(nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 16, 0.0), 2))
    memory, x = map(paddle.to_tensor, normals((2, 5, 8), (2, 3, 8)))
    whole, cache = decoder(x, memory, paddle.to_tensor(np.tri(3, dtype=bool))).numpy(), decoder.gen_cache(memory)
    for t in range(3):
        out, cache = decoder(x[:, t : t + 1], memory, cache=cache)
        np.testing.assert_allclose(out.numpy(), whole[:, t : t + 1], atol=1e-5)
    assert [part.k.shape for part in cache[1]] == [[2, 2, 3, 4], [2, 2, 5, 4]]


def test_a_stack_draws_fresh_weights_from_the_same_arguments():
    first = nn.TransformerEncoderLayer(8, 2, 16, bias_attr=[False, True])
    kept, fresh = nn.TransformerEncoder(first, 2).layers
    assert kept is first
    assert fresh.self_attn.q_proj.bias is None and fresh.linear1.bias.shape == [16]
    assert not np.array_equal(fresh.linear1.weight.numpy(), first.linear1.weight.numpy())


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda x: nn.MultiHeadAttention(8, 3), "multiple of num_heads 3"),
        (lambda x: nn.MultiHeadAttention(8, 2)(x[0]), r"\[batch, length, width\]"),
        (lambda x: nn.MultiHeadAttention(8, 2)(x, x[:, :2]), "one length"),
        (lambda x: nn.MultiHeadAttention(8, 2)(x, attn_mask=paddle.ones([2, 4])), "mask"),
        (lambda x: nn.TransformerEncoderLayer(8, 2, 16, activation="none"), "activation"),
        (lambda x: F.scaled_dot_product_attention(x, x[:, :2], x[:, :2]), "heads"),
    ],
)
def test_bad_input(call, text):
    with pytest.raises(ValueError, match=text):
        call(paddle.ones([2, 3, 8]))
