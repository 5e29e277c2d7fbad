"""Host memory for computed values."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import sys
import weakref
from array import array
from collections import defaultdict
from typing import Any, Protocol

import numpy as np

from proa._engine.ir import cgroup
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec

ALIGNMENT = 64
HUGE_PAGE = 2 << 20
_POOLED_FROM = 1 << 15  # Smaller blocks are cleared sooner than they are lent.
_ZEROS = array("B", bytes(_POOLED_FROM + ALIGNMENT))
_ONE_WORD = array("B", bytes(8))
_POOL_SLACK = 64 << 20


class Flight(Protocol):
    """A run that goes on while the program does."""

    def wait_for(self, wanted: Buffer) -> None:
        """Return once it no longer writes to this buffer."""

    def land(self) -> None:
        """Return once it has ended."""


flight: Flight | None = None


@hot
def land() -> None:
    if (flying := flight) is not None:
        flying.land()


class Buffer:
    """The memory of one value, with what is known of it: the `bounds` of an index tensor, and what was `derived`."""

    __slots__ = ("memory", "start", "address", "bounds", "derived", "__weakref__")

    @hot
    def __init__(self, nbytes: int) -> None:
        self.bounds: tuple[int, int] | None = None
        self.derived: dict[Any, Any] | None = None  # A plan that overwrites the buffer drops this.
        self.memory: Any
        if nbytes <= 8:  # a loss, at every step. The address of an `array` is the quickest to get.
            self.memory, self.start = _ONE_WORD[:], 0
            self.address: int = self.memory.buffer_info()[0]
            return
        if nbytes < _POOLED_FROM:
            self.memory = _ZEROS[: nbytes + ALIGNMENT]
            base = self.memory.buffer_info()[0]
        else:
            self.memory, base = _pool.lend(self, nbytes)
        self.start = -base % ALIGNMENT
        self.address = base + self.start

    @hot
    def bytes(self) -> tuple[Any, int]:
        """An object with the memory, and where the elements start in it. Read them in no other way."""
        if (flying := flight) is not None:
            flying.wait_for(self)
        return self.memory, self.start

    @hot
    def array(self, spec: Spec, kind: type[np.ndarray] = np.ndarray) -> np.ndarray:
        """A NumPy view, valid only while this buffer is alive."""
        memory, start = self.bytes()
        if spec.is_row_major:
            return kind(spec.shape, spec.dtype.numpy, memory, start)
        strides = [stride * spec.dtype.itemsize for stride in spec.strides]
        return kind(spec.shape, spec.dtype.numpy, memory, start, strides)

    def with_room(self, used: int, nbytes: int) -> Buffer:
        """One that begins with these `used` bytes and has `nbytes`: this one, or else a copy with room to go on."""
        if self.start + nbytes <= len(self.memory):
            return self
        larger = Buffer(nbytes + nbytes // 2)
        land()
        ctypes.memmove(larger.address, self.address, used)
        return larger

    @classmethod
    def holding(cls, elements: Any, spec: Spec) -> Buffer:
        buffer = cls(spec.nbytes)
        buffer.array(spec)[...] = elements
        return buffer


class _Lease(weakref.ref):
    __slots__ = ("block",)
    block: tuple[np.ndarray, int]  # with its address


class _Pool:
    """Reuses large blocks, whose first touch costs more than most kernels do.

    Blocks come back through a weak reference's built-in callback: a `__del__` would swallow Ctrl-C.
    """

    def __init__(self) -> None:
        self.leases: dict[int, _Lease] = {}
        self.returned: list[_Lease] = []
        self.free: defaultdict[int, list[tuple[np.ndarray, int]]] = defaultdict(list)

    @hot
    def lend(self, buffer: Buffer, nbytes: int) -> tuple[np.ndarray, int]:
        free, returned = self.free, self.returned
        granule = 1 << (nbytes.bit_length() - 4)
        size = -(-nbytes // granule) * granule + ALIGNMENT
        try:  # Another thread may empty a list at any point.
            while returned:
                block = self.leases.pop(id(returned.pop())).block
                free[len(block[0])].append(block)
            # Where sizes change, a block that is somewhat larger is better than new pages.
            block = (free.get(size) or free[min([n for n in list(free) if size < n < 2 * size and free.get(n)])]).pop()
        except (IndexError, ValueError):
            if (
                flight is not None
                and nbytes + sum([len(each.block[0]) for each in list(self.leases.values())]) > _POOL_SLACK
            ):
                land()  # which frees its inputs
                return self.lend(buffer, nbytes)
            if sum(idle * len(blocks) for idle, blocks in list(free.items())) > _POOL_SLACK:
                free.clear()  # What is idle may never fit again.
            for outgrown in [n for n in list(free) if size // 2 < n < size and n > HUGE_PAGE]:
                free.pop(outgrown, None)  # The new block can stand in for these.
            check_fits(nbytes, "a tensor")
            memory = np.empty(size, np.uint8)
            block = memory, memory.ctypes.data
        lease = _Lease(buffer, self.returned.append)
        lease.block = block
        self.leases[id(lease)] = lease
        return block


_pool = _Pool()


def map_pages(nbytes: int) -> tuple[mmap.mmap, int]:
    """Zeroed memory and the address of `nbytes` in it, on huge pages where the system has them."""
    try:
        if sys.platform == "win32":
            memory = mmap.mmap(-1, nbytes + HUGE_PAGE)
        else:
            memory = mmap.mmap(-1, nbytes + HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise MemoryError(f"The system has no room for another {nbytes / 2**30:.2f} GiB.") from error
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    if sys.platform == "linux" and nbytes >= HUGE_PAGE:
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory, base + -base % HUGE_PAGE


@functools.cache
def memory_limit() -> int:
    """Bytes that this process could hold at most: physical memory, or its control group's share."""
    limits = [1 << 47]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    limits += (numbers[0] for numbers in cgroup.limits("memory", "memory.max", "memory.limit_in_bytes"))
    return min(limits)


def check_fits(nbytes: int, what: object) -> None:
    """Refuse now what the system would grant on paper and then kill the process for touching."""
    if nbytes > memory_limit():
        raise MemoryError(f"{what} needs {nbytes / 2**30:,.1f} GiB; the machine has {memory_limit() / 2**30:.1f} GiB.")
