"""Files in the slot format, for `Executor.train_from_dataset`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.communication.communicator import world
from proa._lib.programs import slot_data
from proa._lib.programs.variable import Variable
from proa._lib.workers.readers import chunks

_WITHOUT_EFFECT = {"thread_num", "queue_num", "input_type", "fleet_send_batch_size", "fleet_send_sleep_seconds"}
_OFF = {"fs_name": "", "fs_ugi": "", "download_cmd": "cat", "parse_ins_id": False, "parse_content": False,
        "merge_size": -1, "fea_eval": False, "data_feed_type": "MultiSlotInMemoryDataFeed"}  # fmt: skip


class QueueDataset:
    """Reads its files in turn, through `pipe_command`, as they are needed."""

    def __init__(self) -> None:
        self.filelist: list[str] = []
        self.thread_num, self._batch_size, self._command = 1, 1, "cat"
        self._variables: list[Variable] = []

    def init(self, **settings: Any) -> None:
        """Set `batch_size`, `use_var` and `pipe_command`."""
        setters = {
            "batch_size": self.set_batch_size,
            "use_var": self.set_use_var,
            "pipe_command": self.set_pipe_command,
        }
        for name, value in settings.items():
            if name in setters:
                setters[name](value)  # type: ignore[operator]
            elif name not in _WITHOUT_EFFECT and (name not in _OFF or value != _OFF[name]):
                raise NotImplementedError(f"{type(self).__name__}: {name}={value!r} is not supported.")

    def set_pipe_command(self, pipe_command: str) -> None:
        """Set the shell command that turns a file, on its standard input, into the slot format."""
        self._command = pipe_command

    def set_batch_size(self, batch_size: int) -> None:
        """Set how many samples a run is fed."""
        if batch_size < 1:
            raise ValueError(f"set_batch_size: expected 1 or more, got {batch_size}.")
        self._batch_size = int(batch_size)

    def set_thread(self, thread_num: int) -> None:
        """Has no effect: batches run one after another, each on all cores."""
        self.thread_num = thread_num

    def set_filelist(self, filelist: Iterable[Any]) -> None:
        """Set the files."""
        if isinstance(filelist, str):
            raise TypeError(f"set_filelist: expected a list of files, got {filelist!r}.")
        self.filelist = list(map(os.fsdecode, filelist))

    def set_use_var(self, var_list: Sequence[Variable]) -> None:
        """Set the variables, in the order of their slots."""
        if other := [
            variable.name for variable in var_list if variable.dtype.name not in ("float32", "int64", "int32")
        ]:
            raise ValueError(f"set_use_var: a slot is float32, int64 or int32, which {other} are not.")
        self._variables = list(var_list)

    def _lines(self) -> Iterator[tuple[str, bytes]]:
        if not self._variables:
            raise RuntimeError(f"{type(self).__name__} has no variables. Call set_use_var first.")
        return (line for path in self.filelist for line in slot_data.lines_of(path, self._command))

    def _samples(self) -> Iterator[slot_data.Sample]:
        return (slot_data.parsed(place, line, self._variables) for place, line in self._lines())

    def _feeds(self, drop_last: bool = False) -> Iterator[dict[str, Tensor]]:
        for samples in chunks(self._samples(), self._batch_size, drop_last):
            yield slot_data.feed_of(samples, self._variables)

    _set_pipe_command, _set_batch_size, _set_thread = set_pipe_command, set_batch_size, set_thread
    _set_use_var = set_use_var


class InMemoryDataset(QueueDataset):
    """Holds its samples, so that they can be shuffled. As in Paddle, a slot of sequences loses its zeros."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[bytes] | None = None

    update_settings = _init_distributed_settings = QueueDataset.init

    def set_queue_num(self, queue_num: int) -> None:
        """Has no effect, like `set_thread`."""

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Read the files, after what it holds already."""
        lines = [line for place, line in self._lines() if slot_data.parsed(place, line, self._variables)]
        self._held = (self._held or []) + lines
        if is_shuffle:
            self.local_shuffle()

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """`load_into_memory`."""
        self.load_into_memory()

    def wait_preload_done(self) -> None:
        """Has no effect: `preload_into_memory` has finished when it returns."""

    def local_shuffle(self) -> None:
        """Put the samples in a random order, from NumPy's global generator."""
        np.random.shuffle(self._loaded())

    def global_shuffle(self, fleet: Any = None, thread_num: int = 12) -> None:
        """`local_shuffle`, for one process."""
        if fleet is not None and fleet.worker_num() > 1:
            raise NotImplementedError("global_shuffle: samples are not exchanged between workers. Use local_shuffle.")
        self.local_shuffle()

    def release_memory(self) -> None:
        """Drop the samples."""
        self._held = None

    def get_memory_data_size(self, fleet: Any = None) -> int:
        """How many samples it holds, or with `fleet` all workers do."""
        own = len(self._held or ())
        return own if fleet is None else sum(world().gather_objects(own, "get_memory_data_size"))

    get_shuffle_data_size = get_memory_data_size

    def _loaded(self) -> list[bytes]:
        if self._held is None:
            raise RuntimeError("The InMemoryDataset is empty. Call load_into_memory first.")
        return self._held

    def _samples(self) -> Iterator[slot_data.Sample]:
        for line in self._loaded():
            sample = slot_data.parsed("memory", line, self._variables)
            yield [
                [value for value in values if abs(value) >= 1e-6] or [0] if variable.lod_level else values
                for variable, values in zip(self._variables, sample)
            ]


class DatasetFactory:
    """Makes a data set by the name of its class."""

    def create_dataset(self, datafeed_class: str = "QueueDataset") -> QueueDataset:
        """A new "QueueDataset" or "InMemoryDataset"."""
        kinds = {"QueueDataset": QueueDataset, "InMemoryDataset": InMemoryDataset}
        if datafeed_class not in kinds:
            raise ValueError(f"create_dataset: expected one of {list(kinds)}, got {datafeed_class!r}.")
        return kinds[datafeed_class]()
