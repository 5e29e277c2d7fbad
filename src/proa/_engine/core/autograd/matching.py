"""Straight-line Python that recognises one known tape, for a backward pass that has run many times.

It must test all that `backward` puts in the key of a pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd.leaves import grad_so_far
from proa._engine.core.autograd.tape import TapeNode
from proa._engine.core.tensor import Tensor
from proa._engine.core.value import Value
from proa._engine.ir.patterns import defined

# (root, seed) -> the operands of the pass, the nodes that have saved some, and the leaves; or None for another tape.
Matcher = Callable[[Any, Value], tuple[list[Value], Sequence[TapeNode], Sequence[Tensor]] | None]


def matcher_of(edges: Sequence[Any], seed: Value) -> Matcher:
    """The function that recognises tapes like `edges`, which are its steps from the newest on, and then its leaves."""
    names: dict[str, Any] = {"TapeNode": TapeNode, "grad_so_far": grad_so_far, "seed_spec": seed.spec}
    labels = {edge: f"e{index}" for index, edge in enumerate(edges)}
    lines, values, reached = ["if seed.spec is not seed_spec: return"], ["seed"], {edges[0]}
    for edge, e in labels.items():
        if type(edge) is TapeNode:
            names[f"{e}_op"] = edge.op
            lines.append(f"if type({e}) is not TapeNode or {e}.op != {e}_op or {e}.hooks or {e}.saved is None: return")
            lines.append(f"parents = {e}.parents")
            for index, parent in enumerate(edge.parents):
                if parent is None or parent in reached:
                    lines.append(f"if parents[{index}] is not {labels.get(parent)}: return")
                else:
                    lines.append(f"{labels[parent]} = parents[{index}]")
                    reached.add(parent)
            values += [f"*{e}.saved"] * bool(edge.saved)
            continue
        names[f"{e}_kind"], names[f"{e}_spec"] = type(edge), edge._value.spec
        lines.append(f"if type({e}) is not {e}_kind or {e}._value.spec is not {e}_spec or {e}._hooks: return")
        lines.append(f"if {e}._has_wide_grad is not {edge._has_wide_grad}: return")
        if earlier := grad_so_far(edge):
            names[f"{e}_grad_spec"] = earlier.spec
            lines.append(f"if not ({e}_grad := grad_so_far({e})) or {e}_grad.spec is not {e}_grad_spec: return")
            values.append(f"{e}_grad")
        else:
            lines.append(f"if grad_so_far({e}): return")
    nodes = sorted((edge for edge in edges if type(edge) is TapeNode), key=lambda node: node.number)
    leaves = "".join(f"{e}, " for edge, e in labels.items() if type(edge) is not TapeNode)
    saving = "".join(f"{labels[node]}, " for node in nodes if node.saved)
    # Numbers that rise also show that the nodes are distinct.
    lines.append(f"if not -1 < {' < '.join(f'{labels[node]}.number' for node in nodes)}: return")
    lines.append(f"if len(set(leaves := ({leaves}))) != len(leaves): return")
    lines.append(f"return [{', '.join(values)}], ({saving}), leaves")
    matcher: Matcher = defined("e0, seed", lines, names)
    return matcher
