"""Tensors that share their elements: views, tied weights and those behind a NumPy array.

They have one `Storage`, which holds the value of the whole. A write goes there, and takes the `_value` from the others.
Each derives its own again when next asked, so a write costs the same however many views there are.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, cast

from proa._engine.core import paths
from proa._engine.core.autocast import casting
from proa._engine.core.autograd.tape import TapeNode, grad_mode
from proa._engine.core.mirrors import Mirror
from proa._engine.core.paths import Path
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.recorder import Recorder, lock, wholly
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._engine.ir.hot import hot


class _Derived:
    """Stands in for the `_value` that a write has taken from a tensor."""

    def __get__(self, tensor: Tensor | None, kind: type | None = None) -> Any:
        if tensor is None:
            return self
        if tensor._link is None:
            raise AttributeError("This tensor has no value yet.", name="_value", obj=tensor)
        return tensor._link.value_of(tensor)


def _take_value(tensor: Tensor) -> None:
    if "_value" not in _OF_TENSORS:  # Not before it is needed, since it makes every read of `_value` slower.
        Tensor._value = cast(Value, _Derived())
    vars(tensor).pop("_value", None)


_OF_TENSORS = vars(Tensor)


class Storage:
    mirrors: Mapping[Path | None, Mirror] = {}  # While there are any, no member keeps a `_value`.
    _outdated = 0  # how many of the members, counted from the first, have lost theirs
    _derived: list[weakref.ref[Tensor]] | None = None  # those of them that have one again
    _room = 8  # for members, until the dead ones are dropped

    @hot
    def __init__(self, value: Value) -> None:
        self._value = value
        self.members: list[weakref.ref[Tensor]] = []

    @hot
    def add(self, tensor: Tensor, link: Link) -> Tensor:
        tensor._link = link
        if len(self.members) > self._room:
            old, new = (self._alive(refs) for refs in (self.members[: self._outdated], self.members[self._outdated :]))
            self.members, self._outdated, self._room = old + new, len(old), 2 * len(old + new) + 8
        self.members.append(weakref.ref(tensor))
        if self.mirrors:
            _take_value(tensor)
        return tensor

    @staticmethod
    def _alive(refs: list[weakref.ref[Tensor]]) -> list[weakref.ref[Tensor]]:
        return [ref for ref in refs if ref() is not None]

    def tensors(self, refs: list[weakref.ref[Tensor]] | None = None) -> list[Tensor]:
        found = []
        for ref in self.members if refs is None else refs:
            if (tensor := ref()) is not None and tensor._link is not None and tensor._link.storage is self:
                found.append(tensor)
        return found

    def _outdate(self) -> None:
        for tensor in self.tensors(self.members[self._outdated :] + (self._derived or [])):
            _take_value(tensor)
        self._outdated, self._derived = len(self.members), None

    def keep(self, tensor: Tensor, value: Value) -> None:
        """Let a member have the value that it has derived, until the next write."""
        if not self.mirrors:
            if self._derived is None:
                self._derived = []
            self._derived.append(weakref.ref(tensor))
            tensor._value = value

    def mirror(self, path: Path | None, mirror: Mirror) -> Mirror:
        self.mirrors = {**self.mirrors, path: mirror}
        self._outdate()
        return mirror

    def _drop_abandoned(self) -> None:
        self.mirrors = {path: mirror for path, mirror in self.mirrors.items() if not mirror.is_abandoned()}

    def put(self, value: Value, source: Mirror | None = None) -> None:
        """Give the whole another value of the same spec."""
        with lock:
            if type(value.data) is Recorder:
                value.data.remember(self, Storage.put, self._value, self)
            wholly(self._put, value)
            if self.mirrors and source is None:
                self._drop_abandoned()
            for path, mirror in self.mirrors.items():
                if mirror is not source:
                    mirror.show(self.part(path)._value)

    def _put(self, value: Value) -> None:
        self._value = value
        self._outdate()

    def part(self, path: Path | None) -> Tensor:
        with grad_mode(False), casting(None):
            return paths.derived(wrap(self._value), path)

    def with_part(self, whole: Value, path: Path | None, part: Value) -> Value:
        if path is None and part.spec is whole.spec:
            return part
        with grad_mode(False), casting(None):
            # A parameter keeps its layout, whatever is loaded into it.
            return conform(paths.with_part(wrap(whole), path, wrap(part)), whole.spec)._value

    def pull(self) -> None:
        """Take over what the program has written to the arrays."""
        for path, mirror in self.mirrors.items():
            if (new := mirror.changed()) is not None:
                self.put(self.with_part(self._value, path, new), mirror)
                mirror.value = new
        self._drop_abandoned()


class Link:
    """A tensor's place in a storage.

    If it is a view that was made on the tape, gradients flow from it to its `anchor`, which `inner` leads from.
    """

    anchor: Tensor | None = None
    above: Link | None = None  # the anchor's, for as long as that shares this storage
    inner: Path | None = None
    seen = -1  # the number of the anchor's node when this view took its own

    @hot
    def __init__(self, storage: Storage, path: Path | None, tensor: Tensor) -> None:
        self.storage, self.path, self.spec = storage, path, tensor._value.spec

    @hot
    def follow(self, base: Tensor, above: Link) -> Path | None:
        """Have gradients flow as they do from `base`, whose link is `above`, and give the way from the anchor there."""
        anchor, inner = above.anchor, above.inner
        if anchor is None or anchor._link is not above.above or (base._node is None and not base.stop_gradient):
            anchor, inner = base, None
        self.anchor, self.above, self.inner, self.seen = anchor, anchor._link, inner, node_number(anchor)
        return inner

    def tracked_base(self) -> Tensor | None:
        return self.anchor if self.anchor is not None and self.anchor._link is self.above else None

    def value_of(self, tensor: Tensor) -> Value:
        """The present `_value` of a member that has none."""
        with lock:
            storage, anchor = self.storage, self.tracked_base()
            if storage.mirrors:
                storage.pull()
            if anchor is not None and anchor._value and (number := node_number(anchor)) != self.seen:
                with grad_mode(True), casting(None):
                    result = conform(paths.derived(anchor, self.inner), self.spec)
                take_node(tensor, result)
                value, self.seen = result._value, number
            elif self.path is None and self.spec is storage._value.spec:
                value = storage._value
            else:
                with grad_mode(False):
                    value = conform(storage.part(self.path), self.spec)._value
            if type(value.data) is Recorder and value is not storage._value:  # If that fails, it derives again.
                value.data.remember(storage, Storage.put, storage._value, storage)
            storage.keep(tensor, value)
            return value


@hot
def link_of(tensor: Tensor) -> Link:
    """The tensor's link, which is new if it has shared nothing so far."""
    link: Link | None = tensor._link
    if link is None:
        value = tensor._value
        storage = Storage(value)
        if type(value.data) is Recorder and (history := value.data.journal.history_of(tensor)):
            value.data.journal.note(storage, Storage.put, history)
        storage.add(tensor, link := Link(storage, None, tensor))
    return link


def node_number(tensor: Tensor) -> int:
    node: Any = tensor._node
    return -1 if node is None else node.number


def take_node(tensor: Tensor, result: Tensor) -> None:
    """Put `tensor` where `result` is on the tape."""
    if result is tensor:
        return
    if not result.stop_gradient:
        tensor._node = result._node or TapeNode(None, (result,), ())
        tensor.stop_gradient = False
    elif tensor._node is not None:
        tensor._node = TapeNode(None, (None,), ())  # overwritten by a constant: the gradient ends here
