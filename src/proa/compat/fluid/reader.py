"""Loaders that take their data from Python generators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from proa import io
from proa._engine.core.tensor import from_array
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.program import default_main_program
from proa._lib.trees import listed
from proa._lib.workers.readers import batch, chunks
from proa.compat.fluid._lod_tensor import LoDTensor, fetched, holding
from proa.compat.fluid.core import EOFException
from proa.compat.fluid.data_feeder import DataFeeder

__all__ = ["PyReader", "DataLoader"]

Reader = Callable[[], Any]


class _Queue:
    """What programs ask for their logs. A batch is read when it is needed, so none ever waits."""

    def __init__(self, capacity: int | None) -> None:
        self._capacity = capacity

    def size(self) -> int:
        """How many batches wait: 0."""
        return 0

    def capacity(self) -> int | None:
        """As given to the loader."""
        return self._capacity


class GeneratorLoader:
    """Batches for the variables `feed_list`, or in dygraph as lists of tensors.

    An `iterable` one yields what `Executor.run` is fed. Any other feeds the program by itself between `start` and
    `reset`, and a run raises `EOFException` at the end.
    """

    def __init__(
        self, feed_list: Sequence[Any] | None = None, capacity: int | None = None, use_double_buffer: bool = True,
        iterable: bool = True, return_list: bool = False, use_multiprocess: bool = False, drop_last: bool = True,
    ) -> None:  # fmt: skip
        self._is_eager = in_dynamic_mode()
        if not feed_list and not self._is_eager:
            raise ValueError("A loader of a static program needs feed_list.")
        self._variables = [] if self._is_eager else list(feed_list or ())
        self.iterable, self._return_list, self._drop_last = iterable or self._is_eager, return_list, drop_last
        self.queue = _Queue(capacity)
        self._source: Reader | None = None
        self._places: list[Any] = []
        self._started: Iterator[list[Any]] | None = None
        self._pass: Iterator[Any] | None = None  # the one that `next` continues
        if not self.iterable:
            program = default_main_program()
            vars(program)["_readers"] = (*getattr(program, "_readers", ()), self)

    def set_batch_generator(self, reader: Reader, places: Any = None) -> GeneratorLoader:
        """Read from `reader()`, which yields an array or `LoDTensor` for each field."""
        self._source, self._places = reader, listed(places)
        return self

    def set_sample_list_generator(self, reader: Reader, places: Any = None) -> GeneratorLoader:
        """Read from `reader()`, which yields lists of samples."""
        feeder = DataFeeder(self._variables, None)

        def fields(samples: Any) -> list[Any]:
            return list(map(np.array, zip(*samples)) if self._is_eager else feeder.feed(samples).values())

        return self.set_batch_generator(lambda: map(fields, reader()), places)

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> GeneratorLoader:
        """Read from `reader()`, which yields samples."""
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last), places)

    def _batches(self) -> Iterator[list[Any]]:
        if self._source is None:
            raise RuntimeError("The loader has no data. Call set_batch_generator or one of its like first.")
        return map(self._fields, self._source())

    def _fields(self, given: Any) -> list[Any]:
        if self._is_eager:
            return [from_array(np.atleast_1d(field)) for field in given]
        fields = [field if isinstance(field, LoDTensor) else holding(np.array(field)) for field in given]
        if len(fields) != len(self._variables):
            raise ValueError(f"The reader gave {len(fields)} fields for {len(self._variables)} variables.")
        return fields

    def _feed(self, fields: list[Any]) -> dict[str, Any]:
        return {variable.name: field for variable, field in zip(self._variables, fields)}

    def __iter__(self) -> Iterator[Any]:
        if not self.iterable:
            raise RuntimeError("This loader was made with iterable=False. Use start() and reset().")
        batches: Iterator[Any] = self._batches()
        if not self._is_eager:
            batches = batches if self._return_list else map(self._feed, batches)
            batches = chunks(batches, len(self._places) or 1, self._drop_last)
        self._pass = batches
        return batches

    def __call__(self) -> GeneratorLoader:
        """The loader itself, which may get its data later. The next `next` begins a pass."""
        self._pass = None
        return self

    def __next__(self) -> Any:
        return next(self._pass or iter(self))

    next = __next__

    def start(self) -> None:
        """Begin a pass over the data."""
        if self.iterable:
            raise RuntimeError("start() is for a loader made with iterable=False. Iterate over this one.")
        self._started = self._batches()

    def reset(self) -> None:
        """End the pass."""
        self._started = None

    def _next_feeds(self, count: int) -> list[dict[str, Any]]:
        """A feed for each of `count` places."""
        if self._started is None:
            raise RuntimeError("Executor.run: the program reads from a loader that is not started. Call its start().")
        if (batches := next(chunks(self._started, count, self._drop_last), None)) is None:
            raise EOFException("There is no next data.")
        return list(map(self._feed, batches))


class PyReader(GeneratorLoader):
    """`DataLoader.from_generator` under its earlier names."""

    decorate_batch_generator = decorate_tensor_provider = GeneratorLoader.set_batch_generator
    decorate_sample_list_generator = decorate_paddle_reader = GeneratorLoader.set_sample_list_generator

    def decorate_sample_generator(
        self, sample_generator: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> None:
        """Read from `sample_generator()`, which yields samples."""
        self.set_sample_generator(sample_generator, batch_size, drop_last, places)


class DatasetLoader:
    """The batches of a `QueueDataset` or an `InMemoryDataset`, as a feed for each of `places`."""

    def __init__(self, dataset: Any, places: Any, drop_last: bool = True) -> None:
        self._dataset, self._count, self._drop_last = dataset, len(listed(places)) or 1, drop_last

    def __iter__(self) -> Iterator[Any]:
        feeds = ({name: fetched(rows) for name, rows in feed.items()} for feed in self._dataset._feeds(self._drop_last))
        return chunks(feeds, self._count, self._drop_last)

    __call__ = __iter__


class DataLoader(io.DataLoader):
    """Loads a `Dataset`. `from_generator` makes a loader that reads from a generator."""

    from_generator = GeneratorLoader
    from_dataset = DatasetLoader
