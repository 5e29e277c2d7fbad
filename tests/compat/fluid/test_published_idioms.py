"""What published projects do beyond the documented API."""

import collections
import importlib
import subprocess
import sys

import numpy as np
import pytest

from proa.compat import fluid
from proa.compat.fluid import layers
from proa.compat.fluid.layers import utils


def started():
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def test_calling_a_loader_gives_the_loader():
    loader = fluid.io.DataLoader.from_generator([fluid.data("x", [1])], capacity=4)
    assert loader() is loader
    loader.set_batch_generator(lambda: ([np.float32([n])] for n in range(3)), fluid.CPUPlace())

    def number(feeds):
        return np.array(feeds[0]["x"]).item()

    assert [number(feeds) for feeds in loader()] == [0, 1, 2]
    assert [number(feeds) for feeds in (next(loader()), loader.next(), next(loader()))] == [0, 1, 0]
    assert (loader.queue.size(), loader.queue.capacity()) == (0, 4)


def test_programs_share_cloned_variables():
    weight = layers.create_global_var([2], 3.0, "float32", True, name="weight")
    spare = weight.block.create_var(name="spare", dtype="float32")
    swap, restore = fluid.Program(), fluid.Program()
    with fluid.program_guard(swap):
        clone = swap.global_block()._clone_variable
        layers.assign(clone(weight), clone(spare))
        layers.assign(clone(weight) * 2, clone(weight))
    with fluid.program_guard(restore):
        clone = restore.global_block()._clone_variable
        layers.assign(clone(spare), clone(weight))
    executor = started()
    for program, expected in ((swap, [6, 6]), (restore, [3, 3])):
        executor.run(program)
        assert np.array(fluid.global_scope().find_var("weight").get_tensor()).tolist() == expected


def test_a_constant_rate_is_a_tensor_in_dygraph():
    with fluid.dygraph.guard():
        optimizer = fluid.optimizer.SGD(0.25, parameter_list=fluid.dygraph.Linear(1, 1).parameters())
        assert optimizer._global_learning_rate().numpy().tolist() == [0.25]
        optimizer.set_lr(0.5)
        assert optimizer._global_learning_rate().numpy().tolist() == [0.5]


def test_softmaxes_as_activations():
    x, ones = fluid.data("x", [None, 2], lod_level=1), fluid.initializer.Constant(1.0)
    fetched = layers.fc(x, 1, param_attr=ones, act="sequence_softmax"), layers.scale(x, act="log_softmax")
    rows = np.random.default_rng(0).random((5, 2), np.float32)
    feed = {"x": fluid.create_lod_tensor(rows, [[2, 3]], None)}
    shares, logs = started().run(feed=feed, fetch_list=fetched)
    np.testing.assert_allclose(shares[:, 0], [*softmax(rows[:2].sum(1)), *softmax(rows[2:].sum(1))], 1e-5)
    np.testing.assert_allclose(logs, np.log(softmax(rows)), 1e-5)


def test_the_softmax_of_a_loss_is_exported_without_labels(tmp_path):
    x, label = fluid.data("x", [None, 3]), fluid.data("label", [None, 1], "int64")
    _, shares = layers.softmax_with_cross_entropy(x, label, return_softmax=True)
    fluid.io.save_inference_model(tmp_path, ["x"], [shares], executor := started())
    program, _, targets = fluid.io.load_inference_model(tmp_path, executor)
    rows = np.float32([[1, 2, 4]])
    np.testing.assert_allclose(executor.run(program, {"x": rows}, targets)[0], softmax(rows), 1e-5)


def test_the_helper_of_a_layer_takes_values():
    with fluid.dygraph.guard():
        helper, rows = fluid.Layer()._helper, np.float32([[-1, 2]])
        pairs = list(helper.iter_inputs_and_params([rows, rows], fluid.ParamAttr(learning_rate=3)))
        assert [(x.numpy().tolist(), attr.learning_rate) for x, attr in pairs] == [([[-1, 2]], 3)] * 2
        assert helper.input_dtype(rows) == pairs[0][0].dtype
        assert helper.append_activation(pairs[0][0], act="relu").numpy().tolist() == [[0, 2]]


def test_nests_follow_a_replaced_is_sequence(monkeypatch):
    pair = collections.namedtuple("pair", "h c")
    nest = {"b": pair([2, 3], (4,)), "a": [[5]]}
    assert utils.flatten(nest) == [5, 2, 3, 4]
    assert utils.map_structure(lambda x, y: x + y, nest, nest) == {"b": pair([4, 6], (8,)), "a": [[10]]}
    monkeypatch.setattr(utils, "is_sequence", lambda x: isinstance(x, dict) or not isinstance(x[0], int))
    assert utils.flatten(nest) == [[5], [2, 3], (4,)]
    assert utils.map_structure(sum, nest) == {"b": pair(5, 4), "a": [5]}
    assert utils.pack_sequence_as(nest, [1, 2, 3]) == {"b": pair(2, 3), "a": [1]}
    assert utils.map_structure(sum, [2, 3]) == 5


def test_auc_counts_a_row_for_each_label():
    auc, scores = fluid.metrics.Auc("auc"), np.array([0.1, 0.6, 0.4, 0.9, 0.95])
    auc.update(np.stack([1 - scores, scores], 1), np.array([[0], [0], [1], [1]]))
    assert auc.eval() == pytest.approx(3 / 4)  # of the four pairs, one is in the wrong order


def test_crops_of_dataset_image():
    image = importlib.import_module("proa.compat.paddle.dataset.image")
    pixels = np.arange(60).reshape(4, 5, 3)
    assert image.to_chw(image.left_right_flip(image.center_crop(pixels, 2)))[0].tolist() == [[21, 18], [36, 33]]
    assert {image.random_crop(pixels, 4)[0, 0, 0] for _ in range(64)} == {0, 3}


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize(
    ("module", "check"),
    [
        ("PIL.Image", "(m.ANTIALIAS, m.LINEAR, m.CUBIC) == (1, 2, 3)"),
        ("yaml", "m.load('a: 1') == next(m.load_all('a: 1')) == {'a': 1} != m.load('a: 1', m.BaseLoader)"),
    ],
)
def test_former_names_of_libraries(module, check, is_early):
    pytest.importorskip(module)
    steps = ["from proa.compat.hook import legacy; legacy.install()", f"import {module} as m"]
    source = "\n".join([*steps[:: -1 if is_early else 1], f"assert {check}"])
    subprocess.run([sys.executable, "-c", source], check=True, timeout=60)
