"""Derivatives of functions, which `incubate.autograd` and the older `autograd.functional` offer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.tensor import Tensor, zeros_like
from proa._engine.core.views import alias
from proa._engine.ir.errors import ShapeError
from proa._lib import jacobians
from proa._lib.gradients import as_gradient
from proa._lib.jacobians import gradients, joined
from proa._lib.trees import listed

__all__ = ["vjp", "jvp", "Jacobian", "Hessian"]

Function = Callable[..., Any]


def _like(model: Any, tensors: list[Tensor]) -> Any:
    return tensors[0] if isinstance(model, Tensor) else tuple(tensors)


def _variable(x: Tensor) -> Tensor:
    """A handle of its own, so that a tensor that is passed twice counts as two arguments."""
    twin = alias(x)
    twin.stop_gradient = False
    return twin


def _evaluated(func: Function, xs: Any) -> tuple[Any, list[Tensor]]:
    with grad_mode(True):
        inputs = [_variable(x) for x in listed(xs)]
        return func(*inputs), inputs


def vjp(func: Function, xs: Any, v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of `v`, by default ones, with its Jacobian.

    >>> paddle.incubate.autograd.vjp(paddle.square, paddle.to_tensor([1.0, 3.0]))[1].tolist()
    [2.0, 6.0]
    """
    ys, inputs = _evaluated(func, xs)
    return ys, _like(xs, gradients(listed(ys), inputs, v))


def jvp(func: Function, xs: Any, v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of its Jacobian with `v`, by default ones."""
    ys, inputs = _evaluated(func, xs)
    # A gradient is linear in its seeds, so its own gradient by them is the product that is wanted.
    seeds = [_variable(zeros_like(y)) for y in listed(ys)]
    if v is not None:
        v = [as_gradient("jvp", each, x._value.spec) for each, x in zip(listed(v), inputs, strict=True)]
    return ys, _like(ys, gradients(gradients(listed(ys), inputs, seeds), seeds, v))


class Jacobian(jacobians.Jacobian):
    """The Jacobian of `func` at `xs`, with all results and all inputs flattened and joined. Index it for a tensor."""

    def __init__(self, func: Function, xs: Any, is_batched: bool = False) -> None:
        ys, inputs = _evaluated(func, xs)
        self._prepare(listed(ys), inputs, is_batched)
        self.shape = tuple(self.shape)


class Hessian(Jacobian):
    """The Hessian at `xs` of a `func` that gives one number, or one for each entry of a batch."""

    def __init__(self, func: Function, xs: Any, is_batched: bool = False) -> None:
        def gradient(*inputs: Tensor) -> Tensor:
            y, batch = func(*inputs), inputs[0].shape[:is_batched]
            if joined([y], batch).shape[-1] != 1:
                raise ShapeError(f"Hessian: func must give one number for each entry, got shape {y.shape}.")
            return joined(gradients([y], inputs), batch)

        super().__init__(gradient, xs, is_batched)
