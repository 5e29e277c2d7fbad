"""What the compiler promises about a step, counted rather than timed."""

import collections
import contextlib
import gc
from unittest import mock

import numpy as np
import pytest
import support
from regression import Regression, X

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine import backends
from proa._engine.backends.cpu.plan import CpuPlan
from proa._engine.compiler.intervals import pack
from proa._engine.core import families, trie
from proa._engine.core.value import Value
from proa._engine.ir import profile, spec
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.graph import Node, Op
from proa._engine.ir.spec import Spec

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture
def on_cpu():
    with support.backend("cpu"):
        yield


@contextlib.contextmanager
def plans_made():
    plans, make_plan = [], backends.make_plan

    def keeping(graph, spare, *, whole):
        plans.append(make_plan(graph, spare, whole=whole))
        return plans[-1]

    with mock.patch.object(backends, "make_plan", keeping):
        yield plans


def test_a_steady_step_is_one_cached_plan_that_updates_in_place():
    model = Regression()
    for _ in range(3):
        model.step()
    address = model.weight._value.data.address
    with mock.patch.object(profile, "active", profile.Profile()) as active, plans_made() as plans:
        for index in range(10):
            model.optimizer.set_lr(0.1 / (index + 1))
            model.gain = 1 + index / 10
            model.step()
    assert (plans, active.cuts.total(), model.weight._value.data.address) == ([], 10, address)


@pytest.mark.parametrize(("hint", "launches"), [(lambda f: f, [4, 1, 1]), (proa.jit.to_static, [1, 1, 1])])
def test_a_graph_is_fused_when_it_comes_again_or_at_once_under_to_static(hint, launches):
    x, function, counts = proa.to_tensor(X), hint(lambda x: proa.tanh(x * 2 + 1).sum()), []
    for _ in range(3):
        with mock.patch.object(profile, "active", profile.Profile()) as active:
            assert float(function(x)) == pytest.approx(np.tanh(X * 2 + 1).sum())
        counts.append(active.calls.total())
    assert counts == launches


def test_new_shapes_need_no_new_kernels():
    def run(rows):
        return F.layer_norm(F.gelu(proa.to_tensor(np.ones((rows, 24), np.float32)) * 2), 24).sum().item()

    for rows in (2, 3, 500):
        run(rows)
    with mock.patch(
        "proa._engine.backends.cpu.codegen.jit.Kernel.__init__", side_effect=AssertionError("a new kernel")
    ):
        for rows in range(4, 400, 7):
            assert run(rows) == pytest.approx(0, abs=0.1)


def test_memory_is_flat_under_changing_shapes():
    model = Regression(1e-4)

    def used_after(sizes):
        for size in sizes:
            model.step(proa.to_tensor(np.resize(X, (size, 3))))
        gc.collect()
        spec._sweep()
        return sum(type(thing) in (Spec, Node, Op, Value, Buffer, trie.Step, CpuPlan) for thing in gc.get_objects())

    with (
        mock.patch.object(trie, "_MAX_CACHE_BYTES", 100_000),
        mock.patch("proa._engine.core.autograd.backward._MAX_CACHED_NODES", 200),
        mock.patch.multiple(families, _MAX_WEIGHT=500, _MAX_CHEAP=50, _cheap=collections.deque(), _ops={}),
    ):
        first, second = used_after(range(1, 100)), used_after(range(100, 500))
    assert second - first < 400  # fewer than one for each new shape


def test_a_plan_in_use_outlives_any_number_of_others():
    def usual():
        assert float((proa.ones([3]).cumsum() * 2).sum()) == 12

    with mock.patch.object(trie, "_MAX_CACHE_BYTES", 100_000):
        for _ in range(3):
            usual()
        for size in range(4, 200):
            assert float(proa.arange(size).roll(size).reshape([1] * (size % 7) + [-1]).clip(max=size).sum()) > 0
            with plans_made() as plans:
                usual()
            assert not plans
        assert trie.trie.nbytes < 200_000


def test_a_step_that_is_larger_than_the_cache_settles():
    def step():
        x = proa.to_tensor(X)
        for _ in range(100):
            x = x.tanh()
        x.numpy()

    with mock.patch.object(trie, "_MAX_CACHE_BYTES", 10_000):
        for _ in range(3):
            step()
        with plans_made() as plans:
            step()
    assert not plans


def test_a_step_is_planned_once_for_all_its_sizes():
    model = Regression(1e-4)
    with plans_made() as plans:
        for size in range(30, 300):
            model.step(proa.to_tensor(np.resize(X, (size, 3))))
    assert len(plans) <= 4


def arena_of(function):
    with plans_made() as plans, support.mode("fused"):
        kept = function()
        proa.device.synchronize()
    del kept
    return max(plan.arena_bytes for plan in plans)


def test_a_loop_over_slices_needs_no_copy_of_the_whole_for_each():
    x = proa.to_tensor(np.ones((200, 1000), np.float32), stop_gradient=False)
    with mock.patch.object(profile, "active", profile.Profile()) as active:
        proa.add_n([x[t].sum() * t for t in range(200)]).backward()
        np.testing.assert_array_equal(x.grad.numpy()[:, 0], np.arange(200))
    assert sum(work.nbytes * calls for work, calls in active.calls.items()) < 10 * x.size * 4


def test_activations_after_batch_norm_are_not_kept():
    model = nn.Sequential(*[m for _ in range(12) for m in (nn.Conv2D(16, 16, 1), nn.BatchNorm2D(16), nn.ReLU())])
    x = proa.to_tensor(np.random.randn(4, 16, 64, 64).astype(np.float32))
    assert arena_of(lambda: model(x).mean().backward()) < 20 * x.size * 4


@pytest.mark.parametrize("mask_shape", [None, (2, 1, 1, 600), (3, 600, 600)])
@pytest.mark.parametrize("batch", [2, 4])
def test_long_attention_never_holds_all_scores(batch, mask_shape):
    heads = 8 if batch == 4 else 3
    arrays = list(np.random.randn(3, batch, 600, heads, 4).astype(np.float32))
    if mask_shape:
        arrays.append(np.random.randn(*[{2: batch, 3: heads}.get(n, n) for n in mask_shape]).astype(np.float32))

    def by_definition(q, k, v, mask=0):
        q, k, v = (x.transpose([0, 2, 1, 3]) for x in (q, k, v))
        return (F.softmax(proa.matmul(q, k, transpose_y=True) / 2 + mask) @ v).transpose([0, 2, 1, 3])

    def results(attention, trains_mask=True):
        inputs = [proa.to_tensor(array, stop_gradient=i == 3 and not trains_mask) for i, array in enumerate(arrays)]
        out = attention(*inputs)
        (out * out).sum().backward()
        return [out, *(x.grad for x in inputs if not x.stop_gradient)]

    for actual, expected in zip(results(F.scaled_dot_product_attention), results(by_definition), strict=True):
        support.assert_close(actual.numpy(), expected.numpy(), 1e-5)
    if batch == 4:
        assert arena_of(lambda: results(F.scaled_dot_product_attention, False)) < batch * heads * 600 * 600 * 4 / 4


@pytest.mark.parametrize("seed", range(20))
def test_blocks_that_live_together_never_overlap(seed):
    rng = np.random.default_rng(seed)
    spans = [(t, t + int(rng.integers(8)), int(rng.integers(9))) for t in sorted(rng.integers(30, size=60).tolist())]
    offsets, size = pack(spans)
    used = np.zeros((40, size), int)
    for (first, last, nbytes), offset in zip(spans, offsets):
        assert offset + nbytes <= size
        used[first : last + 1, offset : offset + nbytes] += 1
    assert used.max() == 1
    assert size <= 1.6 * used.sum(1).max()


@pytest.mark.parametrize("dtype", ["int8", "int16", "int64"])
def test_deep_product_of_narrow_integers_with_a_packed_left_side(dtype):
    a, b = (np.random.randint(-3, 4, (2000, width)).astype(dtype) for width in (512, 300))
    product = proa.matmul(proa.to_tensor(a), proa.to_tensor(b), transpose_x=True)
    np.testing.assert_array_equal(product.numpy(), (a.T.astype(np.float64) @ b).astype(np.int64).astype(dtype))


def test_products_may_share_a_right_side_that_is_one_number():
    sides, zeros = [np.random.rand(40, 24).astype("float32") for _ in range(4)], proa.full([24, 24], 0.5)
    total = sum(proa.matmul(proa.to_tensor(side), zeros).sum() for side in sides)
    np.testing.assert_allclose(float(total), 12 * np.sum(sides), 1e-5)
