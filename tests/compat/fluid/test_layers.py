"""Fluid's dense, image and detection layers, its metrics and what it kept in `contrib`."""

import json
import math

import numpy as np
import pytest
import recorded
import support
from compat.fluid import layer_cases
from compat.fluid.layer_cases import CASES, run
from compat.fluid.test_foundation import started

import proa
from proa import static
from proa.compat import fluid
from proa.compat.fluid import layers
from proa.vision import ops

RECORDED = recorded.read(layer_cases.__file__)


def stored(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[:40])
def test_equals_paddle_1_8(case):
    recorded.check(run(fluid, case), RECORDED[case])


def test_no_name_is_defined_twice():
    assert sorted(layers.__all__) == sorted(set(layers.__all__))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("one_hot(i(3, 2), 3)", "last size"), ("one_hot(a([[3]]), 3)", "out of range"),
        ("pad(c(2), [1])", "two numbers"),
        ("crop(c(3), [2], [2])", "does not lie within"), ("resize_bilinear(c(1, 1, 2, 2))", "out_shape or scale"),
        ("hsigmoid(c(2, 3), i(2, 2, 1), 3, is_custom=True)", "path_table"), ("expand_as(c(2), c(3))", "no multiple"),
        ("roi_align(c(2, 1, 4, 4), boxes(4, 3))", "by image"), ("box_clip(boxes(9, 3), info(2))", "2 images"),
    ],
)  # fmt: skip
def test_bad_input(case, message):
    with pytest.raises((ValueError, IndexError), match=message):
        run(fluid, case)


def test_a_sorted_variable_passes_gradients_once_asked_to():
    x = fluid.data("x", [3])
    x.stop_gradient = False
    values, _ = layers.argsort(x)
    assert values.stop_gradient
    values.stop_gradient = False
    (gradient,) = started().run(feed={"x": np.float32([3, 1, 2])}, fetch_list=fluid.gradients(values[0] * 2, x))
    assert gradient.tolist() == [0, 2, 0]


def test_random_layers_draw_anew_and_keep_their_elements():
    grid = np.arange(40, dtype="float32").reshape(2, 4, 5)
    x = layers.assign(grid)
    made, executor = [layers.random_crop(x, [2, 3]), fluid.contrib.layers.shuffle_batch(x, seed=3)], started()
    crops, shuffles = zip(*(executor.run(fetch_list=made) for _ in range(20)))
    assert all((crop - crop[:, :1, :1] == grid[0, :2, :3]).all() for crop in crops)
    assert all((np.sort(rows.reshape(8, 5), 0) == grid.reshape(8, 5)).all() for rows in shuffles)
    assert len({crop.tobytes() for crop in crops}) > 5 and len({rows.tobytes() for rows in shuffles}) > 5


@pytest.mark.parametrize(
    ("sampler", "chances"),
    [("uniform", [0.25] * 4), ("log_uniform", np.diff(np.log([1, 2, 3, 4, 4])) / math.log(4)),
     ("custom_dist", [0.1, 0, 0.6, 0.3])],
)  # fmt: skip
def test_nce_draws_from_its_distribution(sampler, chances):
    with fluid.dygraph.guard():
        proa.seed(0)
        drawn = layers._many_classes.Noise(sampler, 4, chances).draw([4000]).numpy()
    np.testing.assert_allclose(np.bincount(drawn, minlength=4) / 4000, chances, atol=0.03)


def test_sampled_softmax_of_all_classes_picks_the_label():
    logits = np.float32([[0, 30, 0, 0], [0, 0, 30, 0]])
    loss = layers.sampled_softmax_with_cross_entropy(layers.assign(logits), fluid.data("y", [2, 1], "int64"), 4)
    right, wrong = started().run(feed={"y": np.array([[1], [0]])}, fetch_list=[loss])[0].ravel()
    assert right < 1e-6 and 29 < wrong < 32


def test_data_norm_learns_in_training_only():
    starts = {"batch_size": 1.0, "batch_square": 1.0}
    y = layers.data_norm(fluid.data("x", [None, 1]), param_attr=starts, summary_decay_rate=0.5, epsilon=0.0)
    test, executor, feed = fluid.default_main_program().clone(True), started(), {"x": np.float32([[2], [4]])}
    for program in (None, test):
        executor.run(program, feed, [y])
        assert [stored(f"dn.batch_{part}").item() for part in ("size", "sum", "square_sum")] == [1.5, 3, 10.5]


def test_detection_map_adds_up_until_reset():
    found, label, box = (fluid.data(name, [None, width], lod_level=1) for name, width in zip("flb", (6, 1, 4)))
    measure, executor = fluid.metrics.DetectionMAP(found, label, box, class_num=2), started()

    def scores(score, right):
        rows = {"f": [[1, score, 0, 0, right, 0.5]], "l": [[1]], "b": [[0, 0, 0.5, 0.5]]}
        feed = {name: fluid.create_lod_tensor(np.float32(each), [[1]], fluid.CPUPlace()) for name, each in rows.items()}
        return [each.item() for each in executor.run(feed=feed, fetch_list=measure.get_map_var())]

    assert [scores(0.9, 0.1), scores(0.8, 0.5)] == [[0, 0], [1, 0.25]]
    measure.reset(executor)
    assert scores(0.8, 0.5) == [1, 1]


def test_evaluator_adds_up_until_reset():
    guess, truth = (fluid.data(name, [None, 1], "int64", 1) for name in "gt")
    measure, executor = fluid.evaluator.EditDistance(guess, truth), started()
    for wrong in (2, 0):
        rows = {"g": [[1], [2], [3], [4 + wrong]], "t": [[1], [2], [3], [4]]}
        feed = {
            name: fluid.create_lod_tensor(np.array(each), [[2, 2]], fluid.CPUPlace()) for name, each in rows.items()
        }
        executor.run(feed=feed)
    assert [each.item() for each in measure.eval(executor)] == [0.125, 0.25]
    measure.reset(executor)
    executor.run(feed=feed)
    assert [each.item() for each in measure.eval(executor)] == [0, 0]


SCORES, LABELS = np.array([[0.5], [0.9], [0.8], [0.1], [0.7]]), np.array([[1], [1], [0], [1], [0]])


@pytest.mark.parametrize(
    ("name", "batch", "expected"),
    [
        ("Precision", (SCORES, LABELS), 1 / 3), ("Recall", (SCORES, LABELS), 1 / 3),
        ("Auc", (np.hstack([1 - SCORES, SCORES]), LABELS), 1 / 3), ("Accuracy", (np.array([0.25]), 8), [0.25]),
        ("ChunkEvaluator", (10, 6, 4), (0.4, 2 / 3, 0.5)), ("EditDistance", (np.array([[0], [3.0]]), 2), (1.5, 0.5)),
    ],
)  # fmt: skip
def test_metrics(name, batch, expected):
    measure = getattr(fluid.metrics, name)("mine")
    measure.update(*(each[::-1] + 0 if each is LABELS else each for each in batch))
    measure.reset()
    for _ in range(2):
        measure.update(*batch)
    np.testing.assert_allclose(measure.eval(), expected)
    assert str(measure) == "mine" and isinstance(measure, fluid.metrics.MetricBase)


def test_small_helpers(monkeypatch):
    average = fluid.average.WeightedAverage()
    average.add(2.0, 1)
    average.add(5.0, 2)
    assert average.eval() == 4
    for name, value in {"PMI_SIZE": "3", "PMI_RANK": "1", "PMI_FD": "9"}.items():
        monkeypatch.setenv(name, value)
    assert list(fluid.contrib.reader.distributed_batch_reader(lambda: range(8))()) == [1, 4]
    assert layers.utils.convert_to_list(3, 2, "size") == [3, 3]
    layers.relu(fluid.data("x", [None, 256]))
    assert fluid.contrib.memory_usage(fluid.default_main_program(), 10) == (10.5, 11, "KB")


def test_sizes_that_values_decide_are_declared_to_vary():
    boxes, counts = static.data("boxes", [7, 4]), static.data("counts", [1], "int32")
    levels, _, _ = ops.distribute_fpn_proposals(boxes, 2, 3, 3, 32)
    assert [tuple(each.shape) for each in (ops.nms(boxes), *levels)] == [(-1,), (-1, 4), (-1, 4)]
    assert tuple(ops.roi_align(static.data("x", [1, 7, 9, 9]), boxes, counts, 7).shape) == (7, 7, 7, 7)


def test_a_normalized_program_only_infers():
    x, weight = static.data("x", [2, 2]), np.float32([[3, 0], [0, 1]])
    y = static.nn.spectral_norm(layers.dropout(x, 0.5), power_iters=20)
    layers.mean(y * static.data("label", [2, 2]))
    program = static.normalize_program(fluid.default_main_program(), [x], [y])
    assert [op.type for op in program.global_block().ops] == ["dropout", "spectral_norm"]
    np.testing.assert_allclose(started().run(program, {"x": weight}, [y])[0], weight / 3, atol=1e-6)


def test_gradients_that_1_8_gets_wrong():
    x = np.random.RandomState(0).uniform(-1, 1, (2, 6, 1, 2))
    ignored = {"label": np.array([1, 3, 3, 0]).reshape(2, 1, 1, 2), "ignore_index": 3, "axis": 1}
    functions = [
        lambda x: layers.group_norm(x, 2), lambda x: layers.shuffle_channel(x, 2), lambda x: layers.soft_relu(x, 0.5),
        lambda x: layers.softmax_with_cross_entropy(x, **ignored | {"label": proa.to_tensor(ignored["label"])}),
        lambda x: layers.prroi_pool(x[:1], x[1:, :4, 0, 0] * 0.3 + proa.to_tensor(np.array([0.0, 0, 1, 1]))),
        lambda x: layers.deformable_roi_pooling(x.reshape([1, 1, 4, 6]), box, x[:1, :2], pooled_width=2),
    ]  # fmt: skip

    def loss(function, x):
        return proa.cumsum(function(x).flatten()).sin().sum()

    with fluid.dygraph.guard():
        box = proa.to_tensor(np.array([[1.0, 1, 4, 2]]))
        for function in functions:
            loss(function, leaf := proa.to_tensor(x, stop_gradient=False)).backward()
            expected = support.differences(lambda at, f=function: loss(f, proa.to_tensor(at)).item(), x)
            support.assert_close(leaf.gradient(), expected, 1e-6)


def test_position_sensitive_bins_have_channels_of_their_own():
    with fluid.dygraph.guard():
        x, box = proa.arange(8.0).reshape([1, 8, 1, 1]).tile([1, 1, 5, 5]), proa.to_tensor([[1.0, 1, 3, 3]])
        pooled = layers.deformable_roi_pooling(x, box, None, True, 1.0, [2, 2], 2, 2, position_sensitive=True)
        assert pooled.numpy().ravel().tolist() == list(range(8))


def test_profiler_writes_a_trace(tmp_path):
    y, executor = layers.relu(fluid.data("x", [2])), started()
    with fluid.profiler.profiler("CPU", "total", str(tmp_path / "trace")):
        fluid.profiler.reset_profiler()
        executor.run(feed={"x": np.float32([1, 2])}, fetch_list=[y])
    assert "traceEvents" in json.loads((tmp_path / "trace").read_text())
