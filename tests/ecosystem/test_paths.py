"""Second import paths, and the small names around the model code."""

import importlib
import json
import pickle
import sys
import types
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from support import backend

import proa as paddle
from proa import nn, profiler, utils
from proa._engine.ir import profile
from proa._lib import paths


def test_views():
    package = types.ModuleType("made_up")
    package.__path__, package.taken = [], len
    with pytest.MonkeyPatch.context() as patch:
        for name in ("made_up", "made_up.a", "made_up.a.b", "made_up.taken"):
            patch.setitem(sys.modules, name, package)
        paths.provide("made_up", {"a a.b taken": "json pickle"})
        view = importlib.import_module("made_up.a.b")
        assert view is package.a.b and package.taken is len
        assert (view.dumps, view.Pickler) == (json.dumps, pickle.Pickler)
        assert {"JSONEncoder", "Pickler"} <= set(view.__all__) <= set(dir(view))
        assert not hasattr(view, "__file__")
        with pytest.raises(AttributeError, match=r"'made_up\.a\.b' has no attribute 'absent'"):
            _ = view.absent
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module("made_up.a.absent")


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


def test_nests():
    pair = namedtuple("pair", "x y")
    nest = OrderedDict(b=pair(1, "text"), a=[2, (3,)])
    assert utils.flatten(nest) == [2, 3, 1, "text"]
    assert utils.map_structure(lambda x, y: x + y, nest, nest) == OrderedDict(b=pair(2, "texttext"), a=[4, (6,)])
    for other in ([1], {"a": [2, 3], "b": (1, 2)}, {"a": [2, (3,)], "c": (1, 2)}):
        with pytest.raises(ValueError, match="These"):
            utils.map_structure(max, nest, other)
    with pytest.raises(ValueError, match="4 leaves, but 1"):
        utils.pack_sequence_as(nest, [1])


@pytest.mark.parametrize(
    ("limits", "error"),
    [(["3.10"], RuntimeError), (["2.0", "2.6.2"], RuntimeError), (["v2"], ValueError), ([2], TypeError)],
)
def test_require_version(limits, error):
    with pytest.raises(error, match=r"--as|min_version"):
        utils.require_version(*limits)


def test_deprecated_and_run_check(capsys):
    with pytest.warns(DeprecationWarning, match=r"since 2\.0\. Use new\."):
        assert utils.deprecated("new", "2.0", level=1)(lambda x: x + 1)(1) == 2
    with pytest.raises(RuntimeError, match="is deprecated"):
        utils.deprecated(level=2)(lambda: 0)()
    utils.run_check()
    assert "works" in capsys.readouterr().out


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


def test_counting_hooks(monkeypatch, capsys):
    counting, layer = paddle.hapi.dynamic_flops, nn.Linear(3, 2)
    for name in ("total_ops", "total_params"):
        layer.register_buffer(name, paddle.zeros([1], "int64"))
    for hook in (counting.register_hooks[nn.Linear], counting.count_parameters, counting.count_io_info):
        layer.register_forward_post_hook(hook)
    layer(paddle.ones([5, 3]))
    found = [buffer.tolist() for buffer in (layer.total_ops, layer.total_params, layer.input_shape, layer.output_shape)]
    assert found == [[30], [8], [5, 3], [5, 2]]
    monkeypatch.setitem(counting.register_hooks, nn.Tanh, lambda m, x, y: m.total_ops.fill_(7))
    assert paddle.flops(nn.Sequential(nn.Linear(3, 2), nn.Tanh()), [5, 3]) == 37
    table = paddle.hapi.static_flops.Table(["Name", "Shape"])
    table.add_row(["fc", [5, 2]])
    table.print_table()
    assert "fc    [5, 2]" in capsys.readouterr().out


def test_hub(tmp_path):
    (tmp_path / "hub_test_models.py").write_text("def tiny(width=1):\n    'Small.'\n    return width")
    (tmp_path / "hubconf.py").write_text("dependencies = ['numpy']\nfrom hub_test_models import tiny\n_own = len")
    assert paddle.hub.list(tmp_path, "local") == ["tiny"]
    assert (paddle.hub.help(tmp_path, "tiny", "local"), paddle.hub.load(tmp_path, "tiny", "local", width=3)) == (
        "Small.",
        3,
    )
    with pytest.raises(RuntimeError, match="no model 'big'"):
        paddle.hub.load(tmp_path, "big", "local")
    with pytest.raises(NotImplementedError, match="source='github'"):
        paddle.hub.list("owner/name")


@pytest.mark.skipif(sys.platform != "linux", reason="the statistics are Linux's")
def test_memory_statistics():
    before = paddle.device.memory_allocated()
    held = b"1" * 2**26
    assert paddle.device.max_memory_allocated() > before + len(held) // 2 < paddle.device.memory_allocated()


def test_streams_and_events():
    device, stream = paddle.device, paddle.device.Stream()
    with device.stream_guard(stream):
        assert device.current_stream() is stream
    assert device.current_stream() is not stream
    with pytest.raises(RuntimeError, match="enable_timing=True"):
        stream.record_event().elapsed_time(stream.record_event())


def test_the_profiler_records_the_chosen_steps(tmp_path, capsys):
    ready, x = profiler.export_chrome_tracing(str(tmp_path)), paddle.to_tensor([1.0, 2.0])
    with backend("cpu"), profiler.Profiler(scheduler=(1, 3), on_trace_ready=ready) as running:
        for step in range(4):
            with profiler.RecordEvent(f"step {step}"):
                x = x.exp()
            running.step(8)
    [trace] = tmp_path.iterdir()
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event["name"] for event in events if event["name"].startswith("step")] == ["step 1", "step 2"]
    assert sum(event.get("cat") == "kernel" for event in events) == 2
    running.summary()
    assert "exp" in capsys.readouterr().out and running.step_info().endswith("samples/s") and profile.active is None
