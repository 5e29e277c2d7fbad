"""Writes the calls of a traced model as an ONNX file."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from proa._engine.core.tensor import Tensor, read
from proa._engine.ir import dtypes
from proa._lib.files.atomic import replacing
from proa._lib.mode import eagerly
from proa._lib.onnx.builder import Builder, Typed, code_of
from proa._lib.onnx.functions import RULES, Site
from proa._lib.onnx.primitives import NO_POSITIONS, Lowering
from proa._lib.onnx.trials import Trials, trials_of, whole_graph
from proa._lib.ops.attention import in_one_piece
from proa._lib.programs import hooks
from proa._lib.programs.control import _branch
from proa._lib.programs.encoding import Function, refusal
from proa._lib.programs.files import check_options
from proa._lib.programs.model_file import prefix_of
from proa._lib.programs.program import Block, Operator
from proa._lib.programs.tracing import evaluation_of, target_of
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves
from proa._lib.version import __version__

_OPSETS, _DEFAULT_OPSET = range(13, 22), 17
_MAX_BYTES = 2**31 - 1  # of a protobuf message


class _Writer:
    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.names: dict[Variable, str] = {}

    def value(self, variable: Variable) -> str:
        if variable not in self.names:
            self.names[variable] = self.b.constant(read(variable._stored(None)), variable.name)
        return self.names[variable]

    def calls(self, ops: Sequence[Operator]) -> None:
        for op in ops:
            if any(variable.persistable for variable in op.writes):
                raise refusal(op, "ONNX", "it changes a parameter or a buffer, and an ONNX model has no state")
            if op.writes and op.blocks:
                raise refusal(op, "ONNX", "it writes in place to a tensor from outside. Return the new value")
            if any(variable._declared != (variable._shape, variable._dtype) for variable in op.writes):
                raise refusal(op, "ONNX", "it changes a shape or a dtype in place")
            if op.blocks:
                results = self._branch(*op.args) if op.function is _branch else self._loop(*op.args)
            else:
                try:
                    results = self._whole(op) or self._from_primitives(op)
                except NotImplementedError as error:
                    raise refusal(op, "ONNX", error) from None
            self.names.update(zip((*op.outputs, *op.writes), results))

    def _whole(self, op: Operator) -> list[str] | None:
        rule = RULES.get(hooks.api().public_name(op.function) or "")
        results = [*op.outputs, *op.writes]
        if rule is None or len(results) != 1 or (op.writes and op.type != "setitem") or results[0].dtype.is_half:
            return None
        signature, args = inspect.signature(op.function), op.args
        if op.type in ("reshape", "view", "expand", "tile") and len(args) > 2:  # sizes that are spread out
            args = (args[0], list(args[1:]))
        try:
            given = signature.bind(*args, **op.kwargs)
        except TypeError:  # another spelling of an argument
            return None
        given.apply_defaults()
        given.arguments.pop("name", None)
        result = rule(Site(self.b, self.value, results[0]), **given.arguments)
        return None if result is None else [result]

    def _from_primitives(self, op: Operator) -> list[str]:
        if op.draws:
            raise NotImplementedError("it draws random numbers, which no ONNX runtime would repeat")
        trials, start = trials_of(op), len(self.b.nodes)
        inputs = list(map(self.value, trials.variables))
        results = Lowering(self.b, trials, inputs).graph(trials.graphs, inputs)
        if NO_POSITIONS in results or any(NO_POSITIONS in node.input for node in self.b.nodes[start:]):
            raise NotImplementedError("return_mask=True has no counterpart")
        return results

    def _block(self, block: Block, arguments: Sequence[str]) -> list[Typed]:
        self.names.update(zip(block.arguments, arguments))
        self.calls(block.ops)
        return [(self.value(variable), variable.dtype) for variable in block.results]

    def _truth(self, name: str) -> str:
        return self.b.cast(self.b("Reshape", name, self.b.ints([])), dtypes.bool_)

    def _branch(self, pred: Variable, *blocks: Block) -> list[str]:
        graphs = {}
        for side, block in zip(("then_branch", "else_branch"), blocks):
            with self.b.inner():
                graphs[side] = self.b.graph([], self._block(block, []))
        return self.b.many("If", len(blocks[0].results), self._truth(self.value(pred)), **graphs)

    def _loop(self, goes_on: Block, body: Block, first: list[Variable]) -> list[str]:
        b = self.b

        def test(carried: Sequence[str]) -> str:
            return self._truth(self._block(goes_on, carried)[0][0])

        with b.inner():
            own = [(b.name("carried"), variable.dtype) for variable in first]
            results = self._block(body, [name for name, _ in own])
            again = test([name for name, _ in results]), dtypes.bool_
            counters = [(b.name("turn"), dtypes.int64), (b.name("goes_on"), dtypes.bool_)]
            graph = b.graph(counters + own, [again, *results], scalars=2)
        start = list(map(self.value, first))
        return b.many("Loop", len(first), "", test(start), *start, body=graph)


def _info(name: str, shape: Sequence[int], dtype: dtypes.DType) -> Any:
    sizes = [f"{name}_{axis}" if size < 0 else size for axis, size in enumerate(shape)]
    return helper.make_tensor_value_info(name, code_of(dtype), sizes)


def _live(nodes: list[Any], needed: set[str]) -> list[Any]:
    """The nodes that `needed` depends on. All that they read is added to it."""
    kept = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed.update(node.input)
            for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                needed.update(output.name for output in graph.output)
                inner = _live(list(graph.node), needed)
                del graph.node[:]
                graph.node.extend(inner)
    return kept[::-1]


def _model(function: Function, opset: int) -> Any:
    b = Builder(opset)
    writer = _Writer(b)
    writer.names.update({variable: variable.name for variable in function.inputs})
    with eagerly(), in_one_piece():
        writer.calls(function.ops)
        results = [(writer.value(each), each.shape, each.dtype) for each in leaves(function.results, Variable)]
    return _assembled(b, [_info(variable.name, *variable._declared) for variable in function.inputs], results)


def _assembled(b: Builder, inputs: list[Any], results: Sequence[tuple[str, Sequence[int], dtypes.DType]]) -> Any:
    outputs = []
    for index, (name, shape, dtype) in enumerate(results):
        b.nodes.append(helper.make_node("Identity", [name], [f"output_{index}"]))
        outputs.append(_info(f"output_{index}", shape, dtype))
    needed = {output.name for output in outputs}
    nodes, constants = _live(b.nodes, needed), [tensor for tensor in b.initializers if tensor.name in needed]
    if (size := sum(len(tensor.raw_data) for tensor in constants)) > _MAX_BYTES:
        raise NotImplementedError(f"onnx.export: the weights take {size:,} bytes, and one ONNX file holds 2 GiB.")
    opsets = [helper.make_opsetid("", b.opset)]
    return helper.make_model(
        helper.make_graph(nodes, "model", inputs, outputs, constants), opset_imports=opsets, producer_name="proa",
        producer_version=__version__, ir_version=helper.find_min_ir_version_for(opsets),
    )  # fmt: skip


def export(layer: Any, path: Any, input_spec: Any, opset: int, configs: Mapping[str, Any]) -> None:
    caller = "onnx.export"
    check_options(caller, configs, ["output_spec", "enable_onnx_checker"])
    if type(opset) is not int or opset not in _OPSETS:
        raise ValueError(f"{caller}: opset_version must be from {_OPSETS[0]} to {_OPSETS[-1]}, got {opset!r}.")
    prefix = prefix_of(caller, path)
    function, _, _ = evaluation_of(caller, target_of(caller, layer), input_spec, configs.get("output_spec"))
    _write(caller, _model(function, opset), prefix)


def export_eager(caller: str, function: Callable[..., Any], examples: Mapping[str, Tensor], path: str) -> None:
    prefix, b = prefix_of(caller, path), Builder(_DEFAULT_OPSET)
    with in_one_piece():
        graph = whole_graph(caller, function, list(examples.values()))
        try:
            names = Lowering(b, Trials([], [], [()], [graph]), []).graph([graph], list(examples))
        except NotImplementedError as error:
            raise NotImplementedError(f"{caller}: the model cannot be written as ONNX: {error}.") from None
    if NO_POSITIONS in names or any(NO_POSITIONS in node.input for node in b.nodes):
        raise NotImplementedError(f"{caller}: the positions of a pool's maxima have no counterpart in ONNX.")
    inputs = [_info(name, x.shape, x.dtype) for name, x in examples.items()]
    results = [(name, var.spec.shape, var.spec.dtype) for name, var in zip(names, graph.outputs)]
    _write(caller, _assembled(b, inputs, results), prefix)


def _write(caller: str, model: Any, prefix: str) -> None:
    contents, opset = model.SerializeToString(), model.opset_import[0].version
    try:
        onnx.checker.check_model(contents, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise NotImplementedError(f"{caller}: opset {opset} cannot express this model: {error}") from error
    with replacing(prefix.removesuffix(".onnx") + ".onnx") as file:
        file.write(contents)
