"""A compiled step never replays an old decision, and never overwrites what Python still holds."""

import itertools
import os
import threading

import numpy as np
import pytest
import support
from numpy.testing import assert_allclose, assert_array_equal
from regression import START, Regression, X, after, gradient

import proa
from proa import nn
from proa._engine.core.primitive import composite

pytestmark = pytest.mark.usefixtures("both_ways_of_recording")


@pytest.fixture(params=["eager", "to_static"])
def wrap(request):
    return proa.jit.to_static if request.param == "to_static" else lambda function: function


def test_changed_attribute_and_rate(wrap):
    model, weight = Regression(), START
    step = wrap(model.step)
    for gain, rate in [(1.0, 0.1)] * 4 + [(0.5, 0.1), (0.5, 0.01), (0.0, 0.3), (1.0, 0.0), (1, 0.2)]:
        model.gain = gain
        model.optimizer.set_lr(rate)
        step()
        weight = weight - rate * gradient(weight, gain=gain)
        assert_allclose(model.weight.numpy(), weight)


def test_train_and_eval_take_turns(wrap):
    model, x = wrap(nn.Sequential(nn.Dropout(0.5), nn.ReLU())), proa.ones([200])
    masks = set()
    for _ in range(4):
        model.train()
        dropped = model(x).numpy()
        assert set(dropped) == {0, 2}
        masks.add(dropped.tobytes())
        model.eval()
        assert_array_equal(model(x).numpy(), 1)
    assert len(masks) == 4


def test_branch_on_a_tensor(wrap):
    @wrap
    def collatz(n):
        return n // 2 if n % 2 == 0 else 3 * n + 1

    n, seen = proa.to_tensor(6), []
    while n != 1:
        n = collatz(n)
        seen.append(int(n))
    assert seen == [3, 10, 5, 16, 8, 4, 2, 1]


def test_values_kept_from_earlier_steps(wrap):
    model, kept = Regression(), {}
    step = wrap(model.step)
    for index in range(40):
        if index % 7 == 5:  # Most steps may overwrite the weights in place; these may not.
            kept[index] = model.weight.clone().detach(), step()
        else:
            step()
    for index, (weight, loss) in kept.items():
        assert_allclose(weight.numpy(), after(index))
        assert_allclose(float(loss), ((X @ after(index)) ** 2).mean())
    assert_allclose(model.weight.numpy(), after(40))


def test_what_is_held_changes_at_every_step():
    x = proa.to_tensor(np.arange(4.0))
    for choice in range(64):
        parts = [x * power for power in range(6)]
        total = sum(parts)
        parts = {power: part for power, part in enumerate(parts) if choice >> power & 1}
        assert_array_equal(total.numpy(), np.arange(4) * 15)
        for power, part in parts.items():
            assert_array_equal(part.numpy(), np.arange(4) * power)


def test_arrays_are_copied_in_both_directions():
    for _ in range(4):
        array = np.ones(3, np.float32)
        doubled = proa.to_tensor(array) * 2
        array[:] = 5
        doubled.numpy()[:] = 7
        assert_array_equal(doubled.numpy(), 2)


def test_one_op_meets_other_operands():
    a, b, wide = proa.to_tensor([1.0, 2.0]), proa.to_tensor([10.0, 30.0]), proa.to_tensor([[5.0], [7.0]])
    pairs = [(a, b), (a, a), (a, wide), (a, proa.full([2], 3.0)), (b, a), (a.astype("int32"), b.astype("int32"))]
    for first in pairs:
        for x, y in first, first, *pairs:
            left, right = x.numpy(), y.numpy()
            assert_array_equal(((x - y) * y).numpy(), (left - right) * right)
            assert_array_equal(((x - y) * x).numpy(), (left - right) * left)


def test_tapes_that_end_in_the_same_op():
    def gradients(case):
        a, b = (proa.to_tensor([number], stop_gradient=False) for number in (2.0, 5.0))
        b = a if case == "one leaf" else b
        b.stop_gradient = case == "frozen"
        if case == "hooked leaf":
            b.register_hook(lambda grad: grad * 10)
        if case == "earlier gradient":
            a.grad = proa.to_tensor([100.0])
        square = a * a
        other = square if case == "one node" else b * b
        if case == "hooked node":
            square.register_hook(lambda grad: grad * 10)
        loss = other - square if case == "swapped" else square - other
        loss.backward()
        with pytest.raises(RuntimeError, match="freed"):
            loss.backward()
        return [None if leaf.grad is None else leaf.grad.item() for leaf in (a, b)]

    expected = {
        "plain": [4, -10], "one leaf": [0, 0], "frozen": [4, None], "hooked leaf": [4, -100], "swapped": [-4, 10],
        "earlier gradient": [104, -10], "one node": [0, None], "hooked node": [40, -10],
    }  # fmt: skip
    for first, second in itertools.product(expected, repeat=2):
        assert [gradients(first), gradients(second)] == [expected[first], expected[second]]


def test_slices_and_numbers_that_move():
    data = proa.to_tensor(np.arange(40.0))
    for start in range(36):
        assert float((data[start : start + 4] * start).sum()) == start * (4 * start + 6)


def test_gradient_accumulation(wrap):
    model, weight = Regression(), START
    backward = wrap(lambda x: model(x).backward())
    for _ in range(4):
        for part in np.split(X, 3):
            backward(proa.to_tensor(part))
        model.optimizer.step()
        model.optimizer.clear_grad()
        weight = weight - 0.1 * 3 * gradient(weight)
    assert_allclose(model.weight.numpy(), weight)


def test_batches_of_changing_size():
    model, weight = Regression(0.01), START
    for size in [*range(1, 25), 3, 3, 3]:
        x = np.resize(X, (size, 3))
        model.step(proa.to_tensor(x))
        weight = weight - 0.01 * gradient(weight, x)
    assert_allclose(model.weight.numpy(), weight)


def test_two_models_take_turns(wrap):
    models = {rate: Regression(rate) for rate in (0.1, 0.03)}
    steps = [wrap(model.step) for model in models.values()]
    for _ in range(6):
        for step in steps:
            step()
    for rate, model in models.items():
        assert_allclose(model.weight.numpy(), after(6, rate))


def test_threads_train_at_once_and_read_each_others_tensors():
    models, pending = {rate: Regression(rate) for rate in (0.001, 0.002, 0.003)}, {}

    def train(rate):
        for _ in range(300):
            models[rate].step()
        pending[rate] = models[rate].weight * 2

    workers = [threading.Thread(target=train, args=(rate,)) for rate in models]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    for rate in models:
        assert_allclose((pending[rate] + 1).numpy(), after(300, rate) * 2 + 1)


@support.needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_in_mid_step():
    model = Regression()
    for _ in range(3):
        model.step()
    model(proa.to_tensor(X)).backward()
    model.optimizer.step()
    if (child := os.fork()) == 0:
        try:
            model.optimizer.clear_grad()
            for _ in range(5):
                model.step()
            os._exit(0 if np.allclose(model.weight.numpy(), after(9)) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_allclose(model.weight.numpy(), after(4))


@pytest.mark.parametrize("function", [proa.var, proa.logsumexp, proa.nanmean, lambda x: x / x])
def test_the_default_dtype_counts_at_each_call(function):
    x, results = proa.to_tensor([1, 2, 4]), []
    try:
        for dtype in ("float32", "float64", "float32", "float64"):
            proa.set_default_dtype(dtype)
            results.append(function(x))
    finally:
        proa.set_default_dtype("float32")
    assert [result.numpy().dtype.name for result in results] == ["float32", "float64"] * 2


def test_a_gradient_is_that_of_the_op_under_its_own_default_dtype():
    thirds = composite(lambda x, n: x * (n / 3).astype(x.dtype))
    x = proa.to_tensor([1.0], "float64", stop_gradient=False)
    try:
        proa.set_default_dtype("float64")
        y = thirds(x, proa.to_tensor([1]))
    finally:
        proa.set_default_dtype("float32")
    y.backward()
    assert x.grad.item() == 1 / 3


def test_a_pad_of_zero_keeps_its_sign():
    padded = [proa.nn.functional.pad(proa.ones([1]), [1, 0], value=zero).numpy()[0] for zero in (0.0, -0.0)]
    assert np.signbit(padded).tolist() == [False, True]
