"""Activations and normalizations."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.movement import pad, reshaped
from proa._engine.core.primitives.normalization import log_softmax, logsumexp
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import wrap
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.softmax import exact_log_softmax, exact_softmax
from proa._lib.ops.support import channels_first, formula, in_format, number, per_channel
from proa.compat.mindspore._parameter import move_statistics
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.ops._math import clip_by_value
from proa.compat.mindspore.ops._table import before, define, late, refuse
from proa.nn import functional

normalization = late("compat.mindspore.nn.layer._normalization")


@composite_many
def _soft_cross_entropy(logits: Core, labels: Core) -> list[Core]:
    if logits.ndim != 2 or logits.shape != labels.shape:
        raise ShapeError(
            f"SoftmaxCrossEntropyWithLogits: logits {logits.shape} and labels {labels.shape} must be [N, C]."
        )
    logs = log_softmax(e.widened(logits), axis=1)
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


def _bias_add(input_x: Core, bias: Core, *, data_format: str = "NCHW") -> Core:
    """`bias` added along the channels."""
    return input_x + (bias if data_format == "NHWC" else per_channel("BiasAdd", "bias", bias, input_x))


# These differ from Paddle's only in the slope exactly at a corner.
@formula
def relu6(x: Core) -> Core:
    """`x` limited to [0, 6]."""
    return paddle.clip(e.relu(x), max=6)


@formula
def _leaky_relu(x: Core, alpha: Core) -> Core:
    return x * paddle.where(x > 0, 1.0, e.where(x < 0, alpha, (1 + alpha) / 2))


@formula
def hardswish(x: Core) -> Core:
    """`x * relu6(x + 3) / 6`."""
    return paddle.where(x < -3, 0.0, e.where(x > 3, x, x * (x + 3) / 6))


def _hardtanh(input: Core, min_val: float = -1.0, max_val: float = 1.0) -> Core:
    """`input` limited to a range."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}.")
    return clip_by_value(input, min_val, max_val)


def _prelu(input: Core, weight: Core) -> Core:
    """`input` where it is positive, and else times its channel's `weight`."""
    x = input if input.ndim > 1 else reshaped(input, [input.size, 1])
    return reshaped(functional.prelu(x, e.astype(paddle.flatten(weight), x.dtype)), input.shape)


def _gelu(input: Core, approximate: str = "none") -> Core:
    """`x * P(X <= x)` for a normal X, exactly or by "tanh"."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}.")
    return functional.gelu(input, approximate == "tanh")


def _relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    result = shell(e.relu(as_core(input)))
    return input.assign_value(result) if inplace else result


def _moments(x: Core, axes: list[int]) -> tuple[Core, Core]:
    wide = e.widened(x)
    return paddle.mean(wide, axes, True), paddle.var(wide, axes, False, True)


def _layer_norm_operator(
    input_x: Core, gamma: Core, beta: Core, *, begin_norm_axis: int = 1, begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Core, ...]:  # fmt: skip
    """The normalised input, its mean and its variance."""
    y = normalization.layer_norm(input_x, gamma, beta, options=(begin_norm_axis, begin_params_axis, epsilon))
    mean, variance = _moments(input_x.detach(), list(range(input_x.ndim))[begin_norm_axis:])
    return y, mean, variance


def _batch_norm_operator(
    input_x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, is_training: bool = False,
    epsilon: float = 1e-5, momentum: float = 0.1, data_format: str = "NCHW",
) -> tuple[Tensor, ...]:  # fmt: skip
    """The normalised input and four tensors of statistics. Training moves `mean` and `variance` by `momentum`."""
    x, gamma, beta = channels_first("BatchNorm", input_x._tensor, data_format), scale._tensor, bias._tensor
    moving = wrap(mean._stored()._value), wrap(variance._stored()._value)
    if is_training:
        keep = as_core(1 - momentum, e.widened(moving[0]).dtype)
        y, *moved = normalization._batch_statistics.many(
            x, gamma, beta, *moving, keep, options=(epsilon, "NCHW", not before(2, 1))
        )
        move_statistics((mean, variance), moved)
        used = [paddle.flatten(each) for each in _moments(x.detach(), [0, *range(2, x.ndim)])]
    else:
        y, used = functional.batch_norm(x, *moving, gamma, beta, False, epsilon=epsilon), list(moving)
    return tuple(map(shell, [in_format(y, data_format), wrap(gamma._value), wrap(beta._value), *used]))


def _batch_norm(
    input_x: Tensor, running_mean: Tensor, running_var: Tensor, weight: Any = None, bias: Any = None,
    training: bool = False, momentum: float = 0.1, eps: float = 1e-5,
) -> Tensor:  # fmt: skip
    """Normalise each channel by the running statistics, or in training by the batch's, towards which they move."""
    zeros = shell(paddle.zeros_like(running_mean._tensor))
    affine = zeros + 1 if weight is None else weight, zeros if bias is None else bias
    settings = {"is_training": training, "epsilon": eps, "momentum": momentum}
    return _batch_norm_operator(input_x, *affine, running_mean, running_var, **settings)[0]  # type: ignore[arg-type]


def _lrn(
    x: Core, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Core:  # fmt: skip
    """`x / (bias + alpha * sum(x ** 2)) ** beta`, with the sum over `depth_radius` channels on each side."""
    refuse("lrn", norm_region=(norm_region, "ACROSS_CHANNELS"))
    squares = pad(x * x, [(0, 0), (depth_radius, depth_radius), *[(0, 0)] * (x.ndim - 2)])
    total = paddle.add_n([paddle.narrow(squares, 1, start, x.shape[1]) for start in range(2 * depth_radius + 1)])
    return x / (bias + alpha * total) ** beta


def _rms_norm(x: Core, gamma: Core, epsilon: float = 1e-6) -> tuple[Core, Core]:
    """`x * gamma` over the root mean square along the axes of `gamma`, and the inverse of that root."""
    wide = e.widened(x)
    scale = paddle.rsqrt(paddle.mean(wide * wide, list(range(-gamma.ndim, 0)), True) + epsilon)
    return e.astype(wide * scale * gamma, x.dtype), scale


define({"relu": _relu, "BatchNorm": _batch_norm_operator, "batch_norm": _batch_norm}, is_translated=False)
define({
    "ReLU": lambda input: e.relu(input),
    "ReLU6 relu6": lambda x: relu6(x),
    "Sigmoid sigmoid": lambda input: paddle.sigmoid(input),
    "Tanh tanh": lambda input: paddle.tanh(input),
    "GeLU Gelu": lambda x: functional.gelu(x, True),
    "gelu": _gelu,
    "FastGeLU FastGelu fast_gelu": lambda x: x * e.sigmoid(1.702 * x),
    "PReLU prelu": _prelu,
    "leaky_relu": lambda input, alpha=0.2: _leaky_relu(input, number(alpha, input)),
    "rrelu": lambda input, lower=1 / 8, upper=1 / 3: e.masked(input != 0, functional.rrelu(input, lower, upper)),
    "Elu": lambda input_x, *, alpha=1.0: functional.elu(input_x, alpha),
    "elu": lambda input_x, alpha=1.0: functional.elu(input_x, alpha),
    "CeLU": lambda x, *, alpha=1.0: functional.celu(x, alpha),
    "celu": lambda x, alpha=1.0: functional.celu(x, alpha),
    "SeLU selu": lambda input_x: functional.selu(input_x),
    "SiLU silu": lambda input: functional.silu(input),
    "Mish mish": lambda x: functional.mish(x),
    "HSwish hardswish": lambda input: hardswish(input),
    "HSigmoid hardsigmoid": lambda input: functional.hardsigmoid(input, 1 / 6),
    "hardtanh": _hardtanh,
    "HShrink": lambda input, *, lambd=0.5: e.masked(~(paddle.abs(input) <= lambd), input),
    "hardshrink": lambda input, lambd=0.5: e.masked(~(paddle.abs(input) <= lambd), input),
    "SoftShrink": lambda input, *, lambd=0.5: functional.softshrink(input, lambd),
    "softshrink soft_shrink": lambda input, lambd=0.5: functional.softshrink(input, lambd),
    "tanhshrink": lambda input: input - paddle.tanh(input),
    "threshold": lambda input, thr, value: paddle.where(input > thr, input, as_core(value, input.dtype)),
    "Softplus": lambda input_x: functional.softplus(input_x),
    "softplus": lambda input, beta=1, threshold=20: functional.softplus(input, beta, threshold),
    "Softsign softsign": lambda x: functional.softsign(x),
    "logsigmoid": lambda x: functional.log_sigmoid(x),
    "GLU": lambda x, *, axis=-1: functional.glu(x, axis),
    "glu": lambda x, axis=-1: functional.glu(x, axis),
    "Softmax": lambda logits, *, axis=-1: exact_softmax(logits, _axis(axis)),
    "softmax": lambda input, axis=-1, dtype=None: exact_softmax(input, _axis(axis), dtype),
    "softmin": lambda x, axis=-1, *, dtype=None: exact_softmax(-x, _axis(axis), dtype),
    "LogSoftmax": lambda logits, *, axis=-1: exact_log_softmax(logits, axis),
    "log_softmax": lambda logits, axis=-1: exact_log_softmax(logits, axis),
    "gumbel_softmax": lambda logits, tau=1.0, hard=False, dim=-1: functional.gumbel_softmax(logits, tau, hard, dim),
    "BiasAdd bias_add": _bias_add,
    "SoftmaxCrossEntropyWithLogits": soft_cross_entropy,
    "LayerNorm": _layer_norm_operator,
    "layer_norm": lambda input, normalized_shape, weight=None, bias=None, eps=1e-5: functional.layer_norm(
        input, normalized_shape, weight, bias, eps),
    "group_norm": lambda input, num_groups, weight=None, bias=None, eps=1e-5: functional.group_norm(
        input, num_groups, eps, weight, bias),
    "RmsNorm": lambda x, gamma, *, epsilon=1e-6: _rms_norm(x, gamma, epsilon),
    "rms_norm": _rms_norm,
    "LRN": lambda x, *, depth_radius=5, bias=1.0, alpha=1.0, beta=0.5, norm_region="ACROSS_CHANNELS": _lrn(
        x, depth_radius, bias, alpha, beta, norm_region),
    "lrn": _lrn,
    "cosine_similarity": lambda x1, x2, dim=1, eps=1e-8: functional.cosine_similarity(x1, x2, dim, eps),
})  # fmt: skip
