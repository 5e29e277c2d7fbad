"""Fills in the words of a program that depend on sizes, by one native call.

The formulas of its symbols are instructions (code, target, a, b, c) on cells, and the program's words are cells too.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import I64, PTR
from proa._engine.ir.hot import hot
from proa._engine.ir.patterns import Formulas
from proa._engine.ir.symbols import Late, Scope, Symbol

_AFFINE, _MINIMUM, _MAXIMUM, _LESS, _EQUAL, _SELECT, _QUOTIENT, _REMAINDER, _GUARD = range(9)
_CODES = {
    "affine": _AFFINE, "minimum": _MINIMUM, "maximum": _MAXIMUM, "less": _LESS, "equal": _EQUAL, "select": _SELECT,
    "quotient": _QUOTIENT, "remainder": _REMAINDER,
}  # fmt: skip


@generated
def _evaluate() -> Builder:
    code = Builder([PTR, I64, PTR])
    instructions, count, cells = code.parameters
    for index in code.range(count):
        instruction = instructions + index * 40
        kind, a, b, c = instruction[0], cells[instruction[2]], cells[instruction[3]], cells[instruction[4]]
        result = code.variable(a * b + c)
        with code.when(kind.ne(_AFFINE)):
            divisor = code.select(b.eq(0), 1, b)
            rest = a.signed_rem(divisor)
            is_rounded_up = rest.ne(0) & ((rest ^ b) < 0)
            results = {
                _MINIMUM: code.min(a, b),
                _MAXIMUM: code.max(a, b),
                _LESS: code.select(a < b, 1, 0),
                _EQUAL: code.select(a.eq(b), 1, 0),
                _SELECT: code.select(a.ne(0), b, c),
                _QUOTIENT: code.select(b.eq(0), 0, a.signed_div(divisor) - code.select(is_rounded_up, 1, 0)),
                _REMAINDER: code.select(is_rounded_up, rest + b, rest),
                _GUARD: c | (a ^ b),
            }
            for other, value in results.items():
                result.value = code.select(kind.eq(other), value, result.value)
        cells[instruction[1]] = result.value
    return code


@functools.cache
def _evaluator(address: int) -> Callable[[int, int, int], None]:
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)(address)


def word_of(value: Any) -> int:
    """How a kernel is given an integer, a float or a table."""
    if type(value) is np.ndarray:
        return ctypes.addressof(ctypes.c_char.from_buffer(value.data))
    return struct.unpack("q", struct.pack("d", value))[0] if type(value) is float else value


def _symbols_in(late: Late) -> Iterator[Symbol]:
    for operand in late.operands:
        if type(operand) is Late:
            yield from _symbols_in(operand)
        elif type(operand) is Symbol:
            yield operand


class Binder:
    """From the values of a scope's inputs to `words` as numbers, and to the numbers that Python has `wanted`."""

    __slots__ = (
        "_lates", "_late_places", "_wanted", "_operands", "_failed", "_inputs", "_cells", "_code", "_run", "nbytes",
    )  # fmt: skip

    def __init__(self, scope: Scope, words: Sequence[Any], wanted: Sequence[Any]) -> None:
        lates: dict[str, tuple[Late, list[int]]] = {}
        for place, word in enumerate([*words, *wanted]):
            if type(word) is Late:
                lates.setdefault(repr(word), (word, []))[1].append(place)
        operands = list({s.name: s for late, _ in lates.values() for s in _symbols_in(late)}.values())
        self._lates = Formulas(operands, [late for late, _ in lates.values()]).of
        self._late_places = [places for _, places in lates.values()]

        given = [*words, *wanted, *operands]
        self._wanted = slice(len(words), len(words) + len(wanted))
        self._operands = slice(self._wanted.stop, len(given))
        self._failed = len(given)
        self._inputs = slice(self._failed + 1, self._failed + 1 + len(scope.inputs))
        cells = [word if type(word) is int else 0 for word in given] + [0] * (1 + len(scope.inputs))
        places: dict[Any, int] = {s.name: place for place, s in enumerate(scope.inputs, self._inputs.start)}

        def cell(item: Any) -> int:
            name = item.name if type(item) is Symbol else item
            if name not in places:
                places[name] = len(cells)
                cells.append(0 if type(item) is Symbol else item)
            return places[name]

        zero, one, code = cell(0), cell(1), list[int]()
        for symbol in scope.needed(given):
            target, (first, *rest) = cell(symbol), map(cell, symbol.operands)
            if symbol.function == "product":
                for factor in rest:
                    code += _AFFINE, target, first, factor, zero
                    first = target
            elif symbol.function == "add":
                code += _AFFINE, target, first, one, rest[0]
            else:
                code += _CODES[symbol.function], target, first, *[*rest, zero][:2]
        for symbol, value in scope.guards.values():
            code += _GUARD, self._failed, cell(symbol), cell(value), self._failed
        for place, word in enumerate(given):
            if type(word) is Symbol:
                code += _AFFINE, place, cell(word), one, zero
        self._cells, self._code, self._run = array("q", cells), array("q", code), _evaluator(_evaluate().address)
        self.nbytes = 8 * (len(cells) + len(code)) + 500 * len(lates)

    @hot
    def __call__(self, values: Sequence[int]) -> tuple[array[int], array[int], Sequence[Any]] | None:
        """The cells, which begin with the words; what was wanted; and the tables that the words point at."""
        cells = self._cells[:]
        cells[self._inputs] = array("q", values)
        self._run(self._code.buffer_info()[0], len(self._code) // 5, cells.buffer_info()[0])
        if cells[self._failed]:
            return None
        results = self._lates(cells[self._operands])
        for places, result in zip(self._late_places, results):
            word = result if type(result) is int else word_of(result)
            for place in places:
                cells[place] = word
        return cells, cells[self._wanted], results
