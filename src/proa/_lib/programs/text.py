"""Writes a program as lines that read like the Python that made it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from proa._lib.programs.variable import Variable
from proa._lib.trees import mapped

if TYPE_CHECKING:
    from proa._lib.programs.program import Block, Operator


class _Source(str):
    """Text that shows without quotes inside a list or dict."""

    __repr__ = str.__str__


def describe_op(op: Operator, with_details: bool = False) -> list[str]:
    blocks = op.blocks

    def short(item: Any) -> _Source:
        if isinstance(item, Variable):
            return _Source(item.name)
        if isinstance(item, np.ndarray):
            return _Source(f"<{item.dtype}{list(item.shape)}>")
        if any(item is block for block in blocks):
            return _Source(f"block_{blocks.index(item)}")
        is_anonymous = type(item).__repr__ is object.__repr__ or callable(item)
        return _Source(getattr(item, "__name__", type(item).__name__) if is_anonymous else repr(item))

    def text(tree: Any) -> str:
        whole = repr(mapped(short, tree))
        return whole if len(whole) < 200 else f"{whole[:180]} ...{whole[-1]}"

    args = list(op.args)
    while args and args[-1] is None:
        args.pop()
    arguments = [*map(text, args), *(f"{key}={text(item)}" for key, item in op.kwargs.items() if item is not None)]
    made = ", ".join(variable._text() for variable in op.outputs)
    notes = [
        op.name_scope,
        op.writes and f"changes {text(list(op.writes))[1:-1]}",
        op.policy and f"auto_cast {op.policy.level} {op.policy.dtype.name}",
        with_details and op.site,
    ]
    comment = "; ".join(str(note) for note in notes if note)
    lines = [f"{made}{' = ' * bool(made)}{op.type}({', '.join(arguments)}){'  # ' * bool(comment)}{comment}"]
    for index, block in enumerate(blocks):
        lines.append(f"    block_{index}({', '.join(variable._text() for variable in block.arguments)}):")
        lines += [f"        {line}" for line in (*describe_block(block, with_details), f"return {text(block.results)}")]
    return lines


def describe_block(block: Block, with_details: bool) -> list[str]:
    return [line for op in block.ops for line in describe_op(op, with_details)]
