"""Jacobians, Hessians and their products against closed forms, and the hooks on what the tape saves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import proa as p
from proa.autograd import functional

rng = np.random.default_rng(0)
W, X = rng.normal(size=(3, 2)), rng.normal(size=(4, 3))
SLOPES = np.cos(X @ W)[:, :, None] * W.T
CURVATURES = np.einsum("bk,ik,jk->bij", -np.sin(X @ W), W, W)


def leaf(array):
    return p.to_tensor(array, stop_gradient=False)


def wave(x):
    return (x @ p.to_tensor(W)).sin()


@pytest.mark.parametrize("index", [np.s_[:], np.s_[:, 1], np.s_[2, ::-1, 0], np.s_[..., 1], np.s_[:, [1, 1]]])
def test_batched_matrices(index):
    x = leaf(X)
    assert_allclose(p.autograd.jacobian(wave(x), x, 0)[index], SLOPES[index])
    assert_allclose(p.autograd.hessian(wave(x).sum(1), x, 0)[index], CURVATURES[index])
    assert_allclose(functional.Jacobian(wave, p.to_tensor(X), True)[index], SLOPES[index])
    assert_allclose(functional.Hessian(lambda x: wave(x).sum(1), x, True)[index], CURVATURES[index])


def test_lists_give_tuples_and_unused_inputs_zeros():
    x, y = leaf(X[0]), leaf(X[1])
    (by_x, by_y), _ = p.autograd.jacobian([wave(x), y], [x, y])
    assert_allclose(2 * by_x + by_y, 2 * SLOPES[0])
    assert_allclose(p.autograd.hessian((x * y).sum(), [x, y])[0][1].numpy(), np.eye(3))
    with pytest.raises(ValueError, match="jacobian: ys"):
        p.autograd.jacobian(leaf(X), x)


def test_products():
    x = p.to_tensor(X)
    assert_allclose(functional.vjp(wave, x)[1], SLOPES.sum(1))
    assert_allclose(functional.jvp(wave, x, x)[1], np.einsum("bki,bi->bk", SLOPES, X))
    assert x.stop_gradient


class Square(p.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return grad * 2 * ctx.saved_tensor()[0]


@pytest.mark.parametrize("square", [lambda x: x * x, Square.apply])
def test_the_gradient_uses_what_the_hooks_give_back(square):
    x = leaf(X)
    with p.autograd.saved_tensors_hooks(lambda tensor: tensor.numpy(), lambda array: p.to_tensor(array * 3)):
        y = square(x)
    (y + square(x)).backward()
    assert_allclose(x.grad, 8 * X)


def test_second_derivatives_through_hooks():
    x = leaf(X)
    with p.autograd.saved_tensors_hooks(lambda tensor: tensor.numpy(), p.to_tensor):
        (slope,) = p.grad(x.exp().cummax(0)[0][0] + x.sin().sum(0), x, create_graph=True)
    assert_allclose(p.grad(slope, x)[0], np.exp(X) * (np.arange(4) == 0)[:, None] - np.sin(X))
