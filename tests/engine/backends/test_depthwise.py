"""Depthwise convolution gives the sums of its definition at every edge, for any size that one plan serves."""

import numpy as np
import pytest
import support
from numpy.lib.stride_tricks import sliding_window_view

import proa
import proa.nn.functional as F


@pytest.mark.parametrize("seed", range(8))
def test_forward_and_input_gradient(seed):
    rng = np.random.default_rng(seed)
    channels, stride, taps = int(rng.choice([3, 16, 40])), 1 + seed % 2, (int(rng.integers(1, 4)), seed + 1)
    padding = rng.integers(0, 9, (2, 2))  # Some windows lie wholly in it.
    w, bias = rng.standard_normal((channels, 1, *taps), np.float32), rng.standard_normal(channels, np.float32)
    for width in 8, 30, 17, 41:
        x = rng.standard_normal((2, channels, 5, width), np.float32)
        padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *padding])
        windows = sliding_window_view(padded, taps, (2, 3))[:, :, ::stride, ::stride]
        wanted = np.einsum("nchwij,cij->nchw", windows, w[:, 0]) + bias[:, None, None]
        grad, spread = rng.standard_normal(wanted.shape, np.float32), np.zeros_like(padded)
        for i, j in np.ndindex(taps):
            part = spread[:, :, i::stride, j::stride][:, :, : grad.shape[2], : grad.shape[3]]
            part += grad * w[:, 0, i, j, None, None]

        leaf = support.tensor(x, leaf=True)
        y = F.conv2d(leaf, *map(proa.to_tensor, (w, bias)), stride, padding.ravel().tolist(), groups=channels)
        y.backward(proa.to_tensor(grad))
        np.testing.assert_allclose(y.numpy(), wanted, atol=2e-5)
        inner = spread[:, :, padding[0, 0] :, padding[1, 0] :][:, :, :5, :width]
        np.testing.assert_allclose(leaf.grad.numpy(), inner, atol=2e-5)
