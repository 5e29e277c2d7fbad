"""MindSpore's checkpoint: a protocol buffer of named tensors.

proa's checksum is in a first and a last field that MindSpore does not know, and so skips. Either one shows that the
other must be there, so that a file cut between two tensors does not pass for a smaller one.
"""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import check_fits
from proa._lib.files import arrays, checksum, wire
from proa._lib.files.atomic import writing
from proa._lib.files.errors import MAX_RANK, FormatError, bytes_left

_HEAD_FIELD, _TRAILER_FIELD = 1000, 1001
_HEAD_OPENING = wire.opening(_HEAD_FIELD, 26) + b"proa:"
_HEAD = re.compile(re.escape(_HEAD_OPENING) + rb"([0-9]{4}):([0-9a-f]{16})")
_HEAD_SIZE = len(_HEAD_OPENING) + 21
_TRAILER_OPENING = wire.opening(_TRAILER_FIELD, 12) + b"proa-crc"
_TRAILER_SIZE = len(_TRAILER_OPENING) + 4
_OWN_MARK, _OWN_SIZE = b"crc_num", 17  # of MindSpore's own, optional checksum
_PIECE = 512 << 20  # A larger tensor repeats under its name, since a message holds less than 2 GiB.
_TITLES = "Bool Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 BFloat16 Float32 Float64 Complex64 Complex128"
_TYPES = {title.lower(): title for title in _TITLES.split()}


def begins(start: bytes) -> bool:
    """Whether a file with these first bytes is of this format: proa's head, or an entry that opens with its name."""
    return start.startswith(_HEAD_OPENING) or re.match(rb"\n[\x80-\xff]{0,4}[\0-\x7f]\n", start) is not None


def write(target: Any, entries: Mapping[str, Any], *, with_own_checksum: bool = False) -> None:
    """Write tensors, arrays and strings by name. `with_own_checksum` adds MindSpore's, which 2.0 cannot read."""
    held: list[Any] = []
    described = [(name, *_described(name, value, held)) for name, value in entries.items()]
    length = _HEAD_SIZE + sum(len(head) + stop - start for entry in described for head, start, stop in _pieces(*entry))
    crc = 0
    with writing(target) as file:

        def put(block: Any) -> None:
            nonlocal crc
            file.write(block)
            crc = zlib.crc32(block, crc)

        put(b"%s%04d:%016x" % (_HEAD_OPENING, checksum.VERSION, length))
        for name, title, array in described:
            data = arrays.raw(arrays.native(array))
            for head, start, stop in _pieces(name, title, array):
                put(head)
                put(data[start:stop])
        put(_TRAILER_OPENING + crc.to_bytes(4, "little"))
        if with_own_checksum:
            file.write(_OWN_MARK + crc.to_bytes(10, "big"))


def _described(name: Any, value: Any, held: list[Any]) -> tuple[str, np.ndarray]:
    if isinstance(name, str) and isinstance(value, str):
        return "str", np.frombuffer(value.encode("utf-32-le"), np.uint8)
    if not isinstance(name, str) or not isinstance(value, Tensor | np.ndarray) or value.dtype.name not in _TYPES:
        raise TypeError(f"A .ckpt file holds tensors and strings under names, but {name!r} is {value!r:.80}.")
    return _TYPES[value.dtype.name], arrays.elements(value, held)


def _pieces(name: str, title: str, array: np.ndarray) -> Iterator[tuple[bytes, int, int]]:
    """For each entry of a tensor: what precedes its data, and which bytes those are."""
    label, shape = wire.delimited(1, name), [0] if title == "str" else array.shape
    for start in range(0, max(array.nbytes, 1), _PIECE):
        size = min(_PIECE, array.nbytes - start)
        inner = wire.integer_fields(1, shape) + wire.delimited(2, title) + wire.opening(3, size)
        outer = label + wire.opening(2, len(inner) + size) + inner
        yield wire.opening(1, len(outer) + size) + outer, start, start + size


def read(file: IO[bytes]) -> tuple[dict[str, Any], bool]:
    """The arrays and strings by name, and whether a checksum vouches for them. bfloat16 is `ml_dtypes`'s."""
    check_fits(bytes_left(file), getattr(file, "name", "The file"))
    body, is_verified = _verified(memoryview(file.read()))
    checkpoint = wire.Message(body)
    if strange := set(checkpoint) - {1, _HEAD_FIELD, _TRAILER_FIELD}:
        raise FormatError(f"it is damaged, encrypted or not a MindSpore checkpoint: it has a field {min(strange)}")
    pieces: dict[str, list[wire.Message]] = {}
    for entry in checkpoint.messages(1):
        if 1 not in entry or 2 not in entry:
            raise FormatError(f"it is damaged, or {entry.text(1)!r:.100} is no plain tensor")
        pieces.setdefault(entry.text(1), []).append(entry.message(2))
    return {name: _value(name, parts) for name, parts in pieces.items()}, is_verified


def _verified(data: memoryview) -> tuple[memoryview, bool]:
    if not data:
        raise FormatError("it is empty")
    has_own = data[-_OWN_SIZE:][: len(_OWN_MARK)] == _OWN_MARK
    if has_own:
        data, stored = data[:-_OWN_SIZE], int.from_bytes(data[-10:], "big")
        checksum.compare(zlib.crc32(data), stored)
    if (head := _HEAD.match(data)) is None:
        # A program that rewrites the message moves both fields to its end, and the checksum then says nothing.
        is_moved = _HEAD.match(data[-_HEAD_SIZE - _TRAILER_SIZE :]) is not None
        if data[-_TRAILER_SIZE:-4] == _TRAILER_OPENING and not is_moved:
            raise FormatError("its first bytes are damaged")
        return data, has_own
    checksum.check_version(int(head[1]))
    length = int(head[2], 16)
    if len(data) != length + _TRAILER_SIZE or data[length:-4] != _TRAILER_OPENING:
        raise FormatError(f"it is cut short or damaged: it has {len(data):,} of {length + _TRAILER_SIZE:,} bytes")
    checksum.compare(zlib.crc32(data[:length]), int.from_bytes(data[-4:], "little"))
    return data, True


def _value(name: str, parts: list[wire.Message]) -> Any:
    title, shape = parts[0].text(2), parts[0].integers(1)
    blocks = [block for part in parts for block in part.blocks(3)]
    data = blocks[0] if len(blocks) == 1 else b"".join(blocks)
    if title == "str":
        try:
            return str(data, "utf-32-le").rstrip("\0")
        except UnicodeDecodeError:
            raise FormatError(f"it is damaged: {name!r:.100} is not text") from None
    if title not in _TYPES.values():
        raise FormatError(f"{name!r:.100} has the type {title!r:.20}, which proa does not have")
    dtype = dtypes.bfloat16.numpy if title == "BFloat16" else np.dtype(title.lower())
    shape = [] if shape == [0] and data else shape  # how releases up to 2.0 write a scalar
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(data):
        raise FormatError(f"it is cut short or damaged: {name!r:.100} is {title}{shape!s:.80} in {len(data):,} bytes")
    try:
        array = np.frombuffer(data, dtype).reshape(shape)
    except ValueError as error:
        raise FormatError(f"it is damaged: {name!r:.100} has the shape {shape!s:.80}") from error
    return np.asarray(array.view(np.uint8) != 0) if title == "Bool" else array
