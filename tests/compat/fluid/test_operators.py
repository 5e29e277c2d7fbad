"""Operators, broadcasts, ties and kinks, and the rules that follow the names which a program calls."""

import json
from pathlib import Path

import numpy as np
import pytest
from compat.fluid.operator_cases import CASES, floats, outcome

import proa
from proa._engine import release as _release
from proa.compat import fluid
from proa.compat.fluid import dygraph, layers
from proa.compat.fluid.dygraph import to_variable

RECORDED = json.loads(Path(__file__).with_name("operator_cases.json").read_text())
STOPS = "--as paddle==1.8.*--as paddle==2.4"


@pytest.fixture
def follow(monkeypatch):
    def choose(ground, release):
        monkeypatch.setitem(_release._chosen, "paddle", release)
        monkeypatch.setitem(_release._grounds, "paddle", ground)

    return choose


def run(fetch, **feed):
    return fluid.Executor(fluid.CPUPlace()).run(feed=feed, fetch_list=[fetch])[0].tolist()


@pytest.mark.parametrize("name", RECORDED)
def test_equals_paddle_1_8(name):
    dtype, *arrays = RECORDED[name]
    found = [each for each in outcome(fluid, *CASES[name]) if each is not None]
    assert str(found[0].dtype) == dtype
    for got, expected in zip(found, arrays, strict=True):
        assert got.shape == np.shape(expected)
        np.testing.assert_allclose(got.astype(float), expected, rtol=1e-4, atol=1e-5)


def test_shapes_that_1_8_refuses_meet_at_the_last_axes():
    x, y = fluid.data("x", [None, 2, 3, 1]), fluid.data("y", [None, 3, 1])
    assert np.shape(run(x * y, x=np.ones((1, 2, 3, 1), "float32"), y=np.ones((2, 3, 1), "float32"))) == (1, 2, 3, 1)


def test_an_export_keeps_the_operators_of_1_8(tmp_path, follow):
    x, y = fluid.data("x", [None, 2], "int64"), fluid.data("y", [None], "float32")
    executor = fluid.Executor(fluid.CPUPlace())
    fluid.io.save_inference_model(str(tmp_path), ["x", "y"], [x / y, x > y, x * 2], executor)
    follow("mixed", (2, 4, 0))
    program, _, fetches = fluid.io.load_inference_model(str(tmp_path), executor)
    found = executor.run(program, {"x": np.array([[-7, 3], [3, 9]]), "y": floats(2.5, 4)}, fetches)
    assert [each.tolist() for each in found] == [[[-3, 1], [0, 2]], [[0, 1], [0, 1]], [[-14, 6], [6, 18]]]


def test_both_eras_stop_only_where_an_operator_differs(follow):
    follow("mixed", (2, 4, 0))
    x, mask, ids = fluid.data("x", [None, 2]), fluid.data("mask", [None]), fluid.data("ids", [None], "int64")
    for differs in lambda: x * mask, lambda: ids / 2, lambda: ids < 2.5:
        with pytest.raises(RuntimeError, match=STOPS):
            differs()
    assert run(mask * ids / 2, mask=floats(3), ids=np.array([3])) == [4.5]
    remainder = ids % 3
    assert run(remainder, ids=np.array([7])) == [1]
    with pytest.raises(RuntimeError, match=STOPS):
        run(remainder, ids=np.array([-7]))


@pytest.mark.parametrize("wrap", [dygraph.declarative, dygraph.dygraph_to_static_func, proa.jit.to_static])
def test_a_branch_that_paddle_would_rewrite_is_refused(wrap):
    def magnitude(x):
        return x if x > 0 else -x

    with pytest.raises(RuntimeError, match="has no value"):
        wrap(magnitude)(x := fluid.data("x", [1]))
    assert x


def test_a_variable_has_no_truth_in_paddle_3(follow):
    follow("names", (3, 3, 1))
    with pytest.raises(RuntimeError, match="has no value"):
        bool(fluid.data("x", [1]))


def test_topk_passes_a_gradient_once_asked():
    with dygraph.guard():
        x = to_variable(floats(1, 3, 2))
        x.stop_gradient = False
        values, _ = layers.topk(x, 2)
        values.stop_gradient = False
        layers.reduce_sum(values).backward()
        assert x.gradient().tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("ground", "release", "layer", "optimizer", "expected"),
    [
        ("certain", (1, 8, 5), proa.nn, None, 1),
        ("certain", (2, 4, 0), dygraph, fluid.optimizer, 11),
        ("names", (1, 8, 5), dygraph, fluid.optimizer, 1),
        ("names", (1, 8, 5), proa.nn, None, 11),
        ("names", (1, 8, 5), proa.nn, fluid.optimizer, None),
        ("names", (2, 4, 0), dygraph, None, 11),
        ("mixed", (2, 4, 0), proa.nn, None, 11),
        ("mixed", (2, 4, 0), dygraph, None, None),
    ],
)
def test_a_second_backward_pass(follow, ground, release, layer, optimizer, expected):
    follow(ground, release)
    with dygraph.guard():
        net = layer.Linear(1, 1)
        if optimizer:
            optimizer.SGD(1.0, net.parameters())
        for _ in range(2):  # With nothing to add to, the releases agree.
            net.clear_gradients()
            net(to_variable(floats([10]))).backward()
        loss = net(to_variable(floats([1])))
        if expected is None:
            with pytest.raises(RuntimeError, match=STOPS):
                loss.backward()
        else:
            loss.backward()
        assert net.weight.gradient().item() == (expected or 10)


@pytest.mark.parametrize(("trains", "expected"), [(True, 1), (False, 11)])
def test_what_was_evaluated_is_a_constant_in_training(trains, expected):
    with dygraph.guard():
        net = dygraph.Linear(1, 1)
        net.eval()
        target = net(to_variable(floats([10])))
        if trains:
            net.train()
        (net(to_variable(floats([1]))) + target).backward()
        assert net.weight.gradient().item() == expected


def test_statistics_across_places_are_refused():
    loss = layers.mean(layers.batch_norm(fluid.data("x", [None, 2])))
    fluid.optimizer.SGD(0.1).minimize(loss)
    strategy, program = fluid.BuildStrategy(), fluid.CompiledProgram(fluid.default_main_program())
    strategy.sync_batch_norm = True
    program.with_data_parallel(loss.name, strategy, places=fluid.cpu_places(1))
    with pytest.raises(NotImplementedError, match="sync_batch_norm"):
        program.with_data_parallel(loss.name, strategy, places=fluid.cpu_places(2))


def test_dropout_follows_a_layer_of_paddle_2(follow):
    follow("names", (2, 4, 0))
    with dygraph.guard():
        net = proa.nn.ReLU().eval()
        assert layers.dropout(net(proa.ones([2])), 0.25).tolist() == [0.75, 0.75]
