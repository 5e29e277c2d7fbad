"""Views, ties and in-place writes."""

from __future__ import annotations

from collections.abc import Sequence
from sys import getrefcount

import numpy as np

from proa._engine.core import old_rules, paths
from proa._engine.core.autocast import casting
from proa._engine.core.autograd.tape import TapeNode, grad_mode
from proa._engine.core.mirrors import Mirror
from proa._engine.core.paths import Derive, Path, PutBack, Restride
from proa._engine.core.primitives.elementwise import conform, where
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.recorder import Recorder, lock, state, wholly
from proa._engine.core.sharing import Link, Storage, link_of, take_node
from proa._engine.core.tensor import Tensor, from_array, read, wrap
from proa._engine.core.value import Value
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape

has_strides = True  # Without FLAGS_use_stride_kernel, only a reshape shares its elements.


@hot
def view(
    base: Tensor, derive: Derive, put_back: PutBack, restride: Restride | None = None, result: Tensor | None = None
) -> Tensor:
    """`derive(base)`, as a tensor that shares later writes with `base`. The caller may have that `result` already."""
    if result is None:
        result = derive(base)
    if result is base:
        result = alias(base)
    if restride is not None and not has_strides:
        return result
    above = base._link or link_of(base)
    link = Link(above.storage, None, result)
    link.path = path = Path(above.path, derive, put_back, restride, link.spec)
    if state.grad_enabled:
        inner = link.follow(base, above)
        link.inner = path if inner is above.path else Path(inner, derive, put_back, None, link.spec)
    return above.storage.add(result, link)


def reshaped_view(base: Tensor, shape: Shape) -> Tensor:
    """`base` in `shape`: a view where strides could express it, and otherwise a copy."""
    if is_view(base) and paths.strides_in(base._value.spec.shape, strides_of(base), shape) is None:
        return reshaped(base, shape)
    return view(base, lambda x: reshaped(x, shape), _in_shape_of)


def _in_shape_of(base: Tensor, part: Tensor) -> Tensor:
    return reshaped(part, base._value.spec.shape)


@hot
def is_view(tensor: Tensor) -> bool:
    return tensor._link is not None and tensor._link.path is not None


def strides_of(tensor: Tensor) -> Shape:
    """The strides that `tensor` would have if all but views were row-major. They decide what shares writes."""
    link = tensor._link
    if link is None:
        return paths.strides_of(tensor._value.spec, None)
    return paths.strides_of(link.storage._value.spec, link.path)


def is_contiguous(tensor: Tensor) -> bool:
    """False for a view that skips or reorders elements of its base."""
    if not is_view(tensor) or (spec := tensor._value.spec).size < 2:
        return True
    return paths.strides_in(spec.shape, strides_of(tensor), (spec.size,)) == (1,)


def alias(tensor: Tensor) -> Tensor:
    """Another handle on the same value and gradient path, which shares no later writes."""
    if tensor.stop_gradient or not state.grad_enabled:
        return wrap(tensor._value)
    return wrap(tensor._value, TapeNode(None, (tensor._node or tensor,), ()))


def detach(base: Tensor) -> Tensor:
    """A view that gradients do not flow through. It does not keep the tape of `base` alive."""
    result, above = wrap(base._value), base._link or link_of(base)
    return above.storage.add(result, Link(above.storage, above.path, result))


def twin(base: Tensor) -> Tensor:
    """`detach`, but gradients flow through it."""
    result, above = alias(base), base._link or link_of(base)
    link = Link(above.storage, above.path, result)
    if state.grad_enabled:
        link.follow(base, above)
    return above.storage.add(result, link)


def base_of(tensor: Tensor) -> Tensor:
    """The tensor that the gradient of a view flows to; any other is its own."""
    anchor = None if tensor._link is None else tensor._link.tracked_base()
    return tensor if anchor is None else anchor


def whole_of(tensor: Tensor) -> Tensor:
    """All the elements of which `tensor` shows some. They are on the tape only if the view was made from them."""
    if not is_view(base := base_of(tensor)):
        return base
    storage = base._link.storage
    storage.pull()
    return storage.add(whole := wrap(storage._value), Link(storage, None, whole))


def tie(tensor: Tensor, source: Tensor) -> None:
    """Have `tensor` share the elements of `source` from now on, and keep its place on the tape and its layout."""
    old, value, above = tensor._value.spec, source._value, link_of(source)
    if tensor._link is not above:
        with grad_mode(False):
            is_alike = old.shape == value.spec.shape and old.dtype is value.spec.dtype
            value = conform(wrap(value), old)._value if is_alike else value
        tensor._link, tensor._value = None, value
        above.storage.add(tensor, Link(above.storage, above.path, tensor))


def unlink(tensor: Tensor) -> None:
    """End all sharing with `tensor`. The others go on sharing among themselves."""
    if tensor._link is not None:
        value = tensor._value
        tensor._link, tensor._value = None, value


def replace(old: Tensor, new: Tensor) -> None:
    """Put `new` in the place of `old`, among those that share with it."""
    link, value = old._link, old._value
    if link is not None:
        for member in link.storage.tensors():
            if member._link.anchor is old:
                member._link.anchor = new
        old._link, old._value, new._value = None, value, value
        link.storage.add(new, link)


def shared_array(tensor: Tensor) -> np.ndarray:
    """The elements as a row-major array, which shares later writes with `tensor` in both directions."""
    with lock:
        value, link = tensor._value, tensor._link or link_of(tensor)
        if (mirror := link.storage.mirrors.get(link.path)) is None:
            mirror = link.storage.mirror(link.path, Mirror(read(tensor), value))
        else:
            mirror.release()
        return mirror.array.view()


def has_array(tensor: Tensor) -> bool:
    return tensor._link is not None and bool(tensor._link.storage.mirrors)


def from_shared_array(array: np.ndarray) -> Tensor:
    """A tensor that shares later writes with `array` in both directions, unless that is read-only."""
    tensor = from_array(array)
    if array.flags.writeable and array.dtype == tensor.dtype.numpy:
        link_of(tensor).storage.mirror(None, Mirror(array, tensor._value))
    return tensor


def update(name: str, tensor: Tensor, result: Tensor) -> Tensor:
    """The in-place op `name`: `tensor` becomes `result`, and gradients flow through the op that made it."""
    base = base_of(tensor)
    if state.grad_enabled and not base.stop_gradient and base._node is None:
        raise ValueError(
            f"{name}: a leaf tensor that needs a gradient cannot be changed in place. "
            "Do it under no_grad(), or work on a clone()."
        )
    value, old = result._value, tensor._value.spec
    if not state.grad_enabled or (result.stop_gradient and tensor._node is None and base._node is None):
        write(tensor, value)
    elif tensor._link is None or value.spec.shape != old.shape or value.spec.dtype is not old.dtype:
        unlink(tensor)
        _remember(tensor, value)
        take_node(tensor, result)
        tensor._value = value
    else:
        _update_shared(tensor, base, result)
    return tensor


def _update_shared(tensor: Tensor, base: Tensor, result: Tensor) -> None:
    link, was_constant = base._link, base.stop_gradient
    with casting(None):
        whole = result if base is tensor else paths.with_part(base, tensor._link.inner, result)
    link.storage.put(link.storage.with_part(link.storage._value, link.path, whole._value))
    take_node(tensor, result)
    take_node(base, whole)
    if was_constant and not base.stop_gradient:  # Its views need a gradient from now on, and must say so at once.
        for member in link.storage.tensors():
            member._link.value_of(member)


def _remember(tensor: Tensor, value: Value) -> None:
    if type(value.data) is Recorder:
        value.data.remember(tensor, _restore, tensor._value, tensor)


def _restore(tensor: Tensor, value: Value) -> None:
    if tensor._link is None:  # Otherwise its storage goes back.
        tensor._value = value


def running_total(old: Tensor, new: Tensor) -> Tensor:
    """`new`, which the program keeps in place of `old`. If its graph fails it has the value of `old`."""
    value = new._value
    if type(value.data) is Recorder and new is not old:
        value.data.remember(new, _restore, old._value, old)
    return new


def write(tensor: Tensor, value: Value) -> None:
    """Give `tensor` new contents, leaving its place on the tape as it is."""
    recorder = state.recorder
    if type(recorder) is Recorder and recorder.journal.moves:  # This may be the update of a step, written by hand.
        recorder.journal.close(recorder.step.depth)
    _write(tensor, value)


def _write(tensor: Tensor, value: Value) -> None:
    link: Link | None = tensor._link
    old = tensor._value.spec if link is None or has_array(tensor) else link.spec
    if value.spec.shape != old.shape or value.spec.dtype is not old.dtype:
        unlink(tensor)
    elif link is not None and _is_shared(link):
        return link.storage.put(link.storage.with_part(link.storage._value, link.path, value))
    else:
        unlink(tensor)
        if value.spec is not old and tensor._node is None:
            with grad_mode(False):  # A parameter keeps its layout, whatever is loaded into it.
                value = conform(wrap(value), old)._value
    _remember(tensor, value)
    tensor._value = value


def _is_shared(link: Link) -> bool:
    return getrefcount(link.storage) > 2 or bool(link.storage.mirrors)  # Each link to it holds a reference.


@hot
def advance(tensors: Sequence[Tensor], values: Sequence[Value]) -> None:
    """Give training state its next values, each a `commit`: to all of `tensors` or, after Ctrl-C, to none.

    Where several share elements their changes add up, as when the original updates one after another.
    """
    for tensor in tensors:
        if tensor._link is not None:
            return _advance_shared(tensors, values)
    try:
        for tensor, value in zip(tensors, values):
            tensor._value = value
    except BaseException:
        _assign(list(zip(tensors, values)), {})
        raise


@old_rules.current
def _advance_shared(tensors: Sequence[Tensor], values: Sequence[Value]) -> None:
    own: list[tuple[Tensor, Value]] = []
    wholes: dict[Storage, Value] = {}
    for tensor, value in zip(tensors, values):
        link = tensor._link
        if link is None or not _is_shared(link):
            unlink(tensor)
            own.append((tensor, value))
            continue
        old, storage = wrap(tensor._value), link.storage
        if storage in wholes:
            with grad_mode(False), casting(None):
                now, new = paths.derived(wrap(wholes[storage]), link.path), wrap(value)
                value = where((now == old) | (old != old), new, now + (new - old))._value
        wholes[storage] = storage.with_part(wholes.get(storage, storage._value), link.path, value)
    wholly(_assign, own, wholes)


def _assign(own: list[tuple[Tensor, Value]], wholes: dict[Storage, Value]) -> None:
    for tensor, value in own:
        tensor._value = value
    for storage, value in wholes.items():
        if storage._value is not value:
            storage.put(value)


@hot
def end_step(tensors: Sequence[Tensor], values: Sequence[Value]) -> None:
    """`advance` for an optimizer. The next op begins another graph."""
    recorder = state.recorder
    if type(recorder) is Recorder and recorder.journal.moves:
        before = tensors[0]._value
        try:
            advance(tensors, values)
            recorder.journal.close(recorder.step.depth)
        except BaseException:
            if tensors[0]._value is not before and recorder.journal.moves:
                recorder.journal.close(recorder.step.depth)
            raise
    else:
        advance(tensors, values)
    recorder.armed = True


def move_statistics(tensors: Sequence[Tensor], values: Sequence[Value]) -> None:
    """`advance` for what a forward pass changes. That is undone if an exception ends the step before its update."""
    recorder = state.recorder
    if type(recorder) is Recorder and state.grad_enabled:
        for tensor, value in zip(tensors, values):
            recorder.journal.moves[tensor] = tensor._value, value, _write
    advance(tensors, values)
