"""Dense layers, dropout and reshaping."""

from __future__ import annotations

import math
from typing import Any

from proa._engine import release
from proa._engine.core.primitive import Composite
from proa._engine.core.primitives.elementwise import widened
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.movement import moveaxis, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import spec_of
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.ops.support import check_rank
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.common.initializer import Uniform, initializer
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._operators import has_replacement, operator
from proa.compat.mindspore.nn.layer._activation import get_activation
from proa.nn import functional
from proa.tensor import flatten

__all__ = ["Dense", "Linear", "BiDense", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "Flatten", "Identity"]


def positive(cell: Cell, **sizes: Any) -> None:
    """Check that each of `sizes` is a positive integer, and make it an attribute of `cell`."""
    for name, size in sizes.items():
        if isinstance(size, bool) or not hasattr(size, "__index__"):
            raise TypeError(f"{cell.cls_name}: {name} must be an integer, got {size!r}.")
        if size < 1:
            raise ValueError(f"{cell.cls_name}: {name} must be positive, got {size}.")
        setattr(cell, name, int(size))


def weight_and_bias(
    cell: Cell, shape: Shape, order: Shape | None, outputs: int | None, inits: tuple[Any, Any], dtype: Any
) -> None:
    """Give `cell` a weight, and a bias for so many `outputs`. What has no initializer gets the release's default."""
    is_recent = release.of("mindspore") >= (2, 1)
    defaults = (Uniform(math.prod(shape[1:]) ** -0.5),) * 2 if is_recent else ("normal", "zeros")
    weight_init, bias_init = (default if init is None else init for init, default in zip(inits, defaults))
    cell.weight = Parameter(initializer(weight_init, shape, dtype), "weight")._laid_out(order)
    cell.bias = None if outputs is None else Parameter(initializer(bias_init, outputs, dtype), "bias")


def check_dense_input_shape(x: Shape, prim_name: str | None = None) -> None:
    """For programs' own dense layers: that the shape `x` has at least 2 axes."""
    if len(x) < 2:
        raise ValueError(f"{prim_name or 'Dense'}: the input must have at least 2 axes, got the shape {x}.")


def _dense(x: Core, weight: Core, bias: Core | None = None) -> Core:
    if x.shape[-1:] != weight.shape[1:]:
        raise ShapeError(f"Dense: x {x.shape} does not fit weight {weight.shape}, which is [out, in].")
    return functional.linear(x, moveaxis(weight, 0, 1), bias)


class _Dense(Composite):
    def gradient(self, grad: Core, out: Core, x: Core, weight: Core, *bias: Core) -> list[Any]:
        # The weight's gradient is made in its own shape, with no transpose after it, so that its update fuses with it.
        rows, outputs, inputs = math.prod(x.shape[:-1]), *weight.shape
        grad, flat = reshaped(widened(grad), [rows, outputs]), reshaped(widened(x), [rows, inputs])
        of_weight = matmul(moveaxis(grad, 0, 1), flat, order=spec_of(weight).order)
        return [reshaped(matmul(grad, widened(weight)), x.shape), of_weight, grad][: 2 + len(bias)]


dense = _Dense(_dense)


class Dense(Cell):
    """activation(x @ weight.T + bias), with weight [out, in]."""

    matmul, bias_add = operator("MatMul", transpose_b=True), operator("BiasAdd")
    reshape, shape_op = operator("Reshape"), operator("Shape")
    _replaceable = "matmul", "bias_add"

    def __init__(
        self, in_channels: int, out_channels: int, weight_init: Any = None, bias_init: Any = None,
        has_bias: bool = True, activation: Any = None, dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        positive(self, in_channels=in_channels, out_channels=out_channels)
        self.has_bias, shape = has_bias, (self.out_channels, self.in_channels)
        # The weight lies in memory as [in, out], which the product reads fastest.
        weight_and_bias(self, shape, (1, 0), out_channels if has_bias else None, (weight_init, bias_init), dtype)
        self.activation: Any = get_activation(activation) if isinstance(activation, str) else activation
        self.activation_flag = self.activation is not None

    def construct(self, x: Tensor) -> Tensor:
        if self._holds_operators and has_replacement(self):
            y = self.matmul(x.reshape(-1, x.shape[-1]), self.weight)
            y = (self.bias_add(y, self.bias) if self.has_bias else y).reshape(*x.shape[:-1], -1)
        elif self.has_bias:
            y = shell(dense(x._tensor, self.weight._tensor, self.bias._tensor))
        else:
            y = shell(dense(x._tensor, self.weight._tensor))
        return self.activation(y) if self.activation_flag else y

    def extend_repr(self) -> str:
        text = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        return f"{text}, has_bias=True" if self.has_bias else text


def uniform_dense(inputs: int, outputs: int, has_bias: bool, dtype: Any) -> Dense:
    """A `Dense` with the later releases' initial values, in any release."""
    return Dense(inputs, outputs, Uniform(inputs**-0.5), Uniform(inputs**-0.5), has_bias, dtype=dtype)


class Linear(Dense):
    """`Dense`, with PyTorch's arguments."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, weight_init: Any = None, bias_init: Any = None,
        dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(in_features, out_features, weight_init, bias_init, bias, dtype=dtype or mstype.float32)
        self.in_features, self.out_features = in_features, out_features


class BiDense(Cell):
    """input1 @ weight[k] @ input2 + bias[k] for each output k."""

    def __init__(
        self, in1_channels: int, in2_channels: int, out_channels: int, weight_init: Any = None, bias_init: Any = None,
        has_bias: bool = True, dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        positive(self, in1_channels=in1_channels, in2_channels=in2_channels, out_channels=out_channels)
        inits: Any = [Uniform(in1_channels**-0.5) if init is None else init for init in (weight_init, bias_init)]
        self.has_bias, shape = has_bias, (out_channels, in1_channels, in2_channels)
        weight_and_bias(self, shape, None, out_channels if has_bias else None, inits, dtype)

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        rows = [x._tensor.reshape([-1, x.shape[-1]]) for x in (input1, input2)]
        y = functional.bilinear(rows[0], rows[1], self.weight._tensor).reshape([*input1.shape[:-1], self.out_channels])
        return shell(y + self.bias._tensor if self.has_bias else y)


class Dropout(Cell):
    """In training, keeps each element with the probability `keep_prob`, or drops it with `p`, and rescales."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None, dtype: Any = mstype.float32) -> None:
        super().__init__()
        if not (0 < keep_prob <= 1 if p is None else 0 <= p < 1):
            raise ValueError(f"Dropout: keep_prob must be in (0, 1] and p in [0, 1), got {keep_prob} and {p}.")
        self.keep_prob, self.p, self._dropped = keep_prob, p, 1 - keep_prob if p is None else p

    def construct(self, x: Tensor) -> Tensor:
        is_off = not self.training or self.keep_prob == 1 or self.p == 0  # The original reads them again only for this.
        return x if is_off else shell(functional.dropout(x._tensor, self._dropped))

    def extend_repr(self) -> str:
        return f"keep_prob={self.keep_prob}" if self.p is None else f"p={self.p}"


class _ChannelDropout(Cell):
    _rank: int

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{self.cls_name}: p must be in [0, 1], got {p}.")
        self.p = self._dropped = p

    def construct(self, x: Tensor) -> Tensor:
        check_rank(self.cls_name, x._tensor, self._rank + 1, self._rank + 2)
        is_on = self.training and self.p != 0
        return shell(functional.dropout(x._tensor, self._dropped, list(range(x.ndim - self._rank)), is_on))


class Dropout1d(_ChannelDropout):
    """In training, drops whole channels of [N, C, L] with the probability `p`, and rescales."""

    _rank = 1


class Dropout2d(_ChannelDropout):
    """`Dropout1d` for images."""

    _rank = 2


class Dropout3d(_ChannelDropout):
    """`Dropout1d` for volumes."""

    _rank = 3


class Flatten(Cell):
    """Merges the axes from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        if x.ndim == 1 and self.start_dim == 1:
            return x.reshape(-1, 1)
        return shell(flatten(x._tensor, self.start_dim, self.end_dim))


class Identity(Cell):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, x: Any) -> Any:
        return x
