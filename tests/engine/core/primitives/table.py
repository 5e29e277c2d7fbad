"""The form of a row in the table of cases. Every module in `cases` adds its `CASES` and any `MISUSES`."""

import importlib
import math
import pkgutil
import zlib

import ml_dtypes
import numpy as np
from support import tensor

from proa._engine.ir import dtypes

ANY = dtypes.ALL
FLOATS = tuple(dtype for dtype in ANY if dtype.is_float)
INTEGERS = tuple(dtype for dtype in ANY if dtype.is_integer)
NUMBERS = FLOATS + INTEGERS
WIDE_FLOATS = (dtypes.float32, dtypes.float64)


class Case:
    """One use of a primitive. Each input is a function `(rng, dtype) -> array`.

    `through` applies the primitive, where that takes more than tensors. `expect(*arrays)` computes the results
    independently of the primitive's reference. `derivatives` is the highest order that finite differences check.
    """

    def __init__(
        self, primitive, label, inputs, *, dtypes=FLOATS, derivatives=2, exact=False, through=None, expect=None, **attrs
    ):
        self.primitive, self.label, self.inputs, self.attrs = primitive, label, inputs, attrs
        self.dtypes, self.exact, self.through, self.expect = dtypes, exact, through, expect
        self.derivatives = derivatives if any(dtype.is_float for dtype in dtypes) else 0

    def __str__(self):
        return f"{self.primitive.name}-{self.label}"

    def arrays(self, dtype):
        rng = np.random.default_rng(zlib.crc32(str(self).encode()))
        return [make(rng, dtype) for make in self.inputs]

    def tensors(self, dtype, *, leaves=False):
        return [tensor(array, leaf=leaves) for array in self.arrays(dtype)]

    def __call__(self, *tensors):
        apply = self.through or (self.primitive.many if self.primitive.has_many_outputs else self.primitive)
        results = apply(*tensors, **self.attrs)
        return results if isinstance(results, list) else [results]


class Misuse(Case):
    """A use that must raise `error` as it is recorded, with a message that matches `says`."""

    def __init__(self, primitive, label, inputs, error, says, **attrs):
        super().__init__(primitive, label, inputs, **attrs)
        self.error, self.says = error, says


def normal(*shape, scale=1, shift=0):
    """Noise; for integer types, over the whole range."""

    def make(rng, dtype):
        if dtype.is_float:
            return np.asarray(rng.standard_normal(shape) * scale + shift).astype(dtype.numpy)
        if dtype is dtypes.bool_:
            return np.asarray(rng.random(shape) < 0.5)
        limits = np.iinfo(dtype.numpy)
        return rng.integers(limits.min, limits.max, shape, dtype.numpy, endpoint=True)

    return make


def between(low, high, *shape):
    return lambda rng, dtype: rng.uniform(low, high, shape).astype(dtype.numpy)


def values(numbers):
    return lambda rng, dtype: np.array(numbers).astype(dtype.numpy)


def typed(dtype, make):
    """An input that has `dtype` whichever one is being tested."""
    return lambda rng, _: make(rng, dtype)


def indices(numbers):
    return typed(dtypes.int64, values(numbers))


def special(rng, dtype):
    """The edges of a type, and a few plain numbers."""
    if dtype is dtypes.bool_:
        return np.array([False, True])
    if dtype.is_integer:
        limits, bits = np.iinfo(dtype.numpy), 8 * dtype.itemsize
        edges = [limits.min, limits.min + 1, limits.max - 1, limits.max, bits - 1, bits, bits + 1]
        return np.array([*edges, -7, -2, -1, 0, 1, 2, 3, 7], np.int64).astype(dtype.numpy)
    limits = ml_dtypes.finfo(dtype.numpy)
    edges = [0, limits.smallest_subnormal, limits.smallest_normal, limits.max, math.inf]
    sizes = [*map(float, edges), 1e-3, 0.5, 1, 1.5, 2, 2.5, 3, 20, 100, 1000]
    return np.array([math.nan, *sizes, *(-size for size in sizes)]).astype(dtype.numpy)


# Together, every pair of special values.
SPECIAL_PAIRS = [
    lambda rng, dtype: np.repeat(edges := special(rng, dtype), edges.size),
    lambda rng, dtype: np.tile(edges := special(rng, dtype), edges.size),
]


def gathered(name):
    package = importlib.import_module("engine.core.primitives.cases")
    names = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    return [row for n in names for row in getattr(importlib.import_module(f"{package.__name__}.{n}"), name, ())]
