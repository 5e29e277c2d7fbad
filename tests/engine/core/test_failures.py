"""A step that fails or is interrupted leaves the model at a step boundary."""

import contextlib
import inspect
import itertools
import os
import threading
import warnings

import numpy as np
import pytest
import support
from injection import at_event, interrupt
from numpy.testing import assert_allclose, assert_array_equal
from regression import Regression, after

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine.core import recorder


class Classifier:
    def __init__(self):
        proa.seed(0)
        self.model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1D(6), nn.Linear(6, 3))
        self.optimizer = proa.optimizer.Adam(0.1, parameters=self.model.parameters())
        self.x = proa.randn([5, 4])

    def step(self, label=1):
        scores = self.model(self.x)
        labels = proa.to_tensor([0, 1, 2, label, 0]) + scores.argmax(1) * 0  # so that only the plan can check them
        loss, self.line = F.cross_entropy(scores, labels), inspect.currentframe().f_lineno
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


def late(*ids):
    """Ids that come out of a product, as a network's would."""
    return (proa.to_tensor([ids], "float32") @ proa.eye(len(ids)))[0].astype("int64")


def test_failure_spares_what_does_not_depend_on_it():
    table = proa.to_tensor(np.eye(3, dtype=np.float32))
    good, bad, layer = table * 2, F.embedding(late(7), table), nn.Linear(3, 3)
    with pytest.raises(IndexError, match="7 is out of range"):
        good.numpy()
    assert_array_equal(good.numpy(), np.eye(3) * 2)
    assert layer.weight.numpy().all()  # Its initializer ran after the check, and is not undone.
    with pytest.raises(RuntimeError, match="7 is out of range"):
        bad + 1


def test_check_runs_although_its_result_is_dropped():
    F.embedding(late(7), proa.ones([3, 2]))
    with pytest.raises(IndexError, match="7 is out of range"):
        proa.device.synchronize()


CHEAP = [
    lambda y: y - 1,
    lambda y: y.reshape([2, 1])[:, 0] * 3,
    lambda y: (y.astype("float32").exp() * 4).astype("int32"),
    lambda y: proa.concat([y[:1], y[1:] + 5]),
]


@pytest.mark.parametrize("compute", CHEAP)
def test_a_label_that_is_cheap_to_compute_raises_at_the_call_and_cuts_nothing(compute):
    scores, y = nn.Linear(2, 3)(proa.ones([2, 2])), proa.to_tensor([0, 1])
    with pytest.raises(ValueError, match="out of range"):
        F.cross_entropy(scores, compute(y))
    loss = F.cross_entropy(scores, compute(y).clip(0, 2))
    assert type(loss._value.data) is type(scores._value.data) is recorder.Recorder
    assert not recorder.state.recorder.check_sites


def test_a_part_of_known_labels_is_judged_by_itself():
    labels = proa.to_tensor([0, 1, 9])
    assert F.one_hot(labels[:2], 2).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="9 is out of range"):
        F.one_hot(labels[1:], 2)


def test_without_gradients_every_check_raises_at_the_call():
    with proa.no_grad(), pytest.raises(IndexError, match="7 is out of range"):
        F.embedding(late(7), proa.ones([3, 2]))


@pytest.mark.parametrize("ask", [lambda loss, x: loss.backward(), proa.grad])
def test_a_check_that_needs_the_network_raises_by_the_end_of_backward(ask):
    x = proa.to_tensor([[0.5]], stop_gradient=False)
    (x * 3).backward()
    loss = F.binary_cross_entropy(x @ proa.full([1, 1], 4.0), proa.ones([1, 1]))
    with pytest.raises(ValueError, match="binary_cross_entropy"):
        ask(loss, x)
    assert x.grad.tolist() == [[3]]


@pytest.mark.parametrize(
    "call",
    [
        proa.linalg.cholesky,
        proa.linalg.inv,
        lambda a: proa.linalg.solve(a, proa.ones([2, 1])),
        lambda a: proa.linalg.svd(a * np.nan),
        lambda a: proa.distribution.MultivariateNormal(proa.zeros([2]), a).log_prob(proa.ones([2])),
    ],
)
def test_an_op_on_the_host_raises_at_the_call(call):
    singular = proa.ones([2, 1]) @ proa.ones([1, 2])
    with pytest.raises(ValueError):
        call(singular)
    assert float(singular.sum()) == 4


def test_a_step_that_goes_on_after_an_error_moves_its_statistics():
    def mean_after(fails):
        norm = nn.BatchNorm1D(2)
        out = norm(proa.to_tensor([[1.0, 2.0], [3.0, 8.0]]))
        with contextlib.suppress(IndexError):
            out[proa.to_tensor([5 * fails])]
        out.sum().backward()
        return norm._mean.numpy()

    assert_allclose([mean_after(True), mean_after(False)], [[0.2, 0.5]] * 2, rtol=1e-6)


def test_an_error_is_raised_in_the_thread_that_made_it():
    F.embedding(late(7), proa.ones([3, 2]))
    good, seen = proa.ones([2]) * 2, []
    thread = threading.Thread(target=lambda: seen.extend([good.tolist(), proa.device.synchronize()]))
    thread.start()
    thread.join()
    assert seen == [[2, 2], None]
    with pytest.raises(IndexError, match="7 is out of range"):
        good + 1


@support.needs_fork
def test_an_error_before_a_fork_is_not_lost():
    F.embedding(late(7), proa.ones([3, 2]))
    with warnings.catch_warnings(action="ignore"):
        if not (child := os.fork()):
            os._exit(0)
    os.waitpid(child, 0)
    with pytest.raises(IndexError, match="7 is out of range"):
        proa.ones([1]) + 1


@pytest.mark.parametrize("call", ["f()", "threading.Thread(target=f).start()"])
def test_an_error_that_is_never_read_gives_a_bad_status(call):
    code = "import atexit, threading; atexit.register(print, 'the last handler'); import proa as p\n"
    code += "f = lambda: p.nn.functional.one_hot((p.ones([1, 7]) @ p.ones([7])).astype('int64'), 3)\n"
    out, errors = (process := support.start_python(code + call)).communicate()
    assert process.returncode and "7 is out of range" in errors and out == "the last handler\n"


@pytest.mark.parametrize("divisor", [lambda: 0, lambda: proa.to_tensor([1, 0]), lambda: proa.to_tensor([2, 1]) - 1])
@pytest.mark.parametrize("function", [proa.floor_divide, proa.remainder])
def test_integer_division_by_zero(function, divisor):
    with pytest.raises(ZeroDivisionError, match="integer division by zero"):
        function(proa.to_tensor([4, 5]), divisor()).numpy()


def test_array_given_to_a_layer():
    with pytest.raises(TypeError, match="Linear: expected a Tensor, got ndarray"):
        nn.Linear(2, 2)(np.ones((1, 2), np.float32))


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


def test_shared_elements_go_back_together():
    flat = proa.ones([4])
    left, right = flat[:2], flat[2:]
    right.scale_(3.0)
    left.add_(F.embedding(late(7), proa.ones([3, 2]))[0])
    everything = flat.detach()
    with pytest.raises(IndexError, match="7 is out of range"):
        right.numpy()
    assert (flat.tolist(), everything.tolist(), left.tolist(), right.tolist()) == ([1, 1, 3, 3],) * 2 + ([1, 1], [3, 3])
