"""Generators, and the two distributions that the others are made from. Released streams can never change."""

from __future__ import annotations

import math
import os
import threading

from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.movement import reshaped, split
from proa._engine.core.primitives.random import random_bits, random_rows
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.core.tracing import Tracer
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.spec import Shape

Draw = tuple[Tensor, Tensor]  # key and draw number: run-time inputs, so pass them to a composite as tensors

_drawing = threading.Lock()


def draw_of(seed: int, number: int = 0) -> Draw:
    """Draw `number` of the stream of `seed`. An op's own seed uses draw 0."""
    return scalar((seed + 2**63) % 2**64 - 2**63, dtypes.int64), scalar(number, dtypes.int64)


class Stream:
    """A seed and how many draws were made from it. That is all the state there is."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed = int.from_bytes(os.urandom(7)) if seed is None else seed
        self.draws = 0

    def draw(self) -> Draw:
        if type(state.recorder) is Tracer:
            raise RuntimeError("A traced function cannot draw, as all its calls would get the same numbers.")
        with _drawing:
            number, self.draws = self.draws, self.draws + 1
        return draw_of(self.seed, number)


default_stream = Stream()


def _words(key: Tensor, number: Tensor, shape: Shape, count: int) -> list[Tensor]:
    if count == 1:
        return [random_bits(key, number, shape=shape)]
    bits = random_bits(key, number, shape=(*shape, count))
    return [reshaped(word, shape) for word in split.many(bits, axis=len(shape), sizes=(1,) * count)]


def _joined(high: Tensor, low: Tensor) -> Tensor:
    return (e.astype(high, dtypes.int64) << 32) | (e.astype(low, dtypes.int64) & 0xFFFFFFFF)


def bits64(key: Tensor, number: Tensor, shape: Shape) -> Tensor:
    """int64 noise."""
    return _joined(*_words(key, number, shape, 2))


def _fraction(words: list[Tensor], dtype: DType) -> Tensor:
    # As many bits as the dtype holds exactly, so that rounding cannot reach 1.
    digits = {dtypes.bfloat16: 8, dtypes.float16: 11, dtypes.float32: 24, dtypes.float64: 53}[dtype]
    bits = _joined(*words) if dtype is dtypes.float64 else words[0]
    return e.astype(bits & ((1 << digits) - 1), dtype) * 2.0**-digits


def uniform(key: Tensor, number: Tensor, shape: Shape, dtype: DType) -> Tensor:
    """Uniform in [0, 1)."""
    return _fraction(_words(key, number, shape, 2 if dtype is dtypes.float64 else 1), dtype)


def uniform_rows(key: Tensor, number: Tensor, starts: Tensor, size: int) -> Tensor:
    """Rows of a larger `uniform` in float32, which begin at these row-major places in it."""
    return _fraction([random_rows(key, number, starts, size=size)], dtypes.float32)


def normal(key: Tensor, number: Tensor, shape: Shape, dtype: DType) -> Tensor:
    """Standard normal, by the Box-Muller transform."""
    wide, half = dtypes.accumulator(dtype), 2 if dtype is dtypes.float64 else 1
    words = _words(key, number, shape, 2 * half)
    radius = e.sqrt(e.log(1 - _fraction(words[:half], wide)) * -2)
    return e.astype(radius * e.cos(_fraction(words[half:], wide) * (2 * math.pi)), dtype)
