"""Distributions over correlated vectors and over correlations."""

from __future__ import annotations

import functools
import math
from typing import Any

import proa
from proa import linalg
from proa._engine.core.checks import broadcast_shapes
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa.distribution._base import Distribution, Sizes, parameters, register_kl
from proa.distribution._gamma import Beta


class MultivariateNormal(Distribution):
    """The Gaussian over vectors. Give one of its covariance, the inverse of that, and its lower Cholesky factor."""

    def __init__(
        self, loc: Any, covariance_matrix: Any = None, precision_matrix: Any = None, scale_tril: Any = None
    ) -> None:
        given = [matrix for matrix in (covariance_matrix, precision_matrix, scale_tril) if matrix is not None]
        if len(given) != 1:
            raise ValueError("MultivariateNormal: give one of covariance_matrix, precision_matrix and scale_tril.")
        loc, matrix = parameters(loc, *given)
        loc = loc if loc.ndim else loc[None]
        if matrix.shape[-2:] != loc.shape[-1:] * 2:
            raise ShapeError(f"MultivariateNormal: a matrix of shape {matrix.shape} does not fit loc {loc.shape}.")
        if scale_tril is not None:
            self._factor = matrix.tril()
        elif covariance_matrix is not None:
            self._factor = linalg.cholesky(matrix)
        else:
            self._factor = linalg.inv(linalg.cholesky(matrix.flip([-2, -1])).flip([-2, -1]).matrix_transpose()).tril()
        batch = broadcast_shapes("MultivariateNormal", tuple(loc.shape[:-1]), tuple(matrix.shape[:-2]))
        super().__init__(batch, loc.shape[-1:])
        self.loc, self.dtype, self._dtype = self._spread(loc, ()), loc.dtype, loc.dtype

    @functools.cached_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._factor.expand([*self.batch_shape, *self.event_shape * 2])

    @functools.cached_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self.scale_tril @ self.scale_tril.matrix_transpose()

    @functools.cached_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return linalg.cholesky_inverse(self.scale_tril)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (self.scale_tril**2).sum(-1)

    def _half_log_det(self) -> Tensor:
        return self.scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def _whitened_square(self, columns: Tensor) -> Tensor:
        return (linalg.triangular_solve(self._factor, columns, upper=False) ** 2).sum([-2, -1])

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.loc + (self._factor @ proa.randn([*self._extend_shape(shape), 1], self._dtype))[..., 0]

    def entropy(self) -> Tensor:
        return self._half_log_det() + self.event_shape[0] * (1 + math.log(math.tau)) / 2

    def log_prob(self, value: Any) -> Tensor:
        distance = self._whitened_square((self._value(value) - self.loc)[..., None])
        return -(distance + self.event_shape[0] * math.log(math.tau)) / 2 - self._half_log_det()


@register_kl(MultivariateNormal, MultivariateNormal)
def _normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    spread = q._whitened_square(p._factor) + q._whitened_square((p.loc - q.loc)[..., None])
    return (spread - p.event_shape[0]) / 2 + q._half_log_det() - p._half_log_det()


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices c, whose density is proportional to det(c) ** (concentration - 1).

    Both values of `sample_method` draw from that same distribution, by the onion method.
    """

    concentration: Tensor

    def __init__(self, dim: int = 2, concentration: Any = 1.0, sample_method: str = "onion") -> None:
        if not isinstance(dim, int) or dim < 2 or sample_method not in ("onion", "cvine"):
            raise ValueError(f"LKJCholesky: expected dim >= 2 and 'onion' or 'cvine', got {dim!r}, {sample_method!r}.")
        self._hold(concentration=concentration)
        self.dim, self.sample_method, self._event_shape = dim, sample_method, (dim, dim)

    def _rows(self) -> tuple[Tensor, Tensor]:
        """For each row but the first, the beta parameters of its squared length left of the diagonal."""
        half = proa.arange(1, self.dim, dtype=self._dtype) / 2
        return half, self.concentration[..., None] + (self.dim - 1) / 2 - half

    def sample(self, sample_shape: Sizes = ()) -> Tensor:
        square = Beta(*self._rows()).sample(sample_shape)
        square = proa.concat([proa.zeros_like(square[..., :1]), square], -1)[..., None]
        directions = proa.randn(self._extend_shape(sample_shape), self._dtype).tril(-1)
        lengths = directions.norm(2, -1, True).clip(proa.finfo(self._dtype).tiny)
        return square.sqrt() * directions / lengths + (1 - square).sqrt() * proa.eye(self.dim, dtype=self._dtype)

    def log_prob(self, value: Any) -> Tensor:
        half, rest = self._rows()
        log_area = half * math.log(math.pi) + rest.lgamma() - (rest + half).lgamma()
        return (2 * (rest - 1) * self._value(value).diagonal(0, -2, -1)[..., 1:].log() - log_area).sum(-1)
