"""Paddle's binary files of variables: one to a file, or several back to back in the order of their names.

proa adds fields to each variable's description, which Paddle skips: its name, how many follow it, and a checksum.
"""

from __future__ import annotations

import functools
import math
import os
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from proa._lib.files import arrays, folders, journal, wire
from proa._lib.files.errors import MAX_RANK, FormatError, MissingFileError, bytes_left, name_of, reading

# By Paddle's numbers. bfloat16 travels as its bits in uint16.
DTYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64", 20: "uint8", 21: "int8",
    22: "bfloat16", 23: "complex64", 24: "complex128",
}  # fmt: skip
_NUMBERS = {name: number for number, name in DTYPES.items()}
_DTYPE, _SIZES, _NAME, _FOLLOWING, _CHECKSUM = 1, 2, 1901, 1902, 1903


class Record(NamedTuple):
    array: np.ndarray
    name: str | None  # in a file of proa's, which has been verified


def _description(dtype: int, shape: Sequence[int], name: str, following: int) -> bytes:
    plain = wire.integer_fields(_DTYPE, [dtype]) + wire.integer_fields(_SIZES, shape)
    return plain + wire.delimited(_NAME, name) + wire.integer_fields(_FOLLOWING, [following])


def write(file: IO[bytes], values: Mapping[str, Any]) -> None:
    """Tensors or arrays, in the order of their names."""
    for place, name in enumerate(sorted(values), 1):
        held: list[Any] = []
        array = arrays.native(arrays.elements(values[name], held))
        if (dtype := _NUMBERS.get(arrays.dtype_name(array))) is None:
            raise TypeError(f"Cannot save {name}: Paddle's files do not hold {array.dtype}.")
        data, description = arrays.raw(array), _description(dtype, array.shape, name, len(values) - place)
        description += wire.integer_fields(_CHECKSUM, [zlib.crc32(data, zlib.crc32(description))])
        file.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
        file.write(data)


def _require(file: IO[bytes], size: int) -> int:
    if not 0 <= size <= bytes_left(file):
        raise FormatError(f"it is cut short or damaged: {size:,} bytes are announced, and {bytes_left(file):,} left")
    return size


def _numbers(file: IO[bytes], layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(_require(file, struct.calcsize(layout))))


def _record(file: IO[bytes]) -> tuple[Record, int | None]:
    version, levels = _numbers(file, "<IQ")
    if version or levels > MAX_RANK:
        raise FormatError("it is damaged, or not a file of Paddle's variables")
    for _ in range(levels):  # A scope holds no LoD.
        file.seek(_require(file, *_numbers(file, "<Q")), os.SEEK_CUR)
    version, size = _numbers(file, "<Ii")
    told = wire.Message(file.read(_require(file, size)))
    number, shape = told.integer(_DTYPE, -1), told.integers(_SIZES)
    if version or number not in DTYPES or len(shape) > MAX_RANK or not all(0 <= size < 2**40 for size in shape):
        raise FormatError(f"it is damaged: it describes a variable of type {number} and shape {shape!s:.80}")
    dtype = np.dtype(DTYPES[number].replace("bfloat16", "uint16"))
    data = np.empty(_require(file, math.prod(shape) * dtype.itemsize), np.uint8)
    file.readinto(data.data)  # type: ignore[attr-defined]
    array = data.view(dtype).reshape(shape)
    if not any(field in told for field in (_NAME, _FOLLOWING, _CHECKSUM)):
        return Record(array, None), None
    name, following = told.text(_NAME), told.integer(_FOLLOWING)
    if told.integer(_CHECKSUM, -1) != zlib.crc32(data.data, zlib.crc32(_description(number, shape, name, following))):
        raise FormatError(f"it is damaged: the checksum of {name!r:.80} does not hold")
    return Record(array, name), following


def read_open(file: IO[bytes]) -> list[Record]:
    """Every variable up to the end."""
    records, following = list[Record](), None
    while bytes_left(file) or following or not records:
        record, following = _record(file)
        records.append(record)
    return records


def read_combined(source: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The variables of one file. Paddle stores no names, so they must be all that it holds."""
    with reading(source) as file:
        records = read_open(file)
    named = {record.name: record.array for record in records}
    if all(name in named for name in names):
        return {name: named[name] for name in names}
    if len(records) != len(set(names)):
        raise FormatError(
            f"Cannot load {name_of(source)}: it holds {len(records)} variables, and {len(set(names))} are asked for. "
            "They are matched in the order of their names, so the program must have those that were saved."
        )
    return {name: record.array for name, record in zip(sorted(set(names)), records)}


def begins(start: bytes) -> bool:
    """Whether these 32 bytes may be the first of such a file."""
    levels = int.from_bytes(start[4:12], "little")
    return start[:4] == bytes(4) and len(start) > 20 and levels <= MAX_RANK and (levels > 0 or start[20] == 8)


def names_in(folder: str) -> list[str]:
    """The files of `folder` that hold variables, or seem to have held them."""

    def holds(name: str) -> bool:
        with journal.opened(os.path.join(folder, name)) as file:
            return not any(file.read(4))

    return [name for name in folders.names(folder) if holds(name)]


def read_folder(folder: str, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The variables in the files of these names."""
    paths = {name: folders.inside(folder, name) for name in names}

    def read() -> dict[str, np.ndarray]:
        if missing := [name for name, path in paths.items() if not journal.is_file(path)]:
            raise MissingFileError(
                f"Cannot load {folder}: it has no file for {missing!s:.400}. If the variables were saved in one file, "
                "name that file."
            )
        return {name: read_combined(path, [name])[name] for name, path in paths.items()}

    return folders.read(folder, list(paths.values()), read)


def load(folder: str, names: Sequence[str], filename: str | None) -> dict[str, np.ndarray]:
    """From the file `filename`, which is relative to `folder`, or without one from a file for each variable."""
    if filename is None or not names:
        return read_folder(folder, names)
    return read_combined(folders.inside(*os.path.split(os.path.join(folder, filename))), names)


def writers(values: Mapping[str, Any], filename: str | None) -> dict[str, folders.Writer]:
    """For `folders.write`: the one file `filename`, or without one a file for each variable."""
    if filename is not None and values:
        return {filename: functools.partial(write, values=values)}
    return {name: functools.partial(write, values={name: value}) for name, value in values.items()}


def contents(source: Any, file: IO[bytes] | None = None) -> tuple[Any, bool]:
    """What a folder or an open file holds, and whether all of it was verified.

    One variable alone is an array. Several go by their names, or where Paddle has stored none by their places.
    """
    if file is None:
        folder = os.fsdecode(source)
        if not (names := names_in(folder)):
            raise FormatError(f"Cannot load {folder}: it is a folder with no files of variables. Name a file in it.")
        return read_folder(folder, names), False
    records = read_open(file)
    named = {record.name or str(place): record.array for place, record in enumerate(records)}
    return named if len(records) > 1 else records[0].array, all(record.name for record in records)
