"""What this machine offers."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from proa._engine.ir import cgroup, settings

MAX_THREADS = 256


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    has_fma: bool
    has_float16: bool  # whether it converts to and from float16 in hardware
    has_masks: bool  # whether a masked store is as quick as a plain one; AVX2's takes some 40 steps on AMD


@functools.cache
def target() -> Target:
    """The host's instruction set. PROA_VECTOR_WIDTH, in float32 lanes, overrides its vector width."""
    triple, features = llvm.get_process_triple(), {}
    with contextlib.suppress(RuntimeError):
        features = dict(llvm.get_host_cpu_features())
    native = 16 if features.get("avx512bw") else 8 if features.get("avx") else 4
    width = int(settings.choice("PROA_VECTOR_WIDTH", *dict.fromkeys([str(native), "4", "8", "16"])))
    if width < 16:  # Narrow vectors then run the very code that a narrow machine would.
        features |= {name: False for name in features if name.startswith(("avx512", "avx10"))}
    is_x86 = triple.startswith(("x86", "i686"))
    return Target(
        triple=triple,
        cpu=llvm.get_host_cpu_name(),
        features=",".join(("+" if present else "-") + name for name, present in sorted(features.items())),
        vector_bytes=4 * width,
        registers=16 if is_x86 and not features.get("avx512bw") else 32,
        has_fma=bool(features.get("fma")) or not is_x86,
        has_float16=bool(features.get("f16c")) or not is_x86,
        has_masks=bool(features.get("avx512bw")),
    )


@functools.cache
def thread_count() -> int:
    """PROA_THREADS, else OMP_NUM_THREADS, else the cores that this process may use."""
    if os.name != "posix":
        return 1  # The pool is built on POSIX threads.
    if text := os.environ.get("PROA_THREADS", "").strip():
        if not text.isdecimal() or not 1 <= int(text) <= MAX_THREADS:
            raise settings.SettingError(f"PROA_THREADS={text!r} is not valid; give a count from 1 to {MAX_THREADS}.")
        return int(text)
    # This one belongs to OpenMP: it may list several levels, and a value that OpenMP would ignore is ignored.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(outermost) if outermost.isdecimal() and int(outermost) else _usable_cores(), MAX_THREADS)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = cgroup.limits("cpu", "cpu.max", "cpu.cfs_quota_us cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


@functools.cache
def l2_bytes() -> int:
    """One core's second-level cache. It sets block sizes, which change speed but never results."""
    with contextlib.suppress(OSError, ValueError):
        kib = int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip().removesuffix("K"))
        return min(max(kib, 256), 2048) << 10
    return 512 << 10
