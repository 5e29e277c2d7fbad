"""Programs, seeds, LoD and input of the fluid dialect."""

import pickle
from unittest import mock

import numpy as np
import pytest
import recorded
from compat.fluid import foundation_cases
from compat.fluid.foundation_cases import BATCHES, CASES, numbers, regression

import proa
from proa._engine.core.trie import trie
from proa.compat import fluid
from proa.compat.fluid import layers
from proa.compat.fluid.op import Operator

RECORDED = recorded.read(foundation_cases.__file__)


def started():
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor


@pytest.mark.parametrize("name", CASES)
def test_equals_paddle_1_8(name):
    recorded.check(list(CASES[name](fluid)), RECORDED[name], 2e-4, 2e-5)


def test_a_fetched_element_converts_to_a_number():
    x = fluid.data("x", [None])
    total = layers.reduce_sum(x)
    loss, whole = started().run(feed={"x": np.float32([1, 2.5])}, fetch_list=[total, x])
    assert (loss.shape, loss[0], float(loss), int(loss), float((0 + loss) / 2)) == ((1,), 3.5, 3.5, 3, 1.75)
    assert "%.1f %r" % (loss, loss) == "3.5 array([3.5], dtype=float32)"  # noqa: UP031
    assert type(loss.mean()) is np.float32
    assert {type(each) for each in (whole, whole + loss, pickle.loads(pickle.dumps(loss)))} == {np.ndarray}
    assert started().run(feed={"x": loss}, fetch_list=[total]) == [3.5]
    with fluid.dygraph.guard():
        assert float(layers.mean(fluid.dygraph.to_variable(whole)).numpy()) == 1.75


def test_a_feed_may_lack_its_last_axes():
    doubled = layers.scale(fluid.data("x", [3, 1]), 2.0)
    assert started().run(feed={"x": np.float32([1, 2, 3])}, fetch_list=[doubled])[0].tolist() == [2, 4, 6]
    for shape in ([4], [3, 2], [3, 1, 1]):
        with pytest.raises(ValueError, match="takes the shape"):
            started().run(feed={"x": np.ones(shape, "float32")}, fetch_list=[doubled])


def test_reshape_in_place_changes_the_variable():
    x, given = fluid.data("x", [None, 4]), np.arange(-4, 4, dtype="float32").reshape(2, 4)
    x.stop_gradient = False
    hidden = x * 3
    positive = layers.reshape(hidden, [0, 2, 2], act="relu", inplace=True)
    assert hidden.shape == positive.shape == (-1, 2, 2)
    (gradient,) = fluid.gradients(layers.reduce_sum(hidden * positive), x)
    for _ in range(2):
        got = started().run(feed={"x": given}, fetch_list=[hidden, gradient])
        np.testing.assert_array_equal(got[0], 3 * given.reshape(2, 2, 2))
        np.testing.assert_array_equal(got[1], 18 * np.maximum(given, 0))


def test_seeds():
    fluid.default_startup_program().random_seed = 3
    weights = [layers.create_parameter([2, 3], "float32") for _ in range(2)]
    drawn = [layers.uniform_random([4], seed=5), layers.uniform_random([4])]
    first, second = (started().run(fetch_list=weights + drawn) for _ in range(2))
    assert [np.array_equal(a, b) for a, b in zip(first, second)] == [True, True, True, False]
    np.testing.assert_array_equal(first[0], first[1])


def test_changing_lengths_share_few_plans(monkeypatch):
    words = fluid.data("words", [None, 1], "int64", lod_level=1)
    rows = layers.fc(layers.embedding(words, [9, 4]), 3, act="relu") + 1
    loss = layers.mean(layers.sequence_pool(rows, "max")) + layers.mean(rows)
    fluid.optimizer.SGD(0.1).minimize(loss)
    executor, planned = started(), mock.Mock(side_effect=trie.plan)
    monkeypatch.setattr(type(trie), "plan", planned)
    for rows in range(17, 60):
        feed = {"words": fluid.create_random_int_lodtensor([[rows - 16, 16]], [1], None, 0, 8)}
        executor.run(feed=feed, fetch_list=[loss])
    assert 0 < planned.call_count <= 3


@pytest.mark.parametrize("name", ["switch", "places", "static_rnn", "piecewise_decay", "max"])
def test_a_step_is_one_plan(name, monkeypatch):
    from proa._engine.core.recorder import Recorder

    cuts, cut, run, counts = [], Recorder.run, fluid.Executor.run, []

    def counting(recorder, *args, **kwargs):
        cuts.append(bool(recorder.slots))
        return cut(recorder, *args, **kwargs)

    def step(*args, **kwargs):
        proa.device.synchronize()
        cuts.clear()
        results = run(*args, **kwargs)
        counts.append(sum(cuts))
        return results

    monkeypatch.setattr(Recorder, "run", counting)
    monkeypatch.setattr(fluid.Executor, "run", step)
    CASES[name](fluid)
    assert set(counts[1:]) == {1}


def test_ops_that_know_no_lod_see_the_exact_rows():
    x = fluid.data("x", [None, 2], lod_level=1)
    x.stop_gradient = False
    total = proa.cumsum(layers.square(x), 0)
    (gradient,) = fluid.gradients(total, x)
    rows = numbers(3, 2)
    results = started().run(feed={"x": fluid.create_lod_tensor(rows, [[1, 2]], None)}, fetch_list=[total, gradient])
    np.testing.assert_allclose(results, [np.cumsum(rows**2, 0), 2 * rows * [[3], [2], [1]]], rtol=1e-6)


def test_operators_by_type():
    helper = fluid.layer_helper.LayerHelper("double", act="relu")
    out = helper.create_variable_for_type_inference("float32")
    helper.append_op("scale", {"X": fluid.data("x", [None, 3])}, {"Out": out}, {"scale": 2.0})
    assert out.shape == (-1, 3)
    (result,) = started().run(feed=BATCHES[0], fetch_list=[helper.append_activation(out)])
    np.testing.assert_array_equal(result, np.maximum(2 * BATCHES[0]["x"], 0))
    Operator("fill_constant", Out="y", shape=[2], value=3.0, dtype=3).run(scope := fluid.Scope(), None)
    assert np.array(scope.find_var("y").get_tensor()).tolist() == [3, 3]
    with pytest.raises(NotImplementedError, match="fuse_relu"):
        helper.append_op("scale", {"X": out}, {"Out": out}, {"fuse_relu": True})


def test_py_func_has_gradients():
    x, out = fluid.data("x", [None, 3]), fluid.default_main_program().global_block().create_var(shape=[-1, 3])
    x.stop_gradient = False
    layers.py_func(np.sin, x, out, lambda x, grad: np.cos(x) * grad, out)
    (gradient,) = started().run(feed=BATCHES[0], fetch_list=fluid.gradients(out, x))
    np.testing.assert_array_equal(gradient, np.cos(BATCHES[0]["x"]))


def test_started_reader_ends():
    reader = layers.py_reader(2, [[-1, 1]], ["int64"])
    total = layers.reduce_sum(layers.read_file(reader))
    reader.decorate_paddle_reader(proa.batch(proa.compat.paddle.reader.firstn(lambda: zip(range(9)), 5), 3))
    executor = started()
    reader.start()
    assert [executor.run(fetch_list=[total])[0].tolist() for _ in range(2)] == [[3], [7]]
    with pytest.raises(fluid.core.EOFException):
        executor.run(fetch_list=[total])


def test_reader_decorators():
    io, count = fluid.io, lambda: range(5)
    assert list(io.xmap_readers(abs, io.buffered(io.chain(count, count), 2), 2, 3)()) == [*range(5)] * 2
    assert sorted(io.shuffle(io.multiprocess_reader([count, io.firstn(count, 1)]), 4)()) == [0, 0, 1, 2, 3, 4]
    with pytest.raises(io.ComposeNotAligned):
        list(io.compose(count, io.firstn(count, 1))())


@pytest.mark.parametrize("wrap", ["amp", "lookahead"])
def test_wrapped_optimizers_follow_the_plain_one(wrap):
    def losses(wrapper):
        with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
            proa.seed(1)
            wrapper(fluid.optimizer.SGD(layers.fill_constant([1], "float32", 0.1))).minimize(loss := regression(fluid))
            executor = started()
            return [executor.run(feed=batch, fetch_list=[loss]) for batch in BATCHES]

    wrappers = {
        "amp": lambda inner: fluid.contrib.mixed_precision.decorate(inner, init_loss_scaling=8.0),
        "lookahead": lambda inner: fluid.optimizer.LookaheadOptimizer(inner, 1.0, 2),
    }
    np.testing.assert_allclose(losses(wrappers[wrap]), losses(lambda inner: inner), rtol=2e-2)
