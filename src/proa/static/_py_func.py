"""The user's own Python as a call of a program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_array
from proa._lib.programs.program import default_main_program
from proa._lib.programs.record import check_static
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call, variable_like, write
from proa._lib.trees import listed
from proa.autograd import PyLayer


def _tensors(name: str, result: Any, count: int) -> list[Any]:
    results = list(result) if isinstance(result, list | tuple) else [result]
    if len(results) != count:
        raise ValueError(f"py_func: {name} must return {count} arrays, got {len(results)}.")
    return [None if item is None else from_array(np.asarray(item)) for item in results]


class _Differentiable(PyLayer):
    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, shown: list[bool], *inputs: Tensor) -> Any:
        outputs = forward(*inputs)
        ctx.function, ctx.inputs = backward, inputs
        ctx.arrays = [tensor.numpy() for tensor, is_shown in zip((*inputs, *outputs), shown) if is_shown]
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        found = ctx.function(*ctx.arrays, *(None if grad is None else grad.numpy() for grad in grads))
        found = _tensors("backward_func", found, len(ctx.inputs))
        return tuple(None if x.stop_gradient else grad for x, grad in zip(ctx.inputs, found))


def py_func(
    func: Callable[..., Any], x: Any, out: Any, backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Any = None,
) -> Any:  # fmt: skip
    """Have each run fill the variables `out` with `func` of the arrays of `x`.

    `backward_func` gets the inputs and outputs that are not skipped, then the outputs' gradients.
    It returns the gradients of the inputs.
    """
    check_static("py_func")
    inputs, outputs, skipped = listed(x), listed(out), set(listed(skip_vars_in_backward_input))
    if not all(isinstance(item, Variable) for item in inputs + outputs):
        raise TypeError("py_func: x and out must be variables or lists of them.")
    shown = [variable not in skipped for variable in inputs + outputs]

    def forward(*tensors: Tensor) -> list[Tensor]:
        result = func(*(tensor.numpy() for tensor in tensors))
        return _tensors("func", result, len(outputs)) if outputs else []

    def call(*tensors: Tensor) -> Any:
        if backward_func is None:
            return forward(*tensors)
        return listed(_Differentiable.apply(forward, backward_func, shown, *tensors))

    results = [variable_like(output, default_main_program()._name("py_func")) for output in outputs]
    for result in results:
        result._stop_gradient = backward_func is None
    append_call("py_func", call, inputs, results, has_effect=True)
    for output, result in zip(outputs, results):
        write(output, result)
    return out
