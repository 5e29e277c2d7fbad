"""ResNet (He et al., 2016), with its grouped (ResNeXt) and wide forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa.vision.models._weights import refuse_pretrained

__all__ = [
    "ResNet", "BasicBlock", "BottleneckBlock", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152",
    "resnext50_32x4d", "resnext50_64x4d", "resnext101_32x4d", "resnext101_64x4d", "resnext152_32x4d",
    "resnext152_64x4d", "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Layer:
    return nn.Conv2D(inputs, outputs, size, stride, size // 2 * dilation, dilation, groups, bias_attr=False)


class _Block(nn.Layer):
    expansion = 1  # output channels for each of `planes`

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2D
        if isinstance(self, BottleneckBlock):
            width = planes * base_width // 64 * groups
            self.conv1, self.bn1 = _conv(inplanes, width, 1), norm(width)
            self.conv2, self.bn2 = _conv(width, width, 3, stride, groups, dilation), norm(width)
            self.conv3, self.bn3 = _conv(width, planes * self.expansion, 1), norm(planes * self.expansion)
        elif (groups, base_width, dilation) == (1, 64, 1):
            self.conv1, self.bn1 = _conv(inplanes, planes, 3, stride), norm(planes)
            self.conv2, self.bn2 = _conv(planes, planes, 3), norm(planes)
        else:
            raise ValueError(f"BasicBlock takes no groups, width or dilation, got {groups}, {base_width}, {dilation}.")
        self.relu, self.downsample, self.stride = nn.ReLU(), downsample, stride

    def _joined(self, residual: Tensor, x: Tensor) -> Tensor:
        return self.relu(residual + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3x3 convolutions beside a shortcut."""

    def forward(self, x: Tensor) -> Tensor:
        return self._joined(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))), x)


class BottleneckBlock(_Block):
    """A 3x3 convolution, which has the stride, between two 1x1 ones, beside a shortcut."""

    expansion = 4

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.relu(self.bn1(self.conv1(x)))
        return self._joined(self.bn3(self.conv3(self.relu(self.bn2(self.conv2(narrow))))), x)


class ResNet(nn.Layer):
    """Four stages of `block`, as many as `depth` calls for. `width` and `groups` shape the bottlenecks."""

    layer1: nn.Layer
    layer2: nn.Layer
    layer3: nn.Layer
    layer4: nn.Layer

    def __init__(
        self,
        block: Any,
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if depth not in _BLOCKS:
            raise ValueError(f"ResNet: depth must be one of {list(_BLOCKS)}, got {depth!r}.")
        self.num_classes, self.with_pool, self.groups, self.base_width = num_classes, with_pool, groups, width
        self.inplanes = 64
        self.conv1, self.bn1, self.relu = _conv(3, 64, 7, 2), nn.BatchNorm2D(64), nn.ReLU()
        self.maxpool = nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(_BLOCKS[depth]):
            self.add_sublayer(f"layer{stage + 1}", self._make_layer(block, 64 << stage, count, 2 if stage else 1))
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1) -> nn.Layer:
        inputs, outputs, downsample = self.inplanes, planes * block.expansion, None
        if stride != 1 or inputs != outputs:
            downsample = nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2D(outputs))
        self.inplanes = outputs
        first = block(inputs, planes, stride, downsample, self.groups, self.base_width)
        others = [block(outputs, planes, groups=self.groups, base_width=self.base_width) for _ in range(1, blocks)]
        return nn.Sequential(first, *others)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        x = self.avgpool(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


def _variant(name: str, depth: int, **shape: Any) -> Callable[..., ResNet]:
    def build(pretrained: bool = False, **kwargs: Any) -> ResNet:
        refuse_pretrained(name, pretrained)
        return ResNet(BasicBlock if depth < 50 else BottleneckBlock, depth, **shape, **kwargs)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"A `ResNet` of depth {depth}{''.join(f', {key} {value}' for key, value in shape.items())}."
    return build


resnet18 = _variant("resnet18", 18)
resnet34 = _variant("resnet34", 34)
resnet50 = _variant("resnet50", 50)
resnet101 = _variant("resnet101", 101)
resnet152 = _variant("resnet152", 152)
resnext50_32x4d = _variant("resnext50_32x4d", 50, groups=32, width=4)
resnext50_64x4d = _variant("resnext50_64x4d", 50, groups=64, width=4)
resnext101_32x4d = _variant("resnext101_32x4d", 101, groups=32, width=4)
resnext101_64x4d = _variant("resnext101_64x4d", 101, groups=64, width=4)
resnext152_32x4d = _variant("resnext152_32x4d", 152, groups=32, width=4)
resnext152_64x4d = _variant("resnext152_64x4d", 152, groups=64, width=4)
wide_resnet50_2 = _variant("wide_resnet50_2", 50, width=128)
wide_resnet101_2 = _variant("wide_resnet101_2", 101, width=128)
