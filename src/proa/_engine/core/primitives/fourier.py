"""The discrete Fourier transform. It runs in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import positions
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Shape, Spec

# The scaling that the opposite direction needs, to scale as this one does.
OPPOSITE = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_ADJOINTS = {"fftn": "ifftn", "ifftn": "fftn", "rfftn": "irfftn", "irfftn": "rfftn"}


class Fourier(Primitive):
    """NumPy's function `form` over `axes`, for a signal of `sizes`. It neither pads nor crops."""

    takes_complex = True

    def infer(self, x: Spec, *, form: str, axes: Shape, sizes: Shape, norm: str) -> Spec:
        assert x.dtype.is_complex != (form == "rfftn")
        shape = list(x.shape)
        shape[axes[-1]] = sizes[-1] // 2 + 1 if form == "rfftn" else sizes[-1]
        return Spec(shape, dtypes.real_of(x.dtype) if form == "irfftn" else dtypes.complex_of(x.dtype))

    def reference(self, x: np.ndarray, *, form: str, axes: Shape, sizes: Shape, norm: str) -> Any:
        return getattr(np.fft, form)(x, sizes, axes, norm)

    def gradient(
        self, grad: Tensor, out: Tensor, x: Tensor, *, form: str, axes: Shape, sizes: Shape, norm: str
    ) -> list[Tensor]:
        def mirrored(half: Tensor) -> Tensor:
            """How many bins of the whole spectrum each bin of its half stands for."""
            bins = positions(half.shape, axes[-1])
            return astype((bins > 0) & (2 * bins < sizes[-1]), dtypes.real_of(half.dtype)) + 1

        grad = grad * (1 / mirrored(grad)) if form == "rfftn" else grad
        result = fourier(grad, form=_ADJOINTS[form], axes=axes, sizes=sizes, norm=OPPOSITE[norm])
        return [result * mirrored(result) if form == "irfftn" else result]


fourier = Fourier("fourier")
