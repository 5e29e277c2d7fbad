"""Data parallelism in which the program scales the loss and sums the gradients itself."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.communication.communicator import world
from proa._lib.communication.reducer import Reducer, broadcast_state
from proa.compat.fluid.dygraph.layers import Layer
from proa.distributed import ParallelEnv, init_parallel_env

__all__ = ["prepare_context", "ParallelEnv", "Env", "ParallelStrategy", "DataParallel"]

Env = ParallelStrategy = ParallelEnv


def prepare_context(strategy: ParallelEnv | None = None) -> ParallelEnv | None:
    """Connect the ranks. With one process it returns None."""
    job = ParallelEnv()
    if strategy is not None and (strategy.nranks, strategy.local_rank) != (job.nranks, job.local_rank):
        raise ValueError(
            f"prepare_context: the strategy is for rank {strategy.local_rank} of {strategy.nranks}, but the launcher "
            f"says {job.local_rank} of {job.nranks}."
        )
    return None if init_parallel_env() is None else strategy or job


class DataParallel(Layer):
    """`layers` with the first rank's weights. Call `scale_loss`, `backward` and then `apply_collective_grads`."""

    def __init__(self, layers: Layer, strategy: ParallelEnv | None = None) -> None:
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self._strategy = layers, strategy
        self._reducer = Reducer(world(), layers.parameters(), how="sum")
        broadcast_state(world(), layers.state_dict().values())

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def scale_loss(self, loss: Tensor) -> Tensor:
        """`loss` over the number of ranks."""
        return loss if (size := self._reducer.peers.size) == 1 else loss / size

    def apply_collective_grads(self) -> None:
        """Replace each gradient by its sum over the ranks."""
        self._reducer.reduce()

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """That of the wrapped layer."""
        return self._layers.state_dict(*args, **kwargs)

    def set_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Load into the wrapped layer."""
        return self._layers.set_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Load into the wrapped layer, skipping what is absent."""
        return self._layers.set_state_dict(*args, **kwargs)

    load_dict = set_dict
