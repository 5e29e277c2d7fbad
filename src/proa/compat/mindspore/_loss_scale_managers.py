"""Descriptions of how a loss is scaled, from which training cells are built."""

from __future__ import annotations

from typing import Any

from proa.compat.mindspore.nn.wrap._loss_scale import DynamicLossScaleUpdateCell, FixedLossScaleUpdateCell

__all__ = ["LossScaleManager", "FixedLossScaleManager", "DynamicLossScaleManager"]


class LossScaleManager:
    """The base of the managers."""

    loss_scale: float = 1.0
    _drops_overflow = True

    def get_loss_scale(self) -> float:
        """The scale."""
        return self.loss_scale

    def get_drop_overflow_update(self) -> bool:
        """Whether a step that overflows is skipped."""
        return self._drops_overflow

    def update_loss_scale(self, overflow: Any) -> None:
        """Take note of whether a step overflowed."""

    def get_update_cell(self) -> Any:
        """The cell that changes the scale within a step, if steps may be skipped."""
        return None


class FixedLossScaleManager(LossScaleManager):
    """One scale. Without `drop_overflow_update`, the optimizer must be given the same `loss_scale`."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        if loss_scale < 1:
            raise ValueError(f"FixedLossScaleManager: loss_scale must be at least 1, got {loss_scale}.")
        self.loss_scale, self._drops_overflow = loss_scale, drop_overflow_update

    def get_update_cell(self) -> Any:
        return FixedLossScaleUpdateCell(self.loss_scale) if self._drops_overflow else None


class DynamicLossScaleManager(LossScaleManager):
    """Divides the scale by `scale_factor` on overflow, down to 1, and multiplies it after `scale_window` good steps."""

    def __init__(self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000) -> None:
        if init_loss_scale < 1 or scale_factor <= 0 or scale_window < 1:
            raise ValueError(
                "DynamicLossScaleManager: init_loss_scale and scale_window must be at least 1, and scale_factor "
                f"positive; got {init_loss_scale}, {scale_window} and {scale_factor}."
            )
        self.loss_scale, self.scale_factor, self.scale_window = init_loss_scale, scale_factor, scale_window
        self.cur_iter, self.last_overflow_iter = 1, 0

    def update_loss_scale(self, overflow: Any) -> None:
        if overflow:
            self.loss_scale, self.last_overflow_iter = max(self.loss_scale / self.scale_factor, 1), self.cur_iter
        elif (self.cur_iter - self.last_overflow_iter) % self.scale_window == 0:
            self.loss_scale *= self.scale_factor
        self.cur_iter += 1

    def get_update_cell(self) -> Any:
        return DynamicLossScaleUpdateCell(self.loss_scale, self.scale_factor, self.scale_window)
