"""What the modules of layers share."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.random import default_stream
from proa._engine.core.tensor import Tensor
from proa._lib.programs.variable import Variable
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


def planned_as(x: Tensor, sizes: dict[int, int]) -> Tensor:
    """Have a variable declare these sizes where it has none, as 1.8 does when a tensor overrides a list of them."""
    if isinstance(x, Variable):
        x._shape = tuple(sizes.get(axis, size) if size < 0 else size for axis, size in enumerate(x._shape))
    return x


def numpy_generator(seed: Any = None, repeats: bool = True) -> np.random.Generator:
    """For sampling outside the graph. It counts as one draw. If it `repeats`, a `seed` gives the same numbers."""
    default_stream.draws += 1
    own = 0 if seed is None else integers(seed)[0]
    return np.random.default_rng([(own or default_stream.seed) % 2**64, 0 if own and repeats else default_stream.draws])


def owner(kind: str, name: str | None) -> str:
    """What the parameters of a layer are named after."""
    return name or unique_name.generate(kind)


def per_axis(value: Any, count: int = 2) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * count
