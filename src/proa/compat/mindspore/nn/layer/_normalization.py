"""Normalisation by batch, layer, group and instance."""

from __future__ import annotations

from typing import Any

from proa._engine import release
from proa._engine.core.primitive import composite, composite_many
from proa._engine.core.primitives.elementwise import commit, widened
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.primitives.normalization import normalize
from proa._engine.core.primitives.reduction import count
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import wrap
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.norms import batch_norm, by_channel
from proa._lib.ops.support import channels_first, check_rank, in_format, number
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._parameter import Parameter, move_statistics
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.common.initializer import initializer
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._operators import has_replacement, operator
from proa.compat.mindspore.nn.layer._basic import positive
from proa.nn.functional import group_norm, instance_norm

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm", "GlobalBatchNorm", "LayerNorm", "GroupNorm",
    "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d",
]  # fmt: skip


@composite_many
def _batch_statistics(x: Core, gamma: Core, beta: Core, *moving: Core, options: tuple[Any, ...]) -> list[Core]:
    (old_mean, old_variance, keep), (epsilon, data_format, is_unbiased) = moving, options
    y, axes = channels_first("BatchNorm", x, data_format), (0, *range(2, x.ndim))
    size, affine = count(y, axes), by_channel("BatchNorm", y, gamma=gamma, beta=beta)
    y, mean, variance = normalize.many(y, *affine, axes=axes, epsilon=epsilon)
    if is_unbiased and size > 1:
        variance = variance * (size / (size - 1))
    pairs = (old_mean, mean), (old_variance, variance)
    moved = [commit(old, widened(old) * keep + reshaped(new, old.shape) * (1 - keep)) for old, new in pairs]
    return [in_format(y, data_format), *moved]


class _BatchNorm(Cell):
    _ranks: tuple[int, ...] = (2, 3, 4, 5)
    shape, reshape, square, sqrt = map(operator, ("Shape", "Reshape", "Square", "Sqrt"))
    reduce_mean = operator("ReduceMean", keep_dims=True)
    bn_train = operator("BatchNorm", lambda cell: cell._operator_settings(), is_training=True)
    bn_infer = operator("BatchNorm", lambda cell: cell._operator_settings())
    _replaceable = "bn_train", "bn_infer"

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.9, affine: bool = True,
        gamma_init: Any = "ones", beta_init: Any = "zeros", moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones", use_batch_statistics: bool | None = None, data_format: str = "NCHW",
        dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        positive(self, num_features=num_features)
        if not 0 <= momentum <= 1:
            raise ValueError(f"{self.cls_name}: momentum must be in [0, 1], got {momentum}.")
        self.eps, self.use_batch_statistics, self.format = eps, use_batch_statistics, data_format
        self.momentum = 1.0 - momentum  # The attribute is the batch's share, as in the original.
        self._settings = eps, self.momentum, data_format  # Its operators are built now, and see no later change.
        inits = {"moving_mean": moving_mean_init, "moving_variance": moving_var_init, "gamma": gamma_init}
        for name, init in (inits | {"beta": beta_init}).items():
            trains = bool(affine) and name in ("gamma", "beta")
            setattr(self, name, Parameter(initializer(init, num_features, dtype), name, trains))

    def _operator_settings(self) -> dict[str, Any]:
        return dict(zip(("epsilon", "momentum", "data_format"), self._settings))

    def construct(self, x: Tensor) -> Tensor:
        core, mean, variance = x._tensor, self.moving_mean, self.moving_variance
        check_rank(type(self).__name__, core, *self._ranks)
        by_batch = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        if self._holds_operators and has_replacement(self):
            return (self.bn_train if by_batch else self.bn_infer)(x, self.gamma, self.beta, mean, variance)[0]
        inputs = core, self.gamma._leaf, self.beta._leaf, wrap(mean._leaf._value), wrap(variance._leaf._value)
        epsilon, momentum, data_format = self._settings
        if not by_batch:
            return shell(batch_norm(*inputs, epsilon=epsilon, data_format=data_format))
        options = epsilon, data_format, release.of("mindspore") >= (2, 1)
        y, new_mean, new_variance = _batch_statistics.many(*inputs, number(1 - momentum, core), options=options)
        move_statistics((mean, variance), (new_mean, new_variance))
        return shell(y)

    def extend_repr(self) -> str:
        members = ", ".join(
            f"{name}={getattr(self, name)}" for name in ("gamma", "beta", "moving_mean", "moving_variance")
        )
        return f"num_features={self.num_features}, eps={self.eps}, momentum={1 - self.momentum}, {members}"


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of [N, C] or [N, C, L]: by the batch in training, and else by moving statistics."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for images."""

    _ranks = (4,)


class BatchNorm3d(Cell):
    """`BatchNorm1d` for volumes. The parameters belong to the child `bn2d`, as the original's checkpoints have it."""

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.9, affine: bool = True,
        gamma_init: Any = "ones", beta_init: Any = "zeros", moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones", use_batch_statistics: bool | None = None, dtype: Any = mstype.float32, *,
        data_format: str = "NCDHW",
    ) -> None:  # fmt: skip
        super().__init__()
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        self.bn2d = BatchNorm2d(num_features, eps, momentum, affine, *inits, use_batch_statistics, data_format, dtype)
        self.bn2d._ranks = (5,)

    def construct(self, x: Tensor) -> Tensor:
        return self.bn2d(x)


class SyncBatchNorm(_BatchNorm):
    """Batch norm whose statistics in training are those of all ranks, or of this rank's list in `process_groups`."""

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.9, affine: bool = True,
        gamma_init: Any = "ones", beta_init: Any = "zeros", moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones", use_batch_statistics: bool | None = None, process_groups: Any = None,
        dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        from proa._lib.communication.communicator import world

        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        super().__init__(num_features, eps, momentum, affine, *inits, use_batch_statistics, dtype=dtype)
        self.process_groups, self._peers = process_groups, None
        if process_groups is not None and world().size > 1:
            if sorted(rank for ranks in process_groups for rank in ranks) != list(range(world().size)):
                raise ValueError(f"SyncBatchNorm: process_groups must list each rank once, got {process_groups}.")
            groups = [world().subset(list(ranks), None) for ranks in process_groups]  # which every rank must ask for
            self._peers = next(group for group in groups if group is not None)

    def construct(self, x: Tensor) -> Tensor:
        from proa._lib.communication.communicator import world
        from proa._lib.ops import norms
        from proa._lib.ops.norms import channel_moments, statistics

        peers = self._peers or world()
        if peers.size == 1 or not (self.training if self.use_batch_statistics is None else self.use_batch_statistics):
            return super().construct(x)
        if self._holds_operators and has_replacement(self):
            raise NotImplementedError(f"{self.cls_name}: bn_train and bn_infer cannot be replaced on several ranks.")
        core, affine, (epsilon, momentum, _) = x._tensor, (self.gamma._leaf, self.beta._leaf), self._settings
        (moments,) = peers.combine([channel_moments(core, data_format=self.format)], "sum", "SyncBatchNorm")
        mean, variance = statistics.many(moments, dtype=widened(core).dtype)
        y = batch_norm(core, *affine, mean, variance, epsilon=epsilon, data_format=self.format)
        if release.of("mindspore") >= (2, 1):  # The last of the moments is the count.
            variance = variance * (moments[-1] / (moments[-1] - 1).clip(1)).astype(variance.dtype)
        moving, keep = (self.moving_mean, self.moving_variance), number(1 - momentum, core)
        pairs = zip(moving, (mean, variance))
        move_statistics(moving, [norms.moved(wrap(old._leaf._value), wrap(new._value), keep) for old, new in pairs])
        return shell(y)


class GlobalBatchNorm(SyncBatchNorm):
    """`SyncBatchNorm` within each run of `device_num_each_group` ranks."""

    def __init__(self, *args: Any, device_num_each_group: int = 2, **kwargs: Any) -> None:
        from proa._lib.communication.communicator import world

        ranks, size = list(range(world().size)), device_num_each_group
        kwargs["process_groups"] = [ranks[start : start + size] for start in ranks[::size]]
        super().__init__(*args, **kwargs)


class GroupNorm(Cell):
    """Normalises each sample of [N, C, ...] within `num_groups` groups of channels."""

    shape, reshape, square, sqrt = map(operator, ("Shape", "Reshape", "Square", "Sqrt"))
    reduce_mean, reduce_sum = operator("ReduceMean", keep_dims=True), operator("ReduceSum", keep_dims=True)

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, gamma_init: Any = "ones",
        beta_init: Any = "zeros", dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        positive(self, num_groups=num_groups, num_channels=num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{self.cls_name}: {num_channels} channels do not divide into {num_groups} groups.")
        self.eps, self.affine = eps, affine
        self.gamma = Parameter(initializer(gamma_init, num_channels, dtype), "gamma", bool(affine))
        self.beta = Parameter(initializer(beta_init, num_channels, dtype), "beta", bool(affine))

    def construct(self, x: Tensor) -> Tensor:
        return shell(group_norm(x._tensor, self.num_groups, self.eps, self.gamma._tensor, self.beta._tensor))


class _InstanceNorm(_BatchNorm):
    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True,
        gamma_init: Any = "ones", beta_init: Any = "zeros", dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__(num_features, eps, 1 - momentum, affine, gamma_init, beta_init, dtype=dtype)

    def construct(self, x: Tensor) -> Tensor:
        check_rank(self.cls_name, x._tensor, *self._ranks)
        return shell(instance_norm(x._tensor, weight=self.gamma._tensor, bias=self.beta._tensor, eps=self._settings[0]))


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample of [N, C, L] by its own statistics, in and out of training."""

    _ranks = (3,)


class InstanceNorm2d(_InstanceNorm):
    """`InstanceNorm1d` for images."""

    _ranks = (4,)


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm1d` for volumes."""

    _ranks = (5,)


@composite
def layer_norm(x: Core, gamma: Core, beta: Core, *, options: tuple[Any, ...]) -> Core:
    """Normalise from one axis on, and then scale and shift from another."""
    norm_axis, params_axis, epsilon = options
    if not gamma.shape == beta.shape == x.shape[params_axis:]:
        raise ShapeError(f"LayerNorm: gamma {gamma.shape} does not fit x {x.shape} from the axis {params_axis} on.")
    return normalize.many(x, widened(gamma), widened(beta), axes=tuple(range(x.ndim))[norm_axis:], epsilon=epsilon)[0]


class LayerNorm(Cell):
    """Normalises over the axes from `begin_norm_axis` on; gamma and beta span those from `begin_params_axis` on."""

    layer_norm = operator(
        "LayerNorm", lambda cell: dict(zip(("begin_norm_axis", "begin_params_axis", "epsilon"), cell._options))
    )
    _replaceable = ("layer_norm",)

    def __init__(
        self, normalized_shape: Any, begin_norm_axis: int = -1, begin_params_axis: int = -1, gamma_init: Any = "ones",
        beta_init: Any = "zeros", epsilon: float = 1e-7, dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        if not isinstance(normalized_shape, tuple | list):
            raise TypeError(f"LayerNorm: normalized_shape must be a tuple or a list, got {normalized_shape!r}.")
        self.normalized_shape, self.epsilon = normalized_shape, epsilon
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self._options = begin_norm_axis, begin_params_axis, epsilon
        self.gamma = Parameter(initializer(gamma_init, normalized_shape, dtype), "gamma")
        self.beta = Parameter(initializer(beta_init, normalized_shape, dtype), "beta")

    def construct(self, input_x: Tensor) -> Tensor:
        if self._holds_operators and has_replacement(self):
            return self.layer_norm(input_x, self.gamma, self.beta)[0]
        return shell(layer_norm(input_x._tensor, self.gamma._tensor, self.beta._tensor, options=self._options))
