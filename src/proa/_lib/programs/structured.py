"""Values of a run that are more than one array, and writes that replace a variable's whole value."""

from __future__ import annotations

from typing import Any, NoReturn

from proa._engine.core.tensor import Tensor
from proa._engine.core.value import new_object
from proa._engine.core.views import alias


class Structured(Tensor):
    """A batch of sequences, or a list of tensors. A fetch gives what `numpy` returns."""

    def _mapped(self, function: Any) -> Structured:
        """The same structure around `function` of each tensor in it."""
        raise NotImplementedError


class Unset(Structured):
    """What a variable holds before the first write to it."""

    def __init__(self, name: str) -> None:
        self._label = name

    @property
    def _value(self) -> NoReturn:  # type: ignore[override]
        raise RuntimeError(f"{self._label} is read, but nothing has been written to it in this run.")

    def _mapped(self, function: Any) -> Structured:
        return Unset(self._label)


class TensorList(Structured):
    """The value of a tensor array."""

    def __init__(self, items: Any = ()) -> None:
        self.items: list[Tensor] = list(items)

    @property
    def _value(self) -> NoReturn:  # type: ignore[override]
        raise TypeError("Expected a tensor, got a tensor array. Take an entry with array_read.")

    def _mapped(self, function: Any) -> Structured:
        return TensorList(
            item._mapped(function) if isinstance(item, Structured) else function(item) for item in self.items
        )

    def numpy(self, set_to_1d: bool = False) -> Any:
        return [item.numpy() for item in self.items]


def carried(tensor: Tensor) -> Tensor:
    """Another handle on the same value, structure and gradient path."""
    return tensor._mapped(alias) if isinstance(tensor, Structured) else alias(tensor)


def _detached(tensor: Tensor) -> Tensor:
    result = new_object(Tensor)
    result._value = tensor._value
    return result


def kept(tensor: Tensor) -> Any:
    """What a run returns for `tensor`, without its tape: a value, or a structure of them."""
    return tensor._mapped(_detached) if isinstance(tensor, Structured) else tensor._value


def become(target: Tensor, source: Tensor) -> None:
    """Make `target` another handle on `source`. The blocks of a program see the same object, and so the write."""
    fresh = carried(source)
    target.__class__, target.__dict__ = type(fresh), fresh.__dict__
