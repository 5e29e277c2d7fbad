import copy
import pickle

import numpy as np
import pytest

import proa
import proa.compat.mindspore as ms
from proa.compat.mindspore import Parameter, Tensor, ops
from proa.compat.mindspore.common import initializer as init


def whole():
    return Tensor([1, 2], ms.int32)


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda: Tensor(1.5), ms.float32),
        (lambda: Tensor([1, 2]), ms.int64),
        (lambda: Tensor(np.ones(2)), ms.float64),
        (lambda: Tensor(np.ones(2, np.uint16)), ms.int32),
        (lambda: whole() + 1, ms.int32),
        (lambda: whole() + Tensor(1), ms.int64),
        (lambda: whole() * 1.5, ms.float32),
        (lambda: whole() / whole(), ms.float32),
        (lambda: whole() + Tensor([1.0], ms.float16), ms.float16),
        (lambda: Tensor([1.0], ms.float16) + Tensor(1.0), ms.float32),
        (lambda: ops.ReduceSum()(whole()), ms.int32),
    ],
)
def test_dtypes(make, dtype):
    assert make().dtype is dtype


def test_integers_divide_to_integers_in_2_0(release_2_0):
    assert (Tensor([7, -7]) / Tensor([2, 2])).tolist() == [3, -3]


def test_printing():
    assert repr(Tensor(1.5)) == "Tensor(shape=[], dtype=Float32, value= 1.5)"
    assert repr(Tensor([1, 2])) == "Tensor(shape=[2], dtype=Int64, value= [1, 2])"
    assert (
        repr(Tensor([[1, 2.5]])) == "Tensor(shape=[1, 2], dtype=Float32, value=\n[[ 1.00000000e+00,  2.50000000e+00]])"
    )
    assert str(Tensor([1, 2.5])) == "[1.  2.5]"
    assert str(Parameter([1.0], "w")) == "Parameter (name=w, shape=(1,), dtype=Float32, requires_grad=True)"


@pytest.mark.parametrize(
    "index", [1, (0, slice(None), [0, 1]), (..., None, -1), ([1, 0], [0, 2]), (slice(None), 1, [0])]
)
def test_indexing_is_numpys(index):
    array = np.arange(24.0).reshape(2, 3, 4)
    x = Tensor(array)
    np.testing.assert_array_equal(x[index].asnumpy(), array[index], strict=True)
    x[index] = array[index] = -1
    np.testing.assert_array_equal(x.asnumpy(), array)


@pytest.mark.parametrize(("call", "expected"), [(lambda f: f, 1), (ms.jit, 0)])
def test_slices_share_writes_except_in_compiled_code(call, expected):
    def written():
        x = ops.zeros((2, 2))
        row = x[0]
        row[1] = 1
        return x[0, 1], row[1]

    assert [each.item() for each in call(written)()] == [expected, 1]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p)), Parameter.clone])
def test_a_copied_parameter_is_independent(duplicate):
    p = Parameter([1.0, 2.0], "w", requires_grad=False)
    twin, before, cast = duplicate(p), p.value(), ops.cast(p, ms.float32)
    ops.assign_add(p, 1)
    assert (twin.name, twin.requires_grad, p.tolist()) == ("w", False, [2, 3])
    assert twin.tolist() == before.tolist() == cast.tolist() == [1, 2]
    with pytest.raises(ValueError, match="has the shape"):
        p.set_data(Tensor([1.0, 2.0, 3.0]))


@pytest.mark.parametrize(
    ("how", "spread"),
    [
        ("normal", 0.01),
        ("XavierUniform", (2 / 300) ** 0.5),
        ("he_normal", (2 / 200) ** 0.5),
        (init.HeUniform(5**0.5), (1 / 600) ** 0.5),
        (init.TruncatedNormal(1), 0.8796),
        (init.VarianceScaling(2.0, "fan_out"), 0.02**0.5),
        (init.Orthogonal(), 200**-0.5),
    ],
)
def test_initializers(how, spread):
    assert init.initializer(how, [100, 200]).asnumpy().std() == pytest.approx(spread, rel=0.02)


def test_paddles_tensor_is_left_alone():
    x = proa.to_tensor([1.0], "float16")
    assert (x.shape, (x + proa.to_tensor(1.0)).dtype, hasattr(x, "asnumpy")) == ([1], proa.float16, False)


def test_context(monkeypatch):
    monkeypatch.setattr("proa._lib.places._has_warned", False)
    with pytest.warns(UserWarning, match="ascend") as notices:
        ms.set_context(device_target="Ascend")
        ms.set_device("GPU")
    assert (len(notices), ms.get_context("device_target")) == (1, "GPU")
    with pytest.raises(ValueError, match="no_such"):
        ms.set_context(no_such=1)


def test_maps_choose_by_type():
    scale = ops.MultitypeFuncGraph("scale")
    scale.register("Number", "Tensor")(lambda factor, x: x * factor)
    scale.register("Number", "Number")(lambda factor, x: -x)
    first, (second, third) = ops.HyperMap()(ops.partial(scale, 2), (Tensor(1.0), (5, Tensor(3.0))))
    assert (first.item(), second, third.item()) == (2, -5, 6)


def test_clipping():
    assert [x.item() for x in ops.clip_by_global_norm((Tensor(3.0), Tensor([4.0])))] == pytest.approx([0.6, 0.8])
    assert ms.grad(lambda x: ops.clip_by_value(x, 0, 1))(Tensor([0, 0.5, 2])).tolist() == [0.5, 1, 0]


def test_strides_are_bytes():
    assert ms.ops.ones((2, 3, 5)).strides == np.ones((2, 3, 5), "float32").strides
