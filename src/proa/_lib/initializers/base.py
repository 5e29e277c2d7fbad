"""What every initializer shares, and the process-wide defaults."""

from __future__ import annotations

from typing import Any

from proa._engine.core import views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir.spec import Spec


class Initializer:
    """Calling one on a tensor overwrites it. A subclass overrides `forward` and writes to the tensor there."""

    def __call__(self, param: Tensor, block: Any = None) -> None:
        with grad_mode(False):
            self.forward(param, block)

    def forward(self, var: Tensor, block: Any = None) -> None:
        """Overwrite `var`, keeping its shape and dtype."""
        if not isinstance(var, Tensor):
            raise TypeError(f"{type(self).__name__}: expected a tensor to initialize, got {type(var).__name__}.")
        views.write(var, conform(self._values(spec_of(var)), spec_of(var))._value)

    def _values(self, spec: Spec) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define forward(var, block).")


global_initializers: dict[str, Initializer | None] = {"weight": None, "bias": None}


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Replace the layers' own defaults for parameters made from now on; None restores them. A `ParamAttr` wins."""
    for given in (weight_init, bias_init):
        if given is not None and not isinstance(given, Initializer):
            raise TypeError(f"set_global_initializer: expected an Initializer or None, got {given!r}.")
    global_initializers.update(weight=weight_init, bias=bias_init)
