"""Iterators over a pipeline."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from proa.compat.mindspore._tensor import as_core, shell
from proa.compat.mindspore.dataset._engine import Row, Stage, Walk
from proa.compat.mindspore.dataset._finishing import taken_over

__all__ = ["TupleIterator", "DictIterator"]


class _Text(np.ndarray):
    """Strings, which proa's tensors cannot hold, with the methods that programs read them by."""

    def asnumpy(self) -> np.ndarray:
        return np.asarray(self)

    numpy = asnumpy


def _as_tensor(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_tensor(item) for key, item in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    if (core := taken_over(value)) is not None:
        return shell(core)
    return value.view(_Text) if value.dtype.kind in "US" else shell(as_core(value))


class TupleIterator:
    """Gives each row as a list. Iterating again runs the next epoch, up to `num_epochs`."""

    def __init__(self, stage: Stage, num_epochs: int, output_numpy: bool) -> None:
        if not isinstance(num_epochs, int) or (num_epochs < 1 and num_epochs != -1):
            raise ValueError(f"An iterator's num_epochs must be positive or -1, got {num_epochs!r}.")
        self._is_shown = [not name.startswith("_meta-") for name in stage.names()]  # until it is renamed
        self._names = list(itertools.compress(stage.names(), self._is_shown))
        self._walk, self._epochs, self._gives_arrays = Walk(stage), num_epochs, output_numpy
        self._rows: Iterator[Row] | None = None

    def __iter__(self) -> TupleIterator:
        return self

    def __next__(self) -> Any:
        if self._rows is None:
            if self._walk.epoch == self._epochs:
                raise RuntimeError(f"This iterator has run its num_epochs={self._epochs}. Make another, or pass -1.")
            self._rows = self._walk.epoch_rows()
        try:
            row = itertools.compress(next(self._rows), self._is_shown)
        except BaseException:
            self._rows = None
            raise
        return list(row if self._gives_arrays else map(_as_tensor, row))

    def get_next(self) -> Any:
        """`next(self)`."""
        return next(self)

    def get_col_names(self) -> list[str]:
        """The names of the columns."""
        return list(self._names)

    def stop(self) -> None:
        """End this epoch, and its workers."""
        self._rows = None

    release = stop


class DictIterator(TupleIterator):
    """Gives each row as a dict by column name."""

    def __next__(self) -> Any:
        return dict(zip(self._names, super().__next__()))
