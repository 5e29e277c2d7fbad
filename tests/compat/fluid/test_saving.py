"""The files of fluid programs: variables, and models for inference."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from compat.fluid import saved_models

import proa
from proa._lib.files import variables, wire
from proa._lib.files.errors import FormatError
from proa.compat import fluid
from proa.compat.fluid import _stored_calls, dygraph, io, layers

SAMPLES = Path(saved_models.SAMPLES)
EXECUTOR = fluid.Executor()
MODELS = pytest.mark.parametrize("model", saved_models.MODELS, ids=lambda model: model.__name__)


def trainer():
    """The program of the samples: its logits, a clone for testing, and the program."""
    x, label = fluid.data("x", [None, 1, 3, 3]), fluid.data("label", [None, 1], "int64")
    logits = layers.fc(layers.batch_norm(layers.conv2d(x, 2, 2, bias_attr=False), act="relu"), 3)
    program = fluid.default_main_program()
    test = program.clone(for_test=True)
    loss = layers.mean(layers.softmax_with_cross_entropy(logits, label))
    fluid.optimizer.Adam(layers.exponential_decay(0.01, 2, 0.5, True)).minimize(loss)
    EXECUTOR.run(fluid.default_startup_program())
    return logits, test, program


def state(program):
    return {name: tensor.tolist() for name, tensor in program.state_dict().items()}


def assert_close(got, expected):
    for one, other in zip(got, expected, strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def assert_next_step(expected, weights):
    steps = {key.removeprefix("check/step4/"): array for key, array in expected.items() if "step4" in key}
    assert_close([weights[key].numpy() for key in steps], steps.values())


CHECKS = dict(np.load(SAMPLES / "paddle185_persistables.npz"))
BATCH = {"x": CHECKS["check/x"], "label": CHECKS["check/label"].reshape(-1, 1)}
LOADERS = {
    "folder": lambda p: io.load_persistables(EXECUTOR, SAMPLES / "paddle185_persistables", p),
    "file": lambda p: io.load_persistables(EXECUTOR, SAMPLES, p, "paddle185_persistables_combined.bin"),
    "load": lambda p: fluid.load(p, SAMPLES / "paddle185_persistables", EXECUTOR),
    "state": lambda p: io.set_program_state(p, io.load_program_state(SAMPLES / "paddle185_persistables")),
}


@pytest.mark.parametrize("way", LOADERS)
def test_training_goes_on_from_paddles_files(way):
    logits, test, program = trainer()
    LOADERS[way](program)
    assert_close(EXECUTOR.run(test, BATCH, [logits]), [CHECKS["check/eval_logits"]])
    EXECUTOR.run(program, BATCH)
    assert_next_step(CHECKS, program.state_dict())


def test_dygraph_goes_on_from_paddles_files():
    prefix = SAMPLES.parents[2] / "lib/files/samples/paddle185_dygraph"
    expected = np.load(f"{prefix}.pdparams.npz")
    with dygraph.guard():
        net = dygraph.Layer()
        net.conv, net.bn = dygraph.Conv2D(1, 2, 2, bias_attr=False), dygraph.BatchNorm(2, "relu")
        net.fc = dygraph.Linear(8, 3)
        optimizer = fluid.optimizer.Adam(dygraph.ExponentialDecay(0.01, 2, 0.5, True), parameter_list=net.parameters())
        for part, saved in zip((net, optimizer), fluid.load_dygraph(prefix)):
            part.set_dict(saved)
        x, label = (dygraph.to_variable(expected[f"check/{key}"]) for key in ("x", "label"))
        logits = net.fc(layers.flatten(net.bn(net.conv(x))))
        loss = layers.mean(layers.softmax_with_cross_entropy(logits, layers.reshape(label, [-1, 1])))
        loss.backward()
        optimizer.minimize(loss)
        assert_next_step(expected, net.state_dict())


ROUND_TRIPS = {
    "folder": (
        lambda p, at: io.save_persistables(EXECUTOR, at, p),
        lambda p, at: io.load_persistables(EXECUTOR, at, p),
    ),
    "file": (lambda p, at: io.save_persistables(EXECUTOR, at, p, "all"), lambda p, at: fluid.load(p, at / "all")),
    "pair": (lambda p, at: fluid.save(p, at / "run"), lambda p, at: fluid.load(p, at / "run.pdparams")),
}


@pytest.mark.parametrize("way", ROUND_TRIPS)
def test_round_trip_and_damage(way, tmp_path):
    (save, load), (*_, program) = ROUND_TRIPS[way], trainer()
    EXECUTOR.run(program, BATCH)
    save(program, tmp_path)
    saved = state(program)
    with fluid.scope_guard(fluid.Scope()):
        load(program, tmp_path)
        assert state(program) == saved
    EXECUTOR.run(program, BATCH)
    later, path = state(program), max(tmp_path.iterdir())
    whole = path.read_bytes()
    for damaged in whole[:-3], whole[:-1] + bytes([whole[-1] ^ 1]), b"":
        path.write_bytes(damaged)
        with pytest.raises(FormatError, match=path.name):
            load(program, tmp_path)
        assert state(program) == later


def test_a_pair_leaves_the_scripts_own_rate(tmp_path):
    fluid.optimizer.SGD(0.5).minimize(layers.mean(layers.fc(fluid.data("x", [None, 2]), 1)))
    EXECUTOR.run(fluid.default_startup_program())
    fluid.save(fluid.default_main_program(), tmp_path / "run")
    assert io.load_program_state(tmp_path / "run")["learning_rate_0"] == 0.5  # which 1.8 asks for
    (rate := fluid.global_scope().find_var("learning_rate_0").get_tensor()).set(np.float32([0.25]), fluid.CPUPlace())
    fluid.load(fluid.default_main_program(), tmp_path / "run")
    assert np.array(rate) == 0.25


def test_what_does_not_fit_changes_nothing(tmp_path):
    *_, program = trainer()
    before, folder = state(program), shutil.copytree(SAMPLES / "paddle185_persistables", tmp_path / "copy")
    os.replace(folder / "fc_0.b_0", folder / "fc_0.w_0")
    with pytest.raises(ValueError, match=r"no file for \['fc_0.b_0'\]"):
        io.load_params(EXECUTOR, folder)
    with pytest.raises(ValueError, match=r"fc_0.w_0.*shape \[3\]"), pytest.warns(match="fc_0.b_0"):
        fluid.load(program, folder)
    with pytest.raises(FormatError, match="holds 28 variables, and 7"):
        io.load_params(EXECUTOR, SAMPLES, filename="paddle185_persistables_combined.bin")
    assert state(program) == before


@pytest.mark.parametrize(("call", "allowed", "is_new"), [("fsync", 3, False), ("replace", 3, True)])
def test_an_interrupted_save_leaves_the_old_or_the_new(call, allowed, is_new, tmp_path, monkeypatch):
    _, test, program = trainer()
    io.save_params(EXECUTOR, tmp_path)
    old = state(test)
    EXECUTOR.run(program, BATCH)
    new, real, left = state(test), getattr(os, call), iter(range(allowed))

    def interrupted(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, call, interrupted)
        io.save_params(EXECUTOR, tmp_path)
    assert {k: v.tolist() for k, v in io.load_program_state(tmp_path).items()} == (new if is_new else old)
    io.save_params(EXECUTOR, tmp_path)
    assert sorted(os.listdir(tmp_path)) == sorted(new)


def test_names_stay_inside_the_folder(tmp_path):
    inner, outer = (layers.create_global_var([1], 2, "float32", name=name) for name in ("block/w", "../w"))
    EXECUTOR.run(fluid.default_startup_program())
    io.save_vars(EXECUTOR, tmp_path, vars=[inner])
    assert io.load_program_state(tmp_path) == {"block/w": [2]}
    with pytest.raises(FormatError, match="cannot be the name of a file"):
        io.save_vars(EXECUTOR, tmp_path / "folder", vars=[outer])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "float16", "float64"])
def test_each_dtype(dtype, tmp_path):
    arrays = {"a": np.arange(6).reshape(2, 3).astype(dtype).T, "b": np.zeros((0, 2), dtype)}
    with open(tmp_path / "all", "wb") as file:
        variables.write(file, arrays)
    assert_close(variables.read_combined(tmp_path / "all", ["a", "b"]).values(), arrays.values())


@MODELS
def test_a_model_of_paddle_1_8_predicts_the_same(model, tmp_path):
    folder, feed = SAMPLES / f"paddle185_{model.__name__}", model(fluid)[0]
    expected = np.load(f"{folder}.npz").values()
    program, names, targets = io.load_inference_model(folder, EXECUTOR)
    assert names == list(feed)
    assert_close(saved_models.predictions(EXECUTOR, program, feed, targets), expected)
    io.save_inference_model(tmp_path, names, targets, EXECUTOR, program)
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(tmp_path))
    inputs = [fluid.core.PaddleTensor(np.array(x), lod=getattr(x, "lod", list)()) for x in feed.values()]
    assert_close([tensor.as_ndarray() for tensor in predictor.run(inputs)], expected)


@MODELS
def test_a_program_is_saved_for_inference(model, tmp_path):
    executor, program, feed, targets = saved_models.built(fluid, model)
    files = ("model", "params") if saved_models.MODELS[model] else (None, None)
    io.save_inference_model(tmp_path, list(feed), targets, executor, program, *files)
    expected = saved_models.predictions(executor, program.clone(for_test=True), feed, targets)
    with fluid.scope_guard(fluid.Scope()):
        loaded, _, outputs = io.load_inference_model(tmp_path, executor, *files)
        got = saved_models.predictions(executor, loaded, feed, outputs)
    assert all(map(np.array_equal, got, expected))
    assert_close(got, np.load(SAMPLES / f"paddle185_{model.__name__}.npz").values())


def test_writes_to_variables_are_saved(tmp_path):
    x, total = fluid.data("x", [None, 2]), layers.create_tensor("float32")
    layers.sums([x, layers.increment(layers.assign(x * 2.0, total))], total)
    io.save_inference_model(tmp_path, "x", total, EXECUTOR)
    program, _, targets = io.load_inference_model(tmp_path, EXECUTOR)
    assert EXECUTOR.run(program, {"x": np.float32([[1, 2]])}, targets)[0].tolist() == [[4, 7]]


@pytest.mark.parametrize("name", ["text", "images"])
def test_a_model_of_paddle_2_6_predicts_the_same(name):
    prefix = SAMPLES / f"paddle262_{name}"
    x, *expected = np.load(f"{prefix}.npz").values()
    predictor = proa.inference.create_predictor(proa.inference.Config(f"{prefix}.pdmodel", f"{prefix}.pdiparams"))
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    assert_close([predictor.get_output_handle(key).copy_to_cpu() for key in predictor.get_output_names()], expected)
    proa.disable_static()
    layer = proa.jit.load(prefix)
    assert_close([y.numpy() for y in layer(x)], expected)
    layer.train()(x)[3].sum().backward()
    assert any(np.any(p.grad.numpy()) for p in layer.parameters() if p.grad is not None)


def test_loading_leaves_a_program_of_paddle_3_as_it_is():
    script = f"import proa; proa.jit.load({str(SAMPLES / 'paddle262_text')!r}); print(proa.in_dynamic_mode())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).startswith("True")


def test_all_that_is_lacking_is_named(tmp_path):
    graph = (SAMPLES / "paddle185_classifier/__model__").read_bytes()
    for old, new in (("lrn", "lrx"), ("prelu", "qrelu")):
        graph = graph.replace(wire.delimited(3, old), wire.delimited(3, new))
    (tmp_path / "__model__").write_bytes(graph.replace(b"ceil_mode", b"ceil_node").replace(b"exclusive", b"exclusivo"))
    with pytest.raises(NotImplementedError, match="lrx; pool2d with exclusivo=True; qrelu"):
        io.load_inference_model(tmp_path, EXECUTOR)
    (tmp_path / "__model__").write_bytes(graph[:-900])
    with pytest.raises(FormatError, match="__model__: it is cut short"):
        io.load_inference_model(tmp_path, EXECUTOR)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: layers.add_position_encoding(x, 0.5, 2.0),
        lambda x: layers.gather_tree(x.astype("int64"), layers.zeros_like(x).astype("int64")),
        lambda x: layers.reshape(doubled := x * 2, [0, 8], inplace=True) + doubled,
        lambda x: layers.reshape(x, [0, 8], inplace=True),
    ],
)
def test_rare_calls_are_saved(build, tmp_path):
    result, feed = build(fluid.data("x", [None, 2, 4])), {"x": np.arange(24, dtype="float32").reshape(3, 2, 4)}
    io.save_inference_model(tmp_path, ["x"], [result], EXECUTOR)
    program, _, fetches = io.load_inference_model(tmp_path, EXECUTOR)
    assert_close(EXECUTOR.run(program, feed, fetches), EXECUTOR.run(feed=feed, fetch_list=[result]))


def stored_signatures():
    return {name: list(inspect.signature(pair[0]).parameters) for name, pair in _stored_calls._table().items()}


def test_stored_calls_keep_their_names_and_arguments():
    """A file holds arguments by place. Add a new call to the list, and new arguments only at the end."""
    kept, now = json.loads(Path(__file__).with_name("stored_calls.json").read_text()), stored_signatures()
    assert {name: " ".join(own[: len(kept.get(name, "").split())]) for name, own in now.items()} == kept
    assert set(_stored_calls._PROBED.split()) <= set(now)


def test_load_reads_a_folder_of_variables():
    found = proa.load(SAMPLES / "paddle185_persistables", return_numpy=True)
    assert found and set(found) == {name for name in CHECKS if not name.startswith("check/")}
    for name, array in found.items():
        np.testing.assert_array_equal(array, CHECKS[name])


@pytest.mark.parametrize("combined", ["__params__", "__variables__"])
def test_parameters_of_an_earlier_save_are_not_taken(combined, tmp_path):
    x = fluid.data("x", [None, 1], "float32")
    y = layers.fc(x, 1, param_attr="w", bias_attr=False)
    EXECUTOR.run(fluid.default_startup_program())
    for value, filename in (1, combined), (2, None):
        fluid.global_scope().find_var("w").get_tensor().set(np.full((1, 1), value, "float32"), fluid.CPUPlace())
        io.save_inference_model(tmp_path, ["x"], [y], EXECUTOR, params_filename=filename)
    program, _, targets = io.load_inference_model(tmp_path, EXECUTOR)
    assert EXECUTOR.run(program, {"x": np.ones((1, 1), "float32")}, targets)[0].item() == 2


@pytest.mark.parametrize("filename", [None, "all"])
def test_a_checkpoint_without_the_scheduled_rate_loads(filename, tmp_path):
    loss = layers.mean(layers.fc(fluid.data("x", [None, 1]), 1, param_attr="w"))
    fluid.optimizer.SGD(layers.piecewise_decay([1], [0.1, 0.2])).minimize(loss)
    EXECUTOR.run(fluid.default_startup_program())
    io.save_vars(EXECUTOR, tmp_path, predicate=lambda v: v.name != "learning_rate", filename=filename)
    saved = np.array(fluid.global_scope().find_var("w").get_tensor())
    EXECUTOR.run(feed={"x": np.ones((1, 1), "float32")})
    io.load_persistables(EXECUTOR, tmp_path, filename=filename)
    np.testing.assert_array_equal(fluid.global_scope().find_var("w").get_tensor(), saved)


def test_layers_data_takes_any_dtype_as_in_1_8():
    doubled = layers.data("y", [1], dtype="int64") * 2
    for fed in np.full((1, 1), 1.5, "float32"), np.full((1, 1), 3), np.full((1, 1), 1.5, "float32"):
        assert EXECUTOR.run(feed={"y": fed}, fetch_list=[doubled])[0].item() == 2 * fed.item()


def test_a_saved_state_names_no_private_module_of_numpy(tmp_path):
    fluid.optimizer.Adam().minimize(layers.mean(layers.fc(fluid.data("x", [None, 1]), 1)))
    EXECUTOR.run(fluid.default_startup_program())
    fluid.save(fluid.default_main_program(), tmp_path / "m")
    assert not [path.name for path in tmp_path.iterdir() if b"multiarray" in path.read_bytes()]
