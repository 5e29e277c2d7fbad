"""Making tensors, and moving their elements."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._core.checks import check_axis
from proa._core.primitives import elementwise as e
from proa._core.primitives.lookup import checked, take
from proa._core.primitives.movement import positions, reshaped
from proa._core.tensor import Tensor as Core
from proa._core.tensor import filled
from proa._core.views import alias
from proa._ir import dtypes
from proa._ir.spec import Spec
from proa.compat.mindspore._tensor import Tensor, as_core, core_dtype, shell
from proa.compat.mindspore.ops._table import define
from proa.tensor._arguments import ints

__all__: list[str] = []


def _reshape(input: Core, shape: Any) -> Core:
    """The same elements in `shape`, where one size may be -1."""
    sizes = ints("reshape", shape)
    return reshaped(input, sizes) if 0 in sizes and not input.size else _reshape_without_zeros(input, sizes)


def _reshape_without_zeros(x: Core, sizes: tuple[int, ...]) -> Core:
    if 0 in sizes:  # which Paddle would take for "as it was"
        raise ValueError(f"reshape: a tensor of shape {tuple(x.shape)} does not fit in {sizes}.")
    return paddle.reshape(x, sizes)


def _fill(type: Any, shape: Any, value: Any) -> Core:
    """A tensor of `shape` with `value` everywhere."""
    dtype, sizes = core_dtype(type or dtypes.float32), ints("fill", shape)
    if isinstance(value, Core):
        return paddle.broadcast_to(reshaped(e.astype(value, dtype), ()), sizes) if sizes else e.astype(value, dtype)
    return filled(Spec(sizes, dtype), value)


def _one_hot(indices: Core, depth: Any, on_value: Any = 1, off_value: Any = 0, *, axis: int = -1) -> Core:
    """`on_value` where the new `axis` is at the index, and `off_value` elsewhere, which for -1 is everywhere."""
    axis, shape, on = check_axis("one_hot", axis, indices.ndim + 1), indices.shape, as_core(on_value)
    index = reshaped(indices, [*shape[:axis], 1, *shape[axis:]])
    shape.insert(axis, int(depth))
    return e.where(positions(shape, axis) == index, on, as_core(off_value, on.dtype))


def _gather(input_params: Core, input_indices: Any, axis: Any) -> Core:
    """The slices along `axis` at the indices, whose shape replaces that axis."""
    axis = check_axis("gather", axis, input_params.ndim)
    index = checked("gather: index", as_core(input_indices), input_params.shape[axis], from_end=True)
    return take(input_params, index, axis=axis)


def _select(condition: Core, input: Any, other: Any) -> Core:
    """`input` where `condition` holds, and `other` elsewhere."""
    return paddle.where(condition, input, other)


def _cast(input: Any, dtype: Any) -> Tensor:
    """`input` in `dtype`."""
    if isinstance(input, Tensor) and type(input) is not Tensor:  # a parameter, which must not change with the result
        return shell(alias(as_core(input._stored(), dtype)))
    return shell(as_core(input, dtype))


def _to_tensor(input_x: Any, dtype: Any = dtypes.float32) -> Core:
    """A number or a tuple as a tensor."""
    return as_core(input_x, dtype)


define(globals(), {
    "Reshape reshape": _reshape,
    "Transpose transpose": lambda input, input_perm: paddle.transpose(input, input_perm),
    "ExpandDims expand_dims": lambda input_x, axis: paddle.unsqueeze(input_x, axis),
    "Concat": lambda tensors, *, axis=0: paddle.concat(tensors, axis),
    "concat cat": lambda tensors, axis=0: paddle.concat(tensors, axis),
    "Stack Pack": lambda tensors, *, axis=0: paddle.stack(tensors, axis),
    "stack": lambda tensors, axis=0: paddle.stack(tensors, axis),
    "Tile tile": lambda input, dims: paddle.tile(input, dims),
    "Flatten": lambda input_x: paddle.flatten(input_x, 1) if input_x.ndim > 1 else reshaped(input_x, [input_x.size, 1]),
    "Fill fill": _fill,
    "Zeros zeros": lambda size, dtype=None: _fill(dtype, size, 0),
    "Ones ones": lambda shape, dtype=None: _fill(dtype, shape, 1),
    "ZerosLike zeros_like": lambda input, dtype=None: _fill(dtype or input.dtype, input.shape, 0),
    "OnesLike ones_like": lambda input, dtype=None: _fill(dtype or input.dtype, input.shape, 1),
    "OneHot one_hot": _one_hot,
    "GatherV2": _gather,
    "Select select": _select,
    "Identity identity": lambda x: alias(x),
    "ScalarToTensor scalar_to_tensor ScalarToArray scalar_to_array": _to_tensor,
    "TupleToArray tuple_to_array": lambda input_x: as_core(input_x, dtypes.int32 if type(input_x[0]) is int else None),
})  # fmt: skip
define(globals(), {
    "Cast cast": _cast,
    "Shape shape": lambda input_x: input_x.shape,
    "DType dtype": lambda input_x: input_x.dtype,
    "Rank rank": lambda input_x: input_x.ndim,
    "Size size": lambda input_x: input_x.size,
    "make_range": lambda *bounds: tuple(range(*bounds)),
}, is_translated=False)  # fmt: skip
