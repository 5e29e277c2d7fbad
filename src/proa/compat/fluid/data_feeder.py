"""Turns lists of samples into what `Executor.run` is fed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.programs.compiled import cpu_places
from proa._lib.programs.program import Program, default_main_program
from proa._lib.programs.variable import Variable
from proa._lib.workers.readers import chunks
from proa.compat.fluid._lod_tensor import LoDTensor, _offsets, holding

__all__ = ["DataFeeder", "convert_dtype"]


def convert_dtype(dtype: Any) -> str:
    """The name of a dtype."""
    return dtypes.as_dtype(dtype).name


def _batched(variable: Variable, column: Sequence[Any]) -> LoDTensor:
    lengths, dtype = [], variable.dtype.numpy
    for level in range(variable.lod_level):
        lengths.append([len(sequence) for sequence in column])
        if level == variable.lod_level - 1 and all(type(sequence) is np.ndarray for sequence in column):
            column = np.concatenate([sequence for sequence in column if len(sequence)] or column)  # type: ignore[assignment]
        else:
            column = list(itertools.chain.from_iterable(column))
    array, shape = np.array(column, dtype), variable._declared[0]
    if array.ndim != len(shape) and shape.count(-1) <= 1:
        try:
            array = array.reshape(shape)
        except ValueError:
            raise ValueError(f"DataFeeder: a batch of shape {array.shape} does not fit {variable._text()}.") from None
    return holding(array, _offsets(lengths))


class DataFeeder:
    """Batches the fields of samples for the variables or names of `feed_list`, in their dtype, rank and LoD."""

    def __init__(self, feed_list: Sequence[Any], place: Any, program: Program | None = None) -> None:
        block = (program or default_main_program()).global_block()
        self._variables = [block.var(item) if isinstance(item, str) else item for item in feed_list]
        if not all(isinstance(variable, Variable) for variable in self._variables):
            raise TypeError("DataFeeder: feed_list must hold variables or their names.")
        self.feed_names, self.place = [variable.name for variable in self._variables], place

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, LoDTensor]:
        """The feed for one batch of samples."""
        samples = list(iterable)
        if wrong := set(map(len, samples)) - {len(self._variables)}:
            raise ValueError(f"DataFeeder: a sample has {wrong.pop()} fields, but feed_list has {self.feed_names}.")
        return {variable.name: _batched(variable, column) for variable, column in zip(self._variables, zip(*samples))}

    def feed_parallel(self, iterable: Sequence[Any], num_places: int | None = None) -> Iterator[dict[str, LoDTensor]]:
        """A feed for each place, from a batch for each."""
        if len(iterable) != (count := self._count(num_places)):
            raise ValueError(f"feed_parallel: got {len(iterable)} batches for {count} places.")
        return map(self.feed, iterable)

    def _count(self, num_places: int | None) -> int:
        return len(self.place) if isinstance(self.place, list | tuple) else len(cpu_places(num_places))

    def decorate_reader(
        self, reader: Callable[[], Any], multi_devices: bool, num_places: int | None = None, drop_last: bool = True
    ) -> Callable[[], Iterator[Any]]:
        """A reader of feeds from one of batches; with `multi_devices`, of lists with a feed for each place."""

        def feeds() -> Iterator[Any]:
            fed = map(self.feed, reader())
            return chunks(fed, self._count(num_places), drop_last) if multi_devices else fed

        return feeds
