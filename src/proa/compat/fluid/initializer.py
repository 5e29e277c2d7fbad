"""Initializers. One with a `seed`, or made under a program's `random_seed`, always gives the same numbers."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from proa._engine.core.primitives.elementwise import where
from proa._engine.core.random import default_stream
from proa._engine.core.tensor import Tensor, from_array, scalar
from proa._engine.ir.spec import Spec
from proa.nn import initializer as base
from proa.nn.initializer import Bilinear, Initializer, set_global_initializer

__all__ = [
    "Constant", "Uniform", "Normal", "TruncatedNormal", "Xavier", "Bilinear", "MSRA", "ConstantInitializer",
    "UniformInitializer", "NormalInitializer", "TruncatedNormalInitializer", "XavierInitializer", "BilinearInitializer",
    "MSRAInitializer", "NumpyArrayInitializer", "Initializer", "set_global_initializer", "init_on_cpu",
    "force_init_on_cpu",
]  # fmt: skip


@contextlib.contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    """Draw from the start of the stream of `seed`, unless that is 0, and leave the generator as it was."""
    if not seed:
        yield
        return
    outer = default_stream.seed, default_stream.draws
    default_stream.seed, default_stream.draws = seed, 0
    try:
        yield
    finally:
        default_stream.seed, default_stream.draws = outer


class _Random(Initializer):
    def __init__(self, drawn: Initializer, seed: int) -> None:
        self._drawn, self._seed = drawn, seed

    def _values(self, spec: Spec) -> Tensor:
        with _seeded(self._seed):
            return self._drawn._values(spec)


def _under_seed(initializer: Any, seed: int) -> Any:
    """`initializer` with `seed`, if it draws and has none of its own."""
    if seed and isinstance(initializer, _Random) and not initializer._seed:
        initializer = copy.copy(initializer)
        initializer._seed = seed
    return initializer


class ConstantInitializer(base.Constant):
    """`value` in every element."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        super().__init__(value)


class UniformInitializer(_Random):
    """Uniform between `low` and `high`, but for `diag_num` elements of `diag_val` with `diag_step` between them."""

    def __init__(
        self, low: float = -1.0, high: float = 1.0, seed: int = 0, diag_num: int = 0, diag_step: int = 0,
        diag_val: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(base.Uniform(low, high), seed)
        self._diagonal, self._diag_val = np.arange(diag_num) * (diag_step + 1), diag_val

    def _values(self, spec: Spec) -> Tensor:
        values = super()._values(spec)
        if not self._diagonal.size:
            return values
        if self._diagonal[-1] >= spec.size:
            raise ValueError(f"Uniform: diag_num and diag_step reach beyond the parameter {spec}.")
        chosen = np.zeros(spec.shape, bool)
        chosen.flat[self._diagonal] = True
        return where(from_array(chosen), scalar(self._diag_val, spec.dtype), values)


class NormalInitializer(_Random):
    """Gaussian with the mean `loc` and the deviation `scale`."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(base.Normal(loc, scale), seed)


class TruncatedNormalInitializer(_Random):
    """Gaussian, within two deviations of its mean."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        limits = loc - 2 * scale, loc + 2 * scale
        super().__init__(base.TruncatedNormal(loc, scale, *limits) if scale else base.Constant(loc), seed)


class XavierInitializer(_Random):
    """Uniform or Gaussian with the variance 2 / (fan_in + fan_out)."""

    def __init__(
        self, uniform: bool = True, fan_in: float | None = None, fan_out: float | None = None, seed: int = 0
    ) -> None:
        super().__init__((base.XavierUniform if uniform else base.XavierNormal)(fan_in, fan_out), seed)


class MSRAInitializer(_Random):
    """Uniform or Gaussian with the variance 2 / fan_in."""

    def __init__(self, uniform: bool = True, fan_in: float | None = None, seed: int = 0) -> None:
        super().__init__((base.KaimingUniform if uniform else base.KaimingNormal)(fan_in), seed)


class NumpyArrayInitializer(base.Assign):
    """The elements of the array `value`."""


def init_on_cpu() -> contextlib.AbstractContextManager[None]:
    """Has no effect."""
    return contextlib.nullcontext()


def force_init_on_cpu() -> bool:
    """False."""
    return False


Constant, Uniform, Normal = ConstantInitializer, UniformInitializer, NormalInitializer
TruncatedNormal, Xavier, MSRA = TruncatedNormalInitializer, XavierInitializer, MSRAInitializer
BilinearInitializer = Bilinear
