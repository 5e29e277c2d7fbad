"""A layer whose replicas train as one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor
from proa._lib.communication.reducer import Reducer, broadcast_state
from proa._lib.layers.layer import Layer
from proa._lib.mode import in_dynamic_mode
from proa.distributed._collectives import broadcast
from proa.distributed._groups import Group, peers_of


class DataParallel(Layer):
    """`layers` with the first rank's weights, whose gradients each backward pass averages over the ranks.

    They travel in buckets of up to `comm_buffer_size` MiB, which shrink to `last_comm_buffer_size` for the first
    layers. Pass `find_unused_parameters` if the ranks may use different parameters in a step. The state dict is that
    of `layers`.
    """

    def __init__(
        self, layers: Layer, strategy: Any = None, comm_buffer_size: float = 25, last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False, group: Group | None = None,
    ) -> None:  # fmt: skip
        if not isinstance(layers, Layer):
            raise TypeError(f"DataParallel: layers must be an instance of Layer, got {layers!r}.")
        if (peers := peers_of(group)) is None:
            raise ValueError(f"DataParallel: this rank is not in {group}.")
        if group is None and getattr(strategy, "nranks", peers.size) != peers.size:
            raise ValueError(f"DataParallel: strategy is for {strategy.nranks} ranks, but the job has {peers.size}.")
        if peers.size > 1 and not in_dynamic_mode():
            raise NotImplementedError("DataParallel is for dynamic mode; a program needs fleet.distributed_optimizer.")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self.group, self.find_unused_parameters = layers, group, find_unused_parameters
        self.grad_need_sync = True
        shared = [param for param in layers.parameters() if not getattr(param, "no_sync", False)]
        self._reducer = Reducer(
            peers, shared, finds_unused=find_unused_parameters, bucket_bytes=comm_buffer_size * 2**20,
            last_bytes=last_comm_buffer_size * 2**20,
        )  # fmt: skip
        buffers = [tensor for tensor in layers.state_dict().values() if not getattr(tensor, "no_sync", False)]
        broadcast_state(peers, [*shared, *buffers])
        self._reducer.follow_backward()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if state.grad_enabled:
            self._reducer.finds_unused = self.find_unused_parameters
            self._reducer.follow_backward(self.grad_need_sync)
        return self._layers(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of what is computed here add up on each rank. The next ordinary pass averages the totals."""
        outer, self.grad_need_sync = self.grad_need_sync, False
        try:
            yield
        finally:
            self.grad_need_sync = outer

    def scale_loss(self, loss: Tensor) -> Tensor:
        """`loss` itself, since gradients are averaged."""
        return loss

    def apply_collective_grads(self) -> None:
        """Nothing is left to do after `backward`."""

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """That of the wrapped layer."""
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Load into the wrapped layer."""
        return self._layers.set_state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Load into the wrapped layer, by default strictly."""
        return self._layers.load_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict


def sync_params_buffers(
    model: Layer, comm_group: Group | None = None, src_rank: int = 0, is_model_parallel: bool = False,
    fuse_params: bool = True,
) -> None:  # fmt: skip
    """Give each parameter and buffer the value that it has on `src_rank`, unless it is marked `no_sync`."""
    for tensor in model.state_dict().values():
        if not getattr(tensor, "no_sync", False) and not (
            is_model_parallel and getattr(tensor, "is_distributed", False)
        ):
            broadcast(tensor, src_rank, comm_group)
