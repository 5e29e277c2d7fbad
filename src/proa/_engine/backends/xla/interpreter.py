"""Calls the rule of each node while JAX is tracing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from proa._engine.backends.reference import uniform_array
from proa._engine.backends.xla import elementwise, movement, products, windows  # noqa: F401
from proa._engine.backends.xla.registry import RULES
from proa._engine.compiler.simplify import simplify
from proa._engine.ir.dtypes import DType
from proa._engine.ir.graph import Graph, Node, Op, Var
from proa._engine.ir.spec import Spec

_MAX_SHARED_CHAIN = 32  # ops on single numbers that XLA may repeat in each kernel that uses their result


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
        self._narrow: dict[Var, DType] = {}  # the 16-bit type that each was widened from
        self._chains: Counter[Var] = Counter()  # how many ops on single numbers lead to each

    def read(self, var: Var) -> Array:
        if var.constant is None:
            return self.known[var]
        return jnp.broadcast_to(uniform_array(var.constant, Spec((), var.spec.dtype)), var.spec.shape)

    def run(self, nodes: Sequence[Node]) -> None:
        uses = Counter(var for node in nodes for var in set(node.inputs))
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
                if var.spec.size == 1 and op.kind in ("elementwise", "view"):
                    self._chains[var] = 1 + sum(self._chains[operand] for operand in set(node.inputs))
                    if uses[var] > 1 and self._chains[var] > _MAX_SHARED_CHAIN:
                        self.known[var], self._chains[var] = _computed_once(self.known[var]), 0

    def _apply(self, node: Node, arrays: list[Array]) -> list[Array]:
        op, attrs = node.op, node.op.attrs
        halves = [var.spec.dtype if var.spec.dtype.is_half else self._narrow.get(var) for var in node.inputs]
        if op.name == "matmul" and (half := halves[0]) and half is halves[1] and op.outputs[0].dtype.itemsize <= 4:
            return [products.half_matmul(*[x.astype(half.numpy) for x in arrays])]
        if _rule_name(op) in products.NAMES:
            # A GPU's default, TF32, holds a 16-bit value exactly. It would round a float32.
            attrs = attrs | {"precision": lax.Precision.DEFAULT if all(halves) else lax.Precision.HIGHEST}
        elif (op.kind == "view" or op.name in ("cast", "copy")) and halves and (half := halves[0]):
            self._narrow |= {var: half for var in node.outputs if var.spec.dtype.is_float}
        if op.kind != "view":  # 16-bit values are computed in float32 and rounded once.
            arrays = [x.astype(np.float32) if spec.dtype.is_half else x for x, spec in zip(arrays, op.inputs)]
        if op.kind in ("elementwise", "reduction"):
            return [_in_memory_order(op, arrays)]
        results = RULES[_rule_name(op)](*arrays, **attrs)
        return results if isinstance(results, list) else [results]


def _computed_once(number: Array) -> Array:
    """`number`, behind an op that XLA never fuses. Its CPU compiler drops an optimization barrier before it fuses.

    Otherwise the overflow check of all gradients is copied into the update of each, and compiling takes quadratic time.
    """
    return lax.sort_key_val(jnp.arange(2), jnp.pad(number.ravel(), (0, 1)))[1][0].reshape(number.shape)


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
