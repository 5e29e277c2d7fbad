"""The loader."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from proa._lib.places import resolve
from proa._lib.workers import generators
from proa._lib.workers.arguments import count
from proa._lib.workers.fetching import Recipe
from proa.io._datasets import IterableDataset, gathered
from proa.io._epoch import Epoch, Position, listed
from proa.io._samplers import BatchSampler

if TYPE_CHECKING:
    from proa._lib.workers.pool import Pool


class NoLength(TypeError, ValueError):
    """`list` and progress bars expect a TypeError, and Paddle programs a ValueError."""


class DataLoader:
    """Batches of tensors from a dataset, made in this process or by `num_workers` others.

    `batch_size=None` passes samples on one at a time. With `feed_list` and `return_list=False`, a batch is a
    list of one dict, from the names of those variables to the fields. `timeout` is in seconds; 0 waits for ever.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Any] | None = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._is_stream = isinstance(dataset, IterableDataset)
        _check_order(dataset, batch_sampler, batch_size, shuffle, drop_last)
        if timeout < 0:
            raise ValueError(f"DataLoader: timeout must not be negative, got {timeout}.")
        places = places if isinstance(places, list | tuple) else [places]
        if len(places) > 1:
            raise ValueError(f"DataLoader: places may name one device, got {len(places)}.")
        self.places = [resolve("DataLoader", place) for place in places]
        self.dataset, self.feed_list, self.return_list, self.collate_fn = dataset, feed_list, return_list, collate_fn
        self.batch_size = None
        if batch_sampler is None and batch_size is not None:
            self.batch_size = count("DataLoader", "batch_size", batch_size)
            if not self._is_stream:
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.batch_sampler: Any = batch_sampler
        self.drop_last = drop_last
        self.num_workers = count("DataLoader", "num_workers", num_workers, 0)
        self.prefetch_factor = count("DataLoader", "prefetch_factor", prefetch_factor)
        self.use_buffer_reader, self.reader_buffer_size = use_buffer_reader, reader_buffer_size
        self.use_shared_memory, self.timeout, self.worker_init_fn = use_shared_memory, timeout, worker_init_fn
        self.persistent_workers = persistent_workers
        self._idle_pool: Pool | None = None
        self._position: Position | None = None
        self._resumes = False

    def __len__(self) -> int:
        if self._is_stream:
            raise NoLength("DataLoader: the number of batches in an IterableDataset is not known.")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Epoch:
        resumes, self._resumes = self._resumes, False
        if resumes and self._position is not None:
            self._set_sampler_epoch(self._position.sampler_epoch)
        else:
            self._position = Position(generators.get_states(), self._sampler_epoch())
        return Epoch(self, self._position, resumes=resumes)

    def __call__(self) -> Epoch:
        """`iter(self)`."""
        return iter(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_pool": None}

    def state_dict(self) -> dict[str, Any]:
        """The position in the latest epoch, and the states of NumPy's and Python's generators, as plain data."""
        position, epoch = self._position, None
        if position is not None and not position.is_finished:
            epoch = {
                "generators": position.generators,
                "sampler_epoch": position.sampler_epoch,
                "batches": position.batches,
                "indices": listed(position.indices),
            }
        return {
            "layout": self._layout(),
            "generators": generators.get_states(["numpy", "random"]),
            "sampler_epoch": self._sampler_epoch(),
            "epoch": epoch,
        }

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore those two generators, and have the next iteration go on from the saved position."""
        if set(state_dict) != {"layout", "generators", "sampler_epoch", "epoch"}:
            raise ValueError(f"DataLoader: this is not a loader's state; it has the keys {list(state_dict)}.")
        if state_dict["layout"] != self._layout():
            raise ValueError(f"DataLoader: the state is for {state_dict['layout']}, not for {self._layout()}.")
        self._resumes = state_dict["epoch"] is not None
        self._position = Position(**state_dict["epoch"]) if self._resumes else None
        self._set_sampler_epoch(state_dict["sampler_epoch"])
        generators.set_states(state_dict["generators"])

    def _layout(self) -> dict[str, Any]:
        """What must be the same for a saved position to mean the same."""
        if self._is_stream:
            return {"batch_size": self.batch_size, "num_workers": self.num_workers}
        samples = len(self.dataset) if hasattr(self.dataset, "__len__") else None
        return {"batch_size": self.batch_size, "samples": samples, "has_workers": self.num_workers > 0}

    def _sampler_epoch(self) -> int | None:
        epoch = getattr(self.batch_sampler, "epoch", None)
        return int(epoch) if epoch is not None and hasattr(epoch, "__index__") else None

    def _set_sampler_epoch(self, epoch: int | None) -> None:
        if epoch is not None and epoch != self._sampler_epoch():
            self.batch_sampler.epoch = epoch

    def _recipe(self) -> Recipe:
        is_batched = self.batch_sampler is not None or self.batch_size is not None
        return Recipe(
            self.dataset, self.collate_fn, self._is_stream, is_batched, self.batch_size, self.drop_last, gathered
        )

    def _presented(self, batch: Any) -> Any:
        if self.return_list or not self.feed_list:
            return batch
        names = [getattr(variable, "name", variable) for variable in self.feed_list]
        fields = list(batch.values()) if isinstance(batch, dict) else batch if isinstance(batch, list) else [batch]
        if len(fields) != len(names):
            raise ValueError(f"DataLoader: feed_list names {names}, but a batch has {len(fields)} fields.")
        return [batch if isinstance(batch, dict) and set(batch) == set(names) else dict(zip(names, fields))]

    def _take_pool(self, recipe: Recipe) -> Pool:
        from proa._lib.workers.pool import Pool  # multiprocessing is slow to import

        pool, self._idle_pool = self._idle_pool, None
        if pool is None or pool.owner != os.getpid():
            pool = Pool(recipe, self.num_workers, self.prefetch_factor, self.use_shared_memory, self.worker_init_fn)
        pool.epoch += 1
        return pool

    def _return_pool(self, pool: Pool) -> None:
        if self.persistent_workers and self._idle_pool is None:
            self._idle_pool = pool
        else:
            pool.close()


def _check_order(dataset: Any, batch_sampler: Any, batch_size: int | None, shuffle: bool, drop_last: bool) -> None:
    kind = type(dataset).__name__
    if isinstance(dataset, IterableDataset):
        if shuffle or batch_sampler is not None:
            raise ValueError(f"DataLoader: {kind} is an IterableDataset, so it takes no shuffle or batch_sampler.")
    elif not hasattr(dataset, "__getitem__") or (batch_sampler is None and not hasattr(dataset, "__len__")):
        raise TypeError(f"DataLoader: {kind} needs __getitem__ and __len__, or must derive from IterableDataset.")
    if batch_sampler is not None and (batch_size not in (1, None) or shuffle or drop_last):
        raise ValueError("DataLoader: batch_sampler makes the batches; give batch_size, shuffle and drop_last to it.")
    if batch_size is None and shuffle:
        raise ValueError("DataLoader: shuffle needs a batch_size, got None.")
