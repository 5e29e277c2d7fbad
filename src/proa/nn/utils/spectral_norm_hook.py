"""The largest singular value of a weight, by power iteration."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core import old_rules, views
from proa._engine.core.autocast import casting
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.checks import check_axis
from proa._engine.core.primitives.elementwise import commit
from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer
from proa._lib.mode import in_dynamic_mode
from proa.nn import functional as F
from proa.nn._common import Linear
from proa.nn._conv import _ConvTranspose

__all__ = ["spectral_norm"]


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return tensor.reshape(tensor.moveaxis(weight, dim, 0), [weight.shape[dim], -1])


def unit(x: Tensor, eps: float) -> Tensor:
    return F.normalize(x, axis=0, epsilon=eps)


def power_iteration(matrix: Tensor, u: Tensor, v: Tensor, count: int, eps: float) -> tuple[Tensor, Tensor]:
    """Better estimates of the first singular vectors, without gradients."""
    fixed = matrix.detach()
    with casting(None):
        for _ in range(count):
            v = unit(tensor.matmul(u, fixed), eps)
            u = unit(tensor.matmul(fixed, v), eps)
    return u, v


@old_rules.current
def largest_singular_value(matrix: Tensor, u: Tensor, v: Tensor) -> Tensor:
    with casting(None):
        return tensor.dot(u, tensor.matmul(matrix, v))


def _weight(caller: str, layer: Layer, name: str) -> Tensor:
    if not in_dynamic_mode():
        raise NotImplementedError(f"{caller} is for dynamic mode.")
    if layer._parameters.get(name) is None:
        raise RuntimeError(f"{caller}: {type(layer).__name__} has no parameter {name!r}, or it is already normalised.")
    return layer._parameters[name]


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
