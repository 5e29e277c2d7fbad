"""The state that a call can move, kept so that it can be put back.

That is every tensor within the call's reach, every variable, attribute or entry that holds a tensor or a layer, and
all attributes of layers. Other Python objects are searched only under the names that the code mentions.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from proa._engine.core import views
from proa._engine.core.tensor import Tensor, wrap
from proa._lib.layers.layer import Layer
from proa._lib.parameters import Parameter

_ABSENT = object()
_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_LIBRARIES = sys.stdlib_module_names | {"proa", "numpy"}  # whose globals and classes hold no state of a model
_LONGEST = 10_000  # A longer list or dict is data, and searching it would slow each step.


@functools.lru_cache(1024)
def _names(code: CodeType) -> frozenset[str]:
    """Those of globals and attributes, and the strings that `getattr` may be given."""
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return frozenset(code.co_names).union([text for text in code.co_consts if isinstance(text, str)], *inner)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


class _Reach:
    """What a call with `roots` can get at."""

    def __init__(self, roots: Any) -> None:
        self.found: dict[int, Any] = {}
        self.names = {"__call__", "__getitem__", "forward"}
        self.namespaces: dict[int, tuple[Any, Mapping[str, Any]]] = {}  # each after the dict or class to write to
        waiting = [roots]
        while waiting:
            for item in waiting:
                if type(item) not in _ATOMS and id(item) not in self.found:
                    self.found[id(item)] = item
                    waiting += self._parts(item)
            named = (space[name] for _, space in self.namespaces.values() for name in self.names.intersection(space))
            waiting = [item for item in named if type(item) not in _ATOMS and id(item) not in self.found]

    def _parts(self, item: Any) -> list[Any]:
        if isinstance(item, Tensor):
            return []
        if isinstance(item, Layer):
            return [type(item), *vars(item).values()]
        if isinstance(item, list | tuple | dict | set | frozenset | deque):
            return [] if len(item) > _LONGEST else list(item.values() if isinstance(item, dict) else item)
        if isinstance(item, CellType):
            return [_contents(item)]
        if isinstance(item, FunctionType):
            if not _is_library(item.__globals__.get("__name__")):
                self.names |= _names(item.__code__)
                self.namespaces[id(item.__globals__)] = item.__globals__, item.__globals__
            return [item.__closure__, item.__defaults__, item.__kwdefaults__]
        if isinstance(item, MethodType):
            return [item.__self__, item.__func__]
        if isinstance(item, functools.partial):
            return [item.func, item.args, item.keywords]
        if isinstance(item, staticmethod | classmethod | property):
            return [item.fget if isinstance(item, property) else item.__func__]
        if isinstance(item, type):
            if _is_library(item.__module__):
                return []
            self.namespaces[id(item)] = item, vars(item)
            return list(item.__bases__)
        if isinstance(item, ModuleType) and _is_library(item.__name__):
            return []
        if isinstance(space := getattr(item, "__dict__", None), dict):
            self.namespaces[id(space)] = space, space
            if callable(item):  # It may be a library's, such as a hook or a `to_static` function.
                return [type(item), *space.values()]
        return [type(item)]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _entries(holder: Any, names: set[str] | None) -> dict[Any, Any]:
    if isinstance(holder, CellType):
        return {0: _contents(holder)}
    if isinstance(holder, list | deque):
        return dict(enumerate(holder))
    space = vars(holder) if isinstance(holder, Layer | type) else holder
    return dict(space) if names is None else {name: space[name] for name in names.intersection(space)}


def _is_state(item: Any) -> bool:
    return isinstance(item, Tensor | Layer) or (type(item) is tuple and any(map(_is_state, item)))


def _put_back(holder: Any, old: dict[Any, Any], keys: list[Any]) -> None:
    if isinstance(holder, list | deque):
        holder.clear()
        holder.extend(old.values())
        return
    for key in keys:
        item, space = old.get(key, _ABSENT), vars(holder) if isinstance(holder, Layer) else holder
        if isinstance(holder, CellType | type):
            name = "cell_contents" if isinstance(holder, CellType) else key
            delattr(holder, name) if item is _ABSENT else setattr(holder, name, item)
        elif item is _ABSENT:
            del space[key]
        else:
            space[key] = item


class Snapshot:
    """What some tensors and holders have in them now. Each holder comes with the names that matter, or None."""

    def __init__(self, tensors: list[Tensor], holders: list[tuple[Any, set[str] | None]]) -> None:
        self.tensors = {tensor: (tensor._value, tensor._node, tensor.stop_gradient) for tensor in tensors}
        self.holders = [(holder, names, _entries(holder, names)) for holder, names in holders]

    @classmethod
    def of(cls, *roots: Any) -> Snapshot:
        """Of all that these functions and arguments reach."""
        reach = _Reach(roots)
        holders: list[tuple[Any, Any]] = [(holder, reach.names) for holder, _ in reach.namespaces.values()]
        for item in reach.found.values():
            if isinstance(item, Layer | CellType) or (isinstance(item, list | dict | deque) and len(item) <= _LONGEST):
                holders.append((item, None))
        tensors = [item for item in reach.found.values() if isinstance(item, Tensor)]
        return cls([tensor for tensor in tensors if tensor._link is not None or "_value" in vars(tensor)], holders)

    def _changes(self) -> Iterator[tuple[Any, dict[Any, Any], dict[Any, Any]]]:
        """Each holder, what it had, and its entries that differ now."""
        for holder, names, old in self.holders:
            new = _entries(holder, names)
            changed = {
                key: now
                for key in old | new
                if (now := new.get(key, _ABSENT)) is not old.get(key, _ABSENT)
                and (isinstance(holder, Layer) or _is_state(now) or _is_state(old.get(key)))
            }
            if changed:
                yield holder, old, changed

    def has_new_weights(self) -> bool:
        """Whether a layer or a parameter has been made and kept since."""
        kept = [item for *_, changed in self._changes() for item in changed.values()]
        return any(isinstance(item, Layer | Parameter) and not self._has(item) for item in kept)

    def _has(self, item: Any) -> bool:
        return item in self.tensors if isinstance(item, Tensor) else any(item is held[0] for held in self.holders)

    def keep_tape_of(self, edges: Collection[Any]) -> None:
        """Hold all other tensors by value alone. One kept from the last step would keep that step's snapshot alive."""
        others = [tensor for tensor, (_, node, _) in self.tensors.items() if node is not None and node not in edges]
        twins = {id(tensor): wrap(self.tensors.pop(tensor)[0]) for tensor in others}
        for *_, old in self.holders if twins else ():
            old.update({key: twins[id(item)] for key, item in old.items() if id(item) in twins})

    def _restore(self) -> None:
        for holder, old, changed in self._changes():
            _put_back(holder, old, list(changed))
        for tensor, (value, node, stops) in self.tensors.items():
            if tensor._value is not value:
                views.write(tensor, value)
            if tensor._node is not node or tensor.stop_gradient != stops:
                tensor._node, tensor.stop_gradient = node, stops

    @contextlib.contextmanager
    def revisited(self) -> Iterator[None]:
        """In this block the state is as it was. Nothing that the block does to it lasts."""
        present = Snapshot(list(self.tensors), [(holder, names) for holder, names, _ in self.holders])
        try:
            self._restore()
            yield
        finally:
            present._restore()
