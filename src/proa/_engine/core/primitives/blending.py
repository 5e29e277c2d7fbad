"""Products with a sparse matrix given as `index` and `weight` [outputs, taps]: all sampling between pixels.

An index that is out of range is skipped, whatever its weight. The three are each other's gradients.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec


def _check(index: Spec, first: Spec, second: Spec) -> None:
    assert index.dtype is dtypes.int64 and index.ndim == first.ndim == second.ndim == 2
    assert first.dtype is second.dtype and first.dtype in (dtypes.float32, dtypes.float64)


def _entries(index: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """The output, the tap and the row of each index that is in range."""
    output, tap = np.nonzero((index >= 0) & (index < size))
    return output, tap, index[output, tap]


class Blend(Primitive):
    """out[o] = the sum over t of weight[o, t] * x[index[o, t]], for rows x [size, channels]."""

    saves_inputs = True

    def infer(self, x: Spec, index: Spec, weight: Spec) -> Spec:
        _check(index, x, weight)
        assert index.shape == weight.shape
        return Spec((index.shape[0], x.shape[1]), x.dtype)

    def reference(self, x: np.ndarray, index: np.ndarray, weight: np.ndarray) -> np.ndarray:
        result, (output, tap, row) = np.zeros((len(index), x.shape[1])), _entries(index, len(x))
        np.add.at(result, output, x[row] * weight[output, tap, None])
        return result

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, index: Tensor, weight: Tensor) -> Any:
        return [blend_rows_grad(grad, index, weight, size=x.shape[0]), None, blend_weight_grad(x, index, grad)]


class BlendRowsGrad(Primitive):
    """Adds weight[o, t] * y[o] to the row index[o, t] of `size` rows of zeros, in order of o and then t."""

    saves_inputs = True

    def infer(self, y: Spec, index: Spec, weight: Spec, *, size: int) -> Spec:
        _check(index, y, weight)
        assert index.shape == weight.shape and y.shape[0] == index.shape[0]
        return Spec((size, y.shape[1]), y.dtype)

    def reference(self, y: np.ndarray, index: np.ndarray, weight: np.ndarray, *, size: int) -> np.ndarray:
        result, (output, tap, row) = np.zeros((size, y.shape[1])), _entries(index, size)
        np.add.at(result, row, y[output] * weight[output, tap, None])
        return result

    def gradient(self, grad: Tensor, out: Tensor, y: Tensor, index: Tensor, weight: Tensor, *, size: int) -> Any:
        return [blend(grad, index, weight), None, blend_weight_grad(grad, index, y)]


class BlendWeightGrad(Primitive):
    """out[o, t] = the dot product of x[index[o, t]] and y[o], laid out as `index` is."""

    saves_inputs = True

    def infer(self, x: Spec, index: Spec, y: Spec) -> Spec:
        _check(index, x, y)
        assert y.shape == (index.shape[0], x.shape[1])
        return index.with_dtype(x.dtype)

    def reference(self, x: np.ndarray, index: np.ndarray, y: np.ndarray) -> np.ndarray:
        result, (output, tap, row) = np.zeros(index.shape), _entries(index, len(x))
        result[output, tap] = (x[row] * y[output]).sum(1)
        return result

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, index: Tensor, y: Tensor) -> Any:
        return [blend_rows_grad(y, index, grad, size=x.shape[0]), None, blend(x, index, grad)]


blend = Blend("blend")
blend_rows_grad = BlendRowsGrad("blend_rows_grad")
blend_weight_grad = BlendWeightGrad("blend_weight_grad")
