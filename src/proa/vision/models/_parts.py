"""What the classic models are built from. Their layers have the names that Paddle's weights call for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa.tensor import concat
from proa.vision.models._weights import refuse_pretrained


def chain(**parts: nn.Layer) -> nn.Sequential:
    """`parts` in order, under their names."""
    return nn.Sequential(*parts.items())


def dropout(p: float) -> nn.Layer:
    return nn.Dropout(p, mode="downscale_in_infer")


def uniform(fan_in: float) -> nn.initializer.Uniform:
    return nn.initializer.Uniform(-(fan_in**-0.5), fan_in**-0.5)


class Branches(nn.Layer):
    """Paths from one input, joined along the channels. A path names its layers, and `a|b` is a fork within it."""

    def __init__(self, *paths: dict[str, Any]) -> None:
        super().__init__()
        self._paths = [[step.split("|") for step in path] for path in paths]
        for path in paths:
            for step, layers in path.items():
                for name, layer in zip(step.split("|"), layers if "|" in step else [layers]):
                    self.add_sublayer(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for path in self._paths:
            ends = [x]
            for names in path:
                ends = [getattr(self, name)(*ends) for name in names]
            results += ends
        return concat(results, axis=1)


def variant(name: str, model: Any, **fixed: Any) -> Callable[..., Any]:
    """The function `name`, which builds `model` with some arguments fixed."""

    def build(pretrained: bool = False, **kwargs: Any) -> nn.Layer:
        refuse_pretrained(name, pretrained)
        return model(**fixed, **kwargs)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"Builds `{model.__name__}({', '.join(f'{key}={value!r}' for key, value in fixed.items())})`."
    return build
