"""The walk over epochs and batches. It knows callbacks and counting, and nothing of what a batch computes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from proa.hapi._callback import CallbackList, Logs


@dataclass
class Position:
    """How far a run has come. Batches are counted before their callbacks hear that they are done."""

    epoch: int = 0
    step: int = 0  # batches done in this pass
    iteration: int = 0  # batches done in all passes
    updated: int = 0  # `iteration` at the latest update of the parameters
    is_in_epoch: bool = False
    is_evaluation_due: bool = False  # of the epoch before `epoch`
    logs: Logs = field(default_factory=dict)  # of the latest batch


class Keeper:
    """Hears of the points from which a run could be resumed. This one keeps nothing."""

    def running(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def train_begun(self) -> None:
        """The callbacks have heard that training begins. The position may now be moved."""

    def epoch_begun(self) -> None:
        """The callbacks have heard that an epoch begins."""

    def batch_trained(self) -> None:
        """A batch and its callbacks are done."""

    def batch_evaluated(self) -> None:
        """Likewise, in an evaluation."""

    def keep(self) -> None:
        """An epoch's training is over, or the whole run."""

    def loading_failed(self, error: Exception) -> None:
        """The next training batch could not be had."""


def watched(batches: Iterable[Any], keeper: Keeper) -> Iterator[Any]:
    try:
        yield from batches
    except Exception as error:
        keeper.loading_failed(error)
        raise


def length(batches: Any) -> int | None:
    """The number of batches, if it is known beforehand."""
    try:
        return len(batches)
    except (TypeError, ValueError, RuntimeError):  # A loader has a `__len__` even when its dataset has none.
        return None


def run_pass(
    mode: str,
    batches: Iterable[Any],
    run_batch: Callable[[Any], Logs],
    callbacks: CallbackList,
    position: Position,
    limit: int | None = None,
    after_batch: Callable[[], None] = lambda: None,
) -> Logs:
    """Run `batches`, numbered from `position`, until they end or `limit` is reached. Returns the last logs."""
    logs = position.logs
    begin, end = f"on_{mode}_batch_begin", f"on_{mode}_batch_end"
    for batch in () if position.iteration == limit else batches:
        step = position.step
        callbacks.emit(begin, step, logs)
        logs.update(run_batch(batch), step=step)
        position.step += 1
        position.iteration += 1
        callbacks.emit(end, step, logs)
        after_batch()
        if position.iteration == limit:
            break
    return logs


def run_epochs(
    epochs: int,
    train: Callable[[], Logs],
    evaluate: Callable[[int], Logs | None],
    is_over: Callable[[], bool],
    callbacks: CallbackList,
    position: Position,
    keeper: Keeper,
) -> None:
    """Call `train` and then `evaluate` for each epoch from `position` on, until one ends with `is_over`."""
    callbacks.emit("on_train_begin", None)
    keeper.train_begun()
    while True:
        if position.is_evaluation_due:
            position.logs = evaluate(position.epoch - 1) or position.logs
            position.is_evaluation_due = False
        if (epoch := position.epoch) >= epochs or (epoch and not position.is_in_epoch and is_over()):
            break
        position.is_in_epoch, position.logs = True, {}
        callbacks.emit("on_epoch_begin", epoch, None)
        logs = train()
        position.epoch, position.step, position.is_in_epoch, position.is_evaluation_due = epoch + 1, 0, False, True
        callbacks.emit("on_epoch_end", epoch, logs)
        keeper.keep()
    keeper.keep()
    callbacks.emit("on_train_end", position.logs)
