"""Weights that stay the same from run to run are packed once, and the copy is kept with their buffer."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NamedTuple

from proa._engine.ir.buffer import Buffer, memory_limit
from proa._engine.ir.hot import hot

_USES = 3  # A copy in memory costs more than packing into the cache, so it waits until the weights have come so often.

_sizes: weakref.WeakKeyDictionary[Buffer, int] = weakref.WeakKeyDictionary()


class Packed(NamedTuple):
    """The right side of a product, `offset` bytes into that `input`. As the product runs, `pack` packs it."""

    input: int
    offset: int
    pack: int
    layout: object  # equal for equal copies
    nbytes: int
    make: Callable[[Buffer], Buffer]

    @hot
    def words(self, buffer: Buffer) -> tuple[int, int]:
        """The address that the product reads, and the kernel that packs that or else 0."""
        if (derived := buffer.derived) is None:
            derived = buffer.derived = {}
        known = derived.get(self.layout, 0)
        if type(known) is int:
            derived[self.layout] = known + 1
            if known + 1 != _USES or sum(_sizes.values()) + self.nbytes > memory_limit() // 8:
                return buffer.address + self.offset, self.pack
            known = derived[self.layout] = self.make(buffer)
            _sizes[known] = self.nbytes
        return known.address, 0
