"""The Transformer and its parts."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

from proa._engine import release
from proa._engine.ir.errors import ShapeError
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._tensor import Tensor, translated
from proa.compat.mindspore.common.initializer import initializer
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer._attention import MultiheadAttention
from proa.compat.mindspore.nn.layer._basic import Dropout, uniform_dense
from proa.compat.mindspore.nn.layer._containers import CellList
from proa.compat.mindspore.nn.layer._normalization import LayerNorm
from proa.nn import functional

__all__ = [
    "TransformerEncoderLayer", "TransformerDecoderLayer", "TransformerEncoder", "TransformerDecoder", "Transformer",
]  # fmt: skip

Mask = Tensor | None

_ACTIVATIONS = {"relu": translated(functional.relu), "gelu": translated(functional.gelu)}


class _Block(Cell):
    """Attentions and then two dense layers, each inside a residual connection with a norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self, d_model: int, nhead: int, dim_feedforward: int = 2048, dropout: float = 0.1, activation: Any = "relu",
        layer_norm_eps: float = 1e-5, batch_first: bool = False, norm_first: bool = False, dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        if not callable(activation) and activation not in _ACTIVATIONS:
            raise ValueError(f"{self.cls_name}: activation must be 'relu', 'gelu' or callable, got {activation!r}.")
        self._arguments = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first
        self._dtype, self.d_model, self.nhead, self.norm_first = dtype, d_model, nhead, norm_first
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, dtype=dtype))
        self._dense = ("dense1", "dense2") if release.of("mindspore") >= (2, 1) else ("linear1", "linear2")
        setattr(self, self._dense[0], uniform_dense(d_model, dim_feedforward, True, dtype))
        self.dropout = Dropout(p=dropout)
        setattr(self, self._dense[1], uniform_dense(dim_feedforward, d_model, True, dtype))
        for number in range(1, len(self._attentions) + 2):
            setattr(self, f"norm{number}", LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype))
            setattr(self, f"dropout{number}", Dropout(p=dropout))
        self.activation = activation

    def _residual(self, x: Tensor, branch: Callable[[Tensor], Tensor], norm: Cell, dropout: Cell) -> Tensor:
        return x + dropout(branch(norm(x))) if self.norm_first else norm(x + dropout(branch(x)))

    def _attended(self, x: Tensor, mask: Mask, padding: Mask) -> Tensor:
        def branch(y: Tensor) -> Tensor:
            return self.self_attn(y, y, y, padding, False, mask)[0]

        return self._residual(x, branch, self.norm1, self.dropout1)

    def _fed_forward(self, x: Tensor) -> Tensor:
        activation = self.activation if callable(self.activation) else _ACTIVATIONS[self.activation]
        return getattr(self, self._dense[1])(self.dropout(activation(getattr(self, self._dense[0])(x))))


class TransformerEncoderLayer(_Block):
    """Self-attention and two dense layers. Each part is followed by its norm, or preceded if `norm_first`."""

    _attentions = ("self_attn",)

    def construct(self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None) -> Tensor:
        x = self._attended(src, src_mask, src_key_padding_mask)
        return self._residual(x, self._fed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(_Block):
    """`TransformerEncoderLayer` that also attends to the encoder's `memory`."""

    _attentions = ("self_attn", "multihead_attn")

    def construct(
        self, tgt: Tensor, memory: Tensor, tgt_mask: Mask = None, memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None, memory_key_padding_mask: Mask = None,
    ) -> Tensor:  # fmt: skip
        def recalled(y: Tensor) -> Tensor:
            return self.multihead_attn(y, memory, memory, memory_key_padding_mask, False, memory_mask)[0]

        x = self._residual(self._attended(tgt, tgt_mask, tgt_key_padding_mask), recalled, self.norm2, self.dropout2)
        return self._residual(x, self._fed_forward, self.norm3, self.dropout3)


class _Stack(Cell):
    def _fill(self, layer: Any, num_layers: int, norm: Cell | None) -> None:
        """Before 2.1 the layers are copies. From then on, each of a built-in kind has initial values of its own."""
        make: Callable[[], Cell] = functools.partial(copy.deepcopy, layer)
        if release.of("mindspore") >= (2, 1) and type(layer) in (TransformerEncoderLayer, TransformerDecoderLayer):
            make = functools.partial(layer.__class__, *layer._arguments, layer._dtype)
        self.layers, self.num_layers, self.norm = CellList([make() for _ in range(num_layers)]), num_layers, norm

    def _through(self, x: Tensor, *rest: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *rest)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` layers like `encoder_layer`, and then `norm`."""

    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__()
        self._fill(encoder_layer, num_layers, norm)

    def construct(self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None) -> Tensor:
        return self._through(src, src_mask, src_key_padding_mask)


class TransformerDecoder(_Stack):
    """`num_layers` layers like `decoder_layer`, and then `norm`."""

    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__()
        self._fill(decoder_layer, num_layers, norm)

    def construct(
        self, tgt: Tensor, memory: Tensor, tgt_mask: Mask = None, memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None, memory_key_padding_mask: Mask = None,
    ) -> Tensor:  # fmt: skip
        return self._through(tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask)


class Transformer(Cell):
    """An encoder and a decoder. Every matrix in them, in custom ones too, starts from `XavierUniform`."""

    def __init__(
        self, d_model: int = 512, nhead: int = 8, num_encoder_layers: int = 6, num_decoder_layers: int = 6,
        dim_feedforward: int = 2048, dropout: float = 0.1, activation: Any = "relu", custom_encoder: Any = None,
        custom_decoder: Any = None, layer_norm_eps: float = 1e-5, batch_first: bool = False, norm_first: bool = False,
        dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        settings = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, dtype
        norm = functools.partial(LayerNorm, (d_model,), epsilon=layer_norm_eps, dtype=dtype)
        if custom_encoder is None:
            custom_encoder = TransformerEncoder(TransformerEncoderLayer(*settings), num_encoder_layers, norm())
        if custom_decoder is None:
            custom_decoder = TransformerDecoder(TransformerDecoderLayer(*settings), num_decoder_layers, norm())
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                parameter.set_data(initializer("xavier_uniform", parameter.shape, parameter.dtype))

    def construct(
        self, src: Tensor, tgt: Tensor, src_mask: Mask = None, tgt_mask: Mask = None, memory_mask: Mask = None,
        src_key_padding_mask: Mask = None, tgt_key_padding_mask: Mask = None, memory_key_padding_mask: Mask = None,
    ) -> Tensor:  # fmt: skip
        axis = int(not self.batch_first)
        if src.ndim == 3 and src.shape[axis] != tgt.shape[axis]:
            raise ShapeError(f"Transformer: src {src.shape} and tgt {tgt.shape} must have one batch size.")
        memory = self.encoder(src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask)
        return self.decoder(
            tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )  # fmt: skip
