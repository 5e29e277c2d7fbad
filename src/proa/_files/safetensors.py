"""The safetensors format, with a checksum of the whole file among its metadata.

The library checks the layout and reads. Writing is done here, since the library cannot write to an open file.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from proa._core.tensor import Tensor
from proa._files import arrays, checksum
from proa._files.atomic import writing
from proa._files.errors import MAX_HEADER, MAX_RANK, FormatError, bytes_left, is_path, reading
from proa._ir import dtypes
from proa._ir.buffer import check_fits

_KEY = "proa.checksum"
_BLANK = b"00000000"
# The header begins with the checksum, so that it has a fixed place.
_OPENING = b'{"__metadata__":{"%s":"%d:' % (_KEY.encode(), checksum.VERSION)
_CODES = {
    "bool": "BOOL", "uint8": "U8", "int8": "I8", "int16": "I16", "int32": "I32", "int64": "I64", "uint32": "U32",
    "uint64": "U64", "float16": "F16", "uint16": "BF16", "float32": "F32", "float64": "F64",
}  # fmt: skip
_TYPES = {code: np.dtype(name).newbyteorder("<") for name, code in _CODES.items()}


class Contents(NamedTuple):
    tensors: dict[str, Any]
    metadata: dict[str, str]
    is_verified: bool  # False for a file without proa's checksum


def write(target: Any, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
    """Write tensors or arrays by name to a path or a binary file. The checksum covers `metadata` too."""
    held: list[Any] = []
    found = {key: _checked(key, value, held) for key, value in tensors.items()}
    notes = {key: value for key, value in (metadata or {}).items() if key != _KEY}
    if not all(isinstance(text, str) for pair in notes.items() for text in pair):
        raise TypeError(f"save: safetensors metadata maps strings to strings, got {notes!r:.200}.")
    header: dict[str, Any] = {"__metadata__": {_KEY: f"{checksum.VERSION}:{_BLANK.decode()}", **notes}}
    header |= {key: {"dtype": _CODES[array.dtype.name], "shape": array.shape} for key, array in found.items()}
    order, offset = sorted(found, key=lambda key: -found[key].itemsize), 0  # widest first keeps each one aligned
    for key in order:
        header[key]["data_offsets"] = offset, (offset := offset + found[key].nbytes)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER:
        raise ValueError(f"save: a safetensors header holds {MAX_HEADER:,} bytes at most; this needs {len(text):,}.")
    head = len(text).to_bytes(8, "little") + text

    def blocks() -> Iterator[memoryview]:
        return (arrays.raw(found[key].astype(found[key].dtype.newbyteorder("<"), copy=False)) for key in order)

    crc = zlib.crc32(head)
    for block in blocks():
        crc = zlib.crc32(block, crc)
    with writing(target) as file:
        file.write(head.replace(_OPENING + _BLANK, b"%s%08x" % (_OPENING, crc), 1))
        for block in blocks():
            file.write(block)


def _checked(key: Any, value: Any, held: list[Any]) -> np.ndarray:
    if not isinstance(key, str) or key == "__metadata__" or not isinstance(value, Tensor | np.ndarray):
        raise TypeError(
            f"save: safetensors holds only tensors under names, but {key!r} is a {type(value).__name__}. "
            "Use a .pdparams or .pdopt file for nested objects."
        )
    array = arrays.elements(value, held)
    if array.dtype.name not in _CODES or array.ndim > MAX_RANK:
        raise TypeError(f"save: {key!r} is {array.dtype}{list(array.shape)}, which proa cannot put in safetensors.")
    return array


def begins(start: bytes) -> bool:
    """Whether a file with these first bytes is of this format: a plausible length, then JSON."""
    return start[8:9] == b"{" and start[5:8] == bytes(3)


def read(source: Any, *, return_numpy: bool = False) -> Contents:
    """The tensors of a path or a binary file, once its checksum, if it has one, has been found right."""
    with reading(source) as file:
        return read_open(file, source, return_numpy=return_numpy)


def read_open(file: IO[bytes], source: Any, *, return_numpy: bool) -> Contents:
    import safetensors

    def convert(array: np.ndarray) -> Any:
        array = arrays.elements(array, [])
        return array if return_numpy or not arrays.fits_tensor(array) else arrays.tensor_of(array)

    start = file.tell()
    header, metadata = _verified_header(file)
    try:
        tensors = _from_path(source, header, metadata, convert) if is_path(source) else None
        if tensors is None:
            file.seek(start)
            entries = dict(safetensors.deserialize(file.read()))
            tensors = {key: convert(_array(entries.pop(key))) for key in header}
    except (safetensors.SafetensorError, ValueError, OverflowError) as error:
        raise FormatError(f"it is damaged or cut short ({error})") from error
    return Contents(tensors, {key: text for key, text in metadata.items() if key != _KEY}, _KEY in metadata)


def _array(entry: Mapping[str, Any]) -> np.ndarray:
    return np.frombuffer(entry["data"], _TYPES[entry["dtype"]]).reshape(entry["shape"])


def _from_path(
    path: Any, header: dict[str, Any], metadata: dict[str, str], convert: Callable[[np.ndarray], Any]
) -> dict[str, Any] | None:
    """One tensor at a time; None if the path has been replaced since its checksum was read."""
    from safetensors import safe_open

    if any(entry["dtype"] == "BF16" for entry in header.values()):
        _ = dtypes.bfloat16.numpy  # tells NumPy of the type
    with safe_open(path, "np", backend="pread") as opened:  # A mapping would double the resident memory.
        if (opened.metadata() or {}) != metadata or set(opened.keys()) != set(header):
            return None
        return {key: convert(opened.get_tensor(key)) for key in header}


def _verified_header(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, str]]:
    size, prefix = bytes_left(file), file.read(8)
    length = int.from_bytes(prefix, "little")
    if length > min(size - 8, MAX_HEADER):
        raise FormatError(
            f"it is cut short or not safetensors: it has {size:,} bytes and claims a header of {length:,} "
            f"(the limit is {MAX_HEADER:,})"
        )
    text = file.read(length)
    try:
        header = json.loads(text)
        metadata = header.pop("__metadata__", None) or {}
        stamp = metadata.get(_KEY)
        kinds = {key: (str(entry["dtype"]), len(entry["shape"])) for key, entry in header.items()}
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise FormatError(f"its safetensors header is damaged ({error})") from error
    if stamp is not None:
        match = re.fullmatch(r"([0-9]{1,9}):(.*)", str(stamp))
        checksum.check_version(int(match[1]) if match else 0)
        if match is None or not re.fullmatch("[0-9a-f]{8}", match[2]):
            raise FormatError("its checksum is damaged")
        blanked = text.replace(stamp.encode(), match[1].encode() + b":" + _BLANK, 1)
        found = checksum.of_next(file, size - 8 - length, zlib.crc32(prefix + blanked))
        checksum.compare(found, int(match[2], 16))
    for key, (code, rank) in kinds.items():
        if code not in _TYPES:
            raise FormatError(f"{key!r:.100} has the type {code:.20}, which proa does not have")
        if rank > MAX_RANK:
            raise FormatError(f"{key!r:.100} has {rank} axes, and the limit is {MAX_RANK}")
    check_fits(size, getattr(file, "name", "The file"))
    return header, metadata
