"""A step that fails or is interrupted leaves the model at a step boundary."""

import contextlib
import inspect
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from regression import Regression, after

import proa
import proa.nn.functional as F
from proa import nn
from proa._core import recorder


class Classifier:
    def __init__(self):
        proa.seed(0)
        self.model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1D(6), nn.Linear(6, 3))
        self.optimizer = proa.optimizer.Adam(0.1, parameters=self.model.parameters())
        self.x = proa.randn([5, 4])

    def step(self, label=1):
        labels = proa.to_tensor([0, 1, 2, label, 0]) + 0  # computed, so that only the plan can check them
        loss, self.line = F.cross_entropy(self.model(self.x), labels), inspect.currentframe().f_lineno
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()

    def state(self):
        return [value.numpy() for value in [*self.model.state_dict().values(), *self.optimizer.state_dict().values()]]


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("label", [3, -1])
@pytest.mark.parametrize("steps", [1, 5])
def test_bad_label_in_a_compiled_step(label, steps):
    broken, unbroken = Classifier(), Classifier()
    for _ in range(steps):
        broken.step()
        unbroken.step()
    with pytest.raises(ValueError, match=rf"label {label} is out of range \[0, 3\).*test_failures.py:{broken.line}\b"):
        broken.step(label)
    assert same(broken.state(), unbroken.state())
    broken.step()
    unbroken.step()
    assert same(broken.state(), unbroken.state())


def test_failure_spares_what_does_not_depend_on_it():
    table = proa.to_tensor(np.eye(3, dtype=np.float32))
    good, bad = table * 2, F.embedding(proa.to_tensor([7]) + 0, table)
    with pytest.raises(IndexError, match="7 is out of range"):
        good.numpy()
    assert_array_equal(good.numpy(), np.eye(3) * 2)
    with pytest.raises(RuntimeError, match="7 is out of range"):
        bad + 1


def test_check_runs_although_its_result_is_dropped():
    F.embedding(proa.to_tensor([7]) + 0, proa.ones([3, 2]))
    with pytest.raises(IndexError, match="7 is out of range"):
        proa.device.synchronize()


@pytest.mark.parametrize("divisor", [lambda: 0, lambda: proa.to_tensor([1, 0]), lambda: proa.to_tensor([2, 1]) - 1])
@pytest.mark.parametrize("function", [proa.floor_divide, proa.remainder])
def test_integer_division_by_zero(function, divisor):
    with pytest.raises(ZeroDivisionError, match="integer division by zero"):
        function(proa.to_tensor([4, 5]), divisor()).numpy()


def test_array_given_to_a_layer():
    with pytest.raises(TypeError, match="Linear: expected a Tensor, got ndarray"):
        nn.Linear(2, 2)(np.ones((1, 2), np.float32))


@contextlib.contextmanager
def at_event(number, action):
    """Call `action` at the `number`th place where CPython could run a signal handler: around a call."""
    counter, fired = itertools.count(), []

    def hook(frame, event, argument):
        if event in ("call", "c_return") and next(counter) == number:
            sys.setprofile(None)
            fired.append(True)
            action()

    sys.setprofile(hook)
    try:
        yield fired
    finally:
        sys.setprofile(None)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.usefixtures("both_ways_of_recording")
def test_ctrl_c_at_every_point_of_a_step():
    reference, boundaries = Classifier(), []
    for _ in range(5):
        reference.step()
        boundaries.append(reference.state())
    statistics = [index for index, name in enumerate(reference.model.state_dict()) if "._" in name]

    def trained(state):
        return [value for index, value in enumerate(state) if index not in statistics]

    outcomes = set()
    for number in itertools.count():
        case = Classifier()
        for _ in range(4):
            case.step()
        with contextlib.suppress(KeyboardInterrupt), at_event(number, interrupt) as fired:
            case.step()
        if not fired:
            break
        matches = [same(trained(case.state()), trained(boundary)) for boundary in boundaries[3:]]
        assert any(matches), f"interrupted at event {number}"
        outcomes.add(matches.index(True))
    assert outcomes == {0, 1}


@pytest.mark.usefixtures("both_ways_of_recording")
def test_signal_handler_that_uses_tensors_at_every_point_of_a_step():
    for number in itertools.count():
        model, seen = Regression(), []
        for _ in range(3):
            model.step()
        with at_event(number, lambda: seen.append((model.weight * 2).numpy())) as fired:  # noqa: B023
            model.step()
            recorder.synchronize()
        if not fired:
            break
        assert_allclose(model.weight.numpy(), after(4), err_msg=f"event {number}")
        assert any(np.allclose(seen[0], after(steps) * 2) for steps in (3, 4))
    assert number > 50
