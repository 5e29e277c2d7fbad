"""x86-64, from SSE2 to AVX-512."""

from __future__ import annotations

from proa._engine.backends.cpu.isa.target import Target, spelled


def lanes(features: dict[str, bool]) -> int:
    return 16 if features.get("avx512bw") else 8 if features.get("avx") else 4


def target(triple: str, cpu: str, features: dict[str, bool], lanes: int) -> Target:
    if lanes < 16:  # Narrow vectors then run the very code that a narrow machine would.
        features = features | {name: False for name in features if name.startswith(("avx512", "avx10"))}
    is_wide = bool(features.get("avx512bw"))
    return Target(
        triple,
        cpu,
        spelled(features),
        4 * lanes,
        tile_vectors=4 if is_wide else 2,  # 32 registers, or 16
        prefetches=is_wide,
        has_fma=bool(features.get("fma")),
        has_float16=bool(features.get("f16c")),
        has_masked_loads=bool(features.get("avx")),
        has_masked_stores=is_wide,  # AVX2's takes some 40 steps on AMD.
        spin_hint=("declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"),
    )
