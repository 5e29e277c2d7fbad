"""The base of all primitives, and the one way in which they are applied to tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, cast

from proa._engine import release
from proa._engine.core import families
from proa._engine.core.autograd.tape import TapeNode, port
from proa._engine.core.recorder import Attrs, lock, state, synchronize
from proa._engine.core.tensor import Tensor, explain_in_caller, wrap
from proa._engine.core.tracing import trace
from proa._engine.core.trie import trie
from proa._engine.core.value import new_object
from proa._engine.ir.buffer import check_fits, memory_limit
from proa._engine.ir.dtypes import COMPLEX, FLOAT8
from proa._engine.ir.graph import Graph, Op
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec
from proa._engine.ir.symbols import mode

REGISTRY: dict[str, Primitive] = {}

_is_constant = operator.attrgetter("stop_gradient")


def _forget() -> None:
    """A composite may have been traced under the rules of another release."""
    with lock:
        synchronize("another release")
        families.forget()
        trie.clear()


release.on_change.append(_forget)


class Primitive:
    """An operation with its shape rule, NumPy reference and gradient. Tensors go by position, attributes by name.

    `gradient(grad, out, *inputs)` is written in primitives, which gives higher orders for free, and returns
    one gradient or None for each input; autograd sums away broadcast axes. With several outputs, `grad` and
    `out` are lists. It may read the elements only of what `saves_inputs` and `saves_outputs` declare.

    A primitive with an `expand` method needs no kernel, and by default is differentiated through it.
    """

    kind = "other"
    saves_inputs = False
    saves_outputs: tuple[int, ...] = ()
    has_many_outputs = False
    is_costly = False  # whether it is much more than a pass over its operands
    may_raise = False  # whether it refuses some values. It then runs at the call, where the program can catch that.
    gives_positions = False  # whether each result is a position among the elements that were reduced to it
    takes_complex = False  # whether it is written for complex numbers; `complex_ops` decides for the others
    expand: Any = None
    on_complex: ClassVar[Callable[[Op, Primitive], Op]]  # set by `complex_ops`, which is written in primitives
    on_float8: ClassVar[Callable[[Op, Primitive], Op]]  # likewise by `float8`

    def __init__(self, name: str, *, register: bool = True) -> None:
        self.name = name
        if register:
            REGISTRY[name] = self

    def infer(self, *args: Any, **attrs: Any) -> Spec | Sequence[Spec] | None:
        """Check the input specs and give the output's. None leaves the latter to `expand`."""
        return None

    def reference(self, *args: Any, **attrs: Any) -> Any:
        return NotImplemented

    def gradient(self, *args: Any, **attrs: Any) -> Any:
        if self.expand is None:
            raise NotImplementedError(f"{self.name} has no gradient.")
        return NotImplemented  # Autograd then goes through `expand`.

    def expansion(self, op: Op) -> Graph | None:
        return None if self.expand is None else trace(functools.partial(self.expand, **op.attrs), op.inputs)

    def specialize(self, attrs: Attrs, specs: tuple[Spec, ...]) -> Op:
        return families.known_op(self, attrs, specs)

    def specialized(self, attrs: Attrs, specs: tuple[Spec, ...]) -> Op:
        """A new op. Use `specialize`, which remembers them."""
        outer = mode.is_strict
        try:
            mode.is_strict = True
            return _specialize(self, attrs, specs)
        finally:
            mode.is_strict = outer

    @hot
    def __call__(self, *tensors: Tensor, **attrs: Any) -> Tensor:
        own = state.__dict__  # Each access to a thread's own state takes three searches.
        if own["policy"] is not None:
            tensors = state.policy.operands(self.name, tensors)
        parents: list[TapeNode | Tensor | None] = []
        values, tracked = [], False
        try:  # free until it fails, which checking each operand would not be
            if own["grad_enabled"]:
                for tensor in tensors:
                    values.append(tensor._value)
                    if tensor.stop_gradient:
                        parents.append(None)
                    else:
                        parents.append(tensor._node or tensor)
                        tracked = True
            else:
                for tensor in tensors:
                    values.append(tensor._value)
        except AttributeError as error:
            explain_in_caller(error)
            raise
        op, (result,) = own["recorder"].record(self, tuple(attrs.items()) if attrs else (), values)
        if not (tracked and result.spec.dtype.is_float):
            return wrap(result)
        saved = values if self.saves_inputs else []
        if self.saves_outputs:
            saved.append(result)
        node = new_object(TapeNode)
        TapeNode.__init__(node, op, parents, saved)  # in half the time of calling the class
        return wrap(result, node)

    @hot
    def many(self, *tensors: Tensor, **attrs: Any) -> list[Tensor]:
        """Apply a primitive that has several outputs."""
        if state.policy is not None:
            tensors = state.policy.operands(self.name, tensors)
        try:
            values = [tensor._value for tensor in tensors]
        except AttributeError as error:
            explain_in_caller(error)
            raise
        op, results = state.recorder.record(self, tuple(attrs.items()), values)
        if not state.grad_enabled or all(map(_is_constant, tensors)):
            return [wrap(result) for result in results]
        parents = [None if tensor.stop_gradient else tensor._node or tensor for tensor in tensors]
        saved = (values if self.saves_inputs else []) + [results[index] for index in self.saved_outputs(op)]
        node = TapeNode(op, parents, saved)
        return [wrap(result, port(node, i) if result.spec.dtype.is_float else None) for i, result in enumerate(results)]

    def saved_outputs(self, op: Op) -> Sequence[int]:
        return self.saves_outputs

    def __repr__(self) -> str:
        return self.name


def _specialize(primitive: Primitive, attrs: Attrs, specs: tuple[Spec, ...]) -> Op:
    op = Op(primitive, dict(attrs), specs, ())
    gives_complex = op.attrs.get("dtype") in COMPLEX and primitive.expand is None
    if not primitive.takes_complex and (gives_complex or any(spec.dtype.is_complex for spec in specs)):
        op = Primitive.on_complex(op, primitive)
        primitive = cast(Primitive, op.primitive)
    elif op.attrs.get("dtype") in FLOAT8 or any(spec.dtype.is_float8 for spec in specs):
        op = Primitive.on_float8(op, primitive)
        primitive = cast(Primitive, op.primitive)
    outputs = primitive.infer(*specs, **op.attrs)
    if outputs is None:
        graph = op.expansion()
        assert graph is not None
        outputs = [var.spec for var in graph.outputs]
    op.outputs = (outputs,) if isinstance(outputs, Spec) else tuple(outputs)
    if (
        primitive.kind not in ("view", "call") and primitive.name != "cast"
    ):  # A cast is seldom stored, and never much larger.
        for spec in op.outputs:
            if spec.nbytes > memory_limit():
                check_fits(spec.nbytes, f"{primitive.name}: a result of {spec}")
    return op


class Composite(Primitive):
    """A function of tensors that records as one op and, even at first sight, runs as fused kernels."""

    saves_inputs = True

    def __init__(self, function: Callable[..., Any], *, has_many_outputs: bool = False) -> None:
        super().__init__(function.__name__.lstrip("_"), register=False)
        self.expand, self.has_many_outputs = function, has_many_outputs


def composite(function: Callable[..., Tensor]) -> Composite:
    """Decorate a pure function of tensors (by position) and hashable attributes (by name).

    Its body runs once for each set of specs and attributes, so checks placed in it are free afterwards.
    A number that may change from step to step must arrive as a tensor, see `scalar`.
    """
    return Composite(function)


def composite_many(function: Callable[..., Sequence[Tensor]]) -> Composite:
    """`composite` for a function with several results; apply it with `.many`."""
    return Composite(function, has_many_outputs=True)


class Call(Primitive):
    """A pure function that records as one op, outside autograd: a backward pass or an optimizer step."""

    kind = "call"
    takes_complex = True

    def __init__(self, name: str, function: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__(name, register=False)
        self.expand = function
