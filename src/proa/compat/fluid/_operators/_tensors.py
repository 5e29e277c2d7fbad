"""Making and moving elements."""

from __future__ import annotations

from typing import Any

from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule

_SHAPE = "ShapeTensor:shape ShapeTensorList*:shape"


def _fill(shape: Any = (1,), dtype: Any = "float32", value: Any = 0.0, str_value: str = "") -> Any:
    return layers.fill_constant(shape, dtype, float(str_value) if str_value and isinstance(value, float) else value)


def _slice(Input: Any, axes: Any, starts: Any, ends: Any, decrease_axis: Any = ()) -> Any:
    part = layers.slice(Input, axes, starts, ends)
    return layers.squeeze(part, decrease_axis) if decrease_axis else part


rule("fill_constant", _fill, f"{_SHAPE} ValueTensor:value")
rule("uniform_random", layers.uniform_random, _SHAPE, ignored="diag_val")
rule("gaussian_random", layers.gaussian_random, _SHAPE)
for _name in ("fill_constant", "uniform_random", "gaussian_random"):
    rule(f"{_name}_batch_size_like", getattr(layers, f"{_name}_batch_size_like"), "Input:input", ignored="str_value")
rule("fill_zeros_like", layers.zeros_like)
rule("assign", layers.assign, "X:input")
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
rule("gather", layers.gather, "X:input Index:index")
