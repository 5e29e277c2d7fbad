"""Paddle's fleet interface to collective training."""

from proa._lib.paths import provide as _provide
from proa._lib.unsupported import unsupported as _unsupported
from proa.distributed.fleet import data_generator, meta_parallel, utils
from proa.distributed.fleet._fleet import Fleet
from proa.distributed.fleet._program_optimizer import ProgramOptimizer as ProgramOptimizer
from proa.distributed.fleet._roles import NO_SERVERS as _NO_SERVERS
from proa.distributed.fleet._roles import (
    HybridCommunicateGroup,
    PaddleCloudRoleMaker,
    Role,
    UserDefinedRoleMaker,
    UtilBase,
)
from proa.distributed.fleet._strategy import DistributedStrategy
from proa.distributed.fleet.data_generator import MultiSlotDataGenerator, MultiSlotStringDataGenerator

fleet = Fleet()
util = fleet.util

_METHODS = (
    "init", "distributed_model", "distributed_optimizer", "distributed_scaler", "get_hybrid_communicate_group",
    "worker_index", "worker_num", "local_rank", "is_first_worker", "is_worker", "is_server", "server_num",
    "server_endpoints", "worker_endpoints", "barrier_worker", "init_worker", "stop_worker", "save_inference_model",
    "save_persistables", "init_server", "run_server", "load_model",
)  # fmt: skip
globals().update({name: getattr(fleet, name) for name in _METHODS})
rank = fleet.worker_index
nranks = world_size = fleet.worker_num
TreeIndex = _unsupported("paddle.distributed.fleet.dataset.TreeIndex", f"it serves a server's tables; {_NO_SERVERS}")

__all__ = [
    "Fleet", "DistributedStrategy", "PaddleCloudRoleMaker", "UserDefinedRoleMaker", "Role", "UtilBase", "util", "utils",
    "HybridCommunicateGroup", "MultiSlotDataGenerator", "MultiSlotStringDataGenerator", "data_generator", "rank",
    "nranks", "world_size", "meta_parallel", *_METHODS,
]  # fmt: skip

_provide(
    __name__,
    {
        "base base.role_maker base.distributed_strategy base.util_factory": __name__,
        "base.topology": f"{__name__} proa.distributed._sharded",
        "base.private_helper_function": f"{__name__}.utils",
        "dataset": f"{__name__} proa.distributed",
        "layers layers.mpu layers.mpu.mp_layers layers.mpu.mp_ops layers.mpu.random": (
            f"{__name__}.meta_parallel {__name__}._parallel_layers {__name__}._tracker"
        ),
        "model meta_optimizers meta_optimizers.dygraph_optimizer": f"{__name__}.meta_parallel",
        "meta_optimizers.dygraph_optimizer.hybrid_parallel_optimizer": f"{__name__}.meta_parallel {__name__}._fleet",
        "meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer": f"{__name__}.meta_parallel",
        "recompute recompute.recompute": f"{__name__}.utils {__name__}._recompute",
    },
)
