"""Finds where a tape that keeps changing can be parted, so that a change in the loss never plans the network again."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from proa._engine.core.autograd.tape import TapeNode

_FEWEST = 8  # steps before a seam, below which planning them again costs less than another plan
_MAX_FAMILIES = 256

# By the first few ops of a tape, the ops that all such tapes have begun with, and how many tapes that were.
_beginnings: dict[Any, tuple[list[Any], int]] = {}


def seam_of(nodes: Sequence[TapeNode], roots: Sequence[Any]) -> int:
    """For a tape that is new: the number from which its steps are not those of its like, or 0 to keep it whole."""
    ordered = sorted(nodes, key=operator.attrgetter("number"))
    ops = [node.op for node in ordered]
    if len(ops) <= _FEWEST:
        return 0
    family = tuple(ops[:_FEWEST])
    known, sightings = _beginnings.pop(family, (ops, 0))
    count = sum(itertools.takewhile(bool, map(operator.eq, known, ops)))
    _beginnings[family] = ops[:count], sightings + 1
    if len(_beginnings) > _MAX_FAMILIES:
        del _beginnings[next(iter(_beginnings))]
    if sightings < 2 or count == len(ops):
        return 0
    seam = ordered[count].number
    for node in reversed(ordered):
        if node.number < seam:
            break
        for edge in node.parents:
            if type(edge) is TapeNode:
                seam = seam if _can_cross(edge) else min(seam, edge.number)
            elif edge is not None:
                return 0  # A leaf would get its gradient apart from the others: in another order, or despite a failure.
    return seam if all(type(root) is TapeNode and root.number >= seam for root in roots) else 0


def _can_cross(node: TapeNode) -> bool:
    """Whether its gradient is one dense tensor. A step that only passes one on may keep it sparse."""
    op: Any = node.op
    return op is not None and (isinstance(op, int) or not op.primitive.has_many_outputs)
