"""Data-parallel training over several processes. With one process everything here works, and MPI is not loaded."""

import importlib as _importlib
from typing import Any as _Any

from proa._lib.files.shards import ShardedWeight, build_sharded_state_dict
from proa._lib.paths import provide as _provide
from proa._lib.programs.datasets import InMemoryDataset, QueueDataset
from proa._lib.unsupported import unsupported as _unsupported
from proa.distributed import _sharded, stream
from proa.distributed._checkpoint import load_state_dict, save_state_dict
from proa.distributed._collectives import (
    P2POp,
    ReduceOp,
    all_gather,
    all_reduce,
    alltoall,
    alltoall_single,
    barrier,
    batch_isend_irecv,
    broadcast,
    gather,
    irecv,
    isend,
    recv,
    reduce,
    reduce_scatter,
    scatter,
    send,
    wait,
)
from proa.distributed._data_parallel import DataParallel
from proa.distributed._data_parallel import sync_params_buffers as sync_params_buffers
from proa.distributed._groups import (
    Group,
    ParallelEnv,
    destroy_process_group,
    get_backend,
    get_group,
    get_rank,
    get_world_size,
    init_parallel_env,
    is_available,
    is_initialized,
    new_group,
)
from proa.distributed._objects import (
    all_gather_object,
    broadcast_object_list,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from proa.distributed._spawn import spawn

_is_parallel_ctx_initialized = is_initialized  # Programs reach for it through `parallel.parallel_helper`.
_get_global_group = _get_default_group = get_group
_get_reduce_op = _unsupported(
    "paddle.distributed.communication.reduce._get_reduce_op", "pass a ReduceOp to all_reduce."
)

__all__ = [
    "init_parallel_env", "is_initialized", "is_available", "get_rank", "get_world_size", "get_backend", "ParallelEnv",
    "Group", "new_group", "get_group", "destroy_process_group", "DataParallel", "spawn", "launch", "fleet",
    "ReduceOp", "all_reduce", "reduce", "broadcast", "all_gather", "gather", "scatter", "reduce_scatter", "alltoall",
    "alltoall_single", "barrier", "wait", "send", "recv", "isend", "irecv", "P2POp", "batch_isend_irecv",
    "all_gather_object", "broadcast_object_list", "scatter_object_list", "send_object_list", "recv_object_list",
    "QueueDataset", "InMemoryDataset", "stream", "save_state_dict", "load_state_dict", "ShardedWeight",
    "build_sharded_state_dict",
]  # fmt: skip
__all__ += _sharded.__all__
globals().update({name: getattr(_sharded, name) for name in _sharded.__all__})

_provide(__name__, {
    "parallel parallel.parallel_helper collective communication communication.group communication.reduce": __name__,
    "communication.stream": stream.__name__,
    "communication.batch_isend_irecv": f"{__name__} {_sharded.__name__}",
    """
    auto_parallel auto_parallel._utils auto_parallel.intermediate auto_parallel.intermediate.parallelize
    auto_parallel.local_layer auto_parallel.ring_attention checkpoint checkpoint.load_state_dict checkpoint.metadata
    checkpoint.utils flex_checkpoint flex_checkpoint.dcp flex_checkpoint.dcp.load_state_dict
    flex_checkpoint.dcp.save_state_dict flex_checkpoint.dcp.metadata flex_checkpoint.dcp.sharded_weight
    flex_checkpoint.dcp.utils fsdp fsdp.fully_shard sharding
    """: f"{_sharded.__name__} {__name__} proa._lib.files.shards",
})  # fmt: skip


def __getattr__(name: str) -> _Any:
    if name in ("fleet", "launch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
