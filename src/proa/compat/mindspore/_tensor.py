"""MindSpore's tensor, a shell around one of the core's, and the way across that boundary.

`inner` takes arguments to the core, `outer` brings results back, and `translated` does both around a function.
Where speed matters they are spelled out: `shell(op(x._tensor))`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from sys import getrefcount
from typing import TYPE_CHECKING, Any

import numpy as np

from proa._engine import release
from proa._engine.core import indexing, old_rules, operators, views
from proa._engine.core.primitives.elementwise import astype, rint
from proa._engine.core.primitives.movement import concat, reshaped
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import from_array, read, scalar, wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._lib.trees import tree_map
from proa.compat.mindspore import context
from proa.compat.mindspore._compiled import compiled
from proa.compat.mindspore._unsigned import unsigned_type, wrapped
from proa.compat.mindspore.dtype import _OF_CORE, Type, pytype_to_dtype
from proa.tensor import divide, matmul

Function = Callable[..., Any]

_new = object.__new__
_typed_operator: Any = None  # only for the type checker
_WIDENED = {"uint16": np.int32, "uint32": np.int64, "uint64": np.int64}


def core_dtype(dtype: Any) -> DType:
    """The core's dtype for one of MindSpore's, NumPy's or Python's, or for a name."""
    if type(dtype) is DType:
        return dtype
    return dtypes.float32 if dtype is float else pytype_to_dtype(dtype)._core


def as_core(data: Any, dtype: Any = None) -> Core:
    """A core tensor of anything that `Tensor` accepts. A tensor keeps its place on the tape."""
    target = None if dtype is None else core_dtype(dtype)
    if isinstance(data, Tensor):
        data = data._tensor
    if isinstance(data, Core):
        return data if target is None else astype(data, target)
    if type(data) in (bool, int, float):
        own = dtypes.float32 if type(data) is float else dtypes.int64 if type(data) is int else dtypes.bool_
        return scalar(data, target or own)
    if isinstance(data, list | tuple) and data and all(isinstance(item, Tensor | Core) for item in data):
        parts = [as_core(item) for item in data]
        common = target or functools.reduce(dtypes.promote, [part.dtype for part in parts])
        return concat(*[reshaped(astype(part, common), [1, *part.shape]) for part in parts], axis=0)
    array = np.asarray(data)
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        raise TypeError(f"Tensor: expected numbers, an array or a tensor, got {type(data).__name__}: {data!r:.80}.")
    if target is not None:
        array = array.astype(target.numpy, copy=False)
    elif array.dtype == np.float64 and not isinstance(data, np.ndarray | np.generic):
        array = array.astype(np.float32)
    elif array.dtype.kind == "u" and array.itemsize > 1:
        if array.itemsize == 8 and array.max(initial=0) >> np.uint64(63):
            raise OverflowError("Tensor: proa holds uint64 as int64, and a value does not fit.")
        array = array.astype(_WIDENED[array.dtype.name])
    return from_array(array)


class Tensor:
    """An n-dimensional array that shares the elements of a tensor, copies other data, or is filled by `init`."""

    _tensor: Core
    _unsigned: Type | None = None  # the wide unsigned type that `_tensor` stands for
    _is_attribute = False  # of a cell
    has_init = False
    init = None
    __array_priority__ = 100
    __hash__ = object.__hash__

    def __init__(
        self, input_data: Any = None, dtype: Any = None, shape: Any = None, init: Any = None, const_arg: bool = False,
        device: str | None = None,
    ) -> None:  # fmt: skip
        if (input_data is None) == (init is None):
            if init is None and shape is not None and dtype is not None:  # only describes an input, see `set_inputs`
                init, shape = "zeros", [1 if size in (None, -1) else size for size in shape]
            else:
                raise ValueError("Tensor: give either input_data, or init with a shape.")
        if init is not None:
            from proa.compat.mindspore.common.initializer import initializer  # which makes tensors

            input_data = initializer(init, shape, dtype or "float32")
        core = as_core(input_data, dtype)
        is_same = isinstance(input_data, Tensor) and core is input_data._tensor
        self._tensor = same(core) if is_same else views.alias(core)
        if dtype is not None:
            self._take_type(unsigned_type(dtype))
        elif isinstance(input_data, Tensor):
            self._unsigned = input_data._unsigned
        elif isinstance(input_data, np.ndarray | np.generic) and input_data.dtype.kind == "u":
            self._unsigned = unsigned_type(input_data.dtype)
        if shape is not None and self.shape != ((shape,) if isinstance(shape, int) else tuple(shape)):
            raise ValueError(f"Tensor: input_data has the shape {self.shape}, but shape is {shape}.")

    @staticmethod
    def from_numpy(array: np.ndarray) -> Tensor:
        """A tensor that shares later writes with `array`, if that is row-major."""
        shares = type(array) is np.ndarray and array.flags.c_contiguous and array.dtype.name not in _WIDENED
        return shell(views.from_shared_array(array) if shares and array.dtype.kind in "biufc" else as_core(array))

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of the axes."""
        return self._tensor._value.spec.shape

    @property
    def dtype(self) -> Type:
        """The type of the elements."""
        return _OF_CORE[self._tensor._value.spec.dtype]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._tensor._value.spec.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._tensor._value.spec.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._tensor.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis, were they laid out in order."""
        return tuple(self.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self.size * self.itemsize

    def asnumpy(self) -> np.ndarray:
        """The elements. For the target "CPU", the array shares later writes with a tensor that is not a view."""
        core = self._tensor
        if core._link is None and getrefcount(self) + getrefcount(core) <= _TEMPORARY:
            return read(core)  # as in `step(x).asnumpy()`: nothing is left to share with
        return read(core) if context._state.device_target != "CPU" or views.is_view(core) else views.shared_array(core)

    numpy = asnumpy

    def item(self, index: Any = None) -> Any:
        """The only element, or the one at `index`, as a Python number."""
        return self._tensor.item() if index is None else self._tensor.item(index)

    def tolist(self) -> Any:
        """The elements as nested lists."""
        return self._tensor.tolist()

    def init_data(self, *layout: Any, **options: Any) -> Tensor:
        """This tensor, whose initializer has run already."""
        return self

    to_tensor = init_data

    def assign_value(self, value: Any) -> Tensor:
        """Take the elements, shape and dtype of `value`."""
        views.unlink(self._stored())
        self._write(as_core(value))
        return self

    def _take_type(self, unsigned: Type | None) -> Tensor:
        """Wrap round as the type `unsigned`, if the elements are held as it holds its own."""
        if unsigned is not None and self._tensor.dtype is unsigned._core:
            self._tensor, self._unsigned = wrapped(self._tensor, unsigned), unsigned
        return self

    def _stored(self) -> Core:
        """The elements in the precision that they are kept in."""
        return self._tensor

    def _write(self, new: Core) -> None:
        """Take new contents. Views share the write only where they do in the original."""
        link = self._tensor._link
        is_reshaped = link is not None and link.path is not None and link.path.restride is None
        shares = release.of("mindspore") >= (2, 2) or not is_reshaped
        if shares and compiled.call is None:
            views.update("assignment", self._tensor, views.alias(new))
        else:
            self._tensor = views.alias(new)

    def __getitem__(self, index: Any) -> Tensor:
        part = shell(_getitem(self._tensor, _index(index)))
        if self._unsigned is not None:
            part._unsigned = self._unsigned
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        x, call = self._stored(), compiled.call
        new = indexing.assigned(x, _index(index), as_core(value, x.dtype))
        if call is None or type(self) is not Tensor:
            self._write(new)
            return
        if any(self is given for given in flattened([call.args, call.kwargs])):
            call.before.setdefault(self, x)
        self._tensor = views.alias(new)

    def __len__(self) -> int:
        return len(self._tensor)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Any) -> bool:
        return self._tensor.__contains__(as_core(element))

    def __bool__(self) -> bool:
        return bool(self._tensor)

    def __int__(self) -> int:
        return int(self._tensor)

    def __float__(self) -> float:
        return float(self._tensor)

    def __index__(self) -> int:
        return operator.index(self._tensor)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return round(self.item(), digits)
        return shell(rint(self._tensor) if self._tensor.dtype.is_float else views.alias(self._tensor))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = read(self._tensor) if copy else self.asnumpy()
        return array if dtype is None else array.astype(dtype, copy=False)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __str__(self) -> str:
        return str(peek(self._tensor._value))

    def __repr__(self) -> str:
        array = read(self._tensor)
        if self._tensor.dtype.is_float and array.dtype.kind != "c":
            array = array.astype(np.float64)
        if not self.ndim:
            body = f" {array.item():g}" if array.dtype.kind == "f" else f" {array.item()}"
        else:
            digits = 4 if self._tensor.dtype.is_half else 8
            forms: Any = {"float_kind": f"{{: .{digits}e}}".format, "bool": lambda flag: f"{flag!s:>5}"}
            limit = 1000 if self.ndim == 1 else 36
            body = "\n" if self.ndim > 1 else " "
            body += np.array2string(array, 220, separator=", ", formatter=forms, threshold=limit)
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={body})"

    def __copy__(self) -> Tensor:
        return shell(views.alias(self._tensor))

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return shell(wrap(self._tensor._value))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (read(self._tensor),)

    if TYPE_CHECKING:
        # Operators are attached below, and methods by `ops`.
        def __getattr__(self, name: str) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _typed_operator
        __floordiv__ = __mod__ = __pow__ = __matmul__ = __and__ = __or__ = __neg__ = __invert__ = _typed_operator
        __lt__ = __le__ = __gt__ = __ge__ = _typed_operator


class _Probe:
    def __init__(self) -> None:
        self.core = object()

    def references(self) -> int:
        core = self.core
        return getrefcount(self) + getrefcount(core)


_TEMPORARY = _Probe().references()


def shell(core: Core) -> Tensor:
    """MindSpore's face for a core tensor."""
    tensor = _new(Tensor)
    tensor._tensor = core
    return tensor


def same(core: Core, *, stops_gradient: bool = False) -> Core:
    """Another tensor of the same elements. It shares later writes with `core`, except in compiled code."""
    if compiled.call is not None:
        return wrap(core._value) if stops_gradient else views.alias(core)
    return views.detach(core) if stops_gradient else views.twin(core)


def inner(value: Any) -> Any:
    """`value` as the core takes it: tensors and dtypes are converted, inside tuples and lists too."""
    if isinstance(value, Tensor):
        return value._tensor
    kind = type(value)
    if kind is int or value is None:
        return value
    if isinstance(value, tuple):
        return tuple([inner(item) for item in value])
    if kind is list:
        return [inner(item) for item in value]
    return value._core if isinstance(value, Type) else as_core(value) if kind is np.ndarray and value.ndim else value


def outer(value: Any) -> Any:
    """A result of the core as MindSpore gives it: tensors and dtypes are converted, and lists become tuples."""
    if isinstance(value, Core):
        return shell(value)
    if isinstance(value, tuple | list):
        return tuple([outer(item) for item in value])
    return _OF_CORE[value] if type(value) is DType else value


def without_paddles_rules(function: Function) -> Function:
    """For a program that uses an old Paddle too. Its release is settled before it imports either."""
    return old_rules.current(function) if old_rules.are_possible() else function


_getitem = without_paddles_rules(indexing.getitem)


def translated(function: Function) -> Function:
    """A function of core tensors as one of MindSpore's."""
    function = without_paddles_rules(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            kwargs = {key: inner(value) for key, value in kwargs.items()}
        return outer(function(*map(inner, args), **kwargs))

    return call


# `mapped(function, tree)` applies `function` to each tensor in the tuples, lists and dicts of `tree`.
mapped = tree_map(leaf=Tensor, only_leaf=True, sequences="plain")


def flattened(tree: Any) -> list[Tensor]:
    """The tensors in `tree`, in the order that `mapped` meets them."""
    found: list[Tensor] = []
    mapped(found.append, tree)
    return found


def attach(members: Mapping[str, Any]) -> None:
    """Give `Tensor` methods and properties. A key may hold several names."""
    for names, member in members.items():
        for name in names.split():
            setattr(Tensor, name, member)


_SPANNING = (Tensor, list, tuple, slice, type(None), type(...))


def _index(index: Any) -> Any:
    if type(index) is list and len(index) < 32 and any(isinstance(item, _SPANNING) for item in index):
        index = tuple(index)  # one item for each axis, as in old NumPy
    if type(index) is not tuple:
        return inner(index)
    items = [inner(item) for item in index]
    if any(isinstance(item, list | tuple) or (isinstance(item, Core) and item.ndim) for item in items):
        # As in NumPy, integers then count as index tensors, which decides the order of the result's axes.
        items = [scalar(item, dtypes.int64) if type(item) is int else item for item in items]
        is_single = [isinstance(item, Core) and not item.ndim and item.dtype.is_integer for item in items]
        return tuple(reshaped(item, [1]) if single else item for item, single in zip(items, is_single))
    return tuple(items)


def promoting(function: Function) -> Function:
    """A core function of two operands, which first meet in MindSpore's common dtype: a 0-d tensor widens too."""

    def call(input: Any, other: Any) -> Any:
        if type(input) is Core and type(other) is Core:
            a, b = input._value.spec.dtype, other._value.spec.dtype
            if a is not b:
                common = dtypes.promote(a, b)
                return function(astype(input, common), astype(other, common))
        return function(input, other)

    call.__doc__ = function.__doc__
    return call


def _divide(x: Any, y: Any) -> Core:
    are_whole = all(type(z) is int or (isinstance(z, Core) and z.dtype.is_integer) for z in (x, y))
    if are_whole and release.of("mindspore") < (2, 3):
        return divide(x, y, rounding_mode="trunc")
    return operators.divide(x, y)


def _narrowed(function: Function, *, by_numbers: bool, by_tensors: bool) -> Function:
    """`promoting`, but an integer, or a 0-d tensor of the other operand's kind, does not widen the result."""
    promoted = promoting(function)

    def call(input: Any, other: Any) -> Core:
        if type(input) is Core and type(other) is Core:
            a, b = input._value.spec, other._value.spec
            if a.dtype is b.dtype:
                return function(input, other)
            result, kept = promoted(input, other), a.dtype if a.ndim else b.dtype
            narrows = by_tensors and bool(a.ndim) != bool(b.ndim) and release.of("mindspore") >= (2, 5)
            is_alike = (kept.is_integer, kept.is_complex) == (result.dtype.is_integer, result.dtype.is_complex)
            return astype(result, kept) if narrows and is_alike and kept is not dtypes.bool_ else result
        result = function(input, other)
        if by_numbers and result._value.spec.dtype is dtypes.int64 and int in (type(input), type(other)):
            x = other if type(input) is int else input
            return astype(result, x.dtype) if x.dtype.is_integer else result
        return result

    call.__doc__ = function.__doc__
    return call


_CORE_OPERATORS = operators.ARITHMETIC | operators.COMPARISONS | {"truediv": _divide, "matmul": matmul}
BINARY = {name: promoting(function) for name, function in _CORE_OPERATORS.items()} | {
    name: _narrowed(_CORE_OPERATORS[name], by_numbers=name != "truediv", by_tensors=name in ("mul", "truediv"))
    for name in ("add", "sub", "mul", "truediv", "and", "or", "xor")
}


def _operator(function: Function, *, is_reflected: bool = False) -> Function:
    accepted = np.ndarray if function in (BINARY["eq"], BINARY["ne"]) else (np.ndarray, list, tuple)

    def call(self: Tensor, other: Any) -> Any:
        unsigned = self._unsigned
        if isinstance(other, Tensor):
            other, unsigned = other._tensor, unsigned if other._unsigned is unsigned else None
        elif isinstance(other, (accepted, complex)):
            other, unsigned = as_core(other), None
        elif not isinstance(other, int | float | np.generic):
            return NotImplemented
        result = shell(function(other, self._tensor) if is_reflected else function(self._tensor, other))
        return result if unsigned is None else result._take_type(unsigned)

    return call


_TWO_MEANINGS = RuntimeError(
    "This tensor stood on the left of `+=` or its like in compiled code, which writes to it in MindSpore 2.7 and "
    "later, and leaves it alone before. Say which is meant, as in --as mindspore==2.0."
)


def _augmented(name: str) -> Function:
    def call(self: Tensor, other: Any) -> Any:
        result = getattr(self, name)(other)
        if result is NotImplemented:
            return result
        views.running_total(self._tensor, result._tensor)
        if compiled.call is None or release.of("mindspore") < (2, 7):
            return result
        # Compiled code writes to the tensor. It would refuse another shape, lose a fraction, or carry a cell's
        # constant over to the next call, so a program with one of those is an older one.
        old, is_guess = self._stored(), not release.is_certain("mindspore")
        loses = result._tensor.dtype.is_float and not old.dtype.is_float and name != "__truediv__"
        if result.shape != self.shape or loses or (is_guess and self._is_attribute):
            return result
        if type(self) is Tensor and is_guess:  # All releases agree only if no other name for it is read again.
            self._tensor = wrap(Value(old._value.spec, _TWO_MEANINGS))
            return result
        if type(self) is Tensor:
            self._tensor = views.running_total(old, views.alias(astype(result._tensor, old.dtype)))
        elif is_guess:  # All releases agree only if the result is then assigned to the parameter.
            compiled.call.augmented.append((self, old._value))
            return result
        else:
            self._write(astype(result._tensor, old.dtype))
        return self

    return call


attach({f"__i{name}__": _augmented(f"__{name}__") for name in ("add", "sub", "mul", "truediv", "floordiv", "mod")})
attach({f"__{name}__": _operator(function) for name, function in BINARY.items()})
attach({f"__r{name}__": _operator(BINARY[name], is_reflected=True) for name in [*operators.ARITHMETIC, "matmul"]})
attach({f"__{name}__": translated(getattr(operator, name)) for name in ("pos", "abs")})
attach({"__neg__": lambda x: shell(-x._tensor)._take_type(x._unsigned)})
attach({"__invert__": translated(lambda x: ~astype(x, dtypes.bool_))})  # of integers too
