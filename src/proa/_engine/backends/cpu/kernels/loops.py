"""The one generator behind elementwise ops, copies, reductions, and any fusion of them.

The elements are seen as [outer axes..., rows, columns], with vectors along the columns. A unit of work
is a block of rows and columns. The order of a sum depends on neither threads nor vector width:

- Along a row, element `i` goes to lane `i % 16` of 16 logical lanes, which are then added as a tree.
- Down a column, a block's rows are added in order.

A block gives one partial result; the caller fixes block sizes from shapes and reduces the partials.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from proa._engine.backends.cpu.codegen import elements, operations
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, Type, Val
from proa._engine.backends.cpu.kernels.tiles import STRIP_AT
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType

ROW_LANES = 16
AHEAD = 2048  # bytes
MAX_COLUMN_BLOCK = 1024  # where columns are reduced, since their totals are on the stack
MAX_KEPT_ROW = 2048  # a costly value is kept between passes over a row this long, and otherwise computed again
_POLYNOMIALS = {"exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf"}
COSTLY = _POLYNOMIALS | {"sin", "cos", "pow", "sqrt", "divide"}
SOURCES = ("load", "number", "position", "strip")  # A strip is the block that a product left in the scratch.


class Step(NamedTuple):
    """An op on earlier steps, or one of `SOURCES`. `access` is how a source moves along the columns."""

    name: str
    dtype: DType
    operands: tuple[int, ...] = ()
    access: str = ""  # "unit", "strided" or "fixed"


class Program(NamedTuple):
    """Step `i` reads the arguments `x{i}`, `x{i}.row`, `x{i}.column` and `x{i}.outer{axis}`; store `j`, `y{j}`."""

    steps: tuple[Step, ...]
    stores: tuple[tuple[int, str], ...]  # a step, and its access: "unit", "strided", or "reduced"
    reduces: str  # "", "rows" or "columns"
    outer: int
    keeps_rows: bool = False
    totals_access: str = "unit"  # of the reduced stores, where columns are reduced
    is_chained: bool = False  # A product runs between its blocks, so the CPU does not foresee its loads.
    is_narrow: bool = False  # Columns are then reduced a vector at a time, with their totals in registers.

    def passes(self) -> list[int]:
        """For each step, how many passes over the row must end before it is known."""
        passes: list[int] = []
        for step in self.steps:
            passes.append(max((passes[i] for i in step.operands), default=0) + (step.name in operations.COMBINERS))
        return passes


class _Loop:
    def __init__(self, program: Program) -> None:
        self.code, self.program, self.steps = Builder(), program, program.steps
        # A polynomial is one long chain, so several vectors at once keep the CPU busier.
        is_wide = program.reduces == "rows" or any(step.name in _POLYNOMIALS for step in self.steps)
        self.lanes = ROW_LANES if is_wide else self.code.lanes(F32)
        self.passes = program.passes()
        self.reductions = [i for i, step in enumerate(self.steps) if step.name in operations.COMBINERS]
        self.varies: list[bool] = []  # along the columns
        for i, step in enumerate(self.steps):
            varies = step.access in ("unit", "strided") or any(self.varies[j] for j in step.operands)
            self.varies.append(varies and i not in self.reductions)
        self.names = {
            f"x{i}": step.dtype for i, step in enumerate(self.steps) if step.name in ("load", "position", "strip")
        }
        self.names |= {f"y{j}": self.steps[i].dtype for j, (i, _) in enumerate(program.stores)}
        self.strips = {f"x{i}" for i, step in enumerate(self.steps) if step.name == "strip"}
        self.reduced = {f"y{j}": i for j, (i, access) in enumerate(program.stores) if access == "reduced"}
        self.starts: dict[str, Val] = {}  # of each operand's current row
        self.row_values: dict[int, Val] = {}
        self.kept: dict[int, Val] = {}

    def type(self, index: int) -> Type:
        return elements.in_register(self.steps[index].dtype, self.lanes)

    def place(self, name: str, access: str, column: Val) -> Val:
        """Where the lanes from `column` on are: a pointer, or a vector of them."""
        start = self.starts[name].convert("inttoptr", "ptr")
        if access == "unit":
            return start + column * self.names[name].itemsize
        stride = self.code.integer(f"{name}.column")
        return start + column * stride + self.code.lane_numbers(Type("i64", self.lanes)) * stride

    def ahead(self, name: str) -> Val:
        """How far an operand is prefetched, in bytes. In a block of short rows, that is some rows further down."""
        rows = self.code.integer("rows_ahead")
        return self.code.select(rows.eq(0), AHEAD, rows * self.code.integer(f"{name}.row"))

    def source(self, index: int, column: Any, mask: Val | None) -> Val:
        code, step, name = self.code, self.steps[index], f"x{index}"
        if step.name == "number":
            return elements.from_word(code.integer(name), step.dtype).splat(self.lanes)
        if step.name == "position":
            element, start = self.type(index).element, self.starts[name]
            if step.access == "fixed":
                return start.resize(element).splat(self.lanes)
            stride = code.integer(f"{name}.column")
            return code.lane_numbers(self.type(index)) * stride.resize(element) + (start + column * stride).resize(
                element
            )
        if step.access == "fixed":
            return elements.load(code, step.dtype, self.starts[name].convert("inttoptr", "ptr")).splat(self.lanes)
        place = self.place(name, step.access, column)
        if self.program.is_chained and step.name == "load" and step.access == "unit" and mask is None:
            code.prefetch(place + self.ahead(name))
        return elements.load(code, step.dtype, place, self.lanes, mask)

    def value(self, index: int, known: dict[int, Val], column: Any = None, mask: Val | None = None) -> Val:
        if index not in known:
            step = self.steps[index]
            if index in self.kept:
                known[index] = self.code.load(self.type(index), self.kept[index] + column * self.type(index).itemsize)
            elif step.name in SOURCES:
                known[index] = self.source(index, column, mask)
            else:
                operands = [self.value(operand, known, column, mask) for operand in step.operands]
                known[index] = operations.apply(step.name, operands, self.steps[step.operands[-1]].dtype, step.dtype)
        return known[index]

    def combine(self, index: int, total: Val, value: Val) -> Val:
        step = self.steps[index]
        return operations.apply(operations.COMBINERS[step.name], [total, value], step.dtype, step.dtype)

    def identity(self, index: int) -> Val:
        return self.code.value(operations.identity(self.steps[index].name, self.steps[index].dtype), self.type(index))

    def begin_pass(self, number: int) -> None:
        for index in range(len(self.steps)):
            if not self.varies[index] and self.passes[index] == number:
                self.value(index, self.row_values)

    def elements(self, number: int, terms: list[int], column: Val, mask: Val | None) -> dict[int, Val]:
        """One vector of pass `number`. All loads come before any store, so a store may replace what was read."""
        known = dict(self.row_values)
        stores = [
            (j, i, a) for j, (i, a) in enumerate(self.program.stores) if a != "reduced" and self.passes[i] == number
        ]
        for index in terms + [i for _, i, _ in stores]:
            self.value(index, known, column, mask)
        for j, index, access in stores:
            place = self.place(f"y{j}", access, column)
            if access == "unit" and mask is None:
                self.code.prefetch(place + self.ahead(f"y{j}"), to_write=True)  # Another core may hold the line.
            elements.store(self.code, self.steps[index].dtype, place, known[index], mask)
        return known

    def along_row(self, width: Val) -> None:
        code, last = self.code, max(self.passes)
        for number in range(last + 1):
            self.begin_pass(number)
            totals = {i: code.variable(self.identity(i)) for i in self.reductions if self.passes[i] == number + 1}
            if not totals and all(a == "reduced" or self.passes[i] != number for i, a in self.program.stores):
                continue
            terms, keeping = [self.steps[i].operands[0] for i in totals], {}
            for column, mask in code.vectors(width, self.lanes):
                known = self.elements(number, terms, column, mask)
                for index, total in totals.items():
                    combined = self.combine(index, total.value, known[self.steps[index].operands[0]])
                    total.value = combined if mask is None else code.select(mask, combined, total.value)
                for index in self.worth_keeping(number, known):
                    if index not in keeping:
                        keeping[index] = code.stack((MAX_KEPT_ROW + self.lanes) * self.type(index).itemsize)
                    code.store(keeping[index] + column * self.type(index).itemsize, known[index])
            self.kept |= keeping
            for index, total in totals.items():
                self.row_values[index] = self.across_lanes(index, total.value)
        for j, (index, access) in enumerate(self.program.stores):
            if access == "reduced":
                address = self.starts[f"y{j}"].convert("inttoptr", "ptr")
                elements.store(code, self.steps[index].dtype, address, self.row_values[index].lane(0))

    def worth_keeping(self, number: int, known: dict[int, Val]) -> list[int]:
        if not self.program.keeps_rows:
            return []
        later = [i for i, varies in enumerate(self.varies) if varies and self.passes[i] > number]
        reread = dict.fromkeys(j for i in later for j in self.steps[i].operands if j in known and j not in self.kept)
        return [j for j in reread if self.varies[j] and self.steps[j].name in COSTLY][:2]

    def across_lanes(self, index: int, total: Val) -> Val:
        while (half := total.type.lanes // 2) > 0:
            total = self.combine(index, total.shuffle(total, range(half)), total.shuffle(total, range(half, 2 * half)))
        return total.shuffle(total, [0] * self.lanes)

    def rows(self, corners: dict[str, Val], first: Val, end: Val) -> Iterator[None]:
        for row in self.code.range(first, end):
            self.starts = {name: corner + row * self.code.integer(f"{name}.row") for name, corner in corners.items()}
            yield

    def down_columns(self, rows: Callable[[], Iterator[None]], width: Val, results: dict[str, Val]) -> None:
        code, types = self.code, {index: self.steps[index].dtype for index in self.reductions}
        totals = {index: code.stack((MAX_COLUMN_BLOCK + self.lanes) * types[index].itemsize) for index in types}

        def at(index: int, column: Val) -> Val:
            return totals[index] + column * types[index].itemsize

        for column in code.range(0, width, self.lanes):
            for index, dtype in types.items():
                elements.store(code, dtype, at(index, column), self.identity(index))
        for _ in rows():
            self.begin_pass(0)
            for column, mask in code.vectors(width, self.lanes):
                known = self.elements(0, [self.steps[index].operands[0] for index in totals], column, mask)
                for index, dtype in types.items():
                    total = elements.load(code, dtype, at(index, column), self.lanes)
                    total = self.combine(index, total, known[self.steps[index].operands[0]])
                    elements.store(code, dtype, at(index, column), total)
        self.starts = results
        for column, mask in code.vectors(width, self.lanes):
            for name, index in self.reduced.items():
                total = elements.load(code, types[index], at(index, column), self.lanes)
                elements.store(code, types[index], self.place(name, self.program.totals_access, column), total, mask)

    def down_narrow_columns(self, rows: Callable[[], Iterator[None]], width: Val, results: dict[str, Val]) -> None:
        code, terms = self.code, [self.steps[index].operands[0] for index in self.reductions]
        for column, mask in code.vectors(width, self.lanes):
            totals = {index: code.variable(self.identity(index)) for index in self.reductions}
            for _ in rows():
                self.row_values = {}
                self.begin_pass(0)
                known = self.elements(0, terms, column, mask)
                for (index, total), term in zip(totals.items(), terms):
                    total.value = self.combine(index, total.value, known[term])
            self.starts = results
            for name, index in self.reduced.items():
                place = self.place(name, self.program.totals_access, column)
                elements.store(code, self.steps[index].dtype, place, totals[index].value, mask)

    def build(self) -> Builder:
        code, down = self.code, self.program.reduces == "columns"
        rows, columns, row_block, column_block = code.integers("rows columns row_block column_block")
        sizes = [code.integer(f"outer{axis}") for axis in range(1, self.program.outer)]
        for unit in code.units():
            outer, block_row, block_column = code.split(unit, *code.integers("row_blocks column_blocks"))
            indices = code.split(outer, *sizes)[: self.program.outer]
            first_row, first_column = block_row * row_block, block_column * column_block
            width, corners = code.min(column_block, columns - first_column), {}
            for name in self.names:
                if name in self.strips:
                    corners[name] = (
                        code.parameters[3].convert("ptrtoint", "i64")
                        + STRIP_AT
                        - first_row * code.integer(f"{name}.row")
                    )
                    continue
                corner = code.integer(name)
                for axis, index in enumerate(indices):
                    corner += index * code.integer(f"{name}.outer{axis}")
                # Along the reduced axis, a result has one place for each block.
                column = block_column if name in self.reduced and not down else first_column
                corners[name] = corner + column * code.integer(f"{name}.column")
            each_row = functools.partial(self.rows, corners, first_row, code.min(first_row + row_block, rows))
            if down:
                results = {name: corners[name] + block_row * code.integer(f"{name}.row") for name in self.reduced}
                (self.down_narrow_columns if self.program.is_narrow else self.down_columns)(each_row, width, results)
            else:
                for _ in each_row():
                    self.along_row(width)
        return code


@generated
def loop(program: Program) -> Builder:
    return _Loop(program).build()


def cost(program: Program) -> int:
    """Roughly the instructions for each vector."""
    return (
        sum(12 if s.name in COSTLY or s.access == "strided" else 1 + (s.dtype is dtypes.float64) for s in program.steps)
        + 2
    )
