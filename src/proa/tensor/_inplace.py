"""Functions that change a tensor in place. As in Paddle, `x += y` is not one: it binds `x` to a new tensor."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.indexing import expanded
from proa._engine.core.operands import as_tensor
from proa._engine.core.primitives.elementwise import astype, log1p, where
from proa._engine.core.primitives.lookup import require
from proa._engine.core.primitives.movement import positions
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, from_array, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib import generators
from proa._lib.arguments import Function, converted, named, public
from proa.tensor import _random
from proa.tensor._creation import full_of
from proa.tensor._types import finfo, iinfo

__all__ = [
    "assign", "set_value", "copy_", "fill_", "zero_", "fill_diagonal_", "where_", "uniform_", "normal_", "bernoulli_",
    "exponential_", "increment", "cauchy_", "geometric_", "log_normal_", "random_",
]  # fmt: skip

# The functions that have a variant `name_`, which stores the result in its first argument.
KEEP_SHAPE = """
    abs neg square floor ceil trunc frac round sqrt rsqrt reciprocal exp expm1 log log1p log2 log10 logit
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid erf nan_to_num clip scale lerp
    add subtract multiply divide sub mul div floor_divide remainder mod floor_mod pow hypot copysign
    equal not_equal less_than less_equal greater_than greater_equal logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift cumsum cumprod addmm
    tril triu masked_fill scatter index_add index_fill index_put put_along_axis
    lgamma gammaln digamma polygamma multigammaln gammainc gammaincc erfinv i0 sinc gcd lcm ldexp less clamp
    bitwise_invert masked_scatter scatter_add fill_diagonal_tensor baddbmm renorm
""".split()  # noqa: SIM905
CHANGE_SPEC = ["reshape", "flatten", "squeeze", "unsqueeze", "transpose", "t", "cast"]


def variant(name: str, function: Function) -> Function:
    """The in-place form of the function `name`."""
    own_name = f"{name}_"

    def keeping_shape(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(x, *args, **kwargs)
        old, new = x._value.spec, result._value.spec
        if new.shape != old.shape:
            raise ShapeError(f"{own_name}: a result of shape {list(new.shape)} does not fit in {list(old.shape)}.")
        if new.dtype.is_float and not old.dtype.is_float:
            raise DTypeError(f"{own_name}: a result of {new.dtype.name} cannot be stored in {old}.")
        return views.update(own_name, x, astype(result, old.dtype))

    def changing_spec(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # Even under no_grad the tape must learn of the new shape, or gradients would arrive in the wrong one.
        with grad_mode(state.grad_enabled or x._node is not None):
            result = function(views.alias(x), *args, **kwargs)
            if result._value is x._value:
                return x
            old = None
            is_refused = state.grad_enabled and x._node is None and not x.stop_gradient
            if not is_refused and x._link is not None:
                # A stand-in with the old shape takes over the sharing of writes, and `x` becomes its view.
                old = wrap(x._value, x._node)
                old.stop_gradient = x.stop_gradient
                views.replace(x, old)
                result = function(old, *args, **kwargs)
            views.update(own_name, x, result)
            if old is not None:
                views.replace(result, x)
        x._grad = x._grad_rows = None
        return x

    method = functools.wraps(function)(changing_spec if name in CHANGE_SPEC else keeping_shape)
    return named(own_name, f"`{name}`, stored in its first argument.", method)


def overwrite(name: str, x: Tensor, contents: Tensor) -> Tensor:
    """Give `x` contents that owe nothing to its old ones, which is safe even for a leaf that needs a gradient."""
    root = views.base_of(x)
    if root._node is None and (contents.stop_gradient or not root.stop_gradient):
        views.write(x, contents._value)
        return x
    return views.update(name, x, views.alias(contents))


@public
def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, array or list that gradients flow through, stored in `output` if that is given."""
    result = views.alias(x) if isinstance(x, Tensor) else from_array(np.array(x))
    return result if output is None else overwrite("assign", output, result)


@public
def set_value(x: Tensor, value: Any) -> None:
    """Replace the elements with those of an array or tensor of the same shape, unseen by the tape."""
    contents = converted(value, x.dtype)
    if contents.shape != x.shape and not contents.size == x.size == 1:
        raise ShapeError(f"set_value: expected shape {x.shape}, got {contents.shape}.")
    views.write(x, (contents if contents.shape == x.shape else contents.reshape(x.shape))._value)


@public
def copy_(x: Tensor, other: Any, blocking: bool = True, *, non_blocking: bool = False) -> Tensor:
    """Replace the elements with those of `other`, broadcast and converted. No gradient flows to `other`."""
    return overwrite("copy_", x, expanded(converted(as_tensor(other), x.dtype), x._value.spec.shape))


@public
def fill_(x: Tensor, value: Any) -> Tensor:
    """Set every element to `value`."""
    return overwrite("fill_", x, full_of("fill_", x._value.spec, value))


@public
def increment(x: Tensor, value: float = 1.0) -> Tensor:
    """Add `value` to a tensor of one element, in place and in its own dtype."""
    if x.size != 1:
        raise ShapeError(f"increment: expected a tensor of one element, got shape {x.shape}.")
    return views.update("increment", x, x + full_of("increment", x._value.spec, value))


@public
def zero_(x: Tensor) -> Tensor:
    """Set every element to zero."""
    return fill_(x, 0)


@public
def fill_diagonal_(x: Tensor, value: float, offset: int = 0, wrap: bool = False) -> Tensor:
    """Set a diagonal to `value`. With `wrap`, a tall matrix starts it again after skipping a row."""
    if x.ndim < 2 or (x.ndim > 2 and (len(set(x.shape)) > 1 or offset)):
        raise ShapeError(f"fill_diagonal_: expected a matrix, or equal sizes and no offset, got shape {x.shape}.")
    rows, columns = positions(x.shape, 0), positions(x.shape, 1)
    rows = rows % (x.shape[1] + 1) if wrap else rows
    chosen = (columns - rows == offset) & (rows < x.shape[1])
    for axis in range(2, x.ndim):
        chosen = chosen & (positions(x.shape, axis) == rows)
    return views.update("fill_diagonal_", x, where(chosen, full_of("fill_diagonal_", x._value.spec, value), x))


@public
def where_(condition: Tensor, x: Tensor, y: Any) -> Tensor:
    """`where`, stored in `x`."""
    return variant("where", lambda x: condition.where(x, y))(x)


@public
def uniform_(x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0) -> Tensor:
    """Fill with numbers uniform in [min, max)."""
    return overwrite("uniform_", x, _random.uniform(x.shape, x.dtype, min, max, seed))


@public
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fill with normal numbers."""
    return overwrite("normal_", x, _random.gaussian("normal_", x.shape, mean, std, x.dtype))


@public
def bernoulli_(x: Tensor, p: Any = 0.5) -> Tensor:
    """Fill with ones with probability `p`, and zeros otherwise."""
    return overwrite("bernoulli_", x, _random.bernoulli(x, p))


@public
def exponential_(x: Tensor, lam: float = 1.0) -> Tensor:
    """Fill with exponential numbers of rate `lam`."""
    if not lam > 0:
        raise ValueError(f"exponential_: lam must be positive, got {lam}.")
    noise = _random.rand(x.shape, dtypes.accumulator(x.dtype))
    return overwrite("exponential_", x, astype(log1p(-noise) / -lam, x.dtype))


def _noise(x: Tensor) -> Tensor:
    """Uniform in (0, 1), in float64."""
    return _random.rand(x.shape, dtypes.float64).clip(min=2.0**-54)


@public
def cauchy_(x: Tensor, loc: Any = 0, scale: Any = 1) -> Tensor:
    """Fill with Cauchy numbers."""
    return overwrite("cauchy_", x, converted(((_noise(x) - 0.5) * math.pi).tan() * scale + loc, x.dtype))


@public
def geometric_(x: Tensor, probs: Any) -> Tensor:
    """Fill with log(u) / log(1 - probs) for uniform u. As in Paddle, these waiting times are not rounded up."""
    chance = converted(probs, dtypes.float64)
    require("geometric_: the count of probabilities outside (0, 1],", (chance > 0) & (chance <= 1))
    return overwrite("geometric_", x, astype(_noise(x).log() / log1p(-chance), x.dtype))


@public
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0) -> Tensor:
    """Fill with numbers whose logarithms are normal."""
    return overwrite("log_normal_", x, _random.gaussian("log_normal_", x.shape, mean, std, x.dtype).exp())


@public
def random_(
    x: Tensor, from_: int = 0, to: int | None = None, *, generator: generators.Generator | None = None
) -> Tensor:
    """Fill with whole numbers in [from_, to), in [0, from_) without `to`, or else up to the last exact one."""
    if to is None and not from_:
        limit = 2 / finfo(x.dtype).eps if x.dtype.is_float else iinfo(x.dtype).max if x.dtype.is_integer else 1
        to = min(int(limit) + 1, 2**63 - 1)
    return overwrite("random_", x, _random.randint(from_, to, x.shape, x.dtype, generator=generator))
