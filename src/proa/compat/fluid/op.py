"""Single operators that run on the entries of a scope."""

from __future__ import annotations

from typing import Any

from proa._engine.core.autograd.tape import grad_mode
from proa._lib.mode import eagerly
from proa._lib.programs.scope import Scope
from proa._lib.trees import listed
from proa.compat.fluid import _operators

__all__ = ["Operator"]


class Operator:
    """An operator of `type`. The keywords are its attributes, and its slots with the names of entries."""

    def __init__(self, type: str, **arguments: Any) -> None:
        if type not in _operators.rules():
            raise NotImplementedError(f"The operator {type!r} is not supported.")
        self._type, self._arguments = type, arguments

    def type(self) -> str:
        """The operator's type."""
        return self._type

    def run(self, scope: Scope, place: Any) -> None:
        """Read the inputs from `scope`, and store the outputs there."""
        rule, attrs = _operators.rules()[self._type], dict(self._arguments)
        slots = {name: listed(attrs.pop(name)) for name in self._arguments if name[0].isupper() or name in rule.lists}
        with eagerly(), grad_mode(False):
            inputs = {slot: list(map(scope._read, names)) for slot, names in slots.items() if slot in rule.names}
            for slot, results in _operators.translate(self._type, inputs, attrs).items():
                for name, result in zip(slots.get(slot, ()), results):
                    scope._store(name, result)
