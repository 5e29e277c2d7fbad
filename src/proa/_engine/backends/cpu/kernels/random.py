"""Philox-4x32-10, with one block of four words in each lane."""

from __future__ import annotations

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, Type, Val
from proa._engine.ir import philox

UNIT = 4096  # words


def _interleaved(a: Val, b: Val, run: int) -> Val:
    lanes = a.type.lanes
    return a.shuffle(b, [i + side + j for i in range(0, lanes, run) for side in (0, lanes) for j in range(run)])


def _blocks_from(code: Builder, first: Val) -> Val:
    """The words of one block for each lane."""
    lanes, low, (key, draw) = code.lanes(F32), 0xFFFFFFFF, code.integers("key draw")
    # Words ride in the low halves of 64-bit lanes, which is what the multiplier takes.
    block = code.lane_numbers(Type("i64", lanes)) + first
    words, keys = [block, block >> 32, draw.splat(lanes), (draw >> 32).splat(lanes)], [key, key >> 32]
    for _ in range(philox.ROUNDS):
        a, b = (words[0] & low) * philox.MULTIPLIERS[0], (words[2] & low) * philox.MULTIPLIERS[1]
        words = [(b >> 32) ^ words[1] ^ keys[0], b, (a >> 32) ^ words[3] ^ keys[1], a]
        keys = [part + step for part, step in zip(keys, philox.KEY_STEPS)]
    w0, w1, w2, w3 = (word.resize("i32") for word in words)
    return _interleaved(_interleaved(w0, w1, 1), _interleaved(w2, w3, 1), 2)


@generated
def random_bits() -> Builder:
    code = Builder()
    for unit in code.units():
        first = unit * UNIT
        for index, mask in code.vectors(code.min(UNIT, code.integer("count") - first), 4 * code.lanes(F32)):
            code.store(code.pointer("out") + (first + index) * 4, _blocks_from(code, (first + index) // 4), mask)
    return code


@generated
def random_rows() -> Builder:
    """A unit is a row, which may begin inside a block."""
    code = Builder()
    size, vector, words = (
        code.integer("size"),
        Type("i32", code.lanes(F32)),
        code.stack(4 * (UNIT + 4 * code.lanes(F32))),
    )
    for row in code.units():
        for first in code.range(0, size, UNIT):
            start, count = code.pointer("starts")[row] + first, code.min(UNIT, size - first)
            for index in code.range(0, start % 4 + count, 4 * vector.lanes):
                code.store(words + index * 4, _blocks_from(code, (start + index) // 4))
            for index, mask in code.vectors(count, vector.lanes):
                place = code.pointer("out") + (row * size + first + index) * 4
                code.store(place, code.load(vector, words + (start % 4 + index) * 4, mask), mask)
    return code
