"""What the modules of layers share."""

from __future__ import annotations

from typing import Any

from proa._core.primitives.movement import reshaped
from proa._core.tensor import Tensor
from proa.utils import unique_name


def integers(given: Any) -> list[int]:
    """The numbers of a list or tensor, where the list may hold tensors of one element. Only for inside an op."""
    if isinstance(given, Tensor):
        return [int(number) for number in given.numpy().ravel()]
    if not hasattr(given, "__iter__"):
        return [int(given)]
    return [number for item in given for number in integers(item)]


def at_least_1d(x: Tensor) -> Tensor:
    """Fluid has no tensors without axes."""
    return x if x.ndim else reshaped(x, [1])


def owner(kind: str, name: str | None) -> str:
    """What the parameters of a layer are named after."""
    return name or unique_name.generate(kind)


def per_axis(value: Any, count: int = 2) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * count
