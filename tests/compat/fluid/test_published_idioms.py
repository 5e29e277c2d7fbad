"""What published projects do beyond the documented API."""

import collections
import importlib
import itertools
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


def test_a_layer_is_built_before_its_first_call():
    class Lazy(fluid.Layer):
        def _build_once(self, x, scale):
            self.weight = self.create_parameter(x.shape, default_initializer=fluid.initializer.Constant(scale))

        def forward(self, x, scale):
            return x * self.weight

    with fluid.dygraph.guard():
        layer, x = Lazy(), fluid.dygraph.to_variable(np.float32([1, 2]))
        assert [layer(x, scale=scale).numpy().tolist() for scale in (3, 5)] == [[3, 6], [3, 6]]


def test_rates_are_found_by_name():
    rate = layers.linear_lr_warmup(layers.piecewise_decay([2], [1.0, 0.5]), 2, 0.0, 0.5)
    fluid.optimizer.SGD(rate).minimize(layers.mean(layers.create_parameter([1], "float32")))
    executor, seen = started(), []
    test_program = fluid.default_main_program().clone(for_test=True)
    for _ in range(3):
        executor.run()
        executor.run(test_program)
        found = map(fluid.global_scope().find_var, ("learning_rate", "learning_rate_warmup"))
        seen.append([np.array(entry.get_tensor()).item() for entry in found])
    assert seen == [[1, 0], [1, 0.25], [0.5, 0.5]]


def appended(kind, inputs, slots, **attrs):
    helper = fluid.Layer()._helper
    outputs = {slot: helper.create_variable_for_type_inference("float32") for slot in slots.split()}
    helper.append_op(kind, {slot: fluid.dygraph.to_variable(x) for slot, x in inputs.items()}, outputs, attrs)
    return [output.numpy().item() for output in outputs.values()]


def test_operators_of_taggers():
    scores, weight = np.split(np.random.default_rng(0).random((7, 2), np.float32), [3])
    tags, length = np.array([[0, 1, 0]]), np.array([3])

    def score(path):
        ends = weight[0, path[0]] + weight[1, path[-1]]
        return ends + scores[range(3), path].sum() + sum(weight[2 + a, b] for a, b in itertools.pairwise(path))

    paths = list(itertools.product((0, 1), repeat=3))
    shares = [
        softmax(scores)[range(3), path].prod()
        for path in paths
        if "".join(map(str, path)).strip("0") in ("1", "11", "111")
    ]
    with fluid.dygraph.guard():
        inputs = {"Emission": scores[None], "Transition": weight, "Label": tags, "Length": length}
        expected = np.logaddexp.reduce(list(map(score, paths))) - score(tags[0])
        assert appended("linear_chain_crf", inputs, "LogLikelihood", is_test=False) == pytest.approx([expected], 1e-5)
        inputs = {"Inference": tags, "Label": np.array([[0, 1, 2]]), "SeqLength": length}
        assert appended("chunk_eval", inputs, "Precision Recall", num_chunk_types=1, chunk_scheme="IOB") == [0.5, 1]
        inputs = {
            "Logits": scores[:, None],
            "Label": np.int32([[1]]),
            "LogitsLength": length,
            "LabelLength": length // 3,
        }
        assert appended("warpctc", inputs, "Loss", blank=0) == pytest.approx([-np.log(sum(shares))], 1e-5)


def test_a_parameter_set_through_a_property_is_saved_under_both_names():
    class Tied(fluid.Layer):
        weight = property(lambda self: self._own, lambda self, value: setattr(self, "_own", value))

    with fluid.dygraph.guard():
        layer = Tied()
        layer.weight = layer.create_parameter([1])
        assert list(layer.state_dict()) == ["_own", "weight"]
        assert len(layer.parameters()) == 1


def test_a_variable_is_created_with_an_initializer():
    block = fluid.default_startup_program().global_block()
    block.create_var("table", [2], "int32", persistable=True, initializer=fluid.initializer.Constant(7))
    started()
    assert np.array(fluid.global_scope().find_var("table").get_tensor()).tolist() == [7, 7]


@pytest.mark.parametrize("is_reset", [False, True])
def test_auc_needs_no_startup_program(is_reset):
    area, _, state = layers.auc(fluid.data("p", [None, 1]), fluid.data("y", [None, 1], "int64"))
    for variable in state * is_reset:
        entry = fluid.global_scope().var(variable.name).get_tensor()
        entry.set(np.zeros(entry._get_dims(), "int64"), fluid.CPUPlace())
    executor, labels = fluid.Executor(), np.array([[0], [1]])
    feeds = [{"p": np.float32(scores)[:, None], "y": labels} for scores in ([0.1, 0.4], [0.6, 0.9])]
    assert [executor.run(feed=feed, fetch_list=[area])[0].item() for feed in feeds] == [1, 3 / 4]


def test_filters_are_depthwise_only_with_groups():
    for groups in (None, 1):
        layers.conv2d(fluid.data("x", [1, 1, 4, 4]), 2, 3, groups=groups, bias_attr=False, use_cudnn=False)
    names = [weight.name for weight in fluid.default_main_program().all_parameters()]
    assert names == ["conv2d_0.w_0", "depthwise_conv2d_0.w_0"]


def test_trees():
    def table(rows):
        return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(np.int32(rows)))

    x, trees = fluid.data("x", [None, 1], "int64"), fluid.contrib.layers
    info = [[0, 0, 0, 1, 2], [0, 1, 0, 3, 4], [7, 1, 0, 0, 0], [8, 2, 1, 0, 0], [0, 2, 1, 0, 0]]
    below = trees.tdm_child(x, 5, 2, table(info))
    paths, nodes = table([[1, 3], [1, 4], [2, 0]]), table([[1], [2], [3], [4], [5]])
    drawn = trees.tdm_sampler(x, [1, 2], [2, 3], 3, paths, nodes, output_list=False)
    results = started().run(feed={"x": np.array([[0], [1], [2]])}, fetch_list=[*below, *drawn])
    children, is_item, samples, labels, mask = (result.tolist() for result in results)
    assert (children, is_item) == ([[[0, 0]], [[3, 4]], [[0, 0]]], [[[0, 0]], [[1, 0]], [[0, 0]]])
    assert [row[:3] + sorted(row[3:]) for row in samples] == [[1, 2, 3, 4, 5], [1, 2, 4, 3, 5], [2, 1, 0, 0, 0]]
    assert (labels, mask) == ([[1, 0, 1, 0, 0]] * 2 + [[1, 0, 0, 0, 0]], [[1] * 5] * 2 + [[1, 1, 0, 0, 0]])


def test_inputs_may_be_declared_in_dygraph():
    with fluid.dygraph.guard():
        declared = fluid.data("x", [None, 3], "int64"), layers.data("x", [3], dtype="int64")
        assert {(x.name, x.shape, x.dtype.name) for x in declared} == {("x", (-1, 3), "int64")}


def test_a_checkpoint_has_three_files(tmp_path):
    layers.create_parameter([1], "float32", "weight", default_initializer=fluid.initializer.Constant(2.0))
    executor, program = started(), fluid.default_main_program()
    fluid.save(program, tmp_path / "last")
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".pdmodel", ".pdopt", ".pdparams"]
    with fluid.scope_guard(scope := fluid.Scope()):
        fluid.load(program, tmp_path / "last.pdmodel", executor)
        assert np.array(scope.find_var("weight").get_tensor()) == [2]


@pytest.mark.parametrize("count", [1, 2])
def test_a_gru_takes_the_first_rows_of_a_larger_state(count):
    x, state = (np.random.default_rng(0).random(shape, np.float32) for shape in ((count, 6), (3, 2)))
    with fluid.dygraph.guard():
        unit, tensor = fluid.dygraph.GRUUnit(6), fluid.dygraph.to_variable
        found, expected = (unit(tensor(x), tensor(rows))[0].numpy() for rows in (state, state[:count]))
    assert found.tolist() == expected.tolist()


def test_a_variable_fetches_its_namesake():
    def doubled():
        with fluid.program_guard(program := fluid.Program()), fluid.unique_name.guard():
            return program, layers.scale(fluid.data("x", [1]), 2.0)

    (program, _), (_, other) = doubled(), doubled()
    assert started().run(program, {"x": np.float32([3])}, [other]) == [6]
