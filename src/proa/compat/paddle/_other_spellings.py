"""`paddle.compat`: PyTorch's results under Paddle 3.2's names, and the helpers that 1.x had for Python 2."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from proa import linalg, tensor
from proa._engine.core.tensor import Tensor
from proa._lib import generators

__all__ = [
    "equal", "slogdet", "sort", "split", "min", "max", "unique", "median", "nanmedian", "seed", "to_text", "to_bytes",
    "get_exception_message", "long_type", "int_type",
]  # fmt: skip

long_type = int_type = int
get_exception_message = str


class Picked(NamedTuple):
    """Values along an axis, and where they were."""

    values: Tensor
    indices: Tensor


class Determinant(NamedTuple):
    """A determinant's sign, and the logarithm of its size."""

    sign: Tensor
    logabsdet: Tensor


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether shapes and elements are equal."""
    return input.shape == other.shape and bool((input == other).all())


def slogdet(x: Tensor) -> Determinant:
    """`linalg.slogdet`, as a pair."""
    return Determinant(*linalg.slogdet(x))


def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Picked:
    """The sorted values, and their indices."""
    indices = tensor.argsort(input, dim, descending, stable)
    return Picked(tensor.take_along_axis(input, indices, dim), indices)


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Parts of one size, of which the last may be shorter, or of these sizes."""
    if isinstance(sizes := split_size_or_sections, int):
        whole, rest = divmod(tensor.shape[dim], sizes)
        sizes = [sizes] * whole + [rest] * (rest > 0)
    return tuple(tensor.split(sizes, dim))


def _extreme(name: str, pairwise: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
        """Of all elements, of two tensors, or along `dim` and then with the indices."""
        if other is not None or isinstance(dim, Tensor):
            return pairwise(input, dim if other is None else other)
        if dim is None:
            return getattr(tensor, f"a{name}")(input)
        indices = getattr(tensor, f"arg{name}")(input, dim, True)
        found = tensor.take_along_axis(input, indices, dim), indices
        return Picked(*(found if keepdim else (each.squeeze(dim) for each in found)))

    return function


def _middle(median: Callable[..., Any]) -> Callable[..., Any]:
    def function(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        """The lower of two middle elements; along `dim`, with the indices."""
        found = median(input, dim, keepdim, "min")
        return found if dim is None else Picked(*found)

    return function


min, max = _extreme("min", tensor.minimum), _extreme("max", tensor.maximum)
median, nanmedian = _middle(tensor.median), _middle(tensor.nanmedian)


def unique(
    input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    """The distinct elements, which are always sorted."""
    return tensor.unique(input, False, return_inverse, return_counts, dim)


seed = generators.seed_from_entropy


def _converter(kind: type, convert: Callable[[Any, str], Any]) -> Callable[..., Any]:
    def converted(obj: Any, encoding: str = "utf-8") -> Any:
        """A string, or a list, set or dict of them, converted. Anything else stays as it is."""
        if isinstance(obj, dict):
            return {converted(key, encoding): converted(item, encoding) for key, item in obj.items()}
        if isinstance(obj, list | set):
            return type(obj)(converted(item, encoding) for item in obj)
        return convert(obj, encoding) if isinstance(obj, kind) else obj

    return converted


to_text, to_bytes = _converter(bytes, bytes.decode), _converter(str, str.encode)
