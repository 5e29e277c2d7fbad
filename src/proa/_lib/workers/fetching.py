"""Makes batches from a dataset, in the same way in the main process and in a worker."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.recorder import Recorder, computed, state
from proa._engine.core.tensor import Tensor, from_array, wrap
from proa._lib.mode import thread
from proa._lib.trees import tree_map
from proa._lib.workers.collate import default_collate_fn
from proa._lib.workers.readers import chunks


class Exhausted:
    """The class itself stands for the end of a stream, since it keeps its identity through a pickle."""


class Recipe(NamedTuple):
    dataset: Any
    collate_fn: Callable[[Any], Any] | None
    is_stream: bool
    is_batched: bool
    stream_batch_size: int | None
    drop_last: bool
    gathered: Callable[[Any, Any], Any] | None = None  # a whole batch in one go, from a dataset that can give it


class Fetcher:
    """One pass over a dataset."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @functools.cached_property
    def _stream(self) -> Iterator[Any]:
        dataset, size = self.recipe.dataset, self.recipe.stream_batch_size
        return iter(dataset) if size is None else chunks(dataset, size, self.recipe.drop_last)

    def fetch(self, indices: Any) -> Any:
        """The batch at `indices`; of a stream, the next one or `Exhausted`."""
        dataset, collate, is_stream, is_batched, _, _, gathered = self.recipe
        samples: Any
        try:
            if is_stream:
                if (samples := next(self._stream, Exhausted)) is Exhausted:
                    return Exhausted
            elif not is_batched:
                samples = dataset[indices]
            elif collate is None and gathered and (batch := gathered(dataset, indices)) is not None:
                return batch
            else:
                samples = [dataset[index] for index in indices]
            if collate is not None:
                return collate(samples)
            return default_collate_fn(samples) if is_batched else samples
        except StopIteration as error:  # which the loop would take for the end of the epoch
            raise RuntimeError("DataLoader: the dataset or collate_fn raised StopIteration.") from error


# Tuples become lists, as in Paddle.
map_leaves = tree_map((list, tuple, Mapping), leaf=(np.ndarray, Tensor), sequences="lists")


def holds_numbers(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and (leaf.dtype.kind in "biufc" or leaf.dtype.name == "bfloat16")


def delivered(leaf: Any) -> Any:
    """An array or tensor as a computed tensor with no history; anything else as it is."""
    if isinstance(leaf, Tensor):
        computed(leaf._value)
        return wrap(leaf._value)
    return from_array(leaf) if holds_numbers(leaf) else leaf


class WorkerDied(RuntimeError):
    """A worker process has ended. The loader's position is still that of the last batch it gave."""


class Apart:
    """Where datasets and samplers run: their tensor ops touch no training step, `auto_cast` or static program."""

    def __init__(self) -> None:
        self._recorder = Recorder()

    def __enter__(self) -> None:
        self._outer = state.recorder, state.policy, thread.is_eager
        state.recorder, state.policy, thread.is_eager = self._recorder, None, True

    def __exit__(self, *error: object) -> None:
        state.recorder, state.policy, thread.is_eager = self._outer
