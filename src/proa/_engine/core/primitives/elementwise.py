"""Primitives that work element by element, with broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.checks import broadcast_shapes, check_same_dtype, is_same
from proa._engine.core.primitive import Primitive
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape, Spec

_KINDS: dict[str, Callable[[DType], bool]] = {
    "any": lambda dtype: True,
    "numeric": lambda dtype: dtype is not dtypes.bool_,
    "floating-point": lambda dtype: dtype.is_float,
    "integer": lambda dtype: dtype.is_integer,
    "integer or bool": lambda dtype: not dtype.is_float,
}


def broadcast_spec(name: str, specs: Sequence[Spec], dtype: DType) -> Spec:
    """The result of an elementwise op. A special layout, such as channels-last, is kept."""
    shape = broadcast_shapes(name, *(spec.shape for spec in specs))
    return Spec(shape, dtype, next((s.order for s in specs if not s.is_row_major and is_same(s.shape, shape)), None))


class Elementwise(Primitive):
    """`rule(grad, out, *inputs)` gives the gradients, and `saves` says whether it reads "inputs" or "out"."""

    kind = "elementwise"

    def __init__(
        self,
        name: str,
        takes: str,
        function: Callable[..., Any],
        rule: Callable[..., Sequence[Tensor | None]] | None = None,
        saves: str = "",
        gives: DType | None = None,
    ) -> None:
        super().__init__(name)
        self.takes, self.function, self.rule, self.gives = takes, function, rule, gives
        self.saves_inputs, self.saves_outputs = "inputs" in saves, (0,) if "out" in saves else ()

    def infer(self, *specs: Spec) -> Spec:
        check_same_dtype(self.name, *specs)
        if not _KINDS[self.takes](specs[0].dtype):
            raise DTypeError(f"{self.name}: expected {self.takes} tensors, got {specs[0]}.")
        return broadcast_spec(self.name, specs, self.gives or specs[0].dtype)

    def reference(self, *arrays: np.ndarray) -> Any:
        return self.function(*arrays)

    def gradient(self, grad: Tensor, out: Tensor, *inputs: Tensor) -> Sequence[Tensor | None]:
        return [grad * 0] * len(inputs) if self.rule is None else self.rule(grad, out, *inputs)


def masked(condition: Tensor, x: Tensor) -> Tensor:
    """`x` where `condition` holds and zero elsewhere, even where `x` is not finite."""
    return where(condition, x, scalar(0, x.dtype))


def _split_between(grad: Tensor, first_wins: Tensor, tied: Tensor) -> tuple[Tensor, Tensor]:
    share = where(tied, grad * 0.5, grad)
    return masked(first_wins | tied, share), masked(~first_wins, share)


def _pow_gradient(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    # The guards give 0, not 0 * inf, for the exponent 0 and the base 0.
    one = scalar(1, x.dtype)
    return grad * y * pow_(x, where(y == 0, one, y - 1)), grad * out * log(where(x == 0, one, x))


def _pow(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "f":
        return np.power(x, y)
    return np.where(y < 0, np.where(abs(x) == 1, np.power(x, y & 1), 0), np.power(x, np.maximum(y, 0)))


def _erf(x: np.ndarray) -> np.ndarray:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x.astype(np.float64)))


_FLOAT = "floating-point"

neg = Elementwise("neg", "numeric", np.negative, lambda g, out, x: [-g])
abs_ = Elementwise("abs", "numeric", np.abs, lambda g, out, x: [g * sign(x)], "inputs")
sign: Elementwise = Elementwise("sign", "numeric", np.sign)
relu = Elementwise("relu", "numeric", lambda x: np.maximum(x, 0), lambda g, out, x: [masked(out > 0, g)], "out")
floor = Elementwise("floor", _FLOAT, np.floor)
ceil = Elementwise("ceil", _FLOAT, np.ceil)
trunc = Elementwise("trunc", _FLOAT, np.trunc)
rint = Elementwise("rint", _FLOAT, np.rint)
sqrt = Elementwise("sqrt", _FLOAT, np.sqrt, lambda g, out, x: [g * 0.5 / out], "out")
exp = Elementwise("exp", _FLOAT, np.exp, lambda g, out, x: [g * out], "out")
expm1 = Elementwise("expm1", _FLOAT, np.expm1, lambda g, out, x: [g * exp(x)], "inputs")
log = Elementwise("log", _FLOAT, np.log, lambda g, out, x: [g / x], "inputs")
log1p = Elementwise("log1p", _FLOAT, np.log1p, lambda g, out, x: [g / (1 + x)], "inputs")
sin = Elementwise("sin", _FLOAT, np.sin, lambda g, out, x: [g * cos(x)], "inputs")
cos: Elementwise = Elementwise("cos", _FLOAT, np.cos, lambda g, out, x: [-g * sin(x)], "inputs")
tanh = Elementwise("tanh", _FLOAT, np.tanh, lambda g, out, x: [g * (1 - out * out)], "out")
sigmoid = Elementwise("sigmoid", _FLOAT, _sigmoid, lambda g, out, x: [g * (out * (1 - out))], "out")
erf = Elementwise("erf", _FLOAT, _erf, lambda g, out, x: [g * (exp(-(x * x)) * (2 / math.sqrt(math.pi)))], "inputs")

add = Elementwise("add", "any", np.add, lambda g, out, x, y: [g, g])
subtract = Elementwise("subtract", "numeric", np.subtract, lambda g, out, x, y: [g, -g])
multiply = Elementwise("multiply", "any", np.multiply, lambda g, out, x, y: [g * y, g * x], "inputs")
divide = Elementwise("divide", _FLOAT, np.divide, lambda g, out, x, y: [g / y, -(g / y) * (x / y)], "inputs")
floor_divide = Elementwise("floor_divide", "numeric", np.floor_divide)
remainder = Elementwise(
    "remainder", "numeric", np.remainder, lambda g, out, x, y: [g, -g * floor_divide(x, y)], "inputs"
)
pow_ = Elementwise("pow", "numeric", _pow, _pow_gradient, "inputs out")
maximum = Elementwise("maximum", "any", np.maximum, lambda g, out, x, y: _split_between(g, x > y, x == y), "inputs")
minimum = Elementwise("minimum", "any", np.minimum, lambda g, out, x, y: _split_between(g, x < y, x == y), "inputs")

invert = Elementwise("bitwise_not", "integer or bool", np.invert)
bitwise_and = Elementwise("bitwise_and", "integer or bool", np.bitwise_and)
bitwise_or = Elementwise("bitwise_or", "integer or bool", np.bitwise_or)
bitwise_xor = Elementwise("bitwise_xor", "integer or bool", np.bitwise_xor)
shift_left = Elementwise("bitwise_left_shift", "integer", np.left_shift)
shift_right = Elementwise("bitwise_right_shift", "integer", np.right_shift)

equal = Elementwise("equal", "any", np.equal, gives=dtypes.bool_)
not_equal = Elementwise("not_equal", "any", np.not_equal, gives=dtypes.bool_)
less = Elementwise("less_than", "any", np.less, gives=dtypes.bool_)
less_equal = Elementwise("less_equal", "any", np.less_equal, gives=dtypes.bool_)


class Where(Primitive):
    kind = "elementwise"
    saves_inputs = True

    def infer(self, condition: Spec, x: Spec, y: Spec) -> Spec:
        if condition.dtype is not dtypes.bool_:
            raise DTypeError(f"where: the condition must be bool, got {condition}.")
        check_same_dtype("where", x, y)
        return broadcast_spec("where", (x, y, condition), x.dtype)

    def reference(self, condition: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.where(condition, x, y)

    def gradient(self, grad: Tensor, out: Tensor, condition: Tensor, x: Tensor, y: Tensor) -> list[Tensor | None]:
        return [None, masked(condition, grad), where(condition, scalar(0, grad.dtype), grad)]


class Cast(Primitive):
    """Floats become integers by truncation to int64, saturating and with NaN as 0, and then wrap."""

    kind = "elementwise"

    def infer(self, x: Spec, *, dtype: DType) -> Spec:
        return x.with_dtype(dtype)

    def reference(self, x: np.ndarray, *, dtype: DType) -> np.ndarray:
        if x.dtype.kind == "f" and dtype.is_integer:
            inside = np.where(abs(x) < 2.0**63, x, 0).astype(np.int64)
            x = np.where(x >= 2.0**63, 2**63 - 1, np.where(x <= -(2.0**63), -(2**63), inside))
        return x.astype(dtypes.accumulator(dtype).numpy)

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, dtype: DType) -> list[Tensor]:
        return [grad]


class Copy(Primitive):
    """The same elements in another memory layout."""

    kind = "elementwise"

    def infer(self, x: Spec, *, order: Shape | None) -> Spec:
        return Spec(x.shape, x.dtype, order)

    def reference(self, x: np.ndarray, *, order: Shape | None) -> np.ndarray:
        return x

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, *, order: Shape | None) -> list[Tensor]:
        return [grad]


class Commit(Primitive):
    """`new`, as the successor of the training state `old`. If its graph fails, it is `old` instead."""

    kind = "view"

    def infer(self, old: Spec, new: Spec) -> Spec:
        assert old is new, f"commit: {old} became {new}"
        return old

    def reference(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return new

    def gradient(self, grad: Tensor, out: Tensor, old: Tensor, new: Tensor) -> list[Tensor | None]:
        return [None, grad]


where = Where("where")
cast = Cast("cast")
copy = Copy("copy")
_commit = Commit("commit")


@hot
def astype(x: Tensor, dtype: DType) -> Tensor:
    """`x` in `dtype`; `x` itself if it is already."""
    return x if x._value.spec.dtype is dtype else cast(x, dtype=dtype)


def widened(x: Tensor) -> Tensor:
    """`x` in float32 if it is a 16-bit float, so that several steps round only once."""
    return astype(x, dtypes.accumulator(x.dtype))


def conform(x: Tensor, spec: Spec) -> Tensor:
    """`x` in the dtype and layout of `spec`; `x` itself if it has them."""
    x = astype(x, spec.dtype)
    return x if x._value.spec is spec else copy(x, order=spec.order)


def commit(old: Tensor, new: Tensor) -> Tensor:
    """The next value of a parameter, an optimizer slot or a running statistic."""
    return _commit(old, conform(new, old._value.spec))
