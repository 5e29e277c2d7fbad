"""Exchange of tensors with other libraries through DLPack. Both sides share later writes."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import DTypeError

__all__ = ["from_dlpack", "to_dlpack"]


class _Producer:
    """Presents a bare capsule in the protocol that NumPy reads."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


class _Writable:
    """The memory of `array`. NumPy makes that of a capsule without a version read-only, which DLPack does not."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule of `x`."""
    return x.__dlpack__()


def from_dlpack(dlpack: Any) -> Tensor:
    """A tensor of a DLPack capsule, or of any host array that has `__dlpack__`."""
    if isinstance(dlpack, Tensor):
        return views.detach(dlpack)
    is_capsule = type(dlpack).__name__ == "PyCapsule"
    if not is_capsule and not hasattr(dlpack, "__dlpack__"):
        raise TypeError(f"from_dlpack: expected a capsule or an object with __dlpack__, got {type(dlpack).__name__}.")
    if is_capsule:
        has_version = "versioned" in repr(dlpack)
        array = np.from_dlpack(_Producer(dlpack))
        array = array if has_version else np.asarray(_Writable(array))
    else:
        array = dlpack if type(dlpack) is np.ndarray else np.from_dlpack(dlpack)
    if array.dtype == np.uint16:  # which `from_array` would take for bfloat16
        raise DTypeError("from_dlpack: dtype uint16 is not supported.")
    return views.from_shared_array(array)
