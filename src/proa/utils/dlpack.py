"""Exchange of tensors with other libraries through DLPack. Both directions copy, since values never change."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._core.tensor import Tensor, from_array
from proa._ir.errors import DTypeError

__all__ = ["from_dlpack", "to_dlpack"]


class _Producer:
    """Presents a bare capsule in the protocol that NumPy reads."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule that holds a copy of `x`."""
    return x.__dlpack__()


def from_dlpack(dlpack: Any) -> Tensor:
    """A copy of a DLPack capsule, or of any host array that has `__dlpack__`."""
    is_capsule = type(dlpack).__name__ == "PyCapsule"
    if not is_capsule and not hasattr(dlpack, "__dlpack__"):
        raise TypeError(f"from_dlpack: expected a capsule or an object with __dlpack__, got {type(dlpack).__name__}.")
    array = np.from_dlpack(_Producer(dlpack) if is_capsule else dlpack)
    if array.dtype == np.uint16:  # which `from_array` would take for bfloat16
        raise DTypeError("from_dlpack: dtype uint16 is not supported.")
    return from_array(array)
