"""Averages of the parameters over a training run, to evaluate with."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from proa._engine.core import views
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, minimum, where
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._engine.ir import dtypes
from proa._lib import names as unique_name
from proa._lib.mode import eagerly, in_dynamic_mode
from proa._lib.programs.parameters import create_global_var
from proa._lib.programs.program import default_main_program
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call


class Averaged:
    """Puts averages in the place of the parameters, and takes them out again."""

    def __init__(self) -> None:
        if in_dynamic_mode():
            raise RuntimeError(f"In dygraph, don't support {type(self).__name__}.")
        self._params = [p for p in default_main_program().all_parameters() if p.do_model_average is not False]
        self._originals: list[tuple[Tensor, Any]] = []

    def _average(self, index: int) -> Tensor:
        raise NotImplementedError

    def _zeros(self, label: str) -> list[Variable]:
        """A persistable variable like each parameter."""
        names = [unique_name.generate(f"{param.name}{label}") for param in self._params]
        return [create_global_var(p.shape, 0, p.dtype, name=name) for p, name in zip(self._params, names)]

    @contextlib.contextmanager
    def apply(self, executor: Any = None, need_restore: bool = True) -> Iterator[None]:
        """Use the averages as the parameters of the global scope in a block, and without `need_restore` after it."""
        with eagerly():
            tensors = [param._stored(None) for param in self._params]
            self._originals = [(tensor, tensor._value) for tensor in tensors]
            for index, tensor in enumerate(tensors):
                views.write(tensor, self._average(index)._value)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any = None) -> None:
        """Bring back the parameters that `apply` replaced."""
        for tensor, value in self._originals:
            views.write(tensor, value)
        self._originals = []


@composite
def _moved(average: Tensor, param: Tensor, decay: Tensor) -> Tensor:
    keep = astype(reshaped(decay, ()), param.dtype)
    return average * keep + param * (1 - keep)


def _update(
    params: list[Tensor], averages: list[Tensor], count: Tensor, decay: Tensor, limit: float, steps: Tensor | None
) -> None:
    if steps is not None:
        steps = reshaped(astype(steps, decay.dtype), [1])
        views.write(decay, minimum((steps + 1) / (steps + 10), scalar(limit, decay.dtype))._value)
    views.write(count, (count + 1)._value)
    for param, average in zip(params, averages):
        views.write(average, _moved(average, wrap(param._value), decay)._value)


class ExponentialMovingAverage(Averaged):
    """average = decay * average + (1 - decay) * parameter, corrected for starting at zero.

    With a variable `thres_steps`, the decay is at most (1 + thres_steps) / (10 + thres_steps).
    """

    def __init__(self, decay: float = 0.999, thres_steps: Variable | None = None, name: str | None = None) -> None:
        super().__init__()
        self._decay, self._thres_steps = decay, thres_steps
        self._decay_var = create_global_var([1], decay, "float32", name="scheduled_ema_decay_rate")
        self._count = create_global_var([1], 0, "int64", name="@EMA_STEP_COUNTER@")
        self._averages = self._zeros(f"{name or ''}_ema")

    def update(self) -> None:
        """Add the update of the averages to the program; do so after `minimize`."""
        args = self._params, self._averages, self._count, self._decay_var, self._decay, self._thres_steps
        writes = [*self._averages, self._count, self._decay_var]
        append_call("moving_average", _update, args, None, writes, role="optimize", no_grad=True, policy=None)

    def _average(self, index: int) -> Tensor:
        average, count = self._averages[index].get_value(), astype(self._count.get_value(), dtypes.float32)
        share = where(count > 0, 1 - self._decay_var.get_value() ** count, scalar(1, dtypes.float32))
        return average / astype(reshaped(share, ()), average.dtype)
