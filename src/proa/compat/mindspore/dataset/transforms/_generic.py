"""Transforms of any column, and those that combine other transforms."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine import release
from proa.compat.mindspore.dataset._operation import Operation, between, chained, happens
from proa.compat.mindspore.dtype import bool_, dtype_to_nptype, pytype_to_dtype

__all__ = [
    "Compose", "RandomApply", "RandomChoice", "RandomOrder", "TypeCast", "OneHot", "OneHotOp", "Fill", "Duplicate",
    "PadEnd", "Concatenate", "Slice", "Mask", "Relational", "Unique",
]  # fmt: skip


class Compose(Operation):
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        is_right = isinstance(transforms, list | tuple) and transforms and all(map(callable, transforms))
        self._require(is_right, f"transforms must be a list of functions, got {transforms!r:.80}")
        self.transforms = self._parts = list(transforms)

    def _chosen(self) -> Sequence[Any]:
        return self.transforms

    def __call__(self, *values: Any) -> Any:
        if not values:  # In 0.x this call gave the function for `map`.
            return self
        results = chained(self._chosen(), values)
        if len(results) != 1 or (self._kept_tuple(values[0], results[0]) and release.of("mindspore") < (2, 1)):
            return results
        return results[0]

    def _kept_tuple(self, value: Any, result: Any) -> bool:
        """Whether early releases gave a lone result in a tuple, which their programs take with `[0]`."""
        return type(self) is Compose and any(hasattr(each, "getbands") for each in (value, result))  # a PIL image


class RandomApply(Compose):
    """All of `transforms` with the probability `prob`, and else none."""

    def __init__(self, transforms: Sequence[Any], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = self._probability(prob)

    def _chosen(self) -> Sequence[Any]:
        return self.transforms if happens(self.prob) else ()


class RandomChoice(Compose):
    """One of `transforms`."""

    def _chosen(self) -> Sequence[Any]:
        return [self.transforms[between(0, len(self.transforms) - 1)]]


class RandomOrder(Compose):
    """All of `transforms`, in a random order."""

    def _chosen(self) -> Sequence[Any]:
        return [self.transforms[place] for place in np.random.permutation(len(self.transforms))]


def numpy_type(dtype: Any) -> Any:
    if str(dtype).lower() == "string":
        return str
    return np.dtype(dtype).type if isinstance(dtype, str) else dtype_to_nptype(pytype_to_dtype(dtype))


class TypeCast(Operation):
    """The same values in `data_type`."""

    _takes_stacks = True

    def __init__(self, data_type: Any) -> None:
        self.data_type = numpy_type(data_type)

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        return stack.astype(self.data_type)


class OneHot(Operation):
    """Labels as rows with a one at their place, of which `smoothing_rate` is spread over all classes."""

    _takes_stacks = True

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes, self.smoothing_rate = num_classes, smoothing_rate

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        self._require(stack.dtype.kind in "iu", f"labels must be integers, got {stack.dtype}")
        wrong = stack[(stack < 0) | (stack >= self.num_classes)]
        self._require(not wrong.size, f"the label {wrong[:1].tolist()} is outside [0, {self.num_classes})")
        labels = stack.reshape([len(stack), *(size for size in stack.shape[1:] if size != 1)])
        hot, rate = labels[..., None] == np.arange(self.num_classes), self.smoothing_rate
        return hot * (1 - rate) + rate / self.num_classes if rate else hot.astype(stack.dtype)


OneHotOp = OneHot


class Fill(Operation):
    """`fill_value` in every element."""

    def __init__(self, fill_value: Any) -> None:
        self.fill_value = fill_value

    def _apply(self, value: Any) -> np.ndarray:
        return np.full(np.shape(value), self.fill_value, _holding(np.asarray(value), self.fill_value))


def _holding(array: np.ndarray, fill: Any) -> np.dtype:
    """The array's dtype; for text, one that is long enough for `fill`."""
    return np.result_type(array, np.array(fill)) if array.dtype.kind in "US" else array.dtype


class Duplicate(Operation):
    """One column as two."""

    def _apply(self, value: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.array(value), np.array(value)


class PadEnd(Operation):
    """Pads or cuts the end of each axis to `pad_shape`, in which None keeps a size."""

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Any = None) -> None:
        self.pad_shape, self.pad_value = pad_shape, pad_value

    def _apply(self, value: Any) -> np.ndarray:
        array = np.asarray(value)
        self._require(array.ndim == len(self.pad_shape), f"{array.shape} cannot be padded to {self.pad_shape}")
        shape = [own if size is None else size for size, own in zip(self.pad_shape, array.shape)]
        fill = array.dtype.type() if self.pad_value is None else self.pad_value
        result, corner = np.full(shape, fill, _holding(array, fill)), tuple(map(slice, np.minimum(shape, array.shape)))
        result[corner] = array[corner]
        return result


class Concatenate(Operation):
    """Joins 1-D columns, between `prepend` and `append`."""

    def __init__(self, axis: int = 0, prepend: Any = None, append: Any = None) -> None:
        self._require(axis in (0, -1), f"axis must be 0 or -1, got {axis}")
        self.prepend, self.append = prepend, append

    def __call__(self, *values: Any) -> np.ndarray:
        return np.concatenate([part for part in (self.prepend, *values, self.append) if part is not None])


class Slice(Operation):
    """Takes from each axis an index, a list of them, a slice, or with None everything. No axis is dropped."""

    def __init__(self, *slices: Any) -> None:
        self.slices = slices

    def _apply(self, value: Any) -> np.ndarray:
        array = np.asarray(value)
        for axis, part in enumerate(self.slices):
            if part is not None and part is not Ellipsis:
                array = array.take(np.arange(array.shape[axis])[part].reshape(-1), axis)
        return array


class Relational(enum.IntEnum):
    """The comparisons of `Mask`."""

    EQ, NE, GT, GE, LT, LE = range(6)


class Mask(Operation):
    """Compares each element with `constant`."""

    def __init__(self, operator: Relational, constant: Any, dtype: Any = bool_) -> None:
        self.operator, self.constant, self.dtype = Relational(operator), constant, numpy_type(dtype)

    def _apply(self, value: Any) -> np.ndarray:
        return np.asarray(getattr(operator, self.operator.name.lower())(np.asarray(value), self.constant), self.dtype)


class Unique(Operation):
    """Three columns: the distinct values as they first come, each element's place among them, and their counts."""

    def _apply(self, value: Any) -> tuple[np.ndarray, ...]:
        found, first, inverse, counts = np.unique(value, True, True, True)
        order = first.argsort()
        return found[order], order.argsort()[inverse].reshape(np.shape(value)).astype("i4"), counts[order].astype("i4")
