"""Paddle's collectives of Python objects, which travel pickled and so are for trusted networks only."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._lib.communication.communicator import Communicator
from proa.distributed import _letters
from proa.distributed._collectives import member, one_each
from proa.distributed._groups import Group, peers_of


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Add the `obj` of each rank to `object_list`, or put them in place of as many Nones."""
    if peers := peers_of(group):
        is_blank = len(object_list) == peers.size and all(item is None for item in object_list)
        object_list[0 if is_blank else len(object_list) :] = peers.gather_objects(obj, "all_gather_object")


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Give `object_list` on every rank the items that it has on `src`."""
    if peers := peers_of(group):
        root = member("broadcast_object_list", peers, src)
        found = peers.gather_objects(object_list if root == peers.rank else None, f"broadcast_object_list from {src}")
        if root != peers.rank:
            object_list[:] = found[root]


def scatter_object_list(
    out_object_list: list[Any], in_object_list: Sequence[Any] | None = None, src: int = 0, group: Group | None = None
) -> None:
    """On rank i, make `out_object_list` hold what `in_object_list[i]` is on `src`."""
    name = "scatter_object_list"
    if peers := peers_of(group):
        root = member(name, peers, src)
        items = one_each(name, peers, in_object_list) if root == peers.rank else [None] * peers.size
        out_object_list[:] = [peers.deal(items, f"{name} from {src}")[root]]


def _other(name: str, peers: Communicator, in_job: int | None, in_group: int | None) -> int:
    if (in_job is None) == (in_group is None):
        raise ValueError(f"{name}: give the other rank either in the job or in the group.")
    return member(name, peers, in_job if in_group is None else dict(enumerate(peers.ranks)).get(in_group))


def send_object_list(
    object_list: Sequence[Any], dst: int | None = None, group: Group | None = None, dst_in_group: int | None = None
) -> None:
    """Send the items to one rank."""
    if peers := peers_of(group):
        _letters.send(peers, list(object_list), _other("send_object_list", peers, dst, dst_in_group))


def recv_object_list(
    object_list: list[Any], src: int | None = None, group: Group | None = None, src_in_group: int | None = None
) -> None:
    """Replace the items by those that one rank sends."""

    def deliver(items: list[Any]) -> None:
        object_list[:] = items

    if peers := peers_of(group):
        _letters.expect(peers, _other("recv_object_list", peers, src, src_in_group), deliver)()
