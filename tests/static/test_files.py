"""Saving the state of programs, and programs for inference."""

import os
import shutil

import numpy as np
import pytest

import proa
from proa import static

X = np.random.default_rng(0).normal(size=(5, 3)).astype("float32")


@pytest.fixture
def model():
    x = static.data("x", [None, 3])
    hidden = proa.nn.functional.dropout(static.nn.batch_norm(static.nn.fc(x, 4)), 0.2)
    y = static.nn.cond(x.sum() > 0, lambda: hidden * 2, lambda: hidden - 1)
    loss = (y - static.data("label", [4])).square().mean()
    proa.optimizer.Adam(0.1).minimize(loss)
    return x, hidden, y


@pytest.fixture
def step(model, run):
    return lambda: run(x=X, label=np.ones(4, "float32"))


def _state():
    return {name: tensor.numpy() for name, tensor in static.default_main_program().state_dict().items()}


def test_save_and_load_restore_every_variable(step, tmp_path):
    main = static.default_main_program()
    step()
    saved = _state()
    static.save(main, tmp_path / "net")
    assert sorted(os.listdir(tmp_path)) == ["net.pdopt", "net.pdparams"]
    np.testing.assert_equal(static.load_program_state(tmp_path / "net.pdparams"), saved)
    with static.scope_guard(static.Scope()):
        static.load(main, tmp_path / "net")
        np.testing.assert_equal(_state(), saved)
    step()
    static.set_program_state(main, static.load_program_state(tmp_path / "net"))
    np.testing.assert_equal(_state(), saved)


def test_state_that_is_missing_or_of_another_save_is_refused(step, tmp_path):
    main = static.default_main_program()
    for name in "old", "new":
        step()
        static.save(main, tmp_path / name)
    shutil.move(tmp_path / "old.pdopt", tmp_path / "new.pdopt")
    with pytest.raises(ValueError, match="saved with other parameters"):
        static.load(main, tmp_path / "new")
    with pytest.raises(ValueError, match=r"lack \[.*moment1"):
        static.load(main, tmp_path / "old")
    weight = main.all_parameters()[0]
    static.load(main, tmp_path / "old", var_list=[weight])
    np.testing.assert_equal(_state()[weight.name], static.load_program_state(tmp_path / "old")[weight.name])


@pytest.mark.parametrize("renames", [(0,), (1,), (2,), (2, 0), (2, 1), (2, 2), (1, 1)])
def test_an_interrupted_save_leaves_one_whole_state(renames, step, tmp_path, monkeypatch):
    main, replace = static.default_main_program(), os.replace
    step()
    static.save(main, tmp_path / "net")
    old = _state()
    for allowed in renames:
        left = iter(range(allowed))

        def dying(source, target, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            replace(source, target)

        step()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "replace", dying)
            static.save(main, tmp_path / "net")
        found, name = static.load_program_state(tmp_path / "net"), main.all_parameters()[0].name
        np.testing.assert_equal(found, old if np.array_equal(found[name], old[name]) else _state())
        old = found


def test_a_pair_that_the_first_release_left_half_renamed(step, tmp_path):
    for name in "net", "next":
        step()
        static.save(static.default_main_program(), tmp_path / name)
    os.replace(tmp_path / "next.pdparams", tmp_path / "net.pdparams")
    os.replace(tmp_path / "next.pdopt", tmp_path / "net.pdopt.next")
    np.testing.assert_equal(static.load_program_state(tmp_path / "net"), _state())
    static.save(static.default_main_program(), tmp_path / "net")
    assert sorted(os.listdir(tmp_path)) == ["net.pdopt", "net.pdparams"]


def test_an_inference_model_is_pruned_and_in_evaluation(model, step, run, tmp_path):
    x, hidden, y = model
    step()
    executor, test = static.Executor(), static.default_main_program().clone(for_test=True)
    static.save_inference_model(tmp_path / "net", [x], [y, hidden], executor)
    static.save_inference_model(tmp_path / "tail", [x, hidden], y, executor)
    program, feeds, fetches = static.load_inference_model(tmp_path / "net", executor)
    assert feeds == ["x"] and len(program.all_parameters()) == 6
    for batch in X[:2], -X[:2], X:
        wanted = run(y, hidden, program=test, x=batch)
        np.testing.assert_equal(executor.run(program, {"x": batch}, fetches, scope=static.Scope()), wanted)
    program, feeds, fetches = static.load_inference_model(tmp_path / "tail", executor)
    np.testing.assert_equal(executor.run(program, dict(zip(feeds, (X, wanted[1]))), fetches), wanted[:1])
    proa.disable_static()
    np.testing.assert_equal([t.numpy() for t in proa.jit.load(tmp_path / "net")(X)], wanted)


def test_a_loaded_model_shares_its_parameters_with_the_scope(tmp_path):
    x, executor, feed = static.data("x", [None, 2]), static.Executor(), {"x": np.ones((1, 2), "float32")}
    y = static.nn.fc(x, 1, weight_attr="w", bias_attr=False)
    executor.run(static.default_startup_program())

    def fill(value):
        static.global_scope().find_var("w").get_tensor().set(np.full((2, 1), value, "float32"), proa.CPUPlace())

    fill(1)
    static.save_inference_model(tmp_path / "net", [x], [y], executor)
    fill(5)
    assert executor.run(feed=feed, fetch_list=[y])[0].item() == 10
    program, _, fetches = static.load_inference_model(tmp_path / "net", executor)
    assert executor.run(feed=feed, fetch_list=[y])[0].item() == executor.run(program, feed, fetches)[0].item() == 2
    fill(7)
    assert executor.run(program, feed, fetches)[0].item() == 14


def test_training_goes_on_after_a_model_is_loaded(model, step, tmp_path):
    step()
    static.save(static.default_main_program(), tmp_path / "state")
    static.save_inference_model(tmp_path / "net", [model[0]], [model[2]], None)
    proa.seed(1)
    step()
    wanted = _state()
    static.load(static.default_main_program(), tmp_path / "state")
    static.load_inference_model(tmp_path / "net", None)
    proa.seed(1)
    step()
    np.testing.assert_equal(_state(), wanted)


def test_a_saved_layer_loads_as_a_program_in_either_mode(tmp_path):
    proa.disable_static()
    layer, executor = proa.nn.GRU(3, 2), static.Executor()
    proa.jit.save(layer, tmp_path / "net", [static.InputSpec([None, None, 3], name="words")])
    program, feeds, fetches = static.load_inference_model(tmp_path / "net", executor)
    wanted = [t.numpy() for t in layer(proa.to_tensor(X[None]))]
    assert feeds == ["words"]
    np.testing.assert_equal(executor.run(program, {"words": X[None]}, fetches), wanted)


def test_a_missing_feed_is_named(model, step, tmp_path):
    step()
    with pytest.raises(ValueError, match="need x: float32"):
        static.save_inference_model(tmp_path / "net", [], [model[2]], static.Executor())
