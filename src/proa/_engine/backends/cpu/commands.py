"""What lowering turns a graph into: kernel launches on strided views of storage."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from proa._engine.backends.cpu.codegen.jit import Kernel
from proa._engine.ir.dtypes import DType
from proa._engine.ir.graph import Number, Op, Site
from proa._engine.ir.spec import Shape, Spec
from proa._engine.ir.symbols import alike, is_none, is_several, largest


class Storage:
    """A block of bytes. `input` is its place among the inputs, if it is one. It may continue one that it `extends`."""

    __slots__ = ("nbytes", "input", "extends")

    def __init__(self, nbytes: int, input: int | None = None, extends: Storage | None = None) -> None:
        self.nbytes, self.input, self.extends = nbytes, input, extends


class Entry:
    """A word of the run-time table: the graph's input number `input`, a loop counter, or a fixed `index`."""

    __slots__ = ("input", "index")

    def __init__(self, input: int | None = None, index: int | None = None) -> None:
        self.input, self.index = input, index


class Positions:
    """The source of a view whose elements are their own offsets."""


POSITIONS = Positions()


class View(NamedTuple):
    """Elements at `offset + sum(index * stride) + sum(entry * factor)`, all counted in elements.

    The source is a `Storage`, or takes no memory: a number, an `Entry` that holds one, or `POSITIONS`.
    """

    source: Storage | Entry | Positions | Number
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    shifts: tuple[tuple[Entry, int], ...] = ()

    @classmethod
    def dense(cls, storage: Storage, spec: Spec) -> View:
        return new_view((storage, spec.dtype, spec.shape, spec.strides, 0, ()))

    @classmethod
    def uniform(cls, number: Number | Entry, dtype: DType, shape: Shape) -> View:
        return new_view((number, dtype, shape, (0,) * len(shape), 0, ()))

    @property
    def storage(self) -> Storage:
        assert isinstance(self.source, Storage)
        return self.source

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_stored(self) -> bool:
        return type(self.source) is Storage

    @property
    def is_whole(self) -> bool:
        """Whether it covers its storage exactly once."""
        if not self.is_stored or not is_none(self.offset) or self.shifts:
            return False
        return alike(self.size * self.dtype.itemsize, self.storage.nbytes) and self.is_dense(self.order)

    @property
    def order(self) -> Shape:
        """The axes as they lie in memory, outermost first."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(largest(self.strides[axis]))))

    def is_dense(self, order: Sequence[int]) -> bool:
        step = 1
        for axis in reversed(order):
            if is_several(self.shape[axis]) and not alike(self.strides[axis], step):
                return False
            step *= self.shape[axis]
        return self.is_stored

    def restrided(self, shape: Sequence[int], strides: Sequence[int], moved: int = 0) -> View:
        return new_view((self.source, self.dtype, tuple(shape), tuple(strides), self.offset + moved, self.shifts))

    def permuted(self, axes: Sequence[int]) -> View:
        return self.restrided([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def broadcast(self, shape: Shape) -> View:
        strides = [stride if is_several(size) else 0 for size, stride in zip(self.shape, self.strides)]
        return self.restrided(shape, [0] * (len(shape) - len(strides)) + strides)

    def sliced(self, axis: int, start: int | Entry, size: int, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = size, strides[axis] * step
        if isinstance(start, Entry):
            return self.restrided(shape, strides)._replace(shifts=(*self.shifts, (start, self.strides[axis])))
        return self.restrided(shape, strides, start * self.strides[axis])


new_view = functools.partial(tuple.__new__, View)  # from all six fields, without a call in Python


@dataclass(eq=False)
class Launch:
    """`kernel` over `units` of work, dealt out as `tasks`.

    An argument is a number, a `View` (its address, number or offset), an `Entry` or a NumPy table. A
    `chained` launch is run by this one, unit by unit, while its data is still in the cache.
    """

    kernel: Kernel
    units: int
    tasks: int
    arguments: dict[str, Any]
    flops: int = 0
    packing: Launch | None = None  # that would pack its argument "b" for good, were that an input which is kept
    in_place: list[tuple[View, View]] = field(default_factory=list)  # (written, read) pairs that may share memory
    is_copy: bool = False  # so that sharing memory leaves nothing to do
    can_fail: bool = False
    guard: int = 0  # when the executor skips it, going by the argument "flag"
    chained: Launch | None = None
    name: str = ""
    site: Site | None = None

    @functools.cached_property
    def view_names(self) -> list[str]:
        """The arguments that are views. Ask only once the launch is complete."""
        return [name for name, value in self.arguments.items() if type(value) is View]

    def own_views(self) -> list[View]:
        return [view for name in self.view_names if type((view := self.arguments[name])[0]) is Storage]

    def views(self) -> list[View]:
        return self.own_views() + (self.chained.own_views() if self.chained else [])


@dataclass(eq=False)
class Repeat:
    """`body`, with `counter` going from 0 to `count - 1`."""

    counter: Entry
    count: int
    body: list[Command]
    outer: list[View]  # what the body uses that must last through every turn
    can_fail = False

    def views(self) -> list[View]:
        return self.outer


@dataclass(eq=False)
class HostCall:
    """An op that has no kernel, run by its NumPy reference."""

    op: Op
    inputs: list[View]
    outputs: list[View]
    site: Site | None
    part: str = "whole"  # or, of an exchange that overlaps with kernels, "beginning" or "end"
    exchange: int = 0  # which pairs those two
    can_fail = True

    def views(self) -> list[View]:
        return self.inputs + self.outputs


Command = Launch | Repeat | HostCall


def flattened(commands: Sequence[Command]) -> Iterator[Command]:
    """Every command in order, with a loop standing both before and after its body."""
    for command in commands:
        yield command
        if isinstance(command, Repeat):
            yield from flattened(command.body)
            yield command
