"""A checksum around a pickle, where other readers do not look.

The head is a string that the pickle pushes and pops at once; the trailer follows the pickle's end. Either one shows
that the other must be there, so no single fault can pass a file off as one that never had a checksum.
"""

from __future__ import annotations

import pickle
import re
import struct
import zlib
from collections.abc import Sequence
from typing import IO, Any

from proa._lib.files import checksum
from proa._lib.files.errors import FormatError, bytes_left

_HEAD = re.compile(rb"\x80[\x02-\x05]X\x1a\0\0\0proa:([0-9]{4}):([0-9a-f]{16})0")
_HEAD_SIZE = 34
_MAGIC = b"proa-crc"
_TRAILER = struct.Struct("<8sQI")  # the magic, the pickle's length, its CRC-32


def write(file: IO[bytes], protocol: int, body: Sequence[Any]) -> None:
    """Write a pickle whose opcodes after PROTO are the buffers `body`."""
    length = _HEAD_SIZE + sum(memoryview(block).nbytes for block in body)
    note = b"proa:%04d:%016x" % (checksum.VERSION, length)
    head = pickle.PROTO + bytes([protocol]) + pickle.BINUNICODE + struct.pack("<I", len(note)) + note + pickle.POP
    crc = 0
    for block in [head, *body]:
        file.write(block)
        crc = zlib.crc32(block, crc)
    file.write(_TRAILER.pack(_MAGIC, length, crc))


def verified(file: IO[bytes]) -> tuple[int, int] | None:
    """The lengths of the pickle that begins here and of its trailer, or None if it never had a checksum."""
    start, size = file.tell(), bytes_left(file)
    try:
        if (head := _HEAD.match(file.read(_HEAD_SIZE))) is None:
            if size >= _TRAILER.size:
                file.seek(start + size - _TRAILER.size)
                magic, length, _ = _TRAILER.unpack(file.read(_TRAILER.size))
                # In a stream of several objects the trailer may be that of a later one.
                if magic == _MAGIC and length >= size - _TRAILER.size:
                    raise FormatError("its first bytes are damaged")
            return None
        checksum.check_version(int(head[1]))
        length = int(head[2], 16)
        if length + _TRAILER.size > size:
            raise FormatError(f"it is cut short or damaged: it has {size:,} of {length + _TRAILER.size:,} bytes")
        file.seek(start)
        found = checksum.of_next(file, length)
        magic, repeated, stored = _TRAILER.unpack(file.read(_TRAILER.size))
        if (magic, repeated) != (_MAGIC, length):
            raise FormatError("it is damaged: its checksum is not where its head says")
        checksum.compare(found, stored)
        return length, _TRAILER.size
    finally:
        file.seek(start)


def check_none_follows(file: IO[bytes]) -> None:
    """After a pickle that had no head."""
    here = file.tell()
    if file.read(len(_MAGIC)) == _MAGIC:
        raise FormatError("its first bytes are damaged")
    file.seek(here)
