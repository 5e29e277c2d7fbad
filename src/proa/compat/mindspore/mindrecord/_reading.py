"""Reads MindRecord files. Each has a JSON header and pages of records, and an SQLite index beside it finds a row."""

from __future__ import annotations

import bisect
import collections
import contextlib
import itertools
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from proa._lib.files.errors import MAX_HEADER, FormatError, MissingFileError, expect, reading
from proa.compat.mindspore.mindrecord._rows import Layout

PLACES = "PAGE_ID_RAW, PAGE_OFFSET_RAW, PAGE_OFFSET_RAW_END", "PAGE_ID_BLOB, PAGE_OFFSET_BLOB, PAGE_OFFSET_BLOB_END"
_DAMAGE = ValueError, TypeError, LookupError, OverflowError, RecursionError, sqlite3.DatabaseError
_ROWS_AT_ONCE = 64


class Shard:
    """One file. It keeps nothing open, and nothing for each row."""

    def __init__(self, path: Any) -> None:
        self.path = os.path.abspath(os.fsdecode(path))
        with reading(self.path) as file:
            self._size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
            try:
                if length > min(self._size, MAX_HEADER):
                    raise ValueError(f"it claims {length:,} bytes")
                self._take(json.loads(file.read(length)))
            except _DAMAGE as error:
                raise FormatError(f"it is not MindRecord, or its header is damaged ({error!s:.200})") from None
        if not os.path.isfile(f"{self.path}.db"):
            raise MissingFileError(f"Cannot load {self.path}: its index {os.path.basename(self.path)}.db is missing.")

    def _take(self, header: Any) -> None:
        if header["version"] not in ("2.0", "3.0"):
            raise ValueError(f"the version {header['version']} is not known")
        (schema,) = header["schema"]
        self.layout, self.description = Layout(schema["schema"], header["version"] == "3.0"), schema["desc"]
        self.header_size, self.page_size = expect(int, header["header_size"]), expect(int, header["page_size"])
        self.names = [os.path.basename(name) for name in header["shard_addresses"]]
        self.indexed = [expect(str, each["index_field"]) for each in header["index_fields"] or ()]
        self.count = max([0, *(expect(int, page["end_row_id"]) for page in header["page"] or ())])
        if self.count * 8 > self._size:
            raise ValueError(f"it claims {self.count:,} rows")

    def _record(self, file: Any, page: int, start: int, end: int) -> bytes:
        place = self.header_size + page * self.page_size + start
        if not (start + 8 <= end and 0 <= place <= self._size - (end - start)):
            raise ValueError(f"the file is cut short before byte {place + end - start:,}")
        file.seek(place)
        if int.from_bytes(file.read(8), "little") != end - start - 8:
            raise ValueError(f"the size at byte {place:,} is not that in the index")
        return file.read(end - start - 8)

    def rows(self, numbers: Sequence[int], columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        layout, query = self.layout, f"SELECT {', '.join(PLACES)} FROM INDEXES WHERE ROW_ID = ?"
        has_plain, has_blobs = (not set(own).isdisjoint(columns) for own in (layout.plain, layout.blobs))
        address = Path(f"{self.path}.db").as_uri() + "?mode=ro&immutable=1"
        with open(self.path, "rb") as file, contextlib.closing(sqlite3.connect(address, uri=True)) as index:
            for number in numbers:
                try:
                    if (places := index.execute(query, [number]).fetchone()) is None:
                        raise ValueError("the index lacks it")
                    row = layout.of_plain(self._record(file, *places[:3])) if has_plain else {}
                    row |= layout.of_blob(self._record(file, *places[3:]), columns) if has_blobs else {}
                except _DAMAGE as error:
                    raise FormatError(f"Cannot read {self.path}: row {number} is damaged ({error!s:.200}).") from None
                yield {name: row[name] for name in columns}


class Shards:
    """The rows of a list of files, or of all that were written together with one."""

    def __init__(self, files: Any) -> None:
        if not isinstance(files, list | tuple):
            first = Shard(files)
            files = [Path(first.path).with_name(name) for name in first.names] if first.names[1:] else [files]
        if not files:
            raise ValueError("The list of MindRecord files is empty.")
        self.parts = list(map(Shard, files))
        self.layout, self.starts = self.parts[0].layout, [0, *itertools.accumulate(own.count for own in self.parts)]
        if others := [own.path for own in self.parts if own.layout.schema != self.layout.schema]:
            raise FormatError(f"Cannot load {others[0]}: its schema is not that of {self.parts[0].path}.")

    def __len__(self) -> int:
        return self.starts[-1]

    def columns(self, wanted: Sequence[str] | None) -> list[str]:
        if missing := [name for name in wanted or () if name not in self.layout.schema]:
            raise RuntimeError(f"{self.parts[0].path} has no column {missing[0]!r}; it has {list(self.layout.schema)}.")
        return list(wanted or self.layout.schema)

    def rows(self, numbers: Sequence[int], columns: Sequence[str]) -> list[dict[str, Any]]:
        wanted, found = collections.defaultdict(list), dict[Any, Any]()
        for number in sorted(set(map(int, numbers))):
            if not 0 <= number < len(self):
                raise IndexError(f"There is no row {number} among the {len(self)} of {self.parts[0].path}.")
            wanted[bisect.bisect_right(self.starts, number) - 1].append(number)
        for place, own in wanted.items():
            found.update(zip(own, list(self.parts[place].rows([n - self.starts[place] for n in own], columns))))
        return [found[number] for number in numbers]

    def every(self, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield from self.rows(range(len(self))[start : start + _ROWS_AT_ONCE], columns)


class FileReader:
    """The rows of MindRecord files, as dicts."""

    def __init__(self, file_name: Any, num_consumer: int = 4, columns: Any = None, operator: None = None) -> None:
        if operator is not None:
            raise NotImplementedError("FileReader: operator is not supported.")
        self._shards = Shards(file_name)
        self._rows = self._shards.every(self._shards.columns(columns))

    def get_next(self) -> Iterator[dict[str, Any]]:
        """An iterator over the rows that are left."""
        return self._rows

    def schema(self) -> dict[str, Any]:
        """The type and the shape of each field."""
        return dict(self._shards.layout.schema)

    def len(self) -> int:
        """The number of rows."""
        return len(self._shards)

    def close(self) -> None:
        """Read no further."""
        self._rows = iter(())

    finish = close


class MindPage:
    """The rows that have one value of the indexed field `category_field`, a page at a time."""

    def __init__(self, file_name: Any, num_consumer: int = 4) -> None:
        self._shards, self.category_field = Shards(file_name), ""
        self.candidate_fields = self._shards.parts[0].indexed

    def _categories(self) -> dict[str, list[int]]:
        if (field := self.category_field) not in self.candidate_fields:
            raise ValueError(f"MindPage: set category_field to one of {self.candidate_fields}.")
        found = collections.defaultdict(list)
        for number, row in enumerate(self._shards.every([field])):
            found[str(row[field])].append(number)
        return dict(sorted(found.items()))

    def read_category_info(self) -> str:
        """The name, the number and the size of each category, as JSON."""
        rows = [{"count": len(own), "id": n, "name": name} for n, (name, own) in enumerate(self._categories().items())]
        return json.dumps({"categories": rows, "key": f"{self.category_field}_0"}, separators=(",", ":"))

    def read_at_page_by_name(self, category_name: str, page: int, num_row: int) -> list[dict[str, Any]]:
        """The rows of one page, where each has `num_row`."""
        numbers = self._categories()[category_name][page * num_row : (page + 1) * num_row]
        return self._shards.rows(numbers, self._shards.columns(None))

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[dict[str, Any]]:
        """The same, by the category's number."""
        return self.read_at_page_by_name(list(self._categories())[category_id], page, num_row)
