"""VGG (Simonyan and Zisserman, 2015)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa.vision.models._weights import refuse_pretrained

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]


class VGG(nn.Layer):
    """`features` with 512 output channels, pooled to 7x7, then three linear layers."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((7, 7))
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout()),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
                nn.Linear(4096, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.features(x)
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def _variant(*repeats: int) -> Callable[..., VGG]:
    def build(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
        refuse_pretrained(build.__name__, pretrained)
        layers: list[nn.Layer] = []
        channels = 3
        for width, count in zip((64, 128, 256, 512, 512), repeats):
            for _ in range(count):
                layers.append(nn.Conv2D(channels, width, 3, padding=1))
                layers += [nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
                channels = width
            layers.append(nn.MaxPool2D(2, 2))
        return VGG(nn.Sequential(*layers), **kwargs)

    build.__name__ = build.__qualname__ = f"vgg{sum(repeats) + 3}"
    build.__doc__ = f"A `VGG` with {sum(repeats)} convolutions."
    return build


vgg11 = _variant(1, 1, 2, 2, 2)
vgg13 = _variant(2, 2, 2, 2, 2)
vgg16 = _variant(2, 2, 3, 3, 3)
vgg19 = _variant(2, 2, 4, 4, 4)
