"""Runs eager code once on variables, to find the calls that it makes."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from proa._engine.core.tensor import Tensor
from proa._engine.ir.spec import Spec
from proa._lib.layers.layer import Layer
from proa._lib.layers.members import TABLES
from proa._lib.programs import hooks
from proa._lib.programs.encoding import Function, extracted
from proa._lib.programs.files import building
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.models import Modes
from proa._lib.programs.program import Operator, Program
from proa._lib.programs.record import data
from proa._lib.programs.rewriting import called, rewriting
from proa._lib.programs.rewriting.expressions import sure
from proa._lib.programs.signature import as_specs
from proa._lib.programs.to_static import LastCall, StaticFunction
from proa._lib.programs.variable import Variable
from proa._lib.trees import flattened, leaves, mapped


class Target(NamedTuple):
    """A method or function to export, with what is known of its arguments."""

    call: Callable[..., Any]
    layer: Layer | None
    parameters: list[inspect.Parameter]
    declared: list[Any] | None
    last: LastCall | None


def target_of(caller: str, model: Any, method: str = "forward") -> Target:
    if isinstance(model, type) or not callable(model):
        raise TypeError(f"{caller}: expected an instance of Layer or a function, got {model!r:.100}.")
    function = getattr(model, method) if isinstance(model, Layer) else model
    static = getattr(function, "__func__", function)
    plain = static.dygraph_function if isinstance(static, StaticFunction) else None
    owner = model if isinstance(model, Layer) else getattr(function, "__self__", getattr(plain, "__self__", None))
    call = model if isinstance(model, Layer) and method == "forward" else function  # with the layer's hooks
    parameters = list(inspect.signature(function).parameters.values())
    declared, last = getattr(function, "_input_spec", None), None
    if isinstance(static, StaticFunction):
        last = static._last_call(getattr(function, "__self__", None))
    if (saved := getattr(model, "_saved_methods", {}).get(method)) is not None:  # of a loaded layer
        declared = saved.inputs
    return Target(call, owner if isinstance(owner, Layer) else None, parameters, declared, last)


class Request(NamedTuple):
    args: list[Any]
    kwargs: dict[str, Any]
    droppable: set[int]  # the positions of arguments that were not asked for
    optional: frozenset[str | None] = frozenset()  # the names of inputs that go if nothing reads them


def _remembered(described: Any, any_batch: bool) -> Any:
    def spec(leaf: Any) -> Any:
        if isinstance(leaf, type):
            raise TypeError(f"The last call was given a {leaf.__name__}, which cannot be saved. Pass input_spec.")
        if not isinstance(leaf, Spec):
            return leaf
        return InputSpec([None, *leaf.shape[1:]] if any_batch and leaf.ndim else leaf.shape, leaf.dtype)

    return mapped(spec, described)


def _left_out(declared: Any, given: Any) -> frozenset[str | None]:
    """The names of the inputs that `given` lacks, if it is `declared` with fewer keys in its dicts."""
    whole, part = (leaves(each, InputSpec) for each in (declared or [], given))
    is_part = any(isinstance(item, dict) for item in given) and all(spec.name and spec in whole for spec in part)
    return frozenset(spec.name for spec in whole if is_part and spec not in part)


def requests(caller: str, target: Target, input_spec: Any, prunes: bool) -> list[Request]:
    """The arguments to trace with, in order of preference."""
    if input_spec is not None and not isinstance(input_spec, list | tuple):
        raise TypeError(f"{caller}: input_spec must be a list with one entry for each argument, got {input_spec!r}.")
    given, last = as_specs(input_spec), target.last
    if given is None and target.declared is None:
        if last is not None:
            return [Request(_remembered(last.args, b), _remembered(last.kwargs, b), set()) for b in (True, False)]
        if any(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in target.parameters):
            raise ValueError(f"{caller}: the inputs are unknown. Pass input_spec, or use to_static and call it first.")
    if given is not None and (left_out := _left_out(target.declared, given)):
        return [Request(target.declared or [], {}, set(), left_out)]
    if given is None or not prunes:
        return [Request((target.declared or []) if given is None else given, {}, set())]
    # `input_spec` may leave out arguments that only the pruned outputs need.
    whole = list(target.declared or (_remembered(last.args, True) if last else []))
    names = [getattr(spec, "name", None) for spec in whole]
    wanted = [getattr(spec, "name", None) for spec in given]
    by_name = all(name is not None and name in names for name in wanted)
    places = [names.index(name) for name in wanted] if by_name else list(range(len(given)))
    if places != sorted(places):
        raise ValueError(f"{caller}: input_spec must keep the order {names}, got {wanted}.")
    args = dict(enumerate(whole)) | dict(zip(places, given))
    kwargs = _remembered(last.kwargs, True) if last and not target.declared else {}
    kwargs = {key: item for key, item in kwargs.items() if key not in [p.name for p in target.parameters[: len(args)]]}
    return [Request(list(args.values()), kwargs, set(range(len(args) + len(kwargs))) - set(places))]


def _size_of(variable: Variable, axis: int | None) -> Tensor:
    return hooks.api().named("numel")(variable) if axis is None else hooks.api().named("shape")(variable)[axis]


@contextlib.contextmanager
def _borrowed(layer: Layer | None, training: bool) -> Iterator[list[Tensor]]:
    """`layer` in a mode, and afterwards as it was. The list is given the tensors that were replaced meanwhile."""
    parts = [] if layer is None else layer.sublayers(include_self=True)
    saved = [(part, dict(vars(part)), {table: dict(getattr(part, table)) for table in TABLES}) for part in parts]
    replaced: list[Tensor] = []
    outer, Variable._size_of = Variable._size_of, _size_of
    try:
        if layer is not None:
            layer.train() if training else layer.eval()
        yield replaced
    finally:
        Variable._size_of = outer
        for part, attributes, tables in saved:
            replaced += [t for name, t in tables["_buffers"].items() if part._buffers.get(name) is not t]
            for table, members in tables.items():
                getattr(part, table).clear()
                getattr(part, table).update(members)
            vars(part).clear()
            vars(part).update(attributes)


def _check_views(ops: Sequence[Operator], results: Any) -> None:
    """Eager views share writes and variables do not, so what would tell the difference is refused."""
    groups: dict[Variable, set[Variable]] = {}
    stale: dict[Variable, Operator] = {}
    for op in [*ops, None]:
        for variable in leaves(results, Variable) if op is None else op.inputs:
            if variable in stale:
                raise _shared_write(stale[variable])
        if op is None or op.blocks:
            continue
        for variable in op.writes:
            others = groups.get(variable, set()) - {variable}
            if any(other.persistable for other in others):
                raise _shared_write(op)
            stale |= dict.fromkeys(others, op)
        if op.shares:
            group = groups.setdefault(op.inputs[0], {op.inputs[0]})
            group.update(op.outputs)
            groups |= dict.fromkeys(op.outputs, group)


def _shared_write(op: Operator) -> NotImplementedError:
    return NotImplementedError(
        f"The model cannot be exported: {op.type} at {op.site} writes to a tensor that shares its elements with "
        "another, which is read later. Write to the whole tensor, as in x[i, j] = v, or to a clone()."
    )


def _inputs(target: Target, request: Request) -> tuple[list[Any], list[Variable]]:
    """The arguments in order, with data variables in place of specs; and the variables that may be dropped."""
    names = [p.name for p in target.parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names = [*itertools.islice(itertools.chain(names, itertools.repeat("x")), len(request.args)), *request.kwargs]
    trees, taken = [*request.args, *request.kwargs.values()], set[str]()

    def variable(spec: Any, stem: str) -> Any:
        if not isinstance(spec, InputSpec):
            return spec
        stem = spec.name or stem
        taken.add(name := next(n for n in (stem, *(f"{stem}_{i + 1}" for i in range(len(taken)))) if n not in taken))
        return data(name, spec.shape, spec.dtype)

    made = [mapped(lambda spec, stem=stem: variable(spec, stem), tree) for stem, tree in zip(names, trees)]
    return made, leaves([made[place] for place in request.droppable], Variable)


def traced(target: Target, request: Request, training: bool, outputs: Sequence[int] | None = None) -> Function:
    """The calls of `target` in one mode; with `outputs`, only those that lead to these of its flattened results."""
    with contextlib.suppress(Exception):
        return _traced(target, request, training, outputs)
    with rewriting():
        return _traced(target, request, training, outputs)


def _traced(target: Target, request: Request, training: bool, outputs: Sequence[int] | None) -> Function:
    program, layer = Program(), target.layer
    with building(program), _borrowed(layer, training) as replaced:
        for buffer in [] if layer is None else layer.buffers():
            program._adopted(buffer)  # so that calls on it are recorded, and not computed now
        made, droppable = _inputs(target, request)
        given, count = flattened(made, Variable), len(request.args)  # The model may change a dict that it is given.
        results = called(target.call)(*made[:count], **dict(zip(request.kwargs, made[count:])))
        if program.current_block().parent is not None:
            raise RuntimeError("The model cannot be exported: it catches an exception from a branch on a tensor.")
        results = mapped(lambda leaf: program._adopted(leaf) if isinstance(leaf, Tensor) else sure(leaf), results)
    found = leaves(results, Variable)
    if not found or any(not -len(found) <= index < len(found) for index in outputs or ()):
        raise ValueError(f"The model returns {len(found)} tensors, which is too few to export {outputs or 'it'}.")
    _check_views(list(program.global_block()._all_ops()), results)
    if outputs is not None:
        results = found[outputs[0]] if len(outputs) == 1 else [found[index] for index in outputs]
    needed = set(extracted(program, given, results, keeps_state=outputs is None).reads())
    optional = {variable for variable in given if variable.name in request.optional} - needed
    inputs = [leaf for leaf in given if leaf not in optional and leaf not in set(droppable)]
    function = extracted(program, inputs, results, keeps_state=outputs is None)
    if any(variable._tensor is tensor for variable in function.reads() for tensor in replaced if tensor is not None):
        raise NotImplementedError(
            "The model cannot be exported: it reads a buffer and assigns another tensor to that attribute, which a "
            "saved graph would forget. Change the buffer in place, as with assign(new, self.buffer)."
        )
    own = {id(tensor) for tensor in ([] if layer is None else [*layer.parameters(), *layer.buffers()])}
    unset = [v.name for v in function.reads() if v.persistable and v._tensor is None and id(v) not in own]
    if unset and layer is not None:
        raise NotImplementedError(f"The model cannot be exported: it makes {unset[0]} at each call, not in __init__.")
    return function


def evaluation_of(
    caller: str, target: Target, input_spec: Any, output_spec: Any = None
) -> tuple[Function, Request, list[int] | None]:
    """The graph for evaluation, with the arguments and the outputs that it was traced for."""
    outputs = None if output_spec is None else _output_indices(caller, target, output_spec)
    *preferred, last = requests(caller, target, input_spec, outputs is not None)
    for request in preferred:
        with contextlib.suppress(Exception):  # The model needs the sizes that it was called with.
            return traced(target, request, False, outputs), request, outputs
    return traced(target, last, False, outputs), last, outputs


def _output_indices(caller: str, target: Target, output_spec: Any) -> list[int]:
    if not isinstance(output_spec, list | tuple) or not output_spec:
        raise TypeError(
            f"{caller}: output_spec must be a list of outputs or their positions, got {output_spec!r:.100}."
        )
    known = [] if target.last is None else [reference() for reference in target.last.results]
    indices = []
    for item in output_spec:
        index = item if type(item) is int else next((i for i, tensor in enumerate(known) if tensor is item), None)
        if index is None or item is None:
            raise ValueError(
                f"{caller}: output_spec must hold positions, or tensors from the last call of the to_static model; "
                f"got {item!r:.100}."
            )
        indices.append(index)
    return indices


def modes_of(target: Target, input_spec: Any, output_spec: Any) -> Modes:
    evaluation, request, outputs = evaluation_of("jit.save", target, input_spec, output_spec)
    try:
        return Modes(evaluation, traced(target, request, True, outputs))
    except Exception as error:  # Many models need labels in training, and are still worth saving.
        return Modes(evaluation, f"{type(error).__name__}: {error}")


class ConcreteProgram(NamedTuple):
    """A `to_static` function as a program."""

    inputs: list[Variable]
    outputs: list[Variable]
    parameters: list[Tensor]
    main_program: Program
    startup_program: Program


def concrete_program_of(function: Any, input_spec: Any = None) -> ConcreteProgram:
    """In the mode that its layer is in."""
    target = target_of("concrete_program", function)
    request = requests("concrete_program", target, input_spec, False)[-1]
    found = traced(target, request, target.layer is not None and target.layer.training)
    outputs = leaves(found.results, Variable)
    parameters = [variable._stored(None) for variable in found.reads() if variable.persistable]
    return ConcreteProgram(found.inputs, outputs, parameters, outputs[0].block.program, Program())
