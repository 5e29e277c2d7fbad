"""How a pipeline runs.

Stages first pass on *tickets*, which name rows without making them, so shuffling and skipping cost nothing. The
tickets of one batch become a tree of *jobs*, each with its own seed. A job makes a *block* of rows, and gives the
same one in whichever process it runs.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.tensor import read
from proa._lib.workers import generators
from proa._lib.workers.fetching import Apart, Recipe
from proa._lib.workers.readers import chunks
from proa.compat.mindspore.dataset import config
from proa.compat.mindspore.dataset._finishing import finished

Column = Any  # a list of values, or an array with a row along each index of its first axis
Block = list[Column]
Row = tuple[Any, ...]

_ROWS_PER_JOB = 16  # where the pipeline makes no batches
_JOBS_PER_WORKER = 2


class Stage:
    """A step of a pipeline. As it is, it passes on the rows of its only input."""

    draws = False  # whether `make` may use the global generators
    workers = 1  # how many processes `make` deserves
    stays_here = False  # whether `make` runs code that was not written for worker processes
    reads_files = False  # whether `make` turns short names into long rows, which had better not travel
    batch_size: int | None = None
    repeats = 1
    shuffles = False

    def __init__(self, *inputs: Stage) -> None:
        self.inputs = inputs

    def names(self) -> list[str]:
        return self.inputs[0].names()

    def size(self) -> int:
        return self.inputs[0].size()

    def tickets(self, walk: Walk) -> Iterator[Any]:
        """One for each row of one epoch."""
        return self.inputs[0].tickets(walk)

    def job(self, tickets: list[Any], walk: Walk) -> Job | Block:
        return self.inputs[0].job(tickets, walk)

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        raise NotImplementedError

    def prepare(self) -> None:
        """Load what `make` needs, so that not every worker of every epoch has to."""

    def all(self) -> Iterator[Stage]:
        """This stage and those that feed it, the nearest first."""
        yield self
        for stage in self.inputs:
            yield from stage.all()

    def postponed(self, is_batched: bool, read: frozenset[str]) -> list[tuple[Stage, str, list[Any]]]:
        """Stages' last operations on a column that can wait for the finished batch, since nothing `read` it on the way.

        They turn bytes into floats, which would take four times as long to come from a worker.
        """
        return []


class Counted(Stage):
    """A stage whose size only a pass can tell."""

    _size: int | None = None

    def size(self) -> int:
        if self._size is None:
            self._size = sum(1 for _ in self.tickets(Walk(self)))
        return self._size


class Streamed(Counted):
    """A stage whose tickets are the rows themselves."""

    def job(self, tickets: list[Any], walk: Walk) -> Block:
        return block_of(tickets)


class Job(NamedTuple):
    stage: int  # its id, which a forked worker shares
    number: int
    detail: Any
    inputs: list[Any]  # jobs and blocks


class Walk:
    """One iterator's way through a pipeline, over all of its epochs."""

    unseeded = 0  # how many have had no seed

    def __init__(self, root: Stage, seed: int | None = None) -> None:
        self.root, self.epoch = root, 0
        self.stages = {id(stage): stage for stage in root.all()}
        seed = config._chosen_seed() if seed is None else seed
        self._is_seeded = seed is not None
        self.seed = _fresh_seed() if seed is None else seed
        self._visits: collections.Counter[int] = collections.Counter()
        self._jobs, self._apart, self._is_resumed = 0, Apart(), False
        self.left_out: dict[int, int] = {}  # by stage, how many of its operations are postponed
        self._pass: dict[str, Any] = {}  # how the present epoch began, and how many "rows" it has given

    def state(self) -> dict[str, Any]:
        """Plain data, with which `resume` goes on from the latest row."""
        now = {"seed": self.seed, "jobs": self._jobs, "visits": [self._visits[key] for key in self.stages]}
        return now | self._pass | {"unseeded": Walk.unseeded}

    def resume(self, state: dict[str, Any]) -> None:
        self.seed, self._jobs, Walk.unseeded = state["seed"], state["jobs"], state["unseeded"]
        self._visits = collections.Counter(dict(zip(self.stages, state["visits"])))
        self._pass, self._is_resumed = (dict(state), True) if "rows" in state else ({}, False)

    def visit(self, stage: Stage) -> int:
        """How often `stage` has begun before."""
        self._visits[id(stage)] += 1
        return self._visits[id(stage)] - 1

    def generator(self, stage: Stage, *, is_shared: bool = False) -> np.random.Generator:
        """For one epoch of `stage`. Shards share theirs, and so do the inputs of a zip once a seed is set."""
        place = 0 if is_shared or self._is_seeded else list(self.stages).index(id(stage))
        seed = config.get_seed() if is_shared else self.seed
        return np.random.default_rng([seed, len(stage.inputs), place, self.visit(stage)])

    def deferred(self, stage: Stage, detail: Any, inputs: Sequence[Any] = ()) -> Job:
        self._jobs += 1
        return Job(id(stage), self._jobs - 1, detail, list(inputs))

    def advanced(self, job: Any, may_run: Callable[[Stage], bool] = bool) -> Any:
        """The block that `job` makes, or the job with as much of it done as may run."""
        if type(job) is not Job:
            return job
        stage, inputs = self.stages[job.stage], [self.advanced(each, may_run) for each in job.inputs]
        if not may_run(stage) or Job in map(type, inputs):
            return job._replace(inputs=inputs)
        if not stage.draws:
            return stage.make(job.detail, inputs)
        states = generators.get_states()
        try:
            generators.reseed(states, self.seed, job.number)
            return stage.make(job.detail, inputs)
        except StopIteration as error:  # which the loop would take for the end of the epoch
            raise RuntimeError("A function of the dataset raised StopIteration.") from error
        finally:
            generators.set_states(states)

    def _jobs_of(self, stage: Stage) -> Iterator[Job | Block]:
        return (stage.job(tickets, self) for tickets in chunks(stage.tickets(self), _job_size(stage), False))

    def rows(self, stage: Stage) -> Iterator[Row]:
        """One epoch of `stage`, made in this process."""
        return (row for job in self._jobs_of(stage) for row in rows_of(self.advanced(job)))

    def epoch_rows(self) -> Iterator[Row]:
        """The next epoch of the whole pipeline, or the rest of the one that was resumed."""
        if not self._is_resumed:
            self._pass = {}
            self._pass = self.state() | {"rows": 0, "generators": generators.get_states()}
            return self._rows_after(0)
        # Samplers and streams may draw from the global generators, so they get the same numbers again. The job of the
        # latest row is run again too, which takes them as far ahead as they were.
        self._is_resumed, given, now = False, self._pass["rows"], generators.get_states()
        generators.set_states(self._pass["generators"])
        skipped, within = divmod(max(given - 1, 0), _job_size(self.root))
        rows = self._rows_after(skipped)
        if given:
            next(itertools.islice(rows, within, None), None)
            generators.set_states(now)
        self._pass["rows"] = given
        return rows

    def _rows_after(self, skipped: int) -> Iterator[Row]:
        workers = min(max(stage.workers for stage in self.stages.values()), os.cpu_count() or 1)
        postponed = self.root.postponed(False, frozenset()) if workers > 1 else []
        self.left_out = {id(stage): len(operations) for stage, _, operations in postponed}
        last: dict[int, list[Any]] = collections.defaultdict(list)
        for _, name, operations in reversed(postponed):
            last[self.root.names().index(name)] += operations
        jobs = itertools.islice(self._jobs_of(self.root), skipped, None)
        blocks = self._by_workers(jobs, workers) if workers > 1 and _may_fork() else (self.advanced(j) for j in jobs)
        with contextlib.closing(blocks):
            while True:
                with self._apart:
                    block = next(blocks, None)
                if block is None:
                    break
                for place, operations in last.items():
                    block[place] = [finished(operations, batch) for batch in values_of(block[place])]
                for row in rows_of(block):
                    self._pass["rows"] += 1
                    yield row
        self.epoch, self._pass = self.epoch + 1, {}

    def _by_workers(self, jobs: Iterator[Any], workers: int) -> Any:
        from proa._lib.workers.pool import Pool  # multiprocessing is slow to import

        for stage in self.stages.values():
            stage.prepare()
        pool = Pool(Recipe(self, None, False, False, None, False), workers, _JOBS_PER_WORKER, True, None)
        waiting: collections.deque[Any] = collections.deque()

        all_may_go = not any(stage.stays_here for stage in self.stages.values())

        def runs_first(stage: Stage) -> bool:
            return stage.workers == 1 and not (stage.reads_files and all_may_go)

        def ask(worker: int) -> None:
            for job in itertools.islice(jobs, 1):
                job = self.advanced(job, runs_first)
                waiting.append((worker, pool.send(worker, 0, 0, job, True)))

        try:
            for worker in [*range(workers)] * _JOBS_PER_WORKER:
                ask(worker)
            while waiting:
                worker, task = waiting.popleft()
                data, *buffers = pool.receive(worker, task, 0)
                ask(worker)
                yield self.advanced(pickle.loads(data, buffers=[read(buffer) for buffer in buffers]))
        finally:
            pool.close()

    def __getitem__(self, job: Any) -> list[Any]:
        """A worker's share of a job. Arrays travel as bytes, since tensors lack some of their dtypes."""
        buffers: list[pickle.PickleBuffer] = []
        data = pickle.dumps(self.advanced(job, lambda stage: not stage.stays_here), 5, buffer_callback=buffers.append)
        return [data, *(np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers)]


def _job_size(stage: Stage) -> int:
    return 1 if any(each.batch_size for each in stage.all()) else _ROWS_PER_JOB


def _fresh_seed() -> int:
    """Another each time. A program that seeds NumPy gets the same ones in each run, and loses none of its draws."""
    Walk.unseeded += 1
    return zlib.crc32(pickle.dumps(np.random.get_state(), protocol=4), (Walk.unseeded - 1) % 2**32)


def _may_fork() -> bool:
    import multiprocessing

    return hasattr(os, "fork") and not multiprocessing.current_process().daemon


def block_of(rows: Iterable[Row]) -> Block:
    return [list(column) for column in zip(*rows)]


def values_of(column: Column) -> list[Any]:
    if type(column) is list:
        return column
    return list(column) if column.ndim > 1 else [column[place, ...] for place in range(len(column))]


def rows_of(block: Block) -> Iterator[Row]:
    return zip(*map(values_of, block))


def cell(value: Any, name: str) -> Any:
    """What user code gave for a column, as an array of its own, or a dict as it is."""
    if isinstance(value, dict):
        return value
    array = np.array(value)
    if array.dtype.kind == "O":
        raise TypeError(f"The column {name!r} must hold numbers, text, arrays or dicts, got {value!r:.80}.")
    return array


def row_of(values: Sequence[Any], names: Sequence[str], origin: str) -> Row:
    if len(values) != len(names):
        raise RuntimeError(f"{origin} gave {len(values)} values for the {len(names)} columns {list(names)}.")
    return tuple(map(cell, values, names))


def listed(value: Any) -> list[Any]:
    """None, one thing or several, as a list. A set is not taken apart, since columns have an order."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def places(operation: str, wanted: Sequence[str], names: list[str]) -> list[int]:
    if missing := [name for name in wanted if name not in names]:
        raise RuntimeError(f"{operation}: there is no column {missing[0]!r}; the dataset has {names}.")
    return [names.index(name) for name in wanted]


def distinct(operation: str, names: list[str]) -> list[str]:
    if len(set(names)) != len(names):
        raise RuntimeError(f"{operation}: the columns {names} must have different names.")
    return names


class DatasetCache:
    """MindSpore's cache server only saves time, so a dataset that is given this makes its rows again."""

    def __init__(
        self, session_id: int, size: int = 0, spilling: bool = False, hostname: str | None = None,
        port: int | None = None, num_connections: int | None = None, prefetch_size: int | None = None,
    ) -> None:  # fmt: skip
        self.session_id, self.size, self.spilling = session_id, size, spilling


def check_cache(operation: str, cache: Any) -> None:
    if cache is not None and not isinstance(cache, DatasetCache):
        raise TypeError(f"{operation}: cache must be a DatasetCache, got {type(cache).__name__}.")
