"""The walk over epochs and batches. It knows callbacks and counting, and nothing of what a batch computes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from proa.hapi._callback import CallbackList, Logs


@dataclass
class Position:
    """How far a run has come. Batches are counted before their callbacks hear that they are done."""

    epoch: int = 0
    step: int = 0  # batches done in this pass
    iteration: int = 0  # batches done in all passes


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
) -> Logs:
    """Run `batches`, numbered from `position`, until they end or `limit` is reached. Returns the last logs."""
    logs: Logs = {}
    begin, end = f"on_{mode}_batch_begin", f"on_{mode}_batch_end"
    for batch in batches:
        step = position.step
        callbacks.emit(begin, step, logs)
        logs.update(run_batch(batch), step=step)
        position.step += 1
        position.iteration += 1
        callbacks.emit(end, step, logs)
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
) -> None:
    """Call `train` and then `evaluate` for each epoch from `position` on, until one ends with `is_over`."""
    logs: Logs = {}
    callbacks.emit("on_train_begin", None)
    while (epoch := position.epoch) < epochs:
        callbacks.emit("on_epoch_begin", epoch, None)
        logs = train()
        position.epoch, position.step = epoch + 1, 0
        callbacks.emit("on_epoch_end", epoch, logs)
        logs = evaluate(epoch) or logs
        if is_over():
            break
    callbacks.emit("on_train_end", logs)
