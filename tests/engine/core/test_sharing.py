"""Tensors that share their elements see each other's writes, as NumPy's arrays do, at a cost that does not grow."""

import contextlib
import copy
import gc
import threading
import weakref
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import proa
from proa import nn
from proa._engine.core import mirrors, recorder


def numbers(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def into(tie):
    def tied(x):
        tie(x, y := proa.zeros([1]))
        return y

    return tied


TIES = {
    "data": into(lambda x, y: setattr(y, "data", x)),
    "set_": into(lambda x, y: y.set_(x)),
    "_share_buffer_to": into(lambda x, y: x._share_buffer_to(y)),
    "_share_data_with": into(lambda x, y: y.get_tensor()._share_data_with(x.get_tensor())),
    "Parameter": nn.Parameter,
    "Tensor": proa.Tensor,
    "from_dlpack": proa.from_dlpack,
    "a capsule": lambda x: proa.from_dlpack(proa.utils.dlpack.to_dlpack(x)),
    "as_complex": lambda x: proa.as_real(proa.as_complex(x)),
}


@pytest.mark.parametrize("name", TIES)
@pytest.mark.parametrize("part", [np.s_[:], np.s_[1:]])
def test_a_write_to_either_reaches_the_other(name, part):
    x, expected = proa.to_tensor(numbers(3, 2)), numbers(3, 2)
    y = TIES[name](x[part])
    with proa.no_grad():
        x.scale_(2.0)
        assert_array_equal(y.numpy(), 2 * expected[part])
        y[1, 0] = -1
    expected *= 2
    expected[part][1, 0] = -1
    assert_array_equal(x.numpy(), expected)


def test_parts_of_complex_numbers_are_views():
    z = proa.to_tensor([1 + 2j, 3 + 4j])
    z.real().scale_(2.0)
    z.imag()[0] = 7
    assert z.tolist() == [2 + 7j, 6 + 4j]


@pytest.mark.parametrize("twin", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_view_shares_nothing(twin):
    x = proa.ones([2, 2])
    row = x[0]
    x.scale_(3.0)
    twin(row).zero_()
    assert row.tolist() == [3, 3]


def test_views_of_a_freed_base_go_on_sharing():
    hidden = proa.to_tensor(numbers(2, 3), stop_gradient=False) * 1
    first, second, gone = hidden.detach(), hidden[1].detach(), weakref.ref(hidden)
    del hidden
    first.scale_(10.0)
    assert gone() is None and second.tolist() == [40, 50, 60]


def test_tied_weights_in_one_optimizer_get_both_updates():
    a, b = nn.Linear(2, 2, bias_attr=False), nn.Linear(2, 2, bias_attr=False)
    a.weight.set_value(numbers(2, 2))
    b.weight.data = a.weight.data
    optimizer = proa.optimizer.SGD(0.5, [a.weight, b.weight])
    for _ in range(3):
        (a(proa.ones([1, 2])) + 2 * b(proa.ones([1, 2]))).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert_array_equal(a.weight.numpy(), numbers(2, 2) - 4.5)
    assert_array_equal(b.weight.numpy(), numbers(2, 2) - 4.5)


def test_parameters_in_a_flat_buffer_train_to_the_same_bits():
    def trained(is_flat):
        proa.seed(1)
        net = nn.Sequential(nn.Conv2D(2, 3, 3), nn.Flatten(), nn.Linear(12, 2))
        flat, start = nn.utils.parameters_to_vector(net.parameters()).detach(), 0
        for param in net.parameters() if is_flat else ():
            param.data, start = flat[start : start + param.size].reshape(param.shape), start + param.size
        optimizer, x = proa.optimizer.Adam(0.1, parameters=net.parameters()), proa.randn([2, 2, 4, 4])
        for _ in range(3):
            net(x).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
        return net, flat if is_flat else nn.utils.parameters_to_vector(net.parameters())

    net, flat = trained(True)
    assert_array_equal(flat.numpy(), trained(False)[1].numpy())
    flat.zero_()
    assert not any(param.numpy().any() for param in net.parameters())


@pytest.mark.parametrize("seed", range(12))
def test_random_views_and_writes_agree_with_numpy(seed):
    rng, array = np.random.default_rng(seed), numbers(30, 24)
    pairs = [(proa.to_tensor(array), array)]
    makers = [lambda x: x[1:], lambda x: x.T, lambda x: x[:, ::-1], lambda x: x[None][0], lambda x: x[:, :-1]]
    for _ in range(60):
        tensor, array = pairs[-1 if rng.random() < 0.8 else rng.integers(len(pairs))]
        if (choice := rng.integers(8)) < len(makers):
            pairs.append((makers[choice](tensor), makers[choice](array)))
        elif choice == 5:
            pairs.append((tensor.detach(), array))
        else:
            tensor.add_(proa.to_tensor(step := numbers(array.shape[1])))
            array += step
        if len(pairs) > 3 and rng.random() < 0.3:
            del pairs[rng.integers(len(pairs) - 1)]
    for tensor, array in pairs:
        assert_array_equal(tensor.numpy(), array)


@pytest.mark.parametrize("depth", [1, 40])
def test_gradients_follow_a_write_into_views_made_before(depth):
    x, weight = proa.zeros([depth + 2]), proa.to_tensor([2.0, 3.0], stop_gradient=False)
    other, rest = x[-1], x
    for _ in range(depth):
        rest = rest[1:]
    rest.add_(weight * weight)
    assert not other.stop_gradient
    rest.multiply_(weight)
    assert_allclose(proa.grad(other, weight, retain_graph=True)[0].numpy(), [0, 27])
    x.sum().backward()
    assert_allclose(weight.grad.numpy(), [12, 27])


def rows(count):
    x = proa.zeros([count, 2])
    for row in x.unbind(0):
        row.add_(proa.ones([2]))
    return x


def chain(count):
    x = rest = proa.zeros([count, 2])
    for _ in range(count):
        rest[0].add_(proa.ones([2]))
        rest = rest[1:]
    return x


def detached(count):
    kept = [x := proa.zeros([2])]
    for _ in range(count):
        kept.append(x := x.detach().reshape([2]))
        x.add_(proa.ones([2]))
    return kept[0]


@pytest.mark.parametrize("program", [rows, chain, detached])
def test_families_and_chains_of_views_record_linear_work(program):
    def ops(count):
        with mock.patch.object(recorder, "_watcher") as counted:
            assert float(program(count).sum()) == 2 * count
        return counted.call_count

    assert ops(100) < 3 * ops(50)


def test_a_chain_far_deeper_than_the_stack():
    x = last = proa.zeros([2, 2])
    for _ in range(3001):
        last = last.T
    last[0, 1] = 5
    assert x.tolist() == [[0, 0], [5, 0]]


SHARERS = [proa.from_dlpack, lambda array: proa.Tensor(array, zero_copy=True)]


@pytest.mark.parametrize("share", SHARERS)
@pytest.mark.parametrize("width", [3, 3000])
def test_an_array_and_a_tensor_share_in_both_directions(share, width):
    array = numbers(2, width)
    x = share(array[:, ::2])
    row, before, pending = x[1], x.clone(), x + 0
    array[1, -1 if width % 2 else -2] = -5
    assert row.numpy()[-1] == -5 and before.numpy().min() == pending.numpy().min() == 1
    row.zero_()
    assert not array[1, ::2].any() and array[1, 1::2].all()


def test_the_last_write_to_an_array_counts_and_then_it_is_let_go():
    x = proa.Tensor(array := np.ones(3, np.float32), zero_copy=True)
    array[0], gone = 4, weakref.ref(array)
    del array
    assert float(x.sum()) == 6 and gone() is None


def test_a_large_array_that_never_changes_turns_read_only_for_as_long_as_it_is_shared():
    array = np.zeros(1 << 16, np.float32)
    older, x = array[:], proa.Tensor(array, zero_copy=True)
    with mock.patch.object(mirrors, "PATIENCE", 1 << 20):
        assert [x.ndim for _ in range(8)] == [1] * 8
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1
    older[0] = 1
    with pytest.raises(RuntimeError, match="changed through another view"):
        [x.ndim for _ in range(8)]
    del x
    gc.collect()
    array[0] = 2


def test_a_reader_never_sees_a_mix_of_two_steps():
    weight = nn.Parameter(proa.zeros([1 << 20]))
    optimizer, stop, seen = proa.optimizer.SGD(1.0, [weight]), threading.Event(), []

    def reading():
        while not stop.is_set():
            array = weight.numpy()
            seen.append(float(np.ptp(array)))

    with contextlib.ExitStack() as stack:
        (reader := threading.Thread(target=reading)).start()
        stack.callback(reader.join)
        stack.callback(stop.set)
        for _ in range(150):
            weight.sum().backward()
            optimizer.step()
            optimizer.clear_grad()
    assert set(seen) == {0}


def test_a_view_of_a_value_outlasts_the_next_step():
    weight = nn.Parameter(proa.to_tensor(numbers(1 << 15)))
    optimizer, seen = proa.optimizer.SGD(1.0, [weight]), []
    for _ in range(5):
        seen.append(recorder.peek(weight._value)[1:])
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert [view[0] for view in seen] == [2, 1, 0, -1, -2]


@pytest.mark.parametrize("seed", range(25))
def test_gradients_through_random_views_and_writes(seed):
    def program(weight, zeros, add, times):
        rng = np.random.default_rng(seed)
        tensors, total = [zeros if seed % 2 else weight * 1], 0
        makers = [lambda x: x[1:], lambda x: x.T, lambda x: x[:, ::-1], lambda x: x[None][0]]
        for _ in range(14):
            x, choice = tensors[rng.integers(len(tensors))], rng.integers(8)
            part = weight[: x.shape[0], : x.shape[1]]
            if choice < len(makers):
                tensors.append(makers[choice](x))
            elif choice < 6:
                (add, times)[choice - 4](x, part)
            elif choice == 6:
                x[0] = 0.5
            else:
                total = total + (x * x).sum()
        return total + sum((x * x).sum() * (1 + index) for index, x in enumerate(tensors))

    def in_numpy(weight):
        return program(weight, np.zeros((8, 8)), np.ndarray.__iadd__, np.ndarray.__imul__)

    start, direction = np.random.default_rng(1).standard_normal((2, 8, 8))
    weight = proa.to_tensor(start, stop_gradient=False)
    result = program(weight, proa.zeros([8, 8], "float64"), proa.add_, proa.multiply_) + 0 * weight.sum()
    slope = (in_numpy(start + 1e-6 * direction) - in_numpy(start - 1e-6 * direction)) / 2e-6
    assert_allclose(float(result), in_numpy(start))
    assert_allclose((proa.grad(result, weight)[0].numpy() * direction).sum(), slope, rtol=1e-6, atol=1e-6)
