"""Ties, corners and promotions, against the numbers of real releases."""

import json

import numpy as np
import pytest
from tensor import rule_cases

import proa
from proa._engine import release as _release
from proa.compat import mindspore as ms

RECORDED = json.loads(rule_cases.RECORD.read_text())


@pytest.mark.parametrize("key", RECORDED)
def test_a_release_is_followed(key, monkeypatch):
    release, name = key.split(": ")
    monkeypatch.setitem(_release._stated, "paddle", tuple(map(int, release.split("."))))
    for (dtype, got), (wanted_dtype, wanted) in zip(rule_cases.results(proa, name), RECORDED[key], strict=True):
        assert (dtype, np.shape(got)) == (wanted_dtype, np.shape(wanted))
        np.testing.assert_allclose(np.array(got, float), np.array(wanted, float), rtol=1e-5, atol=1e-6)


def test_every_case_is_recorded():
    assert {key.split(": ")[1] for key in RECORDED} == set(rule_cases.CASES)


def test_a_failed_graph_leaves_the_vectors_of_spectral_norm():
    layer = proa.nn.utils.spectral_norm(proa.nn.Linear(3, 4))
    before = layer.weight_u.numpy()
    scores = layer(proa.ones([1, 3]))
    with pytest.raises(IndexError):
        float(proa.nn.functional.cross_entropy(scores, scores.argmax(1) + 4))
    np.testing.assert_array_equal(layer.weight_u.numpy(), before)
    layer(proa.ones([1, 3])).numpy()
    assert not np.array_equal(layer.weight_u.numpy(), before)


def test_mindspore_has_neither_the_floor_nor_the_stopped_gradients():
    def gradient(function, value):
        return ms.grad(lambda x: function(x).sum())(ms.Tensor(value, ms.float32)).asnumpy().tolist()

    x = ms.Tensor([0.0, -200.0])
    assert ms.ops.log_softmax(x).asnumpy().tolist() == ms.nn.LogSoftmax()(x).asnumpy().tolist() == [0, -200]
    assert ms.ops.softmax(x).asnumpy().tolist() == [1, 0]
    assert gradient(lambda weight: ms.ops.lerp(x, x + 3, weight), 0.5) == 6
    assert gradient(lambda low: ms.ops.clamp(x, low), -1.0) == 1
    assert gradient(lambda scores: ms.ops.multi_margin_loss(scores, ms.Tensor([0])), [[1, 0]]) == [[0, 0]]
