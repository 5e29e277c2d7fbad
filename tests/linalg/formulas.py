"""Checks a formula's values against NumPy, and its gradient against finite differences."""

import numpy as np

import proa


def noise(*shape, is_complex=False, seed=0):
    parts = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return parts[0] + 1j * parts[1] if is_complex else parts[0]


def tensor(array):
    return proa.to_tensor(array)


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def check(function, arrays, expect=None):
    def loss(tensors):
        results = [y for y in listed(function(*tensors)) if y.dtype.is_float]
        return sum((y * tensor(noise(*y.shape, is_complex=True, seed=9))).real().sum() for y in results)

    inputs = list(map(tensor, arrays))
    if expect:
        for actual, expected in zip(listed(function(*inputs)), listed(expect(*arrays)), strict=True):
            assert actual.shape == list(np.shape(expected))
            np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-9, atol=1e-10)
    for x in inputs:
        x.stop_gradient = False
    loss(inputs).backward()
    for index, x in enumerate(inputs):
        step = 1e-6 * noise(*x.shape, is_complex=x.dtype.is_complex, seed=7)
        ahead, behind = (
            float(loss([tensor(a + sign * step if i == index else a) for i, a in enumerate(arrays)]))
            for sign in (1, -1)
        )
        slope = 0 if x.grad is None else (x.grad.numpy().conj() * step).real.sum()
        np.testing.assert_allclose(slope, (ahead - behind) / 2, rtol=1e-5, atol=1e-12)
