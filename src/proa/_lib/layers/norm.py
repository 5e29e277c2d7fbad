"""The base of normalising layers, which mixed precision leaves in float32."""

from __future__ import annotations

from typing import Any

from proa._engine import release
from proa._lib.initializers.fixed import Constant
from proa._lib.layers.layer import Layer
from proa._lib.parameters import ParamAttr


class Norm(Layer):
    _omits_since = (0, 0)  # the release before which an attribute of False gave a frozen parameter

    def _affine(self, size: int, weight_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        if release.of("paddle") < self._omits_since:
            weight_attr, bias_attr = (
                ParamAttr(trainable=False) if attr is False else attr for attr in (weight_attr, bias_attr)
            )
        weight = self.create_parameter([size], weight_attr, default_initializer=Constant(1))
        return weight, self.create_parameter([size], bias_attr, is_bias=True)
