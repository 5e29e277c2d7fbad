"""Exchanges between processes, which run from inside a plan.

No pass drops, merges or reorders one, so every rank makes the same exchanges wherever it cuts its graph. The first
operand numbers the exchange, and the ranks compare it: one that is lost or repeated all the same is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from proa._engine.core.checks import check_same_dtype
from proa._engine.core.primitive import Primitive
from proa._engine.core.tensor import Tensor, zeros_like
from proa._engine.ir.spec import Spec


class Peers(Protocol):
    """The processes that take part."""

    @property
    def size(self) -> int: ...

    @property
    def overlaps(self) -> bool:
        """Whether it pays to exchange while kernels run."""

    def ticket(self, counted: bool = True) -> Tensor:
        """The number of the exchange that is about to be recorded, or 0 if it is not `counted`."""

    def combine_arrays(self, arrays: Sequence[np.ndarray], how: str | int, what: str, ticket: int) -> list[np.ndarray]:
        """Each array's "sum", "mean", "prod", "max" or "min" over the ranks, or with a rank its value there."""

    def begin_combining(
        self, arrays: Sequence[np.ndarray], how: str | int, what: str, ticket: int
    ) -> Callable[[], list[np.ndarray]]:
        """`combine_arrays` on a copy, in the background. The function that it gives waits for the results."""

    def stack_array(self, array: np.ndarray, what: str, ticket: int) -> np.ndarray:
        """The array of every rank, along a new first axis."""

    def abandon(self) -> None:
        """A graph with exchanges in it has failed on this rank, which is out of step from now on."""


class AllReduce(Primitive):
    kind = "collective"
    has_many_outputs = True

    def infer(self, ticket: Spec, *parts: Spec, peers: Peers, how: str | int, what: str) -> Sequence[Spec]:
        check_same_dtype(what, *parts)
        return parts

    def reference(
        self, ticket: np.ndarray, *parts: np.ndarray, peers: Peers, how: str | int, what: str
    ) -> tuple[np.ndarray, ...]:
        return tuple(peers.combine_arrays(parts, how, what, int(ticket)))

    def begin(
        self, ticket: np.ndarray, *parts: np.ndarray, peers: Peers, how: str | int, what: str
    ) -> Callable[[], list[np.ndarray]]:
        return peers.begin_combining(parts, how, what, int(ticket))

    def gradient(
        self, grads: list[Tensor | None], outs: list[Tensor], *inputs: Tensor, peers: Peers, how: str | int, what: str
    ) -> list[Tensor | None]:
        if how not in ("sum", "mean"):
            raise NotImplementedError(f"{what} has no gradient.")
        parts = [zeros_like(out) if grad is None else grad for grad, out in zip(grads, outs)]
        ticket = peers.ticket(counted=False)  # One rank may walk the tape while another replays a cached pass.
        return [None, *self.many(ticket, *parts, peers=peers, how=how, what=f"the gradient of {what}")]


class AllGather(Primitive):
    kind = "collective"

    def infer(self, ticket: Spec, x: Spec, *, peers: Peers, what: str) -> Spec:
        return Spec((peers.size, *x.shape), x.dtype)

    def reference(self, ticket: np.ndarray, x: np.ndarray, *, peers: Peers, what: str) -> np.ndarray:
        return peers.stack_array(x, what, int(ticket))


all_reduce = AllReduce("all_reduce")
all_gather = AllGather("all_gather")
