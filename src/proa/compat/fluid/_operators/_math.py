"""Arithmetic, activations, reductions and products."""

from __future__ import annotations

import functools
from typing import Any

from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers import _activations, _elementwise, _reductions

_RENAMED = {"softshrink": "lambda:alpha", "pow": "FactorTensor:factor"}

for _name in sorted({*_activations.__all__} - {"softmax", "softplus", "mish"}):
    rule(_name, getattr(layers, _name), f"X:x {_RENAMED.get(_name, '')}")
rule("softmax", layers.softmax, "X:input", ignored="data_format")
for _name in _elementwise._ARITHMETIC:
    rule(f"elementwise_{_name}", getattr(layers, f"elementwise_{_name}"), "X:x Y:y")
for _name in (*_elementwise._COMPARISONS, *_elementwise._LOGIC, "less_than"):
    rule(_name, getattr(layers, _name), "X:x Y:y", ignored="axis")
for _name in ("logical_not", "mean"):
    rule(_name, getattr(layers, _name))
rule("scale", layers.scale, "X:x ScaleTensor:scale")
rule("sum", layers.sums, "X*:input")
rule("mul", layers.mul, "X:x Y:y")
rule("matmul", layers.matmul, "X:x Y:y transpose_X:transpose_x transpose_Y:transpose_y")
rule("top_k", layers.topk, "X:input K:k", "Out Indices")
rule("argsort", layers.argsort, "X:input", "Out Indices")
rule("cos_sim", layers.cos_sim, "")
rule("norm", layers.l2_normalize)
rule("clip_by_norm", layers.clip_by_norm)
rule("clip", layers.clip, "X:x Min:min Max:max")
rule("increment", lambda X, step=1.0: layers.increment(X, step, False), "")


def _reduce(
    function: Any, X: Any, dim: Any = (0,), keep_dim: bool = False, reduce_all: bool = False, dtype: Any = None
) -> Any:
    if dtype or (function is layers.reduce_sum and X.dtype.name == "bool"):
        X = layers.cast(X, dtype or "int64")
    return function(X, None if reduce_all else dim, keep_dim)


for _name in _reductions._KINDS:
    rule(
        f"reduce_{_name}",
        functools.partial(_reduce, getattr(layers, f"reduce_{_name}")),
        "out_dtype:dtype",
        ignored="in_dtype",
    )
