"""Operators, ties, kinks and compiled code against MindSpore 2.10, and settings that change between calls."""

import copy
import json

import numpy as np
import pytest
from compat.mindspore import rule_cases
from compat.mindspore.rule_cases import t

import proa.compat.mindspore as ms
from proa._engine import release as _release
from proa.compat.mindspore import _seed, nn, ops

RECORDED = json.loads(rule_cases.RECORD.read_text())


@pytest.fixture(autouse=True)
def _no_global_seed(monkeypatch):
    monkeypatch.setattr(_seed, "_seed", None)


@pytest.mark.parametrize("name", rule_cases.CASES)
def test_as_on_the_original(name, monkeypatch):
    monkeypatch.setitem(_release._stated, "mindspore", (2, 10, 0))
    for got, expected in zip(rule_cases.described(rule_cases.CASES[name]()), RECORDED[name], strict=True):
        if isinstance(expected, str):
            assert got == expected
        else:
            assert got[:2] == expected[:2]
            is_exact = "Int" in expected[0] or expected[0] == "Float64"
            np.testing.assert_allclose(got[2], expected[2], rtol=0 if is_exact else 2e-5, atol=1e-6)


class Shifted(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.zero = ms.Parameter(t([1]), "weight"), t([0])

    def construct(self, x, by_weight):
        total = self.weight if by_weight else self.zero
        total += x
        return total * 1


@pytest.mark.parametrize(("release", "expected"), [((2, 0, 0), [2, 2, 1, 1]), ((2, 10, 0), [2, 3, 1, 2])])
def test_the_release_decides_whether_compiled_code_adds_in_place(monkeypatch, release, expected):
    monkeypatch.setitem(_release._stated, "mindspore", release)
    ms.set_context(mode=ms.GRAPH_MODE)
    net = Shifted()
    assert [net(t([1]), by_weight).item() for by_weight in (True, True, False, False)] == expected


def test_without_a_release_adding_in_place_spoils_no_state():
    ms.set_context(mode=ms.GRAPH_MODE)
    net = Shifted()
    assert [net(t([1]), False).item() for _ in range(2)] == [1, 1]
    with pytest.raises(RuntimeError, match=r"weight.*--as mindspore"):
        net(t([1]), True)
    assert net.weight.item() == 1
    assert len(t([[1, 2]]).max(1)) == 2  # The error has left compiled code.


def test_without_a_release_a_second_name_for_the_left_of_an_addition_is_an_error():
    total, other = ms.jit(rule_cases.added_to)()
    assert total.tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="--as mindspore"):
        other + 0


def test_a_copy_of_a_cell_under_jit_has_its_own_weights():
    net = ms.jit(nn.Dense(1, 1, "ones", "zeros"))
    twin = copy.deepcopy(net)
    twin.weight.set_data(t([[3]]))
    assert (net(t([[1]])).item(), twin(t([[1]])).item()) == (1, 3)


def test_an_operator_that_cannot_be_replaced_is_named():
    with pytest.raises(NotImplementedError, match="max_pool"):
        nn.MaxPool2d(2).max_pool = ops.MaxPool(3)
    layer = nn.Conv2dTranspose(1, 1, 2)
    layer.conv2d_transpose.add_prim_attr("stride", 2)
    with pytest.raises(NotImplementedError, match="changed operator"):
        layer(t([[[[1]]]]))


def test_a_uint64_that_does_not_fit_is_an_error():
    with pytest.raises(IndexError, match="uint64"):
        (t([1], "uint64") - t([2], "uint64")).asnumpy()


def test_an_unsigned_operand_does_not_wrap_a_signed_one():
    signed, index = t([-5], "int64"), t([0], "uint32")
    assert [each.item() for each in (ops.gather(signed, index, 0), index + signed, ops.add(signed, index))] == [-5] * 3


def test_a_bprop_given_after_a_call_is_used():
    net = nn.Tanh()
    net(t([0]))
    net.bprop = lambda x, out, dout: (dout * 7,)
    assert ms.grad(net)(t([0])).item() == 7


def test_a_child_that_is_popped_is_gone():
    net = nn.SequentialCell(nn.Dense(1, 1), nn.Dense(1, 1))
    assert len(net._lists()[1]) == 4
    net._cells.pop("1")
    assert len(net._lists()[1]) == 2


def test_sgd_follows_its_momentum_between_steps():
    weight = ms.Parameter(t([1]), "weight")
    optimizer = nn.SGD([weight], 0.1, 0.5, 0.5)
    optimizer((t([1]),))
    ops.assign(optimizer.momentum, t(0))
    optimizer((t([1]),))
    assert weight.item() == pytest.approx(0.8)


def test_a_step_that_fails_is_not_counted():
    net, loss = nn.Dense(2, 2), nn.CrossEntropyLoss()
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    labelled = nn.WithLossCell(net, lambda logits, by: loss(logits, logits.argmax(1) + by))
    step = nn.TrainOneStepCell(labelled, optimizer)
    step(t([[1, 2]]), 0).item()
    with pytest.raises(IndexError):
        step(t([[1, 2]]), 5).item()
    assert optimizer.global_step.item() == 1
