"""What `Tensor.shape` and `Tensor.size` give, so that the spellings of every release work on them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from proa._engine.core.checks import check_axis
from proa._engine.ir.spec import Shape

_entry = list.__getitem__


class Size(list[int]):
    """A shape: a list that also equals, and joins with, a tuple. It prints as a list."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        return Size(_entry(self, index)) if type(index) is slice else _entry(self, index)

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __add__(self, other: Iterable[Any]) -> Size:  # type: ignore[override]
        return Size([*self, *other]) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Iterable[Any]) -> Size:
        # Lists are left to themselves, or `sizes += x.shape` would no longer change `sizes` in place.
        return Size([*other, *self]) if isinstance(other, tuple) else NotImplemented

    def __copy__(self) -> Size:
        return Size(self)

    def __deepcopy__(self, memo: Any) -> Size:
        return Size(self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # which, unlike `list`, every reader of saved files allows


class Count(int):
    """A number of elements. Calling it gives the shape, or the size of one axis."""

    _shape: Shape

    def __call__(self, dim: int | None = None) -> Any:
        return Size(self._shape) if dim is None else self._shape[check_axis("size", dim, len(self._shape))]

    def __deepcopy__(self, memo: Any) -> Count:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.int64(self).__reduce_ex__(protocol)


@functools.lru_cache(1024)
def count_of(shape: Shape) -> Count:
    count = Count(math.prod(shape))
    count._shape = shape
    return count
