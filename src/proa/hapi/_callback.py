"""The base of the callbacks, and the list that calls them in turn."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from proa._engine.core.tensor import Tensor

Logs = dict[str, Any]


class Callback:
    """Override the events of interest. `self.model` is the `Model`, and `self.params` holds the run's settings.

    After a batch, `logs` has "loss" (a list, for that batch), each metric so far, "step" and "batch_size".
    """

    model: Any = None

    def __init__(self) -> None:
        self.params: dict[str, Any] = {}

    def set_params(self, params: dict[str, Any]) -> None:
        """Receive "epochs", "steps", "verbose" and the names of the "metrics"."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Receive the model."""
        self.model = model

    def on_train_begin(self, logs: Any = None) -> None:
        """`fit` begins."""

    def on_train_end(self, logs: Any = None) -> None:
        """`fit` has finished. `logs` are those of the last batch, trained or evaluated."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """An epoch of training begins. They count from 0."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """An epoch's training is over, and its evaluation is yet to come."""

    def on_train_batch_begin(self, step: int, logs: Any = None) -> None:
        """A training batch has been loaded. `step` counts from 0 in each epoch."""

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        """A training batch is done, with its update."""

    def on_eval_begin(self, logs: Any = None) -> None:
        """An evaluation begins. `logs` has "steps" and the names of the "metrics"."""

    def on_eval_end(self, logs: Any = None) -> None:
        """An evaluation has finished."""

    def on_eval_batch_begin(self, step: int, logs: Any = None) -> None:
        """A batch to evaluate has been loaded."""

    def on_eval_batch_end(self, step: int, logs: Any = None) -> None:
        """A batch has been evaluated."""

    def on_predict_begin(self, logs: Any = None) -> None:
        """`predict` begins. `logs` has "steps"."""

    def on_predict_end(self, logs: Any = None) -> None:
        """`predict` has finished."""

    def on_predict_batch_begin(self, step: int, logs: Any = None) -> None:
        """A batch to predict has been loaded."""

    def on_predict_batch_end(self, step: int, logs: Any = None) -> None:
        """A batch has been predicted."""

    def _release(self) -> None:
        """Give back a terminal or a file. It is called however the run ends, Ctrl-C included."""


class CallbackList:
    """The callbacks of one run, as a context that lasts as long as the run."""

    def __init__(self, callbacks: Iterable[Callback], model: Any, params: dict[str, Any]) -> None:
        self.members, self.params = list(callbacks), params
        for callback in self.members:
            callback.set_model(model)
        for callback in self.members:
            callback.set_params(params)

    def emit(self, event: str, *args: Any) -> None:
        for callback in self.members:
            getattr(callback, event)(*args)

    def run(self, mode: str, batches: Iterable[Any], work: Callable[[Any], Logs], logs: Logs, first: int = 0) -> Logs:
        """Do `work` on each batch, between the events of `mode`. Returns `logs`, updated by each."""
        begin, end = f"on_{mode}_batch_begin", f"on_{mode}_batch_end"
        for step, batch in enumerate(batches, first):
            self.emit(begin, step, logs)
            logs.update(work(batch), step=step)
            self.emit(end, step, logs)
        return logs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.ExitStack() as stack:
            for callback in self.members:
                stack.callback(callback._release)


def logged_number(value: Any) -> float | None:
    """An entry of the logs as one number: the first, if it is a list. None if it is no number."""
    if isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, np.ndarray | Tensor) and value.size == 1:
        value = value.item()
    return float(value) if isinstance(value, numbers.Real) else None


def check_counts(caller: str, **counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, numbers.Integral) or count < 1:
            raise ValueError(f"{caller}: {name} must be a positive integer, got {count!r}.")
