"""Puts every block that kernels touch flush against a page that kills the process when it is touched."""

import contextlib
import ctypes
import functools
import mmap
import sys
from unittest import mock

from proa._engine.backends.cpu import memory
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.symbols import late

_PROT_NONE, _PAGE_NOACCESS = 0, 1


def _forbid(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        assert ctypes.windll.kernel32.VirtualProtect(*page, _PAGE_NOACCESS, ctypes.byref(ctypes.c_ulong()))
    else:
        assert ctypes.CDLL(None).mprotect(*page, _PROT_NONE) == 0


def guarded(nbytes, side):
    """A mapping, and the offset and address of `nbytes` of NaN in it whose "start" or "end" meets a guard page."""
    inside = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    mapping = mmap.mmap(-1, inside + 2 * mmap.PAGESIZE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
    ctypes.memset(base + mmap.PAGESIZE, 0xFF, inside)
    for page in (base, base + mmap.PAGESIZE + inside):
        _forbid(page)
    start = mmap.PAGESIZE + (inside - nbytes if side == "end" else 0)
    return mapping, start, base + start


@contextlib.contextmanager
def guard_pages(side):
    """Plans made inside must not run afterwards."""
    lay_out, blocks = memory.Layout.__init__, []

    def buffer(self, nbytes):
        (self.memory, self.start, self.address), self.bounds, self.derived = guarded(nbytes, side), None, None

    def with_room(self, used, nbytes):
        ctypes.memmove((larger := Buffer(nbytes)).address, self.address, used)
        return larger

    def block(nbytes):
        blocks.append(guarded(nbytes, side))
        return blocks[-1][2]

    def layout(self, *arguments):
        # With the arena at address 0, each block's offset is its own address.
        lay_out(self, *arguments)
        for storage in self.offsets:
            # Where the size varies, each binding gets a block of its own. A new function keeps it from being shared.
            self.offsets[storage] = late(functools.partial(block), storage.nbytes)

    with (
        mock.patch.object(Buffer, "__init__", buffer),
        mock.patch.object(Buffer, "with_room", with_room),
        mock.patch.object(memory.Layout, "__init__", layout),
        mock.patch.object(memory.Arena, "reserve", lambda self, nbytes: 0),
    ):
        yield
