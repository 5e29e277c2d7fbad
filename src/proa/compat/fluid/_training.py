"""The one switch of dygraph between training and evaluation, which `layers.dropout` follows."""

from __future__ import annotations

from typing import Any

from proa._engine import release
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor
from proa._lib.layers import layer as _layer
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves
from proa.tensor import zeros_like


def is_dygraph_code() -> bool:
    """Whether this is dygraph, or code written for it that is being traced."""
    return in_dynamic_mode() or Variable._size_of is not None


def is_evaluating() -> bool:
    """Whether dygraph code runs after a layer's `eval`, or under `no_grad`."""
    layer = None if _layer.switched is None else _layer.switched()
    return is_dygraph_code() and not (state.grad_enabled and (layer is None or layer.training))


def _unless_training(gradient: Tensor) -> Tensor:
    layer = None if _layer.switched is None else _layer.switched()
    if layer is not None and layer.training:
        release.refuse_if_mixed("What is computed between eval() and train() has no gradient in Paddle 1.x, unlike 2.x")
        return zeros_like(gradient)
    return gradient


def evaluated(result: Any) -> Any:
    """A layer's result. Paddle 1.x records nothing from `eval` until `train`, so programs take it for a constant."""
    if state.grad_enabled and release.may_be_fluid() and in_dynamic_mode() and is_evaluating():
        for tensor in leaves(result, Tensor):
            if not tensor.is_leaf:
                tensor.register_hook(_unless_training)
    return result
