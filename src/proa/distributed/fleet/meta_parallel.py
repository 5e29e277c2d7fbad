"""Layers that Paddle splits over ranks. Here each rank holds the whole model, so they are ordinary layers."""

from proa._lib.paths import provide
from proa._lib.unsupported import unsupported
from proa.distributed._sharded import REASON
from proa.distributed.fleet._parallel_layers import (
    ColumnParallelLinear,
    ParallelCrossEntropy,
    RowParallelLinear,
    VocabParallelEmbedding,
)
from proa.distributed.fleet._tracker import RNGStatesTracker, get_rng_state_tracker, model_parallel_random_seed

_SPLITTERS = (
    "LayerDesc", "SharedLayerDesc", "PipelineLayer", "PipelineParallel", "TensorParallel", "ShardingParallel",
    "GroupShardedOptimizerStage2", "GroupShardedStage2", "GroupShardedStage3", "HybridParallelOptimizer",
    "DygraphShardingOptimizer", "DygraphShardingOptimizerV2", "LocalSharedLayerDesc", "LayerSpec", "NoPipelineParallel",
    "ScheduleChunk", "ScheduleNode", "build_spec_layer", "WeightGradStore",
)  # fmt: skip
globals().update({name: unsupported(f"paddle.distributed.fleet.meta_parallel.{name}", REASON) for name in _SPLITTERS})

__all__ = [
    "ColumnParallelLinear", "RowParallelLinear", "VocabParallelEmbedding", "ParallelCrossEntropy", "RNGStatesTracker",
    "get_rng_state_tracker", "model_parallel_random_seed", *_SPLITTERS[:6],
]  # fmt: skip
__path__: list[str] = []  # so that the paths below can be imported

provide(__name__, {
    "parallel_layers parallel_layers.mp_layers parallel_layers.pp_layers parallel_layers.random": __name__,
    "sharding sharding.group_sharded_optimizer_stage2 sharding.group_sharded_stage2": __name__,
    "sharding.group_sharded_stage3 zero_bubble_utils": __name__,
})  # fmt: skip
