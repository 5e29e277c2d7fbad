"""Arrays with sequence boundaries, as they are fed and fetched."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.places import CPUPlace
from proa._lib.programs.ragged import LoD, Ragged
from proa._lib.programs.structured import TensorList

Levels = Sequence[Sequence[int]]


def _offsets(lengths: Levels) -> list[list[int]]:
    return [[0, *itertools.accumulate(map(int, level))] for level in lengths]


class LoDTensor:
    """An array whose rows form sequences, perhaps nested. `np.array(tensor)` gives the rows."""

    def __init__(self, recursive_sequence_lengths: Levels = ()) -> None:
        self._array: np.ndarray | None = None
        self._lod = _offsets(recursive_sequence_lengths)

    def set(self, array: Any, place: Any = None, zero_copy: bool = False) -> None:
        """Hold a copy of `array`."""
        self._array = np.array(array)

    def lod(self) -> list[list[int]]:
        """For each level, where each sequence begins, and the end."""
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Levels) -> None:
        """Set the boundaries as offsets."""
        self._lod = [list(map(int, level)) for level in lod]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        """For each level, the length of each sequence."""
        return [np.diff(level).tolist() for level in self._lod]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Levels) -> None:
        """Set the boundaries as lengths."""
        self._lod = _offsets(recursive_sequence_lengths)

    def has_valid_recursive_sequence_lengths(self) -> bool:
        """Whether the boundaries fit each other and the rows."""
        return not self._lod or LoD(self._lod).is_valid(len(self.__array__()))

    def shape(self) -> list[int]:
        """The sizes of the axes."""
        return [0] if self._array is None else list(self._array.shape)

    def _dtype(self) -> dtypes.DType:
        return dtypes.as_dtype(self.__array__().dtype)

    def _is_initialized(self) -> bool:
        return self._array is not None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._array is None:
            raise RuntimeError("The LoDTensor is empty. Call set(array, place) first.")
        return np.asarray(self._array, dtype) if copy is None else np.array(self._array, dtype, copy=copy)

    def __getitem__(self, index: Any) -> LoDTensor:
        """A part of the rows. As in 1.8, an integer keeps its axis."""
        array, parts = self.__array__(), index if isinstance(index, tuple) else (index,)
        array[parts]  # raises IndexError past the end, which is what ends an iteration
        return holding(array[tuple(p if isinstance(p, slice) else slice(p, p + 1 or None) for p in parts)].copy())

    def _place(self) -> CPUPlace:
        return CPUPlace()

    def _clear(self) -> None:
        self._array = None

    def _copy(self, place: Any) -> LoDTensor:
        return holding(np.array(self), self._lod)

    def _share_data_with(self, other: LoDTensor) -> LoDTensor:
        self._array = other.__array__()
        return self

    def _get_float_element(self, offset: int) -> float:
        return float(self.__array__().flat[offset])

    def _set_float_element(self, offset: int, element: float) -> None:
        self.__array__().flat[offset] = element

    _get_double_element, _set_double_element = _get_float_element, _set_float_element

    def __repr__(self) -> str:
        return f"LoDTensor(lod={self._lod}, {self._array!r})"

    _get_dims = shape


class LoDTensorArray(list[LoDTensor]):
    """A list of `LoDTensor`."""


def holding(array: np.ndarray, offsets: Levels = ()) -> LoDTensor:
    """A `LoDTensor` around `array` itself."""
    result = LoDTensor()
    result._array, result._lod = array, [list(level) for level in offsets]
    return result


def fetched(tensor: Any) -> Any:
    """A result of a run as a `LoDTensor`, or as an array of them."""
    if isinstance(tensor, TensorList):
        return LoDTensorArray(map(fetched, tensor.items))
    return holding(np.atleast_1d(tensor.numpy()), tensor.lod.tolist() if isinstance(tensor, Ragged) else ())


def create_lod_tensor(data: Any, recursive_seq_lens: Levels, place: Any) -> LoDTensor:
    """The rows of an array or `LoDTensor`, or a list of sequences as one column, with these lengths."""
    if isinstance(data, list):
        if (lengths := [len(sequence) for sequence in data]) != list(recursive_seq_lens[-1]):
            raise ValueError(f"create_lod_tensor: the sequences have the lengths {lengths}, not {recursive_seq_lens}.")
        rows = np.concatenate([sequence for sequence in data if len(sequence)])
        data = rows.reshape(*rows.shape, 1)
    elif not isinstance(data, np.ndarray | LoDTensor):
        raise TypeError(f"create_lod_tensor: expected an array, a list or a LoDTensor, got {type(data).__name__}.")
    result = holding(np.array(data), _offsets(recursive_seq_lens))
    if not result.has_valid_recursive_sequence_lengths():
        raise ValueError(f"create_lod_tensor: the lengths {recursive_seq_lens} do not fit the shape {result.shape()}.")
    return result


def create_random_int_lodtensor(
    recursive_seq_lens: Levels, base_shape: Sequence[int], place: Any, low: int, high: int
) -> LoDTensor:
    """Sequences of rows of `base_shape`, with int64 from `low` to `high` inclusive out of NumPy's global generator."""
    rows = np.random.randint(low, high + 1, [sum(recursive_seq_lens[-1]), *base_shape], np.int64)
    return create_lod_tensor(rows, recursive_seq_lens, place)
