"""Branches and loops on the values of tensors. In a program each is one call that holds blocks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine import release
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs import hooks
from proa._lib.programs.program import Block, Operator, default_main_program
from proa._lib.programs.record import record
from proa._lib.programs.structured import carried as handle
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import variable_like
from proa._lib.trees import leaves, mapped

Branch = Callable[[], Any] | None


def _branch(pred: Tensor, if_true: Callable[[], list[Tensor]], if_false: Callable[[], list[Tensor]]) -> list[Tensor]:
    return if_true() if pred else if_false()


def _loop(goes_on: Callable[..., list[Tensor]], body: Callable[..., list[Tensor]], first: list[Tensor]) -> list[Tensor]:
    carried = list(map(handle, first))
    while goes_on(*carried)[0]:
        carried = body(*carried)
    return carried


def as_variable(item: Any) -> Any:
    """`item` as a variable, if it is a tensor or a number."""
    if isinstance(item, int | float):
        return record("to_tensor", hooks.api().named("to_tensor"), (item,), {})
    return default_main_program()._adopted(item)


def _filled(tree: Any, variables: Sequence[Variable]) -> Any:
    rest = iter(variables)
    return mapped(lambda leaf: next(rest) if isinstance(leaf, Variable) else leaf, tree)


def _outline(tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        return list(map(_outline, tree))
    if isinstance(tree, dict):
        return [(key, _outline(item)) for key, item in tree.items()]
    return "tensor" if isinstance(tree, Variable) else tree


def block_of(function: Callable[..., Any], like: Sequence[Any] = ()) -> tuple[Block, Any]:
    """A block of the calls that `function` makes on arguments like these, and what it returns."""
    program = default_main_program()
    block = Block(program, program.current_block())
    program._current = block
    try:
        for source in leaves(like, Variable):
            block.arguments.append(variable_like(source, program._name("carried")))
        result = mapped(as_variable, function(*_filled(like, block.arguments)))
    finally:
        program._current = block.parent or block
    block.results = leaves(result, Variable)
    return block, result


def _append(name: str, function: Any, args: tuple[Any, ...], one: Any, other: Any) -> Any:
    """Add a call that returns either `one` or `other`."""
    if _outline(one) != _outline(other):
        raise ValueError(f"{name}: both sides must give the same structure, got {_outline(one)} and {_outline(other)}.")
    program = default_main_program()
    stem, made = program._name(name), []
    is_constant = all(variable.stop_gradient for inner in leaves(args, Block) for variable in inner.results)
    for index, (a, b) in enumerate(zip(leaves(one, Variable), leaves(other, Variable))):
        a = b if b._is_array else a  # whose entries are described once one is written
        if a.dtype is not b.dtype or (a.ndim != b.ndim and not release.may_be_fluid()):
            error = DTypeError if a.dtype is not b.dtype else ShapeError
            raise error(f"{name}: result {index} must have one dtype and rank, got {a._text()} and {b._text()}.")
        shape = [size if size == another else -1 for size, another in zip(a._shape, b._shape)]
        stops = (is_constant and a.stop_gradient) or not a.dtype.is_float
        made.append(Variable(program.current_block(), f"{stem}.tmp_{index}", shape, a.dtype, stops))
        made[-1].lod_level, made[-1]._is_array = b.lod_level, b._is_array
    append_holding(name, function, args, made)
    return _filled(one, made)


def append_holding(name: str, function: Any, args: tuple[Any, ...], made: list[Variable]) -> None:
    """Add a branch or a loop, which does all that the blocks among `args` do."""
    blocks: list[Block] = leaves(args, Block)
    inner_ops = [op for inner in blocks for op in inner.ops]
    own = set().union(*(inner._own() for inner in blocks))
    writes = tuple(dict.fromkeys(variable for op in inner_ops for variable in op.writes if variable not in own))
    flows = {v for v in made if v.dtype.is_float} | {v for op in inner_ops for v in op.flows if v not in own}
    has_effect = any(op.has_effect for op in inner_ops)
    operator = Operator(name, function, args, {}, made, writes, frozenset(flows), has_effect=has_effect)
    default_main_program().current_block()._append(operator)


def _predicate(name: str, pred: Any) -> Any:
    if not isinstance(pred, Variable):
        raise TypeError(f"{name}: the condition must be a tensor, got {type(pred).__name__}.")
    if any(size not in (1, -1) for size in pred.shape):
        raise ShapeError(f"{name}: the condition must have one element, got {pred._text()}.")
    return pred


def cond(
    pred: Any, true_fn: Branch = None, false_fn: Branch = None, name: str | None = None, return_names: Any = None
) -> Any:
    """`true_fn()` if the one element of `pred` is true, else `false_fn()`. Only that branch runs, and has gradients."""
    for function in (true_fn, false_fn):
        if function is not None and not callable(function):
            raise TypeError(f"cond: a branch must be a function, got {type(function).__name__}.")
    true_fn, false_fn = true_fn or (lambda: None), false_fn or (lambda: None)
    if in_dynamic_mode() or isinstance(pred, bool):
        return true_fn() if pred else false_fn()
    pred = _predicate("cond", as_variable(pred))
    (if_true, one), (if_false, other) = block_of(true_fn), block_of(false_fn)
    return _append("cond", _branch, (pred, if_true, if_false), one, other)


def while_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Any], is_test: bool = False,
    name: str | None = None,
) -> list[Any]:  # fmt: skip
    """Replace `loop_vars` with `body(*loop_vars)` while `cond(*loop_vars)` is true, and return the last."""
    if not (callable(cond) and callable(body) and isinstance(loop_vars, list | tuple)):
        raise TypeError("while_loop: expected two functions and a list of loop variables.")
    if not loop_vars:
        raise ValueError("while_loop: loop_vars is empty.")

    def step(*carried: Any) -> list[Any]:
        result = body(*carried)
        result = list(result) if isinstance(result, list | tuple) else [result]
        if len(result) != len(carried):
            raise ValueError(f"while_loop: the body must return {len(carried)} loop variables, got {len(result)}.")
        return result

    if in_dynamic_mode():
        carried = list(loop_vars)
        while cond(*carried):
            carried = step(*carried)
        return carried
    first = mapped(as_variable, list(loop_vars))
    turn, following = block_of(step, first)
    return loop_of(cond, turn, first, following)


def loop_of(cond: Callable[..., Any], turn: Block, first: list[Any], following: list[Any]) -> list[Any]:
    """Add a loop whose block `turn` makes `following` of variables like `first`."""
    goes_on, pred = block_of(cond, first)
    _predicate("while_loop", pred)
    results: list[Any] = _append("while_loop", _loop, (goes_on, turn, leaves(first, Variable)), first, following)
    return results


def case(
    pred_fn_pairs: Sequence[tuple[Any, Callable[[], Any]]], default: Branch = None, name: str | None = None
) -> Any:
    """The result of the first function whose condition is true; else of `default`, or without one of the last."""
    if not pred_fn_pairs or any(not isinstance(pair, tuple) or len(pair) != 2 for pair in pred_fn_pairs):
        raise TypeError("case: expected a list of (condition, function) pairs.")
    pairs = list(pred_fn_pairs)
    chosen = default or pairs.pop()[1]
    for pred, function in reversed(pairs):
        chosen = functools.partial(cond, pred, function, chosen)
    return chosen()


def switch_case(branch_index: Tensor, branch_fns: Any, default: Branch = None, name: str | None = None) -> Any:
    """The result of the function numbered `branch_index`; else of `default`, or without one of the highest.

    `branch_fns` is a list of functions, a list of (number, function) pairs or a dict.
    """
    pairs = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    pairs = list(enumerate(pairs)) if all(map(callable, pairs)) else pairs
    if len(dict(pairs)) != len(pairs):
        raise ValueError(f"switch_case: the numbers {[number for number, _ in pairs]} must differ.")
    return case([(branch_index == number, function) for number, function in sorted(pairs)], default)
