"""Entering and leaving dygraph, and its tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from proa import _release, autograd
from proa._core.autograd import leaves
from proa._core.tensor import Tensor, from_array
from proa.autograd import no_grad
from proa.device._mode import disable_static, in_dynamic_mode
from proa.static._mode import enable_static
from proa.static._program import Program, program_guard
from proa.utils import unique_name

__all__ = ["guard", "enable_dygraph", "disable_dygraph", "enabled", "to_variable", "grad", "no_grad"]

_ACCUMULATING = leaves.grad_so_far


def _overwrite_gradients(overwrites: bool) -> None:
    """In 1.x each backward pass replaces the gradients that it reaches."""
    leaves.grad_so_far = (lambda leaf: None) if overwrites else _ACCUMULATING


def enable_dygraph(place: Any = None) -> None:
    """Compute at once from now on."""
    disable_static(place)
    _overwrite_gradients(_release.of("paddle") < (2, 0, 0))


def disable_dygraph() -> None:
    """Build programs from now on."""
    _overwrite_gradients(False)
    enable_static()


def enabled() -> bool:
    """Whether this is dygraph."""
    return in_dynamic_mode()


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """Dygraph for the length of a block, in which generated names count from 0."""
    was_dynamic, rule = in_dynamic_mode(), leaves.grad_so_far
    with program_guard(Program(), Program()), unique_name.guard():
        enable_dygraph(place)
        try:
            yield
        finally:
            (disable_static if was_dynamic else enable_static)()
            leaves.grad_so_far = rule


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: Any = None) -> Tensor:
    """A tensor with a copy of an array or list, in its own dtype. A tensor is returned as it is."""
    if isinstance(value, Tensor):
        return value
    if not in_dynamic_mode():
        raise RuntimeError("to_variable is for dygraph. Use it inside fluid.dygraph.guard().")
    result: Any = from_array(np.atleast_1d(value))
    result = result if dtype is None else result.astype(dtype)
    if name is not None:
        result.name = name
    return result


def grad(
    outputs: Any, inputs: Any, grad_outputs: Any = None, retain_graph: bool | None = None, create_graph: bool = False,
    only_inputs: bool = True, allow_unused: bool = False, no_grad_vars: Any = None, backward_strategy: Any = None,
) -> list[Any]:  # fmt: skip
    """The gradients of the sum of `outputs` for `inputs`. With `create_graph` they can be differentiated."""
    return autograd.grad(
        outputs, inputs, grad_outputs, retain_graph, create_graph, only_inputs, allow_unused, no_grad_vars
    )
