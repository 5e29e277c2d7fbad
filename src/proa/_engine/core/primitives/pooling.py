"""Primitives that read windows of [N, C, *spatial], given as one `Taps` for each spatial axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.core.checks import check_float
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.lookup import take_along
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec, channels_last
from proa._engine.ir.taps import Taps

Windows = tuple[Taps, ...]


def _pooled(name: str, x: Spec, windows: Windows) -> Spec:
    check_float(name, x)
    assert x.shape[2:] == tuple(taps.size for taps in windows)
    return Spec((*x.shape[:2], *(taps.outputs for taps in windows)), x.dtype, channels_last(x.ndim))


class Resample(Primitive):
    """The weighted sum of each window: average pooling, and linear interpolation of any kind."""

    def infer(self, x: Spec, *, windows: Windows) -> Spec:
        return _pooled("avg_pool", x, windows)

    def reference(self, x: np.ndarray, *, windows: Windows) -> np.ndarray:
        for axis, taps in enumerate(windows, 2):
            terms = np.moveaxis(x, axis, -1)[..., taps.index] * taps.weight
            x = np.moveaxis(np.where(taps.index >= 0, terms, 0).sum(-1), -1, axis)
        return x

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, windows: Windows) -> list[Tensor]:
        return [resample(grad, windows=tuple(taps.transposed for taps in windows))]


class MaxPool(Primitive):
    """The maximum of each window, and the row-major spatial position (int32) where it first stands."""

    has_many_outputs = True
    saves_outputs = (1,)

    def infer(self, x: Spec, *, windows: Windows) -> list[Spec]:
        if any(taps.has_empty_windows() for taps in windows):
            raise ShapeError(f"max_pool: a window lies wholly in the padding of {list(x.shape)}.")
        if math.prod(x.shape[2:]) >= 2**31:
            raise ShapeError(f"max_pool: one image of {list(x.shape)} has more positions than int32 can number.")
        out = _pooled("max_pool", x, windows)
        return [out, out.with_dtype(dtypes.int32)]

    def reference(self, x: np.ndarray, *, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        flat = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
        where = np.zeros((*x.shape[:2], *(taps.outputs for taps in windows)), np.int64)
        for output in np.ndindex(*where.shape[2:]):
            spans = [taps.index[o][taps.index[o] >= 0] for taps, o in zip(windows, output)]
            members = np.ravel_multi_index(np.ix_(*spans), x.shape[2:]).ravel()
            where[:, :, *output] = members[flat[:, :, members].argmax(2)]
        picked = np.take_along_axis(flat, where.reshape(*x.shape[:2], math.prod(where.shape[2:])), 2)
        return picked.reshape(where.shape), where

    def gradient(self, grads: list[Tensor], outs: list[Tensor], x: Tensor, *, windows: Windows) -> list[Tensor]:
        return [max_pool_grad(grads[0], outs[1], windows=tuple(taps.transposed for taps in windows))]


class MaxPoolGrad(Primitive):
    """Sends each of `y` to the position `where`. `windows` are the transposes of the pooling's."""

    saves_inputs = True

    def infer(self, y: Spec, where: Spec, *, windows: Windows) -> Spec:
        return _pooled("max_pool", y, windows)

    def reference(self, y: np.ndarray, where: np.ndarray, *, windows: Windows) -> np.ndarray:
        size = [taps.outputs for taps in windows]
        result = np.zeros((*y.shape[:2], math.prod(size)))
        image, channel, *_ = np.indices(y.shape)
        np.add.at(result, (image, channel, where), y)
        return result.reshape(*y.shape[:2], *size)

    def gradient(self, grad: Tensor, out: Tensor, y: Tensor, where: Tensor, *, windows: Windows) -> Any:
        def flat(x: Tensor) -> Tensor:
            return reshaped(x, [*x.shape[:2], math.prod(x.shape[2:])])

        return [reshaped(take_along(flat(grad), astype(flat(where), dtypes.int64), 2), y.shape), None]


resample = Resample("resample")
max_pool = MaxPool("max_pool")
max_pool_grad = MaxPoolGrad("max_pool_grad")
