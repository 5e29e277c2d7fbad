"""`nn.probability` against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import integrate, stats

import proa.compat.mindspore as ms
from proa.compat.mindspore import Tensor
from proa.compat.mindspore.nn.probability import bijector as msb
from proa.compat.mindspore.nn.probability import distribution as msd

# The class, its parameters, those of another, and SciPy's distribution.
CASES = {
    "Normal": ((0.5, 2.0), (1.0, 0.7), stats.norm),
    "LogNormal": ((0.5, 0.6), (1.0, 0.7), lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc))),
    "Laplace": ((0.5, 2.0), (1.0, 0.7), stats.laplace),
    "Cauchy": ((0.5, 2.0), (1.0, 0.7), stats.cauchy),
    "Gumbel": ((0.5, 0.7), (1.0, 2.0), stats.gumbel_r),
    "Logistic": ((0.5, 2.0), None, stats.logistic),
    "Uniform": ((0.0, 2.0), (-1.0, 3.0), lambda low, high: stats.uniform(low, high - low)),
    "Exponential": ((2.0,), (0.7,), lambda rate: stats.expon(scale=1 / rate)),
    "Gamma": ((2.0, 1.5), (0.7, 3.0), lambda shape, rate: stats.gamma(shape, scale=1 / rate)),
    "Beta": ((2.0, 1.5), (0.7, 3.0), stats.beta),
    "StudentT": ((9.0, 0.5, 2.0), None, stats.t),
    "Bernoulli": ((0.3,), (0.8,), stats.bernoulli),
    "Geometric": ((0.3,), (0.8,), lambda p: stats.geom(p, -1)),
    "Poisson": ((2.5,), (0.7,), stats.poisson),
    "Categorical": (([0.2, 0.3, 0.5],), ([0.6, 0.1, 0.3],), lambda p: stats.rv_discrete(values=(range(3), p))()),
}


def close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("name", CASES)
def test_a_distribution_is_scipys(name):
    given, others, make = CASES[name]
    ours, theirs = getattr(msd, name)(*given), make(*given)
    is_discrete = hasattr(theirs.dist, "pmf")
    x = np.array([0, 1] if is_discrete else [0.2, 0.9], "f")
    close(ours.prob(Tensor(x)), theirs.pmf(x) if is_discrete else theirs.pdf(x))
    close(ours("entropy"), theirs.entropy())
    if name not in ("Beta", "StudentT"):
        close(ours.cdf(Tensor([-1.0, 0.5, 2.5])), theirs.cdf([-1.0, 0.5, 2.5]))
        close(ours.log_survival(Tensor(0.5)), theirs.logsf(0.5))
    if name != "Cauchy":
        close(ours.mean(), theirs.mean())
        close(ours.sd(), theirs.std())
    ms.set_seed(0)
    drawn = ours.sample((2000,))
    assert drawn.shape == (2000,) and drawn.dtype is ours.dtype
    assert abs((drawn.asnumpy() <= x[0]).mean() - theirs.cdf(x[0])) < 0.04
    if others:
        other = make(*others)
        if is_discrete:
            k = np.arange(min(theirs.support()[1], 80) + 1)
            expected = -theirs.pmf(k) @ other.logpmf(k)
        else:
            ends = (-np.inf, np.inf) if name == "Cauchy" else theirs.ppf([1e-12, 1 - 1e-12])
            expected = integrate.quad(lambda x: -theirs.pdf(x) * other.logpdf(x), *ends)[0]
        close(ours.cross_entropy(name, *others), expected)
        close(ours.kl_loss(name, *others), expected - theirs.entropy())


def test_parameters_may_come_with_each_call():
    mean, free = Tensor([0.0, 1.0]), msd.Normal(sd=2.0)
    close(free.log_prob(Tensor(0.5), mean), stats.norm([0, 1], 2).logpdf(0.5))
    close(free.kl_loss("Normal", mean_b=mean, sd_b=1.0, mean=mean + 1, sd=1.0), [0.5, 0.5])
    close(msd.Bernoulli().var(probs1=Tensor(0.25)), 0.1875)
    close(ms.grad(lambda mean: free.sample((3,), mean).sum())(mean), [3, 3])
    assert msd.Categorical().sample((2,), Tensor([[0.0, 5.0], [1.0, 0.0]])).tolist() == [[1, 0], [1, 0]]
    with pytest.raises(ValueError, match="mean was given neither"):
        free.mean()
    with pytest.raises(TypeError, match="loc"):
        free.mean(mean, loc=1)
    with pytest.raises(ValueError, match="sd must be positive"):
        msd.Normal(0.0, 0.0)


def test_a_parameter_trains_and_a_far_tail_keeps_its_digits():
    normal = msd.Normal(ms.Parameter(Tensor([1.0]), "centre"), 2.0)
    close(ms.grad(normal.log_prob, None, normal.trainable_params())(Tensor([3.0]))[0], [0.5])
    close(normal.log_cdf(Tensor(-15.0)), stats.norm.logcdf(-8))
    close(ms.grad(normal.cdf)(Tensor([1.0, -5.0])), stats.norm(1, 2).pdf([1, -5]))


def test_a_seed_names_a_stream_and_spares_the_global_one(monkeypatch):
    monkeypatch.setattr(ms._seed, "_rounds", {})  # which would shift the seeded streams of later tests
    ms.set_seed(1)
    first, second, after = (msd.Gamma(2.0, 1.0, seed).sample((4,)).tolist() for seed in (7, 7, None))
    ms.set_seed(1)
    assert msd.Gamma(2.0, 1.0).sample((4,)).tolist() == after
    assert msd.Gamma(2.0, 1.0, 7).sample((4,)).tolist() == first != second


@pytest.mark.parametrize(
    ("make", "function"),
    [
        (msb.Exp, np.exp),
        (lambda: msb.PowerTransform(0.5), lambda x: (1 + x / 2) ** 2),
        (lambda: msb.ScalarAffine(-2.0, 1.0), lambda x: 1 - 2 * x),
        (lambda: msb.Softplus(2.0), lambda x: np.logaddexp(0, 2 * x) / 2),
        (lambda: msb.GumbelCDF(1.0, 2.0), stats.gumbel_r(1, 2).cdf),
        (lambda: msb.Invert(msb.Exp()), np.log),
    ],
)
def test_a_bijector_and_the_distribution_that_it_makes(make, function):
    bijector, x = make(), np.array([0.3, 1.5])
    y, slope = Tensor(function(x), ms.float32), (function(x + 1e-6) - function(x - 1e-6)) / 2e-6
    close(bijector("forward", Tensor(x, ms.float32)), function(x))
    close(bijector.inverse(y), x)
    made = bijector(msd.Normal(0.0, 1.0))
    close(made.prob(y), stats.norm.pdf(x) / abs(slope))
    close(made.cdf(y), stats.norm.cdf(x * np.sign(slope)))
