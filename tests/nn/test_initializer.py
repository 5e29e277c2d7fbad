import math

import numpy as np
import pytest

import proa
from proa import nn
from proa.nn import initializer as init


def made(initializer, *shape):
    return proa.create_parameter(shape, "float32", default_initializer=initializer).numpy()


VARIANCES = {
    "uniform": (lambda: made(init.Uniform(-3, 3), 100, 200), 3),
    "normal": (lambda: made(init.Normal(0, 2), 100, 200), 4),
    "truncated": (lambda: made(init.TruncatedNormal(), 100, 200), 0.77374),
    "truncated-far-limits": (lambda: made(init.TruncatedNormal(std=0.02), 100, 200), 0.0004),
    "xavier": (lambda: made(init.XavierNormal(gain=2), 100, 200), 8 / 300),
    "kaiming-matrix": (lambda: made(init.KaimingUniform(), 100, 200), 2 / 100),
    "kaiming-filters": (lambda: made(init.KaimingNormal(), 40, 100, 3, 3), 2 / 900),
    "kaiming-out": (lambda: made(init.KaimingNormal(None, 1, "leaky_relu", "fan_out"), 40, 100, 3, 3), 1 / 360),
    "linear": (lambda: nn.Linear(100, 200).weight.numpy(), 2 / 300),
    "conv": (lambda: nn.Conv2D(40, 200, 3, groups=4).weight.numpy(), 2 / 360),
    "conv-transpose": (lambda: nn.Conv2DTranspose(40, 100, 3).weight.numpy(), 2 / 1260),
}


@pytest.mark.parametrize("name", VARIANCES)
def test_spread(name):
    make, variance = VARIANCES[name]
    values = make()
    assert values.var() == pytest.approx(variance, rel=0.04)
    assert abs(values.mean()) < 0.03 * math.sqrt(variance)


def test_a_tail_of_the_gaussian():
    values = made(init.TruncatedNormal(a=3, b=4), 100, 200)
    assert values.min() >= 3 and values.max() <= 4 and values.mean() == pytest.approx(3.26045, abs=0.005)


def test_draws_do_not_depend_on_the_layout():
    filters = nn.Conv2D(2, 3, 2, weight_attr=init.Normal()).weight.numpy()
    proa.seed(0)
    np.testing.assert_array_equal(filters.ravel(), made(init.Normal(), 24))


def test_structured_values():
    wide, tall = made(init.Orthogonal(2), 3, 5), made(init.Orthogonal(), 5, 3)
    np.testing.assert_allclose([wide @ wide.T / 4, tall.T @ tall], [np.eye(3)] * 2, atol=1e-6)
    tent = [0.25, 0.75, 0.75, 0.25]
    np.testing.assert_array_equal(made(init.Bilinear(), 1, 1, 4, 4)[0, 0], np.outer(tent, tent))
    x = proa.randn([1, 4, 5])
    assert nn.Conv1D(4, 4, 3, padding=1, groups=2, weight_attr=init.Dirac(2))(x).tolist() == x.tolist()
    assert made(init.Assign([[1, 2]]), 1, 2).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"Assign.*\[3\]"):
        init.Assign([1, 2, 3])(proa.zeros([2]))


def test_the_global_initializer_beats_defaults_but_not_attrs():
    init.set_global_initializer(init.Constant(2), init.Constant(3))
    try:
        layer = nn.Conv1D(1, 1, 1), nn.Linear(1, 1, init.Constant(4))
    finally:
        init.set_global_initializer(None)
    assert [p.item() for each in layer for p in each.parameters()] == [2, 3, 4, 3]
