"""Walks a fused graph, keeping the view of each value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from proa._engine.backends.cpu.commands import HostCall, Storage, View
from proa._engine.backends.cpu.lowering import loops, repeats
from proa._engine.backends.cpu.lowering.context import RULES, Context
from proa._engine.backends.cpu.lowering.tasks import Agenda, Task, agenda_of
from proa._engine.compiler.fusion import domain_of, reduces_rows
from proa._engine.ir import dtypes, profile
from proa._engine.ir.graph import Graph, Node, Var
from proa._engine.ir.spec import Spec
from proa._engine.ir.symbols import varies


def lower_graph(
    context: Context, graph: Graph, inputs: Sequence[View], targets: Sequence[View | None] = ()
) -> list[View]:
    """Emit `graph` and give its outputs. Where it is free, an output is computed straight into its target."""
    agenda = agenda_of(graph, whole=context.whole)
    graph = agenda.graph
    wanted = {var: view for var, view in zip(graph.outputs, targets) if view and view.is_dense(var.spec.order)}
    walk = _Walk(context, agenda, dict(zip(graph.inputs, inputs)), wanted)
    for task in agenda.tasks:
        walk.emit(task)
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
        context.copy(pairs.sliced(1, 0, 1), View(view.source, part, (), ()))
        context.fill(pairs.sliced(1, 1, 1), 0.0)
    return result


def _host_operand(context: Context, view: View, spec: Spec) -> View:
    if spec.dtype.is_complex:
        return view if view.is_stored else _complex_copy(context, view, spec)
    return context.dense(view, spec.order)


class _Walk:
    def __init__(self, context: Context, agenda: Agenda, views: dict[Var, View], targets: Mapping[Var, View]) -> None:
        self.context, self.producers, self.views, self.targets = context, agenda.producers, views, targets
        self.templates: dict[Hashable, repeats.Template] = {}

    def view(self, var: Var) -> View:
        """View ops are resolved when first needed, since a reshape may have to copy."""
        views, pending = self.views, [var]
        while pending:
            top = pending[-1]
            if top.constant is not None:
                views[top] = View.uniform(top.constant, top.spec.dtype, top.spec.shape)
            elif top not in views:
                node = self.producers[top]
                assert node.op.kind == "view", f"{node.op} is read before it is computed"
                if missing := [source for source in node.inputs if source not in views]:
                    pending += missing
                    continue
                self.run_rule(node)
            pending.pop()
        return views[var]

    def run_rule(self, node: Node) -> None:
        context, op, inputs = self.context, node.op, map(self.views.__getitem__, node.inputs)
        if op.kind != "check" and not any(spec.size for spec in op.outputs):
            results = [context.result(spec) for spec in op.outputs]
        elif op.name in RULES:
            results = RULES[op.name](context, op, *inputs)
        else:
            assert context.outer is None, f"{op.name} has no kernel, so it cannot run inside a loop"
            results = [context.result(spec) for spec in op.outputs]
            arrays = [_host_operand(context, view, spec) for view, spec in zip(inputs, op.inputs)]
            context.commands.append(HostCall(op, arrays, results, node.site))
        self.views.update(zip(node.outputs, [results] if isinstance(results, View) else results, strict=True))

    def describe(self, nodes: Sequence[Node], *shapes: Sequence[int]) -> None:
        if profile.active:
            names = list(dict.fromkeys(node.op.name for node in nodes))
            sizes = " ".join(f"[{', '.join('*' if varies(n) else str(n) for n in shape)}]" for shape in shapes)
            self.context.name = f"{', '.join(names[:4])}{', ...' * (len(names) > 4)} {sizes}"
            self.context.site = next((node.site for node in reversed(nodes) if node.site), None)

    def emit(self, task: Task) -> None:
        context, views, group = self.context, self.views, task.group
        self.describe([group.head] if group.head else group.nodes)
        # Any copy that they need must come before the head, which may run the loop.
        inputs = [views.get(var) or self.view(var) for var in task.reads]
        if task.kind is None or context.outer is not None:
            return self.lower(task)
        names, pattern = repeats.pattern_of(inputs)
        if not context.shared.isdisjoint(names):  # It may read weights that an earlier task packed.
            return self.lower(task)
        if template := self.templates.get((task.kind, pattern)):
            launches, outputs = template.copy(names, context.tables.storages)
            context.commands += launches
            views.update(zip(task.gives, outputs))
        else:
            start = len(context.commands)
            self.lower(task)
            outputs = [views[var] for var in task.gives]
            self.templates[task.kind, pattern] = repeats.Template(names, context.commands[start:], outputs)

    def lower(self, task: Task) -> None:
        context, head = self.context, task.group.head
        context.chain = None
        if head:
            self.describe([head], *[spec.shape for spec in head.op.inputs[:2]])
            if task.shares_right_side and isinstance(source := self.views[head.inputs[1]].source, Storage):
                context.shared.add(source)
            context.mostly_zero = task.has_sparse_gradient
            context.sums_columns = task.group.axes is not None and not reduces_rows(
                head.outputs[0].spec, task.group.axes
            )
            self.run_rule(head)
        if task.stores:
            self.lower_loop(task)

    def lower_loop(self, task: Task) -> None:
        context, views, group = self.context, self.views, task.group
        domain = domain_of(group.nodes[0])
        inputs = {index: views[var].broadcast(domain.shape) for index, var in task.loads.items()}
        stores = []
        for index, var in task.stores:
            views[var] = self.targets.get(var) or context.result(var.spec)
            stores.append((index, views[var]))
        if domain.size:
            self.describe(group.nodes, *[domain.shape] * (group.head is None))
            chain = context.chain and context.chain._replace(is_private=not group.stores_head)
            nest = loops.Nest(domain.shape, domain.order, task.steps, inputs, stores, group.axes or ())
            loops.emit(context, nest, chain)
