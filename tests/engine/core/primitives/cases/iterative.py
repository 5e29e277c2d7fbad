"""Primitives that loop until each element is done. The laws of `sample` are tested with the random functions."""

import math

import numpy as np
from engine.core.primitives.table import INTEGERS, WIDE_FLOATS, Case, Misuse, between, indices, normal, values

from proa._engine.core.primitives import iterative
from proa._engine.ir.errors import DTypeError

KEY = [indices(7), indices(0)]


def _gcd(x, y):
    return np.array([math.gcd(int(a), int(b)) for a, b in zip(x, y)], x.dtype)


CASES = [
    Case(iterative.gcd, "small", [between(0, 99, 9)] * 2, dtypes=INTEGERS, expect=_gcd),
    Case(
        iterative.incomplete_gamma, "exponential", [values([1]), between(0, 9, 9)], upper=True, dtypes=WIDE_FLOATS,
        derivatives=0, expect=lambda a, x: np.exp(-x),
    ),
    Case(
        iterative.sample, "certain", [*KEY, values([0, 5, 500]), values([0])], law="binomial", dtypes=WIDE_FLOATS,
        derivatives=0, expect=lambda *_: np.zeros(3),
    ),
    Case(iterative.sample, "gamma", [*KEY, between(0.1, 9, 9)], law="gamma", dtypes=WIDE_FLOATS, derivatives=0),
]  # fmt: skip
MISUSES = [Misuse(iterative.gcd, "float", [normal(3), normal(3)], DTypeError, "gcd.*float32")]
