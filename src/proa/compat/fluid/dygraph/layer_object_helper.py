"""The `_helper` of a `Layer`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from proa._lib.trees import listed
from proa.compat.fluid.dygraph.base import to_variable
from proa.compat.fluid.layer_helper import LayerHelper
from proa.compat.fluid.layers._activations import activate

__all__ = ["LayerObjectHelper"]


class LayerObjectHelper(LayerHelper):
    """A `LayerHelper` that outlives a call, and so is given the inputs and attributes themselves, not their names."""

    def __init__(self, name: str) -> None:
        super().__init__(name, name=name)

    def _of_call(self, inputs: Any, param_attr: Any = None) -> LayerHelper:
        given = [to_variable(item) if isinstance(item, np.ndarray) else item for item in listed(inputs)]
        return LayerHelper(self.layer_type, name=self.name, input=given, param_attr=param_attr)

    def iter_inputs_and_params(self, inputs_in: Any, param_attr_in: Any = None) -> Iterator[tuple[Any, Any]]:  # type: ignore[override]
        """Each input with its `ParamAttr`."""
        if param_attr_in is False:
            raise ValueError(f"{self.name}: param_attr cannot be False.")
        return self._of_call(inputs_in, param_attr_in).iter_inputs_and_params()

    def input_dtype(self, inputs_in: Any) -> Any:  # type: ignore[override]
        """The dtype that all inputs have."""
        return self._of_call(inputs_in).input_dtype()

    def append_activation(
        self, input_var: Any, act: str | None = None, use_cudnn: bool | None = None, use_mkl_dnn: bool | None = None
    ) -> Any:
        """Apply the activation that `act` names."""
        return activate(input_var, act)
