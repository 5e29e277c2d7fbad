"""Stages that choose, reorder and join rows or columns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from proa._lib.workers.readers import chunks
from proa.compat.mindspore.dataset import config
from proa.compat.mindspore.dataset._engine import (
    Block,
    Job,
    Stage,
    Streamed,
    Walk,
    distinct,
    places,
    values_of,
)


class Shuffled(Stage):
    """Draws each row from a buffer that the input refills."""

    shuffles = True

    def __init__(self, stage: Stage, buffer_size: int) -> None:
        super().__init__(stage)
        self.buffer_size = buffer_size

    def tickets(self, walk: Walk) -> Iterator[Any]:
        generator = walk.generator(self)
        yield from shuffled(super().tickets(walk), self.buffer_size, generator)


def shuffled(coming: Iterator[Any], size: int, generator: np.random.Generator) -> Iterator[Any]:
    buffer = list(itertools.islice(coming, size))
    for arrivals in chunks(coming, 64, False):
        for place, ticket in zip(generator.integers(len(buffer), size=len(arrivals)).tolist(), arrivals):
            yield buffer[place]
            buffer[place] = ticket
    yield from map(buffer.__getitem__, generator.permutation(len(buffer)).tolist())


class Repeated(Stage):
    def __init__(self, stage: Stage, times: int) -> None:
        super().__init__(stage)
        self.repeats = times

    def size(self) -> int:
        return super().size() * abs(self.repeats)

    def tickets(self, walk: Walk) -> Iterator[Any]:
        for _ in itertools.count() if self.repeats < 0 else range(self.repeats):
            coming = super().tickets(walk)
            if not (first := list(itertools.islice(coming, 1))):
                return
            yield from itertools.chain(first, coming)

    def postponed(self, is_batched: bool, read: frozenset[str]) -> list[tuple[Stage, str, list[Any]]]:
        return self.inputs[0].postponed(is_batched, read)


class Sliced(Stage):
    def __init__(self, stage: Stage, start: int, stop: int | None) -> None:
        super().__init__(stage)
        self.start, self.stop = start, stop

    def size(self) -> int:
        if self.stop is not None and any(stage.repeats < 0 for stage in self.all()):
            return self.stop
        return len(range(super().size())[self.start : self.stop])

    def tickets(self, walk: Walk) -> Iterator[Any]:
        return itertools.islice(super().tickets(walk), self.start, self.stop)


class Part(Stage):
    """One part of a split. It has the same rows in each epoch, however its input is shuffled."""

    def __init__(self, stage: Stage, chosen: np.ndarray) -> None:
        super().__init__(stage)
        self.chosen, self.seed = chosen, config.get_seed()

    def size(self) -> int:
        return len(self.chosen)

    def tickets(self, walk: Walk) -> Iterator[Any]:
        every = list(super().tickets(Walk(self, self.seed)))
        shuffles = any(stage.shuffles for stage in self.all())
        return map(every.__getitem__, walk.generator(self).permutation(self.chosen) if shuffles else self.chosen)


class Filtered(Streamed):
    def __init__(self, stage: Stage, predicate: Callable[..., Any], columns: list[str]) -> None:
        super().__init__(stage)
        self.predicate, self.columns = predicate, columns

    def tickets(self, walk: Walk) -> Iterator[Any]:
        read = places("filter", self.columns or self.names(), self.names())
        return (row for row in walk.rows(self.inputs[0]) if self.predicate(*[row[place] for place in read]))


class Projected(Stage):
    def __init__(self, stage: Stage, columns: list[str]) -> None:
        super().__init__(stage)
        self.columns = distinct("project", columns)

    def names(self) -> list[str]:
        return self.columns

    def job(self, tickets: list[Any], walk: Walk) -> Job:
        return walk.deferred(self, places("project", self.columns, super().names()), [super().job(tickets, walk)])

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        return [blocks[0][place] for place in detail]


class Renamed(Stage):
    def __init__(self, stage: Stage, old: list[str], new: list[str]) -> None:
        super().__init__(stage)
        if len(old) != len(new):
            raise ValueError(f"rename: {old} and {new} must be equally many.")
        self.new = dict(zip(old, new))

    def names(self) -> list[str]:
        places("rename", list(self.new), names := super().names())
        return distinct("rename", [self.new.get(name, name) for name in names])


class Zipped(Stage):
    def names(self) -> list[str]:
        return distinct("zip", [name for stage in self.inputs for name in stage.names()])

    def size(self) -> int:
        return min(stage.size() for stage in self.inputs)

    def tickets(self, walk: Walk) -> Iterator[Any]:
        return zip(*[stage.tickets(walk) for stage in self.inputs])

    def job(self, tickets: list[Any], walk: Walk) -> Job:
        return walk.deferred(self, None, [stage.job(list(own), walk) for stage, own in zip(self.inputs, zip(*tickets))])

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        return [column for block in blocks for column in block]


class Joined(Stage):
    """The rows of each input in turn, or those that `sampler` picks from them all."""

    sampler: Any = None

    def names(self) -> list[str]:
        first, *others = [stage.names() for stage in self.inputs]
        if different := [names for names in others if names != first]:
            raise RuntimeError(f"concat: the datasets must have the same columns, got {first} and {different[0]}.")
        return first

    def size(self) -> int:
        total = sum(stage.size() for stage in self.inputs)
        return total if self.sampler is None else self.sampler._size(total)

    def tickets(self, walk: Walk) -> Iterator[Any]:
        coming = ((place, ticket) for place, stage in enumerate(self.inputs) for ticket in stage.tickets(walk))
        if self.sampler is None:
            return coming
        every = list(coming)
        return map(every.__getitem__, self.sampler._order(len(every), self, walk))

    def job(self, tickets: list[Any], walk: Walk) -> Job:
        runs = itertools.groupby(tickets, lambda ticket: ticket[0])
        return walk.deferred(self, None, [self.inputs[at].job([own for _, own in run], walk) for at, run in runs])

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        return [[value for part in parts for value in values_of(part)] for parts in zip(*blocks)]
