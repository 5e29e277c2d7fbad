"""Discrete Fourier transforms.

`n` or `s` gives the signal's length on each axis; the input is cut or padded with zeros to fit. `norm` says which
direction divides by that length: "backward", "forward", or "ortho" for its root in both.
"""

from __future__ import annotations

from typing import Any

from proa._engine.core.checks import any_below, check_axes, check_axis
from proa._engine.core.operands import floating
from proa._engine.core.primitives.complex_numbers import conj
from proa._engine.core.primitives.elementwise import astype, where, widened
from proa._engine.core.primitives.fourier import OPPOSITE, fourier
from proa._engine.core.primitives.movement import pad
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.arguments import Axes, Function, creating, dtype_or, ints, named, public
from proa.tensor import arange, roll

__all__ = [
    "fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fft2", "ifft2", "rfft2", "irfft2", "hfft2", "ihfft2", "fftn",
    "ifftn", "rfftn", "irfftn", "hfftn", "ihfftn", "fftfreq", "rfftfreq", "fftshift", "ifftshift",
]  # fmt: skip

_FORMS = {"fft": "fftn", "ifft": "ifftn", "rfft": "rfftn", "irfft": "irfftn", "hfft": "irfftn", "ihfft": "rfftn"}


def _transform(name: str, x: Tensor, s: Any, axes: Axes, norm: str | None) -> Tensor:
    kind, norm, x = name.rstrip("2n"), norm or "backward", widened(floating(x))
    form, sizes = _FORMS[kind], None if s is None else ints(name, s)
    if norm not in OPPOSITE:
        raise ValueError(f"{name}: norm must be 'backward', 'forward' or 'ortho', got {norm!r}.")
    if form == "rfftn" and x.dtype.is_complex:
        raise DTypeError(f"{name}: expected a real tensor, got {x._value.spec}.")
    given = range(-(x.ndim if sizes is None else len(sizes)), 0) if axes is None else ints(name, axes)
    if not check_axes(name, given, x.ndim) or (name.endswith("2") and len(given) != 2):
        raise ShapeError(f"{name}: cannot transform axes {list(given)} of shape {x.shape}.")
    chosen = tuple(check_axis(name, axis, x.ndim) for axis in given)
    if sizes is None:
        *first, last = (x.shape[axis] for axis in chosen)
        sizes = (*first, 2 * (last - 1) if form == "irfftn" else last)
    if len(sizes) != len(chosen) or any_below(sizes, 1):
        raise ShapeError(f"{name}: expected a positive length for each of the axes {list(given)}, got {list(sizes)}.")
    wanted = dict(zip(chosen, sizes)) | ({chosen[-1]: sizes[-1] // 2 + 1} if form == "irfftn" else {})
    widths = [(0, wanted.get(axis, size) - size) for axis, size in enumerate(x.shape)]
    x = pad(x, widths) if any(high for _, high in widths) else x
    x = x if form == "rfftn" else astype(x, dtypes.complex_of(x.dtype))
    if kind == "hfft":
        x = conj(x)
    result = fourier(x, form=form, axes=chosen, sizes=sizes, norm=OPPOSITE[norm] if "h" in kind else norm)
    return conj(result) if kind == "ihfft" else result


def _family(kind: str, what: str) -> tuple[Function, Function, Function]:
    """The transform over one axis, over two and over any number."""

    def one(x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
        return _transform(kind, x, n, axis, norm)

    def two(x: Tensor, s: Any = None, axes: Axes = (-2, -1), norm: str = "backward", *, dim: Axes = None) -> Tensor:
        return _transform(f"{kind}2", x, s, axes if dim is None else dim, norm)

    def many(x: Tensor, s: Any = None, axes: Axes = None, norm: str = "backward", *, dim: Axes = None) -> Tensor:
        return _transform(f"{kind}n", x, s, axes if dim is None else dim, norm)

    return (
        public(named(kind, f"{what}, along one axis.", one)),
        public(named(f"{kind}2", f"{what}, over two axes.", two)),
        public(named(f"{kind}n", f"{what}, over `axes`: by default all, or the last len(s).", many)),
    )


fft, fft2, fftn = _family("fft", "The Fourier transform")
ifft, ifft2, ifftn = _family("ifft", "The inverse Fourier transform")
rfft, rfft2, rfftn = _family("rfft", "The half of a real signal's spectrum that determines the rest")
irfft, irfft2, irfftn = _family("irfft", "The real signal that has this half of a spectrum")
hfft, hfft2, hfftn = _family("hfft", "The real spectrum of a Hermitian signal, from half of that signal")
ihfft, ihfft2, ihfftn = _family("ihfft", "Half of the Hermitian signal that has this real spectrum")


def _frequencies(name: str, bins: Tensor, n: int, d: float, dtype: Any) -> Tensor:
    if n < 1 or d == 0:
        raise ValueError(f"{name}: expected a positive n and a nonzero d, got {n} and {d}.")
    return astype(astype(bins, dtypes.float64) / (n * d), dtype_or(dtype))


@creating
def fftfreq(n: int, d: float = 1.0, dtype: Any = None) -> Tensor:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    bins = arange(n)
    return _frequencies("fftfreq", where(2 * bins < n, bins, bins - n), n, d, dtype)


@creating
def rfftfreq(n: int, d: float = 1.0, dtype: Any = None) -> Tensor:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", arange(n // 2 + 1), n, d, dtype)


def _shifted(name: str, x: Tensor, axes: Axes, direction: int) -> Tensor:
    chosen = [check_axis(name, axis, x.ndim) for axis in (range(x.ndim) if axes is None else ints(name, axes))]
    result: Tensor = roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen)
    return result


@public
def fftshift(x: Tensor, axes: Axes = None, *, dim: Axes = None) -> Tensor:
    """A spectrum with the frequency 0 moved to its centre."""
    return _shifted("fftshift", x, axes if dim is None else dim, 1)


@public
def ifftshift(x: Tensor, axes: Axes = None, *, dim: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes if dim is None else dim, -1)
