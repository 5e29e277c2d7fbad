"""Walks a fused graph, keeping the view of each value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from proa._backends.cpu.commands import HostCall, View
from proa._backends.cpu.kernels.loops import Step
from proa._backends.cpu.lowering import loops, repeats, sparse
from proa._backends.cpu.lowering.context import RULES, Context
from proa._compiler.fusion import Group, fuse
from proa._compiler.rematerialize import rematerialize
from proa._compiler.simplify import simplify
from proa._compiler.widening import drop_widening
from proa._ir import dtypes, profile
from proa._ir.graph import Graph, Node, Var
from proa._ir.spec import Spec

_PRODUCTS = ("matmul", "conv", "conv_input_grad")
_GRADIENT_AT = {"conv_input_grad": 0, "conv_weight_grad": 1}  # which input is the output's gradient
_SHARED_FROM = 3  # products with one right-hand side, from which packing it once pays


def lower_graph(
    context: Context, graph: Graph, inputs: Sequence[View], targets: Sequence[View | None] = ()
) -> list[View]:
    """Emit `graph` and give its outputs. Where it is free, an output is computed straight into its target."""
    repeated = repeats.repeated_bodies(graph) if graph.is_fleeting else set()
    graph = simplify(graph, lambda op: op.name == "scan" or op.graph in repeated)
    graph = rematerialize(drop_widening(graph, (*_PRODUCTS, "conv_weight_grad")))
    wanted = {var: view for var, view in zip(graph.outputs, targets) if view and view.is_dense(var.spec.order)}
    walk = _Walk(context, graph, dict(zip(graph.inputs, inputs)), wanted, repeated)
    for group in walk.schedule.groups:
        walk.emit(group)
    context.name, context.site = "result", None
    views = [walk.view(var) for var in graph.outputs]
    for index, (var, view) in enumerate(zip(graph.outputs, views)):
        if view.dtype.is_complex and (var.constant is not None or var in graph.inputs or var in graph.outputs[:index]):
            views[index] = _complex_copy(context, view, var.spec)
    return views


def _complex_copy(context: Context, view: View, spec: Spec) -> View:
    """Kernels know no complex numbers, so this copies parts. A complex value is dense, or one real number."""
    result, part = context.result(spec), dtypes.real_of(spec.dtype)
    pairs = result._replace(dtype=part, shape=(spec.size, 2), strides=(2, 1))
    if spec.size and view.is_stored:
        context.copy(pairs, pairs._replace(source=view.source))
    elif spec.size:
        context.copy(pairs.sliced(1, 0, 1), View.uniform(view.source, part, ()))
        context.fill(pairs.sliced(1, 1, 1), 0.0)
    return result


def _host_operand(context: Context, view: View, spec: Spec) -> View:
    if spec.dtype.is_complex:
        return view if view.is_stored else _complex_copy(context, view, spec)
    return context.dense(view, spec.order)


class _Walk:
    def __init__(
        self, context: Context, graph: Graph, views: dict[Var, View], targets: Mapping[Var, View], repeated: set[Graph]
    ) -> None:
        self.context, self.views, self.targets = context, views, targets
        self.repeated, self.templates = repeated, repeats.Templates(lower_graph)
        self.schedule = fuse(graph, _PRODUCTS, whole=context.whole)
        self.right_sides = Counter(
            node.inputs[1] for node in graph.nodes if node.op.name == "matmul" and not node.op.graph
        )

    def view(self, var: Var) -> View:
        """View ops are resolved when first needed, since a reshape may have to copy."""
        pending = [var]
        while pending:
            top = pending[-1]
            if top.constant is not None:
                self.views[top] = View.uniform(top.constant, top.spec.dtype, top.spec.shape)
            elif top not in self.views:
                node = self.schedule.producers[top]
                assert node.op.kind == "view", f"{node.op} is read before it is computed"
                if missing := [source for source in node.inputs if source not in self.views]:
                    pending += missing
                    continue
                self.run_rule(node, [self.views[source] for source in node.inputs])
            pending.pop()
        return self.views[var]

    def run_rule(self, node: Node, inputs: list[View]) -> None:
        context, op = self.context, node.op
        if not any(spec.size for spec in op.outputs) and op.kind != "check":
            results = [context.result(spec) for spec in op.outputs]
        elif op.graph in self.repeated:
            results = self.templates.emit(context, op.graph, inputs)
        elif op.name in RULES:
            results = RULES[op.name](context, op, *inputs)
        else:
            assert context.outer is None, f"{op.name} has no kernel, so it cannot run inside a loop"
            results = [context.result(spec) for spec in op.outputs]
            arrays = [_host_operand(context, view, spec) for view, spec in zip(inputs, op.inputs)]
            context.commands.append(HostCall(op, arrays, results, node.site))
        self.views.update(zip(node.outputs, [results] if isinstance(results, View) else results, strict=True))

    def describe(self, nodes: Sequence[Node], shape: object) -> None:
        if profile.active:
            names = list(dict.fromkeys(node.op.name for node in nodes))
            self.context.name = f"{', '.join(names[:4])}{', ...' * (len(names) > 4)} {shape}"
            self.context.site = next((node.site for node in reversed(nodes) if node.site), None)

    def emit(self, group: Group) -> None:
        context, head = self.context, group.head
        own = {var for node in [*group.nodes, *filter(None, [head])] for var in node.outputs}
        if head or group.nodes:
            self.describe([head] if head else group.nodes, "")
        for var in group.reads:  # Any copy that they need must come before the head, which may run the loop.
            if var not in own:
                self.view(var)
        context.chain = None
        if head:
            inputs = [self.view(var) for var in head.inputs]
            self.describe([head], " ".join(str(list(view.shape)) for view in inputs[:2]))
            if head.op.name == "matmul" and self.right_sides[head.inputs[1]] >= _SHARED_FROM:
                context.shared.add(inputs[1].source)
            if head.op.name in _GRADIENT_AT:
                grad = head.inputs[_GRADIENT_AT[head.op.name]]
                context.mostly_zero = sparse.is_mostly_zero(grad, self.schedule.producers)
            self.run_rule(head, inputs)
        if group.stores:
            self.emit_loop(group)

    def add_step(self, var: Var, nest: loops.Nest, numbers: dict[Var, int], members: Collection[Var]) -> int:
        """The number of the step that gives `var`, added with all that it needs if it is new."""
        if var in numbers:
            return numbers[var]
        if var in members or var in self.schedule.recomputed:
            node = self.schedule.producers[var]
            operands = tuple([self.add_step(source, nest, numbers, members) for source in node.inputs])
            nest.steps.append(Step(node.op.name, var.spec.dtype, operands))
        else:
            nest.inputs[len(nest.steps)] = (self.views.get(var) or self.view(var)).broadcast(nest.shape)
            nest.steps.append(Step("load", var.spec.dtype))
        if var.constant is None:  # Each use of a constant is a step, so equal constants make no other kernel.
            numbers[var] = len(nest.steps) - 1
        return len(nest.steps) - 1

    def emit_loop(self, group: Group) -> None:
        context, domain = self.context, group.domain
        assert domain is not None
        nest, members = (
            loops.Nest(domain.shape, domain.order, [], {}, [], group.axes or ()),
            {node.outputs[0] for node in group.nodes},
        )
        commands = len(context.commands)
        numbers: dict[Var, int] = {}
        for var in group.stores:
            nest.stores.append(
                (self.add_step(var, nest, numbers, members), self.targets.get(var) or context.result(var.spec))
            )
        self.views.update((var, view) for var, (_, view) in zip(group.stores, nest.stores))
        if domain.size:
            self.describe(group.nodes, "" if group.head else list(domain.shape))
            chain = context.chain if len(context.commands) == commands else None
            loops.emit(context, nest, chain and chain._replace(is_private=not group.stores_head))
