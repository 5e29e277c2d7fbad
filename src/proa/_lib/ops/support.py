"""What the functions share: argument parsing, data formats, small steps, and formulas that round once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from proa._engine.core.checks import any_below, as_index, check_float
from proa._engine.core.primitive import Composite
from proa._engine.core.primitives import factorizations
from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.primitives.movement import moveaxis, positions, reshaped, split
from proa._engine.core.primitives.reduction import min_
from proa._engine.core.tensor import Tensor, read, scalar, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape

Padding = tuple[tuple[int, int], ...]

_CHANNELS_FIRST = ("NC", "NCL", "NCW", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NWC", "NHWC", "NDHWC")


def formula(function: Callable[..., Tensor]) -> Composite:
    """`composite` for floating-point formulas: the operands arrive in one dtype of at least 32 bits.

    The result is rounded once, to the type of the operands. As in arithmetic, 0-d ones do not widen it.
    """

    @functools.wraps(function)
    def in_one_dtype(x: Tensor, *others: Tensor, **attrs: Any) -> Tensor:
        check_float(function.__name__.lstrip("_"), spec_of(x))
        dtype = functools.reduce(dtypes.promote, [other.dtype for other in others if other.ndim], x.dtype)
        return astype(function(*[astype(t, dtypes.accumulator(dtype)) for t in (x, *others)], **attrs), dtype)

    return Composite(in_one_dtype)


def number(value: float | Tensor, beside: Tensor) -> Tensor:
    """`value` as a run-time input, so that changing it compiles nothing."""
    if isinstance(value, Tensor):
        return reshaped(value, ())
    return scalar(value, dtypes.float64 if beside.dtype is dtypes.float64 else dtypes.float32)


def frozen(argument: Any) -> Any:
    """`argument` in a hashable form. Composites take it as an attribute, and so parse it only once."""
    if type(argument) is int:
        return argument
    if isinstance(argument, list | tuple):
        return tuple([item if type(item) is int else frozen(item) for item in argument])
    if isinstance(argument, Tensor):
        argument = read(argument)
    if isinstance(argument, np.ndarray):
        return argument.item() if argument.size == 1 else frozen(argument.tolist())
    return argument


def per_axis(name: str, what: str, value: Any, rank: int, least: int = 1) -> Shape:
    """One integer for each of `rank` axes, from that many or from one for all."""
    items = frozen(value)
    items = items if isinstance(items, tuple) else (items,)
    try:
        result = tuple(map(as_index, items * rank if len(items) == 1 else items))
    except TypeError:
        result = ()
    if len(result) != rank or any_below(result, least):
        raise ShapeError(f"{name}: {what} must be one integer or {rank}, each at least {least}; got {value!r}.")
    return result


def check_choice(name: str, what: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name}: {what} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_rank(name: str, x: Tensor, *ranks: int) -> None:
    if x.ndim not in ranks:
        raise ShapeError(f"{name}: expected {' or '.join(map(str, ranks))} dimensions, got shape {x.shape}.")


def is_channels_last(name: str, data_format: str) -> bool:
    check_choice(name, "data_format", data_format, _CHANNELS_FIRST + _CHANNELS_LAST)
    return data_format in _CHANNELS_LAST


def channels_first(name: str, x: Tensor, data_format: str, rank: int | None = None) -> Tensor:
    """`x` as [N, C, *spatial], with `rank` spatial axes if that is given."""
    if rank is not None:
        check_rank(name, x, rank + 2)
    elif x.ndim < 2:
        raise ShapeError(f"{name}: expected a batch axis and a channel axis, got shape {x.shape}.")
    return moveaxis(x, -1, 1) if is_channels_last(name, data_format) else x


def in_format(x: Tensor, data_format: str) -> Tensor:
    """Undoes `channels_first`."""
    return moveaxis(x, 1, -1) if data_format in _CHANNELS_LAST else x


def per_channel(name: str, what: str, values: Tensor, x: Tensor) -> Tensor:
    """One value for each channel of `x` [N, C, ...], shaped to broadcast against it. A 0-d tensor stays as it is."""
    if not values.ndim:
        return values
    if values.size != x.shape[1]:
        raise ShapeError(f"{name}: the input has {x.shape[1]} channels, but {what} has shape {values.shape}.")
    return reshaped(values, [1, values.size] + [1] * (x.ndim - 2))


def window_padding(name: str, padding: Any, size: Shape, kernel: Shape, stride: Shape, data_format: str) -> Padding:
    """(before, after) for each spatial axis, from any way of writing the padding of a convolution or pooling."""
    rank = len(size)
    if isinstance(padding, str):
        check_choice(name, "a named padding", padding.upper(), ("SAME", "VALID"))
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(size, kernel, stride)]
        return tuple((total // 2, total - total // 2) if padding.upper() == "SAME" else (0, 0) for total in totals)
    if isinstance(padding, tuple) and padding and all(isinstance(pair, tuple) for pair in padding):
        pairs = [per_axis(name, "each pair of padding", pair, 2, least=0) for pair in padding]
        if len(pairs) == rank + 2:
            outer = pairs.pop(-1 if is_channels_last(name, data_format) else 1), pairs.pop(0)
            if any(map(any, outer)):
                raise ShapeError(f"{name}: the batch and channel axes of {data_format} cannot be padded: {padding}.")
        if len(pairs) != rank:
            raise ShapeError(f"{name}: padding needs {rank} or {rank + 2} pairs, got {padding}.")
        return tuple((before, after) for before, after in pairs)
    if isinstance(padding, tuple) and len(padding) == 2 * rank:
        flat = per_axis(name, "padding", padding, 2 * rank, least=0)
        return tuple(zip(flat[::2], flat[1::2]))
    return tuple((width, width) for width in per_axis(name, "padding", padding, rank, least=0))


def unstacked(x: Tensor, axis: int) -> list[Tensor]:
    """The entries of `x` along `axis`, without that axis."""
    parts = split.many(x, axis=axis, sizes=(1,) * x.shape[axis])
    return [reshaped(part, x.shape[:axis] + x.shape[axis + 1 :]) for part in parts]


def hermitian_eigen(name: str, x: Tensor, side: str) -> list[Tensor]:
    if side not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', got {side!r}.")
    return factorizations.eigh.many(x, side=side)


def before_first(flags: Tensor) -> Tensor:
    """Where no flag of its row of [N, L] has been true yet."""
    index = positions(flags.shape, 1)
    return index < min_(where(flags, index, scalar(flags.shape[1], index.dtype)), axes=(1,))


def channel_count(name: str, x: Tensor, data_format: str) -> int:
    if x.ndim < 2 or (size := x.shape[-1 if is_channels_last(name, data_format) else 1]) < 0:
        raise ShapeError(f"{name}: the input needs a channel axis of a fixed size, got shape {x.shape}.")
    return size


def chunks(x: Tensor, count: int) -> list[Tensor]:
    return split.many(x, axis=1, sizes=(x.shape[1] // count,) * count)
