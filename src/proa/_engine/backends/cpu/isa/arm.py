"""64-bit Arm, with NEON."""

from __future__ import annotations

from proa._engine.backends.cpu.isa.target import Target, spelled


def lanes(features: dict[str, bool]) -> int:
    return 4


def target(triple: str, cpu: str, features: dict[str, bool], lanes: int) -> Target:
    return Target(
        triple,
        cpu,
        spelled(features),
        4 * lanes,
        tile_vectors=4,  # 24 sums of its 32 registers. A row of B is one cache line, which the hardware follows.
        has_float16=True,
        # `yield` does nothing on a core with one thread, while `isb` takes about as long as x86's `pause`.
        spin_hint=("declare void @llvm.aarch64.isb(i32)", "call void @llvm.aarch64.isb(i32 15)"),
    )
