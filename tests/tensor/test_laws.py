"""The samplers that reject, against the moments and masses of their laws."""

import math

import numpy as np
import pytest

import proa as p

SIZE, TRIALS = 20_000, [(9, 0.3), (90, 0.8), (5, 1)]


def full(value):
    return p.full([SIZE], value, "float64")


LAWS = [
    *((lambda m=m: p.poisson(full(m)), m, m) for m in (0, 0.4, 9, 11, 3000, 1e11)),
    *((lambda a=a: p.standard_gamma(full(a)), a, a) for a in (0.3, 1, 40)),
    *((lambda n=n, q=q: p.binomial(full(n), full(q)), n * q, n * q * (1 - q)) for n, q in TRIALS),
    (lambda: full(0).geometric_(0.5), 1 / math.log(2), 1 / math.log(2) ** 2),
    (lambda: full(0).log_normal_(1, 0.5).log(), 1, 0.25),
    (lambda: full(0).cauchy_(0, 1).atan(), 0, math.pi**2 / 12),
    (lambda: full(0).random_(2, 6), 3.5, 1.25),
]  # fmt: skip


@pytest.mark.parametrize(("draw", "mean", "variance"), LAWS)
def test_moments(draw, mean, variance):
    numbers = draw().numpy()
    assert abs(numbers.mean() - mean) <= 4 * math.sqrt(variance / SIZE)
    assert numbers.var() == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize(
    ("draw", "mass"),
    [
        (lambda: p.poisson(full(12)), lambda k: 12**k * math.exp(-12) / math.factorial(k)),
        (lambda: p.binomial(full(30), full(0.4)), lambda k: math.comb(30, k) * 0.4**k * 0.6 ** (30 - k)),
    ],
)
def test_masses(draw, mass):
    counts, expected = np.bincount(draw().numpy().astype(int))[4:21], np.array([mass(k) * SIZE for k in range(4, 21)])
    assert ((counts - expected) ** 2 / expected).sum() < 41  # chi-squared with 17 degrees, at 0.1%


def test_an_element_does_not_depend_on_the_others():
    p.seed(3)
    alone = p.poisson(p.full([5], 20.0)).tolist()
    p.manual_seed(3)
    assert p.poisson(p.to_tensor([20.0] * 5 + [1.0, 500.0])).tolist()[:5] == alone


@pytest.mark.parametrize("invert", [False, True])
def test_nothing_is_in_an_empty_tensor(invert):
    x, nothing = np.arange(6).reshape(2, 3), np.arange(0)
    found = p.isin(p.to_tensor(x), p.to_tensor(nothing), invert=invert)
    np.testing.assert_array_equal(found.numpy(), np.isin(x, nothing, invert=invert), strict=True)
