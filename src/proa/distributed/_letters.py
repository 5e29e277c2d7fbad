"""Messages from one rank to another, in no dialect's terms. Sending never waits, so two ranks may both send first."""

from __future__ import annotations

import pickle
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.core import recorder
from proa._lib.communication.communicator import Communicator
from proa._lib.communication.wire import DistributedError, connect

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
        wire = connect()
        wire.check("send")
        wire.send_letter(peer, data)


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


def receive_expected(peers: Communicator) -> None:
    """Wait for every letter that is claimed from a member of `peers`."""
    for peer in peers.ranks:
        while queue := _expected.get(peer):
            item = _receive(peers, peer)
            queue.popleft()(item)


def _receive(peers: Communicator, peer: int) -> Any:
    peers.flush()
    with recorder.lock:
        wire = connect()
        wire.check("recv")
        wire.failure = "recv did not finish"
        if (data := wire.next_letter(peer, peers.seconds())) is None:
            raise DistributedError(f"recv: rank {wire.rank} waits for rank {peer}, which has ended.")
        wire.failure = None
    return pickle.loads(data.data)
