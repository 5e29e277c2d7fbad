"""The private method of `MultiHeadAttention` that published subclasses replace."""

import numpy as np
import support

import proa as paddle


class Blind(paddle.nn.MultiHeadAttention):
    def _prepare_qkv(self, query, key, value, cache=None):
        q, *rest = super()._prepare_qkv(query, key, value, cache)
        return q * 0, *rest


def test_forward_goes_through_prepare_qkv():
    with support.backend("reference"):
        paddle.seed(0)
        layer, x = Blind(4, 2, need_weights=True), paddle.randn([1, 5, 4])
        np.testing.assert_allclose(layer(x)[1].numpy(), 0.2, rtol=1e-6)
        _, weights, cache = layer(x, cache=layer.gen_cache(x))
        np.testing.assert_allclose(weights.numpy(), 0.2, rtol=1e-6)
        assert cache.k.shape == [1, 2, 5, 2]
