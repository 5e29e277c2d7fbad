"""A graph as a program for the executor, and one run of it."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import math
import struct
import time
from array import array
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from proa._engine.backends.cpu import executor, flight, host, pool
from proa._engine.backends.cpu.binding import Binder
from proa._engine.backends.cpu.codegen import jit
from proa._engine.backends.cpu.commands import Command, HostCall, Launch, Storage, View, flattened
from proa._engine.backends.cpu.encoding import Encoder
from proa._engine.backends.cpu.executor import BAD_VALUE, DONE, FAILED, IS_RUNNING, PROGRESS
from proa._engine.backends.cpu.flight import Flight
from proa._engine.backends.cpu.lowering import lower
from proa._engine.backends.cpu.memory import Layout
from proa._engine.backends.cpu.overlap import overlapped
from proa._engine.backends.cpu.packs import Packed
from proa._engine.backends.reference import evaluate_op, widened_operands
from proa._engine.ir import buffer as buffers
from proa._engine.ir import profile
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.dtypes import DType
from proa._engine.ir.graph import CheckFailed, Graph, Op, Site, Var
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec
from proa._engine.ir.symbols import Late, NeedsValue, Scope, Symbol, largest, minimum

_SHARED_TO_FLY = 2  # launches that are worth several threads, which make a run worth handing over
_PATIENCE = 1e-4  # seconds


def make_plan(graph: Graph, spare: frozenset[Var], *, whole: bool) -> CpuPlan:
    # Integer buffers remember their bounds, so they are never overwritten.
    overwritable = {index for index, var in enumerate(graph.inputs) if var in spare and var.spec.dtype.is_float}
    floats = {index for index, var in enumerate(graph.inputs) if var.spec.dtype.is_float}
    commands, outputs = lower(graph, whole=whole, spare=overwritable)
    extended = {storage.extends.input for storage in outputs if storage.extends}
    return CpuPlan(overlapped(commands), outputs, overwritable - extended, floats, graph.scope)


class _Operand(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    word: int
    terms: tuple[tuple[int, int], ...]

    def array(self, table: Sequence[int]) -> np.ndarray:
        size, itemsize = math.prod(self.shape), self.dtype.itemsize
        address = self.word + sum(table[entry] * factor for entry, factor in self.terms)
        memory: Any = (ctypes.c_char * (size * itemsize)).from_address(address) if size else b""
        strides = [stride * itemsize for stride in self.strides] if size else None
        return np.ndarray(self.shape, self.dtype.numpy, memory, 0, strides)


class _OnHost(NamedTuple):
    """A `HostCall`, encoded."""

    op: Op
    site: Site | None
    part: str
    exchange: int
    operands: tuple[_Operand, ...]

    def call(self, table: Sequence[int], begun: dict[int, Callable[[], Any]]) -> None:
        start, arrays = time.perf_counter_ns(), [operand.array(table) for operand in self.operands]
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
            profile.active.add(profile.Work(f"{op.name} (NumPy)", self.site, 0, 0), start, time.perf_counter_ns())


def _store(targets: Sequence[np.ndarray], results: Sequence[np.ndarray], table: Sequence[int]) -> None:
    for target, result in zip(targets, results):
        if target.size and not table[DONE]:
            target[...] = result


def _work_of(launch: Launch) -> profile.Work:
    touched = {view.storage: minimum(view.size * view.dtype.itemsize, view.storage.nbytes) for view in launch.views()}
    return profile.Work(launch.name, launch.site, launch.flops, sum(touched.values()))


def _packed(b: View, packing: Launch) -> Packed:
    out, offset = packing.arguments["out"], b.offset * b.dtype.itemsize
    source = b._replace(source=Storage(0, 0))
    launch = dataclasses.replace(packing, arguments=packing.arguments | {"b": source})

    planned = functools.cache(lambda: CpuPlan([launch], [out.storage]))

    def make(buffer: Buffer) -> Buffer:
        run = planned().prepare([buffer])
        run.run()
        return run.outputs[0]

    pack = packing.arguments["pack"].address
    layout = repr((b.shape, b.strides, offset, pack))  # A string remembers its hash.
    return Packed(cast(int, b.storage.input), offset, pack, layout, out.storage.nbytes, make)


def _replaced(item: Any, replace: Callable[[Symbol | Late], Any]) -> Any:
    """`item`, with each symbol in it replaced."""
    kind = type(item)
    if kind is Symbol or (kind is Late and type(item.value) is int):
        return replace(item)
    if kind is Late:
        raise NeedsValue
    if kind is Spec:
        return Spec(_replaced(item.shape, replace), item.dtype, item.order) if item.scope else item
    if kind is Op:
        attrs, inputs, outputs = _replaced((tuple(item.attrs.items()), item.inputs, item.outputs), replace)
        return Op(item.primitive, dict(attrs), inputs, outputs)
    if isinstance(item, tuple):
        return tuple.__new__(kind, [_replaced(part, replace) for part in item])
    return item


class CpuPlan:
    """Programs, with an op that runs in NumPy between each two. With a `scope`, it must first be `bound`."""

    def __init__(
        self, commands: Sequence[Command], outputs: Sequence[Storage] = (), spare: Collection[int] = (),
        floats: Collection[int] = (), scope: Scope | None = None,
    ) -> None:  # fmt: skip
        execute, layout = executor.kernel(profile.active is not None), Layout(commands, outputs, spare)
        encoder, start, calls = Encoder(layout, outputs, spare), 0, []
        starts = []
        for index, command in enumerate(commands):
            if isinstance(command, HostCall):
                starts.append(encoder.program(commands[start:index], finishes=False))
                calls.append((command, [(view, *encoder.word(view)) for view in command.views()]))
                start = index + 1
        starts.append(encoder.program(commands[start:], finishes=True))
        self.programs = [(8 * start, index) for index, start in enumerate(starts)]  # offsets, and the calls that follow
        numbering = encoder.renumber()
        self.calls = tuple(
            _OnHost(call.op, call.site, call.part, call.exchange, tuple(
                _Operand(view.dtype, view.shape, view.strides, word, tuple((numbering[e], f) for e, f in terms))
                for view, word, terms in operands
            ))
            for call, operands in calls
        )  # fmt: skip
        self.work = tuple((place, _work_of(launch)) for place, launch in encoder.launches) if profile.active else ()

        self.arena_bytes, self.threads = layout.arena_bytes, host.thread_count()
        self.buffers: list[Any] = [storage.input for storage in encoder.buffers]
        self.numbers: list[Any] = [entry.input for entry in encoder.numbers]
        self.fresh: Sequence[int] = [storage.nbytes for storage in encoder.fresh]
        # Of those that continue an input: their places among the fresh, the input's, and its size.
        self.extended: tuple[Any, ...] = tuple(
            (at, s.extends.input, s.extends.nbytes) for at, s in enumerate(encoder.fresh) if s.extends
        )
        self.packed = [_packed(b, packing) for b, packing, _, _ in encoder.packings.values()]
        # Each output is an input or, counted from the end of the same list, a fresh buffer.
        places = {storage: index - len(self.fresh) for index, storage in enumerate(encoder.fresh)}
        self.outputs: list[Any] = [places.get(home, home.input) for home in map(layout.home, outputs)]
        self.due = [encoder.due.get(home, 0) for home in map(layout.home, outputs)]
        shared = sum(largest(launch.tasks) > 1 for _, launch in encoder.launches)
        can_fail = any(command.can_fail for command in flattened(commands))
        self.may_fly = shared >= _SHARED_TO_FLY and not can_fail and not self.work
        numbers = "".join("d" if index in floats else "q" for index in self.numbers)
        addresses, counters = len(self.buffers) + len(self.fresh) + 2 * len(self.packed), 8 * len(encoder.counters)
        self.format = struct.Struct(f"{8 * executor.FIXED_ENTRIES}x{addresses}q{numbers}{counters}x")
        tables = [table for table, _ in encoder.tables.values()]
        self.tables: Any = tables  # The programs hold their addresses.
        self.nbytes = 2000 + sum(table.nbytes for table in tables)
        self.execute, self.executor = executor.executor(execute), execute.address
        jit.fill_tables()
        if scope is None:
            self.words = array("q", encoder.words)
            self.address, self.nbytes = self.words.buffer_info()[0], self.nbytes + 8 * len(self.words)
            return
        wanted: list[Any] = [self.arena_bytes, *self.fresh]
        wanted += [nbytes for _, _, nbytes in self.extended]
        self._places: dict[str, int] = {}  # among the wanted, of the symbols in the calls and the work

        def want(symbol: Symbol | Late) -> Symbol | Late:
            if self._places.setdefault(repr(symbol), len(wanted)) == len(wanted):
                wanted.append(symbol)
            return symbol

        _replaced((self.calls, self.work), want)
        self._binder = Binder(scope, encoder.words, wanted)
        self.extended = tuple((at, index, 0) for at, index, _ in self.extended)  # A symbol would keep its whole scope.
        self.arena_bytes, self.fresh, self.nbytes = 0, range(len(self.fresh)), self.nbytes + 2 * self._binder.nbytes

    def bound(self, values: Sequence[int]) -> CpuPlan | None:
        """The plan for these values of the scope's inputs. None if they fail a guard."""
        if (found := self._binder(values)) is None:
            return None
        if jit.unfilled:
            jit.fill_tables()
        plan, (words, numbers, tables) = object.__new__(CpuPlan), found
        vars(plan).update(vars(self))
        plan.words, plan.address, plan.tables = words, words.buffer_info()[0], (self.tables, tables)
        plan.arena_bytes, plan.fresh = numbers[0], numbers[1 : 1 + len(self.fresh)]
        if self.extended:
            plan.extended = tuple((*old[:2], n) for old, n in zip(self.extended, numbers[1 + len(self.fresh) :]))
        if self._places:
            plan.calls, plan.work = _replaced((self.calls, self.work), lambda s: numbers[self._places[repr(s)]])
        return plan

    @hot
    def prepare(self, inputs: list[Any]) -> _Run:
        words = [inputs[index].address for index in self.buffers]
        grown = {}
        for at, index, used in self.extended:
            grown[at] = inputs[index].with_room(used, self.fresh[at])
        for at, nbytes in enumerate(self.fresh):
            buffer = grown[at] if at in grown else Buffer(nbytes)
            inputs.append(buffer)
            words.append(buffer.address)
        for packed in self.packed:
            words += packed.words(inputs[packed.input])
        for index in self.numbers:
            words.append(inputs[index])
        run = _Run()
        run.plan, run.held, run.table = self, inputs, array("q", self.format.pack(*words))
        run.begun = {}
        run.outputs = outputs = []
        for index in self.outputs:
            buffer = inputs[index]
            buffer.derived = None
            outputs.append(buffer)
        return run

    def report(self, to: profile.Profile) -> None:
        for position, work in self.work:
            started, elapsed = position + executor.STARTED, position + executor.ELAPSED
            if self.words[started]:
                to.add(work, self.words[started], self.words[started] + self.words[elapsed])
            self.words[started] = self.words[elapsed] = 0


class _Run:
    __slots__ = ("plan", "table", "held", "outputs", "begun")

    plan: CpuPlan
    table: array[int]
    held: list[Any]
    outputs: list[Buffer]
    begun: dict[int, Callable[[], Any]]  # for each exchange under way, what waits for it

    @property
    def is_done(self) -> bool:
        buffers.land()
        return bool(self.table[DONE])

    def run_beside_others(self) -> None:
        if not (self.plan.calls or self.plan.work):
            with contextlib.suppress(CheckFailed, MemoryError):  # `run` meets them again.
                self.run()

    @hot
    def start(self) -> None:
        plan, table = self.plan, self.table
        buffers.land()
        if not (plan.may_fly and flight.is_allowed) or table[DONE] or table[IS_RUNNING]:
            return self.run()
        lane, address = (own := pool.of(plan.threads)).take(), table.buffer_info()[0]
        flying = Flight(own, lane, address + 8 * PROGRESS, self.outputs, plan.due, self)
        flying.take_off(plan.executor, plan.address, address, lane.arena.reserve(plan.arena_bytes))

    @hot
    def run(self) -> None:
        plan, table = self.plan, self.table
        buffers.land()
        while table[IS_RUNNING]:  # in another thread, whose arena this one need not double
            time.sleep(_PATIENCE)
        if table[DONE]:
            return
        lane = (own := pool.of(plan.threads)).take()
        try:
            arena = lane.arena
            address = arena.reserve(plan.arena_bytes)
            for start, call in plan.programs:
                plan.execute(plan.address + start, table.buffer_info()[0], lane.address, address)
                if plan.work and profile.active:
                    plan.report(profile.active)
                if table[DONE]:
                    return
                if table[FAILED]:
                    raise CheckFailed(table[FAILED] - 1, table[BAD_VALUE])
                plan.calls[call].call(table, self.begun)
        finally:
            own.idle.append(lane)
