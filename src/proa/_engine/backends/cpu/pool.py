"""The native thread pool, and the lane through which each caller uses it. No worker ever takes the GIL.

A job is cut into tasks, dealt out evenly. A thread that ends its own takes the others', so a slow or
sleeping worker delays nobody. Tasks are independent, so who runs them cannot change a result.
Callers that compute at the same time divide the workers among them.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.machine import address_in, immortal
from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Type, Val
from proa._engine.backends.cpu.memory import Arena
from proa._engine.ir.buffer import map_pages
from proa._engine.ir.hot import hot

SCRATCH_BYTES = 3 << 20  # for each thread. Its first word is zero whenever a new job begins.
MAX_ARGUMENTS = 4096
WHOLE = 2**63 - 1  # the progress of a run that has ended

# What different threads write lies on different cache lines, of so many words.
_LINE = 16
# A pool is a line for each thread. The first has a bit for each lane that is in use, and the others are the workers'.
_CALLERS = 0
_POSTED, _LANE, _SEAT, _IS_ASLEEP, _ALARM, _OWN_SCRATCH = range(6)
# A lane. A queue is one word: end << 32 | next task.
_POOL, _THREADS, _BIT, _SCRATCH, _OWN_SEAT = range(5)
_STATE, _FUNCTION = 3 * _LINE, 3 * _LINE + 1  # of a run that is left to a worker. Three arguments follow.
_JOB, _KERNEL, _UNITS, _TASKS, _SEATS = range(_LINE, _LINE + 5)
_UNFINISHED, ARGUMENTS = 2 * _LINE, 4 * _LINE
_QUEUES = ARGUMENTS + MAX_ARGUMENTS

_IDLE, _OFFERED, _TAKEN = range(3)  # states
_DEPUTY = -1  # in place of a seat: the worker is asked to take the caller's place
_SHARING_LANES = 63  # Further callers compute alone.
_SPINS, _SPINS_FOR_DEPUTY, _SPINS_BETWEEN_YIELDS = 1 << 15, 1 << 13, 1 << 9
_IDLE_RUNS = 1000


def _atomic_load(code: Builder, address: Val) -> Val:
    return code.emit(I64, f"load atomic i64, {address} seq_cst, align 8")


def _atomic(code: Builder, operation: str, address: Val, operand: Any) -> Val:
    return code.emit(I64, f"atomicrmw {operation} {address}, {code.value(operand, I64)} seq_cst")


def publish(code: Builder, address: Val, word: Any) -> None:
    code.statement(f"store atomic {code.value(word, I64)}, {address} release, align 8")


def _pointer(word: Val) -> Val:
    return word.convert("inttoptr", "ptr")


def _python(code: Builder, name: str) -> Val:
    """Python's own threads and locks are the same on every system, and need no GIL."""
    return code.imported(name, address_in(ctypes.pythonapi, name))


@contextlib.contextmanager
def _spinning(code: Builder) -> Iterator[tuple[str, Val]]:
    """A loop that waits until its body leaves it. The body is also given the count of turns."""
    spins = code.variable(0)
    with code.forever() as loop:
        yield loop, spins.value
        code.relax()
        spins.value += 1
        with code.when((spins.value % _SPINS_BETWEEN_YIELDS).eq(0)):
            # With more threads than cores, let the one that has work run.
            library, name = ("kernel32", "SwitchToThread") if sys.platform == "win32" else (None, "sched_yield")
            code.call(code.imported(name, address_in(ctypes.CDLL(library), name)), I32)


def _work(code: Builder, lane: Val, seat: Any, scratch: Val) -> None:
    seats, finished = lane[_SEATS], code.variable(0)
    for offset in code.range(seats):
        queue = lane + (_QUEUES + (offset + seat) % seats * _LINE) * 8
        with code.forever() as loop:
            seen = _atomic_load(code, queue)
            code.leave(loop, (seen & 0xFFFFFFFF) >= (seen >> 32))
            claimed = _atomic(code, "add", queue, 1)
            task = claimed & 0xFFFFFFFF
            code.leave(loop, task >= (claimed >> 32))
            # The job cannot end while this task is open, so its description is safe to read from here on.
            with code.when(scratch[1].ne(lane[_JOB])):
                scratch[0], scratch[1] = 0, lane[_JOB]
            units, tasks, kernel = lane[_UNITS], lane[_TASKS], _pointer(lane[_KERNEL])
            code.call(kernel, None, lane + ARGUMENTS * 8, task * units // tasks, (task + 1) * units // tasks, scratch)
            finished.value += 1
    with code.when(finished.value > 0):
        _atomic(code, "add", lane + _UNFINISHED * 8, -finished.value)


def _call_on(code: Builder, worker: Val, lane: Val, seat: Any) -> None:
    worker[_LANE], worker[_SEAT] = lane.convert("ptrtoint", "i64"), seat
    _atomic(code, "add", worker + _POSTED * 8, 1)
    is_asleep = worker + _IS_ASLEEP * 8
    with code.when(_atomic_load(code, is_asleep).ne(0)), code.when(_atomic(code, "xchg", is_asleep, 0).ne(0)):
        code.call(_python(code, "PyThread_release_lock"), None, _pointer(worker[_ALARM]))


@contextlib.contextmanager
def emit_turn(code: Builder, lane: Val, is_taken: Val) -> Iterator[None]:
    """Emit a stretch that only one thread at a time is in, by the word at `is_taken`, and that counts as a caller."""
    with _spinning(code) as (waiting, _):
        code.leave(waiting, _atomic(code, "xchg", is_taken, 1).eq(0))
    _atomic(code, "or", callers := _pointer(lane[_POOL]) + _CALLERS * 8, lane[_BIT])
    yield
    _atomic(code, "and", callers, ~lane[_BIT])
    publish(code, is_taken, 0)


def emit_launch(code: Builder, lane: Val, kernel: Val, units: Val, tasks: Val) -> None:
    """Emit the code that runs `kernel` on the words at `ARGUMENTS`, with a thread for each task, and waits."""
    pool, threads, scratch = _pointer(lane[_POOL]), lane[_THREADS], _pointer(lane[_SCRATCH])
    first, seats = code.variable(0), code.variable(code.min(tasks, threads))
    with code.when((seats.value > 1) & (callers := _atomic_load(code, pool + _CALLERS * 8)).ne(lane[_BIT])):
        count, rank = code.intrinsic("ctpop", callers), code.intrinsic("ctpop", callers & (lane[_BIT] - 1))
        first.value = rank * threads // count
        seats.value = code.min(tasks, (rank + 1) * threads // count - first.value)
    with code.when(seats.value <= 1):
        scratch[0] = 0
        code.call(_pointer(kernel), None, lane + ARGUMENTS * 8, 0, units, scratch)
    with code.when(seats.value > 1):
        lane[_JOB], lane[_KERNEL], lane[_UNITS], lane[_TASKS] = lane[_JOB] + _SHARING_LANES, kernel, units, tasks
        lane[_SEATS], lane[_UNFINISHED] = seats.value, tasks
        for seat in code.range(seats.value):
            share = ((seat + 1) * tasks // seats.value << 32) | (seat * tasks // seats.value)
            publish(code, lane + (_QUEUES + seat * _LINE) * 8, share)
        for seat in code.range(lane[_OWN_SEAT] + 1, seats.value):
            _call_on(code, pool + (first.value + seat) * _LINE * 8, lane, seat)
        _work(code, lane, lane[_OWN_SEAT], scratch)
        with _spinning(code) as (waiting, _):
            code.leave(waiting, _atomic_load(code, lane + _UNFINISHED * 8).eq(0))


def _run_if_offered(code: Builder, lane: Val, seat: int) -> None:
    pair = code.emit(Type("{i64, i1}"), f"cmpxchg {lane + _STATE * 8}, i64 {_OFFERED}, i64 {_TAKEN} seq_cst seq_cst")
    with code.when(code.emit(Type("i1"), f"extractvalue {pair}, 1")):
        function, program, table, arena = [lane[_FUNCTION + index] for index in range(4)]
        lane[_OWN_SEAT] = seat
        code.call(_pointer(function), None, _pointer(program), _pointer(table), lane, arena)
        lane[_OWN_SEAT] = 0
        publish(code, lane + _STATE * 8, _IDLE)


@generated
def post() -> Builder:
    """`(lane, executor, program, table, arena)`: offers that run to the first worker."""
    code = Builder([PTR, I64, I64, I64, I64])
    lane, *words = code.parameters
    for index, word in enumerate(words):
        lane[_FUNCTION + index] = word
    publish(code, lane + _STATE * 8, _OFFERED)
    _call_on(code, _pointer(lane[_POOL]) + _LINE * 8, lane, _DEPUTY)
    return code


@generated
def join() -> Builder:
    """`(lane, progress, until)`: helps with the run that was posted, until it ends or that word has come so far."""
    code = Builder([PTR, PTR, I64])
    lane, progress, until = code.parameters
    with _spinning(code) as (waiting, spins):
        code.leave(waiting, _atomic_load(code, lane + _STATE * 8).eq(_IDLE) | (_atomic_load(code, progress) >= until))
        # Whoever takes the run must see it through. So one who wants only a part gives the worker time to wake.
        with code.when(spins.eq(code.select(until.eq(WHOLE), 0, _SPINS_FOR_DEPUTY))):
            _run_if_offered(code, lane, 0)
        _work(code, lane, 0, _pointer(_pointer(lane[_POOL])[_OWN_SCRATCH]))
    return code


@generated
def _worker() -> Builder:
    code = Builder([PTR])
    (own,), seen = code.parameters, code.variable(0)
    posted, is_asleep = own + _POSTED * 8, own + _IS_ASLEEP * 8
    with code.forever():
        with _spinning(code) as (waiting, spins):
            code.leave(waiting, _atomic_load(code, posted).ne(seen.value))
            with code.when(spins > _SPINS):
                _atomic(code, "xchg", is_asleep, 1)
                # Whoever clears the flag rings the alarm, and then this thread must wait for that.
                with code.when(_atomic_load(code, posted).ne(seen.value)):
                    code.leave(waiting, _atomic(code, "xchg", is_asleep, 0).ne(0))
                code.call(_python(code, "PyThread_acquire_lock"), I32, _pointer(own[_ALARM]), code.value(1, I32))
        seen.value = _atomic_load(code, posted)
        lane, seat = _pointer(own[_LANE]), own[_SEAT]
        with code.when(seat.eq(_DEPUTY)):
            _run_if_offered(code, lane, 1)
        with code.when(seat.ne(_DEPUTY)):
            _work(code, lane, seat, _pointer(own[_OWN_SCRATCH]))
    return code


def _words(count: int) -> ctypes.Array[ctypes.c_int64]:
    """Zeros that are never freed, since a worker may come late."""
    memory, start = map_pages(8 * count)
    immortal(memory)
    return (ctypes.c_int64 * count).from_address(start)


def _scratch() -> int:
    return ctypes.addressof(_words(SCRATCH_BYTES // 8))


def _call(name: str, *arguments: int) -> int:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
    result: int = prototype(address_in(ctypes.pythonapi, name))(*arguments)
    return result


@contextlib.contextmanager
def _without_signals() -> Iterator[None]:
    """Threads that start here inherit the mask, which leaves signals to Python's threads."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Lane:
    """What one caller needs for itself while it runs a plan."""

    __slots__ = ("address", "arena")

    def __init__(self, pool: int, threads: int, number: int) -> None:
        words = _words(_QUEUES + host.MAX_THREADS * _LINE)
        words[_POOL], words[_SCRATCH], words[_SEATS] = pool, _scratch(), 1
        words[_THREADS], words[_BIT], words[_JOB] = (
            (threads, 1 << number, number) if number < _SHARING_LANES else (1, 0, 0)
        )
        self.address, self.arena = ctypes.addressof(words), Arena()


class Pool:
    """Of so many threads, a caller included. Put a lane that was taken back among the `idle`."""

    __slots__ = ("idle", "_runs", "_new_lane", "_numbers")

    def __init__(self, threads: int) -> None:
        words = _words(threads * _LINE)
        self.idle: list[Lane] = []
        self._runs, self._numbers = 0, itertools.count()
        self._new_lane = functools.partial(Lane, ctypes.addressof(words), threads)
        words[_OWN_SCRATCH] = _scratch()  # for whoever joins
        for line in range(_LINE, threads * _LINE, _LINE):
            words[line + _ALARM], words[line + _OWN_SCRATCH] = _call("PyThread_allocate_lock"), _scratch()
            _call("PyThread_acquire_lock", words[line + _ALARM], 1)
            worker = _worker().address
            with _without_signals():  # If the system refuses a thread, the others take its tasks.
                _call("PyThread_start_new_thread", worker, ctypes.addressof(words) + 8 * line)

    @hot
    def take(self) -> Lane:
        try:
            lane = self.idle.pop()
        except IndexError:
            return self._new_lane(next(self._numbers))
        if self.idle:
            self._runs += 1
            for other in self.idle if self._runs % _IDLE_RUNS == 0 else ():
                other.arena = Arena()  # The crowd that needed it may never return.
        return lane


@functools.cache
def of(threads: int) -> Pool:
    """It starts on first use, in each process."""
    return Pool(threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=of.cache_clear)
