"""ShuffleNet V2 (Ma et al., 2018)."""

from __future__ import annotations

from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice
from proa.nn import functional as F
from proa.tensor import chunk, concat
from proa.vision.models._parts import Branches, variant
from proa.vision.ops import ConvNormActivation

__all__ = [
    "ShuffleNetV2", "shufflenet_v2_x0_25", "shufflenet_v2_x0_33", "shufflenet_v2_x0_5", "shufflenet_v2_x1_0",
    "shufflenet_v2_x1_5", "shufflenet_v2_x2_0", "shufflenet_v2_swish",
]  # fmt: skip

# By scale, the channels of the three stages and of the features.
_CHANNELS = {
    0.25: (24, 48, 96, 512), 0.33: (32, 64, 128, 512), 0.5: (48, 96, 192, 1024), 1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024), 2.0: (224, 488, 976, 2048),
}  # fmt: skip
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _path(suffix: str, inputs: int, outputs: int, stride: int, activation: Any, *, begins_wide: bool) -> dict[str, Any]:
    """A depthwise and then a 1x1 convolution; if it `begins_wide`, another 1x1 one comes first."""
    middle = outputs if begins_wide else inputs
    first = [("pw", ConvNormActivation(inputs, middle, 1, activation_layer=activation))] if begins_wide else []
    depthwise = ConvNormActivation(middle, middle, 3, stride, groups=middle, activation_layer=None)
    last = ConvNormActivation(middle, outputs, 1, activation_layer=activation)
    return {f"_conv_{name}{suffix}": layer for name, layer in [*first, ("dw", depthwise), ("linear", last)]}


class _Halving(Branches):
    def __init__(self, inputs: int, outputs: int, activation: Any) -> None:
        super().__init__(*[_path(f"_{n}", inputs, outputs // 2, 2, activation, begins_wide=n == 2) for n in (1, 2)])

    def forward(self, x: Tensor) -> Tensor:
        return F.channel_shuffle(super().forward(x), 2)


class _Unit(nn.Sequential):
    """Changes half of the channels, and passes on the others."""

    def __init__(self, channels: int, activation: Any) -> None:
        super().__init__(*_path("", channels // 2, channels // 2, 1, activation, begins_wide=True).items())

    def forward(self, input: Tensor) -> Tensor:
        kept, changed = chunk(input, 2, axis=1)
        return F.channel_shuffle(concat([kept, super().forward(changed)], axis=1), 2)


class ShuffleNetV2(nn.Layer):
    """Sixteen units that shuffle their channels. `scale` picks the widths, and `act` is "relu", "swish" or None."""

    def __init__(
        self, scale: float = 1.0, act: str | None = "relu", num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__()
        check_choice("ShuffleNetV2", "scale", scale, _CHANNELS)
        check_choice("ShuffleNetV2", "act", act, _ACTIVATIONS)
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        (*widths, features), activation = _CHANNELS[scale], _ACTIVATIONS[act]
        self._conv1 = ConvNormActivation(3, channels := 24, 3, 2, activation_layer=activation)
        self._max_pool, self._units = nn.MaxPool2D(3, 2, 1), list[str]()
        for stage, (width, count) in enumerate(zip(widths, (4, 8, 4)), 2):
            for number in range(1, count + 1):
                unit = _Halving(channels, width, activation) if number == 1 else _Unit(width, activation)
                self._units.append(f"{stage}_{number}")
                self.add_sublayer(self._units[-1], unit)
            channels = width
        self._last_conv = ConvNormActivation(channels, features, 1, activation_layer=activation)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(features, num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._max_pool(self._conv1(inputs))
        for name in (*self._units, "_last_conv"):
            x = getattr(self, name)(x)
        x = self._pool2d_avg(x) if self.with_pool else x
        return self._fc(x.flatten(1)) if self.num_classes > 0 else x


shufflenet_v2_x0_25 = variant("shufflenet_v2_x0_25", ShuffleNetV2, scale=0.25)
shufflenet_v2_x0_33 = variant("shufflenet_v2_x0_33", ShuffleNetV2, scale=0.33)
shufflenet_v2_x0_5 = variant("shufflenet_v2_x0_5", ShuffleNetV2, scale=0.5)
shufflenet_v2_x1_0 = variant("shufflenet_v2_x1_0", ShuffleNetV2, scale=1.0)
shufflenet_v2_x1_5 = variant("shufflenet_v2_x1_5", ShuffleNetV2, scale=1.5)
shufflenet_v2_x2_0 = variant("shufflenet_v2_x2_0", ShuffleNetV2, scale=2.0)
shufflenet_v2_swish = variant("shufflenet_v2_swish", ShuffleNetV2, scale=1.0, act="swish")
