"""The base of dygraph's layers, and its containers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from proa import nn
from proa._lib.parameters import Parameter
from proa.compat.fluid import _training
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.dygraph.layer_object_helper import LayerObjectHelper
from proa.compat.fluid.layers._creation import create_tensor
from proa.utils import unique_name

__all__ = ["Layer", "Sequential", "LayerList", "ParameterList"]


class Layer(nn.Layer):
    """A function with parameters, which are drawn under the program's seed. It can build a program too."""

    _built = False

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        super().__init__(name_scope, dtype)

    @property
    def _helper(self) -> LayerObjectHelper:  # type: ignore[override]
        """Layers of 1.x append operators through it."""
        return LayerObjectHelper(self._full_name)

    def create_parameter(  # type: ignore[override]
        self, shape: Sequence[int], attr: Any = None, dtype: Any = "float32", is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Any:  # fmt: skip
        """A parameter named after this layer, or None if `attr` is False."""
        return parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer)

    def create_variable(
        self, name: str | None = None, persistable: bool | None = None, dtype: Any = None, type: Any = None
    ) -> Any:
        """An empty variable named after this layer."""
        label = f"{self._full_name}.{name}" if name else unique_name.generate(f"{self._full_name}._generated_var")
        return create_tensor(dtype or self._dtype, label, bool(persistable))

    def sublayers(self, include_sublayers: bool = True, *, include_self: bool = False) -> list[nn.Layer]:  # type: ignore[override]
        """The sublayers at any depth, or without `include_sublayers` the direct ones."""
        return super().sublayers(include_self) if include_sublayers else [self] * include_self + list(self.children())

    def named_sublayers(self, prefix: str = "", *args: Any, include_sublayers: bool = True, **options: Any) -> Any:
        """`sublayers` with their paths."""
        found = super().named_sublayers(prefix, *args, **options)
        return found if include_sublayers else (pair for pair in found if pair[1] in {self, *self.children()})

    def set_dict(  # type: ignore[override]
        self, stat_dict: Mapping[str, Any], include_sublayers: bool = True, use_structured_name: bool = True
    ) -> None:
        """Copy in values keyed by path, or else by parameter name. Any that is absent or does not fit is an error."""
        targets = nn.Layer.state_dict(self, None, include_sublayers, use_hook=False)
        keys = {path: path if use_structured_name else tensor.name for path, tensor in targets.items()}
        if missing := [key for key in keys.values() if key not in stat_dict]:
            raise RuntimeError(f"set_dict: the state lacks {missing!s:.400}. set_state_dict skips what is absent.")
        others = nn.Layer.state_dict(self, use_hook=False)
        self.load_state_dict(others | {path: stat_dict[key] for path, key in keys.items()})

    load_dict = set_dict  # type: ignore[assignment]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, Parameter) and isinstance(getattr(type(self), name, None), property):
            self._parameters[name] = value  # 1.8 saves it under the property's name too, and programs look there.

    def _build_once(self, /, *inputs: Any, **kwargs: Any) -> None:
        """Runs before the first call, with its arguments: the place for parameters whose shapes depend on those."""

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        if not self._built:
            self._build_once(*inputs, **kwargs)
            self._built = True
        result = super().__call__(*inputs, **kwargs)
        return result if self.training else _training.evaluated(result)


class Sequential(nn.Sequential, Layer):
    """Calls its layers in order. Give layers, or (name, layer) pairs."""


class LayerList(nn.LayerList, Layer):
    """A list whose layers are registered."""


class ParameterList(nn.ParameterList, Layer):
    """A list whose parameters are registered."""
