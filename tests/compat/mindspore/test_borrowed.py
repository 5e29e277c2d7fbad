"""Rare operators, and the original's helpers that programs borrow."""

import numpy as np
import pytest
from PIL import Image

import proa.compat.mindspore as ms
from proa.compat.mindspore import Parameter, Tensor, dataset, nn, ops
from proa.compat.mindspore import numpy as mnp


@pytest.mark.parametrize("order", "CF")
def test_unravel_index(order):
    flat = np.array([[22, 41], [0, 37]])
    found = mnp.unravel_index(Tensor(flat), (7, 2, 3), order)
    np.testing.assert_array_equal([each.asnumpy() for each in found], np.unravel_index(flat, (7, 2, 3), order))
    with pytest.raises(IndexError, match="42"):
        mnp.unravel_index(42, (7, 6), order)


def test_index():
    assert Tensor([[1, 2], [3, 4]]).index([Tensor([1, 0]), Tensor([0, 1])]).tolist() == [3, 2]


def test_position_sensitive_pooling():
    x = np.random.default_rng(0).normal(size=(2, 8, 6, 6)).astype("f")
    pool = ops.operations._inner_ops.PsROIPooling(2, 2, 1, 0.5, 2, 2)
    y, channels = pool(Tensor(x), Tensor([[1, 2.2, 0, 8.8, 7]]))
    bins = x[1, :, :4, 1:5].reshape(2, 2, 2, 2, 2, 2, 2).mean((4, 6))
    np.testing.assert_allclose(y.asnumpy()[0], np.einsum("cijij->cij", bins), atol=1e-6)
    assert channels.reshape(-1).tolist() == list(range(8))


def test_sparse_adam_sums_repeated_rows():
    var, m, v = (Parameter(Tensor(np.ones((3, 1), "f")), name) for name in "wmv")
    ops.FusedSparseAdam()(var, m, v, 0.9, 0.99, 0.1, 0.9, 0.99, 0.0, Tensor([[1.0], [3.0], [4.0]]), Tensor([2, 0, 2]))
    grad = np.array([[3.0], [0.0], [5.0]])
    np.testing.assert_allclose(var.asnumpy(), 1 - 0.1 * (0.9 + 0.1 * grad) / np.sqrt(0.99 + 0.01 * grad**2), 1e-5)


def test_operators_of_servers_can_be_made_but_not_called():
    push = ops.Push("Adam", [0, 1]).add_prim_attr("use_nesterov", False)
    for operator in push, ops.Pull():
        with pytest.raises(NotImplementedError, match="parameter servers"):
            operator(Tensor(1.0))


def test_helpers_of_images():
    util, pixels = dataset.vision.py_transforms_util, np.arange(27, dtype="uint8").reshape(3, 3, 3)
    image = Image.fromarray(pixels)
    np.testing.assert_array_equal(util.rotate(image, 90, 0, False, None, 0), np.rot90(pixels))
    padded = util.random_crop(image, (5, 5), 1, False, 0, "edge")
    np.testing.assert_array_equal(padded, np.pad(pixels, [(1, 1), (1, 1), (0, 0)], "edge"))


def test_other_helpers():
    assert ms.dtype.QuantDtype.UINT8.value == 107 and dataset.core.validator_helpers.INT32_MAX == 2147483647
    assert nn.wrap.cell_wrapper._VirtualDatasetCell(nn.ReLU())(Tensor([-1.0, 2.0])).tolist() == [0, 2]
    ms.common.initializer.random_normal((4000,), 1, 2, noise := ops.zeros(4000))
    assert abs(noise.asnumpy().std() - 1) < 0.05
    with pytest.raises(ValueError, match="3 axes"):
        nn.layer.conv._check_input_3d((2, 2), "Mine")
    with pytest.raises(ValueError, match="2 axes"):
        nn.layer.basic.check_dense_input_shape((2,))
    with pytest.raises(TypeError, match="list of transforms"):
        dataset.transforms.validators.check_random_transform_ops(lambda self, transforms: None)(None, [1])
