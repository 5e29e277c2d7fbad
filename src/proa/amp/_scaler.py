"""Loss scaling. Overflow is a tensor that is never read, so a whole training step stays one plan."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from proa._engine.core import devices, numerics, views
from proa._engine.core.autocast import casting
from proa._engine.core.autograd import leaves
from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives.elementwise import abs_, astype, commit, masked, maximum, minimum, where, widened
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.primitives.reduction import max_
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, read, scalar, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.optimization.step import scale_loss
from proa.optimizer import Optimizer

_LARGEST = 2.0**126  # Its inverse is still a normal float32.
_SCALE, _STEPS = Spec((1,), dtypes.float32), Spec((), dtypes.int64)

_Rule = tuple[Callable[[float], bool], str]
_COUNT: _Rule = (lambda n: n >= 1 and n.is_integer(), "a positive integer")
_RULES: dict[str, _Rule] = {
    "init_loss_scaling": (lambda scale: 1 / _LARGEST <= scale <= _LARGEST, "between 2**-126 and 2**126"),
    "incr_ratio": (lambda ratio: 1 < ratio < math.inf, "above 1"),
    "decr_ratio": (lambda ratio: 0 < ratio < 1, "between 0 and 1"),
    "incr_every_n_steps": _COUNT,
    "decr_every_n_nan_or_inf": _COUNT,
    **dict.fromkeys(("incr_count", "decr_count"), (lambda n: n >= 0 and n.is_integer(), "a count")),
}
_SCHEDULE = ("incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf")


@composite_many
def _unscale(scale: Tensor, *grads: Tensor) -> list[Tensor]:
    """Whether any gradient overflows, and then each one unscaled in at least 32 bits, where it cannot vanish."""
    is_finite, results = scalar(True, dtypes.bool_), []
    for grad in grads:
        wide = widened(grad)
        inverse = 1 / astype(reshaped(scale, ()), wide.dtype)
        results.append(wide * inverse)
        if grad.size:
            largest = reshaped(max_(abs_(grad), axes=tuple(range(grad.ndim))), ())
            is_finite = is_finite & (widened(largest) * inverse < math.inf)
    return [~is_finite, *results]


@composite_many
def _update_scale(overflow: Tensor, scale: Tensor, good: Tensor, bad: Tensor, *settings: Tensor) -> list[Tensor]:
    grow, shrink, good_limit, bad_limit, smallest = settings
    new_good, new_bad = masked(~overflow, good + 1), masked(overflow, bad + 1)
    grows, shrinks = new_good >= good_limit, new_bad >= bad_limit
    larger, smaller = minimum(scale * grow, scalar(_LARGEST, scale.dtype)), maximum(scale * shrink, smallest)
    new = where(grows, larger, where(shrinks, smaller, scale)), masked(~grows, new_good), masked(~shrinks, new_bad)
    return list(map(commit, (scale, good, bad), new))


@contextlib.contextmanager
def _in_the_same_graph() -> Iterator[None]:
    """What is recorded here belongs to the step that an optimizer has just ended, not to the next one."""
    recorder = state.recorder
    armed, recorder.armed = recorder.armed, False
    try:
        with casting(None):
            yield
    finally:
        recorder.armed |= armed


def _parameters(optimizer: Any) -> list[Tensor]:
    entries = getattr(optimizer, "_param_groups", None) or getattr(optimizer, "_parameter_list", None)
    if entries is None:
        raise TypeError(f"A loss scaler needs an optimizer, got {type(optimizer).__name__}.")
    return [param for entry in entries for param in (entry["params"] if isinstance(entry, dict) else [entry])]


class AmpScaler:
    """Multiplies the loss, so that small 16-bit gradients do not vanish, and skips steps whose gradients overflow.

    With `use_dynamic_loss_scaling` the scale is multiplied by `incr_ratio` after `incr_every_n_steps` good steps in
    a row, and by `decr_ratio` after `decr_every_n_nan_or_inf` bad ones. It stays between 1, or the first scale if
    that is smaller, and 2**126.
    """

    def __init__(
        self, enable: bool = True, init_loss_scaling: float = 2.0**15, incr_ratio: float = 2.0, decr_ratio: float = 0.5,
        incr_every_n_steps: int = 1000, decr_every_n_nan_or_inf: int = 1, use_dynamic_loss_scaling: bool = True,
    ) -> None:  # fmt: skip
        self._enable, self._use_dynamic_loss_scaling = bool(enable), bool(enable and use_dynamic_loss_scaling)
        schedule = zip(_SCHEDULE, (incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf))
        self._schedule = {name: self._checked(name, value) if enable else value for name, value in schedule}
        self._smallest = 1.0
        self.set_init_loss_scaling(init_loss_scaling if enable else 1.0)
        self._good, self._bad = devices.filled_state(_STEPS, 0), devices.filled_state(_STEPS, 0)
        self._found_inf = scalar(False, dtypes.bool_)  # for the optimizer that was unscaled last
        # Since the last update: each unscaled optimizer's overflow, and those that have stepped.
        self._overflows: dict[Any, Tensor] = {}
        self._stepped: set[Any] = set()

    def _checked(self, name: str, value: Any) -> Any:
        holds, expected = rule = _RULES[name]
        if isinstance(value, Tensor | np.ndarray) and value.size == 1:
            value = value.item()
        if not (isinstance(value, numbers.Real) and holds(float(value))):
            raise ValueError(f"{type(self).__name__}: {name} must be {expected}, got {value!r}.")
        return int(float(value)) if rule is _COUNT else float(value)

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, in at least float32. Call `backward` on this."""
        if not isinstance(var, Tensor):
            raise TypeError(f"{type(self).__name__}.scale: expected a tensor, got {type(var).__name__}.")
        if not self._enable:
            return var
        numerics.local.expects_overflow = True
        return scale_loss(var, self._scale)

    def unscale_(self, optimizer: Any) -> None:
        """Divide the gradients of the optimizer's parameters by the scale, to clip or read them before `step`.

        They are at least float32 from then until they are cleared.
        """
        if optimizer in self._overflows:
            earlier = "step" if optimizer in self._stepped else "unscale_"
            raise RuntimeError(f"unscale_: {earlier}() has been called for this optimizer since the last update().")
        if not self._enable:
            return
        params = [param for param in _parameters(optimizer) if param._grad is not None and not param.stop_gradient]
        sparse = [param._grad_rows and leaves.sparse_grad(param) for param in params]
        grads = [wrap(rows.rows if rows else param._grad._value) for param, rows in zip(params, sparse)]  # type: ignore[union-attr]
        with _in_the_same_graph():
            overflow, *unscaled = _unscale.many(self._scale, *grads)
            self._found_inf = self._overflows[optimizer] = overflow
            for param, rows, grad in zip(params, sparse, unscaled):
                if rows:
                    leaves.set_sparse_grad(param, rows.ids, grad._value)
                else:
                    leaves.set_grad(param, grad._value)

    def _unless_overflow(self, optimizer: Any, action: Callable[[], Any]) -> Any:
        if optimizer in self._stepped:
            raise RuntimeError("step: this optimizer has already stepped since the last update().")
        if optimizer not in self._overflows:
            self.unscale_(optimizer)
        self._stepped.add(optimizer)
        overflow = self._overflows[optimizer]
        with _in_the_same_graph():
            if not (isinstance(optimizer, Optimizer) and optimizer._is_predicable()):
                # The user's own Python may change anything, so only not running it skips the step.
                return None if read(overflow) else action()
            try:
                optimizer._skip = overflow
                return action()
            finally:
                optimizer._skip = None

    def step(self, optimizer: Any) -> None:
        """Unscale, unless that is done, and step the optimizer. If a gradient is not finite, nothing changes."""
        if not self._enable:
            return optimizer.step()
        self._unless_overflow(optimizer, optimizer.step)
        if not self._use_dynamic_loss_scaling:  # A fixed scale needs no update.
            del self._overflows[optimizer]
            self._stepped.discard(optimizer)
            numerics.local.expects_overflow = bool(self._overflows)

    def update(self) -> None:
        """Adapt the scale, once every optimizer has stepped."""
        overflows, self._overflows, self._stepped = self._overflows, {}, set()
        if not overflows:
            return
        numerics.local.expects_overflow = False
        if self._use_dynamic_loss_scaling:
            own = self._scale, self._good, self._bad
            settings = [scalar(n, dtypes.int64 if type(n) is int else dtypes.float32) for n in self._schedule.values()]
            with _in_the_same_graph():
                overflow = functools.reduce(Tensor.__or__, overflows.values())
                results = _update_scale.many(overflow, *own, *settings, scalar(self._smallest, dtypes.float32))
            for tensor, result in zip(own, results):
                views.write(tensor, result._value)

    def minimize(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`step` through `optimizer.minimize(*args, **kwargs)`, whose result it returns, and then `update`."""
        if not self._enable:
            return optimizer.minimize(*args, **kwargs)
        if kwargs.get("parameters") is not None:
            kwargs["parameters"] = list(kwargs["parameters"])
            if not set(_parameters(optimizer)).issuperset(kwargs["parameters"]):
                raise ValueError("minimize: parameters must be among the optimizer's, since only those are unscaled.")
        result = self._unless_overflow(optimizer, lambda: optimizer.minimize(*args, **kwargs))
        self.update()
        return (None, None) if result is None else result

    def is_enable(self) -> bool:
        """Whether the scaler does anything."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Whether `update` adapts the scale."""
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        """The scale that was last given or loaded. The current one is in `state_dict`."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Go on from this scale."""
        self._init_loss_scaling: float = self._checked("init_loss_scaling", new_init_loss_scaling)
        self._smallest = min(self._smallest, self._init_loss_scaling)
        self._scale = devices.filled_state(_SCALE, self._init_loss_scaling)

    def get_incr_ratio(self) -> float:
        """The factor by which the scale grows."""
        return float(self._schedule["incr_ratio"])

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Set the factor by which the scale grows."""
        self._set(incr_ratio=new_incr_ratio)

    def get_decr_ratio(self) -> float:
        """The factor by which the scale shrinks."""
        return float(self._schedule["decr_ratio"])

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Set the factor by which the scale shrinks."""
        self._set(decr_ratio=new_decr_ratio)

    def get_incr_every_n_steps(self) -> int:
        """How many good steps in a row make the scale grow."""
        return int(self._schedule["incr_every_n_steps"])

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Set how many good steps in a row make the scale grow."""
        self._set(incr_every_n_steps=new_incr_every_n_steps)

    def get_decr_every_n_nan_or_inf(self) -> int:
        """How many bad steps in a row make the scale shrink."""
        return int(self._schedule["decr_every_n_nan_or_inf"])

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Set how many bad steps in a row make the scale shrink."""
        self._set(decr_every_n_nan_or_inf=new_decr_every_n_nan_or_inf)

    def _set(self, **settings: Any) -> None:
        self._schedule |= {name: self._checked(name, value) for name, value in settings.items()}

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the counts of good and bad steps. Empty if the scaler is disabled."""
        if not self._enable:
            return {}
        counts = {"incr_count": int(self._good), "decr_count": int(self._bad)}
        is_dynamic = {"use_dynamic_loss_scaling": self._use_dynamic_loss_scaling}
        return {"scale": self._scale.numpy(), **self._schedule, **counts, **is_dynamic}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load what `state_dict` gave. State that does not fit raises and changes nothing."""
        if not self._enable:
            return
        if not state_dict:
            raise RuntimeError("load_state_dict: the state is empty, as that of a disabled scaler is.")
        keys = "scale", *_SCHEDULE, "incr_count", "decr_count", "use_dynamic_loss_scaling"
        if missing := [key for key in keys if key not in state_dict]:
            raise ValueError(f"load_state_dict: the scaler's state lacks {', '.join(missing)}.")
        loaded = {key: self._checked(key, state_dict[key]) for key in keys[1:-1]}
        self.set_init_loss_scaling(state_dict["scale"])
        self._good, self._bad = (devices.filled_state(_STEPS, loaded.pop(key)) for key in ("incr_count", "decr_count"))
        self._schedule, self._use_dynamic_loss_scaling = loaded, bool(state_dict["use_dynamic_loss_scaling"])


class GradScaler(AmpScaler):
    """`AmpScaler` that starts from 65536 and grows after 2000 good steps."""

    def __init__(
        self, enable: bool = True, init_loss_scaling: float = 2.0**16, incr_ratio: float = 2.0, decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000, decr_every_n_nan_or_inf: int = 1, use_dynamic_loss_scaling: bool = True,
    ) -> None:  # fmt: skip
        schedule = incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf
        super().__init__(enable, init_loss_scaling, *schedule, use_dynamic_loss_scaling)
