"""Mapping a function over an axis, and Jacobians. Both are loops, which the compiler then fuses."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives.movement import reshaped
from proa._lib.trees import refilled
from proa.compat.mindspore._gradients import vjp
from proa.compat.mindspore._tensor import Function, as_core, flattened, mapped, shell
from proa.compat.mindspore.ops._table import define


def _axes_of(axes: Any, tree: Any) -> list[int | None]:
    """An axis for each tensor in `tree`, from one for all or from a tree of them."""
    if not isinstance(axes, tuple | list):
        return [axes] * len(flattened(tree))
    items = tree if isinstance(tree, tuple | list) else [tree]
    if len(axes) != len(items):
        raise ValueError(f"vmap: there are {len(axes)} axes for {len(items)} values.")
    return [axis for own, item in zip(axes, items) for axis in _axes_of(own, item)]


def _vmap(fn: Any, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """`fn` for each slice of the inputs along `in_axes`, stacked along `out_axes`. A `CellList` has a cell for each."""

    def call(*args: Any) -> Any:
        pairs = list(zip(flattened(args), _axes_of(in_axes, args)))
        sizes = {x.shape[axis] for x, axis in pairs if axis is not None}
        if hasattr(fn, "__len__"):
            sizes.add(len(fn))
        if len(sizes) != 1:
            raise ValueError(f"vmap: the mapped axes must have one length, got {sorted(sizes)}.")
        count = sizes.pop()
        slices = [
            [x] * count if axis is None else list(map(shell, paddle.unbind(x._tensor, axis))) for x, axis in pairs
        ]
        functions = fn if hasattr(fn, "__len__") else itertools.repeat(fn, count)
        results = [each(*refilled(args, [column[i] for column in slices], mapped)) for i, each in enumerate(functions)]
        series = zip(zip(*map(flattened, results)), _axes_of(out_axes, results[0]))
        stacks = [
            parts[0] if axis is None else shell(paddle.stack(list(map(as_core, parts)), axis)) for parts, axis in series
        ]
        return refilled(results[0], stacks, mapped)

    return call


def _jacobian(fn: Function, grad_position: Any = 0, has_aux: bool = False) -> Function:
    """A function that gives the derivative of each element of `fn`'s results by each of the chosen inputs."""
    positions = (grad_position,) if isinstance(grad_position, int) else tuple(grad_position)

    def call(*args: Any) -> Any:
        value, pull_back, *aux = vjp(fn, *args, has_aux=has_aux)
        outputs, jacobians = flattened(value), []
        zeros = [shell(paddle.zeros_like(y._tensor)) for y in outputs]
        for place, y in enumerate(outputs):
            units = paddle.eye(math.prod(y.shape), dtype=y._tensor.dtype)
            seeds = [[*zeros[:place], shell(reshaped(unit, y.shape)), *zeros[place + 1 :]] for unit in units]
            rows = [pull_back(refilled(value, seed, mapped)) for seed in seeds]
            by_input = [paddle.stack([row[i]._tensor for row in rows]) for i in positions]
            jacobians.append([shell(reshaped(each, [*y.shape, *each.shape[1:]])) for each in by_input])
        result = _single([_single(each) for each in jacobians])
        return (result, *aux) if has_aux else result

    return call


def _single(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


define({"vmap": _vmap, "jacrev jacfwd": _jacobian}, is_translated=False)
