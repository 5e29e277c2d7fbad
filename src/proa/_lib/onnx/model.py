"""Writes a graph of operators as an ONNX file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from proa._engine.core.tensor import Tensor, read
from proa._engine.ir import dtypes
from proa._lib.files.atomic import replacing
from proa._lib.interchange.graph import Block, Graph, Operator, Value
from proa._lib.interchange.lowering import GAP, lowered, lowered_eager
from proa._lib.mode import eagerly
from proa._lib.onnx import networks, tensors
from proa._lib.onnx.builder import Builder, code_of
from proa._lib.programs.files import check_options
from proa._lib.programs.model_file import prefix_of
from proa._lib.programs.tracing import evaluation_of, target_of
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves
from proa._lib.version import __version__

_RULES = tensors.RULES | networks.RULES
_OPSETS, _DEFAULT_OPSET = range(13, 22), 17
_MAX_BYTES = 2**31 - 1  # of a protobuf message


def _write_operators(b: Builder, block: Block) -> None:
    for each in block.operators:
        try:
            results = _control(b, each) if each.blocks else _nodes(b, each)
        except NotImplementedError as error:
            if each.blocks:
                raise
            raise NotImplementedError(f"{each.origin or 'The model'} cannot be exported to ONNX: {error}.") from None
        for output, result in zip(each.outputs, [results] if isinstance(results, str) else results):
            b.names.update(zip(leaves(output, Value), leaves(result, str)))


def _nodes(b: Builder, operator: Operator) -> Any:
    if operator.kind == GAP:
        raise NotImplementedError(operator.attrs["reason"])
    if operator.kind not in _RULES:
        raise NotImplementedError(f"it needs the operator {operator.kind!r}, which has no counterpart")
    return _RULES[operator.kind](b, operator.outputs, *operator.inputs, **operator.attrs)


def _control(b: Builder, operator: Operator) -> list[str]:
    is_loop, graphs = operator.kind == "while", []
    for block in operator.blocks:
        with b.inner():
            b.names.update({value: b.name("carried") for value in block.arguments})
            _write_operators(b, block)
            given: list[Any] = [(b.name("turn"), dtypes.int64), (b.name("goes_on"), dtypes.bool_)] * is_loop
            given += [(b.of(value), value) for value in block.arguments]
            results: list[Any] = [(b.number(block.results[0], dtypes.bool_), dtypes.bool_)] if is_loop else []
            results += [(b.of(value), value) for value in block.results[is_loop:]]
            graphs.append(b.graph(given, results, scalars=2))
    condition, count = b.number(operator.inputs[0], dtypes.bool_), len(operator.outputs)
    if is_loop:
        return b.many("Loop", count, "", condition, *operator.inputs[1:], body=graphs[0])
    return b.many("If", count, condition, then_branch=graphs[0], else_branch=graphs[1])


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


def _model(graph: Graph, opset: int) -> Any:
    b, outputs = Builder(opset), []
    b.names.update({value: value.name for value in graph.body.arguments})
    inputs = [_info(value.name, value.shape, value.dtype) for value in graph.body.arguments]
    _write_operators(b, graph.body)
    for index, value in enumerate(graph.body.results):
        b.nodes.append(helper.make_node("Identity", [b.of(value)], [f"output_{index}"]))
        outputs.append(_info(f"output_{index}", value.shape, value.dtype))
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
    constants: dict[Tensor, Value] = {}

    def constant(variable: Variable) -> Value:
        tensor = variable._stored(None)
        return constants.setdefault(
            tensor, Value(tensor.dtype, tuple(tensor.shape), variable.name, constant=read(tensor))
        )

    with eagerly():
        _write(caller, _model(lowered(function, constant), opset), prefix)


def export_eager(caller: str, function: Callable[..., Any], examples: Mapping[str, Tensor], path: str) -> None:
    prefix = prefix_of(caller, path)
    try:
        graph = lowered_eager(function, examples)
    except NotImplementedError as error:
        raise NotImplementedError(f"{caller}: the model cannot be written as ONNX: {error}.") from error
    if not graph.body.results:
        raise ValueError(f"{caller}: the model returns no tensor.")
    _write(caller, _model(graph, _DEFAULT_OPSET), prefix)


def _write(caller: str, model: Any, prefix: str) -> None:
    contents, opset = model.SerializeToString(), model.opset_import[0].version
    try:
        onnx.checker.check_model(contents, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise NotImplementedError(f"{caller}: opset {opset} cannot express this model: {error}") from error
    with replacing(prefix.removesuffix(".onnx") + ".onnx") as file:
        file.write(contents)
