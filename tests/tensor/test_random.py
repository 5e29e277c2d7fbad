import math

import numpy as np
import pytest

import proa as p

N = 20_000
normal_cdf = np.vectorize(lambda x: 0.5 + math.erf(x / math.sqrt(2)) / 2)


@pytest.mark.parametrize(
    ("sample", "cdf"),
    [
        (lambda: p.rand([N]), lambda x: x),
        (lambda: p.uniform([N], "float64", -2, 6), lambda x: (x + 2) / 8),
        (lambda: p.randn([N]), normal_cdf),
        (lambda: p.normal(p.full([N], 3.0), 2.0), lambda x: normal_cdf((x - 3) / 2)),
        (lambda: p.zeros([N], "float64").normal_(1, 0.5), lambda x: normal_cdf((x - 1) * 2)),
        (lambda: p.zeros([N]).exponential_(4), lambda x: 1 - np.exp(-4 * x)),
    ],
)
def test_continuous_distributions(sample, cdf):
    x = sample().numpy()
    # Kolmogorov-Smirnov at the 0.1% level, and no correlation between neighbours.
    assert abs(cdf(np.sort(x)) - (np.arange(N) + 0.5) / N).max() < 1.95 / math.sqrt(N)
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 4 / math.sqrt(N)


@pytest.mark.parametrize(
    ("sample", "chances"),
    [
        (lambda: p.randint(-2, 1, [N]) + 2, [1 / 3] * 3),
        (lambda: p.bernoulli(p.full([N], 0.2)), [0.8, 0.2]),
        (lambda: p.multinomial(p.to_tensor([0.0, 1, 0, 3]), N, True), [0, 0.25, 0, 0.75]),
        (lambda: p.multinomial(p.to_tensor([1.0, 0, 3]).tile([N, 1]), 2)[:, 1], [0.75, 0, 0.25]),
    ],
)
def test_discrete_distributions(sample, chances):
    counts, chances = np.bincount(sample().numpy().astype(int)), np.array(chances)
    assert (abs(counts - N * chances) <= 4 * np.sqrt(N * chances * (1 - chances))).all()


def test_randperm():
    order = p.randperm(1000).numpy()
    assert sorted(order) == list(range(1000))
    assert abs(np.corrcoef(order, np.arange(1000))[0, 1]) < 0.12


def test_the_open_end_is_never_reached():
    assert p.uniform([N], "bfloat16", 1, 2).max().item() < 2


def test_seeds_and_states():
    p.seed(5)
    first, state, second = p.rand([4]).tolist(), p.get_rng_state(), p.rand([4]).tolist()
    assert first != second
    p.set_rng_state(state)
    assert p.uniform([4], seed=5).tolist() == p.rand([4], generator=p.Generator().manual_seed(5)).tolist() == first
    assert p.rand([4]).tolist() == second


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p.randint(3, 3), r"randint: \[3, 3\)"),
        (lambda: p.randint(0, 300, dtype="uint8"), "does not fit in uint8"),
        (lambda: p.rand([2], "int32"), "rand: .*int32"),
        (lambda: p.normal(0, -1, [1]), "normal: std"),
        (lambda: p.bernoulli(p.to_tensor([1.5])), "bernoulli: .*outside"),
        (lambda: p.multinomial(p.to_tensor([1.0, -1])), "multinomial: .*negative"),
        (lambda: p.multinomial(p.to_tensor([1.0, 0]), 2), "multinomial: .*too few"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call().numpy()
