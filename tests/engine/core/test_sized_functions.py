"""Functions whose arguments are sizes share their plans between those sizes."""

from unittest import mock

import numpy as np
import pytest
import support

import proa
import proa.nn.functional as F
from proa._engine.core.plans import Plans


def _one_hot(rng, classes):
    ids = rng.integers(classes, size=5)
    return F.one_hot(proa.to_tensor(ids), classes), np.eye(classes, dtype="float32")[ids]


def _gather_tree(rng, steps):
    ids, parents = (rng.integers(high, size=(steps, 2, 7)) for high in (1000, 7))
    # Most beams keep their place or swap it, or else all would soon have one ancestor.
    parents = np.where(rng.random((steps, 2, 1)) < 0.9, rng.random(parents.shape).argsort(2), parents)
    expected, beams = ids.copy(), np.tile(np.arange(7), (2, 1))
    for step in reversed(range(steps)):
        expected[step], beams = (np.take_along_axis(part[step], beams, 1) for part in (ids, parents))
    return F.gather_tree(proa.to_tensor(ids), proa.to_tensor(parents)), expected


@pytest.mark.parametrize("case", [_one_hot, _gather_tree])
def test_new_sizes_need_few_plans(case):
    with support.backend("cpu"), mock.patch.object(Plans, "make", autospec=True, side_effect=Plans.make) as make:
        for size in range(34, 64):
            actual, expected = case(np.random.default_rng(size), size)
            np.testing.assert_array_equal(actual.numpy(), expected, strict=True)
    assert make.call_count <= 6


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 4, 5, 6, 9, 10, 17, 18])
def test_gather_tree_follows_every_step(steps):
    actual, expected = _gather_tree(np.random.default_rng(steps), steps)
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)
