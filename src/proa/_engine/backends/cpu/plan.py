"""A graph as a program for the executor, and one run of it."""

from __future__ import annotations

import ctypes
import struct
import time
from array import array
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.backends.cpu import executor, host, pool
from proa._engine.backends.cpu.commands import POSITIONS, Command, Entry, HostCall, Launch, Repeat, Storage, View
from proa._engine.backends.cpu.executor import ARENA, BAD_VALUE, DONE, FAILED
from proa._engine.backends.cpu.lowering import lower
from proa._engine.backends.cpu.memory import Layout, arena
from proa._engine.backends.cpu.overlap import overlapped
from proa._engine.backends.reference import evaluate_op, widened_operands
from proa._engine.ir import profile
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.graph import CheckFailed, Graph, Op, Site, Var

_LARGEST_WORD = 2**63 - 1


def make_plan(graph: Graph, spare: frozenset[Var], *, whole: bool) -> CpuPlan:
    commands, outputs = lower(graph, whole=whole)
    # Integer buffers remember their bounds, so they are never overwritten.
    overwritable = {index for index, var in enumerate(graph.inputs) if var in spare and var.spec.dtype.is_float}
    floats = {index for index, var in enumerate(graph.inputs) if var.spec.dtype.is_float}
    return CpuPlan(overlapped(commands), outputs, overwritable, floats)


class _Program(NamedTuple):
    words: list[Any]
    entries: list[int]  # the places of the words that name a table entry
    launches: list[tuple[int, Launch]]


class _Encoder:
    """Writes commands as words. Table entries are numbered as they are first needed, and then renumbered."""

    def __init__(self, layout: Layout, outputs: Sequence[Storage]) -> None:
        self.layout = layout
        self.fresh = [home for home in map(layout.home, outputs) if home.input is None]
        self.buffers: list[Storage] = []
        self.numbers: list[Entry] = []
        self.counters: list[Entry] = []
        self.tables: dict[int, tuple[np.ndarray, int]] = {}  # with their addresses
        self.known: set[Storage | Entry] = set(self.fresh)

    def entry(self, key: Storage | Entry) -> Storage | Entry:
        if key not in self.known:
            self.known.add(key)
            if isinstance(key, Storage):
                self.buffers.append(key)
            elif key.index is None:
                (self.counters if key.input is None else self.numbers).append(key)
        return key

    def word(self, value: Any) -> tuple[int, list[tuple[Any, int]]]:
        """A constant, and the (table entry, factor) pairs to add to it."""
        if type(value) is View:
            source, itemsize = value.source, value.dtype.itemsize
            if source is POSITIONS:
                return value.offset, [(self.entry(entry), factor) for entry, factor in value.shifts]
            if type(source) is not Storage:
                return self.word(float(source) if value.dtype.is_float and type(source) is int else source)
            shifts = value.shifts and [(self.entry(entry), factor * itemsize) for entry, factor in value.shifts]
            home = self.layout.homes.get(source, source)
            if home in self.layout.offsets:
                return self.layout.offsets[home] + value.offset * itemsize, [(ARENA, 1), *shifts]
            return value.offset * itemsize, [(self.entry(home), 1), *shifts]
        if type(value) is Entry:
            return 0, [(self.entry(value), 1)]
        if type(value) is np.ndarray:
            if id(value) not in self.tables:
                self.tables[id(value)] = value, ctypes.addressof(ctypes.c_char.from_buffer(value.data))
            return self.tables[id(value)][1], []
        return struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else value, []

    def encode(self, commands: Sequence[Command], program: _Program) -> None:
        words = program.words
        for command in commands:
            if isinstance(command, Repeat):
                start = len(words)
                self.encode(command.body, program)
                program.entries.append(len(words) + executor.UNITS)
                back = len(words) + executor.HEADER - start
                words += 0, self.entry(command.counter), command.count, 0, 0, back, 0, 0
            elif isinstance(command, Launch) and command not in self.layout.needless:
                self._encode_launch(command, program)

    def _encode_launch(self, launch: Launch, program: _Program) -> None:
        values = list(map(launch.arguments.__getitem__, launch.kernel.arguments))
        if launch.chained:
            values += map(launch.chained.arguments.__getitem__, launch.chained.kernel.arguments)
        if launch.guard:
            values.append(launch.arguments["flag"])
        assert len(values) <= pool.MAX_ARGUMENTS and launch.units * launch.tasks <= _LARGEST_WORD
        patches: list[Any] = []
        for position in [position for position, value in enumerate(values) if type(value) is not int]:
            values[position], terms = self.word(values[position])
            for entry, factor in terms:
                patches += position, entry, factor
        words = program.words
        program.launches.append((len(words), launch))
        words += launch.kernel.address, launch.units, launch.tasks, len(values), len(patches) // 3, launch.guard, 0, 0
        words += values
        program.entries.extend(range(len(words) + 1, len(words) + len(patches), 3))
        words += patches

    def numbering(self) -> dict[Any, int]:
        varying = [*self.buffers, *self.fresh, *self.numbers, *self.counters]
        fixed = {key: key.index for key in self.known if isinstance(key, Entry) and key.index is not None}
        return {ARENA: ARENA} | fixed | {key: index for index, key in enumerate(varying, executor.FIXED_ENTRIES)}


class _Segment:
    """A native program, and the NumPy op that follows it, if any."""

    def __init__(self, encoder: _Encoder, commands: Sequence[Command], then: HostCall | None) -> None:
        self._draft = draft = _Program([0, int(then is None)], [], [])
        encoder.encode(commands, draft)
        draft.words[executor.END] = len(draft.words)
        self.work = [(position, _work_of(launch)) for position, launch in draft.launches] if profile.active else []
        self.op: Op | None = then.op if then else None
        self.site: Site | None = then.site if then else None
        self.part, self.exchange = (then.part, then.exchange) if then else ("", 0)
        self.operands = [(view, *encoder.word(view)) for view in then.views()] if then else []

    def finish(self, numbering: dict[Any, int]) -> None:
        words = self._draft.words
        for place in self._draft.entries:
            words[place] = numbering[words[place]]
        self.program = array("q", words)
        self.address = self.program.buffer_info()[0]
        self.operands = [(v, word, [(numbering[e], f) for e, f in terms]) for v, word, terms in self.operands]
        del self._draft

    def call_host(self, table: Sequence[int], begun: dict[int, Callable[[], Any]]) -> None:
        assert self.op is not None
        start, arrays = time.monotonic_ns(), []
        for view, word, terms in self.operands:
            address, itemsize = word + sum(table[entry] * factor for entry, factor in terms), view.dtype.itemsize
            memory: Any = (ctypes.c_char * (view.size * itemsize)).from_address(address) if view.size else b""
            strides = [stride * itemsize for stride in view.strides] if view.size else None
            arrays.append(np.ndarray(view.shape, view.dtype.numpy, memory, 0, strides))
        op, count = self.op, len(self.op.inputs)
        if self.part == "whole":
            _store(arrays[count:], evaluate_op(op, arrays[:count]), table)
        elif self.part == "end":
            with np.errstate(all="ignore"):
                _store(arrays, begun[self.exchange](), table)
        elif self.exchange not in begun:  # A run that was interrupted starts over.
            primitive: Any = op.primitive
            begun[self.exchange] = primitive.begin(*widened_operands(op, arrays), **op.attrs)
        if profile.active:
            profile.active.add(profile.Work(f"{self.op.name} (NumPy)", self.site, 0, 0), start, time.monotonic_ns())

    def report(self, to: profile.Profile) -> None:
        for position, work in self.work:
            started, elapsed = position + executor.STARTED, position + executor.ELAPSED
            if self.program[started]:
                to.add(work, self.program[started], self.program[started] + self.program[elapsed])
            self.program[started] = self.program[elapsed] = 0


def _store(targets: Sequence[np.ndarray], results: Sequence[np.ndarray], table: Sequence[int]) -> None:
    for target, result in zip(targets, results):
        if target.size and not table[DONE]:
            target[...] = result


def _work_of(launch: Launch) -> profile.Work:
    touched = {view.storage: min(view.size * view.dtype.itemsize, view.storage.nbytes) for view in launch.views()}
    return profile.Work(launch.name, launch.site, launch.flops, sum(touched.values()))


class CpuPlan:
    def __init__(
        self,
        commands: Sequence[Command],
        outputs: Sequence[Storage] = (),
        spare: Collection[int] = (),
        floats: Collection[int] = (),
    ) -> None:
        layout = Layout(commands, outputs, spare)
        encoder, start = _Encoder(layout, outputs), 0
        self.segments: list[_Segment] = []
        for index, command in enumerate(commands):
            if isinstance(command, HostCall):
                self.segments.append(_Segment(encoder, commands[start:index], command))
                start = index + 1
        self.segments.append(_Segment(encoder, commands[start:], None))
        numbering = encoder.numbering()
        for segment in self.segments:
            segment.finish(numbering)

        self.arena_bytes, self.threads = layout.arena_bytes, host.thread_count()
        self.buffers: list[Any] = [storage.input for storage in encoder.buffers]
        self.numbers: list[Any] = [entry.input for entry in encoder.numbers]
        self.fresh = [storage.nbytes for storage in encoder.fresh]
        # Each output is an input or, counted from the end of the same list, a fresh buffer.
        places = {storage: index - len(self.fresh) for index, storage in enumerate(encoder.fresh)}
        self.outputs: list[Any] = [places.get(home, home.input) for home in map(layout.home, outputs)]
        numbers = "".join("d" if index in floats else "q" for index in self.numbers)
        addresses, counters = len(self.buffers) + len(self.fresh), 8 * len(encoder.counters)
        self.format = struct.Struct(f"{8 * executor.FIXED_ENTRIES}x{addresses}q{numbers}{counters}x")
        self.tables = [table for table, _ in encoder.tables.values()]  # The program holds their addresses.
        self.nbytes = 2000 + sum(t.nbytes for t in self.tables) + sum(8 * len(s.program) for s in self.segments)
        self.execute = executor.executor(profile.active is not None)

    def prepare(self, inputs: list[Any]) -> _Run:
        words = []  # Plain loops, since a comprehension is a call.
        for index in self.buffers:
            words.append(inputs[index].address)
        for nbytes in self.fresh:
            inputs.append(Buffer(nbytes))
            words.append(inputs[-1].address)
        for index in self.numbers:
            words.append(inputs[index])
        run = _Run()
        run.plan, run.held, run.table = self, inputs, array("q", self.format.pack(*words))
        run.begun = {}
        run.outputs = outputs = []
        for index in self.outputs:
            outputs.append(inputs[index])
        return run


class _Run:
    __slots__ = ("plan", "table", "held", "outputs", "begun")

    plan: CpuPlan
    table: array[int]
    held: list[Any]
    outputs: list[Buffer]
    begun: dict[int, Callable[[], Any]]  # for each exchange under way, what waits for it

    @property
    def is_done(self) -> bool:
        return bool(self.table[DONE])

    def run(self) -> None:
        plan, table = self.plan, self.table
        threads, table[ARENA] = pool.address(plan.threads), arena.reserve(plan.arena_bytes)
        for segment in plan.segments:
            plan.execute(segment.address, table.buffer_info()[0], threads)
            if segment.work and profile.active:
                segment.report(profile.active)
            if table[DONE]:
                return
            if table[FAILED]:
                raise CheckFailed(table[FAILED] - 1, table[BAD_VALUE])
            segment.call_host(table, self.begun)
