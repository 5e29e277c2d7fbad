"""Derivatives as cells, and other names of `nn` that are no layers."""

from __future__ import annotations

import contextlib
from typing import Any

from proa._lib.unsupported import unsupported
from proa.compat.mindspore._gradients import jvp, vjp
from proa.compat.mindspore._mindir.running import GraphCell
from proa.compat.mindspore.nn._cell import Cell

__all__ = ["Jvp", "Vjp", "no_init_parameters", "GraphCell", "AdaSumByGradWrapCell", "AdaSumByDeltaWeightWrapCell"]


class _Derivative(Cell):
    def __init__(self, fn: Any) -> None:
        super().__init__()
        self.fn = fn


class Jvp(_Derivative):
    """Takes the inputs of `fn` and then a direction. Gives its output, and its derivative in that direction."""

    def construct(self, *args: Any) -> Any:
        return jvp(self.fn, args[:-1] if len(args) > 2 else args[0], args[-1])


class Vjp(_Derivative):
    """Takes the inputs of `fn` and then its output's gradient. Gives its output, and the inputs' gradients."""

    def construct(self, *args: Any) -> Any:
        output, backward = vjp(self.fn, *args[:-1])
        return output, backward(args[-1])


def no_init_parameters() -> contextlib.AbstractContextManager[None]:
    """A block in which the original puts off initial values, to save time. Here they are drawn as usual."""
    return contextlib.nullcontext()


# Training steps ask whether their optimizer is one of these.
AdaSumByGradWrapCell = unsupported("mindspore.nn.AdaSumByGradWrapCell", "use DATA_PARALLEL's mean.")
AdaSumByDeltaWeightWrapCell = unsupported("mindspore.nn.AdaSumByDeltaWeightWrapCell", "use DATA_PARALLEL's mean.")
