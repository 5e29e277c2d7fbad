"""Mixed precision. At every level, parameters, gradients and the network's outputs stay float32."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from proa._engine.ir import dtypes
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore import nn, ops
from proa.compat.mindspore._autograd import overflows
from proa.compat.mindspore._loss_scale_managers import DynamicLossScaleManager, FixedLossScaleManager, LossScaleManager
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, flattened, mapped, shell
from proa.compat.mindspore.nn._cell import cast_floats
from proa.compat.mindspore.ops._state import assign

__all__ = [
    "auto_mixed_precision", "custom_mixed_precision", "build_train_network", "get_white_list", "get_black_list",
    "all_finite", "LossScaler", "StaticLossScaler", "DynamicLossScaler", "LossScaleManager", "FixedLossScaleManager",
    "DynamicLossScaleManager",
]  # fmt: skip

_LOW_CELLS = "Conv1d Conv2d Conv3d Conv1dTranspose Conv2dTranspose Conv3dTranspose Dense LSTMCell RNNCell GRUCell"
_LOW_OPS = "Conv2D Conv3D Conv2DTranspose Conv3DTranspose Conv2DBackpropInput MatMul BatchMatMul PReLU ReLU Ger"


def get_white_list() -> list[type]:
    """The cells and operators that O1 computes in low precision."""
    found = [vars(nn).get(name) for name in _LOW_CELLS.split()] + [vars(ops).get(name) for name in _LOW_OPS.split()]
    return list(filter(None, found))


def get_black_list() -> list[type]:
    """The cells that O2 keeps in float32."""
    return [nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LayerNorm]


class _Lowered:
    """An operator that computes in low precision, and gives float32."""

    def __init__(self, operator: Any, dtype: mstype.Type) -> None:
        self.operator, self.dtype = operator, dtype

    def __call__(self, *args: Any) -> Any:
        return cast_floats(self.operator(*cast_floats(args, self.dtype._core)), dtypes.float32)


def _island(cell: Any, inside: mstype.Type, outside: mstype.Type) -> None:
    cell.to_float(inside)._change(_output_type=outside._core)


def custom_mixed_precision(
    network: nn.Cell, *, white_list: Iterable[type] | None = None, black_list: Iterable[type] | None = None,
    dtype: mstype.Type = mstype.float16,
) -> nn.Cell:  # fmt: skip
    """Make `network` compute what is in `white_list` in `dtype`, or all but what is in `black_list`."""
    if (white_list is None) == (black_list is None):
        raise ValueError("custom_mixed_precision: give either white_list or black_list.")
    if dtype not in (mstype.float16, mstype.bfloat16):
        raise ValueError(f"Mixed precision needs the dtype float16 or bfloat16, got {dtype}.")
    low, full = tuple(white_list or ()), tuple(black_list or ())
    if black_list is not None:
        network.to_float(dtype)
    for _, cell in network.cells_and_names():
        if isinstance(cell, low):
            _island(cell, dtype, mstype.float32)
        elif isinstance(cell, full):
            _island(cell, mstype.float32, dtype)
        elif cell._float_type is None:
            own = {name: op for name, op in vars(cell).items() if isinstance(op, ops.Primitive) and isinstance(op, low)}
            vars(cell).update({name: _Lowered(op, dtype) for name, op in own.items()})
    return network if black_list is None else network._change(_output_type=dtypes.float32)


AMP_WHITE_LIST, AMP_BLACK_LIST = get_white_list(), get_black_list()


def _auto_black_list(network: nn.Cell, black_list: Iterable[type], dtype: mstype.Type = mstype.float16) -> nn.Cell:
    return custom_mixed_precision(network, black_list=black_list, dtype=dtype)


def _auto_white_list(network: nn.Cell, white_list: Iterable[type], dtype: mstype.Type = mstype.float16) -> nn.Cell:
    return custom_mixed_precision(network, white_list=white_list, dtype=dtype)


def auto_mixed_precision(network: nn.Cell, amp_level: str = "O0", dtype: mstype.Type = mstype.float16) -> nn.Cell:
    """Make `network` compute in `dtype`: nothing (O0), products (O1), all but norms (O2), or all (O3)."""
    if amp_level not in ("O0", "O1", "O2", "O3", "auto"):
        raise ValueError(f"The level of mixed precision must be O0, O1, O2, O3 or auto, got {amp_level!r}.")
    if amp_level == "O0":
        return network
    if amp_level in ("O1", "auto"):
        return custom_mixed_precision(network, white_list=get_white_list(), dtype=dtype)
    return custom_mixed_precision(network, black_list=get_black_list() if amp_level == "O2" else [], dtype=dtype)


def build_train_network(
    network: nn.Cell, optimizer: Any, loss_fn: Any = None, level: str = "O0", boost_level: str = "O0", **kwargs: Any
) -> nn.Cell:
    """A training cell at a level of mixed precision. O2 scales the loss dynamically.

    The keywords `cast_model_type`, `keep_batchnorm_fp32` and `loss_scale_manager` override the level's choices.
    """
    if unknown := kwargs.keys() - {"cast_model_type", "keep_batchnorm_fp32", "loss_scale_manager"}:
        raise ValueError(f"build_train_network: there are no settings {sorted(unknown)}.")
    if boost_level != "O0":
        raise NotImplementedError(f"build_train_network: boost_level={boost_level!r} is not supported.")
    manager = kwargs.get("loss_scale_manager", DynamicLossScaleManager() if level == "O2" else None)
    if kwargs.get("cast_model_type", mstype.float16 if level in ("O2", "O3") else None) is mstype.float16:
        level = "O2" if kwargs.get("keep_batchnorm_fp32", level == "O2") else "O3"
    elif level in ("O2", "O3"):
        level = "O0"
    network = auto_mixed_precision(network, level)
    if loss_fn is not None:
        network = nn.WithLossCell(network, loss_fn)
    if manager is not None and (update_cell := manager.get_update_cell()) is not None:
        return nn.TrainOneStepWithLossScaleCell(network, optimizer, update_cell).set_train()
    return nn.TrainOneStepCell(network, optimizer, float(manager.get_loss_scale()) if manager else 1.0).set_train()


def all_finite(inputs: Any, status: Any = None) -> Tensor:
    """Whether no tensor of `inputs` holds an infinity or NaN."""
    return shell(~overflows(*[each._tensor for each in flattened(inputs)]))


class LossScaler:
    """The base of scalers for training loops that are written as functions."""

    scale_value: Parameter

    def scale(self, inputs: Any) -> Any:
        """`inputs` times the scale."""
        return mapped(lambda x: x * self.scale_value.astype(x.dtype), inputs)

    def unscale(self, inputs: Any) -> Any:
        """`inputs` divided by the scale."""
        return mapped(lambda x: (x / self.scale_value).astype(x.dtype), inputs)

    def adjust(self, grads_finite: Any) -> bool:
        """Take note of whether a step's gradients were finite."""
        return False


class StaticLossScaler(LossScaler):
    """One scale."""

    def __init__(self, scale_value: float) -> None:
        if scale_value < 1:
            raise ValueError(f"{type(self).__name__}: scale_value must be at least 1, got {scale_value}.")
        self.scale_value = Parameter(float(scale_value), "scale_value")


class DynamicLossScaler(StaticLossScaler):
    """Divides the scale by `scale_factor` on overflow, down to 1, and multiplies it after `scale_window` good steps."""

    def __init__(self, scale_value: float, scale_factor: int, scale_window: int) -> None:
        super().__init__(scale_value)
        self.scale_factor, self.scale_window = scale_factor, scale_window
        self._update = nn.DynamicLossScaleUpdateCell(scale_value, scale_factor, scale_window)
        self.counter = Parameter(Tensor(0, mstype.int32), "counter")

    def adjust(self, grads_finite: Any) -> bool:
        update = self._update
        assign(update.cur_iter, update.last_overflow_iter + self.counter + 1)
        update(self.scale_value, ~Tensor(grads_finite, mstype.bool_))
        assign(self.counter, update.cur_iter - update.last_overflow_iter - 1)
        return True
