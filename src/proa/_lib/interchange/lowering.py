"""Turns the calls of a traced model into a graph of operators."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proa._engine.core import old_rules
from proa._engine.core.autocast import casting
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.recorder import synchronize
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._lib.interchange import symbolic, table
from proa._lib.interchange.builder import Builder
from proa._lib.interchange.calls import RULES
from proa._lib.interchange.calls.networks import recurrent
from proa._lib.interchange.from_primitives import Lowering
from proa._lib.interchange.graph import BECOME, Block, Graph, Value, single_assignment
from proa._lib.mode import eagerly
from proa._lib.ops.attention import in_one_piece
from proa._lib.programs import control, hooks, program
from proa._lib.programs.backward import Differentiate, gradients_now
from proa._lib.programs.custom import with_gradient
from proa._lib.programs.encoding import Function
from proa._lib.programs.layer_call import LayerCall
from proa._lib.programs.probe import Probe
from proa._lib.programs.structured import Unset, become
from proa._lib.programs.variable import Variable
from proa._lib.spellings import respell
from proa._lib.trees import leaves, mapped

GAP = "proa_only"  # stands for a call that has no operators. Its attribute `reason` says why.
_RETYPING = ("reshape", "flatten", "squeeze", "unsqueeze", "transpose", "t", "cast", "resize", "set")
_LISTS = ("perm", "output_sizes", "kernel_sizes", "anchors")  # attributes for which a call may give one number
_LOSING_AXES = "slice squeeze gather numel dot matmul sum mean max min prod all any argmax argmin p_norm logsumexp"
_SPREAD = ("reshape", "view", "expand", "tile")  # whose sizes may come as separate arguments


def _typed(variable: Variable) -> Value:
    return Value(variable._declared[1], tuple(variable._declared[0]), is_array=variable._is_array)


def _keeps_state(op: program.Operator) -> bool:
    """A batch norm that moves its statistics does not use them."""
    return op.type != "batch_norm" and any(variable.persistable for variable in op.writes)


def origin_of(op: program.Operator) -> str:
    return f"{op.type}, called at {op.site}," if op.site else op.type


def lowered(function: Function, stored: Callable[[Variable], Value]) -> Graph:
    """`stored` gives the value of a persistable variable."""
    lowering = _Calls(stored)
    b = lowering.b
    for variable in function.inputs:
        b.block.arguments.append(dataclasses.replace(_typed(variable), name=variable.name))
        lowering.bind(variable, b.block.arguments[-1])
        lowering.fed.add(variable._key)
    with eagerly(), in_one_piece():
        lowering.calls(function.ops)
        b.block.results = list(map(lowering.value, leaves(function.results, Variable)))
    return single_assignment(Graph(list(lowering.held), b.block))


def lowered_eager(
    function: Callable[..., Sequence[Tensor]], examples: Mapping[str, Tensor], unrolls: bool = False
) -> Graph:
    """For code that cannot run on variables, at the shapes of `examples`. Other tensors become constants."""
    synchronize()
    b = Builder(unrolls)
    b.block.arguments = [Value(x.dtype, tuple(x.shape), name) for name, x in examples.items()]
    with in_one_piece():
        graph = symbolic.traced(function, [spec_of(x).with_shape(x.shape) for x in examples.values()])
        b.block.results = Lowering(b, graph, b.block.arguments).graph(graph, b.block.arguments)
    return single_assignment(Graph([], b.block))


class _Calls:
    def __init__(self, stored: Callable[[Variable], Value]) -> None:
        self.b, self._stored = Builder(), stored
        self.values: dict[object, Value] = {}
        self.held: dict[Value, None] = {}
        self.fed: set[object] = set()

    def value(self, item: Any) -> Any:
        if not isinstance(item, Variable):
            return item
        if item._key not in self.values:
            self.values[item._key] = self._stored(item)
            self.held[self.values[item._key]] = None
        return self.values[item._key]

    def bind(self, variable: Variable, value: Value) -> None:
        """The variable gets a value of its own, since a write to it must not reach another."""
        self.values[variable._key] = own = value.another()
        self.b.add(BECOME, [value], [own])

    def calls(self, ops: Sequence[program.Operator]) -> None:
        b = self.b
        for place, op in enumerate(ops):
            writes = [] if op.blocks else [variable for variable in op.writes if not variable.persistable]
            is_retyped = op.type.removesuffix("_") in _RETYPING or op.overwrites
            changed = [Value(v.dtype, v._shape) if is_retyped else self.value(v).another() for v in writes]
            b.origin, b.wanted = origin_of(op), [*map(_typed, op.outputs), *changed]
            wanted = b.wanted
            try:
                results = self._call(op, ops[:place] if isinstance(op.function, Differentiate) else ())
            except NotImplementedError as error:
                results = b.add(GAP, [], wanted, reason=str(error), is_kept=_keeps_state(op))
            for index, (variable, known, result) in enumerate(zip(op.outputs + writes, wanted, results, strict=True)):
                if known.shape == (1,) and not result.ndim:  # Once, no tensor was without axes.
                    result = b.reshape(result, [1])
                if index >= len(op.outputs):
                    (own,) = b.add(BECOME, [result], [self.value(variable)])
                    own.shape, own.dtype = result.shape, result.dtype
                elif variable._key not in self.fed:
                    if result.ndim == known.ndim and result.constant is None:
                        result.shape = tuple(map(max, result.shape, known.shape))
                    self.bind(variable, result)

    def _call(self, op: program.Operator, earlier: Sequence[program.Operator]) -> list[Value]:
        b, function = self.b, op.function
        if _keeps_state(op):
            raise NotImplementedError("it changes a parameter or a buffer, and other runtimes keep no state")
        if function is control._branch:
            pred, blocks = self._truth(self.value(op.args[0])), [self._block(block) for block in op.blocks]
            return b.add("if", [pred], list(map(_typed, op.outputs)), *blocks)
        if function is control._loop:
            test, turn, first = op.args
            return self._loop(test, turn, first, list(map(_typed, op.outputs)))
        if function is with_gradient:
            return list(map(self.value, op.args[2]))
        if function is Unset:
            return [b.full([max(size, 0) for size in b.wanted[0].shape], 0, b.wanted[0].dtype)]
        if function is become:
            return [self.value(op.args[1])]
        if function is table.operator:
            return self._operator(*op.args)
        if isinstance(function, Differentiate):
            return self._gradients(op, earlier)
        if op.blocks or any(variable.lod_level or variable._is_array for variable in op.inputs):
            raise NotImplementedError("it works on fluid's blocks, arrays or sequences")
        found = self._whole(op) if op.policy is None else None
        try:
            return self._from_primitives(op) if found is None else leaves(found)
        except NotImplementedError:
            if (found := self._as_it_is(op)) is None:
                raise
            return found

    def _as_it_is(self, op: program.Operator) -> list[Value] | None:
        """The operator that the table computes by this very function, if the call is a plain one."""
        name = hooks.api().public_name(op.function)
        kind, rule = next(
            ((k, r) for k, r in table.rules().items() if name and hooks.api().named(name) is r.function), ("", None)
        )
        if (
            rule is None
            or op.writes
            or len(op.outputs) != rule.outputs
            or (given := _arguments(op, self.value)) is None
        ):
            return None
        inputs = [given.pop(key) for key in list(given)[: len(rule.inputs)]]
        attrs = {name: given.pop(key) for name, key in rule.attrs.items() if key}
        attrs |= {"dtype": dtypes.as_dtype(attrs["dtype"])} if "dtype" in attrs else {}
        is_plain = all(
            isinstance(item, int | float | str | dtypes.DType) and name not in _LISTS for name, item in attrs.items()
        )
        return self.b.add(kind, inputs, self.b.wanted, **attrs) if is_plain and not any(given.values()) else None

    def _truth(self, value: Value) -> Value:
        return self.b.cast(value, dtypes.bool_)

    def _block(self, block: program.Block) -> Block:
        with self.b.inner(list(map(_typed, block.arguments))) as inner:
            inner.results = self._inlined(block, inner.arguments)
        return inner

    def _inlined(self, block: program.Block, arguments: Sequence[Value]) -> list[Value]:
        for variable, value in zip(block.arguments, arguments):
            self.bind(variable, value)
        self.calls(block.ops)
        return list(map(self.value, block.results))

    def _loop(self, goes_on: program.Block, body: program.Block, first: list[Variable], outputs: list[Value]) -> Any:
        b, start = self.b, list(map(self.value, first))
        pred = self._truth(self._inlined(goes_on, start)[0])
        with b.inner([value.another() for value in outputs]) as block:
            results = self._inlined(body, block.arguments)
            block.results = [self._truth(self._inlined(goes_on, results)[0]), *results]
        return b.add("while", [pred, *start], outputs, block)

    def _operator(self, kind: str, inputs: Any, attrs: Any, results: Any) -> list[Value]:
        made = iter(self.b.wanted)
        outputs = [[next(made) for _ in item] if type(item) is list else item and next(made) for item in results]
        if kind != "assert":  # which Paddle leaves out too
            self.b.add(kind, mapped(self.value, list(inputs)), outputs, **attrs)
        if kind in _LOSING_AXES.split() and self.b.wanted[0].shape == (1,):  # which may stand for no axes
            return [self.b.op("reshape", [self.b.wanted[0], [1]], self.b.wanted[0].dtype, [1])]
        return self.b.wanted

    def _whole(self, op: program.Operator) -> Any:
        function, args, kwargs = op.function, mapped(self.value, op.args), mapped(self.value, dict(op.kwargs))
        if isinstance(function, LayerCall):
            layers = hooks.api().layers
            given = inspect.signature(function.method).bind(None, *args[1:], **kwargs).arguments
            state, names = (
                dict(zip(layers.state_paths(function.layer), args[0])),
                ("inputs", "initial_states", "sequence_length"),
            )
            inputs: list[Any] = list(map(given.get, names))
            return recurrent(self.b, layers.described(function.layer), state, *inputs)
        name = hooks.api().public_name(function) or ""
        if op.writes and name != "Tensor.__setitem__":
            if op.outputs or len(op.writes) > 1 or not op.args or op.writes[0] is not op.args[0]:
                return None
            name = name.removesuffix("_")
        if (rule := RULES.get(name)) is None or (
            old_rules.has_old_shapes() and any(v.shape == (1,) for v in self.b.wanted)
        ):
            return None
        return None if (named := _arguments(op, self.value)) is None else rule(self.b, **named)

    def _from_primitives(self, op: program.Operator) -> list[Value]:
        def results(tensors: dict[Variable, Tensor]) -> list[Tensor]:
            return [*_made(op, tensors).values(), *(tensors[v] for v in op.writes if not v.persistable)]

        return self._traced(op.type, results, op.inputs)

    def _gradients(self, op: program.Operator, earlier: Sequence[program.Operator]) -> list[Value]:
        """The calls between the sources and the targets are traced again, with the backward pass."""
        reached, between = set(op.args[1]), []
        for each in [*earlier, op]:
            if not reached.isdisjoint(each.inputs) and not set(op.args[1]).intersection(each.outputs):
                between.append(each)
                reached.update(each.outputs, each.writes)
        if any(each.blocks or each.writes for each in between):
            raise NotImplementedError("it differentiates through a branch, a loop or a write in place")
        made = {variable for each in between for variable in each.outputs}
        sources = {v for each in between if isinstance(each.function, Differentiate) for v in each.args[1]}

        def results(tensors: dict[Variable, Tensor]) -> list[Tensor]:
            for variable, tensor in tensors.items():
                tensor.stop_gradient = variable not in sources
            for each in between:
                with grad_mode(not each.no_grad):
                    tensors |= {v: x.detach() if v._is_stopped else x for v, x in _made(each, tensors).items()}
            return [tensors[variable] for variable in op.outputs]

        return self._traced(op.type, results, [v for each in between for v in each.inputs if v not in made])

    def _traced(self, name: str, results: Callable[..., list[Tensor]], variables: Sequence[Variable]) -> list[Value]:
        variables = list(dict.fromkeys(variables))

        @old_rules.current
        def function(*tensors: Tensor) -> list[Tensor]:
            return results(dict(zip(variables, (alias(tensor).detach() for tensor in tensors))))

        inputs = list(map(self.value, variables))
        # A later write in place may have given a variable another shape than it has here.
        now = [Variable(program.Program().global_block(), "x", each.shape, each.dtype) for each in inputs]
        with symbolic.on_symbols(Probe(name, function, now, {})) as specs:
            graph = symbolic.traced(function, specs)
            return Lowering(self.b, graph, inputs).graph(graph, inputs)


def _arguments(op: program.Operator, value: Callable[[Any], Any]) -> dict[str, Any] | None:
    """Those of a call by their names, or None if it spells them in another way."""
    args, kwargs = mapped(value, (op.args, dict(op.kwargs)))
    if op.type.removesuffix("_") in _SPREAD and len(args) > 2:
        args = (args[0], list(args[1:]))
    respell(op.type, kwargs, getattr(op.function, "_aliases", {}))
    kwargs.pop("name", None)
    try:
        given = inspect.signature(op.function).bind(*args, **kwargs)
    except TypeError:
        return None
    given.apply_defaults()
    given.arguments.pop("name", None)
    return given.arguments if given.arguments.pop("out", None) is None else None


def _made(op: program.Operator, tensors: Mapping[Variable, Tensor]) -> dict[Variable, Tensor]:
    args, kwargs = mapped(lambda leaf: tensors[leaf] if isinstance(leaf, Variable) else leaf, (op.args, op.kwargs))
    with casting(op.policy):
        if isinstance(op.function, Differentiate):
            targets, sources, seeds = args
            blocked = [tensors[v] for v in op.function.blocked if v in tensors]
            results = gradients_now(targets, sources, seeds, blocked, True)
        else:
            results = op.function(*args, **kwargs)
    return {variable: tensor for tensor, variable in zip(leaves(results), leaves(op.result)) if variable is not None}
