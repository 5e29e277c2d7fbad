import threading

import numpy as np
import pytest

import proa as p

X = np.array([0.3, 0.5, 0.7])


def leaf(array=X):
    return p.to_tensor(array, stop_gradient=False)


@pytest.mark.parametrize(
    ("function", "second", "third"),
    [
        (lambda x: x**4, 12 * X**2, 24 * X),
        (p.sin, -np.sin(X), -np.cos(X)),
        (p.cosh, np.cosh(X), np.sinh(X)),
        (p.atan, -2 * X / (1 + X**2) ** 2, (6 * X**2 - 2) / (1 + X**2) ** 3),
        (lambda x: p.einsum("i,i,i", x, x, x), 6 * X, 6 + 0 * X),
        (lambda x: x[[2, 0, 1]].exp().flip(0).cumsum()[-1], np.exp(X), np.exp(X)),
        (lambda x: p.diag(x) @ p.diag(x * x), 6 * X, 6 + 0 * X),
    ],
)
def test_higher_derivatives(function, second, third):
    x = leaf()
    (d1,) = p.grad(function(x), x, create_graph=True)
    (d2,) = p.grad(d1, x, create_graph=True)
    assert x.grad is None
    d2.backward()
    np.testing.assert_allclose([d2.numpy(), x.grad.numpy()], [second, third], rtol=1e-12)


def test_arguments_of_grad():
    x, unused, seed = leaf(), leaf(), leaf(X + 1)
    y = x * x
    z = y * x
    assert p.grad(z, [y, unused], retain_graph=True, allow_unused=True)[1] is None
    np.testing.assert_allclose(p.grad(z, x, retain_graph=True, no_grad_vars=y)[0].numpy(), X**2)
    (scaled,) = p.grad([z, y], x, [seed, None], create_graph=True)
    np.testing.assert_allclose(p.grad(scaled, seed)[0].numpy(), 3 * X**2)
    with pytest.raises(ValueError, match="input 0 is not used"):
        p.grad(z, unused)
    with pytest.raises(ValueError, match=r"shape \[2\] for a tensor of shape \[3\]"):
        z.backward(p.ones([2]))
    z.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        z.backward()
    with pytest.warns(UserWarning, match="stop_gradient"):
        z.detach().backward()


def test_gradients_accumulate_and_can_be_set():
    x = leaf()
    x.grad = p.ones([3])
    p.autograd.backward([x * 2, x.sum()], [p.full([3], 2.0), None])
    assert x.gradient().tolist() == [6] * 3
    x.clear_grad()
    assert x.grad.tolist() == [0] * 3
    x.clear_gradient(False)
    assert x.grad is None


def test_hooks_change_gradients_until_removed():
    x = leaf()
    y = x * 2
    y.retain_grads()
    handles = [y.register_hook(lambda grad: grad * 3), x.register_hook(lambda grad: grad + 1)]
    y.backward(retain_graph=True)
    assert (y.grad.tolist(), x.grad.tolist()) == ([3] * 3, [7] * 3)
    assert [handle.remove() for handle in handles * 2] == [True, True, False, False]
    y.backward()
    assert (y.grad.tolist(), x.grad.tolist()) == ([4] * 3, [9] * 3)


def test_a_hook_leaves_the_bits_alone():
    data, weights = np.random.normal(size=(2, 17, 17)).astype("float32")

    def gradient(hooked):
        w = leaf(weights)
        hidden = (p.to_tensor(data) @ w).tanh()
        if hooked:
            hidden.register_hook(lambda grad: None)
        ((hidden @ w).logsumexp(1).mean() + hidden[3:].std() + w[[1, 1]].norm()).backward()
        return w.grad.numpy().tobytes()

    assert len({gradient(hooked) for hooked in (False, True) * 3}) == 1


@pytest.mark.parametrize(
    "change",
    [lambda y: y.scale_(5), lambda y: y.__setitem__(0, 9), lambda y: y.set_value(X * 0), lambda y: y[1:].zero_()],
)
def test_a_change_before_backward_does_not_reach_the_gradient(change):
    x = leaf()
    y = x.exp()
    loss = (y * y * x).sum()
    change(y)
    x.set_value(X + 1)
    loss.backward()
    np.testing.assert_allclose(x.grad.numpy(), np.exp(2 * X) * (1 + 2 * X))


def test_a_leaf_changes_only_off_the_tape():
    x = leaf()
    for change in (lambda: x.add_(x), lambda: x[:1].scale_(2), lambda: x.__setitem__(0, 1), lambda: x.unsqueeze_(0)):
        with pytest.raises(ValueError, match="leaf"):
            change()
    with p.no_grad():
        x[0] = 1
    x.data.scale_(2)
    assert (x.tolist(), x.is_leaf, x.stop_gradient) == ([2, 1, 1.4], True, False)


def test_modes_nest_decorate_and_belong_to_one_thread():
    off, seen = p.no_grad(), []
    with off, off:
        thread = threading.Thread(target=lambda: seen.append(p.is_grad_enabled()))
        thread.start()
        thread.join()
        with p.enable_grad():
            seen.append(not (leaf() * 2).stop_gradient)
        assert (leaf() * 2).stop_gradient
    with p.set_grad_enabled(False):
        assert not p.is_grad_enabled()
    assert seen == [True, True]

    def generate():
        yield p.is_grad_enabled()

    for decorate in (p.no_grad, p.no_grad(), lambda function: p.set_grad_enabled(False)(function)):
        assert decorate(p.is_grad_enabled)() is False
        assert [(inside, p.is_grad_enabled()) for inside in decorate(generate)()] == [(False, True)]
