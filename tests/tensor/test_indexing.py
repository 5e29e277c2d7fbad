import numpy as np
import pytest

import proa as p
from proa._engine.core.recorder import state

X = np.arange(24.0).reshape(2, 3, 4)
MASK = X % 5 < 2
s = np.s_
INDICES = [
    1, -1, (), ..., None, s[:], s[1, 2, 3], s[:, 1:], s[..., ::-2], s[None, 1, ..., None, 3:0:-1], s[:, 5:], s[-9:9],
    np.int64(1), [1, 0], [], s[:, [2, 0]], s[[0, 1], :, [3, -1]], s[:, [[0], [2]], [1, 3]], s[1, [0, 2], 1:],
    s[[1], None, [2]], np.array(1), s[:, np.array(2)], MASK, MASK[..., 0], s[:, MASK[0]], s[..., MASK[0, 0]],
    s[[False, True], 1:, [0, 3]], True, False,
]  # fmt: skip


def with_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(with_tensors, index))
    return p.to_tensor(index) if isinstance(index, np.ndarray) else index


@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_reads_and_writes_match_numpy(index):
    x = p.to_tensor(X, stop_gradient=False)
    np.testing.assert_array_equal(x[with_tensors(index)].numpy(), X[index], strict=True)
    for value in (np.array(-1.0), np.random.normal(size=X[index].shape)):
        y, v, expected, kept = x.clone(), p.to_tensor(value, stop_gradient=False), X.copy(), X.copy()
        y[with_tensors(index)], expected[index], kept[index] = v, value, 0
        np.testing.assert_array_equal(y.numpy(), expected)
        dx, dv = p.grad(y, [x, v], p.to_tensor(X))
        np.testing.assert_array_equal(dx.numpy(), kept)
        np.testing.assert_array_equal(dv.numpy(), X[index] if value.ndim else X[index].sum())


def test_integers_apply_before_index_tensors():
    assert p.to_tensor(X)[0, :, [1, 2]].tolist() == X[0][:, [1, 2]].tolist()


def test_masked_writes_and_sizes_do_not_run_the_graph():
    x = p.to_tensor(X) * 2
    x[x > 10] = 0
    y = x.reshape([p.shape(x)[0], -1])
    assert y._value.data is state.recorder
    assert y.sum().item() == 30


VIEWS = [
    lambda x: x[1], lambda x: x[:, ::-2, None], lambda x: x.reshape([6, 4])[1:3], lambda x: x.T, lambda x: x.flatten(),
    lambda x: x.transpose([1, 2, 0])[0], lambda x: x.diagonal(1, 1, 2),
]  # fmt: skip


@pytest.mark.parametrize("view", VIEWS)
def test_views_share_writes_both_ways_with_right_gradients(view):
    leaf = p.to_tensor(X, stop_gradient=False)
    base = leaf.clone()
    part, places = view(base), view(X.astype(int))
    factor = np.where(np.isin(X, places), 6, 2)
    part.scale_(3)
    base.scale_(2)
    np.testing.assert_array_equal(base.numpy(), X * factor)
    np.testing.assert_array_equal(part.numpy(), places * 6)
    (base.sum() + part.sum()).backward()
    np.testing.assert_array_equal(leaf.grad.numpy(), np.where(factor == 6, 12, 2))


def test_a_change_of_shape_in_place_keeps_the_sharing():
    leaf = p.ones([2, 2], requires_grad=True)
    base = leaf.clone()
    row = base[0]
    corner = row[1:]
    row.unsqueeze_(0)
    base.t_()
    row.scale_(3)
    base.scale_(2)
    assert (base.tolist(), row.tolist(), corner.tolist()) == ([[6, 2], [6, 2]], [[6, 6]], [6])
    (base.sum() + corner.sum()).backward()
    assert leaf.grad.tolist() == [[6, 12], [2, 2]]


def test_copies_share_nothing():
    x = p.ones([2, 2])
    for copy in (x.clone(), x[[0]], x.split(1)[0], x.cast("float32"), p.to_tensor(x), p.assign(x), x.tile([1])):
        copy.zero_()
    alias = x
    alias += 1
    assert x.tolist() == [[1, 1], [1, 1]]


def test_in_place_forms():
    x = p.to_tensor([[1.0, 4.0], [9.0, 16.0]])
    assert x.sqrt_().add_(p.ones([2])).clip_(max=4).reshape_([4]).unsqueeze_(0) is x
    assert x.tolist() == [[2, 3, 4, 4]]
    assert x.detach().copy_(p.to_tensor(7)).tolist() == x.tolist() == [[7] * 4]
    tall = np.zeros((7, 3))
    filled = p.to_tensor(tall).fill_diagonal_(1, wrap=True)
    np.fill_diagonal(tall, 1, wrap=True)
    assert filled.tolist() == tall.tolist()


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (s[0, 3], IndexError, r"index 3 .*\[-3, 3\)"),
        (s[:, [0, -4]], IndexError, r"index -4 .*\[-3, 3\)"),
        (s[0, 0, 0, 0], IndexError, "too many"),
        (s[..., 0, ...], IndexError, "ellipsis"),
        (MASK[0], IndexError, r"mask of shape \[3, 4\]"),
        (1.5, IndexError, "1.5"),
        (s[[0, 1], [0, 1, 2]], ValueError, "broadcast"),
    ],
)
def test_bad_indices(index, error, message):
    x = p.to_tensor(X)
    with pytest.raises(error, match=message):
        x[index]
    with pytest.raises(error, match=message):
        x[index] = 0


def test_weights_swapped_out_through_data_can_be_swapped_back():
    weight = p.to_tensor([1.0, 2.0], stop_gradient=False)
    backup = weight.data
    weight.data = p.zeros([2])
    assert (weight.tolist(), backup.tolist()) == ([0, 0], [1, 2])
    weight.data = backup
    assert weight.tolist() == [1, 2]


@pytest.mark.parametrize("view", [lambda x: x[1], lambda x: x.T, lambda x: x.reshape([-1])[2:9][::2]])
def test_a_detached_view_of_a_parameter_shares_writes(view):
    weight, expected = p.to_tensor(X, stop_gradient=False), X.copy()
    view(weight).data.fill_(-1)
    view(expected)[...] = -1
    np.testing.assert_array_equal(weight.numpy(), expected)
    detached = view(weight).detach()
    weight.set_value(X)
    np.testing.assert_array_equal(detached.numpy(), view(X))


STRIDED = [
    *VIEWS, lambda x: x[:, 1:], lambda x: x[1:], lambda x: x[..., ::2], lambda x: x[..., 1], lambda x: x.T.T,
    lambda x: x[:, 1], lambda x: x[::-1], lambda x: x[:, :1].T, lambda x: x[..., :2].reshape([6, 2]),
]  # fmt: skip


@pytest.mark.parametrize("detached", [False, True])
@pytest.mark.parametrize("view", STRIDED)
def test_reshape_and_contiguous_copy_where_strides_could_not_serve(view, detached):
    array = view(X)
    is_flat = np.shares_memory(array.reshape(-1), array)
    for convert, shares in [
        (p.Tensor.contiguous, array.flags.c_contiguous), (p.flatten, is_flat), (p.nn.Flatten(0), is_flat),
        (lambda x: x.unsqueeze(1), True),
    ]:  # fmt: skip
        base = p.to_tensor(X, stop_gradient=False).clone()
        part = view(base).detach() if detached else view(base)
        assert part.is_contiguous() == array.flags.c_contiguous
        convert(part).fill_(-1)
        assert (base.min().item() == -1) == shares


@pytest.mark.parametrize(("index", "expected"), [(s[:], False), (s[1], True)])
def test_a_0d_index_tensor_strides_as_an_integer_does(index, expected):
    assert p.to_tensor(X)[index, p.to_tensor(1)].is_contiguous() == expected


def test_a_view_that_does_not_fill_a_shape_is_named():
    with pytest.raises(ValueError, match=r"reshape: \[3, 4\] has 12 elements"):
        p.to_tensor(X)[0].reshape([2, 12])


def test_variables_of_a_static_program_can_be_made_contiguous():
    p.enable_static()
    try:
        with p.static.program_guard(p.static.Program()):
            assert p.static.data("x", [None, 4])[:, 1:].contiguous().shape == [-1, 3]
    finally:
        p.disable_static()


def test_a_long_chain_of_views_can_be_reshaped():
    rest = p.zeros([2])
    for _ in range(1500):
        rest = rest[:]
    assert rest.reshape([1, 2]).is_contiguous()


def test_an_index_tensor_without_axes_places_the_others_as_an_integer_does():
    x, picked = p.arange(24).reshape([2, 3, 4]), p.to_tensor([1, 2])
    assert x[p.to_tensor(1), :, picked].tolist() == x[1, :, picked].tolist() == [[13, 14], [17, 18], [21, 22]]


def test_without_stride_kernels_only_a_reshape_shares():
    x = p.ones([2, 2])
    try:
        p.set_flags({"FLAGS_use_stride_kernel": False})
        x[0].zero_(), x.T.zero_(), x.reshape([4]).scale_(2.0)
    finally:
        p.set_flags({"FLAGS_use_stride_kernel": True})
    assert x.tolist() == [[2, 2], [2, 2]]


def test_what_paddle_copies():
    x = p.ones([2, 2])
    for copy in (p.tensor_split(x, 2)[0], p.as_tensor(x), p.asarray(x), x.to("float32")):
        copy.zero_()
    assert x.tolist() == [[1, 1], [1, 1]]
