"""What works around an optimizer: averages of the parameters, lookahead and decoupled decay."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from proa import static
from proa._engine.core import old_rules, views
from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives.elementwise import astype, masked, minimum, where
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._engine.ir import dtypes
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.averages import Averaged
from proa._lib.programs.backward import program_of
from proa._lib.programs.parameters import duplicate
from proa._lib.programs.writes import append_call
from proa.compat.fluid.optimizer._base import Optimizer
from proa.compat.fluid.optimizer._methods import static_only
from proa.utils import unique_name


def _counter(name: str) -> Any:
    return static.create_global_var([1], 0, "int64", name=unique_name.generate(name))


def _after_update(name: str, function: Callable[..., None], args: tuple[Any, ...], writes: list[Any]) -> None:
    append_call(name, function, args, None, writes, role="optimize", no_grad=True, policy=None)


def _write_all(targets: Any, sources: Any) -> None:
    for target, source in zip(targets, sources):
        views.write(target, source._value)


@composite_many
def _summed(param: Tensor, current: Tensor, earlier: Tensor, is_full: Tensor) -> list[Tensor]:
    total = current + param
    return [masked(~is_full, total), where(is_full, total, earlier)]


def _accumulate(params: list[Tensor], sums: Any, counts: list[Tensor], rate: float, least: int, most: int) -> None:
    updates, current, earlier = counts[0] + 1, counts[1] + 1, counts[2]
    window = minimum(astype(astype(updates, dtypes.float32) * rate, dtypes.int64), scalar(most, dtypes.int64))
    is_full = reshaped((current >= least) & (current >= window), ())
    _write_all(counts, [updates, masked(~is_full, current), where(is_full, current, earlier)])
    for param, own in zip(params, sums):
        _write_all(own, _summed.many(wrap(param._value), *own, is_full))


class ModelAverage(Averaged):
    """The mean of the parameters over the current window of steps and the one before. Make it after `minimize`.

    A window is full at `average_window_rate` of all steps so far, within the two limits.
    """

    def __init__(
        self, average_window_rate: float, min_average_window: int = 10000, max_average_window: int = 10000,
        regularization: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._sums = list(zip(self._zeros("_sum_1"), self._zeros("_sum_3")))
        self._counts = list(map(_counter, ("num_updates", "num_accumulates", "old_num_accumulates")))
        args = self._params, self._sums, self._counts, average_window_rate, min_average_window, max_average_window
        _after_update(
            "average_accumulates", _accumulate, args, [*self._counts, *(v for own in self._sums for v in own)]
        )

    def _average(self, index: int) -> Tensor:
        current, earlier = (variable.get_value() for variable in self._sums[index])
        count = reshaped(self._counts[1].get_value() + self._counts[2].get_value(), ())
        return (current + earlier) / astype(count, current.dtype)


@old_rules.current
def _look_back(params: list[Tensor], slow: list[Tensor], count: Tensor, alpha: float, k: int) -> None:
    views.write(count, (count + 1)._value)
    is_due = reshaped(count % k == 0, ())
    for param, own in zip(params, slow):
        blend = param * alpha + own * (1 - alpha)
        _write_all((param, own), [where(is_due, blend, param), where(is_due, blend, own)])


class LookaheadOptimizer:
    """Every `k` steps, slow weights move `alpha` of the way to the parameters, which start again from them."""

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5) -> None:
        static_only("LookaheadOptimizer")
        if not (0 <= alpha <= 1 and isinstance(k, int) and k > 0):
            raise ValueError(f"LookaheadOptimizer: expected alpha in [0, 1] and a positive k, got {alpha} and {k}.")
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k

    def minimize(self, loss: Any, startup_program: Any = None) -> Any:
        """That of the inner optimizer, and then the look back."""
        result = self.inner_optimizer.minimize(loss, startup_program)
        with static.program_guard(program := program_of("minimize", loss), startup_program):
            params, count = program.all_parameters(), _counter("lookahead_step")
            slow = [duplicate(param, f"{param.name}@SLOW") for param in params]
            _after_update("lookahead", _look_back, (params, slow, count, self.alpha, self.k), [*params, *slow, count])
        return result


class RecomputeOptimizer:
    """`optimizer` itself. Checkpoints have no effect: proa chooses what to compute again, with the same bits."""

    def __init__(self, optimizer: Optimizer) -> None:
        static_only("RecomputeOptimizer")
        self._optimizer = optimizer

    def _set_checkpoints(self, checkpoints: Any) -> None:
        self._checkpoints = checkpoints

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_optimizer"), name)


class PipelineOptimizer:
    """Not available: it spreads a program over several devices."""

    def __init__(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        static_only("PipelineOptimizer")
        raise NotImplementedError("PipelineOptimizer needs several devices, and is not supported.")


def _shrink(params: list[Tensor], coeff: Any) -> None:
    _write_all(params, [wrap(param._value) * (1 - coeff) for param in params])


def extend_with_decoupled_weight_decay(base_optimizer: type[Optimizer]) -> Any:
    """A subclass that takes `weight_decay` first, and before each step multiplies the parameters by 1 less that."""
    if not issubclass(base_optimizer, Optimizer):
        raise TypeError(f"extend_with_decoupled_weight_decay: expected a class of optimizer, got {base_optimizer!r}.")

    class OptimizerWithDecoupledWeightDecay(base_optimizer):  # type: ignore[valid-type, misc]
        def __init__(self, weight_decay: Any, apply_decay_param_fun: Any = None, **kwargs: Any) -> None:
            if not isinstance(weight_decay, numbers.Real | Tensor):
                raise TypeError(f"weight_decay must be a number or a variable, got {weight_decay!r}.")
            super().__init__(**kwargs)
            self._coeff, self._decays = weight_decay, apply_decay_param_fun or (lambda name: True)

        def apply_gradients(self, params_grads: Any) -> Any:
            pairs = list(params_grads)
            params = [param for param, grad in pairs if grad is not None and self._decays(param.name)]
            if in_dynamic_mode():
                _shrink(params, self._coeff)
            else:
                _after_update("weight_decay", _shrink, (params, self._coeff), params)
            return super().apply_gradients(pairs)

        def minimize(self, loss: Any, *args: Any, **kwargs: Any) -> Any:
            if not in_dynamic_mode():
                return super().minimize(loss, *args, **kwargs)
            pairs = self.backward(loss, *args, **kwargs)
            return self.apply_gradients(pairs), pairs

    return OptimizerWithDecoupledWeightDecay
