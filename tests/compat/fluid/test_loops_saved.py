"""Loops that overwrite variables and fill arrays, run, saved and loaded again."""

import numpy as np
import pytest

from proa.compat import fluid
from proa.compat.fluid import io, layers

EXECUTOR = fluid.Executor()
X = np.array([[1.0, 2.0], [3.0, -4.0]], "float32")


def counter(value):
    return layers.fill_constant([1], "int64", value)


def powers(x):
    i, steps, total = counter(0), counter(3), layers.assign(x)
    array, going = layers.create_array("float32"), layers.less_than(i, steps)
    with layers.While(going).block():
        layers.array_write(total, i, array)
        layers.assign(total * x, total)
        layers.increment(i)
        layers.less_than(i, steps, cond=going)
    joined, _ = layers.tensor_array_to_tensor(array, 0)
    outputs = [joined, total, layers.array_length(array), layers.array_read(array, counter(1))]
    return outputs, [np.concatenate([X, X**2, X**3]), X**4, [3], X**2]


def switched(x):
    chosen = layers.create_tensor("float32")
    with layers.Switch() as switch:
        with switch.case(layers.reduce_sum(x) < 0):
            layers.assign(-x, chosen)
        with switch.case(layers.reduce_max(x) > 0):
            layers.assign(x * 2, chosen)
        with switch.default():
            layers.assign(x, chosen)
    return [chosen + 1], [X * 2 + 1]


def hoisted(x):
    program, cache = fluid.default_main_program(), fluid.data("cache", [None, 2], "float32")

    def body(i, carried):
        inner, program.current_block_idx = program.current_block_idx, program.current_block().parent_idx
        layers.assign(x + 1, cache)
        program.current_block_idx = inner
        return i + 1, carried * 2

    return layers.while_loop(lambda i, _: i < 2, body, [counter(0), cache])[1:], [(X + 1) * 4]


def searched(x):
    """Each row of `x` scores the tokens 0 and 1 of one source at every step, so the best repeats the larger."""
    rows = layers.lod_reset(x, target_lod=[0, 1, 2])
    first = layers.lod_append(layers.lod_reset(layers.cast(x[:, :1] * 0, "int64"), target_lod=[0, 1, 2]), [0, 1, 2])
    i, steps = counter(0), counter(2)
    ids, scores = layers.array_write(first, i), layers.array_write(layers.lod_reset(x[:, :1] * 0, first), i)
    with layers.While(going := layers.less_than(i, steps)).block():
        before, totals = layers.array_read(ids, i), layers.array_read(scores, i)
        found = layers.beam_search(before, totals, None, layers.lod_reset(rows + totals, before), 1, end_id=9)
        layers.increment(i)
        layers.array_write(found[0], i, ids)
        layers.array_write(found[1], i, scores)
        layers.less_than(i, steps, cond=going)
    return layers.beam_search_decode(ids, scores, 1, 9), [[0, 1, 1, 0, 0, 0], [0, 2, 4, 0, 3, 6]]


@pytest.mark.parametrize("model", [powers, switched, hoisted, searched])
def test_a_saved_loop_gives_the_same_in_a_program_and_in_a_predictor(model, tmp_path):
    outputs, expected = model(fluid.data("x", [None, 2], "float32"))
    io.save_inference_model(tmp_path, ["x"], list(outputs), EXECUTOR)
    program, _, targets = io.load_inference_model(tmp_path, EXECUTOR)
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(str(tmp_path)))
    for _ in range(2):
        for found in (
            EXECUTOR.run(feed={"x": X}, fetch_list=list(outputs)),
            EXECUTOR.run(program, {"x": X}, targets),
            [tensor.as_ndarray() for tensor in predictor.run([fluid.core.PaddleTensor(X)])],
        ):
            for array, wanted in zip(found, expected, strict=True):
                np.testing.assert_array_equal(array, wanted)


def test_blocks_know_their_place():
    program, seen = fluid.default_main_program(), []
    with layers.While(counter(1) < 0).block(), layers.While(counter(1) < 0).block():
        seen += [program.current_block_idx, program.current_block().parent_idx]
    assert [*seen, program.current_block_idx, program.global_block().parent_idx] == [2, 1, 0, -1]
    assert program.clone().block(2).parent_idx == 1


def test_a_clone_for_testing_leaves_out_what_a_guard_marks():
    program = fluid.default_main_program()
    with program._lr_schedule_guard():
        layers.increment(layers.create_global_var([1], 0, "float32", True))
    assert len(program.global_block().ops) > len(program.clone(for_test=True).global_block().ops) == 0
