"""Writes commands as the words of a program for the executor."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from proa._engine.backends.cpu import executor, pool
from proa._engine.backends.cpu.binding import word_of
from proa._engine.backends.cpu.codegen.jit import Kernel
from proa._engine.backends.cpu.commands import POSITIONS, Command, Entry, Launch, Repeat, Storage, View
from proa._engine.backends.cpu.executor import ARENA
from proa._engine.backends.cpu.memory import Layout
from proa._engine.ir.symbols import Late, Symbol, late, present

_LARGEST_WORD = 2**63 - 1


class Encoder:
    """Table entries are numbered as they are first needed, and then renumbered. A word may still be a symbol."""

    def __init__(self, layout: Layout, outputs: Sequence[Storage], spare: Collection[int]) -> None:
        self.layout, self.spare = layout, spare
        self.packings: dict[Any, tuple[View, Launch, Entry, Entry]] = {}  # with the entries of "b" and "pack_b"
        self.fresh = [home for home in map(layout.home, outputs) if home.input is None]
        self.buffers: list[Storage] = []
        self.numbers: list[Entry] = []
        self.counters: list[Entry] = []
        self.tables: dict[int, tuple[np.ndarray, int]] = {}  # with their addresses
        self.known: set[Storage | Entry] = set(self.fresh)
        self.words: list[Any] = []
        self.launches: list[tuple[int, Launch]] = []
        self.due: dict[Storage, int] = {}  # the place after the last command that touches each input and output
        self._touched: list[Storage] = []
        self._entries: list[int] = []  # the places of the words that name a table entry

    def entry(self, key: Storage | Entry) -> Storage | Entry:
        if key not in self.known:
            self.known.add(key)
            if isinstance(key, Storage):
                self.buffers.append(key)
            elif key.index is None:
                (self.counters if key.input is None else self.numbers).append(key)
        return key

    def word(self, value: Any) -> tuple[Any, list[tuple[Any, int]]]:
        """A constant, and the (table entry, factor) pairs to add to it."""
        if type(value) is View:
            source, itemsize = value.source, value.dtype.itemsize
            if source is POSITIONS:
                return value.offset, [(self.entry(entry), factor) for entry, factor in value.shifts]
            if type(source) is not Storage:
                if value.dtype.is_float and type(source) in (int, Symbol):
                    source = late(float, source)
                return self.word(source)
            shifts = value.shifts and [(self.entry(entry), factor * itemsize) for entry, factor in value.shifts]
            home = self.layout.homes.get(source, source)
            if home in self.layout.offsets:
                return self.layout.offsets[home] + value.offset * itemsize, [(ARENA, 1), *shifts]
            self._touched.append(home)
            return value.offset * itemsize, [(self.entry(home), 1), *shifts]
        if type(value) is Kernel:
            return value.address, []
        if type(value) is Entry:
            return 0, [(self.entry(value), 1)]
        if type(value) is np.ndarray:
            if id(value) not in self.tables:
                self.tables[id(value)] = value, word_of(value)
            return self.tables[id(value)][1], []
        if type(value) is Symbol or type(value) is Late:
            return value, []
        return word_of(float(value)) if isinstance(value, float) else int(value), []

    def program(self, commands: Sequence[Command], *, finishes: bool) -> int:
        """Add a program, and give the place of its first word."""
        start = len(self.words)
        self.words += 0, int(finishes)
        for command in commands:
            self._encode([command])
            while self._touched:
                self.due[self._touched.pop()] = len(self.words)
        self.words[start + executor.END] = len(self.words) - start
        return start

    def _encode(self, commands: Sequence[Command]) -> None:
        words = self.words
        for command in commands:
            if isinstance(command, Repeat):
                start = len(words)
                self._encode(command.body)
                self._entries.append(len(words) + executor.UNITS)
                back = len(words) + executor.HEADER - start
                words += 0, self.entry(command.counter), command.count, 0, 0, back, 0, 0
            elif isinstance(command, Launch) and command not in self.layout.needless:
                self._encode_launch(command)

    def _perhaps_packed(self, launch: Launch, packing: Launch) -> dict[str, Any]:
        """Its arguments. Where the right side is an input that is kept, each run says whether that comes packed."""
        b = launch.arguments["b"]
        if b.storage.input is None or b.storage.input in self.spare:
            return launch.arguments
        key = b, launch.arguments["pack_b"]
        _, _, address, pack = self.packings.setdefault(key, (b, packing, Entry(), Entry()))
        self.known.update((address, pack))
        return launch.arguments | {"b": address, "pack_b": pack}

    def _encode_launch(self, launch: Launch) -> None:
        arguments = launch.arguments if launch.packing is None else self._perhaps_packed(launch, launch.packing)
        values = list(map(arguments.__getitem__, launch.kernel.arguments))
        if launch.chained:
            values += map(launch.chained.arguments.__getitem__, launch.chained.kernel.arguments)
        if launch.guard:
            values.append(launch.arguments["flag"])
        assert len(values) <= pool.MAX_ARGUMENTS and present(launch.units) * present(launch.tasks) <= _LARGEST_WORD
        patches: list[Any] = []
        for position in [position for position, value in enumerate(values) if type(value) is not int]:
            values[position], terms = self.word(values[position])
            for entry, factor in terms:
                patches += position, entry, factor
        words = self.words
        self.launches.append((len(words), launch))
        words += launch.kernel.address, launch.units, launch.tasks, len(values), len(patches) // 3, launch.guard, 0, 0
        words += values
        self._entries.extend(range(len(words) + 1, len(words) + len(patches), 3))
        words += patches

    def renumber(self) -> dict[Any, int]:
        """Give each entry its place in the table."""
        packs = [entry for known in self.packings.values() for entry in known[2:]]
        varying = [*self.buffers, *self.fresh, *packs, *self.numbers, *self.counters]
        fixed = {key: key.index for key in self.known if isinstance(key, Entry) and key.index is not None}
        numbering = {ARENA: ARENA} | fixed | {key: index for index, key in enumerate(varying, executor.FIXED_ENTRIES)}
        for place in self._entries:
            self.words[place] = numbering[self.words[place]]
        return numbering
