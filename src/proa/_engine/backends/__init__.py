"""The back ends that run graphs. They load on first use, which keeps `import proa` quick."""

from __future__ import annotations

import importlib
import math
import os
import sys
import time

from proa._engine.ir import settings
from proa._engine.ir.graph import Graph, Plan, Var
from proa._engine.ir.hot import hot

_MODULES = {"cpu": "proa._engine.backends.cpu.plan", "reference": "proa._engine.backends.reference"}

on_host = settings.choice("PROA_BACKEND", *_MODULES)
current = on_host  # or a device of XLA: "xla:cpu" or "gpu:N"

_RECORDER = settings.choice("PROA_RECORDER", "default", "interpreted", "compiled")
_OPS_UNTIL_HOT, _QUICK_SECONDS, _LONG_SECONDS = 1000, 0.06, 20
_latest = _START = time.monotonic()
_ops_until_hot = {"default": _OPS_UNTIL_HOT, "interpreted": math.inf, "compiled": 0}[_RECORDER]


def is_xla() -> bool:
    return current not in _MODULES


def binds_sizes() -> bool:
    """Whether `make_plan` takes a graph with symbols."""
    return current == "cpu"


def switch(name: str) -> None:
    """Make later plans for this back end."""
    global current
    if buffers := sys.modules.get("proa._engine.backends.xla.buffers"):
        buffers.forget_uploads()
    current = name


def make_plan(graph: Graph, spare: frozenset[Var], *, whole: bool) -> Plan:
    """Prepare `graph`, fused across ops if `whole`. The plan may overwrite the inputs in `spare`."""
    backend = importlib.import_module(_MODULES.get(current, "proa._engine.backends.xla.plan"))
    plan: Plan = backend.make_plan(graph, spare, whole=whole)
    return plan


def use_one_thread() -> None:
    """Have the plans made from now on run on the calling thread alone."""
    os.environ["PROA_THREADS"] = "1"
    if host := sys.modules.get("proa._engine.backends.cpu.host"):
        host.thread_count.cache_clear()


@hot
def warm_up(ops: int) -> None:
    """Note that so many ops were recorded. Once it pays, the `hot` functions are replaced by compiled ones."""
    global _ops_until_hot, _latest
    _ops_until_hot -= ops
    if _ops_until_hot < 0:
        now, twins = time.monotonic(), importlib.import_module("proa._engine.backends.cpu.python.twins")
        # Compiling takes a core for seconds. Where ops come this quickly, the other cores have little to do.
        is_due = now - _latest < _QUICK_SECONDS or now - _START > _LONG_SECONDS
        twins.install(waits=_RECORDER == "compiled", may_start_compiler=is_due)
        _ops_until_hot, _latest = _OPS_UNTIL_HOT, time.monotonic()
