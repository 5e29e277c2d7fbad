"""A row as MindRecord holds it: scalars and text as MessagePack, and arrays and bytes in a *blob*.

A blob has its fields in the order of their names, each behind a big-endian size unless it is the only one. An array of
integers is packed: a count, two bits for the width of each number, and the numbers.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Collection, Mapping
from typing import Any

import msgpack
import numpy as np

_NUMBERS = "int32", "int64", "float32", "float64"
_SHIFTS, _BYTES = np.array([6, 4, 2, 0], np.uint8), np.arange(8, dtype=np.uint8)


def _packed(array: np.ndarray) -> bytes:
    numbers = array.astype("<i8").reshape(-1)
    sizes = np.where(numbers < 0, ~numbers, numbers)
    codes = np.zeros(len(numbers) + -len(numbers) % 4, np.uint8)
    codes[: len(numbers)] = np.searchsorted([2**7, 2**15, 2**31], sizes, "right")
    digits = numbers.view(np.uint8).reshape(-1, 8)[(1 << codes[: len(numbers), None]) > _BYTES]
    widths = (codes.reshape(-1, 4) << _SHIFTS).sum(1, np.uint8)
    return len(numbers).to_bytes(4, "big") + widths.tobytes() + digits.tobytes()


def _unpacked(data: memoryview) -> np.ndarray:
    count = int.from_bytes(data[:4], "big")
    codes = np.frombuffer(data, np.uint8, -(-count // 4), 4)
    widths = 1 << (codes[:, None] >> _SHIFTS & 3).reshape(-1)[:count].astype(np.int64)
    ends, digits = widths.cumsum(), data[4 + len(codes) :]
    if len(digits) != (ends[-1] if count else 0):
        raise ValueError(f"{count} integers do not take {len(digits)} bytes")
    # Eight bytes that end with the number's have its sign on top.
    windows = np.ndarray(len(digits) + 1, "<i8", bytes(8) + digits, strides=1)
    return windows[ends] >> 64 - 8 * widths


class Layout:
    """The fields of a schema."""

    def __init__(self, schema: Any, packs: bool = True) -> None:
        if not isinstance(schema, Mapping) or not schema:
            raise ValueError(f"a schema maps names to types, got {schema!r:.100}")
        for name, field in schema.items():
            is_array = isinstance(field, Mapping) and isinstance(field.get("shape"), list)
            if not (
                re.fullmatch(r"\w+", name, re.ASCII)
                and isinstance(field, Mapping)
                and field.get("type") in (_NUMBERS if is_array else (*_NUMBERS, "string", "bytes"))
                and len(field) == 1 + is_array
                and all(type(size) is int for size in field.get("shape", ()))
            ):
                raise ValueError(f"the field {name!r:.100} cannot be {field!r:.100}")
        self.schema, self._packs = {name: dict(schema[name]) for name in sorted(schema)}, packs
        self.blobs = [name for name, field in self.schema.items() if "shape" in field or field["type"] == "bytes"]
        self.plain = [name for name in self.schema if name not in self.blobs]

    def _stored(self, name: str, row: Mapping[str, Any]) -> Any:
        kind, shape = self.schema[name]["type"], self.schema[name].get("shape")
        try:
            value = row[name]
            if kind in ("bytes", "string"):
                return bytes(memoryview(value)) if kind == "bytes" else str.__str__(value)
            array = np.asarray(value)
            with np.errstate(invalid="ignore"):
                cast = array.astype(kind, casting="unsafe" if array.dtype.kind in "biuf" else "safe")
            if kind.startswith("int") and not np.array_equal(array, cast):
                raise ValueError("it would lose digits")
            if shape is None:
                return cast.item()
            return _packed(cast.reshape(shape)) if kind.startswith("int") else cast.reshape(shape).tobytes()
        except (KeyError, TypeError, ValueError) as error:
            cause = "is missing" if name not in row else f"does not fit {self.schema[name]}: {error}"
            raise ValueError(f"the field {name!r} {cause}") from None

    def encoded(self, row: Mapping[str, Any]) -> tuple[dict[str, Any], bytes, bytes]:
        """The plain fields, as they are and as bytes, and the blob."""
        plain, parts = (
            {name: self._stored(name, row) for name in self.plain},
            [self._stored(n, row) for n in self.blobs],
        )
        blob = parts[0] if len(parts) == 1 else b"".join(len(part).to_bytes(8, "big") + part for part in parts)
        return plain, msgpack.packb(plain or {"id": 0}), blob if parts else bytes(4)

    def of_plain(self, data: bytes) -> dict[str, Any]:
        found = msgpack.unpackb(data)
        converters: dict[str, Any] = {"str": str.__str__, "int": operator.index, "flo": float}
        return {name: converters[self.schema[name]["type"][:3]](found[name]) for name in self.plain}

    def of_blob(self, data: bytes, wanted: Collection[str]) -> dict[str, Any]:
        found, view, end = {}, memoryview(data), 0
        for name in self.blobs:
            start = end + 8 * (len(self.blobs) > 1)
            end = start + int.from_bytes(view[end:start], "big") if start else len(view)
            if name in wanted:
                found[name] = self._value(self.schema[name], view[start:end])
        if end != len(view):
            raise ValueError(f"its fields take {end:,} of its {len(view):,} bytes")
        return found

    def _value(self, field: Mapping[str, Any], data: memoryview) -> Any:
        if (kind := field["type"]) == "bytes":
            return bytes(data)
        array = _unpacked(data) if self._packs and kind.startswith("int") else np.frombuffer(data, kind)
        return array.astype(kind).reshape(field["shape"])
