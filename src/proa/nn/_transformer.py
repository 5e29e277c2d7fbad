"""The Transformer of Vaswani and others (2017), and its parts."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

from proa._engine.core.primitives.elementwise import masked
from proa._engine.core.primitives.movement import positions
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._lib.layers.layer import Layer
from proa._lib.parameters import ParamAttr
from proa.nn import functional
from proa.nn._attention import MultiHeadAttention, additive
from proa.nn._common import Dropout, Linear
from proa.nn._containers import LayerList
from proa.nn._norm import LayerNorm


def _spread(what: str, attr: Any, count: int) -> list[Any]:
    """One parameter attribute for each of `count` parts."""
    if isinstance(attr, list | tuple):
        if len(attr) != count:
            raise ValueError(f"{what} must be one attribute or a list of {count}, got a list of {len(attr)}.")
        return [None if part is True else part for part in attr]
    attr = ParamAttr(attr) if isinstance(attr, str) else attr
    if not (isinstance(attr, ParamAttr) and attr.name):
        return [None if attr is True else attr] * count
    parts = [copy.copy(attr) for _ in range(count)]
    for index, part in enumerate(parts):
        part.name = f"{attr.name}_{index}"
    return parts


def _convert_param_attr_to_list(param_attr: Any, n: int) -> list[Any]:
    """`_spread`, under the name that copies of Paddle's Transformer import."""
    return [ParamAttr._to_attr(attr) for attr in _spread("param_attr", param_attr, n)]


class _Block(Layer):
    """Attention and then a feed-forward network, each with dropout, a residual connection and a norm."""

    self_attn: MultiHeadAttention
    cross_attn: MultiHeadAttention
    norm1: Layer
    norm2: Layer
    norm3: Layer
    dropout1: Layer
    dropout2: Layer
    dropout3: Layer

    _attentions: tuple[str, ...]

    def __init__(
        self, d_model: int, nhead: int, dim_feedforward: int, dropout: float = 0.1, activation: str = "relu",
        attn_dropout: float | None = None, act_dropout: float | None = None, normalize_before: bool = False,
        weight_attr: Any = None, bias_attr: Any = None, layer_norm_eps: float = 1e-5,
    ) -> None:  # fmt: skip
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        kind, parts = type(self).__name__, len(self._attentions) + 1
        if dim_feedforward <= 0:
            raise ValueError(f"{kind}: dim_feedforward must be positive, got {dim_feedforward}.")
        if activation not in functional.__all__:
            raise ValueError(f"{kind}: activation must name a function of nn.functional, got {activation!r}.")
        self._config, self.normalize_before = config, normalize_before
        weights = _spread(f"{kind}: weight_attr", weight_attr, parts)
        biases = _spread(f"{kind}: bias_attr", bias_attr, parts)
        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases):
            setattr(self, name, MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias))
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for part in range(1, parts + 1):
            setattr(self, f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in range(1, parts + 1):
            setattr(self, f"dropout{part}", Dropout(dropout))
        self.activation = getattr(functional, activation)

    def _attended(
        self, attention: Layer, norm: Layer, dropout: Layer, x: Tensor, memory: Tensor | None, mask: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        query = norm(x) if self.normalize_before else x
        source = query if memory is None else memory
        if cache is None:
            out = attention(query, source, source, additive(mask, x))
        else:
            out, cache = attention(query, source, source, additive(mask, x), cache)
        x = x + dropout(out)
        return x if self.normalize_before else norm(x), cache

    def _fed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Tensor:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        x = x + dropout(self.linear2(self.dropout(hidden)))
        return x if self.normalize_before else norm(x)


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network. The norms follow each, or with `normalize_before` precede it.

    `weight_attr` and `bias_attr` may be lists of two: for the attention and for the network.
    """

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        """The encoding of `src` [batch, length, d_model], and the next cache if one was given."""
        src, cache = self._attended(self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache)
        src = self._fed_forward(self.norm2, self.dropout2, src)
        return src if cache is None else (src, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty cache, for feeding a sequence piece by piece."""
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to the encoder's memory, and a feed-forward network.

    `weight_attr` and `bias_attr` may be lists of three, one for each of those.
    """

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The decoding of `tgt` [batch, length, d_model], and the next cache if one was given."""
        own, static = (None, None) if cache is None else cache
        tgt, own = self._attended(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, own)
        tgt, static = self._attended(self.cross_attn, self.norm2, self.dropout2, tgt, memory, memory_mask, static)
        tgt = self._fed_forward(self.norm3, self.dropout3, tgt)
        return tgt if cache is None else (tgt, (own, static))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """An empty cache for the self-attention, and the projected `memory`."""
        static = self.cross_attn.gen_cache(memory, memory, type=MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), static


class _Stack(Layer):
    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        if num_layers < 0:
            raise ValueError(f"{type(self).__name__}: num_layers cannot be negative, got {num_layers}.")
        self.layers = LayerList([type(first)(**first._config) if index else first for index in range(num_layers)])  # type: ignore[attr-defined]
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, cache: Sequence[Any] | None, *memory: Tensor, **masks: Tensor | None) -> Any:
        masks, caches = {name: additive(mask, x) for name, mask in masks.items()}, []
        for index, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *memory, **masks)
            else:
                x, new = layer(x, *memory, **masks, cache=cache[index])
                caches.append(new)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`encoder_layer`, further layers with its arguments but freshly drawn weights, and then `norm`."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Sequence[Any] | None = None) -> Any:
        """The encoding of `src`, and the next caches if some were given."""
        return self._through(src, cache, src_mask=src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """An empty cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`decoder_layer`, further layers with its arguments but freshly drawn weights, and then `norm`."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self, tgt: Tensor, memory: Tensor, tgt_mask: Tensor | None = None, memory_mask: Tensor | None = None,
        cache: Sequence[Any] | None = None,
    ) -> Any:  # fmt: skip
        """The decoding of `tgt`, and the next caches if some were given."""
        return self._through(tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """Each layer's pair of caches; with `do_zip`, all the growing ones and then all the static ones."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


def _for_both(what: str, attr: Any) -> tuple[Any, Any]:
    """The encoder's and the decoder's attributes."""
    if not isinstance(attr, list | tuple):
        return attr, attr
    if not 1 <= len(attr) <= 3:
        raise ValueError(f"Transformer: {what} must be one attribute or a list of up to 3, got a list of {len(attr)}.")
    return [attr[0], attr[-1]], [attr[0], attr[1 if len(attr) == 3 else 0], attr[-1]]


class Transformer(Layer):
    """An encoder and a decoder, each ending in a norm.

    As lists, `weight_attr` and `bias_attr` are for the self-attention, then perhaps the attention to the memory,
    and last the feed-forward network.
    """

    def __init__(
        self, d_model: int = 512, nhead: int = 8, num_encoder_layers: int = 6, num_decoder_layers: int = 6,
        dim_feedforward: int = 2048, dropout: float = 0.1, activation: str = "relu", attn_dropout: float | None = None,
        act_dropout: float | None = None, normalize_before: bool = False, weight_attr: Any = None,
        bias_attr: Any = None, custom_encoder: Layer | None = None, custom_decoder: Layer | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        shared = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout, normalize_before
        weights, biases = _for_both("weight_attr", weight_attr), _for_both("bias_attr", bias_attr)
        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*shared, weights[0], biases[0])
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*shared, weights[1], biases[1])
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder, self.d_model, self.nhead = custom_encoder, custom_decoder, d_model, nhead

    def forward(
        self, src: Tensor, tgt: Tensor, src_mask: Tensor | None = None, tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        """The decoding of `tgt`, given the encoding of `src`. Both are [batch, length, d_model]."""
        memory = self.encoder(src, src_mask=additive(src_mask, src))
        return self.decoder(tgt, memory, tgt_mask=additive(tgt_mask, tgt), memory_mask=additive(memory_mask, tgt))

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        """A [length, length] mask that is -inf above the diagonal and 0 elsewhere, so that nothing sees ahead."""
        shape = (int(length),) * 2
        if shape[0] < 0:
            raise ValueError(f"generate_square_subsequent_mask: length cannot be negative, got {shape[0]}.")
        return masked(positions(shape, 1) > positions(shape, 0), scalar(-math.inf, dtypes.default_float()))
