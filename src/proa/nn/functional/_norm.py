"""Batch, layer, group and instance norm, which differ in the axes that they take statistics over."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from proa._engine.core import views
from proa._engine.core.checks import check_float
from proa._engine.core.primitive import Composite, composite, composite_many
from proa._engine.core.primitives.elementwise import astype, commit, sqrt, widened
from proa._engine.core.primitives.grouped import normalized_by_channel
from proa._engine.core.primitives.movement import pad, reshaped, span, take_slice
from proa._engine.core.primitives.normalization import normalize
from proa._engine.core.primitives.reduction import count, mean, sum_to
from proa._engine.core.tensor import Tensor, spec_of, wrap
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.ops import norms
from proa._lib.ops.norms import by_channel
from proa._lib.ops.support import channels_first, formula, frozen, in_format, number
from proa._lib.spellings import also


def _batch_norm_training(
    x: Tensor, weight: Tensor, bias: Tensor, *running: Tensor, epsilon: float, data_format: str
) -> list[Tensor]:
    old_mean, old_variance, momentum = running
    y, axes = channels_first("batch_norm", x, data_format), (0, *range(2, x.ndim))
    weight, bias, *_ = by_channel(
        "batch_norm", y, weight=weight, bias=bias, running_mean=old_mean, running_var=old_variance
    )
    if count(y, axes) <= 1:  # As in Paddle, one value says nothing of the spread and passes unchanged.
        return [x * 1, commit(old_mean, old_mean), commit(old_variance, old_variance), weight * 0, weight * 0]
    y, *batch = normalize.many(y, weight, bias, axes=axes, epsilon=epsilon)
    moved = [
        commit(old, widened(old) * momentum + reshaped(new, old.shape) * (1 - momentum))
        for old, new in zip((old_mean, old_variance), batch)
    ]
    return [in_format(y, data_format), *moved, *batch]


class _KeepingMoments(Composite):
    """The batch's moments are results too, so that a backward pass in a later graph need not find them again."""

    saves_outputs = (3, 4)

    def gradient(self, grads: list[Any], outs: list[Tensor], *inputs: Tensor, epsilon: float, data_format: str) -> Any:
        (x, weight, bias), axes = inputs[:3], (0, *range(2, inputs[0].ndim))
        y = channels_first("batch_norm", x, data_format)
        grad = None if grads[0] is None else channels_first("batch_norm", grads[0], data_format)
        if count(y, axes) <= 1:
            return NotImplemented
        affine = by_channel("batch_norm", y, weight=weight, bias=bias)
        shares = normalize.gradient([grad, *grads[3:]], [y, *outs[3:]], y, *affine, axes=axes, epsilon=epsilon)
        sums = [
            reshaped(sum_to(share, spec_of(own).shape), given.shape)
            for share, own, given in zip(shares[1:], affine, (weight, bias))
        ]
        return [in_format(shares[0], data_format), *sums]


_training = _KeepingMoments(_batch_norm_training, has_many_outputs=True)


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalise each channel by the batch's statistics in training, and by the running ones otherwise.

    `use_global_stats`, unless None, decides in place of `training`. Using the batch moves the running statistics
    in place: running = momentum * running + (1 - momentum) * batch, with the biased variance.
    """
    # No gradient reaches the statistics, even when a program has unfrozen every parameter.
    inputs = x, *norms.affine(x, weight, bias), wrap(running_mean._value), wrap(running_var._value)
    if not training if use_global_stats is None else use_global_stats:
        return norms.batch_norm(*inputs, epsilon=epsilon, data_format=data_format)
    y, new_mean, new_var, _, _ = _training.many(*inputs, number(momentum, x), epsilon=epsilon, data_format=data_format)
    views.move_statistics((running_mean, running_var), (new_mean._value, new_var._value))
    return y


def _trailing(name: str, x: Tensor, shape: Any, **named: Tensor) -> tuple[Shape, list[Tensor]]:
    """The last axes of `x`, which must have `shape`, and the `named` tensors in that shape."""
    check_float(name, spec_of(x), *map(spec_of, named.values()))
    shape = shape if isinstance(shape, tuple) else (shape,)
    if not shape or spec_of(x).shape[-len(shape) :] != shape:
        raise ShapeError(f"{name}: x {x.shape} does not end in normalized_shape {list(shape)}.")
    for what, values in named.items():
        if values.ndim and values.size != math.prod(shape):
            raise ShapeError(f"{name}: {what} {values.shape} does not fit normalized_shape {list(shape)}.")
    shaped = [widened(reshaped(values, shape) if values.ndim else values) for values in named.values()]
    return tuple(range(x.ndim - len(shape), x.ndim)), shaped


@composite
def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor, *, shape: Any, epsilon: float) -> Tensor:
    axes, affine = _trailing("layer_norm", x, shape, weight=weight, bias=bias)
    return normalize.many(x, *affine, axes=axes, epsilon=epsilon)[0]


@also(input="x", eps="epsilon")
def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Normalise over the last axes, which have `normalized_shape`; then scale and shift each element."""
    return _layer_norm(x, *norms.affine(x, weight, bias), shape=frozen(normalized_shape), epsilon=epsilon)


@composite_many
def _rms_norm(x: Tensor, weight: Tensor, *, shape: Any, epsilon: float) -> list[Tensor]:
    axes, (weight,) = _trailing("rms_norm", x, shape, weight=weight)
    wide = widened(x)
    factor = 1 / sqrt(mean(wide * wide, axes) + epsilon)
    return [astype(wide * factor * weight, x.dtype), reshaped(factor, [factor.size])]


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Divide by the root mean square over the last axes, and scale. Returns that, and one over each divisor."""
    y, factor = _rms_norm.many(input, norms.affine(input, weight, None)[0], shape=frozen(normalized_shape), epsilon=eps)
    return y, factor


@composite
def _group_norm(
    x: Tensor, weight: Tensor, bias: Tensor, *, name: str, groups: int | None, epsilon: float, data_format: str
) -> Tensor:
    x = channels_first(name, x, data_format)
    batch, channels, *space = x.shape
    groups = channels if groups is None else groups
    if groups < 1 or channels % groups:
        raise ShapeError(f"{name}: {channels} channels do not divide into {groups} groups.")
    split = [groups, channels // groups]
    weight, bias = affine = by_channel(name, x, weight=weight, bias=bias)
    if space and groups < channels and spec_of(x).strides[1] == 1 and x.size > batch * channels:
        return in_format(normalized_by_channel(x, weight, bias, groups, epsilon), data_format)
    affine = [reshaped(values, [1, *split, *[1] * len(space)]) if values.ndim else values for values in affine]
    grouped = reshaped(x, [batch, *split, *space])
    y = normalize.many(grouped, *affine, axes=tuple(range(2, grouped.ndim)), epsilon=epsilon)[0]
    return in_format(reshaped(y, x.shape), data_format)


def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalise each of `num_groups` groups of channels in each sample; then scale and shift each channel."""
    affine = norms.affine(x, weight, bias)
    return _group_norm(x, *affine, name="group_norm", groups=num_groups, epsilon=epsilon, data_format=data_format)


def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalise each channel of each sample. As in Paddle, running statistics are neither read nor moved."""
    if not use_input_stats:
        raise NotImplementedError("instance_norm: use_input_stats=False is not supported; use batch_norm.")
    affine = norms.affine(x, weight, bias)
    return _group_norm(x, *affine, name="instance_norm", groups=None, epsilon=eps, data_format=data_format)


@formula
def _local_response_norm(x: Tensor, alpha: Tensor, k: Tensor, *, size: int, beta: float, data_format: str) -> Tensor:
    if size < 1:
        raise ValueError(f"local_response_norm: size must be positive, got {size}.")
    x = channels_first("local_response_norm", x, data_format)
    squares = pad(x * x, [(size // 2, (size - 1) // 2) if axis == 1 else (0, 0) for axis in range(x.ndim)])
    first, *rest = [take_slice(squares, {1: span(start, start + x.shape[1])}) for start in range(size)]
    return in_format(x / (sum(rest, first) * (alpha / size) + k) ** beta, data_format)


def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """x / (k + alpha * m) ** beta, where m is the mean square over `size` neighbouring channels."""
    return _local_response_norm(x, number(alpha, x), number(k, x), size=size, beta=beta, data_format=data_format)
