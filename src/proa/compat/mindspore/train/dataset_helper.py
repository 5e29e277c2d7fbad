"""Epochs of a dataset as a training loop takes them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from proa.compat.mindspore.dtype import pytype_to_dtype

__all__ = ["DatasetHelper", "connect_network_with_dataset", "data_sink"]


class DatasetHelper:
    """Each iteration gives one epoch of tuples. In sink mode that is `sink_size` steps, which run on across passes."""

    def __init__(self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1) -> None:
        if not isinstance(sink_size, int) or (sink_size < 1 and sink_size != -1):
            raise ValueError(f"sink_size must be positive or -1, got {sink_size!r}.")
        self.dataset, self._size = dataset, sink_size if dataset_sink_mode and sink_size > 0 else None
        self._passes = dataset.create_tuple_iterator() if hasattr(dataset, "create_tuple_iterator") else dataset
        self._endless = _endless(self._passes)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._rest(0)

    def _rest(self, done: int) -> Iterator[tuple[Any, ...]]:
        return map(tuple, self._passes if self._size is None else itertools.islice(self._endless, self._size - done))

    def sink_size(self) -> int:
        """The steps in an epoch."""
        return self._size or len(self.dataset)

    def types_shapes(self) -> tuple[list[Any], list[Any]]:
        """The dtype and the shape of each column."""
        return list(map(pytype_to_dtype, self.dataset.output_types())), self.dataset.output_shapes()

    def release(self) -> None:
        """End the dataset's workers."""
        if hasattr(self._passes, "stop"):
            self._passes.stop()

    stop_send = close = release

    def continue_send(self) -> None:
        """Nothing, since no queue feeds a device."""


def _endless(passes: Any) -> Iterator[Any]:
    empty = 0
    while empty < 2:  # One may be the rest of a pass that was resumed at its end.
        empty += 1
        for row in passes:
            empty = 0
            yield row
    raise ValueError("The dataset has no rows.")


def connect_network_with_dataset(network: Any, dataset_helper: DatasetHelper) -> Any:
    """`network` itself, since the helper gives it its inputs in sink mode too."""
    return network


def data_sink(
    fn: Callable[..., Any], dataset: Any, sink_size: int = 1, jit_config: Any = None, input_signature: Any = None
) -> Callable[[], Any]:
    """A function that calls `fn` on each of the next `sink_size` rows, and returns the last result."""
    helper = DatasetHelper(dataset, True, sink_size)
    return lambda: [fn(*row) for row in helper][-1]
