"""Paddle's hand-fused ops, as compositions of plain ones, which the compiler fuses anyway."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.unsupported import unsupported
from proa.incubate.nn import _attention, _norms
from proa.incubate.nn._attention import *  # noqa: F403
from proa.incubate.nn._norms import *  # noqa: F403
from proa.nn import functional

__all__ = [
    "fused_matmul_bias", "fused_linear", "fused_linear_activation", "fused_dropout_add",
    "fused_bias_dropout_residual_layer_norm", "fused_feedforward", "swiglu", "fused_rotary_position_embedding",
    "int_bincount",
]  # fmt: skip
_FOR_GPUS = """
    masked_multihead_attention block_multihead_attention blha_get_max_len fused_multi_transformer fused_moe moe_combine
    moe_gate_dispatch moe_gate_dispatch_permute moe_gate_dispatch_partial_nosoftmaxtopk cal_aux_loss
    build_src_rank_and_local_expert_id expand_modality_expert_id fp8_gemm_blockwise fp8_quant_blockwise
""".split()  # noqa: SIM905
NOT_FUSED = "it is a kernel for serving or sharding on GPUs. Use the model's unfused path."
globals().update({name: unsupported(f"paddle.incubate.nn.functional.{name}", NOT_FUSED) for name in _FOR_GPUS})
__all__ += [*_attention.__all__, *_norms.__all__, *_FOR_GPUS]

_UPSCALE = "upscale_in_train"


def _activated(caller: str, x: Tensor, activation: str | None) -> Tensor:
    if activation not in (None, "none", "relu", "gelu"):
        raise ValueError(f"{caller}: activation must be 'relu', 'gelu' or None, got {activation!r}.")
    return x if activation in (None, "none") else getattr(functional, str(activation))(x)


def fused_matmul_bias(
    x: Tensor, y: Tensor, bias: Tensor | None = None, transpose_x: bool = False, transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """`matmul(x, y) + bias`."""
    product = tensor.matmul(x, y, transpose_x, transpose_y)
    return product if bias is None else product + bias


def fused_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, transpose_weight: bool = False, name: str | None = None
) -> Tensor:
    """`linear`, whose weight may be stored as [out, in]."""
    return functional.linear(x, tensor.t(weight) if transpose_weight else weight, bias)


def fused_linear_activation(
    x: Tensor, y: Tensor, bias: Tensor, trans_x: bool = False, trans_y: bool = False, activation: str | None = None
) -> Tensor:
    """`fused_matmul_bias`, and then "relu" or "gelu", the latter in its tanh form."""
    total = fused_matmul_bias(x, y, bias, trans_x, trans_y)
    return (
        functional.gelu(total, True)
        if activation == "gelu"
        else _activated("fused_linear_activation", total, activation)
    )


def fused_dropout_add(
    x: Tensor, y: Tensor, p: float = 0.5, training: bool = True, mode: str = _UPSCALE, name: str | None = None
) -> Tensor:
    """`dropout(x) + y`."""
    return functional.dropout(x, p, training=training, mode=mode) + y


def fused_bias_dropout_residual_layer_norm(
    x: Tensor, residual: Tensor, bias: Tensor | None = None, ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None, dropout_rate: float = 0.5, ln_epsilon: float = 1e-5, training: bool = True,
    mode: str = _UPSCALE, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`layer_norm(dropout(x + bias) + residual)` over the last axis."""
    total = fused_dropout_add(x if bias is None else x + bias, residual, dropout_rate, training, mode)
    return functional.layer_norm(total, total.shape[-1:], ln_scale, ln_bias, ln_epsilon)


def fused_feedforward(
    x: Tensor, linear1_weight: Tensor, linear2_weight: Tensor, linear1_bias: Tensor | None = None,
    linear2_bias: Tensor | None = None, ln1_scale: Tensor | None = None, ln1_bias: Tensor | None = None,
    ln2_scale: Tensor | None = None, ln2_bias: Tensor | None = None, dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5, activation: str = "relu", ln1_epsilon: float = 1e-5, ln2_epsilon: float = 1e-5,
    pre_layer_norm: bool = False, training: bool = True, mode: str = _UPSCALE, ring_id: int = -1,
    add_residual: bool = True, name: str | None = None,
) -> Tensor:  # fmt: skip
    """A transformer's feed-forward block, with the first layer norm before it or the second one after it."""
    if ring_id != -1:
        raise NotImplementedError("fused_feedforward: ring_id, which is for tensor parallelism, is not supported.")
    y = functional.layer_norm(x, x.shape[-1:], ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else x
    y = _activated("fused_feedforward", functional.linear(y, linear1_weight, linear1_bias), activation)
    y = functional.dropout(y, dropout1_rate, training=training, mode=mode)
    y = functional.linear(y, linear2_weight, linear2_bias)
    y = functional.dropout(y, dropout2_rate, training=training, mode=mode)
    y = x + y if add_residual else y
    return y if pre_layer_norm else functional.layer_norm(y, y.shape[-1:], ln2_scale, ln2_bias, ln2_epsilon)


def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """`silu(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    gate, value = tensor.split(x, 2, -1) if y is None else (x, y)
    return functional.silu(gate) * value


def fused_rotary_position_embedding(
    q: Tensor, k: Tensor | None = None, v: Tensor | None = None, sin: Tensor | None = None, cos: Tensor | None = None,
    position_ids: Tensor | None = None, use_neox_rotary_style: bool = True, time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Any, ...]:  # fmt: skip
    """Rotate pairs of features of each [batch, time, heads, width] tensor by an angle that grows with time.

    With `use_neox_rotary_style` the pairs are neighbours; otherwise they are half the width apart, and `sin` and `cos`
    must be given. Those are [time, width] or [1, time, 1, width].
    """
    width, length = q.shape[-1], q.shape[0 if time_major else 1]
    if sin is None or cos is None:
        if sin is not cos or position_ids is not None or not use_neox_rotary_style:
            raise ValueError("fused_rotary_position_embedding: these arguments need both sin and cos.")
        rates = rotary_emb_base ** (tensor.arange(width, dtype="float32") // 2 * (-2 / width))
        angles = tensor.outer(tensor.arange(length, dtype="float32"), rates)
        sin, cos = angles.sin(), angles.cos()

    def spread(table: Tensor) -> Tensor:
        table = table.reshape([-1, 1, width])
        table = table[None, :length] if position_ids is None else table[position_ids]
        return table.transpose([1, 0, 2, 3]) if time_major else table

    def rotated(x: Tensor) -> Tensor:
        if use_neox_rotary_style:
            turned = tensor.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
        else:
            turned = tensor.concat([-x[..., width // 2 :], x[..., : width // 2]], -1)
        return (x * cosines + turned * sines).astype(x.dtype)

    sines, cosines = spread(sin), spread(cos)
    return tuple(None if x is None else rotated(x) for x in (q, k, v))


def int_bincount(x: Tensor, low: int, high: int, dtype: Any = None, name: str | None = None) -> Tensor:
    """How often each integer from `low` to before `high` occurs."""
    places = tensor.where((x >= low) & (x < high), x - low, tensor.full_like(x, high - low)).flatten()
    return tensor.bincount(places, minlength=high - low + 1)[:-1].astype(dtype or x.dtype)
