"""GoogLeNet (Szegedy et al., 2015) and Inception V3 (Szegedy et al., 2016)."""

from __future__ import annotations

from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa.nn import functional as F
from proa.vision.models._parts import Branches, chain, dropout, uniform, variant
from proa.vision.ops import ConvNormActivation

__all__ = ["GoogLeNet", "googlenet", "InceptionV3", "inception_v3"]

# The channels of the 1x1 path, of both steps of the 3x3 and of the 5x5 path, and of the pooling path.
_MODULES = {
    "3a": (64, 96, 128, 16, 32, 32), "3b": (128, 128, 192, 32, 96, 64), "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64), "4c": (128, 128, 256, 24, 64, 64), "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128), "5a": (256, 160, 320, 32, 128, 128), "5b": (384, 192, 384, 48, 128, 128),
}  # fmt: skip


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Layer:
    return chain(_conv=nn.Conv2D(inputs, outputs, size, stride, size // 2, bias_attr=False))


class _Inception(Branches):
    def __init__(self, inputs: int, one: int, to_three: int, three: int, to_five: int, five: int, pooled: int) -> None:
        super().__init__(
            {"_conv1": _conv(inputs, one, 1)},
            {"_conv3r": _conv(inputs, to_three, 1), "_conv3": _conv(to_three, three, 3)},
            {"_conv5r": _conv(inputs, to_five, 1), "_conv5": _conv(to_five, five, 5)},
            {"_pool": nn.MaxPool2D(3, 1, 1), "_convprj": _conv(inputs, pooled, 1)},
        )
        self.outputs = one + three + five + pooled

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(super().forward(x))


class GoogLeNet(nn.Layer):
    """Nine inception modules. It returns three results: the last one's, and those of two heads on the way."""

    _conv_o1: nn.Layer
    _conv_o2: nn.Layer
    _fc_o1: nn.Layer
    _fc_o2: nn.Layer
    _drop_o1: nn.Layer
    _drop_o2: nn.Layer
    _out1: nn.Layer
    _out2: nn.Layer

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self._conv, self._pool = _conv(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _conv(64, 64, 1), _conv(64, channels := 192, 3)
        for name, widths in _MODULES.items():
            self.add_sublayer(f"_ince{name}", module := _Inception(channels, *widths))
            channels = module.outputs
        if with_pool:
            self._pool_5, self._pool_o1, self._pool_o2 = nn.AdaptiveAvgPool2D(1), nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            self._drop, self._fc_out = dropout(0.4), nn.Linear(1024, num_classes, uniform(1024 / 3))
            for head, channels in ((1, 512), (2, 528)):
                self.add_sublayer(f"_conv_o{head}", _conv(channels, 128, 1))
                self.add_sublayer(f"_fc_o{head}", nn.Linear(1152, 1024, uniform(2048 / 3)))
                self.add_sublayer(f"_drop_o{head}", dropout(0.7))
                self.add_sublayer(f"_out{head}", nn.Linear(1024, num_classes, uniform(1024 / 3)))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, results = self._conv_2(self._conv_1(self._pool(self._conv(inputs)))), {}
        for name in _MODULES:
            x = results[name] = getattr(self, f"_ince{name}")(self._pool(x) if name.endswith("a") else x)
        first, second = results["4a"], results["4d"]
        if self.with_pool:
            x, first, second = self._pool_5(x), self._pool_o1(first), self._pool_o2(second)
        if self.num_classes <= 0:
            return x, first, second
        first = F.relu(self._fc_o1(self._conv_o1(first).flatten(1)))
        second = self._fc_o2(self._conv_o2(second).flatten(1))  # Paddle's weights were trained with no ReLU here.
        x = self._fc_out(self._drop(x).flatten(1))
        return x, self._out1(self._drop_o1(first)), self._out2(self._drop_o2(second))


_ROW, _COLUMN, _HALVING, _FORK = (1, 7), (7, 1), "halving", "fork"


def _path(name: str, channels: int, *steps: tuple[int, Any]) -> dict[str, Any]:
    """Convolutions, each given by its channels and its size. They are numbered if there are several."""
    path: dict[str, Any] = {}
    for number, (outputs, size) in enumerate(steps, 1):
        key = f"{name}_{number}" if len(steps) > 1 else name
        if size == _FORK:
            path[f"{key}a|{key}b"] = [ConvNormActivation(channels, outputs, each) for each in ((1, 3), (3, 1))]
        else:
            path[key] = ConvNormActivation(channels, outputs, *((3, 2, 0) if size == _HALVING else (size,)))
        channels = outputs
    return path


def _block(channels: int, pooled: int | None, **paths: list[tuple[int, Any]]) -> nn.Layer:
    """`paths`, and beside them an average with `pooled` channels, or else a maximum that halves the size."""
    convolutions = [_path(f"branch{name[1:]}", channels, *steps) for name, steps in paths.items()]
    if pooled is None:
        return Branches(*convolutions, {"branch_pool": nn.MaxPool2D(3, 2)})
    average = nn.AvgPool2D(3, 1, 1, exclusive=False)
    return Branches(*convolutions, {"branch_pool": average, **_path("branch_pool_conv", channels, (pooled, 1))})


def _blocks() -> list[nn.Layer]:
    double = [(64, 1), (96, 3)]
    return [
        *[
            _block(channels, pooled, _1x1=[(64, 1)], _5x5=[(48, 1), (64, 5)], _3x3dbl=[*double, (96, 3)])
            for channels, pooled in ((192, 32), (256, 64), (288, 64))
        ],
        _block(288, None, _3x3=[(384, _HALVING)], _3x3dbl=[*double, (96, _HALVING)]),
        *[
            _block(
                768,
                192,
                _1x1=[(192, 1)],
                _7x7=[(n, 1), (n, _ROW), (192, _COLUMN)],
                _7x7dbl=[(n, 1), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)],
            )
            for n in (128, 160, 160, 192)
        ],
        _block(768, None, _3x3=[(192, 1), (320, _HALVING)], _7x7x3=[(192, s) for s in (1, _ROW, _COLUMN, _HALVING)]),
        *[
            _block(n, 192, _1x1=[(320, 1)], _3x3=[(384, 1), (384, _FORK)], _3x3dbl=[(448, 1), (384, 3), (384, _FORK)])
            for n in (1280, 2048)
        ],
    ]


class InceptionV3(nn.Layer):
    """Eleven modules of factorized convolutions, for images of at least 75 pixels a side and usually 299."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self.inception_stem = chain(
            conv_1a_3x3=ConvNormActivation(3, 32, 3, 2, 0),
            conv_2a_3x3=ConvNormActivation(32, 32, 3, 1, 0),
            conv_2b_3x3=ConvNormActivation(32, 64, 3),
            max_pool=nn.MaxPool2D(3, 2),
            conv_3b_1x1=ConvNormActivation(64, 80, 1),
            conv_4a_3x3=ConvNormActivation(80, 192, 3, 1, 0),
            last_pool=nn.MaxPool2D(3, 2),
        )
        self.inception_block_list = nn.LayerList(_blocks())
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout, self.fc = dropout(0.2), nn.Linear(2048, num_classes, uniform(2048))

    def forward(self, x: Tensor) -> Tensor:
        for block in (self.inception_stem, *self.inception_block_list):
            x = block(x)
        x = self.avg_pool(x) if self.with_pool else x
        return self.fc(self.dropout(x.flatten(1))) if self.num_classes > 0 else x


googlenet = variant("googlenet", GoogLeNet)
inception_v3 = variant("inception_v3", InceptionV3)
