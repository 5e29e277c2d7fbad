"""Matrix products, convolutions and Fourier transforms."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from proa._engine.backends.xla.registry import lowers
from proa._engine.ir.geometry import Geometry
from proa._engine.ir.spec import Shape, channels_last, filter_order

NAMES = ("matmul", "conv", "conv_input_grad", "conv_weight_grad")  # whose rules also take a `precision`


@lowers("matmul")
def _matmul(x: Array, y: Array, *, precision: Any, order: Shape | None = None) -> Array:
    return jnp.matmul(x, y, precision=precision)


def half_matmul(x: Array, y: Array) -> Array:
    """Tensor cores read 16-bit operands at twice the rate of widened ones, and still sum in float32."""
    return jnp.matmul(x, y, preferred_element_type=jnp.float32)


@lowers("conv")
def _conv(x: Array, w: Array, *, precision: Any, geometry: Geometry) -> Array:
    axes = "DHW"[2 - x.ndim :]
    y = lax.conv_general_dilated(
        x.transpose(channels_last(x.ndim)),
        w.transpose(filter_order(w.ndim)),
        geometry.stride,
        geometry.padding,
        rhs_dilation=geometry.dilation,
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=geometry.groups,
        precision=precision,
    )
    return jnp.moveaxis(y, -1, 1)


@lowers("conv_input_grad")
def _conv_input_grad(y: Array, w: Array, *, size: Shape, **attrs: Any) -> Array:
    x = jax.ShapeDtypeStruct((len(y), w.shape[1] * attrs["geometry"].groups, *size), y.dtype)
    return jax.linear_transpose(lambda x: _conv(x, w, **attrs), x)(y)[0]


@lowers("conv_weight_grad")
def _conv_weight_grad(x: Array, y: Array, *, size: Shape, **attrs: Any) -> Array:
    w = jax.ShapeDtypeStruct((y.shape[1], x.shape[1] // attrs["geometry"].groups, *size), y.dtype)
    return jax.linear_transpose(lambda w: _conv(x, w, **attrs), w)(y)[0]


@lowers("fourier")
def _fourier(x: Array, *, form: str, axes: Shape, sizes: Shape, norm: str) -> Array:
    return getattr(jnp.fft, form)(x, sizes, axes, norm)


@lowers("quantized_product")
def _quantized_product(x: Array, codes: Array, scale: Array) -> Array:
    stored = codes.transpose(0, 2, 1, 3).reshape(scale.shape[1], -1, 16).astype(jnp.int32) & 255
    numbers = stored - 128 if codes.shape[3] == 64 else jnp.concatenate([stored & 15, stored >> 4], 2) - 8
    weights = (numbers.reshape(*scale.T.shape, -1).astype(x.dtype) * scale.T[..., None]).reshape(len(stored), -1)
    return jnp.matmul(x, weights.T, precision=lax.Precision.HIGHEST)
