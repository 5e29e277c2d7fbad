"""Training with a scaled loss. Overflow is decided within the step, so nothing is read back."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives.elementwise import astype, commit, maximum, where, widened
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import scalar, wrap
from proa._engine.ir import dtypes
from proa.compat.mindspore._autograd import Run, overflows
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, as_core, flattened, mapped, shell
from proa.compat.mindspore.communication.management import _peers
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.optim._built_in import apply_gradients
from proa.compat.mindspore.nn.wrap._cells import TrainOneStepCell
from proa.compat.mindspore.ops._composite import MultitypeFuncGraph

__all__ = ["DynamicLossScaleUpdateCell", "FixedLossScaleUpdateCell", "TrainOneStepWithLossScaleCell"]

_grad_scale = MultitypeFuncGraph("grad_scale")
_grad_scale.register("Tensor", "Tensor")(lambda scale, grad: grad * (1 / scale).astype(grad.dtype))


@composite_many
def unscaled(scale: Core, *grads: Core) -> list[Core]:
    """The gradients divided by `scale`."""
    return [astype(widened(grad) * (1 / reshaped(scale, ())), grad.dtype) for grad in grads]


@composite_many
def _next_scale(scale: Core, overflow: Core, now: Core, last: Core, factor: Core, window: Core) -> list[Core]:
    overflow, is_due = reshaped(astype(overflow, dtypes.bool_), ()), now - last >= window
    grown = scale * factor
    kept = where(is_due & (grown < float("inf")), grown, scale)
    new = where(overflow, maximum(scale / factor, scalar(1, scale.dtype)), kept)
    return [commit(scale, new), commit(now, now + 1), commit(last, where(overflow | is_due, now, last))]


class FixedLossScaleUpdateCell(Cell):
    """Keeps the scale as it is."""

    _keeps_precision = True

    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = loss_scale_value

    def get_loss_scale(self) -> float:
        """The first scale."""
        return self.loss_scale_value

    def construct(self, loss_scale: Any, overflow: Any) -> Any:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    """Divides the scale by `scale_factor` on overflow, down to 1, and multiplies it after `scale_window` good steps."""

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        self.scale_factor, self.scale_window = Tensor(scale_factor, dtypes.float32), Tensor(scale_window, dtypes.int32)
        self.cur_iter = Parameter(Tensor(1, dtypes.int32), "current_iterator_step")
        self.last_overflow_iter = Parameter(Tensor(0, dtypes.int32), "last_overflow_iterator_step")

    def construct(self, loss_scale: Any, overflow: Any) -> Any:
        state = loss_scale, self.cur_iter, self.last_overflow_iter
        scale, now, last = (wrap(each._stored()._value) for each in state)
        settings = self.scale_factor._tensor, self.scale_window._tensor
        for each, new in zip(state, _next_scale.many(scale, as_core(overflow), now, last, *settings)):
            each._write(new)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """A step whose gradients are taken at a scale, and which changes nothing if they overflow.

    The scale is `scale_sense`, a tensor or an update cell, or without one the last argument of each call. It returns
    the loss, whether the gradients overflowed, and the scale for the next step.
    """

    def __init__(self, network: Cell, optimizer: Any, scale_sense: Any = None, scale_update_cell: Any = None) -> None:
        super().__init__(network, optimizer)
        if scale_sense is not None and scale_update_cell is not None:
            raise TypeError("TrainOneStepWithLossScaleCell: give scale_sense or scale_update_cell, not both.")
        given = scale_update_cell if scale_sense is None else scale_sense
        self.loss_scaling_manager = given if isinstance(given, Cell) else None
        if isinstance(given, Cell):
            given = Tensor(given.get_loss_scale(), dtypes.float32)
        self.scale_sense = None if given is None else Parameter(self._checked(given), "scale_sense")
        self.base, self.is_distributed, self.gpu_target = Tensor(1.0), self.reducer_flag, True

    def _checked(self, scale: Any) -> Tensor:
        if not isinstance(scale, Tensor):
            raise TypeError(f"{self.cls_name}: the scale must be a Tensor or a Cell, got {type(scale).__name__}.")
        if scale.shape not in ((), (1,)):
            raise ValueError(f"{self.cls_name}: the scale must have the shape () or (1,), got {scale.shape}.")
        return shell(astype(scale._stored(), dtypes.float32))

    def set_sense_scale(self, sens: Tensor) -> None:
        """Use the scale `sens` from now on."""
        if self.scale_sense is None:
            raise TypeError("set_sense_scale: this cell takes its scale as the last argument of each call.")
        self.scale_sense.set_data(self._checked(sens))

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[Any, Any]:
        """A status for `get_overflow_status`, and `compute_input`."""
        return False, compute_input

    def get_overflow_status(self, status: Any, compute_output: Any) -> Tensor:
        """Whether a tensor in `compute_output` holds an infinity or NaN."""
        found = overflows(*[each._tensor for each in flattened(compute_output)])
        if self.is_distributed:  # All ranks must skip the same steps.
            found = _peers().combine([astype(found, dtypes.int32)], "max", "the check for overflow")[0] > 0
        return shell(found)

    def process_loss_scale(self, overflow: Tensor) -> Any:
        """Let the update cell change the scale. Returns whether to skip the step."""
        manager = self.loss_scaling_manager
        return overflow if manager is None else manager(self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> tuple[Any, Tensor, Tensor]:
        holder: Any = self.scale_sense
        if holder is None:
            inputs, holder = inputs[:-1], self._checked(inputs[-1])
        scale = wrap(holder._stored()._value)
        run = Run(self.network, inputs, {}, (), self.weights)
        scaled = run.gradients(run.output, mapped(lambda _: shell(scale), run.output), self.weights)[1]
        grads = unscaled.many(scale, *map(wrap, self._reduced([grad._value for grad in scaled])))
        overflow = self.get_overflow_status(False, tuple(map(shell, grads)))
        skip = reshaped(as_core(self.process_loss_scale(overflow), dtypes.bool_), ())
        apply_gradients(self.optimizer, [grad._value for grad in grads], skip)
        return run.value(), overflow, shell(wrap(holder._stored()._value))
