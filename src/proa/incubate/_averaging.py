"""Optimizers that keep an average of the parameters beside another optimizer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from proa._engine.core import views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.elementwise import astype, commit, widened
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, wrap
from proa._lib.mode import in_dynamic_mode
from proa._lib.optimization.prepared import MASTER
from proa.optimizer import Optimizer
from proa.tensor import to_tensor


def _snapshot(param: Tensor) -> Tensor:
    return widened(wrap(param._value))


def _overwrite(param: Tensor, value: Tensor) -> None:
    views.write(param, commit(wrap(param._value), astype(value, param.dtype))._value)


@contextlib.contextmanager
def _as_part_of_the_step() -> Iterator[None]:
    """Record into the optimizer's graph, and cut after it."""
    state.recorder.armed = False
    with grad_mode(False):
        yield
    state.recorder.armed = True


def _check_dynamic(kind: str) -> None:
    if not in_dynamic_mode():
        raise NotImplementedError(f"incubate.{kind} is not supported in static mode.")


class LookAhead:
    """Every `k` steps of `inner_optimizer`, slow weights move by `alpha` towards the parameters and replace them.

    As in Paddle, the slow weights start as the parameters after the first step. Zhang and others, 2019.

    >>> w = paddle.nn.Parameter(paddle.zeros([1]))
    >>> optimizer = paddle.incubate.LookAhead(paddle.optimizer.SGD(1.0, parameters=[w]), alpha=0.5, k=3)
    >>> for _ in range(3):
    ...     w.sum().backward(); optimizer.step(); optimizer.clear_grad()
    >>> w.tolist()
    [-2.0]
    """

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None) -> None:
        _check_dynamic("LookAhead")
        if not isinstance(inner_optimizer, Optimizer):
            raise TypeError(f"LookAhead: inner_optimizer must be an optimizer, got {type(inner_optimizer).__name__}.")
        if not (0 <= alpha <= 1 and isinstance(k, int) and k > 0):
            raise ValueError(f"LookAhead: alpha must be in [0, 1] and k a positive integer, got {alpha} and {k}.")
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k
        self._steps, self._slow = 0, dict[Tensor, Tensor]()

    def __getattr__(self, name: str) -> Any:
        if name in ("inner_optimizer", "apply_gradients") or name.startswith("__"):
            raise AttributeError(f"LookAhead has no attribute {name!r}")
        return getattr(self.inner_optimizer, name)

    def step(self) -> None:
        """A step of the inner optimizer, and at every `k`-th the step back."""
        self.inner_optimizer.step()
        self._steps += 1
        with _as_part_of_the_step():
            for param in self.inner_optimizer._parameters():
                if param.stop_gradient or param._grad is None:
                    continue
                # The inner optimizer computes from its master weight, if it has one.
                master = self.inner_optimizer._slots.get(param, {}).get(MASTER)
                fast = _snapshot(param if master is None else master)
                slow = self._slow.setdefault(param, fast)
                if self._steps % self.k == 0:
                    slow = self._slow[param] = commit(slow, self.alpha * fast + (1 - self.alpha) * slow)
                    for target in (param,) if master is None else (param, master):
                        _overwrite(target, slow)

    def minimize(self, loss: Tensor) -> None:
        """`step`. Call `loss.backward()` first."""
        self.step()

    def state_dict(self) -> dict[str, Any]:
        """The inner optimizer's state, with the count of steps and the slow weights under "LookAhead"."""
        params = enumerate(self.inner_optimizer._parameters())
        slow = {index: wrap(self._slow[param]._value) for index, param in params if param in self._slow}
        return self.inner_optimizer.state_dict() | {"LookAhead": {"steps": self._steps, "slow": slow}}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load what `state_dict` gave."""
        if "LookAhead" not in state_dict:
            raise ValueError("set_state_dict: the state has no 'LookAhead', so it lacks the slow weights.")
        own, params = state_dict["LookAhead"], self.inner_optimizer._parameters()
        self.inner_optimizer.set_state_dict({key: item for key, item in state_dict.items() if key != "LookAhead"})
        self._steps, self._slow = own["steps"], {params[index]: to_tensor(x) for index, x in own["slow"].items()}

    load_state_dict = set_state_dict


class ModelAverage:
    """The mean of the parameters over recent steps, to evaluate with. Call `step` after the optimizer's.

    The mean covers the last full window and the steps since. A window is full at `average_window_rate` of all steps
    so far, kept between the two limits.
    """

    def __init__(
        self, average_window_rate: float, parameters: Iterable[Tensor] | None = None, min_average_window: int = 10000,
        max_average_window: int = 10000, name: str | None = None,
    ) -> None:  # fmt: skip
        _check_dynamic("ModelAverage")
        if parameters is None:
            raise ValueError("ModelAverage: parameters is required; pass parameters=model.parameters().")
        self.average_window = average_window_rate
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        self._params = [
            p for p in parameters if not p.stop_gradient and getattr(p, "do_model_average", True) is not False
        ]
        self._steps = self._count = self._full_count = 0
        self._sums: dict[Tensor, Tensor] = {}
        self._full_sums: dict[Tensor, Tensor] = {}
        self._saved: dict[Tensor, Tensor] = {}

    def step(self) -> None:
        """Count the parameters as they are now."""
        self._steps, self._count = self._steps + 1, self._count + 1
        with _as_part_of_the_step():
            for param in self._params:
                total = self._sums.get(param)
                self._sums[param] = _snapshot(param) if total is None else commit(total, total + _snapshot(param))
        window = min(self.max_average_window, int(self._steps * self.average_window))
        if self._count >= max(self.min_average_window, window):
            self._full_sums, self._full_count, self._sums, self._count = self._sums, self._count, {}, 0

    def minimize(self, loss: Tensor) -> None:
        """Another name for `step`."""
        self.step()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Clear the parameters' gradients."""
        for param in self._params:
            param.clear_grad(set_to_zero)

    @contextlib.contextmanager
    def apply(self, executor: Any = None, need_restore: bool = True) -> Iterator[None]:
        """Give the parameters their means in a block, and without `need_restore` until `restore`."""
        for param in self._params:
            if sums := [table[param] for table in (self._sums, self._full_sums) if param in table]:
                self._saved[param] = wrap(param._value)
                with grad_mode(False):
                    _overwrite(param, sum(sums[1:], sums[0]) / (self._count + self._full_count))
        try:
            yield
        finally:
            if need_restore:
                self.restore()

    def restore(self, executor: Any = None) -> None:
        """Give the parameters the values that they had before `apply`."""
        while self._saved:
            param, value = self._saved.popitem()
            views.write(param, value._value)
