"""Messages from one rank to another, in no dialect's terms. Sending never waits, so two ranks may both send first."""

from __future__ import annotations

import pickle
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._core import recorder
from proa.distributed import _wire
from proa.distributed._communicator import Communicator
from proa.distributed._wire import LETTER, LETTER_NOTE, DistributedError

# By the sender's rank in the job: who is to get its next letters, in order.
_expected: defaultdict[int, deque[Callable[[Any], None]]] = defaultdict(deque)


def _peer(name: str, peers: Communicator, rank: int) -> int:
    if rank == peers.rank:
        raise ValueError(f"{name}: rank {peers.ranks[rank]} cannot exchange messages with itself.")
    return peers.ranks[rank]


def send(peers: Communicator, item: Any, rank: int) -> None:
    peer, data = _peer("send", peers, rank), np.frombuffer(pickle.dumps(item), np.uint8)
    peers.flush()
    with recorder.lock:
        wire = _wire.connect()
        wire.check("send")
        wire.unfinished = [entry for entry in wire.unfinished if not entry[1].Test()]
        wire.unfinished += wire.post(LETTER_NOTE, {peer: _wire.note_of(str(data.size))}, {})
        wire.unfinished += wire.post(LETTER, {peer: data}, {})


def expect(peers: Communicator, rank: int, deliver: Callable[[Any], None]) -> Callable[[], None]:
    """Claim the next letter from `rank` for `deliver`. Returns the function that waits for it."""
    peer = _peer("recv", peers, rank)
    queue = _expected[peer]
    queue.append(deliver)

    def wait() -> None:
        while deliver in queue:
            item = _receive(peers, peer)
            queue.popleft()(item)

    return wait


def _receive(peers: Communicator, peer: int) -> Any:
    peers.flush()
    with recorder.lock:
        wire, note = _wire.connect(), _wire.note_of("")
        wire.check("recv")
        wire.failure = "recv did not finish"
        wire.wait(wire.post(LETTER_NOTE, {}, {peer: note}), "recv", peers.seconds())
        if _wire.text_of(note) == _wire.GOODBYE:
            raise DistributedError(f"recv: rank {wire.rank} waits for rank {peer}, which has ended.")
        data = np.empty(int(_wire.text_of(note)), np.uint8)
        wire.wait(wire.post(LETTER, {}, {peer: data}), "recv", peers.seconds(), spin=2)
        wire.failure = None
    return pickle.loads(data.data)
