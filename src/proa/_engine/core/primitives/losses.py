"""Softmax with cross-entropy, which never stores the probabilities."""

from __future__ import annotations

import numpy as np

from proa._engine.core.checks import check_float
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype, exp, log, masked, where, widened
from proa._engine.core.primitives.movement import positions
from proa._engine.core.primitives.reduction import max_, sum_
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec


def _is_label(x: Tensor, label: Tensor, axis: int) -> Tensor:
    dtype = dtypes.int32 if x.shape[axis] < 2**31 else dtypes.int64
    return positions(x.shape, axis, dtype) == astype(label, dtype)


def _exponentials(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    shifted = widened(x) - max_(widened(x), axes=(axis,))
    return shifted, exp(shifted)


class SoftmaxCrossEntropy(Primitive):
    """-log(softmax(x))[label] along `axis`, in at least float32. `label` has size 1 there, as the result has.

    The caller checks the labels, and masks the results of those to be ignored.
    """

    saves_inputs = True

    def infer(self, x: Spec, label: Spec, *, axis: int) -> Spec:
        check_float("cross_entropy", x)
        out = max_.infer(x, axes=(axis,))
        assert label.shape == out.shape and label.dtype is dtypes.int64
        return out.with_dtype(dtypes.accumulator(x.dtype))

    def reference(self, x: np.ndarray, label: np.ndarray, *, axis: int) -> np.ndarray:
        shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
        picked = np.where(np.indices(x.shape)[axis] == label, shifted, 0).sum(axis, keepdims=True)
        return np.log(np.exp(shifted).sum(axis, keepdims=True)) - picked

    def expand(self, x: Tensor, label: Tensor, *, axis: int) -> Tensor:
        shifted, e = _exponentials(x, axis)
        total, picked = sum_(e, axes=(axis,)), sum_(masked(_is_label(x, label, axis), shifted), axes=(axis,))
        return log(total) - picked

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, label: Tensor, *, axis: int) -> list[Tensor | None]:
        # The forward pass has the same maximum and sum, so within one graph they are computed once.
        _, e = _exponentials(x, axis)
        share = e * (grad / sum_(e, axes=(axis,)))
        return [share - where(_is_label(x, label, axis), grad, scalar(0, grad.dtype)), None]


softmax_cross_entropy = SoftmaxCrossEntropy("softmax_cross_entropy")
