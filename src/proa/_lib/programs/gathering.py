"""A loop that stacks what each turn gives, in either mode. In a program it is made of calls that can be exported."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor
from proa._lib.interchange import table
from proa._lib.mode import in_dynamic_mode
from proa._lib.ops.recurrent import stacked
from proa._lib.programs import control, hooks
from proa._lib.programs.program import default_main_program
from proa._lib.programs.rewriting.patterns import declared, length_of
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import inside, variable_like
from proa._lib.trees import leaves, mapped, refilled


@old_rules.current
def size_of(x: Tensor, axis: int) -> Any:
    """The size of an axis: a number, or in a program a tensor if it varies."""
    return size if (size := x.shape[axis]) >= 0 else hooks.api().named("shape")(x)[axis]


def gathered_turns(turn: Callable[..., tuple[Any, Sequence[Any], Any]], first: Sequence[Any]) -> tuple[Any, Any]:
    """The last of what is carried, and the outputs of all turns along a new first axis. There is at least one.

    `turn(*carried)` gives whether another follows, what is carried to that, and its outputs. All may be nested.
    """
    if not in_dynamic_mode():
        return _recorded(turn, mapped(control.as_variable, list(first)))
    goes_on, turns = True, []
    while goes_on:
        goes_on, first, outputs = turn(*first)
        turns.append(outputs)
    return first, mapped(lambda *parts: stacked(parts, 0), *turns)


def _recorded(turn: Callable[..., Any], first: list[Any]) -> tuple[Any, Any]:
    program, arrays, nests = default_main_program(), list[Any](), list[Any]()
    start = hooks.api().named("full")([1], True, "bool")

    def body(_: Tensor, *carried: Any) -> list[Any]:
        goes_on, following, outputs = turn(*carried)
        block, longer = program.current_block(), []
        nests.extend([following, outputs])
        for output in leaves(outputs):  # Only now is it known which arrays the loop must carry.
            result = [declared(output, True)]
            with inside(block.parent or block):
                arrays.extend(table.operator("create_array", [], {"dtype": output.dtype}, result))
            block.arguments.append(array := variable_like(arrays[-1], program._name("carried")))
            longer += table.operator("array_write_", [array, output, length_of(array)], {}, result)
        return [hooks.api().named("reshape")(goes_on, [1]), *leaves(following), *longer]

    block, following = control.block_of(body, [start, *first])
    _, *last = control.loop_of(lambda goes_on, *_: goes_on, block, [start, *leaves(first), *arrays], following)
    count = len(last) - len(arrays)
    return refilled(nests[0], last[:count]), refilled(nests[1], list(map(_as_tensor, last[count:])))


def _as_tensor(array: Variable) -> Tensor:
    results = [{"shape": [-1, *array._shape], "dtype": array.dtype.name}, {"shape": [-1], "dtype": "int32"}]
    return table.operator("array_to_tensor", [array], {"axis": 0, "use_stack": True}, results)[0]
