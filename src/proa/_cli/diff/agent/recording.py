"""The file of a recorded run: a zip archive of arrays, each stored once, and of JSON that names them."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

VERSION = 1
MAX_ELEMENTS, SAMPLE = 1 << 22, 1 << 16  # Of a larger result, only so many elements are kept.
MAX_BYTES, MAX_INDEX_BYTES = 1 << 33, 1 << 28
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError
_INDEX = "recording.json"
_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"


class Array(NamedTuple):
    """A tensor's elements. NumPy has no bfloat16, so `dtype` may differ from theirs."""

    elements: np.ndarray
    dtype: str
    shape: tuple[int, ...]

    @property
    def is_whole(self) -> bool:
        return self.elements.shape == self.shape

    def sampled(self) -> Array:
        return self._replace(elements=self.elements.ravel()[sample_of(self.elements.size)])


def array_of(elements: Any, dtype: str = "") -> Array:
    elements = np.array(elements, order="C")
    return Array(elements, dtype or elements.dtype.name, elements.shape)


def sample_of(size: int) -> np.ndarray:
    """Evenly spread places. The odd step keeps them from all falling in one column."""
    return np.arange(SAMPLE, dtype=np.int64) * (size // SAMPLE - 1 | 1) % size


class Writer:
    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        self._archive = zipfile.ZipFile(self._path + ".partial", "w")
        self._entries: dict[str, Any] = {}
        self._stored: set[str] = set()
        self.nbytes = 0

    def put(self, key: str, array: Array) -> None:
        data = array.elements.astype(array.elements.dtype.newbyteorder("<"), copy=False).tobytes()
        name = hashlib.sha1(data).hexdigest()
        if name not in self._stored:
            self._stored.add(name)
            self._archive.writestr(name, data)
            self.nbytes += len(data)
        self._entries[key] = [name, array.elements.dtype.name, array.dtype, array.shape, array.is_whole]

    def close(self, facts: dict[str, Any]) -> None:
        index = {"format": "proa.diff", "version": VERSION, **facts, "entries": self._entries}
        self._archive.writestr(_INDEX, json.dumps(index), zipfile.ZIP_DEFLATED)
        self._archive.close()
        os.replace(self._path + ".partial", self._path)

    def discard(self) -> None:
        self._archive.close()
        os.remove(self._path + ".partial")


class Reader:
    """Raises ValueError for a file that is damaged, or of another kind."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self._archive = zipfile.ZipFile(path)
            if self._archive.getinfo(_INDEX).file_size > MAX_INDEX_BYTES:
                raise ValueError(f"its index has more than {MAX_INDEX_BYTES:,} bytes")
            self.facts = json.loads(self._archive.read(_INDEX))
            if self.facts["version"] > VERSION:
                raise ValueError(f"it has format version {self.facts['version']}, and this release reads {VERSION}")
            self._entries = dict(self.facts["entries"])
        except _DAMAGE as error:
            raise ValueError(f"{path} is not a whole recording of `proa diff`: {error}") from None

    def get(self, key: str) -> Array | None:
        if key not in self._entries:
            return None
        try:
            name, stored, dtype, shape, is_whole = self._entries[key]
            info = self._archive.getinfo(name)
            if stored not in _DTYPES.split() or info.compress_type != zipfile.ZIP_STORED:
                raise ValueError(f"it has an array of {stored!r:.40}, or a compressed one")
            elements = np.frombuffer(self._archive.read(info), np.dtype(stored).newbyteorder("<"))
            return Array(elements.reshape(shape if is_whole else [SAMPLE]), dtype, tuple(shape))
        except _DAMAGE as error:
            raise ValueError(f"{self._path} is damaged: {error}") from None
