"""Layers around Paddle's hand-fused ops."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.paths import provide
from proa._lib.unsupported import unsupported
from proa.incubate.nn import functional
from proa.nn import Layer

_BLOCKS = "FusedMultiHeadAttention", "FusedFeedForward", "FusedTransformerEncoderLayer", "FusedMultiTransformer"
globals().update({name: unsupported(f"paddle.incubate.nn.{name}", functional.NOT_FUSED) for name in _BLOCKS})

__all__ = ["functional", "FusedLinear", "FusedDropoutAdd", *_BLOCKS]

provide(
    __name__, {"layer layer.fused_linear": __name__, "memory_efficient_attention attn_bias": f"{__name__}._attention"}
)


class FusedLinear(Layer):
    """A linear layer whose weight is [out, in] with `transpose_weight`."""

    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, bias_attr: Any = None,
        transpose_weight: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.transpose_weight, self.name = transpose_weight, name

    def forward(self, input: Tensor) -> Tensor:
        return functional.fused_linear(input, self.weight, self.bias, self.transpose_weight)


class FusedDropoutAdd(Layer):
    """`dropout(x) + y`."""

    def __init__(self, p: float = 0.5, mode: str = "upscale_in_train", name: str | None = None) -> None:
        super().__init__()
        self.p, self.mode, self.name = p, mode, name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return functional.fused_dropout_add(x, y, self.p, self.training, self.mode)
