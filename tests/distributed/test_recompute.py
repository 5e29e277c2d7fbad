"""Whatever state a function has, recomputing it gives the gradients and the final state of one plain call."""

import functools
import gc
import types
import weakref

import numpy as np
import pytest
import support

import proa as paddle
from proa import nn
from proa.distributed.fleet.utils import recompute, recompute_sequential
from proa.nn import functional as F

RUNNING = None


@pytest.fixture(autouse=True)
def _uncompiled():
    with support.backend("reference"):
        yield


class Counting(nn.Layer):
    """Each kind of state decides the output, so a second run that starts from the wrong one has wrong gradients."""

    def __init__(self):
        super().__init__()
        self.linear, self.calls, self.history = nn.Linear(4, 4), 0, []
        self.register_buffer("written", paddle.ones([4]))
        self.register_buffer("replaced", paddle.ones([1]))

    def forward(self, x):
        self.calls += 1
        self.written[:2].scale_(1.5)
        self.replaced = self.replaced + 1
        self.history.append(x.mean().detach())
        return (self.linear(x) * self.written * self.replaced / self.calls + sum(self.history)).tanh()


class Lazy(nn.Layer):
    is_built = False

    def forward(self, x):
        if not self.is_built:
            self.linear, self.is_built = nn.Linear(4, 4), True
        return self.linear(x).tanh()


class Spectral(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight, self.norm = self.create_parameter([4, 4]), nn.SpectralNorm([4, 4], power_iters=1)

    def forward(self, x):
        return x @ self.norm(self.weight)


def normed():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4), nn.Dropout(), nn.Tanh())


def as_layer(make):
    return lambda: (layer := make(), layer)


def closure():
    net = normed()
    return lambda x: net(x), net


def static_function():
    net = normed()
    return paddle.jit.to_static(lambda x: net(x)), net


def through_an_object():
    class Trainer:
        def step(self, x):
            return self.helper(x)

        def helper(self, x):
            self.total = self.total + 1
            return self.parts["net"](x) * self.total

    trainer = Trainer()
    trainer.parts, trainer.total = {"net": normed()}, paddle.ones([])
    return functools.partial(Trainer.step, trainer), trainer.parts["net"]


def _with_globals(x):
    return F.batch_norm(x, RUNNING.net._mean, RUNNING.net._variance, RUNNING.net.weight, RUNNING.net.bias, True)


def functional():
    global RUNNING
    RUNNING = types.SimpleNamespace(net=nn.BatchNorm1D(4))
    return lambda x: _with_globals(x), RUNNING.net


def rebinding():
    net, scale = nn.Linear(4, 4), paddle.ones([])

    def function(x):
        nonlocal scale
        scale = scale * 2
        return (net(x) * scale).sin()

    return function, net


CASES = {
    "batch norm": as_layer(normed),
    "counters": as_layer(Counting),
    "lazy": as_layer(Lazy),
    "spectral layer": as_layer(Spectral),
    "spectral hook": as_layer(lambda: nn.utils.spectral_norm(nn.Linear(4, 4))),
    "weight norm": as_layer(lambda: nn.utils.weight_norm(nn.Linear(4, 4))),
    "closure": closure,
    "to_static": static_function,
    "object": through_an_object,
    "globals": functional,
    "nonlocal": rebinding,
}
WAYS = {
    "direct": recompute,
    "nested": lambda function, x: recompute(recompute, function, x),
    "sequential": lambda function, x: recompute_sequential({"segments": 2}, [function, lambda y: y], x),
}


def run(make, apply):
    paddle.seed(1)
    (function, net), found = make(), []
    for _ in range(2):
        x = paddle.randn([6, 4]) + 1
        x.stop_gradient = False
        loss = (apply(function, apply(function, x)) * paddle.rand([6, 4])).sum()
        net.eval()  # Nor does what happens between the two runs matter.
        loss.backward()
        net.train()
        found += [x.grad, *(p.grad for p in net.parameters() if p.grad is not None), *net.state_dict().values()]
        found = [np.array(each) for each in found]
    return found


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", CASES)
def test_state_moves_once(case, way):
    expected = run(CASES[case], lambda function, x: function(x))
    for actual, plain in zip(run(CASES[case], WAYS[way]), expected, strict=True):
        np.testing.assert_allclose(actual, plain, rtol=1e-4, atol=1e-5)


def test_a_closure_sees_the_variables_of_its_first_run():
    x = hidden = paddle.to_tensor(0.5, "float64", stop_gradient=False)
    for _ in range(2):
        hidden = recompute(lambda: hidden.sin())  # noqa: B023
    hidden.backward()
    assert float(x.grad) == pytest.approx(np.cos(0.5) * np.cos(np.sin(0.5)))


def test_steps_without_a_backward_pass_do_not_keep_each_other():
    class Keeping(nn.Linear):
        def forward(self, x):
            self.last = super().forward(x)
            return self.last

    first, second, outputs = Keeping(2, 2), Keeping(2, 2), []
    for _ in range(4):
        recompute(first, recompute(second, recompute(first, paddle.ones([2]))))
        outputs.append(weakref.ref(first.last))
    gc.collect()
    assert [output() is None for output in outputs[:2]] == [True, True]
