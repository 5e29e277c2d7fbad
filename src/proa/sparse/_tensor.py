"""A tensor that stores only some of its elements, and the ways to make one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from proa import tensor
from proa._engine.core.primitives.lookup import positions_below, take
from proa._engine.core.tensor import Tensor, from_array, read
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError, RangeError, ShapeError
from proa._lib.arguments import ints
from proa._lib.mode import in_dynamic_mode
from proa._lib.ops.messages import received
from proa._lib.places import resolve


class SparseTensor(Tensor):
    """Entries at the columns of `_places`, whose `values` carry the gradient. Entries at one place add up.

    Both layouts hold coordinates. In CSR they are sorted by row. The pattern stays on the host.
    """

    def __init__(self, places: np.ndarray, values: Tensor, shape: Sequence[int], is_csr: bool, index: DType) -> None:
        if not in_dynamic_mode():
            raise NotImplementedError("A sparse tensor cannot be part of a static program or an export.")
        self._places, self._values, self._shape, self._is_csr, self._index = places, values, tuple(shape), is_csr, index
        self._positions: dict[tuple[int, ...], Tensor] = {}  # shared by those of one pattern

    def _with(self, values: Tensor) -> SparseTensor:
        result = SparseTensor(
            self._places, values, [*self._shape[: self.sparse_dim()], *values.shape[1:]], self._is_csr, self._index
        )
        result._positions = self._positions
        return result

    def _flat(self, axes: Sequence[int]) -> np.ndarray:
        """The row-major position of each entry among these axes."""
        flat = np.zeros(self.nnz(), np.int64)
        for axis in axes:
            flat = flat * self._shape[axis] + self._places[axis]
        return flat

    def _along(self, *axes: int) -> Tensor:
        """`_flat`, as a tensor that is made once."""
        if axes not in self._positions:
            self._positions[axes] = positions_below(math.prod(self._shape[axis] for axis in axes), self._flat(axes))
        return self._positions[axes]

    @property
    def _value(self) -> NoReturn:  # type: ignore[override]
        raise DTypeError(
            "Expected a dense tensor, got a sparse one. Use the functions of paddle.sparse, or to_dense()."
        )

    shape = property(lambda self: list(self._shape))
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: len(self._shape))
    size = property(lambda self: math.prod(self._shape))

    @property
    def stop_gradient(self) -> bool:
        return self._values.stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._values.stop_gradient = stop

    @property  # type: ignore[misc]
    def grad(self) -> SparseTensor | None:  # type: ignore[override]
        """The gradient of the stored entries."""
        return None if (found := self._values.grad) is None else self._with(found)

    def backward(self, grad_tensor: Any = None, retain_graph: bool = False) -> None:  # type: ignore[override]
        """As for a dense tensor, from the stored entries."""
        seed = None if grad_tensor is None else picked(grad_tensor.to_dense(), self).values()
        self._values.backward(seed, retain_graph)

    def retain_grads(self) -> None:
        self._values.retain_grads()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        self._values.clear_grad(set_to_zero)

    def detach(self) -> SparseTensor:
        return self._with(self._values.detach())

    def clone(self) -> SparseTensor:
        return self._with(self._values.clone())

    def astype(self, dtype: Any) -> SparseTensor:
        return self._with(self._values.astype(dtype))

    def is_dense(self) -> bool:
        return False

    def is_sparse(self) -> bool:
        return True

    def is_sparse_coo(self) -> bool:
        return not self._is_csr

    def is_sparse_csr(self) -> bool:
        return self._is_csr

    def is_coalesced(self) -> bool:
        """Whether the entries are in row-major order, and no place has two."""
        return bool((np.diff(self._flat(range(self.sparse_dim()))) > 0).all())

    def sparse_dim(self) -> int:
        """How many leading axes the indices address."""
        return len(self._places)

    def dense_dim(self) -> int:
        """How many axes each value has."""
        return self.ndim - self.sparse_dim()

    def nnz(self) -> int:
        """How many entries are stored."""
        return self._places.shape[1]

    def values(self) -> Tensor:
        """The stored entries."""
        return self._values

    def _part(self, name: str, is_csr: bool, make: Callable[[], np.ndarray]) -> Tensor:
        if is_csr != self._is_csr:
            raise DTypeError(f"{name}: only a tensor in the {'CSR' if is_csr else 'COO'} layout has it.")
        return from_array(make().astype(self._index.numpy))

    def indices(self) -> Tensor:
        """The coordinates of the entries, as [sparse axes, entries]."""
        return self._part("indices", False, lambda: self._places)

    def cols(self) -> Tensor:
        """The column of each entry."""
        return self._part("cols", True, lambda: self._places[-1])

    def crows(self) -> Tensor:
        """Where each row begins among the entries of its matrix, and where the last ends."""

        def starts() -> np.ndarray:
            counts = np.bincount(self._flat(range(self.ndim - 1)), minlength=math.prod(self._shape[:-1]))
            return np.pad(counts.reshape(-1, self._shape[-2]).cumsum(1), [(0, 0), (1, 0)]).ravel()

        return self._part("crows", True, starts)

    def coalesce(self) -> SparseTensor:
        """With the entries in row-major order, and those at one place added up."""
        if self.is_coalesced():
            return self
        _, first, groups = np.unique(self._flat(range(self.sparse_dim())), return_index=True, return_inverse=True)
        values = _added(self._values, positions_below(len(first), groups.astype(np.int64)), len(first))
        return SparseTensor(self._places[:, first], values, self._shape, self._is_csr, self._index)

    def to_dense(self) -> Tensor:
        """All elements, with zeros where there is no entry."""
        axes = range(self.sparse_dim())
        return _added(self._values, self._along(*axes), math.prod(self._shape[: len(axes)])).reshape(self.shape)

    def to_sparse_coo(self, sparse_dim: int) -> SparseTensor:
        if sparse_dim != self.sparse_dim():
            return to_sparse_coo(self.to_dense(), sparse_dim)
        return SparseTensor(self._places, self._values, self._shape, False, self._index)

    def to_sparse_csr(self) -> SparseTensor:
        if self.ndim not in (2, 3):
            raise ShapeError(f"The CSR layout is for a matrix or a batch of them, got the shape {self.shape}.")
        own = self.to_sparse_coo(self.ndim).coalesce()
        return SparseTensor(own._places, own._values, self._shape, True, self._index)

    def numpy(self, set_to_1d: bool = False) -> np.ndarray:
        return self.to_dense().numpy()

    def __repr__(self) -> str:
        parts = ("crows", "cols", "values") if self._is_csr else ("indices", "values")
        body = "".join(
            f",\n       {part}={np.array2string(getattr(self, part)().numpy(), separator=', ')}" for part in parts
        )
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, stop_gradient={self.stop_gradient}{body})"

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self._places, self._values, self._shape, self._is_csr, self._index)

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:
        return self._with(self._values.__deepcopy__(memo))

    __hash__ = object.__hash__


def _added(values: Tensor, places: Tensor, size: int) -> Tensor:
    if values.dtype is dtypes.bool_:
        return received(values.astype("int32"), None, places, size) > 0
    if values.dtype.is_complex:
        return tensor.as_complex(received(tensor.as_real(values), None, places, size))
    return received(values, None, places, size)


def picked(dense: Tensor, pattern: SparseTensor) -> SparseTensor:
    """The elements of `dense` at the places of `pattern`."""
    if dense.shape != pattern.shape:
        raise ShapeError(f"A tensor of shape {dense.shape} does not fit the sparse {pattern.shape}.")
    rank = pattern.sparse_dim()
    rows = dense.reshape([math.prod(dense.shape[:rank]), *dense.shape[rank:]])
    return pattern._with(take(rows, pattern._along(*range(rank)), axis=0))


def to_sparse_coo(x: Tensor, sparse_dim: int) -> SparseTensor:
    if not 1 <= sparse_dim <= x.ndim:
        raise ShapeError(f"to_sparse_coo: sparse_dim must be from 1 to {x.ndim}, got {sparse_dim}.")
    places = np.array(np.nonzero(read(x != 0).any(tuple(range(sparse_dim, x.ndim)))), np.int64)
    return picked(x, SparseTensor(places, x, x.shape, False, dtypes.int64))


def _integers(name: str, what: str, given: Any, ndim: int) -> np.ndarray:
    array = read(given) if isinstance(given, Tensor) else np.array(given)
    if array.ndim != ndim or (array.size and array.dtype.kind != "i"):
        raise ShapeError(f"{name}: {what} must be integers with {ndim} axes, got {array.dtype}{list(array.shape)}.")
    return array if array.dtype == np.int32 else array.astype(np.int64)


def _made(
    name: str, places: np.ndarray, values: Any, shape: Any, dtype: Any, stops: bool, is_csr: bool
) -> SparseTensor:
    values = values if isinstance(values, Tensor) else tensor.to_tensor(values, dtype)
    values = values if dtype is None else values.astype(dtype)
    if values.shape[:1] != [places.shape[1]]:
        raise ShapeError(f"{name}: there are {places.shape[1]} places, but values of shape {values.shape}.")
    shape = [*(places.max(1, initial=-1) + 1).tolist(), *values.shape[1:]] if shape is None else ints(name, shape)
    if len(shape) < len(places) or list(shape[len(places) :]) != values.shape[1:]:
        raise ShapeError(f"{name}: {len(places)} indices and values {values.shape} do not fit the shape {list(shape)}.")
    if math.prod(shape[: len(places)]) >= 2**63:
        raise ShapeError(f"{name}: the shape {list(shape)} has more than 2**63 places.")
    for axis, (own, size) in enumerate(zip(places, shape)):
        if outside := own[(own < 0) | (own >= size)].tolist():
            raise RangeError(f"{name}: index {outside[0]} on axis {axis} is out of range [0, {size}).")
    if stops:
        values = values.detach()
    else:
        values.stop_gradient = False
        values.retain_grads()
    return SparseTensor(places.astype(np.int64), values, shape, is_csr, dtypes.as_dtype(places.dtype))


def sparse_coo_tensor(
    indices: Any, values: Any, shape: Any = None, dtype: Any = None, place: Any = None, stop_gradient: bool = True
) -> SparseTensor:
    """A tensor with values[i] at indices[:, i]. By default its shape is the smallest that holds them.

    >>> paddle.sparse.sparse_coo_tensor([[0, 1], [1, 0]], [3, 4]).to_dense().tolist()
    [[0, 3], [4, 0]]
    """
    resolve("sparse_coo_tensor", place)
    places = _integers("sparse_coo_tensor", "indices", indices, 2)
    return _made("sparse_coo_tensor", places, values, shape, dtype, stop_gradient, False)


def sparse_csr_tensor(
    crows: Any, cols: Any, values: Any, shape: Any = None, dtype: Any = None, place: Any = None,
    stop_gradient: bool = True,
) -> SparseTensor:  # fmt: skip
    """A matrix whose row i has the entries crows[i] to crows[i + 1]. In a batch, each matrix counts from 0."""
    name = "sparse_csr_tensor"
    resolve(name, place)
    starts, columns = _integers(name, "crows", crows, 1), _integers(name, "cols", cols, 1)
    shape = (len(starts) - 1, int(columns.max(initial=-1)) + 1) if shape is None else ints(name, shape)
    if len(shape) not in (2, 3) or len(starts) != math.prod(shape[:-2]) * (shape[-2] + 1):
        raise ShapeError(f"{name}: {len(starts)} crows do not fit the shape {list(shape)}.")
    counts = np.diff(starts := starts.reshape(-1, shape[-2] + 1)).ravel()
    if starts[:, 0].any() or (counts < 0).any() or counts.sum() != len(columns):
        raise ValueError(f"{name}: crows must rise from 0, and count {len(columns)} entries.")
    rows = np.unravel_index(np.repeat(np.arange(len(counts)), counts), shape[:-1])
    return _made(name, np.array([*rows, columns], columns.dtype), values, shape, dtype, stop_gradient, True)
