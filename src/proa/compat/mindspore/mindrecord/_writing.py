"""Writes MindRecord files. They take their names only at `commit`."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from proa._lib.files.atomic import replacement
from proa._lib.workers.arguments import count
from proa._lib.workers.readers import chunks
from proa.compat.mindspore.mindrecord._reading import PLACES, Shards
from proa.compat.mindspore.mindrecord._rows import Layout

SUCCESS, FAILED = 0, 1
_MOST_SHARDS = 1000
_SQL = {"int": "INTEGER", "flo": "NUMERIC", "str": "TEXT"}

_Encoded = tuple[dict[str, Any], bytes, bytes]


class _Shard:
    """A *group* of rows has a page of blobs to itself, and a run of one page for its plain fields."""

    def __init__(self, owner: FileWriter, number: int, stack: contextlib.ExitStack) -> None:
        self._owner, self._number, self.count, path = owner, number, 0, owner._paths[number]
        self._index, self._path = (stack.enter_context(replacement(name)) for name in (f"{path}.db", path))
        self._pages: list[dict[str, Any]] = []
        self._open: dict[str, dict[str, Any]] = {}
        columns = ["ROW_ID", *PLACES[0].split(", "), "ROW_GROUP_ID", *PLACES[1].split(", ")]
        columns, keys = [f"{name} INT NOT NULL" for name in columns], ["ROW_ID"]
        for place, name in enumerate(owner._indexed):
            columns += [f"INC_{place} INT", f'"{name}_0" {_SQL[owner._layout.schema[name]["type"][:3]]}']
            keys.append(f"INC_{place}")
        self._insert = f"INSERT INTO INDEXES VALUES ({', '.join('?' * len(columns))})"
        with self._indexing() as index:
            index.execute(f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({', '.join(keys)}))")
            index.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
            index.execute("INSERT INTO SHARD_NAME VALUES (?)", [os.path.basename(path)])

    @contextlib.contextmanager
    def _indexing(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._index)) as index, index:
            index.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            yield index

    def _begin(self, kind: str) -> None:
        place = sum(page["page_type"] == kind for page in self._pages)
        first = self.count * (kind == "BLOB_DATA")
        self._open[kind] = {
            "page_id": len(self._pages), "page_size": 0, "page_type": kind, "page_type_id": place, "row_group_ids": [],
            "shard_id": self._number, "start_row_id": first, "end_row_id": first,
        }  # fmt: skip
        self._pages.append(self._open[kind])

    def _fits(self, kind: str, data: bytes) -> bool:
        return kind in self._open and self._open[kind]["page_size"] + 8 + len(data) <= self._owner._page_size

    def _put(self, file: Any, kind: str, data: bytes) -> list[int]:
        page, owner = self._open[kind], self._owner
        start, page["page_size"] = page["page_size"], page["page_size"] + 8 + len(data)
        file.seek(owner._header_size + page["page_id"] * owner._page_size + start)
        file.write(len(data).to_bytes(8, "little") + data)
        return [page["page_id"], start, page["page_size"]]

    def add(self, rows: Sequence[_Encoded]) -> None:
        with open(self._path, "r+b") as file, self._indexing() as index:
            for fields, plain, blob in rows:
                if not (self._fits("RAW_DATA", plain) and self._fits("BLOB_DATA", blob)):
                    self._begin("BLOB_DATA")
                    if not self._fits("RAW_DATA", plain):
                        self._begin("RAW_DATA")
                    for page in self._open.values():
                        group = {"id": self._open["BLOB_DATA"]["page_type_id"], "offset": page["page_size"]}
                        page["row_group_ids"].append(group)
                places = self._put(file, "RAW_DATA", plain), self._put(file, "BLOB_DATA", blob)
                keys = [item for name in self._owner._indexed for item in (0, fields[name])]
                group_number = self._open["BLOB_DATA"]["page_type_id"]
                index.execute(self._insert, [self.count, *places[0], group_number, *places[1], *keys])
                self._open["BLOB_DATA"]["end_row_id"] = self.count = self.count + 1

    def finish(self) -> None:
        owner = self._owner
        header = {
            "header_size": owner._header_size, "page_size": owner._page_size, "compression_size": 0,
            "index_fields": [{"index_field": name, "schema_id": 0} for name in owner._indexed] or None,
            "page": self._pages or None, "shard_addresses": list(map(os.path.basename, owner._paths)),
            "schema": [{"blob_fields": owner._layout.blobs, "desc": owner._description,
                "schema": owner._layout.schema}],
            "shard_id": self._number, "statistics": None, "version": "3.0",
        }  # fmt: skip
        if len(text := json.dumps(header, separators=(",", ":")).encode()) + 8 > owner._header_size:
            raise ValueError(f"FileWriter: the header needs {len(text) + 8:,} bytes. Call set_header_size.")
        with open(self._path, "r+b") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.truncate(max(file.seek(0, os.SEEK_END), owner._header_size))


def _abandon(stack: contextlib.ExitStack, process: int) -> None:
    if process == os.getpid():
        stack.__exit__(GeneratorExit, GeneratorExit(), None)


class FileWriter:
    """Writes rows to `file_name`, or to `shard_num` files whose names add a number to it."""

    def __init__(self, file_name: Any, shard_num: int = 1, overwrite: bool = False) -> None:
        if count("FileWriter", "shard_num", shard_num) > _MOST_SHARDS:
            raise ValueError(f"FileWriter: shard_num is at most {_MOST_SHARDS}, got {shard_num}.")
        path, digits = os.path.abspath(os.fsdecode(file_name)), len(str(shard_num - 1))
        self._paths = [f"{path}{number:0{digits}}" for number in range(shard_num)] if shard_num > 1 else [path]
        self._overwrites, self._header_size, self._page_size = overwrite, 1 << 24, 1 << 25
        self._layout: Any = None
        self._indexed: list[str] = []
        self._shards: list[_Shard] = []
        self._stack: contextlib.ExitStack | None = contextlib.ExitStack()
        weakref.finalize(self, _abandon, self._stack, os.getpid())

    @classmethod
    def open_for_append(cls, file_name: Any) -> FileWriter:
        """A writer that begins with the rows of this file and of those that were written with it. It copies them."""
        old, self = Shards(file_name), cls(file_name, overwrite=True)
        first, self._paths = old.parts[0], [part.path for part in old.parts]
        self._header_size, self._page_size, self._indexed = first.header_size, first.page_size, first.indexed
        self.add_schema(first.layout.schema, first.description)
        for shard, part in zip(self._begun(), old.parts):
            for rows in chunks(part.rows(range(part.count), old.columns(None)), 256, False):
                shard.add(list(map(self._layout.encoded, rows)))
        return self

    def _check_unbegun(self, method: str) -> None:
        if self._shards:
            raise RuntimeError(f"FileWriter.{method} must come before the first rows.")

    def add_schema(self, content: Mapping[str, Any], desc: str | None = None) -> int:
        """Give each field a `type`, and an array a `shape` too, in which one size may be -1."""
        if self._layout is not None:
            raise RuntimeError("FileWriter.add_schema: a file has one schema.")
        try:
            self._layout, self._description = Layout(content), desc or ""
        except ValueError as error:
            raise ValueError(f"FileWriter.add_schema: {error}.") from None
        return SUCCESS

    def add_index(self, index_fields: Sequence[str]) -> int:
        """Put these scalar or text fields in the index. By default all are."""
        self._check_unbegun("add_index")
        if self._layout is None or not set(index_fields) <= set(self._layout.plain):
            raise ValueError(f"FileWriter.add_index: {index_fields} are not all scalar or text fields of the schema.")
        self._indexed = list(dict.fromkeys([*self._indexed, *index_fields]))
        return SUCCESS

    def _size(self, method: str, size: int, least: int, most: int) -> int:
        self._check_unbegun(method)
        if not least <= size <= most or size % 4:
            raise ValueError(f"FileWriter.{method}: give a multiple of 4 from {least:,} to {most:,}, got {size}.")
        return size

    def set_header_size(self, header_size: int) -> int:
        """The bytes that are kept for the header."""
        self._header_size = self._size("set_header_size", header_size, 1 << 14, 1 << 27)
        return SUCCESS

    def set_page_size(self, page_size: int) -> int:
        """The bytes of a page, which a row must fit."""
        self._page_size = self._size("set_page_size", page_size, 1 << 15, 1 << 28)
        return SUCCESS

    def _begun(self) -> list[_Shard]:
        if self._layout is None or self._stack is None:
            raise RuntimeError("FileWriter: rows come after add_schema and before commit.")
        if not self._shards:
            if not self._overwrites and (taken := list(filter(os.path.exists, self._paths))):
                raise RuntimeError(f"FileWriter: {taken[0]} exists already. Pass overwrite=True to replace it.")
            self._indexed = self._indexed or self._layout.plain
            self._shards = [_Shard(weakref.proxy(self), number, self._stack) for number in range(len(self._paths))]
        return self._shards

    def _encoded(self, number: int, row: Mapping[str, Any]) -> _Encoded:
        try:
            found: _Encoded = self._layout.encoded(row)
        except ValueError as error:
            raise ValueError(f"FileWriter.write_raw_data: in row {number}, {error}.") from None
        if (size := 8 + max(len(found[1]), len(found[2]))) > self._page_size:
            raise ValueError(f"FileWriter.write_raw_data: row {number} takes {size:,} bytes. Call set_page_size.")
        return found

    def write_raw_data(self, raw_data: Sequence[Mapping[str, Any]], parallel_writer: bool = False) -> int:
        """Add rows, of which each file takes a run. If one does not fit the schema, none is added."""
        shards, rows = self._begun(), list(itertools.starmap(self._encoded, enumerate(raw_data)))
        (share, rest), coming = divmod(len(rows), len(shards)), iter(rows)
        shortest = set(sorted(shards, key=lambda shard: shard.count)[:rest])
        for shard in shards:
            if own := list(itertools.islice(coming, share + (shard in shortest))):
                shard.add(own)
        return SUCCESS

    def commit(self) -> int:
        """Finish the files, and give them their names."""
        for shard in self._begun():
            shard.finish()
        stack, self._stack = self._stack, None
        stack.close()  # type: ignore[union-attr]
        return SUCCESS


def write_all(path: Any, shards: int, schema: Any, rows: Iterable[Mapping[str, Any]], indexed: Any = None) -> int:
    writer = FileWriter(path, shards)
    writer.add_schema(schema)
    writer.add_index(indexed or [])
    for part in chunks(iter(rows), 256, False):
        writer.write_raw_data(part)
    return writer.commit()
