"""Which input positions each output position reads, along one spatial axis."""

from __future__ import annotations

import functools

import numpy as np


class Taps:
    """A sparse matrix: output `o` reads input `index[o, t]` with `weight[o, t]`, and -1 reads nothing.

    Pooling, depthwise convolution and their gradients are all products of one such matrix for each axis.
    `tap[o, t]` is the position within the window.
    """

    def __init__(self, size: int, index: np.ndarray, weight: np.ndarray, tap: np.ndarray | None = None) -> None:
        self.size, self.index, self.weight = size, index, weight
        self.tap = np.broadcast_to(np.arange(index.shape[1]), index.shape) if tap is None else tap
        self.outputs, self.width = index.shape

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
        return Taps(self.outputs, index, weight, tap)


@functools.lru_cache(512)
def sliding(
    size: int, outputs: int, width: int, stride: int, padding: tuple[int, int], dilation: int = 1, divisor: str = "one"
) -> Taps:
    """Evenly spaced windows. Weights are 1 over `divisor`: "one", or the taps "inside" the input or "padded" input."""
    position = np.arange(outputs)[:, None] * stride - padding[0] + np.arange(width) * dilation
    inside = (position >= 0) & (position < size)
    counted = {"one": np.ones((outputs, 1)), "inside": inside, "padded": position < size + padding[1]}[divisor]
    return Taps(size, np.where(inside, position, -1), inside / np.maximum(counted.sum(1, keepdims=True), 1))


@functools.lru_cache(512)
def adaptive(size: int, outputs: int) -> Taps:
    """`outputs` windows that cover the input, each weighted to give its mean."""
    start = np.arange(outputs)[:, None] * size // outputs
    stop = -(-np.arange(1, outputs + 1)[:, None] * size // outputs)
    position = start + np.arange((stop - start).max())
    return Taps(size, np.where(position < stop, position, -1), (position < stop) / (stop - start))
