"""Ops that differ only in their sizes. A family's shape rule is traced once, and then serves each new member."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.graph import Op
from proa._engine.ir.hot import hot
from proa._engine.ir.patterns import Formulas, Generalizer, Pattern, Sizes
from proa._engine.ir.spec import Kind, Spec
from proa._engine.ir.symbols import Late, NeedsValue, Symbol, extent, mode

if TYPE_CHECKING:
    from proa._engine.core.primitive import Primitive

Attrs = tuple[tuple[str, Any], ...]

# In attributes and fields of these names, integers from 2 on are sizes. All others are structure.
_SIZED = frozenset({"shape", "shapes", "size", "sizes", "total", "count", "counts", "high", "output_size", "out_shape"})
_MAX_WEIGHT = 40_000  # of the known ops that are large, in nodes and operands
_MANY = 16  # operands, which make an op large
_MAX_NEW, _MAX_CHEAP = 128, 3000  # of the others: those met for the first time, and those met again
_TRACES, _INFERENCES = 2, 24  # that cost a family about as much as making a rule

_ops: dict[tuple[Primitive, Attrs, tuple[Spec, ...], DType], Op] = {}
_weight = 0
_new: deque[Any] = deque()
_cheap: deque[Any] = deque()
_seen: set[int] = set()
_families: weakref.WeakValueDictionary[Any, Family] = weakref.WeakValueDictionary()
_next_number = itertools.count().__next__


class AllSizes(tuple[int, ...]):
    """An attribute that is nothing but the sizes of other ops, whose families say which of them are 0 or 1."""

    __slots__ = ()


class _Hole(NamedTuple):
    """Where an attribute has one size, `length` of them, or a spec."""

    length: int | None = None
    kind: Kind | None = None


_ONE_SIZE = _Hole()


@functools.cache
def _has_sizes(kind: type) -> bool:
    return not _SIZED.isdisjoint(getattr(kind, "_fields", ()))


@hot
def _hollowed(item: Any, is_sized: bool, sizes: list[int]) -> Any:
    kind: Any = type(item)
    if is_sized and isinstance(item, int) and item > 1:
        sizes.append(int(item))
        return _ONE_SIZE
    if kind is AllSizes or kind is Spec:
        sizes += item if kind is AllSizes else item.shape
        return _Hole(len(item)) if kind is AllSizes else _Hole(None, item.kind)
    if kind is tuple:
        return tuple([_hollowed(part, is_sized, sizes) for part in item])
    if _has_sizes(kind):
        return kind(*[_hollowed(part, name in _SIZED, sizes) for name, part in zip(item._fields, item)])
    return item


def _filled(item: Any, sizes: Iterator[Any]) -> Any:
    kind: Any = type(item)
    if kind is _Hole:
        if item.kind is not None:
            return item.kind.spec(sizes)
        return next(sizes) if item.length is None else AllSizes(itertools.islice(sizes, item.length))
    if kind is tuple:
        return tuple([_filled(part, sizes) for part in item])
    return kind(*[_filled(part, sizes) for part in item]) if _has_sizes(kind) else item


class Family:
    """A primitive with all that is structure: its attributes but for their sizes, and the kind of each operand.

    An op's `sizes` are the shapes of its operands, and then the sizes in its attributes.
    """

    __slots__ = ("primitive", "attrs", "kinds", "default", "number", "example", "rules", "made", "__weakref__")

    def __init__(self, primitive: Primitive, attrs: Attrs, kinds: tuple[Kind, ...], default: DType) -> None:
        self.primitive, self.attrs, self.kinds, self.default = primitive, attrs, kinds, default
        self.number, self.made = _next_number(), 0
        self.example: Op | None = None
        self.rules: Generalizer[tuple[Spec, ...]] = Generalizer()

    def operands(self, sizes: Iterator[Any]) -> tuple[Spec, ...]:
        """The specs with the next of these sizes, which may be symbols."""
        return tuple([kind.spec(sizes) for kind in self.kinds])

    def member(self, specs: tuple[Spec, ...], sizes: Iterator[Any]) -> Op:
        """The op on `specs`, with the next of these sizes in its attributes."""
        attrs, outer = _filled(self.attrs, sizes), mode.is_strict
        try:
            mode.is_strict = True
            if self.default is dtypes.default_float():
                return self.primitive.specialize(attrs, specs)
            with dtypes.defaulting_to(self.default):
                return self.primitive.specialize(attrs, specs)
        finally:
            mode.is_strict = outer

    @hot
    def _new_member(self, attrs: Attrs, specs: tuple[Spec, ...], sizes: Sizes) -> Op:
        example = self.example
        if example is not None and self.made >= (_INFERENCES if example.graph is None else _TRACES):
            outputs = self.rules.find(sizes)
            if outputs is not None or (outputs := self.rules.learn(sizes, self._rule)) is not None:
                op = Op(example.primitive, dict(attrs), specs, outputs)
                op.like = example
                return op
        op = self.primitive.specialized(attrs, specs)
        self.rules.note(sizes)
        self.made += 1
        return op

    def _rule(self, pattern: Pattern) -> Callable[[Sizes], tuple[Spec, ...] | None]:
        symbols, scope = iter(pattern.sizes), pattern.scope
        outputs = self.member(self.operands(symbols), symbols).outputs
        results = [Late(_spec_of, spec.dtype, spec.order, *spec.shape) if spec.scope else spec for spec in outputs]
        rule: Callable[[Sizes], tuple[Spec, ...] | None] = Formulas(scope.inputs, results, scope.guards.values()).of
        return rule


def _spec_of(dtype: DType, order: Sizes, *shape: int) -> Spec:
    return Spec(shape, dtype, order)


def _with_extents(item: Any) -> Any:
    if type(item) is Symbol:
        return extent(item)
    if isinstance(item, tuple) and type(item) is not AllSizes:
        return tuple.__new__(type(item), map(_with_extents, item))
    return item


def known_op(primitive: Primitive, attrs: Attrs, specs: tuple[Spec, ...]) -> Op:
    """`primitive.specialized`, remembered. The sizes may be symbols."""
    key = primitive, attrs, specs, dtypes.default_float()
    scope = next((spec.scope for spec in specs if spec.scope), None)
    try:
        op = (_ops if scope is None else scope.made).get(key)
    except NeedsValue:  # An attribute has a symbol, which must be the very number that a spec would have for it.
        return primitive.specialized(_with_extents(attrs), specs)
    if op is None:
        op = primitive.specialized(attrs, specs)
        if scope is None:
            _remember(key, op)
        else:
            scope.made[key] = op
    return op


@hot
def recorded_op(primitive: Primitive, attrs: Attrs, specs: tuple[Spec, ...]) -> Op:
    """`known_op` for plain sizes, with its `family` and its `sizes`."""
    default = dtypes.default_float()
    op = _ops.get((primitive, attrs, specs, default))
    if op is not None and op.family is not None:
        return op
    sizes: list[int] = []
    for spec in specs:
        sizes += spec.shape
    hollow = attrs and tuple([(name, _hollowed(item, name in _SIZED, sizes)) for name, item in attrs])
    key = primitive, hollow, tuple([spec.kind for spec in specs]), default
    family, own = _families.get(key) or _families.setdefault(key, Family(*key)), tuple(sizes)
    if op is None:
        op = family._new_member(attrs, specs, own)
        op.sizes = own
        _remember((primitive, attrs, specs, default), op)
    if family.example is None:  # A copy, so that the family and its members form no cycle.
        family.example = example = Op(op.primitive, op.attrs, op.inputs, op.outputs)
        example.graph = op.graph
    op.sizes, op.family = own, family
    return op


@hot
def _remember(key: Any, op: Op) -> None:
    global _weight
    if _weight > _MAX_WEIGHT:
        _ops.clear()
        _weight = 0
    _ops[key] = op
    if (
        op.graph is None and len(op.inputs) < _MANY
    ):  # One goes for each that comes, so the collector has nothing to count.
        # Most sizes never come again. If their ops grew old, they would set off collections of the whole heap.
        queue, room = (_cheap, _MAX_CHEAP) if (name := hash((op.name, op.sizes))) in _seen else (_new, _MAX_NEW)
        if len(_seen) > 8 * _MAX_CHEAP:
            _seen.clear()
        _seen.add(name)
        queue.append(key)
        if len(queue) > room:
            _ops.pop(queue.popleft(), None)
    else:
        _weight += len(op.inputs) + (0 if op.graph is None else op.graph.weight())


def forget() -> None:
    _ops.clear()
    _families.clear()


@hot
def sizes_of(ops: Sequence[Op]) -> Sizes:
    sizes: list[int] = []
    for op in ops:
        sizes += op.sizes
    return tuple(sizes)
