"""The one switch of dygraph between training and evaluation, which `layers.dropout` follows."""

from __future__ import annotations

import weakref
from typing import Any

from proa._core.recorder import state
from proa.device._mode import in_dynamic_mode
from proa.static._variable import Variable

# The layer whose `train` or `eval` was called last. It is asked each time, since an export puts its mode back.
switched: weakref.ref[Any] | None = None


def is_dygraph_code() -> bool:
    """Whether this is dygraph, or code written for it that is being traced."""
    return in_dynamic_mode() or Variable._size_of is not None


def is_evaluating() -> bool:
    """Whether dygraph code runs after a layer's `eval`, or under `no_grad`."""
    layer = None if switched is None else switched()
    return is_dygraph_code() and not (state.grad_enabled and (layer is None or layer.training))
