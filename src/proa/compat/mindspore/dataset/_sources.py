"""Datasets of Python objects and of arrays."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from proa.compat.mindspore.dataset import _samplers
from proa.compat.mindspore.dataset._dataset import Dataset, checked_workers
from proa.compat.mindspore.dataset._engine import (
    Block,
    Job,
    Row,
    Stage,
    Streamed,
    Walk,
    block_of,
    cell,
    distinct,
    listed,
    row_of,
)
from proa.compat.mindspore.dataset.transforms._generic import numpy_type

__all__ = ["GeneratorDataset", "NumpySlicesDataset", "PaddedDataset", "Schema"]


class Indexed(Stage):
    """A source with random access. Its tickets are indices."""

    def __init__(self, columns: list[str], sampler: _samplers.Sampler) -> None:
        super().__init__()
        self.columns, self.sampler = distinct("dataset", columns), sampler

    @property
    def shuffles(self) -> bool:  # type: ignore[override]
        return self.sampler._shuffles

    def length(self) -> int:
        raise NotImplementedError

    def names(self) -> list[str]:
        return self.columns

    def size(self) -> int:
        return self.sampler._size(self.length(), self)

    def tickets(self, walk: Walk) -> Iterator[Any]:
        return iter(self.sampler._order(self.length(), self, walk))

    def job(self, tickets: list[Any], walk: Walk) -> Job:
        return walk.deferred(self, tickets)


class Table(Indexed):
    """Columns in memory, which `load` gives when they are first needed."""

    def __init__(self, columns: list[str], load: Callable[[], Block], sampler: _samplers.Sampler) -> None:
        super().__init__(columns, sampler)
        self.load = load

    @functools.cached_property
    def table(self) -> dict[str, Any]:
        return dict(zip(self.columns, self.load()))

    def length(self) -> int:
        return len(self.table[self.columns[0]])

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        rows = np.array(detail)
        return [
            [cell(column[at], name) for at in detail] if type(column) is list else column[rows]
            for name, column in self.table.items()
        ]


class _Items(Indexed):
    draws = True

    def __init__(self, source: Any, convert: _Converter, sampler: _samplers.Sampler, workers: int) -> None:
        super().__init__(convert.names, sampler)
        self.source, self.convert, self.workers, self.stays_here = source, convert, workers, workers == 1

    def length(self) -> int:
        return len(self.source)

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        return block_of([self.convert(self.source[index]) for index in detail])


class _Stream(Streamed):
    def __init__(self, source: Any, convert: _Converter, limit: int | None) -> None:
        super().__init__()
        self.source, self.convert, self.limit = source, convert, limit or None

    def names(self) -> list[str]:
        return self.convert.names

    def size(self) -> int:
        if not hasattr(self.source, "__len__"):
            return super().size()
        return min(len(self.source), self.limit or len(self.source))

    def tickets(self, walk: Walk) -> Iterator[Any]:
        if isinstance(self.source, Iterator) and type(self.source).__module__ in ("builtins", "itertools"):
            # It can run only once, so its rows are kept for later epochs.
            self.source = [self.convert(item) for item in itertools.islice(self.source, self.limit)]
        items = self.source if hasattr(self.source, "__iter__") or not callable(self.source) else self.source()
        return map(self.convert, itertools.islice(items, self.limit))


class _Converter:
    def __init__(self, names: list[str], types: Sequence[Any]) -> None:
        if not names or (types and len(types) != len(names)):
            raise ValueError("GeneratorDataset: give column_names or a schema, and one type for each if any.")
        self.names = names
        self.types = list(map(numpy_type, types))

    def __call__(self, item: Any) -> Row:
        is_row = isinstance(item, tuple) or (isinstance(item, list) and (len(item) == 1 or len(self.names) > 1))
        row = row_of(item if is_row else (item,), self.names, "GeneratorDataset: the source")
        return tuple(value.astype(dtype) for value, dtype in zip(row, self.types)) if self.types else row


class Schema:
    """The names, types and shapes of columns, from `add_column` or from a JSON file."""

    def __init__(self, schema_file: Any = None) -> None:
        self.columns: list[dict[str, Any]] = []
        self.num_rows = 0
        if schema_file is not None:
            try:
                self.from_json(json.loads(Path(schema_file).read_bytes()))
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise RuntimeError(f"Cannot read the schema {schema_file}: {error!r:.200}.") from None

    def add_column(self, name: str, de_type: Any, shape: Sequence[int] | None = None) -> None:
        """Describe the next column."""
        self.columns.append({"name": name, "type": de_type, "shape": shape})

    def parse_columns(self, columns: Any) -> None:
        """Take a list of columns that have a `name`, or a dict of them."""
        self.columns = []
        for name, each in sorted(columns.items()) if isinstance(columns, dict) else ((x["name"], x) for x in columns):
            kind = each["type"] if each["type"] == "string" else np.dtype(each["type"]).type
            self.add_column(name, kind, each.get("shape") or (None if each.get("rank", 1) else []))

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        """Take `columns` and `numRows`."""
        self.parse_columns(json_obj["columns"])
        self.num_rows = int(json_obj.get("numRows", 0))


class GeneratorDataset(Dataset):
    """Rows from an object with `__getitem__` and `__len__`, shuffled by default, or from an iterable or generator."""

    def __init__(
        self, source: Any, column_names: Any = None, column_types: Any = None, schema: Schema | None = None,
        num_samples: int | None = None, num_parallel_workers: int | None = 1, shuffle: bool | None = None,
        sampler: Any = None, num_shards: int | None = None, shard_id: int | None = None,
        python_multiprocessing: bool = True, max_rowsize: Any = None,
    ) -> None:  # fmt: skip
        if schema is not None:
            column_names, column_types = ([column[key] for column in schema.columns] for key in ("name", "type"))
        convert = _Converter(listed(column_names), listed(column_types))
        workers = checked_workers("GeneratorDataset", num_parallel_workers) or 1
        self.source, self.column_names = source, convert.names
        self.num_parallel_workers, self.num_shards, self.shard_id = workers, num_shards or 1, shard_id or 0
        self.source_len = len(source) if hasattr(source, "__len__") else -1
        if hasattr(source, "__getitem__") and hasattr(source, "__len__"):
            sampler = _samplers.chosen(sampler, num_samples, shuffle, num_shards, shard_id)
            super().__init__(_Items(source, convert, sampler, workers if python_multiprocessing else 1))
        elif sampler is not None or _samplers.checked_shard(num_shards, shard_id)[0] > 1:
            raise ValueError("GeneratorDataset: sampler and num_shards need a source with __getitem__ and __len__.")
        elif callable(source) or hasattr(source, "__iter__") or hasattr(source, "__getitem__"):
            super().__init__(_Stream(source, convert, num_samples))
        else:
            raise TypeError(f"GeneratorDataset: source must be callable or iterable, got {type(source).__name__}.")


class NumpySlicesDataset(Dataset):
    """Slices along the first axis of an array or list, or of each in a tuple or dict. They are shuffled by default."""

    def __init__(
        self, data: Any, column_names: Any = None, num_samples: int | None = None, num_parallel_workers: int = 1,
        shuffle: bool | None = None, sampler: Any = None, num_shards: int | None = None, shard_id: int | None = None,
    ) -> None:  # fmt: skip
        given = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, tuple) else [data]
        own = list(data) if isinstance(data, Mapping) else [f"column_{place}" for place in range(len(given))]
        names, columns = listed(column_names) or own, [_column(each) for each in given]
        if len(names) != len(columns) or len({len(column) for column in columns}) != 1:
            sizes = [len(column) for column in columns]
            raise ValueError(f"NumpySlicesDataset: {names} need one column each, all of one length; got {sizes} rows.")
        sampler = _samplers.chosen(sampler, num_samples, shuffle, num_shards, shard_id)
        super().__init__(Table(names, functools.partial(list, columns), sampler))


def _column(data: Any) -> Any:
    try:
        array = np.asarray(data)
    except ValueError:  # rows of different shapes
        return list(data)
    return list(data) if array.dtype.kind == "O" else array


class PaddedDataset(NumpySlicesDataset):
    """A list of dicts as rows, in order, to fill up another dataset."""

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not padded_samples:
            raise ValueError("PaddedDataset: padded_samples must not be empty.")
        super().__init__({name: [row[name] for row in padded_samples] for name in padded_samples[0]}, shuffle=False)
