"""Cuts a tape that keeps changing into stretches that come again, so that each is traced and planned once."""

from __future__ import annotations

import functools
import itertools
from collections import Counter, deque
from typing import Any

from proa._engine import backends
from proa._engine.core import pieces
from proa._engine.core.autograd.tape import TapeNode
from proa._engine.core.families import Family
from proa._engine.core.recorder import Recorder
from proa._engine.ir.graph import Op
from proa._engine.ir.hot import hot

_FEWEST = 8  # steps before a seam, below which planning them again costs less than another plan
_REPEATS = 4  # of one tape, which make it worth a plan of its own
_MAX_HISTORIES = 256


class _History:
    """The latest tapes that began alike."""

    def __init__(self) -> None:
        self.ops: list[Any] = []
        self.tapes: deque[int] = deque(maxlen=12)  # hashes
        self.structures: deque[int] = deque(maxlen=24)
        self.unchanged: deque[int] = deque(maxlen=8)  # how many of its oldest steps each shared with the one before

    def see(self, ops: list[Any]) -> None:
        if ops == self.ops:
            self.tapes.append(self.tapes[-1])
            self.structures.append(self.structures[-1])
            return
        if (
            len(self.tapes) >= _REPEATS and len({*list(self.tapes)[-_REPEATS:]}) == 1
        ):  # Another model, or phase, begins.
            self.tapes.clear()
            self.structures.clear()
        count = sum(itertools.takewhile(bool, map(_are_equal, reversed(ops), reversed(self.ops))))
        self.unchanged.extend([count] if self.ops else [])
        self.tapes.append(hash(tuple(ops)))
        self.structures.append(hash(tuple(map(token_of, ops))))
        self.ops = ops

    def is_fixed(self) -> bool:
        return self.tapes.count(self.tapes[-1]) >= _REPEATS or len(set(self.tapes)) <= 2

    def is_steady(self) -> bool:
        """Whether this structure is worth a plan of its own."""
        return self.structures.count(self.structures[-1]) >= 8 or len(set(self.structures)) <= 2

    def seam(self) -> int:
        """How many of the oldest steps are the same every time, as a detector's network is."""
        ((count, times),) = Counter(self.unchanged).most_common(1)
        return count if times > max(len(self.unchanged) // 2, 1) and _FEWEST <= count <= self.unchanged[-1] else 0


_histories: dict[Any, _History] = {}


@hot
def token_of(op: Any) -> Any:
    return op.family if type(op) is Op else op


def _are_equal(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) is Op and a.family is b.family and a.sizes == b.sizes)


@hot
def stretches_of(nodes: list[TapeNode]) -> tuple[list[list[TapeNode]], bool]:
    """`nodes`, which go from the newest to the oldest, in parts. Also whether their structure keeps changing."""
    if len(nodes) < 2 * _FEWEST:
        return [nodes], False
    ops: list[Any] = [node.op for node in nodes]
    beginning = tuple(map(token_of, ops[-4:]))
    history = _histories[beginning] = _histories.pop(beginning) if beginning in _histories else _History()
    if len(_histories) > _MAX_HISTORIES:
        _histories.pop(next(iter(_histories)), None)
    history.see(ops)
    if history.is_fixed():
        return [nodes], False
    seam = len(nodes) - history.seam()
    # Where only sizes change, one plan serves, and in it the backward pass shares what the forward pass computes.
    if len(set(history.structures)) == 1 and backends.binds_sizes() and _is_pending(nodes[seam:]):
        seam = len(nodes)
    is_restless = backends.binds_sizes() and not history.is_steady()
    cuts = [0, seam, len(nodes)]
    if is_restless:
        cuts[1:1] = _starts(tuple(map(token_of, ops[:seam])))
    return [nodes[start:end] for start, end in itertools.pairwise(cuts) if start < end], is_restless


@functools.lru_cache(64)
def _starts(tokens: tuple[Any, ...]) -> list[int]:
    known = {token: _traits(token) for token in set(tokens)}
    return list(pieces.starts(tokens, [known[token] for token in tokens]))


def _traits(token: Any) -> tuple[bool, bool]:
    if type(token) is not Family:
        return False, False
    return token.example is not None and token.example.is_costly, len(token.kinds) > pieces.WIDE


def _is_pending(nodes: list[TapeNode]) -> bool:
    return any(type(value.data) is Recorder for node in nodes for value in node.saved or ())
