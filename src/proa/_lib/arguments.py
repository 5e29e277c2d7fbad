"""The conventions that all of Paddle's tensor functions share, so that each definition holds only its own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from proa._engine.core import old_rules, views
from proa._engine.core.checks import as_index, check_axes
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor, from_array, from_bits, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape
from proa._lib.places import resolve
from proa._lib.spellings import aliases_for, respell

Function = Callable[..., Any]
OfTensor = Callable[..., Tensor]
Result = TypeVar("Result")
Ints = int | Sequence[Any] | Tensor
Axes = Ints | None

# Other spellings, and the parameters that they may mean.
_SPELLINGS = {
    "input": "x arr values", "tensors": "x inputs", "x": "input", "A obj elements": "x",
    "other exponent mat2 vec2 B": "y", "dim dimension": "axis", "dims": "axis perm repeat_times", "axis": "dim",
    "dim0": "axis0 perm", "dim1": "axis1", "perm": "axis0", "start_dim": "start_axis", "end_dim": "stop_axis",
    "keepdims keep_dim": "keepdim", "size sizes": "shape", "size shape dtype": "shape_or_dtype",
    "repeats": "repeat_times", "n": "num_rows", "m": "num_columns", "device": "place", "steps": "num", "end": "stop",
    "ord": "p", "source": "value", "test_elements": "test_x", "boundaries": "sorted_sequence", "from": "min from_",
    "to": "max", "lambd": "lam",
}  # fmt: skip
# PyTorch's arguments, where they have another order. `dim` selects them, by name or as an integer in second place.
_TORCH_ORDER = {
    "gather": ("dim", "index"), "index_select": ("dim", "index"), "index_add": ("dim", "index", "source"),
    "index_fill": ("dim", "index", "value"), "scatter": ("dim", "index", "src", "value"),
}  # fmt: skip
# With `dim`, PyTorch's functions of these names mean something else, so a port must not pass unnoticed.
_WITHOUT_DIM = {"max", "min", "sort", "split", "gather", "scatter"}
# These can give a 0-d result from arguments that are not 0-d, and so gave the shape [1] before Paddle 2.5.
_ONCE_VECTORS = """
    to_tensor sum nansum mean nanmean prod max min any all count_nonzero logsumexp var std argmax argmin median
    amax amin nanmedian quantile nanquantile kthvalue mode norm vector_norm matrix_norm dist dot matmul inner trace
    tensordot einsum det cond matrix_rank allclose equal_all numel rank is_empty squeeze
""".split()  # noqa: SIM905


@functools.cache
def _aliases_of(function: Function) -> dict[str, str]:
    code = function.__code__
    aliases = aliases_for(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], _SPELLINGS)
    if function.__name__ in _WITHOUT_DIM:
        aliases.pop("dim", None)
    return aliases


def further_keywords(function: Function) -> set[str]:
    """What `public` may let `function` take beside its own parameters."""
    common = "name", "out", "device", "place", "pin_memory", "requires_grad"
    return {*_aliases_of(function), *_TORCH_ORDER.get(function.__name__, ()), *common}


def _in_torch_order(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    first = args[:1] or (kwargs.pop("input" if "input" in kwargs else "x", None),)
    kwargs.pop("sparse_grad", None)
    return (*first, *args[1:], *[kwargs.pop(key) for key in _TORCH_ORDER[name][len(args[1:]) :] if key in kwargs])


def _with_an_axis(result: Any) -> Any:
    if isinstance(result, tuple) and hasattr(result, "_make"):
        return result._make(map(_with_an_axis, result))
    return views.reshaped_view(result, (1,)) if isinstance(result, Tensor) and not result.ndim else result


def public(function: Callable[..., Result], *, spread: bool = False, creates: bool = False) -> Callable[..., Result]:
    """Give `function` a last parameter `name`, which has no effect, the keyword `out`, and the other spellings.

    With `spread`, its list of sizes may also come as separate arguments. With `creates`, it makes a tensor
    from none, and also takes `device`, `requires_grad` and `pin_memory`.
    """
    code, name = function.__code__, function.__name__
    own = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    count = 1 << 30 if code.co_flags & inspect.CO_VARARGS else code.co_argcount
    sizes_at = 0 if creates else 1
    most = sizes_at + 1 if spread else count
    usual = own - {"index"} if name in _TORCH_ORDER else own
    was_vector = name in _ONCE_VECTORS

    def translated(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if spread and len(args) > most and all(isinstance(a, int | np.integer | Tensor) for a in args[sizes_at:]):
            args = (*args[:sizes_at], args[sizes_at:])
        while len(args) > count and isinstance(args[-1], str | None):
            args = args[:-1]
        if len(args) == count + 1 and name.startswith(("logical_", "bitwise_")):  # These once took `out` by position.
            args, kwargs["out"] = args[:-1], args[-1]
        if name in _TORCH_ORDER and (type(args[1]) is int if args[1:] else "dim" in kwargs):
            args = _in_torch_order(name, args, kwargs)
        elif name in ("median", "nanmedian") and "dim" in kwargs:
            kwargs.setdefault("mode", "min")
        respell(name, kwargs, _aliases_of(function))
        kwargs.pop("name", None)
        out, requires_grad = kwargs.pop("out", None), False
        if creates:
            for key in {"device", "place"} - own:
                resolve(name, kwargs.pop(key, None))
            kwargs.pop("pin_memory", None)
            requires_grad = kwargs.pop("requires_grad", False)
        result: Any = function(*args, **kwargs)
        if isinstance(out, Tensor):
            result = views.update(name, out, result)
        elif out is not None:
            result = tuple(views.update(name, *pair) for pair in zip(out, result, strict=True))
        if requires_grad:
            result.stop_gradient = False
        return result

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            is_usual = len(args) <= most and (not kwargs or usual.issuperset(kwargs))
            if not old_rules.are_possible():
                return function(*args, **kwargs) if is_usual else translated(args, kwargs)
            result = (
                old_rules.run(0, function, *args, **kwargs) if is_usual else old_rules.run(0, translated, args, kwargs)
            )
            return _with_an_axis(result) if was_vector and old_rules.has_old_shapes() else result
        except AttributeError as error:
            # Checking each argument beforehand would tax every correct call.
            if isinstance(error.obj, np.ndarray | np.generic | list | tuple | int | float | str | None):
                raise TypeError(f"{name}: expected a Tensor, got {type(error.obj).__name__}. Use to_tensor.") from error
            raise

    return call


def spreading(function: Callable[..., Result]) -> Callable[..., Result]:
    return public(function, spread=True)


def creating(function: Callable[..., Result]) -> Callable[..., Result]:
    return public(function, creates=True)


def creating_from_shape(function: Callable[..., Result]) -> Callable[..., Result]:
    return public(function, spread=True, creates=True)


def named(name: str, doc: str, function: Function) -> Function:
    """`function` under the name and docstring of the table row that it was made for."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


_ONLY_INTS = frozenset([int])


@hot
def ints(name: str, values: Any) -> Shape:
    """An integer, or a list or tensor of integers, as a tuple."""
    kind = type(values)
    if kind is int:
        return (values,)
    if (kind is list or kind is tuple) and _ONLY_INTS.issuperset(map(type, values)):
        return tuple(values)
    if isinstance(values, Tensor | np.ndarray):
        values = values.tolist()
    try:
        return tuple(map(as_index, values)) if isinstance(values, Iterable) else (as_index(values),)
    except TypeError:
        raise TypeError(f"{name}: expected integers, got {values!r:.80}.") from None


def number(value: Any) -> Any:
    """A number that may have come as a tensor or NumPy scalar."""
    return value.item() if isinstance(value, Tensor | np.generic | np.ndarray) else value


def dtype_or(dtype: Any, default: DType | None = None) -> DType:
    """`dtype` if given, else `default`, else the default floating dtype."""
    return (default or dtypes.default_float()) if dtype is None else dtypes.as_dtype(dtype)


@hot
def reduced_axes(name: str, x: Tensor, axis: Axes) -> Shape:
    """The sorted axes that a reduction runs over. None and an empty list both mean all."""
    return _reduced_axes(name, axis if axis is None or type(axis) is int else ints(name, axis), x._value.spec.ndim)


@functools.lru_cache(1024)
def _reduced_axes(name: str, axis: int | Shape | None, ndim: int) -> Shape:
    given = (axis,) if isinstance(axis, int) else axis
    return check_axes(name, given, ndim) if given else tuple(range(ndim))


def _starts_with_tensor(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return isinstance(data, Tensor)


@hot
def converted(data: Any, dtype: DType | None) -> Tensor:
    """A new leaf that holds `data`. Arrays, NumPy scalars, tensors and lists of tensors keep their dtype."""
    if isinstance(data, Tensor):
        tensor = wrap(data._value)
        return tensor if dtype is None else astype(tensor, dtype)
    if isinstance(data, np.ndarray | np.generic):
        array = np.asarray(data)
    else:
        try:
            array = np.array(data)
        except ValueError as error:
            raise ShapeError(f"to_tensor: the nested lists differ in length: {data!r:.80}.") from error
        if dtype is None and (array.dtype.kind == "f" or array.dtype == np.int32) and not _starts_with_tensor(data):
            dtype = dtypes.default_float() if array.dtype.kind == "f" else dtypes.int64
        elif dtype is None and array.dtype.kind == "c" and not _starts_with_tensor(data):
            dtype = dtypes.complex_of(dtypes.default_float())
    if array.dtype.type.__name__.startswith("float8"):  # A dtype's own `name` takes microseconds.
        return converted(from_array(array), dtype)
    if array.dtype.kind not in "biufc" and array.dtype != dtypes.bfloat16.numpy:
        raise DTypeError(f"to_tensor: expected numbers, got {array.dtype} from {data!r:.80}.")
    if array.dtype.kind == "c" and dtype is not None and not (dtype.is_complex or dtype is dtypes.bool_):
        raise DTypeError(f"to_tensor: converting {data!r:.80} to {dtype.name} would drop the imaginary part.")
    if dtype is not None and dtype.is_float8:  # An array of int8 holds their bits.
        bits = array if array.dtype == np.int8 else dtypes.float8_bits(array, dtype)
        return from_bits(bits, dtype)
    if dtype is not None and not (dtype is dtypes.bfloat16 and array.dtype == np.uint16):
        array = array.astype(dtype.numpy, copy=False)
    return from_array(array)
