"""The two kinds of dataset, and the ways to combine and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from proa._engine.core.recorder import computed, peek
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError
from proa._lib.generators import Generator
from proa._lib.mode import eagerly
from proa.tensor import randperm

Sample = TypeVar("Sample")


class Dataset(Generic[Sample]):
    """Samples that are reached by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__.")


class IterableDataset(Dataset[Sample]):
    """A stream of samples. A subclass defines `__iter__`; each worker runs it, see `get_worker_info`."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__.")


class TensorDataset(Dataset):
    """Tensors or arrays of one length. A sample is the tuple of their rows at an index."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        if isinstance(tensors, Tensor | np.ndarray) or not all(hasattr(tensor, "shape") for tensor in tensors):
            raise TypeError(f"TensorDataset: expected a list of tensors or arrays, got {tensors!r:.80}.")
        shapes = [list(tensor.shape) for tensor in tensors]
        if not all(shapes) or len({shape[0] for shape in shapes}) != 1:
            raise ShapeError(f"TensorDataset: the tensors must have a first axis of one size, got shapes {shapes}.")
        self.tensors = tensors
        for tensor in tensors:
            if isinstance(tensor, Tensor):
                computed(tensor._value)  # now, so that the first batch does not cut a training step

    def __getitem__(self, idx: Any) -> tuple[Any, ...]:
        return tuple(_row(tensor, idx) for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


def _row(tensor: Any, index: Any) -> Any:
    if isinstance(tensor, Tensor) and tensor.stop_gradient and isinstance(index, int | np.integer):
        return from_array(peek(tensor._value)[index, ...])  # An op for each sample would cost more than the copy.
    return tensor[index]


def _indexed(name: str, datasets: Iterable[Any]) -> list[Any]:
    members = list(datasets)
    if not members:
        raise ValueError(f"{name}: there must be at least one dataset.")
    for member in members:
        if isinstance(member, IterableDataset):
            raise TypeError(f"{name}: {type(member).__name__} is an IterableDataset; join those with ChainDataset.")
    return members


class ComposeDataset(Dataset):
    """Datasets of one length, side by side: a sample is the fields of all their samples."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = _indexed("ComposeDataset", datasets)
        if len(set(lengths := [len(dataset) for dataset in self.datasets])) > 1:
            raise ValueError(f"ComposeDataset: the datasets must have one length, got {lengths}.")

    def __getitem__(self, idx: Any) -> tuple[Any, ...]:
        samples = [dataset[idx] for dataset in self.datasets]
        return tuple(field for s in samples for field in (s if isinstance(s, list | tuple) else (s,)))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ConcatDataset(Dataset):
    """Datasets end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = _indexed("ConcatDataset", datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        size = self.cumulative_sizes[-1]
        if not -size <= idx < size:
            raise IndexError(f"ConcatDataset: index {idx} is out of range for {size} samples.")
        member = bisect.bisect_right(self.cumulative_sizes, idx % size)
        return self.datasets[member][idx % size - (self.cumulative_sizes[member - 1] if member else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset):
    """Iterable datasets, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or not all(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            kinds = [type(dataset).__name__ for dataset in self.datasets]
            raise TypeError(f"ChainDataset: expected IterableDatasets, got {kinds}. ConcatDataset joins the others.")

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class Subset(Dataset):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices.tolist() if isinstance(indices, Tensor) else indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[float], generator: Generator | None = None) -> list[Subset]:
    """Random, disjoint subsets. `lengths` are counts that sum to the whole, or fractions that sum to 1."""
    total, sizes = len(dataset), [math.floor(length) for length in lengths]
    are_counts = all(isinstance(length, numbers.Integral) for length in lengths) and sum(sizes) == total
    if not are_counts and math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * share) for share in lengths]
        for left_over in range(total - sum(sizes)):
            sizes[left_over % len(sizes)] += 1
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ValueError(f"random_split: lengths {list(lengths)} must not be negative, and must sum to {total} or 1.")
    with eagerly():
        order = randperm(total, generator=generator).tolist()
    return [Subset(dataset, order[end - size : end]) for size, end in zip(sizes, itertools.accumulate(sizes))]


def gathered(dataset: Any, indices: Sequence[int]) -> list[np.ndarray] | None:
    """The collated batch, taken in one go from a `TensorDataset` or a subset of one. None for any other."""
    getter = getattr(type(dataset), "__getitem__", None)
    if getter is Subset.__getitem__:
        return gathered(dataset.dataset, [dataset.indices[index] for index in indices])
    if getter is not TensorDataset.__getitem__:
        return None
    rows = np.asarray(indices)
    if rows.dtype.kind not in "iu" or not all(isinstance(field, Tensor | np.ndarray) for field in dataset.tensors):
        return None
    return [(peek(field._value) if isinstance(field, Tensor) else field)[rows] for field in dataset.tensors]
