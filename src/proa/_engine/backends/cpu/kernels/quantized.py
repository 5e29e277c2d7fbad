"""The product of a few rows with weights of 8 or 4 bits. It reads them once, from the first byte to the last.

Each column has 16 running sums, whatever the width of a register, so the bits are the same on every processor.
"""

from __future__ import annotations

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, Type, Val

_BLOCK, _LANES = 64, 16
_FLOATS, _BYTES = Type("float", _LANES), Type("i8", _LANES)
_AHEAD = 2048  # bytes


def _terms(code: Builder, address: Val, bits: int) -> list[Val]:
    words = code.load(_BYTES, address).resize("i32", signed=False)
    numbers = [words - 128] if bits == 8 else [(words & 15) - 8, (words >> 4) - 8]
    return [each.convert("sitofp", "float") for each in numbers]


def _total(sums: Val) -> Val:
    while (half := sums.type.lanes // 2) > 1:
        sums = sums.shuffle(sums, range(half)) + sums.shuffle(sums, range(half, 2 * half))
    return sums.lane(0) + sums.lane(1)


@generated
def product(bits: int, own: int) -> Builder:
    """A unit is a group of `own` columns."""
    code, nbytes = Builder(), _BLOCK * bits // 8
    x, codes, scale, out = code.pointers("x codes scale out")
    rows, columns, blocks, part_blocks = code.integers("rows columns blocks part_blocks")
    for group in code.units():
        for row in code.range(rows):
            totals = [code.variable(0, _FLOATS) for _ in range(own)]
            for first in code.range(0, blocks, part_blocks):
                sums = [[code.variable(0, _FLOATS) for _ in range(2)] for _ in range(own)]
                for block in code.range(first, first + part_blocks):
                    stored, at = (
                        codes + (group * blocks + block) * (own * nbytes),
                        (row * blocks + block) * (4 * _BLOCK),
                    )
                    factors = [code.load(_FLOATS, x + at + start) for start in range(0, 4 * _BLOCK, 4 * _LANES)]
                    for line in range(0, own * nbytes, 64):
                        code.prefetch(stored + (line + _AHEAD))
                    for column, pair in enumerate(sums):
                        starts = range(column * nbytes, (column + 1) * nbytes, _LANES)
                        terms = [term for start in starts for term in _terms(code, stored + start, bits)]
                        for index, (term, factor) in enumerate(zip(terms, factors)):
                            pair[index % 2].value = code.fma(term, factor, pair[index % 2].value)
                for column, (total, (even, odd)) in enumerate(zip(totals, sums)):
                    size = code.load(F32, scale + (first // part_blocks * columns + group * own + column) * 4)
                    total.value = code.fma(even.value + odd.value, size, total.value)
            for column, total in enumerate(totals):
                code.store(out + (row * columns + group * own + column) * 4, _total(total.value))
    return code
