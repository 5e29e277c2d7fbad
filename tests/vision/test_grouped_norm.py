"""The channels-last form of group norm, against the definition."""

import numpy as np
import support

from proa._core.primitives.grouped import normalized_by_channel


def _defined(x, weight, bias):
    groups = x.reshape([2, 3, -1])
    centred = groups - groups.mean(2, keepdim=True)
    return (centred / ((centred * centred).mean(2, keepdim=True) + 1e-5).sqrt()).reshape(x.shape) * weight + bias


def test_pooled_moments_give_the_groups_values_and_gradients():
    rng, found = np.random.default_rng(0), []
    arrays = [rng.normal(3, 2, shape) for shape in ((2, 6, 4, 5), (1, 6, 1, 1), (1, 6, 1, 1))]
    with support.backend("reference"):
        for function in (_defined, lambda *inputs: normalized_by_channel(*inputs, 3, 1e-5)):
            inputs = [support.tensor(array, (0, 2, 3, 1), leaf=True) for array in arrays]
            y = function(*inputs)
            found.append([each.numpy() for each in (y, *support.leaf_gradients([y], inputs))])
    for expected, actual in zip(*found):
        support.assert_close(actual, expected, 1e-12)
