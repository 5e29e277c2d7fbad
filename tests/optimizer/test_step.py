"""What surrounds the rules: settings that change, sparse rows, precision, interruptions and subclasses."""

import os
import subprocess
import sys

import numpy as np
import pytest

import proa as paddle
from proa import nn, optimizer, regularizer
from proa._engine.core.recorder import state
from proa._engine.core.sharing import Storage
from proa._lib.optimization.clipping import ClipGradBase


def one(value=1.0, dtype="float32", **attr):
    initializer = nn.initializer.Constant(value)
    return paddle.create_parameter([1], dtype, attr=paddle.ParamAttr(initializer=initializer, **attr))


def moves(opt, params, grad=1.0):
    """How far one step with this gradient lowers each parameter."""
    before = [float(param) for param in params]
    for param in params:
        if not param.stop_gradient:
            (param * grad).sum().backward()
    opt.step()
    opt.clear_grad()
    return pytest.approx([old - float(param) for old, param in zip(before, params)], abs=1e-5)


def test_clips_before_decay_and_rewrites_the_gradient():
    weight = one()
    opt = optimizer.SGD(1.0, [weight], weight_decay=0.5, grad_clip=nn.ClipGradByGlobalNorm(1.0))
    (weight * 10).sum().backward()
    opt.step()
    assert (float(weight), float(weight.grad)) == (-0.5, 1.0)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_parameters_regularizer_replaces_the_decay_outside_groups(grouped):
    params = [one(2.0), one(2.0, regularizer=regularizer.L1Decay(0.25))]
    opt = optimizer.SGD(1.0, [{"params": params}] if grouped else params, weight_decay=0.5)
    assert moves(opt, params, 0.0) == [1.0, 1.0 if grouped else 0.25]


@pytest.mark.parametrize(
    "change, expected",
    [
        (lambda opt, a: None, [1, 1]),
        (lambda opt, a: opt.set_lr(2), [2, 2]),
        (lambda opt, a: setattr(opt, "_momentum", 0.5), [1.5, 1.5]),
        (lambda opt, a: setattr(opt, "_rescale_grad", 0.5), [0.5, 0.5]),
        (lambda opt, a: opt._param_groups[0].update(learning_rate=3), [3, 1]),
        (lambda opt, a: opt._param_groups[1].update(momentum=0.5), [1, 1.5]),
        (lambda opt, a: opt._param_groups[0].update(weight_decay=0.5), [0, 1]),
        (lambda opt, a: opt._param_groups.pop(), [1, 0]),
        (lambda opt, a: a.optimize_attr.update(learning_rate=0.5), [0.5, 1]),
        (lambda opt, a: setattr(a, "stop_gradient", True), [0, 1]),
        (lambda opt, a: setattr(a, "regularizer", regularizer.L1Decay(0.25)), [0.75, 1]),
        (lambda opt, a: setattr(opt.regularization, "_coeff", 0.25), [0.5, 0.5]),
        (lambda opt, a: setattr(opt._grad_clip, "max", 0.25), [0.25, 0.25]),
        (lambda opt, a: setattr(opt, "_grad_clip", nn.ClipGradByNorm(0.5)), [0.5, 0.5]),
    ],
)
def test_nothing_goes_stale(change, expected):
    params = [one(), one()]
    groups = [{"params": [param]} for param in params]
    opt = optimizer.Momentum(1.0, 0.0, groups, weight_decay=0.0, grad_clip=nn.ClipGradByValue(5))
    for _ in range(3):
        assert moves(opt, params) == [1, 1]
    change(opt, params[0])
    assert moves(opt, params) == expected


def test_callbacks_and_tensor_settings_are_read_at_every_step():
    weight, decayed, epsilon = one(), set(), paddle.to_tensor(1.0)
    opt = optimizer.AdamW(
        1.0, 0, 0, 1.0, [weight], 0.5, lr_ratio=lambda _: 0.5, apply_decay_param_fun=decayed.__contains__
    )
    assert moves(opt, [weight], 0.0) == [0]
    decayed.add(weight.name)
    assert moves(opt, [weight], 0.0) == [0.25]
    opt = optimizer.Adam(1.0, 0, 0, epsilon, [weight])
    assert moves(opt, [weight]) == [0.5]
    epsilon.fill_(3.0)
    assert moves(opt, [weight]) == [0.25]


def test_a_changed_dtype_keeps_the_state():
    layer = nn.Linear(1, 1, bias_attr=False)
    opt = optimizer.Momentum(1.0, 0.5, layer.parameters())
    assert moves(opt, layer.parameters()) == [1]
    layer.to(dtype="float64")
    assert moves(opt, layer.parameters()) == [1.5]
    assert layer.weight.dtype == paddle.float64


@pytest.mark.parametrize("set_to_zero, expected", [(True, -0.5), (False, 0.0)])
def test_a_cleared_gradient_counts_as_zeros(set_to_zero, expected):
    used, unused = one(), one()
    opt = optimizer.Momentum(1.0, 0.5, [used, unused], weight_decay=0.0)
    used.backward()
    opt.step()
    opt.clear_grad(set_to_zero)
    opt.step()
    assert (float(used), float(unused)) == (expected, 1)


def embedded(make, *, sparse=False, densely=False, passes=1):
    paddle.seed(0)
    table = nn.Embedding(6, 4, padding_idx=5, sparse=sparse)
    opt, history = make(table.parameters()), [table.weight.numpy()]
    for ids in [[3, 0, 3], [1, 5, 0], [2, 2, 1]]:
        for _ in range(passes):
            loss = (table(paddle.to_tensor(ids)) + 1).square().sum()
            (loss + (table.weight * 0).sum() if densely else loss).backward()
        opt.step()
        opt.clear_grad()
        history.append(table.weight.numpy())
    return np.array(history)


@pytest.mark.parametrize(
    "make",
    [
        lambda p: optimizer.SGD(0.1, p),
        lambda p: optimizer.SGD(0.1, p, weight_decay=0.1),
        lambda p: optimizer.SGD(0.1, p, grad_clip=nn.ClipGradByGlobalNorm(0.5)),
        lambda p: optimizer.SGD(0.1, p, grad_clip=nn.ClipGradByValue(3, 0.5)),
        lambda p: optimizer.Adagrad(0.1, parameters=p),
        lambda p: optimizer.Momentum(0.1, parameters=p, grad_clip=nn.ClipGradByNorm(0.5)),
        lambda p: optimizer.Adam(0.1, parameters=p, lazy_mode=True),
    ],
)
def test_row_sparse_gradients_give_the_dense_result(make):
    np.testing.assert_allclose(embedded(make), embedded(make, densely=True), atol=1e-6)


@pytest.mark.parametrize("kind", [optimizer.Adam, optimizer.AdamW])
@pytest.mark.parametrize("passes", [1, 2])
def test_lazy_mode_moves_only_the_rows_looked_up(kind, passes):
    history = embedded(lambda p: kind(0.1, parameters=p, lazy_mode=True), sparse=True, passes=passes)
    assert [np.flatnonzero(step.any(1)).tolist() for step in np.diff(history, axis=0)] == [[0, 3], [0, 1], [1, 2]]


def test_the_global_norm_rewrites_a_sparse_gradient():
    table = nn.Embedding(3, 1)
    opt = optimizer.SGD(0.1, table.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))
    table(paddle.to_tensor([2, 0, 2, 0, 2, 0, 2])).sum().backward()
    opt.step()
    np.testing.assert_allclose(table.weight.grad.numpy().ravel(), [0.6, 0, 0.8], rtol=1e-6)


@pytest.mark.parametrize("multi_precision, expected", [(False, 1.0), (True, 1 - 2.0**-8)])
def test_master_weights_gather_small_steps(multi_precision, expected):
    weight = one(dtype="bfloat16")
    opt = optimizer.SGD(2.0**-11, [weight], multi_precision=multi_precision)
    weight.backward()
    for _ in range(8):
        opt.step()
    assert (float(weight), weight.dtype) == (expected, paddle.bfloat16)
    weight.set_value(paddle.full([1], 4, "bfloat16"))
    opt.step()
    assert float(weight) == 4


def test_views_follow_and_copies_do_not():
    weight = one()
    view, copy = weight.detach(), weight.clone()
    opt = optimizer.SGD(1.0, [weight])
    for _ in range(3):
        moves(opt, [weight])
    assert (float(view), float(copy)) == (-2, 1)


def test_a_bad_id_leaves_the_last_step_boundary():
    table = nn.Embedding(3, 2)
    opt = optimizer.Adam(0.1, parameters=table.parameters())

    def step(shift):
        table(paddle.to_tensor([0, 1]) + shift).sum().backward()
        opt.step()
        opt.clear_grad()
        return [tensor.numpy() for tensor in (table.weight, *opt.state_dict().values())]

    before = [step(0), step(0)][-1]
    with pytest.raises(IndexError, match="3"):
        step(2)
    for old, new in zip(before, (table.weight, *opt.state_dict().values()), strict=True):
        np.testing.assert_array_equal(old, new.numpy())


def test_ctrl_c_cannot_split_a_step(monkeypatch):
    params = [one(), one(), one()]
    view, put = params[1].detach(), Storage.put
    sum(params).backward()

    def interrupted(storage, value):
        monkeypatch.setattr(Storage, "put", put)
        raise KeyboardInterrupt

    monkeypatch.setattr(Storage, "put", interrupted)
    with pytest.raises(KeyboardInterrupt):
        optimizer.SGD(1.0, params).step()
    assert [float(x) for x in (*params, view)] == [0, 0, 0, 0]


@pytest.mark.skipif(os.environ.get("PROA_MODE") == "immediate", reason="nothing is recorded in immediate mode")
def test_a_step_is_one_op_that_clear_grad_runs():
    params = [one(), one()]
    opt = optimizer.Adam(parameters=params, weight_decay=0.1, grad_clip=nn.ClipGradByGlobalNorm(1))
    sum(params).backward()
    depth = state.recorder.step.depth
    opt.step()
    assert state.recorder.step.depth == depth + 1
    opt.clear_grad()
    assert not state.recorder.slots


TRAINING = """
import proa as paddle
paddle.seed(0)
model = paddle.nn.Sequential(paddle.nn.Embedding(5, 3), paddle.nn.Linear(3, 2))
opt = paddle.optimizer.Adagrad(0.1, parameters=model.parameters(), grad_clip=paddle.nn.ClipGradByGlobalNorm(1))
for _ in range(4):
    loss = model(paddle.to_tensor([1, 1, 3])).square().sum()
    loss.backward()
    opt.minimize(loss)
    opt.clear_grad()
print([param.numpy().tobytes().hex() for param in model.parameters()])
"""


def test_immediate_mode_gives_the_same_bits():
    first, second = (
        subprocess.check_output([sys.executable, "-c", TRAINING], env=os.environ | {"PROA_MODE": mode})
        for mode in ("default", "immediate")
    )
    assert first == second


def test_minimize_and_apply_gradients_choose_parameters():
    a, b = one(), one()
    opt, loss = optimizer.SGD(1.0, [{"params": a, "learning_rate": 2.0}, {"params": b}]), a + b
    loss.backward()
    _, ((param, grad),) = opt.minimize(loss, no_grad_set={b})
    assert param is a
    assert (float(grad), float(a), float(b)) == (1, -1, 1)
    opt.apply_gradients([(b, paddle.to_tensor([3.0]))])
    assert (float(a), float(b)) == (-1, -2)


def test_a_users_clip_runs_at_every_step():
    class Fading(ClipGradBase):
        factor = 1.0

        def _dygraph_clip(self, params_grads):
            self.factor /= 2
            return [(param, grad * self.factor) for param, grad in params_grads]

    weight = one()
    opt = optimizer.SGD(1.0, [weight], grad_clip=Fading())
    assert [moves(opt, [weight]) for _ in range(3)] == [[0.5], [0.25], [0.125]]


def test_a_subclass_with_its_own_update():
    class Summing(optimizer.Optimizer):
        def _create_accumulators(self, block, parameters):
            for param in parameters:
                self._add_accumulator("total", param)

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = param_and_grad
            total = self._get_accumulator("total", param).add_(grad)
            param.subtract_(self._create_param_lr(param_and_grad) * total)

    first, second = [one(learning_rate=2.0)], [one()]
    opt, resumed = Summing(1.0, first, grad_clip=nn.ClipGradByValue(0.5)), Summing(1.0, second)
    assert [moves(opt, first) for _ in range(2)] == [[1], [2]]
    resumed.set_state_dict(opt.state_dict())
    assert moves(resumed, second) == [2]


def test_a_subclass_around_a_built_in_update():
    class Doubled(optimizer.Momentum):
        def _append_optimize_op(self, block, param_and_grad):
            super()._append_optimize_op(block, (param_and_grad[0], param_and_grad[1] * 2))

    params = [one()]
    opt = Doubled(1.0, 0.5, params)
    assert [moves(opt, params) for _ in range(2)] == [[2], [3]]


def test_an_override_that_would_never_be_called_is_refused():
    class Scaled(optimizer.SGD):
        def _create_regularization_of_grad(self, param, grad, regularization=None):
            return grad * 2

    with pytest.raises(NotImplementedError, match="Scaled overrides _create_regularization_of_grad"):
        Scaled(0.1, nn.Linear(1, 1).parameters())
