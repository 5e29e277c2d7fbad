"""Entering and leaving dygraph, and its tensors."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from proa import autograd, enable_static
from proa._engine import release
from proa._engine.core import views
from proa._engine.core.autograd import leaves
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.layers import layer
from proa._lib.mode import disable_static, in_dynamic_mode
from proa._lib.places import CPUPlace
from proa._lib.programs.program import Program, program_guard
from proa.autograd import no_grad
from proa.compat.fluid import _training
from proa.utils import unique_name

__all__ = [
    "guard", "enable_dygraph", "disable_dygraph", "enable_imperative", "disable_imperative", "enabled", "to_variable",
    "grad", "no_grad", "BackwardStrategy",
]  # fmt: skip

_asks_for_host = True


@dataclasses.dataclass(slots=True)
class BackwardStrategy:
    """For `backward`, where it has no effect: gradients are always summed in one order."""

    sort_sum_gradient: bool = False


def enable_dygraph(place: Any = None) -> None:
    """Compute at once from now on."""
    global _asks_for_host
    disable_static(place)
    _asks_for_host = place is None or isinstance(place, CPUPlace)


def disable_dygraph() -> None:
    """Build programs from now on."""
    layer.switched = None
    enable_static()


enable_imperative, disable_imperative = enable_dygraph, disable_dygraph


def enabled() -> bool:
    """Whether this is dygraph."""
    return in_dynamic_mode()


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """Dygraph for the length of a block, in which generated names count from 0."""
    was_dynamic, outer = in_dynamic_mode(), layer.switched
    with program_guard(Program(), Program()), unique_name.guard():
        enable_dygraph(place)
        layer.switched = None
        try:
            yield
        finally:
            (disable_static if was_dynamic else enable_static)()
            layer.switched = outer


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: Any = None) -> Tensor:
    """A tensor of an array or list. In 1.x on a `CPUPlace` it shares writes with an array, unless `zero_copy=False`."""
    if isinstance(value, Tensor):
        return value
    if not _training.is_dygraph_code():
        raise RuntimeError("to_variable is for dygraph. Use it inside fluid.dygraph.guard().")
    array, by_default = np.atleast_1d(value), _asks_for_host and release.of("paddle") < (2,)
    shares = array is value and array.flags.c_contiguous and (by_default if zero_copy is None else zero_copy)
    result: Any = views.from_shared_array(array) if shares else from_array(array)
    result = result if dtype is None else result.astype(dtype)
    if name is not None:
        result.name = name
    leaves.mark_as_fluids([result])
    return result


def grad(
    outputs: Any, inputs: Any, grad_outputs: Any = None, retain_graph: bool | None = None, create_graph: bool = False,
    only_inputs: bool = True, allow_unused: bool = False, no_grad_vars: Any = None, backward_strategy: Any = None,
) -> list[Any]:  # fmt: skip
    """The gradients of the sum of `outputs` for `inputs`. With `create_graph` they can be differentiated."""
    return autograd.grad(
        outputs, inputs, grad_outputs, retain_graph, create_graph, only_inputs, allow_unused, no_grad_vars
    )
