"""Second import paths, and Paddle's internal names that published code uses."""

import importlib

import numpy as np
import pytest

import proa as paddle
from proa import nn, utils


@pytest.mark.parametrize(
    ("module", "name", "same"),
    [
        ("io.dataloader.batch_sampler", "BatchSampler", paddle.io.BatchSampler),
        ("jit.api", "to_static", paddle.jit.to_static),
        ("hapi.callbacks", "Callback", paddle.callbacks.Callback),
        ("metric.metrics", "Auc", paddle.metric.Auc),
        ("base.framework", "EagerParamBase", nn.Parameter),
        ("base.param_attr", "ParamAttr", paddle.ParamAttr),
        ("base.dygraph.base", "no_grad", paddle.no_grad),
        ("framework.io", "load", paddle.load),
        ("utils.layers_utils", "flatten", utils.flatten),
    ],
)
def test_deep_paths(module, name, same):
    assert getattr(importlib.import_module(f"proa.{module}"), name) is same


def test_every_top_level_name_loads():
    assert [name for name in paddle.__all__ if not hasattr(paddle, name)] == []


def test_base():
    base = paddle.base
    assert isinstance(paddle.int64, base.core.VarDesc.VarType) and base.core.DataType.FLOAT16 is paddle.float16
    assert [base.data_feeder.convert_dtype(d) for d in (np.int32, paddle.bfloat16)] == ["int32", "uint16"]
    x = paddle.ones([1])
    with paddle.pir_utils.IrGuard():
        with pytest.raises(TypeError, match="got float32"):
            base.data_feeder.check_variable_and_dtype(x, "x", ["int64"], "op")
        with base.dygraph.guard():
            assert base.framework.dygraph_only(paddle.in_dynamic_mode)()
        with pytest.raises(RuntimeError, match="only in dynamic mode"):
            base.framework.dygraph_only(len)([])


@pytest.mark.parametrize("settings", [(0, True), ("axis", 0, "descending", True)])
def test_the_sorting_operator(settings):
    values, order = paddle._C_ops.argsort(paddle.to_tensor([[1.0], [3.0], [2.0]]), *settings)
    assert (values.tolist(), order.tolist()) == ([[3], [2], [1]], [[1], [2], [0]])
