"""The one way in which the dialect makes a parameter, in either mode."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from proa import tensor
from proa._engine.core import views
from proa._engine.core.autograd import leaves
from proa._engine.core.tensor import Tensor
from proa._engine.ir.spec import Shape
from proa._lib.initializers.base import global_initializers
from proa._lib.mode import in_dynamic_mode
from proa._lib.parameters import make_parameter, unique_name
from proa._lib.programs.op import op
from proa._lib.programs.parameters import at_startup
from proa._lib.programs.program import default_main_program, default_startup_program
from proa.compat.fluid.initializer import Constant, Xavier, _under_seed
from proa.compat.fluid.param_attr import ParamAttr, WeightNormParamAttr


def parameter(
    owner: str, shape: Sequence[int], dtype: Any, attr: Any, is_bias: bool = False, default: Any = None,
    order: Shape | None = None,
) -> Any:  # fmt: skip
    """`<owner>.w_0` or `<owner>.b_0`, in `order` and drawn under the program's seed; None if `attr` is False."""
    if (attr := copy.copy(ParamAttr._to_attr(attr))) is False:
        return None
    initializer = attr.initializer or global_initializers["bias" if is_bias else "weight"] or default
    program = default_main_program() if in_dynamic_mode() else default_startup_program()
    attr.initializer = _under_seed(initializer or (Constant() if is_bias else Xavier()), program.random_seed)
    if isinstance(attr, WeightNormParamAttr):
        return _normalized(owner, shape, dtype, attr, order)
    made = make_parameter(owner, shape, dtype, attr, is_bias, None, order)
    leaves.mark_as_fluids([made])
    if (clip := getattr(attr, "gradient_clip", None)) is not None:
        made.gradient_clip_attr = clip
    return made


def _length(direction: Tensor, axes: list[int]) -> Tensor:
    squares = direction * direction
    return tensor.sqrt(tensor.sum(squares, axes, keepdim=True) if axes else squares)


@op
def _weight_norm(direction: Tensor, length: Tensor, axes: list[int]) -> Tensor:
    return direction * (length / _length(direction, axes))


def _measure(length: Tensor, direction: Tensor, axes: list[int]) -> None:
    views.write(length, _length(direction, axes)._value)


def _normalized(owner: str, shape: Sequence[int], dtype: Any, attr: Any, order: Shape | None) -> Tensor:
    if in_dynamic_mode():
        raise NotImplementedError("WeightNormParamAttr is for static programs.")
    name, length_attr = attr.name or unique_name(f"{owner}.w"), copy.copy(attr)
    axes = [axis for axis in range(len(shape)) if attr.dim is None or axis != attr.dim % len(shape)]
    length_attr.name, length_attr.initializer, attr.name = f"{name}_g", Constant(), f"{name}_v"
    sizes = [1 if axis in axes else size for axis, size in enumerate(shape)]
    length = make_parameter(owner, sizes, dtype, length_attr, False, None)
    direction = make_parameter(owner, shape, dtype, attr, False, None, order)
    at_startup(_measure, length, direction, axes)
    return _weight_norm(direction, length, axes)
