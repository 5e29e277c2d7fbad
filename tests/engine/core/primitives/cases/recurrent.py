"""Loops over time, against the same loops unrolled in NumPy."""

import numpy as np
from engine.core.primitives.table import FLOATS, WIDE_FLOATS, Case, normal, typed, values

from proa._engine.core.primitives.elementwise import tanh, where
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.recurrent import recurrence, scan
from proa._engine.ir import dtypes


def _body(h, x, w):
    return [tanh(matmul(h, w) + x), h * x]


def _masked(product, states, slices, _):
    (h, c), (gates, mask) = states, slices
    return [where(mask, tanh(gates + product(h)) * c, h), where(mask, c * 0.5 + h * gates, c)]


def _chained(product, states, _, constants):
    (h,), (scale,) = states, constants
    return [tanh(product(tanh(product(h)) * h * scale))]


def _scan(label, steps, reverse, types):
    def unrolled(h, xs, w):
        states, products = np.empty_like(xs), np.empty_like(xs)
        for t in range(steps)[:: -1 if reverse else 1]:
            products[t] = h * xs[t]
            states[t] = h = np.tanh(h @ w + xs[t])
        return [states, products]

    inputs = [normal(2, 5), normal(steps, 2, 5), normal(5, 5, scale=0.3)]
    return Case(scan, label, inputs, dtypes=types, expect=unrolled, body=_body, carries=1, sequences=1, reverse=reverse)


def _recurrence(label, lengths, reverse):
    steps = max(lengths)

    def unrolled(h, c, gates, mask, bias, weight):
        hs, cs, hidden = (np.empty_like(gates) for _ in range(3))
        for t in range(steps)[:: -1 if reverse else 1]:
            hidden[t] = h @ weight + bias
            hs[t] = np.where(mask[t], np.tanh(gates[t] + hidden[t]) * c, h)
            cs[t] = np.where(mask[t], c / 2 + h * gates[t], c)
            h, c = hs[t], cs[t]
        return [hs, cs, hidden]

    mask = typed(dtypes.bool_, values((np.arange(steps)[:, None] < lengths)[..., None]))
    inputs = [normal(2, 5), normal(2, 5), normal(steps, 2, 5), mask, normal(5), normal(5, 5, scale=0.3)]
    return Case(
        recurrence, label, inputs, dtypes=WIDE_FLOATS, expect=unrolled, step=_masked, arities=(2, 2, 1), reverse=reverse
    )


def _two_products():
    def unrolled(h, first_addends, second_addends, first_weight, second_weight, scale):
        rows = []
        for a, b in zip(first_addends, second_addends):
            first = h @ first_weight + a
            second = (np.tanh(first) * h * scale) @ second_weight + b
            rows.append((h := np.tanh(second), first, second))
        return [np.stack(column) for column in zip(*rows)]

    inputs = [
        normal(2, 5),
        normal(3, 2, 5),
        normal(3, 2, 5),
        normal(5, 5, scale=0.3),
        normal(5, 5, scale=0.3),
        normal(5),
    ]
    return Case(
        recurrence,
        "chained",
        inputs,
        dtypes=WIDE_FLOATS,
        expect=unrolled,
        step=_chained,
        arities=(1, 0, 2),
        reverse=False,
    )


CASES = [
    _scan("forward", 4, False, FLOATS),
    _scan("reverse", 3, True, WIDE_FLOATS),
    _scan("one-step", 1, False, WIDE_FLOATS),
    _recurrence("forward", [4, 2], False),
    _recurrence("reverse", [1, 3], True),
    _recurrence("one-step", [1, 0], False),
    _two_products(),
]
