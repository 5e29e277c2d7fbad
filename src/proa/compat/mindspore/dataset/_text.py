"""Datasets of the lines of text files."""

from __future__ import annotations

import contextlib
import csv
import functools
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from proa.compat.mindspore.dataset._dataset import Dataset
from proa.compat.mindspore.dataset._engine import Block, block_of, listed
from proa.compat.mindspore.dataset._samplers import Sampler, Shuffle, checked_shard
from proa.compat.mindspore.dataset._sources import Table

__all__ = ["CSVDataset", "TextFileDataset"]

_DELIMITERS = ",;\t|"


def _paths(name: str, patterns: Any, cache: Any) -> list[str]:
    if cache is not None:
        raise NotImplementedError(f"{name}: cache is not supported.")
    paths = []
    for pattern in map(os.fspath, listed(patterns)):
        if not (found := [pattern] if os.path.isfile(pattern) else list(filter(os.path.isfile, glob.glob(pattern)))):
            raise ValueError(f"{name}: no file matches {pattern!r}.")
        paths += found
    return sorted(paths)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[IO[str]]:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise RuntimeError(f"Cannot read {path}: it is not UTF-8 text ({error}). Save it as UTF-8.") from None


class _Lines(Table):
    """The rows of several files. A shard is a run of them, and the last is filled up from the first."""

    def __init__(self, columns: list[str], paths: list[str], read: Callable[[str], list[Any]], *order: Any) -> None:
        super().__init__(columns, self._load, _Runs(*order))
        self.paths, self.read = paths, read

    def _load(self) -> Block:
        files = [self.read(path) for path in self.paths]
        self.lengths = [len(rows) for rows in files]
        if not any(files):
            raise RuntimeError(f"There are no rows in {', '.join(self.paths)}.")
        columns = block_of(row for rows in files for row in rows)
        return [column if isinstance(column[0], str) else np.array(column) for column in columns]


class _Runs(Sampler):
    def __init__(self, num_samples: int | None, shuffle: Any, num_shards: int | None, shard_id: int | None) -> None:
        super().__init__(num_samples)
        self.shards, self.shard = checked_shard(num_shards, shard_id)
        self.mode = Shuffle({True: "global", False: "false"}.get(shuffle, shuffle))
        self._shuffles, self._is_shared = self.mode is not Shuffle.FALSE, self.shards > 1

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> np.ndarray:
        files = np.split(np.arange(size), np.cumsum(source.lengths)[:-1])
        if self._shuffles:
            files = [files[place] for place in generator.permutation(len(files))]
        run = np.resize(np.concatenate(files), (self.shards, -(-size // self.shards)))[self.shard]
        return generator.permutation(run) if self.mode is Shuffle.GLOBAL else run


class TextFileDataset(Dataset):
    """A column `text` of the lines that are not empty. They are shuffled by default."""

    def __init__(
        self, dataset_files: Any, num_samples: int | None = None, num_parallel_workers: int | None = None,
        shuffle: Any = Shuffle.GLOBAL, num_shards: int | None = None, shard_id: int | None = None, cache: None = None,
    ) -> None:  # fmt: skip
        paths = _paths("TextFileDataset", dataset_files, cache)
        super().__init__(_Lines(["text"], paths, _lines, num_samples, shuffle, num_shards, shard_id))


def _lines(path: str) -> list[tuple[str]]:
    with _opened(path) as file:
        return [(text,) for line in file if (text := line.rstrip("\r\n"))]


class CSVDataset(Dataset):
    """The rows of CSV files, shuffled by default. Without `column_names`, each file's first line has them.

    A column is text, or int32 or float32 if its entry in `column_defaults` is an integer or a float.
    """

    def __init__(
        self, dataset_files: Any, field_delim: str = ",", column_defaults: Sequence[Any] | None = None,
        column_names: Sequence[str] | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: Any = Shuffle.GLOBAL, num_shards: int | None = None,
        shard_id: int | None = None, cache: None = None,
    ) -> None:  # fmt: skip
        if len(field_delim := field_delim or ",") != 1 or field_delim in '"\r\n':
            raise ValueError(f"CSVDataset: field_delim must be one character, and no quote, got {field_delim!r}.")
        paths = _paths("CSVDataset", dataset_files, cache)
        names = listed(column_names) or _header(paths[0], field_delim)
        if len(defaults := listed(column_defaults) or [""] * len(names)) != len(names):
            raise ValueError(f"CSVDataset: {paths[0]} has the columns {names}, but column_defaults is {defaults}.")
        kinds = [str if isinstance(each, str) else _float32 if isinstance(each, float) else _int32 for each in defaults]
        read = functools.partial(_rows, delimiter=field_delim, names=names, kinds=kinds, has_header=not column_names)
        super().__init__(_Lines(names, paths, read, num_samples, shuffle, num_shards, shard_id))


def _int32(text: str) -> np.int32:
    if not -(2**31) <= (number := int(text)) < 2**31:
        raise OverflowError
    return np.int32(number)


def _float32(text: str) -> np.float32:
    return np.float32(float(text))


def _records(path: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line that has any, with its number."""
    with _opened(path) as file:
        reader = csv.reader(file, delimiter=delimiter, strict=True)
        try:
            for fields in reader:
                if any("\0" in field for field in fields):
                    raise csv.Error("it has NUL bytes, as UTF-16 does. Save it as UTF-8")
                if any(map(str.strip, fields)):
                    yield reader.line_num, fields
        except csv.Error as error:
            raise RuntimeError(f"Cannot read {path}, line {reader.line_num}: {error}.") from None


def _hint(fields: list[str], delimiter: str) -> str:
    others = [each for each in _DELIMITERS if each != delimiter and each in fields[0]]
    return f" If {others[0]!r} separates the fields, pass field_delim={others[0]!r}." if others else ""


def _header(path: str, delimiter: str) -> list[str]:
    line, fields = next(_records(path, delimiter), (1, []))
    names = [field.strip() for field in fields]
    if not names:
        raise RuntimeError(f"Cannot read {path}: it is empty.")
    if len(set(names)) != len(names) or (len(names) == 1 and _hint(names, delimiter)):
        raise RuntimeError(f"Cannot read {path}, line {line}: {names} are no column names.{_hint(names, delimiter)}")
    return names


def _rows(path: str, delimiter: str, names: list[str], kinds: list[Any], has_header: bool) -> list[list[Any]]:
    records = _records(path, delimiter)
    rows: list[list[Any]] = []
    if has_header:
        if (header := _header(path, delimiter)) != names:
            raise RuntimeError(f"Cannot read {path}: it has the columns {header}, and the first file has {names}.")
        next(records)
    for line, fields in records:
        where = f"Cannot read {path}, line {line}"
        if len(fields) != len(names):
            raise RuntimeError(
                f"{where}: it has {len(fields)} fields for the columns {names}.{_hint(fields, delimiter)}"
            )
        rows.append([])
        for name, kind, field in zip(names, kinds, fields):
            try:
                rows[-1].append(kind(field))
            except (ValueError, OverflowError):
                raise RuntimeError(f"{where}: {field!r} in the column {name!r} is no {kind.__name__[1:]}.") from None
    return rows
