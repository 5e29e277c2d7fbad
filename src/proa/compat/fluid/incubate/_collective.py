"""The fleet of 1.x, for data-parallel programs."""

from __future__ import annotations

from typing import Any

from proa import static
from proa.compat.fluid import io
from proa.compat.fluid.compiler import BuildStrategy, ExecutionStrategy
from proa.distributed import fleet as later
from proa.distributed.fleet import PaddleCloudRoleMaker, ProgramOptimizer, UserDefinedRoleMaker

__all__ = ["fleet", "DistributedStrategy", "CollectiveOptimizer", "UserDefinedCollectiveRoleMaker"]


class UserDefinedCollectiveRoleMaker(UserDefinedRoleMaker):
    """A rank that the program states, which must be the one that the launcher has given."""

    def __init__(self, current_id: int = 0, worker_endpoints: Any = None) -> None:
        super().__init__(True, current_id=current_id, worker_num=len(worker_endpoints or [None]))


class DistributedStrategy(BuildStrategy):
    """The options of `distributed_optimizer`. `use_amp` is honoured, and most others cannot change a result."""

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(
            use_local_sgd=False, use_dist_fc=False, dist_fc_config=None, mode="nccl2", collective_mode=None,
            nccl_comm_num=1, forward_recompute=False, recompute_checkpoints=[], use_amp=False, amp_loss_scaling=2**15,
            use_hierarchical_allreduce=False, hierarchical_allreduce_inter_nranks=0, exec_strategy=ExecutionStrategy(),
        )  # fmt: skip

    def _translated(self) -> later.DistributedStrategy:
        own = vars(self)
        if own["use_local_sgd"] or own["use_dist_fc"] or own["collective_mode"] == "local_sgd":
            raise NotImplementedError("DistributedStrategy: use_local_sgd and use_dist_fc are not supported.")
        strategy = later.DistributedStrategy()
        strategy.amp, strategy.amp_configs = own["use_amp"], {"init_loss_scaling": own["amp_loss_scaling"]}
        strategy.sync_batch_norm, strategy.build_strategy = getattr(self, "sync_batch_norm", False), self
        return strategy


class CollectiveOptimizer(ProgramOptimizer):
    """An optimizer that averages gradients over the ranks, and tells `fleet` its programs."""

    def __init__(self, optimizer: Any, strategy: DistributedStrategy | None = None, _fleet: Any = None) -> None:
        super().__init__(optimizer, (strategy or DistributedStrategy())._translated())
        vars(self)["_fleet"] = _fleet or fleet

    def minimize(self, loss: Any, startup_program: Any = None, *args: Any, **options: Any) -> Any:
        """`backward`, then `apply_gradients`."""
        self._fleet.main_program = self._fleet._origin_program = loss.block.program
        self._fleet.startup_program = startup_program or static.default_startup_program()
        return super().minimize(loss, startup_program, *args, **options)


class Collective(later.Fleet):
    """Collective training. After `minimize`, run `startup_program` and then `main_program`."""

    main_program: Any = None
    startup_program: Any = None
    _origin_program: Any = None

    def init(self, role_maker: PaddleCloudRoleMaker | None = None) -> Any:  # type: ignore[override]
        """Connect the ranks."""
        return super().init(role_maker)

    def distributed_optimizer(self, optimizer: Any, strategy: Any = None) -> CollectiveOptimizer:
        """An optimizer that averages gradients over the ranks."""
        return CollectiveOptimizer(optimizer, strategy)

    def split_files(self, files: list[str]) -> list[str]:
        """This worker's share of `files`."""
        return self.util.get_file_shard(files)

    def save_inference_model(  # type: ignore[override]
        self, executor: Any, dirname: str, feeded_var_names: Any = None, target_vars: Any = None,
        main_program: Any = None, export_for_deployment: bool = True,
    ) -> None:  # fmt: skip
        """`io.save_inference_model`."""
        program = main_program or self._origin_program
        io.save_inference_model(
            dirname, feeded_var_names, target_vars, executor, program, None, None, export_for_deployment
        )

    def save_persistables(  # type: ignore[override]
        self, executor: Any, dirname: str, main_program: Any = None, filename: str | None = None
    ) -> None:
        """`io.save_persistables`."""
        io.save_persistables(executor, dirname, main_program or self._origin_program, filename)


fleet = Collective()
