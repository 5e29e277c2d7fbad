import collections
import io
import json
import random
from pathlib import Path

import numpy as np
import pytest

import proa
from proa import nn
from proa._engine.ir import dtypes
from proa._lib.files import safetensors
from proa.optimizer import lr


def through_a_file(obj, protocol=4, **options):
    proa.save(obj, file := io.BytesIO(), protocol)
    file.seek(0)
    return proa.load(file, **options)


class Config:
    def __init__(self, mean):
        self.mean = mean


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("options", [{"protocol": 2}, {"protocol": 3}, {}, {"safetensors": True}], ids=str)
def test_every_dtype_and_layout(tmp_path, options, in_memory):
    state = {dtype.name: proa.to_tensor(np.arange(6).reshape(2, 3), dtype) for dtype in dtypes.ALL}
    state |= {
        "turned": state["int32"].T,
        "filled": proa.full([3], 2.5),
        "0-d": proa.to_tensor(1),
        "": proa.ones([0, 2]),
    }
    target = io.BytesIO() if in_memory else tmp_path / "file"
    proa.save(state, target, **options)
    loaded = proa.load(io.BytesIO(target.getvalue()) if in_memory else target)
    assert list(loaded) == list(state)
    for key, tensor in state.items():
        assert (loaded[key].dtype, loaded[key].stop_gradient) == (tensor.dtype, True)
        np.testing.assert_array_equal(loaded[key].numpy(), tensor.numpy(), strict=True)


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_plain_values_keep_their_types(protocol):
    plain = [
        None, True, 2**80, -0.5, 1j, "größe", b"", b"\xff", bytearray(b"a"), (), (1, (2,)), {3}, frozenset([4]),
        collections.OrderedDict(a=1), np.float32(1.5), np.int64(3), np.str_("a"), np.dtype("int16"), proa.float16,
        np.array(["ab", "c"]), np.array([{"a": 1}, None]), np.arange(3, dtype="uint32"), ("name", np.ones(2)),
    ]  # fmt: skip
    tensor = proa.ones([2])
    loaded = through_a_file({"plain": plain, "tied": [tensor, tensor]}, protocol)
    assert repr(loaded["plain"]) == repr(plain)
    assert loaded["tied"][0] is loaded["tied"][1]
    assert loaded["tied"][0].name == tensor.name


def test_several_objects_in_one_stream():
    file = io.BytesIO()
    for obj in {"a": proa.ones([2])}, proa.zeros([1]), "last":
        proa.save(obj, file)
    file.seek(0)
    assert [proa.load(file)["a"].tolist(), proa.load(file).tolist(), proa.load(file)] == [[1, 1], [0], "last"]


def test_a_class_loads_only_when_allowed():
    with pytest.raises(ValueError, match=r"test_round_trips\.Config.*allow="):
        through_a_file(Config(1))
    assert through_a_file([Config(proa.ones([2]))], allow=[Config])[0].mean.tolist() == [1, 1]
    assert through_a_file(collections.deque([1]), allow=["collections.deque"]) == collections.deque([1])


def test_uint16_arrays_are_not_taken_for_bfloat16():
    assert through_a_file([np.array([1, 2], "uint16")])[0].tolist() == [1, 2]


def test_the_parameters_of_a_static_program():
    static = proa.static
    proa.enable_static()
    try:
        with static.program_guard(main := static.Program(), startup := static.Program()):
            layer = nn.Linear(2, 3)
        with static.scope_guard(static.Scope()):
            static.Executor().run(startup)
            entry = static.global_scope().find_var(layer.weight.name).get_tensor()
            assert through_a_file(layer.state_dict())["weight"].tolist() == np.array(entry).tolist()
            assert through_a_file(entry).tolist() == np.array(entry).tolist()
        with pytest.raises(ValueError, match="save_inference_model"):
            through_a_file(main)
    finally:
        proa.disable_static()


def test_safetensors_metadata(tmp_path):
    safetensors.write(tmp_path / "file", {}, {"graph": "größe"})
    assert safetensors.read(tmp_path / "file") == ({}, {"graph": "größe"}, True)


def test_safetensors_has_the_same_bytes_each_time(tmp_path):
    notes = dict.fromkeys("edcba", '\x00\n\x7f"\\é\u2028😀')
    tensors = {"z": np.arange(3, dtype=">i2"), "模\t": np.ones((2, 3)).T}
    safetensors.write(tmp_path / "file", tensors, notes)
    safetensors.write(memory := io.BytesIO(), tensors, notes)
    assert memory.getvalue() == (tmp_path / "file").read_bytes()
    found = safetensors.read(tmp_path / "file")
    assert list(found.metadata.items()) == list(notes.items()) and found.tensors["z"].tolist() == [0, 1, 2]


def test_safetensors_lists_tensors_as_they_lie_and_loads_them_as_they_were_given():
    state = {"z": np.ones(1, "int8"), "m": np.ones(2), "a": np.ones(3, "float32")}
    proa.save(state, memory := io.BytesIO(), safetensors=True)
    for data in memory.getvalue(), (Path(__file__).parent / "samples/proa1_ordered.safetensors").read_bytes():
        _, *entries = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).values()
        assert [entry["data_offsets"] for entry in entries] == [[0, 16], [16, 28], [28, 29]]  # MindSpore insists.
        np.testing.assert_equal(list(proa.load(io.BytesIO(data), return_numpy=True).items()), list(state.items()))


def test_optimizer_state_fits_a_rebuilt_model(tmp_path):
    def build(width=3):
        net = nn.Linear(2, width)
        return net, proa.optimizer.Adam(0.1, parameters=net.parameters())

    def train(net, optimizer, steps):
        for _ in range(steps):
            net(proa.to_tensor([[1.0, -2.0]])).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return [param.numpy().tobytes() for param in net.parameters()]

    first, second = build(), build()
    train(*first, 3)
    for saved, rebuilt, name in zip(first, second, ("a.pdparams", "a.pdopt")):
        proa.save(saved.state_dict(), tmp_path / name)
        rebuilt.set_state_dict(proa.load(tmp_path / name))
    assert train(*second, 1) == train(*first, 1)
    with pytest.raises(ValueError, match="needs float32"):
        build(4)[1].set_state_dict(proa.load(tmp_path / "a.pdopt"))


def test_a_schedule_goes_on():
    def rates(schedule, steps):
        return [(schedule(), schedule.step())[0] for _ in range(steps)]

    first, second = (lr.LinearWarmup(lr.StepDecay(0.5, 2, 0.1), 2, 0, 0.5) for _ in range(2))
    assert rates(first, 3) == [0, 0.25, 0.5]
    second.set_state_dict(through_a_file(first.state_dict()))
    assert rates(second, 4) == rates(first, 4) == pytest.approx([0.5, 0.05, 0.05, 0.005])


def test_generators_scaler_and_loader_each_go_through_a_file():
    def loader():
        return proa.io.DataLoader(np.arange(12), batch_size=2, shuffle=True)

    def rest(batches):
        return [(batch.tolist(), proa.rand([1]).item(), np.random.rand(), random.random()) for batch in batches]

    first, second = loader(), loader()
    next(epoch := iter(first))
    position, generator = through_a_file(first.state_dict()), through_a_file(proa.get_rng_state())
    expected = rest(epoch)
    second.set_state_dict(position)
    proa.set_rng_state(generator)
    assert rest(second) == expected
    saved, scaler = proa.amp.GradScaler(init_loss_scaling=8.0, incr_ratio=3.0), proa.amp.GradScaler()
    scaler.load_state_dict(through_a_file(saved.state_dict()))
    assert repr(scaler.state_dict()) == repr(saved.state_dict())
