"""The largest singular value of a weight, by power iteration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from proa._engine.core.checks import check_axis
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.layers.layer import Layer
from proa._lib.parameters import ParamAttr
from proa.nn.initializer import Normal
from proa.nn.utils.spectral_norm_hook import as_matrix, largest_singular_value, power_iteration


class SpectralNorm(Layer):
    """Divides its input, a weight with rows along `dim`, by an estimate of its largest singular value.

    Each call takes `power_iters` steps from the vectors `weight_u` and `weight_v`, which it leaves as they are.
    """

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._weight_shape, self._power_iters, self._eps = list(weight_shape), power_iters, eps
        self._dim = check_axis("SpectralNorm", dim, len(weight_shape))
        if min(weight_shape) < 1:
            raise ShapeError(f"SpectralNorm: the sizes of weight_shape must be positive, got {self._weight_shape}.")
        self.weight_u, self.weight_v = (
            self.create_parameter([size], ParamAttr(trainable=False), default_initializer=Normal())
            for size in (weight_shape[dim], math.prod(weight_shape) // weight_shape[dim])
        )

    def forward(self, x: Tensor) -> Tensor:
        matrix = as_matrix(x, self._dim)
        u, v = power_iteration(matrix, self.weight_u, self.weight_v, self._power_iters, self._eps)
        return x / largest_singular_value(matrix, u, v)
