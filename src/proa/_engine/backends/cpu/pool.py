"""The native thread pool. Its workers spin briefly for the next kernel, then sleep; none ever takes the GIL.

A job is cut into tasks, dealt out evenly. A thread that ends its own takes the others', so a slow or
sleeping worker delays nobody. Tasks are independent, so who runs them cannot change a result.
"""

from __future__ import annotations

import ctypes
import functools
import os
import signal
from typing import Any

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated, immortal
from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Val
from proa._engine.ir.buffer import map_pages

SCRATCH_BYTES = 3 << 20  # for each thread. Its first word is zero whenever a new job begins.
MAX_ARGUMENTS = 4096

# The pool's shared words. What different threads write lies on different cache lines.
_THREADS, _SCRATCH = 0, 1
_JOB, _KERNEL, _UNITS, _TASKS, _POSTED = 16, 17, 18, 19, 20
_UNFINISHED, _SLEEPERS, _MUTEX, _CONDITION = 32, 48, 64, 80
ARGUMENTS = 96
_QUEUES, _QUEUE_WORDS = ARGUMENTS + MAX_ARGUMENTS, 16  # a queue is one word: end << 32 | next task
_SPINS, _SPINS_BETWEEN_YIELDS = 1 << 15, 1 << 9


def _atomic_load(code: Builder, address: Val) -> Val:
    return code.emit(I64, f"load atomic i64, {address} seq_cst, align 8")


def _atomic_add(code: Builder, address: Val, amount: Any) -> Val:
    return code.emit(I64, f"atomicrmw add {address}, {code.value(amount, I64)} seq_cst")


def _relax(code: Builder, spins: Val) -> None:
    if code.target.triple.startswith("x86"):
        code.call("llvm.x86.sse2.pause", None)
    if os.name == "posix":
        with code.when((spins % _SPINS_BETWEEN_YIELDS).eq(_SPINS_BETWEEN_YIELDS - 1)):
            code.call("sched_yield", I32)  # With more threads than cores, let the one that has work run.


def _scratch(pool: Val, thread: Any) -> Val:
    return pool[_SCRATCH].convert("inttoptr", "ptr") + thread * SCRATCH_BYTES


def _work(code: Builder, pool: Val, thread: Any) -> None:
    threads, scratch, finished = pool[_THREADS], _scratch(pool, thread), code.variable(0)
    for offset in code.range(threads):
        queue = pool + (_QUEUES + (offset + thread) % threads * _QUEUE_WORDS) * 8
        with code.forever() as loop:
            seen = _atomic_load(code, queue)
            code.leave(loop, (seen & 0xFFFFFFFF) >= (seen >> 32))
            claimed = _atomic_add(code, queue, 1)
            task = claimed & 0xFFFFFFFF
            code.leave(loop, task >= (claimed >> 32))
            # The job cannot end while this task is open, so its description is safe to read from here on.
            with code.when(scratch[1].ne(pool[_JOB])):
                scratch[0], scratch[1] = 0, pool[_JOB]
            units, tasks, kernel = pool[_UNITS], pool[_TASKS], pool[_KERNEL].convert("inttoptr", "ptr")
            code.call(kernel, None, pool + ARGUMENTS * 8, task * units // tasks, (task + 1) * units // tasks, scratch)
            finished.value += 1
    with code.when(finished.value > 0):
        _atomic_add(code, pool + _UNFINISHED * 8, -finished.value)


def emit_launch(code: Builder, pool: Val, kernel: Val, units: Val, tasks: Val) -> None:
    """Emit the code that runs `kernel` on the words at `ARGUMENTS` and waits for it."""
    is_shared = (tasks > 1) & (pool[_THREADS] > 1)
    with code.when(~is_shared):
        scratch = _scratch(pool, 0)
        scratch[0] = 0
        code.call(kernel.convert("inttoptr", "ptr"), None, pool + ARGUMENTS * 8, 0, units, scratch)
    if os.name != "posix":
        return
    with code.when(is_shared):
        threads = pool[_THREADS]
        pool[_JOB], pool[_KERNEL], pool[_UNITS], pool[_TASKS] = pool[_JOB] + 1, kernel, units, tasks
        pool[_UNFINISHED] = tasks
        for thread in code.range(threads):
            share = ((thread + 1) * tasks // threads << 32) | (thread * tasks // threads)
            code.statement(f"store atomic {share}, {pool + (_QUEUES + thread * _QUEUE_WORDS) * 8} release, align 8")
        _atomic_add(code, pool + _POSTED * 8, 1)
        with code.when(_atomic_load(code, pool + _SLEEPERS * 8) > 0):
            code.call("pthread_mutex_lock", I32, pool + _MUTEX * 8)
            code.call("pthread_mutex_unlock", I32, pool + _MUTEX * 8)
            code.call("pthread_cond_broadcast", I32, pool + _CONDITION * 8)
        _work(code, pool, 0)
        spins = code.variable(0)
        with code.forever() as loop:
            code.leave(loop, _atomic_load(code, pool + _UNFINISHED * 8).eq(0))
            _relax(code, spins.value)
            spins.value += 1


@generated
def _worker() -> Builder:
    code = Builder([PTR])
    (queue,) = code.parameters
    pool, thread = queue[1].convert("inttoptr", "ptr"), queue[2]
    with code.forever():
        seen = _atomic_load(code, pool + _POSTED * 8)
        _work(code, pool, thread)
        spins = code.variable(0)
        with code.forever() as waiting:
            code.leave(waiting, _atomic_load(code, pool + _POSTED * 8).ne(seen))
            _relax(code, spins.value)
            spins.value += 1
            with code.when(spins.value > _SPINS):
                code.call("pthread_mutex_lock", I32, pool + _MUTEX * 8)
                _atomic_add(code, pool + _SLEEPERS * 8, 1)
                with code.when(_atomic_load(code, pool + _POSTED * 8).eq(seen)):
                    code.call("pthread_cond_wait", I32, pool + _CONDITION * 8, pool + _MUTEX * 8)
                _atomic_add(code, pool + _SLEEPERS * 8, -1)
                code.call("pthread_mutex_unlock", I32, pool + _MUTEX * 8)
    return code


def _allocate_for_good(nbytes: int) -> int:
    memory, start = map_pages(nbytes)
    immortal(memory)
    return start


@functools.cache
def address(threads: int) -> int:
    """The pool of `threads` threads, the caller included. It starts on first use, in each process."""
    count = _QUEUES + host.MAX_THREADS * _QUEUE_WORDS
    pool = _allocate_for_good(count * 8)
    words = (ctypes.c_int64 * count).from_address(pool)
    words[_THREADS], words[_SCRATCH] = threads, _allocate_for_good(threads * SCRATCH_BYTES)
    if threads == 1:
        return pool
    libc = ctypes.CDLL(None)
    libc.pthread_mutex_init(ctypes.c_void_p(pool + _MUTEX * 8), None)
    libc.pthread_cond_init(ctypes.c_void_p(pool + _CONDITION * 8), None)
    worker = ctypes.c_void_p(_worker().address)
    # Workers inherit this mask, which leaves signals to Python's threads.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS})
    try:
        for thread in range(1, threads):
            queue = _QUEUES + thread * _QUEUE_WORDS
            words[queue + 1], words[queue + 2] = pool, thread
            # If the system refuses a thread, the others take its tasks.
            libc.pthread_create(ctypes.byref(ctypes.c_void_p()), None, worker, ctypes.c_void_p(pool + queue * 8))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=address.cache_clear)
