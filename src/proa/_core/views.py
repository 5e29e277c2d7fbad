"""Views and in-place writes. A view is a base and a transform: a write goes to the base, and views derive again."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from proa._core.autograd.tape import TapeNode, grad_mode
from proa._core.primitives.elementwise import conform
from proa._core.primitives.movement import reshaped
from proa._core.recorder import state
from proa._core.tensor import Tensor, wrap
from proa._core.value import Value
from proa._ir.spec import Shape, Spec, reshaped_strides

# From the shape and strides of a base to those of a view, before that is reshaped.
Restride = Callable[[Shape, Shape], tuple[Shape, Shape]]


@functools.lru_cache(1024)
def _reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    return reshaped_strides(shape, strides, new_shape) if math.prod(shape) == math.prod(new_shape) else None


class Link(NamedTuple):
    base: Any  # a tensor, or a weak reference to one
    derive: Callable[[Tensor], Tensor]
    put_back: Callable[[Tensor, Tensor], Tensor]  # (base, the view's new contents) -> the base's new contents
    is_tracked: bool  # whether gradients flow from the view to the base
    restride: Restride | None = None
    strides: Shape | None = None  # once `strides_of` has worked them out


_SAME = Link(None, lambda x: x, lambda _, new: new, False)


def view(
    base: Tensor,
    derive: Callable[[Tensor], Tensor],
    put_back: Callable[[Tensor, Tensor], Tensor],
    restride: Restride | None = None,
) -> Tensor:
    """`derive(base)`, as a tensor that shares later writes with `base`."""
    result = derive(base)
    if result is base:
        result = alias(base)
    return _linked(result, base, Link(base, derive, put_back, state.grad_enabled, restride))


def reshaped_view(base: Tensor, shape: Shape) -> Tensor:
    """`base` in `shape`: a view where strides could express it, and otherwise a copy."""
    if base._link is not None and _reshaped_strides(base._value.spec.shape, strides_of(base), shape) is None:
        return reshaped(base, shape)
    return view(base, lambda x: reshaped(x, shape), _in_shape_of)


def _in_shape_of(base: Tensor, part: Tensor) -> Tensor:
    return reshaped(part, base._value.spec.shape)


def strides_of(tensor: Tensor) -> Shape:
    """The strides that `tensor` would have if all but views were row-major. They decide what shares writes."""
    chain = []  # a loop, and each view remembers its strides, since `rest = rest[n:]` makes long chains
    while (link := tensor._link) is not None and link.strides is None and (base := base_of(link)) is not None:
        chain.append(tensor)
        tensor = base
    spec = tensor._value.spec
    strides = (link and link.strides) or _row_major(spec)
    for child in reversed(chain):
        link, layout, dtype, spec = child._link, (spec.shape, strides), spec.dtype, child._value.spec
        layout = link.restride(*layout) if link.restride else layout
        strides = (dtype is spec.dtype and _reshaped_strides(*layout, spec.shape)) or _row_major(spec)
        child._link = link._replace(strides=strides)
    return strides


def _row_major(spec: Spec) -> Shape:
    return (spec if spec.is_row_major else Spec(spec.shape, spec.dtype)).strides


def is_contiguous(tensor: Tensor) -> bool:
    """False for a view that skips or reorders elements of its base."""
    if tensor._link is None or (spec := tensor._value.spec).size < 2:
        return True
    return _reshaped_strides(spec.shape, strides_of(tensor), (spec.size,)) == (1,)


def alias(tensor: Tensor) -> Tensor:
    """Another handle on the same value and gradient path, which shares no later writes."""
    if tensor.stop_gradient or not state.grad_enabled:
        return wrap(tensor._value)
    return wrap(tensor._value, TapeNode(None, (tensor._node or tensor,), ()))


def detach(base: Tensor) -> Tensor:
    """A view that gradients do not flow through. It does not keep the tape of `base` alive."""
    owner, link = base, _SAME
    # A view on the tape may be dropped, as in `w[0].detach()`, so the link passes it by.
    while owner._node is not None and owner._link is not None and (parent := base_of(owner._link)) is not None:
        owner, link = parent, _chained(owner._link, link)
    strides = None if owner is base else strides_of(base)
    held = owner if owner._node is None else weakref.ref(owner)
    return _linked(wrap(base._value), owner, Link(held, link.derive, link.put_back, False, None, strides))


def base_of(link: Link) -> Any:
    """The tensor that a view derives from, or None if it is gone."""
    return link.base() if isinstance(link.base, weakref.ref) else link.base


def _chained(first: Link, second: Link) -> Link:
    derive, put_back = first.derive, first.put_back  # and not `first`, which holds its base
    return second._replace(
        derive=lambda base: second.derive(derive(base)),
        put_back=lambda base, part: put_back(base, second.put_back(derive(base), part)),
    )


def _linked(result: Tensor, base: Tensor, link: Link) -> Tensor:
    result._link = link
    views = base._views
    if views is None:
        views = base._views = []
    elif len(views) >= 8 and len(views).bit_count() == 1:
        views[:] = [ref for ref in views if ref() is not None]
    views.append(weakref.ref(result))
    return result


def update(name: str, tensor: Tensor, result: Tensor) -> Tensor:
    """The in-place op `name`: `tensor` becomes `result`, and gradients flow through the op that made it."""
    if not state.grad_enabled:
        write(tensor, result._value)
        return tensor
    root = tensor
    while root._link is not None and root._link.is_tracked:
        root = root._link.base
    if not root.stop_gradient and root._node is None:
        raise ValueError(
            f"{name}: a leaf tensor that needs a gradient cannot be changed in place. "
            "Do it under no_grad(), or work on a clone()."
        )
    _store(tensor, result, is_tracked=True)
    return tensor


def write(tensor: Tensor, value: Value) -> None:
    """Give `tensor` new contents, leaving its place on the tape as it is."""
    if tensor._link is None and tensor._views is None and value.spec is tensor._value.spec:
        tensor._value = value
    else:
        _store(tensor, wrap(value), is_tracked=False)


def _store(tensor: Tensor, result: Tensor, *, is_tracked: bool, source: Tensor | None = None) -> None:
    spec, link = tensor._value.spec, tensor._link
    base: Any = link and base_of(link)
    same_kind = result._value.spec.shape == spec.shape and result.dtype is spec.dtype
    with grad_mode(is_tracked):
        if not same_kind:
            unlink(tensor)
            base = None
        elif tensor._node is None and result._node is None:
            result = conform(result, spec)  # A parameter keeps its layout, whatever is loaded into it.
        whole = None if base is None else link.put_back(base, result)
    _take(tensor, result, is_tracked)
    _derive_views(tensor, is_tracked, source)
    if whole is not None:
        _store(base, whole, is_tracked=is_tracked and link.is_tracked, source=tensor)


def _take(tensor: Tensor, result: Tensor, is_tracked: bool) -> None:
    if is_tracked and result is not tensor:
        if not result.stop_gradient:
            tensor._node = result._node or TapeNode(None, (result,), ())
            tensor.stop_gradient = False
        elif tensor._node is not None:
            tensor._node = TapeNode(None, (None,), ())  # overwritten by a constant: the gradient ends here
    tensor._value = result._value


def _derive_views(base: Tensor, is_tracked: bool, source: Tensor | None = None) -> None:
    alive = [child for ref in base._views or () if (child := ref()) is not None and child._link is not None]
    base._views = [weakref.ref(child) for child in alive] or None
    for child in alive:
        if child is not source:
            follows = is_tracked and child._link.is_tracked
            with grad_mode(follows):
                _take(child, child._link.derive(base), follows)
            _derive_views(child, follows)


def unlink(tensor: Tensor) -> None:
    """End all sharing of writes with `tensor`, whose shape, dtype or storage is about to change."""
    for ref in tensor._views or ():
        if (child := ref()) is not None:
            child._link = None
    tensor._link = tensor._views = None
