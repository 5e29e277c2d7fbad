"""The float32 product C[m, n] = sum over k of S[m, k] * D[k, n], where most of S is zero.

Each element is the same chain of fused multiply-adds as in `tiles`, less the terms that cannot change it.
"""

from __future__ import annotations

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, I32, Type

MAX_ROWS = 96
_ENTRY = 8  # bytes: an int32 offset into D, and the element of S
_LISTS_AT = 1024  # in a thread's scratch, after a word for each list that says where it ends


@generated
def product(vectors: int) -> Builder:
    """A unit is a group of rows within a depth part.

    A row of D is cut into `segments`, each three words: its offsets in D and in C, and that of its last vector,
    which may overlap the one before. Elements of S that equal the number at `skipped` are left out.
    """
    code = Builder()
    vector, scratch = Type("float", code.lanes(F32)), code.parameters[3]
    s, d, d_depth, segments = code.pointers("s d d_depth segments")
    rows, depth, group_rows, depth_block, part_depth = code.integers("rows depth group_rows depth_block part_depth")
    skipped, ends = code.load(F32, code.pointer("skipped")), scratch + 64
    for unit in code.units():
        part, group = code.split(unit, code.integer("groups"))
        first_row, first_k = group * group_rows, part * part_depth
        height, end_k = code.min(group_rows, rows - first_row), code.min(first_k + part_depth, depth)
        c = code.pointer("c") + part * code.integer("c_part") + first_row * code.integer("c_row")
        for block in code.range(first_k, end_k, depth_block):
            end = code.variable(_LISTS_AT)
            for row in code.range(height):
                line = s + (first_row + row) * code.integer("s_row")
                for k in code.range(block, code.min(block + depth_block, end_k)):
                    element = code.load(F32, line + k * code.integer("s_depth"))
                    code.store(scratch + end.value, d_depth[k].resize("i32"))
                    code.store(scratch + end.value + 4, element)
                    end.value += element.ne(skipped).resize("i64", signed=False) * _ENTRY
                ends[row] = end.value

            for word in code.range(0, code.integer("segment_count") * 3, 3):
                source, start = d + segments[word], code.variable(_LISTS_AT)
                places = [*(v * vector.lanes * 4 for v in range(vectors - 1)), segments[word + 2]]
                for row in code.range(height):
                    target = c + row * code.integer("c_row") + segments[word + 1]
                    totals = [code.variable(0, vector) for _ in places]
                    with code.when(block.ne(first_k)):
                        for total, place in zip(totals, places):
                            total.value = code.load(vector, target + place)
                    for entry in code.range(start.value, ends[row], _ENTRY):
                        line = source + code.load(I32, scratch + entry).resize("i64")
                        factor = code.load(F32, scratch + entry + 4)
                        for total, place in zip(totals, places):
                            total.value = code.fma(code.load(vector, line + place), factor, total.value)
                    start.value = ends[row]
                    for total, place in zip(totals, places):
                        code.store(target + place, total.value + 0)
    return code
