"""The channels-last form of group norm, against the definition."""

import numpy as np
import pytest
import support

from proa._engine.core.primitives.grouped import normalized_by_channel
from proa._engine.core.tensor import spec_of
from proa.nn import functional


def _defined(x, weight, bias):
    groups = x.reshape([2, 3, -1])
    centred = groups - groups.mean(2, keepdim=True)
    return (centred / ((centred * centred).mean(2, keepdim=True) + 1e-5).sqrt()).reshape(x.shape) * weight + bias


def test_pooled_moments_give_the_groups_values_and_gradients():
    rng, found = np.random.default_rng(1), []
    arrays = [rng.normal(3, 2, shape) for shape in ((2, 6, 4, 5), (1, 6, 1, 1), (1, 6, 1, 1))]
    with support.backend("reference"):
        for function in (_defined, lambda *inputs: normalized_by_channel(*inputs, 3, 1e-5)):
            inputs = [support.tensor(array, (0, 2, 3, 1), leaf=True) for array in arrays]
            y = function(*inputs)
            found.append([each.numpy() for each in (y, *support.leaf_gradients([y], inputs))])
    for expected, actual in zip(*found):
        support.assert_close(actual, expected, 1e-12)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("affine", [True, False])
def test_group_norm_gives_the_same_in_either_layout(backend, affine):
    rng, found = np.random.default_rng(1), []
    x, weight, bias = (rng.normal(3, 2, shape).astype("float32") for shape in ((2, 6, 4, 5), 6, 6))
    with support.backend(backend):
        for order in (None, (0, 2, 3, 1)):
            inputs = [support.tensor(x, order, leaf=True)]
            inputs += [support.tensor(each, leaf=True) for each in (weight, bias) if affine]
            y = functional.group_norm(inputs[0], 3, 1e-5, *inputs[1:])
            assert order is None or spec_of(y).order == order
            found.append([each.numpy() for each in (y, *support.leaf_gradients([y], inputs))])
    for expected, actual in zip(*found):
        support.assert_close(actual, expected, 1e-5)
