"""MobileNet V1 (Howard et al., 2017), V2 (Sandler et al., 2018) and V3 (Howard et al., 2019)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from proa import nn
from proa._engine.core.tensor import Tensor
from proa.nn import functional as F
from proa.vision.models._weights import refuse_pretrained

__all__ = [
    "MobileNetV1", "MobileNetV2", "MobileNetV3Small", "MobileNetV3Large",
    "mobilenet_v1", "mobilenet_v2", "mobilenet_v3_small", "mobilenet_v3_large",
]  # fmt: skip


def _unit(
    inputs: int, outputs: int, size: int, activation: Any, stride: int = 1, groups: int = 1, **norm: Any
) -> nn.Sequential:
    conv = nn.Conv2D(inputs, outputs, size, stride, size // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs, **norm), *([activation()] if activation else []))


_v3_unit = functools.partial(_unit, momentum=0.99, epsilon=0.001)


def _in_eights(channels: float) -> int:
    """The nearest multiple of 8 that is not more than a tenth below `channels`."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest


class MobileNetV1(nn.Layer):
    """Thirteen depthwise separable convolutions. `scale` multiplies the number of channels."""

    # name: output channels and stride
    _BLOCKS: ClassVar = {
        "conv2_1": (64, 1), "conv2_2": (128, 2), "conv3_1": (128, 1), "conv3_2": (256, 2), "conv4_1": (256, 1),
        "conv4_2": (512, 2), **{f"conv5_{n}": (512, 1) for n in range(1, 6)}, "conv5_6": (1024, 2), "conv6": (1024, 1),
    }  # fmt: skip

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels = int(32 * scale)
        self.conv1 = _unit(3, channels, 3, nn.ReLU, 2)
        for name, (width, stride) in self._BLOCKS.items():
            depthwise = _unit(channels, channels, 3, nn.ReLU, stride, channels)
            pointwise = _unit(channels, channels := int(width * scale), 1, nn.ReLU)
            self.add_sublayer(name, nn.Sequential(("_depthwise_conv", depthwise), ("_pointwise_conv", pointwise)))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        for name in ("conv1", *self._BLOCKS):
            x = getattr(self, name)(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


class _InvertedResidual(nn.Layer):
    """Its parts in order, beside a shortcut if they keep the shape."""

    def __init__(self, keeps_shape: bool, **parts: nn.Layer | None) -> None:
        super().__init__()
        self.use_res_connect = keeps_shape
        for name, part in parts.items():
            if part is not None:
                self.add_sublayer(name, part)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for part in self.children():
            y = part(y)
        return x + y if self.use_res_connect else y


class MobileNetV2(nn.Layer):
    """Inverted residual blocks with linear bottlenecks. `scale` multiplies the number of channels."""

    # expansion, output channels, blocks, the first one's stride
    _STAGES = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        channels, self.last_channel = _in_eights(32 * scale), _in_eights(1280 * max(scale, 1))
        layers: list[nn.Layer] = [_unit(3, channels, 3, nn.ReLU6, 2)]
        for expansion, width, count, first_stride in self._STAGES:
            for stride in [first_stride] + [1] * (count - 1):
                wide, outputs = channels * expansion, _in_eights(width * scale)
                parts = [_unit(channels, wide, 1, nn.ReLU6)] if expansion > 1 else []
                parts += [_unit(wide, wide, 3, nn.ReLU6, stride, wide), *_unit(wide, outputs, 1, None)]
                layers.append(_InvertedResidual(stride == 1 and channels == outputs, conv=nn.Sequential(*parts)))
                channels = outputs
        self.features = nn.Sequential(*layers, _unit(channels, self.last_channel, 1, nn.ReLU6))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        x = self.features(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


class _SqueezeExcitation(nn.Layer):
    """Gates each channel by a function of all the channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = _in_eights(channels // 4)
        self.fc1, self.fc2 = nn.Conv2D(channels, narrow, 1), nn.Conv2D(narrow, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * F.hardsigmoid(self.fc2(F.relu(self.fc1(F.adaptive_avg_pool2d(x, 1)))))


class _Row(NamedTuple):
    size: int
    wide: int
    outputs: int
    is_gated: bool
    activation: Any
    stride: int


class _MobileNetV3(nn.Layer):
    _ROWS: ClassVar[list[tuple[Any, ...]]]
    _HIDDEN: ClassVar[int]

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels, blocks = _in_eights(16 * scale), []
        self.conv = _v3_unit(3, channels, 3, nn.Hardswish, 2)
        for row in map(_Row._make, self._ROWS):
            wide, outputs = _in_eights(row.wide * scale), _in_eights(row.outputs * scale)
            block = _InvertedResidual(
                row.stride == 1 and channels == outputs,
                expand_conv=_v3_unit(channels, wide, 1, row.activation) if wide != channels else None,
                bottleneck_conv=_v3_unit(wide, wide, row.size, row.activation, row.stride, wide),
                mid_se=_SqueezeExcitation(wide) if row.is_gated else None,
                linear_conv=_v3_unit(wide, outputs, 1, None),
            )
            blocks.append(block)
            channels = outputs
        self.blocks = nn.Sequential(*blocks)
        self.lastconv = _v3_unit(channels, 6 * channels, 1, nn.Hardswish)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            hidden = _in_eights(self._HIDDEN * scale)
            self.classifier = nn.Sequential(
                nn.Linear(6 * channels, hidden), nn.Hardswish(), nn.Dropout(0.2), nn.Linear(hidden, num_classes)
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.lastconv(self.blocks(self.conv(x)))
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


_RE, _HS = nn.ReLU, nn.Hardswish


class MobileNetV3Small(_MobileNetV3):
    """The 11-block V3. `scale` multiplies the number of channels."""

    _HIDDEN = 1024
    _ROWS: ClassVar = [
        (3, 16, 16, True, _RE, 2), (3, 72, 24, False, _RE, 2), (3, 88, 24, False, _RE, 1), (5, 96, 40, True, _HS, 2),
        (5, 240, 40, True, _HS, 1), (5, 240, 40, True, _HS, 1), (5, 120, 48, True, _HS, 1), (5, 144, 48, True, _HS, 1),
        (5, 288, 96, True, _HS, 2), (5, 576, 96, True, _HS, 1), (5, 576, 96, True, _HS, 1),
    ]  # fmt: skip


class MobileNetV3Large(_MobileNetV3):
    """The 15-block V3. `scale` multiplies the number of channels."""

    _HIDDEN = 1280
    _ROWS: ClassVar = [
        (3, 16, 16, False, _RE, 1), (3, 64, 24, False, _RE, 2), (3, 72, 24, False, _RE, 1),
        (5, 72, 40, True, _RE, 2), (5, 120, 40, True, _RE, 1), (5, 120, 40, True, _RE, 1),
        (3, 240, 80, False, _HS, 2), (3, 200, 80, False, _HS, 1), (3, 184, 80, False, _HS, 1),
        (3, 184, 80, False, _HS, 1), (3, 480, 112, True, _HS, 1), (3, 672, 112, True, _HS, 1),
        (5, 672, 160, True, _HS, 2), (5, 960, 160, True, _HS, 1), (5, 960, 160, True, _HS, 1),
    ]  # fmt: skip


def _variant(name: str, model: Callable[..., nn.Layer]) -> Callable[..., Any]:
    def build(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> nn.Layer:
        refuse_pretrained(name, pretrained)
        return model(scale, **kwargs)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"A `{model.__name__}`."
    return build


mobilenet_v1 = _variant("mobilenet_v1", MobileNetV1)
mobilenet_v2 = _variant("mobilenet_v2", MobileNetV2)
mobilenet_v3_small = _variant("mobilenet_v3_small", MobileNetV3Small)
mobilenet_v3_large = _variant("mobilenet_v3_large", MobileNetV3Large)
