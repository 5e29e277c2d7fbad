"""Complex numbers."""

from __future__ import annotations

from proa._engine.core.operands import floating, promoted
from proa._engine.core.primitives import complex_numbers as c
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor, scalar, zeros_like
from proa._engine.core.views import alias, view
from proa._engine.ir.dtypes import complex64, complex128
from proa._lib.arguments import public
from proa.tensor._binary import atan2

__all__ = ["complex64", "complex128", "complex", "polar", "as_complex", "as_real", "real", "imag", "conj", "angle"]


@public
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """real + i * imag, with the two broadcast."""
    return c.from_parts(*promoted(real, imag))


@public
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex numbers with these magnitudes and angles."""
    return c.from_parts(abs * e.cos(angle), abs * e.sin(angle))


@public
def as_complex(x: Tensor) -> Tensor:
    """A view of the pairs along the last axis of `x` as complex numbers."""
    return view(x, c.as_complex, lambda _, part: c.as_real(part))


@public
def as_real(x: Tensor) -> Tensor:
    """A view with the real and imaginary parts along a new last axis."""
    return view(x, c.as_real, lambda _, part: c.as_complex(part))


@public
def real(x: Tensor) -> Tensor:
    """The real part, as a view if `x` is complex."""
    return view(x, c.real, lambda base, part: c.from_parts(part, c.imag(base))) if x.dtype.is_complex else alias(x)


@public
def imag(x: Tensor) -> Tensor:
    """The imaginary part, as a view if `x` is complex."""
    return view(x, c.imag, lambda base, part: c.from_parts(c.real(base), part)) if x.dtype.is_complex else c.imag(x)


@public
def conj(x: Tensor) -> Tensor:
    """The complex conjugate."""
    return alias(c.conj(x))


@public
def angle(x: Tensor) -> Tensor:
    """The angle from the positive real axis, in [-pi, pi]. At 0 its gradient is 0."""
    x = floating(x)
    re = c.real(x)
    im = c.imag(x) if x.dtype.is_complex else zeros_like(x)
    is_zero = x == 0
    return atan2(e.masked(~is_zero, im), e.where(is_zero, scalar(1, re.dtype), re))
