"""Functions of functions: mapping over tuples, and choosing by the types of arguments."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives.elementwise import astype, sqrt, where, widened
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.optimization.clipping import sum_of_squares
from proa.compat.mindspore import _sparse
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._gradients import GradOperation, grad, jvp, stop_gradient, value_and_grad, vjp
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.ops._table import define

__all__ = [
    "GradOperation", "grad", "value_and_grad", "vjp", "jvp", "stop_gradient", "MultitypeFuncGraph", "HyperMap", "Map",
    "clip_by_global_norm",
]  # fmt: skip

Function = Callable[..., Any]

_KINDS: dict[str, Any] = {
    "Tensor": Tensor, "Number": numbers.Number, "Bool": bool, "Int": numbers.Integral, "Float": float, "String": str,
    "Tuple": tuple, "List": list, "Dictionary": dict, "None": type(None), "Slice": slice, "Function": Callable,
    "TypeType": mstype.Type, "Ellipsis": type(...), "MapTensor": (), "IndexedSlices": (),
    **{name: getattr(_sparse, name) for name in _sparse.__all__},
}  # fmt: skip


def _kind(name: Any) -> Any:
    title = str(name).rstrip("0123456789")
    if title not in _KINDS:
        raise TypeError(f"MultitypeFuncGraph: there is no type {name!r}; choose from {', '.join(_KINDS)}.")
    return _KINDS[title]


class MultitypeFuncGraph:
    """A function with a body for each set of argument types."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self.entries: list[tuple[tuple[Any, ...], Function]] = []
        self._chosen: dict[tuple[type, ...], Function] = {}

    def register(self, *type_names: Any) -> Callable[[Function], Function]:
        """Decorate the body for arguments of these types, such as "Tensor" and "Number"."""

        def decorate(function: Function) -> Function:
            self.entries.append((tuple(map(_kind, type_names)), function))
            return function

        return decorate

    def __call__(self, *args: Any) -> Any:
        types = tuple(map(type, args))
        if types not in self._chosen:
            fitting = [f for kinds, f in self.entries if len(kinds) == len(args) and all(map(issubclass, types, kinds))]
            if not fitting and len(self.entries) != 1:
                raise ValueError(f"{self.name}: nothing is registered for ({', '.join(t.__name__ for t in types)}).")
            if not fitting:
                return self.entries[0][1](*args)
            self._chosen[types] = fitting[0]
        return self._chosen[types](*args)


class Map:
    """Applies a function to the items of sequences, side by side. Without `ops`, it is the first argument."""

    _descends = False

    def __init__(self, ops: Function | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        return self._map(args[0], args[1:]) if self.ops is None else self._map(self.ops, args)

    def _map(self, function: Function, args: tuple[Any, ...]) -> Any:
        if not isinstance(args[0], tuple | list):
            return function(*args)
        if len(lengths := {len(arg) for arg in args}) > 1:
            raise ValueError(f"{type(self).__name__}: the sequences have different lengths, {sorted(lengths)}.")
        step = -1 if self.reverse else 1
        rows = list(zip(*args))[::step]
        return tuple([self._map(function, row) if self._descends else function(*row) for row in rows][::step])


class HyperMap(Map):
    """`Map`, through nested sequences too."""

    _descends = True


@composite_many
def _clip_by_global_norm(limit: Core, *tensors: Core) -> list[Core]:
    squares = [astype(sum_of_squares(x), dtypes.float32) for x in tensors]
    norm = sqrt(sum(squares[1:], squares[0]))
    factor = limit / where(norm < limit, limit, norm)
    return [astype(widened(x) * factor, x.dtype) for x in tensors]


def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: None = None) -> tuple[Tensor, ...]:
    """The tensors, scaled alike so that their joint norm is at most `clip_norm`."""
    if use_norm is not None:
        raise ValueError("clip_by_global_norm: use_norm must be None.")
    if not isinstance(clip_norm, Tensor) and not clip_norm > 0:
        raise ValueError(f"clip_by_global_norm: clip_norm must be positive, got {clip_norm}.")
    cores = [each._tensor for each in ([x] if isinstance(x, Tensor) else x)]
    return tuple(map(shell, _clip_by_global_norm.many(as_core(clip_norm, dtypes.float32).reshape([]), *cores)))


def _depend(value: Any, expr: Any) -> Any:
    """`value`. Ops take effect in the order of the program, so `expr` has been done."""
    return value


def _partial(function: Function, *args: Any) -> Function:
    """`function` with its first arguments fixed."""
    return functools.partial(function, *args)


define({"Depend depend": _depend, "Partial partial": _partial}, is_translated=False)
