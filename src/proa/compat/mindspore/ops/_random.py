"""Random numbers. A seed names a stream: calls differ from one another, and runs of the program do not."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import pad
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.arguments import ints
from proa.compat.mindspore._seed import stream
from proa.compat.mindspore._tensor import Function, as_core
from proa.compat.mindspore.ops._math import floating
from proa.compat.mindspore.ops._table import before, define
from proa.nn import functional
from proa.tensor import Generator

_F32, _I32, _I64 = dtypes.float32, dtypes.int32, dtypes.int64


def _source(seed: Any) -> Generator | None:
    """The stream for a seed. None, 0 and -1 mean the global one."""
    return seed if isinstance(seed, Generator) else stream(int(seed)) if seed is not None and int(seed) > 0 else None


def _restarted(seed: Any) -> Generator | None:
    """`_source` for the functions that give the same numbers at each call with a seed."""
    return Generator().manual_seed(int(seed)) if seed is not None and int(seed) > 0 else None


def _sizes(size: tuple[Any, ...]) -> tuple[int, ...]:
    return ints("size", size[0] if len(size) == 1 else size)


def _rand(*size: Any, dtype: Any = None, seed: Any = None) -> Core:
    """Numbers uniform in [0, 1)."""
    return paddle.rand(_sizes(size), dtype or _F32, generator=_source(seed))


def _randn(*size: Any, dtype: Any = None, seed: Any = None) -> Core:
    """Standard normal numbers."""
    return paddle.randn(_sizes(size), dtype or _F32, generator=_source(seed))


def _randint(low: Any, high: Any, size: Any, seed: Any = None, *, dtype: Any = None) -> Core:
    """Integers uniform in [low, high)."""
    return e.astype(paddle.randint(int(low), int(high), ints("size", size), generator=_source(seed)), dtype or _I64)


def _with(shape: Any, *parameters: Any) -> list[int]:
    return list(paddle.broadcast_shapes(ints("shape", shape), *[as_core(each).shape for each in parameters]))


def _uniform(shape: Any, minval: Any, maxval: Any, seed: Any = None, dtype: Any = _F32) -> Core:
    """Numbers, or integers, uniform in [minval, maxval)."""
    if dtype.is_integer:
        return _randint(minval, maxval, shape, seed, dtype=dtype)
    return _rand(_with(shape, minval, maxval), dtype=dtype, seed=seed) * (maxval - minval) + minval


def _laplace(shape: Any, seed: Any = None) -> Core:
    """Standard Laplace numbers."""
    first, second = paddle.log1p(-_rand([2, *ints("shape", shape)], seed=seed))
    return first - second


def _truncated_normal(shape: Any, *, dtype: Any = _F32, seed: Any = 0, seed2: int = 0) -> Core:
    """Standard normal numbers within two deviations."""
    share = math.erf(math.sqrt(2))
    return e.astype(paddle.erfinv((2 * _rand(shape, seed=seed) - 1) * share) * math.sqrt(2), dtype)


def _for_each(draw: Function, shape: Any, parameter: Core, seed: Any) -> Core:
    spread = paddle.broadcast_to(floating(parameter), [*ints("shape", shape), *parameter.shape])
    return draw(spread, generator=_source(seed))


def _multinomial(input: Core, num_samples: Any, replacement: bool = True, seed: Any = None) -> Core:
    """Indices drawn in proportion to the weights in each row."""
    return e.astype(paddle.multinomial(floating(input), int(num_samples), replacement, generator=_source(seed)), _I32)


def _categorical(logits: Core, num_sample: Any, seed: Any = 0, dtype: Any = _I64) -> Core:
    """Indices drawn by the softmax of each row."""
    return e.astype(_multinomial(functional.softmax(logits), num_sample, True, seed), dtype)


def _bernoulli(input: Core, p: Any = 0.5, seed: Any = None) -> Core:
    """Ones with the probability `p`, in the shape and dtype of `input`."""
    return e.astype(_rand(input.shape, seed=seed) < p, input.dtype)


def _shuffle(x: Core, seed: Any = None) -> Core:
    """The rows in a random order."""
    return take(x, paddle.randperm(len(x), generator=_source(seed)), axis=0)


def _choice_with_mask(input_x: Core, count: int = 256, seed: Any = None) -> tuple[Core, Core]:
    """The coordinates of `count` true elements drawn without replacement, and which rows are not just padding."""
    keys = paddle.where(paddle.flatten(input_x), _rand(input_x.size, dtype=dtypes.float64, seed=seed), -1.0)
    keys, flat = paddle.topk(pad(keys, [(0, max(count - keys.size, 0))], -1), count)
    flat, shape = e.masked(keys >= 0, flat), input_x.shape
    columns = [flat // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]
    return e.astype(paddle.stack(columns, 1), _I32), keys >= 0


def _dropped(x: Core, keep: float, seed: Any = None, axes: int | None = None) -> tuple[Core, Core]:
    """`x` with elements, or whole maps after the first `axes` axes, dropped; and which are kept."""
    if not 0 <= keep <= 1:
        raise ValueError(f"dropout: a probability must be in [0, 1], got {keep} for keeping.")
    shape = x.shape[:axes] + [1] * (x.ndim - len(x.shape[:axes]))
    is_kept = _rand(shape, seed=seed) < keep
    return e.masked(is_kept, x / (keep or 1.0)), paddle.broadcast_to(is_kept, x.shape)


def _dropout_operator(x: Core, *, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> tuple[Core, Core]:
    """`x` with each element kept with `keep_prob` and scaled up, and the mask."""
    y, is_kept = _dropped(x, keep_prob, Seed0 + (Seed1 << 31))
    return y, e.astype(is_kept, x.dtype)


def _dropout(input: Core, p: float = 0.5, training: bool = True, seed: Any = None) -> Any:
    """`input` with each element zeroed with the probability `p`. Before 2.0, the mask follows."""
    if before(2, 0):
        return _dropout_operator(input, keep_prob=1 - p)
    return _dropped(input, 1 - p, seed)[0] if seed and training else functional.dropout(input, p, training=training)


def _dropout_of_rank(rank: int) -> Function:
    return lambda input, p=0.5, training=True: _dropped(input, 1 - p, None, -rank)[0] if training else input


define({
    "rand": _rand,
    "randn": _randn,
    "randint": _randint,
    "rand_like": lambda input, seed=None, *, dtype=None: _rand(input.shape, dtype=dtype or input.dtype, seed=seed),
    "randn_like": lambda input, seed=None, *, dtype=None: _randn(input.shape, dtype=dtype, seed=seed),
    "randint_like": lambda input, low, high, seed=None, *, dtype=None: _randint(
        low, high, input.shape, seed, dtype=dtype or input.dtype),
    "UniformReal": lambda shape, *, seed=0, seed2=0: _rand(shape, seed=seed),
    "UniformInt": lambda shape, minval, maxval, *, seed=0, seed2=0: _randint(minval, maxval, shape, seed, dtype=_I32),
    "uniform": _uniform,
    "StandardNormal": lambda shape, *, seed=0, seed2=0: _randn(shape, seed=seed),
    "standard_normal": lambda shape, seed=None: _randn(shape, seed=seed),
    "normal": lambda shape, mean, stddev, seed=None: _randn(_with(shape, mean, stddev), seed=seed) * stddev + mean,
    "TruncatedNormal": _truncated_normal,
    "LogNormalReverse": lambda input, *, mean=1.0, std=2.0: paddle.exp(
        _randn(input.shape, dtype=input.dtype) * std + mean),
    "Cauchy": lambda *, size, median=0.0, sigma=1.0: median + sigma * paddle.tan(math.pi * (_rand(size) - 0.5)),
    "StandardLaplace": lambda shape, *, seed=0, seed2=0: _laplace(shape, seed),
    "standard_laplace": _laplace,
    "laplace": lambda shape, mean, lambda_param, seed=None: _laplace(
        _with(shape, mean, lambda_param), seed) * lambda_param + mean,
    "RandomGamma": lambda shape, alpha, *, seed=0, seed2=0: _for_each(paddle.standard_gamma, shape, alpha, seed),
    "random_gamma": lambda shape, alpha, seed=None: _for_each(paddle.standard_gamma, shape, alpha, seed),
    "RandomPoisson": lambda shape, rate, *, seed=0, seed2=0, dtype=_I64: e.astype(
        _for_each(paddle.poisson, shape, rate, seed), dtype),
    "random_poisson": lambda shape, rate, seed=None, dtype=_F32: e.astype(
        _for_each(paddle.poisson, shape, rate, seed), dtype),
    "Bernoulli": lambda x, p=0.5, *, seed=-1: _bernoulli(x, p, seed),
    "bernoulli": lambda input, p=0.5, seed=None: _bernoulli(input, p, _restarted(seed)),
    "Multinomial": lambda x, num_samples, *, seed=0, seed2=0, dtype=_I32: e.astype(
        _multinomial(x, num_samples, True, seed), dtype),
    "multinomial": _multinomial,
    "RandomCategorical": lambda logits, num_sample, seed=0, *, dtype=_I64: _categorical(
        logits, num_sample, seed, dtype),
    "random_categorical": _categorical,
    "RandomShuffle": lambda x, *, seed=0, seed2=0: _shuffle(x, seed),
    "shuffle": _shuffle,
    "randperm": lambda n, seed=0, offset=0, dtype=_I64: e.astype(
        paddle.randperm(int(n), generator=_restarted(seed + (offset << 31))), dtype),
    "Randperm": lambda n, *, max_length=1, pad=-1, dtype=_I32: paddle.concat(
        [paddle.randperm(int(n)), paddle.full([max_length - int(n)], pad, _I64)]).astype(dtype),
    "RandomChoiceWithMask": lambda input_x, *, count=256, seed=0, seed2=0: _choice_with_mask(input_x, count, seed),
    "choice_with_mask": _choice_with_mask,
    "Dropout": _dropout_operator,
    "DropoutGenMask": lambda shape, keep_prob, *, Seed0=0,
    Seed1=0: _rand(shape, seed=Seed0 + (Seed1 << 31)) < keep_prob,
    "DropoutDoMask": lambda input_x, mask, keep_prob: e.masked(mask, input_x / keep_prob).astype(input_x.dtype),
    "Dropout2D Dropout3D": lambda x, *, keep_prob=0.5: _dropped(x, keep_prob, None, 2),
    "dropout": _dropout,
    "dropout1d": _dropout_of_rank(1),
    "dropout2d": _dropout_of_rank(2),
    "dropout3d": _dropout_of_rank(3),
})  # fmt: skip
