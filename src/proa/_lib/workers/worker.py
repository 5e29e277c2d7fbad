"""What runs in a worker process."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from proa._engine import backends
from proa._engine.core.recorder import Recorder, state
from proa._engine.core.trie import trie
from proa._lib.workers import generators
from proa._lib.workers.fetching import Fetcher, Recipe
from proa._lib.workers.transport import Failure, packed

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

HELD_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_PARENT_CHECK_SECONDS = 0.5


@dataclass(frozen=True)
class WorkerInfo:
    """Which of a loader's workers this process is. `dataset` is its own copy."""

    id: int
    num_workers: int
    dataset: Any
    seed: int


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `dataset` and the epoch's `seed`. Elsewhere None."""
    return _info


class Task(NamedTuple):
    epoch: int  # counted by the pool, so that a new pass can tell its answers from those of an abandoned one
    seed: int
    number: int
    indices: Any
    slot: int | None
    is_wanted: bool  # False for a batch from before the position that was resumed


def serve(
    info: WorkerInfo, recipe: Recipe, init: Callable[[int], Any] | None, connection: Connection, parent: int
) -> None:
    """Answer each task, in order, until the main process hangs up or dies."""
    global _info
    _detach_from_parent()
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    hung_up = threading.Event()
    # With a thread for each direction, neither process can block the other on a full pipe.
    threading.Thread(target=_listen, args=(connection, tasks, hung_up, parent), daemon=True).start()
    threading.Thread(target=_reply, args=(connection, answers), daemon=True).start()

    epoch, managed = None, None
    while (message := tasks.get()) and not hung_up.is_set():
        task: Task = pickle.loads(message)
        try:
            if task.epoch != epoch:
                epoch, fetcher = task.epoch, Fetcher(recipe)
                _info = replace(info, seed=(task.seed + info.id) % 2**32)
            if managed is None:
                managed = _initialize(init, task.seed, info.id)
            batch = None
            # A skipped batch is still made if later ones depend on what making it does.
            if task.is_wanted or recipe.is_stream or len(managed) < len(generators.GLOBALS):
                generators.reseed(managed, task.seed, task.number)
                batch = fetcher.fetch(task.indices)
            answers.put(pickle.dumps((epoch, packed(batch, task.slot)), pickle.HIGHEST_PROTOCOL))
        except BaseException as error:
            answers.put(pickle.dumps((epoch, Failure(error, info.id))))


def _detach_from_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process gets Ctrl-C too, and ends the workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A handler that saves a checkpoint is for the main process.
    signal.set_wakeup_fd(-1)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.SIG_IGN)
    else:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, HELD_SIGNALS)
    gc.freeze()  # or collections would copy every page of the parent's objects
    state.recorder = Recorder()  # The parent's pending step is run only if the dataset reads one of its values.
    backends.use_one_thread()
    trie.clear()


def _initialize(init: Callable[[int], Any] | None, seed: int, worker: int) -> list[str]:
    """Run `worker_init_fn`. Returns the generators to seed for each batch: those that it has left alone."""
    generators.reseed(generators.GLOBALS, seed, -1 - worker)
    states = generators.get_states()
    if init is not None:
        init(worker)
    return generators.unchanged_since(states)


def _lives(parent: int) -> bool:
    if sys.platform == "win32":  # where an orphan keeps its parent's id
        import multiprocessing

        return (process := multiprocessing.parent_process()) is not None and process.is_alive()
    return os.getppid() == parent


def _listen(connection: Connection, tasks: queue.SimpleQueue[bytes], hung_up: threading.Event, parent: int) -> None:
    with contextlib.suppress(EOFError, OSError):
        while _lives(parent):
            if connection.poll(_PARENT_CHECK_SECONDS):
                tasks.put(connection.recv_bytes())
    hung_up.set()
    tasks.put(b"")
    while _lives(parent):
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)  # Nobody is left to end a dataset that hangs.


def _reply(connection: Connection, answers: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(OSError):
        while True:
            connection.send_bytes(answers.get())
