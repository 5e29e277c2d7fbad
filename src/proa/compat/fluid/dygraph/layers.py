"""The base of dygraph's layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import nn
from proa.compat.fluid._parameters import parameter

__all__ = ["Layer"]


class Layer(nn.Layer):
    """A function with parameters, which are drawn under the program's seed. It can build a program too."""

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        super().__init__(name_scope, dtype)

    def create_parameter(  # type: ignore[override]
        self, shape: Sequence[int], attr: Any = None, dtype: Any = "float32", is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Any:  # fmt: skip
        """A parameter named after this layer, or None if `attr` is False."""
        return parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer)
