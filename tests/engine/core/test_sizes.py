"""A plan for many sizes gives the bits of immediate mode, which plans each op for its own sizes."""

import collections
import contextlib
import operator
from unittest import mock

import numpy as np
import pytest
import support
from engine.core.sized_programs import PROGRAMS

import proa
from proa._engine.backends.cpu.binding import Binder
from proa._engine.core import families
from proa._engine.core.primitive import composite
from proa._engine.core.tensor import read
from proa._engine.ir import patterns, symbols
from proa._engine.ir.patterns import Formulas, Generalizer

_STEPS = 24


def results_of(program, seed):
    choose = np.random.default_rng(seed)
    families.forget()
    proa.seed(seed)
    step, firsts, seconds = program(choose)
    for index in range(_STEPS):
        sizes = (
            int(firsts[index % len(firsts) if index >= 6 else choose.integers(len(firsts))]),
            int(choose.choice(seconds)),
        )
        yield sizes, list(map(read, step(np.random.default_rng(index), *sizes)))


@contextlib.contextmanager
def always_generalizing():
    """Counts the bindings that passed their guards, and those that did not."""
    outcomes, bind = collections.Counter(), Binder.__call__

    def counted(self, values):
        outcomes[(found := bind(self, values)) is not None] += 1
        return found

    def refuse(generalizer, error):
        raise error

    with (
        mock.patch.object(Binder, "__call__", counted),
        mock.patch.object(patterns, "_FREE_ATTEMPTS", 1000),
        mock.patch.object(patterns, "on_refusal", refuse),
        mock.patch.object(families, "_INFERENCES", 2),
    ):
        yield outcomes


def check(program, seed, allocation=contextlib.nullcontext):
    with support.backend("cpu"):
        with support.mode("immediate"), mock.patch.object(Generalizer, "learn", lambda *arguments: None):
            expected = list(results_of(program, seed))
        with support.threads(2 + seed % 2), always_generalizing() as outcomes, allocation():
            for (sizes, actual), (_, wanted) in zip(results_of(program, seed), expected, strict=True):
                for index, pair in enumerate(zip(actual, wanted, strict=True)):
                    support.assert_same_bits(*pair, f"result {index} at the sizes {sizes}")
    return outcomes


@pytest.mark.parametrize(
    ("program", "seed"), [(program, seed) for program, count in PROGRAMS.items() for seed in range(count)]
)
def test_many_sizes_give_the_bits_of_immediate_mode(program, seed):
    outcomes = check(program, seed)
    assert outcomes[True] > 4
    assert outcomes[False] or program.__name__ not in ("dense_layers", "products", "long_rows", "winograd")


_GUARDED = """
import functools, sys
from engine.backends.guard_pages import guard_pages
from engine.core import test_sizes

for program in test_sizes.PROGRAMS:
    print(program.__name__, flush=True)
    assert test_sizes.check(program, 0, functools.partial(guard_pages, sys.argv[1]))[True]
print("done")
"""


@pytest.mark.parametrize("side", ["start", "end"])
def test_bound_plans_stay_between_guard_pages(side):
    assert support.output_of(support.start_python(_GUARDED, side)).endswith("done\n")


_ARITHMETIC = [
    operator.add, operator.sub, operator.mul, symbols.minimum, symbols.maximum, symbols.less, symbols.equal,
    lambda a, b: a // symbols.maximum(b, 1), lambda a, b: a % symbols.maximum(b, 1), lambda a, b: a // 4 - b % 6,
    lambda a, b: symbols.ceil_div(a, symbols.maximum(b, 1)), lambda a, b: a * b // symbols.maximum(b * b, 1),
    lambda a, b: a // symbols.minimum(b, -1) + a % symbols.minimum(b, -2), lambda a, b: min(a, b) + abs(a - b),
    lambda a, b: symbols.select(symbols.less(a, 9), a, b), lambda a, b: a if a % 2 == 0 or b > 20 else -b,
]  # fmt: skip


def _formulas(seed, *sizes):
    choose, pool = np.random.default_rng(seed), [*sizes, 3, -8]
    for _ in range(9):
        pool.append(_ARITHMETIC[choose.integers(len(_ARITHMETIC))](*(pool[choose.integers(len(pool))] for _ in "ab")))
    return pool


@pytest.mark.parametrize("seed", range(200))
def test_symbols_compute_as_integers_do_wherever_their_guards_hold(seed):
    scope, rng = symbols.Scope(), np.random.default_rng(seed)
    present = rng.integers(2, 30, 2).tolist()
    results = _formulas(seed, scope.input((present[0], 31)), scope.input((present[1], 32)))
    native, python = Binder(scope, results, []), Formulas(scope.inputs, results).of
    for sizes in [present, *rng.integers(2, 30, (30, 2)).tolist()]:
        found = native(sizes)
        assert found is not None or sizes is not present
        if found is not None:
            assert found[0][: len(results)].tolist() == list(python(sizes)) == _formulas(seed, *sizes)


@pytest.mark.parametrize("use", [int, float, range, lambda size: [0] * size, lambda size: size / 2 > 1])
def test_taking_a_symbols_value_pins_it(use):
    scope = symbols.Scope()
    size = scope.input((5, 7))
    assert use(size) == use(5)
    bind = Binder(scope, [size], [])
    assert bind([5]) is not None and bind([7]) is None


def test_a_composite_that_needs_plain_sizes_is_traced_for_each():
    @composite
    def scaled(x):
        return x * (2 if x.shape[0] in {4, 9} else 3)

    for size in range(2, 12):
        assert scaled(proa.to_tensor(np.ones(size, np.float32))).sum().item() == size * (2 if size in (4, 9) else 3)
