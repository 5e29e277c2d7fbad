"""The spellings and shapes of older and newer releases."""

import copy
import importlib
import pickle

import numpy as np
import pytest

import proa as p
from proa._engine import release


@pytest.fixture
def old(monkeypatch):
    monkeypatch.setitem(release._stated, "paddle", (2, 4, 0))


def test_a_shape_serves_as_list_tuple_and_size():
    x, sizes = p.zeros([2, 3, 4]), [1]
    assert x.shape == (2, 3, 4) == x.size() == [2, 3, 4]
    assert x.shape != (2, 3)
    assert (x.shape[1:].numel(), x.size(-1), x.size + 1, isinstance(x.shape, p.Size)) == (12, 4, 25, True)
    assert (1,) + x.shape[:1] + (5,) == [1, 2, 5]  # noqa: RUF005
    same = sizes
    sizes += x.shape
    assert same == [1, 2, 3, 4]
    assert pickle.loads(pickle.dumps([x.shape, x.size])) == [x.shape, 24]
    assert copy.deepcopy(x.shape) == [2, 3, 4]
    assert x.reshape([x.size]).stride() == [1]


def test_what_a_tensor_gives_can_be_saved(tmp_path):
    x, path = p.ones([2, 3]), str(tmp_path / "state")
    p.save({"shape": x.shape, "size": x.size, "loss": x.sum().numpy()}, path)
    assert p.load(path, return_numpy=True) == {"shape": x.shape, "size": 6, "loss": 6}


def test_a_loss_can_be_indexed():
    loss = p.ones([3]).sum()
    array = loss.numpy()
    assert (array[0], loss[0].item(), array.shape, repr(array)) == (3, 3, (), repr(np.array(3, "float32")))
    assert type(pickle.loads(pickle.dumps(array))) is type(np.asarray(loss)) is np.ndarray
    assert type(array * 2) is type(np.array(3, "float32") * 2)
    for indexed in (array, loss):
        with pytest.raises(IndexError):
            indexed[1]


def test_tensors_are_keys_by_identity():
    x, y = p.ones([2]), p.ones([2])
    table = copy.deepcopy({x: 1, y: 2})
    assert sorted(table.values()) == [1, 2]
    assert x not in table


SHAPES = {
    "mean": (lambda x: x.mean(), [1]),
    "sum of a vector": (lambda x: p.sum(x[0], axis=0), [1]),
    "sum of an axis": (lambda x: x.sum(0), [3]),
    "argmax": (lambda x: x.argmax(), [1]),
    "element": (lambda x: x[0, 1], [1]),
    "size": (lambda x: p.shape(x)[0], [1]),
    "index of one element": (lambda x: x[x[:, 0].argmax()], [3]),
    "number": (lambda x: p.to_tensor(1.0), [1]),
    "stacked": (lambda x: p.stack([x.max(), x.min()]), [2, 1]),
    "built on reductions": (lambda x: x.histogram(4), [4]),
}


@pytest.mark.parametrize(("function", "shape"), SHAPES.values(), ids=SHAPES)
def test_shapes_before_tensors_without_axes(old, function, shape):
    assert function(p.rand([2, 3])).shape == shape


def test_old_shapes_keep_gradients_and_end_with_the_release(old, monkeypatch):
    x = p.ones([4], requires_grad=True)
    x.mean().backward()
    assert x.grad.tolist() == [0.25] * 4
    monkeypatch.undo()
    assert x.mean().shape == []


def test_old_shapes_do_not_depend_on_who_calls(old):
    x = p.ones([4])
    results = [p.mean(x), x.apply(p.mean), *map(p.mean, [x]), *p.utils.map_structure(p.mean, [x]), next(iter(x))]
    assert [y.shape for y in results] == [[1]] * 5


def test_paddle_2s_casts_stay_out_of_proas_own_arithmetic(monkeypatch):
    def results():
        whole = p.arange(1, 5)
        return [p.lerp(whole * 1.0, whole * 2.0, 0.5), p.histogram(whole / 2, 3), p.quantile(whole * 1.0, 0.3)]

    wanted = [y.tolist() for y in results()]
    monkeypatch.setitem(release._stated, "paddle", (2, 6, 2))
    assert (p.arange(3) * p.full([3], 0.5)).tolist() == [0, 0, 0]
    assert [y.tolist() for y in results()] == wanted


def test_old_shapes_in_a_program(old):
    p.enable_static()
    try:
        with p.static.program_guard(program := p.static.Program(), p.static.Program()):
            x = p.static.data("x", [None, 3])
            results = [x.mean(), x[0, 0]]
            arrays = p.static.Executor().run(program, {"x": np.ones((2, 3), "float32")}, results)
    finally:
        p.disable_static()
    assert [list(y.shape) for y in results + arrays] == [[1]] * 4


def test_strided_views_share_writes():
    x = p.arange(6.0)
    windows = x.unfold(0, 2, 3)
    x.as_strided([2], [3]).fill_(9)
    windows[1, 1] = 7
    assert (x.tolist(), windows.tolist()) == ([9, 1, 2, 9, 7, 5], [[9, 1], [9, 7]])
    assert x.resize_([2, 4]).tolist() == [[9, 1, 2, 9], [7, 5, 0, 0]]


@pytest.mark.parametrize("path", ["tensor.math.add", "tensor.linalg.matmul", "tensor.random.rand", "tensor.stat.mean"])
def test_deep_paths(path):
    module, _, name = path.rpartition(".")
    assert getattr(importlib.import_module(f"proa.{module}"), name) is getattr(p, name)
