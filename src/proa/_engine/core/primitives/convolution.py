"""Convolution of [N, C, *spatial] with weights [out, C / groups, *taps], and its two gradients.

The three are the partial derivatives of one trilinear form, so each one's gradient is the other two.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from proa._engine.core.checks import any_below, check_float, check_same_dtype
from proa._engine.core.primitives.matmul import Contraction
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.geometry import Geometry
from proa._engine.ir.spec import Shape, Spec, channels_last, filter_order


def _windows(geometry: Geometry, taps: Shape, outputs: Shape) -> Iterator[tuple[Any, Any]]:
    """For each tap: its index in the weights, and the part of the padded input that it meets."""
    for tap in np.ndindex(*taps):
        spans = zip(tap, geometry.dilation, geometry.stride, outputs)
        yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in spans))


def _grouped(x: np.ndarray, axis: int, groups: int) -> np.ndarray:
    return x.astype(np.float64).reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def _padded(x: np.ndarray, geometry: Geometry) -> np.ndarray:
    return _grouped(np.pad(x, [(0, 0), (0, 0), *geometry.padding]), 1, geometry.groups)


class Conv(Contraction):
    def infer(self, x: Spec, w: Spec, *, geometry: Geometry) -> Spec:
        name, groups = f"conv{len(geometry.stride)}d", geometry.groups
        check_float(name, x)
        check_same_dtype(name, x, w)
        if not x.ndim == w.ndim == len(geometry.stride) + 2:
            raise ShapeError(f"{name}: x {x} and weight {w} must both have {len(geometry.stride) + 2} dimensions.")
        if x.shape[1] != w.shape[1] * groups or w.shape[0] % groups:
            raise ShapeError(
                f"{name}: x {list(x.shape)} has {x.shape[1]} channels, but weight {list(w.shape)} "
                f"in {groups} group(s) takes {w.shape[1] * groups} and its filters must divide among the groups."
            )
        outputs = geometry.outputs(x.shape[2:], w.shape[2:])
        if any_below(outputs + w.shape[2:], 1):
            raise ShapeError(f"{name}: the kernel {list(w.shape[2:])} does not fit x {list(x.shape)} with {geometry}.")
        return Spec((x.shape[0], w.shape[0], *outputs), x.dtype, channels_last(x.ndim))

    def reference(self, x: np.ndarray, w: np.ndarray, *, geometry: Geometry) -> np.ndarray:
        outputs = geometry.outputs(x.shape[2:], w.shape[2:])
        padded, filters = _padded(x, geometry), _grouped(w, 0, geometry.groups)
        windows = _windows(geometry, w.shape[2:], outputs)
        total: Any = sum(np.einsum("ngc...,goc->ngo...", padded[window], filters[tap]) for tap, window in windows)
        return total.reshape(len(x), len(w), *outputs)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, w: Tensor, *, geometry: Geometry) -> list[Tensor]:
        return [
            conv_input_grad(grad, w, geometry=geometry, size=spec_of(x).shape[2:]),
            conv_weight_grad(x, grad, geometry=geometry, size=spec_of(w).shape[2:]),
        ]


class ConvInputGrad(Contraction):
    """The transposed convolution: from a convolution's output `y` back to an input of spatial `size`."""

    def infer(self, y: Spec, w: Spec, *, geometry: Geometry, size: Shape) -> Spec:
        name = f"conv{len(size)}d_transpose"
        check_float(name, y)
        check_same_dtype(name, y, w)
        if not y.ndim == w.ndim == len(size) + 2 or y.shape[1] != w.shape[0] or w.shape[0] % geometry.groups:
            raise ShapeError(f"{name}: x {y} does not fit weight {w} in {geometry.groups} group(s).")
        if (
            any_below(size, 0)
            or any_below(y.shape[2:] + w.shape[2:], 1)
            or geometry.outputs(size, w.shape[2:]) != y.shape[2:]
        ):
            raise ShapeError(f"{name}: x {y} and weight {w} cannot give the size {list(size)} with {geometry}.")
        return Spec((y.shape[0], w.shape[1] * geometry.groups, *size), y.dtype, channels_last(y.ndim))

    def reference(self, y: np.ndarray, w: np.ndarray, *, geometry: Geometry, size: Shape) -> np.ndarray:
        shape = (len(y), w.shape[1] * geometry.groups, *size)
        padded = _padded(np.zeros(shape), geometry)
        grads, filters = _grouped(y, 1, geometry.groups), _grouped(w, 0, geometry.groups)
        for tap, window in _windows(geometry, w.shape[2:], y.shape[2:]):
            padded[window] += np.einsum("ngo...,goc->ngc...", grads, filters[tap])
        inside: Any = (..., *(slice(low, low + n) for (low, _), n in zip(geometry.padding, size)))
        return padded[inside].reshape(shape)

    def gradient(self, grad: Tensor, out: Tensor, y: Tensor, w: Tensor, *, geometry: Geometry, size: Shape) -> Any:
        return [
            conv(grad, w, geometry=geometry),
            conv_weight_grad(grad, y, geometry=geometry, size=spec_of(w).shape[2:]),
        ]


class ConvWeightGrad(Contraction):
    """The gradient of weights with `size` taps, from a convolution's input `x` and its output's gradient `y`."""

    def infer(self, x: Spec, y: Spec, *, geometry: Geometry, size: Shape) -> Spec:
        assert x.dtype is y.dtype and x.shape[0] == y.shape[0] and geometry.outputs(x.shape[2:], size) == y.shape[2:]
        return Spec((y.shape[1], x.shape[1] // geometry.groups, *size), x.dtype, filter_order(x.ndim))

    def reference(self, x: np.ndarray, y: np.ndarray, *, geometry: Geometry, size: Shape) -> np.ndarray:
        padded, grads = _padded(x, geometry), _grouped(y, 1, geometry.groups)
        result = np.zeros((*grads.shape[1:3], padded.shape[2], *size))
        space = "xyzw"[: len(size)]
        for tap, window in _windows(geometry, size, y.shape[2:]):
            result[tap] = np.einsum(f"ngc{space},ngo{space}->goc", padded[window], grads)
        return result.reshape(y.shape[1], padded.shape[2], *size)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, y: Tensor, *, geometry: Geometry, size: Shape) -> Any:
        return [
            conv_input_grad(y, grad, geometry=geometry, size=spec_of(x).shape[2:]),
            conv(x, grad, geometry=geometry),
        ]


conv = Conv("conv")
conv_input_grad = ConvInputGrad("conv_input_grad")
conv_weight_grad = ConvWeightGrad("conv_weight_grad")
