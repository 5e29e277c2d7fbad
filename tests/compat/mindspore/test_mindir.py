from pathlib import Path

import numpy as np
import pytest
from compat.mindspore import graph_models as models

import proa.compat.mindspore as ms
from proa.compat.mindspore import nn

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("name", models.MODELS)
def test_mindspores_files(name):
    models.check(SAMPLES, name)


@pytest.mark.parametrize("name", [name for name in models.MODELS if name != "loop"])
def test_own_files(name, tmp_path):
    models.write(tmp_path, [name])
    models.check(tmp_path, name)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, ids: ms.ops.gather(x, ids, 0), [7, 6]),
        (lambda x, ids: ms.ops.gather_elements(x, 0, ids), [7, 6]),
        (lambda x, ids: ms.ops.tensor_scatter_update(x, ids[:, None], x[:2]), [5, 6, 5]),
        (lambda x, ids: ms.ops.tensor_scatter_add(x, ids[:, None], x[:2]), [5, 12, 12]),
        (lambda x, ids: x[:2] // ids + x[:2] % ids, [3, 6]),
    ],
)
def test_the_values_of_examples_do_not_matter(function, expected, tmp_path):
    x = ms.Tensor([5, 6, 7], ms.int32)
    ms.export(function, x, ms.Tensor([900, 0], ms.int32), file_name=tmp_path / "net", file_format="MINDIR")
    assert nn.GraphCell(ms.load(tmp_path / "net.mindir"))(x, ms.Tensor([2, 1], ms.int32)).tolist() == expected


def test_a_branch_on_a_value_is_refused(tmp_path):
    with pytest.raises(NotImplementedError, match="cannot be written as MindIR"):
        models.write(tmp_path, ["loop"])
    assert not list(tmp_path.iterdir())


def test_parameters_keep_their_names_and_train(tmp_path):
    net, x = nn.Dense(2, 1), ms.Tensor([[3.0, 4.0]])
    weight = net.weight.asnumpy().copy()
    ms.export(net, x, file_name=tmp_path / "net", file_format="MINDIR")
    np.testing.assert_array_equal(net.weight.asnumpy(), weight)
    cell = nn.GraphCell(ms.load(tmp_path / "net.mindir"), {"weight": ms.Tensor([[1.0, 1.0]]), "bias": ms.Tensor([1.0])})
    value, grads = ms.value_and_grad(cell, None, cell.trainable_params())(x)
    assert (value.tolist(), [grad.tolist() for grad in grads]) == ([[8]], [[[3, 4]], [1]])
    with pytest.raises(ValueError, match=r"x must be \(1, 2\), got \(2, 2\)"):
        cell(x.tile((2, 1)))


def test_unknown_operators_and_those_with_effects_are_listed(tmp_path):
    data = (SAMPLES / "images.mindir").read_bytes().replace(b"ReLU6", b"Print").replace(b"PReLU", b"Other")
    (tmp_path / "a.mindir").write_bytes(data)
    with pytest.raises(NotImplementedError, match=r"lacks the operators \['Other', 'Print'\]"):
        ms.load(tmp_path / "a.mindir")


def test_damage_is_named(tmp_path):
    data, rng, refused = (SAMPLES / "images.mindir").read_bytes(), np.random.default_rng(0), 0
    for _ in range(150):
        damaged = bytearray(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)
        for place in rng.integers(len(damaged), size=3):
            damaged[place] = rng.integers(256)
        (path := tmp_path / "a.mindir").write_bytes(damaged)
        try:
            ms.load(path)
        except (ValueError, NotImplementedError) as error:
            assert str(error).startswith(f"Cannot load {path}")
            refused += 1
    assert refused > 100


def test_suppression_is_exported(tmp_path):
    def kept(boxes):
        return ms.ops.NMSWithMask(0.4)(boxes)[2]

    apart = np.array([[0, 0, 2, 2, 0.1], [5, 5, 7, 7, 0.9], [9, 9, 11, 11, 0.5]], "float32")
    ms.export(kept, ms.Tensor(apart), file_name=str(tmp_path / "m"), file_format="MINDIR")
    apart[2, :4] = 5, 5, 7, 8
    assert ms.nn.GraphCell(ms.load(str(tmp_path / "m.mindir")))(ms.Tensor(apart)).tolist() == [True, False, True]


def test_regions_are_exported(tmp_path):
    align, rng = ms.ops.ROIAlign(2, 2, 1.0), np.random.default_rng(0)
    given = ms.Tensor(rng.random((1, 3, 8, 8), "f")), ms.Tensor([[0.0, -3, 1, 12, 6]])
    ms.export(
        lambda *both: align(*both), *map(ms.ops.zeros_like, given), file_name=tmp_path / "m", file_format="MINDIR"
    )
    found = ms.nn.GraphCell(ms.load(str(tmp_path / "m.mindir")))(*given)
    np.testing.assert_allclose(found.asnumpy(), align(*given).asnumpy(), atol=1e-6)
