"""Runs a program under several settings: all must give the same bits, and those must be near the reference's."""

import contextlib
import ctypes
import itertools
from unittest import mock

import support
from engine.backends.source import Source

from proa._engine.backends.cpu import memory
from proa._engine.core.tensor import read
from proa._engine.ir.buffer import Buffer

_TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 1e-3, "bfloat16": 8e-3}


def settings_for(seed):
    """Each width, thread count and tier, in pairings that change with the seed."""
    widths = list(itertools.permutations(support.WIDTHS))[seed % 6]
    return list(zip(widths, (1, 2, 3), ("op by op", "fused", "fused" if seed % 2 else "op by op")))


@contextlib.contextmanager
def _poisoned_memory():
    """Memory starts as NaN, or what a kernel failed to write could be left over from an earlier, right run."""
    allocate, reserve = Buffer.__init__, memory.Arena.reserve

    def poisoned_buffer(self, nbytes):
        allocate(self, nbytes)
        ctypes.memset(self.address, 0xFF, nbytes)

    def poisoned_arena(self, nbytes):
        ctypes.memset(address := reserve(self, nbytes), 0xFF, nbytes)
        return address

    with (
        mock.patch.object(Buffer, "__init__", poisoned_buffer),
        mock.patch.object(memory.Arena, "reserve", poisoned_arena),
    ):
        yield


def results(family, seed):
    source = Source(seed)
    try:
        return list(map(read, family(source))), "\n".join(source.notes)
    except Exception as error:
        error.add_note("\n".join(source.notes))
        raise


def same_results(family, seed, settings, allocation=_poisoned_memory):
    """The results that every (width, threads, tier) of `settings` gives."""
    runs = []
    for width, count, tier in settings:
        with (
            support.backend("cpu"),
            support.vector_width(width),
            support.threads(count),
            support.mode(tier),
            allocation(),
        ):
            arrays, notes = results(family, seed)
        runs.append(arrays)
        for index, pair in enumerate(zip(arrays, runs[0], strict=True)):
            support.assert_same_bits(*pair, f"{notes}\nresult {index} of {width, count, tier} against {settings[0]}")
    return runs[0]


def check(family, seed, settings):
    with support.backend("reference"):
        expected, notes = results(family, seed)
    for index, (array, near) in enumerate(zip(same_results(family, seed, settings), expected, strict=True)):
        # The inputs are about 1 in size, so a smaller result has cancelled and keeps their rounding errors.
        floor = max(1.0, float(abs(near.astype(float)).max(initial=0)))
        tolerance = _TOLERANCES.get(near.dtype.name)
        support.assert_close(array, near, tolerance, f"{notes}\nresult {index} against the reference", floor=floor)
