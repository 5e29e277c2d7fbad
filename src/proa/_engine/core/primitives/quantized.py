"""The product with weights of 8 or 4 bits, which are read as they are stored.

The bytes are [groups of columns, blocks, columns of a group, bytes]. A block has `BLOCK` terms of a column's sum.
A code is its number plus half of its range. With 4 bits, each 16 bytes have 16 terms in their low halves, then 16 in
their high ones. `scale` is [groups of blocks, columns].
"""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype, bitwise_and, shift_right
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.movement import concat, moveaxis, reshaped
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec

BLOCK = 64


def dequantized(codes: Tensor, scale: Tensor) -> Tensor:
    """The weights as [columns, depth]."""
    groups, blocks, own, nbytes = codes.shape
    words = astype(moveaxis(codes, 2, 1), dtypes.int32)
    if nbytes == BLOCK:
        numbers = bitwise_and(words, scalar(255, dtypes.int32)) - 128
    else:
        words = reshaped(words, [groups, own, 2 * blocks, 16])
        halves = words, shift_right(words, scalar(4, dtypes.int32))
        numbers = concat(*[bitwise_and(half, scalar(15, dtypes.int32)) - 8 for half in halves], axis=3)
    parts, columns = scale.shape
    numbers = reshaped(astype(numbers, scale.dtype), [columns, parts, blocks * BLOCK // parts])
    return reshaped(numbers * reshaped(moveaxis(scale, 0, 1), [columns, parts, 1]), [columns, blocks * BLOCK])


class QuantizedProduct(Primitive):
    """x [rows, depth] times the transpose of `dequantized`. It is for few rows, since each decodes the weights."""

    is_costly = saves_inputs = True

    def infer(self, x: Spec, codes: Spec, scale: Spec) -> Spec:
        assert x.dtype is scale.dtype is dtypes.float32 and codes.dtype is dtypes.int8
        assert x.shape[1] == codes.shape[1] * BLOCK and scale.shape[1] == codes.shape[0] * codes.shape[2]
        return Spec((x.shape[0], scale.shape[1]), x.dtype)

    def reference(self, x: np.ndarray, codes: np.ndarray, scale: np.ndarray) -> np.ndarray:
        stored = codes.view(np.uint8).transpose(0, 2, 1, 3).reshape(scale.shape[1], -1, 16).astype(np.float64)
        numbers = stored - 128 if codes.shape[3] == BLOCK else np.concatenate([stored % 16, stored // 16], 2) - 8
        return x @ (numbers.reshape(*scale.T.shape, -1) * scale.T[..., None]).reshape(len(stored), -1).T

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, codes: Tensor, scale: Tensor) -> Any:
        return [matmul(grad, dequantized(codes, scale)), None, None]


quantized_product = QuantizedProduct("quantized_product")
