"""The base of the metrics."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, read


class Metric(abc.ABC):
    """A running measure. For each batch `Model` calls `compute` on tensors, then `update` on its results as arrays."""

    def compute(self, *args: Any) -> Any:
        """Reduce a batch's outputs and labels to what `update` needs. It runs as part of the batch's graph."""
        return args

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Count one batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The value over all batches since `reset`, or a list with one for each name."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget the batches counted so far."""

    @abc.abstractmethod
    def name(self) -> Any:
        """The key of the value in logs, or a list of keys."""


def as_array(what: str, value: Any) -> np.ndarray:
    """The numbers in a tensor or array. 16-bit floats become float32, which NumPy can compute with."""
    if isinstance(value, Tensor):
        return read(value).astype(np.float32) if value.dtype.is_half else read(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise ValueError(f"{what} must be a tensor or a NumPy array, got {type(value).__name__}.")
    return np.asarray(value)
