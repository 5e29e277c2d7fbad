"""Products of vectors, matrices and general tensors."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

from proa._engine.core.checks import check_axis
from proa._engine.core.indexing import expanded, permuted
from proa._engine.core.operands import promoted
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import matmul as m
from proa._engine.core.primitives.complex_numbers import conj
from proa._engine.core.primitives.elementwise import astype, widened
from proa._engine.core.primitives.matrices import inverse
from proa._engine.core.primitives.movement import concat, reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, filled
from proa._engine.core.views import alias
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import ints, public
from proa.tensor._creation import eye
from proa.tensor._joining import roll
from proa.tensor._shapes import diagonal, swapaxes

__all__ = [
    "matmul", "mm", "bmm", "mv", "dot", "inner", "outer", "addmm", "kron", "cross", "trace", "matrix_transpose",
    "matrix_power", "multi_dot", "tensordot", "einsum", "baddbmm", "vecdot", "vander",
]  # fmt: skip


@composite
def _matmul(x: Tensor, y: Tensor, *, transpose_x: bool, transpose_y: bool) -> Tensor:
    if not (x.ndim and y.ndim):
        raise ShapeError(f"matmul: expected at least 1 dimension, got shapes {x.shape} and {y.shape}.")
    a = reshaped(x, [1, x.size]) if x.ndim == 1 else m.swap_last(x) if transpose_x else x
    b = reshaped(y, [y.size, 1]) if y.ndim == 1 else m.swap_last(y) if transpose_y else y
    result = m.matmul(a, b)
    *batch, rows, columns = result.shape
    return reshaped(result, batch + [rows] * (x.ndim > 1) + [columns] * (y.ndim > 1))


@public
def matmul(x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    """The matrix product over the last two axes, with the others broadcast. A vector counts as a row or a column."""
    if x._value.spec.ndim < 2 or y._value.spec.ndim < 2:
        return _matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y)
    return m.matmul(m.swap_last(x) if transpose_x else x, m.swap_last(y) if transpose_y else y)


@public
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """`matmul` without transposes."""
    return matmul(input, mat2)


@public
def bmm(x: Tensor, y: Tensor) -> Tensor:
    """[b, m, k] times [b, k, n]."""
    if not x.ndim == y.ndim == 3 or x.shape[0] != y.shape[0]:
        raise ShapeError(f"bmm: expected shapes [b, m, k] and [b, k, n], got {x.shape} and {y.shape}.")
    return m.matmul(x, y)


@public
def mv(x: Tensor, vec: Tensor) -> Tensor:
    """A matrix times a vector."""
    if (x.ndim, vec.ndim) != (2, 1):
        raise ShapeError(f"mv: expected a matrix and a vector, got shapes {x.shape} and {vec.shape}.")
    return matmul(x, vec)


@composite
def _dot(x: Tensor, y: Tensor) -> Tensor:
    if x.shape != y.shape or x.ndim not in (1, 2):
        raise ShapeError(f"dot: expected vectors or matrices of one shape, got {x.shape} and {y.shape}.")
    return reshaped(astype(sum_(widened(x) * widened(y), axes=(x.ndim - 1,)), x.dtype), x.shape[:-1])


@public
def dot(x: Tensor, y: Tensor) -> Tensor:
    """The inner product of two vectors, or of each pair of rows of two matrices."""
    return _dot(*promoted(x, y))


@public
def inner(x: Tensor, y: Tensor) -> Tensor:
    """Sums of products over the last axis of each tensor."""
    return tensordot(x, y, [[-1], [-1]]) if x.ndim and y.ndim else x * y


@public
def outer(x: Tensor, y: Tensor) -> Tensor:
    """The matrix of all products of the flattened tensors."""
    return reshaped(x, [x.size, 1]) * reshaped(y, [y.size])


@public
def addmm(input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0) -> Tensor:
    """beta * input + alpha * (x @ y)."""
    return input * beta + matmul(x, y) * alpha


@public
def baddbmm(input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0) -> Tensor:
    """beta * input + alpha * bmm(x, y)."""
    return input * beta + bmm(x, y) * alpha


@public
def vecdot(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """The sum of conj(x) * y along `axis`, with the two broadcast."""
    return (conj(x) * y).sum(axis)


@composite
def _vander(x: Tensor, *, count: int, increasing: bool) -> Tensor:
    if x.ndim != 1 or count < 0:
        raise ShapeError(f"vander: expected a vector and n >= 0, got shape {x.shape} and n={count}.")
    powers = [filled(Spec((x.size, min(count, 1)), x.dtype), 1)]
    for _ in range(count - 1):
        powers.append(powers[-1] * reshaped(x, [x.size, 1]))
    return concat(*(powers if increasing else powers[::-1]), axis=1)


@public
def vander(x: Tensor, n: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are the powers of `x` from n - 1 down to 0, or upwards. By default it is square."""
    return _vander(x, count=x.size if n is None else n, increasing=bool(increasing))


@public
def kron(x: Tensor, y: Tensor) -> Tensor:
    """The Kronecker product."""
    a, b = ([1] * (max(x.ndim, y.ndim) - z.ndim) + z.shape for z in (x, y))
    blocks = reshaped(x, [n for size in a for n in (size, 1)]) * reshaped(y, [n for size in b for n in (1, size)])
    return reshaped(blocks, [i * j for i, j in zip(a, b)])


@public
def cross(x: Tensor, y: Tensor, axis: int | None = 9) -> Tensor:
    """The cross product along `axis`; by default, the first axis of size 3."""
    if axis in (9, None):
        axis = x.shape.index(3) if 3 in x.shape else 0
    axis = check_axis("cross", axis, x.ndim)
    if x.shape != y.shape or x.shape[axis : axis + 1] != [3]:
        raise ShapeError(f"cross: expected one shape with size 3 on axis {axis}, got {x.shape} and {y.shape}.")
    return roll(x, -1, axis) * roll(y, 1, axis) - roll(x, 1, axis) * roll(y, -1, axis)


@public
def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of a diagonal."""
    return diagonal(x, offset, axis1, axis2).sum(-1, x.dtype)


@public
def matrix_transpose(x: Tensor) -> Tensor:
    """A view with the last two axes swapped."""
    return swapaxes(x, -2, -1)


@public
def matrix_power(x: Tensor, n: int) -> Tensor:
    """A square matrix multiplied by itself `n` times; its inverse for a negative `n`."""
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"matrix_power: expected square matrices, got shape {x.shape}.")
    if n < 0:
        return matrix_power(inverse(x, "matrix_power"), -n)
    if n < 2:
        return alias(x) if n else expanded(eye(x.shape[-1], dtype=x.dtype), tuple(x.shape))
    even = matrix_power(m.matmul(x, x), n // 2)
    return m.matmul(even, x) if n % 2 else even


@public
def multi_dot(x: Sequence[Tensor]) -> Tensor:
    """The product of several matrices, from left to right."""
    return alias(functools.reduce(matmul, x))


@public
def tensordot(x: Tensor, y: Tensor, axes: Any = 2) -> Tensor:
    """Sums of products over the last `axes` axes of `x` and the first of `y`, or over listed axes of each."""
    axes = axes.tolist() if isinstance(axes, Tensor) else axes
    if isinstance(axes, int):
        first, second = tuple(range(-axes, 0)), tuple(range(axes))
    else:
        lists = axes[:2] if len(axes) and isinstance(axes[0], list | tuple | Tensor) else [axes]
        first, second = ints("tensordot", lists[0]), ints("tensordot", lists[-1])
        # The shorter list continues as the longer one does.
        first, second = first + second[len(first) :], second + first[len(second) :]
    left, right = list(string.ascii_lowercase[: x.ndim]), list(string.ascii_uppercase[: y.ndim])
    for a, b in zip(first, second):
        right[check_axis("tensordot", b, y.ndim)] = left[check_axis("tensordot", a, x.ndim)]
    kept = [label for label in left + right if (label in left) != (label in right)]
    return einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", x, y)


Labels = list[str]


def _parsed(equation: str, operands: Sequence[Tensor]) -> tuple[list[Labels], Labels]:
    """The labels of each operand and of the result. Axes under an ellipsis are numbered from the right."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"einsum: {equation!r} names {len(terms)} operands, got {len(operands)}.")

    def labels(term: str, ndim: int) -> Labels:
        before, dots, after = term.partition("...")
        if not set(before + after) <= set(string.ascii_letters):
            raise ValueError(f"einsum: {term!r} in {equation!r} must be letters and at most one ellipsis.")
        return [*before, *map(str, range(ndim - len(before + after) if dots else 0, 0, -1)), *after]

    given = [labels(term, operand.ndim) for term, operand in zip(terms, operands)]
    for term, own, operand in zip(terms, given, operands):
        if len(own) != operand.ndim:
            raise ShapeError(f"einsum: {term!r} in {equation!r} does not fit shape {operand.shape}.")
    every = [label for own in given for label in own]
    if not arrow:
        output = "..." + "".join(sorted(label for label in every if label.isalpha() and every.count(label) == 1))
    result = labels(output, len(output.replace("...", "")) + len(set(filter(str.isdigit, every))))
    if len(set(result)) != len(result) or not set(result) <= set(every):
        raise ValueError(f"einsum: each output label of {equation!r} must appear once, and in some input.")
    return given, result


def _arranged(x: Tensor, own: Labels, *groups: Labels) -> Tensor:
    """`x` with one axis for each group of labels."""
    sizes = dict(zip(own, x.shape))
    moved = permuted(x, [own.index(label) for group in groups for label in group])
    return reshaped(moved, [math.prod(sizes[label] for label in group) for group in groups])


def _summed(x: Tensor, own: Labels, needed: set[str]) -> tuple[Tensor, Labels]:
    axes = tuple(axis for axis, label in enumerate(own) if label not in needed)
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return reshaped(sum_(x, axes=axes) if axes else x, shape), [label for label in own if label in needed]


@composite
def _einsum(*operands: Tensor, equation: str) -> Tensor:
    given, output = _parsed(equation, operands)
    sizes: dict[str, int] = {}
    terms = []
    for x, own in zip(operands, given):
        for label, size in zip(own, x.shape):
            if size != x.shape[own.index(label)] or (size != 1 and sizes.setdefault(label, size) != size):
                shapes = [operand.shape for operand in operands]
                raise ShapeError(f"einsum: sizes for {label!r} in {equation!r} disagree, got shapes {shapes}.")
        # An axis of size 1 broadcasts, which is the same as not being there.
        x, own = reshaped(x, [n for n in x.shape if n != 1]), [label for label, n in zip(own, x.shape) if n != 1]
        while repeated := next((label for label in own if own.count(label) > 1), None):
            pair = [axis for axis, label in enumerate(own) if label == repeated][:2]
            x, own = diagonal(x, 0, *pair), [label for axis, label in enumerate(own) if axis not in pair] + [repeated]
        terms.append((x, own))
    x, left = terms.pop(0)
    while terms:
        y, right = terms.pop(0)
        needed = set(output).union(*(own for _, own in terms))
        (x, left), (y, right) = _summed(x, left, needed.union(right)), _summed(y, right, needed.union(left))
        batch = [label for label in left if label in right and label in needed]
        summed = [label for label in left if label in right and label not in needed]
        rows, columns = [a for a in left if a not in right], [b for b in right if b not in left]
        each = [[label] for label in batch]
        a, b = promoted(_arranged(x, left, *each, rows, summed), _arranged(y, right, *each, summed, columns))
        left = batch + rows + columns
        x = reshaped(m.matmul(a, b) if summed else a * b, [sizes[label] for label in left])
    x, left = _summed(x, left, set(output))
    return _arranged(x, left, *[[label] if label in left else [] for label in output])


@public
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """A sum of products in index notation, such as "bij,bjk->bik". Operands are contracted from left to right."""
    return _einsum(*operands, equation=equation)
