"""What every dataset can do."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._lib.workers.arguments import count as checked_count
from proa.compat.mindspore.dataset import _mapping, _ordering, _samplers, config
from proa.compat.mindspore.dataset._engine import Row, Stage, Walk, check_cache, listed
from proa.compat.mindspore.dataset._iterators import DictIterator, TupleIterator


def checked_workers(operation: str, workers: int | None) -> int | None:
    return None if workers is None else checked_count(operation, "num_parallel_workers", workers)


class Dataset:
    """Rows of named columns. Each operation gives a new dataset, and nothing is read until it is iterated."""

    def __init__(self, stage: Stage, children: Sequence[Dataset] = ()) -> None:
        self._stage, self.children = stage, list(children)

    def _then(self, kind: Callable[..., Stage], *arguments: Any) -> Dataset:
        return _KINDS.get(kind, Dataset)(kind(self._stage, *arguments), [self])

    def map(
        self, operations: Any, input_columns: Any = None, output_columns: Any = None, column_order: Any = None,
        num_parallel_workers: int | None = None, python_multiprocessing: bool = False, cache: Any = None,
        callbacks: None = None, max_rowsize: Any = None, offload: bool | None = None, columns_order: Any = None,
    ) -> Dataset:  # fmt: skip
        """Apply functions in turn to `input_columns`, by default the first, and keep the columns `column_order`."""
        check_cache("map", cache)
        if callbacks:
            raise NotImplementedError("map: callbacks are not supported.")
        if isinstance(column_order, int):  # From 2.0 on, the fourth argument is the number of workers.
            column_order, num_parallel_workers = None, column_order
        if operations and all(isinstance(name, str) for name in listed(operations)):  # 0.x has the columns first
            operations, input_columns = input_columns, operations
        columns, workers = (listed(input_columns), listed(output_columns)), checked_workers("map", num_parallel_workers)
        mapped = self._then(_mapping.Mapped, listed(operations), *columns, workers)
        vars(mapped).update(operations=listed(operations), num_parallel_workers=workers)
        vars(mapped).update(input_columns=columns[0], output_columns=columns[1] or columns[0])
        return mapped.project(order) if (order := column_order or columns_order) else mapped

    def batch(
        self, batch_size: Any, drop_remainder: bool = False, num_parallel_workers: int | None = None,
        per_batch_map: Callable[..., Any] | None = None, input_columns: Any = None, output_columns: Any = None,
        column_order: Any = None, pad_info: Mapping[str, Any] | None = None, python_multiprocessing: bool = False,
        max_rowsize: Any = None,
    ) -> Dataset:  # fmt: skip
        """Stack rows. `per_batch_map` first gets a list of them for each of `input_columns`, and a `BatchInfo`."""
        columns = listed(input_columns), listed(output_columns)
        workers = checked_workers("batch", num_parallel_workers)
        batched = self._then(_mapping.Batched, batch_size, drop_remainder, per_batch_map, *columns, pad_info, workers)
        vars(batched).update(batch_size=batch_size, drop_remainder=drop_remainder, per_batch_map=per_batch_map)
        vars(batched).update(input_columns=columns[0], output_columns=columns[1], num_parallel_workers=workers)
        return batched.project(column_order) if column_order else batched

    def padded_batch(
        self, batch_size: Any, drop_remainder: bool = False, num_parallel_workers: int | None = None,
        pad_info: Mapping[str, Any] | None = None,
    ) -> Dataset:  # fmt: skip
        """`batch`, with columns padded as `{name: (shape, value)}` says; with `{}`, all to their largest row."""
        return self.batch(batch_size, drop_remainder, num_parallel_workers, pad_info=pad_info)

    def bucket_batch_by_length(
        self, column_names: Any, bucket_boundaries: list[int], bucket_batch_sizes: list[int],
        element_length_function: Callable[..., int] | None = None, pad_info: Mapping[str, Any] | None = None,
        pad_to_bucket_boundary: bool = False, drop_remainder: bool = False,
    ) -> Dataset:  # fmt: skip
        """Padded batches of rows whose lengths lie between the same two boundaries."""
        buckets = listed(column_names), bucket_boundaries, bucket_batch_sizes, element_length_function
        return self._then(_mapping.Bucketed, *buckets, pad_info, pad_to_bucket_boundary, drop_remainder)

    def shuffle(self, buffer_size: int) -> Dataset:
        """Draw each row at random from the next `buffer_size`."""
        return self._then(_ordering.Shuffled, checked_count("shuffle", "buffer_size", buffer_size))

    def repeat(self, count: int | None = None) -> Dataset:
        """The rows `count` times over, or for ever."""
        return self._then(_ordering.Repeated, -1 if count in (None, -1) else checked_count("repeat", "count", count))

    def take(self, count: int = -1) -> Dataset:
        """The first `count` rows."""
        return self._then(_ordering.Sliced, 0, None if count == -1 else checked_count("take", "count", count))

    def skip(self, count: int) -> Dataset:
        """All but the first `count` rows."""
        return self._then(_ordering.Sliced, checked_count("skip", "count", count, 0), None)

    def filter(self, predicate: Callable[..., Any], input_columns: Any = None, num_parallel_workers: Any = None) -> Any:
        """The rows for which `predicate` of `input_columns`, by default all, is true."""
        return self._then(_ordering.Filtered, predicate, listed(input_columns))

    def flat_map(self, func: Callable[..., Dataset]) -> Dataset:
        """The rows of the dataset that `func` makes of each row."""
        parts = [func(*row) for row in self._rows()]
        if not parts or not all(isinstance(part, Dataset) for part in parts):
            raise TypeError("flat_map: there must be rows, and func must give a Dataset for each.")
        return parts[0].concat(parts[1:])

    def project(self, columns: Any) -> Dataset:
        """Only these columns, in this order."""
        return self._then(_ordering.Projected, listed(columns))

    def rename(self, input_columns: Any, output_columns: Any) -> Dataset:
        """The same columns under other names."""
        return self._then(_ordering.Renamed, listed(input_columns), listed(output_columns))

    def _with(self, kind: type[Stage], others: Any) -> Dataset:
        every = [self, *listed(others)]
        if wrong := [each for each in every if not isinstance(each, Dataset)]:
            raise TypeError(f"Only datasets can be joined, got {type(wrong[0]).__name__}.")
        return Dataset(kind(*[each._stage for each in every]), every)

    def zip(self, datasets: Any) -> Dataset:
        """The columns of this dataset and of others side by side, as far as the shortest goes."""
        return self._with(_ordering.Zipped, datasets)

    def concat(self, datasets: Any) -> Dataset:
        """The rows of this dataset, then those of others."""
        return self._with(_ordering.Joined, datasets)

    __add__ = concat

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        """Parts that share no row, of these numbers of rows or these shares of them."""
        total = self.get_dataset_size()
        order = np.random.default_rng(config.get_seed()).permutation(total) if randomize else np.arange(total)
        parts = np.split(order, np.cumsum(_part_sizes(sizes, total))[:-1])
        return tuple(self._then(_ordering.Part, part) for part in parts)

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`apply_func(self)`."""
        return apply_func(self)

    def use_sampler(self, new_sampler: Any) -> None:
        """Replace the sampler of a source or of a concatenation."""
        if not hasattr(self._stage, "sampler"):
            raise TypeError("use_sampler: only a source with random access or a concatenation has a sampler.")
        stage: Any = copy.copy(self._stage)
        stage.sampler, self._stage = _samplers.chosen(new_sampler), stage

    def add_sampler(self, new_sampler: _samplers.Sampler) -> None:
        """Have `new_sampler` pick from what the present one picks."""
        new_sampler.child_sampler = getattr(self._stage, "sampler", None)
        self.use_sampler(new_sampler)

    def create_tuple_iterator(
        self, columns: Any = None, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = True
    ) -> TupleIterator:
        """An iterator over rows as lists of tensors, or of arrays."""
        return TupleIterator((self.project(columns) if columns else self)._stage, num_epochs, output_numpy)

    def create_dict_iterator(self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = True) -> Any:
        """An iterator over rows as dicts of tensors, or of arrays."""
        return DictIterator(self._stage, num_epochs, output_numpy)

    def __iter__(self) -> TupleIterator:
        return self.create_tuple_iterator(num_epochs=1)

    def get_dataset_size(self) -> int:
        """The rows in one epoch; after `batch`, the batches."""
        return self._stage.size()

    __len__ = get_dataset_size
    dataset_size = property(get_dataset_size)

    def __bool__(self) -> bool:
        return True

    def get_col_names(self) -> list[str]:
        """The names of the columns."""
        return list(self._stage.names())

    def get_batch_size(self) -> int:
        """The rows in a batch: 1 without batches, and -1 if that varies."""
        return next((stage.batch_size for stage in self._stage.all() if stage.batch_size), 1)

    def get_repeat_count(self) -> int:
        """The count of the latest `repeat`."""
        return next((stage.repeats for stage in self._stage.all() if stage.repeats != 1), 1)

    def _rows(self) -> Iterator[Row]:
        return Walk(self._stage).rows(self._stage)

    def _first_row(self) -> Row:
        return next(self._rows(), ())

    def output_shapes(self, estimate: bool = False) -> list[list[int]]:
        """The shape of each column in the first row."""
        return [list(np.shape(value)) for value in self._first_row()]

    def output_types(self) -> list[np.dtype]:
        """The dtype of each column in the first row."""
        return [np.asarray(value).dtype for value in self._first_row()]

    def get_class_indexing(self) -> dict[str, int]:
        """The label of each class of an image folder."""
        return self.children[0].get_class_indexing() if self.children else {}

    def num_classes(self) -> int | None:
        """The number of classes of an image folder."""
        return len(self.get_class_indexing()) or None

    def save(self, file_name: Any, num_files: int = 1, file_type: str = "mindrecord") -> None:
        """Write the rows as MindRecord. An array of uint8 becomes bytes."""
        from proa.compat.mindspore.dataset import _records

        if file_type != "mindrecord":
            raise ValueError(f"save: file_type must be 'mindrecord', got {file_type!r}.")
        _records.save(self, file_name, num_files)

    def reset(self) -> None:
        """Nothing, since each iterator begins afresh."""


class BatchDataset(Dataset):
    """What `batch` gives."""


class RepeatDataset(Dataset):
    """What `repeat` gives."""

    @property
    def count(self) -> int:
        """How often the rows come, or -1 for ever."""
        return self._stage.repeats


class MapDataset(Dataset):
    """What `map` gives."""


_KINDS: dict[Any, type[Dataset]] = {
    _mapping.Batched: BatchDataset, _ordering.Repeated: RepeatDataset, _mapping.Mapped: MapDataset,
}  # fmt: skip


class ConcatDataset(Dataset):
    """The rows of each of `datasets` in turn."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        super().__init__(datasets[0].concat(datasets[1:])._stage, datasets)


def _part_sizes(sizes: Sequence[Any], total: int) -> list[int]:
    counts = list(sizes)
    if not all(isinstance(size, int | np.integer) for size in sizes) and abs(sum(sizes) - 1) < 1e-5:
        counts = [round(share * total) for share in sizes]
        excess = sum(counts) - total
        counts[next(at for at, size in enumerate(counts) if size > excess)] -= excess
    if sum(counts) != total or min(counts) < 1:
        raise RuntimeError(f"split: sizes must add up to the {total} rows or to 1, with no part empty; got {sizes}.")
    return counts


def zip(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of several datasets side by side."""
    return datasets[0].zip(datasets[1:])
