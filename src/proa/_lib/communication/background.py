"""A thread on which exchanges run, in order, while the plan that began them goes on."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class Background:
    """Not an executor of the standard library, which takes no work once the interpreter has begun to exit."""

    def __init__(self) -> None:
        self.is_awaited = False  # so the cores are free for it
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._last: Future[Any] | None = None
        self._thread = threading.Thread(target=self._serve, name="proa exchanges", daemon=True)
        self._thread.start()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def begin(self, job: Callable[[], Any]) -> Callable[[], Any]:
        """Queue `job`, and give the function that waits for its result or raises its error."""
        future: Future[Any] = Future()
        self._jobs.put((job, future))
        self._last = future

        def result() -> Any:
            self._wait(future)
            return future.result()

        return result

    def drain(self) -> None:
        """Return when the thread is idle, and so has left MPI to the caller."""
        if not self.is_current() and self._last is not None:
            self._wait(self._last)

    def _wait(self, future: Future[Any]) -> None:
        try:
            self.is_awaited = True
            future.exception()
        finally:
            self.is_awaited = False

    def _serve(self) -> None:
        while True:
            job, future = self._jobs.get()
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
            del job, future  # They hold a bucket.
