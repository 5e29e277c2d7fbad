"""Accumulation of gradients. The original's other ways to change a model for speed are not built."""

from __future__ import annotations

from typing import Any

from proa._lib.paths import provide
from proa._lib.unsupported import unsupported
from proa.compat.mindspore import dtype, nn, ops
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor

_ABSENT = ["AutoBoost", "LessBN", "GradientFreeze", "FreezeOpt", "freeze_cell", "AdaSum", "DimReduce"]
globals().update(
    {name: unsupported(f"mindspore.boost.{name}", "it changes the model. Leave it out.") for name in _ABSENT}
)

__all__ = ["GradientAccumulation", "BoostTrainOneStepCell", "BoostTrainOneStepWithLossScaleCell", *_ABSENT]

gradient_accumulation_op = ops.MultitypeFuncGraph("gradient_accumulation_op")
gradient_accumulation_op.register("Int", "Tensor", "Tensor")(lambda n, total, grad: ops.assign_add(total, grad / n))
gradient_clear_op = ops.MultitypeFuncGraph("gradient_clear_op")
gradient_clear_op.register("Tensor")(lambda total: ops.assign(total, 0))


class GradientAccumulation(nn.Cell):
    """Takes the loss and the gradients, and steps `optimizer` with the mean of every `max_accumulation_step`."""

    def __init__(self, max_accumulation_step: int, optimizer: Any) -> None:
        super().__init__()
        self._max_accumulation_step, self.optimizer, self.weights = (
            max_accumulation_step,
            optimizer,
            optimizer.parameters,
        )
        self.hyper_map, self._grad_accumulation = ops.HyperMap(), self.weights.clone("grad_accumulation", "zeros")
        self._accumulation_step = Parameter(Tensor(0, dtype.int32), "accumulation_step")

    def construct(self, loss: Any, grads: Any) -> Any:
        for total, grad in zip(self._grad_accumulation, grads, strict=True):
            gradient_accumulation_op(self._max_accumulation_step, total, grad)
        if ops.assign_add(self._accumulation_step, 1) >= self._max_accumulation_step:
            self.optimizer(self._grad_accumulation)
            self.hyper_map(gradient_clear_op, (self._accumulation_step, *self._grad_accumulation))
        return loss


class BoostTrainOneStepCell(nn.TrainOneStepCell):
    """`nn.TrainOneStepCell`."""

    use_grad_accumulation = freeze = enable_dim_reduce = enable_adasum = False


class BoostTrainOneStepWithLossScaleCell(nn.TrainOneStepWithLossScaleCell, BoostTrainOneStepCell):
    """`nn.TrainOneStepWithLossScaleCell`."""


provide(__name__, {"grad_accumulation boost_cell_wrapper": __name__})
__path__: list[str] = []  # so that those can be imported
