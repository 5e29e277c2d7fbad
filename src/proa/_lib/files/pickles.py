"""Paddle's pickles: state dicts with a table of names, and nested objects."""

from __future__ import annotations

import collections
import math
import pickle
import types
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from proa._engine.core import single
from proa._engine.core.tensor import Tensor
from proa._engine.core.value import new_object
from proa._engine.ir.buffer import check_fits
from proa._lib.files import arrays, seal
from proa._lib.files.atomic import writing
from proa._lib.files.errors import MAX_DEPTH, MAX_RANK, FormatError, bytes_left
from proa._lib.files.unpickling import unpickle

NAMES = "StructuredToParameterName@@"
_SLICED = "UnpackBigParamInfor@@"
_SLICE_BYTES = 2**30 - 1  # the most that Paddle puts in one array before protocol 4
_DICTS = (dict, collections.OrderedDict)
_PLAIN = {*_DICTS, list, tuple, set, frozenset, str, bytes, int, float, complex, bool, type(None)}


def _levels(root: Any, too_deep: Exception) -> Iterator[Any]:
    """`root` and all that plain containers hold beneath it, outermost first and each container once."""
    level, seen = [root], set()
    for _ in range(MAX_DEPTH + 1):
        yield from level
        inner: list[Any] = []
        for item in level:
            if isinstance(item, dict | list | tuple | set | frozenset) and id(item) not in seen:
                seen.add(id(item))
                inner += item.values() if isinstance(item, dict) else item
        if not (level := inner):
            return
    raise too_deep


def is_plain(value: Any) -> bool:
    """Whether `value` is made only of what `load` reads without being allowed to."""
    items = list(_levels(value, ValueError(f"The object nests more than {MAX_DEPTH} deep.")))
    return all(
        type(item) in _PLAIN
        or isinstance(item, Tensor)
        or (type(item) is np.ndarray and item.dtype.kind in "biufcSU")
        or isinstance(item, np.number | np.bool_ | np.str_)
        for item in items + [key for item in items if isinstance(item, dict) for key in item]
    )


class _Pickler(pickle.Pickler):
    """Collects the pickle as buffers, among which large arrays are views of their own memory."""

    def __init__(self, protocol: int, held: list[Any]) -> None:
        self.blocks: list[Any] = []
        self.held, self.lends = held, protocol == 4
        # Protocol 5 writes a read-only buffer just as protocol 4 writes bytes, but needs no copy of it.
        super().__init__(types.SimpleNamespace(write=self.blocks.append), 5 if self.lends else protocol)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return tuple, ((obj.name, arrays.elements(obj, self.held)),)
        if type(obj) in (np.ndarray, np.memmap, *single.KINDS):
            array = arrays.elements(np.asarray(obj), self.held)
            if array.dtype.kind not in "biufcSUO" or array.ndim > MAX_RANK:
                raise TypeError(f"save: an array of {array.dtype}{list(array.shape)} could not be loaded again.")
            data: Any = array.ravel().tolist() if array.dtype.hasobject else arrays.raw(array)
            if not array.dtype.hasobject:
                data = pickle.PickleBuffer(data) if self.lends and array.nbytes else bytes(data)
            # NumPy's own form names a private module that differs between its versions.
            return np.ndarray, ((0,),), (1, array.shape, array.dtype, False, data)
        # These stand above this package, so they are known by name.
        kinds = {kind.__name__ for kind in type(obj).__mro__ if kind.__module__.startswith("proa.")}
        if kinds & {"Layer", "Program"}:
            raise ValueError(
                f"save: a {type(obj).__name__} cannot be saved whole. Save its state_dict(), or export it with "
                "jit.save or static.save_inference_model."
            )
        if "Entry" in kinds:  # of a scope
            return self.reducer_override(obj._read())
        return NotImplemented


def write(target: Any, obj: Any, protocol: int) -> None:
    too_deep = ValueError(f"save: the object nests more than {MAX_DEPTH} deep.")
    collections.deque(_levels(obj, too_deep), maxlen=0)
    held: list[Any] = []
    if isinstance(obj, dict) and all(
        isinstance(value, Tensor)
        or (isinstance(value, dict) and not any(isinstance(item, Tensor) for item in _levels(value, too_deep)))
        for value in obj.values()
    ):
        obj = _flat_state(obj, protocol, held)
    pickler = _Pickler(protocol, held)
    pickler.dump(obj)
    first, *rest = pickler.blocks
    with writing(target) as file:
        seal.write(file, protocol, [first[2:], *rest])


def _flat_state(state: dict[Any, Any], protocol: int, held: list[Any]) -> dict[Any, Any]:
    tensors = {key: value for key, value in state.items() if isinstance(value, Tensor)}
    shared = {id(tensor): arrays.elements(tensor, held) for tensor in tensors.values()}
    flat = {key: shared.get(id(value), value) for key, value in state.items()}
    flat[NAMES] = {key: tensor.name for key, tensor in tensors.items()}
    for key in tensors:
        if protocol < 4 and flat[key].nbytes > _SLICE_BYTES:
            array = flat.pop(key)
            step, line = _SLICE_BYTES // array.itemsize, array.reshape(-1)
            slices = {f"{key}@@.{n}": line[at : at + step] for n, at in enumerate(range(0, array.size, step))}
            flat.setdefault(_SLICED, {})[key] = {"OriginShape": array.shape, "slices": list(slices)}
            flat |= slices
    return flat


class Contents(NamedTuple):
    value: Any
    is_verified: bool  # False for a file without proa's checksum


class _Tensors:
    """Makes the tensors of one file. They are filled last, one by one, so that each array can go as it is copied."""

    def __init__(self, return_numpy: bool, at_once: bool) -> None:
        self.return_numpy, self.at_once = return_numpy, at_once
        self.waiting: list[tuple[Tensor, np.ndarray]] = []
        self.count = 0

    def make(self, name: str | None, array: np.ndarray) -> Any:
        self.count += 1
        if self.return_numpy or not arrays.fits_tensor(array):
            return array
        tensor: Any = new_object(Tensor)
        if name:
            tensor.name = name
        self.waiting.append((tensor, array))
        if self.at_once:
            self.fill()
        return tensor

    def fill(self) -> None:
        while self.waiting:
            tensor, array = self.waiting.pop()
            tensor._value = arrays.tensor_of(array)._value


def read(file: IO[bytes], *, return_numpy: bool, keep_name_table: bool, allow: Iterable[Any]) -> Contents:
    start, sealed, allow = file.tell(), seal.verified(file), list(allow)
    size = sealed[0] if sealed else bytes_left(file)
    check_fits(size, getattr(file, "name", "The file"))
    tensors = _Tensors(return_numpy, at_once=bool(allow))  # An allowed class may use its tensors as it is rebuilt.
    value = unpickle(file, size, allow=allow, on_tensor=tensors.make)
    if sealed:
        file.seek(start + sum(sealed))
    else:
        seal.check_none_follows(file)
    value = _with_tensors(value, tensors, keep_name_table, is_foreign=not sealed)
    tensors.fill()
    return Contents(value, bool(sealed))


def _with_tensors(value: Any, tensors: _Tensors, keep_name_table: bool, is_foreign: bool) -> Any:
    """As in Paddle, arrays become tensors only in a file that does not say which of them were tensors."""
    too_deep = FormatError(f"it nests more than {MAX_DEPTH} deep")
    has_pairs = any([_is_pair(item) for item in _levels(value, too_deep)])  # noqa: C419 (to the bottom, for the limit)
    if type(value) in _DICTS and _SLICED in value:
        _join_slices(value)
    if type(value) in _DICTS and NAMES in value:
        names = value[NAMES] if keep_name_table else value.pop(NAMES)
        if type(names) not in _DICTS or not all(type(name) is str for name in names.values()):
            raise FormatError("its table of names is damaged")
        for key, name in names.items():
            if isinstance(value.get(key), np.ndarray):
                value[key] = tensors.make(name, value[key])
        return value
    if has_pairs and is_foreign:  # a file of Paddle's that went through plain pickle once more
        return _rewritten(value, lambda item: tensors.make(*item) if _is_pair(item) else item, {}, 0)
    if tensors.count:
        return value

    def convert(item: Any) -> Any:
        # uint16 may be token ids as well as the bits of bfloat16, and as an array it serves for both.
        is_tensor = type(item) is np.ndarray and (is_foreign or item.dtype != np.uint16)
        return tensors.make(None, item) if is_tensor else item

    return _rewritten(value, convert, {}, 0)


def _is_pair(item: Any) -> bool:
    return type(item) is tuple and len(item) == 2 and type(item[0]) is str and type(item[1]) is np.ndarray


def _rewritten(item: Any, convert: Callable[[Any], Any], done: dict[int, tuple[Any, Any]], depth: int) -> Any:
    """Convert in place. A file holds a graph, not a tree: a node may be shared, or contain itself."""
    if type(item) not in (*_DICTS, list, tuple, np.ndarray):
        return item
    if id(item) in done:
        return done[id(item)][1]
    if depth > MAX_DEPTH:
        raise FormatError(f"it nests more than {MAX_DEPTH} deep")
    done[id(item)] = item, (result := convert(item))
    if type(result) is tuple:
        done[id(item)] = item, (result := tuple(_rewritten(part, convert, done, depth + 1) for part in item))
    elif type(result) in (*_DICTS, list):
        for key in range(len(item)) if type(item) is list else list(item):
            item[key] = _rewritten(item[key], convert, done, depth + 1)
    return result


def _join_slices(state: dict[Any, Any]) -> None:
    try:
        table = state.pop(_SLICED)
        names = [name for layout in table.values() for name in layout["slices"]]
        if len({id(state[name]) for name in names}) != len(names):  # which would let a small file fill the memory
            raise ValueError("a slice is used twice")
        joined = {}
        for key, layout in table.items():
            parts, shape = [state.pop(name) for name in layout["slices"]], layout["OriginShape"]
            if len(shape) > MAX_RANK or math.prod(map(int, shape)) != sum(part.size for part in parts):
                raise ValueError(f"the slices of {key!r:.100} do not fill its shape")
            joined[key] = np.concatenate(parts, casting="no").reshape(shape)
        state |= joined
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"its table of large arrays is damaged ({error})") from error
