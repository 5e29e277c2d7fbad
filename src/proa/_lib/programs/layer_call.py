"""A method of a layer as one call of a program, for layers whose Python depends on sizes that vary."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer


def _places(layer: Layer) -> list[tuple[Any, str]]:
    tables = [table for part in layer.sublayers(include_self=True) for table in (part._parameters, part._buffers)]
    return [(table, name) for table in tables for name, tensor in table.items() if tensor is not None]


def state_of(layer: Layer) -> list[Tensor]:
    """The parameters and buffers of `layer`, as a `LayerCall` takes them."""
    return [table[name] for table, name in _places(layer)]


class LayerCall:
    """`method` on a copy of `layer` as it is now, with the tensors of a run in place of its parameters and buffers."""

    def __init__(self, layer: Layer, method: Callable[..., Any]) -> None:
        self.layer = copy.deepcopy(layer, {id(tensor): tensor for tensor in state_of(layer)})
        self.method = method
        self._places, self._lock = _places(self.layer), threading.RLock()

    def in_evaluation(self) -> LayerCall:
        """The same call with the layer in evaluation mode."""
        twin = LayerCall(self.layer, self.method)
        twin.layer.eval()
        return twin

    def __call__(self, state: list[Tensor], /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            for (table, name), tensor in zip(self._places, state):
                if table[name] is not tensor:
                    table[name] = tensor
            return self.method(self.layer, *args, **kwargs)
