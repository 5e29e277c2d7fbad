"""Seeded random programs. Each family takes a `Source` and gives the tensors to compare."""

import numpy as np
from engine.backends.source import SIZES
from engine.backends.sparse_programs import blends, messages, quantized_products
from support import leaf_gradients, tensor

from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives import lookup, movement, normalization, pooling, reduction
from proa._engine.core.primitives.convolution import conv, conv_input_grad, conv_weight_grad
from proa._engine.core.primitives.iterative import gcd
from proa._engine.core.primitives.losses import softmax_cross_entropy
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.random import random_bits, random_rows
from proa._engine.core.primitives.recurrent import recurrence, scan
from proa._engine.core.primitives.sorting import argsort
from proa._engine.core.tensor import filled, scalar
from proa._engine.ir import dtypes, taps
from proa._engine.ir.dtypes import bfloat16, bool_, float16, float32, float64, int8, int32, int64
from proa._engine.ir.geometry import Geometry
from proa._engine.ir.spec import Spec, channels_last


def elementwise(s):
    shape, dtype = s.shape(s.between(0, 4)), s.pick(float32, float32, float64, bfloat16, float16, int8, int64)
    if s.chance(0.15):
        shape = s.pick((70_001,), (301, 257), (3, 40_000), (20_000, 3))
    x, y = s.operand(shape, dtype), s.operand(s.narrowed(shape)[s.between(0, len(shape)) :], dtype)
    z = s.apply(s.pick(e.add, e.multiply, e.maximum), x, y)
    return [e.where(x < y, z, x - y), e.astype(z, s.pick(float32, int32, bool_))]


def copies(s):
    shape, dtype = s.shape(s.between(1, 4)), s.pick(float32, float32, float64, int8, bfloat16)
    x, axis = s.operand(shape, dtype), s.between(0, len(shape) - 1)
    ranges = {a: s.span(shape[a], s.between(0, shape[a])) for a in s.axes(len(shape))}
    window = [len(ranges[a]) if a in ranges else size for a, size in enumerate(shape)]
    other = s.operand([s.size() if a == axis else size for a, size in enumerate(shape)], dtype)
    s.notes.append(f"put at {ranges}")
    return [
        s.apply(movement.reshape, x, shape=tuple(shape[a] for a in s.order(len(shape)))),
        s.apply(movement.concat, x, other, axis=axis),
        movement.put_slice(x, ranges, s.operand(s.narrowed(window), dtype)),
    ]


def _reduce(s, x, axes):
    names = [reduction.sum_] * 2 + [reduction.max_, reduction.min_] * bool(x.size)
    return s.apply(s.pick(*names), x, axes=axes)


def reductions(s):
    shape = s.shape(s.between(1, 4))
    x = s.operand(shape, s.pick(float32, float32, float32, float64, bfloat16, int32, int8, bool_))
    return [_reduce(s, x, s.axes(len(shape))) for _ in range(2)]


def large_reductions(s):
    shape, axes = s.pick(
        ((70_001,), (0,)), ((3, 16_385), (1,)), ((9, 65_537), (1,)), ((9, 20_000), (1,)), ((10_000, 3), (0,)),
        ((10_000, 3), (1,)), ((97, 1025), (0,)), ((800, 1030), (0,)), ((5, 193, 70), (1,)), ((40, 9, 500), (0, 2)),
        ((2, 3, 17_000), (2,)), ((3, 200, 5, 7), (1,)), ((300, 300), (0, 1)),
    )  # fmt: skip
    x = s.operand(shape, s.pick(float32, float32, float64, int64))
    return [_reduce(s, x, axes), s.apply(reduction.sum_, x * x, axes=axes)]


def norms(s):
    shape, dtype = s.shape(s.between(1, 4)), s.pick(float32, float32, float64)
    if s.chance(0.3):
        shape = s.pick((3, 2048), (3, 2049), (2, 17_000), (200, 37), (7, 100, 19))
    # Over very few elements a norm's gradient cancels to rounding noise.
    shape = tuple(size if size == 1 else max(size, 5) for size in shape)
    x, axis = s.dense(shape, dtype, s.pick(None, s.order(len(shape))), leaf=True), s.between(0, len(shape) - 1)
    inputs, kind = [x], s.between(0, 3)
    if kind == 0:
        outputs = [s.apply(s.pick(normalization.softmax, normalization.log_softmax), x, axis=axis)]
    elif kind == 1:
        label = s.rng.integers(0, shape[axis], [1 if a == axis else size for a, size in enumerate(shape)])
        outputs = [s.apply(softmax_cross_entropy, x, tensor(label), axis=axis)]
    else:
        affine = s.narrowed(shape)
        inputs += [s.dense(affine, dtype, leaf=True) for _ in range(2)]
        outputs = s.apply(normalization.normalize, *inputs, axes=s.axes(len(shape)), epsilon=1e-2)
    return outputs + leaf_gradients(outputs[:1], inputs)


def _followed(s, y):
    """A product with the loops that may run inside it, strip by strip."""
    kind, shape = s.between(0, 5), tuple(y.shape)
    if kind == 0 or not y.size:
        return [y]
    z = e.relu(y + s.operand(s.narrowed(shape), y.dtype))
    if kind == 1:
        return [z]
    if kind == 2:
        return [y, z * s.operand(shape, y.dtype)]
    inner = y._value.spec.order[-1]
    others = tuple(axis for axis in range(y.ndim) if axis != inner)
    if kind == 3:
        return [z - s.apply(reduction.max_, z, axes=(inner,))]
    return [z, s.apply(reduction.sum_, z, axes=others if kind == 4 else s.axes(y.ndim))]


def _product(s, batch, m, k, n, dtype):
    left, right = (s.pick(batch, s.narrowed(batch), ()) for _ in range(2))
    x, y = s.operand((*left, m, k), dtype), s.operand((*right, k, n), dtype)
    return s.apply(matmul, x, y, order=s.pick(None, s.order(max(x.ndim, y.ndim))))


def products(s):
    batch = tuple(s.size(1, 2, 3) for _ in range(s.pick(0, 0, 1, 2)))
    m, k, n = (s.size(*SIZES, 49, 65, 97, 130) for _ in range(3))
    return _followed(s, _product(s, batch, m, k, n, s.pick(*[float32] * 6, float64, int32, int8)))


def large_products(s):
    m, k, n = s.pick(
        (5, 4100, 7), (1, 9000, 1), (33, 2500, 1), (1, 2100, 40), (7, 33, 2100), (200, 1100, 70), (100, 1500, 300),
        (300, 130, 200), (193, 40, 1030), (1000, 20, 10), (130, 770, 129),
    )  # fmt: skip
    return _followed(s, _product(s, s.pick((), (), (2,)), m, k, n, s.pick(float32, float32, float32, float64)))


def row_products(s):
    """One row meets a matrix that is read in place, along either of its axes."""
    k, n = s.pick((67, 130), (259, 17), (2107, 45), (9, 4200), (128, 64))
    batch, dtype = s.pick((), (), (3,)), s.pick(float32, float32, float64, bfloat16)
    order = (*range(len(batch)), *s.pick((len(batch), len(batch) + 1), (len(batch) + 1, len(batch))))
    return _followed(s, s.apply(matmul, s.dense((*batch, 1, k), dtype), s.dense((*batch, k, n), dtype, order)))


def wide_transposed_products(s):
    """The left operand is then packed once, ahead of all the column blocks."""
    m, k, n = s.pick((131, 300, 1100), (200, 1100, 900))
    dtype = s.pick(float64, bfloat16, float32)
    return _followed(s, s.apply(matmul, s.dense((m, k), dtype, (1, 0)), s.dense((k, n), dtype)))


def deep_columns(s):
    """A sum that is split into parts, for a result of one column whose rows may lie apart."""
    x, y = s.operand((2, s.pick(3, 33), 2100), float32), s.operand((2, 2100, 1), float32)
    return [s.apply(matmul, x, y, order=order) for order in (None, (1, 0, 2))]


def shared_products(s):
    k, n = s.pick((7, 5), (33, 17), (40, 130), (1100, 70), (2100, 9), (20, 1100))
    y = s.operand((k, n), float32)
    inputs = [s.operand((s.pick(1, 5, 100), k), float32) for _ in range(3)]
    return [s.apply(matmul, x, y, order=s.pick(None, None, (1, 0))) for x in inputs]


def _convolved(s, images, channels, filters, size, kernel, geometry, dtype=float32):
    def image(shape):
        return s.dense(shape, dtype, channels_last(len(shape))) if s.chance(0.5) else s.operand(shape, dtype)

    groups = geometry.groups
    x, w = image((images, channels * groups, *size)), s.operand((filters * groups, channels, *kernel), dtype)
    y = image((images, filters * groups, *geometry.outputs(size, kernel)))
    return [
        *_followed(s, s.apply(conv, x, w, geometry=geometry)),
        *_followed(s, s.apply(conv_input_grad, y, w, geometry=geometry, size=size)),
        s.apply(conv_weight_grad, x, y, geometry=geometry, size=kernel),
    ]


def _geometry(s, rank, groups, sizes):
    while True:
        size, kernel = (tuple(s.pick(*choices) for _ in range(rank)) for choices in (sizes, (1, 1, 2, 3, 3, 5)))
        stride, dilation = (tuple(s.pick(1, 1, 1, 1, 2, 3) for _ in range(rank)) for _ in range(2))
        padding = tuple((s.pick(0, 0, 1, 2, 4), s.pick(0, 0, 1, 3)) for _ in range(rank))
        geometry = Geometry(stride, padding, dilation, groups)
        if min(geometry.outputs(size, kernel)) > 0:
            return size, kernel, geometry


def convolutions(s):
    rank, counts = s.pick(1, 2, 2, 3), (1, 1, 2, 3, 8, 9, 16, 17, 33)
    window = _geometry(s, rank, s.pick(1, 1, 1, 2, 3), (1, 2, 3, 5, 8) + (13,) * (rank < 3))
    return _convolved(s, s.size(1, 2, 3), s.size(*counts), s.size(*counts), *window, s.pick(*[float32] * 5, float64))


def depthwise_convolutions(s):
    rank = s.pick(1, 2, 2, 3)
    window = _geometry(s, rank, s.pick(2, 5, 16, 19, 48, 67), (1, 2, 3, 5, 8) + (21,) * (rank < 3))
    return _convolved(s, s.size(1, 2, 3), 1, 1, *window, s.pick(float32, float32, float64))


def deep_convolutions(s):
    """So many channels, filters or pixels that the sum is split into parts."""
    channels, filters, size = s.pick((260, 1, 4), (260, 5, 4), (1, 260, 4), (5, 260, 4), (2, 1, 40), (3, 7, 40))
    geometry = Geometry((s.pick(1, 1, 2),) * 2, ((1, 1), (1, 1)), (1, 1), s.pick(1, 2))
    return _convolved(s, 2, channels, filters, (size, size + 1), (3, 3), geometry)


def three_by_three_convolutions(s):
    channels, filters = (s.pick(32, 33, 48, 64, 100, 128) for _ in range(2))
    padding = s.pick(((1, 1), (1, 1)), ((1, 1), (1, 1)), ((0, 0), (0, 0)), ((2, 0), (1, 2)), ((5, 0), (3, 7)))
    size = (s.between(8, 30), s.between(8, 30))
    return _convolved(s, s.pick(1, 2, 3), channels, filters, size, (3, 3), Geometry((1, 1), padding, (1, 1)))


def many_large_images(s):
    """More than Winograd's algorithm takes at once."""
    return _convolved(s, 5, 32, 33, (50, 47), (3, 3), Geometry((1, 1), ((1, 1), (1, 1)), (1, 1)))


def pooled_convolutions(s):
    """Gradients that a max pooling has left mostly zero."""
    images, channels, filters = s.pick(1, 3, 70), s.pick(8, 13, 24, 47), s.pick(1, 9, 50, 100)
    size, kernel = (s.between(9, 12), s.between(9, 12)), (s.pick(1, 2, 4), s.pick(3, 5))
    geometry = Geometry((1, s.pick(1, 2)), ((s.pick(0, 2), 0), (1, 1)), (1, 1))
    x, w = s.operand((images, channels, *size), float32), s.operand((filters, channels, *kernel), float32)
    outputs = geometry.outputs(size, kernel)
    windows = tuple(taps.sliding(n, n // 2, 2, 2, (0, 0), 1) for n in outputs)
    top, where = pooling.max_pool.many(s.dense((images, filters, *outputs), float32), windows=windows)
    y = pooling.max_pool_grad(top, where, windows=tuple(window.transposed for window in windows))
    return [
        s.apply(conv_input_grad, y, w, geometry=geometry, size=size),
        s.apply(conv_weight_grad, x, y, geometry=geometry, size=kernel),
    ]


def _window(s, size, divisor):
    if s.chance(0.25):
        return taps.adaptive(size, s.between(1, size + 1))
    width, stride = s.between(1, min(size, 4)), s.between(1, 3)
    padding = (s.between(0, width - 1), s.between(0, width - 1))
    s.notes.append(f"window {width} by {stride} with padding {padding}")
    return taps.sliding(size, (size + sum(padding) - width) // stride + 1, width, stride, padding, 1, divisor)


def pools(s):
    rank, dtype = s.pick(1, 2, 2, 3), s.pick(float32, float32, float64, bfloat16)
    size = [s.pick(1, 2, 5, 8, *[19] * (rank < 3)) for _ in range(rank)]
    shape = (s.size(1, 2, 3), s.size(1, 3, 16, 17, 40, 64), *size)
    x, windows = s.operand(shape, dtype), tuple(_window(s, n, s.pick("inside", "padded")) for n in size)
    back = tuple(window.transposed for window in windows)
    top, where = pooling.max_pool.many(x, windows=windows)
    grad = s.operand(top.shape, dtype)
    averages = [pooling.resample(x, windows=windows), pooling.resample(grad, windows=back)]
    return [top, where, pooling.max_pool_grad(grad, where, windows=back), *averages]


def lookups(s):
    shape, dtype = s.shape(s.between(1, 3)), s.pick(float32, float32, float64, int8, bfloat16, bool_)
    axis, picks = s.between(0, len(shape) - 1), s.shape(s.between(0, 2), 100)
    if s.chance(0.25):
        shape, axis, picks = (50, 67), 0, (3001,)
    ids = s.rng.integers(-2, shape[axis] + 2, picks)
    ids = np.where(s.rng.random(picks) < 0.05, s.pick(2**62, -(2**63), 2**32, -(2**32)), ids)
    x, index = s.operand(shape, dtype), tensor(ids, s.order(len(picks)))
    parts = s.operand((*shape[:axis], *picks, *shape[axis + 1 :]), dtype)
    return [
        s.apply(lookup.take, x, index, axis=axis),
        s.apply(lookup.scatter, x, index, parts, axis=axis, add=s.chance(0.5)),
        lookup.first_occurrence(movement.reshaped(index, [index.size]), size=shape[axis]),
    ]


def noise(s):
    key, draw = (scalar(s.between(-(2**63), 2**63 - 2), int64) for _ in range(2))
    if s.chance(0.4):
        starts = tensor(s.rng.integers(2**40, size=(*s.shape(2, 100), 1)))
        return [s.apply(random_rows, key, draw, starts, size=s.pick(s.size(), 4097, 9000))]
    return [s.apply(random_bits, key, draw, shape=s.pick(s.shape(2), (4097,), (30_001,)))]


def _step(h, x, w):
    return [e.tanh(matmul(h, w) * 0.1 + x)]


def _decay(h, x, w):
    (h,) = _step(h, x, w)
    return [h, reduction.sum_(h, axes=(1,))]


def _swap(a, b, x, w):
    return [b, a + x, w, x]


def _nested(h, x, w):
    (inner,) = scan.many(
        h, movement.broadcast(x, shape=(2, *x.shape)), w, body=_step, carries=1, sequences=1, reverse=True
    )
    return [movement.reshaped(reduction.max_(inner, axes=(0,)), h.shape)]


def _gated(product, states, slices, _):
    (h, old), (gates, mask) = states, slices
    keep, new = movement.split.many(gates + product(h) * 0.2, axis=1, sizes=(h.shape[1],) * 2)
    c = e.sigmoid(keep) * old + e.tanh(new)
    return [e.where(mask, e.tanh(c), h), e.where(mask, c, old)]


def scans(s):
    steps, rows, width, reverse = s.pick(1, 2, 5), s.size(1, 3, 9), s.pick(1, 5, 16, 37), s.chance(0.5)
    if s.chance(0.6):
        body, carries = s.pick((_decay, 1), (_swap, 2), (_nested, 1))
        shapes = [(rows, width)] * carries + [(steps, rows, width), (width, width)]
        inputs = [s.operand(shape, float32) for shape in shapes]
        return s.apply(scan, *inputs, body=body, carries=carries, sequences=1, reverse=reverse)
    shapes = [(steps, rows, 2 * width), (width, 2 * width), (2 * width,), (rows, width), (rows, width)]
    gates, weight, bias, *states = inputs = [
        s.dense(shape, float32, s.pick(None, s.order(len(shape))), True) for shape in shapes
    ]
    outputs = s.apply(
        recurrence,
        *states,
        gates,
        s.operand((steps, rows, 1), bool_),
        bias,
        weight,
        step=_gated,
        arities=(2, 2, 1),
        reverse=reverse,
    )
    return outputs + leaf_gradients(outputs[:2], inputs)


_GRAPH_SHAPES = ((5, 17), (9, 9), (3, 5, 7), (4, 4, 4), (100, 33), (2, 97, 6), (2, 3, 4, 5), (1, 20))


def _grow(s, pool, fresh):
    """One more value from the latest ones."""
    x = s.pick(*pool[-3:], s.pick(*pool))
    shape, axis = tuple(x.shape), s.between(0, x.ndim - 1)

    def partner(shape):
        fitting = [y for y in pool if y.ndim == len(shape) and all(m in (1, n) for m, n in zip(y.shape, shape))]
        return s.pick(*fitting) if fitting and s.chance(0.8) else fresh(s.pick(shape, s.narrowed(shape)))

    def window():
        ranges = {axis: s.span(shape[axis], s.pick(shape[axis], s.between(1, shape[axis])))}
        s.notes.append(str(ranges))
        return ranges

    def put():
        ranges = window()
        return movement.put_slice(x, ranges, partner((*shape[:axis], len(ranges[axis]), *shape[axis + 1 :])))

    def product():
        w = fresh((shape[-1], s.pick(min(shape[-1], 200), 5, 17)))
        return s.apply(matmul, x, w, order=s.pick(None, None, s.order(x.ndim))) * shape[-1] ** -0.5

    def looked_up():
        index = tensor(s.rng.integers(-1, shape[axis], shape[axis]))
        if s.chance(0.5):
            return s.apply(lookup.take, x, index, axis=axis)
        parts = movement.broadcast(partner(shape), shape=shape)
        return s.apply(lookup.scatter, x, index, parts, axis=axis, add=s.chance(0.5))

    def ranked():
        """`gcd` leaves the native program for NumPy, and comes back."""
        order = s.apply(argsort, fresh(shape), axis=axis, descending=bool(axis % 2), count=None)
        return x + e.astype(gcd(order, order * 2), x.dtype) / shape[axis]

    def stretched():
        wider = tuple(s.pick(2, 17) if size == 1 and x.size < 1000 else size for size in shape)
        return s.apply(movement.broadcast, x, shape=wider, order=s.pick(None, s.order(x.ndim)))

    s.notes.append(f"#{len(pool)} from #{[y is x for y in pool].index(True)}:")
    return s.pick(
        *[lambda: s.apply(s.pick(e.neg, e.tanh, e.relu, e.sigmoid, e.abs_), x)] * 3,
        *[lambda: s.apply(s.pick(e.add, e.add, e.multiply, e.maximum), x, partner(shape))] * 6,
        *[lambda: reduction.mean(x, s.pick((axis,), s.axes(x.ndim)))] * 2,
        lambda: s.apply(reduction.max_, x, axes=(axis,)),
        lambda: s.apply(normalization.softmax, x, axis=axis),
        lambda: s.apply(movement.transpose, x, perm=s.order(x.ndim)),
        lambda: s.apply(movement.reshape, x, shape=tuple(shape[a] for a in s.order(x.ndim))),
        lambda: s.apply(e.copy, x, order=s.order(x.ndim)),
        lambda: s.apply(movement.concat, x, x, axis=axis) if x.size < 5000 else -x,
        lambda: x + e.astype(movement.positions(shape, axis, dtypes.int32), x.dtype) * 0.01,
        lambda: movement.take_slice(x, window()),
        lambda: x * filled(Spec(s.narrowed(shape), x.dtype), 0.75),
        lambda: e.where(x > partner(shape) + 0.123, x, partner(shape)),
        lambda: x - reduction.mean(x, s.axes(x.ndim)),
        s.pick(looked_up, looked_up, ranked),
        stretched,
        put,
        product,
        product,
    )()


def graphs(s, types=(float32, float64), shapes=_GRAPH_SHAPES, most=12):
    """Values that feed each other at random. Most inputs are dropped, so a plan may overwrite them."""
    dtype, has_gradients, inputs = s.pick(*types), s.chance(0.3), []

    def fresh(shape):
        inputs.append(s.dense(shape, dtype, s.pick(None, None, s.order(len(shape))), has_gradients))
        return inputs[-1]

    pool = [fresh(s.pick(*shapes))]
    for _ in range(s.between(4, most)):
        pool.append(_grow(s, pool, fresh))
    kept = [value for value in pool[:-1] + inputs if s.chance(0.2)] + pool[-1:]
    return kept + leaf_gradients(pool[-1:], inputs)


# How many seeds of each the tests run.
FAMILIES = {
    elementwise: 14, copies: 10, reductions: 16, large_reductions: 10, norms: 8, products: 16, large_products: 10,
    deep_columns: 2, shared_products: 4, convolutions: 12, depthwise_convolutions: 5, deep_convolutions: 8,
    three_by_three_convolutions: 4, pools: 6, lookups: 8, noise: 4, scans: 5, graphs: 12, blends: 6,
    pooled_convolutions: 6, many_large_images: 1, wide_transposed_products: 3, row_products: 8, messages: 6,
    quantized_products: 4,
}  # fmt: skip
