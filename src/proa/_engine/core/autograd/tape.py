"""The record of differentiable ops. It points only from results to their inputs, so it has no cycles."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor
from proa._engine.core.value import Value, user_site
from proa._engine.ir import profile
from proa._engine.ir.graph import Op
from proa._engine.ir.hot import hot

next_number = itertools.count().__next__
watchers: list[Callable[[TapeNode], None]] = []  # Each is shown every new node, and may change it.


class TapeNode:
    """One differentiable step.

    `op` is an index for one result of a parent that has several, and None to pass the gradient on unchanged.
    A parent is a node, a leaf tensor, or None where no gradient is wanted.
    """

    __slots__ = ("op", "parents", "saved", "number", "hooks", "site")

    @hot
    def __init__(self, op: Op | Custom | int | None, parents: Sequence[Any], saved: Sequence[Value]) -> None:
        self.op, self.parents = op, parents
        self.saved: Sequence[Value] | None = saved  # None once a backward pass has freed it
        self.number = next_number()
        self.hooks: Any = None
        self.site = user_site() if profile.active else None
        if watchers:
            for watch in tuple(watchers):
                watch(self)


class Custom:
    """A step whose gradient is the user's Python, which must run at every backward pass."""

    name: str
    count: int  # of results

    def backward(self, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
        """One gradient or None for each parent, from one for each result."""
        raise NotImplementedError

    def release(self) -> None:
        """Drop what was saved for `backward`."""


def port(node: TapeNode, index: int) -> TapeNode:
    """The node for one result of `node`."""
    return TapeNode(index, (node,), ())


def edge(tensor: Tensor) -> TapeNode | Tensor | None:
    """Where the gradient of `tensor` goes."""
    if tensor._link is not None and "_value" not in vars(tensor):  # A write has outdated its node too.
        tensor._link.value_of(tensor)
    return None if tensor.stop_gradient else tensor._node or tensor


class grad_mode:
    """A context in which ops are, or are not, put on the tape."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        self.outer, state.grad_enabled = state.grad_enabled, self.enabled

    def __exit__(self, *error: object) -> None:
        state.grad_enabled = self.outer
