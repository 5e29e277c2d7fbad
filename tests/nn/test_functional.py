"""Each function against a formula in NumPy, and its gradient against a difference of that formula."""

import math

import numpy as np
import pytest
import support
from numpy.lib.stride_tricks import sliding_window_view

import proa
import proa.nn.functional as F
from proa import nn

LABELS, WEIGHTS, SIGNS = np.array([2, 0, 1]), np.array([1.0, 2.0, 3.0, 4.0]), np.array([1.0, -1.0, -1.0, 1.0])
SOFT = np.arange(1.0, 13).reshape(3, 4) / np.array([[10], [26], [42]])
T = proa.to_tensor


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def standard(x, *axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, size, stride, padding, **how):
    padded = np.pad(x, [(0, 0), (0, 0), *padding], **how)
    return sliding_window_view(padded, size, (2, 3))[:, :, ::stride, ::stride]


def conv(x, w, stride, padding):
    return np.einsum("nchwij,ocij->nohw", windows(x, w.shape[2:], stride, padding), w)


def conv_transpose(x, w, stride, padding):
    spread = np.zeros((*x.shape[:2], *((n - 1) * stride + 1 for n in x.shape[2:])))
    spread[:, :, ::stride, ::stride] = x
    return conv(spread, w.swapaxes(0, 1)[:, :, ::-1, ::-1], 1, padding)


def bce(p, positive=1):
    return -positive * SOFT * np.log(p) - (1 - SOFT) * np.log(1 - p)


def picked(x):
    return x[range(3), LABELS]


ROWS, IMAGES, FILTERS, EDGES = (3, 4), (2, 4, 5, 6), (4, 4, 3, 3), [(0, 0), (0, 0), (3, 0), (1, 2)]
ONE = [(1, 1), (1, 1)]

# fmt: off
CASES = {
    "relu6": (lambda x: F.relu6(x * 5), lambda x: np.clip(x * 5, 0, 6), ROWS),
    "prelu": (F.prelu, lambda x, w: np.where(x > 0, x, x * w), ROWS, (4,)),
    "celu": (nn.CELU(2), lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2)), ROWS),
    "gelu": (F.gelu, lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2, ROWS),
    "mish": (F.mish, lambda x: x * np.tanh(np.logaddexp(0, x)), ROWS),
    "softplus": (nn.Softplus(2, 1), lambda x: np.where(x > 0.5, x, np.logaddexp(0, 2 * x) / 2), ROWS),
    "hardswish": (lambda x: F.hardswish(x * 3), lambda x: x * np.clip(x * 3 + 3, 0, 6) / 2, ROWS),
    "softshrink": (F.softshrink, lambda x: x - np.clip(x, -0.5, 0.5), ROWS),
    "glu": (F.glu, lambda x: x[:, :2] * sigmoid(x[:, 2:]), ROWS),
    "maxout": (nn.Maxout(2), lambda x: x.reshape(3, 2, 2).max(2), ROWS),
    "log_softmax": (nn.LogSoftmax(0), lambda x: log_softmax(x, 0), ROWS),
    "linear": (F.linear, lambda x, w, b: x @ w + b, (2, 5, 3), ROWS, (4,)),
    "linear-vector": (F.linear, np.matmul, (3,), ROWS),
    "bilinear": (F.bilinear, lambda x, y, w: np.einsum("ni,oij,nj->no", x, w, y), ROWS, (3, 2), (5, 4, 2)),
    "embedding": (lambda w: F.embedding(T(LABELS), w, -1), lambda w: w[LABELS] * [[0], [1], [1]], ROWS),
    "normalize": (F.normalize, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), ROWS),
    "cosine": (F.cosine_similarity, lambda x, y: (x * y).sum(1) / np.sqrt((x**2).sum(1) * (y**2).sum(1)), ROWS, ROWS),
    "conv-same": (
        lambda x, w, b: F.conv2d(x, w, b, 2, "SAME"),
        lambda x, w, b: conv(x, w, 2, [(1, 1), (0, 1)]) + b[:, None, None], IMAGES, FILTERS, (4,)),
    "conv-channels-last": (
        lambda x, w: F.conv2d(x, w, padding=[[0, 0], [1, 0], [2, 1], [0, 0]], data_format="NHWC"),
        lambda x, w: conv(x.transpose(0, 3, 1, 2), w, 1, [(1, 0), (2, 1)]).transpose(0, 2, 3, 1),
        (2, 5, 6, 4), FILTERS),
    "conv-transpose": (
        lambda x, w: F.conv2d_transpose(x, w, stride=2, padding=1, output_size=[10, 11]),
        lambda x, w: conv_transpose(x, w, 2, [(1, 2), (1, 1)]), IMAGES, FILTERS),
    "max-pool-ceil": (
        nn.MaxPool2D(2, ceil_mode=True),
        lambda x: windows(x, (2, 2), 2, [(0, 1), (0, 0)], constant_values=-np.inf).max((4, 5)), IMAGES),
    "avg-pool": (
        nn.AvgPool2D(3, 2, 1),
        lambda x: np.nanmean(windows(x, (3, 3), 2, ONE, constant_values=np.nan), (4, 5)), IMAGES),
    "avg-pool-inclusive": (
        nn.AvgPool2D(3, 2, 1, exclusive=False), lambda x: windows(x, (3, 3), 2, ONE).mean((4, 5)), IMAGES),
    "adaptive": (nn.AdaptiveAvgPool2D([None, 2]), lambda x: x.reshape(2, 4, 5, 2, 3).mean(4), IMAGES),
    "global": (nn.AdaptiveAvgPool2D(1), lambda x: x.mean((2, 3), keepdims=True), IMAGES),
    "reflect": (nn.Pad2D([1, 2, 3, 0], "reflect"), lambda x: np.pad(x, EDGES, "reflect"), IMAGES),
    "replicate": (nn.Pad2D([1, 2, 3, 0], "replicate"), lambda x: np.pad(x, EDGES, "edge"), IMAGES),
    "circular": (nn.Pad2D([1, 2, 3, 0], "circular"), lambda x: np.pad(x, EDGES, "wrap"), IMAGES),
    "pad-all": (
        lambda x: F.pad(x, [1, 0, 0, 2], value=3), lambda x: np.pad(x, [(1, 0), (0, 2)], constant_values=3), ROWS),
    "nearest": (nn.Upsample(scale_factor=2), lambda x: x.repeat(2, 2).repeat(2, 3), IMAGES),
    "linear-resize": (
        nn.Upsample([8], mode="linear"), lambda x: np.interp(np.arange(8) / 2 - 0.25, range(4), x[0, 0])[None, None],
        (1, 1, 4)),
    "channel_shuffle": (nn.ChannelShuffle(2), lambda x: x[:, [0, 2, 1, 3]], IMAGES),
    "batch_norm": (
        lambda x, w: F.batch_norm(x, T(WEIGHTS), T(WEIGHTS), w, training=True),
        lambda x, w: standard(x, 0, 2, 3) * w[:, None, None], IMAGES, (4,)),
    "layer_norm": (
        lambda x, w, b: F.layer_norm(x, [5, 6], w, b),
        lambda x, w, b: standard(x, 2, 3) * w.reshape(5, 6) + b, IMAGES, (30,), (5, 6)),
    "group_norm": (
        lambda x, w: F.group_norm(x, 2, weight=w),
        lambda x, w: standard(x.reshape(2, 2, -1), 2).reshape(IMAGES) * w[:, None, None], IMAGES, (4,)),
    "instance_norm": (F.instance_norm, lambda x: standard(x, 2, 3), IMAGES),
    "cross_entropy": (lambda x: nn.CrossEntropyLoss()(x, T(LABELS)), lambda x: -picked(log_softmax(x)).mean(), ROWS),
    "cross_entropy-weighted": (
        lambda x: F.cross_entropy(x, T(LABELS), T(WEIGHTS), ignore_index=0),
        lambda x: -np.average(picked(log_softmax(x)), weights=[3, 0, 2]), ROWS),
    "cross_entropy-axis": (
        lambda x: F.cross_entropy(x, T(LABELS), axis=0, reduction="none"), lambda x: -picked(log_softmax(x.T)), (4, 3)),
    "cross_entropy-soft": (
        lambda x: F.cross_entropy(x, T(SOFT), soft_label=True), lambda x: -(SOFT * log_softmax(x)).sum() / 3, ROWS),
    "cross_entropy-smoothed": (
        lambda x: F.cross_entropy(x, T(LABELS), label_smoothing=0.2),
        lambda x: -0.8 * picked(log_softmax(x)).mean() - 0.2 * log_softmax(x).mean(), ROWS),
    "nll": (lambda x: nn.NLLLoss(reduction="sum")(x, T(LABELS)), lambda x: -picked(x).sum(), ROWS),
    "mse": (nn.MSELoss(), lambda x, y: ((x - y) ** 2).mean(), ROWS, ROWS),
    "l1": (nn.L1Loss("sum"), lambda x, y: abs(x - y).sum(), ROWS, ROWS),
    "huber": (nn.SmoothL1Loss("none"), lambda x, y: np.where((d := abs(x - y)) < 1, d * d / 2, d - 0.5), ROWS, ROWS),
    "bce": (lambda x: nn.BCELoss()(F.sigmoid(x), T(SOFT)), lambda x: bce(sigmoid(x)).mean(), ROWS),
    "bce-logits": (
        lambda x: nn.BCEWithLogitsLoss(pos_weight=T(WEIGHTS))(x, T(SOFT)), lambda x: bce(sigmoid(x), WEIGHTS).mean(),
        ROWS),
    "kl": (lambda x: F.kl_div(x, T(SOFT), "batchmean"), lambda x: (SOFT * (np.log(SOFT) - x)).sum() / 3, ROWS),
    "ranking": (
        lambda x, y: F.margin_ranking_loss(x, y, T(SIGNS), 0.5),
        lambda x, y: np.maximum(0.5 - SIGNS * (x - y), 0).mean(), ROWS, ROWS),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    function, formula, *shapes = CASES[name]
    rng = np.random.default_rng(0)
    arrays, directions = ([rng.standard_normal(shape) for shape in shapes] for _ in range(2))
    inputs = [T(array, stop_gradient=False) for array in arrays]
    result, expected = function(*inputs), formula(*arrays)
    seed = np.asarray(rng.standard_normal(np.shape(expected)))
    result.backward(T(seed))
    support.assert_alike(result.numpy(), expected, rtol=1e-9, atol=1e-10)
    ahead, behind = (formula(*(a + step * d for a, d in zip(arrays, directions))) for step in (1e-6, -1e-6))
    slope = sum((x.grad.numpy() * direction).sum() for x, direction in zip(inputs, directions))
    assert slope == pytest.approx(((ahead - behind) * seed).sum() / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    "function",
    [
        F.elu,
        F.softplus,
        F.log_sigmoid,
        lambda x: F.normalize(x * 0, axis=0),
        lambda x: F.binary_cross_entropy(F.sigmoid(x), proa.full([5], 0.5)),
        lambda x: F.dropout(x, 1),
    ],
)
def test_extreme_inputs_leave_gradients_finite(function):
    x = T([-200.0, -95, 0, 95, 200], stop_gradient=False)
    y = function(x)
    y.backward()
    assert np.isfinite([y.numpy().sum(), x.grad.numpy().sum()]).all()


def test_running_statistics():
    layer, x = nn.BatchNorm1D(1), T([[1.0], [3.0]])
    layer(x)
    assert [layer._mean.item(), layer._variance.item()] == pytest.approx([0.2, 1])
    np.testing.assert_allclose(layer.eval()(x).numpy(), [[0.8], [2.8]], rtol=1e-4)
    assert layer._mean.item() == pytest.approx(0.2) and layer._mean.stop_gradient


def test_dropout():
    x = proa.ones([100, 100])
    x.stop_gradient = False
    layer = nn.Dropout(0.75)
    y = layer(x)
    values = y.numpy()
    y.backward()
    assert set(values.ravel()) == {0, 4} and values.mean() == pytest.approx(1, abs=0.06)
    np.testing.assert_array_equal(x.grad.numpy(), values)
    assert (layer(x).numpy() != values).any() and (layer.eval()(x).numpy() == 1).all()
    assert (F.dropout(x, 0.75, training=False, mode="downscale_in_infer").numpy() == 0.25).all()
    channels = nn.Dropout2D()(proa.ones([4, 8, 2, 2])).numpy()
    assert not channels.var((2, 3)).any() and channels.var() > 0
    kept = nn.AlphaDropout(0.3)(proa.randn([100, 100])).numpy()
    assert [kept.mean(), kept.var()] == pytest.approx([0, 1], abs=0.05)


def test_embedding_gradients_stay_row_sparse_and_skip_the_padding():
    layer = nn.Embedding(4, 1, padding_idx=0)
    layer(T([0, 2, 2])).backward()
    assert layer.weight._grad_rows is not None and layer.weight[0].item() == 0
    assert layer.weight.grad.tolist() == [[0], [0], [2], [0]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_inputs_round_once(dtype):
    x = proa.randn([3, 4]).astype(dtype)
    for function in (F.gelu, nn.LayerNorm(4), nn.BatchNorm1D(4), lambda x: F.cross_entropy(x, T(LABELS))):
        np.testing.assert_array_equal(function(x).numpy(), function(x.astype("float32")).astype(dtype).numpy())
