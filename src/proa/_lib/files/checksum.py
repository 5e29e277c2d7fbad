"""The checksum of every format: CRC-32, which finds any one flipped bit and any burst of up to 32."""

from __future__ import annotations

import zlib
from typing import IO

from proa._lib.files.errors import FormatError

VERSION = 1
_BLOCK = 1 << 18  # stays in the cache between the read and the sum


def of_next(file: IO[bytes], nbytes: int, crc: int = 0) -> int:
    """`crc` carried on over the next `nbytes` of `file`."""
    while nbytes and (block := file.read(min(nbytes, _BLOCK))):
        crc, nbytes = zlib.crc32(block, crc), nbytes - len(block)
    return crc


def check_version(version: int) -> None:
    if version != VERSION:
        raise FormatError(
            f"it has format version {version} and this proa reads version {VERSION}; "
            "a newer proa wrote it, or it is damaged"
        )


def compare(found: int, stored: int) -> None:
    if found != stored:
        raise FormatError(f"it is damaged: its checksum is {found:08x}, and was {stored:08x} when it was written")
