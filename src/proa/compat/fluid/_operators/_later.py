"""Operators that Paddle 2 added or extended, on the functions of its API."""

from __future__ import annotations

from typing import Any

from proa import linalg, tensor
from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers._support import integers
from proa.nn import functional


def _extreme(function: Any) -> Any:
    def index(X: Any, axis: Any = 0, keepdims: bool = False, flatten: bool = False, dtype: Any = None) -> Any:
        found = function(X, None if flatten else integers(axis)[0], keepdims, dtype or "int64")
        return found if found.ndim else tensor.reshape(found, [1])

    return index


def _cumsum(X: Any, axis: Any = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False) -> Any:
    return layers.cumsum(tensor.flatten(X) if flatten else X, -1 if flatten else integers(axis)[0], exclusive, reverse)


def _gather(X: Any, Index: Any, axis: Any = 0) -> Any:
    (axis,) = integers(axis)
    return layers.gather(X, Index) if axis == 0 and Index.ndim else tensor.gather(X, Index, axis)


def _p_norm(X: Any, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False) -> Any:
    return linalg.vector_norm(X, porder, None if asvector else axis, keepdim)


def _expand_as(X: Any, target_shape: Any = (), Y: Any = None) -> Any:
    return tensor.expand(X, target_shape) if Y is None else tensor.expand_as(X, Y)


for _name in ("argmax", "argmin"):
    rule(f"arg_{_name[3:]}", _extreme(getattr(tensor, _name)), "")
for _name in ("tan", "sinh", "cosh", "log2", "log10", "log1p", "expm1", "bitwise_not"):
    rule(_name, getattr(tensor, _name))
for _name in ("isnan", "isinf", "isfinite"):
    rule(f"{_name}_v2", getattr(tensor, _name))
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor", "bmm", "remainder"):
    rule(_name, getattr(tensor, _name), "X:x Y:y", ignored="axis")
for _name in ("silu", "softplus", "celu", "log_softmax"):
    rule(_name, getattr(functional, _name))
rule("mish", layers.mish)
rule("cumsum", _cumsum, "")
rule("gather", _gather, "Axis:axis", ignored="overwrite")
rule("p_norm", _p_norm, "", ignored="epsilon")
rule("matmul_v2", tensor.matmul, "X:x Y:y trans_x:transpose_x trans_y:transpose_y")
rule("flatten_contiguous_range", tensor.flatten)
rule("top_k_v2", tensor.topk, "X:x K:k", "Out Indices")
rule("where", tensor.where, "Condition:condition X:x Y:y")
rule("masked_select", tensor.masked_select, "X:x Mask:mask", "Y")
rule("index_select", lambda X, Index, dim=0: tensor.index_select(X, Index, dim), "")
rule("index_sample", tensor.index_sample, "X:x Index:index")
rule("take_along_axis", lambda Input, Index, Axis: tensor.take_along_axis(Input, Index, Axis, False), "", "Result")
rule("expand_v2", lambda X, shape: tensor.expand(X, integers(shape)), "Shape:shape expand_shapes_tensor*:shape")
rule("expand_as_v2", _expand_as, "")
rule(
    "tile",
    lambda X, times: tensor.tile(X, integers(times)),
    "repeat_times:times RepeatTimes:times repeat_times_tensor*:times",
)
rule("tril_triu", lambda X, diagonal=0, lower=True: (tensor.tril if lower else tensor.triu)(X, diagonal), "")
rule("flip", lambda X, axis: tensor.flip(X, axis), "dims:axis")
rule("roll", lambda X, shifts, axis=(): tensor.roll(X, integers(shifts), axis or None), "ShiftsTensor:shifts dims:axis")
rule("meshgrid", lambda X: tensor.meshgrid(*X), "X*:X", "Out*")
rule("unbind", tensor.unbind, "X:input", "Out*")
rule("einsum", lambda operands, equation: tensor.einsum(equation, *operands), "Operands*:operands")
rule("fill_any_like", lambda X, value=0.0, dtype=None: tensor.full_like(X, value, dtype), "")
