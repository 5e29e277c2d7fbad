"""The initializers as functions that fill a tensor in place and return it."""

from __future__ import annotations

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_rank
from proa.nn import initializer
from proa.nn.initializer import calculate_gain

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_",
    "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip


def _filled(tensor: Tensor, rule: initializer.Initializer) -> Tensor:
    rule(tensor)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Apply `Constant(val)`."""
    return _filled(tensor, initializer.Constant(val))


def ones_(tensor: Tensor) -> Tensor:
    """Apply `Constant(1)`."""
    return _filled(tensor, initializer.Constant(1))


def zeros_(tensor: Tensor) -> Tensor:
    """Apply `Constant(0)`."""
    return _filled(tensor, initializer.Constant(0))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Apply `Uniform(a, b)`."""
    return _filled(tensor, initializer.Uniform(a, b))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Apply `Normal(mean, std)`."""
    return _filled(tensor, initializer.Normal(mean, std))


def trunc_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> Tensor:
    """Apply `TruncatedNormal(mean, std, a, b)`."""
    return _filled(tensor, initializer.TruncatedNormal(mean, std, a, b))


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    """Apply `Orthogonal(gain)`."""
    return _filled(tensor, initializer.Orthogonal(gain))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Apply `Dirac(groups)`."""
    return _filled(tensor, initializer.Dirac(groups))


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Tensor:
    """Apply `XavierNormal(fan_in, fan_out, gain)`."""
    return _filled(tensor, initializer.XavierNormal(fan_in, fan_out, gain))


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Tensor:
    """Apply `KaimingNormal(None, a, nonlinearity, mode)`."""
    return _filled(tensor, initializer.KaimingNormal(None, a, nonlinearity, mode))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Tensor:
    """Apply `XavierUniform(fan_in, fan_out, gain)`."""
    return _filled(tensor, initializer.XavierUniform(fan_in, fan_out, gain))


def kaiming_uniform_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Tensor:
    """Apply `KaimingUniform(None, a, nonlinearity, mode)`."""
    return _filled(tensor, initializer.KaimingUniform(None, a, nonlinearity, mode))


def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity."""
    check_rank("eye_", tensor, 2)
    return _filled(tensor, initializer.Assign(np.eye(tensor.shape[0], tensor.shape[1])))
