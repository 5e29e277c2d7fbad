"""Fits views to the loop kernel's outer axes, rows and columns, and cuts the work into blocks."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen.jit import Kernel
from proa._engine.backends.cpu.commands import POSITIONS, Launch, View
from proa._engine.backends.cpu.kernels import loops
from proa._engine.backends.cpu.kernels.loops import Program, Step
from proa._engine.backends.cpu.kernels.tiles import MAX_DEPTH_BLOCK, STRIP
from proa._engine.compiler.fusion import is_long_row
from proa._engine.ir.spec import Shape
from proa._engine.ir.symbols import (
    alike,
    all_alike,
    always,
    assume,
    ceil_div,
    equal,
    is_none,
    is_several,
    largest,
    less,
    maximum,
    minimum,
    select,
    varies,
)

if TYPE_CHECKING:
    from proa._engine.backends.cpu.lowering.context import Context

ROW_CHUNK = 8192  # of a long row. Like STRIP for columns, it fixes the order of a sum on every machine.
NARROW, _MANY_ROWS = 56, 1024  # These too fix the order of sums.
_FEW_COLUMNS = 32
_BLOCK = 16384  # elements
_WORTH_SHARING = 150_000  # elements times instructions

Run = list[int]  # axes that every operand steps through evenly, outermost first


class Chain(NamedTuple):
    """A product whose result a loop may follow strip by strip: the result's axes in the product's three roles."""

    launch: Launch
    batch: Run
    rows: Run
    column: int
    column_block: int
    is_private: bool = False  # nothing but the loop reads the result


class Nest(NamedTuple):
    """Steps over `shape`. `inputs` holds each source's view, broadcast; a reduced store has size 1 on `axes`."""

    shape: Shape
    order: Sequence[int]
    steps: list[Step]
    inputs: dict[int, View]
    stores: list[tuple[int, View]]
    axes: Shape = ()


def tasks_for(units: int, work: int) -> int:
    return tasks_worth(units, work // (_WORTH_SHARING // 2), 8)


def tasks_worth(units: int, shares: int, most: int) -> int:
    """For work that is worth so many `shares` of a thread: equally many tasks for each, and at `most` so many."""
    threads = maximum(minimum(shares, host.thread_count()), 1)
    return minimum(
        maximum(units, 1), threads * minimum(maximum(shares // threads, 1), most if host.thread_count() > 1 else 1)
    )


def copy(context: Context, target: View, source: View, *, add: bool) -> None:
    if is_none(target.size):
        return
    steps, inputs = [Step("load", source.dtype)], {0: source}
    if add:
        steps, inputs = [*steps, *steps, Step("add", source.dtype, (0, 1))], {0: target, 1: source}
    elif source.dtype is not target.dtype:
        steps.append(Step("cast", target.dtype, (0,)))
    launch = emit(context, Nest(target.shape, target.order, steps, inputs, [(len(steps) - 1, target)]), part="copy")
    launch.is_copy = len(steps) == 1


def reduce(context: Context, axis: int, *reductions: tuple[str, View, View]) -> None:
    """For each (reduction, source, target), reduce the dense, row-major source along `axis`. Sources share a shape."""
    shape = reductions[0][1].shape
    assert is_several(shape[axis]), "a loop tells what it reduces from the sizes of the axes"
    nest = Nest(shape, range(len(shape)), [], {}, [], (axis,))
    for name, source, target in reductions:
        load = len(nest.steps)
        nest.steps.extend([Step("load", source.dtype), Step(name, source.dtype, (load,))])
        nest.inputs[load] = source
        nest.stores.append((load + 1, target))
    emit(context, nest, part="partial results")


def add_up(context: Context, partials: View, target: View) -> None:
    """Sum the dense `partials` [part, ...] into `target`."""
    reduce(context, 0, ("sum", partials, target.restrided([1, *target.shape], [0, *target.strides])))


def _runs(axes: Sequence[int], shape: Shape, views: Sequence[View]) -> list[Run]:
    runs: list[Run] = []
    for axis in axes:
        if runs and all(alike(view.strides[runs[-1][-1]], view.strides[axis] * shape[axis]) for view in views):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _arrange(nest: Nest, views: list[View]) -> tuple[str, list[Run], Run, Run]:
    """The kind of reduction, the outer runs, the rows and the columns."""
    axes = [axis for axis in nest.order if is_several(nest.shape[axis])]
    reduced = [axis for axis in axes if axis in nest.axes]
    if not reduced:
        runs: list[Run] = [[], [], *_runs(axes, nest.shape, views)]
        return "", runs[2:-2], runs[-2], runs[-1]
    before = _runs(axes[: axes.index(reduced[0])], nest.shape, views)
    after = _runs(axes[axes.index(reduced[-1]) + 1 :], nest.shape, views)
    if after:
        return "columns", before + after[:-1], reduced, after[-1]
    return "rows", before[:-1], before[-1] if before else [], reduced


def _follows(chain: Chain, nest: Nest, views: list[View]) -> tuple[str, list[Run], Run, Run] | None:
    """The arrangement in which the loop's blocks are the product's strips, if the sums keep their order."""
    rows = [axis for axis in chain.rows if is_several(nest.shape[axis])]
    reduced, columns = (
        [axis for axis in nest.order if axis in nest.axes and is_several(nest.shape[axis])],
        nest.shape[chain.column],
    )
    if len(_runs(rows, nest.shape, views)) > 1 or not is_several(columns):
        return None
    if not reduced and len(nest.stores) > 2:  # An optimizer's state stays with one core only in a loop of its own.
        return None
    outer = [[axis] for axis in chain.batch]
    if not reduced:
        return "", outer, rows, [chain.column]
    if reduced == rows and assume(less(chain.column_block, loops.MAX_COLUMN_BLOCK + 1)):
        return "columns", outer, rows, [chain.column]
    if reduced == [chain.column] and assume(less(columns, chain.column_block + 1)):
        return "rows", outer, rows, reduced
    return None


def _blocks(reduces: str, outer: int, rows: int, columns: int) -> tuple[int, int]:
    total = outer * rows * columns
    size = minimum(_BLOCK, maximum(1024, total // (2 * host.thread_count()) // 64 * 64))
    if reduces == "columns":
        few = maximum(256, size // STRIP // 64 * 64)
        return STRIP, minimum(loops.MAX_COLUMN_BLOCK, select(less(8 * STRIP, rows), columns, few))
    if reduces == "rows":
        column_block = ROW_CHUNK if is_long_row(outer * rows, columns) else columns
    else:
        column_block = minimum(columns, size)
    return maximum(1, size // column_block), column_block


def _is_reduced(view: View, shape: Shape) -> bool:
    return any(is_several(size) and not is_several(own) for size, own in zip(shape, view.shape))


def _folds(width: int, outermost: int, rows: int, *, is_summed: bool) -> bool:
    """For a sum, each answer is guarded. Otherwise it goes by the sizes so far."""
    if (width > NARROW if is_summed else varies(width) or width > NARROW) or not width % 16:
        return False
    fold = 16 // math.gcd(width, 16)
    rest = rows % fold
    if is_summed:  # The batch seldom changes, while the pixels of each level of a pyramid would make a guard fail.
        return bool(less(_MANY_ROWS - 1, rows) * equal(outermost % fold, 0))
    # Few samples are often even by chance.
    return largest(rows) >= _MANY_ROWS and (is_none(rest) or (always(equal(rows % 32, 0)) and alike(rest, 0)))


def _folded(context: Context, nest: Nest, chain: Chain | None) -> Launch | None:
    """Launch a loop over many narrow rows as one over fewer rows that fill whole vectors, if its shape allows.

    That changes the order of a sum down the columns, so for those nothing but the shape may decide.
    """
    *axes, column = [axis for axis in nest.order if is_several(nest.shape[axis])] or [0]
    is_summed = [axis for axis in nest.order if axis in nest.axes and is_several(nest.shape[axis])]
    rows = math.prod([nest.shape[axis] for axis in axes])
    if (
        not axes
        or is_summed not in ([], axes)
        or not _folds(nest.shape[column], nest.shape[axes[0]], rows, is_summed=bool(is_summed))
    ):
        return None
    width = int(nest.shape[column])
    fold = 16 // math.gcd(width, 16)

    def is_dense(view: View) -> bool:
        return view.is_dense([*axes, column])

    def is_one_row(view: View) -> bool:
        return all(is_none(view.strides[axis]) for axis in axes)

    results = [view for _, view in nest.stores if not _is_reduced(view, nest.shape)]
    views = [*nest.inputs.values(), *results]
    if not all(map(is_dense, results)) or not (is_summed or all(is_dense(view) or is_one_row(view) for view in views)):
        assert not is_summed, "a fused result is dense"
        return None
    shape, start = (rows // fold, fold * width), len(context.commands)
    if chain and (chain.column_block < width or [axis for axis in chain.rows if is_several(nest.shape[axis])] != axes):
        chain = None
    wide = Nest(shape, (0, 1), nest.steps, {}, [], (0,) if is_summed else ())
    for index, view in nest.inputs.items():
        if is_one_row(view):
            if view.strides[column]:
                view = context.copied(view.restrided([fold, width], [0, view.strides[column]]))
                wide.inputs[index] = view.restrided(shape, [0, 1])
            else:
                wide.inputs[index] = view.restrided(shape, [0, 0])
        else:
            chain = chain if is_dense(view) else None
            wide.inputs[index] = (view if is_dense(view) else context.copied(view, nest.order)).restrided(
                shape, [shape[1], 1]
            )
    sums = []
    for index, view in nest.stores:
        if not _is_reduced(view, nest.shape):
            wide.stores.append((index, view.restrided(shape, [shape[1], 1])))
        else:
            partial = context.empty([fold, width], view.dtype)
            wide.stores.append((index, partial.restrided([1, shape[1]], [0, 1])))
            sums.append((nest.steps[index].name, partial, view.restrided([1, width], [0, view.strides[column]])))
    if chain:
        context.commands.append(context.commands.pop(start - 1))  # The product now waits for the widened rows.
        chain = Chain(chain.launch, [], [0], 1, shape[1])
    launch = _emit(context, wide, chain, "", STRIP // fold)
    if sums:
        reduce(context, 0, *sums)
    return launch


def emit(context: Context, nest: Nest, chain: Chain | None = None, part: str = "") -> Launch:
    """Launch the loop, and what its partial results need. With `chain`, let that product run it if it can."""
    return (None if part else _folded(context, nest, chain)) or _emit(context, nest, chain, part, STRIP)


def _emit(context: Context, nest: Nest, chain: Chain | None, part: str, strip: int) -> Launch:
    shape, inputs = nest.shape, dict(nest.inputs)
    reduced_run = [axis for axis in nest.order if axis in nest.axes and is_several(shape[axis])]
    for index, view in inputs.items() if len(reduced_run) > 1 else ():
        if len(_runs(reduced_run, shape, [view])) > 1:  # A sum runs over one evenly spaced stretch.
            inputs[index], chain = context.copied(view, nest.order), None
    stores = [(index, view.broadcast(shape), _is_reduced(view, shape)) for index, view in nest.stores]
    views = [*inputs.values(), *(view for _, view, _ in stores)]
    followed = _follows(chain, nest, views) if chain else None
    reduces, outer, row_run, column_run = followed or _arrange(nest, views)

    def length(run: Run) -> int:
        return math.prod([shape[axis] for axis in run])

    sizes, rows, columns = [length(run) for run in outer], length(row_run), length(column_run)
    if followed and chain:
        assert reduces != "columns" or chain.launch.arguments["strip"] == STRIP
        row_block, column_block = strip * chain.launch.arguments["strip"] // STRIP, chain.column_block
    else:
        row_block, column_block = _blocks(reduces, math.prod(sizes), rows, columns)
        row_block = strip if reduces == "columns" else row_block
    row_blocks, column_blocks = ceil_div(rows, row_block), ceil_div(columns, column_block)
    arguments: dict[str, Any] = {f"outer{axis}": size for axis, size in enumerate(sizes)}
    arguments |= {"rows": rows, "row_block": row_block, "row_blocks": row_blocks}
    arguments |= {"columns": columns, "column_block": column_block, "column_blocks": column_blocks}
    arguments["rows_ahead"] = (
        less(column_block, columns) * less(1, row_block) * ceil_div(loops.AHEAD // 4, column_block)
    )

    stepping = operator.itemgetter(*[run[-1] if run else -1 for run in [*outer, row_run, column_run]])

    def bind(name: str, view: View, strides: Sequence[int] = ()) -> str:
        strides = strides or stepping((*view.strides, 0))
        scale = view.dtype.itemsize if view.is_stored else 1
        arguments[name] = view
        for word, stride in zip(_stride_names(name, len(outer)), strides):
            arguments[word] = stride * scale
        if not is_several(columns) or alike(strides[-1], 1):
            return "unit"
        return "fixed" if is_none(strides[-1]) else "strided"

    steps = list(nest.steps)
    if followed and chain and chain.is_private:
        for index, pitch in _keep_in_scratch(context, chain, inputs).items():
            arguments[f"x{index}.row"] = pitch
            steps[index] = Step("strip", inputs.pop(index).dtype, (), "unit")
    for index, view in inputs.items():
        if view.is_stored or view.source is POSITIONS:
            steps[index] = Step("load" if view.is_stored else "position", view.dtype, (), bind(f"x{index}", view))
        else:
            steps[index], arguments[f"x{index}"] = Step("number", view.dtype), view

    chunks = {"": 1, "rows": 1 if followed or column_block is columns else column_blocks, "columns": row_blocks}[
        reduces
    ]
    # One partial result is added up to the same bits, so only rows that are far from needing more are guarded.
    if reduces == "columns" and 4 * largest(rows) <= row_block and assume(less(rows, row_block + 1)):
        chunks = 1
    accesses, partials, totals_access = [], [], "unit"
    for j, (index, view, is_reduced) in enumerate(stores):
        if is_reduced and is_several(chunks):
            last = [chunks, columns] if reduces == "columns" else [rows, chunks]
            partial = context.empty([*sizes, *last], view.dtype)
            bind(f"y{j}", partial, partial.strides)
            kept = [1, columns] if reduces == "columns" else [rows, 1]
            strides = stepping((*view.strides, 0))
            partials.append((steps[index].name, partial, view.restrided([*sizes, *kept], strides)))
            accesses.append((index, "reduced"))
        else:
            access = bind(f"y{j}", view)
            accesses.append((index, "reduced" if is_reduced else access))
            if is_reduced and reduces == "columns" and access != "unit":
                totals_access = access

    program = Program(
        tuple(steps),
        tuple(accesses),
        reduces,
        len(outer),
        reduces == "rows" and assume(less(columns, loops.MAX_KEPT_ROW + 1)),
        totals_access,
        followed is not None,
        reduces == "columns" and largest(columns) <= _FEW_COLUMNS,
    )
    units = math.prod(sizes) * row_blocks * column_blocks
    kernel, cost, replacing = _facts(program, host.target())
    launch = Launch(kernel, units, tasks_for(units, math.prod(sizes) * rows * maximum(columns, 16) * cost), arguments)
    written = [stores[j][1] for j in replacing]
    if largest(rows) > 64 and largest(columns) < 16 and len(steps) > 1:
        written = []  # A row's masked store would stall the next row's load, which lies under the same vector.
    launch.in_place = [
        (w, r) for w in written for r in inputs.values() if r.is_stored and all_alike(r.strides, w.strides)
    ]
    if followed and chain:
        chain.launch.chained = launch
        chain.launch.name += " + " + context.name
        chain.launch.arguments |= {"then": launch.kernel, "then_at": len(chain.launch.kernel.arguments)}
    else:
        context.launch(launch, part)
    if partials:
        reduce(context, len(outer) + (reduces == "rows"), *partials)
    return launch


@functools.cache
def _stride_names(name: str, outer: int) -> list[str]:
    return [*(f"{name}.outer{axis}" for axis in range(outer)), f"{name}.row", f"{name}.column"]


def _keep_in_scratch(context: Context, chain: Chain, inputs: dict[int, View]) -> dict[int, int]:
    """Have the product write each strip to its thread's scratch. Gives a row's bytes for each step that reads it."""
    product = chain.launch.arguments
    if "private" not in product:
        return {}
    depth, block = product["depth"], product["depth_block"]
    if (varies(depth) and 4 * largest(depth) > MAX_DEPTH_BLOCK) or not assume(less(depth, block + 1)):
        return {}
    result = product["c"]
    # An odd count of cache lines puts successive rows in different sets.
    pitch = ceil_div(chain.column_block * result.dtype.itemsize, 64) // 2 * 128 + 64
    product |= {"private": 1, "c": 0, "c_rows": context.tables.of_runs((((STRIP, pitch),), 1))}
    return {index: pitch for index, view in inputs.items() if view.source is result.source}


@functools.cache
def _facts(program: Program, target: host.Target) -> tuple[Kernel, int, list[int]]:
    """Its kernel, its cost, and the stores that may replace what they were computed from.

    One may not if a later pass over the row reads that again.
    """
    passes = program.passes()
    stored = {j: passes[index] for j, (index, access) in enumerate(program.stores) if access != "reduced"}
    last = max([max(passes) - 1, *stored.values()]) if program.reduces == "rows" else 0
    return loops.loop(program), loops.cost(program), [j for j, number in stored.items() if number >= last]
