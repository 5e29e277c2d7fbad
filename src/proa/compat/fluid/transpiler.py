"""Parameter-server training with one trainer, which needs no server: its program stays as it is."""

from __future__ import annotations

from typing import Any

from proa._lib import paths
from proa._lib.programs.program import Program, default_main_program

__all__ = [
    "DistributeTranspiler", "DistributeTranspilerConfig", "HashName", "RoundRobin", "StrategyFactory",
    "memory_optimize", "release_memory",
]  # fmt: skip


def memory_optimize(input_program: Program, *args: Any, **kwargs: Any) -> None:
    """Has no effect: memory is always planned."""


release_memory = memory_optimize


class RoundRobin:
    """A way to spread parameters over servers. Has no effect."""

    def __init__(self, pserver_endpoints: Any) -> None:
        self.eps = pserver_endpoints


HashName = RoundRobin


class DistributeTranspilerConfig:
    """How trainers and servers talk. With one trainer, none of it has an effect."""

    slice_var_up = wait_port = sync_mode = True
    enable_dc_asgd = print_log = runtime_split_send_recv = geo_sgd_mode = half_async = completely_not_async = False
    use_hierarchical_allreduce = False
    split_method, min_block_size, mode, nccl_comm_num, geo_sgd_need_push_nums = None, 8192, "pserver", 1, 100


class StrategyFactory:
    """Makes the configurations of a fleet, which are alike for one trainer."""

    @staticmethod
    def create_sync_strategy(update_frequency: int = 100) -> DistributeTranspilerConfig:
        """A configuration."""
        return DistributeTranspilerConfig()

    create_half_async_strategy = create_async_strategy = create_geo_strategy = create_sync_strategy


class DistributeTranspiler:
    """Gives one trainer its program unchanged. More trainers, and a server's programs, are refused."""

    def __init__(self, config: DistributeTranspilerConfig | None = None) -> None:
        self.config = config or DistributeTranspilerConfig()

    def transpile(
        self, trainer_id: int, program: Program | None = None, pservers: str = "127.0.0.1:6174", trainers: Any = 1,
        sync_mode: bool = True, startup_program: Program | None = None, current_endpoint: str = "127.0.0.1:6174",
    ) -> None:  # fmt: skip
        """Take `program` for the only trainer. `trainers` is their number, or their endpoints with commas between."""
        if (count := len(trainers.split(",")) if isinstance(trainers, str) else trainers) != 1 or trainer_id:
            raise NotImplementedError(
                f"DistributeTranspiler: this is trainer {trainer_id} of {count}, and only one is supported. "
                "For several processes, use fluid.incubate.fleet.collective under `proa launch`."
            )
        self.origin_program = program or default_main_program()

    def get_trainer_program(self, wait_port: bool = True) -> Program:
        """The program, which updates its parameters itself."""
        return self.origin_program

    def get_pserver_program(self, endpoint: str, *args: Any, **kwargs: Any) -> Program:
        """Raises: the trainer needs no server."""
        raise NotImplementedError("DistributeTranspiler: there are no parameter servers. Start the trainer alone.")

    get_pserver_programs = get_startup_program = get_pserver_program


__path__: list[str] = []
paths.provide(__name__, {"distribute_transpiler ps_dispatcher": __name__})
