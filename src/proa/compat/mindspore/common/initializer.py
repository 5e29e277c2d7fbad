"""Initial values. They are drawn at once, from NumPy's global generator, which `set_seed` seeds."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._tensor import Tensor, as_core, core_dtype, shell

__all__ = [
    "Initializer", "initializer", "Zero", "One", "Constant", "Uniform", "Normal", "TruncatedNormal", "XavierUniform",
    "XavierNormal", "HeUniform", "HeNormal", "VarianceScaling", "Identity", "Orthogonal", "Sparse", "Dirac",
]  # fmt: skip

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "sigmoid": 1, "linear": 1}
_GAINS |= {f"conv{kind}{rank}d": 1 for kind in ("", "_transpose") for rank in (1, 2, 3)}


def _assignment(arr: np.ndarray, num: Any) -> np.ndarray:
    arr[...] = num
    return arr


def _calculate_fan_in_and_fan_out(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) < 2:
        raise ValueError(f"This initializer needs at least two axes, got the shape {shape}.")
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def _calculate_correct_fan(shape: tuple[int, ...], mode: str) -> float:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(shape)
    fans = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
    if mode.lower() not in fans:
        raise ValueError(f"mode must be one of {', '.join(fans)}, got {mode!r}.")
    return fans[mode.lower()]


def _calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"nonlinearity must be leaky_relu or one of {', '.join(_GAINS)}, got {nonlinearity!r}.")
    return _GAINS[nonlinearity]


def _truncated(shape: tuple[int, ...], low: float, high: float) -> np.ndarray:
    if not low < high:
        raise ValueError(f"TruncatedNormal: a must be less than b, got {low} and {high}.")
    values = np.random.standard_normal(math.prod(shape))
    redrawn = np.flatnonzero((values < low) | (values > high))
    while redrawn.size:
        values[redrawn] = fresh = np.random.standard_normal(redrawn.size)
        redrawn = redrawn[(fresh < low) | (fresh > high)]
    return values.reshape(shape)


class Initializer:
    """The base of initializers. A subclass fills a NumPy array in `_initialize`."""

    seed = (0, 0)  # for `random_normal`

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _initialize(self, arr: np.ndarray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _initialize.")

    def __call__(self, arr: np.ndarray) -> None:
        self._initialize(arr)


class Constant(Initializer):
    """`value` everywhere."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: np.ndarray) -> None:
        arr[...] = np.asarray(self.value)


class Zero(Constant):
    """Zeros."""

    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    """Ones."""

    def __init__(self) -> None:
        super().__init__(1)


class Uniform(Initializer):
    """Uniform in [-scale, scale]."""

    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _initialize(self, arr: np.ndarray) -> None:
        arr[...] = np.random.uniform(-self.scale, self.scale, arr.shape)


class Normal(Initializer):
    """Normal, with the spread first."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _initialize(self, arr: np.ndarray) -> None:
        arr[...] = np.random.normal(self.mean, self.sigma, arr.shape)


class TruncatedNormal(Initializer):
    """Normal, kept between `a` and `b` times `sigma` from the mean."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0) -> None:
        self.sigma, self.mean, self.a, self.b = sigma, mean, a, b

    def _initialize(self, arr: np.ndarray) -> None:
        arr[...] = _truncated(arr.shape, self.a, self.b) * self.sigma + self.mean


class VarianceScaling(Initializer):
    """Noise with the variance `scale` over the fan that `mode` names."""

    def __init__(self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal") -> None:
        if distribution not in ("uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"VarianceScaling: there is no distribution {distribution!r}.")
        self.scale, self.mode, self.distribution = scale, mode, distribution

    def _initialize(self, arr: np.ndarray) -> None:
        sigma = math.sqrt(self.scale / max(1, _calculate_correct_fan(arr.shape, self.mode)))
        if self.distribution == "truncated_normal":
            TruncatedNormal(sigma / 0.87962566103423978)(arr)  # the spread of a normal cut at two sigmas
        else:
            (Uniform(sigma * math.sqrt(3)) if self.distribution == "uniform" else Normal(sigma))(arr)


class _Xavier(VarianceScaling):
    def __init__(self, gain: float = 1) -> None:
        super().__init__(gain**2, "fan_avg", self.distribution)
        self.gain = gain


class XavierUniform(_Xavier):
    """Uniform, with the variance 2 * gain**2 / (fan_in + fan_out)."""

    distribution = "uniform"


class XavierNormal(_Xavier):
    """Normal, with the variance 2 * gain**2 / (fan_in + fan_out)."""

    distribution = "untruncated_normal"


class _He(VarianceScaling):
    def __init__(self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> None:
        super().__init__(_calculate_gain(nonlinearity, negative_slope) ** 2, mode, self.distribution)
        self.negative_slope, self.nonlinearity = negative_slope, nonlinearity


class HeUniform(_He):
    """Uniform, with the variance that keeps a signal's size through `nonlinearity`."""

    distribution = "uniform"


class HeNormal(_He):
    """Normal, with the variance that keeps a signal's size through `nonlinearity`."""

    distribution = "untruncated_normal"


class Identity(Initializer):
    """The identity matrix."""

    def _initialize(self, arr: np.ndarray) -> None:
        if arr.ndim != 2:
            raise ValueError(f"Identity: expected two axes, got the shape {arr.shape}.")
        arr[...] = np.eye(*arr.shape)


class Orthogonal(Initializer):
    """`gain` times a random orthogonal matrix, whose columns are all axes after the first."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _initialize(self, arr: np.ndarray) -> None:
        rows, columns = arr.shape[0], _calculate_fan_in_and_fan_out(arr.shape)[0]
        q, r = np.linalg.qr(np.random.standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r)) * self.gain
        arr[...] = (q.T if rows < columns else q).reshape(arr.shape)


class Sparse(Initializer):
    """A normal matrix with the share `sparsity` of each column zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        self.sparsity, self.sigma = sparsity, sigma

    def _initialize(self, arr: np.ndarray) -> None:
        if arr.ndim != 2:
            raise ValueError(f"Sparse: expected two axes, got the shape {arr.shape}.")
        Normal(self.sigma)(arr)
        arr[np.random.random(arr.shape).argsort(0) < math.ceil(self.sparsity * len(arr))] = 0


class Dirac(Initializer):
    """The weight of a convolution that passes its input on."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = groups

    def _initialize(self, arr: np.ndarray) -> None:
        if not 3 <= arr.ndim <= 5 or len(arr) % self.groups:
            raise ValueError(f"Dirac: the shape {arr.shape} is no weight of a convolution in {self.groups} groups.")
        arr[...], width = 0, len(arr) // self.groups
        for row in range(len(arr)):
            if row % width < arr.shape[1]:
                arr[(row, row % width, *[size // 2 for size in arr.shape[2:]])] = 1


_BY_NAME = {name.lower(): globals()[name] for name in __all__[2:]} | {"zeros": Zero, "ones": One}


def initializer(init: Any, shape: Any = None, dtype: Any = mstype.float32) -> Tensor:
    """A tensor of `shape` from an initializer, its name or a number. A tensor must have that shape already."""
    sizes = None if shape is None else (int(shape),) if isinstance(shape, numbers.Integral) else tuple(map(int, shape))
    if isinstance(init, Tensor):
        if sizes is not None and init.shape != sizes:
            raise ValueError(f"initializer: the tensor has the shape {init.shape}, but {sizes} is needed.")
        return init
    if isinstance(init, str):
        if (kind := _BY_NAME.get(init.lower().replace("_", ""))) is None:
            raise ValueError(f"initializer: there is no initializer {init!r}; choose from {', '.join(_BY_NAME)}.")
        init = kind()
    elif isinstance(init, numbers.Number):
        init = Constant(init)
    elif not isinstance(init, Initializer):
        raise TypeError(f"initializer: expected a Tensor, a name, an Initializer or a number, got {init!r:.80}.")
    if sizes is None or min(sizes, default=0) < 0:
        raise ValueError(f"initializer: expected a shape without negative sizes, got {shape}.")
    array = np.zeros(sizes, core_dtype(dtype).numpy)
    init(array)
    return shell(as_core(array))


def _register(*aliases: str) -> Any:
    """A decorator that lets `initializer` find a class by its name or by these."""

    def register(kind: Any) -> Any:
        _BY_NAME.update({name.lower().replace("_", ""): kind for name in (kind.__name__, *aliases)})
        return kind

    return register


def random_normal(shape: Any, seed: int, seed2: int, output_tensor: Tensor) -> None:
    """Of 1.x: fill `output_tensor` with standard normal numbers, from NumPy's global generator if the seeds are 0."""
    source: Any = np.random.default_rng([seed, seed2]) if seed or seed2 else np.random
    output_tensor.assign_value(Tensor(source.standard_normal(shape), output_tensor.dtype))
