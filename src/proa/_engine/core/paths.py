"""How a view derives from a whole tensor, and how a write to it gets back there."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.lookup import scatter, take
from proa._engine.core.primitives.movement import iota, reshaped
from proa._engine.core.recorder import Recorder, computed, state
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape, Spec, reshaped_strides
from proa._engine.ir.symbols import remembered

Derive = Callable[[Tensor], Tensor]
PutBack = Callable[[Tensor, Tensor], Tensor]  # (the base, the view's new contents) -> the base's new contents
# From the shape and strides of a base to those of a view, before that is reshaped.
Restride = Callable[[Shape, Shape], tuple[Shape, Shape]]

_STRETCH = 8  # steps between two shortcuts


class Path:
    """The last step of a chain of views. None stands for the whole."""

    __slots__ = ("parent", "derive", "put_back", "restride", "spec", "strides")

    @hot
    def __init__(
        self, parent: Path | None, derive: Derive, put_back: PutBack, restride: Restride | None, spec: Spec
    ) -> None:
        self.parent, self.derive, self.put_back, self.restride, self.spec = parent, derive, put_back, restride, spec
        self.strides: Shape | None = None  # once `strides_of` has worked them out


def derived(whole: Tensor, path: Path | None) -> Tensor:
    for step in _steps(whole, path):
        whole = step.derive(whole)
    return whole


def with_part(whole: Tensor, path: Path | None, part: Tensor) -> Tensor:
    """`whole` with `part` at the end of `path`."""
    steps, bases = _steps(whole, path), [whole]
    for step in steps[:-1]:
        bases.append(step.derive(bases[-1]))
    for step, base in zip(steps[::-1], bases[::-1]):
        part = step.put_back(base, part)
    return part


def _steps(whole: Tensor, path: Path | None) -> list[Path]:
    steps, step = [], path
    while step is not None:
        steps.append(step)
        step = step.parent
    steps.reverse()
    if len(steps) <= 2 * _STRETCH or type(state.recorder) is not Recorder:
        return steps
    return steps[_shorten(whole._value.spec, steps) :]


def _shorten(whole: Spec, steps: list[Path]) -> int:
    """Make every few of `steps` a lookup in the whole, since `rest = rest[1:]` makes long chains. Gives the last."""
    strides_of(whole, steps[-1])
    shortcuts = {}
    with grad_mode(False):
        places = reshaped(iota(size=whole.size, dtype=dtypes.int64), whole.shape)
        for index, step in enumerate(steps):
            if step.spec.dtype is not whole.dtype:  # It does not move whole elements.
                break
            places = step.derive(places)
            if index and not index % _STRETCH:
                shortcuts[index] = places
    for index, places in shortcuts.items():
        computed(places._value)
        step = steps[index]
        step.derive, step.put_back = functools.partial(_taken, places), functools.partial(_scattered, places)
        step.parent = None
    return max(shortcuts, default=0)


def _taken(places: Tensor, whole: Tensor) -> Tensor:
    return take(reshaped(whole, [whole.size]), places, axis=0)


def _scattered(places: Tensor, whole: Tensor, part: Tensor) -> Tensor:
    return reshaped(scatter(reshaped(whole, [whole.size]), places, part, axis=0, add=False), whole.shape)


@remembered
def strides_in(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """The strides of a reshaped view, if there can be one."""
    return reshaped_strides(shape, strides, new_shape) if math.prod(shape) == math.prod(new_shape) else None


def strides_of(whole: Spec, path: Path | None) -> Shape:
    """The strides at the end of `path`, were the whole row-major."""
    chain = []
    while path is not None and path.strides is None:
        chain.append(path)
        path = path.parent
    spec = whole if path is None else path.spec
    strides = _row_major(spec) if path is None or path.strides is None else path.strides
    for step in reversed(chain):
        layout = step.restride(spec.shape, strides) if step.restride else (spec.shape, strides)
        dtype, spec = spec.dtype, step.spec
        strides = step.strides = (dtype is spec.dtype and strides_in(*layout, spec.shape)) or _row_major(spec)
    return strides


def _row_major(spec: Spec) -> Shape:
    return (spec if spec.is_row_major else Spec(spec.shape, spec.dtype)).strides
