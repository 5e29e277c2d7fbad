"""The parameter-server fleet of 1.x, for one trainer."""

from __future__ import annotations

from typing import Any

from proa.compat.fluid.incubate import _collective
from proa.compat.fluid.transpiler import StrategyFactory

__all__ = ["fleet", "StrategyFactory"]


class OneTrainer(_collective.Collective):
    """A trainer that holds the parameters itself."""

    def distributed_optimizer(self, optimizer: Any, strategy: Any = None) -> Any:
        """An optimizer that tells `fleet` its programs. `strategy` has no effect."""
        if self.worker_num() > 1:
            raise NotImplementedError("There are no parameter servers. Use fluid.incubate.fleet.collective.")
        return _collective.CollectiveOptimizer(optimizer, None, self)


fleet = OneTrainer()
