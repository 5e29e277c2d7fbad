"""Stable sorting, the first few of a sorted row, and the suppression of boxes that overlap better ones."""

from __future__ import annotations

from collections.abc import Iterator

from proa._engine.backends.cpu.codegen import elements, operations
from proa._engine.backends.cpu.codegen.builder import Builder, Variable
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, PTR, Val
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType

FEW = 64  # Up to this many are kept in order as the row is read. More are sorted by their digits.
_DIGIT_BITS = 8


def _key(code: Builder, dtype: DType, address: Val, mask: Val | None = None) -> Val:
    """An int64 that is ordered as the element is, with NaN last and both zeros equal."""
    value = elements.load(code, dtype, address, 0 if mask is None else mask.type.lanes, mask)
    if not dtype.is_float:
        return elements.convert(value, dtype, dtypes.int64)
    magnitude = (1 << value.type.bits - 1) - 1
    bits = (value + 0).convert("bitcast", f"i{value.type.bits}")
    return code.select(value.ne(value), magnitude, code.select(bits < 0, bits ^ magnitude, bits)).resize("i64")


def _candidates(code: Builder, dtype: DType, row: Val, worst: Variable) -> Iterator[Val]:
    """The positions in a row, but for whole vectors in which none beats the `worst` that is kept."""
    (size, count, flip), lanes = code.integers("size count flip"), code.lanes(F32)
    for first in code.range(0, size, lanes):
        mask = code.first_lanes(size - first, lanes)
        keys = _key(code, dtype, row + first * dtype.itemsize, mask) ^ flip
        with code.when((first < count) | code.any(keys < worst.value)):
            yield from code.range(first, code.min(first + lanes, size))


@generated
def first_few(dtype: DType) -> Builder:
    """out[row, :count] = the positions of the row's least keys. A `flip` of -1 reverses them. A unit is a row."""
    code = Builder()
    size, count, flip = code.integers("size count flip")
    keys = code.stack(8 * FEW)
    for row in code.units():
        x, out = code.pointer("x") + row * size * dtype.itemsize, code.pointer("out") + row * count * 8
        worst = code.variable(0)
        for index in _candidates(code, dtype, x, worst):
            key = _key(code, dtype, x + index * dtype.itemsize) ^ flip
            with code.when((index < count) | (key < worst.value)):
                place = code.variable(code.min(index, count - 1))
                with code.forever() as loop:
                    code.leave(loop, place.value.eq(0))
                    code.leave(loop, keys[place.value - 1] <= key)
                    keys[place.value], out[place.value] = keys[place.value - 1], out[place.value - 1]
                    place.value -= 1
                keys[place.value], out[place.value] = key, index
                worst.value = keys[code.min(index, count - 1)]
    return code


@generated
def by_digits(dtype: DType) -> Builder:
    """The same for any count. A unit is `block` rows, and has room in `spare` for two copies of keys and positions."""
    code = Builder()
    size, count, flip, block = code.integers("size count flip block")
    starts, digits = code.stack(8 << _DIGIT_BITS), 1 << _DIGIT_BITS
    for unit in code.units():
        first = code.pointer("spare") + unit * size * 32
        for row in code.range(unit * block, code.min((unit + 1) * block, code.integer("rows"))):
            x, out = code.pointer("x") + row * size * dtype.itemsize, code.pointer("out") + row * count * 8
            source, target = code.variable(first, PTR), code.variable(first + size * 16, PTR)
            low, high, shift = code.variable(2**63 - 1), code.variable(-(2**63)), code.variable(0)
            for index in code.range(size):
                first[index * 2] = key = _key(code, dtype, x + index * dtype.itemsize) ^ flip
                first[index * 2 + 1] = index
                low.value, high.value = code.min(low.value, key), code.max(high.value, key)
            with code.forever() as loop:
                code.leave(loop, shift.value >= 64)
                code.leave(loop, ((high.value - low.value) >> shift.value).eq(0))
                pairs, moved = source.value, target.value
                for digit in code.range(digits):
                    starts[digit] = 0
                for index in code.range(size):
                    starts[((pairs[index * 2] - low.value) >> shift.value) & (digits - 1)] += 1
                total = code.variable(0)
                for digit in code.range(digits):
                    starts[digit], total.value = total.value, total.value + starts[digit]
                for index in code.range(size):
                    digit = ((pairs[index * 2] - low.value) >> shift.value) & (digits - 1)
                    place = starts[digit]
                    starts[digit], moved[place * 2], moved[place * 2 + 1] = (
                        place + 1,
                        pairs[index * 2],
                        pairs[index * 2 + 1],
                    )
                source.value, target.value, shift.value = moved, pairs, shift.value + _DIGIT_BITS
            for index in code.range(count):
                out[index] = source.value[index * 2 + 1]
    return code


@generated
def survivors(dtype: DType) -> Builder:
    """See the primitive. `kept` has a row of `count` for each corner and for the area, of the survivors so far."""
    code = Builder()
    (boxes, kept, out), count = code.pointers("boxes kept out"), code.integer("count")
    lanes, size = code.lanes(elements.in_register(dtype)), dtype.itemsize
    eta = elements.from_word(code.integer("eta"), dtypes.float64)
    threshold, total = code.variable(elements.from_word(code.integer("threshold"), dtypes.float64)), code.variable(0)
    margin = elements.convert(code.integer("margin"), dtypes.int64, dtype)

    def both(name: str, a: Val, b: Val) -> Val:
        return operations.apply(name, [a.splat(lanes), b], dtype, dtype)

    for index in code.range(count):
        box = [elements.load(code, dtype, boxes + (index * 5 + field) * size) for field in range(5)]
        limit, column = elements.convert(threshold.value, dtypes.float64, dtype), code.variable(0)
        with code.forever() as loop:
            code.leave(loop, (column.value >= total.value) | total.value.eq(code.integer("most")))
            mask = code.first_lanes(total.value - column.value, lanes)
            others = [
                elements.load(code, dtype, kept + (count * f + column.value) * size, lanes, mask) for f in range(5)
            ]
            width, height = (
                both("minimum", box[i + 2], others[i + 2]) - both("maximum", box[i], others[i]) for i in (0, 1)
            )
            shared = code.select((width < 0) | (height < 0), 0, (width + margin) * (height + margin))
            overlap = code.select(shared > 0, shared / (others[4] + box[4] - shared), 0)
            code.leave(loop, code.any(mask & ~(overlap <= limit)))
            column.value += lanes
        survives = (column.value >= total.value) & total.value.ne(code.integer("most"))
        elements.store(code, dtypes.bool_, out + index, survives)
        with code.when(survives):
            for field, value in enumerate(box):
                elements.store(code, dtype, kept + (count * field + total.value) * size, value)
            total.value += 1
            threshold.value = code.select((eta < 1) & (threshold.value > 0.5), threshold.value * eta, threshold.value)
    return code
