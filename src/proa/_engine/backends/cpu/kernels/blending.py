"""Kernels that weigh rows picked by `index` [count, taps], with vectors along the rows. Each tests every index.

`fixed` is the width of rows so narrow that one short vector holds them, or 0 for any width.
"""

from __future__ import annotations

from collections.abc import Iterator

from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import Type, Val
from proa._engine.ir.dtypes import DType

_LOGICAL_LANES = 16  # of a dot product. It must be the same on every machine.
_CARRIED = 4  # vectors

Span = list[tuple[Val | int, Val | None]]  # the byte offset and mask of vectors that are handled together


def _vector(code: Builder, dtype: DType, fixed: int) -> Type:
    return elements.in_register(dtype, fixed or code.lanes(elements.in_register(dtype)))


def _row_bytes(code: Builder, dtype: DType, fixed: int) -> Val | int:
    return (fixed or code.integer("width")) * dtype.itemsize


def _spans(code: Builder, vector: Type, fixed: int) -> Iterator[Span]:
    if fixed:
        yield [(0, None)]
        return
    width, step = code.integer("width"), _CARRIED * vector.lanes
    whole = width & -step
    for column in code.range(0, whole, step):
        yield [((column + v * vector.lanes) * vector.itemsize, None) for v in range(_CARRIED)]
    for column, mask in code.vectors(width - whole, vector.lanes):
        yield [((whole + column) * vector.itemsize, mask)]


def _outputs(code: Builder) -> Iterator[Val]:
    """The loop over this call's outputs. A unit is `block` of them."""
    block, count = code.integers("block count")
    return code.range(code.parameters[1] * block, code.min(code.parameters[2] * block, count))


def _entry(code: Builder, name: str, output: Val, tap: Val) -> Val:
    return code.pointer(name) + output * code.integer(f"{name}_by_output") + tap * code.integer(f"{name}_by_tap")


@generated
def blend(dtype: DType, fixed: int) -> Builder:
    code = Builder()
    vector, nbytes = _vector(code, dtype, fixed), _row_bytes(code, dtype, fixed)
    for output in _outputs(code):
        for span in _spans(code, vector, fixed):
            totals = [code.variable(0, vector) for _ in span]
            for tap in code.range(code.integer("taps")):
                row = _entry(code, "index", output, tap)[0]
                with code.when(row.below(code.integer("size"))):
                    weight = elements.load(code, dtype, _entry(code, "weight", output, tap))
                    for total, (at, mask) in zip(totals, span):
                        value = code.load(vector, code.pointer("x") + row * nbytes + at, mask)
                        total.value = code.fma(value, weight, total.value)
            for total, (at, mask) in zip(totals, span):
                code.store(code.pointer("out") + output * nbytes + at, total.value, mask)
    return code


@generated
def rows_grad(dtype: DType, fixed: int) -> Builder:
    """A unit is `block` rows of the result. Each call goes through all entries in order, and takes its own rows'."""
    code = Builder()
    vector, nbytes = _vector(code, dtype, fixed), _row_bytes(code, dtype, fixed)
    first = code.parameters[1] * code.integer("block")
    owned = code.min(code.parameters[2] * code.integer("block"), code.integer("size")) - first
    out, zeros = code.pointer("out") + first * nbytes, code.value(0, _vector(code, dtype, 0))
    for at, mask in code.vectors(owned * code.integer("width"), zeros.type.lanes):
        code.store(out + at * dtype.itemsize, zeros, mask)
    for output in code.range(code.integer("count")):
        for tap in code.range(code.integer("taps")):
            row = _entry(code, "index", output, tap)[0] - first
            with code.when(row.below(owned)):
                weight = elements.load(code, dtype, _entry(code, "weight", output, tap))
                for span in _spans(code, vector, fixed):
                    for offset, mask in span:
                        value = code.load(vector, code.pointer("x") + output * nbytes + offset, mask)
                        place = out + row * nbytes + offset
                        code.store(place, code.fma(value, weight, code.load(vector, place, mask)), mask)
    return code


def _dot(code: Builder, dtype: DType, fixed: int, left: Val, right: Val) -> Val:
    vector = elements.in_register(dtype, fixed or _LOGICAL_LANES)
    if fixed:
        products = code.load(vector, left) * code.load(vector, right)
        return sum((products.lane(lane) for lane in range(1, fixed)), products.lane(0))
    total = code.variable(0, vector)
    for column, mask in code.vectors(code.integer("width"), vector.lanes):
        a, b = (code.load(vector, side + column * dtype.itemsize, mask) for side in (left, right))
        total.value = code.fma(a, b, total.value)
    sums = total.value
    while half := sums.type.lanes // 2:
        sums = sums.shuffle(sums, range(half)) + sums.shuffle(sums, range(half, 2 * half))
    return sums.lane(0)


@generated
def weight_grad(dtype: DType, fixed: int) -> Builder:
    code = Builder()
    (x, y), nbytes = code.pointers("x y"), _row_bytes(code, dtype, fixed)
    for output in _outputs(code):
        for tap in code.range(code.integer("taps")):
            row, product = _entry(code, "index", output, tap)[0], code.variable(0, elements.in_register(dtype))
            with code.when(row.below(code.integer("size"))):
                product.value = _dot(code, dtype, fixed, x + row * nbytes, y + output * nbytes)
            code.store(_entry(code, "out", output, tap), product.value)
    return code
