"""Hints for compiling a program, and the places that it can run on."""

from __future__ import annotations

import enum
import os
from typing import Any

from proa._lib.places import CPUPlace, CUDAPlace
from proa._lib.programs.program import Program

# None of these can change a result in one process.
_SWITCHES = """
    allow_cuda_graph_capture build_cinn_pass cache_runtime_context enable_addto enable_auto_fusion
    enable_backward_optimizer_op_deps enable_inplace enable_sequential_execution fuse_adamw fuse_all_optimizer_ops
    fuse_all_reduce_ops fuse_bn_act_ops fuse_bn_add_act_ops fuse_broadcast_ops fuse_dot_product_attention
    fuse_elewise_add_act_ops fuse_gemm_epilogue fuse_relu_depthwise_conv fuse_resunit fused_attention fused_feedforward
    memory_optimize remove_unnecessary_lock sequential_run sync_batch_norm use_hierarchical_allreduce
""".split()  # noqa: SIM905


class BuildStrategy:
    """Paddle's switches for fusing and for memory. They have no effect: proa always does both, with the same bits."""

    class ReduceStrategy(enum.Enum):
        AllReduce = 0
        Reduce = 1

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys(_SWITCHES, False), reduce_strategy=self.ReduceStrategy.AllReduce)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"BuildStrategy: the option {name!r} is not supported.")
        vars(self)[name] = value


class CompiledProgram:
    """A program for `Executor.run`, which compiles a plain one just the same."""

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> None:
        if not isinstance(program_or_graph, Program):
            raise TypeError(f"CompiledProgram: expected a Program, got {type(program_or_graph).__name__}.")
        if not isinstance(build_strategy, BuildStrategy | None):
            raise TypeError(f"CompiledProgram: expected a BuildStrategy, got {type(build_strategy).__name__}.")
        self._program, self._build_strategy = program_or_graph, build_strategy


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """`device_count` places on the host; by default as many as the variable CPU_NUM says, or one."""
    return [CPUPlace() for _ in range(int(os.environ.get("CPU_NUM", 1)) if device_count is None else device_count)]


def cuda_places(device_ids: Any = None) -> list[CUDAPlace]:
    """The places of these GPUs, or of the first."""
    ids = [0] if device_ids is None else [device_ids] if isinstance(device_ids, int) else device_ids
    return [CUDAPlace(number) for number in ids]
