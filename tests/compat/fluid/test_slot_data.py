"""Data sets in the slot format, and what else parameter-server scripts use when they run alone."""

import sys

import numpy as np
import pytest

from proa._lib.files.errors import FormatError
from proa.compat import fluid
from proa.compat.fluid import layers

EXECUTOR = fluid.Executor()
LINES = "2 0.5 0 3 1 0 3\n2 1 2 1 18446744073709551615\n2 3 4 2 8 9\n"


def dataset(tmp_path, text=LINES, kind="QueueDataset"):
    (tmp_path / "part").write_bytes(text.encode())
    made = fluid.DatasetFactory().create_dataset(kind)
    made.set_use_var([fluid.data("x", [None, 2], "float32"), fluid.data("ids", [None, 1], "int64", lod_level=1)])
    made.set_batch_size(2)
    made.set_filelist([tmp_path / "part"])
    return made


def batches(made):
    loader = fluid.io.DataLoader.from_dataset(made, fluid.cpu_places(1), drop_last=False)
    return [(np.array(f["x"]).tolist(), np.array(f["ids"]).ravel().tolist(), f["ids"].lod()) for (f,) in loader]


@pytest.mark.parametrize(
    "text", [LINES, "\ufeff" + LINES.replace("\n", "\r\n") + "\r\n", LINES.strip().replace("\n", "\r")]
)
def test_slots_become_rows_and_sequences(text, tmp_path):
    expected = [([[0.5, 0], [1, 2]], [1, 0, 3, -1], [[0, 3, 4]]), ([[3, 4]], [8, 9], [[0, 2]])]
    assert batches(dataset(tmp_path, text)) == expected


def test_in_memory_a_sequence_loses_its_zeros_as_in_paddle(tmp_path):
    made = dataset(tmp_path, kind="InMemoryDataset")
    with pytest.raises(RuntimeError, match="load_into_memory"):
        batches(made)
    made.load_into_memory()
    assert batches(made)[0] == ([[0.5, 0], [1, 2]], [1, 3, -1], [[0, 2, 3]])
    made.local_shuffle()
    assert made.get_memory_data_size() == 3
    assert sorted(row for batch in batches(made) for row in batch[0]) == [[0.5, 0], [1, 2], [3, 4]]


@pytest.mark.parametrize(
    "line", ["2 1 2", "2 1 2 3 1", "2 1 2 0", "1 1 1 1", "2 1 x 1 1", "2 1 2 1 1.5", "2 1 2 1 " + "9" * 30]
)
def test_a_bad_line_is_named(line, tmp_path):
    with pytest.raises(FormatError, match=r"slot '(x|ids)' in .*part, line 4"):
        batches(dataset(tmp_path, LINES + line))


def test_the_pipe_command_filters_each_file_and_may_fail(tmp_path):
    made = dataset(tmp_path, "1 2\n")
    made.set_pipe_command(f'"{sys.executable}" -S -c "print(2, input(), 1, 7)"')
    assert batches(made) == [([[1, 2]], [7], [[0, 1]])]
    made.set_pipe_command("exit 3")
    with pytest.raises(RuntimeError, match=r"failed on .*part with the status 3"):
        batches(made)


def linear(made):
    loss = layers.reduce_sum(
        layers.fc(made._variables[0], 1, param_attr=fluid.initializer.Constant(1), bias_attr=False)
    )
    return loss, fluid.default_main_program().all_parameters()[0]


def test_training_takes_a_step_for_each_batch(tmp_path, capsys):
    loss, weight = linear(made := dataset(tmp_path))
    fluid.optimizer.SGD(0.1).minimize(loss)
    transpiler = fluid.DistributeTranspiler(fluid.DistributeTranspilerConfig())
    transpiler.transpile(0, trainers=1)
    EXECUTOR.run(fluid.default_startup_program())
    EXECUTOR.train_from_dataset(transpiler.get_trainer_program(), made, None, 0, False, [loss], ["loss"], 2)
    np.testing.assert_allclose(weight.get_value().numpy().ravel(), [1 - 0.45, 1 - 0.6], 1e-6)
    assert capsys.readouterr().out.startswith("batch: [2], loss: [5.75")
    with pytest.raises(NotImplementedError, match="trainer 0 of 2"):
        transpiler.transpile(0, trainers=2)


def test_the_server_fleet_trains_alone(tmp_path):
    from proa.compat.fluid.incubate.fleet.parameter_server.distribute_transpiler import fleet

    loss, weight = linear(made := dataset(tmp_path))
    fleet.init()
    fleet.distributed_optimizer(fluid.optimizer.SGD(0.1), fluid.DistributeTranspilerConfig()).minimize(loss)
    EXECUTOR.run(fleet.startup_program)
    EXECUTOR.train_from_dataset(fleet.main_program, made)
    np.testing.assert_allclose(weight.get_value().numpy().ravel(), [0.55, 0.4], 1e-6)


def test_clip_calls_are_added_for_the_parameters_that_have_one(tmp_path):
    loss, _ = linear(dataset(tmp_path))
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(1.0))
    ((_, grad),) = fluid.clip.append_gradient_clip_ops(fluid.backward.append_backward(loss))
    EXECUTOR.run(fluid.default_startup_program())
    (found,) = EXECUTOR.run(feed={"x": np.array([[3, 4]], "float32")}, fetch_list=[grad])
    np.testing.assert_allclose(found.ravel(), [0.6, 0.8], 1e-6)


def test_a_lod_tensor_is_indexed_as_in_1_8():
    tensor = fluid.create_lod_tensor(np.array([[4, 5], [7, 8]]), [[2]], None)
    assert [np.array(row).tolist() for row in tensor] == [[[4, 5]], [[7, 8]]]
    assert np.array(tensor[-1, 0]).tolist() == [[7]]


def test_an_array_of_one_element_is_a_number_again():
    from proa.compat.fluid._old_numpy import restore_conversions

    restore_conversions()
    assert (float(np.array([1.5])), int(np.array([[2]])), "%.1f" % np.array([3.0])) == (1.5, 2, "3.0")  # noqa: UP031
    with pytest.raises(TypeError):
        float(np.array([1.0, 2.0]))
    with pytest.raises(TypeError):
        np.ndarray.anything = 1
