"""Paddle's deployment API, for models that `jit.save` or `static.save_inference_model` wrote."""

from proa.inference._config import Config, PrecisionType
from proa.inference._predictor import (
    DataType,
    PlaceType,
    Predictor,
    PredictorPool,
    Tensor,
    create_predictor,
    get_trt_compile_version,
    get_trt_runtime_version,
    get_version,
)

__all__ = [
    "Config", "create_predictor", "Predictor", "PredictorPool", "Tensor", "PrecisionType", "DataType", "PlaceType",
    "get_version", "get_trt_compile_version", "get_trt_runtime_version",
]  # fmt: skip
