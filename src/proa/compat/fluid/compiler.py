"""Programs that run on several places, and the options for that."""

from __future__ import annotations

import enum
from typing import Any

from proa._lib.programs import compiled
from proa._lib.programs.compiled import cpu_places
from proa._lib.trees import listed

__all__ = ["CompiledProgram", "BuildStrategy", "ExecutionStrategy"]


class BuildStrategy(compiled.BuildStrategy):
    """Only `gradient_scale_strategy` has an effect: the places' gradients are averaged, or with `One` summed."""

    class GradientScaleStrategy(enum.Enum):
        CoeffNumDevice = 0
        One = 1
        Customized = 2

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(
            gradient_scale_strategy=self.GradientScaleStrategy.CoeffNumDevice, debug_graphviz_path="", num_trainers=1,
            trainer_id=0, trainers_endpoints=[], nccl_comm_num=1, hierarchical_allreduce_inter_nranks=0,
            async_mode=False, is_distribution=False, mkldnn_enabled_op_types=set(),
        )  # fmt: skip


class ExecutionStrategy:
    """Options for threads and memory, which have no effect."""

    def __init__(self) -> None:
        self.num_threads, self.num_iteration_per_drop_scope, self.num_iteration_per_run = 0, 100, 1
        self.allow_op_delay = self.use_cuda = self.use_experimental_executor = self.use_thread_barrier = False


class CompiledProgram(compiled.CompiledProgram):
    """A program for `Executor.run`, which compiles a plain one just the same."""

    _places: list[Any] | None = None
    _averages = True

    def with_data_parallel(
        self, loss_name: str | None = None, build_strategy: Any = None, exec_strategy: Any = None,
        share_vars_from: Any = None, places: Any = None,
    ) -> CompiledProgram:  # fmt: skip
        """Give each place a part of the batch, and take one step from all their gradients. Fetches are joined."""
        strategy = self._build_strategy = build_strategy or self._build_strategy
        scaling = getattr(strategy, "gradient_scale_strategy", None)
        if scaling is BuildStrategy.GradientScaleStrategy.Customized:
            raise NotImplementedError("with_data_parallel: GradientScaleStrategy.Customized is not supported.")
        if getattr(strategy, "num_trainers", 1) != 1 or getattr(exec_strategy, "num_iteration_per_run", 1) != 1:
            raise NotImplementedError("with_data_parallel: num_trainers and num_iteration_per_run must be 1.")
        self._places = listed(places) or cpu_places()
        kinds = {kind for op in self._program.global_block().ops for kind in (op.type, op.role)}
        if (
            getattr(strategy, "sync_batch_norm", False)
            and len(self._places) > 1
            and {"batch_norm", "backward"} <= kinds
        ):
            raise NotImplementedError(
                "with_data_parallel: sync_batch_norm is not supported. Give one place the whole batch."
            )
        self._averages = scaling is not BuildStrategy.GradientScaleStrategy.One
        return self
