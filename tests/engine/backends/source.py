"""The seeded choices that random programs are made from: shapes, layouts and strides."""

import math

import numpy as np
from support import tensor

from proa._engine.core.primitives import movement
from proa._engine.core.tensor import filled
from proa._engine.ir.dtypes import bool_
from proa._engine.ir.spec import Spec

# Around the edges of every vector width.
SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33)


class Source:
    """Makes the choices of one program, and keeps notes of them for the message of a failure."""

    def __init__(self, seed):
        self.rng, self.notes = np.random.default_rng(seed), []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def order(self, ndim):
        return tuple(map(int, self.rng.permutation(ndim)))

    def axes(self, ndim):
        return tuple(sorted(self.order(ndim)[: self.between(1, ndim)]))

    def size(self, *choices):
        return 0 if self.chance(0.02) else self.pick(*choices or SIZES)

    def shape(self, ndim, limit=20_000):
        while math.prod(shape := tuple(self.size() for _ in range(ndim))) > limit:
            pass
        return shape

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return tuple(1 if self.chance(0.4) else size for size in shape)

    def array(self, shape, dtype):
        if dtype.is_float:
            return self.rng.standard_normal(shape).astype(dtype.numpy)
        return self.rng.integers(*(0, 2) if dtype is bool_ else (-100, 100), shape).astype(dtype.numpy)

    def dense(self, shape, dtype, order=None, leaf=False):
        self.notes.append(f"{dtype.name}{list(shape)}" + (f" in order {order}" if order else ""))
        return tensor(self.array(shape, dtype), order, leaf=leaf)

    def span(self, size, length):
        """`length` evenly spaced positions below `size`."""
        steps = [step for step in (1, 1, 1, 2, 3, -1, -2) if (length - 1) * abs(step) < size or not length]
        step = self.pick(*steps)
        reach = max(length - 1, 0) * abs(step)
        start = self.between(0, max(size - 1 - reach, 0)) + (reach if step < 0 else 0)
        return range(start, start + length * step, step)

    def operand(self, shape, dtype):
        """A tensor of `shape` as a kernel may meet it: in any layout, or as a view that is still pending."""
        kind, ndim = self.pick(*["dense"] * 3, *["ordered", "sliced"] * 3, "transposed", "broadcast"), len(shape)
        if self.chance(0.02):
            self.notes.append(f"uniform {list(shape)}")
            return filled(Spec(shape, dtype), 1.5)
        if kind == "dense" or not ndim:
            return self.dense(shape, dtype)
        if kind == "ordered":
            return self.dense(shape, dtype, self.order(ndim))
        if kind == "transposed":
            perm = self.order(ndim)
            self.notes.append(f"transposed by {perm} from")
            return movement.transpose(self.dense([shape[perm.index(a)] for a in range(ndim)], dtype), perm=perm)
        if kind == "broadcast":
            self.notes.append(f"broadcast to {list(shape)} from")
            return movement.broadcast(self.dense(self.narrowed(shape), dtype), shape=tuple(shape))
        axes = self.axes(ndim)[-2:]
        larger = [size * self.pick(1, 2, 3) + self.pick(0, 1) if a in axes else size for a, size in enumerate(shape)]
        ranges = {axis: self.span(larger[axis], shape[axis]) for axis in axes}
        self.notes.append(f"sliced by {ranges} from")
        return movement.take_slice(self.dense(larger, dtype, self.pick(None, self.order(ndim))), ranges)

    def apply(self, primitive, *inputs, **attrs):
        self.notes.append(f"{primitive.name}{attrs or ''}")
        return primitive.many(*inputs, **attrs) if primitive.has_many_outputs else primitive(*inputs, **attrs)
