"""Hooks that compute a layer's weight from other parameters before each call."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core.checks import check_axis
from proa._engine.core.tensor import Tensor, spec_of
from proa._lib.layers.layer import Layer
from proa._lib.parameters import make_parameter
from proa.nn.initializer import Assign
from proa.nn.utils.spectral_norm_hook import (
    _weight,
)


def _holding(layer: Layer, value: Tensor, like: Any) -> Tensor:
    """A new parameter of `layer`, which is frozen if `like` is."""
    order = spec_of(like).order if like.shape == value.shape else None
    parameter = make_parameter(layer._full_name, value.shape, value.dtype, Assign(value), False, None, order)
    parameter.stop_gradient = like.stop_gradient
    return parameter


class _WeightNorm:
    def __init__(self, name: str, kept: int | None) -> None:
        self.name, self.kept = name, kept

    def lengths(self, v: Tensor) -> Tensor:
        """Shaped to broadcast against `v`."""
        others = [axis for axis in range(v.ndim) if axis != self.kept]
        return tensor.sqrt((tensor.sum(v * v, others, keepdim=True) if others else v * v) + 1e-24)

    def __call__(self, layer: Layer, inputs: Any) -> None:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        lengths = self.lengths(v)
        setattr(layer, self.name, v * (tensor.reshape(g, lengths.shape) / lengths))


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Split a weight into a direction `<name>_v` and a length `<name>_g` for each index along `dim`.

    With None, or as in Paddle -1, the whole weight has one length (Salimans and Kingma, 2016).
    """
    v = _weight("weight_norm", layer, name)
    hook = _WeightNorm(name, None if dim in (None, -1) else check_axis("weight_norm", dim, v.ndim))
    layer.add_parameter(f"{name}_v", layer._parameters.pop(name))
    layer.add_parameter(
        f"{name}_g", _holding(layer, tensor.reshape(hook.lengths(v), [] if hook.kept is None else [-1]), v)
    )
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Undo `weight_norm`, leaving one parameter with the weight's present value."""
    for key, (hook, *_) in layer._forward_pre_hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(layer, ())
            weight = _holding(layer, getattr(layer, name), getattr(layer, f"{name}_v"))
            for suffix in ("", "_v", "_g"):
                delattr(layer, name + suffix)
            del layer._forward_pre_hooks[key]
            layer.add_parameter(name, weight)
            return layer
    raise ValueError(f"remove_weight_norm: {name!r} of {type(layer).__name__} has no weight norm.")
