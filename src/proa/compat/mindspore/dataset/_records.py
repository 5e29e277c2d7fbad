"""Datasets of MindRecord files."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine import release
from proa.compat.mindspore.dataset import _samplers
from proa.compat.mindspore.dataset._dataset import Dataset
from proa.compat.mindspore.dataset._engine import Block, Walk, check_cache, listed
from proa.compat.mindspore.dataset._samplers import Shuffle
from proa.compat.mindspore.dataset._sources import Indexed
from proa.compat.mindspore.mindrecord._reading import Shards
from proa.compat.mindspore.mindrecord._writing import write_all

__all__ = ["MindDataset"]


def _cell(value: Any, kind: str) -> np.ndarray:
    if kind != "bytes":
        return np.array(value, str if kind == "string" else kind)
    is_late = release.is_certain("mindspore") and release.of("mindspore") >= (2, 2)
    return np.array([value]) if is_late else np.frombuffer(bytearray(value), np.uint8)


class _Columns(Mapping[str, np.ndarray]):
    """The scalar fields, each read when it is asked for."""

    def __init__(self, shards: Shards) -> None:
        self._shards, self._read = shards, functools.cache(lambda name: [row[name] for row in shards.every([name])])

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._shards.layout.plain:
            raise KeyError(name)
        return np.array(self._read(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._shards.layout.plain)

    def __len__(self) -> int:
        return len(self._shards.layout.plain)


class _Records(Indexed):
    def __init__(self, shards: Shards, columns: Any, sampler: Any, filler: Any, fillers: int) -> None:
        super().__init__(shards.columns(columns), sampler)
        self.shards, self.filler, self.fillers, self.table = shards, filler, fillers, _Columns(shards)
        if fillers and not set(self.columns) <= set(filler or ()):
            raise ValueError(f"MindDataset: num_padded needs a padded_sample with the columns {self.columns}.")

    def length(self) -> int:
        return len(self.shards) + self.fillers

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        total, schema = len(self.shards), self.shards.layout.schema
        is_real = [not total <= number < total + self.fillers for number in detail]
        found = iter(self.shards.rows(list(itertools.compress(detail, is_real)), self.columns))
        rows = [next(found) if own else self.filler for own in is_real]
        return [[_cell(row[name], schema[name]["type"]) for row in rows] for name in self.columns]


class _Arranged(_samplers.Sampler):
    """Shuffles the files, the rows of each or all, and leaves the padding at the end. Shards share the order."""

    _shuffles = True

    def __init__(self, mode: Shuffle, is_shared: bool) -> None:
        self.mode, self._is_shared = mode, is_shared

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        starts = source.shards.starts
        files: list[Any] = list(itertools.starmap(np.arange, itertools.pairwise(starts)))
        if self.mode is Shuffle.FILES:
            files = [files[place] for place in generator.permutation(len(files))]
        else:
            files = list(map(generator.permutation, files if self.mode is Shuffle.INFILE else starts[-1:]))
        return np.concatenate([*files, np.arange(starts[-1], size)])

    def _count(self, size: int, source: Any) -> int:
        return size


class MindDataset(Dataset):
    """The rows of a list of MindRecord files, or of all that were written with one. They are shuffled by default.

    `num_padded` copies of `padded_sample` come last, to make the shards equal.
    """

    def __init__(
        self, dataset_files: Any = None, columns_list: Sequence[str] | None = None,
        num_parallel_workers: int | None = None, shuffle: Any = None, num_shards: int | None = None,
        shard_id: int | None = None, sampler: Any = None, padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None, num_samples: int | None = None, cache: Any = None, *, dataset_file: Any = None,
    ) -> None:  # fmt: skip
        check_cache("MindDataset", cache)
        if (dataset_files is None) == (dataset_file is None):
            raise TypeError("MindDataset: give dataset_files.")
        self.dataset_files = dataset_file if dataset_files is None else dataset_files
        shards, mode = Shards(self.dataset_files), _samplers.mode_of(shuffle)
        if sampler is None and mode is not Shuffle.FALSE and (num_padded or mode is not Shuffle.GLOBAL):
            sampler = _samplers.chosen(None, num_samples, False, num_shards, shard_id)
            sampler.add_child(_Arranged(mode, num_shards is not None))
        else:
            sampler = _samplers.chosen(sampler, num_samples, shuffle, num_shards, shard_id)
        if num_padded and (len(shards) + num_padded) % (num_shards or 1):
            raise RuntimeError(
                f"MindDataset: {len(shards)} rows and {num_padded} more are no {num_shards} equal shards."
            )
        super().__init__(_Records(shards, listed(columns_list), sampler, padded_sample, num_padded or 0))


def save(dataset: Dataset, path: Any, count: int) -> None:
    names, rows = [name.replace("/", "_") for name in dataset.get_col_names()], Walk(dataset._stage).epoch_rows()
    if (first := next(rows, None)) is None:
        raise RuntimeError("save: the dataset has no rows.")
    schema = dict(zip(names, map(_field, first)))

    def stored(value: np.ndarray, field: Mapping[str, Any]) -> Any:
        is_text = field["type"] == "string" or value.dtype.kind == "S"
        return value.item() if is_text else value.tobytes() if field["type"] == "bytes" else value

    named = (dict(zip(names, map(stored, row, schema.values()))) for row in itertools.chain([first], rows))
    write_all(path, count, schema, named)


def _field(value: np.ndarray) -> dict[str, Any]:
    kind, size = value.dtype.kind, value.itemsize
    if kind in "US" or (value.dtype == np.uint8 and value.ndim):
        return {"type": "string" if kind == "U" else "bytes"}
    name = f"float{max(32, 8 * size)}" if kind == "f" else "int32" if size + (kind == "u") <= 4 else "int64"
    return {"type": name, "shape": [-1, *value.shape[1:]]} if value.ndim else {"type": name}
