"""Initializers that draw nothing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, filled, from_array, wrap
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.initializers.base import Initializer


class Constant(Initializer):
    """`value` in every element."""

    def __init__(self, value: float = 0.0) -> None:
        if value is None:
            raise ValueError("Constant: value must be a number, got None.")
        self._value = value

    def _values(self, spec: Spec) -> Tensor:
        return filled(spec, self._value)


class Assign(Initializer):
    """The elements of `value`, an array, nested list or tensor. As in Paddle, a new parameter takes its shape."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        self._value = wrap(value._value) if isinstance(value, Tensor) else from_array(np.asarray(value))

    def _values(self, spec: Spec) -> Tensor:
        if self._value.size != spec.size:
            raise ShapeError(f"Assign: a value of shape {self._value.shape} cannot fill a parameter {spec}.")
        return reshaped(self._value, spec.shape)


class Dirac(Initializer):
    """Convolution weights that pass the input channels of each of `groups` groups through unchanged."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        self._groups = groups

    def _values(self, spec: Spec) -> Tensor:
        if spec.ndim not in (3, 4, 5) or self._groups < 1 or spec.shape[0] % self._groups:
            raise ShapeError(f"Dirac: expected convolution weights that divide into {self._groups} groups, got {spec}.")
        filters, channels, *taps = spec.shape
        weights = np.zeros((self._groups, filters // self._groups, channels, *taps), np.float32)
        diagonal = np.arange(min(weights.shape[1:3]))
        centres: Any = (slice(None), diagonal, diagonal, *(size // 2 for size in taps))
        weights[centres] = 1
        return from_array(weights.reshape(spec.shape))


class Bilinear(Initializer):
    """Square filters with which a transposed convolution interpolates bilinearly."""

    def _values(self, spec: Spec) -> Tensor:
        if spec.ndim != 4 or spec.shape[2] != spec.shape[3]:
            raise ShapeError(f"Bilinear: expected weights [in, out, size, size], got {spec}.")
        factor = math.ceil(spec.shape[3] / 2)
        tent = 1 - abs(np.arange(spec.shape[3]) - (2 * factor - 1 - factor % 2) / 2) / factor
        return from_array(np.broadcast_to(np.outer(tent, tent), spec.shape))
