"""The backward pass over a stretch of the tape, as one op for all its sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.engine import propagate
from proa._engine.core.autograd.partial import dense
from proa._engine.core.autograd.shared import SharedRules
from proa._engine.core.autograd.tape import TapeNode
from proa._engine.core.families import Attrs, Family
from proa._engine.core.primitive import Call
from proa._engine.core.primitives.lookup import Rows
from proa._engine.core.tensor import Tensor, filled, scalar, wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._engine.ir.graph import Site
from proa._engine.ir.spec import Kind, Spec

# How a gradient crosses from one stretch to the next: as one tensor, as rows, or as those of some of an op's results.
DENSE = "dense"
Form = Any


class _InRows(NamedTuple):
    order: tuple[int, ...]


def taken_apart(grad: Any) -> tuple[Form, list[Tensor]]:
    if type(grad) is dict:
        return tuple(grad), list(grad.values())
    if type(grad) is not Rows:
        return DENSE, [dense(grad)]
    # The third is empty, and only carries the size of the table.
    return _InRows(grad.spec.order), [*grad.joined(), filled(Spec((grad.spec.shape[0], 0), grad.spec.dtype), 0)]


def put_together(form: Form, tensors: Iterator[Tensor]) -> Any:
    if type(form) is not _InRows:
        return next(tensors) if form is DENSE else {index: next(tensors) for index in form}
    ids, rows, table = next(tensors), next(tensors), next(tensors)
    return Rows(Spec((table.shape[0], *rows.shape[1:]), table.dtype, form.order), ((ids, rows),))


class Leaf(NamedTuple):
    kind: Kind
    has_wide_grad: bool
    has_grad: bool


class Pass(Call):
    """Its operands are the gradients that are `fed`, what the steps saved, and what the leaves have so far.

    Edges go by their places: first the steps, newest first, and then `outside` others. With `ends`, those are leaves,
    and each gets `counts` results: none, its new gradient, or ids and rows. Without, the results are the gradients that
    are `given` to them. The attribute `sizes` has those of each op, and then the shape of each leaf.
    """

    def __init__(
        self, nodes: Sequence[TapeNode], places: dict[Any, int], fed: Sequence[tuple[int, Form]], outside: int,
        ends: Sequence[Leaf] | None,
    ) -> None:  # fmt: skip
        super().__init__("backward", self._propagated)
        self.steps: list[tuple[Any, list[int], int, Site | None]] = [
            (getattr(node.op, "family", node.op), [places[p] for p in node.parents], len(node.saved or ()), node.site)
            for node in nodes
        ]
        self.fed, self.outside, self.ends = fed, outside, ends
        self.counts: list[int] = []
        self.given: list[tuple[int, Form]] = []
        self.not_in_rows: list[int] = []  # of those
        self.is_traced = self.is_dense = False
        self.last_run = self.repeats = 0
        self.latest: Attrs = ()  # which it `repeats`

    def _propagated(self, *inputs: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        rest, left = iter(inputs), iter(sizes)
        fed = [(place, put_together(form, rest)) for place, form in self.fed]
        edges: list[Any] = []
        for token, _, saves, site in self.steps:
            op = token.member(token.operands(left), left) if type(token) is Family else token
            node = TapeNode(op, (), [next(rest)._value for _ in range(saves)])
            node.number, node.site = -len(edges), site
            edges.append(node)
        for index in range(self.outside):
            edges.append(wrap(Value(self.ends[index].kind.spec(left), None)) if self.ends else scalar(0, dtypes.bool_))
        for node, (_, parents, _, _) in zip(edges, self.steps):
            node.parents = [None if place < 0 else edges[place] for place in parents]
        grads = propagate([(edges[place], grad) for place, grad in fed], retain_graph=True, rule=SharedRules(edges))

        counts, given, results = [], [], list[Tensor]()
        for index, edge in enumerate(edges[len(self.steps) :]):
            parts: list[Tensor] = []
            if self.ends:
                edge._has_wide_grad = self.ends[index].has_wide_grad
                so_far = next(rest) if self.ends[index].has_grad else None
                parts = leaves.accumulated(edge, so_far, grads[edge]) if edge in grads else []
                counts.append(len(parts))
            elif edge in grads:
                form, parts = taken_apart(grads[edge])
                given.append((index, form))
            results += parts
        assert not self.is_traced or (counts, given) == (self.counts, self.given), "the gradients depend on sizes"
        self.not_in_rows = [index for index, form in given if type(form) is not _InRows]
        self.counts, self.given, self.is_dense, self.is_traced = counts, given, set(counts) == {1}, True
        return results
