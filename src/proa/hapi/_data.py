"""From what a user passes as data to batches, and from a batch to inputs and labels."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer
from proa.hapi._ranks import whole
from proa.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset


def batches_of(
    what: str, data: Any, batch_size: int, num_workers: int, *, shuffle: bool = False, drop_last: bool = False,
    is_shared: bool = False,
) -> Iterable[Any]:  # fmt: skip
    """A loader for a dataset, or if it `is_shared` for this rank's part. Other iterables yield batches already."""
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, drop_last=drop_last, num_workers=num_workers)
    if isinstance(data, Dataset):
        # Its shuffle depends on the epoch alone, and is the one that Paddle trains with.
        replicas, rank = (None, None) if is_shared else (1, 0)
        sampler = DistributedBatchSampler(data, batch_size, replicas, rank, shuffle, drop_last)
        return DataLoader(data, batch_sampler=sampler, num_workers=num_workers)
    if isinstance(data, np.ndarray | Tensor | Mapping | str) or not isinstance(data, Iterable):
        raise TypeError(
            f"{what} must be a Dataset, a DataLoader or a list of batches, got {type(data).__name__}. "
            "Put arrays in a TensorDataset."
        )
    return data if is_shared else whole(data)


def length(batches: Any) -> int | None:
    """The number of batches, if it is known beforehand."""
    try:
        return len(batches)
    except (TypeError, ValueError, RuntimeError):  # A loader has a `__len__` even when its dataset has none.
        return None


def positional_count(network: Layer) -> int | None:
    """How many arguments `forward` names, or None if it takes only `*args`."""
    parameters = inspect.signature(network.forward).parameters.values()
    return sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) or None
