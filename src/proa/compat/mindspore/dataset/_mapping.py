"""Stages that apply functions to rows, and that gather rows into batches."""

from __future__ import annotations

import bisect
import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._lib.data import rgb
from proa._lib.workers.arguments import batch_count, count
from proa.compat.mindspore.dataset import config
from proa.compat.mindspore.dataset._engine import (
    Block,
    Column,
    Counted,
    Job,
    Row,
    Stage,
    Streamed,
    Walk,
    block_of,
    cell,
    distinct,
    places,
    row_of,
    rows_of,
    values_of,
)
from proa.compat.mindspore.dataset._operation import Operation, chained, leaves

_SMALL_ROW = 16384  # elements; larger rows are quicker one at a time, while each is in the cache


class _Rewriting(Stage):
    """Replaces the columns `read` by `written`: in their places if they are as many, and else in front."""

    operation: str
    read: list[str]
    written: list[str]

    def _default_columns(self, names: list[str]) -> list[str]:
        return names

    def _places(self) -> list[int]:
        names = self.inputs[0].names()
        return places(self.operation, self.read or self._default_columns(names), names)

    def _written(self) -> list[str]:
        return self.written or [self.inputs[0].names()[place] for place in self._places()]

    def _merged(self, old: list[Any], new: list[Any]) -> list[Any]:
        read = self._places()
        if len(new) != len(read):
            return [*new, *(item for place, item in enumerate(old) if place not in read)]
        replaced = dict(zip(read, new))
        return [replaced.get(place, item) for place, item in enumerate(old)]

    _names: list[str] | None = None

    def names(self) -> list[str]:
        if self._names is None:
            self._names = distinct(self.operation, self._merged(super().names(), self._written()))
        return self._names


class Mapped(_Rewriting):
    operation = "map"

    def __init__(self, stage: Stage, functions: list[Any], read: list[str], written: list[str], workers: Any) -> None:
        super().__init__(stage)
        if not functions or not all(map(callable, functions)):
            raise TypeError(f"map: operations must be a function or a list of them, got {functions!r:.80}.")
        self.functions, self.read, self.written = functions, read, written
        parts = leaves(functions)
        self.is_foreign = not all(isinstance(part, Operation) for part in parts)
        self.draws = not all(map(_takes_stacks, functions))
        if self.is_foreign:
            self.workers = workers or 1
            self.stays_here = self.workers == 1
        elif any(part._is_slow for part in parts):
            self.workers = workers or config.get_num_parallel_workers()

    def prepare(self) -> None:
        if any(isinstance(part, Operation) and part._is_slow for part in leaves(self.functions)):
            rgb.prepare()

    def _default_columns(self, names: list[str]) -> list[str]:
        return names[:1]

    def job(self, tickets: list[Any], walk: Walk) -> Job:
        return walk.deferred(self, walk.left_out.get(id(self), 0), [super().job(tickets, walk)])

    def postponed(self, is_batched: bool, read: frozenset[str]) -> list[tuple[Stage, str, list[Any]]]:
        own = [self.inputs[0].names()[place] for place in self._places()]
        if own != self._written():
            return []
        may_wait = is_batched and len(own) == 1 and own[0] not in read
        last = list(itertools.takewhile(lambda f: may_wait and getattr(f, "_can_wait", False), self.functions[::-1]))
        deeper = self.inputs[0].postponed(is_batched, read if len(last) == len(self.functions) else read | {*own})
        return [(self, own[0], last[::-1]), *deeper] if last else deeper

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        columns, names = [blocks[0][place] for place in self._places()], self._written()
        waiting = self.functions[: len(self.functions) - detail]
        while waiting:
            if _takes_stacks(waiting[0]) and len(columns) == 1 and (stack := _small_stack(columns[0])) is not None:
                columns = [waiting.pop(0)._on_stack(stack)]
                continue
            # A row goes through all that cannot take stacks at once, since such functions may share state.
            end = 1 + max((at for at, function in enumerate(waiting) if not _takes_stacks(function)), default=0)
            functions, waiting = waiting[:end], waiting[end:]
            rows = (chained(functions, row) for row in rows_of(columns))
            columns = block_of(rows if waiting else (self._finished(row, names) for row in rows))
        if len(columns) != len(names):
            raise RuntimeError(f"map: the operation gave {len(columns)} values for the columns {names}.")
        return self._merged(blocks[0], columns)

    def _finished(self, row: Row, names: list[str]) -> Row:
        # A user's function may give the same buffer again, so its result is copied.
        return row_of(row, names, "map: the operation") if self.is_foreign else tuple(map(np.asarray, row))


def _takes_stacks(function: Any) -> bool:
    return isinstance(function, Operation) and function._takes_stacks


def _small_stack(column: Column) -> np.ndarray | None:
    if type(column) is not list:
        return column if column[:1].size <= _SMALL_ROW else None
    kinds = {(value.shape, value.dtype) if type(value) is np.ndarray else None for value in column}
    return np.array(column) if len(kinds) == 1 and None not in kinds and column[0].size <= _SMALL_ROW else None


def _stacked(column: Column, name: str) -> Any:
    if type(column) is not list:
        return column if isinstance(column, dict) else np.asarray(column, order="C")
    if isinstance(column[0], dict):
        return {key: _stacked([cell(value[key], key) for value in column], key) for key in column[0]}
    if len(shapes := {value.shape for value in column}) > 1:
        raise RuntimeError(
            f"batch: the rows of the column {name!r} have different shapes, such as {sorted(shapes)[:2]}. "
            "Resize or pad them first."
        )
    return np.array(column)


def _padded(column: Column, name: str, shape: Sequence[int | None] | None, fill: Any) -> np.ndarray:
    """The rows padded or cut to `shape`, in which None stands for the largest size."""
    values = values_of(column)
    if any(value.ndim != len(values[0].shape if shape is None else shape) for value in values):
        raise RuntimeError(f"padded_batch: the rows of {name!r} must have one rank, that of the shape {shape}.")
    largest = [max(sizes) for sizes in zip(*[value.shape for value in values])]
    sizes = [most if size in (None, -1) else size for size, most in zip(shape or largest, largest)]
    fill = ("" if values[0].dtype.kind in "US" else 0) if fill is None else fill
    dtype = np.result_type(*{value.dtype for value in values}, *([np.array(fill)] if isinstance(fill, str) else []))
    result = np.full([len(values), *sizes], fill, dtype)
    for place, value in enumerate(values):
        corner: Any = tuple(map(slice, np.minimum(value.shape, sizes)))
        result[(place, *corner)] = value[corner]
    return result


def _batch_of(block: Block, names: list[str], pad_info: Mapping[str, Any] | None) -> tuple[Any, ...]:
    """With an empty `pad_info` every column is padded."""
    if pad_info is not None:
        pad_info = {name: how or (None, None) for name, how in (pad_info or dict.fromkeys(names)).items()}
        places("padded_batch", list(pad_info), names)
    return tuple(
        _padded(column, name, *pad_info[name]) if pad_info and name in pad_info else _stacked(column, name)
        for column, name in zip(block, names)
    )


class BatchInfo:
    """Which batch is being made, for `per_batch_map` and a `batch_size` that is a function."""

    def __init__(self, epoch: int, batch: int) -> None:
        self._epoch, self._batch = epoch, batch

    def get_epoch_num(self) -> int:
        """The epoch, from 0."""
        return self._epoch

    def get_batch_num(self) -> int:
        """The batch in its epoch, from 0."""
        return self._batch


class Batched(_Rewriting, Counted):
    operation = "batch"

    def __init__(
        self, stage: Stage, size: Any, drops: bool, function: Callable[..., Any] | None, read: list[str],
        written: list[str], pad_info: Mapping[str, Any] | None, workers: Any,
    ) -> None:  # fmt: skip
        super().__init__(stage)
        if function is None and (read or written):
            raise ValueError("batch: input_columns and output_columns need per_batch_map.")
        self.batch_size = -1 if callable(size) else count("batch", "batch_size", size)
        self.size_of = size if callable(size) else lambda info: size
        self.drops, self.function, self.read, self.written, self.pad_info = drops, function, read, written, pad_info
        if function is not None:
            self.draws, self.workers, self.stays_here = True, workers or 1, (workers or 1) == 1

    def size(self) -> int:
        if self.batch_size is None or self.batch_size < 0:
            return super().size()
        return batch_count(self.inputs[0].size(), self.batch_size, self.drops)

    def tickets(self, walk: Walk) -> Iterator[Any]:
        coming, epoch = self.inputs[0].tickets(walk), walk.visit(self)
        for number in itertools.count():
            size = self.size_of(info := BatchInfo(epoch, number))
            rows = list(itertools.islice(coming, count("batch", "batch_size", size)))
            if not rows or (self.drops and len(rows) < size):
                return
            yield info, rows

    def job(self, tickets: list[Any], walk: Walk) -> Job:
        infos, rows = zip(*tickets)
        return walk.deferred(self, infos, [self.inputs[0].job(each, walk) for each in rows])

    def postponed(self, is_batched: bool, read: frozenset[str]) -> list[tuple[Stage, str, list[Any]]]:
        is_plain = self.function is None and self.pad_info is None and not is_batched
        return self.inputs[0].postponed(True, read) if is_plain else []

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        if self.function is not None:
            blocks = [self._mapped(self.function, info, block) for info, block in zip(detail, blocks)]
        return block_of(_batch_of(block, self.names(), self.pad_info) for block in blocks)

    def _mapped(self, function: Callable[..., Any], info: BatchInfo, block: Block) -> Block:
        result, names = function(*[values_of(block[place]) for place in self._places()], info), self._written()
        columns = result if isinstance(result, tuple) else (result,)
        if len(columns) != len(names):
            raise RuntimeError(f"batch: per_batch_map gave {len(columns)} values for the columns {names}.")
        return self._merged(block, [
            [cell(value, name) for value in column] if isinstance(column, list | tuple) else cell(column, name)
            for column, name in zip(columns, names)
        ])  # fmt: skip


class Bucketed(Streamed):
    batch_size = -1

    def __init__(
        self, stage: Stage, read: list[str], bounds: list[int], sizes: list[int], length: Callable[..., int] | None,
        pad_info: Mapping[str, Any] | None, pads_to_bound: bool, drops: bool,
    ) -> None:  # fmt: skip
        super().__init__(stage)
        if len(sizes) != len(bounds) + 1 or list(bounds) != sorted(set(bounds)):
            raise ValueError("bucket_batch_by_length: give rising boundaries, and one more batch size than them.")
        self.read, self.bounds, self.sizes, self.length = read, bounds, sizes, length or len
        self.pad_info, self.pads_to_bound, self.drops = pad_info or {}, pads_to_bound, drops

    def tickets(self, walk: Walk) -> Iterator[Any]:
        buckets, read = collections.defaultdict(list), places("bucket_batch_by_length", self.read, self.names())
        for row in walk.rows(self.inputs[0]):
            number = bisect.bisect_right(self.bounds, self.length(*[row[place] for place in read]))
            buckets[number].append(row)
            if len(buckets[number]) == self.sizes[number]:
                yield self._batch(number, buckets.pop(number))
        if not self.drops:
            yield from itertools.starmap(self._batch, sorted(buckets.items()))

    def _batch(self, number: int, rows: list[Any]) -> tuple[Any, ...]:
        pad_info = dict(self.pad_info)
        for name, (shape, fill) in self.pad_info.items():
            if self.pads_to_bound and None in (shape or ()):
                if number == len(self.bounds):
                    raise RuntimeError("bucket_batch_by_length: a row is longer than the last boundary to pad to.")
                pad_info[name] = [self.bounds[number] - 1 if size is None else size for size in shape], fill
        return _batch_of(block_of(rows), self.names(), pad_info)
