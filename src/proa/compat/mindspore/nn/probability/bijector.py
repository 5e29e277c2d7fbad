"""Invertible functions of each element, with the logarithms of their slopes."""

from __future__ import annotations

from typing import Any

from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore import ops
from proa.compat.mindspore._tensor import Tensor, translated
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.probability.distribution import Distribution, TransformedDistribution
from proa.nn import functional

__all__ = ["Bijector", "PowerTransform", "Exp", "ScalarAffine", "Softplus", "GumbelCDF", "Invert"]

_METHODS = "forward", "inverse", "forward_log_jacobian", "inverse_log_jacobian"
_log_sigmoid = translated(functional.log_sigmoid)


def _tensor(value: Any) -> Any:
    return value if isinstance(value, Tensor) else Tensor(value, mstype.float32)


class Bijector(Cell):
    """A subclass defines `_forward`, `_inverse` and `_forward_log_jacobian`.

    A call takes the name of a method and its value, or else a distribution to transform.
    """

    def __init__(
        self, is_constant_jacobian: bool = False, is_injective: bool = True, name: str | None = None, dtype: Any = None,
        param: dict[str, Any] | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.is_constant_jacobian, self.is_injective = is_constant_jacobian, is_injective
        self.name, self.dtype, self.parameters = name, dtype, dict(param or {})

    def forward(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The function."""
        return self._forward(_tensor(value), *args, **kwargs)

    def inverse(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Its inverse."""
        return self._inverse(_tensor(value), *args, **kwargs)

    def forward_log_jacobian(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The logarithm of the function's absolute slope."""
        return self._forward_log_jacobian(_tensor(value), *args, **kwargs)

    def inverse_log_jacobian(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The logarithm of the inverse's absolute slope."""
        return self._inverse_log_jacobian(_tensor(value), *args, **kwargs)

    def _inverse_log_jacobian(self, y: Any) -> Any:
        return -self._forward_log_jacobian(self._inverse(y))

    def _falls(self) -> Any:
        """Where the function falls, or None if it always rises."""
        return None

    def construct(self, name: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(name, Distribution):
            return TransformedDistribution(self, name, *args, **kwargs)
        if name not in _METHODS:
            raise ValueError(f"{self.cls_name}: there is no method {name!r}.")
        return getattr(self, name)(*args, **kwargs)


class PowerTransform(Bijector):
    """(1 + power * x) ** (1 / power), which for a power of 0 is exp(x)."""

    def __init__(self, power: Any = 0.0, name: str = "PowerTransform") -> None:
        super().__init__(name=name, param={"power": power})
        self.power = _tensor(power)
        if not (self.power >= 0).all():
            raise ValueError(f"{name}: power must not be negative, got {power}.")

    def _unless_zero(self, function: Any, x: Any) -> Any:
        """function(power * x) / power, whose limit at 0 is x."""
        power = self.power.astype(x.dtype)
        return ops.where(power == 0, x, function(power * x) / power.masked_fill(power == 0, 1))

    def _forward(self, x: Any) -> Any:
        return ops.exp(self._unless_zero(ops.log1p, x))

    def _inverse(self, y: Any) -> Any:
        return self._unless_zero(ops.expm1, ops.log(y))

    def _forward_log_jacobian(self, x: Any) -> Any:
        return (1 - self.power.astype(x.dtype)) * self._unless_zero(ops.log1p, x)


class Exp(PowerTransform):
    """exp(x)."""

    def __init__(self, name: str = "Exp") -> None:
        super().__init__(name=name)


class ScalarAffine(Bijector):
    """scale * x + shift."""

    def __init__(self, scale: Any = 1.0, shift: Any = 0.0, name: str = "ScalarAffine") -> None:
        super().__init__(True, name=name, param={"scale": scale, "shift": shift})
        self.scale, self.shift = _tensor(scale), _tensor(shift)

    def _forward(self, x: Any) -> Any:
        return self.scale.astype(x.dtype) * x + self.shift.astype(x.dtype)

    def _inverse(self, y: Any) -> Any:
        return (y - self.shift.astype(y.dtype)) / self.scale.astype(y.dtype)

    def _forward_log_jacobian(self, x: Any) -> Any:
        return self.scale.astype(x.dtype).abs().log()

    def _falls(self) -> Any:
        return self.scale < 0


class Softplus(Bijector):
    """log(1 + exp(sharpness * x)) / sharpness."""

    def __init__(self, sharpness: Any = 1.0, name: str = "Softplus") -> None:
        super().__init__(name=name, param={"sharpness": sharpness})
        self.sharpness = _tensor(sharpness)

    def _forward(self, x: Any) -> Any:
        sharpness = self.sharpness.astype(x.dtype)
        return -_log_sigmoid(-sharpness * x) / sharpness

    def _inverse(self, y: Any) -> Any:
        sharpness = self.sharpness.astype(y.dtype)
        return y + ops.log(-ops.expm1(-sharpness * y)) / sharpness

    def _forward_log_jacobian(self, x: Any) -> Any:
        return _log_sigmoid(self.sharpness.astype(x.dtype) * x)


class GumbelCDF(Bijector):
    """exp(-exp(-(x - loc) / scale))."""

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0, name: str = "GumbelCDF") -> None:
        super().__init__(name=name, param={"loc": loc, "scale": scale})
        self.loc, self.scale = _tensor(loc), _tensor(scale)
        if not (self.scale > 0).all():
            raise ValueError(f"{name}: scale must be positive, got {scale}.")

    def _standard(self, x: Any) -> Any:
        return (x - self.loc.astype(x.dtype)) / self.scale.astype(x.dtype)

    def _forward(self, x: Any) -> Any:
        return ops.exp(-ops.exp(-self._standard(x)))

    def _inverse(self, y: Any) -> Any:
        return self.loc.astype(y.dtype) - self.scale.astype(y.dtype) * ops.log(-ops.log(y))

    def _forward_log_jacobian(self, x: Any) -> Any:
        z = self._standard(x)
        return -z - ops.exp(-z) - self.scale.astype(x.dtype).log()


class Invert(Bijector):
    """The inverse of `bijector`."""

    def __init__(self, bijector: Bijector, name: str = "") -> None:
        facts = bijector.is_constant_jacobian, bijector.is_injective, name or f"Invert{bijector.name}", bijector.dtype
        super().__init__(*facts, {"bijector": bijector})
        self.bijector = bijector

    def _forward(self, x: Any) -> Any:
        return self.bijector.inverse(x)

    def _inverse(self, y: Any) -> Any:
        return self.bijector.forward(y)

    def _forward_log_jacobian(self, x: Any) -> Any:
        return self.bijector.inverse_log_jacobian(x)

    def _inverse_log_jacobian(self, y: Any) -> Any:
        return self.bijector.forward_log_jacobian(y)

    def _falls(self) -> Any:
        return self.bijector._falls()
