"""The wire format of protocol buffers, which is all that MindSpore's checkpoints and fluid's programs need of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from proa._lib.files.errors import FormatError

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
Data = bytes | bytearray | memoryview

_WIDTHS = {FIXED64: 8, FIXED32: 4}


def read_varint(data: Data, at: int) -> tuple[int, int]:
    """The unsigned number that begins at `at`, and where it ends."""
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for place, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number % 2**64, at + place + 1
    raise FormatError("it is cut short or damaged: a number does not end")


def signed(number: int) -> int:
    """The int32 or int64 that a varint holds."""
    return number - 2**64 if number >> 63 else number


def fields(data: Data) -> Iterator[tuple[int, int, Any]]:
    """Each field's number, wire type and value: an unsigned integer for a varint, else a view of its bytes."""
    view, at, end = memoryview(data), 0, len(data)
    while at < end:
        key, at = (view[at], at + 1) if view[at] < 0x80 else read_varint(view, at)
        number, kind = key >> 3, key & 7
        if number and kind in (VARINT, DELIMITED):
            size, at = (view[at], at + 1) if at < end and view[at] < 0x80 else read_varint(view, at)
        elif number and kind in _WIDTHS:
            size = _WIDTHS[kind]
        else:
            raise FormatError(f"it is damaged or of another format: it has a field {number} of wire type {kind}")
        if kind == VARINT:
            yield number, kind, size
        elif size > len(view) - at:
            raise FormatError(f"it is cut short or damaged: a field has {len(view) - at:,} of its {size:,} bytes")
        else:
            yield number, kind, view[at : (at := at + size)]


class Message:
    """The fields of one message, by number. Asking for one as what it is not is a `FormatError`."""

    def __init__(self, data: Data) -> None:
        self._fields: dict[int, list[tuple[int, Any]]] = {}
        for number, kind, value in fields(data):
            self._fields.setdefault(number, []).append((kind, value))

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def __iter__(self) -> Iterator[int]:
        return iter(self._fields)

    def blocks(self, number: int) -> list[memoryview]:
        """The bytes of each occurrence of a field of strings, bytes, messages or fixed-width numbers."""
        found = self._fields.get(number, ())
        if len(blocks := [value for kind, value in found if kind != VARINT]) != len(found):
            raise FormatError(f"it is damaged or of another format: field {number} is a number")
        return blocks

    def integers(self, number: int) -> list[int]:
        """A repeated field of signed integers, bools or enums, packed or not."""
        numbers = []
        for kind, value in self._fields.get(number, []):
            if kind in _WIDTHS:
                raise FormatError(f"it is damaged or of another format: field {number} is not an integer")
            if kind == VARINT:
                numbers.append(signed(value))
            at = 0
            while kind == DELIMITED and at < len(value):
                item, at = read_varint(value, at)
                numbers.append(signed(item))
        return numbers

    def texts(self, number: int) -> list[str]:
        try:
            return [str(block, "utf-8") for block in self.blocks(number)]
        except UnicodeDecodeError:
            raise FormatError(f"it is damaged or of another format: field {number} is not text") from None

    def messages(self, number: int) -> list[Message]:
        return [Message(block) for block in self.blocks(number)]

    def integer(self, number: int, default: int = 0) -> int:
        return [default, *self.integers(number)][-1]

    def text(self, number: int, default: str = "") -> str:
        return [default, *self.texts(number)][-1]

    def message(self, number: int) -> Message:
        """The message in a field; an empty one if it is absent."""
        return Message(blocks[-1] if (blocks := self.blocks(number)) else b"")


def varint(number: int) -> bytes:
    number %= 2**64
    digits = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(digit | 0x80 for digit in digits[:-1]), digits[-1]])


def integer_fields(number: int, values: Iterable[int]) -> bytes:
    """A field of integers, not packed."""
    return b"".join(varint(number << 3 | VARINT) + varint(value) for value in values)


def opening(number: int, size: int) -> bytes:
    """What precedes the `size` bytes of a string, bytes or a message, so that they need not be copied."""
    return varint(number << 3 | DELIMITED) + varint(size)


def delimited(number: int, data: bytes | str) -> bytes:
    """A field of bytes, text or a message."""
    data = data.encode() if isinstance(data, str) else data
    return opening(number, len(data)) + data
