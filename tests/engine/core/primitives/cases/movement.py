"""Primitives that rearrange elements, address them by index, or make them from nothing."""

import numpy as np
from engine.core.primitives.table import ANY, Case, Misuse, indices, normal, special, typed

from proa._engine.core.primitives import lookup
from proa._engine.core.primitives import movement as m
from proa._engine.core.primitives.random import random_bits, random_rows
from proa._engine.core.tensor import from_array, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, RangeError, ShapeError

_INT64 = (dtypes.int64,)
_BOX, _IDS = normal(4, 5, 7), indices([[3, 0, 3], [-1, 1, 9]])  # one repeated, two out of range
_RANGES, _INDEX = {0: range(3, -1, -2), 2: range(1, 7, 3)}, np.s_[3::-2, :, 1::3]


def _moved(primitive, label, inputs, **options):
    return Case(primitive, label, inputs, **{"dtypes": ANY, "exact": True} | options)


def _put(x, part):
    x = x.copy()
    x[_INDEX] = part
    return x


def _add_to_slice(x, part):
    return m.update_slice(x, part, scalar(4, dtypes.int64), window=((1, 2, -3),), add=True)


def _added(x, part):
    return x + np.isin(np.arange(5), [1, 4])[:, None] * part


def _taken(x, index):
    zero = np.zeros_like(x[0])
    return np.array([[x[3], x[0], x[3]], [zero, x[1], zero]])


def _scattered(x, index, parts):
    return np.array([parts[0, 1], parts[1, 1], x[2], parts[0, 2]])


def _summed(x, index, parts):
    return x + np.array([parts[0, 1], parts[1, 1], 0 * x[2], parts[0, 0] + parts[0, 2]])


def _bits(*, key, draw, shape):
    return random_bits(scalar(key, dtypes.int64), scalar(draw, dtypes.int64), shape=shape)


def philox(counter, key):
    """One block of Philox-4x32-10 in Python's integers. test_philox.py holds it to the published answers."""
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(c0 * 0xD2511F53, 2**32), divmod(c2 * 0xCD9E8D57, 2**32)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [c0, c1, c2, c3]


def _stream(key, draw, size):
    key_words, draw_words = (divmod(number % 2**64, 2**32)[::-1] for number in (key, draw))
    words = [word for block in range(size // 4 + 1) for word in philox((block, 0, *draw_words), key_words)]
    expected = np.array(words[:size], np.uint32).view(np.int32)
    options = {"key": key, "draw": draw, "shape": (size,), "through": _bits, "expect": lambda: expected}
    return Case(random_bits, f"key-{key}", [], dtypes=(dtypes.int32,), **options)


def _rows(*, size):
    starts = from_array(np.array([[0], [7], [2**34 + 2]]))
    return random_rows(scalar(5, dtypes.int64), scalar(9, dtypes.int64), starts, size=size)


def _stream_in_rows(size):
    places = [range(start, start + size) for start in (0, 7, 2**34 + 2)]
    words = [[philox((*divmod(at // 4, 2**32)[::-1], 9, 0), (5, 0))[at % 4] for at in row] for row in places]
    expected = np.array(words, np.uint32).view(np.int32)
    return Case(random_rows, "rows", [], dtypes=(dtypes.int32,), size=size, through=_rows, expect=lambda: expected)


def _firsts(ids):
    return np.array([0, 1, 0, -1, 4, 1, -1])


_CHECK = {"what": "embedding: id", "low": -2, "high": 5, "ignore": -100}

CASES = [
    _moved(m.reshape, "merged", [_BOX], shape=(2, 70)),
    _moved(m.reshape, "transposed", [_BOX], through=lambda x: m.reshape(m.moveaxis(x, 0, 2), shape=(7, 20))),
    _moved(m.reshape, "empty", [normal(0, 3)], shape=(3, 0, 2)),
    _moved(m.transpose, "rotated", [_BOX], perm=(1, 2, 0)),
    _moved(m.broadcast, "ordered", [normal(5, 1)], shape=(2, 5, 19), order=(0, 2, 1)),
    *(Case(m.iota, dtype.name, [], dtypes=(dtype,), size=37, dtype=dtype) for dtype in (dtypes.int32, dtypes.int64)),
    _moved(m.slice_, "stepped", [_BOX], through=m.take_slice, ranges=_RANGES, expect=lambda x: x[_INDEX]),
    _moved(m.slice_, "empty", [_BOX], through=m.take_slice, ranges={1: range(0)}, expect=lambda x: x[:, :0]),
    _moved(m.update_slice, "put", [_BOX, normal(5, 2)], through=lambda x, y: m.put_slice(x, _RANGES, y), expect=_put),
    _moved(m.update_slice, "add", [_BOX, normal(7)], through=_add_to_slice, expect=_added),
    _moved(
        m.update_slice, "pad", [normal(3, 5)], through=m.pad, widths=[(1, 2), (-1, 3)], fill=1,
        expect=lambda x: np.pad(x[:, 1:], [(1, 2), (0, 3)], constant_values=1),
    ),
    _moved(m.concat, "middle", [_BOX, normal(4, 0, 7), normal(4, 1, 7)], axis=1),
    _moved(m.concat, "special", [special, special], axis=0, derivatives=0),
    _moved(m.split, "uneven", [_BOX], axis=2, sizes=(2, 0, 5)),
    _moved(m.split, "one-used", [_BOX], through=lambda x: m.split.many(x, axis=0, sizes=(1, 3))[1]),
    _moved(lookup.take, "rows", [normal(4, 19), _IDS], axis=0, expect=_taken),
    _moved(lookup.take, "last-axis", [_BOX, _IDS], axis=2),
    _moved(lookup.take, "from-nothing", [normal(0, 3), _IDS], axis=0),
    _moved(lookup.scatter, "put", [normal(4, 19), _IDS, normal(2, 3, 19)], axis=0, add=False, expect=_scattered),
    _moved(lookup.scatter, "add", [normal(4, 19), _IDS, normal(2, 3, 19)], axis=0, add=True, expect=_summed),
    _moved(lookup.scatter, "put-last-axis", [normal(5, 4), _IDS, normal(5, 2, 3)], axis=1, add=False),
    _moved(lookup.scatter, "add-last-axis", [normal(5, 4), _IDS, normal(5, 2, 3)], axis=1, add=True),
    Case(lookup.first_occurrence, "repeats", [indices([3, 1, 3, 5, 0, 1, -1])], dtypes=_INT64, size=5, expect=_firsts),
    Case(lookup.check_range, "passes", [indices([-2, 4, -100])], dtypes=_INT64, expect=lambda ids: ids, **_CHECK),
    _stream(0, 0, 3),
    _stream(-0x0123456789ABCDEF, 0x7EDCBA9876543210, 4099),
    _stream_in_rows(70),
]  # fmt: skip


def _checked(index):
    return lookup.checked("embedding: id", index, 5)


_INTEGERS = typed(dtypes.int32, _BOX)
MISUSES = [
    Misuse(m.reshape, "size", [_BOX], ShapeError, r"reshape.*140.*\[3, 5\]", shape=(3, 5)),
    Misuse(m.reshape, "negative", [_BOX], ShapeError, "reshape", shape=(-1, -140)),
    Misuse(m.transpose, "repeated-axis", [_BOX], ShapeError, r"transpose.*\[0, 0, 1\]", perm=(0, 0, 1)),
    Misuse(m.transpose, "missing-axis", [_BOX], ShapeError, r"transpose.*\[0, 1, 3\]", perm=(0, 1, 3)),
    Misuse(m.broadcast, "shrinks", [_BOX], ShapeError, r"expand.*\[4, 5, 1\]", shape=(4, 5, 1)),
    Misuse(m.broadcast, "unaddressable", [normal(1)], MemoryError, "expand", shape=(1 << 31, 1 << 31)),
    Misuse(m.slice_, "past-the-end", [_BOX], IndexError, "slice.*axis 1", through=m.take_slice, ranges={1: range(6)}),
    Misuse(m.slice_, "negative", [_BOX], IndexError, "slice.*axis 0", through=m.take_slice, ranges={0: range(-1, 2)}),
    Misuse(m.update_slice, "shape", [_BOX, normal(6)], ShapeError, r"set_value.*\[6\]", through=_add_to_slice),
    Misuse(m.concat, "shapes", [_BOX, normal(4, 5, 6)], ShapeError, r"concat.*\[4, 5, 6\]", axis=0),
    Misuse(m.concat, "dtypes", [_BOX, _INTEGERS], DTypeError, "concat.*int32", axis=0),
    Misuse(m.split, "sizes", [_BOX], ShapeError, r"split.*\[1, 2\]", axis=0, sizes=(1, 2)),
    Misuse(lookup.scatter, "shape", [_BOX, _IDS, _BOX], ShapeError, r"scatter.*\[2, 3, 5, 7\]", axis=0, add=True),
    Misuse(lookup.check_range, "high", [indices([1, 5])], RangeError, r"id 5 .*\[0, 5\)", through=_checked),
    Misuse(lookup.check_range, "low", [indices([1, -1])], RangeError, r"id -1 .*\[0, 5\)", through=_checked),
    Misuse(lookup.check_range, "float", [_BOX], DTypeError, "embedding.*float32", through=_checked),
]
