"""What `Model` does when it is one of several ranks. With one, none of this changes anything."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.communication.communicator import world
from proa._lib.communication.reducer import Reducer, broadcast_state
from proa._lib.layers.layer import Layer
from proa.distributed import DataParallel, init_parallel_env
from proa.io import DataLoader, DistributedBatchSampler


def is_first() -> bool:
    return world().rank == 0


def share_weights(layers: Iterable[Layer]) -> None:
    """Give every rank the first one's parameters and statistics."""
    if init_parallel_env():
        broadcast_state(world(), [x for layer in layers for x in (*layer.parameters(), *layer.state_dict().values())])


def average_gradients(network: Layer, loss: Any) -> None:
    """Just before an update, so that accumulated gradients travel once."""
    if (peers := world()).size > 1:
        params: list[Tensor] = [] if isinstance(network, DataParallel) else [*network.parameters()]
        Reducer(peers, [*params, *(loss.parameters() if isinstance(loss, Layer) else [])], finds_unused=True).reduce()


def whole(batches: Any) -> Any:
    """A loader of this rank's share as one of all the data, so that every rank evaluates to the same scores."""
    sampler = batches.batch_sampler if isinstance(batches, DataLoader) else None
    if not isinstance(sampler, DistributedBatchSampler) or not 1 < sampler.nranks == world().size:
        return batches
    batches = copy.copy(batches)
    sampler = batches.batch_sampler = copy.copy(sampler)
    sampler.nranks, sampler.local_rank = 1, 0
    return batches
