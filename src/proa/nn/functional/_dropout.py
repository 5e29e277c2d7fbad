"""Dropout. The mask is a function of one draw, so the backward pass can make it again instead of storing it."""

from __future__ import annotations

from typing import Any

from proa._engine.core import random, views
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, masked, sqrt, where, widened
from proa._engine.core.tensor import Tensor
from proa._lib.ops.dropout import dropout as dropped
from proa._lib.ops.dropout import drops, kept
from proa._lib.ops.numbers import select
from proa._lib.ops.support import check_choice, check_rank, frozen, is_channels_last, number
from proa._lib.spellings import also

_SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772


@composite
def _alpha_dropout(x: Tensor, key: Tensor, draw: Tensor, p: Tensor, *, axis: Any) -> Tensor:
    scale = masked(p < 1, 1 / sqrt(select(p >= 1, 1, 1 - p) * (1 + p * _SELU_FLOOR**2)))
    mixed = where(kept(x, key, draw, p, axis), widened(x), number(_SELU_FLOOR, x))
    return astype((mixed - p * _SELU_FLOOR) * scale, x.dtype)


@also(input="x")
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: Any = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zero each element with probability `p`; with `axis`, the mask varies only along those axes.

    "upscale_in_train" divides the rest by 1 - p, and "downscale_in_infer" multiplies by 1 - p outside training.
    """
    if isinstance(inplace, str):  # Paddle 2 had the mode in this position.
        inplace, mode = False, inplace
    upscale = mode == "upscale_in_train"
    if not upscale and mode != "downgrade_in_infer":
        check_choice("dropout", "mode", mode, ("upscale_in_train", "downscale_in_infer"))
    if not drops("dropout", p) or (upscale and not training):
        return x if inplace else views.alias(x)
    if training:
        result = dropped(x, *random.default_stream.draw(), number(p, x), axis=frozen(axis), upscale=upscale)
    else:
        result = x * (1 - (number(p, x) if isinstance(p, Tensor) else p))
    return views.update("dropout", x, result) if inplace else result


def _channel_dropout(name: str, x: Tensor, p: float, training: bool, data_format: str, ndim: int) -> Tensor:
    check_rank(name, x, ndim)
    return dropout(x, p, (0, -1 if is_channels_last(name, data_format) else 1), training)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero whole channels of [N, C, L] or [C, L] with probability `p`."""
    check_rank("dropout1d", input, 2, 3)
    return dropout(input, p, tuple(range(input.ndim - 1)), training, inplace)


def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Zero whole channels of each image with probability `p`."""
    return _channel_dropout("dropout2d", x, p, training, data_format, 4)


def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Zero whole channels of each volume with probability `p`."""
    return _channel_dropout("dropout3d", x, p, training, data_format, 5)


def _saturating(name: str, x: Tensor, p: float, training: bool, axis: Any) -> Tensor:
    if not (drops(name, p) and training):
        return views.alias(x)
    return _alpha_dropout(x, *random.default_stream.draw(), number(p, x), axis=axis)


def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Dropout for `selu` networks, which keeps a mean of 0 and a variance of 1."""
    return _saturating("alpha_dropout", x, p, training, None)


def feature_alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """`alpha_dropout` of whole channels of [N, C, ...]."""
    return _saturating("feature_alpha_dropout", x, p, training, (0, 1))
