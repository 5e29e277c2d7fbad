"""Datasets of the lines of text files."""

from __future__ import annotations

import contextlib
import csv
import functools
import glob
import itertools
import json
import math
import numbers
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from proa._lib.workers.arguments import count
from proa.compat.mindspore.dataset import config
from proa.compat.mindspore.dataset._dataset import Dataset
from proa.compat.mindspore.dataset._engine import Block, block_of, check_cache, listed
from proa.compat.mindspore.dataset._samplers import Sampler, Shuffle, checked_shard, mode_of
from proa.compat.mindspore.dataset._sources import Table

__all__ = ["CSVDataset", "TextFileDataset", "CLUEDataset"]

_DELIMITERS = ",;\t|"
_LONGEST_FIELD = 2**31 - 1
_INTEGER = re.compile(r"\s*([+-]?[0-9]+)(?:\.[0-9]*)?\s*")
READERS = 8  # MindSpore's default where there are so many cores; here the order of rows never depends on them


def matching(name: str, patterns: Any, cache: Any) -> list[str]:
    check_cache(name, cache)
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
        return [column if isinstance(column[0], str | list) else np.array(column) for column in columns]


class _Runs(Sampler):
    def __init__(
        self, num_samples: int | None, readers: int | None, shuffle: Any, num_shards: int | None, shard_id: int | None
    ) -> None:
        super().__init__(num_samples)
        self.readers = count("dataset", "num_parallel_workers", readers or config._state.workers or READERS)
        self.shards, self.shard = checked_shard(num_shards, shard_id)
        self.mode = mode_of(shuffle)
        self._shuffles, self._is_shared = self.mode is not Shuffle.FALSE, self.shards > 1

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> np.ndarray:
        files = np.split(np.arange(size), np.cumsum(source.lengths)[:-1])
        if self._shuffles:
            files = [files[place] for place in generator.permutation(len(files))]
        run = np.resize(np.concatenate(files), (self.shards, -(-size // self.shards)))[self.shard]
        return generator.permutation(run) if self.mode is Shuffle.GLOBAL else self._in_turns(run, source.lengths)

    def _in_turns(self, run: np.ndarray, lengths: list[int]) -> np.ndarray:
        """The files are dealt to the readers, which give one row each in turn."""
        files = np.searchsorted(np.cumsum(lengths), run, side="right")
        starts = np.flatnonzero(np.r_[True, (np.diff(files) != 0) | (np.diff(run) != 1)])
        empty = np.cumsum(np.equal(lengths, 0))[files[starts]]  # They are dealt too.
        skipped = np.diff(empty, prepend=empty[0] if self.shard else 0).clip(0).cumsum()
        readers = (np.arange(len(starts)) + skipped) % min(self.readers, len(lengths))
        dealt = np.repeat(readers, np.diff(starts, append=len(run)))
        shares = [run[dealt == reader] for reader in np.unique(readers)]
        turns = np.concatenate([np.arange(len(share)) for share in shares])
        return np.concatenate(shares)[np.argsort(turns, kind="stable")]


class TextFileDataset(Dataset):
    """A column `text` of the lines that are not empty. They are shuffled by default."""

    def __init__(
        self, dataset_files: Any, num_samples: int | None = None, num_parallel_workers: int | None = None,
        shuffle: Any = Shuffle.GLOBAL, num_shards: int | None = None, shard_id: int | None = None, cache: Any = None,
    ) -> None:  # fmt: skip
        paths = matching("TextFileDataset", dataset_files, cache)
        order = num_samples, num_parallel_workers, shuffle, num_shards, shard_id
        super().__init__(_Lines(["text"], paths, _lines, *order))


def _lines(path: str) -> list[tuple[str]]:
    with _opened(path) as file:
        text = file.read()
    # Among lines that end in a line feed, a lone carriage return is part of the text.
    return [(line,) for line in re.split("\r?\n" if "\n" in text else "\r", text) if line]


class CSVDataset(Dataset):
    """The rows of CSV files, shuffled by default. Without `column_names`, each file's first line has them.

    A column is text, or int32 or float32 if its entry in `column_defaults` is an integer or a float.
    """

    def __init__(
        self, dataset_files: Any, field_delim: str = ",", column_defaults: Sequence[Any] | None = None,
        column_names: Sequence[str] | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: Any = Shuffle.GLOBAL, num_shards: int | None = None,
        shard_id: int | None = None, cache: Any = None,
    ) -> None:  # fmt: skip
        if len(field_delim := field_delim or ",") != 1 or field_delim in '"\r\n':
            raise ValueError(f"CSVDataset: field_delim must be one character, and no quote, got {field_delim!r}.")
        paths = matching("CSVDataset", dataset_files, cache)
        names = listed(column_names) or _header(paths[0], field_delim)
        if len(defaults := listed(column_defaults)) > len(names):
            raise ValueError(f"CSVDataset: {paths[0]} has the columns {names}, but column_defaults is {defaults}.")
        kinds = [*map(_kind, defaults), *[str] * (len(names) - len(defaults))]
        read = functools.partial(_rows, delimiter=field_delim, names=names, kinds=kinds, has_header=not column_names)
        super().__init__(_Lines(names, paths, read, num_samples, num_parallel_workers, shuffle, num_shards, shard_id))


def _kind(default: Any) -> Callable[[str], Any]:
    if not isinstance(default, str | numbers.Real):
        raise TypeError(f"CSVDataset: column_defaults holds strings, integers and floats, got {default!r}.")
    return str if isinstance(default, str) else _int32 if isinstance(default, numbers.Integral) else _float32


def _int32(text: str) -> np.int32:
    """A fraction is cut off, as in MindSpore."""
    if (match := _INTEGER.fullmatch(text)) is None or not -(2**31) <= (number := int(match[1])) < 2**31:
        raise ValueError
    return np.int32(number)


def _float32(text: str) -> np.float32:
    if "_" in text or 2.0**128 - 2.0**103 <= abs(number := float(text)) < math.inf:
        raise ValueError
    return np.float32(number)


def _records(path: str, delimiter: str, has_header: bool, most: int | None = None) -> list[tuple[int, list[str]]]:
    """The fields of each line that is not empty, with its number."""
    limit = csv.field_size_limit(_LONGEST_FIELD)
    try:
        with _opened(path) as file:
            reader = csv.reader(file, delimiter=delimiter, strict=True)
            records = ((reader.line_num, fields) for fields in reader if fields)
            wanted = itertools.dropwhile(lambda record: has_header and _is_blank(record[1]), records)
            found = list(itertools.islice(wanted, most))
    except csv.Error as error:
        raise RuntimeError(f"Cannot read {path}, line {reader.line_num}: {error}.") from None
    finally:
        csv.field_size_limit(limit)
    if found and "\0" in found[0][1][0]:
        raise RuntimeError(f"Cannot read {path}: it has NUL bytes, as UTF-16 does. Save it as UTF-8.")
    return found


def _is_blank(fields: list[str]) -> bool:
    return not any(map(str.strip, fields))


def _hint(fields: list[str], delimiter: str) -> str:
    others = [each for each in _DELIMITERS if each != delimiter and each in fields[0]]
    return f" If {others[0]!r} separates the fields, pass field_delim={others[0]!r}." if others else ""


def _header(path: str, delimiter: str) -> list[str]:
    if not (records := _records(path, delimiter, True, most=1)):
        raise RuntimeError(f"Cannot read {path}: it is empty.")
    line, names = records[0]
    if len(set(names)) != len(names) or (len(names) == 1 and _hint(names, delimiter)):
        raise RuntimeError(f"Cannot read {path}, line {line}: {names} are no column names.{_hint(names, delimiter)}")
    return names


def _rows(path: str, delimiter: str, names: list[str], kinds: list[Any], has_header: bool) -> list[list[Any]]:
    records, is_text = _records(path, delimiter, has_header), all(kind is str for kind in kinds)
    rows: list[list[Any]] = []
    if has_header and (header := _header(path, delimiter)) != names:
        raise RuntimeError(f"Cannot read {path}: it has the columns {header}, and the first file has {names}.")
    for line, fields in records[has_header:]:
        if _is_blank(fields) and not (is_text and len(fields) == len(names)):
            continue  # It can be no row, and is what a spreadsheet writes for an empty one.
        where = f"Cannot read {path}, line {line}"
        if len(fields) != len(names):
            raise RuntimeError(
                f"{where}: it has {len(fields)} fields for the columns {names}.{_hint(fields, delimiter)}"
            )
        rows.append([])
        for name, kind, field in zip(names, kinds, fields):
            try:
                rows[-1].append(kind(field))
            except ValueError:
                raise RuntimeError(f"{where}: {field!r} in the column {name!r} is no {kind.__name__[1:]}.") from None
    return rows


_CLUE = {
    "AFQMC": "sentence1 sentence2", "TNEWS": "sentence keywords", "IFLYTEK": "sentence", "CMNLI": "sentence1 sentence2",
    "WSC": "target/span1_index target/span2_index target/span1_text target/span2_text idx text",
    "CSL": "id abst keyword",
}  # fmt: skip


def json_lines(path: str, convert: Callable[[Any], Any]) -> list[Any]:
    rows = []
    with _opened(path) as file:
        for number, line in enumerate(file, 1):
            try:
                rows += [convert(json.loads(line))] if line.strip() else []
            except (ValueError, TypeError, LookupError) as error:
                raise RuntimeError(f"Cannot read {path}, line {number}: {error!r:.200}.") from None
    return rows


class CLUEDataset(Dataset):
    """A task of the CLUE benchmark, from files with a JSON object on each line. They are shuffled by default."""

    def __init__(
        self, dataset_files: Any, task: str = "AFQMC", usage: str = "train", num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: Any = Shuffle.GLOBAL, num_shards: int | None = None,
        shard_id: int | None = None, cache: Any = None,
    ) -> None:  # fmt: skip
        if task not in _CLUE or usage not in ("train", "test", "eval"):
            raise ValueError(f"CLUEDataset: the tasks are {list(_CLUE)}, for 'train', 'test' or 'eval'.")
        labels = {"TNEWS": ["label", "label_desc"], "IFLYTEK": ["label", "label_des"]}.get(task, ["label"])
        keys = _CLUE[task].split() + (labels if usage != "test" else ["id"] * (task not in ("WSC", "CSL")))
        paths = sorted((key.split("/") for key in keys), key=lambda path: path[-1])

        def row(item: Any) -> list[Any]:
            values = [functools.reduce(dict.__getitem__, path, item) for path in paths]
            return [np.int32(value) if isinstance(value, int) else value for value in values]

        read = functools.partial(json_lines, convert=row)
        order = num_samples, num_parallel_workers, shuffle, num_shards, shard_id
        names = [path[-1] for path in paths]
        super().__init__(_Lines(names, matching("CLUEDataset", dataset_files, cache), read, *order))
