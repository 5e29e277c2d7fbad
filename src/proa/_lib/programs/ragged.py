"""Batches of sequences: the rows of all of them in one tensor, and the offsets at which each begins (the LoD).

The number of rows changes with every batch, and each new shape would need a new plan. So the rows are padded to one of
a few sizes with copies of the last, which are as finite and as valid as it is. Ops that treat rows alike work on the
padded rows, and sequence ops leave the copies out, which so get no gradient. Any other op is given the exact rows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.autograd.tape import TapeNode, grad_mode
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import take_slice
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.programs.structured import Structured, carried

_SMALLEST = 16


def bucket(size: int, per_octave: int = 4) -> int:
    """`size` rounded up to one of `per_octave` sizes for each power of two."""
    step = max((1 << size.bit_length()) // (2 * per_octave), _SMALLEST)
    return -(-size // step) * step


class LoD:
    """Offsets by level, outermost first. Those of the last level count rows, and the others entries of the next.

    One that `is_hidden` only serves to keep rows padded, where the program sees no LoD.
    """

    def __init__(self, levels: Sequence[Any], is_hidden: bool = False) -> None:
        self.is_hidden = is_hidden
        self.levels = tuple(np.asarray(level, np.int64) for level in levels)
        self.offsets = self.levels[-1]
        self.count, self.rows = len(self.offsets) - 1, int(self.offsets[-1])
        self.padded_rows = bucket(self.rows)

    @classmethod
    def of_lengths(cls, levels: Sequence[Any]) -> LoD:
        return cls([np.append(0, np.cumsum(level)) for level in levels])

    def is_valid(self, rows: int) -> bool:
        """Whether it describes a tensor of `rows`."""
        ends = [len(level) - 1 for level in self.levels[1:]] + [rows]
        return all(a[0] == 0 and a[-1] == end and (np.diff(a) >= 0).all() for a, end in zip(self.levels, ends))

    def outer(self) -> LoD | None:
        """The LoD of a tensor with one row for each sequence."""
        return LoD(self.levels[:-1]) if len(self.levels) > 1 else None

    def tolist(self) -> list[list[int]]:
        return [] if self.is_hidden else [level.tolist() for level in self.levels]

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """How far into its sequence each row is."""
        return np.arange(self.rows) - np.repeat(self.offsets[:-1], self.lengths)

    @functools.cached_property
    def owners(self) -> Tensor:
        """The sequence of each padded row. For a copy it is out of range, which `scatter` drops."""
        counts = np.append(self.lengths, self.padded_rows - self.rows)
        return from_array(np.repeat(np.arange(self.count + 1), counts))

    @functools.cached_property
    def is_real(self) -> Tensor:
        """For each padded row, whether it is no copy."""
        return from_array(np.arange(self.padded_rows) < self.rows)

    def filled_up(self, rows: np.ndarray) -> np.ndarray:
        """An array with an entry for each row, padded. With row numbers in it, `take` then makes a padded result."""
        return np.concatenate([rows, np.repeat(rows[-1:], self.padded_rows - self.rows, 0)])

    def pad(self, exact: Tensor) -> Tensor:
        with grad_mode(True):
            return take(exact, from_array(self.filled_up(np.arange(self.rows))), axis=0)

    def steps(self, count: int | None = None) -> np.ndarray:
        """[sequences, `count` or a padded number of steps]: each step's row, or -1, for which `take` gives zeros."""
        step = np.arange(bucket(int(self.lengths.max(initial=1)), 2) if count is None else count)
        return np.where(step < self.lengths[:, None], self.offsets[:-1, None] + step, -1)


class Ragged(Structured):
    """A tensor with a LoD. To an op that does not know of `padded`, it is its exact rows."""

    def __init__(self, lod: LoD, *, padded: Tensor | None = None, exact: Tensor | None = None) -> None:
        self.lod, self._padded, self._exact = lod, padded, exact

    @property
    def padded(self) -> Tensor:
        if self._padded is None:
            self._padded = self.lod.pad(self.exact)
        return self._padded

    @property
    def exact(self) -> Tensor:
        if self._exact is None:
            with grad_mode(True):
                self._exact = carried(take_slice(self.padded, {0: range(self.lod.rows)}))
        return self._exact

    @property
    def _either(self) -> Tensor:
        return self.exact if self._padded is None else self._padded

    def _written(self, name: str, value: Any) -> None:
        setattr(self.exact, name, value)
        self._padded = None

    def _stop(self, stop: bool) -> None:
        if not stop:  # Gradients are asked for here, so all of them must pass through the exact rows.
            self._node = self._node or TapeNode(None, (None,), ())
            return self._written("stop_gradient", False)
        for form in (self._padded, self._exact):
            if form is not None:
                form.stop_gradient = True

    _value: Any = property(lambda self: self.exact._value, lambda self, value: self._written("_value", value))
    _node: Any = property(lambda self: self.exact._node, lambda self, node: self._written("_node", node))
    stop_gradient: Any = property(lambda self: self._either.stop_gradient, _stop)
    shape: Any = property(lambda self: [self.lod.rows, *self._either.shape[1:]])
    dtype: Any = property(lambda self: self._either.dtype)
    ndim: Any = property(lambda self: self._either.ndim)
    lod_level: Any = property(lambda self: 0 if self.lod.is_hidden else len(self.lod.levels))

    def _mapped(self, function: Any) -> Ragged:
        form = "exact" if self._padded is None else "padded"
        return Ragged(self.lod, **{form: function(self._either)})

    def numpy(self) -> np.ndarray:
        return self._either.numpy()[: self.lod.rows]


def with_lod(x: Tensor, lod: LoD | None) -> Tensor:
    """The rows of `x` under `lod`, or under none."""
    if type(x) is Ragged:
        x = carried(x)
        assert type(x) is Ragged
        if lod is None or lod.rows != x.lod.rows:
            return with_lod(x.exact, lod)
        x.lod = lod
        return x
    if lod is None:
        return x
    if not x.ndim or lod.rows != x.shape[0]:
        raise ValueError(f"The LoD {lod.tolist()} does not describe a tensor of shape {x.shape}.")
    return Ragged(lod, exact=carried(x))


def like(result: Tensor, source: Any) -> Tensor:
    """`result` with the LoD of `source`, if that has one and they have as many rows."""
    fits = type(source) is Ragged and result.ndim and result.shape[0] == source.lod.rows
    return with_lod(result, source.lod) if fits else result


def sequences(name: str, x: Tensor) -> Ragged:
    """`x`, which must have a LoD."""
    if type(x) is not Ragged:
        raise ValueError(f"{name}: the input has no LoD. Declare it with lod_level=1 or more, and feed a LoDTensor.")
    return x


def stand_in(tensor: Tensor, levels: int) -> Tensor:
    """For finding shapes: `tensor` as sequences of one row each."""
    return Ragged(LoD([range(tensor.shape[0] + 1)] * levels), exact=tensor) if levels and tensor.ndim else tensor


def row_wise(function: Callable[..., Any], count: int, *args: Any, **kwargs: Any) -> Any:
    """Call a function that makes row i of its results from row i of its first `count` arguments, and keep the LoD.

    Such an argument may be a list of tensors, or a tensor that is broadcast over the rows.
    """
    lead: Ragged | None = None
    for arg in args[:count]:
        for item in arg if type(arg) in (list, tuple) else (arg,):
            if type(item) is Ragged and (lead is None or (lead.lod.is_hidden and item.lod.rows == lead.lod.rows)):
                lead = item
    if lead is None:
        return function(*args, **kwargs)
    lod, rank, fits = lead.lod, lead.ndim, lead.lod.rows > 0

    def padded(item: Any) -> Any:
        nonlocal fits
        if type(item) in (list, tuple):
            return list(map(padded, item))
        if isinstance(item, Tensor) and item.ndim == rank and item.shape[0] == lod.rows:
            return item.padded if type(item) is Ragged else lod.pad(item)
        if isinstance(item, Tensor | np.ndarray):
            fits &= type(item) is not Ragged and (item.ndim < rank or (item.ndim == rank and item.shape[0] == 1))
        return item

    given = [padded(arg) for arg in args[:count]]
    result = function(*given, *args[count:], **kwargs) if fits else function(*args, **kwargs)

    def marked(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(marked, item))
        if not fits:
            return like(item, lead)
        return Ragged(lod, padded=carried(item) if any(item is arg for arg in given) else item)

    return marked(result)


# The calls of the API that keep a LoD, with the number of their arguments that hold rows.
ROW_WISE = dict.fromkeys(
    """neg abs astype cast scale clip exp log sqrt square relu relu6 leaky_relu gelu sigmoid tanh linear embedding
    dropout""".split(),  # noqa: SIM905
    1,
) | dict.fromkeys(
    """add radd sub rsub mul rmul truediv rtruediv floordiv mod pow rpow eq ne lt le gt ge subtract multiply divide
    maximum minimum""".split(),  # noqa: SIM905
    2,
)


def keeping_lod(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function `name` of the API, for inputs that may have a LoD."""
    if name not in ROW_WISE:
        return function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        has_keyword_rows = len(args) < ROW_WISE[name] and any(isinstance(item, Tensor) for item in kwargs.values())
        return row_wise(function, 0 if has_keyword_rows else ROW_WISE[name], *args, **kwargs)

    return call
