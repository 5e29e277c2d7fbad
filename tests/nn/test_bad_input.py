"""Ignored labels, indices out of range, and arguments that do not fit."""

import math

import numpy as np
import pytest

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine.ir.errors import RangeError

LOSSES = {
    "cross_entropy": lambda y: F.cross_entropy(proa.zeros([4, 3]), y),
    "weighted": lambda y: nn.CrossEntropyLoss(proa.to_tensor([1.0, 2, 3]))(proa.zeros([4, 3]), y),
    "smoothed": lambda y: F.cross_entropy(proa.zeros([4, 3]), y, label_smoothing=0.1),
    "probabilities": lambda y: F.cross_entropy(proa.full([4, 3], 1 / 3), y, use_softmax=False),
    "softmax_with": lambda y: F.softmax_with_cross_entropy(proa.zeros([4, 3]), y).sum() / 2,
    "nll": lambda y: F.nll_loss(proa.full([4, 3], -math.log(3)), y),
}
LOOKUPS = {
    "embedding": lambda ids: nn.Embedding(3, 2)(ids),
    "padded": lambda ids: nn.Embedding(3, 2, padding_idx=-1)(ids),
    "one_hot": lambda ids: F.one_hot(ids, 3),
}


@pytest.fixture(params=["known-int64", "known-int32", "pending-int64", "pending-int32"])
def labels(request):
    when, dtype = request.param.split("-")
    return lambda *values: proa.to_tensor(values, dtype) if when == "known" else proa.to_tensor(values, dtype) + 0


@pytest.mark.parametrize("name", LOSSES)
def test_ignored_labels_are_left_out_of_the_mean(name, labels):
    assert LOSSES[name](labels(0, 1, -100, -100)).item() == pytest.approx(math.log(3))
    assert LOSSES[name](labels(-100, -100, -100, -100)).item() == 0


@pytest.mark.parametrize("bad", [3, -1])
@pytest.mark.parametrize("name", LOSSES | LOOKUPS)
def test_an_index_out_of_range_is_named(name, bad, labels):
    with pytest.raises(RangeError, match=rf" {bad} is out of range \[0, 3\)"):
        (LOSSES | LOOKUPS)[name](labels(0, 1, bad, 2)).numpy()


def test_a_failed_step_leaves_the_running_statistics():
    norm, x = nn.BatchNorm1D(3), proa.ones([2, 3])
    label = proa.to_tensor([0, 2]) + 1
    with pytest.raises(RangeError):
        checked_first = F.one_hot(label, 3)
        (norm(x) * checked_first).numpy()
    assert norm._mean.tolist() == [0, 0, 0]


def z(*shape):
    return proa.zeros(shape)


REFUSALS = [
    (lambda: nn.Linear(3, 2)(z(2, 4)), r"linear: x \[2, 4\].*\[3, 2\]"),
    (lambda: nn.Linear(3, 2)(z(2, 3).astype("float64")), "linear.*float64"),
    (lambda: nn.Conv2D(3, 2, 1)(z(1, 4, 2, 2)), "conv2d.*4 channels"),
    (lambda: nn.Conv2D(3, 2, 1)(z(3, 2, 2)), "conv2d: expected 4 dimensions"),
    (lambda: nn.Conv2D(1, 1, 1, padding=[1, 2, 3])(z(1, 1, 2, 2)), "conv2d: padding"),
    (lambda: nn.Conv2D(3, 2, 1, groups=2), "2 groups"),
    (lambda: nn.Conv2DTranspose(1, 1, 2, 2)(z(1, 1, 2, 2), output_size=6), r"asks for \[6, 6\]"),
    (lambda: F.max_pool2d(z(1, 1, 5, 5), 2, 2, 1, ceil_mode=True), "wholly in the padding"),
    (lambda: F.avg_pool2d(z(1, 1, 2, 2), 2, data_format="CHWN"), "data_format"),
    (lambda: nn.BatchNorm2D(3)(z(2, 4, 2, 2)), "batch_norm.*4 channels"),
    (lambda: nn.LayerNorm(3)(z(3, 4)), r"layer_norm.*\[3, 4\]"),
    (lambda: F.pad(z(1, 1, 2), [2, 0], "reflect"), "too short"),
    (lambda: F.dropout(z(2), 1.5), "dropout.*1.5"),
    (lambda: F.softmax(z(2), 1), "softmax: axis 1"),
    (lambda: F.cross_entropy(z(2, 3), z(2)), "must be integers"),
    (lambda: F.cross_entropy(z(2, 3), proa.to_tensor([0, 1, 2])), r"labels of shape \[2\]"),
    (lambda: F.mse_loss(z(2), z(2), "average"), "reduction.*'average'"),
    (lambda: F.binary_cross_entropy(z(2) - 0.1, z(2)).item(), "not a probability"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusal(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("relu", [np.ones(2)]), ("dropout", [np.ones(2)]), ("mse_loss", [z(2), 1.0]),
        ("cross_entropy", [z(2, 3), [0, 1]]), ("cross_entropy", [np.ones((2, 3)), z(2)]),
        ("nll_loss", [z(2, 3), [0, 1]]), ("embedding", [[0], z(2, 3)]),
        ("one_hot", [[0]]), ("gumbel_softmax", [np.ones(2)]), ("binary_cross_entropy", [np.ones(2), z(2)]),
        ("conv2d", [np.ones((1, 1, 2, 2)), z(1, 1, 1, 1)]),
    ],
)  # fmt: skip
def test_what_is_not_a_tensor_is_named(name, arguments):
    with pytest.raises(TypeError, match=f"{name}: expected a Tensor, got (ndarray|float|list)"):
        getattr(F, name)(*arguments)
