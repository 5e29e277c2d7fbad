"""The walk over epochs and batches. It counts, stops and resumes, and knows neither callbacks nor what a batch is."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from proa._lib.training.checkpoint import Checkpoint, Position
from proa._lib.training.signals import HeldSignals
from proa._lib.workers.fetching import WorkerDied


class Loop:
    """One run. It goes on from `checkpoint`, and writes that after each epoch, when it is due and on a signal."""

    def __init__(self, checkpoint: Checkpoint | None = None, first_epoch: int = 0, is_verbose: bool = True) -> None:
        self.position, self._checkpoint, self._signals = Position(first_epoch), checkpoint, HeldSignals()
        self._saved, self._is_verbose = None if checkpoint is None else checkpoint.read(), is_verbose

    def running(self) -> contextlib.AbstractContextManager[Any]:
        """The context of the run, with its first and last callbacks."""
        return contextlib.nullcontext() if self._checkpoint is None else self._signals

    def run(
        self, epochs: int, begin: Callable[[int], Any], train: Callable[[int], Any], evaluate: Callable[[int], Any],
        is_over: Callable[[], bool],
    ) -> None:  # fmt: skip
        """Call `begin`, `train` and `evaluate` with each epoch, until one ends with `is_over`."""
        position = self.position
        if self._checkpoint is None or self._saved is None:
            self._keep()  # so that a path or a state that cannot be written is found before any training
        else:
            self._restore()
            if self._is_verbose and self._checkpoint.peers.rank == 0:
                print(f"Resuming from {self._checkpoint.path} after {position.iteration} batches.", flush=True)
        while True:
            if position.is_evaluation_due:
                evaluate(position.epoch - 1)
                position.is_evaluation_due = False
            if (epoch := position.epoch) >= epochs or (position.iteration and not position.is_in_epoch and is_over()):
                return self._keep()
            position.is_in_epoch, position.logs = True, {}
            begin(epoch)
            self._restore()  # If the callbacks have heard of this epoch twice, the second time must not count.
            self._saved = None
            train(epoch)
            position.epoch, position.step, position.is_in_epoch, position.is_evaluation_due = epoch + 1, 0, False, True
            self._keep()

    def training(self, batches: Iterable[Any], is_done: Callable[[], bool]) -> Iterator[Any]:
        """The rest of an epoch, until `is_done`. A batch and its callbacks are over when the next is asked for."""
        position, checkpoint = self.position, self._checkpoint
        try:
            for batch in () if position.step and is_done() else batches:
                yield batch
                position.step += 1
                position.iteration += 1
                if checkpoint is not None and (self._signal(checkpoint) or checkpoint.is_due(position)):
                    self._keep()
                if is_done():
                    break
        except WorkerDied:
            # A signal to the whole job may reach a worker first. Unlike a dataset's error, a death draws no numbers.
            if checkpoint is not None and checkpoint.peers.size == 1:
                checkpoint.write(position)
            raise

    def evaluating(self, batches: Iterable[Any]) -> Iterator[Any]:
        """`batches`, between which a signal acts at once: the checkpoint is from just before them."""
        for batch in batches:
            yield batch
            self._signals.deliver()

    def _restore(self) -> None:
        if self._checkpoint is not None and self._saved is not None:
            self._checkpoint.resume(self._saved, self.position)
            self._saved = self._saved if self.position.is_in_epoch else None

    def _keep(self) -> None:
        if self._checkpoint is not None:
            self._checkpoint.write(self.position)
            if self._signal(self._checkpoint):  # No rank gets past this before the first has written.
                self._signals.deliver()

    def _signal(self, checkpoint: Checkpoint) -> int | None:
        """One that any rank has had, since all must stop after the same batch."""
        if checkpoint.peers.size == 1:
            return self._signals.pending
        had = checkpoint.peers.gather_objects(self._signals.pending, f"{checkpoint.caller}: signals")
        if number := next(filter(None, had), None):
            self._signals.pending = number
        return number
