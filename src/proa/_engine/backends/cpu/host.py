"""What this machine offers."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import sys
from pathlib import Path

import llvmlite.binding as llvm

from proa._engine.backends.cpu.isa import arm, x86
from proa._engine.backends.cpu.isa.target import Target, spelled
from proa._engine.ir import cgroup, settings

MAX_THREADS = 256
_CPUS = "/sys/devices/system/cpu"


@functools.cache
def target() -> Target:
    """The host's instruction set. PROA_VECTOR_WIDTH, in float32 lanes, overrides its vector width."""
    triple, cpu, features = llvm.get_process_triple(), llvm.get_host_cpu_name(), dict[str, bool]()
    with contextlib.suppress(RuntimeError):
        features = dict(llvm.get_host_cpu_features())
    own = {"x86_64": x86, "aarch64": arm, "arm64": arm}.get(triple.partition("-")[0])
    usual = own.lanes(features) if own else 4
    lanes = int(settings.choice("PROA_VECTOR_WIDTH", *dict.fromkeys([str(usual), "4", "8", "16"])))
    return own.target(triple, cpu, features, lanes) if own else Target(triple, cpu, spelled(features), 4 * lanes)


@functools.cache
def thread_count() -> int:
    """PROA_THREADS, else OMP_NUM_THREADS, else the physical cores that this process may use."""
    if text := os.environ.get("PROA_THREADS", "").strip():
        if not text.isdecimal() or not 1 <= int(text) <= MAX_THREADS:
            raise settings.SettingError(f"PROA_THREADS={text!r} is not valid; give a count from 1 to {MAX_THREADS}.")
        return int(text)
    # This one belongs to OpenMP: it may list several levels, and a value that OpenMP would ignore is ignored.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(outermost) if outermost.isdecimal() and int(outermost) else _usable_cores(), MAX_THREADS)


def _physical_cores() -> int:
    """Two threads of one core share its multipliers, so the second would only take cache from the first."""
    if sys.platform == "linux":
        return len({_siblings(number) for number in os.sched_getaffinity(0)})
    if sys.platform == "win32":
        ask, size = ctypes.CDLL("kernel32").GetLogicalProcessorInformation, ctypes.c_uint32()
        ask(None, ctypes.byref(size))
        ask(records := (ctypes.c_uint32 * (size.value // 4))(), ctypes.byref(size))
        return records[2::8].count(0) or 1  # The third of a record's eight words is 0 where it describes a core.
    return os.cpu_count() or 1


def _siblings(number: int) -> str:
    with contextlib.suppress(OSError):
        return Path(_CPUS, f"cpu{number}", "topology", "thread_siblings_list").read_text().strip()
    return str(number)


def _usable_cores() -> int:
    quotas = cgroup.limits("cpu", "cpu.max", "cpu.cfs_quota_us cpu.cfs_period_us")
    return min([_physical_cores(), *(math.ceil(quota / period) for quota, period in quotas)])


@functools.cache
def l2_bytes() -> int:
    """One core's second-level cache. It sets block sizes, which change speed but never results."""
    with contextlib.suppress(OSError, ValueError):
        kib = int(Path(_CPUS, "cpu0/cache/index2/size").read_text().strip().removesuffix("K"))
        return min(max(kib, 256), 2048) << 10
    return 512 << 10
