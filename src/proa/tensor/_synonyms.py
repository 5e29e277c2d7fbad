"""The names that Paddle 3.2 took over from PyTorch and NumPy."""

from __future__ import annotations

from typing import Any

from proa._engine.core.checks import check_axis
from proa._engine.core.operands import floating
from proa._engine.core.primitives import normalization
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.sizes import Size
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.arguments import Function, converted, creating, dtype_or, named, public
from proa._lib.ops.softmax import for_device
from proa.tensor import _binary, _complex, _elementwise, _joining, _lookup, _products, _shapes
from proa.tensor._creation import to_tensor
from proa.tensor._sorting import sort

METHODS = [
    "eq", "ne", "lt", "le", "gt", "ge", "clamp", "true_divide", "bitwise_invert", "swapdims", "take_along_dim",
    "argwhere", "msort", "softmax", "sgn", "isreal", "view_as_complex", "view_as_real",
]  # fmt: skip
__all__ = [
    "eq", "ne", "lt", "le", "gt", "ge", "clamp", "true_divide", "bitwise_invert", "swapdims", "take_along_dim",
    "argwhere", "msort", "softmax", "concatenate", "as_tensor", "asarray", "from_numpy", "tolist", "Size", "half",
    "float", "double", "short", "int", "long", "BoolTensor", "ByteTensor", "CharTensor", "ShortTensor", "IntTensor",
    "LongTensor", "HalfTensor", "BFloat16Tensor", "FloatTensor", "DoubleTensor", "cfloat", "cdouble", "ger", "sgn",
    "isreal", "view_as_complex", "view_as_real",
]  # fmt: skip

eq, ne, lt, le = _binary.equal, _binary.not_equal, _binary.less_than, _binary.less_equal
gt, ge, true_divide = _binary.greater_than, _binary.greater_equal, _binary.divide
clamp, bitwise_invert, concatenate = _elementwise.clip, _elementwise.bitwise_not, _joining.concat
swapdims, take_along_dim = _shapes.swapaxes, _lookup.take_along_axis
view_as_complex, view_as_real, ger = _complex.as_complex, _complex.as_real, _products.outer


@public
def sgn(x: Tensor) -> Tensor:
    """`sign`, or of a complex number x / |x|, and 0 at 0."""
    if not x.dtype.is_complex:
        return _elementwise.sign(x)
    size = x.abs()
    return x / size.masked_fill(size == 0, 1)


@public
def isreal(x: Tensor) -> Tensor:
    """Which elements have no imaginary part."""
    return x.imag() == 0 if x.dtype.is_complex else x.new_ones(x.shape, dtype="bool")


@public
def argwhere(input: Tensor) -> Tensor:
    """`nonzero`."""
    return _lookup.nonzero(input)


@public
def msort(input: Tensor) -> Tensor:
    """`sort` along the first axis."""
    return sort(input, 0)


@public
def softmax(input: Tensor, dim: Any = None, dtype: Any = None) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`: by default axis 0 for a rank of 0, 1 or 3, and otherwise 1."""
    x = floating(astype(input, dtype_or(dtype, input.dtype)))
    axis = check_axis("softmax", (0 if x.ndim in (0, 1, 3) else 1) if dim is None else dim, x.ndim)
    return for_device(normalization.softmax)(x, axis=axis) if x.ndim else _elementwise.exp(x - x)


@creating
def as_tensor(data: Any, dtype: Any = None) -> Tensor:
    """A copy in `dtype`, which gradients flow through if `data` is a tensor."""
    return data.cast(dtype_or(dtype, data.dtype)) if isinstance(data, Tensor) else to_tensor(data, dtype)


@creating
def asarray(obj: Any, *, dtype: Any = None, copy: bool | None = None) -> Tensor:
    """`as_tensor`. With `copy=False` it is `obj` itself, which must be a tensor of that dtype."""
    if copy is not False:
        return as_tensor(obj, dtype)
    if not isinstance(obj, Tensor) or dtype_or(dtype, obj.dtype) is not obj.dtype:
        raise ValueError("asarray: copy=False needs a tensor that has the dtype already; arrays are always copied.")
    return obj


@public
def from_numpy(ndarray: Any) -> Tensor:
    """A copy of an array."""
    return converted(ndarray, None)


def tolist(x: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return x.tolist()


def _constructor(kind: str, dtype: dtypes.DType) -> Function:
    doc = f"A {dtype.name} tensor of the given data, or of zeros with the given sizes."
    return named(f"{kind}Tensor", doc, lambda *data, **options: Tensor(*data, dtype=dtype, **options))


BoolTensor, ByteTensor = _constructor("Bool", dtypes.bool_), _constructor("Byte", dtypes.uint8)
CharTensor, ShortTensor = _constructor("Char", dtypes.int8), _constructor("Short", dtypes.int16)
IntTensor, LongTensor = _constructor("Int", dtypes.int32), _constructor("Long", dtypes.int64)
HalfTensor, BFloat16Tensor = _constructor("Half", dtypes.float16), _constructor("BFloat16", dtypes.bfloat16)
FloatTensor, DoubleTensor = _constructor("Float", dtypes.float32), _constructor("Double", dtypes.float64)

half, float, double = dtypes.float16, dtypes.float32, dtypes.float64
short, int, long = dtypes.int16, dtypes.int32, dtypes.int64
cfloat, cdouble = dtypes.complex64, dtypes.complex128
