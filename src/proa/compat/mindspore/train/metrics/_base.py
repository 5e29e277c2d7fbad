"""The base of metrics, and those that are means."""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from proa.compat.mindspore._tensor import Tensor

__all__ = ["Metric", "rearrange_inputs", "Loss", "MAE", "MSE", "Dice", "Perplexity"]


def rearrange_inputs(func: Callable[..., Any]) -> Callable[..., Any]:
    """Makes an `update` method take the inputs that `set_indexes` chose."""

    @functools.wraps(func)
    def update(self: Metric, *inputs: Any) -> Any:
        return func(self, *([inputs[place] for place in self.indexes] if self.indexes else inputs))

    return update


class Metric(abc.ABC):
    """A measure over batches: `clear`, then `update` for each, then `eval`."""

    _indexes: list[int] | None = None

    def __init__(self) -> None:  # noqa: B027
        """Subclasses call this, and it has nothing to do."""

    @property
    def indexes(self) -> list[int] | None:
        """What `set_indexes` chose."""
        return self._indexes

    def set_indexes(self, indexes: list[int]) -> Self:
        """Choose which of the inputs of `update` count, and their order."""
        if not isinstance(indexes, list) or not all(isinstance(place, int) for place in indexes):
            raise ValueError(f"set_indexes: indexes must be a list of integers, got {indexes!r}.")
        self._indexes = indexes
        return self

    def _convert_data(self, data: Any) -> np.ndarray:
        if not isinstance(data, Tensor | list | np.ndarray):
            raise TypeError(f"{type(self).__name__}: expected a tensor, a list or an array, got {type(data).__name__}.")
        return np.asarray(data)

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()

    @abc.abstractmethod
    def clear(self) -> None:
        """Forget all batches."""

    @abc.abstractmethod
    def update(self, *inputs: Any) -> None:
        """Take in one batch."""

    @abc.abstractmethod
    def eval(self) -> Any:
        """The measure of the batches so far."""


class Score(np.float64):
    """Prints as a bare number, as under NumPy 1, since programs log the dict of their metrics."""

    __repr__ = float.__repr__


class Summed(Metric):
    """A metric whose state is the sum of what `_terms` gives for each batch."""

    _inputs = 2

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._sums: list[Any] = []

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        self._require(len(inputs) == self._inputs, f"update needs {self._inputs} inputs, got {len(inputs)}")
        terms = self._terms(*map(self._taken, inputs))
        self._sums = [total + term for total, term in zip(self._sums, terms)] if self._sums else list(terms)

    def _taken(self, data: Any) -> Any:
        array = self._convert_data(data)
        return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array  # or sums overflow

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def _totals(self) -> list[Any]:
        if not self._sums:
            raise RuntimeError(f"{type(self).__name__}: eval needs at least one update before it.")
        return self._sums

    def _require(self, condition: Any, message: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {message}.")

    def eval(self) -> Any:
        total, count = self._totals()
        return Score(total / count)


class Loss(Summed):
    """The mean over the batches of their mean loss."""

    _inputs = 1

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        self._require(arrays[0].ndim < 2, f"a loss has one axis at most, got the shape {arrays[0].shape}")
        return np.float64(arrays[0].mean()), 1


class MAE(Summed):
    """The absolute error, summed within a sample and averaged over them."""

    _power = 1

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        predicted, target = arrays
        errors = np.subtract(predicted, target.reshape(predicted.shape), dtype=np.float64)
        return (abs(errors) ** self._power).sum(), len(target)


class MSE(MAE):
    """The squared error, summed within a sample and averaged over them."""

    _power = 2


class Dice(Summed):
    """The overlap 2 x·y / (x·x + y·y + smooth) of each batch, summed and divided by the number of samples."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        self.smooth = smooth

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        x, y = (array.astype(np.float64) for array in arrays)
        self._require(x.shape == y.shape, f"the shapes {x.shape} and {y.shape} must be equal")
        return float(2 * np.vdot(x, y) / (np.vdot(x, x) + np.vdot(y, y) + self.smooth)), len(y)


class Perplexity(Summed):
    """exp of the mean of -log(the probability of the label), over the labels that are not `ignore_label`."""

    def __init__(self, ignore_label: int | None = None) -> None:
        super().__init__()
        self.ignore_label = ignore_label

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        rows, labels = arrays[0].reshape(-1, arrays[0].shape[-1]), arrays[1].reshape(-1).astype(np.int64)
        self._require(len(rows) == len(labels), f"there are {len(labels)} labels for {len(rows)} rows")
        counted = np.flatnonzero(labels != self.ignore_label)
        self._require(np.isin(labels[counted], range(rows.shape[1])).all(), f"a label is outside [0, {rows.shape[1]})")
        return -np.log(rows[counted, labels[counted]].clip(1e-10), dtype=np.float64).sum(), len(counted)

    def eval(self) -> float:
        return math.exp(super().eval())
