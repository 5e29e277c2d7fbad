"""Layers that hold other layers or parameters."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from proa._lib.layers.layer import Layer
from proa._lib.layers.members import Members
from proa._lib.spellings import also


class _Container(Layer):
    _table = "_sub_layers"

    @property
    def _members(self) -> Members:
        return getattr(self, self._table)

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())


class _List(_Container):
    def _key(self, index: Any) -> str:
        if isinstance(index, str):
            if index not in self._members:
                raise KeyError(f"{type(self).__name__} has no member {index!r}.")
            return index
        position, size = operator.index(index), len(self)
        if not -size <= position < size:
            raise IndexError(f"{type(self).__name__}: index {position} is out of range [{-size}, {size}).")
        return list(self._members)[position]

    def _renumber(self, members: list[tuple[str, Any]]) -> None:
        """Members keep names of their own, and the numbered ones follow their new positions."""
        self._members.clear()
        for position, (name, member) in enumerate(members):
            self._register(self._table, str(position) if name.isdigit() else name, member)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._of(list(self._members.values())[index])
        return self._members[self._key(index)]

    def _of(self, members: list[Any]) -> Any:
        raise NotImplementedError

    def __setitem__(self, index: Any, member: Any) -> None:
        self._register(self._table, index if isinstance(index, str) else self._key(index), member)

    def __delitem__(self, index: Any) -> None:
        gone = list(self._members)[index] if isinstance(index, slice) else [self._key(index)]
        self._renumber([(name, member) for name, member in self._members.items() if name not in gone])

    @also(sublayer="member", module="member", parameter="member")
    def append(self, member: Any) -> Self:
        """Add one member at the end."""
        number = len(self)
        while str(number) in self._members:
            number += 1
        self._register(self._table, str(number), member)
        return self

    @also(sublayers="members", modules="members", parameters="members", sequential="members")
    def extend(self, members: Iterable[Any]) -> Self:
        """Add several members at the end."""
        for member in list(members):
            self.append(member)
        return self

    @also(sublayer="member", module="member", parameter="member")
    def insert(self, index: int, member: Any) -> Self:
        """Add a member before position `index`."""
        if not -len(self) <= index <= len(self):
            raise IndexError(f"{type(self).__name__}.insert: index {index} is out of range for {len(self)} members.")
        *members, new = self.append(member)._members.items()
        members.insert(index, new)
        self._renumber(members)
        return self

    def pop(self, key: Any) -> Any:
        """Remove the member at an index, or those of a slice, and return that."""
        member = self[key]
        del self[key]
        return member

    __iadd__ = extend


class Sequential(_List):
    """Calls its layers in order. Give layers, (name, layer) pairs, or one dict of them."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for layer in layers:
            if not isinstance(layer, tuple | list):
                self.append(layer)
            elif len(layer) == 2 and isinstance(layer[0], str):
                self.add_sublayer(*layer)
            else:
                raise TypeError("Sequential: expected layers or (name, layer) pairs. Unpack a list: Sequential(*list).")

    def _of(self, members: list[Any]) -> Sequential:
        return Sequential(*members)

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class LayerList(_List):
    """A list whose layers are registered."""

    @also(modules="sublayers")
    def __init__(self, sublayers: Iterable[Layer | None] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def _of(self, members: list[Any]) -> LayerList:
        return LayerList(members)


class ParameterList(_List):
    """A list whose parameters are registered."""

    _table = "_parameters"

    def __init__(self, parameters: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if parameters is None else parameters)

    def _of(self, members: list[Any]) -> ParameterList:
        return ParameterList(members)


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._register(self._table, key, member)

    def __delitem__(self, key: str) -> None:
        del self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def keys(self) -> Iterable[str]:
        """The names, in the order they were added."""
        return self._members.keys()

    def values(self) -> Iterable[Any]:
        """The members."""
        return self._members.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """(name, member) pairs."""
        return self._members.items()

    def pop(self, key: str) -> Any:
        """Remove a member and return it."""
        return self._members.pop(key)

    def clear(self) -> None:
        """Remove every member."""
        self._members.clear()

    @also(sublayers="members", modules="members", parameters="members", sequential="members")
    def update(self, members: Any) -> None:
        """Add or replace members, from a mapping or (name, member) pairs."""
        for key, member in dict(members).items():
            self[key] = member


class LayerDict(_Dict):
    """A dict whose layers are registered."""

    @also(modules="sublayers")
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(sublayers or ())


class ParameterDict(_Dict):
    """A dict whose parameters are registered."""

    _table = "_parameters"

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())
