"""Recognises a tape that keeps coming, sizes and all, sooner than a walk could find its pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.autograd.leaves import grad_so_far
from proa._engine.core.autograd.passes import Pass
from proa._engine.core.autograd.tape import TapeNode
from proa._engine.core.families import Attrs
from proa._engine.core.value import Value
from proa._engine.ir.hot import hot

_UNSEEN = object()


class UsualTape:
    """One like `edges`, which are its steps from the newest on, and then its leaves. It tests all of its pass's key."""

    __slots__ = ("known", "attrs", "count", "_seed", "_steps", "_leaves", "_unseen")

    def __init__(self, known: Pass, attrs: Attrs, edges: Sequence[Any], seed: Value) -> None:
        self.known, self.attrs, self.count, self._seed = known, attrs, len(known.steps), seed.spec
        self._steps = [(node.op, parents) for node, (_, parents, _, _) in zip(edges, known.steps)]
        self._leaves = [
            (type(leaf), leaf._value.spec, leaf._has_wide_grad, (earlier := grad_so_far(leaf)) and earlier.spec)
            for leaf in edges[self.count :]
        ]
        self._unseen: list[Any] = [_UNSEEN] * len(edges) + [None]  # The place -1 is for a parent that is None.

    @hot
    def match(self, root: TapeNode, seed: Value) -> tuple[list[Value], list[Any], list[Any]] | None:
        """The operands of the pass, the steps and the leaves. None for another tape."""
        edges, values, newer = self._unseen[:], [seed], root.number + 1
        edges[0] = root
        for node, (op, places) in zip(edges, self._steps):
            # Numbers that fall also show that the nodes are distinct.
            if type(node) is not TapeNode or node.op is not op or node.hooks or not node.number < newer:
                return None
            if (saved := node.saved) is None:
                return None
            values += saved
            newer = node.number
            for parent, place in zip(node.parents, places):
                if (expected := edges[place]) is _UNSEEN:
                    edges[place] = parent
                elif expected is not parent:
                    return None
        leaves = edges[self.count : -1]
        for leaf, (kind, spec, is_wide, so_far) in zip(leaves, self._leaves):
            if type(leaf) is not kind or leaf._value.spec is not spec or leaf._hooks:
                return None
            if leaf._has_wide_grad is not is_wide or ((earlier := grad_so_far(leaf)) and earlier.spec) is not so_far:
                return None
            if earlier is not None:
                values.append(earlier)
        if seed.spec is not self._seed or len(set(leaves)) != len(leaves):
            return None
        return values, edges[: self.count], leaves
