"""Functions that turn a function into its gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.tensor import zeros_like
from proa.compat.mindspore._autograd import Run, detached, taped
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, flattened, mapped, same, shell

__all__ = ["GradOperation", "grad", "value_and_grad", "get_grad", "vjp", "jvp", "stop_gradient"]

Function = Callable[..., Any]


def stop_gradient(value: Any) -> Any:
    """`value` as a constant."""
    return mapped(lambda x: shell(same(x._tensor, stops_gradient=True)), value)


def _listed(weights: Any) -> Sequence[Parameter]:
    listed = () if weights is None else (weights,) if isinstance(weights, Tensor) else tuple(weights)
    for weight in listed:
        if not isinstance(weight, Parameter):
            raise TypeError(f"weights must be parameters, got {type(weight).__name__}.")
    return listed


def _like(weights: Any, grads: Sequence[Any]) -> Any:
    return shell(grads[0]) if isinstance(weights, Tensor) else tuple(map(shell, grads))


def _without_sens(args: tuple[Any, ...], kwargs: dict[str, Any], has_sens: bool) -> tuple[tuple[Any, ...], Any]:
    if not has_sens:
        return args, None
    if "sens" in kwargs:
        return args, kwargs.pop("sens")
    if not args:
        raise TypeError("With sens_param=True, the last argument must be the gradient of the output.")
    return args[:-1], args[-1]


class GradOperation:
    """Makes the gradient of a function: for its first input, for all with `get_all`, or for weights `get_by_list`.

    With `sens_param`, the gradient function's last argument is the gradient of the output.
    """

    def __init__(self, *flags: Any, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False,
                 name: str | None = None) -> None:  # fmt: skip
        flags = flags[1:] if flags and isinstance(flags[0], str) else flags  # 0.x begins with a name
        settings = (*flags, *(get_all, get_by_list, sens_param)[len(flags) :])
        if len(settings) != 3 or not all(isinstance(flag, bool) for flag in settings):
            raise TypeError(f"GradOperation: get_all, get_by_list and sens_param must be bools, got {settings}.")
        self.get_all, self.get_by_list, self.sens_param = settings

    def _value_and_grad(self, fn: Function, weights: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, sens = _without_sens(args, kwargs, self.sens_param)
        listed = _listed(weights) if self.get_by_list else ()
        positions = []
        if self.get_all or not self.get_by_list:
            positions = [i for i, arg in enumerate(args) if flattened(arg)][: None if self.get_all else 1]
        run = taped(fn, args, kwargs, positions, listed)
        by_position, of_weights = run.gradients(run.output, sens, listed)
        of_inputs = tuple([by_position[position] for position in positions])
        if self.get_by_list:
            return run, (of_inputs, _like(weights, of_weights)) if self.get_all else _like(weights, of_weights)
        return run, of_inputs if self.get_all or not of_inputs else of_inputs[0]

    def __call__(self, fn: Function, weights: Any = None) -> Function:
        return lambda *args, **kwargs: self._value_and_grad(fn, weights, args, kwargs)[1]


def value_and_grad(
    fn: Function, grad_position: Any = 0, weights: Any = None, has_aux: bool = False, return_ids: bool = False,
    sens_param: bool = False,
) -> Function:  # fmt: skip
    """A function that gives `fn`'s result, and its gradients for the inputs at `grad_position` and for `weights`.

    With `has_aux` only the first result counts. With `return_ids` each gradient follows its position or name.
    """
    if grad_position is None and weights is None:
        raise ValueError("grad: grad_position and weights cannot both be None.")
    positions = () if grad_position is None else (grad_position,) if isinstance(grad_position, int) else grad_position
    if not isinstance(positions, tuple | list) or not all(type(each) is int and each >= 0 for each in positions):
        raise TypeError(f"grad: grad_position must be None, a position or a tuple of them, got {grad_position!r}.")
    listed, distinct = _listed(weights), sorted(set(positions))

    def call(*args: Any, **kwargs: Any) -> Any:
        args, sens = _without_sens(args, kwargs, sens_param)
        if distinct and distinct[-1] >= len(args):
            raise IndexError(f"grad: grad_position is {grad_position}, but there are {len(args)} inputs.")
        run = taped(fn, args, kwargs, distinct, listed)
        if has_aux and not (isinstance(run.output, tuple | list) and len(run.output) > 1):
            raise ValueError("grad: with has_aux=True the function must return more than one result.")
        by_position, cores = run.gradients(run.output[0] if has_aux else run.output, sens, listed)
        of_inputs: Any = tuple([by_position.get(position, args[position]) for position in positions])
        of_weights: Any = tuple(map(shell, cores))
        if return_ids:
            of_inputs, of_weights = tuple(zip(positions, of_inputs)), tuple(zip([w.name for w in listed], of_weights))
        of_inputs = of_inputs[0] if len(of_inputs) == 1 else of_inputs
        of_weights = of_weights[0] if isinstance(weights, Tensor) else of_weights
        grads = of_weights if grad_position is None else of_inputs if weights is None else (of_inputs, of_weights)
        value = run.value()
        return (value[0], *detached(value[1:])) if has_aux else value, grads

    return call


def grad(
    fn: Function, grad_position: Any = 0, weights: Any = None, has_aux: bool = False, return_ids: bool = False,
    sens_param: bool = False,
) -> Function:  # fmt: skip
    """`value_and_grad` without the value. With `has_aux`, the other results follow the gradients."""
    both = value_and_grad(fn, grad_position, weights, has_aux, return_ids, sens_param)

    def call(*args: Any, **kwargs: Any) -> Any:
        value, grads = both(*args, **kwargs)
        return (grads, value[1:]) if has_aux else grads

    return call


def get_grad(gradients: Any, identifier: int | Parameter) -> Any:
    """The gradient for a position or a parameter, among those made with `return_ids`."""
    key, pending = identifier.name if isinstance(identifier, Parameter) else identifier, [gradients]
    for item in pending:
        if isinstance(item, tuple) and item:
            if not isinstance(item[0], int | str):
                pending += item
            elif item[0] == key:
                return item[1]
    raise RuntimeError(f"get_grad: there is no gradient for {key!r}.")


def vjp(fn: Function, *inputs: Any, weights: Any = None, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn`'s result, and a function from a gradient of that to the gradients of the inputs and of any `weights`."""
    listed = _listed(weights)
    run = Run(fn, inputs, {}, range(len(inputs)), listed)
    output, value = run.output[0] if has_aux else run.output, run.value()

    def pull_back(*v: Any) -> Any:
        by_position, of_weights = run.gradients(output, v[0] if len(v) == 1 else v, listed, retain=True)
        of_inputs = tuple(by_position.values())
        return of_inputs if weights is None else (of_inputs, _like(weights, of_weights))

    return (value[0], pull_back, _aux(value)) if has_aux else (value, pull_back)


def _aux(value: Sequence[Any]) -> Any:
    return detached(value[1] if len(value) == 2 else tuple(value[1:]))


def jvp(fn: Function, inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn`'s result, and its derivative in the direction `v`."""
    inputs, v = (tuple(each) if isinstance(each, tuple | list) else (each,) for each in (inputs, v))

    def along() -> Any:
        # The backward pass is linear in its seed, so its own gradient for the seed is the forward derivative.
        value, pull_back, *aux = vjp(fn, *inputs, has_aux=has_aux)
        seed = mapped(lambda x: shell(zeros_like(x._tensor)), value)
        return value, vjp(pull_back, seed)[1](v)[0], *aux

    return Run(along, (), {}, (), ()).value()
