"""What the lowering of each op works with."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from proa._engine.backends.cpu.commands import Command, Launch, Storage, View
from proa._engine.backends.cpu.executor import SKIP_IF_SET, SKIP_IF_ZERO
from proa._engine.backends.cpu.lowering import loops
from proa._engine.backends.cpu.lowering.tables import Tables
from proa._engine.backends.rules import Rules
from proa._engine.ir.dtypes import DType, float32
from proa._engine.ir.graph import Site
from proa._engine.ir.spec import Shape, Spec, dense_strides
from proa._engine.ir.symbols import assume, is_none, largest, less, maximum, minimum, varies

# A kernel's rule is `(context, op, *input views) -> output views`. It is never called for empty outputs.
RULES = Rules()
lowers = RULES.lowers


class Context:
    """The commands so far. In the body of a loop, `outer` is the context around it."""

    def __init__(self, *, whole: bool, outer: Context | None = None) -> None:
        self.whole, self.outer = whole, outer
        self.commands: list[Command] = []
        self.tables: Tables = Tables() if outer is None else outer.tables
        self.name = ""
        self.site: Site | None = None
        self.checks = 0
        self.spare: Collection[int] = ()  # the inputs that nothing else holds
        self.extensible: set[int | None] = set()  # the inputs that may be appended to in place
        self.extended: list[Storage] = []
        self.invariant: set[Storage] = set()  # what no turn of the loop changes
        self.shared: set[Storage] = set()  # the right-hand sides of many products
        self.mostly_zero = False  # whether the output's gradient is, in the gradient of a convolution being lowered
        self.sums_columns = False  # whether the loop that may follow the product being lowered does
        self.packed: dict[Any, View] = {}
        self.chain: loops.Chain | None = None  # the product just launched, if a loop may follow it

    def launch(self, launch: Launch, part: str = "") -> Launch:
        launch.name, launch.site = f"{self.name}: {part}" if part else self.name, self.site
        self.commands.append(launch)
        return launch

    def attempt(self, first: Callable[[], None], flag: View, instead: Callable[[], None]) -> None:
        """Emit two ways to one result. Once the int64 `flag` is set, a run leaves the first and takes the second."""
        packed = self.packed
        for emit, guard in ((first, SKIP_IF_SET), (instead, SKIP_IF_ZERO)):
            start, self.packed = len(self.commands), dict(packed)  # What one packs may not exist afterwards.
            emit()
            for launch in self.commands[start:]:
                assert isinstance(launch, Launch) and not launch.guard
                launch.guard, launch.arguments = guard, launch.arguments | {"flag": flag}
        self.packed, self.chain = packed, None

    def parts(self, total: int, count: int) -> Iterator[tuple[int, int]]:
        """The start and size of `count` even parts. If that varies, a run skips what is emitted for a part too many."""
        capacity = 2 * largest(count) if varies(count) else count
        capacity = capacity if varies(total) else min(capacity, total)
        assume(less(count, capacity + 1))
        for index in range(capacity):
            first, start = total * index // count, len(self.commands)
            size = total * (index + 1) // count - first
            yield first, maximum(size, 1)
            is_due = less(index, count) * less(0, size)
            for launch in self.commands[start:] if varies(is_due) or not is_due else ():
                assert isinstance(launch, Launch)
                launch.units, launch.tasks = launch.units * is_due, launch.tasks * is_due

    def empty(self, shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None) -> View:
        shape = tuple(shape)
        strides = dense_strides(shape, range(len(shape)) if order is None else order)
        return View(Storage(math.prod(shape) * dtype.itemsize), dtype, shape, strides)

    def result(self, spec: Spec) -> View:
        return View.dense(Storage(spec.nbytes), spec)

    def copy(self, target: View, source: View, *, add: bool = False) -> None:
        """Put or add `source`, broadcast, into `target`."""
        loops.copy(self, target, source.broadcast(target.shape), add=add)

    def fill(self, target: View, number: float) -> None:
        self.copy(target, View.uniform(number, target.dtype, ()))

    def copied(self, view: View, order: Sequence[int] | None = None) -> View:
        """A dense copy. It costs nothing if `view` has that layout and is not needed afterwards."""
        target = self.empty(view.shape, view.dtype, order)
        self.copy(target, view)
        return target

    def dense(self, view: View, order: Shape | None = None) -> View:
        """`view` itself if it is dense in `order`, by default row-major; else a copy that is."""
        axes = range(len(view.shape)) if order is None else order
        if view.is_dense(axes):
            return view.restrided(view.shape, dense_strides(view.shape, axes))
        return self.copied(view, order)

    def stored(self, view: View) -> View:
        """`view` in memory, with any strides."""
        return view if view.is_stored else self.copied(_distinct(view)).broadcast(view.shape)

    def widened(self, view: View) -> View:
        """`view` itself, or if it holds 16-bit floats a float32 copy whose axes lie in the same order."""
        if not view.dtype.is_half:
            return view
        source = _distinct(view)
        target = self.empty(source.shape, float32, source.order)
        self.copy(target, source)
        return target.broadcast(view.shape)


def _distinct(view: View) -> View:
    """`view` without the repeats of its broadcast axes."""
    sizes = [minimum(size, 1) if is_none(stride) else size for size, stride in zip(view.shape, view.strides)]
    return view.restrided(sizes, view.strides)
