"""Random tensors. Each call takes one draw from a generator, by default the one that `seed` sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core import random
from proa._engine.core.checks import any_below, broadcast_shapes, check_float
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.iterative import sample
from proa._engine.core.primitives.lookup import require
from proa._engine.core.primitives.sorting import argsort
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.arguments import Ints, creating, creating_from_shape, dtype_or, ints, number, public
from proa._lib.generators import Generator, State, default, get_rng_state, seed, set_rng_state
from proa._lib.places import current
from proa.device.cuda import device_count
from proa.tensor._sorting import searchsorted, topk
from proa.tensor._types import finfo

__all__ = [
    "top_p_sampling",
    "Generator", "seed", "get_rng_state", "set_rng_state", "uniform", "rand", "randn", "standard_normal", "normal",
    "randint", "rand_like", "randn_like", "randint_like", "randperm", "bernoulli", "multinomial", "poisson",
    "binomial", "standard_gamma", "log_normal", "manual_seed", "get_cuda_rng_state", "set_cuda_rng_state",
]  # fmt: skip


default._stream = random.default_stream


manual_seed = seed


def get_cuda_rng_state() -> list[State]:
    """For each GPU, the state of the default generator, which serves every device."""
    return [default.get_state() for _ in range(device_count())]


def set_cuda_rng_state(state_list: Sequence[State]) -> None:
    """Restore what `get_cuda_rng_state` returned."""
    if len(state_list) != device_count():
        raise ValueError(f"set_cuda_rng_state: got {len(state_list)} states for {device_count()} GPUs.")
    if state_list:
        default.set_state(state_list[current().get_device_id()])


def _draw(generator: Generator | None, seed: int = 0) -> random.Draw:
    return random.draw_of(seed) if seed else (generator or default)._stream.draw()


def _shape(name: str, shape: Ints) -> Shape:
    sizes = ints(name, shape)
    if any_below(sizes, 0):
        raise ShapeError(f"{name}: a shape cannot have a negative size, got {list(sizes)}.")
    return sizes


def _float_dtype(name: str, dtype: Any) -> DType:
    result = dtype_or(dtype)
    if not result.is_float:
        raise DTypeError(f"{name}: expected a floating dtype, got {result.name}.")
    return result


def _parameters(dtype: DType, *values: Any) -> list[Tensor]:
    wide = dtypes.accumulator(dtype)
    return [astype(value, wide) if isinstance(value, Tensor) else scalar(value, wide) for value in values]


@composite
def _uniform(key: Tensor, draw: Tensor, low: Tensor, high: Tensor, *, shape: Shape, dtype: DType) -> Tensor:
    result = astype(low + (high - low) * e.widened(random.uniform(key, draw, shape, dtype)), dtype)
    # Rounding can reach the open end.
    return e.where(result == astype(high, dtype), astype(low, dtype), result)


@composite
def _normal(key: Tensor, draw: Tensor, mean: Tensor, std: Tensor, *, shape: Shape, dtype: DType) -> Tensor:
    return astype(mean + std * random.normal(key, draw, shape, mean.dtype), dtype)


@composite
def _randint(key: Tensor, draw: Tensor, low: Tensor, span: Tensor, *, shape: Shape, dtype: DType) -> Tensor:
    return astype(low + (random.bits64(key, draw, shape) & (2**63 - 1)) % span, dtype)


@creating
def uniform(
    shape: Ints, dtype: Any = None, min: Any = 0.0, max: Any = 1.0, seed: int = 0, *, generator: Generator | None = None
) -> Tensor:
    """Numbers uniform in [min, max). A `seed` other than 0 gives the same numbers at every call."""
    dtype, low, high = _float_dtype("uniform", dtype), number(min), number(max)
    if not low <= high:
        raise ValueError(f"uniform: min {low} is above max {high}.")
    return _uniform(
        *_draw(generator, seed), *_parameters(dtype, low, high), shape=_shape("uniform", shape), dtype=dtype
    )


@creating_from_shape
def rand(shape: Ints, dtype: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Numbers uniform in [0, 1)."""
    return uniform(_shape("rand", shape), _float_dtype("rand", dtype), generator=generator)


def gaussian(name: str, shape: Ints, mean: Any, std: Any, dtype: Any, generator: Generator | None = None) -> Tensor:
    dtype = _float_dtype(name, dtype)
    if not isinstance(std, Tensor) and not std >= 0:
        raise ValueError(f"{name}: std cannot be negative, got {std}.")
    return _normal(*_draw(generator), *_parameters(dtype, mean, std), shape=_shape(name, shape), dtype=dtype)


@creating_from_shape
def randn(shape: Ints, dtype: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Normal numbers with mean 0 and standard deviation 1."""
    return gaussian("randn", shape, 0, 1, dtype, generator)


standard_normal = randn


@creating
def normal(mean: Any = 0.0, std: Any = 1.0, shape: Ints | None = None, *, generator: Generator | None = None) -> Tensor:
    """Normal numbers. If `mean` or `std` is a tensor, it gives the shape and dtype, and gets a gradient."""
    tensors = [value for value in (mean, std) if isinstance(value, Tensor)]
    if tensors:
        shape = broadcast_shapes("normal", *(x._value.spec.shape for x in tensors))
    elif shape is None:
        raise ValueError("normal: give a shape, or a tensor as mean or std.")
    return gaussian("normal", shape, mean, std, tensors[0].dtype if tensors else None, generator)


@creating
def randint(
    low: Any = 0, high: Any = None, shape: Ints = (1,), dtype: Any = None, *, generator: Generator | None = None
) -> Tensor:
    """Integers uniform in [low, high), or in [0, low) without `high`."""
    low, high = ints("randint", (0, low) if high is None else (low, high))
    dtype = dtype_or(dtype, dtypes.int64)
    if not 0 < high - low < 2**63:
        raise ValueError(f"randint: [{low}, {high}) must hold from 1 to 2**63 - 1 integers.")
    if dtype.is_integer and any(end != scalar(end, dtype).item() for end in (low, high - 1)):
        raise ValueError(f"randint: [{low}, {high}) does not fit in {dtype.name}.")
    bounds = scalar(low, dtypes.int64), scalar(high - low, dtypes.int64)
    return _randint(*_draw(generator), *bounds, shape=_shape("randint", shape), dtype=dtype)


@creating
def rand_like(x: Tensor, dtype: Any = None) -> Tensor:
    """`rand` in the shape of `x`, and by default in its dtype."""
    return rand(x.shape, dtype_or(dtype, x.dtype))


@creating
def randn_like(x: Tensor, dtype: Any = None) -> Tensor:
    """`randn` in the shape of `x`, and by default in its dtype."""
    return randn(x.shape, dtype_or(dtype, x.dtype))


@creating
def randint_like(x: Tensor, low: int = 0, high: int | None = None, dtype: Any = None) -> Tensor:
    """`randint` in the shape of `x`, and by default in its dtype."""
    return randint(low, high, x.shape, dtype_or(dtype, x.dtype))


@creating
def randperm(n: int, dtype: Any = "int64", *, generator: Generator | None = None) -> Tensor:
    """0, 1, ..., n - 1 in random order."""
    noise = random.bits64(*_draw(generator), _shape("randperm", [n]))
    return astype(argsort(noise, axis=0, descending=False, count=None), dtype_or(dtype, dtypes.int64))


@public
def bernoulli(x: Tensor, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `x`, or with probability `p`, and zeros otherwise."""
    check_float("bernoulli", x._value.spec)
    (chance,) = _parameters(x.dtype, x if p is None else p)
    if p is None or isinstance(p, Tensor):
        require("bernoulli: the count of probabilities outside [0, 1],", (chance >= 0) & (chance <= 1))
    elif not 0 <= p <= 1:
        raise ValueError(f"bernoulli: p must be in [0, 1], got {p}.")
    return astype(rand(x.shape, chance.dtype, generator=generator) < chance, x.dtype)


@public
def multinomial(
    x: Tensor, num_samples: int = 1, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn with the relative weights in the vector `x`, or in each row of the matrix `x`."""
    check_float("multinomial", x._value.spec)
    if x.ndim not in (1, 2) or num_samples < 1 or x.shape[-1] < (1 if replacement else num_samples):
        raise ShapeError(f"multinomial: cannot draw {num_samples} samples from weights of shape {x.shape}.")
    weights = astype(wrap(x._value), dtypes.float64)
    require("multinomial: the count of negative or non-finite weights,", (weights >= 0) & weights.isfinite())
    enough = weights.count_nonzero(-1) >= (1 if replacement else num_samples)
    require("multinomial: the count of rows with too few positive weights,", enough)
    if replacement:
        # Rounding can leave a step in the running sum at a weight of zero, which the maximum takes out.
        totals = e.masked(weights > 0, weights.cumsum(-1)).cummax(-1)[0]
        points = 1 - rand([*x.shape[:-1], num_samples], dtypes.float64, generator=generator)
        return searchsorted(totals, points * totals[..., -1:])
    # Each index waits an exponential time with its weight as the rate, and the first to arrive are drawn.
    waits = -e.log1p(-rand(x.shape, dtypes.float64, generator=generator)) / weights
    return topk(waits, num_samples, largest=False).indices


@creating
def log_normal(mean: Any = 1.0, std: Any = 2.0, shape: Ints | None = None) -> Tensor:
    """exp(normal(mean, std, shape))."""
    return e.exp(normal(mean, std, shape))


def _sizes(what: str, x: Tensor) -> Tensor:
    """A law's parameter, off the tape and checked to be finite and at least 0."""
    wide = astype(wrap(x._value), dtypes.float64)
    require(f"{what} that are negative or not finite,", (wide >= 0) & wide.isfinite())
    return wide


@public
def poisson(x: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Poisson counts with the means `x`, in its dtype. Their gradient is zero."""
    check_float("poisson", x._value.spec)
    counts = astype(sample(*_draw(generator), _sizes("poisson: the count of means", x), law="poisson"), x.dtype)
    return counts if x.stop_gradient else e.where(scalar(True, dtypes.bool_), counts, x)


@public
def standard_gamma(x: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Gamma numbers with the shapes `x` and scale 1. No gradient flows to `x`."""
    check_float("standard_gamma", x._value.spec)
    numbers = sample(*_draw(generator), _sizes("standard_gamma: the count of shapes", x), law="gamma")
    return astype(numbers.clip(min=finfo(x.dtype).tiny), x.dtype)  # Programs take their logarithm.


@public
def binomial(count: Tensor, prob: Tensor, *, generator: Generator | None = None) -> Tensor:
    """How many of `count` trials succeed, each with probability `prob`, as int64."""
    trials, chance = e.floor(_sizes("binomial: the count of counts", count)), astype(wrap(prob._value), dtypes.float64)
    require("binomial: the count of probabilities outside [0, 1],", (chance >= 0) & (chance <= 1))
    rarer = sample(*_draw(generator), trials, e.minimum(chance, 1 - chance), law="binomial")
    return astype(e.where(chance > 0.5, trials - rarer, rarer), dtypes.int64)


@public
def top_p_sampling(
    x: Tensor, ps: Tensor, threshold: Tensor | None = None, topp_seed: None = None, seed: int = -1, k: int = 0,
    mode: str = "truncated", return_top: bool = False,
) -> tuple[Tensor, ...]:  # fmt: skip
    """For each row of probabilities, one and its index, drawn from the likeliest that add up to the row's `ps`.

    Those below `threshold` are left out, but for the first. `return_top` adds the `k` largest and their indices.
    """
    if topp_seed is not None or mode != "truncated":
        raise NotImplementedError("top_p_sampling: topp_seed and modes other than 'truncated' are not supported.")
    order = x.argsort(-1, descending=True)
    ranked = x.take_along_axis(order, -1).astype("float32")
    before = ranked.cumsum(-1) - ranked
    is_kept = before < ps.reshape([-1, 1])
    is_kept = is_kept if threshold is None else is_kept & (ranked >= threshold.reshape([-1, 1]))
    own = {} if seed < 0 else {"generator": Generator().manual_seed(seed)}
    ids = order.take_along_axis(multinomial(ranked * (is_kept | (before == 0)), **own), -1)
    return x.take_along_axis(ids, -1), ids, *(x.topk(k) if return_top else ())
