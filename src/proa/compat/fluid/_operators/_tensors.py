"""Making and moving elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers import _indexing

_SHAPE = "ShapeTensor:shape ShapeTensorList*:shape"
_KINDS = ("", "bool_", "int32_", "int64_", "fp32_", "fp64_")


def _fill(shape: Any = (1,), dtype: Any = "float32", value: Any = 0.0, str_value: str = "") -> Any:
    return layers.fill_constant(shape, dtype, float(str_value) if str_value and isinstance(value, float) else value)


def _slice(Input: Any, axes: Any, starts: Any, ends: Any, decrease_axis: Any = ()) -> Any:
    part = layers.slice(Input, axes, starts, ends)
    return layers.squeeze(part, decrease_axis) if decrease_axis else part


def _strided_slice(Input: Any, axes: Any, starts: Any, ends: Any, strides: Any, decrease_axis: Any = ()) -> Any:
    part = layers.strided_slice(Input, axes, starts, ends, strides)
    return layers.squeeze(part, decrease_axis) if decrease_axis else part


def _constant(shape: Any, dtype: Any, **kinds: Any) -> Any:
    values: Any = next((values for values in kinds.values() if len(values)), [])
    return layers.assign(np.array(values, dtype.numpy).reshape(shape))


rule("fill_constant", _fill, f"{_SHAPE} ValueTensor:value")
rule("uniform_random", layers.uniform_random, _SHAPE, ignored="diag_val")
rule("gaussian_random", layers.gaussian_random, _SHAPE)
for _name in ("fill_constant", "uniform_random", "gaussian_random"):
    rule(f"{_name}_batch_size_like", getattr(layers, f"{_name}_batch_size_like"), "Input:input", ignored="str_value")
rule("fill_zeros_like", layers.zeros_like)
rule("assign share_data", layers.assign, "X:input")
rule("cast", layers.cast, "X:x out_dtype:dtype", ignored="in_dtype")
rule("shape", layers.shape, "Input:input")
rule("reshape reshape2", layers.reshape, "X:x Shape:actual_shape ShapeTensor*:shape")
rule("transpose transpose2", layers.transpose, "X:x axis:perm", ignored="data_format")
rule("squeeze squeeze2", layers.squeeze, "X:input")
rule("unsqueeze unsqueeze2", layers.unsqueeze, "X:input AxesTensor:axes AxesTensorList*:axes")
rule("flatten flatten2", layers.flatten)
rule("concat", layers.concat, "X*:input AxisTensor:axis")
rule("stack", layers.stack, "X*:x", "Y")
rule("unstack", layers.unstack, "X:x", "Y*")
rule(
    "split", lambda X, axis=0, num=0, sections=(): layers.split(X, num or sections, axis),
    "AxisTensor:axis SectionsTensorList*:sections", "Out*",
)  # fmt: skip
rule("expand", layers.expand, "X:x ExpandTimes:expand_times expand_times_tensor*:expand_times")
rule(
    "slice",
    _slice,
    "StartsTensor:starts EndsTensor:ends StartsTensorList*:starts EndsTensorList*:ends",
    ignored="infer_flags",
)
rule(
    "strided_slice",
    _strided_slice,
    " ".join(f"{n}Tensor:{n.lower()} {n}TensorList*:{n.lower()}" for n in ("Starts", "Ends", "Strides")),
    ignored="infer_flags",
)
rule("assign_value", _constant, " ".join(f"{kind}values:{kind}values" for kind in _KINDS))
rule("range", lambda Start, End, Step: layers.range(Start, End, Step, Start.dtype), "")
rule("linspace", lambda Start, Stop, Num, dtype=None: layers.linspace(Start, Stop, Num, dtype or Start.dtype), "")
rule("size", layers.size, "Input:input")
rule("expand_as", layers.expand_as)
rule("reverse", layers.reverse)
rule("gather_nd", layers.gather_nd, "X:input Index:index")
rule("scatter", layers.scatter, "X:input Ids:index Updates:updates")
rule("scatter_nd_add", layers.scatter_nd_add, "X:ref Index:index Updates:updates")
rule("where_index", layers.where, "Condition:condition")
rule("one_hot", _indexing.one_hot, "X:input depth_tensor:depth", ignored="dtype")
rule("one_hot_v2", _indexing.one_hot_v2, "X:input depth_tensor:depth", ignored="dtype")
