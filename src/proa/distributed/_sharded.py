"""What model code imports for training that splits a model or its state over ranks. Each rank holds all of it here."""

from __future__ import annotations

import dataclasses
from typing import Any

from proa._lib.unsupported import unsupported

_NAMES = """
    ProcessMesh shard_tensor reshard shard_layer shard_optimizer shard_dataloader shard_scaler dtensor_from_fn
    unshard_dtensor to_static Strategy DistModel ShardingStage1 ShardingStage2 ShardingStage3 ColWiseParallel
    RowWiseParallel SequenceParallelBegin SequenceParallelEnd SequenceParallelEnable SequenceParallelDisable
    PrepareLayerInput PrepareLayerOutput LocalLayer parallelize
    shard_weight group_sharded_parallel save_group_sharded_model
""".split()  # noqa: SIM905
_INTERNAL = """
    _patch_grads_for_step shard_seq_load_balance _load_state_dict get_rank_to_read_files
    flatten_state_dict merge_state_dict_metadata dedup_key_in_dict
    create_sharded_weight_with_new_local fully_shard _coalescing_manager
""".split()  # noqa: SIM905
REASON = "each rank holds the whole model and optimizer. Use DataParallel."
globals().update({name: unsupported(f"paddle.distributed.{name}", REASON) for name in _NAMES + _INTERNAL})

__all__ = ["Placement", "Replicate", "Shard", "Partial", "ParallelMode", "in_auto_parallel_align_mode", *_NAMES]


class Placement:
    """How a tensor would lie on an axis of a mesh. Model code makes these as it is imported."""


@dataclasses.dataclass(frozen=True)
class Replicate(Placement):
    """Whole on each rank."""


@dataclasses.dataclass(frozen=True)
class Shard(Placement):
    """Split along `dim`."""

    dim: int


@dataclasses.dataclass(frozen=True)
class Partial(Placement):
    """In terms that are still to be reduced."""

    reduce_type: Any = None


class ParallelMode:
    """The ways to divide a job. proa has the first."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(5)


def in_auto_parallel_align_mode() -> bool:
    """False."""
    return False
