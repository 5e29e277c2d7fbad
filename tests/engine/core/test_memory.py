"""Work that is pending holds little memory, and the limits are those of the process's own control group."""

import weakref
from unittest import mock

import numpy as np
import pytest
import support

import proa
from proa._engine import backends
from proa._engine.backends.cpu import host
from proa._engine.core import recorder
from proa._engine.ir import buffer, cgroup
from proa.compat import mindspore as ms

BATCH = np.ones((4, 1 << 18), np.float32)  # 4 MiB


@pytest.mark.parametrize(("make", "core"), [(proa.to_tensor, lambda x: x), (ms.Tensor, lambda x: x._tensor)])
@pytest.mark.parametrize(("limit", "most"), [(1 << 40, 21), (256 << 20, 5)])
def test_an_evaluation_loop_keeps_few_batches(make, core, limit, most):
    total, batches, alive = 0, [], []
    with mock.patch.object(recorder, "memory_limit", lambda: limit):
        for _ in range(50):
            x = make(BATCH)
            batches.append(weakref.ref(core(x)._value.data))
            total += x[:, 0].sum()
            alive.append(sum(batch() is not None for batch in batches))
    assert float(total) == 200 and max(alive) <= most


def test_weights_that_the_program_holds_cut_no_graph():
    weights = [proa.to_tensor(BATCH) for _ in range(30)]
    first, *_ = [weight[0, 0] + 1 for weight in weights]
    assert type(first._value.data) is recorder.Recorder


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize(("dtype", "wide"), [("int8", None), ("bool", "int64")])
def test_a_sum_of_narrow_integers_stores_no_wide_copy(dtype, wide, axis):
    x, plans, make_plan = proa.to_tensor(np.ones((3000, 3000), dtype)), [], backends.make_plan

    def keeping(*args, **options):
        plans.append(make_plan(*args, **options))
        return plans[-1]

    with support.backend("cpu"), mock.patch.object(backends, "make_plan", keeping):
        recorder.trie.sightings.clear()
        assert x.sum(axis, wide).numpy().sum() == 9_000_000
    assert max(plan.arena_bytes + sum(plan.fresh) for plan in plans) < 9_000_000


GROUPS = {
    "0::/a/b\n": {"memory.max": "max", "a/memory.max": "3000", "a/b/memory.max": "5000", "a/b/cpu.max": "50000 100000"},
    "0::/elsewhere/on/the/host\n": {"memory.max": "3000", "cpu.max": "100000 100000", "other/memory.max": "1"},
    "4:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/\n": {
        "memory/job/memory.limit_in_bytes": "3000",
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
        "cpu/job/cpu.cfs_quota_us": "70000",
        "cpu/job/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("membership", GROUPS)
def test_limits_of_the_own_group_and_those_around_it(membership, tmp_path, monkeypatch):
    for name, text in (GROUPS[membership] | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroup, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroup, "_ROOT", tmp_path)
    assert (buffer.memory_limit.__wrapped__(), host._usable_cores()) == (3000, 1)
