"""Traces the gradient of equal ops once, as one call, since deep models repeat their layers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from proa._engine.core.autograd.engine import gradients_of
from proa._engine.core.autograd.partial import Gradient, dense
from proa._engine.core.autograd.tape import TapeNode
from proa._engine.core.families import Attrs
from proa._engine.core.primitive import Call
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Spec


class _NotDense(Exception):
    """A gradient is rows or a patch, which a call cannot return."""


class _Rule(Call):
    """It serves one trace and one set of specs, so it is not remembered with the other ops."""

    op: Op

    def specialize(self, attrs: Attrs, specs: tuple[Spec, ...]) -> Op:
        return self.op


class SharedRules:
    """Stands in for `gradients_of` while a backward pass over `edges` is traced."""

    def __init__(self, edges: Iterable[Any]) -> None:
        self.counts = Counter(edge.op for edge in edges if type(edge) is TapeNode and type(edge.op) is Op)
        self.known: dict[Any, tuple[Call, list[bool]] | None] = {}

    def __call__(self, node: TapeNode, grad: Any) -> Sequence[Gradient | None]:
        op: Any = node.op
        if self.counts[op] < 2 or op.primitive.expand is None or op.primitive.has_many_outputs:
            return gradients_of(node, grad)
        values = [dense(grad)._value, *(node.saved or ())]
        key = op, *[value.spec for value in values], *[parent is None for parent in node.parents]
        if key not in self.known:
            self.known[key] = _traced(op.name, node, values)
        if (known := self.known[key]) is None:
            return gradients_of(node, wrap(values[0]))
        if node.site:
            state.recorder.site = node.site
        results = map(wrap, state.recorder.record(known[0], (), values)[1])
        return [next(results) if has_share else None for has_share in known[1]]


def _traced(name: str, node: TapeNode, values: list[Value]) -> tuple[Call, list[bool]] | None:
    has_shares: list[bool] = []

    def rule(grad: Tensor, *saved: Tensor) -> list[Tensor]:
        copy = TapeNode(node.op, node.parents, [tensor._value for tensor in saved])
        copy.site = None  # Each use has its own.
        shares: list[Any] = [None if p is None else s for s, p in zip(gradients_of(copy, grad), node.parents)]
        if not all(share is None or isinstance(share, Tensor) for share in shares):
            raise _NotDense
        has_shares[:] = [share is not None for share in shares]
        return [share for share in shares if share is not None]

    call = _Rule(f"gradient of {name}", rule)
    try:
        call.op = call.specialized((), tuple(value.spec for value in values))
    except _NotDense:
        return None
    return call, has_shares
