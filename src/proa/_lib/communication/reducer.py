"""Keeps the replicas of a network equal, in no dialect's terms: the same weights at first, then the same gradients."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from proa._engine.core import views
from proa._engine.core.autocast import casting
from proa._engine.core.autograd import backward, leaves
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.lookup import Rows
from proa._engine.core.primitives.movement import pad, reshaped
from proa._engine.core.tensor import Tensor, filled, spec_of, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.communication.communicator import Communicator, digest

BUCKET_BYTES, LAST_BUCKET_BYTES = 25 << 20, 1 << 20


def _buckets(tensors: Sequence[Tensor], largest: float, last: float) -> list[list[int]]:
    """In the order in which a backward pass completes them, if `tensors` follow the order of the parameters.

    No work is left to hide the last one, so it holds at most `last` bytes. Each before it may hold twice as many.
    """
    buckets: list[list[int]] = []
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        size, limit = 0, min(last, largest)
        buckets.append([])
        for index, tensor in enumerate(tensors):
            if tensor.dtype is dtype:
                if buckets[-1] and size + spec_of(tensor).nbytes > limit:
                    size, limit = 0, min(2 * limit, largest)
                    buckets.append([])
                buckets[-1].append(index)
                size += spec_of(tensor).nbytes
    return sorted(buckets, reverse=True)


def combined(
    peers: Communicator, tensors: Sequence[Tensor], how: str | int, label: str, bucket_bytes: float = BUCKET_BYTES,
    last_bytes: float = LAST_BUCKET_BYTES,
) -> list[Tensor]:  # fmt: skip
    """`peers.combine` of any tensors, in buckets and outside autograd. The buckets do not change the result."""
    results = [wrap(tensor._value) for tensor in tensors]
    for bucket in _buckets(tensors, bucket_bytes, last_bytes):
        for index, result in zip(bucket, peers.combine([results[index] for index in bucket], how, label)):
            results[index] = result
    return results


def broadcast_state(peers: Communicator, tensors: Iterable[Tensor]) -> None:
    """Give these tensors the values that they have on the first rank."""
    if peers.size > 1:
        tensors = list(dict.fromkeys(tensors))
        for tensor, result in zip(tensors, combined(peers, tensors, 0, "the broadcast of the weights")):
            views.write(tensor, result._value)


class Reducer:
    """Replaces the gradients of `parameters` by their mean, or `how="sum"`, over the ranks.

    With `finds_unused` the ranks first tell each other which parameters have a gradient. Without, they must agree.
    """

    def __init__(
        self, peers: Communicator, parameters: Iterable[Tensor], *, how: str = "mean", finds_unused: bool = False,
        bucket_bytes: float = BUCKET_BYTES, last_bytes: float = LAST_BUCKET_BYTES,
    ) -> None:  # fmt: skip
        self.peers, self.parameters = peers, list(dict.fromkeys(parameters))
        self.how, self.finds_unused, self.limits = how, finds_unused, (bucket_bytes, last_bytes)

    def follow_backward(self, on: bool = True) -> None:
        """Have each backward pass that reaches a parameter end with `reduce`, or stop that."""
        if self.peers.size == 1:
            return
        if self not in _followers:
            backward.around_pass = _before_backward
            # When a discarded wrapper is collected differs between ranks, so its successor displaces it.
            for older in [other for other in _followers if set(other.parameters) <= set(self.parameters)]:
                del _followers[older]
        _followers[self] = on

    def reduce(self) -> None:
        """Record the exchange. Every rank then has the same bits, so a loss scaler sees the same overflow on all."""
        if self.peers.size == 1:
            return
        trained = [param for param in self.parameters if not param.stop_gradient]
        states = [list(map(_gradient_state, trained))]
        if self.finds_unused or any(getattr(param, "_has_lazy_rows", False) for param in trained):
            states = self.peers.gather_objects(states[0], "the search for unused parameters")
            if len(set(map(len, states))) > 1:
                raise ValueError(f"The ranks train different numbers of parameters: {list(map(len, states))}.")
        dense = {}
        with grad_mode(False), casting(None):
            for index, (param, *found) in enumerate(zip(trained, *states)):
                if counts := [count for count in found if count is not None]:
                    if min(counts) < 0 or not max(counts):
                        dense[index] = param
                    else:
                        self._gather_rows(param, max(counts))
            label = f"gradient set {digest(list(dense))} (if these differ, pass find_unused_parameters=True)"
            grads = list(map(_dense_gradient, dense.values()))
            for param, grad in zip(dense.values(), combined(self.peers, grads, self.how, label, *self.limits)):
                leaves.set_grad(param, grad._value)

    def _gather_rows(self, param: Tensor, count: int) -> None:
        """A row-sparse gradient stays so, since a lazy optimizer must leave the other rows alone."""
        spec = leaves._grad_spec(param)
        ids, rows = filled(Spec((0,), dtypes.int64), 0), filled(Spec((0, *spec.shape[1:]), spec.dtype), 0)
        if (sparse := leaves.sparse_grad(param)) is not None:
            ids, rows = wrap(sparse.ids).astype(dtypes.int64), wrap(sparse.rows)
        extra = [(0, count - ids.size)]
        ids = self.peers.stack(pad(ids, extra, -1), "the ids of a sparse gradient")
        rows = self.peers.stack(pad(rows, extra + [(0, 0)] * (rows.ndim - 1)), "the rows of a sparse gradient")
        rows = reshaped(rows / self.peers.size if self.how == "mean" else rows, (ids.size, *spec.shape[1:]))
        parts = Rows(spec, ((reshaped(ids, (ids.size,)), rows),))
        leaves.set_sparse_grad(param, *(part._value for part in leaves.accumulated(param, None, parts)))


def _gradient_state(param: Tensor) -> int | None:
    """None for no gradient, -1 for a dense one, or the number of rows in that of a sparse embedding."""
    if param._grad is None:
        return None
    if not getattr(param, "_has_lazy_rows", False):
        return -1
    sparse = leaves.sparse_grad(param)
    return sparse.ids.spec.size if sparse else 0 if param._grad._value.data is leaves.CLEARED else -1


def _dense_gradient(param: Tensor) -> Tensor:
    grad = leaves.get_grad(param)
    return filled(leaves._grad_spec(param), 0) if grad is None else grad


_followers: weakref.WeakKeyDictionary[Reducer, bool] = weakref.WeakKeyDictionary()


def _gradient_values(reducer: Reducer) -> list[Any]:
    return [None if param._grad is None else param._grad._value for param in reducer.parameters]


def _before_backward() -> Any:
    before = [(reducer, _gradient_values(reducer)) for reducer, on in _followers.items() if on]

    def after() -> None:
        reached = [reducer for reducer, values in before if values != _gradient_values(reducer)]
        before.clear()
        for reducer in reached:
            reducer.reduce()

    return after
