"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from proa._engine.core import views
from proa._engine.core.autocast import casting, current_policy
from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.operands import as_tensor
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import abs_, astype, commit, widened
from proa._engine.core.primitives.movement import concat, reshaped, split
from proa._engine.core.primitives.reduction import max_, sum_to
from proa._engine.core.tensor import Tensor, read, zeros_like
from proa._engine.ir import dtypes
from proa.optimizer._groups import Parameters
from proa.optimizer._line_search import Point, strong_wolfe
from proa.optimizer._optimizer import Optimizer, Rate

_VECTORS, _HISTORIES = ("d", "prev_flat_grad"), ("old_sk", "old_yk", "ro")


@composite
def _dot(x: Tensor, y: Tensor) -> Tensor:
    return sum_to(x * y, ())


@composite
def _added(x: Tensor, factor: Tensor, y: Tensor) -> Tensor:
    return x + factor * y


def _number(x: Tensor) -> float:
    return float(read(x).item())


def _largest(x: Tensor) -> float:
    return _number(max_(abs_(x), axes=(0,)))


def _flat(tensors: list[Tensor]) -> Tensor:
    dtype = functools.reduce(dtypes.promote, [dtypes.accumulator(x.dtype) for x in tensors])
    return concat(*[reshaped(astype(widened(x), dtype), [x.size]) for x in tensors], axis=0)


class LBFGS(Optimizer):
    """A quasi-Newton method that remembers `history_size` steps. It suits smooth losses on full batches.

    Each `step` makes up to `max_iter` iterations and about `max_eval` evaluations. It stops early when no element
    of the gradient exceeds `tolerance_grad`, or the loss or the parameters change by less than `tolerance_change`.
    `line_search_fn` is None or "strong_wolfe". Weight decay belongs in the loss, which the search has to see.
    """

    def __init__(
        self, learning_rate: Rate = 1.0, max_iter: int = 20, max_eval: int | None = None, tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9, history_size: int = 100, line_search_fn: str | None = None,
        parameters: Parameters = None, weight_decay: None = None, grad_clip: None = None, name: str | None = None,
    ) -> None:  # fmt: skip
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', got {line_search_fn!r}.")
        self._require(lambda count: count >= 1, "at least 1", max_iter=max_iter, history_size=history_size)
        super().__init__(learning_rate, parameters, weight_decay or None, grad_clip, name)
        for group in self._groups():
            for option, value in ({"weight_decay": weight_decay, "grad_clip": grad_clip} | group).items():
                if self._reads(option) and value and (option, value) != ("learning_rate", 1):
                    raise NotImplementedError(f"LBFGS: {option} is not supported here; build it into the loss.")
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn = history_size, line_search_fn
        self.state: dict[str, Any] = {}

    def _trained(self) -> list[Tensor]:
        return [param for param in self._parameters() if not param.stop_gradient]

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """Iterate, and return the first loss. `closure` clears the gradients, runs `backward` and returns the loss."""
        params, state, policy = self._trained(), self.state, current_policy()

        def evaluate() -> tuple[Any, Tensor]:
            with grad_mode(True), casting(policy):
                loss = closure()
            state["func_evals"] = state.get("func_evals", 0) + 1
            return loss, _flat([zeros_like(p) if (g := leaves.get_grad(p)) is None else g for p in params])

        with grad_mode(False), casting(None):
            first, grad = evaluate()
            loss, budget = float(first), state["func_evals"] - 1 + self.max_eval
            for iteration in range(1, self.max_iter + 1):
                if _largest(grad) <= self.tolerance_grad:
                    break
                direction, size = self._direction(grad), float(self.get_lr())
                if state["n_iter"] == 1:
                    size *= min(1, 1 / _number(sum_to(abs_(grad), ())))
                state.update(d=direction, alpha=size, prev_flat_grad=grad, prev_loss=loss)
                start = Point(0.0, loss, _number(_dot(grad, direction)), grad)
                if start.slope > -self.tolerance_change:
                    break
                if self.line_search_fn is not None:
                    state["alpha"], loss, _, grad = self._searched(params, evaluate, start, direction, size)
                else:
                    _move(params, _flat(params) + direction * size)
                    if iteration == self.max_iter:
                        break
                    loss, grad = evaluate()
                    loss = float(loss)
                is_still = _largest(direction) * abs(state["alpha"]) <= self.tolerance_change
                if is_still or abs(loss - start.loss) < self.tolerance_change or state["func_evals"] >= budget:
                    break
        return first

    def _searched(
        self, params: list[Tensor], evaluate: Callable[[], Any], start: Point, direction: Tensor, size: float
    ) -> Point:
        origin, best = _flat(params), start

        def at(step: float) -> Point:
            _move(params, origin + direction * step)
            loss, grad = evaluate()
            return Point(step, float(loss), _number(_dot(grad, direction)), grad)

        try:
            best = strong_wolfe(at, start, size, self.tolerance_change / _largest(direction))
        finally:  # A trial point is no place to be left in.
            _move(params, origin + direction * best.step)
        return best

    def _direction(self, grad: Tensor) -> Tensor:
        """Learn from the last step, and apply the inverse Hessian's estimate to -`grad` by the two-loop recursion."""
        state = self.state
        state["n_iter"] = state.get("n_iter", 0) + 1
        history = [state.setdefault(name, []) for name in _HISTORIES]
        if "d" in state:
            moved, change = state["d"] * state["alpha"], grad - state["prev_flat_grad"]
            if (curvature := _number(_dot(change, moved))) > 1e-10:
                for past, new in zip(history, (moved, change, 1 / curvature)):
                    past[:] = [*past, new][-self.history_size :]
                state["H_diag"] = curvature / _number(_dot(change, change))
        direction, shares = -grad, []
        for moved, change, inverse in reversed(list(zip(*history))):
            shares.append(_dot(moved, direction) * inverse)
            direction = _added(direction, -shares[-1], change)
        direction = direction * state.setdefault("H_diag", 1.0)
        for moved, change, inverse in zip(*history):
            direction = _added(direction, shares.pop() - _dot(change, direction) * inverse, moved)
        return direction

    def minimize(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not available: the method has to evaluate the loss itself."""
        raise NotImplementedError("LBFGS.minimize is not supported; call step(closure).")

    def state_dict(self) -> dict[str, Any]:
        """The counts and the history under "state", and any "LR_Scheduler"."""
        state = {key: list(value) if isinstance(value, list) else value for key, value in self.state.items()}
        return {"state": state} | super().state_dict()

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load what `state_dict` gave. State that does not fit raises ValueError and changes nothing."""
        if "state" not in state_dict:
            raise ValueError(f"set_state_dict: LBFGS needs the key 'state', got {list(state_dict)}.")
        size, state = sum(param.size for param in self._trained()), dict(state_dict["state"])

        def vector(value: Any) -> Tensor:
            if (tensor := as_tensor(value)).shape != [size]:
                raise ValueError(f"set_state_dict: the state is for {tensor.size} elements, but LBFGS trains {size}.")
            return tensor

        state |= {name: vector(state[name]) for name in _VECTORS if name in state}
        state |= {name: [*map(float if name == "ro" else vector, state[name])] for name in _HISTORIES if name in state}
        state |= {name: float(state[name]) for name in ("alpha", "H_diag") if name in state}
        super().set_state_dict({key: value for key, value in state_dict.items() if key != "state"})
        self.state = state


def _move(params: list[Tensor], position: Tensor) -> None:
    for param, part in zip(params, split.many(position, axis=0, sizes=tuple(param.size for param in params))):
        views.write(param, commit(param, reshaped(part, param.shape))._value)
