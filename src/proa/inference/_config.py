"""Which model a predictor runs. Most of Paddle's settings choose among engines, and proa has one."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from proa._engine.backends.cpu import host
from proa._lib.places import CustomPlace, resolve

PrecisionType = enum.Enum("PrecisionType", "Float32 Int8 Half Bfloat16", start=0)
PrecisionType.__doc__ = (
    "The precision that an engine may lower a model to. Only `Float32`, which lowers nothing, is taken."
)

# These tune engines, passes, logs and threads, and none can change a result.
_WITHOUT_EFFECT = """
    enable_mkldnn disable_mkldnn enable_onednn disable_onednn set_mkldnn_cache_capacity set_onednn_cache_capacity
    set_mkldnn_op set_onednn_op disable_mkldnn_fc_passes disable_onednn_fc_passes set_cpu_math_library_num_threads
    enable_memory_optim switch_ir_optim switch_ir_debug switch_use_feed_fetch_ops switch_specify_input_names
    delete_pass disable_glog_info enable_profile enable_new_ir enable_new_executor enable_cinn set_optimization_level
    set_optim_cache_dir enable_onnxruntime disable_onnxruntime enable_ort_optimization set_trt_dynamic_shape_info
    enable_tuned_tensorrt_dynamic_shape enable_tensorrt_memory_optim exp_disable_tensorrt_ops disable_gpu
    collect_shape_range_info enable_custom_passes enable_openvino_engine enable_save_optim_model enable_lite_engine
    enable_tensorrt_dla enable_tensorrt_inspector enable_tensorrt_varseqlen exp_disable_mixed_precision_ops
    exp_enable_mixed_precision_ops exp_disable_tensorrt_dynamic_shape_ops exp_disable_tensorrt_subgraph
    exp_enable_use_cutlass mark_trt_engine_outputs set_bfloat16_op set_tensorrt_optimization_level set_xpu_config
    set_xpu_device_id use_optimized_model
"""
_NEVER_IN_USE = """
    use_gpu use_xpu mkldnn_enabled onednn_enabled mkldnn_int8_enabled onednn_int8_enabled tensorrt_engine_enabled
    onnxruntime_enabled openvino_engine_enabled lite_engine_enabled tensorrt_dla_enabled tensorrt_dynamic_shape_enabled
    tuned_tensorrt_dynamic_shape shape_range_info_collected model_from_memory use_feed_fetch_ops_enabled
"""
_LOWERING = "enable_mkldnn_bfloat16 enable_onednn_bfloat16 enable_mkldnn_int8 enable_onednn_int8"


class Config:
    """Names a saved model: by its folder, by its folder and prefix, or by its graph's and its parameters' files.

    If there is no graph of that name, `.pdmodel` and `.json` stand for each other.
    """

    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, model_dir: Any = "", params_file: Any = "", *, prog_file: Any = "") -> None:
        if isinstance(model_dir, Config):
            vars(self).update(vars(model_dir))
        else:
            self.set_model(prog_file or model_dir, params_file)

    def set_model(self, model_dir: Any, params_file: Any = "") -> None:
        """Name the model, as the constructor does."""
        first, second = os.fsdecode(model_dir), os.fsdecode(params_file)
        if second and os.path.isdir(first):
            first, second = (os.path.join(first, second) + suffix for suffix in (".json", ".pdiparams"))
        self._folder, self._graph, self._params = ("", first, second) if second else (first, "", "")

    def set_prog_file(self, path: Any) -> None:
        """Name the graph's file."""
        self._folder, self._graph = "", os.fspath(path)

    def set_params_file(self, path: Any) -> None:
        """Name the parameters' file."""
        self._params = os.fspath(path)

    def model_dir(self) -> str:
        """The folder, if the model was named by that alone."""
        return self._folder

    def prog_file(self) -> str:
        """The name given for the graph's file."""
        return self._graph

    def params_file(self) -> str:
        """The name given for the parameters' file."""
        return self._params

    def cpu_math_library_num_threads(self) -> int:
        """The threads that proa computes on, which `PROA_THREADS` sets."""
        return int(host.thread_count())

    def pass_builder(self) -> Any:
        """Paddle's passes, of which proa has none."""
        idle = dict.fromkeys(("append_pass", "insert_pass", "delete_pass", "set_passes", "turn_on_debug"), _nothing)
        return SimpleNamespace(all_passes=list, **idle)

    def summary(self) -> str:
        """The settings, as text."""
        return f"model: {self._folder or self._graph}\ndevice: cpu"

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: Any = PrecisionType.Float32
    ) -> None:
        """Ask for a GPU, as `set_device` does."""
        self.enable_custom_device("gpu", device_id, precision_mode)

    def enable_custom_device(
        self, device_type: str, device_id: int = 0, precision_mode: Any = PrecisionType.Float32
    ) -> None:
        """Ask for another device, as `set_device` does."""
        _check_precision(precision_mode)
        resolve("Config", CustomPlace(device_type, device_id))

    def enable_xpu(self, *settings: Any, **more: Any) -> None:
        """Ask for an XPU, as `set_device` does."""
        self.enable_custom_device("xpu")

    def enable_tensorrt_engine(
        self, workspace_size: int = 1 << 30, max_batch_size: int = 1, min_subgraph_size: int = 3,
        precision_mode: Any = PrecisionType.Float32, use_static: bool = False, use_calib_mode: bool = True,
        use_cuda_graph: bool = False,
    ) -> None:  # fmt: skip
        """Accepted without effect at full precision."""
        _check_precision(precision_mode)


def _nothing(*_: Any) -> None:
    pass


def _check_precision(precision: Any) -> None:
    if precision is not PrecisionType.Float32:
        raise NotImplementedError(
            f"Config: {precision} is not supported; a model runs in the dtypes it was saved with."
        )


def _add(names: str, doc: str, answer: Callable[[str], Any]) -> None:
    def method_for(name: str) -> Callable[..., Any]:
        def method(self: Config, *args: Any, **kwargs: Any) -> Any:
            return answer(name)

        method.__name__, method.__qualname__, method.__doc__ = name, f"Config.{name}", doc
        return method

    for name in names.split():
        setattr(Config, name, method_for(name))


_add(_WITHOUT_EFFECT, "Accepted without effect.", lambda _: None)
_add("ir_optim new_ir_enabled glog_info_disabled", "True, whatever was asked.", lambda _: True)
_add(_NEVER_IN_USE, "False: proa does not use it.", lambda _: False)
_add(_LOWERING, "Refused: a model runs in the dtypes it was saved with.", _check_precision)
