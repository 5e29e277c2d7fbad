"""Making and rearranging arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa import tensor as paddle
from proa._engine.core.checks import check_axis
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._lib.ops.support import check_choice
from proa.compat.mindspore._tensor import Function, as_core, core_dtype
from proa.compat.mindspore.ops import _arrays, _indexing, _methods
from proa.compat.mindspore.ops._creation import arange, fill
from proa.compat.mindspore.ops._table import ROWS, refuse


def _type(dtype: Any) -> Any:
    return dtypes.int32 if dtype is int else None if dtype is None else core_dtype(dtype)


def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Core:
    """A tensor of numbers, nested lists or tensors."""
    if (
        isinstance(obj, tuple | list)
        and any(isinstance(item, Core | tuple | list) for item in obj)
        and _holds_tensor(obj)
    ):
        obj = _arrays.stack([array(item) for item in obj])
    x = as_core(obj, _type(dtype))
    if dtype is None and not isinstance(obj, Core) and x.dtype is dtypes.int64:
        if np.any(np.asarray(obj) != np.asarray(obj).astype(np.int32)):
            raise OverflowError("array: a value does not fit in int32. Give dtype=int64.")
        x = as_core(x, dtypes.int32)
    return alias(x) if x.ndim >= ndmin else x.reshape([1] * (ndmin - x.ndim) + x.shape)


def _holds_tensor(obj: Any) -> bool:
    return any(map(_holds_tensor, obj)) if isinstance(obj, tuple | list) else isinstance(obj, Core)


def _arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Core:
    """Numbers from `start` up to `stop`."""
    x = arange(start, stop, 1 if step is None else step, dtype=_type(dtype))
    return as_core(x, dtypes.int32) if dtype is None and x.dtype.is_integer else x


def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    """`num` evenly spaced numbers."""
    start, stop = paddle.broadcast_tensors([as_core(each, dtypes.float64) for each in (start, stop)])
    step = (stop - start) / max(num - endpoint, 1)
    x = start + paddle.arange(num).reshape([num] + [1] * start.ndim) * step
    if endpoint and num > 1:
        x = paddle.concat([x[:-1], stop.unsqueeze(0)])
    x = as_core(paddle.moveaxis(x, 0, axis), _type(dtype) or dtypes.float32)
    return (x, as_core(step, dtypes.float32)) if retstep else x


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Core:
    """`fill_value`, broadcast to `shape`."""
    return alias(ROWS["broadcast_to"](array(fill_value, dtype), shape))


def _full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Core:
    """`full`, by default in the shape and dtype of `a`."""
    return _full(array(a).shape if shape is None else shape, fill_value, dtype or array(a).dtype)


def _eye(N: int, M: int | None = None, k: int = 0, dtype: Any = dtypes.float32) -> Core:
    """Ones on the diagonal `k`."""
    return as_core(np.eye(N, M, k), _type(dtype))


def _concatenate(arrays: Any, axis: int | None = 0) -> Core:
    """The arrays joined along `axis`, or flattened and joined."""
    return _arrays.concat([paddle.flatten(each) for each in arrays] if axis is None else arrays, axis or 0)


def _split(x: Core, indices_or_sections: Any, axis: int = 0) -> Any:
    """So many equal parts, or the parts between indices."""
    function = paddle.split if isinstance(indices_or_sections, int) else paddle.tensor_split
    return function(x, indices_or_sections, axis)


def _pad(
    arr: Core, pad_width: Any, mode: str = "constant", stat_length: Any = None, constant_values: Any = 0,
    end_values: Any = 0, reflect_type: str = "even",
) -> Core:  # fmt: skip
    """`arr` with (before, after) more elements on each axis, in the mode constant, edge, wrap, reflect or symmetric."""
    refuse("pad", reflect_type=(reflect_type, "even"))
    widths, values = (np.broadcast_to(each, (arr.ndim, 2)).tolist() for each in (pad_width, constant_values))
    if mode != "constant" or np.ndim(constant_values) == 0:
        return _arrays.padded(arr, widths, mode, constant_values)
    for axis, ((low, high), (first, last)) in enumerate(zip(widths, values)):
        for pair, value in (((low, 0), first), ((0, high), last)):
            arr = _arrays.padded(arr, [pair if each == axis else (0, 0) for each in range(arr.ndim)], mode, value)
    return arr


def _meshgrid(*xi: Core, sparse: bool = False, indexing: str = "xy") -> Any:
    """A grid of coordinates for each vector."""
    refuse("meshgrid", sparse=(sparse, False))
    return ROWS["meshgrid"](*map(paddle.flatten, xi), indexing=indexing)


def _where(condition: Any, x: Any = None, y: Any = None) -> Core:
    """`x` where `condition` holds, and `y` elsewhere."""
    if x is None or y is None:
        raise ValueError("where: give both x and y.")
    x = x if isinstance(x, Core) or isinstance(y, Core) else array(x)
    return ROWS["where"](as_core(condition, dtypes.bool_), x, y)


def _rollaxis(x: Core, axis: int, start: int = 0) -> Core:
    """`x` with `axis` moved to just before `start`."""
    axis, start = check_axis("rollaxis", axis, x.ndim), start + x.ndim * (start < 0)
    return paddle.moveaxis(x, axis, start - (axis < start))


def _constant(value: int) -> Function:
    return lambda shape, dtype=dtypes.float32: fill(_type(dtype), shape, value)


def _constant_like(value: int) -> Function:
    return lambda a, dtype=None, shape=None: _full_like(a, value, dtype, shape)


_SAME_AS_OPERATORS = """
hstack vstack dstack column_stack hsplit vsplit dsplit moveaxis ravel fliplr flipud broadcast_to squeeze expand_dims
argwhere rot90 rand randn
"""


def _unravel_index(indices: Any, shape: Any, order: str = "C") -> list[Core]:
    """For places in a flat array, their index along each axis of `shape`."""
    check_choice("unravel_index", "order", order, ("C", "F"))
    flat, sizes = array(indices), (shape,) if isinstance(shape, int) else tuple(shape)
    inside = checked("unravel_index: index", flat, math.prod(sizes)).astype(flat.dtype)
    strides = [math.prod(sizes[axis + 1 :] if order == "C" else sizes[:axis]) for axis in range(len(sizes))]
    return [inside // stride % size for stride, size in zip(strides, sizes)]


TABLE: dict[str, Function] = {
    **{name: ROWS[name] for name in _SAME_AS_OPERATORS.split()},
    "array asarray copy": array,
    "asfarray": lambda a, dtype=dtypes.float32: array(a, dtype),
    "arange": _arange,
    "linspace": _linspace,
    "logspace": lambda start, stop, num=50, endpoint=True, base=10.0, dtype=None, axis=0: array(
        base ** _linspace(start, stop, num, endpoint, False, dtypes.float64, axis), dtype or dtypes.float32),
    "zeros empty": _constant(0),
    "ones": _constant(1),
    "zeros_like empty_like": _constant_like(0),
    "ones_like": _constant_like(1),
    "full": _full,
    "full_like": _full_like,
    "eye": _eye,
    "identity": lambda n, dtype=dtypes.float32: _eye(n, dtype=dtype),
    "tri": lambda N, M=None, k=0, dtype=dtypes.float32: as_core(np.tri(N, M, k), _type(dtype)),
    "tril": lambda m, k=0: paddle.tril(array(m), k),
    "triu": lambda m, k=0: paddle.triu(array(m), k),
    "tril_indices": lambda n, k=0, m=None: [array(each.tolist(), int) for each in np.tril_indices(n, k, m)],
    "triu_indices": lambda n, k=0, m=None: [array(each.tolist(), int) for each in np.triu_indices(n, k, m)],
    "indices": lambda dimensions, dtype=dtypes.int32: as_core(np.indices(dimensions), _type(dtype)),
    "diag": lambda v, k=0: paddle.diag(v, k),
    "diagflat": lambda v, k=0: paddle.diagflat(v, k),
    "diagonal": lambda a, offset=0, axis1=0, axis2=1: paddle.diagonal(a, offset, axis1, axis2),
    "meshgrid": _meshgrid,
    "randint": lambda minval, maxval=None, shape=None, dtype=dtypes.int32: ROWS["randint"](
        *((0, minval) if maxval is None else (minval, maxval)), 1 if shape is None else shape, dtype=_type(dtype)),
    "reshape": lambda x, new_shape: _arrays.reshape(x, new_shape),
    "transpose": lambda a, axes=None: _methods._permute(a, axes),
    "swapaxes": lambda x, axis1, axis2: paddle.swapaxes(x, axis1, axis2),
    "rollaxis": _rollaxis,
    "atleast_1d": lambda *arys: paddle.atleast_1d(*arys),
    "atleast_2d": lambda *arys: paddle.atleast_2d(*arys),
    "atleast_3d": lambda *arys: paddle.atleast_3d(*arys),
    "broadcast_arrays": lambda *args: paddle.broadcast_tensors(args),
    "concatenate": _concatenate,
    "append": lambda arr, values, axis=None: _concatenate([arr, array(values)], axis),
    "stack": lambda arrays, axis=0: _arrays.stack(arrays, axis),
    "split": _split,
    "array_split": lambda x, indices_or_sections, axis=0: paddle.tensor_split(x, indices_or_sections, axis),
    "tile": lambda a, reps: paddle.tile(a, (reps,) if isinstance(reps, int) else reps),
    "repeat": _arrays.repeat,
    "flip": lambda m, axis=None: paddle.flip(m, list(range(m.ndim)) if axis is None else axis),
    "roll": lambda a, shift, axis=None: paddle.roll(a, shift, axis),
    "pad": _pad,
    "where": _where,
    "take": _methods.take,
    "take_along_axis": lambda arr, indices, axis: _indexing.gather(paddle.flatten(arr), indices, 0) if axis is None
    else paddle.take_along_axis(arr, indices, axis),
    "unique": lambda x, return_inverse=False: ROWS["unique"](paddle.flatten(x))[slice(2) if return_inverse else 0],
    "searchsorted": lambda a, v, side="left", sorter=None: ROWS["searchsorted"](
        a, v, out_int32=True, side=side, sorter=sorter),
    "unravel_index": _unravel_index,
    "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
    "isscalar": lambda element: isinstance(element, int | float | str),
}  # fmt: skip
