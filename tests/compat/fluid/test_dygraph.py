"""Fluid's dygraph: layers, rates, mixed precision, exports and the beta's spellings."""

import numpy as np
import pytest
import recorded
from compat.fluid import dygraph_cases
from compat.fluid.dygraph_cases import CASES, DECAYS, LAYERS, ROWS, numbers, prepared

import proa
from proa.compat import fluid
from proa.compat.fluid import dygraph, layers
from proa.compat.fluid.dygraph import to_variable

RECORDED = recorded.read(dygraph_cases.__file__)


@pytest.fixture(autouse=True)
def _dygraph():
    with dygraph.guard():
        yield


class Net(dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.body = dygraph.Sequential(dygraph.Linear(3, 4), dygraph.BatchNorm(4, "tanh"))
        self.head = dygraph.Linear(4, 1)

    @dygraph.declarative
    def forward(self, x):
        hidden = self.body(x)
        return hidden, layers.mean(self.head(layers.dropout(hidden, 0.5) * to_variable(np.float32([2]))))


def step(layer, optimizer, scaler=None):
    loss = layers.mean(layers.square(layer(to_variable(ROWS))))
    (scaler.scale(loss) if scaler else loss).backward()
    scaler.minimize(optimizer, loss) if scaler else optimizer.minimize(loss)


@pytest.mark.parametrize("name", CASES)
def test_equals_paddle_1_8(name):
    recorded.check(list(CASES[name](fluid)), RECORDED[name], 2e-4, 2e-5)


def test_a_backward_pass_replaces_the_gradient():
    x = layers.ones([1], "float32")
    x.stop_gradient = False
    for _ in range(2):
        (x * 3).backward(backward_strategy=dygraph.BackwardStrategy())
    assert x.grad.item() == 3


@pytest.mark.parametrize("name", [*DECAYS, "nested"])
def test_resuming_equals_not_stopping(name, tmp_path):
    def make():
        layer, _ = prepared(fluid, "Linear")
        decay = dygraph.LinearLrWarmup(dygraph.NoamDecay(4, 2), 2, 0.0, 0.1) if name == "nested" else None
        decay = decay or getattr(dygraph, name)(*DECAYS[name])
        return layer, fluid.optimizer.Adam(decay, parameter_list=layer.parameters()), getattr(decay, "epoch", int)

    layer, optimizer, end_epoch = make()
    for _ in range(3):
        step(layer, optimizer)
        end_epoch()
        optimizer.current_step_lr()
    for part in layer, optimizer:
        fluid.save_dygraph(part.state_dict(), tmp_path / "run")
    again, resumed, _ = make()
    for part, state in zip((again, resumed), fluid.load_dygraph(tmp_path / "run")):
        part.set_dict(state)
    step(layer, optimizer)
    step(again, resumed)
    assert again.weight.tolist() == layer.weight.tolist()


def test_set_dict_refuses_a_state_that_does_not_fit():
    layer, _ = prepared(fluid, "Linear")
    for state in {"weight": np.zeros((3, 2), "f")}, {"weight": np.zeros((3, 2), "f"), "bias": np.zeros(5, "f")}:
        with pytest.raises((RuntimeError, ValueError), match="bias"):
            layer.set_dict(state)
    assert layer.weight.tolist() == numbers(3, 2).tolist()


def test_the_scaler_changes_no_update():
    weights = []
    for scaler in None, dygraph.AmpScaler(init_loss_scaling=1024):
        layer, _ = prepared(fluid, "Linear")
        step(layer, fluid.optimizer.SGD(0.1, layer.parameters()), scaler)
        weights.append(layer.weight.tolist())
    assert weights[0] == weights[1] != numbers(3, 2).tolist()
    with dygraph.amp_guard():
        assert layers.matmul(to_variable(ROWS), layer.weight).dtype == proa.float16


@pytest.mark.parametrize("is_dygraph", [True, False])
def test_model_follows_a_decay_and_adds_up_gradients(is_dygraph):
    layer, _ = prepared(fluid, "Linear")
    optimizer = fluid.optimizer.SGD(dygraph.PiecewiseDecay([1], [0.2, 0.1], 0), layer.parameters())
    for _ in range(2):
        step(layer, optimizer)
    if not is_dygraph:
        fluid.disable_dygraph()
    twin = dygraph.Linear(3, 2, *(fluid.initializer.NumpyArrayInitializer(numbers(*s)) for s in ([3, 2], [2])), "tanh")
    model = proa.Model(twin)
    halved = fluid.optimizer.SGD(dygraph.PiecewiseDecay([1], [0.1, 0.05], 0), twin.parameters())
    model.prepare(halved, lambda y: layers.mean(layers.square(y)))
    for update in False, True, False, True:
        model.train_batch([ROWS], update=update)
    np.testing.assert_allclose(twin.weight.numpy(), layer.weight.numpy(), rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in LAYERS if not name.endswith("Loss")])
def test_each_layer_is_exported(name, tmp_path):
    layer, inputs = prepared(fluid, name)
    dygraph.jit.save(layer.eval(), tmp_path, inputs)
    expected, got = layer(*inputs), dygraph.jit.load(tmp_path)(*inputs)
    assert np.array_equal(*((each[0] if isinstance(each, tuple) else each).numpy() for each in (expected, got)))


def test_the_betas_save_and_load(tmp_path):
    net, configs = Net(), proa.SaveLoadConfig()
    hidden, _ = net(ROWS)
    proa.jit.save(layer=net, model_path=tmp_path / "whole")
    configs.output_spec = [hidden]
    proa.jit.save(net, tmp_path / "part", [to_variable(ROWS)], configs)
    assert net.training and set(layers.dropout(to_variable(np.ones(50)), 0.5).tolist()) == {0, 1}
    x, whole, part = to_variable(numbers(5, 3)), proa.jit.load(tmp_path / "whole"), dygraph.jit.load(tmp_path / "part")
    assert whole(x)[1].tolist() == net.eval()(x)[1].tolist() and part(x).tolist() == net(x)[0].tolist()
    assert len(part.parameters()) == 6 and part.train()(x).tolist() == net.train()(x)[0].tolist()
    assert set(fluid.load_dygraph(tmp_path / "whole")[0]) == set(net.state_dict())
    with pytest.raises(ValueError, match="no such file"):
        dygraph.jit.load(tmp_path / "absent")


@pytest.mark.parametrize("way", ["traced", "translated"])
def test_dygraph_becomes_an_inference_model(way, tmp_path):
    net = Net().eval()
    expected = net(numbers(5, 3))[1].numpy()
    _, traced = dygraph.TracedLayer.trace(net, [to_variable(ROWS)])
    assert traced([numbers(5, 3)])[1] == expected
    (traced if way == "traced" else dygraph.ProgramTranslator()).save_inference_model(tmp_path, feed=[0], fetch=[1])
    fluid.disable_dygraph()
    executor = fluid.Executor()
    program, (name,), targets = fluid.io.load_inference_model(tmp_path, executor)
    assert executor.run(program, {name: numbers(5, 3)}, targets) == [expected]


def test_a_layer_appends_operators():
    helper = dygraph.Layer()._helper
    out = helper.create_variable_for_type_inference("float32")
    helper.append_op(type="scale", inputs={"X": to_variable(ROWS)}, outputs={"Out": out}, attrs={"scale": 2.0})
    assert np.array_equal(out.numpy(), ROWS * 2)


def test_get_program():
    program, _, (x,), (y,) = dygraph.ProgramTranslator().get_program(lambda x: layers.scale(x, 2.0), ROWS)
    assert np.array_equal(fluid.Executor().run(program, {x.name: ROWS}, [y])[0], ROWS * 2)


@pytest.mark.parametrize(("zero_copy", "expected"), [(None, [2, 6]), (False, [1, 2])])
def test_to_variable_shares_an_array_as_on_a_cpu_in_1_8(zero_copy, expected):
    x = to_variable(array := np.ones(1, np.float32), zero_copy=zero_copy)
    array *= 2
    seen = x.numpy()[0]
    x.set_value(array * 3)
    assert [seen, array[0]] == expected
