"""Functions of each element, and softmax."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from proa import tensor
from proa._engine.core.operands import as_tensor
from proa._engine.core.primitives.elementwise import masked, where
from proa._engine.core.tensor import Tensor
from proa._lib.ops.softmax import floored_softmax
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like, row_wise
from proa.nn import functional


def _round_half_away(x: Tensor) -> Tensor:
    whole = tensor.trunc(x)
    return whole + tensor.trunc((x - whole) * 2)


_PLAIN: dict[str, Any] = {
    name: getattr(tensor, name)
    for name in "exp log sqrt rsqrt abs ceil floor cos sin acos asin atan reciprocal square sign erf".split()  # noqa: SIM905
} | {
    "relu": functional.relu, "sigmoid": functional.sigmoid, "tanh": functional.tanh, "softplus": functional.softplus,
    "softsign": functional.softsign, "logsigmoid": functional.log_sigmoid, "tanh_shrink": functional.tanhshrink,
    "round": _round_half_away,
}  # fmt: skip

__all__ = [
    "softmax", "leaky_relu", "relu6", "elu", "swish", "gelu", "hard_sigmoid", "hard_swish", "brelu", "soft_relu",
    "stanh", "pow", "selu", "softshrink", "hard_shrink", "thresholded_relu",
]  # fmt: skip
__all__ += list(_PLAIN)
_ELSEWHERE = ("sequence_softmax", "log_softmax")  # in modules that import this one


def _plain(label: str, function: Callable[[Tensor], Tensor]) -> Any:
    def apply(x: Tensor, name: str | None = None) -> Tensor:
        return function(as_tensor(x))

    apply.__name__ = apply.__qualname__ = label
    apply.__doc__ = f"`{function.__name__.lstrip('_')}` of each element."
    return op(apply, rows=1)


globals().update({name: _plain(name, function) for name, function in _PLAIN.items()})


def activate(x: Tensor, act: Any) -> Tensor:
    """The activation that a layer's `act` names, by a string or by a dict with "type" and its arguments."""
    if act is None:
        return x
    options = dict(act) if isinstance(act, dict) else {"type": act}
    if (name := options.pop("type")) in __all__:
        function = globals()[name]
    elif name in _ELSEWHERE:
        function = getattr(importlib.import_module("proa.compat.fluid.layers"), name)
    else:
        known = ", ".join(sorted([*__all__, *_ELSEWHERE]))
        raise ValueError(f"act={name!r} is not an activation; choose from {known}.")
    result: Tensor = function(x, **options)
    return result


@op
def softmax(input: Tensor, use_cudnn: bool = False, name: str | None = None, axis: int = -1) -> Tensor:
    """Probabilities along `axis`."""
    if axis % input.ndim:
        return row_wise(floored_softmax, 1, input, axis)
    return like(floored_softmax(input, axis), input)


@op(rows=1)
def leaky_relu(x: Tensor, alpha: float = 0.02, name: str | None = None) -> Tensor:
    """The larger of x and alpha * x. The gradient at 0 is alpha."""
    scaled = x * alpha
    return where(x > scaled, x, scaled)


@op(rows=1)
def relu6(x: Tensor, threshold: float = 6.0, name: str | None = None) -> Tensor:
    """x within [0, threshold]."""
    return functional.hardtanh(x, 0.0, threshold)


@op(rows=1)
def brelu(x: Tensor, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None) -> Tensor:
    """x within [t_min, t_max]."""
    return functional.hardtanh(x, t_min, t_max)


@op(rows=1)
def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x, or alpha * (exp(x) - 1) below 0."""
    return functional.elu(x, alpha)


@op(rows=1)
def selu(x: Tensor, scale: float | None = None, alpha: float | None = None, name: str | None = None) -> Tensor:
    """`scale` times `elu`, by default with the constants that keep the variance."""
    given = {"scale": scale, "alpha": alpha}
    return functional.selu(x, **{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]


@op(rows=1)
def swish(x: Tensor, beta: float = 1.0, name: str | None = None) -> Tensor:
    """x * sigmoid(beta * x)."""
    return functional.silu(x) if beta == 1 else x * functional.sigmoid(x * beta)


@op(rows=1)
def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    """x times the Gaussian distribution function of x."""
    return functional.gelu(x, approximate)


@op(rows=1)
def hard_sigmoid(x: Tensor, slope: float = 0.2, offset: float = 0.5, name: str | None = None) -> Tensor:
    """slope * x + offset within [0, 1]."""
    return functional.hardsigmoid(x, slope, offset)


@op(rows=1)
def hard_swish(
    x: Tensor, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0, name: str | None = None
) -> Tensor:
    """x * (x + offset within [0, threshold]) / scale."""
    return x * functional.hardtanh(x + offset, 0.0, threshold) / scale


@op(rows=1)
def soft_relu(x: Tensor, threshold: float = 40.0, name: str | None = None) -> Tensor:
    """log(1 + exp(x)), of x within `threshold` of 0."""
    return functional.softplus(functional.hardtanh(x, -threshold, threshold))


@op(rows=1)
def stanh(x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    return functional.tanh(x * scale_a) * scale_b


@op(rows=1)
def pow(x: Tensor, factor: Any = 1.0, name: str | None = None) -> Tensor:
    """x to the power of `factor`."""
    return x**factor


@op(rows=1)
def softshrink(x: Tensor, alpha: float | None = None) -> Tensor:
    """x moved towards 0 by `alpha`, which is 0.5 by default."""
    return functional.softshrink(x, 0.5 if alpha is None else alpha)


@op(rows=1)
def hard_shrink(x: Tensor, threshold: float | None = None) -> Tensor:
    """x, or 0 within `threshold` of 0, which is 0.5 by default."""
    return masked(~(abs(x) <= (0.5 if threshold is None else threshold)), x)


@op(rows=1)
def thresholded_relu(x: Tensor, threshold: float | None = None) -> Tensor:
    """x above `threshold`, which is 1 by default, and else 0."""
    return functional.thresholded_relu(x, 1.0 if threshold is None else threshold)
