"""`Model`: a network with its loss, optimizer and metrics, and the loops over them."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from proa._lib.layers.layer import Layer
from proa._lib.programs.input_spec import InputSpec
from proa._lib.spellings import also
from proa._lib.training.loop import Loop
from proa._lib.trees import flattened, listed
from proa.hapi import _ranks, _saving
from proa.hapi._callback import Callback, CallbackList, Logs, check_counts
from proa.hapi._control import EarlyStopping, LRScheduler, ModelCheckpoint, Watcher
from proa.hapi._data import batches_of, length, positional_count
from proa.hapi._precision import Precision
from proa.hapi._progress import ProgBarLogger
from proa.hapi._resume import FitCheckpoint
from proa.hapi._steps import Scores, Steps
from proa.hapi._summary import summary
from proa.hapi._tensorboard import TensorBoard
from proa.hapi._variables import eager, give_values, point_at_values
from proa.metric import Metric
from proa.optimizer import Optimizer

Specs = InputSpec | Sequence[InputSpec] | Mapping[str, InputSpec] | None
Callbacks = Callback | Sequence[Callback] | None


class Model:
    """Trains, evaluates and applies `network`.

    The first fields of a batch are the network's inputs, one for each of `inputs` or else for each argument of
    `forward`. The rest are labels. The loss and each metric receive the outputs and then the labels.
    It computes the same way in static mode, where it runs the startup of the network's parameters itself.
    """

    def __init__(self, network: Layer, inputs: Specs = None, labels: Specs = None) -> None:
        if not isinstance(network, Layer):
            raise TypeError(f"Model: network must be an instance of Layer, got {network!r}.")
        self._inputs, self._labels = _specs("inputs", inputs), _specs("labels", labels)
        give_values(network)
        self._steps = Steps(network)
        self.mode = "train"
        self.stop_training = False  # A callback sets it to end `fit` after the epoch.

    @property
    def network(self) -> Layer:
        """The layer that is trained."""
        return self._steps.network

    @network.setter
    def network(self, network: Layer) -> None:
        self._steps.network = network

    # Callbacks written for Paddle reach for these.
    _optimizer = property(lambda self: self._steps.optimizer)
    _loss = property(lambda self: self._steps.loss)
    _metrics = property(lambda self: self._steps.metrics)
    _scaler = property(lambda self: self._steps.precision.scaler)

    @eager
    @also(loss_function="loss")
    def prepare(
        self,
        optimizer: Any = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: str | Mapping[str, Any] | None = None,
    ) -> None:
        """Set what training and evaluation need. A loss may give a list, whose sum is minimised.

        `amp_configs` is "O0", "O1" or "O2", or a dict of "level", "dtype", the custom lists of `auto_cast` and
        the arguments of `GradScaler`.
        """
        if optimizer is not None and (isinstance(optimizer, type) or not hasattr(optimizer, "clear_grad")):
            raise TypeError(f"Model.prepare: optimizer must be an instance of Optimizer, got {optimizer!r}.")
        if loss is not None and (isinstance(loss, type) or not callable(loss)):
            raise TypeError(f"Model.prepare: loss must be a function or an instance of Layer, got {loss!r}.")
        chosen, precision = _instances("Model.prepare: metrics", metrics, Metric), Precision(amp_configs)
        layers = [layer for layer in (self.network, loss) if isinstance(layer, Layer)]
        for layer in layers:
            give_values(layer)
        if isinstance(optimizer, Optimizer):
            point_at_values(optimizer, layers)
        if optimizer is not None:
            _ranks.share_weights(layers)
        precision.decorate(self.network, optimizer)
        self._steps = Steps(self.network, optimizer, loss, chosen, precision)

    @eager
    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Train on one batch; without `update`, only add to the gradients.

        Returns the list of losses, or if there are metrics that list and what each one's `update` returned.
        """
        self._require_training("train_batch")
        self.mode = "train"
        return self._as_returned(self._steps.train(inputs, labels, update))

    @eager
    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Like `train_batch`, in evaluation mode and without gradients. With no loss it returns only the metrics."""
        self.mode = "eval"
        return self._as_returned(self._steps.evaluate(inputs, labels))

    @eager
    def predict_batch(self, inputs: Any) -> list[np.ndarray]:
        """The network's outputs in evaluation mode."""
        self.mode = "test"
        return self._steps.predict(inputs)

    test_batch = predict_batch  # its name in the 2.0 beta

    @eager
    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: int | Sequence[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
        *,
        checkpoint: Any = None,
        checkpoint_freq: int | None = None,
    ) -> None:
        """Train for `epochs`, or instead for `num_iters` batches, evaluating after epochs 0, `eval_freq`, and so on.

        Data is a dataset, or a loader that does its own batching. `batch_size` may be a pair, for training and
        evaluation. The gradients of `accumulate_grad_batches` batches are summed for each update.

        `checkpoint` names a file that is written after each epoch, every `checkpoint_freq` batches, and on SIGTERM
        or Ctrl-C. If it exists, the run goes on from it, and ends with the bits of an unbroken one.
        """
        if checkpoint_freq is not None and checkpoint is None:
            raise ValueError("Model.fit: checkpoint_freq needs checkpoint, the file to write.")
        self._require_training("fit")
        sizes = listed(batch_size) or [batch_size]
        if len(sizes) not in (1, 2):
            raise ValueError(f"Model.fit: batch_size must be one size or two, got {batch_size!r}.")
        check_counts("Model.fit", epochs=epochs, eval_freq=eval_freq, accumulate_grad_batches=accumulate_grad_batches)
        order = {"shuffle": shuffle, "drop_last": drop_last, "is_shared": True}
        batches = batches_of("Model.fit: train_data", train_data, sizes[0], num_workers, **order)
        held_out = None if eval_data is None else batches_of("Model.fit: eval_data", eval_data, sizes[-1], num_workers)
        steps = _planned_steps("Model.fit", batches, num_iters)
        if held_out is not None:
            _planned_steps("Model.fit: eval_data", held_out, None)
        if num_iters and steps:
            epochs = math.ceil(num_iters / steps)
        listeners = self._listeners(
            callbacks, log_freq, verbose, self._metrics_name(), epochs, steps, save_dir, save_freq
        )
        for listener in listeners.members:
            if isinstance(listener, Watcher) and held_out is None:
                warnings.warn(f"Model.fit: {type(listener).__name__} has no effect without eval_data.", stacklevel=3)
        if checkpoint is not None:
            plan = {"steps": steps, "accumulate_grad_batches": accumulate_grad_batches, "num_iters": num_iters}
            data = batches, held_out
            checkpoint = FitCheckpoint(checkpoint, checkpoint_freq, self, data, listeners.members, **plan)
        loop, self.stop_training = Loop(checkpoint, is_verbose=bool(verbose)), False

        def begin(epoch: int) -> None:
            listeners.emit("on_epoch_begin", epoch, None)
            self._reset_metrics()

        def train(epoch: int) -> None:
            logs = self._train_epoch(batches, listeners, loop, accumulate_grad_batches, num_iters)
            listeners.emit("on_epoch_end", epoch, logs)

        def evaluate(epoch: int) -> None:
            if held_out is not None and epoch % eval_freq == 0:
                _ranks.share_weights([self.network])  # Each rank has running statistics of its own.
                loop.position.logs = self._evaluate(held_out, listeners, None, loop)

        with listeners, loop.running():
            listeners.emit("on_train_begin", None)
            loop.run(epochs, begin, train, evaluate, lambda: self.stop_training or loop.position.iteration == num_iters)
            listeners.emit("on_train_end", loop.position.logs)

    @eager
    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """Each metric over the data, or its first `num_iters` batches. "loss" lists the losses of the last batch."""
        batches = batches_of("Model.evaluate: eval_data", eval_data, batch_size, num_workers)
        with self._listeners(callbacks, log_freq, verbose, self._metrics_name()) as listeners:
            logs = self._evaluate(batches, listeners, num_iters, Loop())
        return {name: logs[name] for name in self._metrics_name()}

    @eager
    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Callbacks = None,
    ) -> list[Any]:
        """For each output of the network, a tuple of an array for each batch, or with `stack_outputs` one array."""
        batches = batches_of("Model.predict: test_data", test_data, batch_size, num_workers)
        steps, count, results = length(batches), self._input_count(), []

        def run_batch(batch: Any) -> Logs:
            fields = flattened(batch)
            results.append(self.predict_batch(fields[:count]))
            return {"batch_size": _batch_size(fields)}

        # `predict` has no `log_freq`, and a bar that falls back to lines should not flood the log.
        log_freq = max(2, (steps or 0) // 10) if verbose == 1 else 2
        with self._listeners(callbacks, log_freq, verbose, []) as listeners:
            listeners.emit("on_predict_begin", {"steps": steps})
            listeners.emit("on_predict_end", listeners.run("predict", batches, run_batch, {}))
        return [_stacked(parts) if stack_outputs else parts for parts in zip(*results)]

    def parameters(self, *args: Any, **kwargs: Any) -> list[Any]:
        """The network's parameters."""
        return self.network.parameters(*args, **kwargs)

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network, by default for the model's `inputs`."""
        if input_size is None and not self._inputs:
            raise ValueError("Model.summary: give input_size, or make the Model with inputs.")
        with self._steps.precision.region(training=False):
            return summary(self.network, self._inputs if input_size is None else input_size, dtype)

    @eager
    def save(self, path: Any, training: bool = True) -> None:
        """Write `path` + ".pdparams", ".pdopt" and ".pdscaler", or without `training` export as `jit.save` does."""
        if not _ranks.is_first():
            return
        if training:
            _saving.save_training(self._steps, path)
        else:
            _saving.save_inference(self._steps, self._inputs, path)

    @eager
    def load(self, path: Any, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Read what `save` wrote, for the network and a prepared optimizer and scaler. An error changes nothing.

        `skip_mismatch` leaves out weights that are absent or of another shape, and then the optimizer's state too.
        """
        _saving.load_training(self._steps, path, skip_mismatch, reset_optimizer)

    def _train_epoch(self, batches: Any, listeners: CallbackList, loop: Loop, group: int, limit: int | None) -> Logs:
        steps, count, position = length(batches), self._input_count(), loop.position

        def run_batch(batch: Any) -> Logs:
            fields, done = flattened(batch), position.step + 1
            if updates := done % group == 0 or done == steps or position.iteration + 1 == limit:
                position.updated = position.iteration + 1
            return self._logs(self.train_batch(*_split(fields, count), updates), fields)

        if position.step and isinstance(batches, Sequence):  # A loader finds its place itself.
            batches = itertools.islice(batches, position.step, None)
        rest = loop.training(batches, lambda: position.iteration == limit)
        logs = listeners.run("train", rest, run_batch, position.logs, position.step)
        self._reset_metrics()
        if not logs:
            raise _no_batches(f"Model.fit: in epoch {position.epoch + 1}, train_data")
        if position.updated != position.iteration:  # Data of unknown length has ended within a group.
            self._steps.update()
            position.updated = position.iteration
        return logs

    def _evaluate(self, batches: Iterable[Any], listeners: CallbackList, limit: int | None, loop: Loop) -> Logs:
        steps, count = _planned_steps("Model.evaluate", batches, limit), self._input_count()

        def run_batch(batch: Any) -> Logs:
            fields = flattened(batch)
            return self._logs(self.eval_batch(*_split(fields, count)), fields)

        listeners.emit("on_eval_begin", {"steps": steps, "metrics": self._metrics_name()})
        self._reset_metrics()
        logs = listeners.run("eval", loop.evaluating(itertools.islice(batches, limit)), run_batch, {})
        self._reset_metrics()
        if not logs:
            raise _no_batches("Model: eval_data")
        listeners.emit("on_eval_end", logs)
        return logs

    def _reset_metrics(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def _metrics_name(self) -> list[str]:
        return ["loss"] * (self._loss is not None) + [name for m in self._metrics for name in listed(m.name())]

    def _as_returned(self, scores: Scores) -> Any:
        return tuple(scores) if scores.losses and scores.metrics else scores.losses or scores.metrics

    def _logs(self, returned: Any, fields: list[Any]) -> Logs:
        logs: Logs = {}
        if self._loss is not None:
            losses = [np.asarray(loss) for loss in (returned[0] if self._metrics else returned)]
            if shapes := [list(loss.shape) for loss in losses if loss.size != 1]:
                raise ValueError(f"Model: a loss must be one number, got shape {shapes[0]}. Take its mean.")
            logs["loss"] = [loss.item() for loss in losses]
        for metric in self._metrics:
            names, values = listed(metric.name()), listed(metric.accumulate())
            if len(names) != len(values):
                raise ValueError(f"{type(metric).__name__}: name() gives {names}, but accumulate() gives {values}.")
            logs.update(zip(names, values))
        logs["batch_size"] = _batch_size(fields)
        return logs

    def _input_count(self) -> int | None:
        return len(self._inputs) or positional_count(self.network)

    def _require_training(self, caller: str) -> None:
        if self._optimizer is None or self._loss is None:
            raise RuntimeError(f"Model.{caller} needs an optimizer and a loss: call prepare(optimizer, loss) first.")

    def _listeners(
        self,
        callbacks: Callbacks,
        log_freq: int,
        verbose: int,
        names: list[str],
        epochs: int | None = None,
        steps: int | None = None,
        save_dir: str | None = None,
        save_freq: int = 1,
    ) -> CallbackList:
        members = _instances("Model: callbacks", callbacks, Callback)
        if verbose and not any(isinstance(member, ProgBarLogger) for member in members):
            members.insert(0, ProgBarLogger(log_freq, verbose))
        if not any(isinstance(member, LRScheduler) for member in members):
            members.append(LRScheduler())
        savers = [member for member in members if isinstance(member, ModelCheckpoint)]
        if save_dir is not None and not any(saver.save_dir for saver in savers):
            members.append(ModelCheckpoint(savers[0].save_freq if savers else save_freq, save_dir))
        for member in members:
            if isinstance(member, EarlyStopping) and save_dir is not None:
                member.save_dir = save_dir
        if not _ranks.is_first():
            members, verbose = [m for m in members if not isinstance(m, ProgBarLogger | TensorBoard)], 0
        params = {"batch_size": None, "epochs": epochs, "steps": steps, "verbose": verbose, "metrics": names}
        return CallbackList(members, self, params)


def _instances(what: str, given: Any, kind: type) -> list[Any]:
    for item in listed(given):
        if not isinstance(item, kind):
            raise TypeError(f"{what} must be instances of {kind.__name__}, got {item!r}.")
    return listed(given)


def _specs(name: str, given: Specs) -> list[InputSpec]:
    return _instances(f"Model: {name}", list(given.values()) if isinstance(given, Mapping) else given, InputSpec)


def _no_batches(what: str) -> ValueError:
    return ValueError(
        f"{what} gave no batches. It is empty, or less than a batch under drop_last, or an iterator that is used up."
    )


def _planned_steps(caller: str, batches: Iterable[Any], limit: int | None) -> int | None:
    if limit is not None:
        check_counts(caller, num_iters=limit)
    steps = length(batches)
    if steps == 0:
        raise _no_batches(f"{caller}: the data")
    return steps if steps is None or limit is None else min(steps, limit)


def _split(fields: list[Any], count: int | None) -> tuple[list[Any], list[Any]]:
    if count is None:
        raise ValueError("Model: forward(*args) does not say which fields of a batch are inputs. Give Model inputs.")
    return fields[:count], fields[count:]


def _batch_size(fields: list[Any]) -> int:
    shape = getattr(fields[0], "shape", ())
    return int(shape[0]) if shape else 1


def _stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    # Paddle makes a row of each batch's vector, which only works while they are equally long.
    return np.vstack(parts) if len({part.shape for part in parts}) == 1 else np.concatenate(parts)
