"""Names that Paddle programs take from `paddle.framework`."""

from proa.base import core
from proa.device._mode import in_dynamic_mode
from proa.nn._parameter import ParamAttr
from proa.tensor import get_default_dtype, set_default_dtype

__all__ = ["core", "in_dynamic_mode", "ParamAttr", "get_default_dtype", "set_default_dtype"]
