"""The base of the built-in distributions, which make one of the core's for each call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from proa import tensor as paddle
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa.compat.mindspore._seed import drawing_from
from proa.compat.mindspore._tensor import Tensor, as_core, core_dtype, shell
from proa.compat.mindspore.nn.probability.distribution._base import Distribution


def _floating(value: Any, dtype: dtypes.DType) -> Core:
    core = as_core(value) if isinstance(value, Tensor) else as_core(value, dtype)
    return core if core.dtype.is_float else core.astype(dtype)


class Family(Distribution):
    """Its hooks, from `_log_density` on, take the core's distribution and tensors."""

    _kind: ClassVar[Callable[..., Any]]  # of the core
    _positive: ClassVar[tuple[str, ...]] = ()
    _is_reparameterized = True

    def __init__(self, seed: int | None, dtype: Any, name: str, **given: Any) -> None:
        super().__init__(seed, dtype, name, {**given, "seed": seed, "dtype": dtype, "name": name})
        self._names, self._float = tuple(given), core_dtype(dtype) if core_dtype(dtype).is_float else dtypes.float32
        for key, value in given.items():
            held = value if value is None or isinstance(value, Tensor) else shell(as_core(value, self._float))
            setattr(self, f"_given_{key}", held)
            if not hasattr(Distribution, key) and held is not None:
                vars(self)[key] = held
            if held is not None and key in self._positive and not (held.asnumpy() > 0).all():
                raise ValueError(f"{name}: {key} must be positive, got {value}.")

    @property
    def broadcast_shape(self) -> tuple[int, ...] | None:
        """That of the parameters together, if the constructor was given all."""
        held = [getattr(self, f"_given_{key}") for key in self._names]
        return None if any(each is None for each in held) else np.broadcast_shapes(*[each.shape for each in held])

    batch_shape = broadcast_shape

    @property
    def is_scalar_batch(self) -> bool:
        """Whether it is a single distribution."""
        return self.batch_shape == ()

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_other: bool = False) -> list[Core]:
        """The parameters of a call. The original spells their keywords in several ways."""
        found, endings = [], ("_b", "1_b") if is_other else ("", "_a", "1")
        if len(args) > len(self._names):
            raise TypeError(f"{self.name}: expected at most the parameters {self._names}, got {len(args)}.")
        for place, key in enumerate(self._names):
            given = [*args[place : place + 1], *(kwargs.pop(key + end) for end in endings if key + end in kwargs)]
            if len(given) > 1:
                raise TypeError(f"{self.name}: {key} is given twice.")
            value = given[0] if given and given[0] is not None else None if is_other else getattr(self, f"_given_{key}")
            if value is None:
                raise ValueError(f"{self.name}: {key + endings[0]} was given neither here nor to the constructor.")
            found.append(_floating(value, self._float))
        if kwargs and not is_other:
            raise TypeError(f"{self.name}: there are no parameters {sorted(kwargs)}.")
        return found

    def _made(self, arguments: list[Core]) -> Any:
        return type(self)._kind(*(paddle.broadcast_tensors(arguments) if len(arguments) > 1 else arguments))

    def _of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._made(self._arguments(args, kwargs))

    def _at(self, hook: Callable[[Any, Core], Core], value: Any, args: Any, kwargs: Any) -> Tensor:
        arguments = self._arguments(args, kwargs)
        return shell(hook(self._made(arguments), as_core(value, arguments[0].dtype)))

    def _log_prob(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._at(self._log_density, value, args, kwargs)

    def _cdf(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._at(self._below, value, args, kwargs)

    def _mean(self, *args: Any, **kwargs: Any) -> Tensor:
        return shell(self._of(args, kwargs).mean)

    def _var(self, *args: Any, **kwargs: Any) -> Tensor:
        return shell(self._of(args, kwargs).variance)

    def _mode(self, *args: Any, **kwargs: Any) -> Tensor:
        return shell(self._peak(self._of(args, kwargs)).astype(core_dtype(self.dtype)))

    def _entropy(self, *args: Any, **kwargs: Any) -> Tensor:
        return shell(self._of(args, kwargs).entropy())

    def _sample(self, shape: Any = (), *args: Any, **kwargs: Any) -> Tensor:
        made = self._of(args, kwargs)
        with drawing_from(self.seed):
            drawn = made.rsample(shape) if self._is_reparameterized else made.sample(shape)
        return shell(drawn.astype(core_dtype(self.dtype)))

    def _pair(self, dist: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        if dist != self._get_dist_type():
            raise ValueError(f"{self.name}: the other distribution must be {self._get_dist_type()!r}, got {dist!r}.")
        other = self._made(self._arguments(args[: len(self._names)], kwargs, is_other=True))
        return self._of(args[len(self._names) :], kwargs), other

    def _kl_loss(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        return shell(self._divergence(*self._pair(dist, args, kwargs)))

    def _cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        own, other = self._pair(dist, args, kwargs)
        return shell(own.entropy() + self._divergence(own, other))

    def _get_dist_args(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        return tuple(map(shell, self._arguments(args, kwargs)))

    def _get_dist_type(self) -> str:
        return next(kind.__name__ for kind in type(self).__mro__ if "_kind" in vars(kind))

    def _log_density(self, made: Any, x: Core) -> Any:
        return made.log_prob(x)

    def _below(self, made: Any, x: Core) -> Any:
        if not hasattr(made, "cdf"):
            raise NotImplementedError(f"{self.cls_name} has no cdf.")
        return made.cdf(x)

    def _peak(self, made: Any) -> Any:
        if not hasattr(made, "loc"):
            raise NotImplementedError(f"{self.cls_name} has no mode.")
        return made.loc

    def _divergence(self, own: Any, other: Any) -> Any:
        return own.kl_divergence(other)
