"""DenseNet (Huang et al., 2017)."""

from __future__ import annotations

from proa import nn
from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice
from proa.tensor import concat
from proa.vision.models import _parts
from proa.vision.models._parts import chain, uniform, variant

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet264"]

# The channels that each layer adds, and the layers of the last two blocks.
_DEPTHS = {121: (32, 24, 16), 161: (48, 36, 24), 169: (32, 32, 32), 201: (32, 48, 32), 264: (32, 64, 48)}


def _unit(inputs: int, outputs: int, size: int) -> nn.Layer:
    norm = nn.BatchNorm(inputs, act="relu")
    return chain(_batch_norm=norm, _conv=nn.Conv2D(inputs, outputs, size, padding=size // 2, bias_attr=False))


class _DenseLayer(nn.Sequential):
    def __init__(self, inputs: int, narrow: int, growth: int, dropout: float) -> None:
        super().__init__(("bn_ac_func1", _unit(inputs, narrow, 1)), ("bn_ac_func2", _unit(narrow, growth, 3)))
        if dropout:
            self.add_sublayer("dropout_func", _parts.dropout(dropout))

    def forward(self, input: Tensor) -> Tensor:
        return concat([input, super().forward(input)], axis=1)


class DenseNet(nn.Layer):
    """Four blocks in which each layer sees all earlier ones, through a bottleneck `bn_size` times its own width."""

    db_conv_5: nn.Layer

    def __init__(
        self, layers: int = 121, bn_size: int = 4, dropout: float = 0.0, num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__()
        check_choice("DenseNet", "layers", layers, _DEPTHS)
        self.num_classes, self.with_pool = num_classes, with_pool
        growth, *counts = _DEPTHS[layers]
        stem = nn.Conv2D(3, channels := 2 * growth, 7, 2, 3, bias_attr=False)
        self.conv1_func = chain(_conv=stem, _batch_norm=nn.BatchNorm(channels, act="relu"))
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate([6, 12, *counts], 2):
            block = {
                f"conv{stage}_{n + 1}": _DenseLayer(channels + n * growth, bn_size * growth, growth, dropout)
                for n in range(count)
            }
            self.add_sublayer(f"db_conv_{stage}", chain(**block))
            channels += count * growth
            if stage < 5:
                halving = _unit(channels, channels := channels // 2, 1)
                self.add_sublayer(f"tr_conv{stage}_blk", chain(conv_ac_func=halving, pool2d_avg=nn.AvgPool2D(2, 2)))
        self.batch_norm = nn.BatchNorm(channels, act="relu")
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(channels, num_classes, uniform(channels))

    def forward(self, input: Tensor) -> Tensor:
        x = self.pool2d_max(self.conv1_func(input))
        for stage in (2, 3, 4):
            x = getattr(self, f"tr_conv{stage}_blk")(getattr(self, f"db_conv_{stage}")(x))
        x = self.batch_norm(self.db_conv_5(x))
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.out(x.flatten(1)) if self.num_classes > 0 else x


densenet121, densenet161, densenet169, densenet201, densenet264 = (
    variant(f"densenet{layers}", DenseNet, layers=layers) for layers in _DEPTHS
)
