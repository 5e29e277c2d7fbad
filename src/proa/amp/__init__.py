"""Training in mixed precision: 16-bit floats where they are safe, and float32 elsewhere."""

from proa._lib.paths import provide
from proa.amp import debugging
from proa.amp._auto_cast import (
    auto_cast,
    autocast,
    get_autocast_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from proa.amp._decorate import decorate
from proa.amp._scaler import AmpScaler, GradScaler

amp_guard, amp_decorate = auto_cast, decorate
get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype

__all__ = [
    "auto_cast", "decorate", "GradScaler", "AmpScaler", "is_float16_supported", "is_bfloat16_supported",
    "is_autocast_enabled", "get_autocast_dtype", "amp_guard", "amp_decorate", "autocast", "get_autocast_cpu_dtype",
    "get_autocast_gpu_dtype", "debugging",
]  # fmt: skip

provide(__name__, {"auto_cast grad_scaler": f"{__name__} {__name__}._auto_cast"})
