"""Mixed precision: a policy for each thread, which casts the operands of ops as they are applied.

Casts are ordinary ops on the tape, so gradients come back in each tensor's own dtype. No policy is in force
while a function is traced, nor in a backward pass or an optimizer step.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from proa._engine.core.autocast_ops import FULL, FULL_AT_O1, LOW, OPS, Entry
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor
from proa._engine.ir.dtypes import DType, bfloat16, float16, float32

Function = TypeVar("Function", bound=Callable[..., Any])

_CASTABLE = frozenset([float16, bfloat16, float32])


@dataclass(frozen=True)
class Policy:
    """The settings of one `auto_cast`. `white` and `black` hold Paddle's names for ops."""

    level: str
    dtype: DType
    white: frozenset[str] = frozenset()
    black: frozenset[str] = frozenset()
    use_promote: bool = True

    def _target(self, entry: Entry) -> DType | None:
        """The dtype that an op works in, or None where its operands decide."""
        if entry.names & self.black:
            return float32
        if entry.names & self.white or entry.default == LOW:
            return self.dtype
        if self.level == "OD" or entry.default == FULL or (self.level, entry.default) == ("O1", FULL_AT_O1):
            return float32
        return self.dtype if self.level == "O2" and not self.use_promote else None

    @functools.cached_property
    def _rules(self) -> dict[str, tuple[DType | None, int]]:
        return {name: (self._target(entry), entry.operands) for name, entry in OPS.items()}

    def operands(self, name: str, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        """The operands of the op `name`, cast. float64, integers and what is not a tensor stay as they are."""
        if name not in self._rules:
            return operands
        target, count = self._rules[name]
        if target is None and count == 1:
            return operands
        found = {x._value.spec.dtype for x in operands[:count] if isinstance(x, Tensor)} & _CASTABLE
        if len(found) < 2 and (target is None or target in found):
            return operands
        cast = [
            astype(x, target or float32) if isinstance(x, Tensor) and x._value.spec.dtype in found else x
            for x in operands[:count]
        ]
        return (*cast, *operands[count:])


def current_policy() -> Policy | None:
    """This thread's policy. It never changes, so it can be kept, compared and entered again with `casting`."""
    policy: Policy | None = state.policy
    return policy


def as_one_op(name: str) -> Callable[[Function], Function]:
    """Decorate a function that is no single primitive, so that its positional arguments are cast as the op `name`."""

    def decorate(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            policy = state.policy
            if policy is None:
                return function(*args, **kwargs)
            with casting(None):
                return function(*policy.operands(name, args), **kwargs)

        vars(call)["op_name"] = name
        return functools.wraps(function)(call)

    return decorate


class casting:
    """A context in which `policy` casts this thread's ops, or with None nothing does."""

    def __init__(self, policy: Policy | None) -> None:
        self.policy = policy

    def __enter__(self) -> None:
        self.outer, state.policy = state.policy, self.policy

    def __exit__(self, *error: object) -> None:
        state.policy = self.outer
