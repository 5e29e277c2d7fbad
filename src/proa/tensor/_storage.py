"""The members of `Tensor` that describe its storage, and those that make new tensors like it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from proa._engine.core import views
from proa._engine.core.checks import check_axis
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.recorder import computed
from proa._engine.core.tensor import Tensor, filled, read
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.dtypes import as_dtype
from proa._lib.arguments import Function, Ints, dtype_or, named, public, spreading
from proa._lib.places import Kind
from proa._lib.programs import hooks
from proa.tensor import _creation

# Methods that convert, each under the name of a dtype or of its C type.
_TYPES = {
    "byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": "int64", "half": "float16",
    "float": "float32", "double": "float64", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip
_TYPES |= {name: name for name in (*_TYPES.values(), "bool", "bfloat16")}
_ANSWERS = {
    "is_dense": True, "is_sparse": False, "is_sparse_coo": False, "is_sparse_csr": False,
    "is_selected_rows": False, "is_dist": False,
}  # fmt: skip

# The root package sets it, since `sparse` is built on this one.


def _converter(name: str, dtype: str) -> Function:
    return named(name, f"`astype('{dtype}')`.", lambda self: astype(self, as_dtype(dtype)))


def _answer(name: str, answer: bool) -> Function:
    return named(name, f"{answer}, as for every dense tensor.", lambda self: answer)


def _filled_with(name: str, value: int) -> Function:
    def new(self: Tensor, size: Ints, *, dtype: Any = None, **options: Any) -> Tensor:
        return Members.new_full(self, size, value, dtype=dtype, **options)

    return spreading(named(name, f"`new_full` of {value}.", new))


class Members:
    """A namespace for what is attached to `Tensor`."""

    device = "cpu"
    is_cuda = False
    layout = "NCHW"
    type = Kind.DENSE_TENSOR
    new_zeros, new_ones, new_empty = map(_filled_with, ("new_zeros", "new_ones", "new_empty"), (0, 1, 0))

    def new_full(self: Any, size: Ints, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
        """`full`, by default in this tensor's dtype."""
        return _creation.full(size, fill_value, dtype_or(dtype, self.dtype), **options)

    @property
    def itemsize(self: Any) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def strides(self: Any) -> list[int]:
        """How many elements apart neighbours would lie, were all tensors but views row-major."""
        return list(views.strides_of(self))

    def stride(self: Any, dim: int | None = None) -> Any:
        """`strides`, or that of one axis."""
        return self.strides if dim is None else self.strides[check_axis("stride", dim, self.ndim)]

    def get_strides(self: Any) -> list[int]:
        """`strides`."""
        return self.strides

    def get_device(self) -> int:
        """-1, which stands for the host."""
        return -1

    def pin_memory(self: Any, blocking: bool = True) -> Tensor:
        """This tensor; no device reads its memory."""
        return self

    def is_same_shape(self: Any, y: Tensor) -> bool:
        """Whether `y` has this tensor's shape."""
        return self.shape == y.shape

    def values(self) -> NoReturn:
        """An error, since only sparse tensors have `values`."""
        raise NotImplementedError("Tensor.values: only sparse tensors have it.")

    @public
    def apply_(self: Any, func: Callable[[Tensor], Tensor]) -> Tensor:
        """Store `func` of this tensor in it."""
        return views.update("apply_", self, func(views.alias(self)))

    def to_dense(self: Any) -> Tensor:
        """This tensor, which is dense already."""
        return self

    def to_sparse_coo(self: Any, sparse_dim: int) -> Tensor:
        """The parts that are not zero, indexed by the first `sparse_dim` axes."""
        return hooks.sparse_of(self, sparse_dim)

    def to_sparse_csr(self: Any) -> Tensor:
        """The elements that are not zero, of a matrix or a batch of them."""
        return hooks.sparse_of(self, self.ndim).to_sparse_csr()

    def data_ptr(self: Any) -> int:
        """Where to read the elements in row-major order, until this tensor is changed or freed."""
        if not self._is_initialized():
            return 0
        if self._value.spec.is_row_major and type(data := computed(self._value)) is Buffer:
            return int(data.array(self._value.spec).ctypes.data)
        self._exposed = read(self)
        return int(self._exposed.ctypes.data)

    def _is_initialized(self: Any) -> bool:
        return self._value is not vars(self).get("_cleared")

    def _clear_data(self: Any) -> None:
        """Let go of the elements. The shape stays, and they read as zeros."""
        self._link = None
        self._value = self._cleared = filled(self._value.spec, 0)._value

    _clear = _clear_dataptr = _clear_to_zero_allocation = _clear_data

    def _is_shared_buffer_with(self: Any, other: Tensor) -> bool:
        return self is other or bool(self._link and other._link and self._link.storage is other._link.storage)

    def _md5sum(self: Any) -> str:
        import hashlib  # slow to load

        return hashlib.md5(read(self).tobytes(), usedforsecurity=False).hexdigest()

    def _to(self: Any, device: Any = None, dtype: Any = None, blocking: Any = None, copy_tensor: Any = None) -> Tensor:
        return self.to(device=device, dtype=dtype)

    def _copy_to(self: Any, place: Any, blocking: bool = True) -> Tensor:
        return _creation.to_tensor(self, place=place, stop_gradient=self.stop_gradient)

    def _numel(self: Any) -> int:
        return self._value.spec.size

    @staticmethod
    def create_parameter(*args: Any, **kwargs: Any) -> Any:
        """`paddle.create_parameter`."""
        from proa._lib.parameters import create_parameter

        return create_parameter(*args, **kwargs)


MEMBERS = {
    **vars(Members),
    **{name: _converter(name, dtype) for name, dtype in _TYPES.items()},
    **{name: _answer(name, answer) for name, answer in _ANSWERS.items()},
}
