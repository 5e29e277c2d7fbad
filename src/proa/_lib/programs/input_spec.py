"""The shape and element type that a function expects of an input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.ir.dtypes import as_dtype
from proa._engine.ir.errors import ShapeError


def _size(size: Any) -> int:
    if size is not None and not isinstance(size, int | np.integer):
        raise ShapeError(f"InputSpec: a size must be an integer or None, got {size!r}.")
    return -1 if size is None or size < 0 else int(size)


class InputSpec:
    """Describes an input. A size of None or -1 stands for any size, and a `dtype` of None for any type."""

    def __init__(
        self, shape: Sequence[int | None], dtype: Any = "float32", name: str | None = None, stop_gradient: bool = False
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"InputSpec: shape must be a list or a tuple, got {shape!r}.")
        self.shape = tuple(map(_size, shape))
        self.dtype = None if dtype is None else as_dtype(dtype)
        self.name, self.stop_gradient = name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        """The shape and type of `tensor`, under its name unless another is given."""
        if not isinstance(tensor, Tensor):
            raise ValueError(f"InputSpec.from_tensor: expected a Tensor, got {type(tensor).__name__}.")
        return cls(tensor.shape, tensor.dtype, name or getattr(tensor, "name", None))

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray, name: str | None = None) -> Self:
        """The shape and type of `ndarray`."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int] | None) -> Self:
        """Put a batch axis in front, in place."""
        sizes = batch_size if isinstance(batch_size, Sequence) else [batch_size]
        if len(sizes) != 1:
            raise ShapeError(f"InputSpec.batch: expected one size, got {batch_size!r}.")
        self.shape = (_size(sizes[0]), *self.shape)
        return self

    def unbatch(self) -> Self:
        """Drop the first axis, in place."""
        if not self.shape:
            raise ShapeError("InputSpec.unbatch: the shape is (), so there is no axis to drop.")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"InputSpec({', '.join(f'{name}={value}' for name, value in vars(self).items())})"
