"""Paddle's view of the job: ranks, groups and their setup."""

from __future__ import annotations

import datetime
import functools
import importlib.util
import os
from collections.abc import Sequence
from typing import Any

from proa._lib import gpus
from proa._lib.communication import ranks as _ranks
from proa._lib.communication import wire
from proa._lib.communication.communicator import Communicator, world

_BACKENDS = (None, "auto", "mpi", "gloo", "nccl", "bkcl", "xccl")  # MPI serves for them all


class Group:
    """Some ranks of the job. `rank` is this process's place among `ranks`, or -1 if it is no member."""

    backend = "MPI"

    def __init__(self, id: int, ranks: Sequence[int], timeout: float | None = None) -> None:
        self.id, self.name, self.ranks = id, f"group_{id}", list(ranks)
        self._peers = world().subset(self.ranks, timeout)
        self.rank = -1 if self._peers is None else self._peers.rank
        self.nranks = self.world_size = -1 if self._peers is None else self._peers.size

    def is_member(self) -> bool:
        """Whether this process belongs to the group."""
        return self._peers is not None

    def get_group_rank(self, rank: int) -> int:
        """The place in the group of a rank of the job, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1

    def __repr__(self) -> str:
        return f"Group(id={self.id}, rank={self.rank}, ranks={self.ranks})"


_groups: dict[int, Group] = {}
_is_initialized = False


def peers_of(group: Group | None) -> Communicator | None:
    """None on a rank outside the group, for which its collectives do nothing."""
    if group is not None and not isinstance(group, Group):
        raise TypeError(f"group must come from new_group, got {group!r}.")
    return world() if group is None else group._peers


class ParallelEnv:
    """This process's place in the job. As in Paddle, `local_rank` is another name for `rank`."""

    nrings, device_type, pg_timeout = 1, "cpu", property(lambda self: int(1000 * _ranks.timeout()))

    def __init__(self) -> None:
        size, rank, _ = _ranks.place()
        self.world_size = self.nranks = size
        self.rank = self.local_rank = rank
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")

    @functools.cached_property
    def device_id(self) -> int:
        """The number of this process's GPU."""
        return gpus.own()

    @functools.cached_property
    def dev_id(self) -> int:
        """Another name for `device_id`."""
        return self.device_id


def init_parallel_env(nccl_config: Any = None) -> Group | None:
    """Connect to the other ranks, and return the group of all. With one process it does nothing."""
    global _is_initialized
    if _ranks.place().size == 1:
        return None
    wire.connect()
    _is_initialized = True
    return get_group()


def is_initialized() -> bool:
    """Whether `init_parallel_env` has connected this process to others."""
    return _is_initialized


def is_available() -> bool:
    """Whether mpi4py, which several ranks need, is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def get_rank(group: Group | None = None) -> int:
    """This process's rank in `group`, by default the whole job."""
    return _ranks.place().rank if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """The number of ranks in `group`, by default the whole job."""
    return _ranks.place().size if group is None else group.nranks


def get_backend(group: Group | None = None) -> str:
    """The name of the transport."""
    return Group.backend


def get_group(id: int = 0) -> Group | None:
    """The group with this id, if there is one. The whole job has id 0."""
    if 0 not in _groups:
        _groups[0] = Group(0, range(_ranks.place().size))
    return _groups.get(id)


def new_group(
    ranks: Sequence[int] | None = None, backend: str | None = None, timeout: datetime.timedelta | None = None,
    nccl_comm_init_option: int = 0, nccl_config: Any = None,
) -> Group:  # fmt: skip
    """A group of `ranks`, by default all. `timeout` replaces PROA_DISTRIBUTED_TIMEOUT for its collectives."""
    if (backend and backend.lower()) not in _BACKENDS:
        raise ValueError(f"new_group: backend {backend!r} is not known.")
    members = range(_ranks.place().size) if ranks is None else sorted(ranks)
    group = Group(max(_groups, default=0) + 1, members, None if timeout is None else timeout.total_seconds())
    _groups[group.id] = group
    return group


def destroy_process_group(group: Group | None = None) -> None:
    """Finish the collectives that were called, and forget `group`, or all groups."""
    global _is_initialized
    world().flush()
    if group is None or group.id == 0:
        _groups.clear()
        _is_initialized = False
    else:
        _groups.pop(group.id, None)
