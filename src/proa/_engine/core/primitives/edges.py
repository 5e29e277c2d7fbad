"""Messages along the edges of a graph, which is also the product with a sparse matrix of any pattern."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import masked
from proa._engine.core.primitives.lookup import scatter, take
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, zeros_like
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec

_COMBINERS = {"add": np.add, "maximum": np.maximum, "minimum": np.minimum}


class Propagate(Primitive):
    """`start`, with x[source[e], h] * weight[e, h] combined into its row [target[e], h], in order of e.

    `start` and `x` are [rows, heads, width]. An edge with an end out of range is skipped.
    """

    saves_inputs = True
    saves_outputs = (0,)

    def infer(self, start: Spec, x: Spec, source: Spec, target: Spec, weight: Spec, *, how: str) -> Spec:
        assert start.dtype is x.dtype is weight.dtype and not x.dtype.is_half and how in _COMBINERS
        assert source.dtype is target.dtype is dtypes.int64 and x.ndim == 3 and weight.ndim == 2
        return Spec(start.shape, start.dtype)

    def reference(self, *arrays: np.ndarray, how: str) -> np.ndarray:
        start, x, source, target, weight = arrays
        result, kept = start.copy(), (source >= 0) & (source < len(x)) & (target >= 0) & (target < len(start))
        _COMBINERS[how].at(result, target[kept], x[source[kept]] * weight[kept, :, None])
        return result

    def gradient(self, grad: Tensor, out: Tensor, *inputs: Tensor, how: str) -> Any:
        start, x, source, target, weight = inputs
        sent, arriving = take(x, source, axis=0), take(grad, target, axis=0)
        if how == "add":
            own, to_x = grad, propagate(zeros_like(x), grad, target, source, weight, how=how)
        else:  # Every message that equals the extreme gets the whole gradient, as in Paddle.
            spread = reshaped(weight, [*weight.shape, 1])
            own, arriving = masked(start == out, grad), masked(sent * spread == take(out, target, axis=0), arriving)
            to_x = scatter(zeros_like(x), source, arriving * spread, axis=0, add=True)
        return [own, to_x, None, None, reshaped(sum_(sent * arriving, axes=(2,)), weight.shape)]


propagate = Propagate("propagate")
