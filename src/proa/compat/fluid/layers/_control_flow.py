"""Loops and branches whose blocks work by writing to the variables around them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from proa._engine.core.primitives.elementwise import where
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, wrap
from proa._lib.programs import record
from proa._lib.programs.control import _predicate, case, cond, switch_case, while_loop
from proa._lib.programs.program import Block
from proa._lib.programs.structured import Structured, become
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call, inside, new_block
from proa.static import py_func

__all__ = ["While", "Switch", "cond", "while_loop", "case", "switch_case", "Print", "py_func"]

Body = Callable[[], Any]


def _repeat(condition: Tensor, body: Body) -> None:
    while condition:
        body()


class While:
    """Runs the calls made in `block()` for as long as `cond`, which they must write to, is true."""

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        record.check_static("While")
        self.cond_var = _predicate("While", cond)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """The body of the loop."""
        with inside(new_block()) as body:
            yield
        append_call("while", _repeat, (self.cond_var, body))


def _first_true(conditions: list[Tensor], bodies: list[Body]) -> None:
    chosen = next((index for index, condition in enumerate(conditions) if condition), len(conditions))
    if chosen < len(bodies):
        bodies[chosen]()


def _selected(conditions: list[Tensor], bodies: list[Body], targets: list[Tensor]) -> None:
    """`_first_true` without reading a condition, which would end the plan: every body runs, and one is kept."""
    if len(bodies) == len(conditions) and any(isinstance(target, Structured) for target in targets):
        return _first_true(conditions, bodies)
    first = [None if isinstance(target, Structured) else target._value for target in targets]
    outcomes = []
    for body in [*bodies, lambda: None][: len(conditions) + 1]:
        for target, value in zip(targets, first):
            if value is not None:
                target._value = value
        body()
        outcomes.append([wrap(target._value) for target in targets])
    results = outcomes.pop()
    for condition, outcome in reversed(list(zip(conditions, outcomes))):
        results = [where(reshaped(condition, ()), new, other) for new, other in zip(outcome, results)]
    for target, value, result in zip(targets, first, results):
        if value is None:
            become(target, result)
        else:
            target._value = result._value


def _is_trivial(block: Block) -> bool:
    """Whether running it needlessly is harmless and cheap: it works on single floats that need no gradient."""
    return all(
        not (op.has_effect or op.blocks or op.draws)
        and all(v.size == 1 and v.stop_gradient and not v._is_array for v in (*op.inputs, *op.outputs))
        and all(v.dtype.is_float for v in op.outputs)
        for op in block.ops
    )


class Switch:
    """In a `with`, runs the first `case` whose condition is true, or else `default`."""

    def __init__(self, name: str | None = None) -> None:
        record.check_static("Switch")
        self._conditions: list[Variable] = []
        self._bodies: list[Block] = []
        self._is_open = False

    def __enter__(self) -> Switch:
        self._is_open = True
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        self._is_open = False
        if kind is not None:
            return
        op = append_call("switch", _first_true, (self._conditions, self._bodies))
        written = [{v for inner in body.ops for v in inner.writes} for body in self._bodies]
        is_whole = all(v.persistable or all(v in own for own in written) for v in op.writes)
        if is_whole and all(map(_is_trivial, self._bodies)):
            op.function, op.args = _selected, (*op.args, list(op.writes))

    def case(self, condition: Variable) -> contextlib.AbstractContextManager[Any]:
        """The calls to run if `condition` is the first that is true."""
        body = self._body()
        self._conditions.append(_predicate("Switch.case", condition))
        return body

    def default(self) -> contextlib.AbstractContextManager[Any]:
        """The calls to run if no condition is true."""
        return self._body()

    def _body(self) -> contextlib.AbstractContextManager[Any]:
        if not self._is_open or len(self._bodies) > len(self._conditions):
            raise ValueError("Switch: cases come inside `with Switch() as switch`, and before the default.")
        self._bodies.append(new_block())
        return inside(self._bodies[-1])


def Print(
    input: Variable, first_n: int = -1, message: str | None = None, summarize: int = 20, print_tensor_name: bool = True,
    print_tensor_type: bool = True, print_tensor_shape: bool = True, print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Variable:  # fmt: skip
    """Have each run, or the `first_n`, print `message` and `summarize` elements of `input`, which is returned."""
    shown = print_tensor_name, print_tensor_type, print_tensor_shape, False, print_tensor_lod
    return record.Print(input, first_n, message, summarize, *shown, print_phase)
