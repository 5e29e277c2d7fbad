import copy
import subprocess
import sys

import numpy as np
import pytest
import recorded
from compat.mindspore import layer_cases
from compat.mindspore.layer_cases import SCOPE, leaves, wave

import proa.compat.mindspore as ms
from proa.compat.mindspore import Tensor, nn

RECORDED = recorded.read(layer_cases.__file__)


@pytest.mark.parametrize("case", layer_cases.CASES, ids=lambda case: case.split(" | ")[0])
def test_values_and_gradients_are_mindspores(case):
    recorded.check(layer_cases.outcome(case), RECORDED[case])


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("GRU(2, 3, 2, False)", "weight_ih_l0 weight_ih_l1 weight_hh_l0 weight_hh_l1"),
        ("RNN(2, 3, 1, False, False, 0, True)", "weight_ih_l0 weight_ih_l0_reverse weight_hh_l0 weight_hh_l0_reverse"),
        ("MultiheadAttention(4, 2)", "in_proj_weight in_proj_bias out_proj.weight out_proj.bias"),
        ("BatchNorm3d(2)", "bn2d.moving_mean bn2d.moving_variance bn2d.gamma bn2d.beta"),
        ("InstanceNorm2d(2)", "moving_mean moving_variance gamma beta"),
        ("Embedding(2, 3)", "embedding_table"),
        ("PReLU()", "w"),
    ],
)  # fmt: skip
def test_parameters_have_the_names_in_mindspores_checkpoints(cell, names):
    net = nn.SequentialCell(eval(f"nn.{cell}", SCOPE))
    assert list(net.parameters_dict()) == [f"0.{name}" for name in names.split()]


@pytest.mark.parametrize(
    ("cell", "inputs", "by_operators"),
    [
        (
            "Conv2d(2, 4, 3, 2, 'pad', 1, group=2, has_bias=True)",
            "A(1, 2, 5, 4)",
            "c.bias_add(c.conv2d(x, c.weight), c.bias)",
        ),
        ("Conv1d(2, 3, 3, 2, 'pad', 2)", "A(1, 2, 5)", "c.squeeze(c.conv2d(c.expand_dims(x, 2), c.weight))"),
        ("Conv3d(2, 3, 2)", "A(1, 2, 3, 3, 3)", "c.conv3d(x, c.weight)"),
        ("Conv2dTranspose(2, 3, 3, 2)", "A(1, 2, 2, 3)", "c.conv2d_transpose(x, c.weight, (1, 3, 4, 6))"),
        ("Dense(3, 2)", "A(4, 3)", "c.bias_add(c.matmul(x, c.weight), c.bias)"),
        ("LayerNorm((3,), epsilon=0.1)", "A(2, 2, 3)", "c.layer_norm(x, c.gamma, c.beta)[0]"),
        (
            "BatchNorm2d(2, 0.1).set_train()",
            "A(2, 2, 2, 2)",
            "c.bn_train(x, c.gamma, c.beta, c.moving_mean, c.moving_variance)[0]",
        ),
        ("Embedding(3, 2)", "I(3, 4)", "c.gather(c.embedding_table, x, 0)"),
        ("RMSELoss()", "A(4), A(4) * 0", "c.reduce_mean(c.cast(c.mul(x, x), ms.float32)) ** 0.5"),
    ],
)
def test_subclasses_find_the_operators_that_the_originals_cells_hold(cell, inputs, by_operators):
    cell, inputs = eval(f"nn.{cell}", SCOPE), eval(f"({inputs},)", SCOPE)
    result = eval(by_operators, {"c": cell, "x": inputs[0], "ms": ms})
    np.testing.assert_allclose(result.asnumpy(), copy.deepcopy(cell)(*inputs).asnumpy(), atol=1e-6)


@pytest.mark.parametrize("container", [nn.CellList, nn.SequentialCell])
@pytest.mark.parametrize(
    ("at_first", "prefixes"), [(0, "0.0 0.1.0 0.2.0"), (1, "a.0.0 a.0.1.0 a.0.2.0"), (2, "a.0.0 a.1.0 a.2.0")]
)
def test_appended_cells_get_the_odd_names_that_published_checkpoints_hold(container, at_first, prefixes):
    net, blocks = nn.Cell(), [nn.SequentialCell(nn.Dense(1, 1, has_bias=False)) for _ in range(3)]
    net.a = container(blocks[:at_first])
    for block in blocks[at_first:]:
        net.a.append(block)
    assert list(net.parameters_dict()) == [f"{prefix}.weight" for prefix in prefixes.split()]


def test_the_layers_of_an_encoder_start_apart():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2).layers
    assert (first.dense1.weight.asnumpy() != second.dense1.weight.asnumpy()).all()


def test_in_2_0_they_are_copies_with_other_names(release_2_0):
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2).layers
    assert (first.linear1.weight.asnumpy() == second.linear1.weight.asnumpy()).all()
    assert second.linear1.weight.name == "layers.1.linear1.weight"


X = wave(2, 2, 3, 4)
CENTRED, LENGTHS = X - X.mean((2, 3), keepdims=True), np.linalg.norm(X, axis=3, keepdims=True)


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda x: nn.InstanceNorm2d(2)(x), CENTRED / np.sqrt(X.var((2, 3), keepdims=True) + 1e-5)),
        (
            lambda x: nn.SyncBatchNorm(2).set_train()(x),
            (X - X.mean((0, 2, 3), keepdims=True)) / X.std((0, 2, 3), keepdims=True),
        ),
        (lambda x: nn.ClipByNorm(3)(x, Tensor([1.4])), X * np.minimum(1.4 / LENGTHS, 1)),
        (lambda x: ms.grad(lambda y: nn.ClipByNorm()(y, Tensor(1.0)))(x * 0), np.ones_like(X)),
        (lambda x: nn.HShrink(float(X.flat[0]))(x), X * (abs(X) > X.flat[0])),
        (
            lambda x: nn.Unfold([1, 2, 2, 1], [1, 1, 2, 1], [1, 1, 1, 1])(x),
            np.concatenate([X[:, :, i : i + 2, j::2] for i in (0, 1) for j in (0, 1)], 1),
        ),
        (lambda x: nn.EmbeddingLookup(3, 4, x[0, 0])(Tensor([2, 3, -1])), [X[0, 0, 2], [0] * 4, [0] * 4]),
        (lambda x: nn.Embedding(3, 4, False, x[0, 0], padding_idx=0)(Tensor([0, 1])), [[0] * 4, X[0, 0, 1]]),
        (
            lambda x: nn.TripletMarginLoss(reduction="none")(x[0, 0], x[0, 1], x[1, 0]),
            np.maximum(np.linalg.norm(X[0, 0] - X[0, 1], axis=1) - np.linalg.norm(X[0, 0] - X[1, 0], axis=1) + 1, 0),
        ),
    ],
)
def test_what_the_original_cannot_confirm_on_a_cpu_follows_its_formula(compute, expected):
    np.testing.assert_allclose(compute(Tensor(X)).asnumpy(), expected, atol=1e-4)


def test_channel_dropout_drops_whole_channels():
    ms.set_seed(0)
    y = nn.Dropout2d(0.5).set_train()(Tensor(np.ones((4, 8, 2, 2), "float32"))).asnumpy()
    assert set(y.sum((2, 3)).ravel()) == {0, 8}


@pytest.mark.parametrize("cell", ["LSTM(4, 4)", "TransformerEncoderLayer(4, 2, 6)", "GroupNorm(1, 2)", "PReLU(2)"])
def test_half_precision_keeps_parameters_and_gradients_wide(cell):
    ms.set_seed(0)
    net, x = eval(f"nn.{cell}", SCOPE), Tensor(wave(3, 2, 4))
    wide, half = leaves(net(x))[0], leaves(net.to_float(ms.float16)(x))[0]
    assert half.dtype == ms.float16
    np.testing.assert_allclose(half.asnumpy(), wide.asnumpy(), atol=1e-2)
    grads = ms.grad(lambda: leaves(net(x))[0].sum(), None, net.trainable_params())()
    assert {grad.dtype for grad in grads} == {ms.float32}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Conv2dTranspose(1, 1, 3, 2, output_padding=1)", "output_padding needs"),
        ("LSTM(3, 4)(A(2, 2, 5))", "expected inputs"),
        ("LSTM(3, 4)(A(2, 2, 3), A(1, 2, 4))", "expected states"),
        ("MultiheadAttention(4, 2)(A(3, 2, 4), A(5, 2, 4), A(5, 2, 4), B(5, 2))", "key_padding_mask must be"),
        ("Pad(((1, 1),))(A(2, 2))", "needs 2 pairs"),
        ("BCELoss()(P(2, 1), P(2))", "one shape"),
        ("Embedding(3, 2)(Tensor([3]))", "id"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, IndexError, NotImplementedError), match=message):
        eval(f"nn.{call}", SCOPE)


TWO_RANKS = """
import numpy as np
import mindspore as ms
from mindspore.communication import get_rank, init

def trained(norm, rows):
    grad = ms.grad(lambda t: (norm.set_train()(t) * ms.Tensor(np.cos(3 * x[rows]))).sum())(ms.Tensor(x[rows]))
    return grad.asnumpy(), np.array([norm.moving_mean.asnumpy(), norm.moving_variance.asnumpy()])

init()
x, own = np.random.RandomState(0).randn(4, 2, 3, 3).astype("float32"), slice(2 * get_rank(), 2 * get_rank() + 2)
(grad, moving), (whole_grad, whole_moving) = trained(ms.nn.SyncBatchNorm(2), own), trained(ms.nn.BatchNorm2d(2), ...)
np.testing.assert_allclose(grad, whole_grad[own], atol=1e-5)
np.testing.assert_allclose(moving, whole_moving, atol=1e-6)
apart = ms.nn.SyncBatchNorm(2, process_groups=[[0], [1]])
np.testing.assert_allclose(trained(apart, own)[0], trained(ms.nn.BatchNorm2d(2), own)[0], atol=1e-6)
"""


def test_sync_batch_norm_on_two_ranks_is_batch_norm_on_both_batches(tmp_path):
    pytest.importorskip("mpi4py")
    (tmp_path / "norm.py").write_text(TWO_RANKS)
    command = [sys.executable, "-m", "proa", "launch", "-n", "2", tmp_path / "norm.py"]
    subprocess.run(command, check=True, timeout=120)


def test_a_size_to_resize_to_may_be_a_whole_float():
    x = np.arange(4, dtype="f").reshape(1, 1, 2, 2)
    larger = ms.ops.ResizeNearestNeighbor((64 / 16, 64 / 16))(Tensor(x))
    np.testing.assert_array_equal(larger.asnumpy(), x.repeat(2, 2).repeat(2, 3))
    assert ms.ops.ResizeBilinear((3.0, 3.0), True)(Tensor(x)).asnumpy()[0, 0, 1, 1] == x.mean()
    with pytest.raises(TypeError, match="expected integers"):
        ms.ops.ResizeNearestNeighbor((2.5, 4))(Tensor(x))
