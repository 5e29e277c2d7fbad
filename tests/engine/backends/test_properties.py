"""Random shapes, layouts and strides give the reference's results, and the same bits under every setting."""

import functools

import pytest
from engine.backends import agreement
from engine.backends.programs import FAMILIES, graphs

from proa._engine.ir.dtypes import bfloat16, float16

PROGRAMS = [
    pytest.param(family, seed, id=f"{family.__name__}-{seed}")
    for family, count in FAMILIES.items()
    for seed in range(count)
]


@pytest.mark.parametrize(("family", "seed"), PROGRAMS)
def test_every_setting_agrees(family, seed):
    agreement.check(family, seed, agreement.settings_for(seed))


@pytest.mark.parametrize("seed", range(6))
def test_fused_16_bit_graphs_round_where_unfused_ones_do(seed):
    family = functools.partial(graphs, types=(float16, bfloat16))
    agreement.same_results(family, seed, agreement.settings_for(seed))
