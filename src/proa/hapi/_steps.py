"""The work on one batch. All of it is recorded before anything is read, so a batch runs as one plan."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.elementwise import widened
from proa._engine.core.tensor import Tensor
from proa._engine.ir.spec import Spec
from proa._lib.arguments import converted
from proa._lib.layers.layer import Layer
from proa._lib.trees import listed
from proa.hapi._precision import Precision
from proa.hapi._ranks import average_gradients
from proa.metric import Metric


class Scores(NamedTuple):
    """A batch's losses, and for each metric what `compute` gave or, once read, what `update` returned."""

    losses: list[Any]
    metrics: list[Any]


def _wide(value: Any) -> Any:
    return widened(value) if isinstance(value, Tensor) else value


def _array(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return np.asarray(value, np.float32) if value.dtype.is_half else value.numpy()


@dataclass
class Steps:
    """A network with all that `Model.prepare` gave it."""

    network: Layer
    optimizer: Any = None
    loss: Callable[..., Any] | None = None
    metrics: Sequence[Metric] = ()
    precision: Precision = field(default_factory=Precision)
    latest_inputs: Sequence[Spec] = ()

    def train(self, inputs: Any, labels: Any, update: bool) -> Scores:
        with grad_mode(True):
            scores = self._score(inputs, labels, training=True)
            total, scaler = functools.reduce(operator.add, scores.losses), self.precision.scaler
            (total if scaler is None else scaler.scale(total)).backward()
        if update:
            self.update()
        return self._read(scores)

    def update(self) -> None:
        """Apply the gradients gathered so far, and clear them."""
        average_gradients(self.network, self.loss)
        if (scaler := self.precision.scaler) is None:
            self.optimizer.step()
        else:
            scaler.step(self.optimizer)
            scaler.update()
        self.network.clear_gradients()  # The optimizer may hold only some of these, and others besides.
        self.optimizer.clear_grad()

    def evaluate(self, inputs: Any, labels: Any) -> Scores:
        with grad_mode(False):
            return self._read(self._score(inputs, labels, training=False))

    def predict(self, inputs: Any) -> list[np.ndarray]:
        with grad_mode(False):
            outputs = self._forward(inputs, training=False)
        for output in outputs:
            if not isinstance(output, Tensor):
                raise TypeError(f"Model.predict: the network must return tensors, got {type(output).__name__}.")
        return [output.numpy() for output in outputs]

    def _forward(self, inputs: Any, *, training: bool) -> list[Any]:
        (self.network.train if training else self.network.eval)()
        with self.precision.region(training=training):
            tensors = [converted(x, None) for x in listed(inputs)]
            self.latest_inputs = [x._value.spec for x in tensors]
            outputs = listed(self.network(*tensors))
        # A 16-bit loss would overflow as soon as it is scaled.
        return outputs if self.precision.level == "O0" else list(map(_wide, outputs))

    def _score(self, inputs: Any, labels: Any, *, training: bool) -> Scores:
        # The outputs are let go on return, so the plan need not keep them.
        arguments = self._forward(inputs, training=training) + [converted(y, None) for y in listed(labels)]
        losses = []
        if self.loss is not None:
            given = self.loss(*arguments)
            losses = listed(given)
            if not losses or not all(isinstance(loss, Tensor) for loss in losses):
                raise TypeError(f"Model: the loss must give a tensor or a list of them, got {type(given).__name__}.")
        with grad_mode(False):
            return Scores(losses, [listed(metric.compute(*arguments)) for metric in self.metrics])

    def _read(self, scores: Scores) -> Scores:
        losses = list(map(_array, scores.losses))
        return Scores(losses, [m.update(*map(_array, given)) for m, given in zip(self.metrics, scores.metrics)])
