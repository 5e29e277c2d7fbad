"""Arithmetic, reductions and products."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._core.primitives import elementwise as e
from proa._core.tensor import Tensor as Core
from proa._core.views import alias
from proa.compat.mindspore._tensor import BINARY, as_core, promoting
from proa.compat.mindspore.ops._table import define

__all__: list[str] = []


def _reduction(function: Any) -> Any:
    """A reduction's class. With `skip_mode`, no axes mean none, not all."""

    def reduce(x: Core, axis: Any = (), *, keep_dims: bool = False, skip_mode: bool = False) -> Core:
        if skip_mode and isinstance(axis, tuple | list) and not axis:
            return alias(x)
        result = function(x, axis=axis, keepdim=keep_dims)
        return e.astype(result, x.dtype) if x.dtype.is_integer else result

    return reduce


def _product(x: Core, y: Core, *, transpose_a: bool = False, transpose_b: bool = False) -> Core:
    """The product of matrices, or of batches of them."""
    return paddle.matmul(x, y, transpose_a, transpose_b)


def _clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    """A tensor, or each of several, limited to a range."""
    if clip_value_min is None and clip_value_max is None:
        raise ValueError("clip_by_value: give clip_value_min, clip_value_max or both.")
    if isinstance(x, tuple | list):
        return [_clip_by_value(each, clip_value_min, clip_value_max) for each in x]
    for limit, nearer in ((clip_value_min, e.maximum), (clip_value_max, e.minimum)):
        x = x if limit is None else nearer(x, as_core(limit, x.dtype))
    return x


define(globals(), {
    "Add TensorAdd add tensor_add": BINARY["add"],
    "Sub sub subtract tensor_sub": BINARY["sub"],
    "Mul mul multiply tensor_mul": BINARY["mul"],
    "Div RealDiv true_divide tensor_div": BINARY["truediv"],
    "Pow tensor_pow": BINARY["pow"],
    "pow": lambda input, exponent: BINARY["pow"](input, exponent),
    "Equal equal": BINARY["eq"],
    "NotEqual not_equal ne": BINARY["ne"],
    "Less less lt": BINARY["lt"],
    "LessEqual less_equal le": BINARY["le"],
    "Greater greater gt": BINARY["gt"],
    "GreaterEqual greater_equal ge": BINARY["ge"],
    "Maximum maximum": promoting(paddle.maximum),
    "Minimum minimum": promoting(paddle.minimum),
    "LogicalAnd logical_and": paddle.logical_and,
    "LogicalOr logical_or": paddle.logical_or,
    "LogicalNot logical_not": paddle.logical_not,
    "Neg neg": paddle.neg,
    "Abs abs": paddle.abs,
    "Square square": paddle.square,
    "Sqrt sqrt": paddle.sqrt,
    "Rsqrt rsqrt": paddle.rsqrt,
    "Reciprocal reciprocal": paddle.reciprocal,
    "Exp exp": paddle.exp,
    "Log log": paddle.log,
    "Sin sin": paddle.sin,
    "Cos cos": paddle.cos,
    "IsFinite isfinite": paddle.isfinite,
    "AddN addn": lambda x: paddle.add_n(x),
    "ReduceSum": _reduction(paddle.sum),
    "ReduceMean": _reduction(paddle.mean),
    "ReduceMax": _reduction(paddle.amax),
    "ReduceMin": _reduction(paddle.amin),
    "sum": lambda input, dim=None, keepdim=False, *, dtype=None: paddle.sum(input, dim, dtype, keepdim),
    "mean": lambda x, axis=None, keep_dims=False: paddle.mean(x, axis, keep_dims),
    "MatMul BatchMatMul": _product,
    "matmul": BINARY["matmul"],
    "clip_by_value": _clip_by_value,
})  # fmt: skip
