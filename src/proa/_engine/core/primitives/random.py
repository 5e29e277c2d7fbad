"""Counter-based random bits: Philox-4x32-10 (Salmon, Moraes, Dror and Shaw, 2011)."""

from __future__ import annotations

import math

import numpy as np

from proa._engine.core.primitive import Primitive
from proa._engine.ir import dtypes, philox
from proa._engine.ir.spec import Shape, Spec


def blocks(key: np.ndarray, draw: np.ndarray, block: np.ndarray) -> list[np.ndarray]:
    """The four 32-bit words, in uint64, of each block with the counter (block, draw)."""
    low, shift = np.uint64(0xFFFFFFFF), np.uint64(32)
    k, d = key.astype(np.uint64), np.broadcast_to(draw.astype(np.uint64), block.shape)
    words, keys = [block & low, block >> shift, d & low, d >> shift], [k & low, k >> shift]
    for _ in range(philox.ROUNDS):
        a, b = words[0] * np.uint64(philox.MULTIPLIERS[0]), words[2] * np.uint64(philox.MULTIPLIERS[1])
        words = [(b >> shift) ^ words[1] ^ keys[0], b & low, (a >> shift) ^ words[3] ^ keys[1], a & low]
        keys = [(part + np.uint64(step)) & low for part, step in zip(keys, philox.KEY_STEPS)]
    return words


class RandomBits(Primitive):
    """int32 noise. Row-major element `i` is word `i % 4` of the block with counter (i // 4, draw) under `key`."""

    def infer(self, key: Spec, draw: Spec, *, shape: Shape) -> Spec:
        return Spec(shape, dtypes.int32)

    def reference(self, key: np.ndarray, draw: np.ndarray, *, shape: Shape) -> np.ndarray:
        size = math.prod(shape)
        words = blocks(key, draw, np.arange(-(-size // 4), dtype=np.uint64))
        return np.stack(words, 1).astype(np.uint32).view(np.int32).ravel()[:size].reshape(shape)


class RandomRows(Primitive):
    """Parts of that noise: in place of each of `starts`, whose last axis has the size 1, `size` elements from it on."""

    def infer(self, key: Spec, draw: Spec, starts: Spec, *, size: int) -> Spec:
        return Spec((*starts.shape[:-1], size), dtypes.int32)

    def reference(self, key: np.ndarray, draw: np.ndarray, starts: np.ndarray, *, size: int) -> np.ndarray:
        places = starts + np.arange(size)
        return (
            np.choose(places % 4, blocks(key, draw, (places // 4).astype(np.uint64))).astype(np.uint32).view(np.int32)
        )


random_bits = RandomBits("random_bits")
random_rows = RandomRows("random_rows")
