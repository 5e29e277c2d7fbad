"""The processes of a job, and groups of them. Every back end means MPI."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from proa._lib.communication.launched import selected_gpus
from proa.compat.mindspore.context import _place

if TYPE_CHECKING:
    from proa._lib.communication.communicator import Communicator

__all__ = [
    "GlobalComm", "init", "release", "get_rank", "get_group_size", "get_local_rank", "get_local_rank_size",
    "create_group", "destroy_group", "get_process_group_ranks", "get_world_rank_from_group_rank",
    "get_group_rank_from_world_rank", "HCCL_WORLD_COMM_GROUP", "NCCL_WORLD_COMM_GROUP", "MCCL_WORLD_COMM_GROUP",
]  # fmt: skip

_BACKENDS = ("hccl", "nccl", "mccl")
_WORLDS = HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP, MCCL_WORLD_COMM_GROUP = [
    f"{backend}_world_group" for backend in _BACKENDS
]
_groups: dict[str, list[int]] = {}


class GlobalComm:
    """The name of the group of all ranks, and whether `init` has run."""

    BACKEND = "hccl"
    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    INITED = False


def _describe_job() -> None:
    """Set the variables from which programs for Ascend learn their rank."""
    with contextlib.suppress(ValueError):  # It is raised again if the program asks for its rank.
        if (place := _place()).size > 1:
            os.environ.update(RANK_SIZE=str(place.size), RANK_ID=str(place.rank), DEVICE_ID=str(selected_gpus()[0]))


def init(backend_name: str | None = None) -> None:
    """Join the job that a launcher has started. Without one, this process is the only rank."""
    if backend_name not in (None, *_BACKENDS):
        raise RuntimeError(f"init: backend_name must be one of {_BACKENDS}, got {backend_name!r}.")
    for name in "RANK_SIZE", "MS_WORKER_NUM":  # The program would take its share of the data, and train alone.
        if (claimed := os.environ.get(name)) and claimed != str(_place().size):
            raise RuntimeError(
                f"init: {name}={claimed}, but this job has {_place().size} process(es). "
                f"Start it once, with `proa launch -n {claimed}`."
            )
    if _place().size > 1:
        from proa._lib.communication.wire import connect

        connect()
    GlobalComm.BACKEND, GlobalComm.INITED = backend_name or GlobalComm.BACKEND, True
    GlobalComm.WORLD_COMM_GROUP = f"{GlobalComm.BACKEND}_world_group"


def release() -> None:
    """Finish the exchanges that are pending, and forget the groups."""
    _peers().flush()
    _groups.clear()
    GlobalComm.INITED = False


def get_process_group_ranks(group: str | None = None) -> list[int]:
    """The ranks in the job of the members of `group`."""
    if group is None or group in _WORLDS:
        return list(range(_place().size))
    if group not in _groups:
        raise RuntimeError(f"There is no group {group!r}. Make it with create_group.")
    return list(_groups[group])


def _peers(group: str | None = None) -> Communicator:
    from proa._lib.communication.communicator import world

    if (peers := world().subset(get_process_group_ranks(group))) is None:
        raise RuntimeError(f"Rank {_place().rank} is not a member of the group {group!r}.")
    return peers


def get_rank(group: str | None = None) -> int:
    """This process's place in `group`, by default the whole job."""
    return _peers(group).rank


def get_group_size(group: str | None = None) -> int:
    """The number of processes in `group`, by default the whole job."""
    return len(get_process_group_ranks(group))


def _on_this_machine(group: str | None) -> list[int]:
    import socket

    hosts = _peers(group).gather_objects(socket.gethostname(), "the ranks of one machine")
    return [rank for rank, host in enumerate(hosts) if host == socket.gethostname()]


def get_local_rank(group: str | None = None) -> int:
    """This process's place among those on its machine."""
    return _place().local_rank if group in (None, *_WORLDS) else _on_this_machine(group).index(get_rank(group))


def get_local_rank_size(group: str | None = None) -> int:
    """The number of the group's processes on this machine. Every member must ask."""
    return len(_on_this_machine(group))


def create_group(group: str, rank_ids: Sequence[int], options: None = None) -> None:
    """Give a name to some of the job's ranks."""
    _peers().subset(list(rank_ids))
    _groups[group] = list(rank_ids)


def destroy_group(group: str) -> None:
    """Forget a name that `create_group` gave."""
    if _groups.pop(group, None) is None:
        raise ValueError(f"destroy_group: create_group has made no group {group!r}.")


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    """The rank in the job of a member of `group`."""
    return get_process_group_ranks(group)[group_rank_id]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    """The place in `group` of a rank of the job."""
    return get_process_group_ranks(group).index(world_rank_id)
