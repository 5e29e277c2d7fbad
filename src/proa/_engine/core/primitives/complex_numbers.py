"""The primitives that lead from complex numbers to real ones and back. They run in NumPy.

The gradient of a complex z is dL/dRe(z) + i dL/dIm(z), as in Paddle.
"""

from __future__ import annotations

import numpy as np

from proa._engine.core.checks import broadcast_shapes
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.movement import broadcast, concat, reshaped, take_slice
from proa._engine.core.tensor import Tensor, zeros_like
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Spec


class AsReal(Primitive):
    """The real and imaginary parts along a new last axis."""

    takes_complex = True

    def infer(self, x: Spec) -> Spec:
        if not x.dtype.is_complex:
            raise DTypeError(f"as_real: expected a complex tensor, got {x}.")
        return Spec((*x.shape, 2), dtypes.real_of(x.dtype))

    def reference(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x).view(x.real.dtype).reshape(*x.shape, 2)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        return [as_complex(grad)]


class AsComplex(Primitive):
    """The inverse of `as_real`."""

    takes_complex = True

    def infer(self, x: Spec) -> Spec:
        if x.dtype not in (dtypes.float32, dtypes.float64):
            raise DTypeError(f"as_complex: the parts of a complex number must be float32 or float64, got {x}.")
        if x.shape[-1:] != (2,):
            raise ShapeError(f"as_complex: the last axis must have size 2, got shape {list(x.shape)}.")
        return Spec(x.shape[:-1], dtypes.complex_of(x.dtype))

    def reference(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x).view(f"c{2 * x.itemsize}")[..., 0]

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        return [as_real(grad)]


class Conjugate(Primitive):
    takes_complex = True

    def infer(self, x: Spec) -> Spec:
        return x

    def reference(self, x: np.ndarray) -> np.ndarray:
        return x.conj()

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor) -> list[Tensor]:
        return [conj(grad)]


as_real = AsReal("as_real")
as_complex = AsComplex("as_complex")
conjugate = Conjugate("conj")


def conj(x: Tensor) -> Tensor:
    """The complex conjugate; `x` itself if it is real."""
    return conjugate(x) if x.dtype.is_complex else x


def _part(x: Tensor, index: int) -> Tensor:
    return reshaped(take_slice(as_real(x), {x.ndim: range(index, index + 1)}), x.shape)


def real(x: Tensor) -> Tensor:
    """The real part; `x` itself if it is real."""
    return _part(x, 0) if x.dtype.is_complex else x


def imag(x: Tensor) -> Tensor:
    return _part(x, 1) if x.dtype.is_complex else zeros_like(x)


def from_parts(re: Tensor, im: Tensor) -> Tensor:
    """re + i im, for two tensors of one dtype that broadcast."""
    shape = broadcast_shapes("complex", tuple(re.shape), tuple(im.shape))
    return as_complex(concat(*[reshaped(broadcast(x, shape=shape), (*shape, 1)) for x in (re, im)], axis=len(shape)))
