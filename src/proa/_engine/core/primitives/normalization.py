"""Softmax and the norms. They expand into reductions, but have gradients of their own that are shorter and stabler."""

from __future__ import annotations

import math

import numpy as np

from proa._engine.core.checks import check_float
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import abs_, astype, conform, exp, log, masked, relu, sqrt, widened
from proa._engine.core.primitives.reduction import count, max_, sum_
from proa._engine.core.tensor import Tensor, spec_of, zeros_like
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Shape, Spec


def _shifted(x: np.ndarray, axis: int) -> np.ndarray:
    # Shifting by the maximum keeps exp from overflowing.
    return x.astype(np.float64) - x.max(axis, keepdims=True, initial=-np.inf)


class Softmax(Primitive):
    saves_outputs = (0,)

    def infer(self, x: Spec, *, axis: int) -> Spec:
        check_float(self.name, x)
        return x

    def reference(self, x: np.ndarray, *, axis: int) -> np.ndarray:
        e = np.exp(_shifted(x, axis))
        return e / e.sum(axis, keepdims=True)

    def expand(self, x: Tensor, *, axis: int) -> Tensor:
        if not x.size:
            return x
        wide = widened(x)
        e = exp(wide - max_(wide, axes=(axis,)))
        return astype(e * (1 / sum_(e, axes=(axis,))), x.dtype)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> list[Tensor]:
        grad, out = widened(grad), widened(out)
        return [out * (grad - sum_(grad * out, axes=(axis,)))]


class LogSoftmax(Softmax):
    def reference(self, x: np.ndarray, *, axis: int) -> np.ndarray:
        shifted = _shifted(x, axis)
        return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))

    def expand(self, x: Tensor, *, axis: int) -> Tensor:
        if not x.size:
            return x
        shifted = widened(x) - max_(widened(x), axes=(axis,))
        return astype(shifted - log(sum_(exp(shifted), axes=(axis,))), x.dtype)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> list[Tensor]:
        grad = widened(grad)
        return [grad - exp(widened(out)) * sum_(grad, axes=(axis,))]


class LogSumExp(Primitive):
    saves_inputs, saves_outputs = True, (0,)

    def infer(self, x: Spec, *, axes: Shape) -> Spec:
        check_float(self.name, x)
        return max_.infer(x, axes=axes)

    def reference(self, x: np.ndarray, *, axes: Shape) -> np.ndarray:
        return np.logaddexp.reduce(x.astype(np.float64), axes, keepdims=True)

    def expand(self, x: Tensor, *, axes: Shape) -> Tensor:
        top = max_(widened(x), axes=axes)
        top = masked(abs_(top) < math.inf, top)
        return astype(top + log(sum_(exp(widened(x) - top), axes=axes)), x.dtype)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, axes: Shape) -> list[Tensor]:
        return [widened(grad) * exp(widened(x) - widened(out))]


class Normalize(Primitive):
    """(x - mean) / sqrt(variance + epsilon) * weight + bias over `axes`; also the mean and biased variance.

    Batch, layer, group and instance norm differ only in `axes`. Weight and bias broadcast against `x`; they
    and the statistics are at least float32.
    """

    has_many_outputs = True
    saves_inputs, saves_outputs = True, (1, 2)

    def infer(self, x: Spec, weight: Spec, bias: Spec, *, axes: Shape, epsilon: float) -> list[Spec]:
        check_float("norm", x, weight, bias)
        statistic = sum_.infer(x, axes=axes).with_dtype(dtypes.accumulator(x.dtype))
        return [x, statistic, statistic]

    def reference(
        self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, *, axes: Shape, epsilon: float
    ) -> tuple[np.ndarray, ...]:
        n = math.prod(x.shape[axis] for axis in axes)
        mean = x.sum(axes, np.float64, keepdims=True) / n
        variance = ((x - mean) ** 2).sum(axes, keepdims=True) / n
        return (x - mean) / np.sqrt(variance + epsilon) * weight + bias, mean, variance

    def expand(self, x: Tensor, weight: Tensor, bias: Tensor, *, axes: Shape, epsilon: float) -> list[Tensor]:
        wide, n = widened(x), count(x, axes)
        if x.dtype is dtypes.float64 or not x.ndim or spec_of(x).order[-1] in axes:
            mean = sum_(wide, axes=axes) / n
            variance = sum_((wide - mean) * (wide - mean), axes=axes) / n
        else:
            # Across rows a second pass would miss the cache. Moments in float64 take one, and do not cancel.
            exact = astype(wide, dtypes.float64)
            first, second = sum_(exact, axes=axes), sum_(exact * exact, axes=axes)
            first, second = first / n, second / n
            mean, variance = astype(first, wide.dtype), astype(relu(second - first * first), wide.dtype)
        unit = (wide - mean) * (1 / sqrt(variance + epsilon))
        return [conform(unit * astype(weight, wide.dtype) + astype(bias, wide.dtype), spec_of(x)), mean, variance]

    def gradient(
        self,
        grads: list[Tensor | None],
        outs: list[Tensor],
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        *,
        axes: Shape,
        epsilon: float,
    ) -> list[Tensor]:
        (grad, grad_mean, grad_variance), (_, mean, variance) = grads, outs
        n, grad = count(x, axes), widened(zeros_like(x) if grad is None else grad)
        weight, centred, scale = astype(weight, grad.dtype), widened(x) - mean, 1 / sqrt(variance + epsilon)
        unit = centred * scale
        sizes = [1] * (x.ndim - weight.ndim) + weight.shape
        if all(sizes[axis] == 1 for axis in axes) and bias.shape == weight.shape:
            # The weight is constant over `axes`, so two sums serve all three gradients.
            grad_bias, grad_weight = sum_(grad, axes=axes), sum_(grad * unit, axes=axes)
            grad_x = (grad - grad_bias / n - unit * (grad_weight / n)) * (weight * scale)
        else:
            weighted, grad_bias, grad_weight = grad * weight, grad, grad * unit
            shift, slope = sum_(weighted, axes=axes), sum_(weighted * unit, axes=axes)
            grad_x = (weighted - shift / n - unit * (slope / n)) * scale
        if grad_mean is not None:
            grad_x = grad_x + grad_mean / n
        if grad_variance is not None:
            grad_x = grad_x + centred * (grad_variance * (2 / n))
        return [grad_x, grad_weight, grad_bias]


softmax = Softmax("softmax")
log_softmax = LogSoftmax("log_softmax")
logsumexp = LogSumExp("logsumexp")
normalize = Normalize("normalize")
