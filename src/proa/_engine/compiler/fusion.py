"""Groups elementwise ops and reductions into loops, each possibly headed by the product that feeds it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from proa._engine.ir.graph import Graph, Node, Var
from proa._engine.ir.spec import Shape, Spec
from proa._engine.ir.symbols import alike, all_alike, less, select

CHEAP = {
    "add", "subtract", "multiply", "neg", "abs", "relu", "maximum", "minimum", "cast", "where",
    "equal", "not_equal", "less_than", "less_equal", "bitwise_and", "bitwise_or", "bitwise_not",
}  # fmt: skip
MAX_RECOMPUTED = 8  # ops in one expression
_MAX_NODES, _MAX_READS = 48, 32
# A loop moves past at most this many other kernels: any further, and values would outlive their use.
_MAX_DISTANCE = 1


def reduced_shape(spec: Spec, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(spec.shape))


def reduces_rows(spec: Spec, axes: Shape) -> bool:
    """Whether `axes` include the one that is innermost in memory."""
    return next((axis in axes for axis in reversed(spec.order) if spec.shape[axis] > 1), False)


def is_long_row(rows: int, length: int) -> bool:
    """Whether a row is summed in chunks, so that threads can share it. It decides the order of the sum."""
    return bool(less(select(less(rows, 8), 1 << 14, 1 << 16), length))


@dataclass(eq=False)
class Group:
    """One step of the schedule: `head` if there is one, then a loop over `domain` that computes `nodes`."""

    position: int
    distance: int
    origin: Node | None
    domain: Spec | None  # None where no loop can follow the head
    head: Node | None = None
    axes: Shape | None = None  # that its reductions share
    nodes: list[Node] = field(default_factory=list)
    reads: dict[Var, None] = field(default_factory=dict)
    stores: list[Var] = field(default_factory=list)
    is_consumed: bool = False
    stores_head: bool = True  # whether anything but its own loop reads what the head gives

    def has_whole_rows(self) -> bool:
        """Whether the loop can go on from a row's reductions."""
        if self.domain is None or self.axes is None or not reduces_rows(self.domain, self.axes):
            return False
        rows = Spec(reduced_shape(self.domain, self.axes), self.domain.dtype).size
        return not is_long_row(rows, self.domain.size // rows)


@dataclass
class Schedule:
    groups: list[Group]
    producers: dict[Var, Node]
    recomputed: dict[Var, tuple[Var, ...]]  # cheap values that each user computes itself, from these


def domain_of(node: Node) -> Spec:
    """What a loop for `node` walks over."""
    return node.inputs[0].spec if node.op.kind == "reduction" else node.outputs[0].spec


def _same_walk(a: Spec, b: Spec) -> bool:
    return a is b or (a.order == b.order and all_alike(a.shape, b.shape))


class _Fuser:
    def __init__(self, graph: Graph, heads: Collection[str], whole: bool) -> None:
        self.graph, self.heads, self.whole = graph, heads, whole
        self.outputs = set(graph.outputs)
        self.users: defaultdict[Var, list[Node]] = defaultdict(list)
        self.producers = {var: node for node in graph.nodes for var in node.outputs}
        for node in graph.nodes:
            for var in node.inputs:
                self.users[var].append(node)
        self.recomputed: dict[Var, tuple[Var, ...]] = {}
        self.costs: dict[Var, int] = {}
        self.bases: dict[Var, Var] = {}  # of views
        self.memoryless = set(graph.uniform)
        self.homes: dict[Var, Group] = {}
        self.last_readers: dict[Var, Group] = {}
        self.groups: dict[Group, None] = {}
        self.count = self.distance = 0

    def reads(self, variables: Iterable[Var]) -> tuple[Var, ...]:
        found = (leaf for var in variables for leaf in self.recomputed.get(var, (var,)))
        return tuple(dict.fromkeys(v for v in found if v.constant is None and v not in self.memoryless))

    def is_recomputed(self, node: Node, reads: tuple[Var, ...]) -> bool:
        """Whether computing `node` again in each user costs less than storing and loading it."""
        (out,) = node.outputs
        users, spec = self.users[out], out.spec
        self.costs[out] = 1 + sum(self.costs[var] for var in node.inputs if var in self.recomputed)
        if node.op.name not in CHEAP or out in self.outputs or self.costs[out] > MAX_RECOMPUTED:
            return False
        for user in users:
            if user.op.kind not in ("elementwise", "reduction") or not (self.whole or user.origin is node.origin):
                return False
            if reads and not _same_walk(domain_of(user), spec):
                return False
        full = [var.spec for var in reads if alike(var.spec.size, spec.size)]
        if any(s.dtype.is_float == spec.dtype.is_float and s.dtype.itemsize > spec.dtype.itemsize for s in full):
            # Better to keep a 16-bit result than the float32 behind it, and a dropout mask than its random bits.
            return False
        return len(full) <= 1 or (len(users) == 1 and users[0].op.kind == "reduction")

    def new_group(self, node: Node, domain: Spec | None) -> Group:
        self.count += 1
        group = Group(self.count, self.distance, node.origin, domain)
        self.groups[group] = None
        return group

    def accepts(self, group: Group, node: Node, reads: tuple[Var, ...]) -> bool:
        if group.domain is None or not (self.whole or group.origin is node.origin):
            return False
        if self.distance - group.distance > _MAX_DISTANCE:
            return False
        if len(group.nodes) >= _MAX_NODES or len(group.reads) + len(reads) > _MAX_READS:
            return False
        for var in reads:
            if self.homes.get(self.bases.get(var, var)) is group:
                is_ready = all_alike(var.spec.shape, group.domain.shape) or group.has_whole_rows()
                if var in self.bases or not is_ready:
                    return False
        domain = domain_of(node)
        if node.op.kind == "reduction":
            return _same_walk(domain, group.domain) and group.axes in (None, node.op.attrs["axes"])
        if _same_walk(domain, group.domain):
            return True
        return (
            group.axes is not None
            and group.has_whole_rows()
            and all_alike(domain.shape, reduced_shape(group.domain, group.axes))
        )

    def absorb(self, target: Group, group: Group) -> bool:
        """Move `group`, which nothing else has read, into the later `target`."""
        assert target.domain is not None and group.domain is not None
        if (
            group.is_consumed
            or not _same_walk(group.domain, target.domain)
            or (group.head and target.head)
            or (group.axes and target.axes and group.axes != target.axes)
            or len(group.nodes) + len(target.nodes) > _MAX_NODES
            or len(group.reads) + len(target.reads) > _MAX_READS
        ):
            return False
        target.head, target.axes = target.head or group.head, target.axes or group.axes
        target.nodes[:0] = group.nodes
        target.reads |= group.reads
        for node in [*group.nodes, *filter(None, [group.head])]:
            self.homes[node.outputs[0]] = target
        del self.groups[group]
        return True

    def sources(self, reads: Iterable[Var]) -> list[Group]:
        found = dict.fromkeys(self.homes.get(self.bases.get(var, var)) for var in reads)
        return sorted(filter(None, found), key=lambda group: -group.position)

    def add_to_loop(self, node: Node, reads: tuple[Var, ...]) -> None:
        sources, domain = self.sources(reads), domain_of(node)
        candidates = sources[:1]
        if node.op.kind == "reduction":  # Sums over the same data share one pass.
            siblings = [self.last_readers.get(var) for var in reads if alike(var.spec.size, domain.size)]
            floor = sources[0].position if sources else 0
            candidates += [g for g in siblings if g is not None and g in self.groups and g.position > floor]
        target = next((g for g in candidates if self.accepts(g, node, reads)), None) or self.new_group(node, domain)
        movable = [group for group in sources if group is not target and self.accepts(group, node, reads)]
        if node.op.kind == "reduction":
            target.axes = node.op.attrs["axes"]
        for group in sources:
            if group is not target and not (group in movable and self.absorb(target, group)):
                group.is_consumed = True
        target.nodes.append(node)
        target.reads |= dict.fromkeys(reads)
        self.homes[node.outputs[0]] = target
        self.last_readers |= dict.fromkeys(reads, target)

    def add_kernel(self, node: Node, reads: tuple[Var, ...]) -> None:
        for group in self.sources(reads):
            group.is_consumed = True
        self.distance += 1
        group = self.new_group(node, node.outputs[0].spec if node.op.name in self.heads else None)
        group.head = node
        self.homes |= dict.fromkeys(node.outputs, group)

    def run(self) -> Schedule:
        needed = set(self.outputs)
        for node in self.graph.nodes:
            reads, kind = self.reads(node.inputs), node.op.kind
            if kind == "view":
                needed.update(reads)
                if not node.inputs or not self.reads(node.inputs[:1]):
                    self.memoryless.update(node.outputs)
                else:
                    self.bases |= dict.fromkeys(node.outputs, self.bases.get(node.inputs[0], node.inputs[0]))
            elif kind == "elementwise" and self.is_recomputed(node, reads):
                self.recomputed[node.outputs[0]] = reads
            elif kind in ("elementwise", "reduction"):
                self.add_to_loop(node, reads)
            else:
                needed.update(reads)
                self.add_kernel(node, reads)
        for group in self.groups:
            needed.update(var for var in group.reads if self.homes.get(var) is not group)
        for group in self.groups:
            group.stores = [node.outputs[0] for node in group.nodes if node.outputs[0] in needed]
            group.stores_head = group.head is not None and not needed.isdisjoint(group.head.outputs)
        return Schedule(list(self.groups), self.producers, self.recomputed)


def fuse(graph: Graph, heads: Collection[str], *, whole: bool) -> Schedule:
    """Schedule a simplified graph. Ops named in `heads` can have a loop follow them block by block.

    Unless `whole`, only the parts of one recorded op are fused, so each op needs one general kernel or a few.
    """
    return _Fuser(graph, heads, whole).run()
