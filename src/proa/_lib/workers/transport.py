"""How batches and exceptions get from a worker to the main process.

Arrays go through shared memory that has no name, so the system frees it with its last process however that
ends, and the size of /dev/shm does not matter. It is written and read, not mapped: want of memory is then an
error, upon which the array goes through the pipe, and never a SIGBUS.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.dtypes import as_dtype
from proa._engine.ir.spec import Spec
from proa._lib.workers.fetching import delivered, holds_numbers, map_leaves

_SHARED_FROM = 4096  # bytes; a smaller array is quicker in the message itself


def new_slot() -> int | None:
    """The descriptor of shared memory for one batch, or None where the system gives none."""
    with contextlib.suppress(AttributeError, OSError):
        return os.memfd_create("proa-batch")
    return None


@dataclass
class _Shared:
    offset: int
    spec: Spec


def packed(batch: Any, slot: int | None) -> Any:
    """`batch` with its tensors as arrays, and its large arrays moved to `slot`."""
    end = 0

    def pack(leaf: Any) -> Any:
        nonlocal end
        array = peek(leaf._value) if isinstance(leaf, Tensor) else leaf
        if slot is None or not holds_numbers(array) or array.nbytes < _SHARED_FROM:
            return array
        place = _Shared(end, Spec(array.shape, as_dtype(array.dtype)))
        data = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8).data
        done = 0
        try:
            while done < len(data):
                done += os.pwrite(slot, data[done:], end + done)
        except OSError:
            return array
        end += done
        return place

    return map_leaves(pack, batch)


def unpacked(batch: Any, slot: int | None) -> Any:
    """What `packed` gave, with tensors for its arrays."""

    def unpack(leaf: Any) -> Any:
        if not isinstance(leaf, _Shared):
            return delivered(leaf)
        assert slot is not None
        buffer, done = Buffer(leaf.spec.nbytes), 0
        memory, start = buffer.bytes()
        data = memoryview(memory)[start : start + leaf.spec.nbytes]
        while done < len(data):
            if not (read := os.preadv(slot, [data[done:]], leaf.offset + done)):
                raise RuntimeError("DataLoader: a batch in shared memory is incomplete.")
            done += read
        return wrap(Value(leaf.spec, buffer))

    return map_leaves(unpack, batch)


class WorkerTraceback(Exception):
    """Where in a worker an exception was raised. It is shown as that exception's cause."""


class Failure:
    """An exception in a form that always survives the pipe."""

    def __init__(self, error: BaseException, worker: int) -> None:
        self.text = f"in DataLoader worker {worker}\n{''.join(traceback.format_exception(error)).rstrip()}"
        self.message = str(error)
        self.kinds = [(_name(kind), id(kind)) for kind in type(error).__mro__]
        self.whole, self.args = _pickled(error), _pickled(error.args)
        self.attributes = {name: _pickled(value) for name, value in vars(error).items()}

    def exception(self) -> BaseException:
        error = _unpickled(self.whole, None)
        # Unpickling calls the class with `args`, which goes wrong where __init__ takes other arguments.
        if not isinstance(error, BaseException) or _unpickled(self.args, None) is None or str(error) != self.message:
            kind = self._kind()
            args = _unpickled(self.args, (self.message,))
            try:
                error = kind.__new__(kind, *args)
            except TypeError:
                error = RuntimeError()
            error.args = args
            vars(error).update({name: _unpickled(data, None) for name, data in self.attributes.items()})
        error.__cause__ = WorkerTraceback(self.text)
        return error

    def _kind(self) -> type[BaseException]:
        """The class, or the nearest base that this process has. Even a local one is here, from before the worker."""
        known = list(descendants(BaseException))
        for name, address in self.kinds:
            if alike := [kind for kind in known if _name(kind) == name]:
                return min(alike, key=lambda kind: id(kind) != address)  # A fork keeps addresses.
        return BaseException


def descendants(base: type) -> Iterator[Any]:
    """`base` and every class that derives from it."""
    yield base
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        yield from descendants(kind)


def _name(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__name__


def _pickled(thing: Any) -> bytes:
    try:
        return pickle.dumps(thing)
    except Exception:
        return b""


def _unpickled(data: bytes, default: Any) -> Any:
    try:
        return pickle.loads(data)
    except Exception:
        return default
