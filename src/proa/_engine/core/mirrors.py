"""NumPy arrays that share their elements with tensors.

Values never change, so the array is a second copy. It is compared whenever a tensor is used, and written to whenever a
tensor is. That lasts only as long as the program holds the array.
"""

from __future__ import annotations

import mmap
import weakref
from sys import getrefcount
from typing import Any

import numpy as np

from proa._engine.core.recorder import peek
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer

FREE_BYTES = 64 << 10  # that each use may compare
PATIENCE = 2 << 30  # bytes beyond those that are compared in vain, before the array is made read-only instead


class Mirror:
    """`array`, and the value that it held when last seen."""

    def __init__(self, array: np.ndarray, value: Value) -> None:
        self.array, self.value = array, value
        self._spent = 0
        self._thaw: weakref.finalize[Any, Any] | None = None

    def is_abandoned(self) -> bool:
        """Whether nobody else can reach the memory."""
        holder: Any = self.array
        while type(holder) is np.ndarray and getrefcount(holder) <= _ALONE:
            holder = holder.base
        return holder is None

    def changed(self) -> Value | None:
        """The new elements, if the program has written to the array."""
        spec = self.value.spec
        if self._thaw is not None:  # Only an older view of it can still be written to, so a rare look will do.
            self._spent += FREE_BYTES
            if self._spent >= spec.nbytes:
                self._spent = 0
                if self._differs():
                    raise RuntimeError(
                        f"An array of {spec} shares its memory with a tensor, and had been made read-only, but was "
                        "changed through another view. Give the tensor a copy of the array."
                    )
            return None
        if self._differs():
            self._spent = 0
            return Value(spec, Buffer.holding(self.array, spec))
        self._spent += max(spec.nbytes - FREE_BYTES, 0)
        if self._spent > PATIENCE:
            self._freeze()
        return None

    def show(self, value: Value) -> None:
        """A tensor has been written to."""
        elements = peek(value)
        self.release()
        self.array[...], self.value = elements, value

    def release(self) -> None:
        """Let the array be written to again."""
        if self._thaw is not None:
            self._thaw()
        self._thaw, self._spent = None, 0

    def _differs(self) -> bool:
        old, size = peek(self.value), self.array.itemsize
        if old.nbytes <= 4096:
            return old.tobytes() != self.array.tobytes()
        bits = f"u{size}" if size <= 8 else "2u8"
        return not np.array_equal(old.view(bits), self.array.view(bits))

    def _freeze(self) -> None:
        holder: Any = self.array
        arrays = []
        while isinstance(holder, np.ndarray) and holder.flags.writeable:
            arrays.append(holder)
            holder = holder.base
        if holder is None or isinstance(holder, bytearray | mmap.mmap):  # Another library would go on writing.
            for array in arrays:
                array.flags.writeable = False
            self._thaw, self._spent = weakref.finalize(self, _make_writable, arrays), 0


def _make_writable(arrays: list[np.ndarray]) -> None:
    for array in reversed(arrays):
        array.flags.writeable = True


def _references_of_the_lone() -> int:
    owner = [np.empty(0)]
    holder = owner[0]
    return getrefcount(holder)


_ALONE = _references_of_the_lone()
