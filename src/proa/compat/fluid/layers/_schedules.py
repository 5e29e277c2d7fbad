"""Learning rates that the program computes from a count of its runs. In dygraph they are objects that count steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proa import static, tensor
from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._lib.mode import in_dynamic_mode
from proa._lib.optimization import schedules
from proa._lib.programs.program import default_main_program
from proa._lib.programs.record import record
from proa.compat.fluid.layers._creation import assign, fill_constant, increment

__all__ = [
    "autoincreased_step_counter", "exponential_decay", "natural_exp_decay", "inverse_time_decay", "polynomial_decay",
    "piecewise_decay", "noam_decay", "cosine_decay", "linear_lr_warmup",
]  # fmt: skip

Formula = Callable[..., Tensor]  # of the step, a float32 of shape [1]


def autoincreased_step_counter(counter_name: str | None = None, begin: int = 1, step: int = 1) -> Tensor:
    """An int64 variable that each run raises by `step`. With a step of 1, the first run sees `begin`."""
    name, block = counter_name or "@STEP_COUNTER@", static.default_main_program().global_block()
    if block.has_var(name):
        return block.var(name)
    return increment(static.create_global_var([1], begin - 1, "int64", name=name), step)


def _decay_step_counter(begin: int = 0) -> Tensor:
    with default_main_program()._lr_schedule_guard():
        counter = autoincreased_step_counter("@LR_DECAY_COUNTER@", begin)
    return tensor.cast(counter, "float32")


class LearningRateDecay:
    """A rate for dygraph. Each call gives `step()` and then counts; an optimizer calls it once in `minimize`."""

    _saved: tuple[str, ...] = ("step_num",)

    def __init__(self, begin: int = 0, step: int = 1, dtype: Any = "float32") -> None:
        self.step_num, self.step_size, self.dtype = begin, step, dtype

    def step(self) -> Any:
        """The rate at `step_num`, as a number or a tensor."""
        raise NotImplementedError(f"{type(self).__name__} must define step.")

    def create_lr_var(self, lr: float) -> Tensor:
        """`lr` as a tensor of shape [1]."""
        return fill_constant([1], self.dtype, lr)

    def __call__(self) -> Tensor:
        rate = self.step()
        self.step_num += self.step_size
        return rate if isinstance(rate, Tensor) else self.create_lr_var(rate)

    def _coming(self) -> Any:
        """What the next call will give."""
        return self.step()

    def state_dict(self) -> dict[str, Any]:
        """How far it has come."""
        values = {key: getattr(self, key) for key in self._saved}
        return {key: value.item() if isinstance(value, Tensor) else value for key, value in values.items()}

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load what `state_dict` gave."""
        if missing := [key for key in self._saved if key not in state_dict]:
            raise RuntimeError(f"{type(self).__name__}.set_dict: the state lacks {missing}.")
        for key in self._saved:
            setattr(self, key, value.item() if hasattr(value := state_dict[key], "item") else value)


class FormulaDecay(LearningRateDecay):
    """`formula(step, *settings)`, where a setting may itself be a decay."""

    def __init__(
        self, formula: Formula, settings: Sequence[Any], begin: int = 0, step: int = 1, dtype: Any = "float32"
    ) -> None:
        super().__init__(begin, step, dtype)
        self._formula, self._settings = formula, settings
        self._inner = [item for item in settings if isinstance(item, LearningRateDecay)]

    def __call__(self) -> Tensor:
        rate = super().__call__()
        for decay in self._inner:
            decay()
        return rate

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"inner": [decay.state_dict() for decay in self._inner]} if self._inner else {})

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        before = self.step_num
        super().set_dict(state_dict)
        for place, decay in enumerate(self._inner):
            if "inner" in state_dict:
                decay.set_dict(state_dict["inner"][place])
            else:  # Paddle does not save it, but the two count together.
                decay.step_num += (self.step_num - before) // self.step_size * decay.step_size

    def step(self) -> Tensor:
        settings = [item._coming() if isinstance(item, LearningRateDecay) else item for item in self._settings]
        return self._formula(self.create_lr_var(self.step_num), *settings)


def _schedule(formula: Formula, *settings: Any, begin: int = 0) -> Any:
    if in_dynamic_mode():
        return FormulaDecay(formula, settings, begin)
    with default_main_program()._lr_schedule_guard():
        return record(formula.__name__.lstrip("_"), formula, (_decay_step_counter(begin), *settings), {})


def _kept_as(name: str, rate: Any) -> Any:
    """Also put `rate` in the persistable variable that 1.8 has for it, where programs look it up to log it."""
    program = default_main_program()
    if in_dynamic_mode() or program.global_block().has_var(name):
        return rate
    with program._lr_schedule_guard():
        return assign(rate, static.create_global_var([1], 0.0, "float32", name=name))


def _by_periods(formula: Formula, doc: str) -> Any:
    def decay(learning_rate: Any, decay_steps: float, decay_rate: float, staircase: bool = False) -> Any:
        return _schedule(formula, learning_rate, decay_steps, decay_rate, staircase)

    decay.__name__ = decay.__qualname__ = f"{formula.__name__}_decay"
    decay.__doc__ = f"{doc}, where n is the step over `decay_steps`, rounded down with `staircase`."
    return decay


exponential_decay = _by_periods(schedules.exponential, "learning_rate * decay_rate ** n")
natural_exp_decay = _by_periods(schedules.natural_exp, "learning_rate * exp(-decay_rate * n)")
inverse_time_decay = _by_periods(schedules.inverse_time, "learning_rate / (1 + decay_rate * n)")


def polynomial_decay(
    learning_rate: Any, decay_steps: float, end_learning_rate: float = 0.0001, power: float = 1.0, cycle: bool = False
) -> Any:
    """From `learning_rate` to `end_learning_rate` in `decay_steps`, or with `cycle` at each multiple of them."""
    return _schedule(schedules.polynomial, learning_rate, decay_steps, end_learning_rate, power, cycle)


def _piecewise(step: Tensor, boundaries: Sequence[float], values: Sequence[float]) -> Tensor:
    return schedules.piecewise(step, boundaries, [fill_constant([1], step.dtype, value) for value in values])


def piecewise_decay(boundaries: Sequence[float], values: Sequence[float]) -> Any:
    """values[i] up to the step boundaries[i], and then the last."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"piecewise_decay: {len(boundaries)} boundaries need one more value, got {len(values)}.")
    return _kept_as("learning_rate", _schedule(_piecewise, list(boundaries), list(values)))


def noam_decay(d_model: Any, warmup_steps: Any, learning_rate: Any = 1.0) -> Any:
    """A linear rise for `warmup_steps`, then a fall with the root of the step, all over the root of `d_model`."""
    return _schedule(schedules.noam, d_model, warmup_steps, learning_rate, begin=1)


def _cosine(step: Tensor, rate: Any, length: float, epochs: float) -> Tensor:
    return schedules.cosine(rate, 0, schedules.periods(step, length, True), epochs)


def cosine_decay(learning_rate: Any, step_each_epoch: float, epochs: float) -> Any:
    """Half a cosine from `learning_rate` to 0, which moves once an epoch."""
    return _schedule(_cosine, learning_rate, step_each_epoch, epochs)


def _warmup(step: Tensor, rate: Any, length: float, start: float, end: float) -> Tensor:
    later = astype(rate, dtypes.float32) if isinstance(rate, Tensor) else scalar(rate, dtypes.float32)
    return where(step < length, schedules.linear(start, end, step / length), later)


def linear_lr_warmup(learning_rate: Any, warmup_steps: float, start_lr: float, end_lr: float) -> Any:
    """From `start_lr` towards `end_lr` for `warmup_steps`, and then `learning_rate`, which may be a decay."""
    rate = _schedule(_warmup, learning_rate, warmup_steps, start_lr, end_lr, begin=int(in_dynamic_mode()))
    return _kept_as("learning_rate_warmup", rate)
