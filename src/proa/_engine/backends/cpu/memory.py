"""Decides where each storage lives: over one that has just died, in an output's buffer, or in the arena."""

from __future__ import annotations

import mmap
from collections.abc import Collection, Sequence

from proa._engine.backends.cpu.commands import Command, Launch, Storage, View, flattened
from proa._engine.compiler.intervals import pack, pack_by_size, pack_in_layers, pack_in_places
from proa._engine.ir.buffer import ALIGNMENT, HUGE_PAGE, check_fits, map_pages
from proa._engine.ir.hot import hot
from proa._engine.ir.symbols import alike, all_alike, ceil_div, is_several, largest, varies

_IDLE_RUNS = 1000
_CACHED_BYTES = 32 << 20  # An arena this small stays in the caches, where sharing lines costs more than room does.


class Layout:
    """`home` leads from a storage to the one whose memory it shares. `offsets` places those in the arena."""

    def __init__(self, commands: Sequence[Command], outputs: Sequence[Storage], spare: Collection[int]) -> None:
        steps = list(flattened(commands))
        self.homes: dict[Storage, Storage] = {}
        self.needless: set[Launch] = set()
        self._spare, self._outputs = spare, set(outputs)
        self._first: dict[Storage, int] = {}
        self._last: dict[Storage, int] = {}
        for time, step in enumerate(steps):
            for view in step.views():
                self._first.setdefault(view.storage, time)
                self._last[view.storage] = time
        self._last.update(dict.fromkeys(outputs, len(steps)))
        # Inputs stay whole until nothing can fail any more.
        self._safe_from = max((time + 1 for time, step in enumerate(steps) if step.can_fail), default=0)
        for time, step in enumerate(steps):
            if isinstance(step, Launch):
                self._share(step, time)
        external = {self.home(storage) for storage in outputs}
        blocks = [s for s in self._first if s not in self.homes and s.input is None and s not in external]
        spans = [(self._first[s], self._last[s], _padded(s.nbytes)) for s in blocks]
        offsets, self.arena_bytes = _packed(spans)
        self.offsets = dict(zip(blocks, offsets))

    def home(self, storage: Storage) -> Storage:
        return self.homes.get(storage, storage)

    def _share(self, launch: Launch, time: int) -> None:
        loop = launch.chained or launch
        if not loop.in_place:
            return
        # Outputs first, and onto inputs if they can: that is what updates parameters in place.
        pairs = sorted(loop.in_place, key=lambda p: (p[0].storage not in self._outputs, p[1].storage.input is None))
        for written, read in pairs:
            new, old = written.storage, self.home(read.storage)
            if new in self.homes or self._first[new] != time or self._last[old] != time or new is read.storage:
                continue
            if old.input is not None:
                worthwhile = new in self._outputs or launch.is_copy
                if not (worthwhile and old.input in self._spare and time >= self._safe_from):
                    continue
            if (
                launch.chained
                and self._first[old] != time
                and any(self.home(v.storage) is old for v in launch.own_views())
            ):
                continue
            if _coincide(written, read) and all(v == read for v in loop.own_views() if self.home(v.storage) is old):
                self.homes[new], self._last[old] = old, self._last[new]
                if launch.is_copy:
                    self.needless.add(launch)


def _packed(spans: list[tuple[int, int, int]]) -> tuple[list[int], int]:
    if varies(*[size for _, _, size in spans]):
        roomy = pack_in_places(spans, mixes=False)
        if largest(roomy[1]) < _CACHED_BYTES:
            return roomy
        mixed = pack_in_places(spans, mixes=True)
        return min(mixed, pack_in_layers(spans) or mixed, key=lambda packing: largest(packing[1]))
    tight = pack(spans)
    is_small = tight[1] < _CACHED_BYTES and len(spans) < 2000
    return roomy if is_small and (roomy := pack_by_size(spans))[1] < _CACHED_BYTES else tight


def _coincide(a: View, b: View) -> bool:
    if not (alike(a.storage.nbytes, b.storage.nbytes) and all_alike(a.shape, b.shape)):
        return False
    same_steps = all(not is_several(size) or alike(s, t) for size, s, t in zip(a.shape, a.strides, b.strides))
    return same_steps and a.is_whole and b.is_whole


def _padded(nbytes: int) -> int:
    return ceil_div(nbytes, ALIGNMENT) * ALIGNMENT


class Arena:
    """The memory for everything that lives only inside a plan. Those of one caller share it."""

    __slots__ = ("nbytes", "address", "_idle", "_memory")

    def __init__(self) -> None:
        self.nbytes = self.address = self._idle = 0
        self._memory: mmap.mmap | None = None

    @hot
    def reserve(self, nbytes: int) -> int:
        """The address of at least `nbytes`, valid until the next call."""
        self._idle = self._idle + 1 if 2 * nbytes + 16 * HUGE_PAGE < self.nbytes else 0
        if nbytes > self.nbytes or self._idle > _IDLE_RUNS:
            self._resize(nbytes)
        return self.address

    def _resize(self, nbytes: int) -> None:
        check_fits(nbytes, "The intermediate values of this computation")
        self.nbytes, self._idle, self._memory = 0, 0, None
        size = nbytes + nbytes // 4  # Untouched pages cost nothing, and spare slightly larger plans a new arena.
        self._memory, self.address = map_pages(size)
        self.nbytes = size
