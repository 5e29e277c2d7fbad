"""Measures the arithmetic peak that kernels are compared with."""

from __future__ import annotations

import time

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, Type
from proa._engine.backends.cpu.commands import Launch
from proa._engine.backends.cpu.plan import CpuPlan

_CHAINS, _TURNS = 12, 200_000


@generated
def _multiply_adds() -> Builder:
    code = Builder()
    vector = Type("float", code.lanes(F32))
    factor = code.integer("factor").convert("sitofp", "float").splat(vector.lanes)
    chains = [code.variable(factor * (chain + 2)) for chain in range(_CHAINS)]
    for _ in code.units():
        for _ in code.range(_TURNS):
            for chain in chains:
                chain.value = code.fma(factor, factor, chain.value)
    for index, chain in enumerate(chains, 1):
        code.store(code.parameters[3] + index * 64, chain.value)
    return code


def measure_gflops(seconds: float = 0.3) -> float:
    """The best float32 rate of all threads on independent multiply-adds in registers."""
    units = 16 * host.thread_count()
    plan = CpuPlan([Launch(_multiply_adds(), units, units, {"factor": 1})])
    best, deadline = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or best == float("inf"):
        plan.prepare([]).run()
        best = min(best, time.perf_counter() - start)
    return units * _TURNS * _CHAINS * (host.target().vector_bytes // 4) * 2 / best / 1e9
