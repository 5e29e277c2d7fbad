"""Patches, rarer poolings and losses against NumPy, and their gradients against differences of that."""

import itertools
from unittest import mock

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from proa.nn.functional.flash_attention import flash_attention, flash_attn_unpadded
from support import backend

import proa
import proa.nn.functional as F
from proa._engine import release as _release

T = proa.to_tensor
LABELS, NODES = np.array([2, 0, 3]), np.linspace(-1, 1, 16).reshape(4, 4)
COUNTS = np.arange(12.0).reshape(3, 4) % 5


@pytest.fixture(autouse=True)
def _on_numpy():
    with backend("reference"):
        yield


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def unfolded(x):
    patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 2), (0, 1)]), (3, 2), (2, 3))[:, :, ::2, :, ::2]
    return patches.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), x.shape[1] * 4, -1)


def folded(x):
    image = np.zeros((1, 3, 4))
    for (i, j), plane in zip(np.ndindex(2, 2), x.reshape(4, 2, 3)):
        image[0, i : i + 2, j : j + 3] += plane
    return image[None]


def shifted(x):
    y = x.copy()
    y[:, :2], y[1:, 0], y[:-1, 1] = 0, x[:-1, 0], x[1:, 1]
    return y


def ctc(x, label):
    logs = log_softmax(x)
    paths = itertools.product(range(x.shape[1]), repeat=len(x))
    spelling = [path for path in paths if [symbol for symbol, _ in itertools.groupby(path) if symbol] == label]
    return -np.logaddexp.reduce([logs[range(len(x)), path].sum() for path in spelling])


def transducer(x, label):
    def rest(t, u):
        if t == len(x):
            return 0 if u == len(label) else -np.inf
        blank = x[t, u, 0] + rest(t + 1, u)
        return np.logaddexp(blank, x[t, u, label[u]] + rest(t, u + 1)) if u < len(label) else blank

    return -rest(0, 0)


def tree(x, paths):
    return np.array(
        [[sum(np.logaddexp(0, NODES[n] @ row * (1 - 2 * turn)) for n, turn in path)] for row, path in zip(x, paths)]
    )


def arc_face(x):
    scores = x.copy()
    scores[range(3), LABELS] = np.cos(np.arccos(x[range(3), LABELS]) + 0.5) - 0.1
    return -log_softmax(scores * 8)[range(3), LABELS].mean()


def clustered(x):
    head = log_softmax(x @ NODES[:, :3])
    return np.hstack([head[:, :2], head[:, 2:] + log_softmax(x @ NODES[:, :1] @ NODES[:1, :2])])[range(3), LABELS]


def attention(x, visible):
    q = x[0, -len(visible) :, 0]
    return (np.exp(log_softmax(np.where(visible, q @ x[0, :, 0].T / 2, -50))) @ x[0, :, 0])[None, :, None]


def hinge(x, row, right):
    return sum(max(0, 1 - x[row, a] + x[row, b]) for a in right for b in range(4) if b not in right) / 4


def unpadded(x):
    bounds = T([0, 1, 3])
    return flash_attn_unpadded(x[0], x[0], x[0], bounds, bounds, 2, 2, 0.5)[0][None]


CASES = {
    "unfold": ((2, 2, 4, 3), lambda x: F.unfold(x, 2, [2, 1], [1, 0, 2, 1], [2, 1]), unfolded),
    "fold": ((1, 4, 6), lambda x: F.fold(x, [3, 4], 2), folded),
    "unpool": (
        (1, 2, 2),
        lambda x: F.max_unpool1d(x, T([[[1, 2], [1, 2]]]), 2),
        lambda x: np.pad(x, [(0, 0), (0, 0), (1, 1)]),
    ),
    "shift": ((3, 4, 1, 2), lambda x: F.temporal_shift(x, 3), shifted),
    "lp": ((1, 2, 6), lambda x: F.lp_pool1d(x, 2, 3), lambda x: np.linalg.norm(x.reshape(1, 2, 2, 3), axis=3)),
    "fractional": (
        (1, 1, 1, 7),
        lambda x: F.fractional_max_pool2d(x, [1, 5], random_u=0.3),
        lambda x: np.maximum.reduceat(x, [0, 1, 3, 4, 6], 3),
    ),
    "antialias": (
        (1, 1, 1, 4),
        lambda x: F.interpolate(x, [1, 2], mode="bilinear", antialias=True),
        lambda x: x @ np.array([[3, 0], [3, 1], [1, 3], [0, 3]]) / 7,
    ),
    "area": (
        (1, 1, 4),
        lambda x: F.interpolate(x, [2], mode="area", align_corners=True),
        lambda x: x.reshape(1, 1, 2, 2).mean(3),
    ),
    "lone": ((1, 1, 3), lambda x: F.interpolate(x, [1], mode="linear"), lambda x: x[..., 1:2]),
    "rms": (
        (3, 4),
        lambda x: F.rms_norm(x, [4], T(NODES[0]))[0],
        lambda x: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * NODES[0],
    ),
    "swiglu": ((3, 4), F.swiglu, lambda x: x[:, :2] / (1 + np.exp(-x[:, :2])) * x[:, 2:]),
    "ctc": (
        (4, 3, 3),
        lambda x: F.ctc_loss(x, T([[1, 1], [2, -7], [1, 2]]), T([4, 3, 1]), T([2, 1, 2]), reduction="none"),
        lambda x: np.array([ctc(x[:, 0], [1, 1]), ctc(x[:3, 1], [2]), 0]),
    ),
    "rnnt": (
        (2, 3, 3, 3),
        lambda x: F.rnnt_loss(x, T([[1, 2], [2, 0]]), T([3, 2]), T([2, 1]), fastemit_lambda=0),
        lambda x: (transducer(x[0], [1, 2]) + transducer(x[1, :2], [2])) / 2,
    ),
    "complete tree": (
        (3, 4),
        lambda x: F.hsigmoid_loss(x, T(LABELS), 4, T(NODES)),
        lambda x: tree(x, [[(0, 1), (2, 0)], [(0, 0), (1, 0)], [(0, 1), (2, 1)]]),
    ),
    "custom tree": (
        (2, 4),
        lambda x: F.hsigmoid_loss(x, T([0, 1]), 4, T(NODES), None, T([[3, -1], [0, 2]]), T([[1, 1], [0, 1]])),
        lambda x: tree(x, [[(3, 1)], [(0, 0), (2, 1)]]) + np.array([[np.log(2)], [0]]),
    ),
    "adaptive": (
        (3, 4),
        lambda x: F.adaptive_log_softmax_with_loss(
            x, T(LABELS), T(NODES[:, :3]), [[T(NODES[:, :1]), T(NODES[:1, :2])]], [2, 4]
        )[0],
        clustered,
    ),
    "dice": (
        (3, 4),
        lambda x: F.dice_loss(x + 1, T(LABELS[:, None])),
        lambda x: (1 - 2 * (x[range(3), LABELS] + 1) / (x.sum(1) + 5.00001)).mean(),
    ),
    "npair": (
        (3, 4),
        lambda x: F.npair_loss(x, T(COUNTS), T(LABELS), 0.4),
        lambda x: (0.1 * (x * x + COUNTS**2).sum() - np.trace(log_softmax(x @ COUNTS.T))) / 3,
    ),
    "poisson": ((3, 4), lambda x: F.poisson_nll_loss(x, T(COUNTS)), lambda x: (np.exp(x) - COUNTS * x).mean()),
    "gaussian": (
        (3, 4),
        lambda x: F.gaussian_nll_loss(x, T(COUNTS), x + 2),
        lambda x: (np.log(x + 2) + (x - COUNTS) ** 2 / (x + 2)).mean() / 2,
    ),
    "margin": (
        (3, 4),
        lambda x: F.multi_margin_loss(x, T(LABELS), reduction="sum"),
        lambda x: sum(hinge(x, row, [LABELS[row]]) for row in range(3)),
    ),
    "labels": ((1, 4), lambda x: F.multi_label_margin_loss(x, T([[3, 0, -1, 1]])), lambda x: hinge(x, 0, [3, 0])),
    "soft labels": (
        (3, 4),
        lambda x: F.multi_label_soft_margin_loss(x, T(COUNTS % 2)),
        lambda x: (np.logaddexp(0, x) - x * (COUNTS % 2)).mean(),
    ),
    "arc face": ((3, 4), lambda x: F.margin_cross_entropy(x, T(LABELS), margin3=0.1, scale=8), arc_face),
    "flash": (
        (1, 3, 1, 4),
        lambda x: flash_attention(x[:, 1:], x, x, causal=True)[0],
        lambda x: attention(x, np.tri(2, 3, 1)),
    ),
    "unpadded": ((1, 3, 1, 4), unpadded, lambda x: attention(x, [[1, 0, 0], [0, 1, 1], [0, 1, 1]])),
    "aliases": ((3, 4), lambda x: F.log_softmax(input=x, dim=0), lambda x: log_softmax(x.T).T),
    "positional mode": ((3, 4), lambda x: F.dropout(x, 0.25, None, False, "downscale_in_infer"), lambda x: x * 0.75),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    (shape, function, formula), rng = CASES[name], np.random.default_rng(0)
    array, direction = rng.uniform(-0.9, 0.9, (2, *shape))
    x = T(array, stop_gradient=False)
    y = function(x)
    assert y.shape == list(np.shape(formula(array)))
    np.testing.assert_allclose(y.numpy(), formula(array), atol=1e-9)
    noise = rng.standard_normal(y.shape)
    (y * T(noise)).sum().backward()
    slope = (formula(array + 1e-6 * direction) - formula(array - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose((x.grad.numpy() * direction).sum(), (slope * noise).sum(), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.unfold(x, 3), "no patch"),
        (lambda x: F.fold(x[0], 3, 2), r"expected \[N, C \* 4, 4\]"),
        (lambda x: F.max_unpool2d(x, proa.full(x.shape, 16, "int64"), 2), "index 16 is out of range"),
        (lambda x: F.ctc_loss(x[0], T([[1], [2]]), T([2, 2]), T([1, 1])).item(), "label 2 is out of range"),
        (lambda x: F.ctc_loss(x[0], T([[1], [1]]), T([2, 3]), T([1, 1])), "input length 3"),
        (lambda x: F.gaussian_nll_loss(x, x, -x).item(), "variance is negative"),
        (lambda x: F.softmax(x, axis=0, dim=1), "axis or dim"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call(proa.ones([1, 2, 2, 2]))


def test_sampled_classes_begin_with_those_present():
    labels, classes = F.class_center_sample(T([7, 2, 7]), 9, 5)
    assert (labels.tolist(), classes.tolist()[:2], len(set(classes.tolist()))) == ([1, 0, 1], [2, 7], 5)


@pytest.mark.parametrize(("release", "shape"), [((2, 4, 2), [1]), ((2, 5, 0), [])])
def test_the_shape_of_a_reduced_loss_follows_the_release(release, shape):
    x = proa.ones([3, 4])
    with mock.patch.dict(_release._stated, paddle=release):
        assert F.mse_loss(x, x).shape == proa.nn.CrossEntropyLoss()(x, T(LABELS)).shape == shape
        assert F.l1_loss(x, x, "none").shape == [3, 4]
