"""Calls that overwrite a variable, hold a block or work on a list of tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from proa._engine.core import views
from proa._engine.core.tensor import Tensor
from proa._lib.programs.program import Block, Operator, default_main_program
from proa._lib.programs.structured import Unset, become
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves, mapped


def variable_like(source: Variable, name: str, shape: Sequence[int] | None = None) -> Variable:
    """A new variable of the current block, of the same kind as `source`."""
    block = default_main_program().current_block()
    variable = Variable(block, name, source._shape if shape is None else shape, source.dtype, source.stop_gradient)
    variable.lod_level, variable._is_array = source.lod_level, source._is_array
    return variable


def append_call(
    name: str, function: Callable[..., Any], args: Sequence[Any], result: Any = None, writes: Sequence[Variable] = (),
    **options: Any,
) -> Operator:  # fmt: skip
    """Add `result = function(*args)`. A block among `args` arrives as a function, and its writes are the call's."""
    program = default_main_program()
    args = mapped(program._adopted, tuple(args))
    inner = [(op, block._own()) for block in leaves(args, Block) for op in block.ops]
    writes = tuple(dict.fromkeys([*writes, *(v for op, own in inner for v in op.writes if v not in own)]))
    flows = frozenset(v for v in (*leaves(result, Variable), *writes) if v.dtype.is_float and not v.persistable)
    options.setdefault("has_effect", any(op.has_effect for op, _ in inner))
    return program.current_block()._append(Operator(name, function, tuple(args), {}, result, writes, flows, **options))


def declare(variable: Variable, first: Callable[..., Tensor], *args: Any) -> None:
    """Have `variable` begin each run as `first(*args)`, in its own block, which may be around the current one."""
    variable.block._append(Operator("declare", first, args, result=variable))


def _store(target: Tensor, source: Tensor) -> None:
    views.write(target, source._value)


def write(target: Variable, source: Variable) -> Variable:
    """Add a call that replaces the value of `target`, in whatever shape, from any block that sees it."""
    target = default_main_program()._adopted(target)
    if target is source:
        return target
    if not target.persistable and not target.is_data and target.op is None and target not in target.block._own():
        declare(target, Unset, target.name)
        target._declared = source._shape, source.dtype
    if not target.persistable or not target._shape:
        target._shape, target._dtype, target._known = source._shape, source.dtype, None
        target.lod_level, target._is_array = source.lod_level, source._is_array
    if not target.persistable:
        target._stop_gradient = target._is_stopped or source.stop_gradient
    append_call("assign", _store if target.persistable else become, (target, source), None, [target], overwrites=True)
    return target


@contextlib.contextmanager
def inside(block: Block) -> Iterator[Block]:
    """Add calls to `block`, which belongs to the default main program."""
    program = block.program
    outer, program._current = program._current, block
    try:
        yield block
    finally:
        program._current = outer


def new_block() -> Block:
    """An empty block in the current one."""
    program = default_main_program()
    return Block(program, program.current_block())
