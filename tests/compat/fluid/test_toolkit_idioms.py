"""What the toolkits of Paddle 1.8 take from the framework's inside."""

import importlib
import struct

import numpy as np
import pytest

from proa.compat import fluid
from proa.compat.fluid import core, layers

VarType = importlib.import_module("proa.compat.fluid.proto.framework_pb2").VarType


def started():
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor


def value(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def cast_into(target, source, program):
    attrs = {"in_dtype": source.dtype, "out_dtype": target.dtype}
    program.global_block().append_op("cast", {"X": source}, {"Out": target}, attrs)


def test_a_script_reads_the_shape_of_a_saved_variable(tmp_path):
    layers.create_parameter([3, 200], "float32", name="w")
    fluid.io.save_params(started(), str(tmp_path))
    data = (tmp_path / "w").read_bytes()
    (size,), told = struct.unpack_from("<i", data, 16), VarType.TensorDesc()
    told.ParseFromString(data[20 : 20 + size])
    assert (told.data_type, told.dims) == (5, [3, 200])
    assert told.SerializeToString() == bytes([8, 5, 16, 3, 16, 200, 1])
    assert told.data_type == core.VarDesc.VarType.FP32 == VarType.FP32 != core.VarDesc.VarType.FP64
    assert (VarType.INT64, VarType.UINT8, VarType.LOD_TENSOR) == (3, 20, core.VarDesc.VarType.LOD_TENSOR)


def test_a_master_copy_gathers_steps_that_float16_would_lose():
    main, startup = fluid.default_main_program(), fluid.default_startup_program()
    half = layers.create_parameter([2], "float16", name="w", default_initializer=fluid.initializer.Constant(1.0))
    loss = layers.reduce_sum(layers.cast(half, "float32"))
    optimizer = fluid.optimizer.SGD(2.0**-13)
    ((_, grad),) = optimizer.backward(loss)
    earlier, main._current_role = main._current_role, core.op_proto_and_checker_maker.OpRole.Backward
    master = fluid.framework.Parameter(
        block=main.global_block(), shape=half.shape, dtype=core.VarDesc.VarType.FP32, type=half.type, name="master",
        lod_level=half.lod_level, stop_gradient=half.stop_gradient, trainable=half.trainable,
        optimize_attr={"learning_rate": 0.5}, regularizer=half.regularizer, error_clip=half.error_clip,
        gradient_clip_attr=half.gradient_clip_attr,
    )  # fmt: skip
    cast_into(startup.global_block()._clone_variable(master), startup.global_block().var("w"), startup)
    optimizer.apply_gradients([(master, layers.cast(grad, "float32"))])
    cast_into(half, master, main)
    main._current_role = earlier
    executor = started()
    for _ in range(9):
        executor.run(main)
    assert value("master").tolist() == [1 - 9 * 2.0**-14] * 2
    assert value("w").dtype == np.float16 and value("w").tolist() == [1 - 2.0**-11] * 2
    assert isinstance(master, fluid.framework.Parameter) and isinstance(half, fluid.framework.Parameter)
    assert not isinstance(loss, fluid.framework.Parameter)


def test_fed_gradients_are_applied_after_another_program_has_trained_something_else():
    one = fluid.initializer.Constant(1.0)
    fixed, free = (layers.create_parameter([1], "float32", name=name, default_initializer=one) for name in "ab")
    applying = fluid.default_main_program().clone()
    fluid.optimizer.SGD(0.0).minimize(fixed * free, parameter_list=[free])
    with fluid.program_guard(applying):
        fluid.optimizer.SGD(0.5).apply_gradients([(fixed, fluid.data("g", [1]))])
    executor = started()
    for _ in range(3):
        executor.run(applying, {"g": np.float32([2])})
        executor.run()
    assert value("a") == -2


def test_a_clone_for_testing_drops_what_was_added_in_a_training_role():
    main, roles = fluid.default_main_program(), core.op_proto_and_checker_maker.OpRole
    count = layers.create_global_var([1], 0.0, "float32", True, name="count")
    for role, step in ((roles.Backward, 1), (roles.Optimize, 10), (roles.Forward, 100)):
        main._current_role = role
        layers.assign(count + step, count)
    executor = started()
    executor.run(main.clone(for_test=True))
    assert value("count") == 100
    executor.run(main)
    assert value("count") == 211


def test_a_declared_parameter_refuses_what_it_cannot_be():
    block = fluid.default_main_program().global_block()
    with pytest.raises(NotImplementedError, match="LoD"):
        fluid.framework.Parameter(block, [2], "float32", lod_level=1)
    with pytest.raises(ValueError, match="every size"):
        fluid.framework.Parameter(block, [-1], "float32")


def test_a_global_variable_that_is_not_persistable_carries_sequences_out_of_a_branch(tmp_path):
    x, flag = fluid.data("x", [None, 1], lod_level=1), fluid.data("flag", [1], "bool")
    out = layers.create_global_var([1], 7.0, "float32", name="out")

    def writing(factor):
        return lambda: [layers.assign(x * factor, out), None][1]

    layers.cond(flag, writing(2), writing(3))
    executor, rows = started(), fluid.create_lod_tensor(np.float32([[1], [2], [3]]), [[2, 1]], fluid.CPUPlace())
    fluid.io.save_inference_model(str(tmp_path), ["x", "flag"], [out], executor)
    loaded, _, fetches = fluid.io.load_inference_model(str(tmp_path), executor)
    for program, fetch in ((None, [out]), (loaded, fetches)):
        for taken, factor in ((True, 2), (False, 3)):
            (got,) = executor.run(program, {"x": rows, "flag": np.array([taken])}, fetch, return_numpy=False)
            assert (got.lod(), np.array(got).ravel().tolist()) == ([[0, 2, 3]], [factor, 2 * factor, 3 * factor])
    assert value("out") == 7
    with pytest.raises(ValueError, match="makes unwritten"):
        executor.run(fetch_list=[layers.create_global_var([1], 7.0, "float32", name="unwritten") + 1])


def test_descriptions(tmp_path):
    weight, main = layers.create_parameter([2], "float32", name="w"), fluid.default_main_program()
    started()
    fluid.save(main, str(tmp_path / "model"))
    assert main.desc.serialize_to_string() == (tmp_path / "model.pdmodel").read_bytes()
    assert (weight.desc.name(), weight.desc.type(), weight.desc.shape()) == ("w", core.VarDesc.VarType.LOD_TENSOR, [2])
    with pytest.raises(AttributeError, match=r"desc\.block is not supported"):
        main.desc.block(0)


def test_replacing_the_helpers_parameters_is_refused():
    base = importlib.import_module("proa.compat.fluid.layer_helper_base").LayerHelperBase
    assert base("mine", "mine").create_parameter(None, [2], "float32").name == "mine.w_0"
    with pytest.raises(NotImplementedError, match="create_parameter"):
        base.create_parameter = lambda *args: None


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_labels_are_resized_exactly(dtype):
    labels, x = (
        np.iinfo(dtype).max - np.arange(9, dtype=dtype).reshape(1, 1, 3, 3),
        fluid.data("x", [1, 1, 3, 3], dtype),
    )
    (got,) = started().run(feed={"x": labels}, fetch_list=[layers.resize_nearest(x, [2, 4])])
    np.testing.assert_array_equal(got, labels[:, :, [0, 2]][..., [0, 1, 1, 2]], strict=True)
    with pytest.raises(TypeError, match="BILINEAR"):
        layers.resize_bilinear(x, [2, 4])


def test_a_native_predictor_runs_on_buffers(tmp_path):
    x = fluid.data("x", [None, 2])
    fluid.io.save_inference_model(str(tmp_path), ["x"], [x * 2], started())
    config, given = core.NativeConfig(), core.PaddleTensor()
    config.model_dir = str(tmp_path)
    given.name, given.shape, given.dtype = "x", [2, 2], core.PaddleDType.FLOAT32
    given.data = core.PaddleBuf([1.0, 2.0, 3.0, 4.5])
    (result,) = core.create_paddle_predictor(config).run([given])
    assert (result.shape, result.data.float_data(), result.data.length()) == ([2, 2], [2, 4, 6, 9], 16)


def test_click_metrics_add_up_over_runs():
    contrib = importlib.import_module("proa.compat.fluid.contrib")
    totals = contrib.layers.ctr_metric_bundle(fluid.data("p", [None, 1]), fluid.data("y", [None, 1]))
    p, y, executor = np.float32([[0.2], [0.9], [0.4]]), np.float32([[1], [1], [0]]), started()
    for rows in (slice(2), slice(2, 3)):
        got = executor.run(feed={"p": p[rows], "y": y[rows]}, fetch_list=totals)
    wanted = [((p - y) ** 2).sum(), abs(p - y).sum(), p.sum(), (1 / (1 + np.exp(-p))).sum(), 2, 3]
    np.testing.assert_allclose(np.ravel(got), wanted, rtol=1e-6)


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("options", [{}, {"dim": 1, "name": "halves"}])
def test_split_declares_its_parts(is_computed, options):
    x, first = fluid.data("x", [2, 5]), layers.fill_constant([1], "int32", 2) if is_computed else 2
    parts = layers.split(x, [first, 3], **options)
    assert parts[0].shape[0] == 2 and parts[1].shape == (2, 3)
    given = np.arange(10, dtype="float32").reshape(2, 5)
    np.testing.assert_array_equal(started().run(feed={"x": given}, fetch_list=parts)[1], given[:, 2:])
