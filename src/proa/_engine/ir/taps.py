"""Which input positions each output position reads, along one spatial axis."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.ir.symbols import Late, pinned, varies


class Taps:
    """A sparse matrix: output `o` reads input `index[o, t]` with `weight[o, t]`, and -1 reads nothing.

    Pooling, depthwise convolution and their gradients are all products of one such matrix for each axis.
    `tap[o, t]` is the position within the window.
    """

    def __init__(self, size: int, index: np.ndarray, weight: np.ndarray, tap: np.ndarray | None = None) -> None:
        self.size, self.index, self.weight = size, index, weight
        self.tap = np.broadcast_to(np.arange(index.shape[1]), index.shape) if tap is None else tap
        self.outputs, self.width = index.shape
        self.pitch = 0  # the width of windows that follow each other from the first input on, without overlap

    @property
    def example(self) -> Taps:
        """The arrays for the present sizes, where those may change."""
        return self

    @property
    def recipe(self) -> Any:
        """What gives the arrays in each run."""
        return self

    def has_empty_windows(self) -> bool:
        return bool((self.index.max(1) < 0).any())

    @functools.cached_property
    def transposed(self) -> Taps:
        output, column = np.nonzero(self.index >= 0)
        by_input = np.argsort(self.index[output, column], kind="stable")
        output, column = output[by_input], column[by_input]
        source = self.index[output, column]
        rank = np.arange(source.size) - np.searchsorted(source, source)
        shape = (self.size, int(rank.max(initial=0)) + 1)
        index, weight, tap = np.full(shape, -1), np.zeros(shape), np.zeros(shape, int)
        index[source, rank] = output
        weight[source, rank] = self.weight[output, column]
        tap[source, rank] = self.tap[output, column]
        result = Taps(self.outputs, index, weight, tap)
        result.transposed = self
        return result


class _LateTaps(Taps):
    """Taps for sizes that are symbols. Reading their arrays pins those."""

    def __init__(self, size: int, outputs: int, recipe: Late) -> None:
        self.size, self.outputs, self._recipe = size, outputs, recipe
        self.pitch = (
            recipe.value.pitch if recipe.function is _MAKERS["sliding"] and not varies(*recipe.operands[2:]) else 0
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._recipe.pinned(), name)

    example: Any = property(lambda self: self._recipe.value)
    recipe: Any = property(lambda self: self._recipe)

    def has_empty_windows(self) -> bool:
        function, operands = self._recipe.function, self._recipe.operands
        if function is _MAKERS["sliding"] and operands[5:6] in ((), (1,)):
            size, outputs, width, stride, (before, _) = operands[:5]
            return bool(before >= width or (outputs - 1) * stride - before >= size)
        return function is not _MAKERS["adaptive"] and super().has_empty_windows()

    @functools.cached_property
    def transposed(self) -> Taps:
        result = _LateTaps(self.outputs, self.size, Late(_transposed, self._recipe))
        result.transposed = self
        return result


_transposed = operator.attrgetter("transposed")
_MAKERS: dict[str, Any] = {}


def maker(function: Callable[..., Taps]) -> Callable[..., Taps]:
    """Decorate a function of (size, outputs, ...). Its results are remembered, and it may be given symbols."""
    remembered = _MAKERS[function.__name__] = functools.lru_cache(512)(function)

    @functools.wraps(function)
    def make(*arguments: Any) -> Taps:
        arguments = tuple([tuple(map(pinned, item)) if type(item) is tuple else item for item in arguments])
        if not varies(*arguments):
            return remembered(*arguments)
        return _LateTaps(arguments[0], arguments[1], Late(remembered, *arguments))

    return make


@maker
def sliding(
    size: int, outputs: int, width: int, stride: int, padding: tuple[int, int], dilation: int = 1, divisor: str = "one"
) -> Taps:
    """Evenly spaced windows. Weights are 1 over `divisor`: "one", or the taps "inside" the input or "padded" input."""
    position = np.arange(outputs)[:, None] * stride - padding[0] + np.arange(width) * dilation
    inside = (position >= 0) & (position < size)
    counted = {"one": np.ones((outputs, 1)), "inside": inside, "padded": position < size + padding[1]}[divisor]
    taps = Taps(size, np.where(inside, position, -1), inside / np.maximum(counted.sum(1, keepdims=True), 1))
    taps.pitch = width if stride == width and dilation == 1 and not padding[0] else 0
    return taps


@maker
def adaptive(size: int, outputs: int) -> Taps:
    """`outputs` windows that cover the input, each weighted to give its mean."""
    start = np.arange(outputs)[:, None] * size // outputs
    stop = -(-np.arange(1, outputs + 1)[:, None] * size // outputs)
    position = start + np.arange((stop - start).max())
    taps = Taps(size, np.where(position < stop, position, -1), (position < stop) / (stop - start))
    taps.pitch = 0 if size % outputs else size // outputs
    return taps
