"""Samplers choose the order of an epoch. The random ones draw all of it at once, from NumPy's global generator."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.communication.ranks import place
from proa._lib.generators import Generator
from proa._lib.mode import eagerly
from proa._lib.workers.arguments import batch_count, count
from proa._lib.workers.readers import chunks
from proa.io._datasets import IterableDataset
from proa.tensor import randint, randperm

Index = TypeVar("Index")


class Sampler(Generic[Index]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if it has an end."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__.")


class SequenceSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are samples.

    `generator` is a `Generator` to draw from, or an iterator that supplies the indices itself.
    """

    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: int | None = None, generator: Any = None
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = None if num_samples is None else count("RandomSampler", "num_samples", num_samples)
        if not isinstance(generator, Generator | Iterator | None):
            raise TypeError(f"RandomSampler: generator must be a Generator or an iterator, got {generator!r:.80}.")
        if not replacement and self.num_samples > len(data_source):
            raise ValueError(f"RandomSampler: {num_samples} of {len(data_source)} samples need replacement=True.")

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        total, wanted, generator = len(self.data_source), self.num_samples, self.generator
        if isinstance(generator, Iterator):
            return itertools.islice(generator, wanted)
        if generator is None:
            return iter(np.random.choice(total, wanted, self.replacement).tolist() if wanted else ())
        with eagerly():
            if self.replacement:
                return iter(randint(0, total, [wanted], generator=generator).tolist())
            return iter(randperm(total, generator=generator).tolist()[:wanted])

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a random order."""

    def __init__(self, indices: Sequence[int]) -> None:
        if not len(indices):
            raise ValueError("SubsetRandomSampler: there are no indices.")
        self.indices = indices.tolist() if isinstance(indices, Tensor) else indices

    def __iter__(self) -> Iterator[int]:
        return map(self.indices.__getitem__, np.random.permutation(len(self.indices)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each with a chance in proportion to its weight."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        self.weights, self.replacement = weights, replacement
        self.num_samples = count("WeightedRandomSampler", "num_samples", num_samples)
        self._chances()

    def _chances(self) -> np.ndarray:
        weights = np.asarray(self.weights, np.float64)
        if weights.ndim != 1 or not np.all(np.isfinite(weights) & (weights >= 0)):
            raise ValueError(f"WeightedRandomSampler: expected one row of finite weights from 0 up, got {weights}.")
        needed, positive = 1 if self.replacement else self.num_samples, np.count_nonzero(weights)
        if positive < needed:
            raise ValueError(f"WeightedRandomSampler: {needed} weights must be above 0, but {positive} are.")
        return weights / weights.sum()

    def __iter__(self) -> Iterator[int]:
        chances = self._chances()
        return iter(np.random.choice(len(chances), self.num_samples, self.replacement, chances).tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, either of `dataset` or from `sampler`."""

    _acc_steps = 1  # which subclasses read

    def __init__(
        self,
        dataset: Any = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("BatchSampler: give either a dataset or a sampler.")
        if isinstance(dataset, IterableDataset):
            raise TypeError(f"BatchSampler: {type(dataset).__name__} is an IterableDataset, which has no indices.")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise ValueError("BatchSampler: the sampler sets the order, so shuffle must be False.")
        self.sampler: Any = sampler
        self.batch_size = count("BatchSampler", "batch_size", batch_size)
        self.shuffle, self.drop_last = shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return chunks(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """The batches of one of `num_replicas` processes. The first samples repeat until all have equal shares.

    The shuffle depends on `epoch` alone, so the processes agree on it. Each shuffled pass adds 1 to `epoch`.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        name = "DistributedBatchSampler"
        num_replicas = place().size if num_replicas is None else num_replicas
        rank = place().rank if rank is None else rank
        self.nranks, self.local_rank = count(name, "num_replicas", num_replicas), count(name, "rank", rank, 0)
        if rank >= num_replicas:
            raise ValueError(f"{name}: rank {rank} is out of range [0, {num_replicas}).")
        self.dataset, self.batch_size = dataset, count(name, "batch_size", batch_size)
        self.shuffle, self.drop_last, self.epoch = shuffle, drop_last, 0
        self._share_out()

    def _share_out(self) -> None:
        self.num_samples = -(-len(self.dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle of the next pass."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        self._share_out()
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        # Whole batches are dealt in turn, and what is left over in equal parts.
        dealt = self.num_samples // self.batch_size * self.batch_size * self.nranks
        yield from order[:dealt].reshape(-1, self.nranks, self.batch_size)[:, self.local_rank].tolist()
        if dealt < self.total_size and not self.drop_last:
            yield order[dealt:].reshape(self.nranks, -1)[self.local_rank].tolist()

    def __len__(self) -> int:
        return batch_count(-(-len(self.dataset) // self.nranks), self.batch_size, self.drop_last)
