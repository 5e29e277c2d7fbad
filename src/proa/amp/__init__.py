"""Training in mixed precision: 16-bit floats where they are safe, and float32 elsewhere."""

from proa.amp._auto_cast import (
    auto_cast,
    get_autocast_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from proa.amp._decorate import decorate
from proa.amp._scaler import AmpScaler, GradScaler

amp_guard, amp_decorate = auto_cast, decorate

__all__ = [
    "auto_cast", "decorate", "GradScaler", "AmpScaler", "is_float16_supported", "is_bfloat16_supported",
    "is_autocast_enabled", "get_autocast_dtype", "amp_guard", "amp_decorate",
]  # fmt: skip
