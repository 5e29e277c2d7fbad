"""The product of one row with a matrix. Each element of the matrix is used once, so it is read in place and not packed.

The sums are those of the tiles, bit for bit: one chain of fused multiply-adds in order of k.
"""

from __future__ import annotations

import contextlib

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import Type, Val
from proa._engine.backends.cpu.kernels.tiles import load_operand, transposed
from proa._engine.ir.dtypes import DType

_STREAMS = 8  # rows of the matrix that are read side by side


@generated
def row_product(vector: Type, dtype: DType, is_transposed: bool) -> Builder:
    """A unit is a block of columns, within a depth part and batch entry. If `is_transposed`, k is consecutive in B."""
    code = Builder()
    a_depth, b_depth, batches = code.pointers("a_depth b_depth batches")
    columns, depth, stride, column_block, part_depth = code.integers("columns depth b_stride column_block part_depth")
    lanes, number, per_line = vector.lanes, Type(vector.element), max(64 // dtype.itemsize, vector.lanes)

    for unit in code.units():
        batch, part, block = code.split(unit, *code.integers("parts column_blocks"))
        first, start = block * column_block, part * part_depth
        width, end = code.min(column_block, columns - first), code.min(start + part_depth, depth)
        a, b = code.pointer("a") + batches[batch * 3], code.pointer("b") + batches[batch * 3 + 1] + first * stride
        c = code.pointer("c") + batches[batch * 3 + 2] + part * code.integer("c_part") + first * vector.itemsize

        def factor(k: Val, a: Val = a) -> Val:
            return code.load(number, a + a_depth[k])

        if is_transposed:
            for column in code.range(0, width, lanes):
                # Past the last column, that column is read again: those lanes never reach C.
                lines = [b + code.min(column + lane, width - 1) * stride for lane in range(lanes)]
                total = code.variable(0, vector)
                for step, mask in code.vectors(end - start, lanes):
                    k = start + step
                    for line in lines:  # The hardware does not follow this many short streams.
                        code.prefetch(line + (b_depth[k] + lanes * stride))
                    square = [load_operand(code, vector, dtype, line + b_depth[k], mask) for line in lines]
                    for row, values in enumerate(transposed(square)):
                        with contextlib.nullcontext() if mask is None else code.when(k + row < end):
                            total.value = code.fma(values, factor(k + row), total.value)
                code.store(c + column * vector.itemsize, total.value + 0, code.first_lanes(width - column, lanes))
            continue
        for column, mask in code.vectors(width, lanes):
            code.store(c + column * vector.itemsize, code.value(0, vector), mask)
        whole = start + ((end - start) & -_STREAMS)
        ahead = (b_depth[code.min(start + 1, end - 1)] - b_depth[start]) * _STREAMS  # if rows are evenly spaced
        for begin, stop, count in (start, whole, _STREAMS), (whole, end, 1):
            for k in code.range(begin, stop, count):
                terms = [(b + b_depth[k + row], factor(k + row)) for row in range(count)]
                lined = width & -per_line
                for column in code.range(0, lined, per_line):
                    for line, _ in terms:
                        code.prefetch(line + (column * dtype.itemsize + ahead), is_soon=False)
                    for shift in range(0, per_line, lanes):
                        _add_terms(code, vector, dtype, c, terms, column + shift, None)
                for column in code.range(lined, width, lanes):
                    _add_terms(code, vector, dtype, c, terms, column, code.first_lanes(width - column, lanes))
    return code


def _add_terms(
    code: Builder, vector: Type, dtype: DType, c: Val, terms: list[tuple[Val, Val]], column: Val, mask: Val | None
) -> None:
    sums = code.load(vector, place := c + column * vector.itemsize, mask)
    for line, scale in terms:
        sums = code.fma(load_operand(code, vector, dtype, line + column * dtype.itemsize, mask), scale, sums)
    code.store(place, sums + 0, mask)
