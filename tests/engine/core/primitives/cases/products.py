"""The matrix product, and convolution in its three directions."""

import numpy as np
from engine.core.primitives.table import FLOATS, NUMBERS, WIDE_FLOATS, Case, Misuse, normal, typed, values

from proa._engine.core.primitives.convolution import conv, conv_input_grad, conv_weight_grad
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.geometry import Geometry


def _terms(geometry, x, w, y):
    """Every (place in x, place in w, place in y) that a convolution of these shapes joins, one by one."""
    for image, out, *pixel in np.ndindex(*y):
        for channel, *tap in np.ndindex(*w[1:]):
            axes = zip(pixel, tap, geometry.stride, geometry.dilation, geometry.padding)
            source = [p * stride + t * dilation - low for p, t, stride, dilation, (low, _) in axes]
            if all(0 <= place < size for place, size in zip(source, x[2:])):
                group = out // (w[0] // geometry.groups)
                yield (image, group * w[1] + channel, *source), (out, channel, *tap), (image, out, *pixel)


def _convolutions(label, x, w, y, geometry, types=WIDE_FLOATS):
    shapes = (x, w, y)
    for primitive, first, second, result in [(conv, 0, 1, 2), (conv_input_grad, 2, 1, 0), (conv_weight_grad, 0, 2, 1)]:

        def naive(a, b, first=first, second=second, result=result):
            total = np.zeros(shapes[result])
            for places in _terms(geometry, *shapes):
                total[places[result]] += a[places[first]] * b[places[second]]
            return total

        size = {} if primitive is conv else {"size": shapes[result][2:]}
        inputs = [normal(*shapes[first]), normal(*shapes[second])]
        yield Case(primitive, label, inputs, dtypes=types, derivatives=3, expect=naive, geometry=geometry, **size)


_PLAIN = Geometry((1, 1), ((0, 0), (0, 0)), (1, 1))

CASES = [
    Case(matmul, "ragged", [normal(7, 9), normal(9, 19)], dtypes=NUMBERS),
    Case(matmul, "shared-right", [normal(2, 3, 5), normal(5, 4)], dtypes=WIDE_FLOATS),
    Case(matmul, "broadcast", [normal(2, 1, 3, 5), normal(3, 5, 4)], dtypes=WIDE_FLOATS),
    Case(matmul, "ordered", [normal(2, 3, 5), normal(2, 5, 4)], dtypes=WIDE_FLOATS, order=(2, 0, 1)),
    Case(matmul, "transposed", [normal(5, 3), normal(4, 5)], through=lambda x, y: matmul(swap_last(x), swap_last(y))),
    Case(matmul, "many-columns", [normal(16, 3, 5), normal(16, 5, 1)], expect=np.matmul, order=(1, 0, 2)),
    Case(matmul, "no-depth", [normal(3, 0), normal(0, 4)], exact=True),
    Case(matmul, "no-rows", [normal(0, 3), normal(3, 4)], exact=True),
    Case(matmul, "not-finite", [values([[np.inf, 1], [np.nan, 1], [1, 2]]), values([[0, 1, -1]] * 2)], derivatives=0),
    *_convolutions("same", (2, 3, 4, 5), (4, 3, 3, 3), (2, 4, 4, 5), Geometry((1, 1), ((1, 1),) * 2, (1, 1)), FLOATS),
    *_convolutions("strided", (1, 2, 8, 7), (3, 2, 2, 3), (1, 3, 3, 3), Geometry((3, 2), ((0, 1), (2, 0)), (1, 2))),
    *_convolutions("grouped-1d", (2, 4, 9), (6, 2, 3), (2, 6, 9), Geometry((1,), ((3, 1),), (2,), 2)),
    *_convolutions(
        "depthwise", (2, 5, 5, 4), (5, 1, 3, 2), (2, 5, 3, 4), Geometry((2, 1), ((1, 1), (0, 1)), (1, 1), 5)
    ),
    *_convolutions(
        "3d", (1, 2, 3, 4, 3), (2, 2, 2, 1, 3), (1, 2, 2, 2, 3), Geometry((1, 2, 1), ((0, 0), (0, 0), (1, 1)), (1,) * 3)
    ),
    *_convolutions("no-images", (0, 2, 3, 3), (3, 2, 2, 2), (0, 3, 2, 2), _PLAIN),
]

_IMAGE, _BOOL = normal(1, 3, 4, 4), typed(dtypes.bool_, normal(2, 2))
MISUSES = [
    Misuse(matmul, "depth", [normal(2, 3), normal(4, 5)], ShapeError, r"matmul.*\[2, 3\].*\[4, 5\]"),
    Misuse(matmul, "batch", [normal(2, 1, 1), normal(3, 1, 1)], ShapeError, r"matmul.*\[2\].*\[3\]"),
    Misuse(matmul, "bool", [_BOOL, _BOOL], DTypeError, "matmul.*bool"),
    Misuse(matmul, "dtypes", [normal(2, 2), typed(dtypes.float64, normal(2, 2))], DTypeError, "matmul.*float64"),
    Misuse(matmul, "too-large", [normal(1 << 21, 1), normal(1, 1 << 21)], MemoryError, "matmul.*GiB"),
    Misuse(conv, "channels", [_IMAGE, normal(2, 2, 1, 1)], ShapeError, "conv2d.*3 channels", geometry=_PLAIN),
    Misuse(conv, "rank", [_IMAGE, normal(2, 3, 1)], ShapeError, "conv2d.*4 dimensions", geometry=_PLAIN),
    Misuse(conv, "kernel", [_IMAGE, normal(2, 3, 5, 1)], ShapeError, r"conv2d.*\[5, 1\]", geometry=_PLAIN),
    Misuse(conv, "integer", [typed(dtypes.int32, _IMAGE)] * 2, DTypeError, "conv2d.*int32", geometry=_PLAIN),
    Misuse(
        conv_input_grad, "size", [_IMAGE, normal(3, 2, 2, 2)], ShapeError, r"transpose.*\[9, 9\]",
        geometry=_PLAIN, size=(9, 9),
    ),
]  # fmt: skip
