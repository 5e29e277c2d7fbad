"""Activations and losses. What a layer and an op share is a plain function of core tensors here."""

from __future__ import annotations

from typing import Any

from proa._core.primitive import composite_many
from proa._core.primitives import elementwise as e
from proa._core.primitives.movement import reshaped
from proa._core.primitives.normalization import log_softmax as _log_softmax
from proa._core.primitives.normalization import logsumexp
from proa._core.primitives.reduction import sum_
from proa._core.tensor import Tensor as Core
from proa._core.tensor import wrap
from proa._ir.errors import ShapeError
from proa.compat.mindspore.ops._table import define
from proa.nn import functional
from proa.nn.functional._support import per_channel

__all__: list[str] = []


@composite_many
def _soft_cross_entropy(logits: Core, labels: Core) -> list[Core]:
    if logits.ndim != 2 or logits.shape != labels.shape:
        raise ShapeError(
            f"SoftmaxCrossEntropyWithLogits: logits {logits.shape} and labels {labels.shape} must be [N, C]."
        )
    logs = _log_softmax(e.widened(logits), axis=1)
    target = e.astype(labels, logs.dtype)
    # The original's gradient is softmax - labels even where they do not sum to 1. This term, of value 0, makes it so.
    rest = (1 - sum_(target, axes=(1,))) * logsumexp(e.widened(logits), axes=(1,))
    loss = (rest - wrap(rest._value)) - sum_(e.masked(target != 0, target * logs), axes=(1,))
    loss = reshaped(loss, logits.shape[:1])
    return [e.astype(each, logits.dtype) for each in (loss, e.exp(logs) - target)]


def soft_cross_entropy(logits: Core, labels: Core) -> list[Core]:
    """The loss of each row against a distribution, and its gradient. No gradient reaches the labels."""
    return _soft_cross_entropy.many(logits, wrap(labels._value))


def _axis(axis: Any) -> int:
    if isinstance(axis, tuple | list) and len(axis) != 1:
        raise ValueError(f"softmax: expected one axis, got {axis}.")
    return axis[0] if isinstance(axis, tuple | list) else axis


define(globals(), {
    "ReLU relu": lambda input: e.relu(input),
    "ReLU6 relu6": lambda x: functional.relu6(x),
    "Sigmoid sigmoid": lambda input: functional.sigmoid(input),
    "Tanh tanh": lambda input: functional.tanh(input),
    "GeLU Gelu": lambda x: functional.gelu(x, True),
    "Softmax": lambda logits, *, axis=-1: functional.softmax(logits, _axis(axis)),
    "softmax": lambda input, axis=-1, *, dtype=None: functional.softmax(input, _axis(axis), dtype),
    "LogSoftmax": lambda logits, *, axis=-1: functional.log_softmax(logits, axis),
    "log_softmax": lambda logits, axis=-1: functional.log_softmax(logits, axis),
    "BiasAdd bias_add": lambda input_x, bias: input_x + per_channel("BiasAdd", "bias", bias, input_x),
    "SoftmaxCrossEntropyWithLogits": soft_cross_entropy,
})  # fmt: skip
