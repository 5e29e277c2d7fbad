"""The names of parameter-server training, which import and say that it is out of scope."""

from __future__ import annotations

from typing import Any

from proa._lib import paths
from proa._lib.unsupported import unsupported
from proa.compat.fluid import (
    DatasetFactory,
    DistributeTranspiler,
    DistributeTranspilerConfig,
    memory_optimize,
    release_memory,
)

__all__ = [
    "DistributeTranspiler", "DistributeTranspilerConfig", "DatasetFactory", "HashName", "RoundRobin", "StrategyFactory",
    "fleet", "memory_optimize", "release_memory",
]  # fmt: skip

_REASON = "parameter-server training is out of scope."
HashName, RoundRobin, StrategyFactory = (
    unsupported(f"paddle.fluid.transpiler.{name}", _REASON) for name in ("HashName", "RoundRobin", "StrategyFactory")
)


class _ServerFleet:
    unsupported = _REASON

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return unsupported(f"paddle.fluid.incubate.fleet.parameter_server.fleet.{name}", _REASON)


fleet = _ServerFleet()
for _name in ("sync", "half_async", "async", "geo"):
    setattr(StrategyFactory, f"create_{_name}_strategy", StrategyFactory)

__path__: list[str] = []
paths.provide(__name__, {"distribute_transpiler ps_dispatcher": __name__})
