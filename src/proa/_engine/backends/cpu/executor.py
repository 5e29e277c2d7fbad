"""The native interpreter that runs a whole plan in one call.

A program is int64 words. Each command is a header, then its kernel's arguments, then patches. A patch
(position, entry, factor) adds `table[entry] * factor` to an argument: that is how the addresses, numbers
and loop counters of this run reach a program that never changes.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable

from proa._engine.backends.cpu import pool
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import Kernel, generated
from proa._engine.backends.cpu.codegen.machine import address_in
from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Val

# A command's header. With kernel 0 it ends a loop: it counts in table[UNITS] up to TASKS, jumping back BACK words.
KERNEL, UNITS, TASKS, ARGUMENT_COUNT, PATCH_COUNT, BACK, STARTED, ELAPSED, HEADER = range(9)
# In a launch that word is a guard: 0, or one of these, which test the word that the last argument points at.
GUARD, SKIP_IF_SET, SKIP_IF_ZERO = BACK, 1, 2
# The table's fixed entries. A failed check sets FAILED to its number plus one. PROGRESS is the next command's place.
DONE, FAILED, BAD_VALUE, TABLE, ARENA, IS_RUNNING, PROGRESS, FIXED_ENTRIES = range(8)
# A program's own header: where its commands end, and what to write to DONE after them.
END, FINISHES, COMMANDS = range(3)


def _now(code: Builder) -> Val:
    """The clock of `time.perf_counter_ns`."""
    name = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"
    clock = code.imported(name, address_in(ctypes.pythonapi, name))
    if sys.version_info < (3, 13):
        return code.call(clock, I64)
    code.call(clock, I32, reading := code.stack(8))
    return reading[0]


@generated
def kernel(is_timed: bool) -> Builder:
    code = Builder([PTR, PTR, PTR, I64])
    program, table, lane, arena = code.parameters
    with pool.emit_turn(code, lane, table + IS_RUNNING * 8):
        table[TABLE], table[ARENA] = table.convert("ptrtoint", "i64"), arena
        _emit_commands(code, program, table, lane, is_timed)
    return code


def _emit_commands(code: Builder, program: Val, table: Val, lane: Val, is_timed: bool) -> None:
    arguments, position = lane + pool.ARGUMENTS * 8, code.variable(COMMANDS)
    with code.forever() as loop:
        code.leave(loop, (position.value >= program[END]) | (table[DONE] | table[FAILED]).ne(0))
        command = program + position.value * 8
        count, patch_count = command[ARGUMENT_COUNT], command[PATCH_COUNT]
        position.value += HEADER + count + patch_count * 3
        with code.when(command[KERNEL].eq(0)):
            turn = table[command[UNITS]] + 1
            table[command[UNITS]] = code.select(turn < command[TASKS], turn, 0)
            position.value -= code.select(turn < command[TASKS], command[BACK], 0)
        with code.when(command[KERNEL].ne(0)):
            started = _now(code) if is_timed else None
            for index in code.range(count):
                arguments[index] = command[index + HEADER]
            for index in code.range(patch_count):
                patch = command + (HEADER + count + index * 3) * 8
                arguments[patch[0]] += table[patch[1]] * patch[2]
            skipped = code.variable(-1)
            with code.when(command[GUARD].ne(0)):
                flag = arguments[count - 1].convert("inttoptr", "ptr")[0]
                skipped.value = code.select(flag.eq(0), SKIP_IF_ZERO, SKIP_IF_SET)
            with code.when(command[GUARD].ne(skipped.value)):
                pool.emit_launch(code, lane, command[KERNEL], command[UNITS], command[TASKS])
                if started is not None:
                    command[STARTED] = code.select(command[STARTED].eq(0), started, command[STARTED])
                    command[ELAPSED] += _now(code) - started
        pool.publish(code, table + PROGRESS * 8, position.value)
    with code.when(table[FAILED].eq(0)):
        table[DONE] |= program[FINISHES]


@functools.cache
def executor(own: Kernel) -> Callable[[int, int, int, int], None]:
    """`execute(program, table, lane, arena)`, all addresses. It releases the GIL, and does nothing once DONE is set.

    Where two threads come with one table, the second waits for the first.
    """
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(own.address)
