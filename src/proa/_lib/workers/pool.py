"""The main process's side of a loader's workers: starting them, waiting for them and ending them."""

from __future__ import annotations

import contextlib
import functools
import math
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any

from proa._engine.core.recorder import state
from proa._lib.workers.fetching import Recipe, WorkerDied
from proa._lib.workers.transport import Failure, new_slot, unpacked
from proa._lib.workers.worker import HELD_SIGNALS, Task, WorkerInfo, serve

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_GRACE_SECONDS = 1.0  # for a worker to finish the batch that it is making
_POLL_SECONDS = 0.2


class Pool:
    """Worker processes, each with `depth` slots of shared memory that it fills in turn. They end with this object."""

    def __init__(self, recipe: Recipe, size: int, depth: int, shares: bool, init: Callable[[int], Any] | None) -> None:
        self.size, self.depth, self.epoch, self.owner = size, depth, 0, os.getpid()
        self._processes: list[BaseProcess] = []
        self._connections: list[Connection] = []
        self._slots: list[list[int | None]] = []
        self._sent = [0] * size
        self.close = weakref.finalize(self, _end, self.owner, self._processes, self._connections, self._slots)
        self._start: Callable[[Callable[[], None], str], BaseProcess] = _fork
        self._dumps: Callable[[Any], bytes] = functools.partial(pickle.dumps, protocol=pickle.HIGHEST_PROTOCOL)
        if not hasattr(os, "fork"):
            from proa._lib.workers import spawning

            self._start, self._dumps, shares = spawning.start, spawning.dumps, False
        try:
            with _holding_signals():
                for worker in range(size):
                    self._slots.append([new_slot() if shares else None for _ in range(depth)])
                    self._add(WorkerInfo(worker, size, recipe.dataset, 0), recipe, init)
        except BaseException:
            self.close()
            raise

    def _add(self, info: WorkerInfo, recipe: Recipe, init: Callable[[int], Any] | None) -> None:
        ours, theirs = multiprocessing.Pipe()
        self._connections.append(ours)
        with theirs:
            serving = functools.partial(serve, info, recipe, init, theirs, self.owner)
            self._processes.append(self._start(serving, f"DataLoader-{info.id}"))

    def send(self, worker: int, seed: int, number: int, indices: Any, is_wanted: bool) -> Task:
        """Ask for a batch. At most `depth` tasks of this epoch may be open with one worker."""
        task = Task(self.epoch, seed, number, indices, self._slots[worker][self._sent[worker] % self.depth], is_wanted)
        self._sent[worker] += 1
        with contextlib.suppress(ConnectionError):  # `receive` reports a dead worker.
            self._connections[worker].send_bytes(self._dumps(task))
        return task

    def receive(self, worker: int, task: Task, timeout: float) -> Any:
        """The batch of that worker's oldest open task, or its exception."""
        connection, epoch = self._connections[worker], None
        while epoch != self.epoch:
            deadline = time.monotonic() + (timeout or math.inf)
            self._check_alive()
            while not wait([connection], min(_POLL_SECONDS, timeout or math.inf)):
                self._check_alive()
                if time.monotonic() > deadline:
                    raise LoaderTimeout(f"DataLoader: worker {worker} gave no batch within timeout={timeout} seconds.")
            try:
                message = connection.recv_bytes()
            except (EOFError, ConnectionError):
                message = b""
            except OSError as error:
                if type(error) is not OSError:  # from a signal handler, not from a message cut short
                    raise
                message = b""
            if not message:
                self._processes[worker].join(_GRACE_SECONDS)
                raise self._death(worker)
            epoch, batch = pickle.loads(message)
        if isinstance(batch, Failure):
            raise batch.exception()
        return unpacked(batch, task.slot)

    def _check_alive(self) -> None:
        for worker, process in enumerate(self._processes):
            if process.exitcode is not None:
                raise self._death(worker)

    def _death(self, worker: int) -> WorkerDied:
        process = self._processes[worker]
        code, advice = process.exitcode, "Run with num_workers=0 to see what the dataset does."
        how = f"exited with code {code}"
        if code is not None and code < 0:
            how = f"was killed by {next((known.name for known in signal.Signals if known == -code), -code)}"
        if how.endswith("SIGKILL"):
            advice = "The system may be out of memory; try fewer workers or smaller batches."
        return WorkerDied(f"DataLoader: worker {worker} (pid {process.pid}) {how}. {advice}")


class LoaderTimeout(TimeoutError, RuntimeError):
    """A worker took longer than the loader's `timeout`."""


@contextlib.contextmanager
def _holding_signals() -> Iterator[None]:
    """Signals wait until a worker has dropped the parent's handlers, and until the parent knows of it."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, HELD_SIGNALS)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _fork(serving: Callable[[], None], name: str) -> BaseProcess:
    process = multiprocessing.get_context("fork").Process(target=serving, name=name, daemon=True)
    try:
        state.fork_cuts = False
        process.start()
    finally:
        state.fork_cuts = True
    return process


def _hang_up(connection: Connection) -> None:
    if sys.platform != "win32":  # Closing would not reach the worker, because later forks hold this end open too.
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as end:
            end.shutdown(socket.SHUT_RDWR)
    connection.close()


def _end(owner: int, processes: list[BaseProcess], connections: list[Connection], slots: list[Any]) -> None:
    if os.getpid() != owner:
        return
    try:
        for connection in connections:
            _hang_up(connection)
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
            with contextlib.suppress(ValueError):  # if SIGCHLD is ignored, no exit is ever seen
                process.close()
        for slot in (slot for row in slots for slot in row if slot is not None):
            os.ftruncate(slot, 0)  # likewise
            os.close(slot)
