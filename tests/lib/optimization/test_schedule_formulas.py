import numpy as np
import pytest

import proa
from proa._lib.optimization import schedules

T = np.arange(16.0)
CASES = [
    (lambda t: schedules.exponential(t, 0.1, 4, 0.5), 0.1 * 2 ** (-T / 4)),
    (lambda t: schedules.exponential(t, 0.1, 4, 0.5, True), np.repeat([0.1, 0.05, 0.025, 0.0125], 4)),
    (lambda t: schedules.natural_exp(t, 0.1, 4, 0.5), 0.1 / np.exp(T / 8)),
    (lambda t: schedules.inverse_time(t, 0.1, 8, 3, True), np.repeat([0.1, 0.025], 8)),
    (lambda t: schedules.polynomial(t, 0.5, 5, 0.1, 2, False), 0.1 + 0.4 * np.interp(T, [0, 5], [1, 0]) ** 2),
    (lambda t: schedules.polynomial(t, 1, 5, 0, 1, True), 1 - T / np.repeat([5, 10, 15], [6, 5, 5])),
    (lambda t: schedules.noam(t, 16, 4, 2), np.r_[T[:4] / 16, 0.5 / np.sqrt(T[4:])]),
    (lambda t: schedules.linear(0.1, 0.4, t, 15), np.linspace(0.1, 0.4, 16)),
    (lambda t: schedules.cosine(0.5, 0.1, t, 8), 0.1 + 0.4 * np.cos(np.pi * T / 16) ** 2),
]


@pytest.mark.parametrize(("formula", "expected"), CASES)
def test_numbers_and_tensors_follow_the_closed_form(formula, expected):
    np.testing.assert_allclose([formula(step) for step in range(16)], expected, atol=1e-15)
    rates = formula(proa.to_tensor(T, "float32"))
    assert rates.dtype == proa.float32
    np.testing.assert_allclose(rates.numpy(), expected, atol=2e-7)


def test_a_boundary_belongs_to_the_next_piece():
    expected = [1, 1, 2, 2, 2] + [3] * 11
    assert [schedules.piecewise(step, [2, 5], [1, 2, 3]) for step in range(16)] == expected
    values = [proa.full([1], value) for value in (1.0, 2.0, 3.0)]
    assert schedules.piecewise(proa.to_tensor(T, "float32"), [2, 5], values).tolist() == expected
