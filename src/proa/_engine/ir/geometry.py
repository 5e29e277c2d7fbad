"""How a convolution's window moves over its input."""

from __future__ import annotations

from dataclasses import dataclass

from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape


@dataclass(frozen=True)
class Geometry:
    """One entry for each spatial axis; padding is (before, after)."""

    stride: Shape
    padding: tuple[tuple[int, int], ...]
    dilation: Shape
    groups: int = 1

    def __post_init__(self) -> None:
        if min(*self.stride, *self.dilation, self.groups) < 1 or min(map(min, self.padding)) < 0:
            raise ShapeError(f"conv: strides, dilations and groups must be positive and padding not negative: {self}.")

    def outputs(self, size: Shape, taps: Shape) -> Shape:
        axes = zip(size, taps, self.stride, self.padding, self.dilation, strict=True)
        return tuple((n + sum(pad) - dilation * (k - 1) - 1) // stride + 1 for n, k, stride, pad, dilation in axes)

    def __str__(self) -> str:
        return f"stride {self.stride}, padding {self.padding}, dilation {self.dilation} and {self.groups} group(s)"
