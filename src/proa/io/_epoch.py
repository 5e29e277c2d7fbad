"""One pass over a loader: which batches come in which order, and how far it has got."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from proa._lib.workers.fetching import Apart, Exhausted, Fetcher, Recipe, delivered, map_leaves
from proa._lib.workers.generators import States, borrowed, unchanged_since

if TYPE_CHECKING:
    from proa._lib.workers.worker import Task
    from proa.io._loader import DataLoader

Batches = Generator[tuple[Any, Any], None, None]  # each with its indices


@dataclass
class Position:
    """All that it takes to make a pass again, up to the batch that comes next."""

    generators: States  # as the pass began
    sampler_epoch: int | None
    batches: int = 0
    indices: Any = None  # of the latest batch
    is_finished: bool = False


def listed(indices: Any) -> list[int] | None:
    """Integer indices as plain data, by which a resumed pass is known to be the saved one."""
    with contextlib.suppress(ValueError, TypeError):
        if (array := np.asarray(indices)).dtype.kind in "iu":
            return array.reshape(-1).tolist()
    return None


class Epoch:
    """The iterator of a loader. Dropping it, as `break` does, ends its workers."""

    def __init__(self, loader: DataLoader, position: Position, *, resumes: bool) -> None:
        self._loader, self._position, self._has_failed = loader, position, False
        self._apart = Apart()
        with self._apart, borrowed(position.generators if resumes else {}):
            self._batches = _batches(loader, position)
            next(self._batches)
            indices = None
            for _ in range(position.batches):
                indices, _ = next(self._batches, (Exhausted, None))
        if resumes and (indices is Exhausted or listed(indices) != listed(position.indices)):
            self._batches.close()
            raise RuntimeError(
                f"DataLoader: cannot resume after batch {position.batches}, because the batches up to there are not "
                "the saved ones. The dataset and sampler must be as they were, and the sampler must draw its order "
                "as the epoch begins, from the global generators or from its `epoch`."
            )

    @property
    def _batch_sampler(self) -> Any:  # Trainers read it.
        return self._loader.batch_sampler

    def __iter__(self) -> Epoch:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._has_failed:
            raise RuntimeError("DataLoader: this epoch has ended in an error. Iterate over the loader again.")
        position = self._position
        try:
            with self._apart:
                indices, batch = next(self._batches)
            batch = self._loader._presented(batch)
        except StopIteration:
            position.is_finished = True
            raise
        except BaseException:
            self._has_failed = True
            self._batches.close()
            raise
        position.indices, position.batches = indices, position.batches + 1
        return batch

    next = __next__


def _batches(loader: DataLoader, position: Position) -> Batches:
    """Yields once when work has begun, then every batch. Those before `position` may be None."""
    recipe = loader._recipe()
    if recipe.is_stream:
        order: Iterator[Any] = itertools.repeat(None)
    elif recipe.is_batched:
        order = _begun(loader.batch_sampler)
    else:
        order = iter(range(len(recipe.dataset)))
    if not loader.num_workers:
        return _made_here(recipe, order, position.batches)
    return _made_by_workers(loader, recipe, order, position.batches, _seed(position.generators["numpy"]))


def _begun(sampler: Any) -> Iterator[Any]:
    """Have the sampler draw its order now, from the states that the position holds."""
    order = iter(sampler)
    return itertools.chain(list(itertools.islice(order, 1)), order)


def _seed(start: Any) -> int:
    # Where a shuffle has moved the generator on, no draw is used up: the order is the same with and without workers.
    if unchanged_since({"numpy": start}):
        return int.from_bytes(np.random.bytes(8))
    with borrowed({"numpy": start}):
        return int.from_bytes(np.random.bytes(8))


def _made_here(recipe: Recipe, order: Iterator[Any], skipped: int) -> Batches:
    fetcher = Fetcher(recipe)
    yield None, None
    for number, indices in enumerate(order):
        batch = fetcher.fetch(indices) if number >= skipped or recipe.is_stream else None
        if batch is Exhausted:
            return
        yield indices, map_leaves(delivered, batch)


def _made_by_workers(loader: DataLoader, recipe: Recipe, order: Iterator[Any], skipped: int, seed: int) -> Batches:
    """Workers are asked and answered strictly in turn, so that timing decides nothing."""
    pool = loader._take_pool(recipe)
    waiting: collections.deque[tuple[int, Task]] = collections.deque()
    numbered = enumerate(order)

    def ask(worker: int) -> None:
        for number, indices in itertools.islice(numbered, 1):
            waiting.append((worker, pool.send(worker, seed, number, indices, number >= skipped)))

    try:
        for worker in [*range(pool.size)] * pool.depth:
            ask(worker)
        yield None, None
        while waiting:
            worker, task = waiting.popleft()
            batch = pool.receive(worker, task, loader.timeout)
            if batch is not Exhausted:
                ask(worker)
                yield task.indices, batch
    except GeneratorExit:
        pass
    except BaseException:
        pool.close()
        raise
    loader._return_pool(pool)


_DataLoaderIterBase = Epoch  # the name by which programs tell an iterator from its loader
