"""Functions that use every construct which can be compiled. Each is called with all pairs of some odd arguments."""

import contextlib
import math
from operator import neg

count = 0


class Log:
    """A context that notes its use, and swallows a KeyError."""

    def __init__(self, notes):
        self.notes = notes

    def __enter__(self):
        self.notes.append("enter")

    def __exit__(self, kind, error, traceback):
        self.notes.append(kind)
        return kind is KeyError

    def method(self, a, b=2, *, c=3):
        return self.notes, a, b, c

    def spread(self, *args, **kwargs):
        return self.notes, args, kwargs


def arithmetic(a, b):
    return a + b, a * b if type(b) is not int else a // b, -a, neg(b)


def more_arithmetic(a, b):
    return a - b, a % b, a / b, a | b, a & b, a >> 1, a << 1, +a, math.floor(a)


def augmented(a, b):
    global count
    box, log = [a[:] if type(a) is list else a], Log(0)
    box[len(box) - 1] += b
    log.notes += 1
    count += 1
    count -= 1
    return box, log.notes


def comparisons(a, b):
    return a == b, a != b, a is b, a is not None, not a, a in [b], a not in (b,)


def orders(a, b):
    return a < b, a >= b, 0 <= a < b <= 5


def choices(a, b):
    if a and not (b or a is b):
        return "first"
    elif (c := a or b) and c is a:
        return c
    return a and b, a or b or "neither", a if b else b


def items(a, b):
    return a[b], a[-1], a[::2], a[:b]


def far_item(a, b):
    return a[1 << 70]


def stores(a, b):
    table, log = {a: b, "b": [1, 2, 3]}, Log(None)
    table["b"][b] = log.notes = first = a
    del table[a]
    return table, log.notes, first


def unpacking(a, b):
    x, y = a
    x, y = y, x
    [p, (q, r)] = x, b
    return x, y, p, q, r


def loops(a, b):
    found = []
    for index, x in enumerate(a):
        if index == 1:
            continue
        for p, q in zip(a, iter(b)):
            if p is q:
                break
            if q == 3:
                return found, "early"
            found.append((x, p, q))
    while len(found) > 2:
        found.pop()
    return found, tuple(a)


def growing(a, b):
    found = [a]
    for x in found:
        if len(found) < 20:
            found.append([x, b][len(found) % 2])
    return found


def comprehensions(a, b):
    x = "outer"
    return [[x, y] for x, y in zip(a, b) if x if y != 2], [[x for x in b] for _ in a], x  # noqa: C416


def left_to_the_interpreter(a, b):
    return f"{a}", [*a, b], {*a}, sum(x is b for x in a), max(*a, b), [(x, y) for x in a for y in b]


def unbound(a, b):
    if a:
        x = a
    if b:
        del x
    return x


def handlers(a, b):
    notes = []
    try:
        try:
            notes.append(a[b])
        except (IndexError, KeyError) as error:
            notes.append(type(error))
            if b == 3:
                raise
        except ZeroDivisionError:
            notes.append("never")
        else:
            notes.append(1 // b)
        finally:
            notes.append("finally")
    except ArithmeticError as error:
        raise ValueError(notes) from error
    return notes


def returns_through_finally(a, b):
    for x in a:
        try:
            try:
                return [x, len(b)]
            finally:
                assert x != 1, "one"
        except AssertionError:
            continue
    return None


def contexts(a, b):
    notes = []
    with contextlib.suppress(IndexError), Log(notes):
        if a == b:
            return notes
        notes.append(a[b])
    return notes


def calls(a, b):
    log = Log(a)
    return (
        log.method(b),
        log.method(b=a, a=b, c=0),
        log.spread(a, b, key=b),
        sorted(a, reverse=b),
        object.__new__(Log) != 1,
    )


ALL = [thing for thing in list(vars().values()) if type(thing) is type(calls)]
