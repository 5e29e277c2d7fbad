"""Operators of 1.x, given by type, inputs, attributes and outputs. Each module of this package adds its rules."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.op import put
from proa._lib.programs.program import Block, program_guard
from proa._lib.programs.writes import inside
from proa._lib.trees import listed
from proa.compat.fluid._operators import _table

Slots = Mapping[str, Any] | None


@functools.cache
def rules() -> dict[str, _table.Rule]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _table.RULES


def translate(kind: str, inputs: Mapping[str, Sequence[Any]], attrs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Make the calls of one operator, and return its results by slot."""
    rules()
    return _table.translate(kind, inputs, attrs)


def append_op(
    block: Block, type: str, inputs: Slots = None, outputs: Slots = None, attrs: Slots = None,
    stop_gradient: bool = False,
) -> Any:  # fmt: skip
    """Add the calls of a 1.x operator, which write to `outputs`. Slots hold variables, names or lists of them."""

    def resolved(slots: Slots) -> dict[str, list[Any]]:
        return {
            slot: [block.var(item) if isinstance(item, str) else item for item in listed(items)]
            for slot, items in (slots or {}).items()
        }

    with program_guard(block.program), inside(block):
        results = translate(type, resolved(inputs), {k: v for k, v in (attrs or {}).items() if v is not None})
        for slot, targets in resolved(outputs).items():
            for target, result in zip(targets, results.get(slot, ())):
                put(target, result)
                if stop_gradient:
                    target.stop_gradient = True
    return None if in_dynamic_mode() else block.ops[-1]


Block.append_op = append_op  # type: ignore[attr-defined]
