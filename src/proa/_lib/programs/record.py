"""Adds a call to the current program."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core import old_rules
from proa._engine.core.recorder import state
from proa._engine.ir import dtypes
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.probe import Probe
from proa._lib.programs.program import Operator, default_main_program
from proa._lib.programs.ragged import Ragged
from proa._lib.programs.results import Outcome, Result
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves, mapped


def check_static(name: str) -> None:
    if in_dynamic_mode():
        raise RuntimeError(f"{name} builds a static program. Call enable_static() first.")


def data(name: str, shape: Sequence[int | None], dtype: Any = None, lod_level: int = 0) -> Variable:
    """An input of the current program, which `Executor.run` is fed under `name`. A size of None or -1 may vary.

    With a `lod_level`, its rows are those of several sequences.
    """
    check_static("static.data")
    if not isinstance(name, str):
        raise TypeError(f"static.data: name must be a string, got {name!r}.")
    dtype = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype)
    variable = Variable(default_main_program().global_block(), name, InputSpec(shape).shape, dtype)
    variable.is_data, variable.lod_level = True, lod_level or 0
    variable.block.program._version += 1
    return variable


def Print(
    input: Variable, first_n: int = -1, message: str | None = None, summarize: int = 20, print_tensor_name: bool = True,
    print_tensor_type: bool = True, print_tensor_shape: bool = True, print_tensor_layout: bool = True,
    print_tensor_lod: bool = True, print_phase: str = "both",
) -> Variable:  # fmt: skip
    """Have each run, or the `first_n`, print `message` and `summarize` elements of `input`, which is returned."""
    check_static("static.Print")
    if print_phase.lower() not in ("forward", "both"):
        raise NotImplementedError(f"Print: print_phase={print_phase!r} is not supported; print static.gradients.")
    program, runs = default_main_program(), itertools.count()

    def show(tensor: Any) -> None:
        if first_n < 0 or next(runs) < first_n:
            array = tensor.numpy()
            facts: list[Any] = [
                print_tensor_name and message and input.name, print_tensor_type and tensor.dtype.name,
                print_tensor_shape and f"shape={tensor.shape}",
                print_tensor_lod and isinstance(tensor, Ragged) and f"lod={tensor.lod.tolist()}",
                str(array if not 0 <= summarize < array.size else array.ravel()[:summarize]),
            ]  # fmt: skip
            print(f"{message or input.name}: {' '.join(filter(None, facts))}")

    program.current_block()._append(Operator("print", show, (program._adopted(input),), has_effect=True))
    return input


def record(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Add a call of the eager `function`, and return what it will, with a variable for each tensor."""
    args, kwargs = mapped(default_main_program()._adopted, (tuple(args), kwargs))
    outcome = old_rules.run(~old_rules.VARIABLES, lambda: Probe(name, function, args, kwargs).outcome())
    return _add(name, function, args, kwargs, outcome)


def declared(function: Callable[..., Any], args: Sequence[Any], *results: Result) -> Any:
    """`function(*args)`, now in dynamic mode and otherwise in each run, with one new tensor for each of `results`.

    It is for a caller that knows more of the results than the arguments tell; otherwise see `declares`.
    """
    if in_dynamic_mode():
        return function(*args)
    args = mapped(default_main_program()._adopted, tuple(args))
    outcome = Outcome(results[0] if len(results) == 1 else results, {})
    return _add(function.__name__.lstrip("_"), function, args, {}, outcome)


def _add(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], outcome: Outcome) -> Any:
    program = default_main_program()
    block, inputs = program.current_block(), leaves((args, kwargs), Variable)
    if not outcome.writes and not leaves(outcome.result, Result):
        return outcome.result  # an answer about shapes or dtypes
    stem, no_grad = program._name(name), not state.grad_enabled
    is_constant = bool(inputs) and all(variable.stop_gradient for variable in inputs)
    made: list[Variable] = []
    flows = set()

    def variable_for(leaf: Any) -> Any:
        if not isinstance(leaf, Result):
            return leaf
        stops = no_grad or is_constant or not leaf.passes_gradient
        variable = Variable(block, f"{stem}.tmp_{len(made)}", leaf.shape, leaf.dtype, stops)
        variable._known, variable.lod_level = leaf.known, leaf.lod_level
        made.append(variable)
        if leaf.passes_gradient:
            flows.add(variable)
        return variable

    result = mapped(variable_for, outcome.result)
    for variable, found in outcome.writes.items():
        variable._shape, variable._dtype, variable._known = found.shape, found.dtype, None
        if found.passes_gradient and not variable.persistable:
            flows.add(variable)
            variable._stop_gradient &= variable._is_stopped or no_grad or is_constant
    # A write to a parameter is an update, and no part of what is differentiated.
    no_grad |= not made and all(variable.persistable for variable in outcome.writes)
    new = set(made)
    op = Operator(
        name, function, tuple(args), kwargs,
        result=mapped(lambda leaf: leaf if isinstance(leaf, Variable) and leaf in new else None, result),
        writes=tuple(outcome.writes), flows=frozenset(() if no_grad else flows),
        no_grad=no_grad, shares=outcome.shares, draws=outcome.draws,
    )  # fmt: skip
    block._append(op)
    return result
