"""The safetensors format, with a checksum of the whole file among its metadata.

The library lays the file out, checks it and reads it. Only the checksums are done here.
"""

from __future__ import annotations

import ctypes
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import check_fits
from proa._lib.files import arrays, checksum, journal
from proa._lib.files.atomic import replacement, writing
from proa._lib.files.errors import MAX_HEADER, MAX_RANK, FormatError, bytes_left, is_path, reading

_KEY = "proa.checksum"
_ORDER = "proa.order"  # the caller's order of the tensors, as places among the sorted names
_BLANK = b"00000000"
# The header begins with the checksum, so that it has a fixed place.
_OPENING = b'{"__metadata__":{"%s":"%d:' % (_KEY.encode(), checksum.VERSION)
_STAMPED = re.compile(rb'\{"__metadata__":\{".{%d}":"[0-9]:[0-9a-f]{8}"' % len(_KEY), re.DOTALL)
_MINDSPORES_KEY = "crc_num"
_CODES = {
    "bool": "BOOL", "uint8": "U8", "int8": "I8", "int16": "I16", "int32": "I32", "int64": "I64", "uint32": "U32",
    "uint64": "U64", "float16": "F16", "uint16": "BF16", "float32": "F32", "float64": "F64",
}  # fmt: skip
_FLOAT8 = {"F8_E4M3": dtypes.float8_e4m3fn, "F8_E5M2": dtypes.float8_e5m2}  # As arrays they are their bits, in int8.
_TYPES = {code: np.dtype(name).newbyteorder("<") for name, code in _CODES.items()}
_TYPES |= dict.fromkeys(_FLOAT8, np.dtype("int8"))


class Contents(NamedTuple):
    tensors: dict[str, Any]
    metadata: dict[str, str]
    is_verified: bool  # False for a file without a checksum


def write(
    target: Any, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None, *, for_mindspore: bool = False
) -> None:
    """Write tensors or arrays by name to a path or a binary file. The checksum covers `metadata` too.

    `for_mindspore` adds the checksum that MindSpore knows.
    """
    import safetensors

    held: list[Any] = []
    found = {key: _checked(key, value, held) for key, value in tensors.items()}
    notes = {key: value for key, value in (metadata or {}).items() if key not in (_KEY, _ORDER)}
    if not all(isinstance(text, str) for pair in notes.items() for text in pair):
        raise TypeError(f"save: safetensors metadata maps strings to strings, got {notes!r:.200}.")
    notes = {_KEY: f"{checksum.VERSION}:{_BLANK.decode()}", **notes}
    if len(found) > 1:
        places = {key: str(place) for place, key in enumerate(sorted(found))}
        notes[_ORDER] = ",".join(places[key] for key in found)
    if for_mindspore:
        notes[_MINDSPORES_KEY] = str(_mindspores_checksum(found))
    specs = {
        key: safetensors.TensorSpec(
            dtype=tensors[key].dtype.name if isinstance(tensors[key], Tensor) else arrays.dtype_name(array),
            shape=array.shape,
            data_ptr=array.ctypes.data,
            data_len=array.nbytes,
        )
        for key, array in found.items()
    }
    if not is_path(target) or journal.is_stream(os.fsdecode(target)):
        with writing(target) as file:
            _seal(memory := io.BytesIO(safetensors.serialize(specs, notes)), notes)
            file.write(memory.getvalue())
        return
    with replacement(os.fsdecode(target)) as path:
        try:
            safetensors.serialize_file(specs, path, notes)
        except safetensors.SafetensorError as error:
            if (number := re.search(r"os error ([0-9]+)", str(error))) is None:
                raise
            if sys.platform == "win32":  # which has numbers of its own
                raise ctypes.WinError(int(number[1])) from error
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from error
        with open(path, "r+b") as file:
            _seal(file, notes)


def _seal(file: IO[bytes], notes: dict[str, str]) -> None:
    """Fill in the checksum, and put it first: the library shuffles the metadata."""
    length = int.from_bytes(prefix := file.read(8), "little")
    if length > MAX_HEADER:
        raise ValueError(f"save: a safetensors header holds {MAX_HEADER:,} bytes at most; this needs {length:,}.")
    header = json.loads(file.read(length)) | {"__metadata__": notes}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode().ljust(length)
    assert len(text) == length
    crc = checksum.of_next(file, bytes_left(file), zlib.crc32(prefix + text))
    file.seek(8)
    file.write(text.replace(_OPENING + _BLANK, b"%s%08x" % (_OPENING, crc), 1))


def _mindspores_checksum(found: Mapping[str, Any]) -> int:
    """The CRC-32 of each name and its data, in the order of the names. It covers no shape or dtype."""
    crc, zeros = 0, bytes(1 << 18)
    for key in sorted(found):
        held: list[Any] = []
        array, crc = arrays.elements(found[key], held), zlib.crc32(key.encode(), crc)
        if array.ndim or array.dtype.kind not in "iu" or array.dtype == np.uint16:
            crc = zlib.crc32(arrays.raw(array), crc)
            continue
        # MindSpore takes `bytes(array)`, which for a lone integer is so many zeros. Their CRC has this period.
        count = max(int(array), 0) % (2**32 - 1)
        for start in range(0, count, len(zeros)):
            crc = zlib.crc32(zeros[: count - start], crc)
    return crc


def _checked(key: Any, value: Any, held: list[Any]) -> np.ndarray:
    if not isinstance(key, str) or key == "__metadata__" or not isinstance(value, Tensor | np.ndarray):
        raise TypeError(
            f"save: safetensors holds only tensors under names, but {key!r} is a {type(value).__name__}. "
            "Use a .pdparams or .pdopt file for nested objects."
        )
    array = arrays.elements(value, held)
    if array.dtype.name not in _CODES or array.ndim > MAX_RANK:
        raise TypeError(f"save: {key!r} is {array.dtype}{list(array.shape)}, which proa cannot put in safetensors.")
    return array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)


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
        narrow = {key: _FLOAT8[entry["dtype"]] for key, entry in header.items() if entry["dtype"] in _FLOAT8}
        tensors = _from_path(file.name, header, metadata, convert) if is_path(source) and not narrow else None
        if tensors is None:
            file.seek(start)
            entries = dict(safetensors.deserialize(file.read()))
            tensors = {key: convert(_array(entries.pop(key))) for key in header}
    except (safetensors.SafetensorError, ValueError, OverflowError) as error:
        raise FormatError(f"it is damaged or cut short ({error})") from error
    is_verified = metadata.pop(_KEY, None) is not None
    if not is_verified and metadata.get("format", "ms") == "ms" and _MINDSPORES_KEY in metadata:
        if not re.fullmatch("[0-9]{1,10}", stored := metadata[_MINDSPORES_KEY]):
            raise FormatError("its checksum is damaged")
        checksum.compare(_mindspores_checksum(tensors), int(stored))
        is_verified = True
    if not return_numpy:
        tensors |= {key: tensors[key].view(dtype) for key, dtype in narrow.items()}
    keys, places = dict(zip(map(str, range(len(tensors))), sorted(tensors))), metadata.pop(_ORDER, "").split(",")
    if sorted(places) == sorted(keys):  # Another program may have changed the tensors and kept the entry.
        tensors = {keys[place]: tensors[keys[place]] for place in places}
    return Contents(tensors, metadata, is_verified)


def _array(entry: Mapping[str, Any]) -> np.ndarray:
    return np.frombuffer(entry["data"], _TYPES[entry["dtype"]]).reshape(entry["shape"])


def _from_path(
    path: Any, header: dict[str, Any], metadata: dict[str, str], convert: Callable[[np.ndarray], Any]
) -> dict[str, Any] | None:
    """One tensor at a time; None if the path has been replaced or moved since its checksum was read."""
    from safetensors import safe_open

    if any(entry["dtype"] == "BF16" for entry in header.values()):
        _ = dtypes.bfloat16.numpy  # tells NumPy of the type
    try:
        opened = safe_open(path, "np", backend="pread")  # A mapping would double the resident memory.
    except FileNotFoundError:
        return None
    with opened:
        if (opened.metadata() or {}) != metadata or set(opened.keys()) != set(header):
            return None
        return {key: convert(opened.get_tensor(key)) for key in header}


def _is_near(text: bytes, opening: bytes) -> bool:
    return len(text) >= len(opening) and sum(found != wanted for found, wanted in zip(text, opening)) <= 2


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
    if stamp is None and (_STAMPED.match(text) or _is_near(text, _OPENING)):
        raise FormatError("the name of its checksum is damaged")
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
