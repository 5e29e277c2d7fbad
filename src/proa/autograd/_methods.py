"""The methods of `Tensor` that concern its gradient."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.backward import backward as _cached_backward
from proa._engine.core.autograd.tape import TapeNode, edge, grad_mode
from proa._engine.core.methods import attach
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._lib import gradients

_RETAIN = "retain"  # the key of the hook behind `retain_grads`


class HookHandle:
    """What `register_hook` returns."""

    def __init__(self, hooks: dict[Any, Any]) -> None:
        self._hooks, self._key = hooks, object()

    def remove(self) -> bool:
        """Stop calling the hook. Returns whether it was still registered."""
        return self._hooks.pop(self._key, None) is not None


def _hooks_of(name: str, tensor: Tensor) -> dict[Any, Any]:
    if edge(tensor) is None:
        raise RuntimeError(f"{name}: the tensor has stop_gradient=True, so it gets no gradient.")
    owner, slot = (tensor, "_hooks") if tensor._node is None else (tensor._node, "hooks")
    if getattr(owner, slot) is None:
        setattr(owner, slot, {})
    hooks: dict[Any, Any] = getattr(owner, slot)
    return hooks


def backward(
    self: Tensor, grad_tensor: Tensor | None = None, retain_graph: bool = False, *, backward_strategy: Any = None
) -> None:
    """Add this tensor's gradient to the `grad` of each leaf it depends on, starting from `grad_tensor` or ones.

    Paddle 1.x's `backward_strategy`, by name or in first place, has no effect: gradients are summed in one order.
    """
    if grad_tensor is None and not self.stop_gradient:
        seed = Value(self._value.spec, 1.0)  # first, since that brings the node of a view up to date
        _cached_backward((self._node or self,), (seed,), retain_graph)
    else:
        gradients.backward([self], [None if hasattr(grad_tensor, "sort_sum_gradient") else grad_tensor], retain_graph)


def _set_grad(self: Tensor, gradient: Tensor | None = None) -> None:
    if gradient is not None:
        spec = self._value.spec
        with grad_mode(False):
            gradient = wrap(conform(gradients.as_gradient("grad", gradient, spec), spec)._value)
    self._grad, self._grad_rows = gradient, None


def clear_grad(self: Tensor, set_to_zero: bool = True) -> None:
    """Reset `grad` to zeros, or to None."""
    leaves.clear_grad(self, set_to_zero)


def gradient(self: Tensor) -> np.ndarray | None:
    """`grad` as a NumPy array."""
    grad = leaves.get_grad(self)
    return None if grad is None else grad.numpy()


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    """Call `hook` with this tensor's gradient in each backward pass. A tensor that it returns replaces the gradient."""
    hooks, spec = _hooks_of("register_hook", self), self._value.spec

    def checked(grad: Tensor) -> Tensor | None:
        result = hook(grad)
        return None if result is None else gradients.as_gradient("register_hook", result, spec)

    handle = HookHandle(hooks)
    hooks[handle._key] = checked
    if _RETAIN in hooks:  # What is retained is the gradient after every hook.
        hooks[_RETAIN] = hooks.pop(_RETAIN)
    return handle


def retain_grads(self: Tensor) -> None:
    """Keep `grad` for this tensor although it is not a leaf. Changing the tensor in place ends that."""
    if edge(self) is None or self._node is None:
        return
    owner, number = weakref.ref(self), self._node.number

    def keep(grad: Tensor) -> None:
        tensor = owner()
        if tensor is not None and tensor._node is not None and tensor._node.number == number:
            earlier = leaves.grad_so_far(tensor)
            with grad_mode(False):
                (total,) = leaves.accumulated(tensor, wrap(earlier) if earlier else None, grad)
            leaves.set_grad(tensor, total._value)

    _hooks_of("retain_grads", self)[_RETAIN] = keep


def _is_leaf(self: Tensor) -> bool:
    """Whether no op stands behind this tensor on the tape."""
    return self._node is None or self.stop_gradient


class Step(NamedTuple):
    """What `grad_fn` gives."""

    name: str


def _grad_fn(self: Tensor) -> Step | None:
    """The op that made this tensor, or None for a leaf."""
    node: Any = None if self.stop_gradient else self._node
    if node is None:
        return None
    while isinstance(node.op, int | None) and isinstance(node.parents[0], TapeNode):
        node = node.parents[0]
    return Step(getattr(node.op, "name", "assign"))


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Set `stop_gradient` to the opposite of `requires_grad`."""
    self.stop_gradient = not requires_grad
    return self


attach({method.__name__: method for method in (backward, clear_grad, gradient, register_hook, retain_grads)})
attach(
    {
        "clear_gradient": clear_grad,
        "grad": property(leaves.get_grad, _set_grad, _set_grad, "The sum of the backward passes so far, or None."),
        "_grad_ivar": lambda x: x.grad,
        "_set_grad_ivar": _set_grad,
        "grad_fn": property(_grad_fn),
        "is_leaf": property(_is_leaf),
        "requires_grad": property(lambda x: not x.stop_gradient, requires_grad_, doc="Not `stop_gradient`."),  # type: ignore[arg-type]
        "requires_grad_": requires_grad_,
    }
)
