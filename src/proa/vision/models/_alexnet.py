"""AlexNet (Krizhevsky et al., 2012) and SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from typing import ClassVar

from proa import nn
from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice
from proa.nn import functional as F
from proa.tensor import concat
from proa.vision.models._parts import chain, dropout, uniform, variant

__all__ = ["AlexNet", "alexnet", "SqueezeNet", "squeezenet1_0", "squeezenet1_1"]


def _conv(inputs: int, outputs: int, size: int, stride: int, padding: int) -> nn.Layer:
    start = uniform(inputs * size * size)
    return nn.Conv2D(inputs, outputs, size, stride, padding, weight_attr=start, bias_attr=start)


def _pooled(conv: nn.Layer) -> nn.Layer:
    return chain(_conv=conv, relu=nn.ReLU(), _pool=nn.MaxPool2D(3, 2))


class AlexNet(nn.Layer):
    """Five convolutions and three linear layers, for images of about 224 pixels a side."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._conv1, self._conv2 = _pooled(_conv(3, 64, 11, 4, 2)), _pooled(_conv(64, 192, 5, 1, 2))
        self._conv3, self._conv4 = _conv(192, 384, 3, 1, 1), _conv(384, 256, 3, 1, 1)
        self._conv5 = _pooled(_conv(256, 256, 3, 1, 1))
        if num_classes > 0:
            start = uniform(features := 256 * 6 * 6)
            self._drop1, self._fc6 = dropout(0.5), nn.Linear(features, 4096, start, start)
            self._drop2, self._fc7 = dropout(0.5), nn.Linear(4096, 4096, start, start)
            self._fc8 = nn.Linear(4096, num_classes, start, start)

    def forward(self, inputs: Tensor) -> Tensor:
        x = F.relu(self._conv3(self._conv2(self._conv1(inputs))))
        x = self._conv5(F.relu(self._conv4(x)))
        if self.num_classes <= 0:
            return x
        x = F.relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(F.relu(self._fc7(self._drop2(x))))


class _Fire(nn.Layer):
    """Squeezes to `narrow` channels, and expands to eight times as many, half by 1x1 and half by 3x3 filters."""

    def __init__(self, inputs: int, narrow: int) -> None:
        super().__init__()
        self._conv, self._conv_path1, self._conv_path2 = (
            chain(_conv=nn.Conv2D(before, after, size, padding=size // 2), relu=nn.ReLU())
            for before, after, size in ((inputs, narrow, 1), (narrow, 4 * narrow, 1), (narrow, 4 * narrow, 3))
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self._conv(x)
        return concat([self._conv_path1(x), self._conv_path2(x)], axis=1)


class SqueezeNet(nn.Layer):
    """Eight fire modules. `version` "1.1" has a smaller stem than "1.0", and pools sooner."""

    # the stem's channels, size and padding, and the modules that follow a pooling
    _VERSIONS: ClassVar = {"1.0": (96, 7, 0, (1, 4, 8)), "1.1": (64, 3, 1, (1, 3, 5))}

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        check_choice("SqueezeNet", "version", version, self._VERSIONS)
        self.version, self.num_classes, self.with_pool = version, num_classes, with_pool
        channels, size, padding, self._pooled = self._VERSIONS[version]
        self._conv, self._pool = nn.Conv2D(3, channels, size, 2, padding), nn.MaxPool2D(3, 2)
        for number, narrow in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
            self.add_sublayer(f"_conv{number}", _Fire(channels, narrow))
            channels = 8 * narrow
        if num_classes > 0:
            self._drop, self._conv9 = dropout(0.5), nn.Conv2D(channels, num_classes, 1)
        self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = F.relu(self._conv(inputs))
        for number in range(1, 9):
            x = getattr(self, f"_conv{number}")(self._pool(x) if number in self._pooled else x)
        x = self._conv9(self._drop(x)) if self.num_classes > 0 else x
        return self._avg_pool(F.relu(x)).flatten(1) if self.with_pool else x


alexnet = variant("alexnet", AlexNet)
squeezenet1_0 = variant("squeezenet1_0", SqueezeNet, version="1.0")
squeezenet1_1 = variant("squeezenet1_1", SqueezeNet, version="1.1")
