"""Turns the calls of a program into the plain data of a model file."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.places import CPUPlace
from proa._lib.programs import hooks
from proa._lib.programs.backward import Differentiate
from proa._lib.programs.control import _branch, _loop
from proa._lib.programs.custom import with_gradient
from proa._lib.programs.layer_call import LayerCall
from proa._lib.programs.program import Block, Operator, Program
from proa._lib.programs.replay import _needed
from proa._lib.programs.structured import Unset, become
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves


class Function(NamedTuple):
    """The part of a program that leads from `inputs` to `results`."""

    inputs: list[Variable]
    ops: list[Operator]
    results: Any

    def reads(self) -> list[Variable]:
        """What it needs and does not make."""
        made = {variable._key for op in self.ops for variable in op.outputs}
        read = [*(variable for op in self.ops for variable in op.inputs), *leaves(self.results, Variable)]
        return [variable for variable in dict.fromkeys(read) if variable._key not in made]


def extracted(program: Program, inputs: Sequence[Variable], results: Any, keeps_state: bool = False) -> Function:
    ops, fed = [op for op in program.global_block().ops if op.role == "forward"], {v._key for v in inputs}
    needed = _needed(ops, leaves(results, Variable), fed, keeps_state)
    function = Function(list(inputs), [op for op in ops if op in needed], results)
    missing = []
    for variable in function.reads():
        if variable.persistable or variable._key in fed:
            continue
        first = next((op for op in function.ops if variable in set(op.inputs)), None)
        if first is not None and first.function is become and first.args[0] is variable:  # filled, not fed
            function.ops.insert(0, Operator("declare", Unset, (variable.name,), result=variable))
        else:
            missing.append(variable._text())
    if missing:
        raise ValueError(f"The outputs need {', '.join(missing)}, which is not among the inputs.")
    return function


def refusal(op: Operator, target: str, reason: object) -> NotImplementedError:
    place = f", called at {op.site}," if op.site else ""
    return NotImplementedError(f"{op.type}{place} cannot be exported to {target}: {reason}.")


class Encoder:
    """Numbers the values of one file. `stored` gathers the persistable variables, and `arrays` NumPy's arguments."""

    def __init__(self) -> None:
        self.stored: dict[int, Variable] = {}
        self.arrays: list[np.ndarray] = []
        self._serial = itertools.count()
        self._stored_ids: dict[object, int] = {}
        self._ids: dict[object, int] = {}

    def function(self, function: Function) -> dict[str, Any]:
        self._ids = {}
        return self._block(function.inputs, function.ops, function.results)

    def _block(self, arguments: Sequence[Variable], ops: Sequence[Operator], results: Any) -> dict[str, Any]:
        ids, calls = [self._new(variable) for variable in arguments], []
        own = {variable._key for op in ops for variable in op.outputs}
        in_blocks = {variable for op in ops if op.blocks for variable in op.writes}
        for op in ops:
            if op.function is Unset and op.result not in in_blocks:
                continue
            if op.function is become and op.args[0]._key in own:  # From here on the variable is another value.
                copy = {"call": "fluid.assign", "args": [self._data(op.args[1])], "kwargs": {}}
                calls.append(copy | {"results": [self._new(op.args[0])]})
                continue
            inner = [self._inner(block) for block in op.blocks]
            try:
                calls.append(self._call(op, inner))
            except NotImplementedError as error:
                raise refusal(op, "a model file", error) from None
        made = [*arguments, *(variable for op in ops for variable in op.outputs)]
        stops = [self._ids[variable._key] for variable in made if variable._is_stopped and variable._key in self._ids]
        block = {"arguments": ids, "calls": calls, "results": self._data(results), "stop_gradient": stops}
        sources = [
            self._id(variable) for op in ops if isinstance(op.function, Differentiate) for variable in op.args[1]
        ]
        return block | {"sources": sources} if sources else block

    def _inner(self, block: Block) -> dict[str, Any]:
        return self._block(block.arguments, block.ops, block.results)

    def _new(self, variable: Variable) -> int:
        self._ids[variable._key] = number = next(self._serial)
        return number

    def _id(self, variable: Variable) -> int:
        if variable._key in self._ids:
            return self._ids[variable._key]
        key = variable.name if variable._tensor is None else variable._tensor  # the same in every trace
        if key not in self._stored_ids:
            self._stored_ids[key] = number = next(self._serial)
            self.stored[number] = variable
        return self._stored_ids[key]

    def _call(self, op: Operator, blocks: list[dict[str, Any]]) -> dict[str, Any]:
        args, kwargs, call = op.args, op.kwargs, dict[str, Any]()
        if op.function is _branch:
            args, call = args[:1], {"call": "static.nn.cond", "blocks": blocks}
        elif op.function is _loop:
            args, call = args[2], {"call": "static.nn.while_loop", "blocks": blocks}
        elif op.function is with_gradient:
            args, call = args[1:], {"call": "with_gradient", "blocks": blocks}
        elif isinstance(op.function, Differentiate):
            is_differentiated = not all(variable._is_stopped for variable in op.outputs)
            args, call = (*args, op.function.blocked, is_differentiated), {"call": "gradients"}
        elif isinstance(op.function, LayerCall):
            args, call = args[1:], self._layer_call(op.function, args[0])
        elif name := hooks.api().public_name(op.function):
            call = {"call": name}
        elif hooks.stored_form and (form := hooks.stored_form(op)):
            call["call"], args, kwargs = form
            call |= {"blocks": blocks} if blocks else {}
        else:
            raise NotImplementedError(
                "it runs Python that is not a public function of proa, and the file holds no code"
            )
        call |= {"args": self._data(list(args)), "kwargs": {key: self._data(item) for key, item in kwargs.items()}}
        # A fed variable is an argument, whatever call would make it.
        call["results"] = [None if v is None or v._key in self._ids else self._new(v) for v in leaves(op.result)]
        if op.writes:
            call["changes"] = [self._id(variable) for variable in op.writes]
        if op.no_grad:
            call["no_grad"] = True
        if (policy := op.policy) is not None and not blocks:
            call["auto_cast"] = {
                "level": policy.level, "dtype": policy.dtype.name, "use_promote": policy.use_promote,
                "custom_white_list": sorted(policy.white), "custom_black_list": sorted(policy.black),
            }  # fmt: skip
        return call

    def _layer_call(self, call: LayerCall, state: Sequence[Variable]) -> dict[str, Any]:
        layer, method, training = hooks.api().layers.described(call.layer), call.method.__name__, call.layer.training
        by_key: Any = hooks.api().layers.checked_state(call, hooks.api().layers.rebuilt(layer, method, training), state)
        ids = {key: self._id(variable) for key, variable in by_key.items()}
        return {"call": method, "layer": layer, "training": training, "state": ids}

    def _data(self, item: Any) -> Any:
        if isinstance(item, Variable):
            return {"value": self._id(item)}
        if isinstance(item, np.ndarray | np.generic):
            if item.dtype.name not in [dtype.name for dtype in dtypes.ALL]:
                raise NotImplementedError(f"an array of {item.dtype} cannot be stored")
            self.arrays.append(np.asarray(item))
            return {"array" if isinstance(item, np.ndarray) else "scalar": len(self.arrays) - 1}
        if isinstance(item, float) and not math.isfinite(item):
            return {"float": str(item)}
        if item is None or isinstance(item, int | float | str):
            return item
        for name, kind in hooks.api().caches.items():
            if item is kind or type(item) is kind:
                return {"cache": [name, self._data(list(item)) if isinstance(item, tuple) else None]}
        if isinstance(item, list | range):
            return [self._data(part) for part in item]
        if isinstance(item, tuple):
            return {"tuple": self._data(list(item))}
        if isinstance(item, slice):
            return {"slice": self._data([item.start, item.stop, item.step])}
        if isinstance(item, dict):
            return {"dict": [self._data([key, part]) for key, part in item.items()]}
        if item is ...:
            return {"ellipsis": None}
        if isinstance(item, CPUPlace):
            return "cpu"
        is_number_type = isinstance(item, type) and issubclass(item, np.generic | int | float)
        if isinstance(item, dtypes.DType | np.dtype) or is_number_type:
            return {"dtype": dtypes.as_dtype(item).name}
        raise NotImplementedError(f"a {type(item).__name__} is not plain data")
