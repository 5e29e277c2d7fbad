"""The collective operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from proa._engine.core.primitives.movement import concat
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import zeros_like
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.communication.management import _peers
from proa.compat.mindspore.ops._primitive import Primitive

if TYPE_CHECKING:
    from proa._lib.communication.communicator import Communicator

__all__ = ["ReduceOp", "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Barrier"]


class ReduceOp:
    """The ways to combine the ranks' tensors."""

    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


class _Collective(Primitive):
    def __init__(self, group: str | None = None) -> None:
        super().__init__()
        self.group = group

    @property
    def _peers(self) -> Communicator:
        return _peers(self.group)


class AllReduce(_Collective):
    """A tensor's sum, or another `op`, over the ranks."""

    def __init__(self, op: str = ReduceOp.SUM, group: str | None = None) -> None:
        super().__init__(group)
        if op not in ("sum", "max", "min", "prod"):
            raise ValueError(f"{self.name}: op must be a ReduceOp, got {op!r}.")
        self.op = op

    def __call__(self, input_x: Tensor) -> Tensor:
        return shell(self._peers.combine([input_x._tensor], self.op, self.name)[0])


class ReduceScatter(AllReduce):
    """This rank's share of the rows of `AllReduce`."""

    def __call__(self, input_x: Tensor) -> Tensor:
        peers = self._peers
        if not input_x.ndim or len(input_x) % peers.size:
            raise ValueError(f"ReduceScatter: {peers.size} ranks cannot share the rows of the shape {input_x.shape}.")
        rows = len(input_x) // peers.size
        return super().__call__(input_x)[peers.rank * rows : (peers.rank + 1) * rows]


class AllGather(_Collective):
    """The tensors of all ranks, joined along the first axis."""

    def __call__(self, input_x: Tensor) -> Tensor:
        peers, x = self._peers, input_x._tensor if input_x.ndim else input_x._tensor.reshape([1])
        if x.stop_gradient:
            return shell(peers.stack(x, "AllGather").reshape([peers.size * x.shape[0], *x.shape[1:]]))
        # As a sum it has the right gradient: each rank gets what all have found for its rows.
        parts: list[Core] = [x if rank == peers.rank else zeros_like(x) for rank in range(peers.size)]
        return shell(peers.combine([concat(*parts, axis=0)], "sum", "AllGather")[0])


class Broadcast(_Collective):
    """A tuple of tensors, as they are on `root_rank`."""

    def __init__(self, root_rank: int, group: str | None = None) -> None:
        super().__init__(group)
        self.root_rank = root_rank

    def __call__(self, input_x: Sequence[Tensor]) -> tuple[Tensor, ...]:
        from proa._lib.communication.reducer import combined

        if not isinstance(input_x, tuple | list):
            raise TypeError(f"Broadcast: expected a tuple of tensors, got {type(input_x).__name__}.")
        if not 0 <= self.root_rank < (peers := self._peers).size:
            raise ValueError(f"Broadcast: root_rank must lie in [0, {peers.size}), got {self.root_rank}.")
        return tuple(map(shell, combined(peers, [x._tensor for x in input_x], self.root_rank, "Broadcast")))


class Barrier(_Collective):
    """Waits for all ranks."""

    def __call__(self) -> None:
        self._peers.barrier()
