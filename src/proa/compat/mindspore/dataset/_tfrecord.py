"""Datasets of TensorFlow's records: `Example` messages, each framed by its size and two checksums."""

from __future__ import annotations

import contextlib
import gzip
import io
import itertools
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from proa._lib.files import wire
from proa._lib.files.errors import FormatError
from proa._lib.workers.arguments import count
from proa.compat.mindspore.dataset import _samplers, config
from proa.compat.mindspore.dataset._dataset import Dataset
from proa.compat.mindspore.dataset._engine import Block, Job, Stage, Walk, block_of, listed
from proa.compat.mindspore.dataset._ordering import shuffled
from proa.compat.mindspore.dataset._samplers import Shuffle
from proa.compat.mindspore.dataset._sources import Schema
from proa.compat.mindspore.dataset._text import READERS, matching
from proa.compat.mindspore.dataset.transforms._generic import numpy_type

__all__ = ["TFRecordDataset"]

_LARGEST = 2**31 - 1  # of a protobuf message
_BYTES, _FLOATS, _INTEGERS = 1, 2, 3
_BUFFERS = {"": 200_000, "GZIP": 10_000, "ZLIB": 10_000}  # for shuffling: of places, or of whole records


class _Record(NamedTuple):
    path: str
    place: int
    size: int
    data: bytes | None  # with its checksum, unless it can be read later

    def damaged(self, cause: Any) -> FormatError:
        return FormatError(f"Cannot read {self.path}: the record at byte {self.place:,} is damaged ({cause}).")


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


class _Inflated(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file, self._stream = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._stream.eof:
            given = self._stream.unconsumed_tail or self._file.read(1 << 16)
            if not (data := self._stream.decompress(given, len(buffer))) and not given:
                raise EOFError("the file is cut short")
        buffer[: len(data)] = data
        return len(data)


def _records(path: str, compression: str) -> Iterator[_Record]:
    unpacked: Any = gzip.open if compression == "GZIP" else lambda packed: io.BufferedReader(_Inflated(packed))
    with open(path, "rb") as raw:
        file = unpacked(raw) if compression else raw
        place, end = 0, os.fstat(raw.fileno()).st_size
        try:
            while head := file.read(12):
                size = int.from_bytes(head[:8], "little")
                if _checksum(head[:8]) != head[8:] or size > _LARGEST:
                    raise EOFError("its size is not valid; if the file is compressed, pass compression_type")
                data = file.read(size + 4) if compression else None
                if raw.seek(size + 4, os.SEEK_CUR) > end if data is None else len(data) < size + 4:
                    raise EOFError("the file is cut short")
                yield _Record(path, place, size, data)
                place += size + 16
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise _Record(path, place, 0, None).damaged(error) from None


def _integers(data: bytes) -> np.ndarray:
    digits = np.frombuffer(data, np.uint8)
    if len(ends := np.flatnonzero(digits < 128)) == len(digits):
        return digits.astype(np.int64)
    if digits[-1] >= 128:
        raise ValueError("a number does not end")
    starts = np.append(0, ends[:-1] + 1)
    shifts = 7 * (np.arange(len(digits)) - np.repeat(starts, ends + 1 - starts))
    return np.add.reduceat((digits & 127).astype(np.int64) << shifts, starts)


def _values(feature: wire.Message) -> Any:
    if _BYTES in feature:
        return list(map(bytes, feature.message(_BYTES).blocks(1)))
    if _FLOATS in feature:
        return np.frombuffer(b"".join(feature.message(_FLOATS).blocks(1)), "<f4")
    parts = wire.fields(b"".join(feature.blocks(_INTEGERS)))
    return _integers(b"".join(wire.varint(part) if kind == wire.VARINT else part for _, kind, part in parts))


def _cell(values: Any, column: dict[str, Any]) -> np.ndarray:
    kind, shape = column.get("type"), column.get("shape")
    if isinstance(values, list) and kind is not None and numpy_type(kind) is str:
        array = np.array([value.decode() for value in values], str)
    elif isinstance(values, list):
        widest = max(map(len, values), default=0)
        array = np.frombuffer(bytearray(b"".join(value.ljust(widest) for value in values)), np.uint8)
        array = array if kind is None else array.view(numpy_type(kind))
    else:
        array = values.astype(values.dtype if kind is None else numpy_type(kind))
    return array if shape is None else array.reshape(shape)


class _Examples(Stage):
    def __init__(self, paths: list[str], compression: str, columns: list[dict[str, Any]], **order: Any) -> None:
        super().__init__()
        self.paths, self.compression, self._counts = paths, compression, dict[str, int]()
        self.limit, self.readers, self.mode = order["limit"], order["readers"], order["mode"]
        (self.shards, self.shard), self.is_even = order["shard"], order["is_even"]
        self.shuffles = self.mode is not Shuffle.FALSE
        if not self.is_even and len(paths) < self.shards:
            raise RuntimeError(f"TFRecordDataset: {len(paths)} files are too few for {self.shards} shards.")
        if (first := next(itertools.chain(*(_records(path, compression) for path in paths)), None)) is None:
            raise RuntimeError(f"There are no rows in {', '.join(paths)}.")
        with contextlib.ExitStack() as stack:
            self.columns = columns or [{"name": name} for name in sorted(self._features(first, {}, stack))]

    def names(self) -> list[str]:
        return [column["name"] for column in self.columns]

    def _count(self, path: str) -> int:
        if path not in self._counts:
            self._counts[path] = sum(1 for _ in _records(path, self.compression))
        return self._counts[path]

    def _runs(self, paths: list[str]) -> list[tuple[str, int, int | None]]:
        """This shard's part of each file. Even shards are runs, and the last is filled up from the first."""
        if not self.is_even or self.shards == 1:
            return [(path, 0, None) for path in paths[self.shard :: self.shards]]
        wanted = -(-sum(map(self._count, paths)) // self.shards)
        runs, start = list[tuple[str, int, int | None]](), wanted * self.shard
        for path in itertools.cycle(paths):
            if not wanted:
                break
            if (taken := min(self._count(path) - start, wanted)) > 0:
                runs.append((path, start, start + taken))
                wanted -= taken
            start = max(start - self._count(path), 0)
        return runs

    def size(self) -> int:
        total = sum((self._count(path) if end is None else end) - start for path, start, end in self._runs(self.paths))
        return min(total, self.limit or total)

    def _in_turns(self, runs: list[Any]) -> Iterator[_Record]:
        parts = [itertools.islice(_records(path, self.compression), start, end) for path, start, end in runs]
        readers = [itertools.chain(*parts[reader :: self.readers]) for reader in range(self.readers)]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*readers)))

    def tickets(self, walk: Walk) -> Iterator[Any]:
        generator = walk.generator(self, is_shared=self.shards > 1)
        paths = [self.paths[at] for at in generator.permutation(len(self.paths))] if self.shuffles else self.paths
        coming = itertools.islice(self._in_turns(self._runs(paths)), self.limit)
        return shuffled(coming, _BUFFERS[self.compression], generator) if self.mode is Shuffle.GLOBAL else coming

    def job(self, tickets: list[Any], walk: Walk) -> Job:
        return walk.deferred(self, tickets)

    def _features(self, record: _Record, files: dict[str, Any], stack: contextlib.ExitStack) -> dict[str, wire.Message]:
        if (data := record.data) is None:
            if record.path not in files:
                files[record.path] = stack.enter_context(open(record.path, "rb", 0))  # noqa: SIM115
            files[record.path].seek(record.place + 12)
            data = files[record.path].read(record.size + 4)
        if _checksum(data[:-4]) != data[-4:]:
            raise record.damaged("its checksum is wrong")
        try:
            return {entry.text(1): entry.message(2) for entry in wire.Message(data[:-4]).message(1).messages(1)}
        except FormatError as error:
            raise record.damaged(error) from None

    def _row(self, record: _Record, features: dict[str, wire.Message]) -> Iterator[np.ndarray]:
        for column in self.columns:
            try:
                yield _cell(_values(features[column["name"]]), column)
            except (KeyError, ValueError) as error:
                cause = f"it has only {sorted(features)}" if isinstance(error, KeyError) else error
                where = f"Cannot read {record.path}: the record at byte {record.place:,}"
                raise FormatError(f"{where} does not fit the column {column['name']!r} ({cause!s:.300}).") from None

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        with contextlib.ExitStack() as stack:
            files: dict[str, Any] = {}
            return block_of([tuple(self._row(record, self._features(record, files, stack))) for record in detail])


class TFRecordDataset(Dataset):
    """The examples in TFRecord files, shuffled by default. A shard has whole files, unless `shard_equal_rows`.

    Without a `schema`, which may be a JSON file, each column is a vector of int64, float32 or uint8.
    """

    def __init__(
        self, dataset_files: Any, schema: Any = None, columns_list: Sequence[str] | None = None,
        num_samples: int | None = None, num_parallel_workers: int | None = None, shuffle: Any = Shuffle.GLOBAL,
        num_shards: int | None = None, shard_id: int | None = None, shard_equal_rows: bool = False, cache: Any = None,
        compression_type: str | None = None,
    ) -> None:  # fmt: skip
        if (compression := compression_type or "") not in _BUFFERS:
            raise ValueError(f"TFRecordDataset: compression_type must be 'GZIP' or 'ZLIB', got {compression_type!r}.")
        schema = schema if isinstance(schema, Schema) else Schema(schema or None)
        described = {column["name"]: column for column in schema.columns}
        columns = [described.get(name, {"name": name}) for name in listed(columns_list) or described]
        readers = count("dataset", "num_parallel_workers", num_parallel_workers or config._state.workers or READERS)
        super().__init__(_Examples(
            matching("TFRecordDataset", dataset_files, cache), compression, columns, readers=readers,
            limit=num_samples or schema.num_rows or None, mode=_samplers.mode_of(shuffle), is_even=shard_equal_rows,
            shard=_samplers.checked_shard(num_shards, shard_id),
        ))  # fmt: skip
