import numpy as np
import pytest
import recorded
from incubate import averaging_cases
from incubate.averaging_cases import descend, weight

import proa as paddle
from proa import incubate, static
from proa.incubate import autograd
from proa.incubate.nn import functional as fused

RECORDED = recorded.read(averaging_cases.__file__)


def test_look_ahead_and_its_state(tmp_path):
    w, found, path = weight(), [], str(tmp_path / "a.pdopt")
    for steps in (4, 5):
        optimizer = incubate.LookAhead(paddle.optimizer.SGD(0.1, parameters=[w]), 0.5, 3)
        if found:
            optimizer.set_state_dict(paddle.load(path))
        found += [descend(w, optimizer) for _ in range(steps)]
        paddle.save(optimizer.state_dict(), path)
    recorded.check(found, RECORDED["look ahead"], 1e-6, 0)


def test_model_average():
    recorded.check(averaging_cases.model_average(), RECORDED["model average"], 1e-6, 0)


def test_derivatives_of_functions():
    a = np.array([[1.0, 2], [3, 4]])
    b, v = a + 1, a - 2
    x, y, seed = map(paddle.to_tensor, (a, b, v))
    by_x, by_y = 2 * a * b, a * a

    def f(x, y):
        return x * x * y

    def diagonals(*blocks):
        return np.hstack([np.diag(block.ravel()) for block in blocks])

    assert [grad.tolist() for grad in autograd.vjp(f, [x, y], seed)[1]] == [(v * by_x).tolist(), (v * by_y).tolist()]
    assert autograd.jvp(f, [x, y], [seed, y])[1].tolist() == (v * by_x + b * by_y).tolist()
    jacobian, whole = autograd.Jacobian(f, [x, y]), diagonals(by_x, by_y)
    for index in (np.s_[:], np.s_[-1], np.s_[1:3, 5]):
        assert jacobian[index].tolist() == whole[index].tolist()
    assert autograd.Jacobian(f, [x, y], True)[1].tolist() == diagonals(by_x[1], by_y[1]).tolist()
    hessian = autograd.Hessian(lambda x, y: f(x, y).sum(), [x, y])
    assert hessian[:].tolist() == np.vstack([diagonals(2 * b, 2 * a), diagonals(2 * a, 0 * a)]).tolist()


def test_shuffle_batch():
    rows, shuffle = np.arange(48, dtype="float32").reshape(6, 4, 2), incubate.layers.shuffle_batch
    with paddle.pir_utils.IrGuard(), static.program_guard(static.Program(), static.Program()):
        shuffled = shuffle(static.data("x", [None, 4, 2]))
        first, second = (static.Executor().run(feed={"x": rows}, fetch_list=[shuffled])[0] for _ in range(2))
    seeded, again = (shuffle(paddle.to_tensor(rows), 3).numpy() for _ in range(2))
    assert (first != second).any() and (seeded == again).all()
    for result in (first, seeded):
        assert result.shape == rows.shape and sorted(result.reshape(-1, 2).tolist()) == rows.reshape(-1, 2).tolist()


def norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


FUSED = {
    "linear": (lambda x, w, b: fused.fused_linear(x, w, b, True), lambda x, w, b: x @ w.T + b),
    "activation": (
        lambda x, w, b: fused.fused_linear_activation(x, w, b, True, activation="relu"),
        lambda x, w, b: np.maximum(x.T @ w + b, 0),
    ),
    "residual": (
        lambda x, w, b: fused.fused_bias_dropout_residual_layer_norm(x, w, b, b, training=False),
        lambda x, w, b: norm(x + b + w) * b,
    ),
    "feedforward": (
        lambda x, w, b: fused.fused_feedforward(x, w, w, b, training=False, pre_layer_norm=True),
        lambda x, w, b: x + np.maximum(norm(x) @ w + b, 0) @ w,
    ),
    "swiglu": (lambda x, w, b: fused.swiglu(x), lambda x, w, b: x[:, :2] / (1 + np.exp(-x[:, :2])) * x[:, 2:]),
    "causal": (
        lambda x, w, b: incubate.softmax_mask_fuse_upper_triangle(x),
        lambda x, w, b: softmax(np.where(np.tri(4), x, -np.inf)),
    ),
}


@pytest.mark.parametrize(("function", "formula"), FUSED.values(), ids=FUSED)
def test_fused_ops(function, formula):
    arrays = [np.random.randn(*shape) for shape in ((4, 4), (4, 4), (4,))]
    np.testing.assert_allclose(function(*map(paddle.to_tensor, arrays)).numpy(), formula(*arrays), atol=1e-7)


def test_rotary_embedding_is_a_complex_product():
    q, ids = np.random.randn(2, 3, 2, 4), np.array([[2, 0, 1], [1, 1, 0]])
    angles = np.arange(3)[:, None] * np.array([1, 0.01])
    found = fused.fused_rotary_position_embedding(paddle.to_tensor(q))[0].numpy()
    np.testing.assert_allclose(found, (q.view(complex) * np.exp(1j * angles)[:, None]).view(float), atol=1e-6)
    sin, cos = (paddle.to_tensor(f(np.tile(angles, 2))) for f in (np.sin, np.cos))
    found = fused.fused_rotary_position_embedding(
        paddle.to_tensor(q), None, None, sin, cos, paddle.to_tensor(ids), False
    )
    halves = (q[..., :2] + 1j * q[..., 2:]) * np.exp(1j * angles)[ids][:, :, None]
    np.testing.assert_allclose(found[0].numpy(), np.concatenate([halves.real, halves.imag], -1), atol=1e-12)
