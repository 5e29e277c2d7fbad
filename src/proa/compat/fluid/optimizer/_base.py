"""Fluid's arguments, rates and clipping on the optimizer of the core."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from proa import optimizer, static
from proa._engine.core.autograd import leaves
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.mode import in_dynamic_mode
from proa._lib.optimization.prepared import Group
from proa._lib.programs import optimize
from proa._lib.programs.backward import program_of
from proa._lib.programs.program import Program
from proa.compat.fluid.layers._schedules import LearningRateDecay
from proa.utils import unique_name


class Optimizer(optimizer.Optimizer):
    """Clips the gradients, adds the regularization, and applies a rule.

    The rate is a number or a variable, and in dygraph also a `LearningRateDecay`. In a program a number becomes the
    persistable variable `learning_rate_0`.
    """

    def __init__(
        self, learning_rate: Any, parameter_list: Iterable[Tensor] | None = None, regularization: Any = None,
        grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        kind = type(self).__name__
        if not isinstance(learning_rate, numbers.Real | Tensor | LearningRateDecay):
            raise TypeError(
                f"{kind}: learning_rate must be a number, a variable or a decay, got {learning_rate!r:.80}."
            )
        if parameter_list is None and in_dynamic_mode():
            raise AttributeError(f"{kind}: dygraph needs parameter_list=model.parameters().")
        is_number = isinstance(learning_rate, numbers.Real)
        number: Any = learning_rate if is_number else 1.0
        super().__init__(number, parameter_list, regularization, grad_clip, name)
        leaves.mark_as_fluids(self._parameters(), is_made=False)
        self._rate_source: Any = None if is_number else learning_rate
        self._rate_variables: dict[Program, Tensor] = {}

    def _impose_rates(self, groups: list[Any]) -> bool:
        return False  # Groups here only differ in their clip, and leave each parameter's own rate alone.

    def _regrouped(self, params: Iterable[Tensor]) -> list[Group]:
        groups: dict[Any, Group] = {}
        for param in params:
            clip: Any = self._grad_clip or getattr(param, "gradient_clip_attr", None)
            if (covers := getattr(clip, "_need_clip_func", None)) is not None and not covers(param):
                clip = None
            group = groups.setdefault(getattr(clip, "group_name", clip), {"params": [], "grad_clip": clip})
            if clip is not None and clip._bounds() != group["grad_clip"]._bounds():
                raise ValueError(f"The clips of the group {clip.group_name!r} must have one clip_norm.")
            group["params"].append(param)
        return list(groups.values())

    def _global_learning_rate(self, program: Program | None = None) -> Any:
        """The variable that holds the rate in `program`."""
        if in_dynamic_mode():
            is_number = self._rate_source is None
            return from_array(np.array([self.get_lr()], np.float32)) if is_number else self._rate_tensor
        return self._rate_variables.get(program or static.default_main_program(), self._rate_source)

    def _rate_variable(self, program: Program) -> Tensor:
        rate = self._rate_source
        if isinstance(rate, LearningRateDecay):
            raise TypeError("A LearningRateDecay is for dygraph. In a program, use a decay of fluid.layers.")
        if program not in self._rate_variables:
            if rate is None:
                rate = static.create_global_var(
                    [1], self.get_lr(), "float32", name=unique_name.generate("learning_rate")
                )
            self._rate_variables[program] = rate
        return self._rate_variables[program]

    def current_step_lr(self) -> Any:
        """The rate of the last step in dygraph, or before any that of the first."""
        if (source := self._rate_source) is None:
            return self.get_lr()
        if isinstance(source, LearningRateDecay):
            source = source._coming() if self._rate_tensor is None else self._rate_tensor
        return np.float32(float(source))

    def set_lr(self, value: Any) -> None:
        """Change a rate that no decay drives."""
        if isinstance(self._rate_source, LearningRateDecay):
            raise RuntimeError("set_lr: a LearningRateDecay drives this optimizer's rate.")
        self._learning_rate, self._rate_source, self._rate_tensor = float(value), None, None
        for variable in self._rate_variables.values():
            variable.set_value([float(value)])

    def _next_rate(self) -> None:
        if (source := self._rate_source) is not None:
            armed, state.recorder.armed = state.recorder.armed, False
            self._rate_tensor = source() if isinstance(source, LearningRateDecay) else source
            state.recorder.armed = armed

    def backward(
        self, loss: Tensor, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None,
        callbacks: None = None,
    ) -> Any:  # fmt: skip
        """(parameter, gradient) pairs of a new backward pass; in dygraph, those that `loss.backward()` left."""
        return super().backward(loss, None, parameter_list, no_grad_set, callbacks)

    def apply_gradients(self, params_grads: Any) -> Any:
        """Update the parameters from these (parameter, gradient) pairs."""
        pairs = list(params_grads)
        if in_dynamic_mode():
            self._next_rate()
        return super().apply_gradients(pairs) or []

    def apply_optimize(self, loss: Tensor, startup_program: Any, params_grads: Any) -> Any:
        """`apply_gradients`, in the program of `loss`."""
        if in_dynamic_mode():
            return self.apply_gradients(params_grads)
        with static.program_guard(program_of("apply_optimize", loss), startup_program):
            return self.apply_gradients(params_grads)

    def minimize(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None
    ) -> Any:
        """`backward`, then `apply_gradients`. In dygraph, call `loss.backward()` first."""
        if not in_dynamic_mode():
            return optimize.minimize(self, loss, startup_program, parameter_list, no_grad_set)
        self._next_rate()
        return super().minimize(loss, None, parameter_list or self._parameters(), no_grad_set)

    def step(self) -> None:
        """Update every parameter that has a gradient, as `Model` asks for."""
        if not isinstance(self._rate_source, static.Variable):
            self._next_rate()
        elif self._rate_tensor is None:  # A program's run has put it there.
            raise NotImplementedError("Model cannot follow a variable as the rate. Use a decay of fluid.dygraph.")
        super().step()

    def _is_predicable(self) -> bool:
        is_own = type(self).step is Optimizer.step and type(self).minimize is Optimizer.minimize
        return is_own and not self._has_own_update

    def state_dict(self) -> dict[str, Any]:
        """The slots by name, and how far a decay has come."""
        result = super().state_dict()
        if isinstance(decay := self._rate_source, LearningRateDecay):
            result["LR_Scheduler"] = decay.state_dict()
            result["global_step"] = from_array(np.array([decay.step_num], np.int32))
        return result

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load what `state_dict` gave. State that does not fit raises and changes nothing."""
        slots = {key: value for key, value in state_dict.items() if key not in ("LR_Scheduler", "global_step")}
        if not isinstance(decay := self._rate_source, LearningRateDecay):
            return super().set_state_dict(slots)
        if len(slots) == len(state_dict):
            raise ValueError("set_dict: this optimizer has a decay, but the state has no 'LR_Scheduler'.")
        before = decay.state_dict()
        decay.set_dict(state_dict.get("LR_Scheduler") or {"step_num": state_dict["global_step"]})
        try:
            super().set_state_dict(slots)
        except Exception:
            decay.set_dict(before)
            raise
        self._rate_tensor = None

    set_dict = set_state_dict
