"""Mixed precision for programs. Parameters stay in float32, and each run casts them where an op needs it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

from proa._engine.core import numerics
from proa._engine.core.autocast import Policy, casting
from proa._engine.core.tensor import Tensor
from proa._lib.optimization.step import scale_loss
from proa._lib.programs import optimize
from proa._lib.programs.backward import Pairs, program_of
from proa._lib.programs.parameters import create_global_var
from proa._lib.programs.program import Operator, Program, name_scope, program_guard
from proa._lib.programs.record import record
from proa._lib.programs.variable import Variable
from proa.amp import AmpScaler, auto_cast
from proa.optimizer import Optimizer
from proa.utils import unique_name

__all__ = ["decorate", "AutoMixedPrecisionLists", "CustomOpLists", "fp16_guard"]

_GUARD = "fp16_guard"


class AutoMixedPrecisionLists:
    """The names of ops that must run in 16 bits (white) or in float32 (black)."""

    def __init__(
        self, custom_white_list: Iterable[str] | None = None, custom_black_list: Iterable[str] | None = None,
        custom_black_varnames: Iterable[str] | None = None, dtype: str = "float16",
    ) -> None:  # fmt: skip
        self.white_list, self.black_list = set(custom_white_list or ()), set(custom_black_list or ())
        self.black_varnames = set(custom_black_varnames or ())  # Calls that read or make these are not cast.


CustomOpLists = AutoMixedPrecisionLists


def fp16_guard() -> contextlib.AbstractContextManager[None]:
    """Marks the calls that are cast at level "O2" when `decorate` is given `use_amp_guard`."""
    return name_scope(_GUARD)


def under_policy(program: Program, policy: Policy | None, only_guarded: bool = False, spared: Any = ()) -> Program:
    """A copy of `program` whose forward calls are cast, but for those that have a policy of their own."""

    def change(op: Operator) -> Operator:
        is_spared = bool(spared) and any(name in spared for name in op.input_arg_names + op.output_arg_names)
        is_spared |= op.role != "forward" or op.type == "gradients" or op.policy is not None
        if is_spared or (only_guarded and _GUARD not in op.name_scope.split("/")):
            return op
        return dataclasses.replace(op, policy=policy)

    return program._rewritten(change)


def _scaled(loss: Tensor, scale: Tensor) -> Tensor:
    numerics.local.expects_overflow = True
    return scale_loss(loss, scale)


@dataclasses.dataclass(eq=False)
class ScaledUpdate(optimize.Update):
    """A step through a loss scaler, whose scale and counts live in the scope."""

    scaler: Any = None

    def _step(self, *more: Any) -> None:
        scaler = self.scaler
        scaler._scale, scaler._good, scaler._bad = more
        try:
            scaler.step(self.twin)
            scaler.update()
        finally:
            scaler._overflows, scaler._stepped = {}, set()


class OptimizerWithMixedPrecision:
    """What `decorate` returns. All that it does not define is the optimizer's."""

    def __init__(self, optimizer: Optimizer, scaler: AmpScaler, cast: dict[str, Any]) -> None:
        self._optimizer, self._scaler, self._cast = optimizer, scaler, cast
        self._state: list[Variable] = []  # the scale, and the counts of good and bad steps
        self._scaled_loss: Variable | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_optimizer"), name)

    def backward(
        self, loss: Variable, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None,
        callbacks: None = None,
    ) -> Pairs:  # fmt: skip
        """Cast the program so far, and add the backward pass of the scaled loss. The gradients are scaled too."""
        program = program_of("backward", loss)
        program.global_block().ops = under_policy(program, **self._cast).global_block().ops
        program._version += 1
        if self._scaler.is_enable():
            with program_guard(program, startup_program), casting(None):
                self._state = self._state or [
                    create_global_var(shape, first, dtype, name=unique_name.generate(name))
                    for name, shape, first, dtype in (
                        ("loss_scaling", [1], self._scaler.get_init_loss_scaling(), "float32"),
                        ("num_good_steps", [], 0, "int64"),
                        ("num_bad_steps", [], 0, "int64"),
                    )
                ]
                loss = record("scale_loss", scale_loss, (loss, self._state[0]), {})
            op = program.global_block().ops[-1]
            op.function, op.role = _scaled, "backward"
        self._scaled_loss = loss
        return optimize.backward(self._optimizer, loss, startup_program, parameter_list, no_grad_set, callbacks)

    def apply_gradients(self, params_grads: Iterable[tuple[Any, Any]]) -> list[Operator]:
        """Add the step, which unscales the gradients, changes nothing if one overflows, and adapts the scale."""
        ops = optimize.apply_gradients(self._optimizer, params_grads)
        for op in ops if self._state else ():
            op.function = ScaledUpdate(**vars(op.function), scaler=self._scaler)
            op.args, op.writes = (*op.args, *self._state), (*op.writes, *self._state)
        return ops

    def minimize(
        self, loss: Variable, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None
    ) -> tuple[list[Operator], Pairs]:
        """`backward`, then `apply_gradients`."""
        return optimize.minimize(self, loss, startup_program, parameter_list, no_grad_set)

    def get_loss_scaling(self) -> Variable | None:
        """The variable that holds the scale, once `minimize` has made one."""
        return self._state[0] if self._state else None

    def get_scaled_loss(self) -> Variable | None:
        """The loss that was differentiated."""
        return self._scaled_loss

    def amp_init(
        self, place: Any = None, scope: Any = None, test_program: Program | None = None, use_fp16_test: bool = False,
        rewrite_master_weight: bool = False,
    ) -> None:  # fmt: skip
        """With `use_fp16_test`, cast `test_program` too. There are no parameters to convert."""
        if use_fp16_test and test_program is not None:
            test_program.global_block().ops = under_policy(test_program, **self._cast).global_block().ops
            test_program._version += 1


def decorate(
    optimizer: Optimizer, amp_lists: AutoMixedPrecisionLists | None = None, init_loss_scaling: float | None = None,
    incr_every_n_steps: int | None = None, decr_every_n_nan_or_inf: int | None = None, incr_ratio: float = 2.0,
    decr_ratio: float | None = None, use_dynamic_loss_scaling: bool | None = None, use_pure_fp16: bool = False,
    use_fp16_guard: bool | None = None, use_bf16: bool = False, use_promote: bool = False, *, level: str | None = None,
    dtype: Any = None, master_weight: bool | None = None, master_grad: bool = False, use_amp_guard: bool = False,
) -> OptimizerWithMixedPrecision:  # fmt: skip
    """An optimizer whose `minimize` runs the program as under `amp.auto_cast`, and scales a float16 loss.

    With `level` or `dtype` the scale behaves by default as in `GradScaler`. Without them it starts from 32768,
    doubles after 1000 good steps and shrinks by 0.8 after 2 bad ones.
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"decorate: expected an optimizer, got {type(optimizer).__name__}.")
    if master_weight is False:
        raise NotImplementedError("decorate: master_weight=False is not supported; a program's weights stay float32.")
    defaults = (2.0**15, 1000, 2, 0.8) if level is None and dtype is None else (2.0**16, 2000, 1, 0.5)
    given = init_loss_scaling, incr_every_n_steps, decr_every_n_nan_or_inf, decr_ratio
    scale, good, bad, shrink = (usual if own is None else own for own, usual in zip(given, defaults))
    lists = amp_lists or AutoMixedPrecisionLists()
    level, dtype = level or ("O2" if use_pure_fp16 else "O1"), dtype or ("bfloat16" if use_bf16 else "float16")
    policy = auto_cast(True, lists.white_list, lists.black_list, level, dtype, use_promote)._policy
    is_scaled = policy is not None and (policy.dtype.name == "float16" or bool(use_dynamic_loss_scaling))
    scaler = AmpScaler(is_scaled, scale, incr_ratio, shrink, int(good), int(bad), use_dynamic_loss_scaling is not False)
    is_guarded = use_amp_guard or (use_pure_fp16 if use_fp16_guard is None else use_fp16_guard)
    cast = {"policy": policy, "only_guarded": is_guarded and level.upper() == "O2", "spared": lists.black_varnames}
    return OptimizerWithMixedPrecision(optimizer, scaler, cast)
