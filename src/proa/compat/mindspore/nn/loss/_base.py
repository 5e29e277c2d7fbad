"""The base of losses, and those that measure distances."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import abs_, astype, widened
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.ops.losses import reduced
from proa._lib.ops.support import check_choice
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._operators import operator

__all__ = ["LossBase", "MSELoss", "L1Loss"]


class LossBase(Cell):
    """The base of losses. `get_loss` applies the `reduction`: "mean", "sum" or "none"."""

    reduce_mean, reduce_sum, mul = operator("ReduceMean"), operator("ReduceSum"), operator("Mul")

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = reduction or "none"
        check_choice(self.cls_name, "reduction", self.reduction, ("mean", "sum", "none"))
        self.average, self.reduce = reduction != "sum", self.reduction != "none"

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        """All axes of `x`."""
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Any = 1.0) -> Tensor:
        """`x` times `weights`, reduced in float32."""
        wide = astype(x._tensor, dtypes.float32)
        if not isinstance(weights, float) or weights != 1:
            wide = wide * as_core(weights, dtypes.float32)
        return shell(astype(reduced(self.cls_name, wide, self._reduces_by()), x._tensor.dtype))

    def _reduces_by(self) -> str:
        return "none" if not self.reduce else "mean" if self.average else "sum"


_Loss = LossBase


@composite
def _distance(x: Core, y: Core, *, is_squared: bool, reduction: str) -> Core:
    dtype = dtypes.promote(x.dtype, y.dtype)
    dtype = dtype if dtype.is_float else dtypes.float32
    gap = widened(astype(x, dtype)) - widened(astype(y, dtype))
    return astype(reduced("loss", gap * gap if is_squared else abs_(gap), reduction), dtype)


class MSELoss(LossBase):
    """The squared differences. The operands broadcast."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return shell(_distance(logits._tensor, labels._tensor, is_squared=True, reduction=self._reduces_by()))


class L1Loss(LossBase):
    """The absolute differences. The operands broadcast."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return shell(_distance(logits._tensor, labels._tensor, is_squared=False, reduction=self.reduction))
