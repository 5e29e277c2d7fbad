"""The functions behind the layers of `mint.nn`."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor as Core
from proa._lib.ops.softmax import exact_log_softmax, exact_softmax
from proa.compat.mindspore import ops
from proa.compat.mindspore._tensor import Function, Tensor
from proa.compat.mindspore.mint._functions import FUNCTIONS, functions
from proa.compat.mindspore.nn.loss import _classification
from proa.compat.mindspore.ops._table import ROWS, refuse
from proa.nn import functional as F

_AS_IN_OPS = """
adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d batch_norm
binary_cross_entropy cosine_embedding_loss fold gelu glu grid_sample group_norm hardshrink hardsigmoid hardswish
l1_loss layer_norm logsigmoid max_unpool2d mish mse_loss pixel_shuffle prelu selu sigmoid soft_margin_loss softplus
softshrink tanh unfold
"""


def _with_inplace(name: str, function: Function) -> dict[str, Function]:
    """The last parameter of `function` is `inplace`, and it leaves that to this."""
    pure, count = functions({name: function})[name], function.__code__.co_argcount

    def call(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = pure(input, *args, **kwargs)
        return input.copy_(result) if kwargs.get("inplace", len(args) + 1 == count and args[-1]) else result

    call.__name__, call.__doc__, call.__wrapped__ = name, pure.__doc__, function  # type: ignore[attr-defined]
    return {name: call}


def _axis(x: Core, dim: int | None) -> int:
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim


def _batched(function: Function, rank: int, x: Core, *args: Any) -> Core:
    return function(x, *args) if x.ndim == rank + 2 else function(x[None], *args)[0]


def _conv(rank: int) -> Function:
    function = getattr(F, f"conv{rank}d")
    return lambda input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1: _batched(
        function, rank, input, weight, bias, stride, padding, dilation, groups
    )


def _avg_pool(rank: int) -> Function:
    function = ROWS[f"avg_pool{rank}d"]

    def pool(
        input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> Any:  # fmt: skip
        settings = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        return _batched(function, rank, input, *settings)

    return pool


def _embedding(
    input: Core, weight: Core, padding_idx: int | None = None, max_norm: None = None, norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Core:  # fmt: skip
    """The rows of `weight`. That at `padding_idx` gets no gradient."""
    refuse("embedding", max_norm=(max_norm, None), scale_grad_by_freq=(scale_grad_by_freq, False))
    rows = F.embedding(input, weight)
    return (
        rows if padding_idx is None else e.where((input == padding_idx % len(weight))[..., None], rows.detach(), rows)
    )


def _interpolate(
    input: Core, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: Any = None,
    recompute_scale_factor: Any = None,
) -> Core:  # fmt: skip
    """Resize to `size` or by `scale_factor`."""
    return ROWS["interpolate"](input, size, scale_factor, mode, align_corners, recompute_scale_factor)


def _with_logits(
    input: Core, target: Core, weight: Any = None, reduction: str = "mean", pos_weight: Any = None
) -> Core:
    """The binary cross-entropy of `sigmoid(input)`."""
    return F.binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


def _smooth_l1(input: Core, target: Core, reduction: str = "mean", beta: float = 1.0) -> Core:
    """Quadratic for errors below `beta`, and linear above."""
    return F.smooth_l1_loss(input, target, reduction, beta) / beta if beta else F.l1_loss(input, target, reduction)


_IN_PLACE: dict[str, Function] = {
    "relu": lambda input, inplace=False: e.relu(input),
    "relu6": lambda input, inplace=False: ROWS["relu6"](input),
    "silu": lambda input, inplace=False: F.silu(input),
    "elu": lambda input, alpha=1.0, inplace=False: F.elu(input, alpha),
    "hardtanh": lambda input, min_val=-1.0, max_val=1.0, inplace=False: F.hardtanh(input, min_val, max_val),
    "threshold": lambda input, threshold, value, inplace=False: ROWS["threshold"](input, threshold, value),
    "dropout": lambda input, p=0.5, training=True, inplace=False: F.dropout(input, p, training=training),
    "dropout2d": lambda input, p=0.5, training=True, inplace=False: ROWS["dropout2d"](input, p, training),
}
_NAMES = {name: getattr(ops, name) for name in _AS_IN_OPS.split()} | {"flatten": FUNCTIONS["flatten"]}
_NAMES |= {name: call for row in _IN_PLACE.items() for name, call in _with_inplace(*row).items()}
_NAMES |= functions({
    **{f"conv{rank}d": _conv(rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": _avg_pool(rank) for rank in (1, 2, 3)},
    "conv_transpose2d": lambda input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1: (
        _batched(F.conv2d_transpose, 2, input, weight, bias, stride, padding, output_padding, dilation, groups)),
    "max_pool2d": lambda input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False,
    return_indices=False: (
        ROWS["max_pool2d"](input, kernel_size, stride, padding, dilation, return_indices, ceil_mode)),
    "linear": lambda input, weight, bias=None: ROWS["dense"](input, weight, bias),
    "embedding": _embedding,
    "leaky_relu": lambda input, negative_slope=0.01: F.leaky_relu(input, negative_slope),
    "softmax": lambda input, dim=None, dtype=None: exact_softmax(input, _axis(input, dim), dtype),
    "log_softmax": lambda input, dim=None, *, dtype=None: exact_log_softmax(input, _axis(input, dim), dtype),
    "normalize": lambda input, p=2.0, dim=1, eps=1e-12: F.normalize(input, p, dim, eps),
    "one_hot": lambda tensor, num_classes=-1: paddle.cast(
        F.one_hot(tensor, int(tensor.max()) + 1 if num_classes < 0 else num_classes), "int64"),
    "pad": lambda input, pad, mode="constant", value=None: ROWS["pad"](input, pad, mode, value),
    "interpolate upsample": _interpolate,
    "cross_entropy": _classification.cross_entropy,
    "nll_loss": lambda input, target, weight=None, ignore_index=-100, reduction="mean": F.nll_loss(
        input, target, weight, ignore_index, reduction),
    "kl_div": lambda input, target, reduction="mean", log_target=False: F.kl_div(input, target, reduction, log_target),
    "binary_cross_entropy_with_logits": _with_logits,
    "smooth_l1_loss": _smooth_l1,
})  # fmt: skip
globals().update(_NAMES)
__all__ = [*_NAMES]
