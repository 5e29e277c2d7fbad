"""Calls the rule of each node while JAX is tracing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proa._backends.reference import uniform_array
from proa._backends.xla import elementwise, movement, products, windows  # noqa: F401
from proa._backends.xla.registry import RULES
from proa._compiler.simplify import simplify
from proa._ir.graph import Graph, Node, Op, Var
from proa._ir.spec import Spec


def _rule_name(op: Op) -> str:
    return op.name.removeprefix("complex ")


def has_rule(op: Op) -> bool:
    return _rule_name(op) in RULES or op.name == "scan" or op.kind == "check"


def in_rules(graph: Graph) -> Graph:
    """`graph` in ops that have a rule, and in those with no expansion either, which run on the host."""
    return simplify(graph, lambda op: op.kind == "reduction" or op.name == "scan")


class Interpreter:
    """The arrays of a graph's variables. `failures` gets, for each check, whether it failed and on which value."""

    def __init__(self, known: Iterable[tuple[Var, Array]]) -> None:
        self.known = dict(known)
        self.failures: list[Array] = []
        self._narrow: set[Var] = set()  # widened from 16 bits

    def read(self, var: Var) -> Array:
        if var.constant is None:
            return self.known[var]
        return jnp.broadcast_to(uniform_array(var.constant, Spec((), var.spec.dtype)), var.spec.shape)

    def run(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            op, arrays = node.op, [self.read(var) for var in node.inputs]
            if op.kind == "check":
                self.failures.append(_first_outside(*arrays, **op.attrs))
                results = arrays
            elif not any(spec.size for spec in op.outputs):
                results = [jnp.zeros(spec.shape, spec.dtype.numpy) for spec in op.outputs]
            elif op.name == "scan":
                results = _scan(op, arrays)
            else:
                results = self._apply(node, arrays)
            for var, result in zip(node.outputs, results, strict=True):
                assert result.shape == var.spec.shape, f"{op} disagrees with its shape rule"
                self.known[var] = result.astype(var.spec.dtype.numpy)

    def _apply(self, node: Node, arrays: list[Array]) -> list[Array]:
        op, attrs = node.op, node.op.attrs
        are_narrow = [var.spec.dtype.is_half or var in self._narrow for var in node.inputs]
        if _rule_name(op) in products.NAMES:
            # A GPU's default, TF32, holds a 16-bit value exactly. It would round a float32.
            attrs = attrs | {"precision": lax.Precision.DEFAULT if all(are_narrow) else lax.Precision.HIGHEST}
        elif (op.kind == "view" or op.name in ("cast", "copy")) and any(are_narrow[:1]):
            self._narrow.update(node.outputs)
        if op.kind != "view":  # 16-bit values are computed in float32 and rounded once.
            arrays = [x.astype(np.float32) if spec.dtype.is_half else x for x, spec in zip(arrays, op.inputs)]
        if op.kind in ("elementwise", "reduction"):
            return [_in_memory_order(op, arrays)]
        results = RULES[_rule_name(op)](*arrays, **attrs)
        return results if isinstance(results, list) else [results]


def _in_memory_order(op: Op, arrays: list[Array]) -> Array:
    """Apply the rule to axes in their stored order. The transposes then cancel, from one convolution to the next."""
    rule, spec = RULES[_rule_name(op)], op.inputs[0] if op.kind == "reduction" else op.outputs[0]
    if spec.is_row_major:
        return rule(*arrays, **op.attrs)
    stored = [x.reshape((1,) * (spec.ndim - x.ndim) + x.shape).transpose(spec.order) for x in arrays]
    attrs = op.attrs | (
        {"axes": tuple(sorted(map(spec.order.index, op.attrs["axes"])))} if op.kind == "reduction" else {}
    )
    return rule(*stored, **attrs).transpose(np.argsort(spec.order))


def _first_outside(index: Array, *, what: str, low: int, high: int, ignore: int | None) -> Array:
    index = jnp.append(index.ravel(), low)  # so that there is a first element
    is_bad = ((index < low) | (index >= high)).at[-1].set(False)
    if ignore is not None:
        is_bad &= index != ignore
    return jnp.stack([is_bad.any(), index[is_bad.argmax()]])


def _scan(op: Op, arrays: list[Array]) -> list[Array]:
    primitive: Any = op.primitive
    body, carries = in_rules(primitive.body_graph(op)), op.attrs["carries"]
    end = carries + op.attrs["sequences"]
    if lacking := [node.op.name for node in body.nodes if not has_rule(node.op)]:
        raise NotImplementedError(f"{lacking[0]} runs on the host, so it cannot be part of a loop on a device.")

    def turn(state: list[Array], slices: list[Array]) -> tuple[list[Array], list[Array]]:
        interpreter = Interpreter(zip(body.inputs, [*state, *slices, *arrays[end:]]))
        interpreter.run(body.nodes)
        results = [interpreter.read(var) for var in body.outputs]
        return results[:carries], results

    return lax.scan(turn, arrays[:carries], arrays[carries:end], reverse=op.attrs["reverse"])[1]
