"""A layout that was chosen for some sizes keeps blocks apart at all others."""

import itertools

import numpy as np
import pytest

from proa._engine.compiler.intervals import pack, pack_in_layers
from proa._engine.ir.patterns import Formulas
from proa._engine.ir.symbols import Scope, largest


@pytest.mark.parametrize("seed", range(10))
def test_blocks_that_live_together_never_overlap(seed):
    rng, scope = np.random.default_rng(seed), Scope()
    a, b = scope.input((5, 9)), scope.input((7, 3))
    sizes = [[a, b, a * b, 4 * a + 1, 12, 0][kind] for kind in rng.integers(6, size=30)]
    spans = [(time, time + int(rng.integers(5)), size) for time, size in enumerate(sizes)]
    offsets, top = pack_in_layers(spans)
    assert not scope.guards
    assert largest(top) <= pack([(first, last, largest(size)) for first, last, size in spans])[1]
    for values in rng.integers(2, 200, (20, 2)).tolist():
        total, *found = Formulas(scope.inputs, [top, *offsets, *sizes]).of(values)
        blocks = [(*span[:2], start, start + size) for span, start, size in zip(spans, found, found[30:]) if size]
        assert max(block[3] for block in blocks) <= total
        for one, other in itertools.combinations(blocks, 2):
            assert one[1] < other[0] or one[3] <= other[2] or other[3] <= one[2]
