"""The object behind the functions of `fleet`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from proa import amp, static
from proa._engine.core.tensor import Tensor
from proa._lib.communication import ranks
from proa._lib.communication.communicator import world
from proa._lib.communication.reducer import Reducer
from proa._lib.layers.layer import Layer
from proa._lib.mode import in_dynamic_mode
from proa._lib.unsupported import unsupported
from proa.distributed._data_parallel import DataParallel
from proa.distributed._groups import Group, init_parallel_env, peers_of
from proa.distributed.fleet._program_optimizer import ProgramOptimizer
from proa.distributed.fleet._roles import NO_SERVERS, HybridCommunicateGroup, PaddleCloudRoleMaker, UtilBase
from proa.distributed.fleet._strategy import DistributedStrategy
from proa.nn import SyncBatchNorm


class Fleet(PaddleCloudRoleMaker):
    """Collective training. The functions of `fleet` are the methods of one of these."""

    init_server = unsupported("paddle.distributed.fleet.init_server", NO_SERVERS)
    run_server = unsupported("paddle.distributed.fleet.run_server", NO_SERVERS)
    load_model = unsupported("paddle.distributed.fleet.load_model", f"it loads a server's tables, and {NO_SERVERS}")

    def __init__(self) -> None:
        self.util, self._user_defined_strategy = UtilBase(), DistributedStrategy()
        self._hcg: HybridCommunicateGroup | None = None

    def init(
        self, role_maker: Any = None, is_collective: bool = False, strategy: DistributedStrategy | None = None,
        log_level: Any = "INFO",
    ) -> Self:  # fmt: skip
        """Connect the ranks. Training is collective whatever `is_collective` says, unless servers are asked for."""
        if not isinstance(role_maker or PaddleCloudRoleMaker(), PaddleCloudRoleMaker):
            raise TypeError(f"fleet.init: role_maker must be a role maker, got {role_maker!r}.")
        self._adopt(strategy or DistributedStrategy())
        init_parallel_env()
        return self

    def _adopt(self, strategy: DistributedStrategy | None) -> DistributedStrategy:
        strategy = strategy or self._user_defined_strategy
        if not isinstance(strategy, DistributedStrategy):
            raise TypeError(f"fleet: strategy must be a DistributedStrategy, got {strategy!r}.")
        strategy._check()  # Its dicts may have been changed in place.
        # As in Paddle, a degree of 1 grows to take the ranks that are left over.
        if (degree := strategy.hybrid_configs["dp_degree"]) not in (-1, 1, self.worker_num()):
            raise ValueError(f"fleet: dp_degree is {degree}, but the job has {self.worker_num()} ranks.")
        self._user_defined_strategy = strategy
        return strategy

    def distributed_model(self, model: Layer) -> Layer:
        """`model` in a `DataParallel`, or with one rank itself."""
        strategy = self._adopt(None)
        if self.worker_num() == 1:
            return model
        if strategy.sync_batch_norm:
            model = SyncBatchNorm.convert_sync_batchnorm(model)
        if strategy.amp and (strategy.amp_configs["use_pure_fp16"] or strategy.amp_configs["use_pure_bf16"]):
            amp.decorate(model, level="O2", dtype="float16" if strategy.amp_configs["use_pure_fp16"] else "bfloat16")
        sizes = strategy.fuse_grad_size_in_MB, strategy.last_comm_group_size_MB
        wrapped = DataParallel(model, None, *sizes, strategy.find_unused_parameters)
        wrapped._reducer.how = strategy._how()
        return wrapped

    def distributed_optimizer(self, optimizer: Any, strategy: DistributedStrategy | None = None) -> Any:
        """In static mode, an optimizer that averages gradients. In dynamic mode `distributed_model` does that."""
        strategy = self._adopt(strategy)
        return optimizer if in_dynamic_mode() else ProgramOptimizer(optimizer, strategy)

    def distributed_scaler(self, scaler: Any) -> Any:
        """`scaler` itself: the ranks have the same gradients, so they see the same overflows."""
        return scaler

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        """How the job is divided."""
        self._hcg = self._hcg or HybridCommunicateGroup()
        return self._hcg

    def local_rank(self) -> int:
        """This process's rank on its machine."""
        return ranks.place().local_rank

    def barrier_worker(self) -> None:
        """Wait for every worker."""
        world().barrier()

    def init_worker(self, scopes: Any = None) -> None:
        """Connect to the other workers, if `init` has not."""
        init_parallel_env()

    def stop_worker(self) -> None:
        """Finish the collectives that were called."""
        world().flush()

    def save_inference_model(
        self, executor: Any, dirname: str, feeded_var_names: Sequence[Any], target_vars: Any, main_program: Any = None,
        export_for_deployment: bool = True, mode: int = 0,
    ) -> None:  # fmt: skip
        """On the first worker, `static.save_inference_model` with the prefix `dirname`/model."""
        program = self._whole("save_inference_model", main_program, mode)
        feeds = [program.global_block().var(name) if isinstance(name, str) else name for name in feeded_var_names]
        if self.is_first_worker():
            static.save_inference_model(os.path.join(dirname, "model"), feeds, target_vars, executor, program=program)

    def save_persistables(self, executor: Any, dirname: str, main_program: Any = None, mode: int = 0) -> None:
        """On the first worker, `static.save` with the prefix `dirname`/model."""
        program = self._whole("save_persistables", main_program, mode)
        if self.is_first_worker():
            static.save(program, os.path.join(dirname, "model"))

    def _whole(self, name: str, program: Any, mode: int) -> Any:
        if mode:
            raise NotImplementedError(f"fleet.{name}: mode={mode} saves part of a server's tables; {NO_SERVERS}")
        return static.default_main_program() if program is None else program


def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: HybridCommunicateGroup | None = None) -> None:
    """Average the gradients of these parameters over the ranks, as after a backward pass under `no_sync`."""
    Reducer(world(), parameter_list).reduce()


def fused_allreduce_gradients_with_group(
    parameter_list: Iterable[Tensor], group: Group | None, bucket_size: int = 128 << 20, scale: Any = None
) -> None:
    """`fused_allreduce_gradients` within `group`."""
    if scale is not None:
        raise NotImplementedError("fused_allreduce_gradients_with_group: scale is not supported; it takes the mean.")
    if peers := peers_of(group):
        Reducer(peers, parameter_list, bucket_bytes=bucket_size).reduce()


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Tensor]:
    """The parameters of all groups."""
    entries = optimizer._parameter_list
    return [param for entry in entries for param in (entry["params"] if isinstance(entry, dict) else [entry])]


_obtain_optimizer_parameters_list = obtain_optimizer_parameters_list


def unwrap_optimizer(optimizer: Any, optimizer_instances: Any = ()) -> Any:
    """The optimizer inside any wrappers of these classes."""
    while isinstance(optimizer, optimizer_instances):
        optimizer = optimizer._inner_opt
    return optimizer
