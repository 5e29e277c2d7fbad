"""The classes of Paddle 1, which Paddle 2.5 moved here."""

from __future__ import annotations

from typing import Any

from proa._lib.initializers.fixed import Assign, Constant
from proa._lib.initializers.random import Normal, TruncatedNormal, Uniform, _Kaiming, _Xavier


def _refuse_seed(initializer: Any, seed: int) -> None:
    if seed:
        raise NotImplementedError(f"{type(initializer).__name__}: a seed of its own is not supported; call seed().")


class ConstantInitializer(Constant):
    """`Constant`."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        super().__init__(value)


class NumpyArrayInitializer(Assign):
    """`Assign`."""


class NormalInitializer(Normal):
    """`Normal` with the mean `loc` and the deviation `scale`."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        _refuse_seed(self, seed)
        super().__init__(loc, scale)


class TruncatedNormalInitializer(TruncatedNormal):
    """`TruncatedNormal` with the mean `loc` and the deviation `scale`."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0, a: float = -2.0, b: float = 2.0) -> None:
        _refuse_seed(self, seed)
        super().__init__(loc, scale, a, b)


class UniformInitializer(Uniform):
    """`Uniform`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        _refuse_seed(self, seed)
        super().__init__(low, high)


class XavierInitializer(_Xavier):
    """`XavierUniform`, or without `uniform` `XavierNormal`."""

    def __init__(
        self, uniform: bool = True, fan_in: Any = None, fan_out: Any = None, seed: int = 0, gain: float = 1.0
    ) -> None:
        _refuse_seed(self, seed)
        super().__init__(fan_in, fan_out, gain)
        self._is_uniform = uniform


class MSRAInitializer(_Kaiming):
    """`KaimingUniform`, or without `uniform` `KaimingNormal`."""

    def __init__(
        self, uniform: bool = True, fan_in: float | None = None, seed: int = 0, negative_slope: float = 0,
        nonlinearity: str = "relu", mode: str = "fan_in",
    ) -> None:  # fmt: skip
        _refuse_seed(self, seed)
        super().__init__(fan_in, negative_slope, nonlinearity, mode)
        self._is_uniform = uniform
