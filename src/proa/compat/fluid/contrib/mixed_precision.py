"""Mixed precision for programs."""

from __future__ import annotations

from typing import Any

from proa._lib import paths
from proa.static import amp
from proa.static.amp import AutoMixedPrecisionLists, OptimizerWithMixedPrecision

__all__ = ["decorate", "AutoMixedPrecisionLists", "OptimizerWithMixedPrecision"]


def decorate(
    optimizer: Any, amp_lists: AutoMixedPrecisionLists | None = None, init_loss_scaling: float = 2.0**15,
    incr_every_n_steps: int = 1000, decr_every_n_nan_or_inf: int = 2, incr_ratio: float = 2.0, decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True,
) -> Any:  # fmt: skip
    """An optimizer whose `minimize` runs products and convolutions in float16, and scales the loss."""
    scaling = init_loss_scaling, incr_every_n_steps, decr_every_n_nan_or_inf, incr_ratio, decr_ratio
    return amp.decorate(optimizer, amp_lists, *scaling, use_dynamic_loss_scaling)


paths.provide(__name__, {"decorator fp16_lists": __name__})
__path__: list[str] = []  # so that those can be imported
