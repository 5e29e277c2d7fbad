"""Activation layers. Each takes the options of the function that it names."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitives import elementwise
from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer
from proa._lib.ops.support import check_rank
from proa.nn import functional as F
from proa.nn._stateless import Stateless
from proa.nn.initializer import Constant


class ReLU(Layer):
    """`functional.relu` as a layer, or with `inplace` `functional.relu_`."""

    def __init__(self, name: str | None = None, *, inplace: bool = False) -> None:
        super().__init__()
        self._name, self._inplace = name, inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.relu_(x) if self._inplace else elementwise.relu(x)


class Sigmoid(Stateless, function=F.sigmoid, options="name"):
    """`functional.sigmoid` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return elementwise.sigmoid(x)


class Tanh(Stateless, function=F.tanh, options="name"):
    """`functional.tanh` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return elementwise.tanh(x)


class ReLU6(Stateless, function=F.relu6):
    """`functional.relu6` as a layer."""


class LeakyReLU(Stateless, function=F.leaky_relu, private=True):
    """`functional.leaky_relu` as a layer."""


class ELU(Stateless, function=F.elu, private=True):
    """`functional.elu` as a layer."""


class CELU(Stateless, function=F.celu, private=True):
    """`functional.celu` as a layer."""


class SELU(Stateless, function=F.selu, private=True):
    """`functional.selu` as a layer."""


class GELU(Stateless, function=F.gelu, private=True):
    """`functional.gelu` as a layer."""


class Silu(Stateless, function=F.silu, private=True):
    """`functional.silu` as a layer."""


class Swish(Stateless, function=F.swish):
    """`functional.swish` as a layer."""


class Mish(Stateless, function=F.mish):
    """`functional.mish` as a layer."""


class Softplus(Stateless, function=F.softplus, private=True):
    """`functional.softplus` as a layer."""


class LogSigmoid(Stateless, function=F.log_sigmoid):
    """`functional.log_sigmoid` as a layer."""


class Softsign(Stateless, function=F.softsign):
    """`functional.softsign` as a layer."""


class Tanhshrink(Stateless, function=F.tanhshrink):
    """`functional.tanhshrink` as a layer."""


class Hardtanh(Stateless, function=F.hardtanh, private=True):
    """`functional.hardtanh` as a layer."""


class Hardswish(Stateless, function=F.hardswish):
    """`functional.hardswish` as a layer."""


class Hardshrink(Stateless, function=F.hardshrink, private=True):
    """`functional.hardshrink` as a layer."""


class Softshrink(Stateless, function=F.softshrink, private=True):
    """`functional.softshrink` as a layer."""


class ThresholdedReLU(Stateless, function=F.thresholded_relu, private=True):
    """`functional.thresholded_relu` as a layer."""


class GLU(Stateless, function=F.glu, private=True):
    """`functional.glu` as a layer."""


class Maxout(Stateless, function=F.maxout, private=True):
    """`functional.maxout` as a layer."""


class Hardsigmoid(Stateless, function=F.hardsigmoid, options="name"):
    """`functional.hardsigmoid` as a layer."""


class Softmax(Stateless, function=F.softmax, options="axis name", private=True):
    """`functional.softmax` as a layer."""


class LogSoftmax(Stateless, function=F.log_softmax, options="axis name", private=True):
    """`functional.log_softmax` as a layer."""


class Softmax2D(Layer):
    """The softmax over the channels of [N, C, H, W] or [C, H, W]."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        check_rank("Softmax2D", x, 3, 4)
        return F.softmax(x, -3)


class RReLU(Stateless, function=F.rrelu, options="lower upper name", private=True):
    """`functional.rrelu` as a layer."""

    lower: float
    upper: float

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self.lower, self.upper, self.training)


class PReLU(Layer):
    """`functional.prelu` with `num_parameters` learnt slopes, which start at `init`."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_parameters, self._init, self._weight_attr, self._data_format = (
            num_parameters,
            init,
            weight_attr,
            data_format,
        )
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)

    def extra_repr(self) -> str:
        return f"num_parameters={self._weight.size}, data_format={self._data_format}"
