"""Functions in which a row sees others of its sequence."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import where
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, from_array, scalar
from proa._engine.ir.errors import ShapeError
from proa._lib.programs.op import op
from proa._lib.programs.ragged import LoD, Ragged, sequences
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result, level_of, rows_like
from proa._lib.programs.sequence import gathered
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._support import owner, per_axis
from proa.nn import functional

__all__ = ["sequence_conv", "sequence_softmax", "sequence_enumerate", "row_conv", "im2sequence"]


def _windows(lod: LoD, start: int, size: int) -> Tensor:
    """[rows, size]: the rows from `start` after each, or -1 beyond its sequence."""
    shifts = np.arange(start, start + size)
    places = lod.places[:, None] + shifts
    is_inside = (places >= 0) & (places < np.repeat(lod.lengths, lod.lengths)[:, None])
    return from_array(np.where(is_inside, np.arange(lod.rows)[:, None] + shifts, -1))


def _sequence_conv(input: Tensor, weight: Tensor, bias: Tensor | None, start: int, size: int) -> Tensor:
    x = sequences("sequence_conv", input)
    context = reshaped(take(x, _windows(x.lod, start, size), axis=0), [x.lod.rows, weight.shape[0]])
    return Ragged(x.lod, functional.linear(context, weight, bias))


def sequence_conv(
    input: Tensor, num_filters: int, filter_size: int = 3, filter_stride: int = 1, padding: bool = True,
    padding_start: int | None = None, bias_attr: Any = None, param_attr: Any = None, act: str | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """A linear layer on the `filter_size` rows from `padding_start` after each row, by default those around it."""
    if filter_stride != 1:
        raise NotImplementedError("sequence_conv: filter_stride must be 1, as in Paddle.")
    stem, start = owner("sequence_conv", name), -(filter_size // 2) if padding_start is None else padding_start
    weight = parameter(stem, [filter_size * input.shape[1], num_filters], input.dtype, param_attr)
    bias = parameter(stem, [num_filters], input.dtype, bias_attr, True)
    result = declared(_sequence_conv, (input, weight, bias, start, filter_size), rows_like(input, num_filters))
    return activate(result, act)


def _sequence_softmax(input: Tensor) -> Tensor:
    x = sequences("sequence_softmax", input)
    if math.prod(x.shape[1:]) != 1:
        raise ShapeError(f"sequence_softmax: expected one number in each row, got the shape {x.shape}.")
    steps = x.lod.steps()
    spread = take(reshaped(x, [x.lod.rows]), from_array(steps), axis=0)
    is_used = (steps >= 0) | (x.lod.lengths == 0)[:, None]  # A row of nothing but -inf would give NaN.
    shares = functional.softmax(where(from_array(is_used), spread, scalar(-math.inf, x.dtype)))
    return gathered(reshaped(shares, [steps.size, *x.shape[1:]]), np.flatnonzero(steps >= 0), x.lod)


def sequence_softmax(input: Tensor, use_cudnn: bool = False, name: str | None = None) -> Tensor:
    """The softmax over each sequence of single numbers."""
    return declared(_sequence_softmax, (input,), Result(input.shape, input.dtype, level_of(input)))


def _sequence_enumerate(input: Tensor, size: int, pad_value: int) -> Tensor:
    x = sequences("sequence_enumerate", input)
    rows = _windows(x.lod, 0, size)
    ids = take(reshaped(x, [x.lod.rows]), rows, axis=0)
    return Ragged(x.lod, where(rows < 0, scalar(pad_value, x.dtype), ids))


def sequence_enumerate(input: Tensor, win_size: int, pad_value: int = 0, name: str | None = None) -> Tensor:
    """For each id, the `win_size` ids from it on, with `pad_value` beyond its sequence."""
    return declared(_sequence_enumerate, (input, win_size, pad_value), rows_like(input, win_size))


@op
def _row_conv(x: Any, weight: Tensor) -> Tensor:
    if level_of(x):
        ahead = take(x, _windows(x.lod, 0, weight.shape[0]), axis=0)
        return Ragged(x.lod, tensor.sum(ahead * weight, 1))
    if x.ndim != 3:
        raise ShapeError(f"row_conv: expected sequences with a LoD, or [batch, steps, width]; got {x.shape}.")
    steps = np.add.outer(np.arange(x.shape[1]), np.arange(weight.shape[0]))
    return tensor.sum(take(x, from_array(steps), axis=1) * weight, 2)


def row_conv(input: Tensor, future_context_size: int, param_attr: Any = None, act: str | None = None) -> Tensor:
    """For each column, a weighted sum of a step and the `future_context_size` after it."""
    weight = parameter(owner("row_conv", None), [future_context_size + 1, input.shape[-1]], input.dtype, param_attr)
    return activate(_row_conv(input, weight), act)


def _im2sequence(x: Tensor, kernel: Any, stride: Any, sides: list[int], real_sizes: Any, out_stride: Any) -> Tensor:
    top, left, bottom, right = sides
    patches = functional.unfold(functional.pad(x, [left, right, top, bottom]), list(kernel), list(stride))
    batch, width, count = patches.shape

    def fitting(sizes: Any) -> np.ndarray:
        return (np.add(sizes, [top + bottom, left + right]) - kernel) // stride + 1

    whole = fitting(x.shape[2:])
    is_used = np.ones((batch, *whole), bool)
    if real_sizes is not None and batch > 1:
        own = fitting(-(-real_sizes.numpy().astype(np.int64) // out_stride))
        is_used = (np.arange(whole[0])[:, None] < own[:, :1, None]) & (np.arange(whole[1]) < own[:, 1:, None])
    rows = reshaped(tensor.transpose(patches, [0, 2, 1]), [batch * count, width])
    return gathered(rows, np.flatnonzero(is_used), LoD.of_lengths([is_used.sum((1, 2))]))


def im2sequence(
    input: Tensor, filter_size: Any = 1, stride: Any = 1, padding: Any = 0, input_image_size: Tensor | None = None,
    out_stride: Any = 1, name: str | None = None,
) -> Tensor:  # fmt: skip
    """A sequence of flattened patches for each image. `padding` is top, left, bottom, right.

    Of image i, only the top left `input_image_size[i] / out_stride` pixels count.
    """
    kernel, sides = per_axis(filter_size), (per_axis(padding) * 2)[:4]
    args = input, kernel, per_axis(stride), sides, input_image_size, per_axis(out_stride)
    return declared(_im2sequence, args, rows_like(input, input.shape[1] * math.prod(kernel), level=1))
