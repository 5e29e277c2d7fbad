"""Making tensors."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.checks import any_below, check_axis
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.movement import positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import filled
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.arguments import ints
from proa.compat.mindspore._compiled import compiled
from proa.compat.mindspore._tensor import Function, Tensor, as_core, core_dtype, mapped, shell
from proa.compat.mindspore._unsigned import unsigned_type
from proa.compat.mindspore.ops._table import before, define


def fill(type: Any, shape: Any, value: Any) -> Core:
    """A tensor of `shape` with `value` everywhere."""
    dtype, sizes = core_dtype(type or dtypes.float32), ints("fill", shape)
    if any_below(sizes, 0):
        raise ValueError(f"fill: a shape cannot have a negative size, got {sizes}.")
    if isinstance(value, Core | complex):
        return alias(paddle.broadcast_to(reshaped(as_core(value, dtype), ()), sizes))
    return filled(Spec(sizes, dtype), value)


def _one_hot(indices: Core, depth: Any, on_value: Any = 1, off_value: Any = 0, axis: int = -1) -> Core:
    """`on_value` where the new `axis` is at the index, and `off_value` elsewhere, which for -1 is everywhere."""
    axis, shape, on = check_axis("one_hot", axis, indices.ndim + 1), indices.shape, as_core(on_value)
    index = reshaped(indices, [*shape[:axis], 1, *shape[axis:]])
    shape.insert(axis, int(depth))
    return e.where(positions(shape, axis) == index, on, as_core(off_value, on.dtype))


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Core:
    """Numbers from `start` up to `end`: integers if all three arguments are, and otherwise float32."""
    bounds = [0, start, step] if end is None else [start, end, step]
    bounds = [each.item() if hasattr(each, "item") else each for each in bounds]
    own = dtypes.float32 if any(isinstance(each, float) for each in bounds) else dtypes.int64
    target = own if dtype is None else core_dtype(dtype)
    return e.astype(paddle.arange(*bounds, dtype=target if target.is_float else own), target)


def _range(start: Any, end: Any, step: Any, maxlen: int = 1000000) -> Core:
    """`arange`, in the dtype of `start` if that is a tensor of floats, or before 2.3 any tensor."""
    return arange(
        start,
        end,
        step,
        dtype=start.dtype if isinstance(start, Core) and (start.dtype.is_float or before(2, 3)) else None,
    )


def _linspace(start: Any, end: Any, steps: Any) -> Core:
    """`steps` evenly spaced numbers, with both ends."""
    is_wide = isinstance(start, Core) and start.dtype is dtypes.float64
    return paddle.linspace(start, end, int(steps), dtypes.float64 if is_wide else dtypes.float32)


def _meshgrid(*inputs: Any, indexing: str = "xy") -> Any:
    """A grid of coordinates for each vector. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}.")
    grids = paddle.meshgrid(*(inputs[0] if isinstance(inputs[0], tuple | list) else inputs))
    return [paddle.swapaxes(grid, 0, 1) for grid in grids] if indexing == "xy" and len(grids) > 1 else grids


def _diag(input: Core) -> Core:
    """A tensor of twice the rank, with `input` on its diagonal."""
    return reshaped(paddle.diag(paddle.flatten(input)), input.shape * 2)


def _diag_part(x: Core) -> Core:
    """The inverse of `Diag`."""
    side = round(x.size**0.5)
    return reshaped(paddle.diagonal(reshaped(x, [side, side])), x.shape[: x.ndim // 2])


def _cast(input: Any, dtype: Any) -> Any:
    """`input` in `dtype`."""
    if input is None and compiled.call:  # Early compilers dropped unused casts, as of the labels that inference lacks.
        return None
    if isinstance(input, Tensor) and type(input) is not Tensor:  # a parameter, which must not change with the result
        input = alias(input._stored())
    return shell(as_core(input, dtype))._take_type(unsigned_type(dtype))


def _mixed_precision_cast(dtype: Any, x: Any) -> Any:
    """The floating tensors in `x`, in `dtype`."""
    return mapped(lambda each: _cast(each, dtype) if each._tensor.dtype.is_float else each, x)


def _window(function: Function) -> Function:
    return lambda window_length, periodic=True, *, dtype=None: function(
        int(window_length), periodic, dtype=dtype or _F32
    )


def _hamming(
    window_length: Any, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, dtype: Any = None
) -> Core:
    """The window `alpha - beta * cos(...)`."""
    return paddle.hamming_window(int(window_length), periodic, alpha, beta, dtype=dtype or _F32)


_F32, _I32 = dtypes.float32, dtypes.int32
define({
    "Fill fill": fill,
    "FillV2": lambda shape, value: fill(as_core(value).dtype, shape, value),
    "Fills fills": lambda x, value: fill(x.dtype, x.shape, value),
    "full": lambda size, fill_value, *, dtype=None: fill(dtype or as_core(fill_value).dtype, size, fill_value),
    "full_like": lambda input, fill_value, *, dtype=None: fill(dtype or input.dtype, input.shape, fill_value),
    "Zeros zeros": lambda size, dtype=None: fill(dtype, size, 0),
    "Ones ones": lambda shape, dtype=None: fill(dtype, shape, 1),
    "ZerosLike zeros_like": lambda input, dtype=None: fill(dtype or input.dtype, input.shape, 0),
    "OnesLike ones_like": lambda input, dtype=None: fill(dtype or input.dtype, input.shape, 1),
    "Eye": lambda n, m, t: paddle.eye(n, m, core_dtype(t)),
    "eye": lambda n, m=None, dtype=None: paddle.eye(n, m, core_dtype(dtype or _F32)),
    "OneHot": lambda indices, depth, on_value, off_value, *, axis=-1: _one_hot(
        indices, depth, on_value, off_value, axis),
    "one_hot": _one_hot,
    "arange": arange,
    "range": _range,
    "Range": lambda start, limit, delta, *, maxlen=1000000: _range(start, limit, delta),
    "LinSpace linspace": _linspace,
    "LogSpace": lambda start, end, *, steps=10, base=10, dtype=_F32: paddle.logspace(start, end, steps, base, dtype),
    "logspace": lambda start, end, steps, base=10, *, dtype=_F32: paddle.logspace(start, end, steps, base, dtype),
    "Meshgrid meshgrid": _meshgrid,
    "cartesian_prod": lambda *inputs: paddle.cartesian_prod(inputs),
    "combinations": lambda input, r=2, with_replacement=False: paddle.combinations(input, r, with_replacement),
    "sequence_mask": lambda lengths, maxlen=None: paddle.arange(
        int(lengths.max() if maxlen is None else maxlen)) < lengths.unsqueeze(-1),
    "Diag diag": _diag,
    "DiagPart": _diag_part,
    "diagflat": lambda input, offset=0: paddle.diagflat(input, offset),
    "diag_embed": lambda input, offset=0, dim1=-2, dim2=-1: paddle.diag_embed(input, offset, dim1, dim2),
    "block_diag": lambda *inputs: paddle.block_diag(inputs),
    "Tril": lambda x, *, diagonal=0: paddle.tril(x, diagonal),
    "Triu": lambda x, *, diagonal=0: paddle.triu(x, diagonal),
    "tril": lambda input, diagonal=0: paddle.tril(input, diagonal),
    "triu": lambda input, diagonal=0: paddle.triu(input, diagonal),
    "TrilIndices": lambda *, row, col, offset=0, dtype=_I32: paddle.tril_indices(row, col, offset, dtype),
    "TriuIndices": lambda *, row, col, offset=0, dtype=_I32: paddle.triu_indices(row, col, offset, dtype),
    "tril_indices": lambda row, col, offset=0, *, dtype=dtypes.int64: paddle.tril_indices(row, col, offset, dtype),
    "triu_indices": lambda row, col, offset=0, *, dtype=dtypes.int64: paddle.triu_indices(row, col, offset, dtype),
    "bartlett_window": _window(paddle.bartlett_window),
    "blackman_window": _window(paddle.blackman_window),
    "hann_window": _window(paddle.hann_window),
    "hamming_window": _hamming,
    "kaiser_window": lambda window_length, periodic=True, beta=12.0, *, dtype=None: paddle.kaiser_window(
        window_length, periodic, beta, dtype=dtype or _F32),
    "BartlettWindow": lambda n, *, periodic=True, dtype=_F32: paddle.bartlett_window(int(n), periodic, dtype=dtype),
    "BlackmanWindow": lambda n, *, periodic=True, dtype=_F32: paddle.blackman_window(int(n), periodic, dtype=dtype),
    "HammingWindow": lambda n, *, periodic=True, alpha=0.54, beta=0.46, dtype=_F32: _hamming(
        n, periodic, alpha, beta, dtype),
    "Identity deepcopy": lambda x: alias(x),
    "ScalarToTensor scalar_to_tensor ScalarToArray scalar_to_array": lambda input_x, dtype=_F32: as_core(
        input_x, dtype),
    "TupleToArray tuple_to_array": lambda input_x: as_core(input_x, _I32 if type(input_x[0]) is int else None),
    "TensorShape DynamicShape dyn_shape": lambda input_x: as_core(input_x.shape, dtypes.int64),
})  # fmt: skip
define({"Cast cast": _cast, "mixed_precision_cast": _mixed_precision_cast}, is_translated=False)
