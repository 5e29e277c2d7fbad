"""The two ways to ask for gradients: into the leaves' `grad`, or as results."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from proa._engine.core.autograd import backward as cached
from proa._engine.core.autograd.engine import Edge, propagate
from proa._engine.core.autograd.partial import dense
from proa._engine.core.autograd.tape import edge, grad_mode
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.recorder import run_checks
from proa._engine.core.tensor import Tensor, filled
from proa._engine.core.value import user_site
from proa._engine.core.views import alias
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec

Tensors = Tensor | Sequence[Tensor]
Seeds = Tensor | Sequence[Tensor | None] | None


def as_gradient(name: str, gradient: Any, spec: Spec, what: str = "gradient") -> Tensor:
    """A gradient that the user supplied for a tensor of `spec`, checked and in that tensor's dtype."""
    if not isinstance(gradient, Tensor):
        raise TypeError(f"{name}: a {what} must be a Tensor, got {type(gradient).__name__}.")
    # Programs from before 0-d tensors give [1] for [].
    if tuple(gradient.shape) != spec.shape and not gradient.size == spec.size == 1:
        raise ShapeError(f"{name}: got a {what} of shape {gradient.shape} for a tensor of shape {list(spec.shape)}.")
    return astype(reshaped(gradient, spec.shape), spec.dtype)


def _listed(name: str, what: str, tensors: Any) -> list[Tensor]:
    result = list(tensors) if isinstance(tensors, list | tuple | set) else [tensors]
    for tensor in result:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name}: {what} must be tensors, got {type(tensor).__name__}.")
    return result


def _seeds(name: str, outputs: Tensors, given: Seeds) -> list[tuple[Edge, Tensor]]:
    outputs = _listed(name, "outputs", outputs)
    gradients = [given] if isinstance(given, Tensor) else [None] * len(outputs) if given is None else list(given)
    if len(gradients) != len(outputs):
        raise ValueError(f"{name}: got {len(gradients)} gradients for {len(outputs)} outputs.")
    seeds = []
    for output, gradient in zip(outputs, gradients):
        spec, root = output._value.spec, edge(output)
        seed = filled(spec, 1) if gradient is None else alias(as_gradient(name, gradient, spec))
        if root is not None:
            seeds.append((root, seed))
    return seeds


def backward(tensors: Tensors, grad_tensors: Seeds = None, retain_graph: bool = False) -> None:
    """Add the gradients of `tensors` to the `grad` of the leaves they depend on. A missing seed is all ones."""
    with grad_mode(False):
        seeds = _seeds("backward", tensors, grad_tensors)
    if seeds:
        cached.backward([root for root, _ in seeds], [seed._value for _, seed in seeds], retain_graph)
    else:
        notice = "backward: the tensor has stop_gradient=True, so no gradient was computed."
        warnings.warn_explicit(notice, UserWarning, *(user_site() or ("proa", 0)), registry=_noticed)


_noticed: dict[Any, Any] = {}


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | None = None,
) -> list[Any]:
    """The gradient of the sum of `outputs` for each of `inputs`, leaving every leaf's `grad` as it is.

    With `create_graph` the results can be differentiated in turn. `no_grad_vars` count as constants. An input
    that no output depends on is an error, or gives None with `allow_unused`.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported; use backward().")
    targets = [edge(tensor) for tensor in _listed("grad", "inputs", inputs)]
    constants = [] if no_grad_vars is None else _listed("grad", "no_grad_vars", no_grad_vars)
    blocked = {place for place in map(edge, constants) if place is not None}
    with grad_mode(create_graph):
        found = propagate(
            _seeds("grad", outputs, grad_outputs),
            [target for target in targets if target is not None],
            retain_graph=create_graph if retain_graph is None else retain_graph,
            blocked=blocked,
        )
        results = [
            alias(dense(found[target])) if target is not None and target in found else None for target in targets
        ]
    run_checks()
    for index, result in enumerate(results):
        if result is None and not allow_unused:
            why = "has stop_gradient=True" if targets[index] is None else "is not used by any output"
            raise ValueError(f"grad: input {index} {why}. Pass allow_unused=True to get None for it.")
    return results
