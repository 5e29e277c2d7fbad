"""Long attention runs in pieces. It gives what the whole formula does, with the same dropout mask."""

from unittest import mock

import numpy as np
import pytest
import support

import proa
from proa._engine import backends
from proa._lib.ops import attention
from proa.nn import functional as F


@pytest.fixture
def small_pieces():
    with mock.patch.multiple(attention, _long=30, _PIECE=700, _ROWS=8, _STAIR=2):
        yield


def outcome(batch, heads, queries, keys, mask, **options):
    rng = np.random.default_rng(0)
    shapes = [(batch, heads, length, 5) for length in (queries, keys, keys)]
    operands = [proa.to_tensor(rng.standard_normal(shape), stop_gradient=False) for shape in shapes]
    if mask == "bool":
        operands.append(proa.to_tensor((rng.random((batch, 1, 1, keys)) < 0.7) | (np.arange(keys) == 0)))
    elif mask == "float":
        operands.append(proa.to_tensor(rng.standard_normal((queries, keys)), stop_gradient=False))
    proa.seed(3)
    out, _ = attention.attend(*operands, **options)
    (out * proa.to_tensor(rng.standard_normal(out.shape))).sum().backward()
    return [out.numpy(), *[x.grad.numpy() for x in operands if not x.stop_gradient], proa.rand([1]).numpy()]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("sizes", [(1, 1, 35, 37), (2, 3, 17, 15), (1, 2, 9, 8), (2, 1, 70, 11)], ids=str)
@pytest.mark.parametrize(
    ("mask", "is_causal", "dropout_p"), [(None, False, 0.3), ("bool", True, 0.0), ("float", True, 0.3)], ids=str
)
def test_pieces_give_the_whole(sizes, mask, is_causal, dropout_p):
    options = {"is_causal": is_causal, "dropout_p": dropout_p}
    for found, whole in zip(outcome(*sizes, mask, **options), outcome(*sizes, mask, need_weights=True, **options)):
        np.testing.assert_allclose(found, whole, rtol=1e-10, atol=1e-12)


def plans_of(length, **options):
    plans, make_plan = [], backends.make_plan

    def noted(*args, **kwargs):
        plans.append(make_plan(*args, **kwargs))
        return plans[-1]

    x = proa.to_tensor(np.ones((1, length, 1, 4), "float32"), stop_gradient=False)
    with support.backend("cpu"), mock.patch.object(backends, "make_plan", noted):
        F.scaled_dot_product_attention(x, x, x, **options).sum().backward()
        x.grad.numpy()
    return plans


@pytest.mark.parametrize("options", [{}, {"dropout_p": 0.1}, {"is_causal": True, "dropout_p": 0.1}], ids=str)
def test_the_scores_of_one_long_head_never_exist_together(options):
    length = 12_300
    assert max(plan.arena_bytes for plan in plans_of(length, **options)) < length * length * 4 / 2
