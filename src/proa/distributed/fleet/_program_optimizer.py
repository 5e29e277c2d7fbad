"""Data parallelism for static programs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.communication.communicator import world
from proa._lib.communication.reducer import broadcast_state, combined
from proa._lib.programs import optimize
from proa._lib.programs.backward import Pairs, program_of
from proa._lib.programs.parameters import start_with
from proa._lib.programs.program import Operator, default_startup_program, program_guard
from proa._lib.programs.record import record
from proa.distributed.fleet._strategy import DistributedStrategy
from proa.static import amp


def _with_mixed_precision(optimizer: Any, configs: dict[str, Any]) -> Any:
    lists = amp.AutoMixedPrecisionLists(
        *(configs[f"custom_{n}"] for n in ("white_list", "black_list", "black_varnames"))
    )
    names = "init_loss_scaling", "incr_every_n_steps", "decr_every_n_nan_or_inf", "incr_ratio", "decr_ratio"
    options = {name: configs[name] for name in (*names, "use_dynamic_loss_scaling", "use_fp16_guard")}
    is_pure = configs["use_pure_fp16"] or configs["use_pure_bf16"]
    return amp.decorate(optimizer, lists, use_pure_fp16=is_pure, use_bf16=configs["use_pure_bf16"], **options)


class ProgramOptimizer:
    """An optimizer whose program averages gradients, and whose startup program ends with the first rank's weights."""

    def __init__(self, optimizer: Any, strategy: DistributedStrategy) -> None:
        if strategy.sync_batch_norm and world().size > 1:
            raise NotImplementedError("DistributedStrategy: sync_batch_norm needs dynamic mode; use nn.SyncBatchNorm.")
        self._optimizer = _with_mixed_precision(optimizer, strategy.amp_configs) if strategy.amp else optimizer
        self._strategy = strategy

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_optimizer"), name)

    def apply_gradients(self, params_grads: Iterable[tuple[Any, Any]]) -> list[Operator]:
        """Add the exchange of the gradients, and then the update."""
        pairs, peers = [pair for pair in params_grads if pair[1] is not None], world()
        if peers.size == 1 or not pairs:
            return self._optimizer.apply_gradients(pairs)
        if any(getattr(param, "_has_lazy_rows", False) for param, _ in pairs) and getattr(self, "_lazy_mode", False):
            raise NotImplementedError("distributed_optimizer: lazy_mode with sparse embeddings needs dynamic mode.")
        how = self._strategy._how()
        limits = self._strategy.fuse_grad_size_in_MB * 2**20, self._strategy.last_comm_group_size_MB * 2**20

        def exchange(grads: list[Tensor]) -> list[Tensor]:
            return combined(peers, grads, how, "the gradients", *limits)

        program, startup = program_of("apply_gradients", pairs[0][1]), default_startup_program()
        with program_guard(program, startup):
            grads = record("all_reduce", exchange, ([grad for _, grad in pairs],), {})
        program.global_block().ops[-1].role = "backward"
        weights = program.all_parameters()
        start_with("broadcast", broadcast_state, peers, weights, writes=tuple(weights))
        return self._optimizer.apply_gradients([(param, grad) for (param, _), grad in zip(pairs, grads)])

    def minimize(
        self, loss: Any, startup_program: Any = None, parameter_list: Any = None, no_grad_set: Any = None, *,
        parameters: Any = None,
    ) -> tuple[list[Operator], Pairs]:  # fmt: skip
        """`backward`, then `apply_gradients`."""
        return optimize.minimize(self, loss, startup_program, parameter_list or parameters, no_grad_set)
