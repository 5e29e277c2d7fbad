"""Kernels that follow indices. Each tests every index itself, so none can leave its buffers."""

from __future__ import annotations

from collections.abc import Iterator

from proa._engine.backends.cpu import executor
from proa._engine.backends.cpu.codegen import elements, operations
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, Val
from proa._engine.ir.dtypes import DType

_AHEAD = 8  # rows


def _row(code: Builder, is_scalar: bool) -> Iterator[tuple[Val | int, int, Val | None]]:
    """The (column, lanes, mask) that cover a row of `width` elements."""
    if is_scalar:
        yield 0, 0, None
    else:
        for column, mask in code.vectors(code.integer("width"), code.lanes(F32)):
            yield column, code.lanes(F32), mask


def _prefetch_row(code: Builder, base: Val, index: Val, position: Val, nbytes: Val) -> None:
    ahead = base + index[code.min(position + _AHEAD, code.integer("count") - 1)] * nbytes
    for line in code.range(0, code.min(nbytes, 512), 64):
        code.prefetch(ahead + line)


@generated
def take(dtype: DType, is_scalar: bool) -> Builder:
    """out[outer, i, :] = x[outer, index[i], :], or zeros. A unit is `block` values of i."""
    code = Builder()
    index, (size, count, block) = code.pointer("index"), code.integers("size count block")
    nbytes = code.integer("width") * dtype.itemsize
    for unit in code.units():
        outer, part = code.split(unit, code.integer("blocks"))
        x, out = code.pointer("x") + outer * size * nbytes, code.pointer("out") + outer * count * nbytes
        for i in code.range(part * block, code.min((part + 1) * block, count)):
            row = index[i]
            if not is_scalar:
                _prefetch_row(code, x, index, i, nbytes)
            for column, lanes, mask in _row(code, is_scalar):
                value = code.variable(0, elements.in_memory(dtype, lanes))
                with code.when(row.below(size)):
                    value.value = code.load(value.type, x + row * nbytes + column * dtype.itemsize, mask)
                code.store(out + i * nbytes + column * dtype.itemsize, value.value, mask)
    return code


@generated
def scatter(dtype: DType, is_scalar: bool, adds: bool) -> Builder:
    """out[outer, index[i], :] = or += parts[outer, i, :]. Each unit owns some rows, and meets theirs in order of i."""
    code = Builder()
    index, (size, count, owners) = code.pointer("index"), code.integers("size count owners")
    nbytes = code.integer("width") * dtype.itemsize
    for unit in code.units():
        outer, owner = code.split(unit, owners)
        out, parts = code.pointer("out") + outer * size * nbytes, code.pointer("parts") + outer * count * nbytes
        for i in code.range(count):
            row = index[i]
            with code.when(row.below(size) & ((row >> 3) & (owners - 1)).eq(owner)):
                for column, lanes, mask in _row(code, is_scalar):
                    place = out + row * nbytes + column * dtype.itemsize
                    value = elements.load(code, dtype, parts + i * nbytes + column * dtype.itemsize, lanes, mask)
                    if adds:
                        value = operations.apply(
                            "add", [elements.load(code, dtype, place, lanes, mask), value], dtype, dtype
                        )
                    elements.store(code, dtype, place, value, mask)
    return code


@generated
def first_occurrence() -> Builder:
    """Going backwards leaves each id's first position in `seen`, which therefore needs no clearing."""
    code = Builder()
    (ids, seen, out), (count, size) = code.pointers("ids seen out"), code.integers("count size")
    for step in code.range(count):
        i = count - 1 - step
        with code.when(ids[i].below(size)):
            seen[ids[i]] = i
    for i in code.range(count):
        out[i] = -1
        with code.when(ids[i].below(size)):
            out[i] = seen[ids[i]]
    return code


@generated
def check_range() -> Builder:
    code = Builder()
    index, table = code.pointers("index table")
    count, low, high, ignore = code.integers("count low high ignore")
    for step in code.range(count):  # backwards, so that the first bad value is the one that stays
        value = index[count - 1 - step]
        with code.when(((value < low) | (value >= high)) & (value.ne(ignore) | code.integer("ignores").eq(0))):
            table[executor.FAILED], table[executor.BAD_VALUE] = code.integer("number") + 1, value
    return code


@generated
def propagate(dtype: DType, how: str, is_scalar: bool) -> Builder:
    """Like `scatter`, of the rows x[source[e], h] * weight[e, h]. A unit owns some rows of the result."""
    code = Builder()
    x, out, source, target, weight = code.pointers("x out source target weight")
    rows, size, count, heads, owners = code.integers("rows size count heads owners")
    nbytes = code.integer("width") * dtype.itemsize
    for owner in code.units():
        for edge in code.range(count):
            start, end = source[edge], target[edge]
            with code.when(start.below(rows) & end.below(size) & ((end >> 3) & (owners - 1)).eq(owner)):
                _prefetch_row(code, x, source, edge, heads * nbytes)
                for head in code.range(heads):
                    at = edge * code.integer("weight_by_edge") + head * code.integer("weight_by_head")
                    factor = elements.load(code, dtype, weight + at)
                    for column, lanes, mask in _row(code, is_scalar):
                        within = head * nbytes + column * dtype.itemsize
                        place = out + (end * heads * nbytes + within)
                        sent = elements.load(code, dtype, x + (start * heads * nbytes + within), lanes, mask) * factor
                        value = operations.apply(
                            how, [elements.load(code, dtype, place, lanes, mask), sent], dtype, dtype
                        )
                        elements.store(code, dtype, place, value, mask)
    return code
