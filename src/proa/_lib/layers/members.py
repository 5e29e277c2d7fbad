"""The tables in which a layer keeps its parameters, buffers, sublayers and hooks."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from proa._lib.layers.conveniences import Conveniences


class Members(OrderedDict[str, Any]):
    """Named members that are mirrored in their layer's `__dict__`, so that reading one runs no Python.

    Programs also edit `layer._sub_layers` directly, which is why the table does the mirroring.
    """

    def __init__(self, owner: Any, members: Any = ()) -> None:
        super().__init__()
        self.owner = weakref.ref(owner)  # With no cycle, a dropped model frees its memory at once.
        self.update(members)

    def _mirror(self, name: Any) -> dict[str, Any]:
        owner = self.owner()
        # A member called "train" or "training" must not hide the layer's own.
        if owner is None or not isinstance(name, str) or name == "training":
            return {}
        return {} if callable(getattr(type(owner), name, 0)) and name not in vars(Conveniences) else vars(owner)

    def __setitem__(self, name: str, member: Any) -> None:
        super().__setitem__(name, member)
        self._mirror(name)[name] = member

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._mirror(name).pop(name, None)

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._mirror(name).pop(name, None)
        return super().pop(name, *default)

    def popitem(self, last: bool = True) -> tuple[str, Any]:
        name, member = super().popitem(last)
        self._mirror(name).pop(name, None)
        return name, member

    def clear(self) -> None:
        while self:
            self.popitem()

    def copy(self) -> Any:
        return OrderedDict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter(self.items())


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


_hook_numbers = itertools.count()


class HookRemoveHelper:
    """What registering a hook returns."""

    def __init__(self, hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool = False) -> None:
        if not callable(hook.function):
            raise TypeError(f"A hook must be callable, got {hook.function!r}.")
        self._hooks = hooks
        self._hook_id = next(number for number in _hook_numbers if number not in hooks)  # some may be unpickled
        hooks[self._hook_id] = hook
        hooks.move_to_end(self._hook_id, last=not prepend)

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._hook_id, None)


TABLES = ("_parameters", "_buffers", "_sub_layers")
