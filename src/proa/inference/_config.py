"""Which model a predictor runs. Most of Paddle's settings choose among engines, and proa has one."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable
from typing import Any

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
"""
_NEVER_IN_USE = "use_gpu use_xpu mkldnn_enabled onednn_enabled tensorrt_engine_enabled onnxruntime_enabled"
_LOWERING = "enable_mkldnn_bfloat16 enable_onednn_bfloat16 enable_mkldnn_int8 enable_onednn_int8"


class Config:
    """Names a saved model: by its folder, by its folder and prefix, or by its graph's and its parameters' files.

    A name that ends in `.pdmodel`, `.json` or `.pdiparams` stands for the one file that proa saves under that prefix.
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
_add(_NEVER_IN_USE, "False: proa does not use it.", lambda _: False)
_add(_LOWERING, "Refused: a model runs in the dtypes it was saved with.", _check_precision)
