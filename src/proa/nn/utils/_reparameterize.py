"""Hooks that compute a layer's weight from other parameters before each call."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._core import views
from proa._core.autograd.tape import grad_mode
from proa._core.checks import check_axis
from proa._core.primitives.elementwise import commit
from proa._core.tensor import Tensor, spec_of
from proa.device._mode import in_dynamic_mode
from proa.nn._common import Linear
from proa.nn._conv import _ConvTranspose
from proa.nn._layer import Layer
from proa.nn._parameter import make_parameter
from proa.nn._spectral import as_matrix, largest_singular_value, power_iteration, unit
from proa.nn.initializer import Assign


def _weight(caller: str, layer: Layer, name: str) -> Tensor:
    if not in_dynamic_mode():
        raise NotImplementedError(f"{caller} is for dynamic mode.")
    if layer._parameters.get(name) is None:
        raise RuntimeError(f"{caller}: {type(layer).__name__} has no parameter {name!r}, or it is already normalised.")
    return layer._parameters[name]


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


class _SpectralNorm:
    def __init__(self, name: str, dim: int, iterations: int, eps: float) -> None:
        self.name, self.dim, self.iterations, self.eps = name, dim, iterations, eps

    def __call__(self, layer: Layer, inputs: Any) -> None:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = as_matrix(weight, self.dim)
        if layer.training:
            with grad_mode(False):
                new_u, new_v = power_iteration(matrix, u, v, self.iterations, self.eps)
            views.move_statistics((u, v), (commit(u, new_u)._value, commit(v, new_v)._value))
        setattr(layer, self.name, weight / largest_singular_value(matrix, u, v))


def spectral_norm(
    layer: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divide a weight, kept as `<name>_orig`, by its largest singular value (Miyato et al., 2018).

    Each call in training improves the estimate. The matrix has its rows along `dim`, by default the outputs.
    """
    weight = _weight("spectral_norm", layer, name)
    if n_power_iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {n_power_iterations}.")
    dim = check_axis(
        "spectral_norm", int(isinstance(layer, Linear | _ConvTranspose)) if dim is None else dim, weight.ndim
    )
    layer.add_parameter(f"{name}_orig", layer._parameters.pop(name))
    setattr(layer, name, weight * 1.0)
    for part, size in (("u", weight.shape[dim]), ("v", weight.size // weight.shape[dim])):
        layer.register_buffer(f"{name}_{part}", unit(tensor.randn([size], weight.dtype), eps))
    layer.register_forward_pre_hook(_SpectralNorm(name, dim, n_power_iterations, eps))
    return layer
