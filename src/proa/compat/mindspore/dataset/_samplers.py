"""Samplers: which rows of a source an epoch reads, and in which order."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from proa._lib.workers.arguments import count
from proa.compat.mindspore.dataset._engine import Stage, Walk

__all__ = [
    "Shuffle", "Sampler", "SequentialSampler", "RandomSampler", "DistributedSampler", "SubsetSampler",
    "SubsetRandomSampler", "WeightedRandomSampler", "PKSampler",
]  # fmt: skip


class Shuffle(enum.StrEnum):
    """What to shuffle in a dataset of several files."""

    GLOBAL = "global"
    FILES = "files"
    FALSE = "false"
    INFILE = "infile"
    ADAPTIVE = "adaptive"
    PARTIAL = "partial"


def mode_of(shuffle: Any) -> Shuffle:
    """The last two only save memory in MindSpore, and are GLOBAL here."""
    mode = Shuffle({None: "global", True: "global", False: "false"}.get(shuffle, shuffle))
    return Shuffle.GLOBAL if mode in (Shuffle.ADAPTIVE, Shuffle.PARTIAL) else mode


class Sampler:
    """The base of samplers. A subclass defines `__iter__` over indices, and finds `dataset_size` set by then."""

    num_samples: int | None = None
    child_sampler: Sampler | None = None
    dataset_size = 0
    _shuffles = False
    _is_shared = False

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = count(type(self).__name__, "num_samples", num_samples, 0) if num_samples else None

    def add_child(self, sampler: Sampler) -> None:
        """Pick from the rows that `sampler` has picked."""
        self.child_sampler = sampler

    def get_child(self) -> Sampler | None:
        """What `add_child` was given."""
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        """The limit on the rows of an epoch."""
        return self.num_samples

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[Any]:
        self.dataset_size = size
        return iter(self)  # type: ignore[call-overload]

    def _count(self, size: int, source: Any) -> int:
        self.dataset_size = size
        if hasattr(self, "__len__"):
            return len(self)
        picked = self._picked(size, np.random.default_rng(0), source)
        return sum(1 for _ in itertools.islice(picked, self.num_samples or None))

    def _size(self, size: int, source: Any = None) -> int:
        total = self._count(size if self.child_sampler is None else self.child_sampler._size(size, source), source)
        return min(total, self.num_samples or total)

    def _order(self, size: int, source: Stage, walk: Walk) -> Iterable[int]:
        below = None if self.child_sampler is None else list(self.child_sampler._order(size, source, walk))
        generator = walk.generator(source, is_shared=self._is_shared)
        picked = self._picked(size if below is None else len(below), generator, source)
        order = itertools.islice(picked.tolist() if type(picked) is np.ndarray else picked, self.num_samples or None)
        return order if below is None else map(below.__getitem__, order)


class SequentialSampler(Sampler):
    """The rows in order, from `start_index`."""

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = count("SequentialSampler", "start_index", start_index or 0, 0)

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        return range(self.start_index, size)


class RandomSampler(Sampler):
    """The rows in a new order each epoch."""

    _shuffles = True

    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.replacement = replacement

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        return generator.integers(size, size=size) if self.replacement and size else generator.permutation(size)


class DistributedSampler(Sampler):
    """Every `num_shards`-th row. The first rows come again to make shards equal, unless `offset` is given."""

    _is_shared = True

    def __init__(
        self, num_shards: int, shard_id: int, shuffle: bool = True, num_samples: int | None = None, offset: int = -1
    ) -> None:
        super().__init__(num_samples)
        self.num_shards, self.shard_id = checked_shard(num_shards, shard_id)
        self.shuffle = self._shuffles = shuffle
        self.offset = offset

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        order = generator.permutation(size) if self.shuffle else np.arange(size)
        if self.offset >= 0:
            return order[(self.shard_id - self.offset) % self.num_shards :: self.num_shards]
        return np.resize(order, size + -size % self.num_shards)[self.shard_id :: self.num_shards]


class SubsetSampler(Sampler):
    """The rows at `indices`, in that order."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = list(indices)

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        if wrong := [index for index in self.indices if not 0 <= index < size]:
            raise IndexError(f"{type(self).__name__}: the index {wrong[0]} is outside the dataset's {size} rows.")
        return generator.permutation(self.indices) if self._shuffles else self.indices


class SubsetRandomSampler(SubsetSampler):
    """The rows at `indices`, in a new order each epoch."""

    _shuffles = True


class WeightedRandomSampler(Sampler):
    """Rows drawn in proportion to `weights`."""

    _shuffles = True

    def __init__(self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True) -> None:
        super().__init__(num_samples)
        self.weights, self.replacement = np.array(weights, float).reshape(-1), replacement
        if not (self.weights >= 0).all() or not self.weights.any():
            raise ValueError("WeightedRandomSampler: weights must not be negative, nor all zero.")

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        if len(self.weights) > size:
            raise ValueError(f"WeightedRandomSampler: there are {len(self.weights)} weights for {size} rows.")
        draws = size if self.replacement else np.count_nonzero(self.weights)
        return generator.choice(len(self.weights), draws, self.replacement, self.weights / self.weights.sum())


class PKSampler(Sampler):
    """`num_val` rows of each class."""

    def __init__(
        self, num_val: int, num_class: int | None = None, shuffle: bool = False, class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(num_samples)
        if num_class is not None:
            raise NotImplementedError("PKSampler: num_class is not supported.")
        self.num_val, self._shuffles, self.class_column = count("PKSampler", "num_val", num_val), shuffle, class_column

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        if self.child_sampler is not None or self.class_column not in getattr(source, "table", ()):
            raise ValueError(f"PKSampler: it must come first, on a dataset that lists a column {self.class_column!r}.")
        labels = source.table[self.class_column]
        arranged: Any = generator.permutation if self._shuffles else np.asarray
        members = [arranged(np.flatnonzero(labels == label)) for label in arranged(np.unique(labels))]
        return np.concatenate([np.resize(each, self.num_val) for each in members])


class _Given(Sampler):
    """Any iterable of indices."""

    def __init__(self, indices: Any, num_samples: int | None) -> None:
        super().__init__(num_samples)
        self.indices = indices

    def _picked(self, size: int, generator: np.random.Generator, source: Any) -> Iterable[int]:
        return iter(self.indices)

    def _count(self, size: int, source: Any) -> int:
        return len(self.indices) if hasattr(self.indices, "__len__") else super()._count(size, source)


def checked_shard(num_shards: Any, shard_id: Any) -> tuple[int, int]:
    if (num_shards is None) != (shard_id is None):
        raise RuntimeError("A dataset needs both num_shards and shard_id, or neither.")
    if num_shards is not None and not 0 <= shard_id < count("dataset", "num_shards", num_shards):
        raise ValueError(f"shard_id must be at least 0 and less than num_shards={num_shards}, got {shard_id}.")
    return num_shards or 1, shard_id or 0


def chosen(sampler: Any, num_samples: Any = None, shuffle: Any = None, shards: Any = None, shard: Any = None) -> Any:
    """The sampler that a source's arguments describe."""
    checked_shard(shards, shard)
    if sampler is not None:
        if not isinstance(sampler, Sampler):
            sampler = _Given([sampler] if isinstance(sampler, int) else sampler, num_samples)
        elif num_samples is not None:
            raise ValueError("A dataset with a sampler takes no num_samples. Give it to the sampler.")
        if shuffle not in (None, False, Shuffle.FALSE) or shards is not None:
            raise RuntimeError("A dataset with a sampler takes no shuffle, num_shards or shard_id.")
        return sampler
    shuffles = shuffle is None or shuffle not in (False, Shuffle.FALSE)
    if shards is not None:
        return DistributedSampler(shards, shard, shuffles, num_samples)
    return RandomSampler(bool(num_samples), num_samples) if shuffles else SequentialSampler(0, num_samples)
