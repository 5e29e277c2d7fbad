"""Batches of sequences: the rows of all of them in one tensor, and the offsets at which each begins (the LoD)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.core.views import alias
from proa._lib.programs.structured import Structured


class LoD:
    """Offsets by level, outermost first. Those of the last level count rows, and the others entries of the next."""

    def __init__(self, levels: Sequence[Any]) -> None:
        self.levels = tuple(np.asarray(level, np.int64) for level in levels)
        self.offsets = self.levels[-1]
        self.count, self.rows = len(self.offsets) - 1, int(self.offsets[-1])

    @classmethod
    def of_lengths(cls, levels: Sequence[Any]) -> LoD:
        return cls([np.append(0, np.cumsum(level)) for level in levels])

    def is_valid(self, rows: int) -> bool:
        """Whether it describes a tensor of `rows`."""
        ends = [len(level) - 1 for level in self.levels[1:]] + [rows]
        return all(a[0] == 0 and a[-1] == end and (np.diff(a) >= 0).all() for a, end in zip(self.levels, ends))

    def outer(self) -> LoD | None:
        """The LoD of a tensor with one row for each sequence."""
        return LoD(self.levels[:-1]) if len(self.levels) > 1 else None

    def tolist(self) -> list[list[int]]:
        return [level.tolist() for level in self.levels]

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """How far into its sequence each row is."""
        return np.arange(self.rows) - np.repeat(self.offsets[:-1], self.lengths)

    @property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The sequence of each row."""
        return np.repeat(np.arange(self.count), self.lengths)

    def steps(self, count: int | None = None) -> np.ndarray:
        """[sequences, `count` or the longest length]: each step's row, or -1, for which `take` gives zeros.

        If all sequences are empty there is one step, so that a maximum or a loop over the steps has a result.
        """
        step = np.arange(max(self.longest, 1) if count is None else count)
        return np.where(step < self.lengths[:, None], self.offsets[:-1, None] + step, -1)


class Ragged(Structured):
    """Another handle on the value and the gradient path of `rows`, with a LoD."""

    def __init__(self, lod: LoD, rows: Tensor) -> None:
        self.__dict__ = alias(rows).__dict__
        self.lod = lod

    lod_level: Any = property(lambda self: len(self.lod.levels))

    def _mapped(self, function: Any) -> Ragged:
        return Ragged(self.lod, function(self))


def with_lod(x: Tensor, lod: LoD | None) -> Tensor:
    """The rows of `x` under `lod`, or under none."""
    if lod is None:
        return alias(x) if type(x) is Ragged else x
    if not x.ndim or lod.rows != x.shape[0]:
        raise ValueError(f"The LoD {lod.tolist()} does not describe a tensor of shape {x.shape}.")
    return Ragged(lod, x)


def like(result: Tensor, source: Any) -> Tensor:
    """`result` with the LoD of `source`, if that has one and they have as many rows."""
    fits = type(source) is Ragged and result.ndim and result.shape[0] == source.lod.rows
    return Ragged(source.lod, result) if fits else result


def sequences(name: str, x: Tensor) -> Ragged:
    """`x`, which must have a LoD."""
    if type(x) is not Ragged:
        raise ValueError(f"{name}: the input has no LoD. Declare it with lod_level=1 or more, and feed a LoDTensor.")
    return x


def stand_in(tensor: Tensor, levels: int) -> Tensor:
    """For finding shapes: `tensor` as sequences of one row each."""
    return Ragged(LoD([range(tensor.shape[0] + 1)] * levels), tensor) if levels and tensor.ndim else tensor


def row_wise(function: Callable[..., Any], count: int, *args: Any, **kwargs: Any) -> Any:
    """Call a function that makes row i of its results from row i of its first `count` arguments, and keep the LoD.

    Such an argument may be a list of tensors, or a tensor that is broadcast over the rows.
    """
    result = function(*args, **kwargs)
    for arg in args[:count]:
        for item in arg if type(arg) in (list, tuple) else (arg,):
            if type(item) is Ragged:
                is_many = type(result) in (list, tuple)
                return type(result)(like(part, item) for part in result) if is_many else like(result, item)
    return result


# The calls of the API that keep a LoD, with the number of their arguments that hold rows.
ROW_WISE = dict.fromkeys(
    """neg abs astype cast scale clip exp log sqrt square relu relu6 leaky_relu gelu sigmoid tanh linear embedding
    dropout""".split(),  # noqa: SIM905
    1,
) | dict.fromkeys(
    """add radd sub rsub mul rmul truediv rtruediv floordiv mod pow rpow eq ne lt le gt ge subtract multiply divide
    maximum minimum""".split(),  # noqa: SIM905
    2,
)


def keeping_lod(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function `name` of the API, for inputs that may have a LoD."""
    if name not in ROW_WISE:
        return function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        has_keyword_rows = len(args) < ROW_WISE[name] and any(isinstance(item, Tensor) for item in kwargs.values())
        return row_wise(function, 0 if has_keyword_rows else ROW_WISE[name], *args, **kwargs)

    return call
