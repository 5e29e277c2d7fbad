import copy
import pickle
import warnings

import numpy as np
import pytest

import proa as p
from proa._lib import places


class Tagged(p.Tensor):
    pass


@pytest.mark.parametrize(
    ("data", "dtype"),
    [(1, "int64"), (1.5, "float32"), ([True], "bool"), (np.ones(2), "float64"), (np.float64(1), "float64"),
     ([np.float64(1)], "float32"), ([[p.to_tensor(1.0, "float64")]], "float64"), ([np.int32(1)], "int64"),
     ([p.to_tensor(1.0)], "float32"), (np.ones(1, "uint8"), "uint8"), (range(2), "int64")],
)  # fmt: skip
def test_dtype_of_data(data, dtype):
    assert p.to_tensor(data).dtype is getattr(p, dtype)


def test_arrays_are_copied_in_both_directions():
    array = np.ones(2)
    tensors = [p.to_tensor(array), p.Tensor(array)]
    array[:] = 0
    for x in tensors:
        np.asarray(x)[:] = 5
        assert np.from_dlpack(x).tolist() == p.from_dlpack(p.utils.dlpack.to_dlpack(x)).tolist() == [1, 1]


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float64"]
)
def test_python_numbers(dtype):
    for x in (p.to_tensor([1], dtype), p.ones([], dtype), p.to_tensor([0.0, 1.0]).astype(dtype)[1]):
        assert (x.item(), float(x), int(x), bool(x), f"{x:.1f}") == (1, 1.0, 1, True, "1.0")
        assert type(x.item()) is (bool if dtype == "bool" else int if "int" in dtype else float)


def test_sequence_protocol_and_printing():
    x = p.to_tensor([[1, 2], [3, 4]])
    assert (len(x), [row.tolist() for row in x], 3 in x, 5 in x, x.item(1, 0)) == (2, [[1, 2], [3, 4]], True, False, 3)
    assert "abc"[x[0, 0]] == "b"
    assert repr(x[0]) == "Tensor(shape=[2], dtype=int64, place=Place(cpu), stop_gradient=True,\n       [1, 2])"
    for convert in (bool, float):
        with pytest.raises(ValueError, match=r"\[2, 2\]"):
            convert(x)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_copies_keep_class_layout_and_attributes(duplicate, dtype):
    x = Tagged(p.arange(6).reshape([2, 3]).astype(dtype).T, stop_gradient=False)
    x.tag, view = [1], x[0]
    x.register_hook(lambda grad: grad)
    x.sum().backward()
    twin = duplicate(x)
    assert (type(twin), twin.tolist(), twin.tag, twin.grad, twin.stop_gradient) == (
        Tagged,
        x.tolist(),
        [1],
        None,
        False,
    )
    assert twin._value.spec is x._value.spec
    twin.zero_()
    assert view.tolist() == [0, 3]
    assert duplicate(x * 2).is_leaf


def test_older_ways_to_write():
    x = p.zeros([2])
    x.value().get_tensor().set(np.ones(2, "float32"), p.CPUPlace())
    x.data = x.data + 1
    p.assign(x * 2, x)
    assert np.array(x.get_tensor()).tolist() == [4, 4]


def test_default_dtype_and_limits():
    p.set_default_dtype("float64")
    try:
        assert {x.dtype for x in (p.to_tensor(0.1), p.ones([1]), p.rand([1]), p.arange(1.0))} == {p.float64}
    finally:
        p.set_default_dtype("float32")
    assert (p.finfo("bfloat16").eps, p.finfo(p.float16).max, p.iinfo("int8").min) == (2**-7, 65504, -128)


def test_an_absent_device_is_announced_once(monkeypatch):
    monkeypatch.setattr(places, "_has_warned", False)
    monkeypatch.delenv("PROA_STRICT_DEVICE", raising=False)
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        assert p.set_device("gpu:1") == p.ones([1]).cuda().place == p.to_tensor(1, place=p.CUDAPlace(0)).place
    assert [("gpu:1" in str(notice.message), notice.filename) for notice in notices] == [(True, __file__)]
    assert (p.get_device(), p.is_compiled_with_cuda()) == ("cpu", False)
    monkeypatch.setenv("PROA_STRICT_DEVICE", "1")
    with pytest.raises(ValueError, match="'gpu' is not available"):
        p.ones([1]).to("gpu")
    with pytest.raises(ValueError, match="'abacus' does not name a device"):
        p.set_device("abacus")


def test_every_listed_name_resolves_and_is_documented():
    for module in (p, p.tensor, p.autograd, p.device, p.linalg, p.utils):
        for name in module.__all__:
            member = getattr(module, name)
            assert not callable(member) or member.__doc__, name


def test_a_running_total_of_losses_can_still_be_indexed():
    total = p.to_tensor(1.5).numpy()
    total += p.to_tensor(2.0).numpy()
    assert total[0] == 3.5
