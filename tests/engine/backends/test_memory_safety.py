"""No kernel touches memory outside its buffers, and no offset is held in 32 bits."""

import signal

import numpy as np
import pytest
import support

from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import broadcast, iota, put_slice, reshape, take_slice, transpose
from proa._engine.core.primitives.reduction import max_, sum_
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import filled, read
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import memory_limit
from proa._engine.ir.spec import Spec

# The seeds and settings of the property tests, so that the two share their compiled kernels.
_GUARDED = """
import functools, sys
from engine.backends import agreement, guard_pages, programs

allocation = functools.partial(guard_pages.guard_pages, sys.argv[1])
for family, count in programs.FAMILIES.items():
    for seed in range(count):
        print(family.__name__, seed, flush=True)
        agreement.same_results(family, seed, agreement.settings_for(seed)[int(sys.argv[2]) :], allocation)
print("done")
"""

_OVERRUN = """
import ctypes, resource, sys
from engine.backends.guard_pages import guarded

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
mapping, _, address = guarded(100, sys.argv[1])
print(len(ctypes.string_at(address, 100)), flush=True)
ctypes.string_at(address - (sys.argv[1] == "start"), 101)
"""


@pytest.mark.parametrize(("side", "first_setting"), [("end", 0), ("start", 2)])
def test_kernels_stay_between_guard_pages(side, first_setting):
    assert support.output_of(support.start_python(_GUARDED, side, first_setting)).endswith("done\n")


@support.not_on_windows("SIGSEGV")
@pytest.mark.parametrize("side", ["start", "end"])
def test_guard_page_catches_one_byte(side):
    process = support.start_python(_OVERRUN, side)
    assert process.communicate(timeout=60)[0] == "100\n"
    assert -process.returncode in (signal.SIGSEGV, signal.SIGBUS)


@pytest.fixture
def cpu():
    with support.backend("cpu"), support.mode("fused"):
        yield


def test_slice_far_into_a_broadcast(cpu):
    row, far = np.arange(5, dtype=np.float32), range(2**33 - 1, 0, -(2**31))
    part = take_slice(broadcast(support.tensor(row), shape=(2**33, 5)), {0: far})
    assert (read(part) == np.tile(row, (4, 1))).all()


def test_positions_beyond_32_bits(cpu):
    far = range(2**31 - 2, 2**35, 2**30 + 1)
    part = take_slice(iota(size=2**35, dtype=dtypes.int64), {0: far})
    assert read(part).tolist() == list(far)


def test_sum_of_more_than_2_to_the_31_elements(cpu):
    row = np.arange(2**16 + 1) % 7
    total = sum_(broadcast(support.tensor(row), shape=(2**15 + 1, row.size)), axes=(1,))
    total = sum_(total, axes=(0,))
    assert read(total).item() == int(row.sum()) * (2**15 + 1)


@pytest.mark.skipif(memory_limit() < 4 << 30, reason="it holds a tensor of 2 GiB")
def test_tensor_of_more_than_2_to_the_31_elements(cpu):
    rows, columns = 2**15 + 2, 2**16
    last = (np.arange(columns) % 101 + 2).astype(np.int8)
    x = put_slice(filled(Spec((rows, columns), dtypes.int8), 1), {0: range(rows - 1, rows)}, support.tensor(last))
    assert (peek(x._value)[-1] == last).all() and (peek(x._value)[::4096] == 1).all()

    ends = take_slice(x, {0: range(rows - 1, -1, 1 - rows)})
    assert (read(ends) == [last, np.ones(columns)]).all()
    corner = e.copy(take_slice(transpose(x, perm=(1, 0)), {0: range(columns - 3, columns)}), order=None)
    assert (read(corner)[:, -1] == last[-3:]).all() and (read(corner)[:, :-1] == 1).all()
    assert (read(take(x, support.tensor([rows - 1]), axis=0)) == last).all()
    assert read(take(x, support.tensor([7]), axis=1))[-2:, 0].tolist() == [1, last[7]]
    ids = support.tensor([x.size - 1, 2**31, x.size])
    picked = take(reshape(x, shape=(x.size,)), ids, axis=0)
    assert read(picked).tolist() == [last[-1], 1, 0]

    assert (read(max_(x, axes=(0,))) == last).all()
    assert read(max_(x, axes=(0, 1))).item() == last.max()
