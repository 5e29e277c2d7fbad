"""Linear layers whose weights have 8 or 4 bits, in the layout that Paddle gives them for recent GPUs."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import moveaxis, reshaped
from proa._engine.core.primitives.quantized import BLOCK, dequantized, quantized_product
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.ops.support import check_choice, check_rank
from proa._lib.paths import provide
from proa._lib.unsupported import unsupported

__all__ = ["weight_quantize", "weight_dequantize", "weight_only_linear", "llm_int8_linear", "Stub"]
__path__: list[str] = []  # so that the paths below can be imported

_ALGORITHMS = {"weight_only_int8": 8, "weight_only_int4": 4}
_FEW_ROWS = 8  # for which decoding the weights anew is quicker than writing them out once
_TRAINING = "training for quantisation is not built. Use weight_quantize on the trained weights."

llm_int8_linear = unsupported("paddle.nn.quant.llm_int8_linear", "activations stay floats. Use weight_only_linear.")
Stub = unsupported("paddle.nn.quant.Stub", _TRAINING)
ConvertibleQuantedLayer = unsupported("paddle.nn.quant.format.ConvertibleQuantedLayer", _TRAINING)


def _get_arch_info() -> int:
    return 80


def _check_options(name: str, arch: int | None, group_size: int) -> None:
    if arch is not None and arch < 75:
        raise NotImplementedError(f"{name}: the layout of arch={arch} is not supported. That of 75 and later is.")
    check_choice(name, "group_size", group_size, (-1, 64, 128))


def _in_stored_order(x: Tensor, bits: int, *, inverse: bool = False) -> Tensor:
    """[rows, depth] with the terms in the order in which they are decoded."""
    rows, depth = x.shape
    if bits == 8:
        return reshaped(swap_last(reshaped(x, [rows, depth // 16, *([8, 2] if inverse else [2, 8])])), x.shape)
    parts = reshaped(x, [rows, depth // 32, *([2, 8, 2] if inverse else [2, 2, 8])])
    return reshaped(moveaxis(parts, 4, 2) if inverse else moveaxis(parts, 2, 4), x.shape)


def _operands(name: str, weight: Tensor, scale: Tensor, bits: int, group_size: int) -> tuple[Tensor, Tensor]:
    check_rank(name, weight, 2)
    if weight.dtype is not dtypes.int8:
        raise DTypeError(f"{name}: the weight must be the int8 result of weight_quantize, got {weight.dtype.name}.")
    columns, depth = weight.shape[0] * 8 // bits, weight.shape[1]
    own, parts = _checked_sizes(name, depth, columns, bits, group_size)
    if scale.shape != ([columns] if group_size < 0 else [parts, columns]):
        raise ShapeError(f"{name}: a scale {scale.shape} does not fit {bits}-bit weights {weight.shape}.")
    codes = reshaped(weight, [columns // own, depth // BLOCK, own, BLOCK * bits // 8])
    return codes, reshaped(astype(scale, dtypes.float32), [parts, columns])


def _checked_sizes(name: str, depth: int, columns: int, bits: int, group_size: int) -> tuple[int, int]:
    """How many columns are stored together, and how many scales each has."""
    if not depth or depth % max(BLOCK, group_size) or columns % (own := 16 // bits):
        raise ShapeError(
            f"{name}: the inputs must be a multiple of {max(BLOCK, group_size)} and the outputs of {16 // bits}, "
            f"got {depth} and {columns}."
        )
    return own, 1 if group_size < 0 else depth // group_size


def weight_quantize(
    x: Tensor, algo: str = "weight_only_int8", arch: int | None = None, group_size: int = -1
) -> tuple[Tensor, Tensor]:
    """The codes and the scales of weights [inputs, outputs]: one scale for each output, or each group of its inputs."""
    check_choice("weight_quantize", "algo", algo, _ALGORITHMS)
    _check_options("weight_quantize", arch, group_size)
    check_rank("weight_quantize", x, 2)
    (depth, columns), bits = x.shape, _ALGORITHMS[algo]
    own, parts = _checked_sizes("weight_quantize", depth, columns, bits, group_size)
    wide, largest = astype(x.detach(), dtypes.float32).reshape([parts, -1, columns]), 2 ** (bits - 1) - 1
    scale = astype(wide.abs().max(1) / largest, x.dtype)
    steps = wide / astype(tensor.where(scale == 0, tensor.ones_like(scale), scale), dtypes.float32)[:, None]
    numbers = astype(steps.sign() * (steps.abs() + 0.5).floor().clip(max=largest), dtypes.int32) + largest + 1
    codes = _in_stored_order(numbers.reshape([depth, columns]).T, bits)
    if bits == 4:
        halves = codes.reshape([columns, -1, 2, 16])
        codes = halves[:, :, 0] + 16 * halves[:, :, 1]
    codes = moveaxis(codes.reshape([columns // own, own, depth // BLOCK, -1]), 1, 2)
    return astype(codes, dtypes.int8).reshape([-1, depth]), scale[0] if group_size < 0 else scale


def weight_dequantize(
    x: Tensor, scale: Tensor, algo: str = "weight_only_int8", out_dtype: Any = "float16", group_size: int = -1
) -> Tensor:
    """The weights [inputs, outputs] that the results of `weight_quantize` stand for."""
    check_choice("weight_dequantize", "algo", algo, _ALGORITHMS)
    _check_options("weight_dequantize", None, group_size)
    weights = dequantized(*_operands("weight_dequantize", x, scale, _ALGORITHMS[algo], group_size))
    return astype(_in_stored_order(weights, _ALGORITHMS[algo], inverse=True).T, dtypes.as_dtype(out_dtype))


@composite
def _weight_only_linear(x: Tensor, weight: Tensor, scale: Tensor, *bias: Tensor, bits: int, group: int) -> Tensor:
    codes, scale = _operands("weight_only_linear", weight, scale, bits, group)
    if x.shape[-1:] != weight.shape[1:] or not x.dtype.is_float or x.dtype.itemsize > 4:
        raise ShapeError(f"weight_only_linear: x must be floats [..., {weight.shape[1]}], got {x._value.spec}.")
    rows = math.prod(x.shape[:-1])
    terms = _in_stored_order(reshaped(astype(x, dtypes.float32), [rows, x.shape[-1]]), bits)
    is_few = 0 < rows <= _FEW_ROWS
    y = quantized_product(terms, codes, scale) if is_few else matmul(terms, swap_last(dequantized(codes, scale)))
    y = reshaped(y, [*x.shape[:-1], scale.shape[1]])
    return astype(y + astype(bias[0], y.dtype) if bias else y, x.dtype)


def weight_only_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, weight_scale: Tensor | None = None,
    weight_dtype: str = "int8", arch: int | None = None, group_size: int = -1,
) -> Tensor:  # fmt: skip
    """`linear` with the results of `weight_quantize`. Sums are in float32, and a gradient flows to `x` and `bias`.

    >>> codes, scale = paddle.nn.quant.weight_quantize(paddle.full([64, 2], 127.0))
    >>> paddle.nn.quant.weight_only_linear(paddle.ones([1, 64]), codes, weight_scale=scale).tolist()
    [[8128.0, 8128.0]]
    """
    check_choice("weight_only_linear", "weight_dtype", weight_dtype, ("int8", "int4"))
    _check_options("weight_only_linear", arch, group_size)
    if weight_scale is None:
        raise ValueError("weight_only_linear: weight_scale is required.")
    scale = weight_scale if weight_scale.stop_gradient else weight_scale.detach()
    return _weight_only_linear(
        x, weight, scale, *([] if bias is None else [bias]), bits=int(weight_dtype[3]), group=group_size
    )


provide(__name__, {"quantized_linear format stub": __name__})
