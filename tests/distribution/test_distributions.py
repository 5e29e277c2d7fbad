"""Closed forms against sums over a fine grid of the density, and samples against the closed forms."""

import math

import numpy as np
import pytest
import support
from linalg.formulas import check, noise, tensor

import proa
from proa import distribution as D


@pytest.fixture(autouse=True)
def reference():
    with support.backend("reference"):
        proa.seed(0)
        yield


def wide(value):
    return proa.to_tensor(value, "float64")


def grid(low, high, count=20000):
    step = (high - low) / count
    return low + step * (np.arange(count) + 0.5), step


LINE, HALF, UNIT, COUNTS = grid(-50, 50), grid(0, 80), grid(0, 1), (np.arange(150.0), 1)
SCALARS = [
    (D.Normal, (1, 2), (0, 3), LINE),
    (D.Laplace, (1, 2), (0, 3), LINE),
    (D.Gumbel, (1, 2), None, grid(-10, 60)),
    (D.StudentT, (9, 1, 1.5), None, LINE),
    (D.LogNormal, (1, 0.4), (0.5, 1), HALF),
    (D.Uniform, (0, 1), (-1, 2), UNIT),
    (D.Gamma, (3, 2), (2, 0.5), HALF),
    (D.Chi2, (5,), (7,), HALF),
    (D.Exponential, (0.5,), (2,), HALF),
    (D.Beta, (2, 3), (4, 1.5), UNIT),
    (D.ContinuousBernoulli, (0.2,), (0.7,), UNIT),
    (D.ContinuousBernoulli, (0.5005,), (0.1,), UNIT),
    (D.Bernoulli, (0.3,), (0.6,), (np.arange(2.0), 1)),
    (D.Geometric, (0.3,), (0.6,), COUNTS),
    (D.Poisson, (4,), (2.5,), COUNTS),
    (D.Binomial, (7, 0.3), (9, 0.6), (np.arange(8.0), 1)),
]


@pytest.mark.parametrize(("kind", "first", "second", "points"), SCALARS)
def test_scalar_distributions(kind, first, second, points):
    p, (x, step) = kind(*map(wide, first)), points
    logs = p.log_prob(tensor(x)).numpy()
    mass = np.exp(logs) * step
    assert [mass.sum(), mass @ x, mass @ (x - mass @ x) ** 2, -mass @ logs] == pytest.approx(
        [1, float(p.mean), float(p.variance), float(p.entropy())], rel=1e-4, abs=1e-7
    )
    if second:
        q = kind(*map(wide, second))
        assert float(D.kl_divergence(p, q)) == pytest.approx(mass @ (logs - q.log_prob(tensor(x)).numpy()), rel=1e-4)
    if hasattr(p, "cdf"):
        np.testing.assert_allclose(p.cdf(tensor(x + step / 2 * (step < 1))).numpy(), mass.cumsum(), atol=1e-5)
    drawn = p.sample([4000]).numpy()
    assert drawn.mean() == pytest.approx(float(p.mean), abs=0.07 * float(p.stddev))
    assert drawn.std() == pytest.approx(float(p.stddev), rel=0.1)


@pytest.mark.parametrize(
    "make",
    [
        lambda a: D.Dirichlet(a.abs() + 1),
        lambda a: D.Multinomial(4, a.abs()),
        lambda a: D.MultivariateNormal(a, precision_matrix=a.T @ a + proa.eye(3)),
        lambda a: D.Independent(D.Gamma(a.abs() + 1, 2), 1),
    ],
)
def test_vector_distributions(make):
    p = make(tensor(noise(2, 3)))
    drawn = p.sample([4000])
    assert (drawn.shape, p.batch_shape, p.event_shape) == ([4000, 2, 3], (2,), (3,))
    assert ((drawn.mean(0) - p.mean).abs() < 0.07 * p.stddev).all()
    np.testing.assert_allclose(drawn.var(0).numpy(), p.variance.numpy(), rtol=0.2)
    np.testing.assert_allclose(-p.log_prob(drawn).mean(0).numpy(), p.entropy().numpy(), atol=0.1)
    check(lambda a: [make(a).entropy(), make(a).log_prob(drawn[0])], [noise(2, 3)])


def test_cauchy():
    p = D.Cauchy(1.0, 2.0)
    assert [float(p.prob(3.0)), float(p.cdf(3.0))] == pytest.approx([0.25 / math.pi, 0.75])
    assert float((p.sample([4000]) < 3).astype("float32").mean()) == pytest.approx(0.75, abs=0.03)


def test_categorical_has_paddles_two_readings_of_logits():
    p = D.Categorical([[1.0, 3.0]])
    assert p.probs(proa.to_tensor([0, 1])).tolist() == [[0.25, 0.75]]
    assert p.sample([4000]).numpy().mean() == pytest.approx(1 / (1 + math.exp(-2)), abs=0.02)


def test_lkj():
    factors = D.LKJCholesky(3, wide(2.0)).sample([4000]).numpy()
    # Each correlation is a stretched beta variable with both parameters 2.5.
    np.testing.assert_allclose((factors @ factors.swapaxes(1, 2)).var(0), (1 - np.eye(3)) / 6, rtol=0.1, atol=1e-12)
    r, step = grid(-1, 1)
    pairs = np.stack([r * 0 + 1, r * 0, r, np.sqrt(1 - r * r)], -1).reshape(-1, 2, 2)
    assert float(D.LKJCholesky(2, wide(2.0)).prob(tensor(pairs)).sum()) * step == pytest.approx(1)


def test_gamma_samples_move_with_their_shape():
    a = proa.to_tensor([0.5, 3.0], "float64", stop_gradient=False)
    D.Gamma(a, 2.0).rsample([4000]).mean(0).sum().backward()
    np.testing.assert_allclose(a.grad.numpy(), 0.5, rtol=0.06)


def test_exponential_families_and_registered_rules():
    class Waiting(D.ExponentialFamily):
        _mean_carrier_measure = 0

        def __init__(self, rate):
            self.rate = rate
            super().__init__(rate.shape)

        _natural_parameters = property(lambda self: [-self.rate])
        _log_normalizer = staticmethod(lambda x: -(-x).log())

    check(
        lambda a, b: [Waiting(a).entropy(), Waiting(a).kl_divergence(Waiting(b))],
        [np.array([0.5, 2]), np.array([3.0, 1])],
        lambda a, b: [1 - np.log(a), b / a - np.log(b / a) - 1],
    )
    pair = Waiting(wide(2)), D.Normal(0, 1)
    with pytest.raises(NotImplementedError, match="Waiting to Normal"):
        D.kl_divergence(*pair)
    D.register_kl(Waiting, D.Normal)(lambda p, q: p.rate)
    assert float(D.kl_divergence(*pair)) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: D.PowerTransform(wide(3)),
        D.SigmoidTransform,
        D.StickBreakingTransform,
        lambda: D.IndependentTransform(D.AffineTransform(wide(1), wide(-2)), 1),
        lambda: D.ChainTransform([D.ExpTransform(), D.ReshapeTransform([3], [1, 3]), D.TanhTransform()]),
        lambda: D.StackTransform([D.ExpTransform(), D.TanhTransform(), D.SigmoidTransform()]),
    ],
)
def test_transforms(make):
    transform, x = make(), np.array([0.3, 0.9, 0.5])
    y = transform(tensor(x))
    assert tuple(y.shape) == tuple(transform.forward_shape((3,)))
    np.testing.assert_allclose(transform.inverse(y).numpy(), x)
    jacobian = [
        (transform(tensor(x + h)) - transform(tensor(x - h))).numpy().ravel()[:3] / 2e-6 for h in np.eye(3) * 1e-6
    ]
    expected = np.linalg.slogdet(jacobian)[1]
    assert float(transform.forward_log_det_jacobian(tensor(x)).sum()) == pytest.approx(expected)
    assert float(transform.inverse_log_det_jacobian(y).sum()) == pytest.approx(-expected)
    base = D.Independent(D.Normal(tensor(x * 0), 1), 1)
    assert float(transform(base).log_prob(y)) == pytest.approx(float(base.log_prob(tensor(x))) - expected)
