"""New variables, constants and random numbers."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import static, tensor
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor, filled, from_array
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.op import op, put
from proa._lib.programs.ragged import Ragged
from proa._lib.programs.results import declares, detached
from proa._lib.programs.structured import carried
from proa._lib.programs.variable import Variable
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.initializer import _seeded
from proa.compat.fluid.layers._support import at_least_1d, integers, owner
from proa.compat.fluid.param_attr import ParamAttr
from proa.utils import unique_name

__all__ = [
    "create_tensor", "create_parameter", "create_global_var", "assign", "fill_constant",
    "fill_constant_batch_size_like", "zeros", "ones", "zeros_like", "ones_like", "range", "increment", "uniform_random",
    "gaussian_random", "uniform_random_batch_size_like", "gaussian_random_batch_size_like", "Variable",
]  # fmt: skip


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Tensor:
    """A variable for a later op to write to."""
    if in_dynamic_mode():
        return zeros([0], dtype)
    block = static.default_main_program().current_block()
    return block.create_var(owner("create_tensor", name), dtype=dtype, persistable=persistable)


def create_parameter(
    shape: Sequence[int], dtype: Any, name: str | None = None, attr: Any = None, is_bias: bool = False,
    default_initializer: Any = None,
) -> Any:  # fmt: skip
    """A parameter outside any layer. `name` counts only without `attr`; with one it begins the generated name."""
    stem = owner("create_parameter", name)
    attr = ParamAttr(name) if attr is None else copy.copy(attr)
    return parameter(stem, shape, dtype, attr, is_bias, default_initializer)


def create_global_var(
    shape: Sequence[int], value: float, dtype: Any, persistable: bool = False, force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """A variable that starts as `value`. Unless it is `persistable`, each run must write it before reading it."""
    if in_dynamic_mode():
        return fill_constant(shape, dtype, value)
    name = name or unique_name.generate("_generated_var")
    if persistable:
        return static.create_global_var(shape, value, dtype, name=name)
    with static.program_guard(static.Program()):  # As in 1.8 the scope gets the value, but no run sees it.
        static.create_global_var(shape, value, dtype, name=name)
    return static.default_main_program().global_block().create_var(name, shape, dtype)


@op
def _assign(input: Any) -> Tensor:
    return carried(input) if isinstance(input, Tensor) else from_array(np.atleast_1d(input))


def assign(input: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor or array, in `output` if that is given."""
    is_direct = isinstance(input, Variable) and output is not None
    return put(output, input if is_direct else _assign(input))


def _spec(shape: Any, dtype: Any) -> Spec:
    return Spec(integers(shape) or [1], dtypes.as_dtype(dtype))


@op(out="out", stops=True)
def fill_constant(shape: Any, dtype: Any, value: Any, force_cpu: bool = False, out: Tensor | None = None) -> Tensor:
    """`value` in every element, in `out` if that is given."""
    spec = _spec(shape, dtype)
    if isinstance(value, Tensor):
        return tensor.expand(astype(value.detach(), spec.dtype), list(spec.shape))
    return filled(spec, value)


def _batch_shape(input: Tensor, shape: Sequence[int], input_dim_idx: int, output_dim_idx: int) -> list[int]:
    sizes = list(shape)
    sizes[output_dim_idx] = input.shape[input_dim_idx]
    return sizes


@op(stops=True)
def fill_constant_batch_size_like(
    input: Tensor, shape: Sequence[int], dtype: Any, value: float, input_dim_idx: int = 0, output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Tensor:  # fmt: skip
    """`fill_constant` with one size taken from `input`; of sequences, the first size is their number."""
    sizes = _batch_shape(input, shape, input_dim_idx, output_dim_idx)
    if type(input) is Ragged and not input_dim_idx:
        sizes[output_dim_idx] = input.lod.count
    return filled(_spec(sizes, dtype), value)


def zeros(shape: Any, dtype: Any, force_cpu: bool = False) -> Tensor:
    """0 in every element."""
    return fill_constant(shape, dtype, 0)


def ones(shape: Any, dtype: Any, force_cpu: bool = False) -> Tensor:
    """1 in every element."""
    return fill_constant(shape, dtype, 1)


@op(rows=1, out="out")
def zeros_like(x: Tensor, out: Tensor | None = None) -> Tensor:
    """Zeros of the shape and dtype of `x`."""
    return tensor.zeros_like(x)


@op(rows=1, out="out")
def ones_like(x: Tensor, out: Tensor | None = None) -> Tensor:
    """Ones of the shape and dtype of `x`."""
    return tensor.ones_like(x)


@op
@declares(lambda given: detached([-1], given.dtype))
def range(start: Any, end: Any, step: Any, dtype: Any) -> Tensor:
    """From `start` up to `end`."""
    return tensor.arange(*[item.item() if isinstance(item, Tensor) else item for item in (start, end, step)], dtype)


@op
def _increment(x: Tensor, value: float) -> Tensor:
    return at_least_1d(x + (value if x.dtype.is_float else int(value)))


def increment(x: Tensor, value: float = 1.0, in_place: bool = True) -> Tensor:
    """x + value, by default in `x` itself."""
    return put(x if in_place else None, _increment(x, value))


@op
def uniform_random(shape: Any, dtype: Any = "float32", min: float = -1.0, max: float = 1.0, seed: int = 0) -> Tensor:
    """Uniform in [min, max). A `seed` other than 0 gives the same numbers every time."""
    with _seeded(seed):
        return tensor.uniform(integers(shape), dtype, min, max)


@op
def gaussian_random(shape: Any, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: Any = "float32") -> Tensor:
    """Gaussian. A `seed` other than 0 gives the same numbers every time."""
    with _seeded(seed):
        return tensor.randn(integers(shape), dtype) * std + mean


@op
def uniform_random_batch_size_like(
    input: Tensor, shape: Sequence[int], dtype: Any = "float32", input_dim_idx: int = 0, output_dim_idx: int = 0,
    min: float = -1.0, max: float = 1.0, seed: int = 0,
) -> Tensor:  # fmt: skip
    """`uniform_random` with one size taken from `input`."""
    return uniform_random(_batch_shape(input, shape, input_dim_idx, output_dim_idx), dtype, min, max, seed)


@op
def gaussian_random_batch_size_like(
    input: Tensor, shape: Sequence[int], input_dim_idx: int = 0, output_dim_idx: int = 0, mean: float = 0.0,
    std: float = 1.0, seed: int = 0, dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """`gaussian_random` with one size taken from `input`."""
    return gaussian_random(_batch_shape(input, shape, input_dim_idx, output_dim_idx), mean, std, seed, dtype)
