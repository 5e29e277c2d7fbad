"""Unpickling that calls nothing outside an allow-list, and believes no size that a file claims."""

from __future__ import annotations

import collections
import math
import pickle
import pkgutil
import re
import struct
from collections.abc import Callable, Iterable
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.files.errors import MAX_DEPTH, MAX_RANK, MAX_TUPLE_ITEMS, FormatError
from proa._lib.files.shards import RECORDS

OnTensor = Callable[[str | None, np.ndarray], Any]

# The unpickler that is written in Python: the one in C allocates whatever a length or a memo index asks for.
_Base: Any = pickle._Unpickler
_PLAIN_DTYPE = re.compile(r"[biufcSUO][0-9]{1,9}")
_LARGE = 4 << 20  # From here NumPy asks for huge pages, which are much quicker to fill than those of `bytes`.
# As `pickle.dump` names them, now and in the first release.
_TENSOR_CLASSES = (
    "proa._engine.core.tensor.Tensor", "proa._lib.parameters.Parameter", "proa._core.tensor.Tensor",
    "proa.nn._parameter.Parameter",
)  # fmt: skip
_OLD_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class _Bounded:
    """The next `left` bytes of a file."""

    def __init__(self, file: IO[bytes], left: int) -> None:
        self.file, self.left = file, left

    def _spend(self, size: int) -> None:
        if not 0 <= size <= self.left:
            raise FormatError(f"it is cut short or damaged: it asks for {size:,} bytes where {self.left:,} are left")
        self.left -= size

    def read(self, size: int) -> bytes:
        self._spend(size)
        return self.file.read(size)

    def read_array(self, size: int) -> np.ndarray:
        self._spend(size)
        array = np.empty(size, np.uint8)
        if self.file.readinto(array.data) != size:  # type: ignore[attr-defined]
            raise FormatError("it was cut short while it was read")
        return array

    def readline(self) -> bytes:
        line = self.file.readline(min(self.left, 1 << 16))
        self.left -= len(line)
        if not line.endswith(b"\n"):
            raise FormatError("it is cut short or damaged: a line has no end")
        return line


class _Elements(NamedTuple):
    """The bytes of a large array."""

    array: np.ndarray


def _as_bytes(data: Any) -> bytes | bytearray:
    data = data.encode("latin-1") if isinstance(data, str) else data  # as Python 2 wrote them
    if not isinstance(data, bytes | bytearray):
        raise TypeError(f"expected bytes, got {type(data).__name__}")
    return data


def _text(value: Any) -> str:
    return value.decode("ascii") if isinstance(value, bytes) else value


def _encode(text: str, encoding: Any) -> bytes:
    if _text(encoding) not in ("latin1", "latin-1"):
        raise FormatError(f"it refers to the codec {encoding!r:.40}, which is not allowed")
    return str.encode(text, "latin-1")


def _only_from(kind: type, *sources: type) -> Callable[..., Any]:
    """`kind`, but never from a count or a lazy sequence, which could be of any size."""

    def make(*arguments: Any) -> Any:
        if not all(type(argument) in sources for argument in arguments):
            raise TypeError(f"a {kind.__name__} cannot be made from that")
        return kind(*arguments)

    return make


def _check_array(shape: Any, dtype: Any, length: int, unit: int) -> None:
    if not isinstance(dtype, np.dtype) or type(shape) is not tuple or any(type(n) is not int or n < 0 for n in shape):
        raise TypeError("an array has no valid shape and type")
    if len(shape) > MAX_RANK:
        raise FormatError(f"an array has {len(shape)} axes, and the limit is {MAX_RANK}")
    if math.prod(shape) * unit != length or (not unit and math.prod(shape) > 1):
        raise FormatError(f"it is damaged: an array claims to be {dtype}{list(shape)} and has {length:,} bytes")


def _from_buffer(data: Any, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    _check_array(shape, dtype, len(data := _as_bytes(data)), dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy()


def _scalar(dtype: np.dtype, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C")[()] if dtype.itemsize else dtype.type()


_PURE: dict[str, Any] = {
    "_codecs.encode": _encode,
    "builtins.bytes": _only_from(bytes),
    "builtins.bytearray": _only_from(bytearray, bytes),
    "builtins.complex": _only_from(complex, float),
    "builtins.set": _only_from(set, list),
    "builtins.frozenset": _only_from(frozenset, list),
    "collections.OrderedDict": _only_from(collections.OrderedDict, list),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    **{f"proa.{dtype.name}": dtype for dtype in dtypes.EVERY},
    "proa._ir.dtypes.as_dtype": _only_from(dtypes.as_dtype, str),  # type: ignore[arg-type]  # in files of version 1
}


class _Unpickler(_Base):
    dispatch: ClassVar = dict(_Base.dispatch)

    def __init__(self, file: _Bounded, allow: Iterable[Any], encoding: str, on_tensor: OnTensor) -> None:
        super().__init__(file, encoding=encoding)
        self.source, self.on_tensor = file, on_tensor
        self.allowed = {_qualified(entry): entry for entry in (*allow, *RECORDS.values())} | RECORDS
        self.unfinished: dict[int, Any] = {}  # arrays and dtypes that await their state
        self.tensors: dict[int, Any] = {}  # whose attributes are passed over
        self.tuples: dict[int, tuple[Any, int, int]] = {}  # each nested one, with its depth and its items in all

    def find_class(self, module: str, name: str) -> Any:
        full = f"{_OLD_MODULES.get(module, module)}.{name}"
        own = {
            "numpy.ndarray": self._array,
            "numpy.core.multiarray._reconstruct": self._array,
            "numpy.dtype": self._dtype,
            "builtins.tuple": self._tuple,
            "builtins.eval": self._dense_tensor,
            "proa.tensor._protocol._rebuilt": self._pickled_tensor,
            **dict.fromkeys(_TENSOR_CLASSES, "a class of tensors"),
        }
        known = own if full in self.allowed else _PURE | own
        if (found := known.get(full.replace("numpy._core.", "numpy.core."))) is not None:
            return found
        if full not in self.allowed:
            raise _refusal(full)
        return pkgutil.resolve_name(full) if isinstance(self.allowed[full], str) else self.allowed[full]

    def get_extension(self, code: int) -> None:
        raise FormatError(f"it refers to the pickle extension {code}, which is not allowed")

    def _array(self, *_: Any) -> np.ndarray:
        array = np.empty(0, np.int8)
        self.unfinished[id(array)] = array
        return array

    def _dtype(self, code: Any, *_: Any) -> np.dtype:
        if not _PLAIN_DTYPE.fullmatch(code := _text(code)):
            raise FormatError(f"it has an array of type {code!r:.40}, which is not allowed")
        dtype = np.dtype(code, False, True)
        self.unfinished[id(dtype)] = dtype
        return dtype

    def _tuple(self, items: Any) -> Any:
        """Paddle writes a nested tensor as a call of `tuple`, which pickle itself never does."""
        if type(items) is tuple and len(items) == 2 and isinstance(items[1], np.ndarray):
            return self.on_tensor(str(items[0]) if isinstance(items[0], str) else None, items[1])
        return _only_from(tuple, tuple)(items)

    def _dense_tensor(self, *arguments: Any) -> Any:
        """Paddle writes a raw tensor as eval("data", {"data": array}). That form is matched; nothing is evaluated."""
        match arguments:
            case (str("data"), {"data": np.ndarray() as array}):
                return array
        raise FormatError("it refers to builtins.eval, which is never allowed")

    def _pickled_tensor(self, kind: Any, array: Any, order: Any) -> Any:
        if not isinstance(array, np.ndarray):
            raise TypeError("a tensor has no array")
        tensor = self.on_tensor(None, array)
        return self.tensors.setdefault(id(tensor), tensor)

    def load_build(self) -> None:
        target, state = self.stack[-2:]
        if id(target) in self.tensors:
            pass
        elif self.unfinished.pop(id(target), None) is None:
            if _qualified(type(target)) in self.allowed or self._is_made_by_allowed(target):
                _Base.load_build(self)
                return
            if type(target) is not collections.OrderedDict or type(state) is not dict:
                raise FormatError(f"it sets the state of a {type(target).__name__}, which is not allowed")
        elif isinstance(target, np.dtype):
            # Of the state only the byte order is believed: its flags could pass bytes off as objects.
            target.__setstate__(target.newbyteorder(_text(state[1])).__reduce__()[2])  # type: ignore[attr-defined,arg-type]
        elif type(state[4]) is _Elements:
            self._adopt(target, *state[1:])
        else:
            _, shape, dtype, is_column_major, data = state
            data = list.copy(data) if dtype.hasobject else bytes(_as_bytes(data))
            _check_array(shape, dtype, len(data), 1 if dtype.hasobject else dtype.itemsize)
            target.__setstate__((1, shape, dtype, bool(is_column_major), data))
        self.stack.pop()

    def load_binbytes(self) -> None:
        (size,) = struct.unpack("<I", self.read(4))
        frame = self._unframer.current_frame
        is_direct = size >= _LARGE and hasattr(self.source.file, "readinto")
        is_direct = is_direct and (frame is None or frame.tell() == len(frame.getbuffer()))
        ends_array_state = len(self.stack) == 4 and self.metastack and id(self.metastack[-1][-1]) in self.unfinished
        self.append(_Elements(self.source.read_array(size)) if is_direct and ends_array_state else self.read(size))

    def _adopt(self, target: np.ndarray, shape: Any, dtype: Any, is_column_major: Any, data: _Elements) -> None:
        """Put an array over `data` wherever the empty `target` is, since `__setstate__` takes only bytes."""
        _check_array(shape, dtype, data.array.size, dtype.itemsize)
        array = np.frombuffer(data.array, dtype).reshape(shape, order="F" if is_column_major else "C")
        self.stack[-2] = array
        if (key := next((key for key in reversed(self.memo) if self.memo[key] is target), None)) is not None:
            self.memo[key] = array

    def _is_made_by_allowed(self, target: Any) -> bool:
        """True of any instance that the built-in list cannot have made."""
        kind = type(target)
        is_own = kind.__module__.partition(".")[0] in ("builtins", "collections", "numpy", "proa")
        return bool(self.allowed) and not is_own and not isinstance(target, type)

    def load_bytearray8(self) -> None:
        self.append(bytearray(self.read(struct.unpack("<Q", self.read(8))[0])))

    def measure_tuple(self) -> None:
        """Hashing a tuple recurses in C with no guard, so its depth is checked as it is made."""
        made = self.stack[-1]
        inner = [self.tuples.get(id(item), (item, 1, len(item))) for item in made if type(item) is tuple]
        if inner:
            depth, items = 1 + max(entry[1] for entry in inner), len(made) + sum(entry[2] for entry in inner)
            if depth > MAX_DEPTH or items > MAX_TUPLE_ITEMS:
                raise FormatError(f"a tuple nests more than {MAX_DEPTH} deep, or has over {MAX_TUPLE_ITEMS:,} items")
            self.tuples[id(made)] = made, depth, items

    dispatch[pickle.BUILD[0]] = load_build
    dispatch[pickle.BINBYTES[0]] = load_binbytes
    dispatch[pickle.BYTEARRAY8[0]] = load_bytearray8


def _measured(make: Callable[[_Unpickler], None]) -> Callable[[_Unpickler], None]:
    def load(unpickler: _Unpickler) -> None:
        make(unpickler)
        unpickler.measure_tuple()

    return load


for _code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
    _Unpickler.dispatch[_code] = _measured(_Base.dispatch[_code])


def _qualified(entry: Any) -> str:
    if not isinstance(entry, str) and not hasattr(entry, "__qualname__"):
        raise TypeError(f"load: allow takes classes, functions or their dotted names, got {entry!r}.")
    return entry if isinstance(entry, str) else f"{entry.__module__}.{entry.__qualname__}"


def _refusal(name: str) -> FormatError:
    shown = repr(name)[1:-1][:200]
    return FormatError(
        f"it refers to {shown}, which could run code. If you trust the file, use load(path, allow=['{shown}'])"
    )


def unpickle(
    file: IO[bytes],
    size: int,
    *,
    allow: Iterable[Any] = (),
    encoding: str = "latin1",
    on_tensor: OnTensor = lambda name, array: (name, array),
) -> Any:
    """The object pickled in the next `size` bytes at most. `on_tensor` makes what stands for a nested tensor."""
    unpickler = _Unpickler(_Bounded(file, size), allow, encoding, on_tensor)
    try:
        result = unpickler.load()
        if any(isinstance(item, np.ndarray) for item in unpickler.unfinished.values()) or unpickler.stack:
            raise FormatError("it is damaged: the pickle ends before its contents do")
        return result
    except (FormatError, OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise FormatError(f"it is damaged or not a checkpoint ({type(error).__name__}: {error!s:.200})") from error
    finally:
        unpickler.__dict__.clear()  # It is in a cycle, and its memo holds every array.
